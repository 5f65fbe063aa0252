// What the stage says at each beat: a caption on this round, and under it a gloss on the words that it uses.
// A caption that names tokens is a list of parts, so that a browser's translation can leave those alone.

import { el, ref } from "../dom/elements.js";
import { millis, plural, quote } from "../model/format.js";
import { isChain, measure, replaced, tokensOf } from "../model/run.js";
import { drafter } from "../model/words.js";

const PASS = "A pass is one trip through the whole target model: the slow part.";
const ENDINGS = {
  eos: "The model ended its answer.",
  length: "The token budget is spent.",
  stop: "A stop string was reached.",
  context: "The model’s context is full.",
  cancelled: "Stopped.",
};

/** A time of this round's. One that the slider worked out from the recording's costs was never on a clock. */
const timeOf = (round, seconds) => `${round.replanned ? "about " : ""}${millis(seconds)}`;

const named = (token, other) => el("span", { translate: "no" }, quote(token.text, other?.text));

function drafting(round, { settings }) {
  const { label, explanation } = drafter(settings.drafter);
  const reading = round.drafter_prefill_seconds ? `, after ${millis(round.drafter_prefill_seconds)} on the prompt` : "";
  if (round.draft_length === 0) return ["Plain decoding drafts nothing.", "A token is a word, or a piece of one."];
  if (!round.draft_ids.length) return [`No guess from ${label} is worth checking here.`, explanation];
  const guesses = plural(round.draft_ids.length, "token");
  return [`${guesses} guessed by ${label}, in ${timeOf(round, round.draft_seconds)}${reading}.`, explanation];
}

function verifying(round) {
  const [drafts, time] = [round.draft_ids.length, timeOf(round, round.verify_seconds)];
  if (!drafts) return [`One pass of the model, in ${time}.`, PASS];
  const plain = round.plain_seconds
    ? `; a plain pass takes ${millis(round.plain_seconds / round.token_ids.length)}`
    : "";
  const gives = isChain(round) ? "gives the model’s choice at every place" : "checks every branch at once";
  return [
    `One pass checks ${drafts > 1 ? `all ${drafts}` : "it"} in ${time}${plain}.`,
    `A pass is one trip through the whole target model. It ${gives}.`,
  ];
}

function keeping(round, { settings }) {
  if (!round.draft_ids.length) return ["One pass, one token.", "That is all that plain decoding ever gets."];
  const tokens = tokensOf(round);
  const [own, wrong] = [tokens[round.draft_ids.length], replaced(tokens)];
  let ending = [", and there the text ends"];
  if (own) ending = [", and ", named(own), " is a bonus token"];
  if (own && wrong) ending = [", then ", named(own, wrong), " replaces ", named(wrong, own)];
  const rule =
    settings.temperature && settings.rule === "rejection"
      ? "A draft stays with chance p/q: the model’s probability over the drafter’s."
      : "Drafts stay for as long as they match the model’s own choice.";
  return [
    [
      `${round.num_accepted || "None"} accepted`,
      ...ending,
      `: ${plural(round.token_ids.length, "token")} from one pass.`,
    ],
    rule,
  ];
}

export function captions({ run, round, phase, finished, hurried }) {
  const { trace, rounds } = run;
  if (!run.started) return [run.streaming ? "Waiting for the first token." : "This prompt has not run yet.", ""];
  if (finished) {
    const ending = run.broken ? "The run broke off here." : ENDINGS[trace.finish_reason];
    const { tokens } = measure(rounds);
    const invitation = ref("inspector") ? " Click any token to see why it is there." : "";
    return [
      ending,
      rounds.length ? `${plural(tokens, "token")} from ${plural(rounds.length, "pass")}.${invitation}` : "",
    ];
  }
  if (!round)
    return [
      "The model has read the prompt, and written the first token.",
      "That pass is the prefill, and fills the KV cache.",
    ];
  if (!hurried) return [drafting, verifying, keeping][phase](rounds[round - 1], trace);
  if (rounds[round - 1].draft_length === 0) return ["One pass for every token.", PASS];
  return ["Every blue token was guessed right, and saved a pass.", "Pause or step to see a round in full."];
}
