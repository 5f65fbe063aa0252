// @ts-check
// What a site's export says of its model, and the check of a visitor's request against it.

/** @import { Limits, ModelShape, Settings } from "../../model/types.js" */
/** @import { Job } from "../source.js" */

/**
 * site/model.py writes the manifest, and site/export.py adds `code` and `files`.
 * @typedef {object} Manifest
 * @property {string} model
 * @property {ModelShape} shape
 * @property {number} context
 * @property {number[]} kv_cache How many arrays it has, the heads in each, and their size.
 * @property {{ kv_cache: number[], vocabulary: number[], calibration: { slope: number, shift: number } }} heads
 * @property {Pick<Limits, "max_prompt_tokens" | "max_new_tokens">} limits
 * @property {Settings} defaults
 * @property {Record<string, string>} settings Those that a run heeds, each with the words that complete "must be".
 * @property {{ prompt_ids: number[], token_ids: number[] }} probe A greedy text, as Python wrote it.
 * @property {string} code The folder of the worker and its libraries.
 * @property {Record<string, import("./shards.js").Shard[]>} files
 */

/**
 * A job whose settings have been checked, and are complete.
 * @typedef {Required<Pick<Job, "prompt" | "resume" | "prefill_charged">> & { settings: Settings }} Order
 */

const LONGEST_AVERAGE_TOKEN = 16; // characters
export const MAX_DRAFT_LENGTH = 16;

/** @type {(text: string, setting?: string) => Error} A fault of the request, and not of the model or the device. */
export const refusal = (text, setting) => Object.assign(new Error(text), { name: "Refusal", setting });

/** @param {Manifest} manifest */
export const tooLong = ({ limits }) =>
  refusal(`This page takes prompts of up to ${limits.max_prompt_tokens.toLocaleString("en")} tokens; shorten it.`);

/** @type {Record<string, (value: any) => boolean>} The form's controls can give the other settings no wrong value. */
const IS_VALID = {
  max_new_tokens: (value) => Number.isInteger(value) && value >= 1,
  temperature: (value) => value >= 0 && value <= 1e6,
  top_k: (value) => Number.isInteger(value) && value >= 0,
  top_p: (value) => value > 0 && value <= 1,
  seed: (value) => Number.isInteger(value) && value >= 0 && value < 2 ** 64,
};

/**
 * Check all that can be checked before the download, and fill in the defaults.
 * @param {Job} job
 * @param {Manifest} manifest
 * @returns {Order}
 */
export function orderFor({ prompt = "", settings: wishes = {}, resume = [], prefill_charged = false }, manifest) {
  const { defaults, limits } = manifest;
  const given = Object.entries(wishes).filter(([name, value]) => value != null && name in manifest.settings);
  for (const [name, value] of given) {
    if (IS_VALID[name]?.(value) === false) throw refusal(`${name} must be ${manifest.settings[name]}.`, name);
  }
  const settings = { ...defaults, seed: Math.floor(Math.random() * 2 ** 31), ...Object.fromEntries(given) };
  const words = [prompt, settings.system, ...settings.stop].join(" ");
  if (settings.max_new_tokens > limits.max_new_tokens) {
    throw refusal(`max_new_tokens can be at most ${limits.max_new_tokens} on this page.`, "max_new_tokens");
  }
  if (settings.raw && settings.system) {
    throw refusal("A system prompt is part of the chat template, which raw leaves out; give one or the other.");
  }
  if (!String(prompt).trim()) throw refusal("The prompt is empty; type something for the model to answer.");
  if (words.length > LONGEST_AVERAGE_TOKEN * limits.max_prompt_tokens) throw tooLong(manifest);
  if (/\p{Surrogate}/u.test(words)) throw refusal("The prompt or a setting has a broken character; retype it.");
  return { prompt, settings, resume, prefill_charged };
}
