// Why a token fared as it did: the candidates on both sides, where it came from, and the decision.

import { bringIntoSight, el, ref } from "../dom.js";
import { percent, quote, spell } from "../format.js";
import { candidate, tokensOf } from "../run.js";
import { currentView, showView } from "../views.js";
import { drafter } from "../words.js";

const MAX_ROWS = 7;
const number = (value) => String(Number(value.toPrecision(2)));

function origin(token, trace) {
  if (token.state === "model") return ["Chosen by the model itself, in the verifying pass."];
  const proposed = `Proposed by ${drafter(trace.settings.drafter).label}`;
  if (!token.source) return [`${proposed}, ${token.depth + 1} ahead of the text.`];
  const where = token.source.position < trace.prompt_token_ids.length ? "the prompt" : "earlier in the answer";
  return [
    `${proposed}, copied from ${where}: `,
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
  if (wrong.length) return `It corrects ${wrong.join(", ")}. The pass that caught the mistake already knew the answer.`;
  if (rejected.length) {
    return "A bonus: other branches were rejected, but one held to its tip, and the same pass gave one token more.";
  }
  return tokens.length > 1
    ? "A bonus: the drafts held, and the same pass gave one token more."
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

function bars(token, settings) {
  const { candidates, choice } = token.position;
  const columns = [
    ["draft", settings.temperature ? "drafter, q" : "drafter’s confidence"],
    ["model", settings.temperature ? "model, p" : "model’s probability"],
    ["residual", "residual"],
  ].filter(([key]) => candidates.some((each) => each[key]));
  const weight = (each) => ([token.id, choice].includes(each.id) ? 2 : 0) + Math.max(each.model, each.draft);
  const shown = candidates.toSorted((a, b) => weight(b) - weight(a)).slice(0, MAX_ROWS);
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
  return el("table", {}, el("thead", {}, header), el("tbody", {}, shown.sort((a, b) => b.model - a.model).map(row)));
}

export class Inspector {
  #player;
  #selected = null;

  constructor(player) {
    this.#player = player;
    this.#clear();
    player.onChange(() => this.#markSelection());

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

  select(roundIndex, tokenIndex) {
    const { run } = this.#player;
    const round = run.rounds[roundIndex];
    this.#selected = { run, round, roundIndex, at: `${roundIndex}:${tokenIndex}` };
    this.#markSelection();
    const title = (state, text, note) =>
      el(
        "h3",
        {},
        el("bdi", { class: `key ${state}` }, spell(text)),
        state === "model" ? "the model’s own" : state,
        el("small", {}, note),
      );
    if (!round) {
      const story =
        "The first token comes from the pass that reads the prompt, before any drafting. Neither clock counts it.";
      return ref("inspector").replaceChildren(title("model", run.trace.first_text, ""), el("p", {}, story));
    }
    const tokens = tokensOf(round);
    const [token, { settings }] = [tokens[tokenIndex], run.trace];
    ref("inspector").replaceChildren(
      title(token.state, token.text, `round ${roundIndex + 1}`),
      el("p", {}, decision(token, tokens, settings)),
      bars(token, settings),
      el("p", { class: "hint" }, origin(token, run.trace)),
    );
  }

  /** Outline the selected token on the stage, or let go of it if it is no longer in the run. */
  #markSelection() {
    if (!this.#selected) return;
    const { run, round, roundIndex, at } = this.#selected;
    for (const node of ref("stage").querySelectorAll(".selected")) node.classList.remove("selected");
    if (run !== this.#player.run || run.rounds[roundIndex] !== round) return this.#clear();
    for (const node of ref("stage").querySelectorAll(`[data-at="${at}"]`)) node.classList.add("selected");
  }

  #clear() {
    this.#selected = null;
    const hint = "Click any token on the stage to see what the drafter and the model each wanted there.";
    ref("inspector").replaceChildren(el("p", { class: "empty" }, hint));
  }
}
