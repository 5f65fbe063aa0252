// @ts-check
// How much to draft: a fixed chain, or as much as is likely to repay its cost. decoding/policy.py is the reference.

import { MAX_DRAFT_LENGTH } from "./manifest.js";

/** @import { Costs } from "./costs.js" */
/** @import { Guess, Guesser } from "./heads.js" */
/** @import { Sampler } from "./sampling.js" */
/** @typedef {{ token: number, guess: Guess }} Draft */

export class FixedChain {
  /** @param {number} length */
  constructor(length) {
    this.length = length;
  }

  /** @type {(drafter: Guesser, sampler: Sampler, position: number, maxDepth: number) => Promise<Draft[]>} */
  async draft(drafter, sampler, position, maxDepth) {
    /** @type {Draft[]} */
    const drafts = [];
    while (drafts.length < Math.min(this.length, maxDepth)) {
      const guess = await drafter.guess(drafts.map((draft) => draft.token));
      drafts.push({ token: sampler.propose(guess, position + drafts.length).token, guess });
    }
    return drafts;
  }

  learn() {}
}

const DECAY = 0.94; // what is left of a round's weight after each further round
const IDLE_DECAY = 0.99; // the same for the drafter's record, after a round that added nothing to it
const RETRY_EVERY = 12; // rounds; having backed off, try again in case the text has become easier

/**
 * Adds one draft after another, for as long as each pays. Cost is counted in plain passes, and gain in tokens.
 * A draft's *path probability* is the chance that it is accepted along with all before it, which is also how many
 * tokens it is expected to add. The draft pays if that beats what the run would have made of the same time.
 */
export class AutoChain {
  #costs;
  #past = { tokens: 0, time: 0, promised: 0, delivered: 0, firstChances: 0, firstGuesses: 0, idleRounds: 0 };
  #round = { numGuesses: 0, expected: 0 };

  /** @param {Costs} costs */
  constructor(costs) {
    this.#costs = costs;
  }

  /** Each estimate starts from some made-up history, so that a few odd rounds cannot swing it. */
  get #estimates() {
    const { tokens, time, promised, delivered, firstChances, firstGuesses } = this.#past;
    return {
      rate: Math.max(1 / (1 + this.#costs.upkeep), (tokens + 6) / (time + 4)), // tokens for each unit of cost
      trust: Math.min(1, (delivered + 6) / (promised + 5)), // below 1 if the drafter has promised too much
      typicalChance: (firstChances + 0.6) / (firstGuesses + 1), // of a draft that has not been asked for yet
    };
  }

  /** Whether a typical chain, of any length, repays the step up as well as its own cost. */
  get #isWorthStarting() {
    const [costs, { trust, typicalChance }] = [this.#costs, this.#estimates];
    let profit = -costs.stepUp;
    for (let depth = 0; depth < MAX_DRAFT_LENGTH; depth++) {
      profit += trust * typicalChance ** (depth + 1) - costs.draft - costs.token;
      if (profit > 0) return true;
    }
    return this.#past.idleRounds >= RETRY_EVERY;
  }

  /** @type {FixedChain["draft"]} */
  async draft(drafter, sampler, position, maxDepth) {
    const [costs, past, { rate, trust }] = [this.#costs, this.#past, this.#estimates];
    /** @type {Draft[]} */
    const drafts = [];
    let [pathProb, expected, numGuesses] = [trust, 0, 0];
    for (let depth = 0; depth < Math.min(MAX_DRAFT_LENGTH, maxDepth); depth++) {
      const gain = pathProb * this.#estimates.typicalChance;
      if (!(depth ? gain > rate * (costs.draft + costs.token) : this.#isWorthStarting)) break;
      const guess = await drafter.guess(drafts.map((draft) => draft.token));
      const { token, chance } = sampler.propose(guess, position + depth);
      numGuesses += 1;
      if (depth === 0) {
        past.firstGuesses = past.firstGuesses * DECAY + 1;
        past.firstChances = past.firstChances * DECAY + chance;
        past.idleRounds = -1;
      }
      pathProb *= chance;
      if (pathProb <= rate * costs.token) break;
      drafts.push({ token, guess });
      expected += pathProb;
    }
    const pays = expected > rate * (costs.verify(drafts.length) - 1); // together, they must repay the larger pass
    this.#round = { numGuesses, expected: pays ? expected / trust : 0 };
    return pays ? drafts : [];
  }

  /**
   * Update the estimates and the costs from a finished round.
   * @param {import("./round.js").Outcome} outcome
   */
  learn({ drafts, numAccepted, seconds }) {
    const [costs, past, { numGuesses, expected }] = [this.#costs, this.#past, this.#round];
    const decay = drafts.length ? DECAY : IDLE_DECAY;
    past.promised = past.promised * decay + expected;
    past.delivered = past.delivered * decay + numAccepted;
    past.tokens = past.tokens * DECAY + numAccepted + 1;
    past.time = past.time * DECAY + costs.verify(drafts.length) + numGuesses * costs.draft + costs.upkeep;
    past.idleRounds += 1;
    costs.follow(seconds, drafts.length, numGuesses);
  }
}
