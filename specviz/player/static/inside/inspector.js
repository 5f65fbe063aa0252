// Why a token fared as it did: the candidates on both sides, where it came from, and the decision.

import { bringIntoSight, el, ref } from "../dom/elements.js";
import { currentView, showView } from "../dom/views.js";
import { percent, plural, quote, spell } from "../model/format.js";
import { candidate, tokensOf } from "../model/run.js";
import { drafter, sourceName } from "../model/words.js";

const MAX_ROWS = 7;
const MAX_QUOTED = 3; // a tree can offer many drafts for one place
const number = (value) => String(Number(value.toPrecision(2)));

function origin(token, trace) {
  if (token.state === "model") return ["Chosen by the model itself, in the verifying pass."];
  const proposed = `Proposed by ${drafter(trace.settings.drafter).label}`;
  if (!token.source) return [`${proposed}, ${token.depth + 1} ahead of the text.`];
  return [
    `${proposed}, copied from ${sourceName(token.source, trace)}: `,
    el("q", { dir: "auto" }, token.source.before && `…${token.source.before}`, el("mark", {}, token.text)),
  ];
}

/** The textbook rule's arithmetic for a draft. */
function ruling(token) {
  const { model: p, draft: q } = candidate(token.position, token.id) ?? { model: 0, draft: 1 };
  const { draw } = token.position;
  const given = `The model gives it p = ${number(p)} and the drafter q = ${number(q)}`;
  if (p >= q) return `${given}. With p at least q it is always accepted.`;
  const outcome = token.state === "accepted" ? "below, so it stays" : "above, so it goes, and the residual replaces it";
  return `${given}, so it is kept with chance p/q = ${number(p / q)}. The random draw was ${draw.toFixed(3)}: ${outcome}.`;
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
  const cell = (value, key) =>
    el("td", { class: key }, el("span", { style: `--share: ${100 * value}%` }, value ? percent(value) : ""));
  const row = (each) =>
    el(
      "tr",
      { class: each.id === token.id && "this" },
      el("th", { scope: "row" }, el("bdi", {}, spell(each.text))),
      columns.map(([key]) => cell(each[key], key)),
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
    el("bdi", { class: `key ${state}` }, spell(text)),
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

export class Inspector {
  #player;
  #selected = null;

  constructor(player) {
    this.#player = player;
    this.#clear();
    player.onChange(() => this.#render());

    // Focus alone never changes the view: a visitor may only be passing through with Tab.
    const on = (type, applies) =>
      ref("written").addEventListener(type, (event) => {
        const { at } = event.target.closest("[data-at]")?.dataset ?? {};
        if (!at || !applies(event)) return;
        event.preventDefault();
        player.pause();
        showView("inside");
        this.select(...at.split(":").map(Number));
        if (type !== "focusin") bringIntoSight(ref("inspector"));
      });
    on("click", () => true);
    on("keydown", ({ key }) => key === "Enter" || key === " ");
    on("focusin", ({ relatedTarget }) => currentView() === "inside" && relatedTarget?.matches("[data-at]"));
  }

  /** Round -1 is the prefill. */
  select(roundIndex, tokenIndex) {
    const { run } = this.#player;
    this.#selected = { run, round: run.rounds[roundIndex], roundIndex, tokenIndex, checked: null };
    this.#render();
  }

  /** Explain the selected token as far as the playhead has got, or let go of it if it is no longer on the stage. */
  #render() {
    if (!this.#selected) return;
    const [{ run, beat }, { round, roundIndex, tokenIndex }] = [this.#player, this.#selected];
    for (const node of ref("stage").querySelectorAll(".selected")) node.classList.remove("selected");
    const draftBeat = 3 * roundIndex + 1;
    const checked = beat > draftBeat;
    const isInRun = round ? run.rounds[roundIndex] === round : run === this.#selected.run;
    const isWritten = checked || (beat === draftBeat && tokenIndex < round.draft_ids.length);
    if (!isInRun || !isWritten) return this.#clear();

    const nodes = ref("stage").querySelectorAll(`[data-at="${roundIndex}:${tokenIndex}"]`);
    for (const node of nodes) node.classList.add("selected");
    if (checked === this.#selected.checked) return;
    this.#selected.checked = checked;
    const parts = round ? explanation(round, tokenIndex, run.trace, this.#selected) : firstToken(run.trace);
    ref("inspector").replaceChildren(...parts);
  }

  #clear() {
    this.#selected = null;
    const hint = "Click any token on the stage to see what the drafter and the model each wanted there.";
    ref("inspector").replaceChildren(el("p", { class: "empty" }, hint));
  }
}
