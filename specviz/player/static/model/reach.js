// How far the drafter saw from each token of a run's text, and what kind of token each is.

import { clip } from "./format.js";
import { candidate, replaced, tokensOf } from "./run.js";

const KINDS = { start: "start of a word", rest: "rest of a word", mark: "punctuation", number: "number" };

/**
 * What was drafted straight after each token, from a tunable run's table. For each:
 * `reach` is how many drafts in a row were right, `copied` whether the first was copied from the text,
 * and `miss` the draft that ended the row. It is null where nothing was drafted.
 */
const fromTable = ({ chains }) =>
  chains.map((chain) => {
    if (!chain.draft_ids.length) return null;
    const { num_accepted: reach } = chain;
    const position = chain.positions[reach];
    const wanted = candidate(position, position?.choice)?.text;
    const miss = reach < chain.draft_ids.length ? { drafted: chain.draft_texts[reach], wanted } : null;
    return { reach, copied: Boolean(chain.draft_sources[0]), miss };
  });

/** The same from the rounds alone, which know only the drafts that they checked. */
const fromRounds = (rounds) =>
  rounds.flatMap((round) => {
    const tokens = tokensOf(round);
    const wrong = replaced(tokens);
    const miss = wrong ? { drafted: wrong.text, wanted: tokens.at(-1).text } : null;
    return round.token_ids.map((_, place) => {
      const draft = tokens[round.accepted[place]] ?? wrong;
      return draft ? { reach: round.num_accepted - place, copied: Boolean(draft.source), miss } : null;
    });
  });

function kindsOf(pieces) {
  const words = new Intl.Segmenter(undefined, { granularity: "word" }).segment(pieces.join(""));
  let end = 0;
  return pieces.map((piece, index) => {
    const start = end;
    end += piece.length;
    // The bytes of a split character have no text until its last, so they are judged by that.
    const letter = (piece || pieces.slice(index).find(Boolean) || "").match(/[\p{L}\p{M}\p{N}]/u);
    if (!letter) return "mark";
    if (/\p{N}/u.test(letter[0])) return "number";
    const continuesCharacter = index > 0 && pieces[index - 1] === "";
    const at = start + letter.index;
    return !continuesCharacter && words.containing(at).index === at ? "start" : "rest";
  });
}

/** Each token of the text: its `piece` and `kind`, the drafts `after` it, and those `before` it that aimed at it. */
export function survey({ trace, rounds }) {
  const pieces = [trace.first_text, ...rounds.flatMap((round) => round.texts)].map(clip);
  const drafts = trace.draft_table ? fromTable(trace.draft_table) : fromRounds(rounds);
  return kindsOf(pieces).map((kind, index) => {
    // A draft past the end of the text was never judged.
    const isJudged = (each) => each && index + each.reach < pieces.length - 1;
    const after = index < pieces.length - 1 ? drafts[index] : null;
    return {
      piece: pieces[index],
      isEnd: index === pieces.length - 1 && !pieces[index] && ["eos", "stop"].includes(trace.finish_reason),
      kind,
      before: drafts[index - 1] ?? null,
      after: after ? { ...after, miss: isJudged(after) ? after.miss : null } : null,
    };
  });
}

/** For each kind of token, and for copied drafts, the `tokens` that were drafted and how many were `accepted`. */
export function acceptanceByKind(tokens) {
  const drafted = tokens.filter((token) => token.before);
  const group = (name, members) => ({
    name,
    tokens: members,
    accepted: members.filter((token) => token.before.reach > 0).length,
  });
  const kinds = Object.entries(KINDS).map(([kind, name]) =>
    group(
      name,
      drafted.filter((token) => token.kind === kind),
    ),
  );
  const copied = drafted.filter((token) => token.before.copied);
  return { kinds, copied: group("copied", copied) };
}
