// The speedup as the text grows, and the figures under it. All are as of the round on screen.

import { el, ref, root } from "../dom/elements.js";
import { axis, colour, levelLine, plot } from "../dom/plots.js";
import { fixed, percent, whole } from "../model/format.js";
import { measure } from "../model/run.js";
import { roundDrafting, speedupName } from "../model/words.js";
import { setUpPins } from "./pins.js";

const KEEP_MOVES_FOR = 500; // ms; the tokens then hold still for the rest of the round
const ROOM_FOR_A_LABEL = 1.75; // em of plot for each 1×; with less, "plain decoding" goes above its line
const TOKEN_AXIS = { automargin: false, showgrid: false, nticks: 5, ticksuffix: " tokens", showticksuffix: "first" };
const SPEEDUP_AXIS = { automargin: false, ticksuffix: "×", labelalias: { "0×": "" } };
const MARKS_ACROSS = 13; // how many stretches' numbers fit side by side on the plot

/** The speedup over all the text up to each round. Plain decoding against itself is 1, whatever the clocks' noise. */
function curve(rounds) {
  let [tokens, seconds, plainSeconds, isPlain, estimated] = [0, 0, 0, true, false];
  const [x, y, text] = [[], [], []];
  for (const round of rounds) {
    tokens += round.token_ids.length;
    seconds += round.seconds;
    plainSeconds += round.plain_seconds ?? Number.NaN;
    isPlain &&= round.draft_length === 0;
    estimated ||= round.replanned;
    const speedup = isPlain ? 1 : plainSeconds / seconds;
    text.push(speedupName({ speedup, estimated: estimated && !isPlain }));
    x.push(tokens);
    y.push(round.device === rounds[0].device ? speedup : Number.NaN); // two devices have no one speedup
  }
  return { x, y, text, mode: "lines", hovertemplate: "%{text} after %{x} tokens<extra></extra>" };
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
  return found.map((stretch) => {
    const figures = measure(stretch.rounds);
    return { ...stretch, ...figures, speedup: figures.isPlain ? 1 : figures.speedup };
  });
}

/** Move places along the axis, from 0 to `longest`, until no two are closer than a mark's width. */
function spreadOut(places, longest) {
  const gap = longest / Math.max(MARKS_ACROSS, places.length);
  let edge = -gap / 2;
  const pushedRight = places.map((place) => {
    edge = Math.max(place, edge + gap);
    return edge;
  });
  return pushedRight.map((place, index) => Math.min(place, longest - gap * (places.length - index - 0.5)));
}

/**
 * A cumulative curve hardly moves late in a run, so after a change each stretch shows its own speedup.
 * A stretch can be narrower than any label, so it gets a number on a leader, and its words go under the plot.
 */
function stretchMarks(parts, longest, top) {
  const level = ({ start, tokens, speedup }) => ({
    type: "line",
    x0: start,
    x1: start + tokens,
    y0: speedup,
    y1: speedup,
    line: { color: colour("ink"), width: 2 },
  });
  const middles = parts.map(({ start, tokens }) => start + tokens / 2);
  const places = spreadOut(middles, longest);
  const number = ({ speedup }, index) => ({
    text: String(index + 1),
    x: middles[index],
    y: speedup || 0,
    ax: places[index],
    ay: top,
    axref: "x",
    ayref: "y",
    yanchor: "top",
    arrowhead: 0,
    arrowwidth: 1,
    arrowcolor: colour("plain"),
    borderpad: 0,
    font: { color: colour("ink") },
  });
  return { shapes: parts.map(level), annotations: parts.map(number) };
}

function stretchLabel({ name, start, tokens, speedup, estimated, isPlain }) {
  const figure = isPlain ? [] : [": ", el("b", {}, speedupName({ speedup, estimated }))];
  return el("li", { title: `tokens ${start + 1} to ${start + tokens}` }, name, figure);
}

function figure({ run, played }, pins) {
  const [ours, all] = [curve(played), [curve(run.rounds), ...pins.map((pin) => pin.curve)]];
  // The axes are sized for the whole run, so that they hold still as the curve grows.
  const budget = run.ended ? 1 : (run.trace.settings.max_new_tokens ?? 128);
  const longest = Math.max(budget, ...all.map(({ x }) => x.at(-1) ?? 0));
  const parts = stretches(played, run.trace);
  const heights = [...all.flatMap(({ y }) => y), ...parts.map((part) => part.speedup)];
  const highest = Math.max(1.3, ...heights.filter(Number.isFinite));
  const headroom = parts.length > 1 ? 1.35 : 1.15; // for the stretches' numbers
  const top = Math.ceil(2 * highest * headroom) / 2;
  const marks = stretchMarks(parts.length > 1 ? parts : [], longest, top);
  const pinned = pins.map(({ curve, tone, dash }) => ({ ...curve, line: { color: colour(tone), dash, width: 2 } }));
  const tip = { x: ours.x.slice(-1), y: ours.y.slice(-1), mode: "markers", cliponaxis: false, hoverinfo: "skip" };
  const level = levelLine(1, parts.length > 1 ? "" : "plain decoding");
  const [height, em] = [ref("speedupPlot").clientHeight, Number.parseFloat(getComputedStyle(root()).fontSize)];
  if (height / top < ROOM_FOR_A_LABEL * em) level.label.yanchor = "bottom";
  const tint = (opacity) => `${colour("accepted")}${opacity}`;
  const fillgradient = {
    type: "vertical",
    colorscale: [
      [0, tint("00")],
      [1, tint("38")],
    ],
  };
  return {
    data: [
      ...pinned,
      { ...ours, line: { color: colour("accepted"), width: 2.5 }, fill: "tozeroy", fillgradient },
      { ...tip, marker: { color: colour("accepted"), size: 8 } },
    ],
    layout: {
      // The margins are no more than the labels need, since on a phone the plot has little to spare.
      margin: { l: 2 * em, r: 6, t: 4, b: 1.35 * em },
      xaxis: axis("", { ...TOKEN_AXIS, range: [0, longest], linecolor: colour("line") }),
      yaxis: axis("", { ...SPEEDUP_AXIS, range: [0, top], dtick: Math.ceil((top * 2 * em) / height) }),
      shapes: [level, ...marks.shapes],
      annotations: marks.annotations,
    },
  };
}

/** Resolves when the stage holds still: it is paused, or a round's kept tokens have just settled into the text. */
function lull(player) {
  return new Promise((resolve) => {
    function check() {
      if (player.playing && !(player.round && player.phase === 2)) return;
      player.removeEventListener("change", check);
      setTimeout(resolve, player.playing ? KEEP_MOVES_FOR : 0);
    }
    player.onChange(check);
    check();
  });
}

export function setUpCurve(page) {
  const { player } = page;
  const redraw = plot(
    ref("speedupPlot"),
    () => figure(player, pins()),
    () => lull(player),
  );
  const pins = setUpPins(page, curve, redraw);
  player.watch(() => player.standing, render);

  function render() {
    const { played } = player;
    const figures = measure(played);
    ref("tokensPerPass").textContent = fixed(figures.tokensPerPass);
    ref("acceptanceRate").textContent = percent(figures.acceptanceRate);
    const plainRate = !figures.isPlain && figures.tokens / figures.plainSeconds;
    const rate = `${figures.estimated ? "≈" : ""}${whole(figures.tokens / figures.seconds)}`;
    ref("rate").textContent = rate + (plainRate ? ` vs ${whole(plainRate)}` : "");
    ref("plainRate").textContent = plainRate ? " vs plain" : "";
    const parts = stretches(played, player.run.trace);
    ref("stretches").replaceChildren(...(parts.length > 1 ? parts.map(stretchLabel) : []));
    redraw();
  }
}
