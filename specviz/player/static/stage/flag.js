// Marks in the text how far plain decoding has got.

import { el, ref } from "../dom/elements.js";
import { measure } from "../model/run.js";
import { plainProgress } from "./result.js";

const flag = el("i", { class: "flag" });

/** Flag the last token that plain decoding has written by now, if the text has got that far. */
export function flagPlain(player) {
  flag.remove();
  const { tokens, isPlain, plainSeconds } = measure(player.played);
  const count = plainProgress(player);
  if (!plainSeconds || isPlain || count > tokens) return;
  const kept = [...ref("written").querySelectorAll("[data-token-state=accepted], [data-token-state=model]")];
  const token = kept.filter((node) => node.offsetParent).sort(inTextOrder)[count];
  token?.append(flag);
  const [at, page] = [flag, ref("page")].map((node) => node.getBoundingClientRect());
  flag.classList.toggle("flipped", at.left > (page.left + page.right) / 2);
}

/** A branch's tokens have rising indices, and the model's own comes last. */
function inTextOrder(a, b) {
  const [first, second] = [a, b].map((node) => node.dataset.at.split(":").map(Number));
  return first[0] - second[0] || first[1] - second[1];
}
