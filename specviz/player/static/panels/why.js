// Why do drafts fail? The text, shaded by how far the drafter saw from each token, and acceptance by kind of token.

import { el, isShown, ref } from "../dom/elements.js";
import { onRedraw } from "../dom/views.js";
import { modelName, percent, shorten, spell } from "../model/format.js";
import { END, finding, rate, story } from "../model/misses.js";
import { acceptanceByKind, survey } from "../model/reach.js";
import { drafter, samplingName } from "../model/words.js";
import { moveAmongTokens } from "../stage/token.js";

const SHADES = [
  { from: 0, name: "0" },
  { from: 1, name: "1" },
  { from: 2, name: "2" },
  { from: 3, name: "3–4" },
  { from: 5, name: "5–8" },
  { from: 9, name: "9 or more" },
];
const LEADING_SPACE = /^ (?=\S)/; // stays outside a token's shade
const HINT = "Point at a token to see what the drafter guessed from there.";

const shadeOf = ({ reach }) => SHADES.findLastIndex(({ from }) => from <= reach);

/** What a sentence quotes is tokens, which the browser's page translation must leave alone. */
const withQuotesUntranslated = (sentence) =>
  sentence.split(/(“.+?”)/s).map((part, index) => (index % 2 ? el("span", { translate: "no" }, part) : part));

function tokenNode({ piece, isEnd, before, after }, index) {
  const attributes = {
    "data-at": index,
    "data-shade": after && shadeOf(after),
    "data-end": isEnd,
    class: before?.reach === 0 && "missed",
    role: "button",
    tabindex: index ? -1 : 0,
    "aria-label": isEnd ? END : !piece.trim() && spell(piece),
  };
  return el("span", attributes, piece.replace(LEADING_SPACE, ""));
}

function kindRow(group, onPoint) {
  const { name, tokens, accepted } = group;
  const bar = el("span", { style: `--share: ${100 * (rate(group) || 0)}%` }, percent(rate(group)));
  const [point, leave] = [() => onPoint(tokens), () => onPoint([])];
  return el(
    "tr",
    { tabindex: 0, onpointerenter: point, onfocus: point, onpointerleave: leave, onblur: leave },
    el("th", { scope: "row" }, name),
    el("td", {}, bar),
    el("td", {}, `${accepted} of ${tokens.length}`),
  );
}

function heading({ trace }) {
  const { model, settings, prompt } = trace;
  const drafts = `drafts by ${drafter(settings.drafter).label}`;
  return `${modelName(model)}, ${drafts}, ${samplingName(settings)}, “${shorten(prompt, 60)}”`;
}

function contents(run) {
  if (!run.started) return [el("h2", {}, "Why do drafts fail?"), el("p", { class: "hint" }, "Nothing has run yet.")];
  const tokens = survey(run);
  const nodes = tokens.map(tokenNode);
  const reading = el("p", { class: "told", "aria-live": "polite" }, HINT);
  const mark = (chosen) => {
    for (const [index, node] of nodes.entries()) node.classList.toggle("marked", chosen.includes(tokens[index]));
  };
  function explain({ target }) {
    const index = nodes.indexOf(target);
    if (index < 0) return;
    reading.replaceChildren(...withQuotesUntranslated(story(tokens, index)));
    mark(tokens.slice(index + 1, index + 1 + (tokens[index].after?.reach ?? 0)));
  }
  const spaced = nodes.flatMap((node, index) => (LEADING_SPACE.test(tokens[index].piece) ? [" ", node] : node));
  const text = el("div", { class: "shaded", dir: "auto", translate: "no", onpointerover: explain }, spaced);
  text.addEventListener("focusin", explain);
  moveAmongTokens(text);

  const { kinds, copied } = acceptanceByKind(tokens);
  const rows = [...kinds, copied].map((group) => kindRow(group, mark));
  const key = SHADES.map(({ name }, shade) => el("span", { "data-shade": shade }, name));
  const basis = run.trace.draft_table
    ? "The drafter guessed afresh from every token, so none of this depends on the draft length."
    : "This run is not tunable, so only the drafts that its rounds checked are counted, and its draft length limits the shade.";
  return [
    el("div", { class: "panel-head" }, el("h2", {}, "Why do drafts fail? ", el("small", {}, heading(run)))),
    el("p", { class: "finding" }, finding(tokens)),
    el(
      "div",
      { class: "survey" },
      el("p", { class: "shades" }, "Tokens seen ahead:", key, el("span", { class: "missed" }, "guessed wrong")),
      text,
      reading,
    ),
    el(
      "div",
      { class: "kinds" },
      el("table", {}, el("caption", {}, "Drafts accepted, by kind of token"), el("tbody", {}, rows)),
      el(
        "p",
        { class: "hint" },
        "Punctuation includes white space and the end token. A copied draft also counts under its kind.",
      ),
      el("p", { class: "hint" }, basis),
    ),
  ];
}

export function setUpWhy({ player }) {
  let drawn = [];
  function render() {
    const { run } = player;
    const state = [run, run.trace, run.trace.draft_table, run.rounds.at(-1)];
    if (!isShown(ref("why")) || state.every((value, index) => value === drawn[index])) return;
    drawn = state;
    ref("why").replaceChildren(...contents(run));
  }
  player.onChange(render);
  onRedraw(render);
}
