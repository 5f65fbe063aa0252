// A tree of drafts, branching from the end of the text. A branch that reaches the edge wraps, as a line would.

import { el, svg } from "../dom/elements.js";
import { bare, plural } from "../model/format.js";
import { candidate, replaced } from "../model/run.js";
import { tokenElement } from "./token.js";

const [GAP, ROW] = [0.95, 1.62]; // in em
const [MAX_BRANCHES, MAX_DRAFTS] = [4, 16]; // to draw; the kept branch is drawn whatever its size

const isKept = (token) => ["accepted", "model"].includes(token.state);

/** The tokens to draw: those that were kept, the draft that the model replaced, and the drafter's likeliest others. */
function pruned(tokens) {
  const chance = (token) =>
    token ? (candidate(token.position, token.id)?.draft ?? 0) * chance(tokens[token.parent]) : 1;
  const drafts = new Set([...tokens.filter((token) => token.state === "accepted"), replaced(tokens)].filter(Boolean));
  const others = tokens.filter((token) => !isKept(token) && !drafts.has(token));
  for (const token of others.toSorted((a, b) => chance(b) - chance(a))) {
    const grown = [...drafts, token];
    const tips = grown.filter(({ index }) => grown.every(({ parent }) => parent !== index));
    const isAttached = token.parent < 0 || drafts.has(tokens[token.parent]);
    if (isAttached && tips.length <= MAX_BRANCHES && grown.length <= MAX_DRAFTS) drafts.add(token);
  }
  return tokens.filter((token) => drafts.has(token) || token.state === "model");
}

/**
 * Give each token a place, depth first. x runs from the caret, between `left` and `right`.
 * Return {token, x, row, from} for each, where `from` is the end of its parent.
 */
function layOut(tokens, widthOf, { left, right, gap, ownLine }) {
  const children = (parent) => tokens.filter((token) => token.parent === parent);
  const reach = (parent) => Math.max(0, ...children(parent).map((token) => gap + widthOf(token) + reach(token.index)));
  const placed = [];
  let row = 0;
  function place(parent, from) {
    children(parent).forEach((token, order) => {
      const fits = from.x + gap + widthOf(token) <= right;
      if (order > 0 || !fits) row += 1;
      const x = (fits ? from.x : left) + gap;
      placed.push({ token, x, row, from });
      place(token.index, { x: x + widthOf(token), row });
    });
  }
  // Late in a line, a tree that would not fit starts on the next.
  if (ownLine || (reach(-1) > right && -left > right / 2)) row = 1;
  place(-1, { x: row ? left : 0, row });
  return placed;
}

function edge({ token, x, row, from }, pitch, gap) {
  const [y0, y1] = [from.row, row].map((each) => (each + 0.5) * pitch);
  const [out, turn] = [from.x + gap / 3, x - gap / 1.5];
  const d =
    x > from.x
      ? `M${from.x} ${y0}H${out}V${Math.max(y0, y1 - gap / 2)}Q${out} ${y1} ${x} ${y1}`
      : `M${from.x} ${y0}H${out}V${y1 - pitch / 2}H${turn}V${y1}H${x}`;
  return svg("path", { class: token.state, d });
}

export function tree(all, roundIndex) {
  const tokens = pruned(all);
  const chips = new Map(tokens.map((token) => [token, tokenElement(token, roundIndex, "chip", bare(token.text))]));
  for (const [token, chip] of chips) chip.style.setProperty("--order", token.depth / 6);
  const numUndrawn = all.length - tokens.length;
  const rest = numUndrawn > 0 && el("span", { class: "undrawn" }, `and ${plural(numUndrawn, "more draft")}`);
  const edges = svg("svg", { "aria-hidden": "true" });
  const node = el("span", { class: "tree" }, edges, [...chips.values()], rest);

  /** The model's own token has no place until the pass, and then the kept branch moves up into the line. */
  function arrange(phase, page) {
    const style = getComputedStyle(node);
    const em = Number.parseFloat(style.fontSize);
    const [gap, pitch] = [GAP * em, ROW * em];
    const [caret, box] = [node.getBoundingClientRect().left, page.getBoundingClientRect()];
    const room = { left: box.left - caret, right: box.right - caret, gap, ownLine: style.direction === "rtl" };
    const shown = [tokens.filter((token) => token.state !== "model"), tokens][Math.min(phase, 1)];
    const ordered = phase === 2 ? shown.toSorted((a, b) => isKept(b) - isKept(a)) : shown;
    const placed = layOut(ordered, (token) => chips.get(token).offsetWidth, room);
    for (const { token, x, row } of placed) {
      Object.assign(chips.get(token).style, { left: `${x}px`, top: `${(row + 0.5) * pitch}px` });
    }
    edges.replaceChildren(...placed.map((each) => edge(each, pitch, gap)));
    const numRows = placed.at(-1).row + 1;
    if (rest) {
      const left = Math.min(placed[0].x, room.right - rest.offsetWidth);
      Object.assign(rest.style, { left: `${left}px`, top: `${numRows * pitch}px` });
    }
    node.style.height = `${numRows * pitch + (rest ? rest.offsetHeight : 0)}px`;
  }
  return { node, arrange };
}
