// @ts-check
// Puts the page together, from what its host gives it. The same code runs behind Gradio, in a file and on a site.

import { bringIntoSight, ref } from "../dom/elements.js";
import { notify, report, reporting } from "../dom/notice.js";
import { onward } from "../dom/onward.js";
import { followTheme, switchTheme } from "../dom/theme.js";
import { closeMenus, currentView, setUpViews, showView } from "../dom/views.js";
import { Form } from "../form/form.js";
import { setUpInside } from "../inside/inside.js";
import { setUpLesson } from "../lesson/lesson.js";
import { learnDrafters } from "../model/words.js";
import { setUpAdvice } from "../panels/advice.js";
import { setUpCurve } from "../panels/curve.js";
import { setUpLossless } from "../panels/lossless.js";
import { setUpRace } from "../panels/race.js";
import { setUpSweep } from "../panels/sweep.js";
import { setUpTraining } from "../panels/training.js";
import { setUpWhy } from "../panels/why.js";
import { DraftLength } from "../session/length.js";
import { Player } from "../session/player.js";
import { Session } from "../session/session.js";
import { Engine } from "../sources/engine.js";
import { setUpStage } from "../stage/stage.js";
import { setUpExamples } from "./examples.js";
import { setUpKeeper } from "./kept.js";
import { findOpening, open } from "./opening.js";
import { setUpSharing } from "./share.js";
import { setUpStatus } from "./status.js";

/** @import { Trace } from "../model/types.js" */

/**
 * What a host gives the page. Each part that is missing takes its controls with it.
 * @typedef {object} Host
 * @property {Record<string, { label: string, explanation: string, trained?: boolean }>} drafters
 * @property {import("../sources/source.js").Source} [source] What makes new runs.
 * @property {import("../sources/converter.js").Converter} [converter] What opens traces, exports and gives advice.
 * @property {import("../sources/recordings.js").Recordings} [recording] What the examples and the lesson play.
 * @property {Trace} [trace] The one run of a page that has no recordings.
 * @property {string | null} [sourceAddress] Where the page's code is.
 */

/** @param {Host} host */
export async function mount(host) {
  const { source, converter, recording, drafters } = host;
  followTheme();
  learnDrafters(drafters);
  const examples = recording ? await recording("examples").catch(() => []) : [];
  const opening = await findOpening(host, examples);

  const [player, length, keeper] = [new Player(), new DraftLength(), setUpKeeper()];
  const engine = source && new Engine(source, notify);
  const form = engine && new Form({ drafters, engine, length });
  const session = new Session({ player, length, keeper, live: engine && form && { form, engine, notify, report } });
  const generate = reporting(() => {
    notify();
    showRun();
    return session.generate();
  });
  const play = (/** @type {Trace} */ trace, /** @type {Parameters<Session["show"]>[1]} */ about) => {
    showRun();
    session.show(trace, about);
    player.play();
  };
  const page = { converter, recording, player, keeper, engine, form, session, generate };

  const parts = { source, converter, recordings: recording };
  setUpViews([
    ...Object.entries(parts).flatMap(([name, part]) => (part ? [name] : [])),
    ...(source?.offer.kinds ?? []),
  ]);
  ref("theme").addEventListener("click", switchTheme);
  ref("onward").append(...onward(host));
  open(page, opening);

  setUpStage(page);
  const inside = setUpInside(page);
  setUpCurve(page);
  setUpRace(page);
  setUpWhy(page);
  setUpSharing(page, (/** @type {Trace} */ trace) => play(trace, { own: true }));
  if (engine && form) connectForm({ ...page, engine, form });
  if (player.run.started) player.play();
  if (recording) {
    setUpExamples(page, examples, play);
    setUpLossless(page);
    setUpTraining(page);
    setUpAdvice(page);
    setUpLesson({ ...page, inside, sweep: setUpSweep(page) });
  }
  player.changed();
  return page;
}

/** Go to a view that shows the run, unless the visitor is in one. */
function showRun() {
  closeMenus();
  if (!["watch", "inside", "why", "race"].includes(currentView() ?? "")) showView("watch");
  bringIntoSight(ref(currentView() === "race" ? "race" : "stage"));
}

/** @param {{ engine: Engine, form: Form, player: Player, session: Session, keeper: EventTarget, generate(): void }} page */
function connectForm(page) {
  const { engine, form, session, keeper, generate } = page;
  const prepare = reporting(() => engine.prepare(form.request.model, true));
  form.addEventListener("generate", generate);
  ref("generate").disabled = false; // until now a click would only have reloaded the page
  form.addEventListener(
    "retune",
    reporting(() => session.settle()),
  );
  ref("start").addEventListener("click", generate);
  ref("stop").addEventListener("click", () => session.stop());
  keeper.addEventListener("run", showRun);
  setUpStatus(page);
  form.watch(() => [form.request.model], prepare);
  engine.addEventListener("unload", prepare);
  form.changed();
}
