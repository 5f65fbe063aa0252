// @ts-check
// A loaded model, and a run on it from a prompt to its messages: the prefill, then round after round, with plain
// decoding beside them. The clocks follow the rules of decoding/run.py.

import { stopwatch } from "./costs.js";
import { Drafter } from "./heads.js";
import { refusal, tooLong } from "./manifest.js";
import { KVCache } from "./model.js";
import { AutoChain, FixedChain } from "./policy.js";
import { Recorder, sharedLength } from "./recording.js";
import { followPlainly, speculativeRound } from "./round.js";
import { Sampler } from "./sampling.js";
import { Text } from "./text.js";

/** @import { Message } from "../../model/types.js" */
/** @import { Manifest, Order } from "./manifest.js" */

/**
 * @typedef {object} Setup
 * @property {import("./model.js").Model} model
 * @property {import("./tokenizer.js").Tokenizer} tokenizer
 * @property {Manifest} manifest
 * @property {import("./costs.js").Costs} costs
 * @property {string} device
 * @property {string} hardware
 */

/**
 * What the target model has read of a text. The last run's is kept, so that a new draft length reads nothing again.
 * @typedef {{ text: Text, kvCache: KVCache, hiddenStates: Float32Array[], seconds: number }} Prefix
 */

const CHUNK = 32; // tokens of the prompt in one pass, after which a run can be stopped
/** At draft length 0, plain decoding must not pay for a drafter's upkeep. */
const NO_DRAFTER = { observe: async () => {}, guess: () => Promise.reject() };

export class Runner {
  #setup;
  /** @type {Prefix | null} */
  #last = null;

  /** @param {Setup} setup */
  constructor(setup) {
    this.#setup = setup;
  }

  /** @param {Order} order */
  run(order) {
    const { tokenizer, manifest } = this.#setup;
    const prompt = tokenizer.prompt(order.prompt, order.settings);
    const numOwn = prompt.length - (order.settings.raw ? 0 : tokenizer.template.length);
    if (numOwn > manifest.limits.max_prompt_tokens) throw tooLong(manifest);
    if (!prompt.length || prompt.length >= manifest.context) {
      throw refusal(`The prompt does not fit the ${manifest.context}-token context of ${manifest.model}; shorten it.`);
    }
    if (prompt.some((token) => token >= manifest.shape.vocab_size)) {
      throw refusal(`The prompt holds a token that ${manifest.model} has no embedding for; remove special tokens.`);
    }
    return this.#decode(prompt, order);
  }

  /** Whether both speculation and plain decoding write the text that the export recorded. */
  async repeatsProbe() {
    const { probe, defaults } = this.#setup.manifest;
    const settings = { ...defaults, draft_length: 3, max_new_tokens: probe.token_ids.length };
    const order = { prompt: "", settings, resume: [], prefill_charged: false };
    for await (const message of this.#decode(probe.prompt_ids, order)) {
      const tokens = message.type === "header" ? message.trace.token_ids : [];
      if (sharedLength(tokens, probe.token_ids) < tokens.length) return false;
      if (message.type === "round" && !message.round.matches_plain) return false;
    }
    this.#last = null;
    return true;
  }

  /**
   * @param {number[]} prompt
   * @param {Order} order
   * @returns {AsyncGenerator<Message>}
   */
  async *#decode(prompt, order) {
    const [{ model, tokenizer, manifest, costs, device }, { settings }] = [this.#setup, order];
    const [text, plainText] = [0, 1].map(() => new Text(prompt, tokenizer, settings, manifest.context));
    const sampler = new Sampler(settings);
    const { prefix, logits } = yield* this.#prefill(text, [...prompt, ...order.resume.slice(0, -1)]);
    for (const token of order.resume.length ? order.resume : [sampler.choose(logits, prompt.length)]) {
      text.append(token);
      plainText.append(token);
    }
    const [firstText] = text.spell(text.newTokens.length);
    yield { type: "status", text: "", share: null };
    yield this.#header(order, prefix, firstText);
    if (text.finishReason) return;

    const length = settings.draft_length;
    const lap = stopwatch();
    const drafter = length ? new Drafter(model, manifest.heads, prompt[0]) : NO_DRAFTER;
    for (let start = 0; start < prefix.hiddenStates.length; start += CHUNK) {
      const hiddenStates = prefix.hiddenStates.slice(start, start + CHUNK);
      await drafter.observe(hiddenStates, text.tokens.slice(start + 1, start + 1 + CHUNK));
    }
    let drafterPrefill = length && !order.prefill_charged ? lap() : 0;

    const policy = length === "auto" ? new AutoChain(costs) : new FixedChain(length);
    const recorder = new Recorder({ text, sampler, tokenizer, settings, device });
    const ours = { model, sampler, text, kvCache: prefix.kvCache };
    const baseline = settings.baseline ? { model, sampler, text: plainText, kvCache: prefix.kvCache.copy() } : null;
    while (!text.finishReason) {
      const outcome = await speculativeRound(ours, drafter, policy);
      prefix.hiddenStates.push(...outcome.hiddenStates);
      const plain = baseline && (await followPlainly(baseline, outcome.tokens));
      yield { type: "round", round: recorder.record(outcome, plain, drafterPrefill) };
      drafterPrefill = 0;
    }
    yield this.#header(order, prefix, firstText);
  }

  /**
   * Have the target model read the prompt, and all but the last of any resumed tokens.
   * @param {Text} text
   * @param {number[]} tokens
   * @returns {AsyncGenerator<Message, { prefix: Prefix, logits: Float32Array }>}
   */
  async *#prefill(text, tokens) {
    const last = String(this.#last?.text.prompt) === String(text.prompt) ? this.#last : null;
    const numKept = last ? Math.min(sharedLength(last.text.tokens, tokens.slice(0, -1)), last.kvCache.length) : 0;
    const kvCache = last?.kvCache.copy(numKept) ?? new KVCache(this.#setup.manifest.kv_cache);
    const prefix = {
      text,
      kvCache,
      hiddenStates: last?.hiddenStates.slice(0, numKept) ?? [],
      seconds: last?.seconds ?? 0,
    };
    for (;;) {
      yield { type: "status", text: "Reading the prompt", share: kvCache.length / tokens.length };
      const [lap, chunk] = [stopwatch(), tokens.slice(kvCache.length, kvCache.length + CHUNK)];
      const { logits, hiddenStates, entries } = await this.#setup.model.forward(kvCache, chunk, 1);
      kvCache.append(entries, chunk.length);
      prefix.hiddenStates.push(...hiddenStates);
      if (!last) prefix.seconds += lap();
      if (kvCache.length < tokens.length) continue;
      this.#last = prefix;
      return { prefix, logits: logits[0] };
    }
  }

  /** @type {(order: Order, prefix: Prefix, firstText: string) => Message} The trace so far, without its rounds. */
  #header({ prompt, settings }, { text, seconds }, firstText) {
    const { manifest, device, hardware } = this.#setup;
    const chat =
      typeof prompt === "string"
        ? { prompt }
        : { prompt: prompt.findLast((turn) => turn.role === "user")?.content, messages: prompt };
    const unknown = { speedup: null, tokens_per_pass: null, acceptance_rate: null, alpha: null, divergence: null };
    const zeros = { decode_seconds: 0, plain_seconds: settings.baseline ? 0 : null, drafter_prefill_seconds: 0 };
    const rest = { acceptance_by_position: [], matches_plain: settings.baseline || null, estimated: false };
    return {
      type: "header",
      trace: {
        format: 1,
        model: manifest.model,
        device,
        dtype: "float32",
        hardware,
        compute_path: "browser",
        settings,
        ...chat,
        prompt_token_ids: text.prompt,
        token_ids: text.newTokens,
        first_text: firstText,
        text: text.written(),
        finish_reason: text.finishReason ?? "cancelled",
        rounds: [],
        prefill_seconds: seconds,
        notes: [],
        model_shape: manifest.shape,
        drafter_prefill_seconds: 0,
        summary: { ...unknown, ...zeros, ...rest, prefill_seconds: seconds },
      },
    };
  }
}
