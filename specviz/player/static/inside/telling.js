// @ts-check
// The picture's words: sizes, and what a row sees and chooses.

import { plural, quote } from "../model/format.js";

/** @import { Pass, Row } from "../model/pass.js" */

const MAX_QUOTED = 3;

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(Math.max(Math.floor(Math.log10(bytes) / 3), 0), 4);
  const value = bytes / 1000 ** power;
  return `${value.toFixed(value < 10 && power ? 1 : 0)}\u00a0${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @param {Row[]} rows */
const listed = (rows) =>
  rows.length > MAX_QUOTED ? plural(rows.length, "earlier row") : rows.map((row) => quote(row.text)).join(", ");

/**
 * @param {Row} row
 * @param {Pass} pass
 */
function outcome({ choice, judges, verdict }, { rows, isByChance }) {
  if (choice === null) return "Its choice is not needed.";
  const drafts = judges.length > MAX_QUOTED ? `all ${judges.length} drafts` : listed(judges.map((row) => rows[row]));
  const chosen = quote(choice, rows[judges[0]]?.text);
  return {
    accepted: isByChance ? `The draw keeps the draft ${chosen}.` : `It chooses ${chosen}, as drafted.`,
    rejected: isByChance
      ? `The draw drops ${drafts}, for ${chosen}.`
      : `It chooses ${chosen}, which rejects ${drafts}.`,
    bonus: `It chooses ${chosen}, the bonus token.`,
    plain: `It chooses ${chosen}.`,
    unused: `It chooses ${chosen}, for a text that never comes.`,
  }[verdict];
}

/**
 * What a row sees, and once the pass `hasRun`, what it chose.
 * @param {Row} row
 * @param {Pass} pass
 * @param {boolean} hasRun
 */
export function storyOf(row, pass, hasRun) {
  const before = row.sees.slice(0, -1).map((index) => pass.rows[index]);
  const seen = [plural(pass.cache.size, "cached token"), listed(before)].filter(Boolean).join(", ");
  return `${quote(row.text)} sees ${seen} and itself.${hasRun ? ` ${outcome(row, pass)}` : ""}`;
}
