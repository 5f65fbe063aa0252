// Talking to the app through Gradio's own client, and fetching recordings.

import { Observable } from "./dom.js";
import { retract } from "./notice.js";
import { unpack } from "./unpack.js";

const UNREACHABLE = "The server cannot be reached; check the connection and try again.";
const BUSY = "The page is full right now; watch a recording and try again in a minute.";
const SILENCE = 6000; // ms; a working server speaks at least once a second
const PULSE = { ok: 15_000, silent: 3000, lost: 3000 }; // ms between checks on a server that is asked nothing
const VISITOR = crypto.getRandomValues(new Uint32Array(4)).join("-"); // keeps this tab's cached prompts to itself

async function reach(url, options) {
  const response = await fetch(url, options).catch(() => null);
  if (!response?.ok) throw new Error(UNREACHABLE);
  return response;
}

/** A request's batches of messages, empty ones included. On a Space, the client also finds the visitor's GPU quota. */
async function* batches(root, request, signal) {
  const { Client } = await import(`${root}/specviz/vendor/gradio-client.js`);
  // One for each request, since to cancel is to cancel all of a client's. Connecting reads only this page.
  // Without `with_null_state` it fails on the empty answer to a cancellation.
  const client = await Client.connect(root, { events: ["data", "status"], with_null_state: true });
  signal?.throwIfAborted();
  const job = client.submit("/work", [{ ...request, visitor: VISITOR }], null, null, false, { "x-gradio-user": "app" });
  const cancel = () => job.wait_for_id().then(job.cancel);
  signal?.addEventListener("abort", cancel);
  // The client would wait for ever on a stream that a proxy has closed politely.
  let closed = false;
  const watch = setInterval(() => {
    if (closed) job.return();
    closed = client.stream_instance?.readyState === EventSource.CLOSED;
  }, 1000);
  try {
    for await (const { type, data, stage, message } of job) {
      if (type === "data" && data?.[0]) yield JSON.parse(data[0]);
      if (stage === "complete") return;
      if (stage === "error") throw new Error(refusal(message));
    }
    throw new Error(UNREACHABLE);
  } finally {
    clearInterval(watch);
    signal?.removeEventListener("abort", cancel);
  }
}

/** Our own refusals come as a list. Anything else is Gradio's, or a proxy's. */
const refusal = (detail) => detail?.[0]?.message ?? (/currently busy/.test(detail) ? BUSY : UNREACHABLE);

/** The one batch that answers a file. */
async function* converted(root, request, signal) {
  const response = await fetch(`${root}/specviz/convert`, { method: "POST", body: JSON.stringify(request), signal });
  const answer = await response.json();
  if (!response.ok) throw new Error(refusal(answer.detail));
  yield answer;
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
      for await (const messages of (route === "convert" ? converted : batches)(this.root, request, signal)) {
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

  /** One of the app's own files. */
  async fetchJson(path) {
    try {
      return await (await reach(`${this.root}/specviz/${path}`)).json();
    } catch {
      this.#setConnection("lost");
      throw new Error(UNREACHABLE);
    }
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
    if (connection === "ok") retract(UNREACHABLE);
    this.connection = connection;
    this.changed();
  }
}

/** A function from a recording's name to its data: embedded in an export, otherwise fetched once. */
export function recordings({ recordings: embedded }, server) {
  const loaded = {};
  const load = (name) => (embedded ? unpack(embedded[name]) : server.fetchJson(`recordings/${name}.json`));
  return async (name) => {
    loaded[name] ??= await load(name);
    return loaded[name];
  };
}
