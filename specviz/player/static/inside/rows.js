// @ts-check
// The rows of a pass. Each is a token, its line of the attention mask, its way through the model, and its verdict.

import { el } from "../dom/elements.js";
import { bare } from "../model/format.js";
import { storyOf } from "./telling.js";

/** @import { Column, Geometry } from "../model/geometry.js" */
/** @import { Row } from "../model/pass.js" */
/** @import { Scene } from "./picture.js" */

const USUAL_LETTERS = 7; // tokens up to this long all have one size of type
const MAX_LABELLED = 7; // with more rows, a run of them that judge nothing is labelled once
const VERDICTS = { accepted: "accepted", rejected: "rejected", bonus: "bonus token", plain: "next token", unused: "" };
const SIGNS = { byMatch: { accepted: "=", rejected: "≠" }, byChance: { accepted: "✓", rejected: "✗" } };

/** @param {{ left: number, width: number }} column */
export const across = ({ left, width }) => `left: ${left}px; width: ${width}px;`;

/**
 * A token. The style sheet shrinks a long one to fit, and `data-inspect` is its index among the round's tokens.
 * @param {string} label
 * @param {Column} column
 * @param {Record<string, unknown>} attributes
 */
const chip = (label, column, attributes) =>
  el(
    "span",
    {
      style: `${across(column)} --fit: ${column.width / (0.5 * Math.max(label.length, USUAL_LETTERS) + 0.7)}px`,
      ...attributes,
    },
    label,
  );

/**
 * The mask has a wide cell for the whole cache, and then a `step` for each row.
 * @param {number} numRows
 * @param {Geometry} geometry
 */
function maskOf(numRows, { columns: { mask }, em }) {
  const cacheWidth = Math.min(0.2 * mask.width, 2.4 * em);
  const step = Math.min((mask.width - cacheWidth) / numRows, 2.4 * em);
  const width = cacheWidth + numRows * step;
  return { left: mask.left + (mask.width - width) / 2, width, cacheWidth, step, namesCache: cacheWidth > 2.2 * em };
}

/**
 * @param {Row} row
 * @param {ReturnType<typeof maskOf>} mask
 */
function maskLine({ sees, index }, mask) {
  const { cacheWidth, step, namesCache } = mask;
  const cells = sees.map((row) => el("i", { "data-sees": row, style: across({ left: row * step, width: step }) }));
  return el(
    "span",
    { class: "row-mask", style: `${across(mask)} --step: ${step}px` },
    el("span", { style: `width: ${cacheWidth}px` }, index === 0 && namesCache && "cache"),
    el("span", {}, cells),
  );
}

/**
 * The right-hand end of a row: the model's choice, beside the draft that it judges.
 * @param {Row} row
 * @param {Scene} scene
 */
function judgement({ index, choice, judges, verdict }, { pass: { rows, isByChance, own }, geometry: { columns } }) {
  const draft = rows[judges[0]];
  const signs = /** @type {Record<string, string>} */ (isByChance ? SIGNS.byChance : SIGNS.byMatch);
  const isOwn = own !== null && verdict !== "accepted" && verdict !== "unused";
  const others = judges.length > 1 ? `+${judges.length - 1}` : null;
  const place = draft ? columns.verdict : columns.draft;
  const repeatsItself = rows.length > MAX_LABELLED && rows[index - 1]?.verdict === "unused";
  const words = verdict === "unused" && draft && !repeatsItself ? "not judged" : VERDICTS[verdict];
  return [
    chip(choice === null ? "" : bare(choice, draft?.text), columns.choice, {
      class: "row-chip row-choice",
      "data-fate": isOwn ? "own" : null,
      "data-inspect": isOwn ? rows.length - 1 : draft && draft.index - 1,
    }),
    el("span", { class: "row-sign", style: across(columns.sign) }, signs[verdict]),
    draft &&
      chip(bare(draft.text, choice ?? draft.text), columns.draft, {
        class: "row-chip row-draft",
        "data-fate": draft.fate,
        "data-inspect": draft.index - 1,
        "data-others": others,
      }),
    el("span", { class: "row-verdict", style: `${across(place)} --fit: ${place.width / 5.6}px` }, words),
  ];
}

/** @param {Scene} scene */
export function drawRows(scene) {
  const { pass, phase, geometry } = scene;
  const { columns, bands } = geometry;
  const mask = maskOf(pass.rows.length, geometry);
  const start = mask.left + mask.width + 3;
  const lane = { left: start, width: columns.choice.left - start };
  return pass.rows.map((row) => {
    const { top, height, isNamed } = bands[row.index];
    return el(
      "button",
      {
        type: "button",
        translate: "no",
        class: isNamed ? "pass-row" : "pass-row thin",
        style: `top: ${top}px; --height: ${height}px; --order: ${row.index / pass.rows.length}`,
        tabindex: row.index ? -1 : 0,
        "aria-description": storyOf(row, pass, phase > 0),
        "data-pass-row": row.index,
        "data-kept": phase > 0 && String(row.isKept),
        "data-verdict": phase > 0 && row.verdict,
        "data-inspect": Math.max(row.index - 1, 0),
      },
      chip(bare(row.text), columns.token, { class: "row-chip row-token", "data-fate": row.fate }),
      maskLine(row, mask),
      el("span", { class: "row-lane", style: across(lane) }),
      phase > 0 ? judgement(row, scene) : el("span", { class: "row-chip row-choice", style: across(columns.choice) }),
    );
  });
}
