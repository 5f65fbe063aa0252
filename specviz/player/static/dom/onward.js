// @ts-check
// The way onward from a page: how to run specviz yourself, and where its code is.

import { el } from "./elements.js";

/**
 * A page that has a `converter` is the running app, and needs no telling.
 * @param {{ sourceAddress?: string | null, converter?: unknown }} host
 */
export function onward({ sourceAddress: href, converter }) {
  const command = el("code", { translate: "no" }, "make run");
  return [
    ...(converter ? [] : [el("span", {}, "Run it yourself: ", command, " in a clone of specviz")]),
    ...(href ? [el("a", { href, target: "_blank", rel: "noopener" }, "Source")] : []),
  ];
}
