import assert from "node:assert/strict";
import { test } from "node:test";
import { Costs } from "../../specviz/player/static/sources/browser/costs.js";
import { orderFor } from "../../specviz/player/static/sources/browser/manifest.js";
import { KVCache, Model } from "../../specviz/player/static/sources/browser/model.js";
import { AutoChain } from "../../specviz/player/static/sources/browser/policy.js";
import { Runner } from "../../specviz/player/static/sources/browser/runner.js";
import { largest, Sampler } from "../../specviz/player/static/sources/browser/sampling.js";
import { Text } from "../../specviz/player/static/sources/browser/text.js";

const [VOCABULARY, EOS] = [256, 0];
const DEFAULTS = {
  drafter: "heads",
  draft_length: "auto",
  max_new_tokens: 40,
  temperature: 0,
  stop: [],
  baseline: true,
};
const OFFERED = ["draft_length", "max_new_tokens", "temperature", "top_k", "top_p", "seed", "stop", "baseline"];
const MANIFEST = {
  model: "toy",
  shape: { vocab_size: VOCABULARY },
  context: 200,
  kv_cache: [1, 1, 1],
  heads: { kv_cache: [1, 1, 1], vocabulary: [...Array(VOCABULARY).keys()], calibration: { slope: 1, shift: 0 } },
  limits: { max_prompt_tokens: 50, max_new_tokens: 300 },
  defaults: DEFAULTS,
  settings: Object.fromEntries(OFFERED.map((name) => [name, "otherwise"])),
};
const TOKENIZER = {
  eosIds: [EOS],
  stopStrings: [],
  template: [],
  prompt: (text) => [...Buffer.from(text)],
  decode: (tokens, keep) => new TextDecoder().decode(Uint8Array.from(tokens.filter((token) => keep || token > 1))),
  withoutSpecial: (text) => text.replaceAll("\x01", ""),
  label: String.fromCharCode,
};
const timings = (token, draft) => ({ passes: Array.from({ length: 17 }, (_, size) => 1 + token * size), draft });

/** The toy's next letter depends on the whole text and its order, so any wrong entry in a cache changes it. */
const next = (text) => 97 + (text.reduce((hash, token) => (hash * 31 + token) % 1009, 0) % 26);

/** The three graphs, where a cache's entry is the token itself. The head is wrong at every fourth position. */
function toyModel() {
  const model = new Model(null, null, new Uint32Array(Float32Array.from(MANIFEST.heads.vocabulary).buffer), 1);
  const tensors = (outputs) =>
    Object.fromEntries(Object.entries(outputs).map(([name, data]) => [name, { data: Float32Array.from(data) }]));
  const [passes, drafting] = [[], { text: [] }];
  const graphs = {
    target({ embeddings: [rows], mask: [mask], wanted: [wanted], past_0: [past] }) {
      passes.push(rows.length);
      const all = [...past, ...rows];
      const logits = [...wanted].flatMap((row) => {
        const best = next(all.filter((_, slot) => mask[row * all.length + slot]));
        return MANIFEST.heads.vocabulary.map((token) => (token === best ? 3 : token >= 97 && token < 101 ? 1 : -20));
      });
      return { logits, hidden_states: rows, entries: rows };
    },
    observe({ hidden_states: [before], embeddings: [rows], positions: [[first]] }) {
      drafting.text = [...drafting.text.slice(0, first), ...before, rows.at(-1)];
      return { first_input: drafting.text, entries: rows };
    },
    step({ x: [before], embeddings: [[token]], matches: [matches] }) {
      const text = token ? [...before, token] : [...before];
      const guess = text.length % 4 ? next(text) : 63;
      return { carried: text, probs: [0.8, 0.1], best_columns: [guess, 33], copied: matches.map(() => 0) };
    },
  };
  return Object.assign(model, { passes, run: async (name, inputs) => tensors(graphs[name](inputs)) });
}

function toy(manifest = MANIFEST) {
  const model = toyModel();
  const runner = new Runner({ model, tokenizer: TOKENIZER, manifest, costs: new Costs(1, 0.02), device: "wasm" });
  async function run(settings, job = {}) {
    const messages = [];
    for await (const message of runner.run(orderFor({ prompt: "Why?", settings, ...job }, manifest)))
      messages.push(message);
    return { ...messages.at(-1).trace, rounds: messages.flatMap((message) => message.round ?? []) };
  }
  return { model, runner, run };
}

function naive(prompt, count) {
  const text = TOKENIZER.prompt(prompt);
  for (let made = 0; made < count; made++) text.push(next(text));
  return text.slice(-count);
}

test("every draft length writes the plain text, past the growth of the caches", async () => {
  for (const length of [0, 1, 3, 16, "auto"]) {
    const trace = await toy().run({ draft_length: length, max_new_tokens: 70 }, { prompt: "Why? ".repeat(9) });
    assert.deepEqual(trace.token_ids, naive("Why? ".repeat(9), 70));
    assert.deepEqual(
      trace.rounds.flatMap((round) => round.token_ids),
      trace.token_ids.slice(1),
    );
    assert.equal(trace.first_text + trace.rounds.flatMap((round) => round.texts).join(""), trace.text);
    assert.equal(trace.finish_reason, "length");
    assert.ok(trace.rounds.every((round) => round.matches_plain));
    assert.equal(trace.rounds.length < 50, length !== 0);
  }
});

test("a round's record has the verdict, the candidates and both clocks", async () => {
  const [first, second] = (await toy().run({ draft_length: 5 })).rounds;
  assert.deepEqual([first.num_accepted, first.accepted, first.draft_parents], [3, [0, 1, 2], [-1, 0, 1, 2, 3]]);
  assert.equal(first.draft_texts[3], "?");
  assert.deepEqual(
    first.positions.slice(0, 4).map(({ choice }) => choice),
    first.token_ids,
  );
  assert.equal(first.positions[5], null);
  const rejected = first.positions[3].candidates.find(({ text }) => text === "?");
  assert.ok(rejected.draft === 0.8 && rejected.model < 1e-6);
  assert.equal(first.plain_token_seconds.length, 4);
  assert.ok(first.seconds > first.draft_seconds + first.verify_seconds + first.drafter_prefill_seconds);
  assert.ok(first.drafter_prefill_seconds > 0 && second.drafter_prefill_seconds === 0);
});

test("plain decoding really takes a pass for each token, unless it is turned off", async () => {
  const [on, off] = [toy(), toy()];
  const [{ rounds }, alone] = [await on.run({ draft_length: 3 }), await off.run({ draft_length: 3, baseline: false })];
  assert.equal(on.model.passes.length, 1 + rounds.length + 39);
  assert.equal(off.model.passes.length, 1 + rounds.length);
  assert.deepEqual([alone.rounds[0].plain_seconds, alone.rounds[0].matches_plain], [null, null]);
});

test("a seed repeats its text at every length and across a change of length, and another seed does not", async () => {
  const [{ run, model }, sampled] = [toy(), { temperature: 1.5, top_k: 4, top_p: 0.95, seed: 7 }];
  const { token_ids: text } = await run({ ...sampled, draft_length: 0 });
  assert.notDeepEqual(text, naive("Why?", 40));
  for (const length of [2, 9, "auto"])
    assert.deepEqual((await run({ ...sampled, draft_length: length })).token_ids, text);

  model.passes.length = 0;
  const resumed = await run({ ...sampled, draft_length: 4 }, { resume: text.slice(0, 20), prefill_charged: true });
  assert.deepEqual(resumed.token_ids, text);
  assert.equal(model.passes[0], 1, "the text so far is not read again");
  assert.ok(resumed.rounds.every((round) => round.drafter_prefill_seconds === 0));
  assert.deepEqual((await toy().run(sampled, { resume: text.slice(0, 20) })).token_ids, text);
  assert.notDeepEqual((await run({ ...sampled, seed: 7 + 2 ** 32 })).token_ids, text);
});

test("a stop string or the context ends the text, even among accepted drafts", async () => {
  const whole = String.fromCharCode(...naive("Why?", 40));
  const stopped = await toy().run({ draft_length: 8, stop: [whole.slice(4, 7)] });
  assert.deepEqual([stopped.text, stopped.token_ids.length, stopped.finish_reason], [whole.slice(0, 4), 7, "stop"]);
  const full = await toy({ ...MANIFEST, context: 14 }).run({ draft_length: 16 });
  assert.deepEqual([full.text, full.finish_reason], [whole.slice(0, 10), "context"]);
});

test("a split character belongs to its last token, and a stop string may hold a special token", () => {
  const text = new Text([65], TOKENIZER, { stop: ["b\x01"], max_new_tokens: 9 }, 99);
  const pieces = [...Buffer.from("a€b\x01")].flatMap((token) => [text.append(token), ...text.spell(1)].slice(1));
  assert.deepEqual(pieces, ["a", "", "", "€", "b", ""]);
  assert.deepEqual([text.written(), text.finishReason], ["a€", "stop"]);
});

test("only a device that writes the recorded text passes the probe", async () => {
  const passes = (tokens) =>
    toy({ ...MANIFEST, probe: { prompt_ids: [72, 105], token_ids: tokens } }).runner.repeatsProbe();
  assert.equal(await passes(naive("Hi", 8)), true);
  assert.equal(await passes([...naive("Hi", 7), 63]), false);
});

test("a bad request is refused, with the setting at fault", async () => {
  for (const [setting, value] of Object.entries({
    top_p: 0,
    top_k: 1.5,
    temperature: -1,
    seed: -1,
    max_new_tokens: 301,
  })) {
    assert.throws(() => orderFor({ prompt: "Hi", settings: { [setting]: value } }, MANIFEST), { setting });
  }
  for (const [prompt, message] of [
    [" \n", /empty/],
    ["\ud83d", /broken/],
    ["a".repeat(1e6), /up to 50 tokens/],
  ]) {
    assert.throws(() => orderFor({ prompt }, MANIFEST), { name: "Refusal", message });
  }
  await assert.rejects(toy().run({}, { prompt: "a".repeat(51) }), { name: "Refusal", message: /up to 50 tokens/ });
});

test("samples follow the distribution after temperature, top-k and top-p", () => {
  const logits = [0.1, 0.4, 0.05, 0.25, 0.2].map((prob) => 2 * Math.log(prob));
  const cases = [
    [{}, [0.1, 0.4, 0.05, 0.25, 0.2]],
    [{ top_k: 2 }, [0, 0.4 / 0.65, 0, 0.25 / 0.65, 0]],
    [{ top_p: 0.7 }, [0, 0.4 / 0.85, 0, 0.25 / 0.85, 0.2 / 0.85]],
  ];
  for (const [settings, expected] of cases) {
    const counts = [0, 0, 0, 0, 0];
    for (let draw = 0; draw < 10_000; draw++) {
      counts[new Sampler({ temperature: 2, seed: draw % 100, ...settings }).choose(logits, Math.floor(draw / 100))] +=
        1;
    }
    for (const [token, prob] of expected.entries())
      assert.ok(Math.abs(counts[token] / 10_000 - prob) <= (prob && 0.02));
  }
});

test("the largest values come in order, and the first of a tie wins", () => {
  assert.deepEqual(largest([1, 5, 2, 5, 9, 0, 7, 3], 3), [4, 6, 1]);
  assert.deepEqual(largest([5, 5, 5], 1), [0]);
});

test("a copy of a cache is its own", () => {
  const original = new KVCache([2, 1, 2]);
  original.append(Float32Array.of(1, 2, 3, 4, 5, 6, 7, 8), 2);
  const copy = original.copy(1);
  copy.append(Float32Array.of(9, 9, 0, 0), 1);
  const start = ({ inputs }) => Object.values(inputs).map(([data]) => [...data.subarray(0, 4)]);
  assert.deepEqual(start(original), [
    [1, 2, 3, 4],
    [5, 6, 7, 8],
  ]);
  assert.deepEqual(start(copy), [
    [1, 2, 9, 9],
    [5, 6, 0, 0],
  ]);
});

function measured({ passes, draft }) {
  const costs = new Costs(passes[0], draft);
  for (const size of Array(3).fill([0, 4, 1, 8, 2]).flat()) costs.follow({ verify: passes[size] }, size);
  return costs;
}

/** How many tokens `auto` drafts in each round, on a machine that is as `real` says and was timed as `timed` says. */
async function lengths({ real, timed = real, chance, isRight = true }) {
  const [policy, sampler, sizes] = [new AutoChain(measured(timed)), new Sampler({ temperature: 0 }), []];
  while (sizes.length < 60) {
    const seconds = { draft: 0, keep: 0.01 };
    const guess = async () => {
      seconds.draft += real.draft;
      return { tokenIds: [1], probs: [chance] };
    };
    const drafts = await policy.draft({ guess }, sampler, 0, 99);
    const numAccepted = isRight ? Math.round(drafts.length * chance) : 0;
    policy.learn({ drafts, numAccepted, seconds: { ...seconds, verify: real.passes[drafts.length] } });
    sizes.push(drafts.length);
  }
  return sizes;
}

test("auto drafts further where tokens are cheap or the drafter is sure", async () => {
  const last = async (token, chance) => (await lengths({ real: timings(token, 0.02), chance })).at(-1);
  assert.ok((await last(0.01, 0.8)) > (await last(0.2, 0.8)));
  assert.ok((await last(0.05, 0.95)) > (await last(0.05, 0.6)));
  assert.equal(await last(1, 0.8), 0);
});

test("auto backs off from a drafter that is always wrong, and from costs that were timed too low", async () => {
  const wrong = await lengths({ real: timings(0.2, 0.1), chance: 0.9, isRight: false });
  assert.ok(wrong[0] > 3 && wrong.slice(-24).reduce((a, b) => a + b) <= 12);
  const dear = await lengths({ real: timings(0.05, 0.4), timed: timings(0.05, 0.01), chance: 0.8 });
  assert.ok(dear.at(-1) < dear[0] / 2);
});

test("auto drafts over a step up that no single draft would repay", async () => {
  const real = { passes: timings(0.02).passes.map((cost, size) => cost + (size ? 1 : 0)), draft: 0.02 };
  assert.ok((await lengths({ real, chance: 0.9 })).at(-1) > 3);
});

test("costs that were timed wrongly are put right by rounds, through stalls and a change of speed", () => {
  const [costs, real] = [measured(timings(0.02, 0.05)), timings(0.2).passes];
  for (let round = 0; round < 100; round++) {
    const [size, slowness] = [[0, 4, 1, 5, 2, 3][round % 6], (round < 30 ? 1 : 2) * (round % 11 === 10 ? 9 : 1)];
    costs.follow({ verify: real[size] * slowness }, size);
  }
  assert.ok(Math.abs(costs.token - 0.2) < 0.06 && costs.stepUp < 0.15, `${costs.token} and ${costs.stepUp}`);
});

test("a draft is never free, whatever the noise", () => {
  assert.ok(measured(timings(-0.05, 0.05)).token > 0);
});
