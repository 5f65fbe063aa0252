// Rounds of any draft length, made from a tunable run's draft table with no model. docs/formats.md describes the table.

import { measure, prefillCharged, Run } from "./run.js";

/** The position after a round's last draft, where the drafter offered nothing. */
const undrafted = (position) => ({
  ...position,
  candidates: position.candidates.map((each) => ({ ...each, draft: 0 })),
});

/** How the tokens after `start`, up to `end`, compared with plain decoding's when they were recorded. */
function comparison(recorded, start, end) {
  if (!recorded.compared) return { matches_plain: null, divergence: null };
  const parted = recorded.divergence?.position ?? Number.POSITIVE_INFINITY;
  return { matches_plain: parted > end, divergence: start < parted && parted <= end ? recorded.divergence : null };
}

/** What every length shares: the text of each token, and the `real` rounds by the token that they follow. */
function survey({ recorded }) {
  const real = new Map();
  let index = 0;
  for (const round of recorded) {
    real.set(index, round);
    index += round.token_ids.length;
  }
  const { compared, divergence } = measure(recorded);
  const { device, drafter } = recorded.at(-1);
  const charged = recorded.find((round) => prefillCharged([round]));
  return { real, charged, compared, divergence, device, drafter, texts: recorded.flatMap((round) => round.texts) };
}

/** The round that follows token `index`. The first that drafts is charged for the drafter's prefill. */
function roundAt({ draft_table: table, token_ids: text, settings }, recorded, index, length, chargesPrefill) {
  const chain = table.chains[index];
  const size = Math.min(length === "auto" ? chain.auto_length : length, chain.draft_ids.length);
  const numAccepted = Math.min(chain.num_accepted, size);
  const tokens = text.slice(index + 1, index + 2 + numAccepted);
  const prefill = chargesPrefill ? table.drafter_prefill_seconds : 0;
  return {
    draft_length: length,
    draft_ids: chain.draft_ids.slice(0, size),
    draft_parents: Array.from({ length: size }, (_, draft) => draft - 1),
    num_accepted: numAccepted,
    token_ids: tokens,
    seconds: table.seconds[size] + prefill,
    plain_seconds: settings.baseline ? table.plain_seconds * tokens.length : null,
    accepted: Array.from({ length: numAccepted }, (_, draft) => draft),
    texts: recorded.texts.slice(index, index + tokens.length),
    draft_texts: chain.draft_texts.slice(0, size),
    draft_sources: chain.draft_sources.slice(0, size),
    positions: [...chain.positions.slice(0, size), tokens.length > size ? undrafted(chain.positions[size]) : null],
    draft_seconds: table.draft_seconds[size],
    verify_seconds: table.verify_seconds[size],
    plain_token_seconds: settings.baseline ? tokens.map(() => table.plain_seconds) : null,
    ...comparison(recorded, index, index + tokens.length),
    drafter_prefill_seconds: prefill,
    device: recorded.device ?? null,
    tree: false,
    drafter: recorded.drafter ?? null,
    replanned: true,
  };
}

/**
 * The rounds that are `kept`, and then the rest of the text at this length.
 * Where the recording has that very round it is used, so a length that was measured is never estimated.
 */
function rounds(run, length, kept = []) {
  const [recorded, planned] = [survey(run), [...kept]];
  let chargesPrefill = length !== 0 && !prefillCharged(kept);
  for (let index = measure(kept).tokens; index < run.table.chains.length; index += planned.at(-1).token_ids.length) {
    const real = recorded.real.get(index);
    const fits = real?.draft_length === length && (real === recorded.charged) === chargesPrefill;
    planned.push(fits ? real : roundAt(run.trace, recorded, index, length, chargesPrefill));
    chargesPrefill = false;
  }
  return planned;
}

/**
 * The whole text's speedup at each length from 0, which is plain decoding.
 * @param {Run} run
 * @returns {{ speedup: number, estimated: boolean }[]}
 */
export function speedups(run) {
  const { seconds: bySize, plain_seconds: plainPass, chains } = run.table;
  return bySize.map((_, length) => {
    if (!length) return { speedup: 1, estimated: false };
    const { speedup, estimated, seconds } = measure(rounds(run, length));
    return speedup ? { speedup, estimated } : { speedup: (plainPass * chains.length) / seconds, estimated: true };
  });
}

/**
 * A tunable run with its first `numKept` rounds as they are, and the rest at a new length.
 * @param {Run} run
 * @param {import("./request.js").Length} length
 */
export function replan(run, length, numKept = 0) {
  const planned = rounds(run, length, run.rounds.slice(0, numKept));
  const settings = { ...run.trace.settings, draft_length: length, tree: Boolean(planned.at(-1).tree) };
  const next = new Run({ ...run, trace: { ...run.trace, settings, rounds: [] } });
  return Object.assign(next, { rounds: planned, retuned: true });
}
