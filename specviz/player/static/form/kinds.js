// The kinds of field. Each can make its control, read a value from a link, and say what it takes.
//
// A control is {node, input, get, set}. `accepts` is never asked about null, which always means the usual value.

import { el } from "../dom/elements.js";
import { whole } from "../model/format.js";

const labelled = ({ label }, input) => ({ input, node: el("label", {}, label, input) });

const number = {
  control(field) {
    const { name, min, above, max, step = 1, blank } = field;
    const from = min === undefined ? above : step * Math.floor(min / step); // the arrows count their steps from it
    const input = el("input", { name, type: "number", min: from, max, step, placeholder: blank });
    return {
      ...labelled(field, input),
      get: () => (input.value === "" ? null : Number(input.value)),
      set: (value) => (input.value = value ?? ""),
    };
  },
  parse: ([text]) => (text.trim() === "" ? null : Number.isFinite(Number(text)) ? Number(text) : text),
  accepts: (value, { min, above, max = Number.MAX_SAFE_INTEGER, isWhole }) =>
    (isWhole ? Number.isInteger(value) : Number.isFinite(value)) && (value >= min || value > above) && value <= max,
  wants({ min, above, max, isWhole }) {
    const from = min === undefined ? `above ${above}` : `from ${min}`;
    return `${isWhole ? "a whole" : "a"} number ${from} ${max === undefined ? "up" : `to ${whole(max)}`}`;
  },
};

/** The slider, which stands beside the stage. */
const length = {
  control: ({ length }) => ({ get: () => length.value, set: (value) => (length.value = value) }),
  parse: number.parse,
  accepts: (value, field) => value === "auto" || number.accepts(value, field),
  wants: (field) => `auto or ${number.wants(field)}`,
};

const flag = {
  control({ name, label, note }) {
    const input = el("input", { name, type: "checkbox" });
    return {
      input,
      node: el("label", { class: "switch" }, input, label, el("small", {}, note)),
      get: () => input.checked,
      set: (value) => (input.checked = value),
    };
  },
  parse: ([text]) => (/^(true|false)$/i.test(text) ? text.toLowerCase() === "true" : text),
  accepts: (value) => typeof value === "boolean",
  wants: () => "true or false",
};

/** A flag that is null until it is touched. Its box shows what will happen, which `show` is told. */
const wish = {
  ...flag,
  control(field) {
    const box = flag.control(field);
    let wanted = null;
    box.input.addEventListener("input", () => (wanted = box.get()));
    return { ...box, get: () => wanted, set: (value) => (wanted = value), show: box.set };
  },
};

/** Its options may change, so `set` lays them out afresh. Null shows as an option only while it is the value. */
const choice = {
  control(field) {
    const input = el("select", { name: field.name });
    return {
      ...labelled(field, input),
      get: () => input.value || null,
      set(value, { options, nameOf = String }) {
        const offered = options.map((option) => el("option", { value: option }, nameOf(option)));
        input.replaceChildren(...(value === null ? [el("option", { value: "" }, "the default")] : []), ...offered);
        input.value = value ?? "";
      },
    };
  },
  parse: ([text]) => text || null,
  accepts: (value, { options }) => options.includes(value),
  wants: ({ options, nameOf = String }) => `one of ${options.map(nameOf).join(", ")}`,
};

const text = {
  control(field) {
    const input = el("textarea", { name: field.name, rows: 1, dir: "auto", placeholder: field.blank });
    // Scripts find the prompt box as the one label with "prompt" in it, so another such name is a group's legend.
    input.ariaLabel = field.short ?? field.label;
    const node = el("fieldset", {}, el("legend", {}, field.label), input);
    return { input, node, get: () => input.value || null, set: (value) => (input.value = value ?? "") };
  },
  parse: choice.parse,
  accepts: (value) => typeof value === "string",
  wants: () => "text",
};

/** A list of strings, one a line. A line break within one is typed as \n. */
const lines = {
  control(field) {
    const box = text.control(field);
    const typed = (string) => string.replace(/\\/g, "\\\\").replace(/\n/g, "\\n");
    const meant = (line) => line.replace(/\\([n\\])/g, (_, letter) => (letter === "n" ? "\n" : letter));
    return {
      ...box,
      get: () => box.get()?.split("\n").filter(Boolean).map(meant) ?? null,
      set: (strings) => box.set(strings?.map(typed).join("\n")),
    };
  },
  parse: (texts) => texts,
  accepts: Array.isArray,
  wants: () => "a list",
};

export const KINDS = { number, length, flag, wish, choice, text, lines };
