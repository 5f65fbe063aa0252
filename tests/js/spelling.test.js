import assert from "node:assert/strict";
import { test } from "node:test";
import { bare, spell } from "../../specviz/player/static/model/format.js";

const HAS_INK = /[^\p{Separator}\p{Other}\p{Mark}\p{Default_Ignorable_Code_Point}\u2800]/u;

test("every character on its own has a label that leaves ink", () => {
  for (let code = 0; code <= 0xe01ef; code = code === 0xffff ? 0xe0000 : code + 1) {
    assert.match(bare(String.fromCodePoint(code)), HAS_INK);
  }
});

test("what cannot be seen is named, so that tokens which differ look different", () => {
  const labels = ["\u00a0", " \u00a0", "a\u200b", "\u3000", "\r", "\r\n", "\u202e", "\u0301", "a", " a"].map(spell);
  assert.deepEqual(labels, ["‹nbsp›", "·‹nbsp›", "a‹zwsp›", "‹U+3000›", "‹CR›", "↵", "‹U+202E›", "◌\u0301", "a", "·a"]);
});

test("ordinary text in any script is left as it is", () => {
  for (const text of ["naïve", "日本語", "שלום", "🦙", "‹E7 8C›"]) assert.equal(spell(text), text);
});

test("a huge token is cut short", () => {
  assert.equal(spell("x".repeat(1e6)), `${"x".repeat(80)}…`);
});
