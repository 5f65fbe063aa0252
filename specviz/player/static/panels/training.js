// Stored results on training heads: what several heads do to a model's quality, and to its speed.

import { isShown, ref } from "../dom/elements.js";
import { reporting } from "../dom/notice.js";
import { axis, colour, LEGEND, levelLine, plot } from "../dom/plots.js";
import { onRedraw } from "../dom/views.js";
import { mean, modelName, percent, plural } from "../model/format.js";
import { starGraph, styleOf } from "./star.js";

/** Gloeckle et al. (2024), on code: a 7B model of tokens with 4 heads, and one of bytes with 8. */
const PAPER = { heads: [4, 8], tokensPerPass: [3.5, 7.04], speedup: [3.05, 6.39] };
const BYTE_EXAMPLE = {
  model: "specviz-bytes",
  prompt: "class Reader:\n\n    def __init__(self, name, mode):\n",
  settings: { draft_length: 7 },
};

/** How the most heads did against one. A difference counts only where the seeds' ranges do not overlap. */
function compare(scores, format, lowerIsBetter) {
  const [one, many] = [scores[0], scores.at(-1)];
  const [above, below] = [Math.min(...many) > Math.max(...one), Math.max(...many) < Math.min(...one)];
  const verdict = !above && !below ? "not clearly different" : below === lowerIsBetter ? "better" : "worse";
  return `${verdict} (${format(mean(many))} against ${format(mean(one))})`;
}

export function findings({ heads, text_loss: loss, star_accuracy: accuracy }, planning) {
  const text = compare(loss, (value) => value.toFixed(3), true);
  const [layers, linear] = [accuracy, planning.accuracy].map((scores) => compare(scores, percent, false));
  return `With ${heads.at(-1)} heads instead of 1, loss on unseen text is ${text}. Finding a path through a graph is ${linear} with linear heads, and ${layers} with a layer for each head.`;
}

/** A ring for each seed, and a line through their means. */
function study(name, heads, scores, tone) {
  const seeds = {
    x: heads.flatMap((n, i) => scores[i].map((_, seed) => n + 0.07 * (seed - 1))),
    y: scores.flat(),
    mode: "markers",
    marker: { color: colour(tone), size: 9, symbol: "circle-open", line: { width: 2 } },
    showlegend: false,
  };
  const means = { name, x: heads, y: scores.map(mean), mode: "lines", line: { color: colour(tone) } };
  return [seeds, means].map((line) => ({ ...line, hoverinfo: "y" }));
}

const studiesFigure = (heads, studies, yaxis, shapes = []) => ({
  data: studies.flat(),
  layout: { ...LEGEND, xaxis: axis("heads in training", { tickvals: heads, showgrid: false }), yaxis, shapes },
});

const learningFigure = ({ heads, curves, curve_steps: x, chance }) => ({
  data: curves.flatMap((seeds, model) =>
    seeds.map((y) => ({
      name: plural(heads[model], "head"),
      x,
      y,
      mode: "lines",
      line: { color: colour(styleOf(model).tone), dash: styleOf(model).dash, width: 1.5 },
      hovertemplate: "%{y:.0%} at step %{x}",
    })),
  ),
  layout: {
    xaxis: axis("training steps", { showgrid: false }),
    yaxis: axis("paths found", { tickformat: ".0%", range: [0, 1.08], dtick: 0.5 }),
    shapes: [levelLine(chance, "guessing")],
  },
});

function speedFigure({ ways }) {
  const heads = Object.keys(ways).map(Number).filter(Boolean);
  const ours = (name, field, tone) => ({
    name,
    x: heads,
    y: heads.map((n) => ways[n][field]),
    line: { color: colour(tone) },
  });
  const theirs = (y, tone, textposition) => ({
    x: PAPER.heads,
    y,
    mode: "markers+text",
    texttemplate: "paper: %{y:.2f}",
    textposition,
    textfont: { color: colour(tone) },
    marker: { color: colour(tone), symbol: "diamond-open", size: 9 },
    showlegend: false,
  });
  return {
    data: [
      ours("tokens per pass", "tokens_per_pass", "model"),
      ours("speedup", "speedup", "accepted"),
      theirs(PAPER.tokensPerPass, "model", ["top center", "top left"]),
      theirs(PAPER.speedup, "accepted", ["middle left", "bottom left"]),
    ].map((line) => ({ ...line, hovertemplate: "%{y:.2f}<extra></extra>" })),
    layout: {
      ...LEGEND,
      xaxis: axis("heads used", { dtick: 1, showgrid: false }),
      yaxis: axis("", { range: [0, 8.5] }),
    },
  };
}

const ablationFigure = ({ tokens_per_pass: scores }) => ({
  data: [
    {
      type: "bar",
      orientation: "h",
      y: Object.keys(scores),
      x: Object.values(scores),
      marker: { color: colour("accepted") },
      texttemplate: "%{x:.2f}",
      textposition: "outside",
      cliponaxis: false,
      hoverinfo: "skip",
    },
  ],
  layout: {
    xaxis: axis("tokens a pass", {
      range: [0, 1.35 * Math.max(...Object.values(scores))],
    }),
    yaxis: axis("", { autorange: "reversed", ticksuffix: " " }),
  },
});

export function setUpTraining({ engine, recording, session, generate }) {
  let results = null;
  const figures = {
    lossPlot: ({ experiment: { heads, text_loss } }) =>
      studiesFigure(heads, [study("a layer each", heads, text_loss, "accepted")], axis("nats a byte")),
    starPlot: ({ experiment: { heads, star_accuracy, star_chance }, planning }) =>
      studiesFigure(
        heads,
        [
          study("a layer each", heads, star_accuracy, "accepted"),
          study("linear", planning.heads, planning.accuracy, "model"),
        ],
        axis("", { tickformat: ".0%", range: [0, 1.08] }),
        [levelLine(star_chance, "guessing")],
      ),
    learningPlot: ({ planning }) => learningFigure(planning),
    bytePlot: ({ speed }) => speedFigure(speed),
    ablationPlot: ({ ablation }) => ablationFigure(ablation),
  };
  const redraws = Object.entries(figures).map(([name, figure]) => plot(ref(name), () => results && figure(results)));

  async function load() {
    const names = ["experiment", "planning", "byte-speed", "ablation"];
    const [experiment, planning, speed, ablation] = await Promise.all(names.map(recording));
    results = { experiment, planning, speed, ablation };
    ref("starGraph").replaceChildren(...starGraph(planning));
    ref("trainingVerdict").textContent = findings(experiment, planning);
    ref("trainingOrigin").textContent =
      `stored runs of tiny models, with equal data and steps; a ring for each of ${plural(experiment.seeds.length, "seed")}. The linear setting was found by trying several.`;
    ref("byteOrigin").textContent = `${speed.hardware}; text before the first loop`;
    ref("ablationOrigin").textContent =
      `${modelName(ablation.model)}, ${plural(ablation.draft_length, "draft")}, ${ablation.fit_seconds} s of fitting each`;
    for (const redraw of redraws) redraw();
  }
  onRedraw(reporting(() => isShown(ref("lossPlot")) && !results && load()));

  ref("tryBytes").hidden = !engine?.offers(BYTE_EXAMPLE.model);
  ref("tryBytes").addEventListener("click", () => {
    session.propose(BYTE_EXAMPLE);
    generate();
  });
}
