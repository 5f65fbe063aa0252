// The server as a source of rounds, through Gradio's own client.

import { Observable } from "../model/observable.js";
import { Outage } from "./source.js";

const BUSY = "The page is full right now; watch a recording and try again in a minute.";
const VISITOR = crypto.getRandomValues(new Uint32Array(4)).join("-"); // keeps this tab's cached prompts to itself

/** A request's batches of messages, empty ones included. On a Space, the client also finds the visitor's GPU quota. */
async function* batches(root, request, signal, stream) {
  const { Client } = await import(`${root}/specviz/vendor/gradio-client.js`);
  // One for each request, since to cancel is to cancel all of a client's. Connecting reads only this page.
  // Without `with_null_state` it fails on the empty answer to a cancellation.
  const options = { events: ["data", "status"], with_null_state: true };
  const client = await Client.connect(root, options).catch(() => Promise.reject(new Outage()));
  signal?.throwIfAborted();
  const job = client.submit("/work", [{ ...request, visitor: VISITOR }], null, null, false, { "x-gradio-user": "app" });
  const cancel = () => job.wait_for_id().then(job.cancel);
  signal?.addEventListener("abort", cancel);
  // The client would wait for ever on a stream that has died, or that a proxy has closed politely.
  let closed = false;
  const watch = setInterval(() => {
    if (stream.isDead) cancel();
    if (closed || stream.isDead) job.return();
    closed = client.stream_instance?.readyState === EventSource.CLOSED;
  }, 1000);
  try {
    for await (const { type, data, stage, message } of job) {
      if (type === "data" && data?.[0]) yield JSON.parse(data[0]);
      if (stage === "complete" && !stream.isDead) return;
      if (stage === "error") throw refusal(message);
    }
    throw new Outage();
  } finally {
    clearInterval(watch);
    signal?.removeEventListener("abort", cancel);
  }
}

/** Our own refusals come as a list. Anything else is Gradio's, or a proxy's. */
export function refusal(detail) {
  const text = detail?.[0]?.message ?? (/currently busy/.test(detail) && BUSY);
  return text ? new Error(text) : new Outage();
}

/** A `Source`, as source.js describes one. */
export class Server extends Observable {
  #connection;

  /** @param {import("./connection.js").Connection} connection */
  constructor(connection, { models, limits }) {
    super();
    this.#connection = connection;
    /** @type {import("./source.js").Offer} */
    this.offer = { models, limits, kinds: ["prepare", "run", "sweep", "lossless"] };
    connection.onChange(() => this.changed());
  }

  get connection() {
    return this.#connection.state;
  }

  async *work(request, signal) {
    const stream = this.#connection.watchStream();
    try {
      for await (const messages of batches(this.#connection.root, request, signal, stream)) {
        stream.heard();
        for (const message of messages) {
          signal?.throwIfAborted();
          if (message.type === "error") throw Object.assign(new Error(message.text), { setting: message.setting });
          yield message;
        }
      }
      signal?.throwIfAborted();
    } catch (error) {
      signal?.throwIfAborted();
      if (error.name === "Error" && !(error instanceof Outage)) throw error;
      throw stream.isDead ? new Outage() : this.#connection.lose();
    } finally {
      stream.end();
    }
  }
}
