// @ts-check
// A request is what the form holds, and what a link carries: all that it takes to make a run.

/** @import { Settings, Trace } from "./types.js" */

/**
 * A value that is null is left to whatever makes the rounds.
 * @typedef {{ [Name in keyof Settings]?: Settings[Name] | null }} Wishes
 * @typedef {{ model?: string | null, prompt: string, settings: Wishes }} Request
 * @typedef {Settings["draft_length"]} Length
 */

/**
 * A request as one value for each field of the form.
 * @param {Request} request
 * @returns {Record<string, unknown>}
 */
export const valuesOf = ({ model, settings }) => ({ ...settings, model });

/**
 * @param {string} prompt
 * @param {Wishes & { model?: string | null }} values
 * @returns {Request}
 */
export const requestFrom = (prompt, { model, ...settings }) => ({ model, prompt, settings });

/**
 * The request of a trace. That it had no tree may have been its hardware's choice, so that is left to this one's.
 * @param {Trace} trace
 * @returns {Request}
 */
export const requestOf = ({ model, prompt, settings }) => ({
  model,
  prompt,
  settings: { ...settings, tree: settings.tree || null },
});

/**
 * @param {Request} a
 * @param {Request} b
 */
export function differs(a, b) {
  const [first, second] = [valuesOf(a), valuesOf(b)];
  const isUnlike = (/** @type {string} */ name) => JSON.stringify(first[name]) !== JSON.stringify(second[name]);
  return a.prompt !== b.prompt || Object.keys({ ...first, ...second }).some(isUnlike);
}
