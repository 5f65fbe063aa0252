// @ts-check
// What a source of rounds must be. The server is one, and a model in the browser is another.
// The session and the views know a source only by this description, through `engine.js`.

/** @import { Observable } from "../model/observable.js" */
/** @import { Wishes } from "../model/request.js" */
/** @import { Kind, Limits, Message } from "../model/types.js" */

/**
 * What a source can do. The page shows no control for anything else.
 * @typedef {object} Offer
 * @property {string[]} models
 * @property {Kind[]} kinds The kinds of job that it takes. "prepare" and "run" are always among them.
 * @property {string[]} [settings] The names of the settings that it heeds. Absent if it heeds all.
 * @property {Pick<Limits, "max_prompt_tokens" | "max_new_tokens"> & Partial<Limits>} limits
 */

/**
 * One piece of work, as `Request` in serving/messages.py describes it. Only "prepare" has no prompt and settings.
 * @typedef {object} Job
 * @property {Kind} kind
 * @property {string | null} [model] Null for the source's default.
 * @property {string | Record<string, any>[]} [prompt]
 * @property {Wishes} [settings] A setting that is not offered is null or has its default.
 * @property {number[]} [resume] The new tokens to go on from.
 * @property {boolean} [prefill_charged] Whether one of their rounds was charged for the drafter's prefill.
 * @property {boolean} [ask_first] Whether to answer with the size of a download, and not begin it.
 */

/**
 * `work` yields a job's messages. It throws a failure, with the `setting` at fault if there is one, and an
 * AbortError once `signal` is aborted. A source dispatches "change" when its `connection` changes, and "unload"
 * when a model that was ready is so no longer.
 * @typedef {Observable & {
 *   offer: Offer,
 *   connection: "ok" | "silent" | "lost",
 *   work(job: Job, signal?: AbortSignal): AsyncIterable<Message>,
 * }} Source
 */

export const UNREACHABLE = "The server cannot be reached; check the connection and try again.";

/** A failure of the connection and not of the job, which can go on when the connection is back. */
export class Outage extends Error {
  constructor() {
    super(UNREACHABLE);
  }
}
