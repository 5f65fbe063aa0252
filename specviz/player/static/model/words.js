// How the page speaks of a run. Every view takes its wording from here, so no two can disagree.

import { modelName, plural, times } from "./format.js";
import { measure } from "./run.js";

let drafters = {};

/** `described` is {name: {label, explanation, trained}}, from Python. */
export function learnDrafters(described) {
  drafters = described;
}

/** A drafter that nobody described, such as a user's own function, goes by its name. */
export const drafter = (name) => (Object.hasOwn(drafters, name) ? drafters[name] : { label: name, explanation: "" });

export function modelCaveat(id) {
  if (id === "specviz-bytes") return "a tiny model that does not chat, but continues Python a byte at a time";
  return /SmolLM2-(135|360)M/.test(id) ? "a tiny model that often talks nonsense" : "";
}

/** How a round was told to draft. */
export function draftingName({ draft_length: length, tree }) {
  if (tree) return "tree";
  return { auto: "auto", 0: "plain decoding" }[length] ?? `length ${length}`;
}

export const roundDrafting = (round, { settings }) =>
  draftingName({
    draft_length: round.draft_length,
    tree: round.tree ?? (settings.tree && round.draft_length === "auto"),
  });

/** @param {import("./request.js").Wishes} settings */
export const samplingName = ({ temperature }) => (temperature ? `temperature ${temperature}` : "greedy");

/** The other settings that shape the text, where they are in force. */
export function samplingDetails({ temperature, top_k: topK, top_p: topP, repetition_penalty: penalty, rule }) {
  const sampled = [topK && `top-k ${topK}`, topP && topP < 1 && `top-p ${topP}`, `${rule} rule`];
  return [...(temperature ? sampled : []), penalty && penalty !== 1 && `repetition penalty ${penalty}`].filter(Boolean);
}

/** Where a copied draft came from. An old trace knows only its position. */
export function sourceName({ origin, position }, { prompt_token_ids: prompt }) {
  const names = { template: "the chat template’s own words", prompt: "the prompt", answer: "earlier in the answer" };
  return names[origin] ?? (position < prompt.length ? "the prompt or its chat template" : names.answer);
}

export const deviceName = ({ device }) => (["cpu", "wasm"].includes(device) ? "CPU" : "GPU");

/** A speedup, as `measure` gives it. One that was worked out and not timed never looks like a measurement. */
export const speedupName = ({ speedup, estimated }) =>
  estimated && Number.isFinite(speedup) ? `about ${speedup.toFixed(1)}×` : times(speedup);

/** Who drafted, in words that hold for the whole run, whose length may have changed on the way. */
function draftingOf({ trace, rounds, streaming }) {
  const stretches = rounds.map((round) => roundDrafting(round, trace));
  if (streaming || !rounds.length) stretches.push(draftingName(trace.settings));
  const share = (name) => stretches.filter((each) => each === name).length / stretches.length;
  const [plain, tree] = [share("plain decoding"), share("tree")];
  if (plain === 1) return ["no drafts"];
  const { drafter: name } = trace.settings;
  return [
    name && `drafts by ${drafter(name).label}${plain ? " for part of the text" : ""}`,
    tree > 0 && (tree + plain < 1 ? "partly as a tree" : "as a tree"),
  ];
}

/** The run's line, under the stage: what ran, or is about to. */
export function runLine(run) {
  const { model, settings, messages, dtype, compute_path: backend } = run.trace;
  const inBrowser = run.source === "live" ? "in your browser: the prompt never left this device" : "in a browser";
  const parts = [
    model && [modelName(model), modelCaveat(model)].filter(Boolean).join(", "),
    backend === "browser" && inBrowser,
    ...draftingOf(run),
    samplingName(settings),
    ...samplingDetails(settings),
    settings.temperature && settings.seed !== null && `seed ${settings.seed}`,
    settings.raw && "no chat template",
    settings.system && "with a system prompt",
    settings.chat_template_kwargs && "with chat template arguments",
    messages && `a chat of ${plural(messages.length, "message")}`,
    dtype !== "float32" && dtype,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** A line that tells a run from the visitor's others. */
export function runLabel({ trace, rounds }) {
  const figures = measure(rounds);
  const lengths = [...new Set(rounds.map((round) => roundDrafting(round, trace)))].join(" then ");
  const drafting = figures.isPlain
    ? [lengths]
    : [figures.speedup && speedupName(figures), lengths, trace.settings.drafter];
  const onGpu = deviceName(trace) === "GPU" && "GPU";
  return [...drafting, samplingName(trace.settings), modelName(trace.model), onGpu].filter(Boolean).join(" · ");
}

/** Which rounds the figures beside the stage cover. */
export function scope({ run, finished }) {
  if (!finished) return "so far";
  if (run.trace.finish_reason !== "cancelled") return "whole run";
  return run.broken ? "until it broke off" : "until it was stopped";
}

/** How the text compares with plain decoding's, given what `measure` found. */
export function sameness({ compared, divergence, plainSeconds }) {
  if (Number.isNaN(plainSeconds)) return "Plain decoding was not run beside it.";
  if (divergence) {
    const margin = divergence.margin.toPrecision(2);
    return `Plain decoding would differ at token ${divergence.position + 1}, by ${margin} in logits.`;
  }
  return compared ? "Same text, token for token." : "Same distribution, different sample.";
}
