// A run as the browser holds it: a trace whose rounds may still be arriving, and what follows from them.

import { sum } from "./format.js";
import { requestOf } from "./request.js";

/** @import { Request } from "./request.js" */
/** @import { Round, Trace } from "./types.js" */

/** What the page reports about any stretch of rounds. */
export function measure(rounds) {
  const tokens = sum(rounds, (round) => round.token_ids.length);
  const seconds = sum(rounds, (round) => round.seconds);
  const plainSeconds = sum(rounds, (round) => round.plain_seconds ?? Number.NaN);
  const oneDevice = new Set(rounds.map((round) => round.device).filter(Boolean)).size <= 1;
  return {
    tokens,
    seconds,
    plainSeconds,
    speedup: oneDevice ? plainSeconds / seconds : Number.NaN,
    tokensPerPass: tokens / rounds.length,
    acceptanceRate: sum(rounds, (round) => round.num_accepted) / sum(rounds, (round) => round.draft_ids.length),
    estimated: rounds.some((round) => round.replanned),
    isPlain: rounds.length > 0 && rounds.every((round) => round.draft_length === 0),
    compared: rounds.every((round) => round.matches_plain !== null),
    divergence: rounds.find((round) => round.divergence)?.divergence,
  };
}

export const candidate = (position, id) => position?.candidates.find((each) => each.id === id);

/**
 * A round's drafts, and then the model's own token if the text had not ended first.
 * `position` is what the pass saw where the token stands; `piece` is what it adds to the text.
 */
export function tokensOf(round) {
  const last = round.accepted.at(-1) ?? -1;
  const continued = round.token_ids.length > round.num_accepted;
  const tokens = [];
  round.draft_ids.forEach((id, index) => {
    const parent = round.draft_parents[index];
    const judged = parent === last ? continued : parent === -1 || round.accepted.includes(parent);
    const order = round.accepted.indexOf(index);
    tokens.push({
      id,
      index,
      parent,
      depth: parent < 0 ? 0 : tokens[parent].depth + 1,
      state: order >= 0 ? "accepted" : judged ? "rejected" : "discarded",
      text: round.draft_texts[index],
      piece: round.texts[order],
      source: round.draft_sources[index],
      position: round.positions[parent + 1],
    });
  });
  if (continued) {
    const [id, piece, position] = [round.token_ids.at(-1), round.texts.at(-1), round.positions[last + 1]];
    const text = candidate(position, id)?.text ?? piece;
    tokens.push({
      id,
      index: tokens.length,
      parent: last,
      depth: round.num_accepted,
      state: "model",
      text,
      piece,
      position,
    });
  }
  return tokens;
}

/** The draft that the model's own token replaced, if there is one. */
export const replaced = (tokens) => {
  const own = tokens.find((token) => token.state === "model");
  return tokens.find((token) => token.state === "rejected" && token.parent === own?.parent);
};

/** Whether one of these rounds was charged for the drafter's pass over the prompt. The first that drafts is. */
export const prefillCharged = (rounds) => rounds.some((round) => round.draft_length !== 0);

export const isChain = (round) => round.draft_parents.every((parent, index) => parent === index - 1);

/** A trace's summary, as docs/formats.md defines it. Saving must work with the server gone. */
function summarise(rounds) {
  const figures = measure(rounds);
  const { seconds, plainSeconds, speedup, estimated, tokensPerPass, acceptanceRate, compared, divergence } = figures;
  const tokens = rounds.map(tokensOf);
  const accepted = sum(rounds, (round) => round.num_accepted);
  const depth = Math.max(0, ...tokens.flat().map((token) => (token.state === "model" ? 0 : token.depth + 1)));
  return {
    speedup,
    estimated,
    tokens_per_pass: tokensPerPass,
    acceptance_rate: acceptanceRate,
    acceptance_by_position: Array.from(
      { length: depth },
      (_, position) => rounds.filter((round) => round.num_accepted > position).length / rounds.length,
    ),
    alpha: accepted / (accepted + tokens.filter(replaced).length),
    matches_plain: compared ? !divergence : null,
    decode_seconds: seconds,
    plain_seconds: plainSeconds,
    divergence: divergence ?? null,
    drafter_prefill_seconds: sum(rounds, (round) => round.drafter_prefill_seconds ?? 0),
  };
}

export class Run {
  /** Whether more rounds are on their way. */
  streaming = false;
  /** Whether it ended by a failure, and not by the visitor's or the model's choice. */
  broken = false;
  /** Whether a change of draft length made it from another. */
  retuned = false;
  /** Whether the visitor has seen it finish. */
  watched = false;

  /**
   * A change of draft length keeps the `id`, the name of the `example`, and the rounds as they were `recorded`.
   * @param {object} about
   * @param {Trace} about.trace
   * @param {"recording" | "live" | "waiting"} about.source "waiting" is for a prompt that has no tokens yet.
   * @param {Request} [about.request] The form that would run it again.
   * @param {boolean} [about.own] Whether the visitor made it or brought it.
   * @param {number} [about.id]
   * @param {string | null} [about.example]
   * @param {Round[]} [about.recorded]
   */
  constructor({ trace, source, request = requestOf(trace), own = false, id, example = null, recorded }) {
    this.trace = trace;
    this.source = source;
    this.request = request;
    this.own = own;
    this.example = example;
    this.id = id ?? trace.rounds.at(-1)?.seconds ?? Math.random(); // a trace that is shown twice is one run
    this.rounds = [...trace.rounds];
    this.recorded = recorded ?? this.rounds;
  }

  /** The draft table of a tunable run, once all of the run is here. */
  get table() {
    return this.ended && this.rounds.length ? (this.trace.draft_table ?? null) : null;
  }

  static awaiting(request) {
    return new Run({ trace: { ...request, rounds: [] }, source: "waiting", request });
  }

  get started() {
    return this.source !== "waiting";
  }

  get ended() {
    return this.started && !this.streaming;
  }

  /** The first token, and those of the first `count` rounds. */
  tokenIds(count = this.rounds.length) {
    return [this.trace.token_ids[0], ...this.rounds.slice(0, count).flatMap((round) => round.token_ids)];
  }

  /** @returns {Trace} */
  toTrace() {
    const { trace, rounds } = this;
    if (rounds.length === trace.rounds.length) return trace;
    const written = trace.first_text + rounds.flatMap((round) => round.texts).join("");
    const summary = { ...trace.summary, ...summarise(rounds) };
    return {
      ...trace,
      rounds,
      token_ids: this.tokenIds(),
      text: trace.finish_reason === "cancelled" ? written : trace.text,
      drafter_prefill_seconds: summary.drafter_prefill_seconds,
      summary,
    };
  }
}
