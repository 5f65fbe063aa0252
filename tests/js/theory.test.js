import assert from "node:assert/strict";
import { test } from "node:test";
import { sum } from "../../specviz/player/static/model/format.js";
import {
  busyVerdict,
  expectedTokens,
  LENGTHS,
  speedupInTheory,
  theoryVerdict,
} from "../../specviz/player/static/model/theory.js";

test("a round's expected tokens are the sum of the chances of reaching each", () => {
  for (const alpha of [0, 0.3, 0.999, 1]) {
    for (const k of LENGTHS) {
      const chances = LENGTHS.slice(0, k + 1).map((place) => alpha ** place);
      assert.ok(Math.abs(expectedTokens(alpha, k) - sum(chances)) < 1e-9);
    }
  }
});

test("length 0 is plain decoding, however busy the server", () => {
  for (const requests of [1, 64]) assert.equal(speedupInTheory({ alpha: 0.7, draft: 1, verify: 1 }, 0, requests), 1);
});

test("the verdict tells a gain from a loss, and both from breaking even", () => {
  const verdict = (alpha, draft, verify) => theoryVerdict({ alpha, draft, verify });
  assert.equal(verdict(0.8, 0.05, 0), "In theory: 3.09× at length 8.");
  assert.match(verdict(0.3, 0.2, 0.2), /loses at every length/);
  assert.match(verdict(0, 0, 0), /breaks even/);
  assert.match(verdict(0.3, 0.1, 0.2), /breaks even/);
});

test("the best length falls with more requests at once", () => {
  assert.equal(
    busyVerdict({ alpha: 0.5, draft: 0, verify: 0.1 }, [1, 4, 64]),
    "In theory: for 1 request, 1.46× at length 2; for 4 requests, 1.15× at length 1; for 64 requests, no length beats plain decoding.",
  );
});
