// Thousands of samples through the accept rule, against the model's exact distribution.

import { el, ref } from "../dom/elements.js";
import { axis, colour, LEGEND, literal, plot } from "../dom/plots.js";
import { spell } from "../model/format.js";
import { conclusion, evidence } from "../model/lossless.js";
import { samplingDetails, samplingName } from "../model/words.js";
import { Experiment } from "./experiment.js";

const rule = () => (ref("wrongRule").checked ? "accept_all" : "engine");

const ending = (text, size) => [...text].slice(-size).join("");

const TONES = { pass: "good", fail: "bad" };

function figure(result) {
  const wrong = rule() !== "engine";
  const x = result.exact.map((_, index) => index);
  const bars = (name, y, tone) => ({
    type: "bar",
    name,
    x,
    y,
    marker: { color: colour(tone) },
    texttemplate: "%{y:.1%}",
    textposition: "outside",
    cliponaxis: false,
    hoverinfo: "skip",
  });
  const shares = (name) => result.counts[name].map((count) => count / result.samples);
  const name = wrong ? "sampled, accepting every draft" : `sampled through the ${result.settings.rule} rule`;
  return {
    data: [
      bars("the model’s exact distribution", result.exact, "plain"),
      bars(name, shares(rule()), wrong ? "rejected" : "accepted"),
    ],
    layout: {
      ...LEGEND,
      uniformtext: { minsize: 10, mode: "hide" },
      xaxis: axis("next token", {
        showgrid: false,
        tickvals: x,
        ticktext: [...result.labels.map((text) => literal(spell(text))), "all others"],
      }),
      // Sized for both rules, so that the switch moves the bars and not the axis.
      yaxis: axis("", {
        tickformat: ".0%",
        range: [0, 1.12 * Math.max(...result.exact, ...shares("engine"), ...shares("accept_all"))],
      }),
    },
  };
}

/** The answer to the tab's question in plain words, and then the evidence. */
function verdict(result) {
  const { outcome, answer, meaning } = conclusion(result, rule());
  return [el("b", { class: TONES[outcome] }, answer), ` ${meaning}`, el("small", {}, evidence(result, rule()))];
}

const question = ({ before }) => [
  "What comes after ",
  el("span", { translate: "no" }, `“${ending(before, 110)}”`),
  "?",
];

/** The settings that shape the distribution. */
const sampling = (settings) => [samplingName(settings), ...samplingDetails(settings), `seed ${settings.seed}`];

/** Sampling again must give a new sample. So a seed that has been used, here or by the recording, moves on to the next. */
function withFreshSeed(request, used) {
  let { seed } = request.settings;
  while (used.has(seed)) seed = (seed + 1) % Number.MAX_SAFE_INTEGER;
  return { ...request, settings: { ...request.settings, seed } };
}

export function setUpLossless(page) {
  const usedSeeds = new Set();
  const redraw = plot(ref("losslessPlot"), () => check.result && figure(check.result));
  const check = new Experiment("lossless", page, {
    title: (result) => `…${ending(result.before, 50)}`,
    vary: (request) => withFreshSeed(request, usedSeeds),
    render({ result, origin }) {
      if (result) usedSeeds.add(result.settings.seed);
      ref("losslessOrigin").textContent = result ? [origin, ...sampling(result.settings)].join(", ") : "";
      ref("losslessContext").replaceChildren(...(result ? question(result) : []));
      ref("losslessVerdict").replaceChildren(...(result ? verdict(result) : ["Looking for a place to sample…"]));
      redraw();
    },
  });
  ref("wrongRule").addEventListener("change", () => check.render());
}
