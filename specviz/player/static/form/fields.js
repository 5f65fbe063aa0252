// Every setting, once. The form, links and refusals all read this table, so a new setting is one line here.
//
// A request is {model, prompt, settings}, with null for a value that is left to the server.

export const FIELDS = [
  { name: "model", label: "Model", kind: "choice", span: 2 },
  { name: "drafter", label: "Drafter", kind: "choice", span: 2 },
  { name: "draft_length", label: "Draft length", kind: "length", usual: "auto", min: 0, max: 16, step: 1 },
  { name: "tree", label: "Tree", kind: "flag", usual: false, note: "spend each pass on several branches", span: 4 },
  { name: "temperature", label: "Temperature", kind: "number", min: 0, max: 1e6, step: 0.1, blank: "0 (greedy)" },
  { name: "top_k", label: "Top-k", kind: "number", min: 0, step: 1, blank: "off" },
  { name: "top_p", label: "Top-p", kind: "number", min: 0, max: 1, step: 0.05, blank: "off" },
  { name: "repetition_penalty", label: "Repetition penalty", kind: "number", min: 0, step: 0.1, blank: "off" },
  { name: "rule", label: "Sampling rule", kind: "choice", usual: "coupled", options: ["coupled", "rejection"] },
  { name: "seed", label: "Seed", kind: "number", min: 0, step: 1, blank: "random" },
  { name: "max_new_tokens", label: "New tokens", kind: "number", min: 1, step: 1, blank: "128" },
  { name: "exit_layer", label: "Exit layer", kind: "number", min: 1, step: 1, blank: "half" },
  { name: "system", label: "System message", kind: "text", blank: "the chat template’s own", span: 2 },
  { name: "stop", label: "End the text at", kind: "lines", blank: "one a line; \\n is a line break", span: 2 },
  { name: "raw", label: "Raw", kind: "flag", usual: false, note: "no chat template", span: 2 },
  { name: "baseline", label: "Baseline", kind: "flag", usual: true, note: "time plain decoding too", span: 2 },
];

export const usual = (field) => field.usual ?? null;

/** A request as one value for each field, and back. */
export const valuesOf = ({ model, settings }) => ({ ...settings, model });
export const requestFrom = (prompt, { model, ...settings }) => ({ model, prompt, settings });

export const requestOf = ({ model, prompt, settings }) => ({ model, prompt, settings });

export function differs(a, b, except = []) {
  const spelled = (request, name) => JSON.stringify(valuesOf(request)[name]);
  const names = FIELDS.map(({ name }) => name).filter((name) => !except.includes(name));
  return a.prompt !== b.prompt || names.some((name) => spelled(a, name) !== spelled(b, name));
}

/** A refusal from the server, with the form's labels for the names that Python uses. */
export function inFormWords(text, setting) {
  const labelled = (name, at) => {
    const field = FIELDS.find((each) => each.name === name);
    const isName = name.includes("_") || (at === 0 && name === setting);
    if (!field || !isName) return name;
    return at === 0 ? field.label : `“${field.label}”`;
  };
  return text.replace(/\b[a-z_]+\b/g, labelled);
}
