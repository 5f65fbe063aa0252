// What the sweep and the lossless check share: each starts from a recording, and can be run live from the form.

import { isShown, ref } from "../dom/elements.js";
import { notify, reporting } from "../dom/notice.js";
import { onRedraw, showView } from "../dom/views.js";
import { modelName } from "../model/format.js";

export class Experiment {
  /** Null until the recording has loaded, and from a start until the first result. */
  result = null;
  source = "recording";
  running = false;
  #kind;
  #page;
  #render;
  #vary;
  #abort = new AbortController();
  #earlier = null; // what to go back to if a start comes to nothing

  /**
   * `kind` names the recording, the request and the markup's parts. `title` names a result for the keeper.
   * `vary` may change the form's request before it is sent.
   */
  constructor(kind, page, { title, render, vary = (request) => request }) {
    [this.#kind, this.#page, this.#render, this.#vary] = [kind, page, render, vary];
    const [panel, start] = [ref(`${kind}Plot`), reporting(() => this.#start())];
    onRedraw(reporting(() => isShown(panel) && !this.result && !this.running && this.showRecording()));
    ref(`${kind}Start`).addEventListener("click", start);
    for (const name of [`${kind}Stop`, "stop"]) ref(name).addEventListener("click", () => this.#stop());

    page.keeper.register(kind, {
      current: () => {
        const { result, source } = this.result ? this : (this.#earlier ?? this);
        if (source !== "live" || !result) return null;
        const detail = `${kind} · ${result.done ?? result.samples} of ${result.total} · ${modelName(result.model)}`;
        return { title: title(result), detail, key: JSON.stringify(result.points ?? result.counts), data: result };
      },
      restore: (result) => {
        this.#replace(result, "live");
        showView(panel.closest("[data-in]").dataset.in);
      },
    });
  }

  get origin() {
    return this.result && `${this.source}: ${modelName(this.result.model)} on ${this.result.hardware}`;
  }

  async showRecording() {
    this.#stop();
    const result = await this.#page.recording(this.#kind);
    if (!this.running) this.#replace(result, "recording");
    return result;
  }

  render() {
    // Start stays where it is, so that a double click cannot land on Stop.
    ref(`${this.#kind}Start`).disabled = this.running;
    ref(`${this.#kind}Stop`).hidden = !this.running;
    if (this.result || this.running) this.#render(this);
  }

  async #start() {
    const { form, engine, keeper } = this.#page;
    const request = this.#vary(form.checked());
    notify();
    this.#abort = new AbortController();
    const { signal } = this.#abort;
    this.#earlier = { result: this.result, source: this.source };
    Object.assign(this, { result: null, running: true }).render();
    try {
      for await (const { result } of engine.work({ kind: this.#kind, ...request }, signal)) {
        if (!this.result) keeper.keep(this.#kind);
        Object.assign(this, { result, source: "live" }).render();
      }
    } finally {
      if (!signal.aborted) this.#stop();
    }
  }

  #stop() {
    this.#abort.abort();
    if (this.running && !this.result) Object.assign(this, this.#earlier);
    Object.assign(this, { running: false }).render();
  }

  #replace(result, source) {
    this.#stop();
    this.#page.keeper.keep(this.#kind);
    Object.assign(this, { result, source }).render();
  }
}
