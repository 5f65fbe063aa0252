// @ts-check
// What may be concluded from the lossless test. Passing means something only where a wrong rule could have failed.

import { percent, whole } from "./format.js";

/** @typedef {"engine" | "accept_all"} Rule The engine's own rule, or the wrong one that serves as a control. */

/**
 * The samples so far, as bench/lossless.py reports them.
 * @typedef {object} Samples
 * @property {number[]} exact The model's probability for each bar. The last bar gathers all other tokens.
 * @property {number} samples
 * @property {number} total
 * @property {number} accepted
 * @property {Record<Rule, number>} distance From the exact distribution, in total variation.
 * @property {{ typical: number, rarely_above: number }} chance The distance of samples from the exact distribution.
 */

/** @typedef {{ outcome: "pass" | "fail" | "open", answer: string, meaning: string }} Conclusion */

/** The usual rule for tests on counts: with fewer than five expected outside the tallest bar, they show nothing. */
const MIN_EXPECTED = 5;

/** @type {Record<string, Conclusion>} */
const CONCLUSIONS = {
  sound: {
    outcome: "pass",
    answer: "Yes.",
    meaning: "With drafts, each token comes out as often as the model alone would write it.",
  },
  missed: {
    outcome: "fail",
    answer: "Not in this sample.",
    meaning: "A sound rule misses by this much once in a hundred tries: sample again.",
  },
  caught: {
    outcome: "fail",
    answer: "Not with this rule.",
    meaning: "Accepting every draft gives the drafter’s tokens, not the model’s.",
  },
  oneToken: {
    outcome: "open",
    answer: "This test cannot fail here.",
    meaning:
      "The model has in effect one possible token, so there are no shares to get wrong. Raise top-k, top-p or the temperature, or try a more open prompt.",
  },
  tooFew: {
    outcome: "open",
    answer: "Too few samples to tell.",
    meaning: "With so few, this test cannot fail a rule that is only a little wrong.",
  },
  tooClose: {
    outcome: "open",
    answer: "Too close to tell.",
    meaning:
      "This test cannot fail here: on these bars the drafter is so like the model that even the wrong rule passes.",
  },
};

/**
 * The answer to "Is it really lossless?"
 * @param {Samples} result
 * @param {Rule} rule
 * @returns {Conclusion}
 */
export function conclusion({ exact, samples, total, distance, chance }, rule) {
  const fails = (/** @type {Rule} */ each) => distance[each] > chance.rarely_above;
  if (fails(rule)) return rule === "engine" ? CONCLUSIONS.missed : CONCLUSIONS.caught;
  if (total * (1 - Math.max(...exact.slice(0, -1))) < MIN_EXPECTED) return CONCLUSIONS.oneToken;
  if (samples < total) return CONCLUSIONS.tooFew;
  return fails("accept_all") ? CONCLUSIONS.sound : CONCLUSIONS.tooClose;
}

/**
 * The figures behind the answer.
 * @param {Samples} result
 * @param {Rule} rule
 */
export function evidence({ samples, total, accepted, distance, chance }, rule) {
  const count = `${whole(samples)} samples${samples < total ? ` of ${whole(total)}` : ""}`;
  const [typical, rare] = [chance.typical.toFixed(3), chance.rarely_above.toFixed(3)];
  const sentences = [
    `After ${count}, the bars differ by ${distance[rule].toFixed(3)} (total variation).`,
    Number(rare) && `Chance alone gives about ${typical}, and exceeds ${rare} only once in a hundred tries.`,
    rule === "engine" && `${percent(accepted / samples)} of the drafts were accepted.`,
  ];
  return sentences.filter(Boolean).join(" ");
}
