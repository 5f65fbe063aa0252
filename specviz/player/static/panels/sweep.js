// Speedup against draft length, beside the two curves that explain its peak.

import { el, ref } from "../dom/elements.js";
import { axis, colour, LEGEND, levelLine, plot } from "../dom/plots.js";
import { modelName, shorten, times } from "../model/format.js";
import { drafter, samplingName } from "../model/words.js";
import { setUpBusy } from "./busy.js";
import { Experiment } from "./experiment.js";
import { expectedTokens, LENGTHS, speedupInTheory, WhatIf } from "./theory.js";

/** From the measured alpha, the measured cost of drafting, and the measured time of each size of pass. */
function predicted({ alpha, draft_cost: draft, passes, plain_pass_seconds: plain }) {
  const x = passes.map(({ tokens }) => tokens - 1);
  return { x, y: x.map((k, i) => expectedTokens(alpha, k) / (passes[i].seconds / plain + k * draft)) };
}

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
  const { x, y } = predicted(result);
  const values = [
    ["measured", "accepted", result.points.find((point) => point.draft_length === length)?.speedup],
    ["predicted", "model", y[x.indexOf(length)]],
    ["what if", "violet", speedupInTheory(whatIf.values, length)],
  ];
  const named = ([name, tone, value]) =>
    el("span", { style: `--swatch: var(--${tone})` }, value ? ` ${name} ${times(value)}` : ` not ${name}`);
  return [el("b", {}, `Length ${length}:`), ...values.map(named)];
}

/** A few runs can agree by luck and so look surer than many. Only a whole sweep recommends a length. */
const hasAdvice = ({ done, total }) => done === total;

/** A length gains only if it can be told apart from plain decoding. */
const gains = ({ best, tied }) => ![best, ...tied].includes(0);

const lengthToUse = (result) => (gains(result) ? result.best : 0);

/** What a best length depends on, besides the prompt and the machine. */
const conditions = ({ model, settings }) => [
  modelName(model),
  `drafts by ${drafter(settings.drafter).label}`,
  samplingName(settings),
];

function speedupFigure(result, whatIf) {
  const { points } = result;
  const { best, tied } = hasAdvice(result) ? result : { tied: [] };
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
    ...curve,
    mode: "lines",
    line: { color: colour(tone), dash, width: 2 },
  });
  const imagined = { x: LENGTHS, y: LENGTHS.map((k) => speedupInTheory(whatIf.values, k)) };
  return {
    data: [
      measured,
      theory("predicted", predicted(result), "model", "dash"),
      theory("what if", imagined, "violet", "dot"),
    ].map((line) => ({ ...line, hovertemplate: "%{y:.2f}×" })),
    layout: {
      ...LEGEND,
      hovermode: "x unified",
      hoverlabel: { bgcolor: colour("paper"), font: { color: colour("ink") } },
      xaxis: axis("draft length", { range: [-0.5, 16.5], dtick: 2, showgrid: false }),
      yaxis: axis("", { rangemode: "tozero", ticksuffix: "×" }),
      shapes: [levelLine(1, "plain decoding", "middle"), readingLine()],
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

function verdict({ result, running }) {
  if (!result) return "Sweeping…";
  const { done, total, best, tied, points } = result;
  if (running) return `Sweeping: run ${done} of ${total}, about ${Math.ceil(result.seconds_left)} s left`;
  if (!hasAdvice(result)) return `Stopped after ${done} of ${total} runs. That is too few to recommend a length.`;
  if (!gains(result)) return `No draft length ${best ? "clearly " : ""}beats plain decoding`;
  const top = times(points.find((point) => point.draft_length === best).speedup);
  if (!tied.length) return `Length ${best} is fastest, at ${top}`;
  return `Lengths ${[best, ...tied].sort((a, b) => a - b).join(", ")} tie, at about ${top}`;
}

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
  const renderBusy = setUpBusy(() => ({ passes: sweep.result?.passes, whatIf }));
  const whatIf = new WhatIf(read);
  const gpu = () => page.engine?.about(page.form.request.model)?.gpu;
  /** The form's conditions that are not the sweep's. Until its model has loaded, the form's defaults are not known. */
  function departures(result) {
    const request = page.engine?.resolve(page.form.request);
    if (!request?.model || !request.settings.drafter) return [];
    return conditions(request).filter((condition) => !conditions(result).includes(condition));
  }
  function advise({ result, running, origin }) {
    const advises = Boolean(result) && !running && hasAdvice(result);
    const elsewhere = advises && gpu() && gpu() !== result.hardware;
    const others = advises ? departures(result) : [];
    ref("sweepVerdict").textContent = verdict(sweep) + (elsewhere ? ", on a CPU. A GPU’s best length may differ." : "");
    ref("sweepApply").hidden = !advises || Boolean(elsewhere) || others.length > 0;
    ref("sweepApply").textContent = advises ? `Use length ${lengthToUse(result)}` : "";
    if (!result) return ref("sweepOrigin").replaceChildren();
    const [, ...drafting] = conditions(result);
    const about = [origin, ...drafting, `“${shorten(result.prompt, 36)}”`, "one request at a time."];
    const caution = others.length ? el("b", {}, ` Your settings differ (${others.join(", ")}): sweep again.`) : "";
    ref("sweepOrigin").replaceChildren(about.join(", "), caution);
  }
  const sweep = new Experiment("sweep", page, {
    title: (result) => result.prompt,
    render({ result }) {
      advise(sweep);
      if (result) whatIf.measure(result);
      read();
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
