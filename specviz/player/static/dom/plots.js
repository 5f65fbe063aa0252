// Plotly, themed from the page's own colours.

import { root } from "./elements.js";
import { loadPlotly } from "./plotly.js";

const MIN_INTERVAL = 140; // ms between redraws of a plot; the stage must stay smooth beside it
const LEAST_SIZE = 48; // px; Plotly needs room beyond its margins, and a plot has none while a layout changes

export const colour = (name) => getComputedStyle(root()).getPropertyValue(`--${name}`).trim();

/** Plotly reads tags and entities in labels. This makes any text stand for itself. */
export const literal = (text) => text.replace(/[&<>$%{}]/g, (character) => `&#${character.codePointAt(0)};`);

export const axis = (title, options = {}) => ({
  title: { text: title, standoff: 6 },
  gridcolor: colour("grid"),
  zeroline: false,
  fixedrange: true,
  automargin: true,
  ...options,
});

/** A dashed line across the plot: plain decoding, or what it costs. */
export const levelLine = (y, text, textposition = "end") => ({
  type: "line",
  xref: "paper",
  x0: 0,
  x1: 1,
  y0: y,
  y1: y,
  line: { color: colour("muted"), width: 1.5, dash: "dash" },
  label: { text, textposition, yanchor: "top", font: { color: colour("muted") } },
});

export const LEGEND = { showlegend: true, legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" } };

const hasRoom = (node) => Math.min(node.clientWidth, node.clientHeight) >= LEAST_SIZE;

/**
 * Return a function that asks for a redraw. `figure` is called when one is due, and gives {data, layout}, or nothing.
 * A plot beside an animation passes the `lull` in which Plotly may start.
 */
export function plot(node, figure, lull = undefined) {
  let [pending, last] = [false, 0];
  function draw(Plotly) {
    [pending, last] = [false, performance.now()];
    if (!hasRoom(node)) return;
    const drawn = figure();
    if (!drawn) return Plotly.purge(node);
    const style = getComputedStyle(root());
    const layout = {
      width: node.clientWidth,
      height: node.clientHeight,
      margin: { l: 8, r: 10, t: 8, b: 8 },
      font: { family: style.fontFamily, size: 0.85 * Number.parseFloat(style.fontSize), color: colour("muted") },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      showlegend: false,
      ...drawn.layout,
    };
    Plotly.react(node, drawn.data, layout, { displayModeBar: false });
  }
  async function request() {
    if (pending || !hasRoom(node)) return;
    pending = true;
    const Plotly = await loadPlotly(lull);
    node.classList.toggle("unavailable", !Plotly);
    if (Plotly) setTimeout(draw, last + MIN_INTERVAL - performance.now(), Plotly);
    else pending = false;
  }
  new ResizeObserver(request).observe(node);
  root().addEventListener("redraw", request);
  return request;
}
