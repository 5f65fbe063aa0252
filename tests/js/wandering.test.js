// Seeded random sequences of what a visitor and the network do. After each step, nothing of the visitor's has been
// lost, and the slider, the form and the run's line agree with the stage.

import assert from "node:assert/strict";
import { test } from "node:test";
import { runLine } from "../../specviz/player/static/model/words.js";
import { MAX_OF_A_KIND } from "../../specviz/player/static/session/keeper.js";
import { Outage } from "../../specviz/player/static/sources/source.js";
import { MODEL, recorded, textOf } from "./toy.js";
import { Visitor } from "./visitor.js";

const [NUM_SEEDS, NUM_STEPS] = [Number(process.env.SEEDS ?? 200), 40];
const LENGTHS = ["auto", 0, 1, 4, 16];
const REFUSAL = new Error("The engine says no.");

/** A function that picks one of some options, by a linear congruential generator. */
function picker(seed) {
  let state = seed;
  return (options) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return options[Math.floor((state / 2 ** 32) * options.length)];
  };
}

const ACTIONS = {
  type: (visitor, pick, step) =>
    visitor.type(`Typed ${step}`, { temperature: pick([0, 1]), rule: pick(["coupled", "coupled", "rejection"]) }),
  generate: (visitor, pick) => visitor.generate(null, pick([0, 1, 3, 99])),
  arrive: ({ source }, pick) => source.send(pick([1, 2, 99])),
  arriveAgain: ({ source }) => source.send(2),
  slide: (visitor, pick) => visitor.slide(pick(LENGTHS), pick([0, 0, 2, 99])),
  async drag(visitor, pick) {
    for (const length of [pick(LENGTHS), pick(LENGTHS)]) {
      visitor.session.move(length);
      await visitor.source.send(pick([0, 1, 99]));
    }
    await visitor.letGo();
  },
  tree: (visitor, pick) => visitor.tickTree(pick([true, false])),
  watch: (visitor, pick) => visitor.watch(pick([0, 1, 3, 99, 99])),
  toggle: ({ player }) => player.toggle(),
  stop: ({ session }) => session.stop(),
  example: (visitor, pick) => visitor.example("An example", { tunable: pick([true, false]), draft_length: 4 }),
  open: ({ session }, pick, step) =>
    session.show(recorded("File ".padEnd(20 + step, "x"), { tunable: pick([true, false]) }), { own: true }),
  link: ({ session }) => session.offer({ model: MODEL, prompt: "Linked", settings: {} }),
  bringBack: ({ keeper }, pick) => keeper.entries.length && keeper.bringBack(pick(keeper.entries)),
  lesson(visitor) {
    const putBack = visitor.session.setAside();
    visitor.example("A card", { tunable: true });
    visitor.session.propose({ model: MODEL, prompt: "A card's own", settings: {} }, { own: false });
    putBack();
  },
  fail: ({ source }, pick) => source.fail(pick([REFUSAL, new Outage()])),
  async outage(visitor) {
    await visitor.generate(null, 3);
    await visitor.source.connect("lost"); // in the middle of a run, which chance alone seldom finds
  },
  reconnect: ({ source }) => source.connect("ok"),
  network: ({ source }, pick) => source.connect(pick(["lost", "ok", "ok"])),
};

/** What the visitor would miss. A run that is waiting for Generate's first token is still theirs. */
function belongings({ session: { state }, run, form }) {
  const staged = state.name === "asking" ? state.before.run : run;
  return { prompt: form.prompt.startsWith("Typed") && form.prompt, run: staged.own && staged };
}

function checkNothingIsLost(visitor, before, action) {
  const { prompt, run } = belongings(visitor);
  const titles = [prompt, run?.trace?.prompt, ...visitor.keeper.entries.map(({ title }) => title)];
  if (before.prompt && action !== "type") assert.ok(titles.includes(before.prompt), "the prompt is lost");

  // A step on the slider's way may go, unless it was seen to its end and cannot be made again.
  const isRemade = before.run.table && new Set(before.run.rounds.map((round) => round.draft_length)).size === 1;
  if (!before.run || (before.run.retuned && (!before.run.watched || isRemade))) return;
  const held = [run?.rounds, ...visitor.kept("run").map(({ data }) => data.trace.rounds)];
  const wanted = JSON.stringify(before.run.rounds);
  const isFull = visitor.kept("run").length >= MAX_OF_A_KIND;
  assert.ok(isFull || held.some((rounds) => JSON.stringify(rounds) === wanted), "the run is lost");
}

function checkAllAgree({ session, run, length, form, source, errors, player }) {
  const { state, nextMove } = session;
  assert.equal(form.request.settings.draft_length, length.value);
  assert.equal(source.numWaiting, state.work ? 1 : 0, "work goes on in just the states that have some");
  assert.ok(state.work || !run.streaming, "a run is said to stream with no work under way");
  assert.ok(player.beat <= 3 * run.rounds.length + 1);
  assert.deepEqual(
    errors.filter((error) => error !== REFUSAL && !(error instanceof Outage)),
    [],
  );

  const staged = (state.work?.asked ?? run.trace.settings).draft_length;
  const saysSo = /for your next|a move waits/.test(nextMove.note);
  assert.ok(length.value === staged || saysSo, `the slider has ${length.value} and the stage ${staged}`);
  if (!run.started) return;

  const ids = run.tokenIds();
  assert.deepEqual(ids, textOf(run.trace.prompt).slice(0, ids.length), "the text has changed");
  if (run.ended && run.trace.finish_reason === "length") assert.deepEqual(ids, textOf(run.trace.prompt));
  if (run.rounds.some((round) => round.draft_length !== 0)) assert.doesNotMatch(runLine(run), /no drafts/);
  if (run.ended && run.trace.finish_reason === "length") {
    assert.equal(run.rounds.at(-1).draft_length, run.trace.settings.draft_length);
    assert.equal(
      /tree/.test(runLine(run)),
      run.rounds.some((round) => round.tree),
    );
  }
}

for (const borrowsGpu of [false, true]) {
  test(`a visitor wanders, on a host that ${borrowsGpu ? "borrows a GPU" : "has its own hardware"}`, async () => {
    const states = new Set();
    for (let seed = 1; seed <= NUM_SEEDS; seed += 1) {
      const [visitor, pick, steps] = [await Visitor.arrive({ borrowsGpu }), picker(seed), []];
      for (let step = 0; step < NUM_STEPS; step += 1) {
        const [action, before] = [pick(Object.keys(ACTIONS)), belongings(visitor)];
        await ACTIONS[action](visitor, pick, step);
        await visitor.source.send(0);
        states.add(visitor.state);
        steps.push(`${action} (${visitor.state}, ${visitor.length.value})`);
        try {
          checkNothingIsLost(visitor, before, action);
          checkAllAgree(visitor);
        } catch (error) {
          assert.fail(`Seed ${seed}: ${error.message}\nafter ${steps.join(", ")}`);
        }
      }
    }
    assert.equal(states.size, 6, `only ${[...states]} were reached`);
  });
}
