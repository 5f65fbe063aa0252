// Numbers and tokens in words.

const unlessMissing = (format) => (value) => (Number.isFinite(value) ? format(value) : "–");

export const fixed = unlessMissing((value) => value.toFixed(2));
export const whole = unlessMissing((value) => Math.round(value).toLocaleString("en"));
export const times = unlessMissing((value) => `${value.toFixed(2)}×`);
export const seconds = unlessMissing((value) => `${value.toFixed(2)} s`);
export const millis = unlessMissing((value) => `${(value * 1000).toFixed(value < 0.01 ? 1 : 0)}\u00a0ms`);
export const percent = unlessMissing((value) => {
  if (value > 0 && value < 0.001) return "<0.1%";
  return `${(value * 100).toFixed(value > 0 && value < 0.1 ? 1 : 0)}%`;
});

export const sum = (items, value = (item) => item) => items.reduce((total, item) => total + value(item), 0);
export const mean = (values) => sum(values) / values.length;

export const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;

export const modelName = (id) => id.split(/[\\/]/).filter(Boolean).at(-1)?.replace("-Instruct", "") ?? id;

export function shorten(text, size) {
  const characters = [...text.slice(0, 2 * size + 1)];
  return characters.length > size ? `${characters.slice(0, size).join("")}…` : text;
}

/** A prompt or a token, cut to more than any view shows of it. Laying out a huge one would freeze the page. */
export const clip = (text) => shorten(text, 2000);

const LONGEST_LABEL = 80; // characters
const NAMES = { "\u00a0": "nbsp", "\u00ad": "shy", "\u200b": "zwsp", "\u200c": "zwnj", "\u200d": "zwj", "\r": "CR" };
const INVISIBLE = /[\p{Separator}\p{Other}\p{Default_Ignorable_Code_Point}\u2800]/gu; // U+2800 is blank Braille

function nameOf(character) {
  const code = character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
  return `‹${NAMES[character] ?? `U+${code}`}›`;
}

/** A token on its own, with its white space and all else that leaves no ink made visible. */
export function spell(text) {
  if (text === "") return "…";
  if (/^‹[0-9A-F ]+›$/.test(text)) return text; // the bytes of part of a character
  const label = text
    .replace(/\r?\n/g, "↵")
    .replace(/\t/g, "⇥")
    .replace(/ {5,}/g, (gap) => `·×${gap.length}`)
    .replace(/ /g, "·");
  return shorten(label, LONGEST_LABEL)
    .replace(INVISIBLE, nameOf)
    .replace(/^\p{Mark}/u, "◌$&");
}

/** A token without the space that leads it, unless only that tells it from `other`. */
export function bare(text, other = text) {
  const onlySpaceDiffers = text !== other && text.trim() === other.trim();
  return spell(onlySpaceDiffers ? text : text.replace(/^ (?=\S)/, ""));
}

/** A token inside a sentence. */
export const quote = (text, other) => `“${bare(text, other)}”`;
