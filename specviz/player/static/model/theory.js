// @ts-check
// The textbook formula for the speedup (Leviathan et al., 2023), with one more cost: a longer pass takes longer.

import { plural, times } from "./format.js";

/**
 * Both costs are in plain passes.
 * @typedef {object} Values
 * @property {number} alpha The chance that a draft is right, if all before it were.
 * @property {number} draft The cost of drafting one token.
 * @property {number} verify The cost of one more token in a pass.
 */

/** @typedef {{ speedups: number[], best: number }} Curve The speedup at each of `LENGTHS`, and the fastest length. */

export const LENGTHS = Array.from({ length: 17 }, (_, length) => length);

const ROUNDING = 0.005; // a speedup this near to 1 reads 1.00×

/**
 * Expected tokens from a round of k drafts: 1 + α + … + α^k.
 * @param {number} alpha
 * @param {number} k
 */
export const expectedTokens = (alpha, k) => (alpha === 1 ? k + 1 : (1 - alpha ** (k + 1)) / (1 - alpha));

/**
 * The cost of a pass over some tokens, in plain passes.
 * @param {Values} values
 * @param {number} tokens
 */
export const passCost = ({ verify }, tokens) => 1 + verify * (tokens - 1);

/**
 * With several requests at once, every pass holds all of theirs, in plain decoding too.
 * Drafting is batched as well, so it stays the same share of a plain pass. For one request this is the page's formula.
 * @param {Values} values
 * @param {number} k
 */
export function speedupInTheory(values, k, requests = 1) {
  const verifying = passCost(values, requests * (k + 1)) / passCost(values, requests);
  return expectedTokens(values.alpha, k) / (verifying + k * values.draft);
}

/**
 * @param {Values} values
 * @returns {Curve}
 */
export function curveInTheory(values, requests = 1) {
  const speedups = LENGTHS.map((k) => speedupInTheory(values, k, requests));
  const top = Math.max(...speedups);
  return { speedups, best: top < 1 + ROUNDING ? 0 : speedups.indexOf(top) };
}

/**
 * What the formula says of one request at a time.
 * @param {Values} values
 */
export function theoryVerdict(values) {
  const { speedups, best } = curveInTheory(values);
  if (best) return `In theory: ${times(speedups[best])} at length ${best}.`;
  if (speedups[1] > 1 - ROUNDING) return "In theory speculation at best breaks even.";
  return "In theory speculation loses at every length: α is less than c + v.";
}

/**
 * What it says of each of these numbers of requests at once.
 * @param {Values} values
 * @param {number[]} loads
 */
export function busyVerdict(values, loads) {
  const verdicts = loads.map((requests) => {
    const { speedups, best } = curveInTheory(values, requests);
    const finding = best ? `${times(speedups[best])} at length ${best}` : "no length beats plain decoding";
    return `for ${plural(requests, "request")}, ${finding}`;
  });
  return `In theory: ${verdicts.join("; ")}.`;
}
