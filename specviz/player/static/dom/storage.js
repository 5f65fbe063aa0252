// @ts-check
// The browser's storage, which a frame may be denied and which may be full. The page works without it.

/** @typedef {"sessionStorage" | "localStorage"} Place */

/**
 * @param {Place} place
 * @param {string} name
 * @returns {any} Null if nothing is stored.
 */
export function recall(place, name) {
  try {
    return JSON.parse(window[place].getItem(name) ?? "null");
  } catch {
    return null;
  }
}

/**
 * @param {Place} place
 * @param {string} name
 * @param {unknown} value
 * @returns {boolean} Whether it was stored.
 */
export function remember(place, name, value) {
  try {
    window[place].setItem(name, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
