// A request as an address, and back. docs/formats.md describes it.

import { shorten } from "../model/format.js";
import { requestFrom, valuesOf } from "../model/request.js";
import { FIELDS, usual } from "./fields.js";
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

/** The example that this page's address asks for: its `name`, null for none, and perhaps a draft `length`. */
export function linkedExample() {
  const query = new URLSearchParams(location.search);
  const field = FIELDS.find(({ name }) => name === "draft_length");
  const length = query.has(field.name) ? KINDS.length.parse(query.getAll(field.name)) : null;
  return { name: query.get("example"), length: KINDS.length.accepts(length, field) ? length : null };
}

/** Make the address that of an example, or with null, of none. */
export function linkExample(name, length) {
  if (name === null && linkedExample().name === null) return;
  const url = new URL(location.href);
  url.search = name === null ? "" : new URLSearchParams({ example: name });
  if (length !== undefined) url.searchParams.set("draft_length", length);
  try {
    history.replaceState(null, "", url);
  } catch {} // a sandboxed frame may have no address of its own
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
