// The playhead. It paces a run for the eye, and never touches a measured time.
//
// It counts beats, three to a round: 0 is before the first round, 3r is round r complete, and one
// past the last round is the finish.

import { Observable } from "../model/observable.js";

const SHARES = [0.3, 0.33, 0.37]; // of a round's time, for draft, verify and keep
const TOO_QUICK_FOR_BEATS = 0.5; // seconds a round; any faster and only its result is shown
const STEPPED_ROUND = 1.8;
const LINGERING_ROUND = 3.6;

/** Seconds on screen for a round, given how many have played since the pace began. */
const PACES = {
  tour: (played) => Math.max(3.2 * 0.66 ** Math.max(played - 1, 0), 0.24 * 0.98 ** played),
  teaching: () => 5,
  steady: () => 1.6,
  brisk: () => 0.35,
  real: () => 0,
};

export class Player extends Observable {
  /** @type {import("../model/run.js").Run} */
  run = null;
  beat = 0;
  playing = false;
  pace = "tour";
  /** Whether the view is of one pass at a time. Then Step is slower, and the tour never gathers speed. */
  lingers = false;
  #paceFrom = 0;
  #stopAt = Number.POSITIVE_INFINITY;
  #stepping = false;
  #awaitsBeat = false;
  #elapsed = 0;
  #lastFrame = 0;
  #frame = 0;

  /** The round on the bench, from 1; 0 before the first. */
  get round() {
    return Math.min(Math.ceil(this.beat / 3), this.run.rounds.length);
  }

  /** 0 draft, 1 verify, 2 keep. */
  get phase() {
    return this.finished ? 2 : (this.beat + 2) % 3;
  }

  /** How many rounds have joined the text. */
  get committed() {
    return Math.floor(this.beat / 3);
  }

  /** The rounds that every figure beside the stage is about. */
  get played() {
    return this.run.rounds.slice(0, this.committed);
  }

  /** All that those figures depend on, for `watch`. */
  get standing() {
    const { run } = this;
    return [run, run.rounds.length, run.streaming, this.committed, this.finished];
  }

  get finished() {
    return this.beat > 3 * this.run.rounds.length;
  }

  /** Whether rounds go by too fast to animate. */
  get hurried() {
    return this.playing && this.round > 0 && this.#roundSeconds() < TOO_QUICK_FOR_BEATS;
  }

  get #lastBeat() {
    return 3 * this.run.rounds.length + (this.run.ended ? 1 : 0);
  }

  /** Put a run on the stage, paused. Part way in, the pace slows again so that a new draft length can be seen. */
  load(run, beat = 0) {
    this.run = run;
    this.#paceFrom = beat ? Math.floor(beat / 3) - 2 : 0;
    this.seek(beat);
  }

  play({ until = Number.POSITIVE_INFINITY, stepping = false } = {}) {
    if (this.finished) this.beat = this.#paceFrom = 0;
    [this.playing, this.#stopAt, this.#stepping, this.#elapsed] = [true, until, stepping, 0];
    this.#lastFrame = performance.now();
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => this.#tick());
    this.changed();
  }

  /** Stay paused, but move on by one beat as soon as the run has it. */
  awaitNextBeat() {
    this.#awaitsBeat = true;
  }

  changed() {
    if (this.#awaitsBeat && !this.playing && this.beat < this.#lastBeat) this.seek(this.beat + 1);
    else super.changed();
  }

  pause() {
    this.playing = this.#awaitsBeat = false;
    cancelAnimationFrame(this.#frame);
    this.changed();
  }

  toggle() {
    if (this.playing) this.pause();
    else this.play();
  }

  seek(beat) {
    this.beat = Math.max(0, Math.min(beat, this.#lastBeat));
    this.pause();
  }

  /** Play the rest of a paused round, or else the next one, and then wait. */
  step() {
    this.seek(this.playing ? 3 * this.round + 1 : this.beat + 1);
    if (this.phase < 2) this.play({ until: 3 * this.round, stepping: true });
  }

  back() {
    this.seek(3 * (this.finished ? this.round : this.round - 1));
  }

  #roundSeconds() {
    if (this.#stepping) return this.lingers ? LINGERING_ROUND : STEPPED_ROUND;
    const least = this.lingers && this.pace === "tour" ? LINGERING_ROUND : 0;
    const paced = PACES[this.pace](this.round - 1 - this.#paceFrom);
    return Math.max(least, paced, this.run.rounds[this.round - 1].seconds);
  }

  /** How long the beat on screen lasts, while it plays. */
  beatSeconds() {
    if (this.beat === 0) return 0;
    const seconds = this.#roundSeconds();
    return seconds * (seconds < TOO_QUICK_FOR_BEATS ? Number(this.phase === 2) : SHARES[this.phase]);
  }

  #tick() {
    const [now, before] = [performance.now(), this.beat];
    const end = Math.min(this.#lastBeat, this.#stopAt);
    this.#elapsed += Math.min((now - this.#lastFrame) / 1000, 0.25); // a hidden tab does not run on
    this.#lastFrame = now;
    while (this.beat < end && this.#elapsed >= this.beatSeconds()) {
      this.#elapsed -= this.beatSeconds();
      this.beat += 1;
    }
    if (this.finished || this.beat >= this.#stopAt) return this.pause();
    if (this.beat === end) this.#elapsed = Math.min(this.#elapsed, this.beatSeconds()); // waiting for more rounds
    if (this.beat !== before) this.changed();
    this.#frame = requestAnimationFrame(() => this.#tick());
  }
}
