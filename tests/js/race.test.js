import assert from "node:assert/strict";
import { test } from "node:test";
import { billing, laneResult, lanesOf } from "../../specviz/player/static/model/race.js";
import { replan } from "../../specviz/player/static/model/replan.js";
import { measure } from "../../specviz/player/static/model/run.js";
import { recording, runOf } from "./recordings.js";

const CHAIN = recording("chain");
const textOf = ({ firstText, passes }) => firstText + passes.map((pass) => pass.text).join("");

test("both lanes write the answer, and end when the run's clocks do", () => {
  const overlong = CHAIN.rounds.map((round) => ({ ...round, verify_seconds: 2 * round.seconds }));
  for (const run of [runOf(CHAIN), replan(runOf(CHAIN), 16), runOf({ ...CHAIN, rounds: overlong })]) {
    const [lanes, { plainSeconds, seconds }] = [lanesOf(run), measure(run.rounds)];
    assert.deepEqual(lanes.map(textOf), [CHAIN.text, CHAIN.text]);
    assert.deepEqual(
      lanes.map(({ passes }) => passes.at(-1).end.toFixed(4)),
      [plainSeconds.toFixed(4), seconds.toFixed(4)],
    );
  }
});

test("a stop string is left out wherever it begins, and its passes still count", () => {
  for (let length = 0; length < CHAIN.text.length; length += 1) {
    const text = CHAIN.text.slice(0, length);
    const lanes = lanesOf(runOf({ ...CHAIN, text, finish_reason: "stop" }));
    assert.deepEqual(lanes.map(textOf), [text, text]);
    assert.equal(lanes[1].passes.length, CHAIN.rounds.length);
  }
});

test("a replanned race is never said to be measured or timed", () => {
  const words = (run) => {
    const { title, names, notes } = billing(run);
    const results = lanesOf(run).map((lane) => laneResult(lane, measure(run.rounds).estimated));
    return [title, ...names, ...notes, ...results].join(" | ");
  };
  const parted = CHAIN.rounds.map((round) => ({ ...round, divergence: { position: 3, margin: 0.01 } }));
  for (const run of [runOf(CHAIN), runOf({ ...CHAIN, rounds: parted })]) {
    assert.match(words(run), /measured clock/);
    assert.doesNotMatch(words(run), /estimated|about/);
    assert.match(words(replan(run, 9)), /estimated clock.*done in about/);
    assert.doesNotMatch(words(replan(run, 9)), /measured|, timed/);
  }
});
