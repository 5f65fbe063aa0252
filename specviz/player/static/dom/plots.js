// Plotly, themed from the page's own colours. It is large, so it loads after the stage has started.

import { el, isShown, root } from "./elements.js";

const MIN_INTERVAL = 140; // ms between redraws of a plot; the stage must stay smooth beside it
let [address, loading] = [null, null];

export function findPlotlyAt(url) {
  address = url;
}

/** Whether Plotly is there. After a failed download, the next call tries again. */
function loadPlotly() {
  loading ??= new Promise((resolve) => {
    if (window.Plotly) return resolve(true);
    const onerror = () => {
      loading = null;
      resolve(false);
    };
    document.head.append(el("script", { src: address, onload: () => resolve(true), onerror }));
  });
  return loading;
}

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

/** Return a function that asks for a redraw. `figure` is called when one is due, and gives {data, layout}, or nothing. */
export function plot(node, figure) {
  let [pending, last] = [false, 0];
  function draw() {
    [pending, last] = [false, performance.now()];
    if (!isShown(node)) return;
    const drawn = figure();
    if (!drawn) return window.Plotly.purge(node);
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
    window.Plotly.react(node, drawn.data, layout, { displayModeBar: false });
  }
  async function request() {
    if (pending || !isShown(node)) return;
    pending = true;
    const loaded = await loadPlotly();
    node.classList.toggle("unavailable", !loaded);
    if (loaded) setTimeout(draw, last + MIN_INTERVAL - performance.now());
    else pending = false;
  }
  new ResizeObserver(request).observe(node);
  root().addEventListener("redraw", request);
  return request;
}
