// Every setting's label and place in the form. The form, links and refusals all read this table.
// Limits, defaults and options come from Python's `Settings`, through the markup.

import { ref } from "../dom/elements.js";

const LAYOUT = [
  { name: "model", label: "Model", kind: "choice", span: 2 },
  { name: "drafter", label: "Drafter", kind: "choice", span: 2 },
  { name: "draft_length", label: "Draft length", kind: "length" },
  { name: "tree", label: "Tree", kind: "wish", note: "spend each pass on several branches", span: 4 },
  { name: "temperature", label: "Temperature", kind: "number", step: 0.1, blank: "0 (greedy)" },
  { name: "top_k", label: "Top-k", kind: "number", blank: "off" },
  { name: "top_p", label: "Top-p", kind: "number", step: 0.05, blank: "off" },
  { name: "repetition_penalty", label: "Repetition penalty", kind: "number", step: 0.1, blank: "off" },
  { name: "rule", label: "Sampling rule", kind: "choice" },
  { name: "seed", label: "Seed", kind: "number", blank: "random" },
  { name: "max_new_tokens", label: "New tokens", kind: "number" },
  { name: "exit_layer", label: "Exit layer", kind: "number", blank: "half" },
  { name: "system", label: "System prompt", short: "System", kind: "text", blank: "the chat template’s own", span: 2 },
  { name: "stop", label: "End the text at", kind: "lines", blank: "one a line; \\n is a line break", span: 2 },
  { name: "raw", label: "Raw", kind: "flag", note: "no chat template", span: 2 },
  { name: "baseline", label: "Baseline", kind: "flag", note: "time plain decoding too", span: 2 },
];

/** What a setting's JSON schema says of it. Pydantic spells a limit in either of two ways. */
function described(property = {}) {
  const schema = { ...property.anyOf?.[0], ...property };
  const max = schema.maximum ?? schema.le;
  return {
    standard: schema.default,
    isWhole: schema.type === "integer",
    min: schema.minimum ?? schema.ge,
    above: schema.exclusiveMinimum ?? schema.gt,
    max: max <= Number.MAX_SAFE_INTEGER ? max : undefined,
    options: schema.enum,
  };
}

const SCHEMA = JSON.parse(atob(ref("form").dataset.schema));
export const FIELDS = LAYOUT.map((field) => ({ ...field, ...described(SCHEMA[field.name]) }));

/** What a control holds until it is touched. A box that can be empty is, and so leaves its default to the engine. */
export const usual = ({ kind, standard }) => (["number", "lines"].includes(kind) ? null : (standard ?? null));

/** A refusal of a request, with the form's labels for the names that Python uses. */
export function inFormWords(text, setting) {
  const labelled = (name, at) => {
    const field = FIELDS.find((each) => each.name === name);
    const isName = name.includes("_") || (at === 0 && name === setting);
    if (!field || !isName) return name;
    return at === 0 ? field.label : `“${field.label}”`;
  };
  return text.replace(/\b[a-z_]+\b/g, labelled);
}
