// @ts-check
// The Inside view: a picture of the round on screen, and the inspector.

import { setUpDiagram } from "./diagram.js";
import { Inspector } from "./inspector.js";

/** @param {{ player: import("../session/player.js").Player }} page */
export function setUpInside({ player }) {
  setUpDiagram(player);
  return { inspector: new Inspector(player) };
}
