// @ts-check
// Where the parts of the picture of a pass stand, in pixels. Tokens go from left to right, and each has a row.

import { sum } from "./format.js";
import { bytesRead } from "./pass.js";

/** @typedef {"drafter" | "token" | "mask" | "model" | "choice" | "sign" | "draft" | "verdict"} ColumnName */
/** @typedef {{ left: number, width: number, right: number }} Column */
/** @typedef {{ top: number, height: number, middle: number, isNamed: boolean }} Band */

/**
 * @typedef {object} Geometry
 * @property {number} width
 * @property {number} height
 * @property {number} em
 * @property {boolean} isNarrow Whether it is as narrow as a phone.
 * @property {boolean} isRoomy Whether headings have room for all their words.
 * @property {Record<ColumnName, Column>} columns
 * @property {number} top Of the room for rows. The headings and the weights' sizes are above it.
 * @property {number} bottom Of that room.
 * @property {number} floor The line under it, for a note and for the wire to the next round.
 * @property {Band[]} bands One for each row.
 */

/** Each column's share of the width, and the share of the gap after it. */
const SHARES = {
  drafter: { wide: [9.5, 1.6], narrow: [8.5, 1.5] },
  token: { wide: [11, 1.4], narrow: [18, 1.2] },
  mask: { wide: [14.5, 1.6], narrow: [13, 1.2] },
  model: { wide: [27, 1.8], narrow: [15.5, 1.2] },
  choice: { wide: [10.5, 0], narrow: [18, 0] },
  sign: { wide: [3, 0], narrow: [4.5, 0] },
  draft: { wide: [10.5, 0.9], narrow: [18, 0] },
  verdict: { wide: [8, 0], narrow: [0, 0] },
};
// In ems.
const NARROW = 44;
const ROOMY = 72;
const ROW = { tallest: 4.6, legible: 0.95, named: 1.7 };

const ROOM_TO_NAME = 0.75; // the most of a crowded picture that its named rows take
const SKETCHED_LAYERS = 12; // for a trace that does not hold the model's shape
const MAX_SLABS = 128;

/**
 * @param {number} width
 * @param {"wide" | "narrow"} kind
 */
function columnsOf(width, kind) {
  const unit = width / sum(Object.values(SHARES).flatMap((each) => each[kind]));
  let next = 0;
  const columns = Object.entries(SHARES).map(([name, shares]) => {
    const [[share, gap], left] = [shares[kind], next];
    next += (share + gap) * unit;
    return [name, { left, width: share * unit, right: left + share * unit }];
  });
  return /** @type {Record<ColumnName, Column>} */ (Object.fromEntries(columns));
}

/**
 * Rows share the room equally. If then none could be read, those that are `named` take more, and the rest are thin.
 * @param {number} numRows
 * @param {number[]} named
 * @param {{ top: number, bottom: number, em: number }} room
 * @returns {Band[]}
 */
function bandsOf(numRows, named, { top, bottom, em }) {
  const room = bottom - top;
  const even = Math.min(room / numRows, ROW.tallest * em);
  const isCrowded = even < ROW.legible * em;
  const roomToName = ROOM_TO_NAME * room;
  const tall = new Set(isCrowded ? named.slice(0, Math.floor(roomToName / (ROW.legible * em))) : []);
  const tallHeight = Math.min(ROW.named * em, roomToName / tall.size);
  const height = isCrowded ? (room - tall.size * tallHeight) / (numRows - tall.size) : even;
  let next = isCrowded ? top : top + (room - numRows * even) / 2;
  return Array.from({ length: numRows }, (_, row) => {
    const [size, start] = [tall.has(row) ? tallHeight : height, next];
    next += size;
    return { top: start, height: size, middle: start + size / 2, isNamed: !isCrowded || tall.has(row) };
  });
}

/**
 * @param {{ width: number, height: number, em: number }} frame
 * @param {number} numRows
 * @param {number[]} named The rows that must be legible, even in a crowd.
 * @returns {Geometry}
 */
export function layOut({ width, height, em }, numRows, named) {
  const [isNarrow, isRoomy] = [width < NARROW * em, width >= ROOMY * em];
  const [top, bottom] = [(isNarrow ? 2.9 : 4) * em, height - 1.9 * em];
  const columns = columnsOf(width, isNarrow ? "narrow" : "wide");
  const bands = bandsOf(numRows, named, { top, bottom, em });
  return { width, height, em, isNarrow, isRoomy, columns, top, bottom, floor: bottom + 1.15 * em, bands };
}

/**
 * The model's layers and then its lm_head, as shares of its width. Each is as wide as its weights are large.
 * @param {import("./types.js").ModelShape | null | undefined} shape
 * @returns {{ layers: { start: number, size: number }[], lmHead: { start: number, size: number } }}
 */
export function slabsOf(shape) {
  const count = Math.min(shape?.num_layers ?? SKETCHED_LAYERS, MAX_SLABS);
  const lmHead = shape && bytesRead(shape) ? shape.lm_head_bytes / bytesRead(shape) : 1 / (count + 1);
  const size = (1 - lmHead) / count;
  return {
    layers: Array.from({ length: count }, (_, layer) => ({ start: layer * size, size })),
    lmHead: { start: 1 - lmHead, size: lmHead },
  };
}
