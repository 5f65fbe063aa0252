// @ts-check
// The rejection rule's arithmetic, rounded so that a reader can check it.

const MOST_DIGITS = 8;

/** @type {(value: number, digits: number) => number} */
export const rounded = (value, digits) => Number(value.toPrecision(digits));

/**
 * The fewest digits at which the printed p and q give the printed p/q, and the printed draw is on its true side of that.
 * @param {number} p The model's probability of the draft, which is less than the drafter's.
 * @param {number} q The drafter's.
 * @param {number} draw
 */
export function printedChance(p, q, draw) {
  for (let digits = 2; ; digits++) {
    const [shownP, shownQ] = [rounded(p, digits), rounded(q, digits)];
    const [ratio, shownDraw] = [rounded(shownP / shownQ, digits), draw.toFixed(Math.max(digits, 3))];
    const side = Math.sign(Number(shownDraw) - ratio);
    const holds = ratio === rounded(p / q, digits) && ratio < 1 && side === Math.sign(draw - p / q);
    if (holds || digits === MOST_DIGITS) return { p: shownP, q: shownQ, ratio, draw: shownDraw, digits };
  }
}
