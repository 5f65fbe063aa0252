// Replanning, on the shipped recordings. tests/test_replanning.py holds its rounds to the engine's own.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { replan, speedups } from "../../specviz/player/static/model/replan.js";
import { measure, Run } from "../../specviz/player/static/model/run.js";
import { speedupName } from "../../specviz/player/static/model/words.js";

const FOLDER = new URL("../../assets/recordings/", import.meta.url);
const RUNS = readdirSync(FOLDER)
  .map((name) => [name, JSON.parse(readFileSync(new URL(name, FOLDER)))])
  .filter(([, trace]) => trace.draft_table)
  .map(([name, trace]) => [name, new Run({ trace, source: "recording" })]);

test("there are tunable recordings", () => assert.ok(RUNS.length > 5));

for (const [name, run] of RUNS) {
  test(`${name} has one text, and one figure at each length`, () => {
    for (const [length, figure] of speedups(run).entries()) {
      const planned = replan(run, length);
      assert.deepEqual(planned.tokenIds(), run.trace.token_ids);
      if (!length) continue;
      const { summary } = planned.toTrace();
      assert.deepEqual({ speedup: summary.speedup, estimated: summary.estimated }, figure);
      assert.equal(figure.estimated, length !== run.trace.settings.draft_length);
    }
  });

  test(`${name} gets its measured rounds back at its own length`, () => {
    const back = replan(replan(run, 7), run.trace.settings.draft_length);
    assert.deepEqual([back.rounds, measure(back.rounds).estimated], [run.rounds, false]);
  });
}

test("an estimate is never worded as a measurement", () => {
  assert.equal(speedupName({ speedup: 2.28, estimated: true }), "about 2.3×");
  assert.equal(speedupName({ speedup: 2.28, estimated: false }), "2.28×");
});
