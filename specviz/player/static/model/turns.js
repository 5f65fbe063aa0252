// @ts-check
// A visitor's turns as the drafter. A recording already holds what the model writes next, so it can judge a draft with no
// model. With no tokenizer either, typed words are matched with the text of those tokens.

/** @import { Trace } from "./types.js" */

/**
 * A draft as it was judged, and then the model's own token.
 * @typedef {{ text: string, state: "accepted" | "rejected" | "discarded" | "model" }[]} Judged
 */

export const MAX_DRAFTS = 6;
const FEWEST_SHOWN = 4; // tokens, before the first turn

/**
 * Text as it is compared. Keyboards differ in their quotes, and a one-line box has no line breaks.
 * @param {string} text
 */
const plain = (text) => text.normalize().replace(/[‘’]/g, "'").replace(/[“”]/g, '"').replace(/\s+/g, " ").trimStart();

/** @param {string} text */
const wordsOf = (text) => new Intl.Segmenter(undefined, { granularity: "word" }).segment(text);

/** @type {(text: string, at: number) => boolean} */
const splitsWord = (text, at) =>
  /^\p{L}{2}$/u.test(text.slice(at - 1, at + 1)) && wordsOf(text).containing(at)?.index !== at;

/**
 * @param {string[]} accepted
 * @param {string[]} wrong The drafts after those.
 * @param {string[]} ahead The model's own tokens from the same place.
 * @returns {Judged}
 */
function verdicts(accepted, wrong, ahead) {
  const drafts = [...accepted, ...wrong].slice(0, MAX_DRAFTS);
  const numAccepted = Math.min(accepted.length, MAX_DRAFTS);
  /** @type {Judged} */
  const judged = drafts.map((text, at) => ({
    text,
    state: at < numAccepted ? "accepted" : at === numAccepted ? "rejected" : "discarded",
  }));
  return [...judged, { text: ahead[numAccepted], state: "model" }];
}

/**
 * Judge typed words. A word that only begins like the model's is another token, so "another" earns nothing for "a".
 * @param {string} typed
 * @param {string[]} ahead The text of the model's tokens from here on: more than `MAX_DRAFTS` of them.
 */
export function judge(typed, ahead) {
  const draft = plain(typed).trimEnd();
  let [numRight, end] = [0, 0];
  for (let count = 1; draft && count <= ahead.length; count++) {
    const text = plain(ahead.slice(0, count).join(""));
    if (!draft.startsWith(text)) break;
    // A token with no text is the first bytes of a character, and stands only if the rest does.
    if (ahead[count - 1] && !splitsWord(draft, text.length)) [numRight, end] = [count, text.length];
  }
  const rest = `${end ? "" : " "}${draft.slice(end)}`;
  return verdicts(ahead.slice(0, numRight), rest.match(/ ?(?:[\p{L}\p{M}\p{N}']+|\S)/gu) ?? [], ahead);
}

/** @param {Judged} judged */
export const numKept = (judged) => judged.filter(({ state }) => state === "accepted" || state === "model").length;

/** A visitor against the heads of a tunable recording, whose draft table has their guesses from every place. */
export class Match {
  /** @type {{ start: number, yours: Judged, theirs: Judged }[]} */
  turns = [];

  /** @param {Trace} trace */
  constructor(trace) {
    this.trace = trace;
    this.pieces = [trace.first_text, ...trace.rounds.flatMap((round) => round.texts)];
    /** How many tokens of the text are on show. */
    this.shown = this.#nextWord(FEWEST_SHOWN);
  }

  get isOver() {
    return this.shown === this.pieces.length;
  }

  /** @param {string} typed */
  play(typed) {
    const [start, ahead] = [this.shown, this.pieces.slice(this.shown)];
    const { draft_texts: drafts = [], num_accepted: numRight = 0 } = this.trace.draft_table?.chains[start - 1] ?? {};
    const [yours, theirs] = [judge(typed, ahead), verdicts(drafts.slice(0, numRight), drafts.slice(numRight), ahead)];
    this.turns.push({ start, yours, theirs });
    this.shown = this.#nextWord(start + numKept(yours));
  }

  /** @param {"yours" | "theirs"} side */
  tokensPerPass(side) {
    return this.turns.reduce((total, turn) => total + numKept(turn[side]), 0) / this.turns.length;
  }

  /**
   * A turn starts with a word, and with room for a whole draft. Where no such place is left, this is the text's end.
   * @param {number} from
   */
  #nextWord(from) {
    const { pieces } = this;
    const found = pieces.findIndex(
      (piece, at) => at >= from && at + MAX_DRAFTS < pieces.length && /^ \p{L}/u.test(piece),
    );
    return found < 0 ? pieces.length : found;
  }
}
