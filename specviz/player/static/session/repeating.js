// @ts-check
// Having the engine make a run again, or go on with it. The request comes from the run's own trace, never from the form.

import { prefillCharged } from "../model/run.js";

/** @import { Wishes } from "../model/request.js" */
/** @import { Run } from "../model/run.js" */
/** @import { Message, Trace } from "../model/types.js" */
/** @import { Engine } from "../sources/engine.js" */

/**
 * The engine's name for the run's model: null for its default, and undefined if it is not to be had here.
 * @param {Run} run
 * @param {Engine} engine
 */
export function modelOf({ trace, source, request }, engine) {
  if (source === "waiting") return request.model ?? null;
  const isOffered = engine.offers(trace.model);
  if (source === "live") return isOffered ? trace.model : (request.model ?? null);
  const takesRule = trace.settings.rule === "coupled" || (engine.offer.settings?.includes("rule") ?? true);
  const canRepeat = takesRule && !engine.download(trace.model) && Number.isSafeInteger(trace.settings.seed);
  return isOffered && canRepeat ? trace.model : undefined;
}

/**
 * One speedup cannot span two machines, nor a borrowed GPU and the CPU.
 * @param {Run} run
 * @param {Engine} engine
 */
export const canResume = (run, engine) =>
  run.source === "live" && engine.about(modelOf(run, engine))?.hardware === run.trace.hardware;

/**
 * The messages of the run with some settings changed. Where it can, the engine goes on after the first `numKept` rounds.
 * @param {Run} run
 * @param {Engine} engine
 * @param {{ changes: Wishes, numKept: number, signal?: AbortSignal }} how
 * @returns {AsyncIterable<Message>}
 */
export function repeat(run, engine, { changes, numKept, signal }) {
  const { messages, prompt, settings } = run.trace;
  const request = {
    model: modelOf(run, engine),
    prompt: messages ?? prompt,
    settings: { ...settings, tunable: false, ...changes },
    resume: canResume(run, engine) ? run.tokenIds(numKept) : [],
    prefill_charged: prefillCharged(run.rounds.slice(0, numKept)),
  };
  return engine.rework(request, signal);
}

/**
 * The run as a trace, with a draft table if it has one or the engine will make one. Otherwise, `obstacle` says why not.
 * @param {Run} run
 * @param {Engine} engine
 * @returns {Promise<{ trace: Trace, obstacle?: string }>}
 */
export async function withTable(run, engine) {
  const trace = run.toTrace();
  const { rule, temperature, max_new_tokens: budget } = trace.settings;
  if (trace.draft_table) return { trace };
  if (!run.rounds.length) return { trace, obstacle: "the run has no rounds" };
  if (temperature && rule === "rejection")
    return { trace, obstacle: "under the rejection rule drafts decide the text" };
  if (!canResume(run, engine)) return { trace, obstacle: "the run was timed elsewhere, and not at every length" };

  const isCut = trace.finish_reason === "cancelled";
  const changes = { tunable: true, max_new_tokens: isCut ? trace.token_ids.length : budget };
  let table;
  try {
    for await (const message of repeat(run, engine, { changes, numKept: run.rounds.length })) {
      if (message.type === "header") table = message.trace.draft_table;
    }
  } catch (error) {
    if (/** @type {{ setting?: string }} */ (error).setting !== "tunable") throw error;
  }
  if (!table) return { trace, obstacle: `in ${trace.dtype} another draft length might write another text` };
  return { trace: { ...trace, draft_table: table, settings: { ...trace.settings, tunable: true } } };
}
