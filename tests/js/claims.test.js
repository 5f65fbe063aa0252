import assert from "node:assert/strict";
import { test } from "node:test";
import { onAnyModel, onChecking, onLength, onLoss } from "../../specviz/player/static/lesson/claims.js";
import { replan } from "../../specviz/player/static/model/replan.js";
import { measure } from "../../specviz/player/static/model/run.js";
import { speedupName } from "../../specviz/player/static/model/words.js";
import { recording, runOf } from "./recordings.js";

const sweep = (speedups, { tied = [], shares = [0.5, 0.2] } = {}) => ({
  points: speedups.map((speedup, length) => ({ draft_length: length, speedup })),
  best: speedups.indexOf(Math.max(...speedups)),
  tied,
  acceptance_by_position: shares,
});

test("the card on length says that the curve falls only if it does, and names a point of it", () => {
  assert.match(
    onLength(sweep([1, 1.5, 1.46, 0.7], { tied: [2] })).text,
    /is 1\.50×, at length 1, .* falls to 0\.70× at length 3/,
  );
  const rising = onLength(sweep([1, 1.5, 1.9]));
  assert.doesNotMatch(rising.text, /falls|highest/);
  assert.ok(rising.title);
  for (const losing of [sweep([1, 0.9, 0.8], { shares: [] }), sweep([1, 1.01, 0.8], { tied: [0] })]) {
    assert.match(onLength(losing).text, /^[^–]*no length clearly pays[^–]*$/);
  }
});

test("the card on a loss quotes the whole run, and what Auto really makes of it", () => {
  const trace = recording("loses");
  const { text } = onLoss(trace);
  assert.ok(text.includes(`runs ${speedupName(measure(trace.rounds))} as fast`));
  assert.ok(text.endsWith(`${speedupName(measure(replan(runOf(trace), "auto").rounds))}.`));
  assert.doesNotMatch(onLoss({ ...trace, draft_table: null }).text, /Auto/);
});

test("a title gives way where the figures would contradict it", () => {
  const trace = recording("loses");
  const timed = (share) => ({
    ...trace,
    rounds: trace.rounds.map((round) => ({ ...round, seconds: share * round.plain_seconds })),
  });
  const pass = (seconds) => ({ draft_ids: [1, 2], token_ids: [1], verify_seconds: seconds, plain_seconds: 1 });
  const replaced = (...claims) => claims.map((claim) => "title" in claim);
  assert.deepEqual(replaced(onLoss(timed(2)), onLoss(timed(0.9))), [false, true]);
  assert.deepEqual(replaced(onChecking(pass(1.1)), onChecking(pass(2))), [false, true]);
  assert.deepEqual(replaced(onAnyModel("gpt2", { speedup: 2 }), onAnyModel("gpt2", { speedup: 0.9 })), [false, true]);
});
