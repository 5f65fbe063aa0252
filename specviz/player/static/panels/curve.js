// The speedup as the text grows, and the figures under it. All are as of the round on screen.

import { ref } from "../dom.js";
import { fixed, percent, times, whole } from "../format.js";
import { axis, colour, levelLine, plot } from "../plots.js";
import { measure } from "../run.js";
import { roundDrafting, scope } from "../words.js";
import { setUpPins } from "./pins.js";

/** The speedup over all the text up to each round. */
function curve(rounds) {
  let [tokens, seconds, plainSeconds] = [0, 0, 0];
  const [x, y] = [[], []];
  for (const round of rounds) {
    tokens += round.token_ids.length;
    seconds += round.seconds;
    plainSeconds += round.plain_seconds ?? Number.NaN;
    x.push(tokens);
    y.push(round.device === rounds[0].device ? plainSeconds / seconds : Number.NaN); // two devices have no one speedup
  }
  return { x, y, mode: "lines", hovertemplate: "%{y:.2f}× after %{x} tokens<extra></extra>" };
}

/** Rounds in a row that drafted alike, each with where it starts in the text. */
function stretches(rounds, trace) {
  const found = [];
  let tokens = 0;
  for (const round of rounds) {
    const moved = round.device === rounds[0].device ? "" : ` on ${round.device}`;
    const name = roundDrafting(round, trace) + moved;
    if (found.at(-1)?.name !== name) found.push({ name, start: tokens, rounds: [] });
    found.at(-1).rounds.push(round);
    tokens += round.token_ids.length;
  }
  return found.map((stretch) => ({ ...stretch, ...measure(stretch.rounds) }));
}

/** A cumulative curve hardly moves late in a run, so after a change each stretch shows its own speedup. */
function stretchMarks(parts, longest) {
  const line = (ends, style) => ({ type: "line", ...ends, line: style });
  const level = ({ start, tokens, speedup }) =>
    line({ x0: start, x1: start + tokens, y0: speedup, y1: speedup }, { color: colour("ink"), width: 2 });
  const border = ({ start }) =>
    line({ x0: start, x1: start, yref: "paper", y0: 0, y1: 1 }, { color: colour("muted"), width: 1, dash: "dot" });
  const label = ({ start, name, speedup, isPlain }, index) => ({
    // A late label is set against the plot's right edge, where it has room.
    ...(start > 0.55 * longest ? { x: longest, xanchor: "right" } : { x: start, xanchor: "left" }),
    y: 1,
    yref: "paper",
    yanchor: "top",
    yshift: -17 * (index % 4),
    text: isPlain ? name : `${name}: <b>${times(speedup)}</b>`,
    font: { color: colour("ink") },
    bgcolor: colour("paper"),
    showarrow: false,
  });
  return { shapes: [...parts.map(level), ...parts.slice(1).map(border)], annotations: parts.map(label) };
}

function figure({ run, played }, pins) {
  const [ours, all] = [curve(played), [curve(run.rounds), ...pins.map((pin) => pin.curve)]];
  // The axes are sized for the whole run, so that they hold still as the curve grows.
  const budget = run.ended ? 1 : (run.trace.settings.max_new_tokens ?? 128);
  const longest = Math.max(budget, ...all.map(({ x }) => x.at(-1) ?? 0));
  const parts = stretches(played, run.trace);
  const heights = [...all.flatMap(({ y }) => y), ...parts.map((part) => part.speedup)];
  const highest = Math.max(1.6, ...heights.filter(Number.isFinite));
  const marks = parts.length > 1 ? stretchMarks(parts, longest) : { shapes: [], annotations: [] };
  const pinned = pins.map(({ curve, tone, dash }) => ({ ...curve, line: { color: colour(tone), dash, width: 2 } }));
  const tip = { x: ours.x.slice(-1), y: ours.y.slice(-1), mode: "markers", cliponaxis: false, hoverinfo: "skip" };
  return {
    data: [
      ...pinned,
      { ...ours, line: { color: colour("accepted"), width: 2.5 } },
      { ...tip, marker: { color: colour("accepted"), size: 8 } },
    ],
    layout: {
      xaxis: axis(ref("speedupPlot").clientHeight > 130 ? "tokens written" : "", {
        range: [0, longest],
        showgrid: false,
      }),
      yaxis: axis("", { range: [0, Math.ceil(highest * 2.3) / 2], ticksuffix: "×", nticks: 5 }),
      shapes: [levelLine(1, "plain decoding"), ...marks.shapes],
      annotations: marks.annotations,
    },
  };
}

export function setUpCurve(page) {
  const { player } = page;
  const redraw = plot(ref("speedupPlot"), () => figure(player, pins()));
  const pins = setUpPins(page, curve, redraw);
  player.watch(() => player.standing, render);

  function render() {
    const { played } = player;
    const figures = measure(played);
    ref("curveScope").textContent = scope(player);
    ref("tokensPerPass").textContent = fixed(figures.tokensPerPass);
    ref("acceptanceRate").textContent = percent(figures.acceptanceRate);
    const plainRate = !figures.isPlain && figures.tokens / figures.plainSeconds;
    ref("rate").textContent = whole(figures.tokens / figures.seconds) + (plainRate ? ` vs ${whole(plainRate)}` : "");
    ref("plainRate").textContent = plainRate ? " vs plain" : "";
    redraw();
  }
}
