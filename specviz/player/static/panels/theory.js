// The textbook formula for the speedup, and the what-if sliders that feed it.

import { el, ref } from "../dom.js";
import { times } from "../format.js";

export const LENGTHS = Array.from({ length: 17 }, (_, length) => length);

/** Expected tokens from a round of k drafts: 1 + α + … + α^k. */
export const expectedTokens = (alpha, k) => (alpha === 1 ? k + 1 : (1 - alpha ** (k + 1)) / (1 - alpha));

export const speedupInTheory = ({ alpha, draft, verify }, k) => expectedTokens(alpha, k) / (1 + k * (draft + verify));

const KNOBS = [
  { key: "alpha", symbol: "α", name: "alpha, the chance a draft is right", slider: 1, limit: 1 },
  { key: "draft", symbol: "c", name: "cost of drafting a token", slider: 1, limit: 100 },
  { key: "verify", symbol: "v", name: "cost of verifying one more", slider: 1, limit: 100 },
];

export class WhatIf {
  values = { alpha: 0, draft: 0, verify: 0 };
  /** Whether the values have left the measured ones. */
  departed = false;
  #measured = this.values;
  #inputs = [];
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    ref("knobs").append(...KNOBS.map((knob) => this.#knob(knob)));
    const presets = {
      "As measured": () => null,
      "Large model, GPU": () => ({ alpha: 0.8, draft: 0.05, verify: 0 }),
      "Poor drafter": () => ({ alpha: 0.3, draft: 0.3, verify: 0.1 }),
    };
    for (const [name, values] of Object.entries(presets)) {
      const button = ref("presets").appendChild(el("button", { type: "button" }, name));
      button.addEventListener("click", () => this.#set(values()));
    }
  }

  measure(values) {
    this.#measured = values;
    if (!this.departed) this.#set(null);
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
        if (value >= 0 && value <= limit) this.#set({ ...this.values, [key]: value }, input);
        else ref("theoryResult").textContent = `${symbol} must be a number from 0 to ${limit}.`;
      });
    }
    return el("div", {}, el("span", {}, el("var", {}, symbol), ` ${name}`), inputs);
  }

  /** null goes back to the measured values. The input being typed in is left alone. */
  #set(values, typedIn) {
    this.departed = values !== null;
    this.values = values ?? this.#measured;
    for (const [key, input] of this.#inputs) if (input !== typedIn) input.value = Number(this.values[key].toFixed(3));
    const speedups = LENGTHS.map((k) => speedupInTheory(this.values, k));
    const best = speedups.indexOf(Math.max(...speedups));
    ref("theoryResult").textContent = best
      ? `In theory: ${times(speedups[best])} at length ${best}.`
      : "In theory speculation loses at every length: α is no more than c + v.";
    this.#onChange();
  }
}
