// @ts-check
// The KV cache as a strip of the text. It grows by the rows of the pass, and those that are not kept fall off.

import { el } from "../dom/elements.js";
import { bare, plural, shorten } from "../model/format.js";
import { size } from "./telling.js";

/** @import { Scene } from "./picture.js" */

const MAX_OLD = 40; // more than any screen has room for
const MAX_LETTERS = 14;
const MAX_PROMPT = 90;
const NEW_SHARE = 0.8; // the most of the strip that the pass's rows take
const BLANK_SHARE = 0.22; // and the most that its blank slots take
const BLANK = 0.55; // the width of a slot with no text, in ems

/** @param {string} text */
const label = (text) => shorten(bare(text), MAX_LETTERS);

/** @param {Scene} scene */
function note({ pass: { cache, rows, lastKept }, phase, shape }) {
  const [numKept, numDropped] = [lastKept.sees.length, rows.length - lastKept.sees.length];
  const each = shape?.kv_bytes_per_token ? `, ${size(shape.kv_bytes_per_token)} each` : "";
  return [
    `holds ${plural(cache.size, "token")}${each}`,
    `grows by ${plural(rows.length, "row")}, to ${cache.size + rows.length} tokens`,
    `keeps ${plural(numKept, "row")}${numDropped ? ` and drops ${numDropped}` : ""}: ${cache.size + numKept} tokens`,
  ][phase];
}

/**
 * How many of these new slots have room for their text. The rest are drawn blank.
 * @param {{ text: string }[]} slots
 * @param {import("../model/geometry.js").Geometry} geometry
 */
function numLabelled(slots, { width, em, isNarrow }) {
  const type = (isNarrow ? 1.05 : 1.5) * em;
  const blank = Math.min(BLANK, (BLANK_SHARE * width) / type / slots.length);
  let room = (NEW_SHARE * width) / type - blank * slots.length;
  const firstTooMany = slots.findIndex(({ text }) => {
    room -= 0.5 * label(text).length + 0.75 - blank;
    return room < 0;
  });
  return firstTooMany < 0 ? slots.length : firstTooMany;
}

/** @param {Scene} scene */
export function drawCache(scene) {
  const { pass, phase, prompt, geometry } = scene;
  const { cache, rows, own } = pass;
  const next = own === null ? [] : [{ text: own, fate: "own", index: null }];
  const [kept, dropped] = [true, false].map((isKept) => rows.filter((row) => row.isKept === isKept));
  const slots = phase === 2 ? [...kept, ...next, ...dropped] : rows;
  const count = numLabelled(slots, geometry);
  const added = slots.map(({ text, fate, index }, at) =>
    el("bdi", { "data-slot": index, "data-fate": fate, style: `--row: ${at}` }, at < count ? label(text) : null),
  );
  const old = cache.texts.slice(-MAX_OLD).map((text) => el("bdi", {}, label(text)));
  const asked = el("q", { dir: "auto" }, shorten(prompt, MAX_PROMPT).replace(/\s+/g, " "));
  const start = el("span", { class: "cache-prompt" }, asked, ` prompt, ${plural(cache.numPrompt, "token")}`);
  // The note on the model's own token needs the room above it, which the strip's heading takes if many rows fall off.
  const isNoted = !geometry.isNarrow && dropped.length <= (geometry.isRoomy ? 8 : 4);
  const strip = [
    el("div", { class: "cache-old" }, start, old),
    el("div", { class: isNoted ? "cache-new noted" : "cache-new" }, added),
  ];
  return { note: note(scene), strip };
}
