// @ts-check
// What a move of the slider does. The session acts on this and the slider's hint tells of it, so the two cannot disagree.

import { draftingName } from "../model/words.js";
import { canResume, modelOf } from "./repeating.js";

/** @import { Engine } from "../sources/engine.js" */
/** @import { Player } from "./player.js" */
/** @import { Session } from "./session.js" */
/** @import { State } from "./states.js" */

/**
 * replan    The page makes the rest of the rounds from the run's draft table.
 * wait      The same, once the table that is on its way has come.
 * resume    The engine goes on from the round on screen.
 * restart   The engine makes the run again from its start.
 * start     The engine runs the prompt that is waiting on the stage.
 * choose    The length is only noted, for the next Generate.
 * nothing   There is no table and no engine.
 * @typedef {"replan" | "wait" | "resume" | "restart" | "start" | "choose" | "nothing"} Effect
 */

/** @param {Player} player */
const hasMore = ({ run, committed, finished }) =>
  !finished && (committed < run.rounds.length || run.trace.finish_reason === "cancelled");

/**
 * @param {State} state
 * @param {Player} player
 * @param {Engine} [engine]
 * @returns {Effect}
 */
export function effectOfMove(state, player, engine) {
  const { run } = player;
  if (state.work?.bringsTable) return "wait";
  if (run.table) return "replan";
  if (!engine) return "nothing";
  if (state.name === "asking") return "start";
  if (state.name === "offering") return run.request.prompt === state.linkedPrompt ? "start" : "choose";
  if (modelOf(run, engine) === undefined) return "choose";
  return canResume(run, engine) && hasMore(player) ? "resume" : "restart";
}

/**
 * @param {Effect} effect
 * @param {Session} session
 * @param {Player} player
 * @param {boolean} treeIsResting Whether there would be a tree, were the length Auto.
 */
export function noteOnMove(effect, { state, length }, player, treeIsResting) {
  const { trace, started } = player.run;
  const { draft_length: staged, rule, temperature } = trace.settings;
  if (effect === "replan") return `Estimated from times measured on ${trace.hardware}.`;
  if (effect === "nothing") return "This run was not recorded at every length, so it cannot be tuned here.";
  if (effect === "wait") return "The drafts at every length come with the end of this run, and a move waits for them.";
  if (started && effect === "choose") return "This run cannot be tuned here. The length is for your next one.";
  if (length.value !== (state.work?.asked.draft_length ?? staged) && !length.isHeld) {
    return `This length is for your next run. The one on the stage has ${draftingName(trace.settings)}.`;
  }
  if (treeIsResting) return "A fixed length is a chain. Auto brings the tree back.";
  if (!started) return "How many tokens to guess in each round.";

  const again = hasMore(player)
    ? "Move it, and the model runs this prompt again."
    : "A finished run starts again when you move it.";
  const note = effect === "resume" ? "Move it, and the model goes on from the round on screen." : again;
  return temperature && rule === "rejection" ? `${note} Under the rejection rule, the text will change.` : note;
}
