// The text so far. Rounds are added and removed at the end only, so a long run costs no more a frame than a short one.

import { el } from "../dom/elements.js";
import { bare, clip, spell } from "../model/format.js";
import { replaced, tokensOf } from "../model/run.js";
import { tokenElement } from "./token.js";

// Spaces and line ends show as themselves, and joiners and variation selectors in what they do to their neighbours.
const LEAVES_NO_MARK =
  /^(?![ \t\r\n]+$)(?!.*[\p{Join_Control}\p{Variation_Selector}])[\s\p{Cc}\p{Default_Ignorable_Code_Point}]+$/su;

/** A token with no text is part of a character, unless it `isEnd`: the one that ended the answer. */
function word(token, roundIndex, isEnd) {
  if (token.state === "rejected") {
    const mark = tokenElement(token, roundIndex, "miss", el("s", {}, bare(token.text)));
    return Object.assign(mark, { ariaLabel: `rejected: ${bare(token.text)}` });
  }
  // The space before a run of accepted tokens stays outside its highlight.
  const lead = token.depth === 0 && /^ \S/.test(token.piece) ? " " : "";
  const piece = clip(token.piece.slice(lead.length));
  const ink = el("span", { "data-label": LEAVES_NO_MARK.test(piece) && spell(piece.replace(/[ \t\r\n]/g, "")) }, piece);
  if (token.state === "accepted" && /^[ \t]*\r?\n/.test(token.piece)) ink.className = "newline";
  if (token.piece === "" && isEnd) ink.className = "end";
  return tokenElement(token, roundIndex, "word", lead, ink);
}

function roundElement({ rounds, trace }, index) {
  const [round, tokens] = [rounds[index], tokensOf(rounds[index])];
  const shown = [...round.accepted.map((i) => tokens[i]), replaced(tokens), tokens[round.draft_ids.length]];
  const end = trace.finish_reason === "eos" && index === rounds.length - 1 && shown.findLast(Boolean);
  return el(
    "span",
    { class: "round" },
    shown.filter(Boolean).map((token) => word(token, index, token === end)),
  );
}

export class Words {
  #node;
  #run = null;
  #ending = null;

  constructor(node) {
    this.#node = node;
  }

  /** Show the first token and `count` rounds. */
  show(run, count) {
    const node = this.#node;
    // A live run learns how it ended after its last round, which may be drawn by then.
    if (run.trace.finish_reason !== this.#ending && node.children.length > run.rounds.length) node.lastChild.remove();
    this.#ending = run.trace.finish_reason;
    if (run !== this.#run || !node.firstChild) {
      this.#run = run;
      node.replaceChildren();
      if (!run.started) return;
      const first = word({ index: 0, state: "model", piece: run.trace.first_text }, -1);
      node.append(Object.assign(first, { tabIndex: 0 }));
    }
    while (node.children.length > count + 1) node.lastChild.remove();
    for (let index = node.children.length - 1; run.started && index < count; index++) {
      node.append(roundElement(run, index));
    }
  }
}
