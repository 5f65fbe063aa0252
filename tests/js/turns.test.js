import assert from "node:assert/strict";
import { test } from "node:test";
import { judge, MAX_DRAFTS, Match, numKept } from "../../specviz/player/static/model/turns.js";
import { recording } from "./recordings.js";

const AHEAD = [" a", " nect", "ar", ",", " it", "'s", " sweet", ".", " So"];
const MARKS = { accepted: "+", rejected: "-", discarded: "~", model: "=" };
const judged = (typed, ahead = AHEAD) =>
  judge(typed, ahead)
    .map(({ state, text }) => MARKS[state] + text.trim())
    .join(" ");

test("typed words are judged as the model's own tokens", () => {
  for (const [typed, expected] of [
    ["", "=a"],
    ["a", "+a =nect"],
    ["a nectar, which is", "+a +nect +ar +, -which ~is =it"],
    ["the nectar", "-the ~nectar =a"],
    ["A nectar", "-A ~nectar =a"],
    ["another", "-another =a"],
    ["a nectarine", "+a -nectarine =nect"],
    ["a nectar, it’s sweet. So it is", "+a +nect +ar +, +it +'s =sweet"],
    ["  a \u00a0 nectar  ", "+a +nect +ar =,"],
    ["<b>", "-< ~b ~> =a"],
  ]) {
    assert.equal(judged(typed), expected);
  }
});

test("a space stands for a line break, and digits and characters of several tokens count one by one", () => {
  assert.equal(judged("end 49", [" end", "\n", "4", "8", "a", "b", "c"]), "+end + +4 -9 =8");
  assert.equal(judged("a 犬", [" a", " ", "", "猫", "b", "c", "d"]), "+a + -犬 =");
  assert.equal(judged("a 猫", [" a", " ", "", "猫", "b", "c", "d"]), "+a + + +猫 =b");
});

test("a match reaches the end of the text, and the heads score what the draft table says from the same places", () => {
  const trace = recording("vote");
  for (const isPerfect of [true, false]) {
    const match = new Match(trace);
    while (!match.isOver) match.play(isPerfect ? match.pieces.slice(match.shown).join("") : "zzz");
    assert.ok(match.turns.length > 2);
    assert.equal(match.tokensPerPass("yours"), isPerfect ? MAX_DRAFTS + 1 : 1);
    for (const { start, theirs } of match.turns) {
      assert.equal(numKept(theirs), Math.min(trace.draft_table.chains[start - 1].num_accepted, MAX_DRAFTS) + 1);
      const kept = theirs.filter(({ state }) => state === "accepted" || state === "model").map(({ text }) => text);
      assert.deepEqual(kept, match.pieces.slice(start, start + kept.length));
    }
  }
});
