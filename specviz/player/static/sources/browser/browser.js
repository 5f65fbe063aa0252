// @ts-check
// The visitor's own browser as a source of rounds. This is the page's side: it downloads the model, starts the worker
// on the GPU or the CPU, and carries a run over a hidden tab or a lost GPU.

import { modelName } from "../../model/format.js";
import { Observable } from "../../model/observable.js";
import { orderFor, refusal } from "./manifest.js";
import { Shards, sizeOf } from "./shards.js";
import { Thread } from "./thread.js";

/** @import { Message, Trace } from "../../model/types.js" */
/** @import { Job, Offer } from "../source.js" */
/** @import { Manifest, Order } from "./manifest.js" */
/** @typedef {"webgpu" | "wasm"} Device */

const FROM_FILE =
  "A page that is opened as a file cannot load its model; serve its folder, as `python -m http.server` does there.";
const NO_MEMORY = "This device has too little memory for the model; the examples still play.";
const NO_STORAGE = "This browser would not store the model, so a later visit downloads it again.";
const MEMORY_FAULT = /memory|alloc|\bOOM\b|RangeError/i;
const MEMORY_PER_BYTE = 10; // of the download. The tab takes up to five, and a device gives one tab about half of all.

/** @type {(text: string, share?: number | null) => Message} */
const status = (text, share = null) => ({ type: "status", text, share });

/** @type {(signal: AbortSignal) => Promise<unknown>} */
const visibilityChange = (signal) =>
  new Promise((resolve) => {
    document.addEventListener("visibilitychange", resolve, { once: true, signal });
    signal.addEventListener("abort", resolve);
  });

/** @returns {Promise<Device>} */
async function bestDevice() {
  const adapter = await /** @type {any} */ (navigator).gpu?.requestAdapter().catch(() => null);
  return adapter && !adapter.info?.isFallbackAdapter ? "webgpu" : "wasm"; // a fallback adapter is the CPU, but slower
}

/** A `Source`, as source.js describes one. */
export class Browser extends Observable {
  connection = /** @type {const} */ ("ok");
  /** Whether the model is being read into memory, which is when a small device closes the page. */
  isLoading = false;
  storedBytes = 0;
  #manifest;
  #shards;
  #device = bestDevice();
  /** @type {{ thread: Thread, ready: Promise<Message> } | null} */
  #worker = null;
  /** @type {string[]} */
  #notes = [];

  /** @param {Manifest} manifest */
  constructor(manifest) {
    super();
    const { model, settings, limits, files } = manifest;
    this.#manifest = manifest;
    this.#shards = new Shards(Object.values(files).flat());
    /** @type {Offer} */
    this.offer = { models: [model], kinds: ["prepare", "run"], settings: Object.keys(settings), limits };
  }

  /**
   * @param {Job} job
   * @returns {AsyncGenerator<Message>}
   */
  async *work(job, signal = new AbortController().signal) {
    if (location.protocol === "file:") throw refusal(FROM_FILE);
    if (job.ask_first) return yield await this.#download();
    const progress = job.kind === "run" ? { order: orderFor(job, this.#manifest) } : null;
    for (;;) {
      try {
        const { thread, ready } = this.#worker ?? (yield* this.#start(signal));
        if (this.isLoading) yield status(`Loading ${modelName(this.#manifest.model)} and timing its passes`);
        yield await ready;
        yield status("");
        return progress && (yield* this.#run(thread, progress, signal));
      } catch (/** @type {any} */ error) {
        if (!this.#worker) yield await this.#download(); // what is left of it
        signal.throwIfAborted();
        if (error.name === "Refusal") throw error;
        await this.#recoverFrom(error);
      }
    }
  }

  /** Free the memory and the storage that the model takes. */
  async remove() {
    await this.#shards.remove();
    this.#unload();
  }

  /** Each file that this device needs, with its shards. */
  async #files() {
    const other = (await this.#device) === "wasm" ? "runtime-webgpu.wasm" : "runtime-wasm.wasm";
    return Object.entries(this.#manifest.files).filter(([name]) => name !== other);
  }

  /** @returns {Promise<import("../../model/types.js").Download>} The size of what is not here yet. */
  async #download() {
    const [needed, stored] = [(await this.#files()).flatMap(([, shards]) => shards), await this.#shards.stored()];
    const missing = needed.filter((shard) => !stored.includes(shard) && !this.#shards.unstored.has(shard.path));
    this.storedBytes = sizeOf(stored);
    this.changed();
    return { type: "download", model: this.#manifest.model, bytes: sizeOf(missing) };
  }

  /**
   * Download what is missing, and have a new worker begin to load it. Stopping a run does not stop the loading.
   * @param {AbortSignal} signal
   */
  async *#start(signal) {
    const [files, device, manifest] = [await this.#files(), await this.#device, this.#manifest];
    const shards = files.flatMap(([, own]) => own);
    const gigabytes = /** @type {any} */ (navigator).deviceMemory ?? Number.POSITIVE_INFINITY;
    if (gigabytes < 8 && gigabytes * 2 ** 30 < MEMORY_PER_BYTE * sizeOf(shards)) throw refusal(NO_MEMORY); // 8 is "or more"

    const verb = (await this.#download()).bytes ? "Downloading" : "Reading the stored";
    /** @type {Blob[]} */
    const parts = [];
    const progress = () => {
      const [done, total] = [sizeOf(shards.slice(0, parts.length)) / 1e6, sizeOf(shards) / 1e6];
      return status(`${verb} ${modelName(manifest.model)}: ${Math.ceil(done)} of ${Math.ceil(total)} MB`, done / total);
    };
    yield progress();
    for await (const part of this.#shards.read(shards, signal)) {
      parts.push(part);
      yield progress();
    }
    yield await this.#download();
    signal.throwIfAborted();

    const blobs = Object.fromEntries(files.map(([name, own]) => [name, new Blob(parts.splice(0, own.length))]));
    const notes = [...this.#notes, ...(this.#shards.unstored.size ? [NO_STORAGE] : [])];
    const thread = new Thread(`${manifest.code}/worker.js`);
    const load = async () => {
      for await (const ready of thread.ask({ load: { manifest, device, blobs } })) return { ...ready, notes };
      throw new Error("it did not answer");
    };
    this.#setLoading(true);
    this.#worker = { thread, ready: load().finally(() => this.#setLoading(false)) };
    return this.#worker;
  }

  /**
   * Browsers slow or freeze a hidden tab. So the round that is under way then is dropped, and made on the return.
   * @param {Thread} thread
   * @param {{ order: Order, first?: Trace }} progress What is left to do, and the run's first header.
   * @param {AbortSignal} signal
   */
  async *#run(thread, progress, signal) {
    const { order } = progress;
    for (;;) {
      if (document.hidden) await visibilityChange(signal);
      const attempt = new AbortController();
      visibilityChange(attempt.signal).then(() => attempt.abort("hidden"));
      try {
        for await (const message of thread.ask({ run: order }, signal, attempt.signal)) {
          if (message.type === "round") {
            order.resume = [...order.resume, ...message.round.token_ids];
            order.prefill_charged ||= message.round.draft_length !== 0;
          } else if (message.type === "header") {
            progress.first ??= message.trace;
            const { device, hardware, prefill_seconds } = progress.first;
            order.resume = message.trace.token_ids;
            Object.assign(message.trace, { device, hardware, prefill_seconds, notes: this.#notes });
          }
          yield message;
        }
        return;
      } catch (error) {
        if (error !== "hidden") throw error;
      } finally {
        attempt.abort();
      }
    }
  }

  /**
   * The CPU takes over from a GPU that failed. A failure on the CPU is explained, and thrown.
   * @param {Error} error
   */
  async #recoverFrom(error) {
    const wasOnGpu = (await this.#device) === "webgpu";
    const cause = error.message
      .split("\n")[0]
      .replace(/^Uncaught \w*: |\.$/g, "")
      .slice(0, 120);
    if (wasOnGpu) {
      this.#notes = [`The GPU failed (${cause}), so the model runs on the CPU.`];
      this.#device = Promise.resolve("wasm");
    }
    this.#unload();
    if (wasOnGpu) return;
    if (MEMORY_FAULT.test(String(error))) throw new Error(NO_MEMORY);
    throw new Error(`The model cannot run in this browser (${cause}); reload the page, or try another browser.`);
  }

  #unload() {
    this.#worker?.thread.end();
    this.#worker = null;
    this.dispatchEvent(new Event("unload"));
  }

  /** @param {boolean} isLoading */
  #setLoading(isLoading) {
    this.isLoading = isLoading;
    this.changed();
  }
}
