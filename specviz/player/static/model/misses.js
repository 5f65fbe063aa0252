// @ts-check
// Where drafts fail, in words. The tokens are those of `survey` in reach.js.

import { percent, plural, quote, spell } from "./format.js";
import { acceptanceByKind } from "./reach.js";

/**
 * The drafts that followed a token: how many in a row were right, and the one that was not.
 * @typedef {{ reach: number, miss: { drafted: string, wanted?: string } | null }} Drafts
 */
/** @typedef {{ piece: string, isEnd: boolean, before: Drafts | null, after: Drafts | null }} Token */
/** @typedef {{ name: string, tokens: Token[], accepted: number }} Kind */

const MIN_DRAFTS = 5; // of one kind, before its rate is compared with another's

export const END = "the end token";

/** @param {Kind} kind */
export const rate = ({ accepted, tokens }) => accepted / tokens.length;

/**
 * The hardest kind of token beside the easiest, in a sentence.
 * @param {Token[]} tokens
 */
export function finding(tokens) {
  /** @type {Kind[]} */
  const drafted = acceptanceByKind(tokens).kinds.filter((kind) => kind.tokens.length);
  if (!drafted.length) return "Nothing was drafted in this run.";
  const ranked = drafted.filter((kind) => kind.tokens.length >= MIN_DRAFTS).sort((a, b) => rate(a) - rate(b));
  if (ranked.length < 2) return "This run has too few drafts to compare kinds of token.";
  const [hardest, easiest] = [ranked[0], ranked[ranked.length - 1]];
  const [low, high] = [hardest, easiest].map((kind) => percent(rate(kind)));
  // The table also shows the rare kinds, whose rates may be lower or higher.
  const among = ranked.length < drafted.length ? `Of the kinds with ${MIN_DRAFTS} drafts or more,` : "Here";
  if (low === high) return `${among} each kind is as easy as the next: ${low} of drafts are right.`;
  return `${among} “${hardest.name}” is hardest, with ${low} of drafts right, against ${high} for “${easiest.name}”.`;
}

/** @param {Token[]} tokens */
function phrase(tokens) {
  const text = tokens.map((token) => token.piece).join("");
  const quoted = `“${text.trim() || spell(text)}”`;
  if (!tokens.at(-1)?.isEnd) return quoted;
  return text ? `${quoted} and ${END}` : END;
}

/**
 * What the drafter guessed from one token.
 * @param {Token[]} tokens
 * @param {number} index
 */
export function story(tokens, index) {
  const { piece, after, isEnd } = tokens[index];
  if (isEnd) return "This is the end token, with which the model ends its answer. Nothing follows it.";
  if (!after) return `No draft was checked straight after ${quote(piece)}.`;
  const seen = tokens.slice(index + 1, index + 1 + after.reach);
  const right = `After ${quote(piece)} the drafter got ${plural(seen.length, "token")} right: ${phrase(seen)}.`;
  if (!after.miss) return right;
  const { drafted, wanted = "" } = after.miss;
  const written = tokens[index + 1 + after.reach]?.isEnd ? END : quote(wanted, drafted);
  const miss = `guessed ${quote(drafted, wanted)} where the model wrote ${written}.`;
  return seen.length ? `${right} Then it ${miss}` : `After ${quote(piece)} the drafter ${miss}`;
}
