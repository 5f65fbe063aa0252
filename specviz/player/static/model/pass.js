// @ts-check
// The facts of one round's pass: its rows, what each may see, what it chose, and what the KV cache keeps of it.
// Row 0 is the newest token of the text, and row i + 1 is draft i.

import { candidate, isChain, tokensOf } from "./run.js";

/** @import { Round, Trace } from "./types.js" */

/**
 * What became of a row's choice. `accepted` and `rejected` are its verdict on the drafts that follow it.
 * With none to judge it is a `bonus` token, or in a round with no drafts a `plain` one.
 * @typedef {"accepted" | "rejected" | "bonus" | "plain" | "unused"} Verdict
 */

/**
 * @typedef {object} Row
 * @property {number} index
 * @property {string} text The token that goes in.
 * @property {number} parent The row that it follows. Row 0 has -1.
 * @property {number} depth
 * @property {"text" | "accepted" | "rejected" | "discarded"} fate
 * @property {boolean} isKept Whether it stays in the KV cache.
 * @property {number[]} sees Its line of the attention mask: the rows that lead to it, and itself. All see the cache.
 * @property {string | null} choice The model's token after it. A trace may leave out a choice that was not used.
 * @property {number[]} judges The rows of the drafts that follow it. An accepted one is first.
 * @property {Verdict} verdict
 */

/**
 * @typedef {object} Pass
 * @property {number} index Its round's.
 * @property {Round} round
 * @property {Row[]} rows
 * @property {boolean} isTree
 * @property {boolean} isByChance Whether drafts are judged by the rejection rule, and not by a match.
 * @property {{ numPrompt: number, texts: string[], size: number }} cache The KV cache before the pass.
 * @property {Row} lastKept Its hidden state starts the next round.
 * @property {string | null} own The model's own token, unless the text ended first. The next pass takes it in.
 */

/**
 * @param {Row} row
 * @param {Row[]} rows
 * @param {boolean} goesOn Whether the text has a token after the accepted drafts.
 * @returns {Verdict}
 */
function verdictOf({ isKept, judges }, rows, goesOn) {
  if (judges.some((index) => rows[index].isKept)) return "accepted";
  if (!isKept || !goesOn) return "unused";
  if (judges.length) return "rejected";
  return rows.length > 1 ? "bonus" : "plain";
}

/**
 * @param {{ trace: Trace, rounds: Round[] }} run
 * @param {number} index
 * @returns {Pass}
 */
export function passOf({ trace, rounds }, index) {
  const round = rounds[index];
  const tokens = tokensOf(round);
  const own = tokens[round.draft_ids.length]?.text ?? null;
  const isByChance = trace.settings.temperature > 0 && trace.settings.rule === "rejection";
  const written = [trace.first_text, ...rounds.slice(0, index).flatMap((each) => each.texts)];
  const newest = index ? tokensOf(rounds[index - 1]).at(-1) : null;
  const first = { text: newest?.state === "model" ? newest.text : written.at(-1), parent: -2, state: "text" };

  /** @type {Row[]} */
  const rows = [];
  for (const { text, parent: parentDraft, state } of [first, ...tokens.slice(0, round.draft_ids.length)]) {
    const [index, parent] = [rows.length, parentDraft + 1];
    const [position, isKept] = [round.positions[index], state === "text" || state === "accepted"];
    const sees = [...(rows[parent]?.sees ?? []), index];
    const choice = isByChance && !isKept ? null : (candidate(position, position?.choice)?.text ?? null);
    const fate = /** @type {Row["fate"]} */ (state);
    rows[parent]?.judges[isKept ? "unshift" : "push"](index);
    rows.push({
      index,
      text,
      parent,
      depth: sees.length - 1,
      fate,
      isKept,
      sees,
      choice,
      judges: [],
      verdict: "unused",
    });
  }
  for (const row of rows) {
    row.verdict = verdictOf(row, rows, own !== null);
    if (row.verdict === "accepted") row.choice = rows[row.judges[0]].text;
    else if (row.verdict !== "unused") row.choice = own;
  }

  const [numPrompt, texts] = [trace.prompt_token_ids.length, written.slice(0, -1)];
  const cache = { numPrompt, texts, size: numPrompt + texts.length };
  const lastKept = rows[(round.accepted.at(-1) ?? -1) + 1];
  return { index, round, rows, isTree: !isChain(round), isByChance, cache, lastKept, own };
}

/**
 * The rows that a crowded picture should name, in order of need: the drafter's first guesses, or once the pass
 * `isJudged`, the first miss and the kept rows that lead to it.
 * @param {Pass} pass
 * @param {boolean} isJudged
 */
export function mainLine({ rows, lastKept }, isJudged) {
  if (isJudged) return [...lastKept.judges.slice(0, 1), ...lastKept.sees.toReversed()];
  let row = rows[0];
  while (row.judges.length) row = rows[Math.min(...row.judges)];
  return row.sees;
}

/**
 * The bytes of weights that a pass reads, however many rows it has.
 * @param {import("./types.js").ModelShape} shape
 */
export const bytesRead = (shape) => shape.num_layers * shape.layer_bytes + shape.lm_head_bytes;

/**
 * @typedef {{ kind: "draft" | "pass" | "rest", seconds: number, numRows?: number }} Stretch
 */

/**
 * The times that a beat compares, each as stretches on one axis. `plain` is empty if plain decoding was not timed.
 * Until Keep it has one pass only, since their number would tell how many drafts stand.
 * @param {Pass} pass
 * @param {number} phase 0 draft, 1 verify, 2 keep.
 * @returns {{ ours: Stretch[], plain: Stretch[] }}
 */
export function timesOf({ round, rows }, phase) {
  const { draft_seconds: drafting, verify_seconds: verifying, plain_seconds: plainSeconds, token_ids: tokens } = round;
  /** @type {Stretch[]} */
  const stretches = [
    { kind: "draft", seconds: drafting },
    { kind: "pass", seconds: verifying, numRows: rows.length },
    { kind: "rest", seconds: Math.max(round.seconds - drafting - verifying, 0) },
  ];
  const numPlain = plainSeconds ? (phase === 2 ? tokens.length : 1) : 0;
  const seconds = (plainSeconds ?? 0) / tokens.length;
  return {
    ours: phase === 2 ? stretches : [stretches[phase]],
    plain: Array.from({ length: numPlain }, () => ({ kind: "pass", seconds, numRows: 1 })),
  };
}
