// @ts-check
// The session's states: what is on the stage, and what is being done about it.
//
//   state        the stage shows                    event                       leads to
//   resting      a run that gets no more rounds     generate                    asking
//                                                   settle, with no table       retuning
//   offering     a prompt that has not run          generate, settle            asking
//   asking       a prompt, until its first token    header                      streaming
//                                                   stop, failure               the state before
//   retuning     the run at its old length, until   header                      streaming
//                the new one begins                 stop, failure               resting, at the old length
//   streaming    a run whose rounds are arriving    end, stop, failure          resting
//                                                   settle                      retuning
//                                                   outage                      interrupted
//   interrupted  a run that an outage broke off     the connection is back      streaming
//
// From any state, `generate` leads to asking, `show` to resting and `offer` to offering.

/** @import { Wishes } from "../model/request.js" */
/** @import { Run } from "../model/run.js" */

/**
 * A request that is under way.
 * @typedef {object} Work
 * @property {AbortController} abort
 * @property {Wishes} asked Its settings.
 * @property {boolean} bringsTable Whether the run will end with a draft table, as one on a borrowed GPU does.
 */

/** @typedef {{ name: "resting", work?: undefined }} Resting */
/** @typedef {{ name: "offering", work?: undefined, linkedPrompt: string }} Offering */
/** @typedef {{ state: Resting | Offering, run: Run, beat: number, wasPlaying: boolean }} Before */
/** @typedef {{ name: "asking", work: Work, before: Before }} Asking */
/** @typedef {{ name: "retuning", work: Work, wasStreaming: boolean, wasPlaying: boolean }} Retuning */
/** @typedef {{ name: "streaming", work: Work }} Streaming */
/** @typedef {{ name: "interrupted", work?: undefined, triesLeft: number }} Interrupted */
/** @typedef {Resting | Offering | Asking | Retuning | Streaming | Interrupted} State */

/** @type {Resting} */
export const RESTING = { name: "resting" };

/**
 * @param {Wishes} asked
 * @param {boolean} bringsTable
 * @returns {Work}
 */
export const newWork = (asked, bringsTable) => ({ abort: new AbortController(), asked, bringsTable });
