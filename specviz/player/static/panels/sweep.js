// Speedup against draft length, beside the two curves that explain its peak.

import { el, ref } from "../dom.js";
import { shorten, times } from "../format.js";
import { axis, colour, LEGEND, levelLine, plot } from "../plots.js";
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

/** Lengths take turns, so a sweep that has not been round them all once has nothing to recommend. */
const hasAdvice = ({ done, total, points }) => done === total || done > points.length;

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
  const partial = done < total ? `Stopped after ${done} of ${total} runs. ` : "";
  if (!hasAdvice(result)) return `${partial}That is too few to recommend a length.`;
  if (best === 0) return `${partial}No draft length beats plain decoding`;
  const top = times(points.find((point) => point.draft_length === best).speedup);
  if (!tied.length) return `${partial}Length ${best} is fastest, at ${top}`;
  return `${partial}Lengths ${[best, ...tied].sort((a, b) => a - b).join(", ")} tie, at about ${top}`;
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
  const renderBusy = setUpBusy(() => ({ passes: sweep.result?.passes, values: whatIf.values }));
  const whatIf = new WhatIf(read);
  const gpu = () => page.engine?.about(page.form.request.model)?.gpu;
  const sweep = new Experiment("sweep", page, {
    title: (result) => result.prompt,
    render({ result, running, origin }) {
      const elsewhere = !running && result && hasAdvice(result) && gpu() && gpu() !== result.hardware;
      ref("sweepVerdict").textContent =
        verdict(sweep) + (elsewhere ? ", on a CPU. A GPU’s best length may differ." : "");
      ref("sweepOrigin").textContent = result
        ? `${origin}, “${shorten(result.prompt, 36)}”, one request at a time`
        : "";
      ref("sweepApply").hidden = running || !result || !hasAdvice(result) || elsewhere;
      ref("sweepApply").textContent = `Use length ${result?.best}`;
      if (result) whatIf.measure({ alpha: result.alpha, draft: result.draft_cost, verify: result.verify_cost });
      read();
      for (const redraw of redraws) redraw();
    },
  });
  page.engine?.watch(
    () => [gpu()],
    () => sweep.render(),
  );
  ref("readAt").addEventListener("input", read);
  ref("sweepApply").addEventListener("click", () => {
    page.form.setLength(sweep.result.best);
    page.generate();
  });
  return sweep;
}
