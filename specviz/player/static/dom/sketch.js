// The few shapes that the page's diagrams are made of.

import { svg } from "./elements.js";

export const label = (x, y, text, kind = "") => svg("text", { x, y, class: kind }, text);
export const box = (x, y, width, height) => svg("rect", { x, y, width, height, rx: 7 });
export const wire = (d) => svg("path", { d });

/** A wire with a tip at (x, y), which points right unless it is turned by some degrees clockwise. */
export const arrow = (d, x, y, turn = 0) =>
  svg(
    "g",
    {},
    wire(`${d}L${x} ${y}`),
    svg("polygon", { points: "-6,-3.5 1,0 -6,3.5", transform: `translate(${x} ${y}) rotate(${turn})` }),
  );

export const sketch = (width, height, description, ...children) =>
  svg(
    "svg",
    { class: "sketch", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description },
    ...children,
  );
