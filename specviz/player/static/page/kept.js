// @ts-check
// The "Bring back" menu, and the storage that lets its list outlive a reload. The list ends with the tab.

import { el, ref } from "../dom/elements.js";
import { reporting } from "../dom/notice.js";
import { recall, remember } from "../dom/storage.js";
import { closeMenus } from "../dom/views.js";
import { shorten } from "../model/format.js";
import { Keeper, MAX_OF_A_KIND } from "../session/keeper.js";

/** @import { Entry } from "../session/keeper.js" */

const STORE = "specviz-kept-1";

/**
 * Store as many as there is room for, giving up the largest first.
 * @param {Entry[]} entries
 */
function store(entries) {
  const sizes = new Map(entries.map((entry) => [entry, JSON.stringify(entry).length]));
  let fitting = entries;
  while (!remember("sessionStorage", STORE, fitting) && fitting.length) {
    const largest = Math.max(...fitting.map((entry) => sizes.get(entry) ?? 0));
    fitting = fitting.filter((entry) => sizes.get(entry) !== largest);
  }
}

export function setUpKeeper() {
  const keeper = new Keeper(recall("sessionStorage", STORE) ?? []);
  const arrivedBy = location.search; // a Space's frame gets this again at a reload, whatever its address is by then
  const save = () => store(keeper.forStorage([arrivedBy, location.search]));
  addEventListener("pagehide", save);
  document.addEventListener("visibilitychange", () => document.hidden && save()); // a phone may drop a hidden tab

  const bringBack = reporting((/** @type {Entry} */ entry) => {
    closeMenus();
    keeper.bringBack(entry);
  });
  const item = (/** @type {Entry} */ entry) =>
    el(
      "button",
      { type: "button", onclick: () => bringBack(entry) },
      el("bdi", {}, shorten(entry.title, 60)),
      el("small", {}, entry.detail),
    );
  keeper.onChange(() => {
    const hint = el("p", { class: "hint" }, `This tab keeps your last ${MAX_OF_A_KIND} of each kind.`);
    ref("kept").replaceChildren(...keeper.entries.map(item), hint);
    ref("keptMenu").hidden = !keeper.entries.length;
  });
  return keeper;
}
