// What the page knows of the engine behind a source: which models are ready, with which drafters, and what it is doing.

import { modelName } from "../model/format.js";
import { Observable } from "../model/observable.js";

export class Engine extends Observable {
  #source;
  #notify;
  #ready = new Map(); // from a model's name, or null for the host's default, to its `ready` message
  #downloads = new Map(); // likewise, to the `download` message of a large model that has not been fetched
  #preparing = new Map();
  #jobs = new Set(); // the requests under way, each with the latest `status` and `queued` that it was sent
  #told = new Set();
  #mayHaveRestarted = false;

  /**
   * @param {import("./source.js").Source} source
   * @param {(text: string) => void} notify Tells the visitor of the engine's notes.
   */
  constructor(source, notify) {
    super();
    this.#source = source;
    this.#notify = notify;
    source.onChange(() => {
      this.#mayHaveRestarted ||= source.connection === "lost";
      this.changed();
    });
    source.addEventListener("unload", () => {
      this.#ready.clear();
      this.#downloads.clear();
      this.dispatchEvent(new Event("unload"));
      this.changed();
    });
  }

  get offer() {
    return this.#source.offer;
  }

  get isReachable() {
    return this.#source.connection === "ok";
  }

  /**
   * A model's `ready` message, if it has loaded.
   * @returns {import("../model/types.js").Ready | undefined}
   */
  about(model) {
    return this.#ready.get(model);
  }

  /** The bytes that a model's first run will download, if they are so many that it waits to be asked. */
  download(model) {
    const isUnderWay = [...this.#jobs].some((job) => job.model === model);
    return isUnderWay || this.about(model) ? undefined : this.#downloads.get(model)?.bytes;
  }

  offers(model) {
    return this.offer.models.includes(model);
  }

  /** Whether Generate borrows a GPU, and leaves all else to the CPU. */
  borrowsGpu(model) {
    const { gpu, hardware } = this.about(model) ?? {};
    return Boolean(gpu) && gpu !== hardware;
  }

  /** The request with the defaults spelled out, and a drafter that its model has, as far as those are known. */
  resolve(request) {
    const model = this.#downloads.get(request.model)?.model ?? request.model;
    const about = this.about(model);
    if (!about) return { ...request, model };
    const { drafter } = request.settings;
    const settings = { ...request.settings, drafter: about.drafters.includes(drafter) ? drafter : about.drafters[0] };
    return { ...request, model: about.model, settings };
  }

  /**
   * Load a model. With `askFirst`, only learn the size of a large download.
   * Stopping a run does not stop this, so the next run need not start over.
   */
  async prepare(model, askFirst = false) {
    if (this.about(model) || (askFirst && this.download(model))) return;
    const key = JSON.stringify([model, askFirst]);
    if (!this.#preparing.has(key)) {
      const loading = this.#job({ kind: "prepare", model, ask_first: askFirst }).next();
      this.#preparing.set(
        key,
        loading.finally(() => this.#preparing.delete(key)),
      );
    }
    await this.#preparing.get(key);
  }

  /** Yield the messages that are a request's own: headers, rounds and results. */
  async *work(request, signal) {
    const isChosen = request.settings.drafter && (this.offer.settings?.includes("drafter") ?? true);
    if (isChosen) await this.prepare(request.model); // only a loaded model can say if it has that one
    signal.throwIfAborted();
    yield* this.#job(this.resolve(request), signal);
  }

  /** Like `work`, for a run that has been made before: a drafter that the model lacks is refused, not replaced. */
  rework(request, signal) {
    return this.#job({ kind: "run", ...request }, signal);
  }

  /** One line on how things stand for a model. `share` is null for a wait of unknown length, and absent for none. */
  status(model) {
    const { connection } = this.#source;
    if (connection === "lost") return { text: "The server cannot be reached." };
    if (connection === "silent") return { text: "The server is not answering.", share: null };
    const jobs = [...this.#jobs];
    const queued = jobs.find((job) => job.queued)?.queued;
    if (queued) return { text: `Busy: you are number ${queued.place} in the queue.`, share: null };
    const about = this.about(model);
    const activity = jobs.findLast((job) => job.status?.text)?.status;
    if (activity) return activity;
    if (this.#mayHaveRestarted && !jobs.length) return { text: "The server can be reached again." };
    const borrowed = this.borrowsGpu(model) ? `; Generate borrows ${about.gpu}` : "";
    if (about) return { text: `${modelName(about.model)} is ready on ${about.hardware}${borrowed}` };
    if (jobs.length) return { text: "Getting the model ready", share: null };
    return { text: `${model ? modelName(model) : "The model"} is not loaded; Generate loads it.` };
  }

  async *#job(request, signal) {
    const job = { told: new Set(), model: request.model };
    const close = () => this.#jobs.delete(job) && this.changed();
    this.#jobs.add(job);
    signal?.addEventListener("abort", close);
    this.changed();
    try {
      for await (const message of this.#source.work(request, signal)) {
        if (message.type === "ready") this.#learn(request.model, message);
        else if (message.type === "download") this.#warn(request.model, message);
        else if (["status", "queued"].includes(message.type)) job[message.type] = message;
        else {
          if (job.queued) delete job.queued;
          if (message.type === "header") this.#tell(message.trace.notes, job.told);
          yield message;
        }
        if (message.type !== "round") this.changed();
      }
    } finally {
      close();
    }
  }

  #warn(asked, download) {
    for (const name of [asked, download.model]) this.#downloads.set(name, download);
  }

  #learn(asked, ready) {
    this.#mayHaveRestarted = false;
    const model = asked ?? (this.offer.models.includes(ready.model) ? ready.model : this.offer.models[0]);
    for (const name of [asked, model]) this.#ready.set(name, { ...ready, model });
    this.#tell(ready.notes, this.#told);
  }

  /** A note on a model is told once, and a note on a run once for that run. */
  #tell(notes, told) {
    const news = notes.filter((note) => !told.has(note) && !this.#told.has(note));
    for (const note of news) told.add(note);
    if (news.length) this.#notify(news.join(" "));
  }
}
