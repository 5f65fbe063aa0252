// Talking to the app through Gradio's HTTP API, and fetching recordings.

import { Observable } from "./dom.js";

const UNREACHABLE = "The server cannot be reached; check the connection and try again.";
const BUSY = "The page is full right now; watch a recording and try again in a minute.";
const SILENCE = 6000; // ms; a working server speaks at least once a second
const PULSE = { ok: 15_000, silent: 3000, lost: 3000 }; // ms between checks on a server that is asked nothing

/** Embedded in a Space, the parent page holds the token that a visitor's GPU quota goes by. */
function quotaHeaders() {
  if (window.parent === window || !window.supports_zerogpu_headers) return {};
  return new Promise((resolve) => {
    const channel = new MessageChannel();
    channel.port1.onmessage = ({ data }) => resolve(data);
    window.parent.postMessage("zerogpu-headers", "https://huggingface.co", [channel.port2]);
    setTimeout(resolve, 1000, {});
  });
}

async function reach(url, options) {
  const response = await fetch(url, options).catch(() => null);
  if (!response?.ok) throw new Error(response?.status === 503 ? BUSY : UNREACHABLE);
  return response;
}

async function* serverSentEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const blocks = (unread + chunk.value).split("\n\n");
    unread = blocks.pop();
    for (const block of blocks) {
      const [, name, data] = block.match(/^event: (\w+)\ndata: (.*)$/s) ?? [];
      if (name) yield [name, JSON.parse(data)];
    }
  }
}

/** The transport: a route's batches of messages, empty ones included. */
async function* batches(url, request, signal) {
  const headers = { "Content-Type": "application/json", ...(await quotaHeaders()) };
  // The job is opened even if aborted meanwhile: only a stream that closes tells the server to stop.
  const joined = await reach(url, { method: "POST", headers, body: JSON.stringify({ data: [request] }) });
  const closer = new AbortController();
  const response = await reach(`${url}/${(await joined.json()).event_id}`, { signal: closer.signal });
  signal?.addEventListener("abort", () => closer.abort());
  if (signal?.aborted) closer.abort();
  let streamed = false;
  for await (const [name, data] of serverSentEvents(response)) {
    if (name === "error") break;
    streamed ||= name === "generating";
    // A stream's last event repeats its last batch.
    yield name === "generating" || (name === "complete" && !streamed) ? data[0] : [];
    if (name === "complete") return;
  }
  throw new Error(UNREACHABLE);
}

export class Server extends Observable {
  /** "ok", "silent" or "lost". */
  connection = "ok";
  #open = 0;
  #pulse = 0;

  constructor(root) {
    super();
    this.root = root;
  }

  /** Yield a request's messages, and throw its error, with the `setting` at fault. Aborting `signal` cancels it. */
  async *work(request, signal, route = "work") {
    const watchForSilence = () => setTimeout(() => this.#setConnection("silent"), SILENCE);
    let timer = watchForSilence();
    this.#open += 1;
    try {
      for await (const messages of batches(`${this.root}/gradio_api/call/${route}`, request, signal)) {
        clearTimeout(timer);
        timer = watchForSilence();
        this.#setConnection("ok");
        for (const message of messages) {
          signal?.throwIfAborted();
          if (message.type === "error") throw Object.assign(new Error(message.text), { setting: message.setting });
          yield message;
        }
      }
      signal?.throwIfAborted();
    } catch (error) {
      signal?.throwIfAborted();
      if (error.name === "Error" && error.message !== UNREACHABLE) throw error;
      this.#setConnection("lost");
      throw new Error(UNREACHABLE);
    } finally {
      clearTimeout(timer);
      this.#open -= 1;
    }
  }

  /** For a request with one result. */
  async result(request, route) {
    let result;
    for await (const message of this.work(request, undefined, route)) result = message.result;
    return result;
  }

  async #takePulse() {
    if (this.#open || document.hidden) return this.#setConnection(this.connection);
    const options = { method: "HEAD", cache: "no-store", signal: AbortSignal.timeout(SILENCE) };
    const answered = await reach(`${this.root}/specviz/static/icon.svg`, options).catch(() => null);
    this.#setConnection(answered ? "ok" : options.signal.aborted ? "silent" : "lost");
  }

  #setConnection(connection) {
    clearTimeout(this.#pulse);
    this.#pulse = setTimeout(() => this.#takePulse(), PULSE[connection]);
    if (connection === this.connection) return;
    this.connection = connection;
    this.changed();
  }
}

/** A function from a recording's name to its data: embedded in an export, otherwise fetched once. */
export function recordings({ root, recordings: embedded }) {
  const loaded = { ...embedded };
  return async (name) => {
    loaded[name] ??= await (await reach(`${root}/specviz/recordings/${name}.json`)).json();
    return loaded[name];
  };
}
