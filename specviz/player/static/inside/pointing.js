// @ts-check
// Pointing at a row, with a mouse or the keyboard, lights up what it sees and says what it chose.

import { ref } from "../dom/elements.js";

/** @type {(target: EventTarget | null) => HTMLElement | null} */
const rowAt = (target) => (target instanceof Element ? target.closest("[data-pass-row]") : null);

/** @type {(within: Element, selector: string) => HTMLElement[]} */
const all = (within, selector) => /** @type {HTMLElement[]} */ ([...within.querySelectorAll(selector)]);

/** @param {HTMLElement | null} row */
function point(row) {
  const picture = ref("pass");
  const seen = new Set(row ? all(row, "[data-sees]").map((cell) => cell.dataset.sees) : []);
  picture.classList.toggle("pointing", Boolean(row));
  for (const node of all(picture, "[data-pass-row], [data-slot]")) {
    node.classList.toggle("seen", seen.has(node.dataset.passRow ?? node.dataset.slot));
    node.classList.toggle("pointed", node === row);
  }
  ref("rowStory").textContent = row?.getAttribute("aria-description") ?? "";
}

/**
 * @param {(tokenIndex: number) => void} inspect Called with the token that was clicked.
 * @returns {(draw: () => void) => void} Draws the rows anew, and keeps the focus on its row.
 */
export function setUpPointing(inspect) {
  /** @type {HTMLElement} */
  const machine = ref("machine");
  const rows = () => all(machine, "[data-pass-row]");
  const pointAtFocus = () => point(machine.querySelector("[data-pass-row]:focus-visible"));

  // A mouse that merely rests on the picture must not dim each new beat.
  machine.addEventListener("pointermove", ({ target }) => point(rowAt(target)));
  machine.addEventListener("pointerleave", ({ pointerType }) => pointerType === "touch" || pointAtFocus());
  machine.addEventListener("focusin", ({ target }) => point(rowAt(target)));
  machine.addEventListener("focusout", () => point(null));
  machine.addEventListener("click", ({ target }) => {
    const clicked = /** @type {Element} */ (target).closest("[data-inspect]");
    if (clicked instanceof HTMLElement) inspect(Number(clicked.dataset.inspect));
  });
  // The rows make one tab stop.
  machine.addEventListener("keydown", (event) => {
    const here = Number(rowAt(event.target)?.dataset.passRow);
    const there = { ArrowUp: here - 1, ArrowDown: here + 1, Home: 0, End: rows().length - 1 }[event.key];
    if (there === undefined) return;
    event.preventDefault();
    rows()[there]?.focus();
  });

  return (draw) => {
    const focused = rowAt(document.activeElement)?.dataset.passRow;
    draw();
    if (focused) (rows()[Number(focused)] ?? rows().at(-1))?.focus({ preventScroll: true });
    pointAtFocus();
  };
}
