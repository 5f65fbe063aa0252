// Nothing of the visitor's is thrown away. Whatever is about to be replaced comes here first, and the
// "Bring back" menu returns it. The list outlives a reload, and ends with the tab.

import { el, ref } from "./dom.js";
import { shorten } from "./format.js";
import { reporting } from "./notice.js";
import { closeMenus } from "./views.js";

const STORE = "specviz-kept-1";
const MAX_OF_A_KIND = 8;

const same = (a, b) => a.kind === b.kind && a.title === b.title && (a.key ?? a.detail) === (b.key ?? b.detail);

function stored() {
  try {
    return JSON.parse(sessionStorage.getItem(STORE)) ?? [];
  } catch {
    return []; // a frame may be denied storage
  }
}

/** Store as many as there is room for, the smallest first. */
function store(entries) {
  const bySize = entries.toSorted((a, b) => JSON.stringify(a).length - JSON.stringify(b).length);
  for (let count = entries.length; count >= 0; count--) {
    try {
      const fitting = bySize.slice(0, count);
      return sessionStorage.setItem(STORE, JSON.stringify(entries.filter((entry) => fitting.includes(entry))));
    } catch {}
  }
}

/** After bringing something back, it dispatches an event named for the kind. */
export class Keeper extends EventTarget {
  #kinds = {};
  #entries = stored();

  constructor() {
    super();
    const arrivedBy = location.search; // a Space's frame gets this again at a reload, whatever its address is by then
    addEventListener("pagehide", () => {
      const marks = { open: true, queries: [arrivedBy, location.search] };
      const open = Object.keys(this.#kinds).flatMap((kind) => this.#current(kind, marks));
      store(this.#behind(open));
    });
    this.#set(this.#entries);
  }

  /**
   * `current` gives {title, detail, key, data} for what is on the page, if it is the visitor's own. Entries with
   * one title and key are one entry. It is told whether the page is closing.
   * `restore` takes that data, which has to survive JSON.
   */
  register(kind, { current, restore }) {
    this.#kinds[kind] = { current, restore };
  }

  /** Call this before replacing what is on the page. */
  keep(kind) {
    this.#set(this.#behind(this.#current(kind)));
  }

  /** Put back what was on the page before a reload. With a `query`, only if the page had that address then. */
  reopen(kind, query) {
    const entry = this.#entries.find((each) => each.kind === kind && each.open);
    if (entry && (!query || entry.queries?.includes(query))) this.#restore(entry);
  }

  /** Stop offering what is on the page anyway. */
  forgetCurrent(kind) {
    const [current] = this.#current(kind);
    this.#set(this.#entries.filter((entry) => !current || !same(entry, current)));
  }

  #current(kind, marks = {}) {
    const entry = this.#kinds[kind].current(Boolean(marks.open));
    return entry ? [{ kind, ...entry, ...marks }] : [];
  }

  /** The list, with `newest` at its head. */
  #behind(newest) {
    const older = this.#entries.filter((entry) => !newest.some((each) => same(each, entry)));
    const all = [...newest, ...older.map((entry) => ({ ...entry, open: false }))];
    return all.filter((entry) => all.filter(({ kind }) => kind === entry.kind).indexOf(entry) < MAX_OF_A_KIND);
  }

  #restore(entry) {
    closeMenus();
    this.#set(this.#entries.filter((each) => each !== entry));
    this.#kinds[entry.kind].restore(entry.data);
    this.dispatchEvent(new Event(entry.kind));
  }

  #set(entries) {
    this.#entries = entries;
    const item = (entry) =>
      el(
        "button",
        { type: "button", onclick: reporting(() => this.#restore(entry)) },
        el("bdi", {}, shorten(entry.title, 60)),
        el("small", {}, entry.detail),
      );
    const hint = el("p", { class: "hint" }, `This tab keeps your last ${MAX_OF_A_KIND} of each kind.`);
    ref("kept").replaceChildren(...entries.map(item), hint);
    ref("keptMenu").hidden = !entries.length;
  }
}
