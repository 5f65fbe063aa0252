// @ts-check
// What drafting and verifying cost on this machine: timed at load, and then corrected by every round of `auto`.

import { Drafter } from "./heads.js";
import { KVCache } from "./model.js";

const SIZES = [0, 4, 1, 8, 2]; // drafts; they take turns, so that noise hits all
const REPEATS = 3; // few, since a visitor is waiting
const CHEAPEST_TOKEN = 0.015; // of a pass. Noise may say that one is free, and `auto` would then draft on any hope.
const FINEST = 1e-5; // seconds; browsers blur their clocks, so a quick step can read as no time at all
// Standard deviations, as shares of a pass: of one timing, and of a round's change in speed and in proportions.
const [NOISE, SPEED_DRIFT, SHAPE_DRIFT] = [0.12, 0.12, 0.008];
const STALL = 1.5; // a step that takes this many times too long was probably interrupted, and counts as no longer
const NEWEST = 0.1; // the weight of the last round in a running mean

/** Each call returns the seconds since the one before. */
export function stopwatch() {
  let last = performance.now();
  return () => {
    const before = last;
    last = performance.now();
    return Math.max((last - before) / 1000, FINEST);
  };
}

/** @type {(a: number[], b: number[]) => number} */
const dot = (a, b) => a.reduce((total, value, index) => total + value * b[index], 0);

/**
 * Costs, where a pass over one token costs 1. A pass takes so many seconds, plus a step up if it has any drafts, plus
 * so many for each. A Kalman filter follows those three numbers. It expects a busy machine or a long text to scale
 * them all at once, so it learns their proportions from the differences between neighbouring rounds.
 */
export class Costs {
  /** What every round pays, to accept and to keep the drafter up to date. */
  upkeep = 0;
  #seconds;
  #covariance;

  /**
   * @param {number} pass A first timing of a plain pass, in seconds.
   * @param {number} guess The same of one guess.
   */
  constructor(pass, guess) {
    this.#seconds = [pass, 0, 0.1 * pass];
    this.#covariance = [0.5, 0.15, 0.15].map((share, row) =>
      [0, 1, 2].map((at) => (at === row ? (share * pass) ** 2 : 0)),
    );
    /** The cost of one guess. */
    this.draft = guess / pass;
  }

  /** What checking any drafts costs, beyond each one's own price. One row may have a quicker kernel than two. */
  get stepUp() {
    return Math.max(this.#seconds[1] / this.#seconds[0], 0);
  }

  /** The price of checking one more draft. */
  get token() {
    return Math.max(this.#seconds[2] / this.#seconds[0], CHEAPEST_TOKEN);
  }

  /** @param {number} numDrafts */
  verify(numDrafts) {
    return 1 + (numDrafts && this.stepUp) + numDrafts * this.token;
  }

  /**
   * @param {{ verify: number, draft?: number, keep?: number }} seconds
   * @param {number} numDrafts
   */
  follow({ verify, draft = 0, keep }, numDrafts, numGuesses = 0) {
    const [known, amounts] = [this.#seconds, [1, Math.sign(numDrafts), numDrafts]];
    const drift = (/** @type {number} */ row, /** @type {number} */ at) =>
      SPEED_DRIFT ** 2 * known[row] * known[at] + (row === at ? (SHAPE_DRIFT * known[0]) ** 2 : 0);
    const covariance = this.#covariance.map((values, row) => values.map((value, at) => value + drift(row, at)));
    const expected = known[0] * this.verify(numDrafts);
    const surprise = Math.min(verify, STALL * expected) - dot(known, amounts);
    const shared = covariance.map((values) => dot(values, amounts));
    const variance = dot(shared, amounts) + (NOISE * expected) ** 2;
    this.#seconds = known.map((value, row) => value + (shared[row] / variance) * surprise);
    this.#covariance = covariance.map((values, row) =>
      values.map((value, at) => value - (shared[row] * shared[at]) / variance),
    );

    this.#seconds[0] = Math.max(this.#seconds[0], known[0] / 2);
    const [pass] = this.#seconds;
    if (numGuesses) this.draft += NEWEST * (Math.min(draft / numGuesses / pass, 2 * this.draft) - this.draft);
    if (keep) this.upkeep += NEWEST * (keep / pass - this.upkeep);
  }
}

/**
 * Time a few passes and guesses. A turn before them warms the runtime up.
 * @param {import("./model.js").Model} model
 * @param {import("./manifest.js").Manifest} manifest
 */
export async function timeCosts(model, { kv_cache: shape, heads, probe }) {
  const [kvCache, [token]] = [new KVCache(shape), probe.prompt_ids];
  const drafter = new Drafter(model, heads, token);
  const timings = [];
  for (const size of Array(1 + REPEATS)
    .fill(SIZES)
    .flat()) {
    const lap = stopwatch();
    const { hiddenStates } = await model.forward(kvCache, Array(size + 1).fill(token));
    const verify = lap();
    await drafter.observe(hiddenStates.slice(-1), [token]).then(lap);
    await drafter.guess([]);
    timings.push({ size, verify, draft: lap() });
  }
  const costs = new Costs(
    Math.min(...timings.map(({ verify }) => verify)),
    Math.min(...timings.map(({ draft }) => draft)),
  );
  for (const { size, verify } of timings.slice(SIZES.length)) costs.follow({ verify }, size);
  return costs;
}
