// @ts-check
// The model's chained head as a drafter, as in drafters/heads.py.

import { join, KVCache } from "./model.js";

/** @import { Manifest } from "./manifest.js" */
/** @import { Model } from "./model.js" */

/**
 * The candidates for one position, likeliest first. `sourceOf` gives the place in the text that one is copied from.
 * @typedef {{ tokenIds: number[], probs: number[], sourceOf(token: number): number | null }} Guess
 * @typedef {Pick<Drafter, "observe" | "guess">} Guesser
 */

const MAX_MATCH = 8;
const UNSEEN = MAX_MATCH + 1;

/**
 * How long an ending the text up to `position` shares with `whole`.
 * @param {number[]} whole
 * @param {number} position
 */
function matchLength(whole, position) {
  let length = 0;
  while (length < MAX_MATCH && whole[position - length] === whole[whole.length - 1 - length]) length += 1;
  return length;
}

/**
 * A *column* stands for a token that can be guessed: the head's vocabulary, then one for each slot of the text.
 * Slot i holds hidden state i and token i + 1. A token outside the vocabulary has the column of its first slot.
 */
export class Drafter {
  #model;
  #heads;
  #kvCache;
  #text;
  #columnOf;
  /** @type {number[]} By slot. */
  #columns = [];
  /** @type {Float32Array[]} The input of the draft at each depth. */
  #carried = [];

  /**
   * @param {Model} model
   * @param {Manifest["heads"]} heads
   * @param {number} firstToken
   */
  constructor(model, heads, firstToken) {
    this.#model = model;
    this.#heads = heads;
    this.#kvCache = new KVCache(heads.kv_cache);
    this.#text = [firstToken];
    this.#columnOf = new Map(heads.vocabulary.map((token, column) => [token, column]));
  }

  /**
   * The text grew by `tokens`, and `hiddenStates[i]` is what the model had just before `tokens[i]`.
   * @param {Float32Array[]} hiddenStates
   * @param {number[]} tokens
   */
  async observe(hiddenStates, tokens) {
    const [{ width }, rows] = [this.#model, tokens.length];
    const { first_input: firstInput, entries } = await this.#model.run("observe", {
      hidden_states: [join(hiddenStates), rows, hiddenStates[0].length / width, width],
      embeddings: [this.#model.embed(tokens), rows, width],
      positions: [Int32Array.from(tokens, (_, row) => this.#kvCache.length + row), rows],
    });
    this.#kvCache.append(entries.data, rows);
    this.#carried = [firstInput.data];
    for (const token of tokens) {
      const column = this.#columnOf.get(token) ?? this.#heads.vocabulary.length + this.#columns.length;
      this.#columnOf.set(token, column);
      this.#columns.push(column);
      this.#text.push(token);
    }
  }

  /**
   * Guess the token after the text and `branch`, whose last token was drafted from the previous guess.
   * @param {number[]} branch
   * @returns {Promise<Guess>}
   */
  async guess(branch) {
    const [model, text, { vocabulary }, { length, numSlots }] = [this.#model, this.#text, this.#heads, this.#kvCache];
    const [x, whole] = [this.#carried[branch.length], [...text, ...branch]];
    const bySlot = (/** @type {(slot: number) => number} */ value) =>
      new Int32Array(numSlots).map((_, at) => value(at));
    const {
      carried,
      probs,
      best_columns: best,
      copied,
    } = await model.run("step", {
      x: [x, 1, x.length],
      embeddings: [branch.length ? model.embed(branch.slice(-1)) : new Float32Array(model.width), 1, model.width],
      position: [Int32Array.of(length - 1 + branch.length), 1],
      matches: [bySlot((slot) => (slot < length ? matchLength(whole, slot) : UNSEEN)), 1, numSlots],
      columns: [bySlot((slot) => this.#columns[slot] ?? 0), numSlots],
      ...this.#kvCache.inputs,
    });
    this.#carried[branch.length + 1] = carried.data;

    // Where few tokens have any probability, the rest are columns that stand for nothing.
    const raw = [...probs.data].filter((prob, rank) => prob > 0 || rank === 0);
    const tokenIds = raw.map((_, rank) => vocabulary[best.data[rank]] ?? text[best.data[rank] - vocabulary.length + 1]);
    /** A token counts as copied if most of its probability came from the pointer. */
    const sourceOf = (/** @type {number} */ token) => {
      const shares = text.slice(1, length + 1).map((follower, slot) => (follower === token ? copied.data[slot] : 0));
      const isCopy = 2 * shares.reduce((a, b) => a + b) > raw[tokenIds.indexOf(token)];
      return isCopy ? shares.indexOf(Math.max(...shares)) + 1 : null;
    };
    return { tokenIds, probs: this.#calibrated(raw), sourceOf };
  }

  /** @param {number[]} probs Their odds are bent to match how often the head is right. */
  #calibrated(probs) {
    const { slope, shift } = this.#heads.calibration;
    const chances = probs
      .map((prob) => Math.min(Math.max(prob, 1e-9), 1 - 1e-4))
      .map((prob) => 1 / (1 + (prob / (1 - prob)) ** -slope * Math.exp(-shift)));
    const total = chances.reduce((a, b) => a + b);
    return chances.map((chance) => chance / Math.max(total, 1));
  }
}
