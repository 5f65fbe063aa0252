// The compact player: the stage, its result and its slider alone, for a post, a notebook or a film.

import { el, ref, root } from "../dom/elements.js";
import { onward } from "../dom/onward.js";
import { followTheme } from "../dom/theme.js";
import { learnDrafters } from "../model/words.js";
import { DraftLength } from "../session/length.js";
import { Player } from "../session/player.js";
import { Session } from "../session/session.js";
import { unpack } from "../sources/unpack.js";
import { setUpStage } from "../stage/stage.js";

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

export async function mount({ packed, drafters, sourceAddress }) {
  followTheme();
  learnDrafters(drafters);
  const player = new Player();
  const session = new Session({ player, length: new DraftLength() });
  session.show(await unpack(packed));
  setUpStage({ player, session });
  ref("tuner").hidden = !player.run.table;
  const about = [el("summary", { translate: "no" }, "specviz"), el("div", {}, onward({ sourceAddress }))];
  ref("playback").after(el("details", { class: "playback about", "data-ref": "about" }, about));
  player.changed();
  playWhenSeen(player);
}
