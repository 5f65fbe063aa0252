import assert from "node:assert/strict";
import { test } from "node:test";
import { measure } from "../../specviz/player/static/model/run.js";
import { runLine, scope } from "../../specviz/player/static/model/words.js";
import { withTable } from "../../specviz/player/static/session/repeating.js";
import { Outage } from "../../specviz/player/static/sources/source.js";
import { MODEL, recorded, textOf } from "./toy.js";
import { Visitor } from "./visitor.js";

const ALL = Number.POSITIVE_INFINITY;

async function midRun(host) {
  const visitor = await Visitor.arrive(host);
  await visitor.generate("Mine", 4);
  visitor.watch(2);
  return visitor;
}

async function afterRun(values) {
  const visitor = await Visitor.arrive();
  visitor.type("Mine", values);
  await visitor.generate();
  visitor.watch();
  return visitor;
}

test("a run goes from asking through streaming to resting", async () => {
  const visitor = await Visitor.arrive();
  const states = [];
  visitor.session.watch(
    () => [visitor.state],
    () => states.push(visitor.state),
  );
  await visitor.generate("Mine");
  assert.deepEqual(states, ["resting", "asking", "streaming", "resting"]);
  assert.deepEqual(visitor.run.tokenIds(), textOf("Mine"));
});

test("Stop or a failure before the first token puts back the run and its playhead", async () => {
  for (const end of [({ session }) => session.stop(), ({ source }) => source.fail(new Error("No."))]) {
    const visitor = await afterRun();
    visitor.watch(2);
    const { run } = visitor;
    await visitor.generate("Another", 0);
    await end(visitor);
    assert.deepEqual([visitor.run, visitor.player.committed, visitor.form.prompt], [run, 2, "Another"]);
  }
});

test("a move in a live run goes on from the round on screen", async () => {
  const visitor = await midRun();
  const seen = visitor.run.rounds.slice(0, 2);
  await visitor.slide(7, ALL);
  assert.deepEqual([visitor.run.rounds.slice(0, 2), visitor.stretches], [seen, ["auto", 7]]);
  assert.deepEqual([visitor.run.tokenIds(), visitor.player.playing], [textOf("Mine"), true]);
});

test("a move on a paused live run shows the new drafts, and leaves it paused", async () => {
  const visitor = await midRun();
  visitor.player.pause();
  await visitor.slide(7, ALL);
  assert.deepEqual([visitor.player.playing, visitor.player.round, visitor.player.phase], [false, 3, 0]);
});

for (const [name, act] of [
  ["a nudge", (visitor) => visitor.slide(3)],
  ["Tree", (visitor) => visitor.tickTree()],
]) {
  test(`a finished run with its stretches can be brought back after ${name}`, async () => {
    const visitor = await midRun();
    await visitor.slide(7, 3);
    visitor.watch(3);
    await visitor.slide(2, ALL);
    visitor.watch();
    const { rounds } = visitor.run;
    assert.match(visitor.session.nextMove.note, /finished run starts again/);
    await act(visitor);
    await visitor.source.send(ALL);
    visitor.keeper.bringBack(visitor.kept("run")[0]);
    assert.deepEqual([visitor.run.rounds, visitor.stretches], [rounds, ["auto", 7, 2]]);
  });
}

test("nine quick moves leave one entry for the run, and lose no other", async () => {
  const visitor = await afterRun();
  await visitor.generate("Second");
  for (let length = 5; length < 14; length += 1) await visitor.slide(length, ALL);
  assert.deepEqual(
    visitor.kept("run").map(({ title }) => title),
    ["Second", "Mine"],
  );
});

test("the slider reruns the stage's own prompt and settings, whatever is in the form", async () => {
  const visitor = await afterRun({ temperature: 1.5 });
  const { settings } = visitor.run.trace;
  visitor.type("half typ", { temperature: 0.2 });
  await visitor.slide(2, ALL);
  assert.deepEqual([visitor.run.trace.prompt, visitor.run.trace.settings], ["Mine", { ...settings, draft_length: 2 }]);
  assert.deepEqual([visitor.form.prompt, visitor.form.values.temperature], ["half typ", 0.2]);
});

test("a fixed length rests the tree, and Auto brings it back", async () => {
  const visitor = await afterRun({ tree: true });
  visitor.watch(1);
  await visitor.slide(3, ALL);
  assert.match(visitor.session.nextMove.note, /Auto brings the tree back/);
  visitor.watch(2);
  await visitor.slide("auto", ALL);
  assert.deepEqual(
    visitor.run.rounds.slice(0, 3).map((round) => round.tree),
    [true, false, true],
  );
  assert.match(runLine(visitor.run), /partly as a tree/);
});

test("under the rejection rule the slider says that the text will change", async () => {
  assert.match((await afterRun({ rule: "rejection", temperature: 1 })).session.nextMove.note, /text will change/);
  assert.doesNotMatch((await afterRun({ temperature: 1 })).session.nextMove.note, /text will change/);
});

test("a run whose last stretch has length 0 is not said to have no drafts", async () => {
  const visitor = await midRun();
  await visitor.slide(0, ALL);
  assert.match(runLine(visitor.run), /drafts by heads for part of the text/);
  await visitor.generate();
  assert.match(runLine(visitor.run), /no drafts/);
});

test("a move waits for a table that is on its way, and borrows no second GPU", async () => {
  const visitor = await midRun({ borrowsGpu: true });
  await visitor.slide(7);
  assert.match(visitor.session.nextMove.note, /a move waits/);
  await visitor.source.send(ALL);
  assert.deepEqual([visitor.stretches, visitor.source.jobs.length], [["auto", 7], 1]);
});

test("a stream that dies goes on from its last round", async () => {
  const visitor = await midRun();
  const arrived = [...visitor.run.rounds];
  await visitor.source.fail(new Outage());
  await visitor.source.send(ALL);
  assert.deepEqual([visitor.run.rounds.slice(0, 3), visitor.run.tokenIds()], [arrived, textOf("Mine")]);
  assert.deepEqual([visitor.errors, visitor.run.broken], [[], false]);
});

test("a stream that keeps dying is given up, with a word", async () => {
  const visitor = await midRun();
  for (let tries = 0; tries < 9; tries += 1) await visitor.source.fail(new Outage());
  visitor.watch();
  assert.deepEqual([visitor.state, visitor.errors.length, scope(visitor.player)], ["resting", 1, "until it broke off"]);
});

test("a move while the network is down leaves the slider on the length that plays, and the run then goes on", async () => {
  const visitor = await midRun();
  await visitor.source.connect("lost");
  await visitor.slide(9);
  assert.equal(visitor.length.value, "auto");
  await visitor.source.connect("ok");
  await visitor.source.send(ALL);
  assert.deepEqual([visitor.stretches, visitor.run.tokenIds()], [["auto"], textOf("Mine")]);
});

test("a recording is replanned with no engine, and is estimated only at other lengths than its own", async () => {
  const visitor = await Visitor.arrive();
  visitor.example("A loss", { tunable: true, draft_length: 16 });
  const { rounds } = visitor.run;
  await visitor.slide(2);
  assert.equal(visitor.run.toTrace().summary.estimated, true);
  await visitor.slide(16);
  assert.deepEqual([visitor.run.rounds, measure(visitor.run.rounds).estimated], [rounds, false]);
  assert.deepEqual(visitor.source.jobs, []);
});

test("a run of a model that is not here is left alone", async () => {
  const visitor = await Visitor.arrive();
  visitor.session.show({ ...recorded("Theirs", { draft_length: 3 }), model: "someone/else" });
  await visitor.slide(9);
  assert.match(visitor.session.nextMove.note, /cannot be tuned here/);
  assert.deepEqual([visitor.source.jobs, visitor.stretches], [[], [3]]);
});

test("a link that has not run is run at the length that is chosen", async () => {
  const visitor = await Visitor.arrive();
  visitor.session.offer({ model: MODEL, prompt: "Linked", settings: {} });
  await visitor.slide(2, ALL);
  assert.deepEqual([visitor.run.trace.prompt, visitor.stretches], ["Linked", [2]]);
});

test("an export is told why it can have no table", async () => {
  const visitor = await afterRun({ rule: "rejection", temperature: 1 });
  assert.match((await withTable(visitor.run, visitor.engine)).obstacle, /rejection rule/);
  visitor.session.show(recorded("Theirs"));
  assert.match((await withTable(visitor.run, visitor.engine)).obstacle, /timed elsewhere/);
});

test("a reload keeps the form, and the run can be brought back", async () => {
  const before = await afterRun();
  before.type("half typ");
  const visitor = await before.reload();
  assert.equal(visitor.form.prompt, "half typ");
  visitor.keeper.bringBack(visitor.kept("run")[0]);
  assert.deepEqual([visitor.run.rounds, visitor.kept("prompt")[0].title], [before.run.rounds, "half typ"]);
});
