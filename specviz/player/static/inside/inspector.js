// Why a token fared as it did: the candidates on both sides, where it came from, and the decision.

import { bringIntoSight, el, ref } from "../dom/elements.js";
import { currentView, showView } from "../dom/views.js";
import { printedChance, rounded } from "../model/chance.js";
import { percent, plural, quote, spell } from "../model/format.js";
import { Observable } from "../model/observable.js";
import { candidate, tokensOf } from "../model/run.js";
import { drafter, sourceName } from "../model/words.js";

const MAX_ROWS = 7;
const SMALLEST_PERCENT = 0.001;
const MAX_QUOTED = 3; // a tree can offer many drafts for one place

function origin(token, trace) {
  if (token.state === "model") return ["Chosen by the model itself, in the verifying pass."];
  const proposed = `Proposed by ${drafter(trace.settings.drafter).label}`;
  if (!token.source) return [`${proposed}, ${token.depth + 1} ahead of the text.`];
  return [
    `${proposed}, copied from ${sourceName(token.source, trace)}: `,
    el(
      "q",
      { dir: "auto", translate: "no" },
      token.source.before && `…${token.source.before}`,
      el("mark", {}, token.text),
    ),
  ];
}

/** A draft's p and q as they are printed. There is a `ratio` only if it could have been rejected. */
function chanceOf({ position, id }) {
  const { model: p, draft: q } = candidate(position, id) ?? { model: 0, draft: 1 };
  return p < q ? printedChance(p, q, position.draw) : { p: rounded(p, 2), q: rounded(q, 2), digits: 2 };
}

/** The textbook rule's arithmetic for a draft. */
function ruling(token) {
  const { p, q, ratio, draw } = chanceOf(token);
  const given = `The model gives it p = ${p} and the drafter q = ${q}`;
  if (ratio === undefined) return `${given}. With p at least q it is always accepted.`;
  const outcome = token.state === "accepted" ? "below, so it stays" : "above, so it goes, and the residual replaces it";
  return `${given}, so it is kept with chance p/q = ${ratio}. The random draw was ${draw}: ${outcome}.`;
}

function whyDiscarded(token, tokens) {
  const lastKept = tokens.findLast((each) => each.state === "accepted");
  const follows = (each) => each.parent >= 0 && (each.parent === lastKept?.index || follows(tokens[each.parent]));
  if (tokens.at(-1).state !== "model" && follows(token)) {
    return `The text had already ended, at ${quote(lastKept.text)}, so there was no place for it. It is not judged.`;
  }
  return "It follows a draft that did not stand, so it was a guess about a text that never came. It is not judged.";
}

function whyOwn(token, tokens) {
  const rejected = tokens.filter((each) => each.state === "rejected");
  const wrong = rejected.filter((each) => each.parent === token.parent).map((each) => quote(each.text, token.text));
  if (wrong.length && token.position.draw != null) {
    return `It replaces ${wrong[0]}, and was drawn from the residual: what the model wants more than the drafter did.`;
  }
  if (wrong.length) {
    const others = wrong.length > MAX_QUOTED ? ` and ${plural(wrong.length - MAX_QUOTED, "other")}` : "";
    const named = wrong.slice(0, MAX_QUOTED).join(", ");
    return `It corrects ${named}${others}. The pass that caught the mistake already knew the answer.`;
  }
  if (rejected.length) {
    return "A bonus token: other branches were rejected, but one held to its tip, and the same pass gave one token more.";
  }
  return tokens.length > 1
    ? "A bonus token: the drafts held, and the same pass gave one token more."
    : "Nothing was drafted: a plain step.";
}

function decision(token, tokens, settings) {
  if (token.state === "discarded") return whyDiscarded(token, tokens);
  if (token.state === "model") return whyOwn(token, tokens);
  if (token.position.draw != null) return ruling(token);
  const chosen = quote(candidate(token.position, token.position.choice)?.text ?? "", token.text);
  const how = settings.temperature ? "sampled" : "would write";
  const noise = settings.temperature && settings.rule === "coupled" ? " Both used the same random noise." : "";
  if (token.state === "accepted") return `The model ${how} the same token here, so the draft stays.${noise}`;
  return `The model ${how} ${chosen} here instead, so the draft goes, with all that follows it.${noise}`;
}

/** The candidates for a token's place. Before the pass has `checked` it, only the drafter's side is known. */
function bars(token, tokens, settings, checked) {
  const { candidates, choice } = token.position;
  // A replanned round's last place still has the guess of a longer draft, which this round never made.
  const drafted = tokens.some((each) => each.state !== "model" && each.parent === token.parent);
  const columns = [
    drafted && ["draft", settings.temperature ? "drafter, q" : "drafter’s confidence"],
    checked && ["model", settings.temperature ? "model, p" : "model’s probability"],
    checked && ["residual", "residual"],
  ].filter((column) => column && candidates.some((each) => each[column[0]]));
  const largest = (each) => Math.max(0, ...columns.map(([key]) => each[key]));
  const isSubject = ({ id }) => id === token.id || (checked && id === choice);
  const order = checked ? "model" : "draft";
  const shown = candidates
    .filter((each) => isSubject(each) || largest(each))
    .sort((a, b) => isSubject(b) - isSubject(a) || largest(b) - largest(a))
    .slice(0, MAX_ROWS)
    .sort((a, b) => b[order] - a[order]);
  // Under the rejection rule a draft's own bars have the digits that its arithmetic uses.
  const isRuled = checked && token.position.draw != null && token.state !== "model";
  const label = (each, key) =>
    isRuled && each.id === token.id && each[key] >= SMALLEST_PERCENT
      ? `${rounded(100 * rounded(each[key], chanceOf(token).digits), 10)}%`
      : percent(each[key]);
  const cell = (each, key) =>
    el("td", { class: key }, el("span", { style: `--share: ${100 * each[key]}%` }, each[key] ? label(each, key) : ""));
  const row = (each) =>
    el(
      "tr",
      { class: each.id === token.id && "this" },
      el("th", { scope: "row" }, el("bdi", { translate: "no" }, spell(each.text))),
      columns.map(([key]) => cell(each, key)),
    );
  const header = el(
    "tr",
    {},
    el("th", {}, "token"),
    columns.map(([, name]) => el("th", {}, name)),
  );
  return el("table", {}, el("thead", {}, header), el("tbody", {}, shown.map(row)));
}

const title = (state, text, note) =>
  el(
    "h3",
    {},
    el("bdi", { class: `key ${state}`, translate: "no" }, spell(text)),
    state === "model" ? "the model’s own" : state,
    el("small", {}, note),
  );

function firstToken({ first_text: text }) {
  const story = "The first token comes from the prefill, the pass that reads the prompt. Neither clock counts it.";
  return [title("model", text, ""), el("p", {}, story)];
}

function explanation(round, tokenIndex, trace, { roundIndex, checked }) {
  const tokens = tokensOf(round);
  const [token, { settings }] = [tokens[tokenIndex], trace];
  const story = checked ? decision(token, tokens, settings) : "The model has not checked it yet.";
  // Past a rejection, a replanned round knows the model's choice and no other candidate.
  const isKnown = candidate(token.position, token.id) && !(round.replanned && token.state === "discarded");
  return [
    title(checked ? token.state : "drafted", token.text, `round ${roundIndex + 1}`),
    el("p", {}, story),
    ...(isKnown ? [bars(token, tokens, settings, checked)] : []),
    el("p", { class: "hint" }, origin(token, trace)),
  ];
}

function unmark() {
  for (const node of ref("stage").querySelectorAll(".selected")) node.classList.remove("selected");
}

/** It is open while a token is selected, and says when the selection changes. */
export class Inspector extends Observable {
  #player;
  #selected = null;

  constructor(player) {
    super();
    this.#player = player;
    player.onChange(() => this.#render());
    ref("inspectorClose").addEventListener("click", () => this.close());
    ref("stage").addEventListener("keydown", ({ key }) => key === "Escape" && this.close());

    // Focus alone never changes the view: a visitor may only be passing through with Tab.
    const on = (type, applies) =>
      ref("written").addEventListener(type, (event) => {
        const { at } = event.target.closest("[data-at]")?.dataset ?? {};
        if (!at || !applies(event)) return;
        event.preventDefault();
        player.pause();
        this.select(...at.split(":").map(Number));
        showView("inside");
        if (type !== "focusin") bringIntoSight(ref("inspector"));
      });
    on("click", () => true);
    on("keydown", ({ key }) => key === "Enter" || key === " ");
    on("focusin", ({ relatedTarget }) => currentView() === "inside" && relatedTarget?.matches("[data-at]"));
  }

  /** The round of the selected token, if it has one. */
  get roundIndex() {
    return this.#selected?.round ? this.#selected.roundIndex : null;
  }

  /** Round -1 is the prefill. */
  select(roundIndex, tokenIndex) {
    const { run } = this.#player;
    this.#selected = { run, round: run.rounds[roundIndex], roundIndex, tokenIndex, checked: null };
    ref("inspecting").hidden = false;
    this.#render();
    this.changed();
  }

  /** Explain the selected token as far as the playhead has got, or let go of it if it is no longer on the stage. */
  #render() {
    if (!this.#selected) return;
    const [{ run, beat }, { round, roundIndex, tokenIndex }] = [this.#player, this.#selected];
    unmark();
    const draftBeat = 3 * roundIndex + 1;
    const checked = beat > draftBeat;
    const isInRun = round ? run.rounds[roundIndex] === round : run === this.#selected.run;
    const isWritten = checked || (beat === draftBeat && tokenIndex < round.draft_ids.length);
    if (!isInRun || !isWritten) return this.close();

    const nodes = ref("stage").querySelectorAll(`[data-at="${roundIndex}:${tokenIndex}"]`);
    for (const node of nodes) node.classList.add("selected");
    if (checked === this.#selected.checked) return;
    this.#selected.checked = checked;
    const parts = round ? explanation(round, tokenIndex, run.trace, this.#selected) : firstToken(run.trace);
    ref("inspector").replaceChildren(...parts);
  }

  close() {
    if (!this.#selected) return;
    const hadFocus = document.activeElement?.closest("[data-ref=inspecting], [data-ref=written]");
    this.#selected = null;
    unmark();
    ref("inspecting").hidden = true;
    ref("inspector").replaceChildren();
    this.changed();
    if (hadFocus && currentView() === "inside") ref("machine").querySelector("[data-pass-row]")?.focus();
  }
}
