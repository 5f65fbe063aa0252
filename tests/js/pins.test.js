import assert from "node:assert/strict";
import { test } from "node:test";
import { describe, drawable, fullLabel } from "../../specviz/player/static/model/pins.js";
import { replan } from "../../specviz/player/static/model/replan.js";
import { recording, runOf } from "./recordings.js";

const CHAIN = recording("chain");

test("a pin names its prompt, and says whether its figure is an estimate", () => {
  const [measured, estimated] = [runOf(CHAIN), replan(runOf(CHAIN), 9)].map(describe);
  assert.ok(measured.label.startsWith(`${CHAIN.summary.speedup.toFixed(2)}× · length 4`));
  assert.match(estimated.label, /^about \d\.\d× · length 9.*estimated$/);
  assert.ok(fullLabel(measured).includes(CHAIN.prompt.slice(0, 40)));
});

test("a pin with one point is a dot", () => {
  const mode = (...y) => drawable({ curve: { y, mode: "lines" } }).curve.mode;
  assert.deepEqual([mode(1.2), mode(1.2, null), mode(1.2, 1.3)], ["markers", "markers", "lines"]);
});
