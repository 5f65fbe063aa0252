// A chain of drafts, in the line of the text that they continue. Under each is the model's own choice for that place.

import { el } from "../dom/elements.js";
import { bare } from "../model/format.js";
import { candidate } from "../model/run.js";
import { tokenElement } from "./token.js";

export function chain(tokens, roundIndex) {
  const drafts = tokens.filter((token) => token.state !== "model");
  const own = tokens[drafts.length];

  function place(draft, depth) {
    const ownIsHere = own?.depth === depth;
    const choice = ownIsHere ? own.text : (candidate(draft.position, draft.position.choice)?.text ?? "");
    const under = ownIsHere
      ? tokenElement(own, roundIndex, "chip under", bare(choice, draft?.text))
      : el("span", { class: "choice under" }, bare(choice, draft.text));
    const kept = ownIsHere ? own : draft;
    return el(
      "span",
      {
        class: `place ${draft?.state ?? "bonus"}${kept.text.startsWith(" ") ? " spaced" : ""}${depth ? "" : " first"}`,
        style: `--order: ${depth / Math.max(drafts.length, 3)}`,
      },
      // The bonus token stands under nothing. Its blank has a character, to give the row its baseline.
      draft ? tokenElement(draft, roundIndex, "chip", bare(draft.text)) : el("span", {}, "\u200b"),
      under,
    );
  }

  const label = (text, beats) => el("span", { "data-beats": beats }, text);
  const dropped = drafts.some((draft) => draft.state !== "accepted");
  const rows = el(
    "span",
    { class: "place rows", "aria-hidden": "true" },
    el("span", {}, "\u200b", drafts.length > 0 && label("drafts", "draft verify")),
    el("span", {}, "\u200b", label("model", "verify"), dropped && label("dropped", "keep")),
  );
  const places = drafts.map(place);
  // The rows' labels never wrap away from the last draft.
  const tail = el(
    "span",
    { class: "tail" },
    places.pop(),
    own?.depth === drafts.length && place(null, own.depth),
    rows,
  );
  const node = el("span", { class: "chain" }, places, tail);
  const wraps = () => rows.offsetTop - node.querySelector(".place").offsetTop > rows.offsetHeight / 2;

  /** Drafts that would split at the end of a line move to the next together, if they fit there. */
  function arrange() {
    if (!wraps()) return;
    node.classList.add("own-line");
    if (wraps()) node.classList.remove("own-line");
  }
  return { node, arrange };
}
