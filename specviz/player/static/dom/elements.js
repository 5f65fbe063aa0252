// Small helpers for building the page. Text always goes in as text nodes, never as markup.

/** @type {() => HTMLElement} */
export const root = () => document.getElementById("specviz");

/**
 * The element that the markup marks with this `data-ref`. Which kind it is, only the markup knows.
 * @type {(name: string) => any}
 */
export const ref = (name) => root().querySelector(`[data-ref="${name}"]`);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat().filter((child) => child !== false && child != null));
  return node;
}

export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const isShown = (node) => node.offsetParent !== null;

export const prefersStillness = () => matchMedia("(prefers-reduced-motion: reduce)").matches;

export const bringIntoSight = (node) =>
  node.scrollIntoView({ block: "nearest", behavior: prefersStillness() ? "instant" : "smooth" });
