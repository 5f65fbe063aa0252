// Why the best length falls on a busy server: the textbook round, priced for several requests at once.

import { el, ref } from "../dom/elements.js";
import { axis, colour, LEGEND, levelLine, plot } from "../dom/plots.js";
import { fixed, plural, times } from "../model/format.js";
import { LENGTHS, passCost, speedupInTheory } from "./theory.js";

function curve(values, requests) {
  const y = LENGTHS.map((k) => speedupInTheory(values, k, requests));
  return { name: plural(requests, "request"), y, best: y.indexOf(Math.max(...y)) };
}

const figure = (curves) => ({
  data: curves.map(({ name, y, best, tone }) => ({
    name,
    x: LENGTHS,
    y,
    mode: "lines+markers",
    line: { color: colour(tone), dash: "dot", width: 2 },
    marker: { symbol: "star", size: LENGTHS.map((k) => (k === best ? 16 : 0)), opacity: 1, line: { width: 0 } },
    hovertemplate: "%{y:.2f}× at length %{x}",
  })),
  layout: {
    ...LEGEND,
    xaxis: axis("draft length", { range: [-0.5, 16.5], dtick: 2, showgrid: false }),
    yaxis: axis("", { rangemode: "tozero", ticksuffix: "×" }),
    shapes: [levelLine(1, "plain decoding")],
  },
});

const verdict = ({ name, y, best }) =>
  `for ${name}, ${best ? `${times(y[best])} at length ${best}` : "no length beats plain decoding"}`;

/** `current` gives the sweep's `passes` and the `whatIf`. Returns the function that draws them afresh. */
export function setUpBusy(current) {
  const inputs = [...ref("requests").querySelectorAll("input")];
  let [requests, curves] = [inputs[0].valueAsNumber, null];
  const redraw = plot(ref("busyPlot"), () => curves && figure(curves));

  function render() {
    const { passes = [], whatIf } = current();
    curves = null;
    redraw();
    if (passes.length < 2) {
      for (const name of ["busyReading", "busyBasis"]) ref(name).replaceChildren();
      ref("busyResult").textContent = "This needs a sweep that has timed passes of two sizes or more.";
      return;
    }
    const [{ values }, length] = [whatIf, ref("busyReadAt").valueAsNumber];
    curves = [{ ...curve(values, 1), tone: "muted" }];
    if (requests > 1) curves.push({ ...curve(values, requests), tone: "violet" });
    const named = ({ name, y, tone }) =>
      el("span", { style: `--swatch: var(--${tone})` }, ` ${name} ${times(y[length])}`);
    const pass = (tokens) => `${plural(tokens, "token")} (${fixed(passCost(values, tokens))} plain passes)`;
    ref("busyResult").textContent = `In theory: ${curves.map(verdict).join("; ")}.`;
    ref("busyReading").replaceChildren(el("b", {}, `Length ${length}:`), ...curves.map(named));
    ref("busyBasis").textContent =
      `A round is then a pass over ${pass(requests * (length + 1))}, against plain decoding’s over ${pass(requests)}. Costs ${whatIf.source}. Each further token is taken to add v, however large the pass.`;
  }

  for (const input of inputs) {
    input.addEventListener("input", () => {
      if (!input.validity.valid) {
        ref("busyResult").textContent = `Requests at once must be a whole number from 1 to ${input.max}.`;
        return;
      }
      requests = input.valueAsNumber;
      for (const other of inputs) if (other !== input) other.value = requests;
      render();
    });
  }
  ref("busyReadAt").addEventListener("input", render);
  return render;
}
