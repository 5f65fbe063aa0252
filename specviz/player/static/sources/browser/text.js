// @ts-check
// The committed text of a run, and whether it has ended.

export class Text {
  /** @type {import("../../model/types.js").Trace["finish_reason"] | null} */
  finishReason = null;
  #tokenizer;
  #stops;
  #budgetEnd;
  #context;
  #spelled = "";

  /**
   * @param {number[]} prompt
   * @param {import("./tokenizer.js").Tokenizer} tokenizer
   * @param {Pick<import("../../model/types.js").Settings, "stop" | "max_new_tokens">} settings
   * @param {number} context
   */
  constructor(prompt, tokenizer, settings, context) {
    this.prompt = prompt;
    this.tokens = [...prompt];
    this.#tokenizer = tokenizer;
    this.#stops = [...settings.stop, ...tokenizer.stopStrings];
    this.#budgetEnd = prompt.length + settings.max_new_tokens;
    this.#context = context;
  }

  get newTokens() {
    return this.tokens.slice(this.prompt.length);
  }

  get numRemaining() {
    return Math.min(this.#budgetEnd, this.#context) - this.tokens.length;
  }

  /** @param {number} token */
  append(token) {
    this.tokens.push(token);
    if (this.#tokenizer.eosIds.includes(token)) this.finishReason = "eos";
    else if (this.#stops.length && Number.isFinite(this.#stopAt())) this.finishReason = "stop";
    else if (this.numRemaining <= 0) this.finishReason = this.tokens.length >= this.#budgetEnd ? "length" : "context";
  }

  /** The new text, up to the first stop string. */
  written() {
    return this.#tokenizer.decode(this.newTokens).slice(0, this.#stopAt());
  }

  /**
   * What each of the last `count` tokens adds to the text. A character that is split over tokens belongs to the last.
   * @param {number} count
   */
  spell(count) {
    return this.tokens.slice(-count).map((_, index) => {
      const end = this.tokens.length - count + index + 1;
      const decoded = this.#tokenizer.decode(this.tokens.slice(this.prompt.length, end));
      const settled = this.finishReason && end === this.tokens.length ? decoded : decoded.replace(/\ufffd+$/, "");
      const piece = settled.startsWith(this.#spelled) ? settled.slice(this.#spelled.length) : "";
      this.#spelled += piece;
      return piece;
    });
  }

  /** Where the first stop string begins, or infinity. One may hold special tokens, which the text leaves out. */
  #stopAt() {
    const [plain, marked] = [false, true].map((keepSpecial) => this.#tokenizer.decode(this.newTokens, keepSpecial));
    const starts = this.#stops.map((stop) => {
      if (plain.includes(stop) || !marked.includes(stop)) return plain.indexOf(stop);
      return this.#tokenizer.withoutSpecial(marked.slice(0, marked.indexOf(stop))).length;
    });
    return Math.min(...starts.filter((start) => start >= 0));
  }
}
