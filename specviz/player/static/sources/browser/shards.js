// @ts-check
// The model's files, as shards that are checked against their hashes and kept in the browser's cache, if it has one.

import { sum } from "../../model/format.js";
import { refusal } from "./manifest.js";

/** @typedef {{ path: string, bytes: number, sha256: string }} Shard */

const AT_ONCE = 4;
const BROKEN =
  "A part of the model is missing or damaged; check the connection and Generate again, or reload the page.";

/** @param {Blob} blob */
const hashOf = async (blob) =>
  btoa(String.fromCharCode(...new Uint8Array(await crypto.subtle.digest("SHA-256", await blob.arrayBuffer()))));

/** @param {Shard[]} shards */
export const sizeOf = (shards) => sum(shards, (shard) => shard.bytes);

export class Shards {
  /** @type {Map<string, Blob>} Those that the cache would not take. They last as long as the page. */
  unstored = new Map();
  #all;
  #name = `specviz ${new URL(".", location.href).pathname}`; // one host may have several sites

  /** @param {Shard[]} all */
  constructor(all) {
    this.#all = all;
  }

  /**
   * Storage can be denied, full, or absent on a plain http address. Then the answer is undefined.
   * @template T
   * @param {(cache: Cache) => Promise<T>} use
   */
  async #withCache(use) {
    try {
      return await use(await caches.open(this.#name));
    } catch {}
  }

  /** The shards that are in the cache. Any of an earlier export are dropped. */
  async stored() {
    const found = await this.#withCache(async (cache) => {
      const urls = (await cache.keys()).map((request) => request.url);
      const stale = urls.filter((url) => !this.#all.some((shard) => url.endsWith(shard.path)));
      await Promise.all(stale.map((url) => cache.delete(url)));
      return this.#all.filter((shard) => urls.some((url) => url.endsWith(shard.path)));
    });
    return found ?? [];
  }

  async remove() {
    this.unstored.clear();
    await this.#withCache(() => caches.delete(this.#name));
  }

  /**
   * Yield each shard's contents in order, with a few more on their way.
   * @param {Shard[]} shards
   * @param {AbortSignal} signal
   */
  async *read(shards, signal) {
    const coming = [];
    for (const index of shards.keys()) {
      for (const shard of shards.slice(coming.length, index + AT_ONCE)) {
        coming.push(this.#get(shard, signal));
        coming.at(-1)?.catch(() => {}); // it is thrown in its turn
      }
      yield await coming[index];
      signal.throwIfAborted();
    }
  }

  /**
   * @param {Shard} shard
   * @param {AbortSignal} signal
   */
  async #get({ path, sha256 }, signal) {
    const kept = await this.#withCache(async (cache) => {
      const blob = await (await cache.match(path))?.blob();
      return blob && (await hashOf(blob)) === sha256 ? blob : undefined;
    });
    const here = kept ?? this.unstored.get(path);
    if (here) return here;
    const blob = await fetch(path, { integrity: `sha256-${sha256}`, cache: "no-store", signal })
      .then((response) => response.blob())
      .catch(() => Promise.reject(refusal(BROKEN)));
    const isStored = await this.#withCache((cache) => cache.put(path, new Response(blob)).then(() => true));
    if (!isStored) this.unstored.set(path, blob);
    return blob;
  }
}
