/** From JSON that was gzipped and then written in base64, as an export holds it. */
export function unpack(text) {
  const bytes = new Blob([Uint8Array.from(atob(text), (character) => character.charCodeAt(0))]);
  return new Response(bytes.stream().pipeThrough(new DecompressionStream("gzip"))).json();
}
