// The what-if sliders, which feed the textbook formula.

import { el, ref } from "../dom/elements.js";
import { measuredValues } from "../model/sweep.js";
import { theoryVerdict } from "../model/theory.js";

export const NO_VALUES = "This needs a sweep that drafted and ran to its end, or your own α, c and v.";

/** From `make gpu`: a draft took 0.09 of a plain pass, and a pass over eight tokens 1.08. */
const LARGE_MODEL = { draft: 0.09, verify: 0.011 };

/** Each changes some of the sweep's values, and says where the costs then come from. */
const PRESETS = {
  "As measured": { changes: {} },
  "Large model, GPU": { changes: LARGE_MODEL, source: "measured on one H200, for an 8B model’s shape in bfloat16" },
  "Poor drafter": { changes: { alpha: 0.3 } },
};

const KNOBS = [
  { key: "alpha", symbol: "α", name: "alpha, the chance a draft is right", slider: 1, limit: 1 },
  { key: "draft", symbol: "c", name: "cost of drafting a token", slider: 1, limit: 100 },
  { key: "verify", symbol: "v", name: "cost of verifying one more", slider: 1, limit: 100 },
];

export class WhatIf {
  /** Null until all three are known, from a whole sweep or from the visitor. */
  values = null;
  #measured = { values: null, hardware: "" };
  #choice = PRESETS["As measured"];
  #inputs = [];
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    ref("knobs").append(...KNOBS.map((knob) => this.#knob(knob)));
    for (const [name, preset] of Object.entries(PRESETS)) {
      ref("presets").append(el("button", { type: "button", onclick: () => this.#set(preset) }, name));
    }
  }

  /** Where `draft` and `verify` come from. Both panels use these same costs. */
  get source() {
    return this.#choice.source ?? `measured by the sweep, on ${this.#measured.hardware}`;
  }

  /** Start from what this sweep has measured, which may be nothing. */
  measure(sweep) {
    this.#measured = { values: sweep && measuredValues(sweep), hardware: sweep?.hardware };
    this.#set(this.#choice);
  }

  #knob({ key, symbol, name, slider, limit }) {
    const common = { min: 0, step: 0.001, "aria-label": name };
    const inputs = [
      el("input", { ...common, type: "range", max: slider }),
      el("input", { ...common, type: "number", max: limit, placeholder: "?" }),
    ];
    for (const input of inputs) {
      this.#inputs.push([key, input]);
      input.addEventListener("input", () => {
        const value = input.valueAsNumber;
        const source = key === "alpha" ? this.#choice.source : "as you set them";
        if (value >= 0 && value <= limit)
          this.#set({ changes: { ...this.#choice.changes, [key]: value }, source }, input);
        else ref("theoryResult").textContent = `${symbol} must be a number from 0 to ${limit}.`;
      });
    }
    return el("div", {}, el("span", {}, el("var", {}, symbol), ` ${name}`), inputs);
  }

  /** The input being typed in is left alone. */
  #set(choice, typedIn) {
    this.#choice = choice;
    const known = { ...this.#measured.values, ...choice.changes };
    this.values = KNOBS.every(({ key }) => key in known) ? known : null;
    for (const [key, input] of this.#inputs) {
      const unknown = input.type === "range" ? 0 : "";
      if (input !== typedIn) input.value = key in known ? Number(known[key].toFixed(3)) : unknown;
    }
    if (this.values) {
      ref("theoryResult").replaceChildren(theoryVerdict(this.values), " ", el("small", {}, `Costs ${this.source}.`));
    } else ref("theoryResult").replaceChildren(el("small", {}, NO_VALUES));
    this.#onChange();
  }
}
