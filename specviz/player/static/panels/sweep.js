// Speedup against draft length, beside the two curves that explain its peak.

import { el, ref } from "../dom/elements.js";
import { axis, colour, LEGEND, levelLine, plot } from "../dom/plots.js";
import { shorten, times } from "../model/format.js";
import { conditions, isWhole, lengthToUse, predicted, sweepVerdict } from "../model/sweep.js";
import { LENGTHS, speedupInTheory } from "../model/theory.js";
import { setUpBusy } from "./busy.js";
import { Experiment } from "./experiment.js";
import { WhatIf } from "./whatif.js";

/** The what-if curve, as a map from length to speedup. */
const imagined = ({ values }) => new Map(values && LENGTHS.map((k) => [k, speedupInTheory(values, k)]));

const readingAt = () => ref("readAt").valueAsNumber;

const readingLine = () => ({
  type: "line",
  layer: "below",
  x0: readingAt(),
  x1: readingAt(),
  yref: "paper",
  y0: 0,
  y1: 1,
  line: { color: colour("line"), width: 2 },
});

/** The three curves' values at one length, by name. */
function reading(result, whatIf) {
  const length = readingAt();
  const values = [
    ["measured", "accepted", result.points.find((point) => point.draft_length === length)?.speedup],
    ["predicted", "model", predicted(result).get(length)],
    ["what if", "violet", imagined(whatIf).get(length)],
  ];
  const named = ([name, tone, value]) => el("span", { style: `--swatch: var(--${tone})` }, ` ${name} ${times(value)}`);
  return [el("b", {}, `Length ${length}:`), ...values.map(named)];
}

function speedupFigure(result, whatIf) {
  const { points } = result;
  const { best, tied } = isWhole(result) ? result : { tied: [] };
  const measured = {
    name: "measured",
    x: points.map((point) => point.draft_length),
    y: points.map((point) => point.speedup),
    error_y: {
      array: points.map((point) => Math.max(...point.repeats) - point.speedup),
      arrayminus: points.map((point) => point.speedup - Math.min(...point.repeats)),
      thickness: 1.5,
    },
    mode: "lines+markers",
    line: { color: colour("accepted"), width: 3 },
    marker: {
      symbol: points.map(({ draft_length: k }) => (k === best ? "star" : tied.includes(k) ? "diamond" : "circle")),
      size: points.map(({ draft_length: k }) => (k === best ? 20 : tied.includes(k) ? 12 : 7)),
      line: { width: 0 },
    },
  };
  const theory = (name, curve, tone, dash) => ({
    name,
    x: [...curve.keys()],
    y: [...curve.values()],
    mode: "lines",
    line: { color: colour(tone), dash, width: 2 },
  });
  return {
    data: [
      measured,
      theory("predicted", predicted(result), "model", "dash"),
      theory("what if", imagined(whatIf), "violet", "dot"),
    ].map((line) => ({ ...line, hovertemplate: "%{y:.2f}×" })),
    layout: {
      ...LEGEND,
      hovermode: "x unified",
      hoverlabel: { bgcolor: colour("paper"), font: { color: colour("ink") } },
      xaxis: axis("draft length", { range: [-0.5, 16.5], dtick: 2, showgrid: false }),
      yaxis: axis("", { rangemode: "tozero", ticksuffix: "×" }),
      shapes: [levelLine(1, "plain decoding", result.best ? "start" : "end"), readingLine()],
    },
  };
}

const survivalFigure = ({ acceptance_by_position: shares }) => ({
  data: [
    {
      type: "bar",
      x: shares.map((_, i) => i + 1),
      y: shares,
      marker: { color: colour("accepted") },
      hovertemplate: "draft %{x}: %{y:.0%}<extra></extra>",
    },
  ],
  layout: {
    xaxis: axis("position in the draft", { range: [0.4, 16.6], tickvals: [1, 4, 8, 12, 16] }),
    yaxis: axis("accepted", { rangemode: "tozero", tickformat: ".0%" }),
  },
});

const costFigure = ({ passes }) => ({
  data: [
    {
      x: passes.map((pass) => pass.tokens),
      y: passes.map((pass) => 1000 * pass.seconds),
      mode: "lines+markers",
      line: { color: colour("ink"), width: 2 },
      hovertemplate: "%{x} tokens: %{y:.1f} ms<extra></extra>",
    },
  ],
  layout: {
    xaxis: axis("tokens in the pass", { range: [0.4, 17.6], tickvals: [1, 5, 9, 13, 17], showgrid: false }),
    yaxis: axis("ms", { rangemode: "tozero" }),
  },
});

export function setUpSweep(page) {
  const figures = { sweepPlot: speedupFigure, survivalPlot: survivalFigure, costPlot: costFigure };
  const redraws = Object.entries(figures).map(([name, figure]) =>
    plot(ref(name), () => sweep.result && figure(sweep.result, whatIf)),
  );
  function read() {
    ref("reading").replaceChildren(...(sweep.result ? reading(sweep.result, whatIf) : []));
    redraws[0]();
    renderBusy();
  }
  const whatIf = new WhatIf(read);
  const renderBusy = setUpBusy(whatIf);

  /** How the form differs from the sweep. Until its model has loaded, the form's defaults are not known. */
  function departures(result) {
    if (!page.engine?.offer.kinds.includes("sweep")) return { settings: [] };
    const request = page.engine.resolve(page.form.request);
    const own = request.model && request.settings.drafter ? conditions(request) : [];
    const gpu = page.engine.about(page.form.request.model)?.gpu;
    return {
      settings: own.filter((condition) => !conditions(result).includes(condition)),
      prompt: request.prompt.trim() !== result.prompt.trim(),
      hardware: Boolean(gpu) && gpu !== result.hardware,
    };
  }

  function advise({ result, running, origin }) {
    const advises = Boolean(result) && isWhole(result);
    const other = advises ? departures(result) : { settings: [] };
    const elsewhere = other.hardware ? ", on a CPU. A GPU’s best length may differ." : "";
    ref("sweepVerdict").textContent = sweepVerdict(result, running) + elsewhere;
    ref("sweepApply").hidden = !advises || other.hardware || other.settings.length > 0;
    ref("survivalScope").textContent = result ? `at length ${result.points.at(-1).draft_length}` : "";
    if (!result) return ref("sweepOrigin").replaceChildren();
    const length = `length ${lengthToUse(result)}`;
    ref("sweepApply").textContent = other.prompt ? `Try ${length} on my prompt` : `Use ${length}`;
    const [, ...drafting] = conditions(result);
    const prompt = !advises && `“${shorten(result.prompt, 36)}”`; // advice names it in the headline
    const about = [origin, ...drafting, prompt, "one request at a time."].filter(Boolean).join(", ");
    const caution = other.settings.length
      ? ` Your settings differ (${other.settings.join(", ")}): sweep again.`
      : other.prompt && " Your prompt’s best length may differ.";
    ref("sweepOrigin").replaceChildren(about, el("b", {}, caution || ""));
  }

  const sweep = new Experiment("sweep", page, {
    title: (result) => result.prompt,
    render({ result }) {
      advise(sweep);
      whatIf.measure(result);
      for (const redraw of redraws) redraw();
    },
  });
  for (const source of [page.engine, page.form]) source?.onChange(() => sweep.result && advise(sweep));
  ref("readAt").addEventListener("input", read);
  ref("sweepApply").addEventListener("click", () => {
    page.form.setLength(lengthToUse(sweep.result));
    page.generate();
  });
  return sweep;
}
