// One star graph, with the path that each model wrote through it.

import { el, svg } from "../dom/elements.js";
import { label, sketch, wire } from "../dom/sketch.js";
import { plural } from "../model/format.js";

const [WIDTH, HEIGHT] = [360, 104];

/** How a model is drawn, here and in its learning curves. The one with fewest heads comes first. */
export const styleOf = (model) => (model ? { tone: "violet", dash: "solid" } : { tone: "ink", dash: "dot" });

/** Where each node goes: the centre on the left, and the arms fanning out from it. */
function layOut({ edges, centre }) {
  const after = (node) => edges.filter(([from]) => from === node).map(([, to]) => to);
  const armFrom = (node) => [node, ...after(node).flatMap(armFrom)];
  const arms = after(centre).map(armFrom);
  const places = arms.flatMap((arm, row) =>
    arm.map((node, step) => [node, [50 + (260 * (step + 1)) / arm.length, (HEIGHT * (row + 0.5)) / arms.length]]),
  );
  return new Map([[centre, [50, HEIGHT / 2]], ...places]);
}

export function starGraph({ heads, example }) {
  if (!example) return [el("p", { class: "hint" }, "The models wrote the same path through every test graph.")];
  const { edges, centre, goal, path, written } = example;
  const places = layOut(example);
  // A model can write a node that the graph lacks. Its line skips that one, and its words do not.
  const through = (nodes) => `M${nodes.flatMap((node) => places.get(node) ?? []).join(" ")}`;
  const swatch = (model) => `--swatch: var(--${styleOf(model).tone})`;
  const routes = written.map((nodes, model) =>
    svg("path", {
      d: through(nodes),
      class: `route ${styleOf(model).dash}`,
      style: swatch(model),
      transform: `translate(0 ${model ? 5 : -5})`,
    }),
  );
  const nodes = [...places].flatMap(([node, [cx, cy]]) => [
    svg("circle", { cx, cy, r: 13, class: node === goal ? "goal" : "" }),
    label(cx, cy + 4.5, String(node), "node"),
  ]);
  const beside = (node, by, text) => label(places.get(node)[0] + by, places.get(node)[1] + 4.5, text);
  const outcomes = written.map((nodes, model) => {
    const outcome = nodes.join() === path.join() ? "right" : "wrong";
    return el("span", { style: swatch(model) }, `${plural(heads[model], "head")}: ${nodes.join(" → ")}, ${outcome}`);
  });
  return [
    sketch(
      WIDTH,
      HEIGHT,
      `A star graph, in which the path to the goal is ${path.join(", ")}`,
      edges.map((edge) => wire(through(edge))),
      routes,
      nodes,
      beside(centre, -32, "start"),
      beside(goal, 32, "goal"),
    ),
    el("p", { class: "swatches" }, outcomes),
  ];
}
