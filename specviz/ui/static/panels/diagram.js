// The trunk and its heads. The part that is working in this beat lights up.

import { isShown, ref, svg } from "../dom.js";
import { bare, plural, shorten } from "../format.js";
import { tokensOf } from "../run.js";
import { onRedraw } from "../views.js";

const SLOTS = 3;
const NAMES = new Map(Object.entries({ heads: "head", "early-exit": "first layers", model: "small model" }));
const READ_STATE = ["heads", "parallel", "mtp", "eagle3", "dflash"];
const ALL_AT_ONCE = ["parallel", "dflash"];

const label = (x, y, text, kind = "") => svg("text", { x, y, class: kind }, text);
const box = (x, y, width, height) => svg("rect", { x, y, width, height, rx: 7 });
const arrow = (d) => svg("path", { d, "marker-end": "url(#sv-arrow)" });

function draw({ run, round: number, phase, finished }) {
  const round = finished ? null : run.rounds[number - 1];
  const { drafter } = run.trace.settings;
  const parallel = ALL_AT_ONCE.includes(drafter);
  const name = NAMES.get(drafter) ?? shorten(drafter ?? "drafter", 10);
  const drafts = round ? tokensOf(round).slice(0, round.draft_ids.length) : [];
  const part = (beat, lit, ...children) =>
    svg("g", { class: round && lit && phase === beat ? "lit" : "" }, ...children);

  const heads = Array.from({ length: SLOTS }, (_, depth) => {
    const [x, level] = [176 + 94 * depth, drafts.filter((draft) => draft.depth === depth)];
    const more = depth === SLOTS - 1 && drafts.some((draft) => draft.depth >= SLOTS) ? " …" : "";
    return part(
      0,
      level.length,
      // A chained head hears from the one before it. Parallel heads all hear from the trunk.
      arrow(parallel && depth ? `M166 62V38H${x + 38}V43` : `M${x - (depth ? 18 : 46)} 62H${x - 3}`),
      box(x, 46, 76, 32),
      label(x + 38, 66, drafter === "parallel" ? `head ${depth + 1}` : name),
      arrow(`M${x + 38} 78V92`),
      label(x + 38, 107, level.length ? shorten(bare(level[0].text), 9) + more : "", "token"),
    );
  });
  const layers = [0, 1, 2, 3].map((layer) =>
    svg("rect", { x: 20, y: 68 + 9 * layer, width: 100, height: 5, rx: 2, class: "layer" }),
  );
  const checked = drafts.length ? `one pass checks ${plural(drafts.length, "draft")}` : "one token a pass";
  return svg(
    "svg",
    {
      viewBox: "0 0 450 150",
      role: "img",
      "aria-label": "The model's trunk feeds its drafter, whose drafts go back through the trunk",
    },
    svg(
      "marker",
      { id: "sv-arrow", viewBox: "0 0 6 6", refX: 5, refY: 3, markerWidth: 5, markerHeight: 5, orient: "auto" },
      svg("polygon", { points: "0,0 6,3 0,6" }),
    ),
    part(
      1,
      true,
      box(10, 42, 120, 68),
      label(70, 60, "trunk"),
      layers,
      arrow("M176 114H440M308 114V128H70V113"),
      label(220, 144, round ? checked : ""),
    ),
    heads,
    label(148, 54, READ_STATE.includes(drafter) ? "state" : "text"),
    part(
      2,
      true,
      arrow("M70 42V18H173"),
      box(176, 4, 264, 28),
      label(
        308,
        22,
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
