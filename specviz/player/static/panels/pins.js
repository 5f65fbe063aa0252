// Runs, pinned to the speedup plot for comparison.

import { el, ref } from "../dom/elements.js";
import { notify, retract } from "../dom/notice.js";
import { plural, shorten } from "../model/format.js";
import { runLabel } from "../model/words.js";

const STYLES = [
  { tone: "model", dash: "dot" },
  { tone: "rejected", dash: "dash" },
  { tone: "violet", dash: "dashdot" },
  { tone: "ink", dash: "longdash" },
];

const ALREADY = "This run is pinned already.";
const FULL = `The plot holds ${STYLES.length} pins; remove one to make room.`;

function labelOf(run) {
  const cutShort = run.broken ? "Until it broke off" : "Until it was stopped";
  const extent = run.trace.finish_reason === "cancelled" ? cutShort : "Whole run";
  const replanned = run.rounds.some((round) => round.replanned) ? ", replanned" : "";
  return `${extent}${replanned}: ${runLabel(run)} · ${shorten(run.trace.prompt, 40)}`;
}

/** Return a function that gives the pins: {label, curve, tone, dash}. */
export function setUpPins({ player, keeper }, curveOf, onChange) {
  let pins = [];

  function set(kept) {
    pins = kept;
    for (const notice of [ALREADY, FULL]) retract(notice);
    const remove = (pin) => () => set(pins.filter((each) => each !== pin));
    const item = (pin) =>
      el(
        "li",
        { style: `--swatch: var(--${pin.tone})`, title: pin.label },
        el("span", {}, pin.label),
        el("button", { type: "button", "aria-label": "Remove pin", onclick: remove(pin) }, "×"),
      );
    ref("pins").replaceChildren(...pins.map(item));
    onChange();
  }

  ref("pin").addEventListener("click", () => {
    const { run } = player;
    const curve = curveOf(run.rounds);
    if (pins.some((pin) => JSON.stringify(pin.curve) === JSON.stringify(curve))) return notify(ALREADY);
    const style = STYLES.find(({ tone }) => pins.every((pin) => pin.tone !== tone));
    if (!style) return notify(FULL);
    set([...pins, { label: labelOf(run), curve, ...style }]);
  });
  player.onChange(() => {
    ref("pin").disabled = !player.run.ended || !player.run.rounds[0]?.plain_seconds;
  });
  player.watch(
    ({ run }) => [run],
    () => retract(ALREADY),
  );
  keeper.register("pins", {
    current() {
      const [title, detail] = [plural(pins.length, "pinned run"), pins.map((pin) => pin.label).join("; ")];
      return pins.length ? { title, detail, key: JSON.stringify(pins.map((pin) => pin.curve.y)), data: pins } : null;
    },
    restore: set,
  });
  keeper.reopen("pins");
  return () => pins;
}
