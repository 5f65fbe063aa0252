import { el } from "../dom/elements.js";

/** A token that can be inspected. `data-at` is its round's index and its own; round -1 is the prompt's pass. */
export function tokenElement(token, roundIndex, kind, ...content) {
  const node = el(
    "span",
    {
      class: `${kind}${token.source ? " copied" : ""}`,
      role: "button",
      tabindex: -1,
      "data-token-state": token.state,
      "data-at": `${roundIndex}:${token.index}`,
    },
    ...content,
  );
  if (!node.textContent.trim()) node.ariaLabel = "white space or part of a character";
  return node;
}

/** The tokens make one tab stop, and the arrows, Home and End move among them. */
export function moveAmongTokens(container) {
  container.addEventListener("keydown", (event) => {
    if (event.shiftKey || !event.target.matches("[data-at]")) return;
    const tokens = [...container.querySelectorAll("[data-at]")].filter((token) =>
      token.checkVisibility({ visibilityProperty: true }),
    );
    const here = tokens.indexOf(event.target);
    const there = { ArrowLeft: here - 1, ArrowRight: here + 1, Home: 0, End: tokens.length - 1 }[event.key];
    if (there === undefined) return;
    event.preventDefault();
    tokens[there]?.focus();
  });
}
