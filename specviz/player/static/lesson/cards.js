// The lesson: one idea a card. Each finds its moment in a recording and quotes the figures that the page
// shows at that moment, so the cards stay true when the recordings are remade.
//
// A card reads a `recording` (a trace, for the stage), an `experiment` (a panel's) or stored `results`.
// Its `id` names it in a link, and so never changes.
// It gives `text`, and what to show: a `view`, a `round` (its index), the `beats` of it to play
// (from, to; 0 draft, 1 verify, 2 keep), and a `token` to inspect. A `picture` takes the place of the view.
// On a phone, the `subject` of an inside view comes first: the diagram or the inspector.

import { fixed, mean, millis, modelName, percent, plural, quote, seconds, times } from "../model/format.js";
import { measure, replaced, tokensOf } from "../model/run.js";
import { findings } from "../panels/training.js";
import { wirings } from "./wirings.js";

/** The rounds that pass the most demanding test that any passes, each with the figures as of its end. */
function moments({ rounds }, ...tests) {
  const all = rounds.map((round, index) => {
    const tokens = tokensOf(round);
    const fates = new Set(tokens.map((token) => token.state));
    return { index, round, tokens, fates, soFar: measure(rounds.slice(0, index + 1)) };
  });
  return [...tests.map((test) => all.filter(test)), all].find((passing) => passing.length);
}

const withRejection = ({ fates }) => fates.has("rejected");
const withAllFates = ({ fates }) => fates.size === 4;
const withBonus = ({ fates }) => fates.size === 2 && fates.has("accepted") && fates.has("model");
const plainPass = (round) => round.plain_seconds / round.token_ids.length;

/** One round serves cards 2 to 4: an early one that shows every fate, and whose times are typical of the run. */
function specimen(trace) {
  const cost = (round) => round.verify_seconds / plainPass(round);
  const typical = mean(trace.rounds.map(cost));
  const isTypical = ({ round }) => Math.abs(cost(round) / typical - 1) < 0.1;
  const isLater = ({ index }) => index > 0; // the first round also pays for the prompt
  return moments(trace, (each) => [withAllFates, isTypical, isLater].every((test) => test(each)), withRejection)[0];
}

/** A round that a class can reason about: some way into a text that no other card shows. */
const ballot = (trace) =>
  moments(
    trace,
    (each) => each.index > 0 && withAllFates(each) && each.round.num_accepted > 1,
    withAllFates,
    withRejection,
  )[0];

export const CARDS = [
  {
    id: "plain",
    title: "One token a pass is slow",
    recording: "plain",
    scene({ rounds }) {
      const { tokens, seconds: total } = measure(rounds);
      const text = `This is plain decoding. One pass, the prefill, reads the prompt into the KV cache. After it, each token takes a pass that reads every weight from memory. That averages ${millis(total / tokens)} here, and the whole answer needs ${tokens} of them, one after another: ${seconds(total)}.`;
      return { text, round: 0, beats: [0, Number.POSITIVE_INFINITY] };
    },
  },
  {
    id: "checking",
    title: "Checking several costs about the same",
    recording: "chain",
    scene(trace) {
      const { index, round } = specimen(trace);
      const text = `Fetching the weights is the slow part, and once fetched they can serve several tokens. This pass also checks ${plural(round.draft_ids.length, "guess")}, and takes ${millis(round.verify_seconds)}, against ${millis(plainPass(round))} for one token alone.`;
      return { text, round: index, beats: [0, 1] };
    },
  },
  {
    id: "drafting",
    title: "The model drafts for itself",
    recording: "chain",
    scene(trace) {
      const { index, round } = specimen(trace);
      const text = `The model being sped up is the target model. The guesses come from a small head on top of it, which starts from the hidden state that the last pass left, and feeds each guess back to itself for the next: these ${round.draft_ids.length} took ${millis(round.draft_seconds)}.`;
      return { text, view: "inside", round: index, beats: [0, 0], token: 0, subject: "diagram" };
    },
  },
  {
    id: "accepting",
    title: "Accept, then reject",
    recording: "chain",
    scene(trace) {
      const { index, round, tokens } = specimen(trace);
      const [wrong, own] = [replaced(tokens)?.text ?? "", tokens.at(-1).text];
      const text = `Drafts are accepted for as long as they are the target model’s own choice: ${round.num_accepted} here. ${quote(wrong, own)} is not, so its ${quote(own, wrong)} takes that place. Any drafts after it built on a mistake: they are discarded, and leave the KV cache.`;
      return { text, round: index, beats: [0, 2] };
    },
  },
  {
    id: "bonus-token",
    title: "The bonus token",
    recording: "chain",
    scene(trace) {
      const [{ index, round, tokens, soFar }] = moments(trace, withBonus);
      const text = `When every draft holds, the pass has also worked out what follows the last one, so ${quote(tokens.at(-1).text)} comes free, as a bonus token: ${plural(round.token_ids.length, "token")} from one pass. A round never yields less than one. With this one, the run averages ${fixed(soFar.tokensPerPass)} so far.`;
      return { text, round: index, beats: [0, 2] };
    },
  },
  {
    id: "vote",
    title: "Your turn",
    recording: "vote",
    scene(trace) {
      const { index, round } = ballot(trace);
      const text = `A new text, and ${plural(round.draft_ids.length, "draft")} that the model has not checked yet. How many will it accept? Remember that the first miss ends the round. Take a vote, then go on.`;
      return { text, round: index, beats: [0, 0] };
    },
  },
  {
    id: "verdict",
    title: "The model’s verdict",
    recording: "vote",
    scene(trace) {
      const { index, round, tokens } = ballot(trace);
      const [wrong, own] = [replaced(tokens)?.text ?? "", tokens.at(-1).text];
      const text = `It accepts ${round.num_accepted || "none"}, and writes ${quote(own, wrong)} where the draft had ${quote(wrong, own)}. Sounding right is not enough: a draft has to be the very token that the model would write.`;
      return { text, round: index, beats: [1, 2] };
    },
  },
  {
    id: "same-text",
    title: "The text is unchanged",
    recording: "chain",
    scene({ rounds }) {
      const { seconds: ours, plainSeconds } = measure(rounds);
      const text = `Every token that is kept is the one the model would have chosen anyway, so a bad draft costs time and never quality. Both decoders really ran, and their tokens were compared. Only the clock differs: ${seconds(ours)} against ${seconds(plainSeconds)} for the whole run.`;
      return { text, view: "race" };
    },
  },
  {
    id: "sampling",
    title: "Sampling is unchanged too",
    recording: "sampled",
    scene(trace) {
      const isPlausibleMiss = ({ tokens: [first] }) =>
        first.state === "rejected" &&
        first.position.candidates.some(({ id, model }) => id === first.id && model > 0.05);
      const [{ index, tokens }] = moments(trace, isPlausibleMiss, withRejection);
      const text =
        "When the model samples, the textbook rule keeps a draft with chance p/q: the model’s probability over the drafter’s. Otherwise it draws from what is left, the residual. Together these give exactly p. The Lossless tab puts that to the test.";
      return {
        text,
        view: "inside",
        round: index,
        beats: [2, 2],
        token: replaced(tokens)?.index,
        subject: "inspector",
      };
    },
  },
  {
    id: "length",
    title: "Longer is not always better",
    experiment: "sweep",
    scene({ acceptance_by_position: shares, points, best }) {
      const [peak, longest] = [points.find((point) => point.draft_length === best), points.at(-1)];
      const text = `A draft counts only if all before it were right: the first survives in ${percent(shares[0])} of rounds, the fifth in ${percent(shares[4])}. But each one is paid for. So the speedup peaks, here at ${times(peak.speedup)} for length ${best}, and is ${times(longest.speedup)} at ${longest.draft_length}.`;
      return { text, view: "tune" };
    },
  },
  {
    id: "slower",
    title: "When it is slower",
    recording: "loses",
    scene(trace) {
      const { temperature, draft_length: length } = trace.settings;
      const { index, soFar } = moments(trace, ({ round }) => round.draft_ids.length === length).at(-1);
      const text = `At temperature ${temperature} the text is hard to guess, and this run insists on ${length} drafts a round. So far only ${percent(soFar.acceptanceRate)} are accepted, and it runs ${times(soFar.speedup)} as fast as plain decoding. Auto avoids this by drafting only what is likely to pay.`;
      return { text, round: index, beats: [2, 2] };
    },
  },
  {
    id: "misses",
    title: "Why drafts fail",
    recording: "chain",
    scene() {
      const text = `A drafter sees far where the text has little choice, and fails where the model makes a real one. The bluer a token, the more drafts after it were right. Find a stretch that it saw through, and a word that it could not have known.`;
      return { text, view: "why" };
    },
  },
  {
    id: "any-model",
    title: "Any model can be sped up",
    recording: "gpt2",
    scene(trace) {
      const { index, soFar } = moments(trace, ({ round }) => round.num_accepted > 2).at(-1);
      const text = `Checking needs nothing special of the model, only someone to guess. This is ${modelName(trace.model)}, from 2019, with no heads: its drafts are copied from its own text, which repeats itself a lot. So far it makes ${fixed(soFar.tokensPerPass)} tokens a pass, at ${times(soFar.speedup)} the speed. Text that repeats less needs trained heads.`;
      return { text, round: index, beats: [2, 2] };
    },
  },
  {
    id: "drafters",
    title: "How drafters differ",
    results: [],
    scene() {
      const text =
        "Independent heads are cheapest, but each guesses blind to the others, so later drafts often miss. A chained head sees its last guess, and pays a step for each draft. A block drafter fills every place in one larger step. The model checks all three alike, so only the speed differs.";
      return { text, view: "inside", picture: wirings() };
    },
  },
  {
    id: "training",
    title: "What multi-token training does to quality",
    results: ["experiment", "planning"],
    scene(results) {
      const text = `Heads on a frozen model never change its output. Training the whole model with several heads does. ${findings(...results)} These models are tiny; in the paper too, only large ones gained at code.`;
      return { text, view: "training" };
    },
  },
];
