import assert from "node:assert/strict";
import { test } from "node:test";
import { lengthToUse, measuredValues, predicted, sweepVerdict } from "../../specviz/player/static/model/sweep.js";

const PASSES = [1, 2].map((tokens) => ({ tokens, seconds: 0.009 + 0.001 * tokens }));

/** A whole sweep with these speedups, from length 0 up. */
const swept = (speedups, changes) => ({
  prompt: "Why?",
  points: speedups.map((speedup, length) => ({ draft_length: length, speedup })),
  best: speedups.indexOf(Math.max(...speedups)),
  tied: [],
  ...{ alpha: 0.5, draft_cost: 0.15, verify_cost: 0.1, passes: PASSES, plain_pass_seconds: 0.01 },
  ...{ done: 33, total: 33, seconds_left: 0 },
  ...changes,
});

test("a sweep that was stopped concludes nothing, and has measured no costs", () => {
  for (const done of [1, 5, 32]) {
    const sweep = swept([1, 1.3], { done });
    assert.equal(
      sweepVerdict(sweep, false),
      `Stopped after ${done} of 33 runs. That is too few to recommend a length.`,
    );
    assert.match(sweepVerdict(sweep, true), /^Sweeping: run \d+ of 33/);
    assert.deepEqual([measuredValues(sweep), predicted(sweep).size], [null, 0]);
  }
});

test("a whole sweep has measured the formula's values, unless nothing was drafted", () => {
  assert.deepEqual(measuredValues(swept([1, 1.3])), { alpha: 0.5, draft: 0.15, verify: 0.1 });
  assert.equal(
    predicted(swept([1, 1.3]))
      .get(1)
      .toFixed(6),
    (1.5 / 1.25).toFixed(6),
  );
  assert.equal(measuredValues(swept([1, 1], { passes: PASSES.slice(0, 1) })), null);
});

for (const [speedups, changes, length, verdict] of [
  [[1, 1.2, 1.5], {}, 2, "Length 2 is fastest, at 1.50×,"],
  [[1, 1.46, 1.5, 1.36], { tied: [1, 3] }, 2, "Lengths 1, 2 and 3 tie, at 1.36× to 1.50×,"],
  [[1, 1.499, 1.5], { tied: [1] }, 2, "Lengths 1 and 2 tie, at 1.50×,"],
  [[1, 1.1, 0.9], { tied: [0] }, 0, "No draft length clearly beats plain decoding"],
  [[1, 1.02], { best: 0 }, 0, "No draft length clearly beats plain decoding"],
  [[1, 0.9, 0.8], {}, 0, "No draft length beats plain decoding"],
]) {
  test(`the verdict on ${speedups.join(", ")} quotes its points and names its prompt`, () => {
    const sweep = swept(speedups, changes);
    assert.deepEqual([sweepVerdict(sweep, false), lengthToUse(sweep)], [`${verdict} for “Why?”`, length]);
  });
}
