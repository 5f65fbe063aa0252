// @ts-check
// The drafter, wired as its kind is, and the wire on which a round hands it what it needs for the next.

import { el, svg } from "../dom/elements.js";
import { quote, whole } from "../model/format.js";
import { afterLayers } from "./model.js";

/** @import { Scene } from "./picture.js" */

/**
 * `taps` is the hidden states that a drafter reads, as shares of the way through the layers. With none it reads the text.
 * @typedef {{ wiring: "chained" | "independent" | "block", taps: number[] }} Design
 * @type {Map<string | null, Design>}
 */
const DESIGNS = new Map([
  ["heads", { wiring: "chained", taps: [1 / 3, 2 / 3, 1] }],
  ["parallel", { wiring: "independent", taps: [1] }],
  ["mtp", { wiring: "chained", taps: [1] }],
  ["eagle3", { wiring: "chained", taps: [0.1, 0.5, 0.9] }],
  ["dflash", { wiring: "block", taps: [0.1, 0.3, 0.5, 0.7, 0.9] }],
  ["early-exit", { wiring: "chained", taps: [] }],
  ["model", { wiring: "chained", taps: [] }],
]);
/** @type {Design} Any other, such as lookup or a user's function, is called once and gives all its drafts. */
const ONE_CALL = { wiring: "block", taps: [] };
const SHADES = [0.9, 0.35, 0.7, 1, 0.25, 0.6, 0.85, 0.4]; // of the sketch of a vector

/** @param {Scene} scene */
const designOf = ({ drafter, pass }) => (pass.round.draft_length === 0 ? ONE_CALL : (DESIGNS.get(drafter) ?? ONE_CALL));

/**
 * What the drafter starts from, centred on the origin: a vector, or lines of text.
 * @param {Design} design
 * @param {number} width
 * @param {number} height
 */
function source({ taps }, width, height) {
  const [x, y, step] = [-width / 2, -height / 2, width / SHADES.length];
  const parts = taps.length
    ? SHADES.map((opacity, at) => svg("rect", { x: x + at * step, y, width: 0.86 * step, height, rx: 1.5, opacity }))
    : [1, 0.85, 0.5].map((share, at) =>
        svg("rect", { x, y: y + 0.4 * at * height, width: share * width, height: 0.2 * height, rx: 1.5 }),
      );
  return svg("g", { class: "drafter-source" }, parts);
}

/** @param {Scene} scene */
function boxOf({ geometry: { columns, em, isNarrow } }) {
  const left = columns.drafter.left + (isNarrow ? 0.35 : 0.9) * em;
  const width = columns.drafter.right - left;
  return { left, width, middle: left + width / 2, sourceWidth: 0.72 * width };
}

/**
 * One step for each draft. A chained step hears from its parent's, and any other from the source.
 * @param {Scene} scene
 */
function steps(scene) {
  const { pass, geometry } = scene;
  const [{ bands, columns, em }, { wiring }, box] = [geometry, designOf(scene), boxOf(scene)];
  const deepest = Math.max(...pass.rows.map((row) => row.depth));
  /** @param {number} depth */
  const x = (depth) => {
    if (wiring === "block" || (wiring === "chained" && !pass.isTree)) return box.middle;
    return box.left + box.width * (0.2 + 0.62 * (wiring === "chained" ? depth / deepest : Math.min(depth, 1)));
  };
  const drawn = pass.rows.slice(1).map(({ index, parent, depth }) => {
    const from = pass.rows[wiring === "chained" ? parent : 0];
    const { middle: y, height } = bands[index];
    const [radius, bend] = [Math.min(0.27 * height, 0.13 * box.width), Math.min(x(depth) - x(from.depth), height)];
    const wire = `M${x(from.depth)} ${bands[from.index].middle}V${y - bend}q0 ${bend} ${bend} ${bend}H${x(depth)}`;
    return svg(
      "g",
      { class: "drafter-step", style: `--order: ${wiring === "chained" ? index / bands.length : 0}` },
      wiring !== "block" && svg("path", { d: wire }),
      svg("path", { class: "drafter-out", d: `M${x(depth)} ${y}H${columns.token.left}` }),
      wiring !== "block" && svg("circle", { cx: x(depth), cy: y, r: radius }),
    );
  });
  if (wiring !== "block" || !drawn.length) return drawn.reverse(); // so that a step covers the wires that leave it
  const [top, { top: lastTop, height }] = [bands[1].top + 0.1 * bands[1].height, bands[bands.length - 1]];
  const width = Math.min(0.4 * box.width, 2.4 * em);
  const block = svg(
    "g",
    { class: "drafter-step", style: "--order: 0" },
    svg("path", { d: `M${box.middle} ${bands[0].middle}V${top}` }),
    svg("rect", { x: box.middle - width / 2, y: top, width, height: lastTop + 0.9 * height - top, rx: width / 4 }),
  );
  return [...drawn, block];
}

/** @param {Scene} scene */
export function drawDrafter(scene) {
  const { top, bottom, em, bands } = scene.geometry;
  const [box, design] = [boxOf(scene), designOf(scene)];
  const frame = { x: box.left, y: top - 0.3 * em, width: box.width, height: bottom - top + 0.6 * em };
  const body = svg("rect", { class: "drafter-body", ...frame, rx: Math.min(0.7 * em, box.width / 4) });
  if (scene.pass.round.draft_length === 0) return svg("g", { class: "drafter idle" }, body);
  const height = Math.min(0.6 * bands[0].height, 1.4 * em);
  const { sourceWidth: width } = box;
  const start = svg(
    "g",
    { transform: `translate(${box.middle} ${bands[0].middle})` },
    svg("rect", { class: "drafter-body", x: -width / 2, y: -height / 2, width, height, "stroke-opacity": 0 }),
    source(design, width, height),
  );
  return svg("g", { class: "drafter", "data-wiring": design.wiring }, body, steps(scene), start);
}

/** @param {Scene} scene */
export function drawDraftingNote(scene) {
  const [{ wiring, taps }, { floor, isNarrow }] = [designOf(scene), scene.geometry];
  if (scene.pass.rows.length === 1) return null;
  const from = ["the text", "the last pass’s hidden state"][taps.length] ?? "the last pass’s hidden states";
  const how = { chained: "each guess feeds the next", independent: "no guess knows the others", block: "all at once" };
  const words = isNarrow ? `drafts from ${from}` : `drafts from ${from}: ${how[wiring]}`;
  return el("p", { class: "pass-note", style: `top: ${floor}px` }, words);
}

/** @param {Scene} scene */
function handOverWords(scene) {
  const { pass, shape, geometry } = scene;
  const { taps } = designOf(scene);
  if (pass.round.draft_length === 0) return `${quote(pass.own)} goes back in, for the next pass`;
  if (!taps.length) return "the new text starts the next draft";
  const [state, starts] = taps.length > 1 ? ["hidden states", "start"] : ["hidden state", "starts"];
  if (geometry.isNarrow) return `the ${state}, for the next draft`;
  const numbers = shape ? `, ${whole(shape.width)} numbers${taps.length > 1 ? " each" : ""},` : "";
  return `the ${state} of ${quote(pass.lastKept.text)}${numbers} ${starts} the next draft`;
}

/**
 * The wire from the last kept row, back under the rows, to where the next round starts.
 * @param {Scene} scene
 * @returns {{ wire: SVGElement, label: HTMLElement }}
 */
export function drawHandOver(scene) {
  const { pass, geometry } = scene;
  const { columns, bands, floor, em } = geometry;
  const [design, box, isPlain] = [designOf(scene), boxOf(scene), pass.round.draft_length === 0];
  const [y, bend] = [bands[pass.lastKept.index].middle, 0.45 * em];
  const afterChoice = (columns.model.right + columns.choice.left) / 2;
  const starts = design.taps.length ? design.taps.map((share) => afterLayers(scene, share)) : [afterChoice];
  const [left, end] = isPlain ? [box.middle, columns.token.left] : [1, box.middle - box.sourceWidth / 2];
  /** @param {number} x */
  const down = (x) => `M${x} ${y}V${floor - bend}q0 ${bend} ${-bend} ${bend}`;
  const back = `H${left + bend}q${-bend} 0 ${-bend} ${-bend}V${bands[0].middle + bend}q0 ${-bend} ${bend} ${-bend}H${end}`;
  const way = down(starts[starts.length - 1]) + back;
  const wire = svg(
    "g",
    { class: isPlain ? "hand-over plain-loop" : "hand-over" },
    [...starts.slice(0, -1).map(down), way].map((d) => svg("path", { d, pathLength: 1 })),
    starts.map((cx) => svg("circle", { class: "tap", cx, cy: y, r: (geometry.isNarrow ? 0.26 : 0.36) * em })),
    svg("polygon", { points: "-8,-5 0,0 -8,5", transform: `translate(${end} ${bands[0].middle})` }),
    svg("circle", { class: "traveller", r: 0.42 * em, style: `offset-path: path("${way}")` }),
  );
  const style = `top: ${floor}px; left: ${left + 1.2 * em}px`;
  return {
    wire,
    label: el("p", { class: `pass-note${isPlain ? " plain-loop" : ""}`, style }, handOverWords(scene)),
  };
}
