import assert from "node:assert/strict";
import { test } from "node:test";
import { Keeper, MAX_OF_A_KIND } from "../../specviz/player/static/session/keeper.js";

/** A page that holds one note, which `write` replaces. */
function notepad(stored) {
  const page = { keeper: new Keeper(stored), note: null };
  page.keeper.register("note", {
    current: () => page.note && { ...page.note, detail: "", key: 0, data: page.note },
    restore: (note) => (page.note = note),
  });
  page.write = (title, version) => {
    page.keeper.keep("note");
    page.note = { title, version };
  };
  page.titles = () => page.keeper.entries.map(({ title }) => title);
  page.reload = (queries = []) => notepad(JSON.parse(JSON.stringify(page.keeper.forStorage(queries))));
  return page;
}

test("bringing one thing back keeps the one that it replaces", () => {
  const page = notepad();
  for (const title of ["old", "new"]) page.write(title);
  page.keeper.bringBack(page.keeper.entries[0]);
  assert.deepEqual([page.note.title, page.titles()], ["old", ["new"]]);
});

test("bringing back the oldest of a full list loses nothing", () => {
  const page = notepad();
  for (let count = 0; count <= MAX_OF_A_KIND; count += 1) page.write(`note ${count}`);
  page.keeper.bringBack(page.keeper.entries.at(-1));
  assert.equal(new Set([page.note.title, ...page.titles()]).size, MAX_OF_A_KIND + 1);
});

test("many versions of one thing push out no other thing", () => {
  const page = notepad();
  page.write("other");
  for (let version = 0; version < 30; version += 1) page.write("tuned", String(version));
  assert.deepEqual(page.titles(), [...Array(MAX_OF_A_KIND).fill("tuned"), "other"]);
});

test("a reload puts back what was open, unless the address is a new one", () => {
  const page = notepad();
  for (const title of ["old", "open"]) page.write(title);
  for (const [query, title] of [
    [false, "open"],
    ["?a", "open"],
    ["?b", undefined],
  ]) {
    const reloaded = page.reload(["?a"]);
    reloaded.keeper.reopen("note", query);
    assert.equal(reloaded.note?.title, title);
    assert.deepEqual(reloaded.titles(), title ? ["old"] : ["open", "old"]);
  }
});
