import assert from "node:assert/strict";
import { test } from "node:test";
import { finding, story } from "../../specviz/player/static/model/misses.js";
import { survey } from "../../specviz/player/static/model/reach.js";
import { recording, runOf } from "./recordings.js";

test("only a run that ends by the model's choice has an end token, and it is called that", () => {
  for (const name of ["opening", "problem", "notice", "chain"]) {
    const trace = recording(name);
    for (const table of [trace.draft_table, null]) {
      const tokens = survey(runOf({ ...trace, draft_table: table }));
      const stories = tokens.map((_, index) => story(tokens, index));
      assert.equal(/the end token/.test(stories.at(-1)), trace.finish_reason === "eos");
      assert.ok(!stories.some((each) => each.includes("“…”")), name);
    }
  }
});

test("the end token is named where it was drafted, and where it was missed", () => {
  const told = (after, index) => {
    const tokens = ["Hi", ".", ""].map((piece) => ({ piece, isEnd: !piece, after }));
    return story(tokens, index);
  };
  assert.equal(told({ reach: 1 }, 1), "After “.” the drafter got 1 token right: the end token.");
  assert.equal(told({ reach: 2 }, 0), "After “Hi” the drafter got 2 tokens right: “.” and the end token.");
  const miss = { drafted: " So", wanted: "" };
  assert.equal(told({ reach: 0, miss }, 1), "After “.” the drafter guessed “So” where the model wrote the end token.");
});

test("the hardest kind is not called so outright beside a rare kind that did worse", () => {
  const drafts = (kind, ...reaches) => reaches.map((reach) => ({ kind, before: { reach } }));
  const common = [...drafts("start", 0, 0, 0, 1, 1), ...drafts("mark", 1, 1, 1, 1, 0)];
  const claim = "“start of a word” is hardest, with 40% of drafts right, against 80% for “punctuation”.";
  assert.equal(finding(common), `Here ${claim}`);
  assert.equal(finding([...common, ...drafts("number", 0)]), `Of the kinds with 5 drafts or more, ${claim}`);
  assert.match(finding(drafts("number", 0)), /too few/);
  assert.match(finding([{ kind: "start", before: null }]), /^Nothing was drafted/);
});
