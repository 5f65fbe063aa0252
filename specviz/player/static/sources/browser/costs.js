// @ts-check
// What drafting and verifying cost on this machine: timed once at load, and then corrected by every round of a run.

import { Drafter } from "./heads.js";
import { MAX_DRAFT_LENGTH } from "./manifest.js";
import { KVCache } from "./model.js";

/** @typedef {{ passes: number[], draft: number }} Timings In seconds. `passes[n]` is for a pass that verifies n drafts. */

const SIZES = [0, 1, 2, 3, 4, 8]; // drafts; a visitor is waiting, so the rest are interpolated
const REPEATS = 3;
const CHEAPEST_TOKEN = 0.015; // of a pass. Noise may say that one is free, and `auto` would then draft on any hope.
const DECAY = 0.94;
const STALL = 3; // a round that takes this many times too long was probably interrupted, and counts as no longer
const FINEST = 1e-5; // seconds; browsers blur their clocks, so a quick step can read as no time at all

/** Each call returns the seconds since the one before. */
export function stopwatch() {
  let last = performance.now();
  return () => {
    const before = last;
    last = performance.now();
    return Math.max((last - before) / 1000, FINEST);
  };
}

/**
 * Sizes take turns, so that noise hits all. The first turn also warms the runtime up, and the quickest counts.
 * @param {import("./model.js").Model} model
 * @param {import("./manifest.js").Manifest} manifest
 * @returns {Promise<Timings>}
 */
export async function timeCosts(model, { kv_cache: shape, heads, probe }) {
  const [kvCache, [token]] = [new KVCache(shape), probe.prompt_ids];
  const drafter = new Drafter(model, heads, token);
  /** @type {number[][]} */
  const turns = [];
  while (turns.length < REPEATS) {
    const lap = stopwatch();
    const passes = [];
    for (const size of SIZES) {
      const { hiddenStates } = await model.forward(kvCache, Array(size + 1).fill(token));
      passes.push(lap());
      if (size === 0) await drafter.observe(hiddenStates, [token]).then(lap);
    }
    await drafter.guess([]);
    turns.push([...passes, lap()]);
  }
  const quickest = turns[0].map((_, index) => Math.min(...turns.map((turn) => turn[index])));
  return { passes: curve(quickest.slice(0, -1)), draft: quickest[SIZES.length] };
}

/**
 * The seconds for every number of drafts, which always rise.
 * @param {number[]} timed One for each of SIZES.
 */
export function curve(timed) {
  const passes = [timed[0]];
  for (let size = 1; size <= MAX_DRAFT_LENGTH; size++) {
    const at = Math.min(
      SIZES.findLastIndex((each) => each <= size),
      SIZES.length - 2,
    );
    const slope = (timed[at + 1] - timed[at]) / (SIZES[at + 1] - SIZES[at]);
    passes.push(Math.max(timed[at] + slope * (size - SIZES[at]), passes[size - 1] + CHEAPEST_TOKEN * timed[0]));
  }
  return passes;
}

/** One run's costs, where a pass over one token costs 1. A long text or a busy machine moves them from the timings. */
export class Costs {
  /** What every round pays, to accept and to keep the drafter up to date. */
  upkeep = 0;
  #extra;
  #fit;
  #sums = { weight: 0, x: 0, y: 0, xx: 0, xy: 0 };

  /** @param {Timings} timings */
  constructor({ passes, draft }) {
    this.#extra = passes.map((seconds) => seconds / passes[0] - 1);
    this.#fit = { plain: passes[0], slope: passes[0] };
    /** The cost of one guess. */
    this.draft = draft / passes[0];
  }

  /** @param {number} numDrafts */
  verify(numDrafts) {
    return 1 + (this.#extra[numDrafts] * this.#fit.slope) / this.#fit.plain;
  }

  /** What checking any drafts costs, beyond each one's own price. One row may have a quicker kernel than two. */
  get stepUp() {
    return Math.max(2 * this.verify(1) - 1 - this.verify(2), 0);
  }

  /** @param {number} numDrafts The price of checking one more than so many, leaving out the step up. */
  extraToken(numDrafts) {
    return this.verify(numDrafts + 1) - this.verify(numDrafts) - (numDrafts ? 0 : this.stepUp);
  }

  /**
   * Fit the seconds of recent passes as `plain + slope * extra`. Rounds are noisy and alike in size, so the slope is
   * held towards the timed proportions.
   * @param {import("./round.js").Outcome["seconds"]} seconds
   * @param {number} numGuesses
   * @param {number} numDrafts
   */
  follow(seconds, numGuesses, numDrafts) {
    const [sums, x, firmness] = [this.#sums, this.#extra[numDrafts], 0.3];
    const [y, off] = [Math.min(seconds.verify, STALL * this.#fit.plain * this.verify(numDrafts)), x - sums.x];
    sums.weight = sums.weight * DECAY + 1;
    sums.x += off / sums.weight;
    sums.y += (y - sums.y) / sums.weight;
    sums.xx = sums.xx * DECAY + off * (x - sums.x);
    sums.xy = sums.xy * DECAY + off * (y - sums.y);
    const proportional = sums.y / (1 + sums.x);
    const slope = Math.max((sums.xy + firmness * proportional) / (sums.xx + firmness), proportional / 2);
    const plain = Math.max(sums.y - slope * sums.x, slope / 10);
    this.#fit = { plain, slope };
    if (numGuesses)
      this.draft += (1 - DECAY) * (Math.min(seconds.draft / numGuesses / plain, STALL * this.draft) - this.draft);
    this.upkeep += (1 - DECAY) * (seconds.commit / plain - this.upkeep);
  }
}
