// The trunk and its drafter. The part that is working in this beat lights up.

import { isShown, ref, svg } from "../dom.js";
import { bare, plural, shorten } from "../format.js";
import { tokensOf } from "../run.js";
import { arrow, box, label, sketch, wire } from "../sketch.js";
import { onRedraw } from "../views.js";
import { drafter } from "../words.js";

const DEPTHS = [0, 1, 2];
const LAYERS = [0, 1, 2, 3, 4]; // from the top, which is the last

/** What each drafter `reads`, the `taps` in the trunk that this comes from, and how its parts are wired. */
const DESIGNS = new Map(
  Object.entries({
    heads: { name: "head", wiring: "chained", reads: ["state"], taps: [0] },
    parallel: { name: "head", wiring: "independent", reads: ["state"], taps: [0] },
    mtp: { name: "own layer", wiring: "chained", reads: ["state,", "token"], taps: [0] },
    eagle3: { name: "extra layer", wiring: "chained", reads: ["3 states,", "token"], taps: [0, 2, 4] },
    dflash: { name: "extra layers fill a masked block at once", wiring: "block", reads: ["states"], taps: LAYERS },
    "early-exit": { name: "first layers", wiring: "chained", reads: ["text"], taps: [] },
    model: { name: "small model", wiring: "chained", reads: ["text"], taps: [] },
  }),
);

/** Any other, such as lookup or a user's function, is called once with the text and gives all its drafts. */
const designOf = (name) =>
  DESIGNS.get(name) ?? {
    name: shorten(drafter(name).label ?? "drafter", 28),
    wiring: "block",
    reads: ["text"],
    taps: [],
  };

const left = (depth) => 184 + 90 * depth;
const layerTop = (layer) => 66 + 8 * layer;

/** The part that makes the draft at one depth. A block is one part for all of them. */
function maker({ name, wiring }, depth) {
  const x = left(depth);
  if (wiring === "block") return depth ? [] : [box(x, 46, 256, 32), label(x + 128, 66, name)];
  const shape = [box(x, 46, 76, 32), label(x + 38, 66, wiring === "chained" ? name : `${name} ${depth + 1}`)];
  if (!depth) return shape;
  // A chained head hears from the one before it. Independent heads all hear from the trunk.
  return [
    wiring === "chained" ? arrow(`M${x - 14} 62`, x - 2, 62) : arrow(`M174 62V37H${x + 38}`, x + 38, 44, 90),
    ...shape,
  ];
}

function input({ reads, taps }) {
  const fromLayers = taps.map((layer) => wire(`M110 ${layerTop(layer) + 2}H128V62`));
  const words = reads.map((word, line) => label(153, 55 + 23 * line, word));
  return [...fromLayers, arrow(`M${taps.length ? 128 : 120} 62`, left(0) - 2, 62), ...words];
}

function draw({ run, round: number, phase, finished }) {
  const round = finished ? null : run.rounds[number - 1];
  const name = run.trace.settings.drafter;
  const design = designOf(name);
  const drafts = round ? tokensOf(round).slice(0, round.draft_ids.length) : [];
  const part = (beat, lit, ...children) =>
    svg("g", { class: round && lit && phase === beat ? "lit" : "" }, ...children);

  const heads = DEPTHS.map((depth) => {
    const [middle, level] = [left(depth) + 38, drafts.filter((draft) => draft.depth === depth)];
    const more = depth === DEPTHS.at(-1) && drafts.some((draft) => draft.depth > depth) ? " …" : "";
    return part(
      0,
      level.length,
      depth === 0 && input(design),
      maker(design, depth),
      arrow(`M${middle} 78`, middle, 92, 90),
      label(middle, 107, level.length ? shorten(bare(level[0].text), 9) + more : "", "token"),
    );
  });
  const layers = LAYERS.map((layer) => {
    const kind = design.taps.includes(layer) ? "layer tapped" : "layer";
    return svg("rect", { x: 20, y: layerTop(layer), width: 90, height: 4, rx: 2, class: kind });
  });
  const checked = drafts.length ? `one pass checks ${plural(drafts.length, "draft")}` : "one token a pass";
  return sketch(
    450,
    150,
    `The model’s trunk feeds its drafter, whose drafts go back through the trunk. ${drafter(name).explanation}`,
    part(
      1,
      true,
      box(10, 42, 110, 68),
      label(65, 59, "trunk"),
      layers,
      arrow("M184 114H440M312 114V128H65", 65, 113, -90),
      label(220, 144, round ? checked : ""),
    ),
    heads,
    part(
      2,
      true,
      arrow("M65 42V17", 182, 17),
      box(184, 3, 256, 28),
      label(
        312,
        21,
        round && phase === 2 ? `keep ${plural(round.token_ids.length, "token")}` : "keep what the trunk agrees with",
      ),
    ),
  );
}

export function setUpDiagram(player) {
  const render = () => isShown(ref("diagram")) && ref("diagram").replaceChildren(draw(player));
  player.onChange(render);
  onRedraw(render);
}
