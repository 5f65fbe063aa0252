// The stage: one picture of the text so far, with the round on screen at its end.
//
// This folder, with stage.html, needs only a player and a session. It knows nothing of the form, the tabs or Plotly.
// A round is laid out whole; the stage's `data-beat` and the style sheet decide how much of it shows yet.

import { ref } from "../dom/elements.js";
import { clip, modelName, sum } from "../model/format.js";
import { isChain, tokensOf } from "../model/run.js";
import { runLine } from "../model/words.js";
import { captions } from "./captions.js";
import { chain } from "./chain.js";
import { flagPlain } from "./flag.js";
import { setUpResult } from "./result.js";
import { Slider } from "./slider.js";
import { Words } from "./text.js";
import { moveAmongTokens } from "./token.js";
import { setUpTransport } from "./transport.js";
import { tree } from "./tree.js";

const BEATS = ["draft", "verify", "keep"];
const INDENTED = /\n(\t| {2,})\S/; // a prompt with code is answered with code, which needs its columns
const CLOSE_UP = { characters: 110, drafts: 8 }; // the type is larger while there is no more than this to show

function isCloseUp({ run, round, finished }) {
  const { draft_length: length, tree: isTree } = run.trace.settings;
  const before = run.rounds.slice(0, finished ? round : Math.max(round - 1, 0)).flatMap((each) => each.texts);
  const size = sum(before, (text) => text.length + (text.includes("\n") ? 30 : 0));
  return size < CLOSE_UP.characters && !isTree && !(length > CLOSE_UP.drafts);
}

/** Scroll only as far as it takes to have the end of the text and the round in sight. */
function follow() {
  const written = ref("written");
  const [frame, page, bench] = [written, ref("page"), ref("bench")].map((node) => node.getBoundingClientRect());
  const margin = Number.parseFloat(getComputedStyle(written).fontSize);
  const [above, below] = [frame.top + 0.7 * margin - bench.top, page.bottom + margin / 3 - frame.bottom];
  if (page.height + margin <= frame.height) written.scrollTop = 0;
  else if (above > 0 || below > 0) written.scrollTop += Math.min(below, -above);
}

/** Scroll only as far as it takes to have this token in sight. */
function reveal(token) {
  const [frame, box] = [ref("written"), token].map((node) => node.getBoundingClientRect());
  const [above, below] = [frame.top + box.height - box.top, box.bottom + box.height - frame.bottom];
  if (above > 0 || below > 0) ref("written").scrollTop += Math.min(below, -above);
}

export function setUpStage({ player, session }) {
  const [stage, words] = [ref("stage"), new Words(ref("words"))];
  let [described, benched, layout, drawnAt] = [null, null, null, null];
  let chosen = null; // a token of the text that the visitor went to. It stays in sight until the playhead moves.

  function render() {
    const { run, round: number, phase, finished, hurried } = player;
    if (run.trace !== described) {
      described = run.trace;
      stage.dataset.source = run.source;
      ref("source").textContent = run.source;
      ref("hardware").textContent = run.started ? `· ${run.trace.hardware}` : "";
      ref("asked").textContent = clip(run.trace.prompt);
      ref("speedup").dataset.model = run.source === "recording" ? `on ${modelName(run.trace.model)}` : "";
      stage.classList.toggle("code", INDENTED.test(run.trace.prompt));
    }
    ref("origin").textContent = runLine(run);
    const round = finished || hurried ? null : run.rounds[number - 1];
    stage.dataset.round = number;
    stage.dataset.beat = finished ? "finish" : number ? BEATS[phase] : "start";
    stage.classList.toggle("hurried", hurried);
    stage.classList.toggle("close-up", isCloseUp(player));
    const [caption, gloss] = captions(player);
    ref("caption").replaceChildren(...[caption].flat());
    ref("gloss").textContent = gloss;

    words.show(run, player.committed);
    // Drafts that the slider has only lengthened or cut do not arrive anew.
    const moment = `${run.id} ${player.beat}`;
    if (round !== benched || moment !== drawnAt) ref("bench").classList.toggle("redrawn", moment === drawnAt);
    drawnAt = moment;
    if (round !== benched) {
      benched = round;
      layout = round && (isChain(round) ? chain : tree)(tokensOf(round), number - 1);
      ref("bench").replaceChildren(...(layout ? [layout.node] : []));
    }
    fit();
  }

  function fit() {
    layout?.arrange?.(player.phase, ref("page"));
    flagPlain(player);
    scroll();
  }

  function scroll() {
    if (chosen?.token.isConnected && chosen.beat === player.beat) reveal(chosen.token);
    else follow();
  }

  function choose({ target }) {
    const token = target.closest(".words [data-at]");
    chosen = token && { token, beat: player.beat };
  }

  // Rounds that arrive beyond the playhead change nothing here, and must not move what a visitor is reading.
  player.watch(({ run, beat, hurried }) => [run, run.trace, run.streaming, beat, hurried], render);
  player.onChange(({ target: { run } }) => (stage.dataset.rounds = run.rounds.length));
  for (const each of [player, session]) each.onChange(() => (stage.dataset.streaming = session.expectsRounds));
  for (const type of ["click", "keyup"]) ref("written").addEventListener(type, choose, true);
  new ResizeObserver(fit).observe(ref("written"));
  ref("bench").addEventListener("transitionend", scroll);
  ref("written").addEventListener("scroll", ({ target }) => target.classList.toggle("scrolled", target.scrollTop > 0));
  ref("misses").addEventListener("change", ({ target }) => {
    stage.classList.toggle("all-misses", target.checked);
    fit();
  });
  moveAmongTokens(ref("written"));
  setUpTransport(player);
  setUpResult(player);
  new Slider(session, player);
}
