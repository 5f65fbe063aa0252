// The one place that changes what is on the stage, and so keeps it in step with the form:
//
//   every run starts from the whole form;
//   showing a run fills the whole form;
//   whatever of the visitor's either would replace goes to the keeper first.

import { differs, requestOf } from "./form/fields.js";
import { notify } from "./notice.js";
import { Run } from "./run.js";
import { runLabel, samplingName } from "./words.js";

const DRAFTING = ["draft_length", "tree"];

export class Session {
  #player;
  #form;
  #engine;
  #keeper;
  #abort = new AbortController();
  #fallback = null; // while a first token is awaited, the run and beat to go back to if none comes

  /** An export has only the player. */
  constructor({ player, form, engine, keeper }) {
    [this.#player, this.#form, this.#engine, this.#keeper] = [player, form, engine, keeper];
    if (!form) return;
    form.onChange(() => {
      if (!player.run.started && !player.run.streaming) player.load(Run.awaiting(form.request));
    });
    keeper.register("prompt", {
      current: () => this.#unusedPrompt(),
      restore: (request) => this.propose(request),
    });
    keeper.register("run", {
      current: () => this.#ownRun(),
      restore: ({ trace, ...rest }) => {
        this.show(trace, rest);
        player.seek(Number.POSITIVE_INFINITY);
      },
    });
  }

  /** Put a stored trace on the stage, paused. `quiet` is for when the form is not in question. */
  show(trace, { source = "recording", own = false, request = requestOf(trace), quiet = false } = {}) {
    this.#cancel();
    const run = new Run({ trace, source, own });
    if (this.#form) {
      if (this.#player.run) for (const kind of ["prompt", "run"]) this.#keeper.keep(kind);
      const changes = this.#form.fill(request);
      if (trace.messages) changes.push("This run is a chat, and the form holds only its last turn.");
      if (!quiet) this.#tell(changes);
      run.request = this.#form.request;
    }
    this.#player.load(run);
    this.#form?.changed();
  }

  /** Put a request in the form, and leave the stage's run alone. */
  propose(request) {
    this.#keeper.keep("prompt");
    this.#tell(this.#form.fill(request));
    this.#form.changed();
  }

  /** Begin with a link's request: in the form and on the stage, one click from running. */
  open({ request, remarks }) {
    this.#tell([...remarks, ...this.#form.fill(request)]);
    this.#player.load(Run.awaiting(this.#form.request));
  }

  /** Run the form from the start. `extra` is for the server alone. */
  generate(extra = {}) {
    const request = this.#form.checked();
    this.#cancel();
    this.#fallback = [this.#player.run, this.#player.beat];
    this.#player.load(Object.assign(Run.awaiting(request), { streaming: true }));
    return this.#stream(request, extra);
  }

  /**
   * The drafting has changed. If nothing else has, a live run goes on from the playhead.
   * Tuning never borrows a GPU, so a run that did starts again: one speedup cannot span two devices.
   */
  retune() {
    const request = this.#form.checked();
    const { run, committed, finished } = this.#player;
    const more = committed < run.rounds.length || run.trace.finish_reason === "cancelled";
    const resumable = run.source === "live" && more && !finished && !this.#differs(request, run.request, DRAFTING);
    if (!resumable) return this.generate({ tuning: true });
    const settings = { ...request.settings, seed: run.trace.settings.seed };
    const { hardware } = this.#engine.about(request.model) ?? run.trace;
    if (hardware !== run.trace.hardware) return this.generate({ tuning: true, settings });

    this.#cancel();
    this.#player.seek(3 * committed);
    const kept = run.rounds.slice(0, committed);
    const resumption = {
      tuning: true,
      settings,
      resume: run.tokenIds(committed),
      paid: kept.some((round) => round.draft_length !== 0),
    };
    return this.#stream(request, resumption, kept);
  }

  /** Stop the work and the playback. Every round that has arrived stays. */
  stop() {
    this.#cancel();
    const { run, beat } = this.#player;
    this.#player.seek(beat === 3 * run.rounds.length ? beat + 1 : beat);
  }

  /** Whether the form would run just what is on the stage. */
  get formMatchesRun() {
    return !this.#differs(this.#form.request, this.#player.run.request);
  }

  /** The stage changes only when the server has answered, so a failure costs nothing. */
  async #stream(request, extras, kept = []) {
    const { signal } = this.#abort;
    let run = null;
    try {
      for await (const message of this.#engine.work({ kind: "run", ...request, ...extras }, signal)) {
        if (message.type === "round") run.rounds.push(message.round);
        else if (run) run.trace = message.trace;
        else run = this.#begin(message.trace, request, kept);
        this.#player.changed();
      }
    } catch (error) {
      if (run && !signal.aborted) run.broken = true;
      throw error;
    } finally {
      if (!signal.aborted) this.#cancel();
    }
  }

  #begin(trace, request, kept) {
    this.#keeper.keep("run");
    this.#fallback = null;
    const run = new Run({ trace, source: "live", request, own: true });
    Object.assign(run, { rounds: [...kept], streaming: true });
    this.#player.load(run, 3 * kept.length);
    this.#player.play();
    return run;
  }

  #cancel() {
    this.#abort.abort();
    this.#abort = new AbortController();
    if (this.#fallback) {
      const [run, beat] = this.#fallback;
      this.#fallback = null;
      this.#player.load(run.started ? run : Run.awaiting(this.#form.request), beat);
    } else if (this.#player.run?.streaming) {
      this.#player.run.streaming = false;
      this.#player.changed();
    }
  }

  #differs(a, b, except) {
    return differs(this.#engine.resolve(a), this.#engine.resolve(b), except);
  }

  #tell(changes) {
    notify(changes.join(" "));
  }

  /** The form, if it holds anything that the run on the stage does not. */
  #unusedPrompt() {
    const { request } = this.#form;
    if (!request.prompt.trim() || (this.#player.run.started && this.formMatchesRun)) return null;
    const detail = `your prompt and settings · ${samplingName(request.settings)}`;
    return { title: request.prompt, detail, key: JSON.stringify(this.#engine.resolve(request)), data: request };
  }

  #ownRun() {
    const run = this.#fallback?.[0] ?? this.#player.run;
    if (!run.own) return null;
    const data = { trace: run.toTrace(), source: run.source, request: run.request, own: true };
    return { title: run.trace.prompt, detail: `run · ${runLabel(run)}`, key: run.rounds.at(-1)?.seconds, data };
  }
}
