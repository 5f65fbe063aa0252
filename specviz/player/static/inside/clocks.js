// @ts-check
// This round's time beside plain decoding's, on one axis. A pass is drawn with a line for each of its rows.

import { el } from "../dom/elements.js";
import { millis, plural, sum } from "../model/format.js";
import { timesOf } from "../model/pass.js";

/** @import { Stretch } from "../model/pass.js" */

const ROOM_FOR_LABEL = 0.12; // as a share of the axis

/** @param {Stretch[]} stretches */
const total = (stretches) => sum(stretches, (/** @type {Stretch} */ { seconds }) => seconds);

/**
 * @param {string} kind
 * @param {string[]} names What is timed, and how much work that is.
 * @param {Stretch[]} stretches
 * @param {{ longest: number, isEstimate: boolean }} axis
 */
function clock(kind, [name, work], stretches, { longest, isEstimate }) {
  const parts = stretches.map(({ kind, seconds, numRows = 0 }) =>
    el(
      "i",
      { "data-kind": kind, style: `flex: ${1000 * seconds}; --lines: ${numRows}` },
      kind === "draft" && stretches.length > 1 && seconds > ROOM_FOR_LABEL * longest && "drafts",
    ),
  );
  const time = stretches.length ? `${isEstimate ? "about " : ""}${millis(total(stretches))}` : "not timed";
  return el(
    "div",
    { class: "clock", "data-clock": kind, style: `--share: ${total(stretches) / longest || 0}` },
    el("p", {}, el("b", {}, name), " ", el("span", {}, work)),
    el("div", {}, el("span", { class: "clock-bar" }, parts), el("b", {}, time)),
  );
}

/** @param {import("./picture.js").Scene} scene */
export function drawClocks({ pass, phase }) {
  const { round, rows } = pass;
  const isPlain = round.draft_length === 0;
  const { ours, plain } = timesOf(pass, isPlain ? 1 : phase);
  const axis = { longest: Math.max(total(ours), total(plain)), isEstimate: Boolean(round.replanned) };
  if (isPlain) return [clock("plain", ["Plain pass", "1 row"], ours, axis)];
  const numTokens = round.token_ids.length;
  const names = [
    ["Drafting", plural(rows.length - 1, "token")],
    ["This pass", plural(rows.length, "row")],
    ["This round", `${plural(numTokens, "token")}, 1 pass`],
  ][phase];
  const plainNames = phase === 2 ? ["Plain decoding", plural(numTokens, "pass")] : ["Plain pass", "1 row"];
  return [clock("ours", names, ours, axis), clock("plain", plainNames, plain, axis)];
}
