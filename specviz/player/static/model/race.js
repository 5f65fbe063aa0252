// @ts-check
// A run as a race between two decoders: each one's passes on a clock, and what may be said of that clock.

import { clip, plural, seconds, sum } from "./format.js";
import { measure } from "./run.js";

/** @import { Run } from "./run.js" */
/** @import { Round } from "./types.js" */

/** @typedef {{ text: string, parts: Record<string, number> }} Work What a pass wrote, and how its time was split. */
/** @typedef {Work & { start: number, end: number }} Pass */
/** @typedef {{ firstText: string, passes: Pass[] }} Lane `firstText` comes from the prompt's pass, before the clock starts. */

const ESTIMATED = "This draft length was not timed, so the clock is worked out from the recording.";

/**
 * The parts add up to the round's own time, so that the race ends when the stage's clock does.
 * @param {Round} round
 * @returns {Work}
 */
function speculativeWork(round) {
  const { drafter_prefill_seconds: reading, draft_seconds: drafting, verify_seconds: verifying } = round;
  const timed = Object.entries({ ...(reading ? { reading } : {}), drafting, verifying });
  const total = sum(timed.map(([, time]) => time));
  const scale = total > round.seconds ? round.seconds / total : 1;
  const parts = Object.fromEntries(timed.map(([kind, time]) => [kind, time * scale]));
  return { text: round.texts.join(""), parts: { ...parts, keeping: Math.max(round.seconds - total, 0) } };
}

/**
 * @param {Round} round
 * @returns {Work[]}
 */
const plainWork = ({ plain_token_seconds: times, texts }) =>
  (times ?? []).map((time, index) => ({ text: texts[index], parts: { plain: time } }));

/**
 * A stop string's tokens take their time like any others, but its text is no part of the answer.
 * @param {Run} run
 * @param {Work[]} work
 * @returns {Lane}
 */
function lane({ trace }, work) {
  let room = trace.finish_reason === "stop" ? trace.text.length : Number.POSITIVE_INFINITY;
  const write = (/** @type {string} */ text) => {
    const written = text.slice(0, room);
    room -= written.length;
    return clip(written);
  };
  const firstText = write(trace.first_text ?? "");
  let end = 0;
  const passes = work.map(({ text, parts }) => {
    const start = end;
    end += sum(Object.values(parts));
    return { text: write(text), parts, start, end };
  });
  return { firstText, passes };
}

/**
 * Plain decoding's lane, and then the run's own.
 * @param {Run} run
 */
export const lanesOf = (run) => [lane(run, run.rounds.flatMap(plainWork)), lane(run, run.rounds.map(speculativeWork))];

/**
 * The title, what each lane is, and any caveats. Plain decoding is timed on the run's own tokens, whatever it would
 * have chosen.
 * @param {Run} run
 * @returns {{ title: string, names: string[], notes: string[] }}
 */
export function billing(run) {
  const { compared, divergence, plainSeconds, isPlain, estimated } = measure(run.rounds);
  const ours = isPlain ? "Plain decoding again: length 0" : "Speculative decoding";
  const borrowed = `Plain decoding, ${estimated ? "" : "timed "}on the same tokens`;
  const bill = (/** @type {string} */ title, /** @type {string[]} */ ...caveats) => ({
    title,
    names: [caveats.length ? borrowed : "Plain decoding", ours],
    notes: estimated ? [...caveats, ESTIMATED] : caveats,
  });
  if (!run.rounds.length) return bill(run.ended ? "No round was run" : "Waiting for a run");
  if (Number.isNaN(plainSeconds)) return bill("Plain decoding was not timed");
  const clock = estimated ? "on an estimated clock" : "on the measured clock";
  if (divergence) {
    const why = `Left to itself, plain decoding would have chosen differently at token ${divergence.position + 1}.`;
    return bill(`One text both ways, ${clock}`, why);
  }
  if (compared) return bill(`The same text, ${clock}`);
  const why = "Under the rejection rule, plain decoding would draw another sample from the same distribution.";
  return bill(`One sample both ways, ${clock}`, why);
}

/**
 * How a lane ended.
 * @param {Lane} lane
 * @param {boolean} estimated
 */
export function laneResult({ passes }, estimated) {
  const last = passes.at(-1);
  if (!last) return "not timed";
  return `${plural(passes.length, "pass")}, done in ${estimated ? "about " : ""}${seconds(last.end)}`;
}
