// Plain and speculative decoding side by side, on the run’s own clock.

import { el, isShown, prefersStillness, ref, svg } from "../dom/elements.js";
import { onPlaybackKeys } from "../dom/keys.js";
import { onRedraw } from "../dom/views.js";
import { modelName, plural, seconds, shorten } from "../model/format.js";
import { billing, laneResult, lanesOf } from "../model/race.js";
import { measure } from "../model/run.js";
import { speedupName } from "../model/words.js";

/** The speedup, once every round is in. Plain decoding against itself has none. */
function outcome(run) {
  const { speedup, estimated, isPlain } = measure(run.rounds);
  if (!run.ended || isPlain || !speedup) return [];
  const attributes = { class: speedup < 1 ? "bad" : "good", "data-ref": "raceSpeedup" };
  return [": ", el("b", attributes, speedupName({ speedup, estimated })), " as fast"];
}

function timeline(lanes, duration) {
  const blocks = lanes.flatMap(({ passes }, lane) =>
    passes.flatMap(({ start, parts }) => {
      let x = start;
      return Object.entries(parts).map(([kind, time]) => {
        x += time;
        const [left, width] = [x - time, time].map((value) => `${(100 * value) / duration}%`);
        return svg("rect", { class: kind, x: left, width, y: `${lane * 54}%`, height: "46%" });
      });
    }),
  );
  return svg("svg", {}, blocks);
}

class Lane {
  #shown = -1;

  constructor(name, { firstText, passes }, run) {
    Object.assign(this, {
      firstText,
      passes,
      run,
      count: el("span"),
      text: el("div", { dir: "auto", tabindex: 0, translate: "no" }),
    });
    this.node = el("div", { class: "lane" }, el("h3", {}, name, this.count), this.text);
  }

  get end() {
    return this.passes.at(-1)?.end ?? 0;
  }

  show(time) {
    const { passes, run } = this;
    const done = passes.findLastIndex((pass) => pass.end <= time) + 1;
    if (done === this.#shown) return;
    this.#shown = done;
    const texts = [this.firstText, ...passes.slice(0, done).map((pass) => pass.text)];
    const finished = run.ended && done === passes.length;
    this.text.replaceChildren(texts.slice(0, -1).join(""), el(finished ? "span" : "mark", {}, texts.at(-1)));
    this.text.scrollTop = this.text.scrollHeight;
    this.node.classList.toggle("finished", finished);
    this.count.textContent = finished
      ? laneResult(this, measure(run.rounds).estimated)
      : `${plural(done, "pass")} so far`;
  }
}

export function setUpRace({ player }) {
  const [scrub, cover] = [ref("raceScrub"), el("i")];
  let [lanes, raced, duration, time, playing, frame] = [[], [], 1, 0, false, 0];

  function show(at) {
    // While rounds still arrive, the clock waits for them.
    const known = player.run.ended ? duration : Math.min(...lanes.map((lane) => lane.end || duration));
    time = Math.min(at, known);
    for (const lane of lanes) lane.show(time);
    cover.style.left = `${(100 * time) / duration}%`;
    scrub.value = (1000 * time) / duration;
    ref("raceClock").textContent = seconds(time);
    const over = time >= duration && !player.run.streaming;
    playing &&= !over;
    ref("racePlay").textContent = playing ? "Pause" : over ? "Replay" : "Play";
  }

  function play(from) {
    let last = performance.now();
    const tick = () => {
      const now = performance.now();
      playing &&= isShown(scrub);
      show(time + (playing ? ((now - last) / 1000) * Number(ref("raceSpeed").value) : 0));
      last = now;
      if (playing) frame = requestAnimationFrame(tick);
    };
    [time, playing] = [from, true];
    cancelAnimationFrame(frame);
    tick();
  }

  function toggle() {
    playing = !playing;
    if (playing) play(time < duration ? time : 0);
  }

  /** Race whatever run is on the stage, from the start whenever it is a new one or the race comes into sight. */
  function prepare() {
    const { run } = player;
    const [before, state] = [raced, isShown(scrub) ? [run, run.rounds.at(-1), run.ended] : []];
    raced = state;
    if (state.every((value, index) => value === before[index])) return;
    const { title, names, notes } = billing(run);
    const { prompt, model, hardware } = run.trace;
    lanes = lanesOf(run).map((lane, index) => new Lane(names[index], lane, run));
    duration = Math.max(1e-6, ...lanes.map((lane) => lane.end));
    const origin = run.started ? `${run.source}: ${modelName(model)} on ${hardware}, ` : "";
    ref("raceTitle").replaceChildren(title, ...outcome(run));
    ref("raceOrigin").textContent = [`${origin}“${shorten(prompt, 60)}”`, ...notes].join(" ");
    ref("raceLanes").replaceChildren(...lanes.map((lane) => lane.node));
    ref("raceTimeline").replaceChildren(timeline(lanes, duration), cover);
    ref("raceReading").hidden = !run.rounds.some((round) => round.drafter_prefill_seconds);
    if (prefersStillness()) show(duration);
    else if (run === before[0]) show(time);
    else play(0);
  }

  ref("racePlay").addEventListener("click", toggle);
  scrub.addEventListener("input", () => {
    playing = false;
    show((scrub.valueAsNumber / 1000) * duration);
  });
  onPlaybackKeys(ref("race"), { " ": toggle });
  player.onChange(prepare);
  onRedraw(prepare);
}
