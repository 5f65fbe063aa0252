// Runs, pinned to the speedup plot for comparison.

import { el, ref } from "../dom/elements.js";
import { notify, retract } from "../dom/notice.js";
import { showView } from "../dom/views.js";
import { describe, drawable, fullLabel, pinsBelonging } from "../model/pins.js";

const STYLES = [
  { tone: "model", dash: "dot" },
  { tone: "rejected", dash: "dash" },
  { tone: "violet", dash: "dashdot" },
  { tone: "ink", dash: "longdash" },
];

const ALREADY = "This run is pinned already.";
const FULL = `The plot holds ${STYLES.length} pins; remove one to make room.`;

const points = ({ x, y }) => JSON.stringify([x, y]);

/** Return a function that gives the pins, ready to draw. model/pins.js describes them. */
export function setUpPins({ player, keeper }, curveOf, onChange) {
  let pins = [];

  function set(kept) {
    pins = kept;
    for (const notice of [ALREADY, FULL]) retract(notice);
    const remove = (pin) => () => set(pins.filter((each) => each !== pin));
    const item = (pin) =>
      el(
        "li",
        { style: `--swatch: var(--${pin.tone})`, title: fullLabel(pin) },
        pin.prompt && el("bdi", {}, pin.prompt),
        el("span", {}, pin.label),
        el("button", { type: "button", "aria-label": "Remove pin", onclick: remove(pin) }, "×"),
      );
    ref("pins").replaceChildren(...pins.map(item));
    onChange();
  }

  ref("pin").addEventListener("click", () => {
    const { run } = player;
    const curve = curveOf(run.rounds);
    if (pins.some((pin) => points(pin.curve) === points(curve))) return notify(ALREADY);
    const style = STYLES.find(({ tone }) => pins.every((pin) => pin.tone !== tone));
    if (!style) return notify(FULL);
    set([...pins, { ...describe(run), curve, ...style }]);
  });
  player.onChange(() => {
    ref("pin").disabled = !player.run.ended || !player.run.rounds[0]?.plain_seconds;
  });
  player.watch(
    ({ run }) => [run],
    () => retract(ALREADY),
  );
  keeper.register("pins", { current: () => pinsBelonging(pins), restore: set });
  keeper.reopen("pins");
  keeper.addEventListener("pins", () => showView("watch"));
  return () => pins.map(drawable);
}
