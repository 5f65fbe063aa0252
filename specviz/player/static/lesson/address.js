// A card's link: the page's own address, with `#card=` and the card's id or number.

import { CARDS } from "./cards.js";

const PREFIX = "#card=";

/** The index of the card that the address names. It is -1 for an unknown card, and null if it names none. */
export function linkedCard() {
  if (!location.hash.startsWith(PREFIX)) return null;
  const name = location.hash.slice(PREFIX.length);
  return CARDS.findIndex(({ id }, index) => name === id || name === String(index + 1));
}

/** It leaves out the query, which may hold a visitor's prompt. */
export function linkTo(card) {
  return Object.assign(new URL(location.href), { search: "", hash: PREFIX + card.id }).href;
}

/** Keep the address on the card in sight, or on none, so that a reload comes back to it. */
export function showInAddress(card) {
  if (!card && linkedCard() === null) return;
  history.replaceState(null, "", Object.assign(new URL(location.href), { hash: card ? PREFIX + card.id : "" }));
}
