// @ts-check
// The words of the cards that make a claim about speed. Each is made from the figures that its picture shows,
// and says only what they bear out. A `title` replaces the card's own where that would be untrue.

import { fixed, millis, modelName, percent, plural, seconds, times } from "../model/format.js";
import { replan } from "../model/replan.js";
import { measure, Run } from "../model/run.js";
import { lengthToUse } from "../model/sweep.js";
import { sameness, speedupName } from "../model/words.js";

/** @import { Round, Trace } from "../model/types.js" */
/** @typedef {{ title?: string, text: string }} Claim */

const ABOUT_THE_SAME = 1.35; // as a multiple of a plain pass
const FAR_DRAFT = 5;

/**
 * @param {Round} round
 * @returns {Claim}
 */
export function onChecking({ draft_ids: drafts, token_ids: tokens, verify_seconds: ours, plain_seconds: plainTotal }) {
  const plain = Number(plainTotal) / tokens.length;
  const text = `Fetching the weights is the slow part, and once fetched they can serve several rows. This pass also checks ${plural(drafts.length, "guess")}. Its ${drafts.length + 1} rows take ${millis(ours)}, against ${millis(plain)} for one row alone.`;
  return ours < ABOUT_THE_SAME * plain ? { text } : { title: "One pass can check several", text };
}

/**
 * @param {Trace} trace
 * @returns {Claim}
 */
export function onSameText({ rounds }) {
  const figures = measure(rounds);
  const rule = "Every token that is kept is the model’s own choice, so a bad draft costs time and never quality.";
  const clocks = `${seconds(figures.seconds)} against ${seconds(figures.plainSeconds)} for the whole run`;
  if (figures.divergence) {
    return { title: "Only a near tie can change the text", text: `${rule} ${sameness(figures)} It took ${clocks}.` };
  }
  return {
    text: `${rule} Both decoders really ran, and their tokens were compared. Only the clock differs: ${clocks}.`,
  };
}

/**
 * @param {import("../model/sweep.js").Sweep} sweep
 * @returns {Claim}
 */
export function onLength(sweep) {
  const { acceptance_by_position: shares, points } = sweep;
  const far = Math.min(FAR_DRAFT, shares.length);
  const later = far > 1 ? `, and draft ${far} in ${percent(shares[far - 1])}` : "";
  const survival = far ? `: the first is accepted in ${percent(shares[0])} of rounds${later}` : "";
  const cause = `A draft counts only if all before it were right${survival}. But each one is paid for.`;
  const [peak, longest] = [points.reduce((a, b) => (b.speedup > a.speedup ? b : a)), points[points.length - 1]];
  const atLongest = `${times(longest.speedup)} at length ${longest.draft_length}`;
  if (!lengthToUse(sweep)) return { text: `${cause} Here no length clearly pays, and the speedup is ${atLongest}.` };
  if (times(peak.speedup) === times(longest.speedup)) {
    const text = `${cause} Here drafts are so cheap that the speedup has not begun to fall: it is ${atLongest}.`;
    return { title: "Each further draft adds less", text };
  }
  return {
    text: `${cause} The highest point here is ${times(peak.speedup)}, at length ${peak.draft_length}, and the curve falls to ${atLongest}.`,
  };
}

/**
 * A whole run at a fixed length, and what Auto makes of the same text.
 * @param {Trace} trace
 * @returns {Claim}
 */
export function onLoss(trace) {
  const { temperature, draft_length: length } = trace.settings;
  const [run, figures] = [new Run({ trace, source: "recording" }), measure(trace.rounds)];
  const cause = temperature ? `At temperature ${temperature} the text is hard to guess, and this run` : "This run";
  const loss = `${cause} insists on ${length} drafts a round. ${percent(figures.acceptanceRate)} of them are accepted, and it runs ${speedupName(figures)} as fast as plain decoding.`;
  const auto = run.table && measure(replan(run, "auto").rounds);
  const remedy = auto
    ? ` Tick Auto, which drafts only what is likely to pay: this text then runs at ${speedupName(auto)}.`
    : "";
  return { text: loss + remedy, ...(figures.speedup >= 1 && { title: "When drafts are wasted" }) };
}

/**
 * @param {string} model
 * @param {ReturnType<typeof measure>} soFar
 * @returns {Claim}
 */
export function onAnyModel(model, soFar) {
  const text = `Checking needs nothing special of the model, only someone to guess. This is ${modelName(model)}, with no heads: its drafts are copied from its own text, wherever that repeats itself. So far it makes ${fixed(soFar.tokensPerPass)} tokens a pass, at ${speedupName(soFar)} the speed. Text that repeats less needs trained heads.`;
  return soFar.speedup > 1 ? { text } : { title: "Any model can check drafts", text };
}
