// @ts-check
// Getting Plotly. It is most of the page's weight, and stops the page while it starts, so the two steps are kept apart:
// fetching happens in the background, and a plot chooses the moment to start it.

import { inflate } from "../sources/unpack.js";
import { el } from "./elements.js";

/** @type {string | null} Null in an export, which ends with a packed copy. */
let address = null;
/** @type {Promise<Blob> | null} */
let fetching = null;
/** @type {Promise<unknown> | null} */
let starting = null;

/** @param {string} url */
export function findPlotlyAt(url) {
  address = url;
}

async function download() {
  if (address) {
    const response = await fetch(address);
    if (!response.ok) throw new Error(response.statusText);
    return response.blob();
  }
  if (document.readyState === "loading") await new Promise((done) => addEventListener("DOMContentLoaded", done));
  return inflate(document.getElementById("specviz-plotly")?.textContent ?? "").blob();
}

/** @param {Blob} source */
function start(source) {
  const src = URL.createObjectURL(new Blob([source], { type: "text/javascript;charset=utf-8" }));
  return new Promise((onload, onerror) => document.head.append(el("script", { src, onload, onerror })));
}

/**
 * Plotly, or null if it cannot be had. After a failure, the next call tries again.
 * @param {() => Promise<unknown>} [lull] Resolves when nobody would notice the page stopping for a moment.
 * @returns {Promise<any>}
 */
export async function loadPlotly(lull) {
  try {
    fetching ??= download();
    const source = await fetching;
    if (!starting) await lull?.();
    starting ??= start(source);
    await starting;
    return Reflect.get(window, "Plotly");
  } catch {
    fetching = starting = null;
    return null;
  }
}
