// @ts-check
// One round of speculative decoding: draft, verify, keep. And plain decoding, which is run beside it.
//
// Between rounds the KV cache holds the whole text but its last token. That token is fed with the drafts, so the pass
// gives the model's own choice after it and after every draft.

import { stopwatch } from "./costs.js";

/** @import { KVCache, Model } from "./model.js" */
/** @import { AutoChain, Draft, FixedChain } from "./policy.js" */
/** @typedef {{ model: Pick<Model, "forward">, sampler: import("./sampling.js").Sampler }} Chooser */
/** @typedef {Chooser & { text: import("./text.js").Text, kvCache: KVCache }} Decoder */

/**
 * @typedef {object} Outcome
 * @property {Draft[]} drafts
 * @property {Float32Array[]} logits Row 0 follows the text, and row i + 1 follows draft i.
 * @property {number[]} tokens The accepted drafts, and then the model's own token unless the text had ended.
 * @property {number} numAccepted
 * @property {Float32Array[]} hiddenStates What the model had just before each of the tokens.
 * @property {{ draft: number, verify: number, keep: number }} seconds
 */

/**
 * @param {Decoder} decoder
 * @param {import("./heads.js").Guesser} drafter
 * @param {FixedChain | AutoChain} policy
 * @returns {Promise<Outcome>}
 */
export async function speculativeRound({ model, sampler, text, kvCache }, drafter, policy) {
  const [lap, position] = [stopwatch(), text.tokens.length];

  // Draft: guess the next tokens cheaply, leaving room for the model's own.
  const drafts = await policy.draft(drafter, sampler, position, text.numRemaining - 1);
  const draft = lap();

  // Verify: one pass over all of them, for little more than the price of one token.
  const verified = await model.forward(kvCache, [text.tokens[position - 1], ...drafts.map(({ token }) => token)]);
  const verify = lap();

  // Keep: accept the drafts for as long as the model chooses them. Where it does not, or where they run out, its
  // choice is still a good token: the correction, or the bonus token.
  let numAccepted = 0;
  while (!text.finishReason) {
    const token = sampler.choose(verified.logits[numAccepted], text.tokens.length);
    text.append(token);
    if (token !== drafts[numAccepted]?.token) break;
    numAccepted += 1;
  }

  // The cache takes the rows that led to those tokens, and the rest are forgotten.
  const tokens = text.tokens.slice(position);
  const hiddenStates = verified.hiddenStates.slice(0, tokens.length);
  kvCache.append(verified.entries, tokens.length);
  await drafter.observe(hiddenStates, tokens);
  const seconds = { draft, verify, keep: lap() };
  const outcome = { drafts, logits: verified.logits, tokens, numAccepted, hiddenStates, seconds };
  policy.learn(outcome);
  seconds.keep += lap();
  return outcome;
}

/**
 * Plain decoding of the tokens that a round committed: one pass for each, on a text and a KV cache of its own.
 * It really chooses each token, but goes on from the committed one, so that both clocks time the same text.
 * @param {Decoder} decoder
 * @param {number[]} committed
 */
export async function followPlainly({ model, sampler, text, kvCache }, committed) {
  /** @type {{ seconds: number[], divergence: import("../../model/types.js").Divergence | null }} */
  const plain = { seconds: [], divergence: null };
  for (const token of committed) {
    const lap = stopwatch();
    const { logits, entries } = await model.forward(kvCache, text.tokens.slice(-1));
    const choice = sampler.choose(logits[0], text.tokens.length);
    kvCache.append(entries, 1);
    text.append(token);
    plain.seconds.push(lap());
    if (choice === token) continue;
    plain.divergence ??= { position: text.newTokens.length - 1, margin: logits[0][choice] - logits[0][token] };
  }
  return plain;
}
