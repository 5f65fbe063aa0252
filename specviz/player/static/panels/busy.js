// Why the best length falls on a busy server: the textbook round, priced for several requests at once.

import { el, ref } from "../dom/elements.js";
import { axis, colour, LEGEND, levelLine, plot } from "../dom/plots.js";
import { fixed, plural, times } from "../model/format.js";
import { busyVerdict, curveInTheory, LENGTHS, passCost } from "../model/theory.js";
import { NO_VALUES } from "./whatif.js";

const figure = (curves) => ({
  data: curves.map(({ name, speedups, best, tone }) => ({
    name,
    x: LENGTHS,
    y: speedups,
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

/** Returns the function that draws the panel afresh, from the values that `whatIf` holds then. */
export function setUpBusy(whatIf) {
  const inputs = [...ref("requests").querySelectorAll("input")];
  let [requests, curves] = [inputs[0].valueAsNumber, null];
  const redraw = plot(ref("busyPlot"), () => curves && figure(curves));

  function render() {
    const [{ values }, length] = [whatIf, ref("busyReadAt").valueAsNumber];
    curves = null;
    redraw();
    ref("busyReadAt").disabled = !values;
    if (!values) {
      for (const name of ["busyReading", "busyBasis"]) ref(name).replaceChildren();
      ref("busyResult").textContent = NO_VALUES;
      return;
    }
    const loads = [...new Set([1, requests])];
    curves = loads.map((load) => ({
      ...curveInTheory(values, load),
      name: plural(load, "request"),
      tone: load > 1 ? "violet" : "muted",
    }));
    const named = ({ name, speedups, tone }) =>
      el("span", { style: `--swatch: var(--${tone})` }, ` ${name} ${times(speedups[length])}`);
    const pass = (tokens) => `${plural(tokens, "token")} (${fixed(passCost(values, tokens))} plain passes)`;
    ref("busyResult").textContent = busyVerdict(values, loads);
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
