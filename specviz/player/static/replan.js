// Rounds of any draft length, made from a tunable run's draft table with no model. docs/formats.md describes the table.

import { measure, Run } from "./run.js";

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

/** What every length shares: the text of each token, and the rounds that were `auto` by the token that they follow. */
function survey({ recorded }) {
  const auto = new Map();
  let index = 0;
  for (const round of recorded) {
    if (round.draft_length === "auto") auto.set(index, round);
    index += round.token_ids.length;
  }
  const { compared, divergence } = measure(recorded);
  const { device, drafter } = recorded.at(-1);
  return { auto, compared, divergence, device, drafter, texts: recorded.flatMap((round) => round.texts) };
}

/** The round that follows token `index`. `owes` is whether it pays for the drafter's prefill. */
function roundAt({ draft_table: table, token_ids: text, settings }, recorded, index, length, owes) {
  const chain = table.chains[index];
  const size = Math.min(length === "auto" ? chain.auto_length : length, chain.draft_ids.length);
  const numAccepted = Math.min(chain.num_accepted, size);
  const tokens = text.slice(index + 1, index + 2 + numAccepted);
  const prefill = owes ? table.drafter_prefill_seconds : 0;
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

/** The rounds that are `kept`, and then the rest of the text at this length. Auto rejoins the recorded rounds. */
function rounds(run, length, kept = []) {
  const [recorded, planned] = [survey(run), [...kept]];
  let paid = kept.some((round) => round.draft_length !== 0);
  for (let index = measure(kept).tokens; index < run.table.chains.length; index += planned.at(-1).token_ids.length) {
    const real = length === "auto" && (paid || index === 0) && recorded.auto.get(index);
    planned.push(real || roundAt(run.trace, recorded, index, length, !paid && length !== 0));
    paid ||= length !== 0;
  }
  return planned;
}

/** The whole text's speedup at each length from 0, which is plain decoding. */
export function speedups(run) {
  const plainSeconds = run.table.plain_seconds * run.table.chains.length;
  return run.table.seconds.map((_, length) => (length ? plainSeconds / measure(rounds(run, length)).seconds : 1));
}

/** Give the stage's run a new length, from the round on screen. A run that is over is replanned whole. */
export function replan(player, length) {
  const { run, committed, playing, beat } = player;
  const isOver = committed >= run.rounds.length;
  const kept = isOver ? [] : run.rounds.slice(0, committed);
  if (run.rounds.slice(kept.length).every((round) => round.draft_length === length)) return;

  const planned = rounds(run, length, kept);
  const settings = { ...run.trace.settings, draft_length: length, tree: Boolean(planned.at(-1).tree) };
  const next = new Run({ ...run, trace: { ...run.trace, settings, rounds: [] }, recorded: run.recorded });
  next.rounds = planned;
  player.load(next, isOver ? Number.POSITIVE_INFINITY : Math.max(beat, 3 * committed + 1));
  if (playing && !isOver) player.play();
}
