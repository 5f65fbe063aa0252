// @ts-check
// The one place that changes what is on the stage. Each public method is an event, and states.js has the states.
//
//   Generate runs the whole form, and showing a run fills the whole form;
//   the slider changes the draft length of the run on the stage, and nothing else;
//   whatever of the visitor's would be replaced goes to the keeper first.

import { Observable } from "../model/observable.js";
import { replan } from "../model/replan.js";
import { differs, requestOf } from "../model/request.js";
import { Run } from "../model/run.js";
import { Outage } from "../sources/source.js";
import { isPassing, promptBelonging, runBelonging } from "./belongings.js";
import { Keeper } from "./keeper.js";
import { effectOfMove, noteOnMove } from "./moves.js";
import { canResume, modelOf, repeat } from "./repeating.js";
import { newWork, RESTING } from "./states.js";

/** @import { Length, Request, Wishes } from "../model/request.js" */
/** @import { Message, Trace } from "../model/types.js" */
/** @import { Engine } from "../sources/engine.js" */
/** @import { DraftLength } from "./length.js" */
/** @import { Player } from "./player.js" */
/** @import { State, Work } from "./states.js" */

/**
 * The form, as far as the session needs it. `fill` returns a sentence for each value that it could not take.
 * @typedef {Observable & {
 *   request: Request, treeIsResting: boolean, checked(): Request, fill(request: Request): string[],
 * }} Form
 */

/**
 * What only a page that makes runs has. `notify` tells the visitor something, and `report` of a failure.
 * @typedef {{ form: Form, engine: Engine, notify(text: string): void, report(error: any): void }} Live
 */

const MAX_TRIES = 3; // to go on after an outage, without getting one more round

export class Session extends Observable {
  /** @type {State} */
  state = RESTING;
  #player;
  #keeper;
  #live;
  /** @type {Request | null} What the page last put in the form for its own purposes, which is not the visitor's. */
  #lent = null;

  /** @param {{ player: Player, length: DraftLength, keeper?: Keeper, live?: Live }} parts */
  constructor({ player, length, keeper = new Keeper(), live }) {
    super();
    this.length = length;
    this.#player = player;
    this.#keeper = keeper;
    this.#live = live;
    player.onChange(() => (player.run.watched ||= player.finished));
    length.onChange(() => this.#follow());
    if (!live) return;
    live.form.onChange(() => this.#follow());
    live.engine.onChange(() => this.#goOn().catch(live.report));
    keeper.register("prompt", {
      current: (isClosing) => this.#ownPrompt(isClosing),
      restore: (request) => this.propose(request),
    });
    keeper.register("run", {
      current: () => {
        const { run } = this.state.name === "asking" ? this.state.before : player;
        return run?.own ? runBelonging(run) : null;
      },
      restore: ({ trace, ...about }) => {
        this.show(trace, about);
        player.seek(Number.POSITIVE_INFINITY);
      },
    });
  }

  get expectsRounds() {
    return Boolean(this.state.work);
  }

  /** What a move of the slider would do now, and the same in words. */
  get nextMove() {
    const effect = effectOfMove(this.state, this.#player, this.#live?.engine);
    return { effect, note: noteOnMove(effect, this, this.#player, Boolean(this.#live?.form.treeIsResting)) };
  }

  /** Whether the form would run just what is on the stage. */
  get formMatchesRun() {
    return this.#formMatches(this.#player.run.request);
  }

  /**
   * Put a stored trace on the stage, paused, and its request in the form.
   * @param {Trace} trace
   * @param {Partial<ConstructorParameters<typeof Run>[0]> & { quiet?: boolean }} [about]
   *   `quiet` is for when the form is not in question, so that nothing is said of what it could not take.
   */
  show(trace, { quiet = false, ...about } = {}) {
    const run = new Run({ trace, source: "recording", ...about });
    const remarks = this.#replaceWith(run, about.request ?? this.#requestFor(run));
    if (trace.messages) remarks.push("This run is a chat, and the form holds only its last turn.");
    if (trace.settings.chat_template_kwargs) remarks.push("The form has no place for its chat template arguments.");
    if (!quiet) this.#live?.notify(remarks.join(" "));
  }

  /**
   * Put a link's request in the form and on the stage, one click from running.
   * @param {Request} request
   * @param {string[]} remarks On what in the link was not understood.
   */
  offer(request, remarks = []) {
    const changes = this.#replaceWith(Run.awaiting(request), request, {
      name: "offering",
      linkedPrompt: request.prompt,
    });
    this.#able.notify([...remarks, ...changes].join(" "));
  }

  /**
   * Put a request in the form. The stage's run stays, though a tunable one follows the slider.
   * @param {Request} request
   * @param {{ own?: boolean }} [how] A request that is not the visitor's own is taken quietly, and never kept.
   */
  propose(request, { own = true } = {}) {
    const { form, notify } = this.#able;
    this.#keeper.keep("prompt");
    const changes = form.fill(request);
    if (own) notify(changes.join(" "));
    else this.#lent = form.request;
    form.changed();
  }

  /** Stop any work, and return a function that puts back the run, the playhead and the form as they are then. */
  setAside() {
    this.#withdraw();
    const [{ run, beat, playing }, { state }, request] = [this.#player, this, this.#live?.form.request];
    return () => {
      this.#replaceWith(run, run.request, state);
      this.#player.seek(beat);
      if (playing) this.#player.play();
      if (request) this.#able.form.fill(request);
      this.#live?.form.changed();
      for (const kind of ["prompt", "run"]) this.#keeper.forgetCurrent(kind);
    };
  }

  /** Run the form from the start. */
  generate() {
    return this.#ask(this.#able.form.checked());
  }

  /**
   * The slider is being dragged. A tunable run follows at once.
   * @param {Length} length
   */
  move(length) {
    this.length.set(length, { isHeld: true });
  }

  /** The length or the tree has been chosen. A run with no draft table needs the engine to follow. */
  async settle() {
    this.length.set(this.length.value);
    const [{ run }, { effect }] = [this.#player, this.nextMove];
    if (effect !== "start" && effect !== "resume" && effect !== "restart") return;
    if (this.state.name === "offering") return this.generate();

    const { engine } = this.#able;
    const request = this.#withDrafting({ ...run.request, model: modelOf(run, engine) });
    if (run.trace.settings.rule !== "coupled") request.settings.tree = null;
    const branches = (/** @type {Wishes} */ { draft_length, tree }) =>
      tree ?? (draft_length === "auto" && Boolean(engine.about(request.model)?.tree));
    const [now, wanted] = [this.state.work?.asked ?? run.trace.settings, request.settings];
    if (now.draft_length === wanted.draft_length && branches(now) === branches(wanted)) return;
    return effect === "start" ? this.#ask(request) : this.#retune(request, effect === "resume");
  }

  /** Stop the work and the playback. Every round that has arrived stays. */
  stop() {
    this.#withdraw();
    const { run, beat } = this.#player;
    this.#player.seek(beat === 3 * run.rounds.length ? beat + 1 : beat);
  }

  /** @param {Request} request */
  #ask(request) {
    const [{ engine }, player] = [this.#able, this.#player];
    const { run, beat, playing: wasPlaying } = player;
    const before = this.state.name === "asking" ? this.state.before : null;
    const state = this.state.name === "offering" ? this.state : RESTING;
    const work = newWork(request.settings, engine.borrowsGpu(request.model));
    this.#enter({ name: "asking", work, before: before ?? { state, run, beat, wasPlaying } });
    player.load(Object.assign(Run.awaiting(request), { streaming: true }));
    return this.#receive(work, engine.work({ kind: "run", ...request }, work.abort.signal), (trace) => {
      this.#keeper.keep("run");
      this.#stream(work, new Run({ trace, source: "live", own: true, request }));
      player.play();
    });
  }

  /**
   * Have the engine make the stage's run at a new length: from the round on screen if it `resumes`, or else afresh.
   * @param {Request} request
   * @param {boolean} resumes
   */
  #retune(request, resumes) {
    const [{ engine }, player, { state }] = [this.#able, this.#player, this];
    const { run, committed, playing } = player;
    const work = newWork(request.settings, !canResume(run, engine) && engine.borrowsGpu(request.model));
    const earlier = state.name === "retuning" ? state : { wasStreaming: state.name !== "resting", wasPlaying: false };
    const wasPlaying = earlier.wasPlaying || playing;
    this.#enter({ name: "retuning", work, wasStreaming: earlier.wasStreaming, wasPlaying });
    if (resumes) player.seek(3 * committed);

    const { draft_length, tree } = request.settings;
    const how = { changes: { draft_length, tree }, numKept: resumes ? committed : 0, signal: work.abort.signal };
    return this.#receive(work, repeat(run, engine, how), (trace) => {
      const next = new Run({ trace, source: "live", own: true, request, id: run.id });
      next.rounds.push(...run.rounds.slice(0, how.numKept));
      const plays = wasPlaying || player.playing || player.finished;
      if (!isPassing(run)) this.#keeper.keep("run");
      this.#stream(work, Object.assign(next, { retuned: true }), 3 * how.numKept);
      if (plays) player.play();
      else player.awaitNextBeat(); // a paused run shows its first new drafts, and stays paused
    });
  }

  /** After an outage, go on from the last round that arrived. */
  async #goOn() {
    const [{ engine }, player, { state }] = [this.#able, this.#player, this];
    const { run } = player;
    if (state.name !== "interrupted" || !engine.isReachable) return;
    const work = newWork(run.trace.settings, false);
    const [wasWaiting, numKept] = [player.finished, run.rounds.length];
    run.broken = false;
    this.#stream(work, run, Math.min(player.beat, 3 * numKept), player.playing || wasWaiting);
    const messages = repeat(run, engine, { changes: {}, numKept, signal: work.abort.signal });
    await this.#receive(work, messages, (trace) => (run.trace = trace), state.triesLeft - 1);
  }

  /**
   * @param {Work} work
   * @param {Run} run
   */
  #stream(work, run, beat = 0, plays = false) {
    this.#enter({ name: "streaming", work });
    this.#player.load(Object.assign(run, { streaming: true }), beat);
    if (plays) this.#player.play();
  }

  /**
   * Take in a run's messages. The stage changes only at the first header, so a failure before it costs nothing.
   * @param {Work} work
   * @param {AsyncIterable<Message>} messages
   * @param {(trace: Trace) => unknown} begin Puts the run on the stage.
   * @param {number} triesLeft
   * @returns {Promise<void>}
   */
  async #receive(work, messages, begin, triesLeft = MAX_TRIES) {
    let hasBegun = false;
    try {
      for await (const message of messages) {
        if (message.type === "round") {
          this.#player.run.rounds.push(message.round);
          triesLeft = MAX_TRIES;
        } else if (message.type === "header" && hasBegun) {
          this.#player.run.trace = message.trace;
        } else if (message.type === "header") {
          const moveWaited = work.bringsTable && this.length.value !== work.asked.draft_length;
          [hasBegun, work.bringsTable] = [true, message.trace.settings.tunable];
          begin(message.trace);
          if (moveWaited && !work.bringsTable) return this.settle();
        }
        this.#player.changed();
      }
    } catch (error) {
      if (this.state.work === work) await this.#fail(error, triesLeft);
      return;
    }
    if (this.state.work !== work) return;
    this.#withdraw();
    if (work.bringsTable) await this.settle();
  }

  /**
   * @param {unknown} error
   * @param {number} triesLeft
   */
  async #fail(error, triesLeft) {
    const [{ engine }, { state }] = [this.#able, this];
    this.#withdraw();
    const { run } = this.#player;
    const wasArriving = state.name === "streaming" || (state.name === "retuning" && state.wasStreaming);
    if (wasArriving) run.broken = run.trace.finish_reason === "cancelled";
    if (state.name === "retuning" && state.wasPlaying) this.#player.play();
    if (state.name === "asking" && state.before.wasPlaying) this.#player.play();
    this.#player.changed();
    if (!(wasArriving && run.broken && error instanceof Outage && canResume(run, engine) && triesLeft)) throw error;
    this.#enter({ name: "interrupted", triesLeft });
    if (!engine.isReachable) throw error;
    await this.#goOn();
  }

  /** End any work, and undo what was done in the hope of it. */
  #withdraw() {
    const [player, { state }] = [this.#player, this];
    if (state.name === "offering") return;
    this.#enter(state.name === "asking" ? state.before.state : RESTING);
    if (state.name === "asking") player.load(state.before.run, state.before.beat);
    if (state.name === "retuning") this.length.set(player.run.trace.settings.draft_length);
    this.#follow();
  }

  /**
   * Leave the present state, and with it any work that the next does not carry on.
   * @param {State} next
   */
  #enter(next) {
    const [{ work }, { run }] = [this.state, this.#player];
    this.state = next;
    if (work && work !== next.work) {
      work.abort.abort();
      run.streaming = false;
      this.#player.changed();
    }
    this.changed();
  }

  /**
   * Put a run on the stage and a request in the form. Return a sentence for each value that the form left out.
   * @param {Run} run
   * @param {Request} request
   * @param {State} state
   */
  #replaceWith(run, request, state = RESTING) {
    this.#withdraw();
    if (this.#player.run) for (const kind of ["prompt", "run"]) this.#keeper.keep(kind);
    const changes = this.#live?.form.fill(request) ?? [];
    if (this.#live) run.request = this.#live.form.request;
    this.#enter(state);
    this.#player.load(run);
    this.length.set(run.started ? run.trace.settings.draft_length : this.length.value);
    return changes;
  }

  /** Keep the stage with the form where that takes no engine: a prompt that has not run, or a tunable run. */
  #follow() {
    const [player, length] = [this.#player, this.length.value];
    const { run } = player;
    if (this.state.name === "offering") player.load(Run.awaiting(this.#able.form.request));
    else if (run?.table && !this.state.work && this.#wouldChange(length)) this.#replan(length);
    this.changed();
  }

  /** @param {Length} length */
  #wouldChange(length) {
    const { run, committed } = this.#player;
    if (length !== run.trace.settings.draft_length) return true;
    const affected = run.rounds.slice(committed < run.rounds.length ? committed : 0);
    return this.length.isHeld && affected.some((round) => round.draft_length !== length);
  }

  /**
   * Give a tunable run a new length, from the round on screen. A run that is over is replanned whole.
   * @param {Length} length
   */
  #replan(length) {
    const player = this.#player;
    const { run, committed, playing, beat } = player;
    const isOver = committed >= run.rounds.length;
    const next = replan(run, length, isOver ? 0 : committed);
    if (this.#live) next.request = this.#withDrafting(run.request);
    if (!isPassing(run)) this.#keeper.keep("run");
    player.load(next, isOver ? Number.POSITIVE_INFINITY : Math.max(beat, 3 * committed + 1));
    if (playing && !isOver) player.play();
  }

  get #able() {
    if (!this.#live) throw new Error("This page cannot make runs.");
    return this.#live;
  }

  /**
   * Watching an example is no reason to load its model, which may be large. The form then keeps its own.
   * @param {Run} run
   */
  #requestFor({ trace, example }) {
    const [request, own] = [requestOf(trace), this.#live?.form.request];
    if (!own || !example || this.#able.engine.about(trace.model)) return request;
    return { ...request, model: own.model, settings: { ...request.settings, drafter: own.settings.drafter } };
  }

  /** @param {Request} request */
  #withDrafting(request) {
    const { draft_length, tree } = this.#able.form.request.settings;
    return { ...request, settings: { ...request.settings, draft_length, tree } };
  }

  /** @param {Request | null} request */
  #formMatches(request) {
    const { form, engine } = this.#able;
    return request !== null && !differs(engine.resolve(form.request), engine.resolve(request));
  }

  /**
   * The form, if it holds anything that the run on the stage does not. A reload also keeps that of an own run.
   * @param {boolean} isClosing
   */
  #ownPrompt(isClosing) {
    const [{ form, engine }, { run }] = [this.#able, this.#player];
    const isTheRuns = run.started && this.formMatchesRun && !(isClosing && run.own);
    if (!form.request.prompt.trim() || isTheRuns || this.#formMatches(this.#lent)) return null;
    return promptBelonging(form.request, engine.resolve(form.request));
  }
}
