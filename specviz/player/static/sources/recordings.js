// @ts-check
// The recordings that the examples and the lesson play. Each is loaded when it is first wanted, and only once.

import { unpack } from "./unpack.js";

/** @typedef {(name: string) => Promise<any>} Recordings From a recording's name to its data. */

/**
 * @param {Recordings} load
 * @returns {Recordings}
 */
function once(load) {
  /** @type {Record<string, any>} */
  const loaded = {};
  return async (name) => {
    loaded[name] ??= await load(name);
    return loaded[name];
  };
}

/** @param {Record<string, string>} packed Those that an export holds, by name. */
export const packedRecordings = (packed) => once((name) => unpack(packed[name]));

/** @param {import("./connection.js").Connection} connection */
export const servedRecordings = (connection) =>
  once(async (name) => {
    const { ok, answer } = await connection.fetchJson(`recordings/${name}.json`);
    if (!ok) throw connection.lose();
    return answer;
  });
