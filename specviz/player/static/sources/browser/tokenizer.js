// @ts-check
// Between text and tokens, as in loading/tokenizer.py, on Hugging Face's tokenizers.js and jinja.

import { refusal } from "./manifest.js";

/** A byte-level vocabulary spells each byte as a letter: its own if that prints, and else one from U+0100 on. */
const UNPRINTABLE = [...Array(256).keys()].filter((byte) => byte < 33 || (byte > 126 && byte < 161) || byte === 173);

export class Tokenizer {
  #source;
  #template;
  #specialTokens;

  /**
   * @param {any} description From `tokenizer_for_browser` in site/model.py.
   * @param {{ Tokenizer: any, Template: any }} libraries
   */
  constructor(description, libraries) {
    this.#source = new libraries.Tokenizer(description.tokenizer, { clean_up_tokenization_spaces: false });
    this.#template = description.chat_template && new libraries.Template(description.chat_template);
    this.#specialTokens = description.special_tokens;
    /** @type {number[]} */
    this.eosIds = description.eos_ids;
    /** @type {string[]} */
    this.stopStrings = description.stop_strings;
    /** What the chat template adds to one user turn. */
    this.template = this.#template ? this.prompt("") : [];
  }

  /**
   * A text is one user turn for a chat model, unless it is `raw`, and goes as it is to any other.
   * @param {string | Record<string, any>[]} given
   * @param {{ system?: string | null, raw?: boolean }} settings
   * @returns {number[]}
   */
  prompt(given, { system, raw } = {}) {
    const turns = typeof given === "string" ? [{ role: "user", content: given }] : given;
    const text = turns[0].content;
    if (raw || !this.#template) return this.#encode(text, !(raw && text.startsWith(this.#specialTokens.bos_token)));
    const messages = system ? [{ role: "system", content: system }, ...turns] : turns;
    try {
      return this.#encode(this.#template.render({ ...this.#specialTokens, messages, add_generation_prompt: true }));
    } catch (/** @type {any} */ error) {
      throw refusal(`The model’s chat template refuses this prompt (${error.message}); change it or its settings.`);
    }
  }

  /** @type {(tokens: number[], keepSpecial?: boolean) => string} */
  decode(tokens, keepSpecial = false) {
    const known = tokens.filter((token) => this.#source.id_to_token(token) !== undefined); // a model may have spare rows
    return known.length ? this.#source.decode(known, { skip_special_tokens: !keepSpecial }) : "";
  }

  /** @param {string} text */
  withoutSpecial(text) {
    return /** @type {string[]} */ (this.#source.special_tokens).reduce(
      (rest, mark) => rest.replaceAll(mark, ""),
      text,
    );
  }

  /** @param {number} token On its own, as a list of candidates shows it. Part of a character reads as its bytes. */
  label(token) {
    const anchor = this.#encode("a"); // some tokenizers drop the leading space of a first token
    const text = this.decode([...anchor, token], true).slice(this.decode(anchor, true).length);
    if (!text.includes("\ufffd")) return text;
    /** @type {string} */
    const name = this.#source.id_to_token(token);
    const codes = /^<0x..>$/.test(name) ? [Number(name.slice(1, -1))] : [...name].map((letter) => letter.charCodeAt(0));
    const bytes = codes.map((code) => (UNPRINTABLE[code - 256] ?? code).toString(16).padStart(2, "0"));
    return `‹${bytes.join(" ").toUpperCase()}›`;
  }

  /** @type {(text: string, addSpecial?: boolean) => number[]} A byte that the vocabulary lacks is left out. */
  #encode(text, addSpecial = false) {
    return this.#source.encode(text, { add_special_tokens: addSpecial }).ids.filter(Number.isInteger);
  }
}
