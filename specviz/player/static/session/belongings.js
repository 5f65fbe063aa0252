// @ts-check
// Which prompts and runs are the visitor's own, and how the keeper lists them.

import { measure } from "../model/run.js";
import { runLabel, samplingName } from "../model/words.js";

/** @import { Request } from "../model/request.js" */
/** @import { Run } from "../model/run.js" */
/** @import { Belonging } from "./keeper.js" */

/**
 * @param {Request} request As the form holds it.
 * @param {Request} resolved The same with its defaults spelled out, so that two ways to ask for one run are one entry.
 * @returns {Belonging}
 */
export function promptBelonging(request, resolved) {
  const detail = `your prompt and settings · ${samplingName(request.settings)}`;
  return { title: request.prompt, detail, key: JSON.stringify(resolved), data: request };
}

/**
 * @param {Run} run
 * @returns {Belonging}
 */
export function runBelonging(run) {
  const { id, source, request, rounds } = run;
  const data = { trace: run.toTrace(), source, request, own: true, id };
  const version = `${rounds.length} rounds in ${measure(rounds).seconds} s`;
  return { title: run.trace.prompt, detail: `run · ${runLabel(run)}`, key: id, version, data };
}

/**
 * Whether a run is only a step on the slider's way, which the next move may replace without a trace.
 * That is one that the visitor has not seen finish, or one that the same move would make again exactly.
 * @param {Run} run
 */
export function isPassing({ retuned, watched, rounds, table }) {
  const hasOneLength = rounds.every((round) => round.draft_length === rounds[0].draft_length);
  return retuned && (!watched || (table !== null && hasOneLength));
}
