// The target model and its drafter. The part that is working in this beat lights up.

import { isShown, ref, svg } from "../dom/elements.js";
import { arrow, box, label, sketch, wire } from "../dom/sketch.js";
import { onRedraw } from "../dom/views.js";
import { bare, plural, shorten } from "../model/format.js";
import { tokensOf } from "../model/run.js";
import { drafter } from "../model/words.js";

const [DRAFT, VERIFY, KEEP] = [0, 1, 2];
const DEPTHS = [0, 1, 2];
const LAYERS = [0, 1, 2, 3, 4]; // from the top, which is the last

/** What each drafter `reads`, the target model's `layers` that this comes from, and how its parts are wired. */
const DESIGNS = new Map(
  Object.entries({
    heads: { name: "head", wiring: "chained", reads: ["hidden", "state"], layers: [0] },
    parallel: { name: "head", wiring: "independent", reads: ["hidden", "state"], layers: [0] },
    mtp: { name: "own layer", wiring: "chained", reads: ["hidden", "state,", "token"], layers: [0] },
    eagle3: { name: "extra layer", wiring: "chained", reads: ["3 hidden", "states,", "token"], layers: [0, 2, 4] },
    dflash: {
      name: "extra layers fill a masked block at once",
      wiring: "block",
      reads: ["hidden", "states"],
      layers: LAYERS,
    },
    "early-exit": { name: "first layers", wiring: "chained", reads: ["text"], layers: [] },
    model: { name: "small model", wiring: "chained", reads: ["text"], layers: [] },
  }),
);

/** Any other, such as lookup or a user's function, is called once with the text and gives all its drafts. */
const designOf = (name) =>
  DESIGNS.get(name) ?? {
    name: shorten(drafter(name).label ?? "drafter", 28),
    wiring: "block",
    reads: ["text"],
    layers: [],
  };

const WORD_BASELINES = [55, 77, 91]; // one word above the wire, and the others under it
const left = (depth) => 184 + 90 * depth;
const layerTop = (layer) => 66 + 8 * layer;

/** The part that makes the draft at one depth. A block is one part for all of them. */
function maker({ name, wiring }, depth) {
  const x = left(depth);
  if (wiring === "block") return depth ? [] : [box(x, 46, 256, 32), label(x + 128, 66, name)];
  const shape = [box(x, 46, 76, 32), label(x + 38, 66, wiring === "chained" ? name : `${name} ${depth + 1}`)];
  if (!depth) return shape;
  // A chained head hears from the one before it. Independent heads all hear from the target model.
  return [
    wiring === "chained" ? arrow(`M${x - 14} 62`, x - 2, 62) : arrow(`M174 62V37H${x + 38}`, x + 38, 44, 90),
    ...shape,
  ];
}

function input({ reads, layers }) {
  const fromLayers = layers.map((layer) => wire(`M110 ${layerTop(layer) + 2}H128V62`));
  const words = reads.map((word, line) => label(153, WORD_BASELINES[line], word));
  return [...fromLayers, arrow(`M${layers.length ? 128 : 120} 62`, left(0) - 2, 62), ...words];
}

/** The one branch of drafts that is drawn: the drafter's first choices, and from the Keep beat on, those accepted. */
function branchOf(drafts, phase) {
  if (phase === KEEP) return drafts.filter((draft) => draft.state === "accepted");
  const from = (parent) => {
    const first = drafts.find((draft) => draft.parent === parent);
    return first ? [first, ...from(first.index)] : [];
  };
  return from(-1);
}

function draw({ run, round: number, phase, finished }) {
  const round = finished ? null : run.rounds[number - 1];
  const name = run.trace.settings.drafter;
  const design = designOf(name);
  const drafts = round ? tokensOf(round).slice(0, round.draft_ids.length) : [];
  const part = (beat, lit, ...children) =>
    svg("g", { class: round && lit && phase === beat ? "lit" : "" }, ...children);

  const branch = branchOf(drafts, phase);
  const heads = DEPTHS.map((depth) => {
    const [middle, level] = [left(depth) + 38, drafts.filter((draft) => draft.depth === depth)];
    const more = depth === DEPTHS.at(-1) && branch.length > DEPTHS.length ? " …" : "";
    return part(
      DRAFT,
      level.length,
      depth === 0 && input(design),
      maker(design, depth),
      arrow(`M${middle} 78`, middle, 92, 90),
      label(middle, 107, branch[depth] ? shorten(bare(branch[depth].text), 9) + more : "", "token"),
    );
  });
  const layers = LAYERS.map((layer) => {
    const kind = design.layers.includes(layer) ? "layer read" : "layer";
    return svg("rect", { x: 20, y: layerTop(layer), width: 90, height: 4, rx: 2, class: kind });
  });
  const checked = drafts.length ? `one pass checks ${plural(drafts.length, "draft")}` : "one token a pass";
  return sketch(
    450,
    150,
    `The target model feeds its drafter, whose drafts go back through the target model. ${drafter(name).explanation}`,
    part(
      VERIFY,
      true,
      box(10, 42, 110, 68),
      label(65, 59, "target model"),
      layers,
      arrow("M184 114H440M312 114V128H65", 65, 113, -90),
      label(220, 144, round ? checked : ""),
    ),
    heads,
    part(
      KEEP,
      true,
      arrow("M65 42V17", 182, 17),
      box(184, 3, 256, 28),
      label(
        312,
        21,
        round && phase === KEEP
          ? `keep ${plural(round.token_ids.length, "token")}`
          : "keep what the target model agrees with",
      ),
    ),
  );
}

export function setUpDiagram(player) {
  const render = () => isShown(ref("diagram")) && ref("diagram").replaceChildren(draw(player));
  player.onChange(render);
  onRedraw(render);
}
