// The page with no DOM: the real session, player, keeper and engine, around a toy source and a plain form.

import { setImmediate as idle } from "node:timers/promises";
import { Observable } from "../../specviz/player/static/model/observable.js";
import { Keeper } from "../../specviz/player/static/session/keeper.js";
import { DraftLength } from "../../specviz/player/static/session/length.js";
import { Player } from "../../specviz/player/static/session/player.js";
import { Session } from "../../specviz/player/static/session/session.js";
import { Engine } from "../../specviz/player/static/sources/engine.js";
import { MODEL, recorded, ToySource, USUAL } from "./toy.js";

// No frame ever comes, so the playhead moves only when a test moves it.
globalThis.requestAnimationFrame = globalThis.cancelAnimationFrame = () => 0;

class PlainForm extends Observable {
  prompt = "";
  values = { ...USUAL };

  constructor(length) {
    super();
    this.length = length;
    length.onChange(() => this.changed());
  }

  get #treeFits() {
    return this.length.value === "auto" && this.values.rule === "coupled";
  }

  get request() {
    const drafting = { draft_length: this.length.value, tree: this.#treeFits ? this.values.tree : null };
    return { model: MODEL, prompt: this.prompt, settings: { ...this.values, ...drafting } };
  }

  get treeIsResting() {
    return Boolean(this.values.tree) && !this.#treeFits;
  }

  checked() {
    return this.request;
  }

  fill({ prompt, settings }) {
    this.prompt = prompt;
    for (const name in USUAL) this.values[name] = settings[name] ?? USUAL[name];
    this.length.set(this.values.draft_length);
    return [];
  }
}

export class Visitor {
  errors = [];

  constructor({ stored, ...host } = {}) {
    [this.player, this.length, this.keeper] = [new Player(), new DraftLength(), new Keeper(stored)];
    [this.source, this.form] = [new ToySource(host), new PlainForm(this.length)];
    this.engine = new Engine(this.source, () => {});
    this.report = (error) => error.name === "AbortError" || this.errors.push(error);
    const live = { form: this.form, engine: this.engine, notify() {}, report: this.report };
    this.session = new Session({ player: this.player, length: this.length, keeper: this.keeper, live });
    this.example("The opening", { tunable: true });
    this.keeper.reopen("prompt");
  }

  static async arrive(options) {
    const visitor = new Visitor(options);
    await visitor.engine.prepare(MODEL);
    return visitor;
  }

  get run() {
    return this.player.run;
  }

  get state() {
    return this.session.state.name;
  }

  /** The draft length of each stretch of the run on the stage. */
  get stretches() {
    return this.run.rounds.map((round) => round.draft_length).filter((length, at, all) => length !== all[at - 1]);
  }

  example(prompt, settings) {
    this.session.show(recorded(prompt, settings), { example: prompt });
    this.player.play();
  }

  type(prompt, values = {}) {
    this.form.prompt = prompt;
    Object.assign(this.form.values, values);
    this.form.changed();
  }

  /** Press Generate, and let `numMessages` arrive. */
  async generate(prompt, numMessages = Number.POSITIVE_INFINITY) {
    if (prompt) this.type(prompt);
    this.session.generate().catch(this.report);
    await this.source.send(numMessages);
  }

  async slide(length, numMessages = 0) {
    this.session.move(length);
    await this.letGo();
    await this.source.send(numMessages);
  }

  async letGo() {
    this.session.settle().catch(this.report);
    await idle();
  }

  async tickTree(wanted = true) {
    this.type(this.form.prompt, wanted ? { tree: true, rule: "coupled" } : { tree: false });
    if (wanted) this.length.set("auto");
    await this.letGo();
  }

  /** Let the playhead reach the end of a round, or the finish. It goes on playing if it was. */
  watch(round = Number.POSITIVE_INFINITY) {
    const { playing } = this.player;
    this.player.seek(3 * round);
    if (playing && !this.player.finished) this.player.play();
  }

  kept(kind) {
    return this.keeper.entries.filter((entry) => entry.kind === kind);
  }

  /** The same tab after a reload. */
  reload(host) {
    return Visitor.arrive({ ...host, stored: JSON.parse(JSON.stringify(this.keeper.forStorage([]))) });
  }
}
