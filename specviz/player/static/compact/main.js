// The compact player: the stage and its result alone, for a post, a notebook or a film.

import { root } from "../dom.js";
import { Player } from "../player.js";
import { Run } from "../run.js";
import { setUpStage } from "../stage/stage.js";
import { learnDrafters } from "../words.js";

/** From JSON that was gzipped and then written in base64. */
function unpack(text) {
  const bytes = new Blob([Uint8Array.from(atob(text), (character) => character.charCodeAt(0))]);
  return new Response(bytes.stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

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
  player.changed();
  playWhenSeen(player);
}
