// @ts-check
// Whether the server can be reached, as far as the page's requests and an occasional probe can tell.

import { Observable } from "../model/observable.js";
import { Outage } from "./source.js";

const SILENCE = 6000; // ms; a working stream speaks at least once a second
const GRACE = 2000; // ms for a silent stream to speak, once the server is known to answer
const PULSE = { ok: 15_000, silent: 3000, lost: 3000 }; // ms between probes

export class Connection extends Observable {
  /** @type {"ok" | "silent" | "lost"} */
  state = "ok";
  #numStreams = 0;
  #pulse = 0;

  /** @param {string} root The app's address. */
  constructor(root) {
    super();
    this.root = root;
  }

  /**
   * Ask one of the app's own routes. Anything but an answer in JSON is an outage.
   * @param {string} path
   * @param {RequestInit} [options]
   * @returns {Promise<{ ok: boolean, answer: any }>}
   */
  async fetchJson(path, options) {
    try {
      const response = await fetch(`${this.root}/specviz/${path}`, options);
      return { ok: response.ok, answer: await response.json() };
    } catch {
      throw this.lose();
    }
  }

  /** Note that a request found no server, and return the error to throw. */
  lose() {
    this.#set("lost");
    return new Outage();
  }

  /**
   * Watch a stream, which calls `heard` for all that it gets and `end` when it is over.
   * One that falls silent while the server still answers has died on the way, as when a phone sleeps. One that has
   * never spoken may only be behind a proxy that buffers it.
   */
  watchStream() {
    let [timer, hasSpoken] = [0, false];
    const wait = (/** @type {number} */ ms, /** @type {() => void} */ then) => {
      clearTimeout(timer);
      timer = setTimeout(then, ms);
    };
    const suspect = async () => {
      this.#set("silent");
      const [asked, state] = [timer, await this.#probe()];
      if (timer !== asked) return;
      if (state !== "ok" || !hasSpoken) return wait(PULSE.silent, suspect);
      wait(GRACE, () => {
        stream.isDead = true;
        this.#set("ok");
      });
    };
    const stream = {
      isDead: false,
      heard: () => {
        hasSpoken = true;
        wait(SILENCE, suspect);
        this.#set("ok");
      },
      end: () => {
        clearTimeout(timer);
        timer = 0;
        this.#numStreams -= 1;
      },
    };
    this.#numStreams += 1;
    wait(SILENCE, suspect);
    return stream;
  }

  /** @returns {Promise<Connection["state"]>} */
  async #probe() {
    const signal = AbortSignal.timeout(SILENCE);
    const address = `${this.root}/specviz/static/icon.svg`;
    const response = await fetch(address, { method: "HEAD", cache: "no-store", signal }).catch(() => null);
    return response?.ok ? "ok" : signal.aborted ? "silent" : "lost";
  }

  /** @param {Connection["state"]} state */
  #set(state) {
    const takePulse = async () => this.#set(this.#numStreams || document.hidden ? this.state : await this.#probe());
    clearTimeout(this.#pulse);
    this.#pulse = setTimeout(takePulse, PULSE[state]);
    if (state === this.state) return;
    this.state = state;
    this.changed();
  }
}
