// @ts-check
// What may be concluded from a sweep. A few runs can agree by luck, so nothing is concluded until all are done.

import { modelName, shorten, times } from "./format.js";
import { expectedTokens } from "./theory.js";
import { drafter, samplingName } from "./words.js";

/** @import { Wishes } from "./request.js" */

/**
 * A sweep so far, as bench/sweep.py reports it.
 * @typedef {object} Sweep
 * @property {string} model
 * @property {string} hardware
 * @property {string} prompt
 * @property {Wishes} settings
 * @property {{ draft_length: number, speedup: number, repeats: number[] }[]} points
 * @property {number} best The fastest length.
 * @property {number[]} tied The others that cannot be told apart from it.
 * @property {number[]} acceptance_by_position At the longest length so far.
 * @property {{ tokens: number, seconds: number }[]} passes How long a pass of each size takes.
 * @property {number} plain_pass_seconds
 * @property {number} alpha
 * @property {number} draft_cost
 * @property {number} verify_cost
 * @property {number} done
 * @property {number} total
 * @property {number} seconds_left
 */

const list = new Intl.ListFormat("en-GB");

/** @param {Sweep} sweep */
export const isWhole = ({ done, total }) => done === total;

/**
 * A length gains only if it can be told apart from plain decoding.
 * @param {Sweep} sweep
 */
export const lengthToUse = ({ best, tied }) => (tied.includes(0) ? 0 : best);

/**
 * The formula's three values, if this sweep has measured them. One in which nothing was drafted has not.
 * @param {Sweep} sweep
 * @returns {import("./theory.js").Values | null}
 */
export function measuredValues(sweep) {
  const { alpha, draft_cost: draft, verify_cost: verify, passes } = sweep;
  return isWhole(sweep) && passes.length > 1 ? { alpha, draft, verify } : null;
}

/**
 * The speedup by length that follows from the measured alpha, cost of drafting, and time of each size of pass.
 * @param {Sweep} sweep
 * @returns {Map<number, number>}
 */
export function predicted(sweep) {
  const values = measuredValues(sweep);
  if (!values) return new Map();
  return new Map(
    sweep.passes.map(({ tokens, seconds }) => {
      const k = tokens - 1;
      return [k, expectedTokens(values.alpha, k) / (seconds / sweep.plain_pass_seconds + k * values.draft)];
    }),
  );
}

/**
 * What a best length depends on, besides the prompt and the machine.
 * @param {{ model: string, settings: Wishes }} request
 * @returns {string[]}
 */
export const conditions = ({ model, settings }) => [
  modelName(model),
  `drafts by ${drafter(settings.drafter).label}`,
  samplingName(settings),
];

/** @param {Sweep} sweep */
function finding(sweep) {
  const { points, best, tied } = sweep;
  if (!lengthToUse(sweep)) {
    return `No draft length ${points.some(({ speedup }) => speedup > 1) ? "clearly " : ""}beats plain decoding`;
  }
  const leaders = points.filter(({ draft_length: length }) => length === best || tied.includes(length));
  const speedups = leaders.map(({ speedup }) => speedup);
  const range = [...new Set([Math.min(...speedups), Math.max(...speedups)].map(times))].join(" to ");
  if (!tied.length) return `Length ${best} is fastest, at ${range},`;
  return `Lengths ${list.format(leaders.map((point) => String(point.draft_length)))} tie, at ${range},`;
}

/**
 * The sweep's headline. Every figure in it is a point of the plot.
 * @param {Sweep | null} sweep
 * @param {boolean} running
 */
export function sweepVerdict(sweep, running) {
  if (!sweep) return "Sweeping…";
  const { done, total, prompt } = sweep;
  if (isWhole(sweep)) return `${finding(sweep)} for “${shorten(prompt, 36)}”`;
  if (running) return `Sweeping: run ${done} of ${total}, about ${Math.ceil(sweep.seconds_left)} s left`;
  return `Stopped after ${done} of ${total} runs. That is too few to recommend a length.`;
}
