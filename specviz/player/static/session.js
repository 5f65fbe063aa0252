// The one place that changes what is on the stage, and so keeps it in step with the form:
//
//   Generate runs the whole form, and showing a run fills the whole form;
//   the slider changes the draft length of the run on the stage, and nothing else;
//   whatever of the visitor's would be replaced goes to the keeper first.

import { differs, requestOf } from "./form/fields.js";
import { notify } from "./notice.js";
import { replan } from "./replan.js";
import { Run } from "./run.js";
import { runLabel, samplingName } from "./words.js";

export class Session {
  #player;
  #slider;
  #form;
  #engine;
  #keeper;
  #abort = new AbortController();
  #fallback = null; // while a first token is awaited, the run and beat to go back to if none comes
  #linkedPrompt = null;
  #asked = null; // the settings of the request under way
  #tableIsComing = false;
  #moveIsWaiting = false; // for that table

  /** An export has only the player and the slider. */
  constructor({ player, slider, form, engine, keeper }) {
    [this.#player, this.#slider, this.#form, this.#engine, this.#keeper] = [player, slider, form, engine, keeper];
    slider.onChange(() => this.#replan());
    if (!form) return;
    slider.otherwise = (run) => this.#whatAMoveDoes(run);
    form.onChange(() => {
      if (!player.run.started && !player.run.streaming) player.load(Run.awaiting(form.request));
      slider.render();
    });
    keeper.register("prompt", {
      current: (closing) => this.#ownPrompt(closing),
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

  /** Put a stored trace on the stage, paused. `quiet` is for when the form is not in question. The rest is a `Run`'s. */
  show(trace, { request, quiet = false, ...about } = {}) {
    this.#cancel();
    const run = new Run({ trace, source: "recording", ...about });
    if (this.#form) {
      if (this.#player.run) for (const kind of ["prompt", "run"]) this.#keeper.keep(kind);
      const changes = this.#form.fill(request ?? this.#requestOf(run));
      if (trace.messages) changes.push("This run is a chat, and the form holds only its last turn.");
      if (trace.settings.chat_template_kwargs) changes.push("The form has no place for its chat template arguments.");
      if (!quiet) this.#tell(changes);
      run.request = this.#form.request;
    } else this.#slider.length = trace.settings.draft_length;
    this.#player.load(run);
    this.#form?.changed();
  }

  /** Put a request in the form. The stage's run stays, though a tunable one follows the slider. */
  propose(request) {
    this.#keeper.keep("prompt");
    this.#tell(this.#form.fill(request));
    this.#form.changed();
    this.#replan();
  }

  /** Begin with a link's request: in the form and on the stage, one click from running. */
  open({ request, remarks }) {
    this.#tell([...remarks, ...this.#form.fill(request)]);
    this.#linkedPrompt = request.prompt;
    this.#player.load(Run.awaiting(this.#form.request));
  }

  /** Run the form from the start. */
  generate() {
    return this.#start(this.#form.checked());
  }

  /** The length or the tree has been chosen. A run with no draft table needs the server to follow. */
  async retune() {
    const { run } = this.#player;
    if (run.table) return this.#replan();
    if (this.#tableIsComing) {
      this.#moveIsWaiting = true;
      return;
    }
    if (!run.started && !run.streaming) return run.request.prompt === this.#linkedPrompt && this.generate();

    const model = this.#modelOf(run);
    if (model === undefined) return;
    const request = this.#withDrafting({ ...run.request, model });
    if (run.trace.settings.rule !== "coupled") request.settings.tree = null;
    const drafting = { draft_length: request.settings.draft_length, tree: request.settings.tree };
    const branches = ({ draft_length, tree }) => tree ?? (draft_length === "auto" && !!this.#engine.about(model)?.tree);
    const now = this.#asked ?? run.trace.settings;
    if (now.draft_length === drafting.draft_length && branches(now) === branches(drafting)) return;
    return run.started ? this.#resume(run, request, drafting) : this.#start(request);
  }

  /** Stop the work and the playback. Every round that has arrived stays. */
  stop() {
    this.#cancel();
    const { run, beat } = this.#player;
    this.#player.seek(beat === 3 * run.rounds.length ? beat + 1 : beat);
  }

  /** Whether the form would run just what is on the stage. */
  get formMatchesRun() {
    return !differs(this.#engine.resolve(this.#form.request), this.#engine.resolve(this.#player.run.request));
  }

  /** The stage's run as a trace, with a draft table if it has one or the server will make one. */
  async tunableTrace() {
    const { run } = this.#player;
    const trace = run.toTrace();
    if (trace.draft_table || !run.rounds.length || !this.#canResume(run)) return trace;
    const isCut = trace.finish_reason === "cancelled";
    const budget = isCut ? trace.token_ids.length : trace.settings.max_new_tokens;
    const request = this.#repeat(run, { tunable: true, max_new_tokens: budget }, trace.token_ids);
    try {
      let table;
      for await (const message of this.#engine.rework(request)) table = message.trace?.draft_table;
      return table ? { ...trace, draft_table: table, settings: { ...trace.settings, tunable: true } } : trace;
    } catch (error) {
      if (error.setting === "tunable") return trace;
      throw error;
    }
  }

  #replan() {
    const { run } = this.#player;
    if (run.table) replan(this.#player, this.#slider.length);
    if (this.#form && this.#player.run !== run) this.#player.run.request = this.#withDrafting(run.request);
  }

  /** Watching an example is no reason to load its model, which may be large. The form then keeps its own. */
  #requestOf({ trace, example }) {
    const [request, own] = [requestOf(trace), this.#form.request];
    if (!example || this.#engine.about(trace.model)) return request;
    return { ...request, model: own.model, settings: { ...request.settings, drafter: own.settings.drafter } };
  }

  #withDrafting(request) {
    const { draft_length, tree } = this.#form.request.settings;
    return { ...request, settings: { ...request.settings, draft_length, tree } };
  }

  #whatAMoveDoes(run) {
    const { draft_length: length } = this.#form.request.settings;
    if (this.#form.treeIsResting && length !== "auto") return "A fixed length is a chain. Auto brings the tree back.";
    if (this.#tableIsComing)
      return "The drafts at every length come with the end of this run, and a move waits for them.";
    if (!run.started) return "How many tokens to guess in each round.";
    if (this.#modelOf(run) === undefined) return "This run cannot be tuned here. The length is for your next one.";
    return this.#canResume(run)
      ? "Move it, and the model goes on from the round on screen."
      : "Move it, and the model runs this prompt again.";
  }

  /** The host's name for the run's model: null for its default, and undefined if it is not to be had here. */
  #modelOf({ trace, source, request }) {
    if (source === "waiting") return request.model;
    const isOffered = this.#engine.offers(trace.model);
    if (source === "live") return isOffered ? trace.model : request.model;
    const canRepeat = isOffered && !this.#engine.download(trace.model) && Number.isSafeInteger(trace.settings.seed);
    return canRepeat ? trace.model : undefined;
  }

  /** One speedup cannot span two machines, nor a borrowed GPU and the CPU. */
  #canResume(run) {
    return run.source === "live" && this.#engine.about(this.#modelOf(run))?.hardware === run.trace.hardware;
  }

  /** The request that repeats a run, from its own trace and never from the form. */
  #repeat(run, changes, resume) {
    const { messages, prompt, settings } = run.trace;
    return { model: this.#modelOf(run), prompt: messages ?? prompt, settings: { ...settings, ...changes }, resume };
  }

  #start(request) {
    this.#cancel();
    this.#fallback = [this.#player.run, this.#player.beat];
    this.#tableIsComing = this.#engine.borrowsGpu(request.model);
    this.#player.load(Object.assign(Run.awaiting(request), { streaming: true }));
    return this.#stream(this.#engine.work({ kind: "run", ...request }, this.#abort.signal), { request });
  }

  /** Go on from the round on screen. A run that is over, or was timed elsewhere, starts again. */
  #resume(run, request, drafting) {
    const { committed, finished } = this.#player;
    const canResume = this.#canResume(run);
    const hasMore = !finished && (committed < run.rounds.length || run.trace.finish_reason === "cancelled");
    const kept = canResume && hasMore ? run.rounds.slice(0, committed) : [];
    this.#cancel();
    if (hasMore) this.#player.seek(3 * committed);
    this.#tableIsComing = !canResume && this.#engine.borrowsGpu(request.model);
    const again = this.#repeat(run, { ...drafting, tunable: false }, canResume ? run.tokenIds(kept.length) : []);
    const paid = kept.some((round) => round.draft_length !== 0);
    return this.#stream(this.#engine.rework({ ...again, paid }, this.#abort.signal), { request, id: run.id }, kept);
  }

  /** The stage changes only when the server has answered, so a failure costs nothing. */
  async #stream(messages, about, kept = []) {
    const { signal } = this.#abort;
    let [run, moved] = [null, false];
    this.#asked = about.request.settings;
    try {
      for await (const message of messages) {
        if (message.type === "round") run.rounds.push(message.round);
        else if (run) run.trace = message.trace;
        else run = this.#begin(new Run({ trace: message.trace, source: "live", own: true, ...about }), kept);
        this.#player.changed();
      }
      moved = this.#moveIsWaiting;
    } catch (error) {
      if (run && !signal.aborted) run.broken = run.trace.finish_reason === "cancelled";
      throw error;
    } finally {
      if (!signal.aborted) this.#cancel();
    }
    if (moved) await this.retune();
  }

  #begin(run, kept) {
    // However often a run is retuned, the keeper gets it once: as it was at first.
    const before = this.#fallback?.[0] ?? this.#player.run;
    run.retuned = run.id === before.id;
    if (!(run.retuned && before.retuned)) this.#keeper.keep("run");
    this.#fallback = null;
    this.#tableIsComing = run.trace.settings.tunable;
    run.rounds.push(...kept);
    run.streaming = true;
    this.#player.load(run, 3 * kept.length);
    this.#player.play();
    return run;
  }

  #cancel() {
    this.#abort.abort();
    this.#abort = new AbortController();
    [this.#asked, this.#tableIsComing, this.#moveIsWaiting] = [null, false, false];
    if (this.#fallback) {
      const [run, beat] = this.#fallback;
      this.#fallback = null;
      this.#player.load(run.started ? run : Run.awaiting(this.#form.request), beat);
    } else if (this.#player.run?.streaming) {
      this.#player.run.streaming = false;
      this.#player.changed();
    }
  }

  #tell(changes) {
    notify(changes.join(" "));
  }

  /** The form, if it holds anything that the run on the stage does not. A reload also keeps that of an own run. */
  #ownPrompt(closing) {
    const [{ request }, { run }] = [this.#form, this.#player];
    if (!request.prompt.trim() || (run.started && this.formMatchesRun && !(closing && run.own))) return null;
    const detail = `your prompt and settings · ${samplingName(request.settings)}`;
    return { title: request.prompt, detail, key: JSON.stringify(this.#engine.resolve(request)), data: request };
  }

  #ownRun() {
    const run = this.#fallback?.[0] ?? this.#player.run;
    if (!run.own) return null;
    const data = { trace: run.toTrace(), source: run.source, request: run.request, own: true, id: run.id };
    return { title: run.trace.prompt, detail: `run · ${runLabel(run)}`, key: run.id, data };
  }
}
