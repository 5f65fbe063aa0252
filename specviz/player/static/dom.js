// Small helpers for building the page. Text always goes in as text nodes, never as markup.

export const root = () => document.getElementById("specviz");

/** The element that the markup marks with this `data-ref`. */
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

export const toBase64 = (blob) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(new Error("That file cannot be read; choose it again."));
    reader.readAsDataURL(blob);
  });

/** Something that views draw. It says when it has changed, and they read it afresh. */
export class Observable extends EventTarget {
  onChange(listener) {
    this.addEventListener("change", listener);
  }

  /** Like `onChange`, but only for a change in one of the values that `select` lists. */
  watch(select, listener) {
    let before = [];
    this.onChange(() => {
      const [then, now] = [before, select(this)];
      before = now;
      if (now.some((value, index) => value !== then[index])) listener(this);
    });
  }

  changed() {
    this.dispatchEvent(new Event("change"));
  }
}
