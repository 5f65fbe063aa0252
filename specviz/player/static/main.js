// Puts the page together. The same code runs behind Gradio and in an exported file, which has no server.

import { bringIntoSight, el, ref, root } from "./dom.js";
import { Engine } from "./engine.js";
import { Form } from "./form/form.js";
import { linked } from "./form/link.js";
import { Keeper } from "./keeper.js";
import { setUpLesson } from "./lesson/lesson.js";
import { notify, reporting } from "./notice.js";
import { setUpAdvice } from "./panels/advice.js";
import { setUpCurve } from "./panels/curve.js";
import { setUpDiagram } from "./panels/diagram.js";
import { Inspector } from "./panels/inspector.js";
import { setUpLossless } from "./panels/lossless.js";
import { setUpRace } from "./panels/race.js";
import { setUpSweep } from "./panels/sweep.js";
import { setUpTraining } from "./panels/training.js";
import { setUpWhy } from "./panels/why.js";
import { Player } from "./player.js";
import { findPlotlyAt } from "./plots.js";
import { recordings, Server } from "./server.js";
import { Session } from "./session.js";
import { setUpSharing } from "./share.js";
import { setUpStage } from "./stage/stage.js";
import { setUpStatus } from "./status.js";
import { closeMenus, currentView, setUpViews, showView } from "./views.js";
import { learnDrafters } from "./words.js";

/**
 * `config` has `drafters`. Behind Gradio it also has `root`, `models`, `limits` and `source`;
 * in an export, `trace` or `recordings`.
 */
export async function mount(config) {
  learnDrafters(config.drafters);
  findPlotlyAt(`${config.root}/specviz/plotly.js`);
  const page = { config, player: new Player(), recording: config.trace ? null : recordings(config) };
  const opening = await findOpening(page);
  if (config.root) {
    page.server = new Server(config.root);
    page.engine = new Engine(page.server, config.models);
    page.form = new Form(config, page.engine);
    page.keeper = new Keeper();
  }
  const { player, server, recording } = page;
  page.session = new Session(page);
  setUpViews({ server, recordings: recording });
  if (config.source) ref("sourceLink").append(" · ", el("a", { href: config.source, target: "_blank" }, "Source"));
  open(page, opening);

  setUpStage(player);
  page.inspector = new Inspector(player);
  setUpDiagram(player);
  setUpCurve(page);
  setUpRace(player);
  setUpWhy(player);
  if (server) connect(page);
  if (recording) {
    setUpLossless(page);
    setUpTraining(page);
    setUpAdvice(page);
    const lesson = setUpLesson({ ...page, sweep: setUpSweep(page) });
    if (!server) return lesson.open();
  }
  if (player.run.started) player.play();
  else player.changed();
}

/** What a visitor finds first: an export's trace, a link's request, or else a recording. */
async function findOpening({ config, recording }) {
  const link = config.root && linked();
  if (link) return link;
  try {
    return { trace: config.trace ?? (await recording("opening")) };
  } catch (error) {
    return { request: { prompt: ref("prompt").value, settings: {} }, remarks: [error.message] };
  }
}

function open({ session, keeper }, { trace, ...link }) {
  if (!trace) {
    session.open(link);
    return keeper.forgetCurrent("prompt");
  }
  const typedEarly = ref("prompt").value;
  // Nobody chose this run, so the form takes only its prompt, and keeps the host's defaults.
  session.show(trace, { request: { prompt: trace.prompt, settings: {} }, quiet: true });
  keeper?.reopen("prompt");
  if (typedEarly) session.propose({ prompt: typedEarly, settings: {} });
}

/** Everything that needs the server. */
function connect(page) {
  const { engine, form, player, recording, session } = page;
  const showRun = (views = ["watch", "inside", "why", "race"]) => {
    closeMenus();
    if (!views.includes(currentView())) showView("watch");
    bringIntoSight(ref(currentView() === "race" ? "race" : "stage"));
  };
  const play = (trace, options) => {
    showRun();
    session.show(trace, options);
    player.play();
  };
  page.generate = reporting(() => {
    notify();
    showRun();
    return session.generate();
  });
  const retune = reporting(() => {
    notify();
    if (ref("stage").hidden) showRun([]);
    return session.retune();
  });
  const prepare = reporting(() => engine.prepare(form.request.model, true));

  form.addEventListener("generate", page.generate);
  form.addEventListener("retune", retune);
  ref("start").addEventListener("click", page.generate);
  ref("stop").addEventListener("click", () => session.stop());
  page.keeper.addEventListener("run", () => showRun());
  for (const button of root().querySelectorAll("[data-example]")) {
    button.addEventListener(
      "click",
      reporting(async () => play(await recording(button.dataset.example))),
    );
  }
  setUpSharing(page, (trace) => play(trace, { own: true }));
  setUpStatus(page);
  form.watch(() => [form.request.model], prepare);
  form.changed();
}
