// Play, pause, step, scrub and speed, by button and by keyboard.

import { ref } from "../dom/elements.js";
import { onPlaybackKeys } from "../dom/keys.js";

export function setUpTransport(player) {
  const [scrub, beats] = [ref("scrub"), [...ref("beats").children]];
  ref("play").addEventListener("click", () => player.toggle());
  ref("step").addEventListener("click", () => player.step());
  ref("back").addEventListener("click", () => player.back());
  scrub.addEventListener("input", () => player.seek(3 * scrub.valueAsNumber));
  ref("pace").addEventListener("change", ({ target }) => {
    player.pace = target.value;
    player.changed();
  });
  beats.forEach((button, phase) => {
    button.addEventListener("click", () => player.seek(3 * Math.max(player.round, 1) - 2 + phase));
  });
  onPlaybackKeys(ref("stage"), {
    " ": () => player.run.started && player.toggle(),
    ArrowRight: ({ shiftKey }) => (shiftKey ? player.seek(player.beat + 1) : player.step()),
    ArrowLeft: ({ shiftKey }) => (shiftKey ? player.seek(player.beat - 1) : player.back()),
  });

  player.onChange(() => {
    const { run, round, finished } = player;
    for (const control of [ref("play"), ref("step"), ref("back"), scrub, ...beats]) control.disabled = !run.started;
    ref("play").textContent = player.playing ? "Pause" : finished ? "Replay" : "Play";
    scrub.max = run.rounds.length + run.ended;
    scrub.value = round + finished;
    ref("counter").textContent = run.started ? `round ${round} of ${run.rounds.length}${run.streaming ? "+" : ""}` : "";
    beats.forEach((button, phase) => {
      button.setAttribute("aria-pressed", round > 0 && !finished && !player.hurried && phase === player.phase);
    });
  });
}
