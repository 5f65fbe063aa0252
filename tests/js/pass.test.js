import assert from "node:assert/strict";
import { test } from "node:test";
import { printedChance, rounded } from "../../specviz/player/static/model/chance.js";
import { layOut, slabsOf } from "../../specviz/player/static/model/geometry.js";
import { mainLine, passOf, timesOf } from "../../specviz/player/static/model/pass.js";
import { replan } from "../../specviz/player/static/model/replan.js";
import { recording, runOf } from "./recordings.js";

/** A run of one round after "feel a". `drafts` are [text, parent], and `choices` has the model's at each row. */
function oneRound(drafts, accepted, choices, { ends = false, settings = { temperature: 0 } } = {}) {
  const texts = [...accepted.map((draft) => drafts[draft][0]), ...(ends ? [] : [choices[(accepted.at(-1) ?? -1) + 1]])];
  const round = (more) => ({ draft_ids: [], draft_parents: [], accepted: [], num_accepted: 0, positions: [], ...more });
  const position = (text) => text && { choice: text, candidates: [{ id: text, text }] };
  const rounds = [
    round({ token_ids: ["a"], texts: ["a"] }),
    round({
      draft_ids: drafts.map(([text]) => text),
      draft_texts: drafts.map(([text]) => text),
      draft_parents: drafts.map(([, parent]) => parent),
      draft_sources: [],
      accepted,
      num_accepted: accepted.length,
      token_ids: texts,
      texts,
      positions: choices.map(position),
      seconds: 16,
      draft_seconds: 2,
      verify_seconds: 13,
      plain_seconds: 12 * texts.length,
    }),
  ];
  return passOf({ trace: { first_text: "feel", prompt_token_ids: [1, 2, 3], settings }, rounds }, 1);
}

const CHAIN = ["bit", "anxious", "about", "your"].map((text, index) => [text, index - 1]);
const CHOICES = ["bit", "anxious", "before", "a", null];
const column = ({ rows }, name) => rows.map((row) => row[name]);

test("a chain's pass is the table of how-it-works.md", () => {
  const pass = oneRound(CHAIN, [0, 1], CHOICES);
  assert.deepEqual(column(pass, "text"), ["a", "bit", "anxious", "about", "your"]);
  assert.deepEqual(column(pass, "choice"), CHOICES);
  assert.deepEqual(column(pass, "verdict"), ["accepted", "accepted", "rejected", "unused", "unused"]);
  assert.deepEqual(column(pass, "fate"), ["text", "accepted", "accepted", "rejected", "discarded"]);
  assert.deepEqual(column(pass, "sees"), [[0], [0, 1], [0, 1, 2], [0, 1, 2, 3], [0, 1, 2, 3, 4]]);
  assert.deepEqual(
    [pass.cache.size, pass.cache.texts, pass.lastKept.text, pass.own],
    [4, ["feel"], "anxious", "before"],
  );
});

test("a tree's rows see only their own branch, and a second guess can be kept", () => {
  const drafts = [
    ["bit", -1],
    ["anxious", 0],
    ["nervous", 0],
    ["about", 1],
  ];
  const pass = oneRound(drafts, [0, 2], ["bit", "nervous", "about", "today", null]);
  assert.deepEqual(column(pass, "sees"), [[0], [0, 1], [0, 1, 2], [0, 1, 3], [0, 1, 2, 4]]);
  assert.deepEqual(column(pass, "verdict"), ["accepted", "accepted", "unused", "bonus", "unused"]);
  assert.deepEqual(pass.rows[1].judges, [3, 2]);
  assert.deepEqual(
    [mainLine(pass, false), mainLine(pass, true)],
    [
      [0, 1, 2, 4],
      [3, 1, 0],
    ],
  );
});

test("a text that ends on an accepted draft has no token of the model's own, and judges nothing after it", () => {
  const pass = oneRound(CHAIN, [0], CHOICES, { ends: true });
  assert.deepEqual([pass.own, ...column(pass, "verdict")], [null, "accepted", "unused", "unused", "unused", "unused"]);
});

test("under the rejection rule a row that is not kept has drawn nothing", () => {
  const pass = oneRound(CHAIN, [0], CHOICES.with(1, "tense"), { settings: { temperature: 1, rule: "rejection" } });
  assert.deepEqual(column(pass, "choice"), ["bit", "tense", null, null, null]);
});

test("the clocks do not tell how many drafts stand until Keep", () => {
  const pass = oneRound(CHAIN, [0, 1], CHOICES);
  const seconds = (phase) => Object.values(timesOf(pass, phase)).map((side) => side.map((each) => each.seconds));
  assert.deepEqual([0, 1, 2].map(seconds), [
    [[2], [12]],
    [[13], [12]],
    [
      [2, 13, 1],
      [12, 12, 12],
    ],
  ]);
  pass.round.plain_seconds = null;
  assert.deepEqual(seconds(2)[1], []);
});

test("in every recording, each pass starts from the cache and the token that the last one left", () => {
  const runs = ["plain", "chain", "tree", "sampled", "loses", "gpt2"].map((name) => runOf(recording(name)));
  for (const run of [...runs, replan(runs[1], 16)]) {
    const passes = run.rounds.map((_, index) => passOf(run, index));
    assert.equal(passes[0].cache.size, run.trace.prompt_token_ids.length);
    for (const [index, { cache, rows }] of passes.slice(1).entries()) {
      const last = passes[index];
      assert.equal(cache.size, last.cache.size + last.rows.filter((row) => row.isKept).length);
      assert.equal(rows[0].text, last.own);
    }
  }
});

test("any number of rows fits any screen, and the named ones can be read", () => {
  for (const [width, height] of [
    [340, 190],
    [770, 170],
    [1170, 270],
    [1800, 520],
  ]) {
    for (const numRows of [1, 2, 5, 17, 24, 48, 257]) {
      const named = [0, numRows - 1];
      const { bands, top, bottom, columns } = layOut({ width, height, em: 14 }, numRows, named);
      const edges = [top, ...bands.flatMap((band) => [band.top, band.top + band.height]), bottom];
      assert.ok(
        edges.every((edge, index) => index === 0 || edge > edges[index - 1] - 1e-6),
        `${numRows} at ${width}`,
      );
      assert.ok(bands.every((band) => band.height > 0 && (!band.isNamed || band.height > 13)));
      assert.ok(named.every((row) => bands[row].isNamed));
      assert.ok(Math.abs(columns.verdict.right - width) < 1e-6);
    }
  }
});

test("the layers and the lm_head are as wide as their weights are large", () => {
  const { layers, lmHead } = slabsOf({ num_layers: 3, layer_bytes: 10, lm_head_bytes: 10 });
  assert.deepEqual(
    [...layers, lmHead].map(({ start }) => start),
    [0, 0.25, 0.5, 0.75],
  );
});

test("the printed p and q give the printed p/q, and the printed draw falls on its true side", () => {
  assert.deepEqual(printedChance(0.1, 0.4, 0.9), { p: 0.1, q: 0.4, ratio: 0.25, draw: "0.900", digits: 2 });
  const close = [
    [0.1004, 0.2352, 0.824],
    [0.3349, 0.3351, 0.9999],
    [0.2, 0.3, 0.6668],
    [3e-7, 0.9, 0.5],
    [0, 1, 0.2],
  ];
  for (const [p, q, draw] of close) {
    const shown = printedChance(p, q, draw);
    assert.equal(rounded(shown.p / shown.q, shown.digits), shown.ratio);
    assert.equal(rounded(p / q, shown.digits), shown.ratio);
    assert.equal(Number(shown.draw) < shown.ratio, draw < p / q);
  }
});
