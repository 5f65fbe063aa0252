// The textbook formula for the speedup, and the what-if sliders that feed it.

import { el, ref } from "../dom/elements.js";
import { times } from "../model/format.js";

export const LENGTHS = Array.from({ length: 17 }, (_, length) => length);

/** Expected tokens from a round of k drafts: 1 + α + … + α^k. */
export const expectedTokens = (alpha, k) => (alpha === 1 ? k + 1 : (1 - alpha ** (k + 1)) / (1 - alpha));

/** The cost of a pass over some tokens, in plain passes. */
export const passCost = ({ verify }, tokens) => 1 + verify * (tokens - 1);

/**
 * With several requests at once, every pass holds all of theirs, in plain decoding too.
 * Drafting is batched as well, so it stays the same share of a plain pass. For one request this is the page's formula.
 */
export function speedupInTheory(values, k, requests = 1) {
  const verifying = passCost(values, requests * (k + 1)) / passCost(values, requests);
  return expectedTokens(values.alpha, k) / (verifying + k * values.draft);
}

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
  values = { alpha: 0, draft: 0, verify: 0 };
  #measured = { values: this.values, hardware: "" };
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

  measure({ alpha, draft_cost: draft, verify_cost: verify, hardware }) {
    this.#measured = { values: { alpha, draft, verify }, hardware };
    this.#set(this.#choice);
  }

  #knob({ key, symbol, name, slider, limit }) {
    const common = { min: 0, step: 0.001, "aria-label": name };
    const inputs = [
      el("input", { ...common, type: "range", max: slider }),
      el("input", { ...common, type: "number", max: limit }),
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
    this.values = { ...this.#measured.values, ...choice.changes };
    for (const [key, input] of this.#inputs) if (input !== typedIn) input.value = Number(this.values[key].toFixed(3));
    const speedups = LENGTHS.map((k) => speedupInTheory(this.values, k));
    const best = speedups.indexOf(Math.max(...speedups));
    const verdict = best
      ? `In theory: ${times(speedups[best])} at length ${best}.`
      : "In theory speculation loses at every length: α is no more than c + v.";
    ref("theoryResult").replaceChildren(verdict, " ", el("small", {}, `Costs ${this.source}.`));
    this.#onChange();
  }
}
