// A request as an address, and back. docs/formats.md describes it.

import { shorten } from "../format.js";
import { FIELDS, requestFrom, usual, valuesOf } from "./fields.js";
import { KINDS } from "./kinds.js";

const FORMAT = 1;
const NOT_OURS = /^(_|utm_|logs$|view$|embed$|fbclid$)/; // added by Gradio, Spaces and social sites

export function linkTo(request) {
  const url = new URL(location.pathname, location.href);
  url.search = new URLSearchParams({ v: FORMAT, prompt: request.prompt });
  for (const field of FIELDS) {
    const value = valuesOf(request)[field.name];
    if (value !== usual(field)) for (const each of [value].flat()) url.searchParams.append(field.name, each);
  }
  return url.href;
}

/** The request that this page's address carries, if any, and remarks on what in it was not understood. */
export function linked() {
  const query = new URLSearchParams(location.search);
  if (!query.has("prompt")) return null;
  const given = FIELDS.filter(({ name }) => query.has(name));
  const values = Object.fromEntries(given.map(({ name, kind }) => [name, KINDS[kind].parse(query.getAll(name))]));

  const known = ["v", "prompt", ...FIELDS.map(({ name }) => name)];
  const unknown = [...new Set(query.keys())].filter((name) => !known.includes(name) && !NOT_OURS.test(name));
  const remarks = unknown.map((name) => `The link’s “${shorten(name, 40)}” is no setting here, and was left out.`);
  if (Number(query.get("v")) > FORMAT) remarks.unshift("This link is from a newer specviz.");
  return { request: requestFrom(query.get("prompt"), values), remarks };
}
