// @ts-check
// The Inside view: a picture of the pass on screen, and the inspector.

import { bringIntoSight, isShown, ref } from "../dom/elements.js";
import { currentView, onRedraw } from "../dom/views.js";
import { passOf } from "../model/pass.js";
import { Inspector } from "./inspector.js";
import { drawNoPass, drawPass } from "./picture.js";
import { setUpPointing } from "./pointing.js";

const LONGEST_MOTION = 1.5; // seconds

/** @param {{ player: import("../session/player.js").Player }} page */
export function setUpInside({ player }) {
  // It stands in the stage, to share the beats and the transport. The compact player has the stage without it.
  ref("written").before(ref("inside"));
  const inspector = new Inspector(player);
  /** A finished run has no round on screen, so there the picture follows the inspector. */
  const roundIndex = () => (player.finished ? inspector.roundIndex : null) ?? player.round - 1;
  const keepingFocus = setUpPointing((tokenIndex) => {
    player.pause();
    inspector.select(roundIndex(), tokenIndex);
    bringIntoSight(ref("inspector"));
  });
  const size = () => `${ref("machine").clientWidth} ${ref("machine").clientHeight}`;
  let [drawnMoment, drawnSize, isDue] = ["", "", false];

  function render() {
    isDue = false;
    if (!isShown(ref("pass"))) return;
    const [{ run, phase, playing, hurried }, index] = [player, roundIndex()];
    // A beat moves once. What the slider or a new size has only changed does not arrive anew.
    const moment = `${run.id} ${index} ${phase}`;
    const seconds = Math.min(playing ? player.beatSeconds() : LONGEST_MOTION, LONGEST_MOTION);
    const motion = moment === drawnMoment || hurried ? 0 : seconds;
    keepingFocus(() => (index < 0 ? drawNoPass(run.trace) : drawPass(passOf(run, index), phase, run.trace, motion)));
    [drawnMoment, drawnSize] = [moment, size()];
  }

  /** One action, such as Step, may change the player several times. Only where it ends is drawn. */
  function renderOnce() {
    if (!isDue) queueMicrotask(render);
    isDue = true;
  }

  player.watch(({ run, phase }) => [run, run.rounds[roundIndex()], phase], renderOnce);
  inspector.onChange(() => player.finished && renderOnce());
  new ResizeObserver(() => size() !== drawnSize && renderOnce()).observe(ref("machine"));
  onRedraw(() => {
    player.lingers = currentView() === "inside";
    if (!player.lingers) drawnMoment = "";
    renderOnce();
  });
  return { inspector };
}
