// @ts-check
// Be the drafter: the visitor types a draft, and sees it judged beside the heads' from the same place.

import { el, ref } from "../dom/elements.js";
import { bare, clip, fixed, plural } from "../model/format.js";
import { MAX_DRAFTS, Match, numKept } from "../model/turns.js";

/** @import { Judged } from "../model/turns.js" */

const RULES = `Each side may draft ${MAX_DRAFTS} tokens, and every pass adds one of the model’s own. The recording is the judge, so no model runs here.`;

/**
 * The text so far. What the visitor guessed right is blue, as on the stage.
 * @param {Match} match
 */
function text({ pieces, shown, turns }) {
  const guessed = new Set(
    turns.flatMap(({ start, yours }) => Array.from({ length: numKept(yours) - 1 }, (_, at) => start + at)),
  );
  return pieces.slice(0, shown).flatMap((piece, at) => {
    if (!guessed.has(at)) return [piece];
    const lead = guessed.has(at - 1) ? "" : " "; // every turn starts with a space
    return [lead, el("mark", {}, piece.slice(lead.length))];
  });
}

/**
 * The draft as it was judged, and then the model's own token.
 * @param {Judged} judged
 */
function chips(judged) {
  const own = judged[judged.length - 1];
  const wrong = judged.find(({ state }) => state === "rejected");
  const drafts = judged.map((token, at) => {
    const rival = token === own ? wrong : token === wrong ? own : undefined;
    return el("bdi", { "data-token-state": token.state, style: `--order: ${at}` }, bare(token.text, rival?.text));
  });
  const ownChip = drafts.pop();
  const why = wrong ? "the model wrote" : drafts.length ? "bonus token" : "with no draft, the model wrote";
  return [...drafts, el("span", {}, why, ownChip)];
}

/**
 * @param {Match} match
 * @param {"yours" | "theirs"} side
 */
function lane(match, side) {
  const judged = match.turns.at(-1)?.[side];
  const [score, rival] = [match.tokensPerPass(side), match.tokensPerPass(side === "yours" ? "theirs" : "yours")];
  const waiting = side === "yours" ? "Your draft is judged here." : "They have guessed already, and show it after you.";
  const outcome = judged && `${numKept(judged) - 1 || "none"} accepted: ${plural(numKept(judged), "token")}`;
  return el(
    "div",
    { class: score > rival ? "game-lane leads" : "game-lane", "data-side": side },
    el("h3", {}, side === "yours" ? "You" : "The heads", el("small", {}, outcome)),
    el("p", { class: "game-draft", translate: judged && "no" }, judged ? chips(judged) : el("span", {}, waiting)),
    el("p", { class: "game-score" }, el("b", {}, fixed(score)), el("small", {}, "tokens a pass")),
  );
}

/** @param {Match} match */
function ending(match) {
  const lead = match.tokensPerPass("yours") - match.tokensPerPass("theirs");
  const winner = lead > 0 ? "You beat the heads" : lead < 0 ? "The heads win" : "It is a draw";
  return `${winner}, over ${plural(match.turns.length, "pass")}.`;
}

/** @returns {(trace: import("../model/types.js").Trace) => void} Shows the game on this recording, as it was left. */
export function setUpGame() {
  /** @type {Match} */
  let match;

  function render() {
    ref("gamePrompt").textContent = clip(match.trace.prompt);
    ref("gameText").replaceChildren(...text(match));
    ref("gameLanes").replaceChildren(lane(match, "yours"), lane(match, "theirs"));
    ref("gameRules").textContent = match.isOver ? ending(match) : RULES;
    ref("game").classList.toggle("over", match.isOver);
    [ref("gameEntry").hidden, ref("gameAgain").hidden] = [match.isOver, !match.isOver];
    ref("gameDraft").value = "";
  }

  function next() {
    render();
    ref(match.isOver ? "gameAgain" : "gameDraft").focus();
    ref("gameForm").scrollTop = ref("gameForm").scrollHeight;
  }

  ref("gameForm").addEventListener("submit", (/** @type {Event} */ event) => {
    event.preventDefault();
    match.play(ref("gameDraft").value);
    next();
  });
  ref("gameAgain").addEventListener("click", () => {
    match = new Match(match.trace);
    next();
  });
  return (trace) => {
    match ??= new Match(trace);
    render();
  };
}
