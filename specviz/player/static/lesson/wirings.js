// The three ways to wire a drafter, side by side, each drafting the same three tokens.

import { el, svg } from "../dom/elements.js";
import { arrow, box, label, sketch } from "../dom/sketch.js";
import { drafter } from "../model/words.js";

const DRAFTS = ["on", "the", "mat"];
const middle = (depth) => 38 + 82 * depth;
const fromTarget = (depth) => arrow(`M${middle(depth)} 32`, middle(depth), 58, 90);
const head = (depth, name) => [box(middle(depth) - 28, 60, 56, 32), label(middle(depth), 80, name)];
/** A draft goes back in, to make the next. */
const fedBack = (depth) => arrow(`M${middle(depth) - 64} 127H${middle(depth) - 43}V76`, middle(depth) - 30, 76);

const WIRINGS = [
  {
    title: "Independent heads",
    example: "parallel",
    cost: "One step, but no guess knows the others.",
    parts: (depth) => [fromTarget(depth), ...head(depth, `head ${depth + 1}`)],
  },
  {
    title: "Chained heads",
    example: "eagle3",
    cost: "A step for each draft, and each knows the last.",
    parts: (depth) => [depth ? fedBack(depth) : fromTarget(depth), ...head(depth, "head")],
  },
  {
    title: "A block at once",
    example: "dflash",
    cost: "One larger step, for all the places together.",
    parts: (depth) =>
      depth === 1 ? [fromTarget(depth), box(10, 60, 220, 32), label(120, 80, "mask ↔ mask ↔ mask")] : [],
  },
];

function picture({ title, example, cost, parts }) {
  const drafts = DRAFTS.flatMap((text, depth) => [
    ...parts(depth),
    arrow(`M${middle(depth)} 92`, middle(depth), 114, 90),
    label(middle(depth), 131, text, "token"),
  ]);
  const { label: name, explanation } = drafter(example);
  return el(
    "figure",
    {},
    el("h3", {}, title),
    sketch(240, 140, title, box(10, 2, 220, 30), label(120, 21, "target model"), svg("g", { class: "lit" }, drafts)),
    el("figcaption", {}, cost, el("small", {}, `As in ${name}: ${explanation}`)),
  );
}

export const wirings = () => WIRINGS.map(picture);
