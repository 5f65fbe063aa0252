// The compact player: the stage, its result and its slider alone, for a post, a notebook or a film.

import { ref, root } from "../dom.js";
import { Player } from "../player.js";
import { replan } from "../replan.js";
import { Run } from "../run.js";
import { Slider } from "../stage/slider.js";
import { setUpStage } from "../stage/stage.js";
import { unpack } from "../unpack.js";
import { learnDrafters } from "../words.js";

function followTheme() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => document.body.classList.toggle("dark", dark.matches);
  dark.addEventListener("change", apply);
  apply();
}

/** It may be far down a page, among others, so it waits to be seen. */
function playWhenSeen(player) {
  const observer = new IntersectionObserver(
    (entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      observer.disconnect();
      if (player.beat === 0) player.play();
    },
    { threshold: 0.4 },
  );
  observer.observe(root());
}

export async function mount({ packed, drafters }) {
  followTheme();
  learnDrafters(drafters);
  const player = new Player();
  player.load(new Run({ trace: await unpack(packed), source: "recording" }));
  setUpStage(player);
  const slider = new Slider(player);
  slider.length = player.run.trace.settings.draft_length;
  slider.onChange(() => replan(player, slider.length));
  ref("tuner").hidden = !player.run.table;
  player.changed();
  playWhenSeen(player);
}
