// @ts-check
// The target model: a pane for each layer and a block for the lm_head, under a bar that gives their size in memory.

import { el, svg } from "../dom/elements.js";
import { plural } from "../model/format.js";
import { slabsOf } from "../model/geometry.js";
import { across } from "./rows.js";
import { size } from "./telling.js";

/** @import { Scene } from "./picture.js" */

/**
 * The slabs are seen at a slant, so each takes `depth` more of the width than its face does.
 * @param {import("../model/geometry.js").Geometry} geometry
 */
function projection({ columns: { model }, em }) {
  const depth = Math.min(0.07 * model.width, 1.25 * em);
  return { depth, x: (/** @type {number} */ share) => model.left + share * (model.width - depth) };
}

/**
 * Where a row is once it has passed this share of the layers.
 * @param {Scene} scene
 * @param {number} share
 */
export function afterLayers({ geometry, shape }, share) {
  const { depth, x } = projection(geometry);
  return x(share * slabsOf(shape).lmHead.start) + depth / 3;
}

/** @param {Pick<Scene, "geometry" | "shape">} scene */
export function drawSlabs({ geometry, shape }) {
  const { depth, x } = projection(geometry);
  const [rise, { layers, lmHead }] = [0.7 * depth, slabsOf(shape)];
  const [top, bottom] = [geometry.top + 0.15 * geometry.em, geometry.bottom + 0.3 * geometry.em];
  /** @param {number} left */
  const pane = (left) => `M${left} ${top}l${depth} ${-rise}V${bottom - rise}L${left} ${bottom}z`;
  /** @type {(at: number, ...outlines: string[]) => SVGElement} */
  const slab = (at, ...outlines) =>
    svg("g", { class: "slab", style: `--at: ${at}` }, ...outlines.map((d) => svg("path", { d })));
  const [left, right] = [Math.min(x(lmHead.start) + 0.6 * depth, x(1)), x(1)];
  const block = [
    `M${left} ${top}H${right}V${bottom}H${left}z`,
    `M${left} ${top}l${depth} ${-rise}H${right + depth}L${right} ${top}z`,
    pane(right),
  ];
  const slabs = [...layers.map(({ start }) => slab(start, pane(x(start)))), slab(lmHead.start, ...block)];
  return svg("g", { class: shape ? "slabs" : "slabs sketched" }, slabs);
}

/** @param {Pick<Scene, "geometry" | "shape">} scene */
export function drawWeights({ geometry, shape }) {
  const { columns, isNarrow, isRoomy } = geometry;
  const { depth } = projection(geometry);
  const style = across({ left: columns.model.left + depth, width: columns.model.width - depth });
  if (isNarrow) return null;
  if (!shape) return el("p", { class: "weights", style }, el("span", {}, "layers not to scale"));
  const layers = `${plural(shape.num_layers, "layer")} of ${size(shape.layer_bytes)}`;
  return el(
    "p",
    { class: "weights", style },
    el("span", {}, layers),
    el("span", {}, isRoomy ? `lm_head ${size(shape.lm_head_bytes)}` : "lm_head"),
  );
}

/** @param {Scene} scene */
export function drawReadingNote({ pass: { rows }, geometry: { columns, floor } }) {
  const words =
    rows.length > 1 ? `all ${rows.length} rows share one read from memory` : "a whole read from memory, for one row";
  const style = `top: ${floor}px; left: ${columns.model.left + columns.model.width / 2}px`;
  return el("p", { class: "pass-note reading-note", style }, words);
}
