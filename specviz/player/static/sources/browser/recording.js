// @ts-check
// Turning a round's outcome into the record of docs/formats.md. This is work for display: it runs outside both clocks.

import { largest } from "./sampling.js";

/** @import { Position, Round, Settings, Source } from "../../model/types.js" */
/** @import { Draft } from "./policy.js" */
/** @import { Decoder, followPlainly, Outcome } from "./round.js" */

const SHOWN = 4; // candidates of each of drafter and model
const SOURCE_CONTEXT = 8; // tokens
const ORIGINS = /** @type {const} */ (["template", "prompt", "template", "answer"]);

/** @type {(a: number[], b: number[]) => number} */
export const sharedLength = (a, b) => [...a, Number.NaN].findIndex((token, index) => token !== b[index]);

const short = (probability = 0) => Number(probability.toPrecision(4));

export class Recorder {
  #run;
  #edges;

  /** @param {Pick<Decoder, "text" | "sampler"> & { tokenizer: import("./tokenizer.js").Tokenizer, settings: Settings, device: string }} run */
  constructor(run) {
    // The chat template's own words, before and after the user's, are no use as the context of a copy.
    const [{ prompt }, { template }] = [run.text, run.tokenizer];
    const closing = sharedLength(prompt.toReversed(), template.toReversed());
    this.#run = run;
    this.#edges = [0, sharedLength(prompt, template), prompt.length - closing, prompt.length];
  }

  /**
   * @param {Outcome} outcome
   * @param {Awaited<ReturnType<typeof followPlainly>> | null} plain
   * @param {number} drafterPrefill The seconds, if this is the round that is charged for them.
   * @returns {Round}
   */
  record({ drafts, logits, tokens, numAccepted, seconds }, plain, drafterPrefill) {
    const { text, tokenizer, settings, device } = this.#run;
    return {
      draft_length: settings.draft_length,
      draft_ids: drafts.map(({ token }) => token),
      draft_parents: drafts.map((_, index) => index - 1),
      num_accepted: numAccepted,
      token_ids: tokens,
      seconds: seconds.draft + seconds.verify + seconds.keep + drafterPrefill,
      plain_seconds: plain?.seconds.reduce((a, b) => a + b) ?? null,
      accepted: [...Array(numAccepted).keys()],
      texts: text.spell(tokens.length),
      draft_texts: drafts.map(({ token }) => tokenizer.label(token)),
      draft_sources: drafts.map((draft) => this.#source(draft)),
      positions: logits.map((row, at) =>
        drafts[at] || at < tokens.length ? this.#position(row, drafts[at], tokens[at]) : null,
      ),
      draft_seconds: seconds.draft,
      verify_seconds: seconds.verify,
      plain_token_seconds: plain?.seconds ?? null,
      matches_plain: plain && !plain.divergence,
      divergence: plain?.divergence ?? null,
      drafter_prefill_seconds: drafterPrefill,
      device,
      tree: false,
      drafter: settings.drafter,
      replanned: false,
    };
  }

  /** @type {(logits: Float32Array, draft?: Draft, chosen?: number) => Position} */
  #position(logits, draft, chosen) {
    const { sampler, tokenizer } = this.#run;
    const probs = sampler.probs(logits);
    const likeliest = largest(probs, SHOWN).filter((token, _, [best]) => probs[token] >= probs[best] / 1000);
    const [guessed, draftProbs] = draft ? [draft.guess.tokenIds, sampler.draftProbs(draft.guess)] : [[], []];
    const choice = chosen ?? likeliest[0];
    const candidates = [...new Set([...likeliest, choice, draft?.token ?? choice, ...guessed.slice(0, SHOWN)])].map(
      (id) => ({
        id,
        text: tokenizer.label(id),
        model: short(probs[id]),
        draft: short(draftProbs[guessed.indexOf(id)]),
        residual: null,
      }),
    );
    return { choice, candidates, draw: null };
  }

  /** @type {(draft: Draft) => Source | null} */
  #source({ token, guess }) {
    const [{ text, tokenizer }, position] = [this.#run, guess.sourceOf(token)];
    if (position === null) return null;
    const part = this.#edges.slice(1).filter((edge) => edge <= position).length;
    const start = ORIGINS[part] === "template" ? position : Math.max(position - SOURCE_CONTEXT, this.#edges[part]);
    const before = tokenizer.decode(text.tokens.slice(start, position)).replaceAll("\ufffd", "…");
    return { position, before, origin: ORIGINS[part] };
  }
}
