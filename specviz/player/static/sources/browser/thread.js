// @ts-check
// The page's end of the worker in worker.js.

/** @import { Message } from "../../model/types.js" */

export class Thread {
  #worker;
  #ended = new AbortController();

  /** @param {string} address */
  constructor(address) {
    this.#worker = new Worker(address, { type: "module" });
    this.#worker.onerror = (event) => {
      event.preventDefault();
      this.#ended.abort(new Error(event.message ?? "its code did not load"));
    };
  }

  /** End the worker, which frees all of its memory. */
  end() {
    this.#worker.terminate();
    this.#ended.abort();
  }

  /**
   * Yield the messages that answer a request. Each request has a channel of its own, which also cancels it.
   * @param {import("./worker.js").Request} request
   * @param {AbortSignal[]} signals
   * @returns {AsyncGenerator<Message>}
   */
  async *ask(request, ...signals) {
    const [{ port1, port2 }, signal] = [new MessageChannel(), AbortSignal.any([this.#ended.signal, ...signals])];
    signal.throwIfAborted();
    const inbox = new ReadableStream({
      start(queue) {
        port1.onmessage = ({ data }) => signal.aborted || queue.enqueue(data);
        signal.onabort = () => queue.error(signal.reason);
      },
    }).getReader();
    this.#worker.postMessage(request, [port2]);
    try {
      for (let { value } = await inbox.read(); value; { value } = await inbox.read()) {
        signal.throwIfAborted();
        if (value.failure) throw Object.assign(new Error(), value.failure);
        yield value;
      }
    } finally {
      signal.onabort = null;
      port1.postMessage("cancel");
      port1.close();
    }
  }
}
