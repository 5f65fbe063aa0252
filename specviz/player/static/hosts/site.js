// @ts-check
// The page on a static host. It holds the lesson's recordings, and the visitor's own browser makes the runs.

import { el, ref } from "../dom/elements.js";
import { notify, reporting } from "../dom/notice.js";
import { recall, remember } from "../dom/storage.js";
import { mount as mountPage } from "../page/mount.js";
import { Browser } from "../sources/browser/browser.js";
import { packedRecordings } from "../sources/recordings.js";

/** @typedef {Awaited<ReturnType<typeof mountPage>>} Page */

const LOADING = "specviz-loading-1";
const CRASHED =
  "The page closed while it loaded the model, so this device probably has too little memory; the examples still play.";

/** @param {import("../page/mount.js").Host & { recordings: Record<string, string>, manifest: any }} config From site/export.py. */
export async function mount({ recordings, manifest, ...config }) {
  const source = new Browser(manifest);
  const page = await mountPage({ ...config, source, recording: packedRecordings(recordings) });
  offerRemoval(source, page);
  noticeCrashes(source, page);
  return page;
}

/** @type {(source: Browser, page: Page) => void} */
function offerRemoval(source, { session }) {
  const remove = reporting(async () => {
    if (session.expectsRounds) session.stop();
    await source.remove();
    notify("The model is removed from this browser.");
  });
  const button = el("button", { type: "button", class: "removal", onclick: remove });
  const render = () => {
    button.hidden = !source.storedBytes;
    button.textContent = `Remove the stored model (${Math.ceil(source.storedBytes / 1e6)} MB)`;
  };
  ref("status").parentElement.after(button);
  source.onChange(render);
  render();
}

/**
 * A tab that runs out of memory is closed with no warning. So the request is stored while the model loads, and if it
 * is still there on arrival, that is what happened. The model never loads unasked, so a reload is safe.
 * @type {(source: Browser, page: Page) => void}
 */
function noticeCrashes(source, { form, session }) {
  const lost = recall("sessionStorage", LOADING);
  const note = (/** @type {boolean} */ isLoading) => remember("sessionStorage", LOADING, isLoading && form?.request);
  note(false);
  source.onChange(() => note(source.isLoading));
  addEventListener("pagehide", () => note(false));
  if (!lost) return;
  session.propose(lost);
  notify(CRASHED, "error");
}
