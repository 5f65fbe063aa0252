// The draft length: a slider, and its Auto switch. For a tunable run its track is that text's speedup at each length.
//
// The range input is real but unseen. It lies over the drawing, so pointers, keys and screen readers work as usual.

import { el, ref, svg } from "../dom/elements.js";
import { reporting } from "../dom/notice.js";
import { speedups } from "../model/replan.js";
import { speedupName } from "../model/words.js";

const MOVING_KEYS = /^(Arrow\w+|Home|End)$/;
const FOOT = 0.25; // of the plot's height, under the lowest speedup
const LEAST_RANGE = 0.5; // of speedups across the plot, so that noise does not look like a peak
const TICK = 4;
const RESTING_PLACE = 4; // of the thumb under Auto, which has no one length

/** It tells the session of every move, and of when the visitor lets go. What it shows is the session's. */
export class Slider {
  #session;
  #player;
  #figures = null; // for each length of a tunable run
  #curve = null; // their speedups
  #input = ref("length");
  #auto = ref("auto");

  constructor(session, player) {
    [this.#session, this.#player] = [session, player];
    const settle = reporting(() => session.settle());
    const move = (auto) => session.move(auto ? "auto" : this.#input.valueAsNumber);
    const choose = (auto) => {
      move(auto);
      settle();
    };
    this.#input.addEventListener("input", () => move(false));
    this.#input.addEventListener("change", settle);
    // The browser reports no move for a click on the thumb, or a key at the track's end. Both still choose a length.
    const chooseInPlace = () => (this.#auto.checked ? choose(false) : session.length.isHeld && settle());
    this.#input.addEventListener("click", chooseInPlace);
    this.#input.addEventListener("keyup", ({ key, shiftKey }) => MOVING_KEYS.test(key) && !shiftKey && chooseInPlace());
    this.#auto.addEventListener("change", () => choose(this.#auto.checked));
    player.watch(
      ({ run }) => [run.table],
      ({ run }) => this.#draw(run),
    );
    player.watch(
      () => player.standing,
      () => this.#render(),
    );
    session.onChange(() => this.#render());
    this.#draw(player.run);
  }

  #render() {
    const [{ run }, { value: length }, { effect, note }] = [this.#player, this.#session.length, this.#session.nextMove];
    const at = length === "auto" ? RESTING_PLACE : length;
    const auto = run.trace.settings.tree ? "auto, as a tree" : "auto";
    const speedup = this.#figures && length !== "auto" && length > 0 ? speedupName(this.#figures[at]) : "";
    this.#auto.checked = length === "auto";
    this.#input.value = at;
    ref("tuner").classList.toggle("resting", length === "auto");
    ref("lengthValue").textContent = { auto, 0: "0, plain" }[length] ?? length;
    ref("tunerNote").textContent = note;
    ref("knob").style.cssText = this.#place(at);
    ref("knob").firstElementChild.textContent = length === "auto" ? "drag" : speedup;
    this.#input.ariaValueText = [length, speedup].filter((part) => part !== "").join(", ");
    ref("tuner").classList.toggle("fixed", effect === "nothing");
    this.#input.disabled = this.#auto.disabled = effect === "nothing";
  }

  /** From 0 at the foot of the plot to 1 at its top. */
  #height(speedup) {
    if (!this.#curve || !speedup) return 0;
    const [lowest, highest] = [Math.min(...this.#curve), Math.max(...this.#curve)];
    return FOOT + ((1 - FOOT) * (speedup - lowest)) / Math.max(highest - lowest, LEAST_RANGE);
  }

  #place(length, speedup = this.#curve?.[length]) {
    return `--x: ${length / this.#input.max}; --y: ${this.#height(speedup)}`;
  }

  #draw(run) {
    this.#figures = run.table && speedups(run);
    this.#curve = this.#figures?.map(({ speedup }) => speedup);
    const longest = Number(this.#input.max);
    const lengths = Array.from({ length: longest + 1 }, (_, length) => length);
    const mark = (kind, style, text) => el("i", { class: kind, style }, text);
    const best = this.#curve?.indexOf(Math.max(...this.#curve));
    const hasRoom = (length) => best === undefined || Math.abs(length - best) > TICK / 2;
    const ticked = lengths.filter((length) => length % TICK === 0 && hasRoom(length));
    const ticks = ticked.map((length) => mark("tick", this.#place(length, 0), length));
    ref("tuner").classList.toggle("tunable", Boolean(this.#curve));
    ref("dial").replaceChildren(...ticks);
    if (this.#curve) {
      const points = lengths.map((length) => `${length},${1 - this.#height(this.#curve[length])}`).join(" ");
      const plot = svg(
        "svg",
        { viewBox: `0 0 ${longest} 1`, preserveAspectRatio: "none" },
        svg("polygon", { points: `0,1 ${points} ${longest},1` }),
        svg("polyline", { points }),
      );
      ref("dial").prepend(
        plot,
        mark(
          Math.max(...this.#curve.slice(longest / 2)) < 1 ? "level over" : "level",
          this.#place(0, 1),
          el("span", {}, "plain decoding"),
        ),
        mark("peak", this.#place(best)),
        mark("tick best", this.#place(best, 0), `best: ${best}`),
      );
    }
    this.#render();
  }
}
