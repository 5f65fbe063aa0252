// @ts-check
// The picture of one pass, put together: the KV cache above, the rows on their way through the model, the clocks below.
// Each beat is drawn whole, as it ends. The style sheets animate it from the beat before.

import { el, prefersStillness, ref, svg } from "../dom/elements.js";
import { plural } from "../model/format.js";
import { layOut } from "../model/geometry.js";
import { bytesRead, mainLine } from "../model/pass.js";
import { drafter as describe } from "../model/words.js";
import { drawCache } from "./cache.js";
import { drawClocks } from "./clocks.js";
import { drawDrafter, drawDraftingNote, drawHandOver } from "./drafter.js";
import { drawReadingNote, drawSlabs, drawWeights } from "./model.js";
import { across, drawRows } from "./rows.js";
import { size } from "./telling.js";

/** @import { Pass } from "../model/pass.js" */

/**
 * All that a drawing depends on.
 * @typedef {object} Scene
 * @property {Pass} pass
 * @property {number} phase 0 draft, 1 verify, 2 keep.
 * @property {import("../model/types.js").ModelShape | null | undefined} shape An older trace has none.
 * @property {string | null} drafter
 * @property {string} prompt
 * @property {import("../model/geometry.js").Geometry} geometry
 */

const BEATS = ["draft", "verify", "keep"];

/** @param {Scene} scene */
function headings({ pass, phase, shape, drafter, geometry: { columns, isNarrow, isRoomy } }) {
  const [rows, hasDrafts] = [plural(pass.rows.length, "row"), pass.rows.length > 1];
  const weights = shape ? size(bytesRead(shape)) : "all weights";
  const kind = pass.round.draft_length === 0 ? "none" : describe(drafter).label.replace(/^the model’s /, "");
  /** @type {(column: keyof typeof columns, beats: number[], long: string[], short: string[]) => HTMLElement} */
  const heading = (column, beats, long, short) => {
    const [name, note] = isRoomy ? long : short;
    const atWork = beats.includes(phase) ? " at-work" : "";
    return el(
      "p",
      { class: `pass-heading${atWork}`, style: across(columns[column]) },
      el("b", {}, name),
      el("span", {}, note),
    );
  };
  return [
    heading("drafter", [0], ["Drafter", kind], isNarrow ? [] : ["Drafter", kind]),
    heading("token", [0], [`${rows} in`, hasDrafts ? "last token + drafts" : "the last token"], [`${rows} in`]),
    heading("mask", [1], ["Attention mask", "what each row may see"], ["Mask"]),
    heading(
      "model",
      [1],
      [`Target model: ${weights}, read once`],
      isNarrow ? ["Model", shape ? weights : ""] : [`Target model: ${weights}`],
    ),
    heading("choice", [1, 2], ["Its choice", "for the next token"], ["Choice"]),
    hasDrafts &&
      heading("draft", [1, 2], ["The draft", pass.isTree ? "+ others for that place" : "for that place"], ["Draft"]),
  ];
}

/** @param {Scene} scene */
function provenance({ pass, shape }) {
  const times = pass.round.replanned ? "Times are estimates for this length." : "Times are measured.";
  const own = shape ? "Tokens, mask and sizes are this run’s" : "This trace has no sizes";
  return [el("b", {}, times), ` ${own}; the shapes are a sketch.`];
}

/** @param {HTMLElement} node */
const frameOf = (node) => ({
  width: node.clientWidth,
  height: node.clientHeight,
  em: Number.parseFloat(getComputedStyle(node).fontSize),
});

/**
 * Make a change to the strip, and slide its slots from where they were.
 * @param {HTMLElement} strip
 * @param {() => void} change
 */
function slidingSlots(strip, change) {
  const slots = () => /** @type {HTMLElement[]} */ ([...strip.querySelectorAll("[data-slot]")]);
  const before = new Map(slots().map((slot) => [slot.dataset.slot, slot.offsetLeft]));
  change();
  for (const slot of slots()) {
    const moved = (before.get(slot.dataset.slot) ?? slot.offsetLeft) - slot.offsetLeft;
    if (moved) slot.animate({ left: [`${moved}px`, "0px"] }, { duration: 450, easing: "ease-in-out" });
  }
}

/**
 * @param {Pass} pass
 * @param {number} phase
 * @param {import("../model/types.js").Trace} trace
 * @param {number} seconds How long the beat's motion takes. With 0 there is none.
 */
export function drawPass(pass, phase, trace, seconds) {
  const [picture, machine, strip] = ["pass", "machine", "cacheStrip"].map(ref);
  const followsVerify = picture.dataset.phase === "verify" && phase === 2;
  picture.dataset.phase = BEATS[phase];
  picture.classList.toggle("still", !seconds);
  picture.style.setProperty("--beat", `${seconds}s`);
  picture.style.setProperty("--rows", pass.rows.length);

  const geometry = layOut(frameOf(machine), pass.rows.length, mainLine(pass, phase === 2));
  const drafter = pass.round.drafter ?? trace.settings.drafter;
  const scene = { pass, phase, shape: trace.model_shape, drafter, prompt: trace.prompt, geometry };
  picture.classList.toggle("narrow", geometry.isNarrow);

  const handOver = phase === 2 && pass.own !== null ? drawHandOver(scene) : null;
  const layers = [
    svg("svg", { "aria-hidden": "true" }, drawDrafter(scene), drawSlabs(scene)),
    ...headings(scene),
    drawWeights(scene),
    ...drawRows(scene),
    handOver && svg("svg", { "aria-hidden": "true" }, handOver.wire),
    [drawDraftingNote, drawReadingNote][phase]?.(scene) ?? handOver?.label,
  ];
  machine.replaceChildren(...layers.filter(Boolean));

  const cache = drawCache(scene);
  const fill = () => strip.replaceChildren(...cache.strip);
  if (followsVerify && seconds && !prefersStillness()) slidingSlots(strip, fill);
  else fill();
  ref("cacheNote").textContent = cache.note;
  ref("clocks").replaceChildren(...drawClocks(scene));
  ref("provenance").replaceChildren(...provenance(scene));
}

/**
 * Before the first round, and in a run that has none, there is only the model at rest.
 * @param {import("../model/types.js").Trace} trace
 */
export function drawNoPass({ model_shape: shape }) {
  ref("pass").dataset.phase = "none";
  const model = { shape, geometry: layOut(frameOf(ref("machine")), 0, []) };
  ref("machine").replaceChildren(svg("svg", { "aria-hidden": "true" }, drawSlabs(model)), drawWeights(model) ?? "");
}
