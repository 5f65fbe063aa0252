// A toy engine, whose text and drafts follow from the prompt alone. It sends a message only when a test lets it.

import { setImmediate as idle } from "node:timers/promises";
import { Observable } from "../../specviz/player/static/model/observable.js";
import { Outage } from "../../specviz/player/static/sources/source.js";

export const [MODEL, NUM_TOKENS, LONGEST] = ["toy", 14, 16];
export const USUAL = { draft_length: "auto", tree: null, temperature: 0, rule: "coupled", drafter: "heads" };
const AUTO = 3;

export function textOf(prompt) {
  const start = [...prompt].reduce((total, character) => total + character.codePointAt(0), 0);
  return Array.from({ length: NUM_TOKENS }, (_, index) => (start + index * index) % 97);
}

/** All that the drafter would guess after token `index`. It is right for up to three tokens. */
function chainAt(text, index) {
  const numAccepted = Math.min(text[index] % 4, text.length - index - 2);
  const ids = Array.from({ length: LONGEST }, (_, depth) => (depth < numAccepted ? text[index + 1 + depth] : 99));
  return {
    draft_ids: ids,
    draft_texts: ids.map((id) => ` ${id}`),
    draft_sources: ids.map(() => null),
    positions: [...ids, 0].map((choice) => ({ choice, candidates: [] })),
    num_accepted: numAccepted,
    auto_length: AUTO,
  };
}

function* roundsOf(text, { draft_length: length, tree }, start, jitter) {
  for (let index = start; index < text.length - 1; ) {
    const [chain, size] = [chainAt(text, index), length === "auto" ? AUTO : length];
    const numAccepted = Math.min(chain.num_accepted, size);
    const ids = text.slice(index + 1, index + 2 + numAccepted);
    yield {
      draft_length: length,
      tree,
      draft_ids: chain.draft_ids.slice(0, size),
      draft_texts: chain.draft_texts.slice(0, size),
      draft_sources: chain.draft_sources.slice(0, size),
      draft_parents: Array.from({ length: size }, (_, draft) => draft - 1),
      positions: chain.positions.slice(0, size + 1),
      accepted: Array.from({ length: numAccepted }, (_, draft) => draft),
      num_accepted: numAccepted,
      token_ids: ids,
      texts: ids.map((id) => ` ${id}`),
      seconds: 1 + 0.1 * size + jitter,
      plain_seconds: ids.length,
      matches_plain: true,
    };
    index += ids.length;
  }
}

function tableOf(text) {
  const bySize = (cost) => Array.from({ length: LONGEST + 1 }, (_, size) => cost(size));
  return {
    chains: text.slice(1).map((_, index) => chainAt(text, index)),
    seconds: bySize((size) => 1 + 0.1 * size),
    draft_seconds: bySize((size) => 0.1 * size),
    verify_seconds: bySize(() => 1),
    plain_seconds: 1,
    drafter_prefill_seconds: 0,
  };
}

/** A run's messages. No two runs take quite the same time, so each needs its own `jitter`. */
function messagesOf({ prompt, settings: asked, resume = [] }, jitter, hardware = "here") {
  const settings = { ...USUAL, baseline: true, seed: 1, tunable: false, ...asked, tree: Boolean(asked.tree) };
  const text = textOf(prompt);
  const about = { model: MODEL, prompt, settings, hardware, dtype: "float32", notes: [], rounds: [] };
  const first = { ...about, token_ids: text.slice(0, 1), first_text: ` ${text[0]}`, finish_reason: "cancelled" };
  const last = { ...first, token_ids: text, text: ` ${text.join(" ")}`, finish_reason: "length" };
  if (settings.tunable) last.draft_table = tableOf(text);
  const rounds = [...roundsOf(text, settings, Math.max(resume.length - 1, 0), jitter)];
  return [
    { type: "header", trace: first },
    ...rounds.map((round) => ({ type: "round", round })),
    { type: "header", trace: last },
  ];
}

/** A whole run from another machine. */
export function recorded(prompt, settings = {}) {
  const messages = messagesOf({ prompt, settings }, prompt.length / 1e3, "elsewhere");
  return { ...messages.at(-1).trace, rounds: messages.flatMap(({ round }) => round ?? []) };
}

/** A `Source`, as sources/source.js describes one. */
export class ToySource extends Observable {
  offer = { models: [MODEL], kinds: ["prepare", "run"], limits: {} };
  connection = "ok";
  jobs = [];
  #waiting = new Set();
  #borrowsGpu;

  /** The first run of a prompt on a borrowed GPU ends with its draft table. */
  constructor({ borrowsGpu = false } = {}) {
    super();
    this.#borrowsGpu = borrowsGpu;
  }

  /** How many jobs wait to send their next message. */
  get numWaiting() {
    return this.#waiting.size;
  }

  async *work(job, signal) {
    const gpu = this.#borrowsGpu ? "a GPU" : null;
    yield { type: "ready", model: MODEL, hardware: "here", gpu, drafters: ["heads"], notes: [], tree: false };
    if (job.kind === "prepare") return;
    this.jobs.push(job);
    const onGpu = gpu && !job.resume?.length && job.settings.rule === "coupled";
    const settings = { ...job.settings, tunable: Boolean(job.settings.tunable || onGpu) };
    for (const message of messagesOf({ ...job, settings }, this.jobs.length / 1e6, onGpu ? gpu : "here")) {
      await this.#turn(signal);
      yield message;
    }
  }

  async send(count = 1) {
    await idle();
    for (let sent = 0; sent < count && this.#waiting.size; sent += 1) {
      for (const { resolve } of this.#waiting) resolve();
      await idle();
    }
  }

  async fail(error) {
    await idle();
    for (const { reject } of this.#waiting) reject(error);
    await idle();
  }

  async connect(state) {
    this.connection = state;
    this.changed();
    await (state === "ok" ? idle() : this.fail(new Outage()));
  }

  async #turn(signal) {
    signal?.throwIfAborted();
    if (this.connection === "lost") throw new Outage();
    const turn = {};
    const abort = () => turn.reject(signal.reason);
    signal?.addEventListener("abort", abort);
    try {
      await new Promise((resolve, reject) => this.#waiting.add(Object.assign(turn, { resolve, reject })));
    } finally {
      this.#waiting.delete(turn);
      signal?.removeEventListener("abort", abort);
    }
  }
}
