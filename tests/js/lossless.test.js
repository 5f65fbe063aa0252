import assert from "node:assert/strict";
import { test } from "node:test";
import { conclusion, evidence } from "../../specviz/player/static/model/lossless.js";
import { recording } from "./recordings.js";

const RECORDED = recording("lossless");
const answers = (changes) =>
  ["engine", "accept_all"].map((rule) => conclusion({ ...RECORDED, ...changes }, rule).answer);
const CANNOT_FAIL = "This test cannot fail here.";
const CERTAIN = { exact: [1, 0], distance: { engine: 0, accept_all: 0 }, chance: { typical: 0, rarely_above: 0 } };

test("the recording passes the engine's rule and catches the wrong one", () => {
  assert.deepEqual(answers({}), ["Yes.", "Not with this rule."]);
});

test("with one possible token, or very nearly, the test cannot fail and says so", () => {
  for (const changes of [{}, { samples: 250 }, { exact: [0.9999, 0.0001, 0] }]) {
    assert.deepEqual(answers({ ...CERTAIN, ...changes }), [CANNOT_FAIL, CANNOT_FAIL]);
  }
  assert.doesNotMatch(evidence({ ...RECORDED, ...CERTAIN }, "engine"), /once in a hundred/);
});

test("a wrong draft of the one possible token is still caught", () => {
  assert.deepEqual(answers({ ...CERTAIN, distance: { engine: 0, accept_all: 1 } }), [
    CANNOT_FAIL,
    "Not with this rule.",
  ]);
});

test("where the wrong rule passes too, a pass is no yes", () => {
  const close = { distance: { engine: 0.001, accept_all: 0.002 } };
  for (const exact of [RECORDED.exact, [0.0001, 0.9999]]) {
    assert.deepEqual(answers({ ...close, exact }), ["Too close to tell.", "Too close to tell."]);
  }
});

test("a test that was stopped gives no yes, but does report a failure", () => {
  assert.deepEqual(answers({ samples: 250 }), ["Too few samples to tell.", "Not with this rule."]);
  assert.match(evidence({ ...RECORDED, samples: 250 }, "engine"), /^After 250 samples of 4,000,/);
  assert.equal(answers({ samples: 250, distance: { engine: 0.5, accept_all: 0.5 } })[0], "Not in this sample.");
});
