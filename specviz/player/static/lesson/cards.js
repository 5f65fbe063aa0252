// The lesson: one idea a card. Each finds its moment in a recording and quotes the figures that the page
// shows at that moment, so the cards stay true when the recordings are remade.
//
// A card reads a `recording` (a trace, for the stage), an `experiment` (a panel's) or stored `results`.
// A link names it by its `id` or its number. So an id never changes, and a new card goes at the end.
// It gives `text`, and what to show: a `view`, a `round` (its index), the `beats` of it to play (from, to; 0 draft,
// 1 verify, 2 keep) and a `token` to inspect, or else the run `finished`. A `picture` takes the place of the view.
// A card whose figures do not bear out its title gives another `title`.

import { mean, millis, plural, quote, seconds } from "../model/format.js";
import { isChain, measure, replaced, tokensOf } from "../model/run.js";
import { findings } from "../panels/training.js";
import { onAnyModel, onChecking, onLength, onLoss, onSameText } from "./claims.js";
import { wirings } from "./wirings.js";

const MAX_LEGIBLE_DRAFTS = 11;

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
  const serves = (each) => [withAllFates, isTypical, isLater].every((test) => test(each));
  return moments(trace, (each) => serves(each) && each.round.num_accepted > 1, serves, withRejection)[0];
}

/** A round in which the heads get some way, and then miss. */
const nearMiss = (trace) =>
  moments(
    trace,
    (each) => each.index > 0 && withAllFates(each) && each.round.num_accepted > 1,
    withAllFates,
    withRejection,
  )[0];

/** A tree that can be read at a glance, and in which a second guess saves the round. */
function forked(trace) {
  const isTree = ({ round }) => !isChain(round);
  const isLegible = (each) => isTree(each) && each.round.draft_ids.length <= MAX_LEGIBLE_DRAFTS;
  const isSaved = (each) =>
    isLegible(each) && each.round.num_accepted > 1 && /\p{L}/u.test(secondGuess(each.tokens)?.text ?? "");
  return moments(trace, isSaved, isLegible, isTree)[0];
}

/** An accepted draft that was not the first for its place. */
const secondGuess = (tokens) =>
  tokens.find((token) => token.state === "accepted" && tokens.find(({ parent }) => parent === token.parent) !== token);

export const CARDS = [
  {
    id: "plain",
    title: "One token a pass is slow",
    recording: "plain",
    scene({ rounds }) {
      const { tokens, seconds: total } = measure(rounds);
      const text = `This is plain decoding. One pass, the prefill, reads the prompt into the KV cache. After it, each token takes a pass that reads every weight from memory, for the sake of one row. That averages ${millis(total / tokens)} here, and the answer needs ${tokens} of them: ${seconds(total)}.`;
      return { text, view: "inside", round: 0, beats: [1, Number.POSITIVE_INFINITY] };
    },
  },
  {
    id: "checking",
    title: "Checking several costs about the same",
    recording: "chain",
    scene(trace) {
      const { index, round } = specimen(trace);
      return { ...onChecking(round), view: "inside", round: index, beats: [0, 1] };
    },
  },
  {
    id: "drafting",
    title: "The model drafts for itself",
    recording: "chain",
    scene(trace) {
      const { index, round } = specimen(trace);
      const text = `The model being sped up is the target model. The guesses come from a small head on top of it, which starts from the hidden states that the last pass left, and feeds each guess back to itself for the next: these ${round.draft_ids.length} took ${millis(round.draft_seconds)}.`;
      return { text, view: "inside", round: index, beats: [-1, 0] };
    },
  },
  {
    id: "accepting",
    title: "Accept, then reject",
    recording: "chain",
    scene(trace) {
      const { index, round, tokens } = specimen(trace);
      const [wrong, own] = [replaced(tokens)?.text ?? "", tokens.at(-1).text];
      const text = `Drafts are accepted for as long as they are the target model’s own choice: ${round.num_accepted} here. ${quote(wrong, own)} is not, so its ${quote(own, wrong)} takes that place. Later drafts built on that mistake, so they leave the KV cache with it.`;
      return { text, view: "inside", round: index, beats: [1, 2] };
    },
  },
  {
    id: "bonus-token",
    title: "The bonus token",
    recording: "chain",
    scene(trace) {
      const [{ index, round, tokens }] = moments(trace, withBonus);
      const text = `When every draft holds, the pass has also worked out what follows the last one, so ${quote(tokens.at(-1).text)} comes free, as a bonus token: ${plural(round.token_ids.length, "token")} from one pass. Even a round whose first draft is wrong yields one, as a plain pass does.`;
      return { text, view: "inside", round: index, beats: [0, 2] };
    },
  },
  {
    id: "vote",
    title: "Be the drafter",
    recording: "vote",
    scene() {
      const text =
        "Type the next few words of this answer: not what you would say, but what the model will. They are judged like any draft, and the first miss ends the round. The heads guess from the same place. Can you beat them?";
      return { text, view: "game" };
    },
  },
  {
    id: "verdict",
    title: "The model’s verdict",
    recording: "vote",
    scene(trace) {
      const { index, round, tokens } = nearMiss(trace);
      const [wrong, own] = [replaced(tokens)?.text ?? "", tokens.at(-1).text];
      const text = `Here the heads draft that same answer. The model accepts ${round.num_accepted || "none"}, and writes ${quote(own, wrong)} where the draft had ${quote(wrong, own)}. Sounding right is not enough: a draft has to be the very token that the model would write.`;
      return { text, round: index, beats: [1, 2] };
    },
  },
  {
    id: "same-text",
    title: "The text is unchanged",
    recording: "chain",
    scene: (trace) => ({ ...onSameText(trace), view: "race" }),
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
      };
    },
  },
  {
    id: "length",
    title: "Longer is not always better",
    experiment: "sweep",
    scene: (sweep) => ({ ...onLength(sweep), view: "tune" }),
  },
  {
    id: "slower",
    title: "When it is slower",
    recording: "loses",
    // On a finished run, Auto changes all of it, and so gives the figure that the card promises.
    scene: (trace) => ({ ...onLoss(trace), finished: true }),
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
      return { ...onAnyModel(trace.model, soFar), round: index, beats: [2, 2] };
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
  {
    id: "trees",
    title: "A tree of guesses",
    recording: "tree",
    scene(trace) {
      const { index, round, tokens } = forked(trace);
      const saved = secondGuess(tokens);
      const first = saved && tokens.find(({ parent }) => parent === saved.parent);
      const outcome = saved
        ? `Here ${quote(first.text, saved.text)} is wrong, but ${quote(saved.text, first.text)} saves the round.`
        : "At most one branch is kept.";
      const text = `An unsure drafter can offer several tokens for one place. One pass still checks all ${round.draft_ids.length}, because the attention mask lets each row see only its own branch: point at one. ${outcome} The price is more rows.`;
      return { text, view: "inside", round: index, beats: [0, 2] };
    },
  },
];
