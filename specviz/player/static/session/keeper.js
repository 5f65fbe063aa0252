// @ts-check
// Nothing of the visitor's is thrown away. Whatever is about to be replaced comes here first, and can be brought back.

import { Observable } from "../model/observable.js";

export const MAX_OF_A_KIND = 8;

/**
 * Something of the visitor's. All versions with one title and key count as one thing towards the limit.
 * @typedef {object} Belonging
 * @property {string} title
 * @property {string} detail
 * @property {string | number} key
 * @property {string} [version]
 * @property {any} data What it takes to put it back. It has to survive JSON.
 */

/**
 * `open` marks what was on the page when it last closed, and `queries` are the addresses that the page had then.
 * @typedef {Belonging & { kind: string, open?: boolean, queries?: string[] }} Entry
 */

/**
 * @typedef {object} Kind
 * @property {(isClosing: boolean) => Belonging | null} current What is on the page, if it is the visitor's own.
 * @property {(data: any) => void} restore
 */

const thing = (/** @type {Entry} */ { kind, title, key }) => JSON.stringify([kind, title, key]);
const same = (/** @type {Entry} */ a, /** @type {Entry} */ b) => thing(a) === thing(b) && a.version === b.version;

/**
 * The newest few things of each kind, and the newest few versions of each thing.
 * @param {Entry[]} entries Newest first.
 */
const withinLimits = (entries) =>
  entries.filter((entry) => {
    const things = [...new Set(entries.filter(({ kind }) => kind === entry.kind).map(thing))];
    const versions = entries.filter((each) => thing(each) === thing(entry));
    return Math.max(things.indexOf(thing(entry)), versions.indexOf(entry)) < MAX_OF_A_KIND;
  });

/** After bringing something back, it dispatches an event named for the kind. */
export class Keeper extends Observable {
  /** @type {Record<string, Kind>} */
  #kinds = {};
  #entries;

  /** @param {Entry[]} stored What `forStorage` gave when the page last closed. */
  constructor(stored = []) {
    super();
    this.#entries = stored;
  }

  /** What this page can bring back, newest first. */
  get entries() {
    return this.#entries.filter(({ kind }) => kind in this.#kinds);
  }

  /**
   * @param {string} kind
   * @param {Kind} how
   */
  register(kind, how) {
    this.#kinds[kind] = how;
    this.changed();
  }

  /**
   * Call this before replacing what is on the page.
   * @param {string} kind
   */
  keep(kind) {
    this.#set(this.#behind(this.#current(kind)));
  }

  /**
   * Put an entry on the page. What it replaces is kept in turn.
   * @param {Entry} entry
   */
  bringBack(entry) {
    this.#entries = this.#entries.filter((each) => each !== entry);
    this.keep(entry.kind);
    this.#kinds[entry.kind].restore(entry.data);
    this.#set(this.#entries.filter((each) => !same(each, entry)));
    this.dispatchEvent(new Event(entry.kind));
  }

  /**
   * Put back what was on the page before a reload.
   * @param {string} kind
   * @param {string | false} [query] If given, only do so if the page had that address then.
   */
  reopen(kind, query) {
    const entry = this.entries.find((each) => each.kind === kind && each.open);
    if (entry && (!query || entry.queries?.includes(query))) this.bringBack(entry);
  }

  /**
   * Stop offering what is on the page anyway.
   * @param {string} kind
   */
  forgetCurrent(kind) {
    const [current] = this.#current(kind);
    this.#set(this.#entries.filter((entry) => !current || !same(entry, current)));
  }

  /**
   * Every entry, behind what is on the page now.
   * @param {string[]} queries
   */
  forStorage(queries) {
    const open = Object.keys(this.#kinds).flatMap((kind) => this.#current(kind, true));
    return this.#behind(open).map((entry) => ({ ...entry, open: open.includes(entry), queries }));
  }

  /**
   * @param {string} kind
   * @returns {Entry[]}
   */
  #current(kind, isClosing = false) {
    const belonging = this.#kinds[kind]?.current(isClosing);
    return belonging ? [{ kind, ...belonging }] : [];
  }

  /** @param {Entry[]} newest */
  #behind(newest) {
    return withinLimits([...newest, ...this.#entries.filter((entry) => !newest.some((each) => same(each, entry)))]);
  }

  /** @param {Entry[]} entries */
  #set(entries) {
    this.#entries = entries;
    this.changed();
  }
}
