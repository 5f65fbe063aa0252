// @ts-check
// How tokens are chosen: greedily, or by the `coupled` rule of decoding/rules.py, where drafter and model share their
// noise. The model never looks at the draft, so one seed gives one text whatever was drafted.

/** @import { Settings } from "../../model/types.js" */
/** @import { Guess } from "./heads.js" */

const GUESS_TEMPERATURE = 0.6; // a guess reads like the model's own distribution at this temperature
const LUCKY_DRAW = 3; // what the noise is taken to multiply the odds by, for the best token that a guess leaves out
const MAX_NOISE_STRENGTH = 8; // keeps the odds finite

/**
 * The indices of the `count` largest values, largest first. Few values get as far as being sorted.
 * @param {ArrayLike<number>} values
 * @param {number} count
 */
export function largest(values, count, floor = Number.NEGATIVE_INFINITY) {
  /** @type {number[]} */
  let best = [];
  const ranked = () => best.sort((a, b) => values[b] - values[a]).slice(0, count);
  for (let index = 0; index < values.length; index++) {
    if (!(values[index] > floor) || best.push(index) < 2 * count) continue;
    best = ranked();
    floor = values[best[count - 1]];
  }
  return ranked();
}

/** @param {Float64Array} weights They are scaled in place, to add up to 1. */
function normalised(weights) {
  let total = 0;
  for (let index = 0; index < weights.length; index++) total += weights[index];
  for (let index = 0; index < weights.length; index++) weights[index] /= total;
  return weights;
}

/** @type {(probs: Float64Array, kept: number[]) => Float64Array} */
function only(probs, kept) {
  const weights = new Float64Array(probs.length);
  for (const index of kept) weights[index] = probs[index];
  return normalised(weights);
}

/** @param {number} bits MurmurHash3's last step, where each bit in changes half of the bits out. */
function scramble(bits) {
  const once = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return (twice ^ (twice >>> 16)) >>> 0;
}

export class Sampler {
  #settings;

  /** @param {Pick<Settings, "temperature" | "top_k" | "top_p" | "seed">} settings */
  constructor(settings) {
    this.#settings = settings;
    this.isGreedy = !settings.temperature;
  }

  /**
   * Temperature, then top-k, then top-p. A greedy run, which only shows them, has the model's own probabilities.
   * @param {ArrayLike<number>} logits
   */
  probs(logits) {
    const { temperature, top_k: topK, top_p: topP } = this.#settings;
    const [weights, top] = [new Float64Array(logits), logits[largest(logits, 1)[0]]];
    for (let index = 0; index < weights.length; index++) {
      weights[index] = Math.exp((weights[index] - top) / (temperature || 1));
    }
    let probs = normalised(weights);
    if (this.isGreedy) return probs;
    if (topK && topK < probs.length) probs = only(probs, largest(logits, topK));
    if (!topP || topP === 1) return probs;
    // Tokens under this floor cannot add up to what is cut, so they need no sorting.
    const ranked = largest(probs, probs.length, (1 - topP) / probs.length / 2);
    let [count, total] = [0, 0];
    while (count < ranked.length && total < topP) total += probs[ranked[count++]];
    return only(probs, ranked.slice(0, count));
  }

  /** @param {Guess} guess The distribution over its candidates that the drafter samples from. */
  draftProbs({ probs }) {
    return this.isGreedy ? probs : [...this.probs(probs.map((prob) => GUESS_TEMPERATURE * Math.log(prob)))];
  }

  /**
   * The model's token. The largest of probability over noise is a sample: the Gumbel-max trick, without logarithms.
   * @param {ArrayLike<number>} logits
   * @param {number} position
   */
  choose(logits, position) {
    if (this.isGreedy) return largest(logits, 1)[0];
    const [odds, noise] = [this.probs(logits), this.#noiseAt(position)];
    for (let token = 0; token < odds.length; token++) odds[token] &&= odds[token] / noise(token);
    return largest(odds, 1)[0];
  }

  /**
   * The token to draft, and its chance of being accepted.
   * @param {Guess} guess
   * @param {number} position
   */
  propose(guess, position) {
    const { tokenIds, probs } = guess;
    if (this.isGreedy) return { token: tokenIds[0], chance: probs[0] };
    const strength = Math.min(this.#settings.temperature / GUESS_TEMPERATURE, MAX_NOISE_STRENGTH);
    const [noise, allowed] = [this.#noiseAt(position), this.draftProbs(guess)];
    const odds = probs.map((prob, rank) => prob / noise(tokenIds[rank]) ** strength);
    const others = Math.max(1 - probs.reduce((a, b) => a + b), 0) * LUCKY_DRAW ** strength;
    const best = largest(odds, odds.length).find((rank) => allowed[rank] > 0) ?? 0;
    return { token: tokenIds[best], chance: odds[best] / odds.reduce((a, b) => a + b, others) };
  }

  /** @param {number} position An exponential draw for each token, which the seed and the position fix. */
  #noiseAt(position) {
    const { seed } = this.#settings;
    const key = [seed / 2 ** 32, seed, position].reduce((bits, part) => scramble(bits ^ part) + 0x9e3779b9, 0);
    return (/** @type {number} */ token) => -Math.log((scramble(key ^ scramble(token)) + 0.5) / 2 ** 32);
  }
}
