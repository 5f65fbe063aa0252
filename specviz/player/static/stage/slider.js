// The draft length: a slider, and its Auto switch. For a tunable run its track is that text's speedup at each length.
//
// The range input is real but unseen. It lies over the drawing, so pointers, keys and screen readers work as usual.

import { el, Observable, ref, svg } from "../dom.js";
import { times } from "../format.js";
import { speedups } from "../replan.js";

const MOVING_KEYS = /^(Arrow\w+|Home|End)$/;
const FOOT = 0.25; // of the plot's height, under the lowest speedup
const LEAST_RANGE = 0.5; // of speedups across the plot, so that noise does not look like a peak
const TICK = 4;

/** It dispatches "change" at every move, and "settle" when the visitor lets go. */
export class Slider extends Observable {
  /** What a move does to a run that has no draft table. Null means nothing, which disables the slider. */
  otherwise = () => null;
  #player;
  #curve = null;
  #input = ref("length");
  #auto = ref("auto");

  constructor(player) {
    super();
    this.#player = player;
    const settle = () => this.dispatchEvent(new Event("settle"));
    const move = (auto) => {
      this.#auto.checked = auto;
      this.changed();
      this.render();
    };
    // The browser reports no move for a click on the thumb, or a key at the track's end. Both still choose a length.
    const choose = () => {
      move(false);
      settle();
    };
    this.#input.addEventListener("input", () => move(false));
    this.#input.addEventListener("change", settle);
    this.#input.addEventListener("click", choose);
    this.#input.addEventListener("keyup", ({ key, shiftKey }) => MOVING_KEYS.test(key) && !shiftKey && choose());
    this.#auto.addEventListener("change", () => {
      move(this.#auto.checked);
      settle();
    });
    player.watch(
      ({ run }) => [run.table],
      ({ run }) => this.#draw(run),
    );
    player.watch(
      ({ run }) => [run, run.trace, run.streaming],
      () => this.render(),
    );
    this.#draw({});
  }

  /** "auto", or a number. */
  get length() {
    return this.#auto.checked ? "auto" : this.#input.valueAsNumber;
  }

  set length(length) {
    this.#auto.checked = length === "auto";
    if (length !== "auto") this.#input.value = length;
    this.render();
  }

  render() {
    const [{ run }, { length }, at] = [this.#player, this, this.#input.valueAsNumber];
    if (!run) return;
    const note = this.#curve ? replanning(run.trace) : this.otherwise(run);
    const auto = run.trace.settings.tree ? "auto, as a tree" : "auto";
    const speedup = this.#curve && length !== "auto" && length > 0 ? times(this.#curve[at]) : "";
    ref("tuner").classList.toggle("resting", length === "auto");
    ref("lengthValue").textContent = { auto, 0: "0, plain" }[length] ?? length;
    ref("tunerNote").textContent = note ?? "This run was not recorded at every length, so it cannot be tuned here.";
    ref("knob").style.cssText = this.#place(at);
    ref("knob").firstElementChild.textContent = length === "auto" ? "drag" : speedup;
    this.#input.ariaValueText = [length, speedup].filter((part) => part !== "").join(", ");
    this.#input.disabled = this.#auto.disabled = note === null;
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
    this.#curve = run.table ? speedups(run) : null;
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
    this.render();
  }
}

const replanning = ({ hardware }) => `Replanned with times measured on ${hardware}.`;
