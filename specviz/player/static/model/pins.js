// @ts-check
// Runs that are pinned to the speedup plot: what a pin says of its run, and how the keeper lists a set of them.

import { plural, shorten } from "./format.js";
import { measure } from "./run.js";
import { runLabel } from "./words.js";

/** @import { Run } from "./run.js" */

/**
 * @typedef {object} Pin
 * @property {string} label
 * @property {string} [prompt] Where this is absent, the label ends with it.
 * @property {{ x: number[], y: (number | null)[], mode: string }} curve The speedup after each round.
 * @property {string} tone
 * @property {string} dash
 */

const MAX_PROMPT = 80; // characters

/**
 * @param {Run} run
 * @returns {Pick<Pin, "label" | "prompt">}
 */
export function describe(run) {
  const cutShort = run.broken ? "Until it broke off" : "Until it was stopped";
  const extent = run.trace.finish_reason === "cancelled" ? `${cutShort}: ` : "";
  const label = `${extent}${runLabel(run)}${measure(run.rounds).estimated ? " · estimated" : ""}`;
  return { label, prompt: `“${shorten(run.trace.prompt, MAX_PROMPT)}”` };
}

/** @param {Pin} pin */
export const fullLabel = ({ label, prompt }) => (prompt ? `${prompt} ${label}` : label);

/**
 * A line needs two points, so a pin with only one is drawn as a dot.
 * @param {Pin} pin
 */
export function drawable(pin) {
  if (pin.curve.y.filter(Number.isFinite).length > 1) return pin;
  return { ...pin, curve: { ...pin.curve, mode: "markers", marker: { size: 9 }, cliponaxis: false } };
}

/**
 * The pins as one of the visitor's belongings.
 * @param {Pin[]} pins
 */
export function pinsBelonging(pins) {
  if (!pins.length) return null;
  const detail = pins.map(fullLabel).join("; ");
  const key = JSON.stringify(pins.map((pin) => pin.curve.y));
  return { title: plural(pins.length, "pinned run"), detail, key, data: pins };
}
