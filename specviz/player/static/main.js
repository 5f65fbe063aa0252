// Puts the page together. The same code runs behind Gradio and in an exported file, which has no server.

import { bringIntoSight, el, ref } from "./dom.js";
import { Engine } from "./engine.js";
import { setUpExamples } from "./examples.js";
import { Form } from "./form/form.js";
import { linked, linkedExample } from "./form/link.js";
import { shorten } from "./format.js";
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
import { Slider } from "./stage/slider.js";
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
  const [player, server] = [new Player(), config.root ? new Server(config.root) : null];
  const recording = config.trace ? null : recordings(config, server);
  const page = { config, player, server, recording, slider: new Slider(player) };
  const examples = recording ? await recording("examples").catch(() => []) : [];
  const opening = await findOpening(page, examples);
  if (server) {
    page.engine = new Engine(server, config.models);
    page.form = new Form(page);
    page.keeper = new Keeper();
  }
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
  const play = (trace, options) => {
    showRun();
    page.session.show(trace, options);
    player.play();
  };
  setUpSharing(page, (trace) => play(trace, { own: true }));
  if (server) connect(page);
  if (player.run.started) player.play();
  if (recording) {
    setUpExamples(page, examples, play);
    setUpLossless(page);
    setUpTraining(page);
    setUpAdvice(page);
    setUpLesson({ ...page, sweep: setUpSweep(page) });
  }
  player.changed();
}

/** What a visitor finds first: an export's trace, a link's request or example, or else the first example. */
async function findOpening({ config, recording }, examples) {
  if (config.trace) return { trace: config.trace, remarks: [] };
  const link = config.root && linked();
  if (link) return link;
  const { name, length } = linkedExample();
  const isKnown = examples.some((each) => each.name === name);
  const example = isKnown ? name : (examples[0]?.name ?? "opening");
  const remarks = name === null || isKnown ? [] : [`This page has no example “${shorten(name, 40)}”.`];
  try {
    return { trace: await recording(example), example, isChosen: isKnown, length, remarks };
  } catch (error) {
    return { request: { prompt: ref("prompt").value, settings: {} }, remarks: [error.message] };
  }
}

function open({ session, keeper, slider }, { trace, example, isChosen, length, request, remarks }) {
  if (!trace) {
    session.open({ request, remarks });
    keeper.reopen("prompt", location.search);
    return keeper.forgetCurrent("prompt");
  }
  const typedEarly = ref("prompt").value;
  // Where nobody chose this run, the form takes only its prompt, and keeps the host's defaults.
  const taken = isChosen ? undefined : { prompt: trace.prompt, settings: {} };
  session.show(trace, { example, request: taken, quiet: true });
  keeper?.reopen("prompt", isChosen && location.search);
  if (typedEarly) session.propose({ prompt: typedEarly, settings: {} });
  if (length != null) {
    slider.length = length;
    slider.changed();
  }
  if (remarks.length) notify(remarks.join(" "));
}

/** Go to a view that shows the run, unless the visitor is in one. */
function showRun() {
  closeMenus();
  if (!["watch", "inside", "why", "race"].includes(currentView())) showView("watch");
  bringIntoSight(ref(currentView() === "race" ? "race" : "stage"));
}

/** Everything that needs the server. */
function connect(page) {
  const { engine, form, session, slider } = page;
  page.generate = reporting(() => {
    notify();
    showRun();
    return session.generate();
  });
  const retune = reporting(() => session.retune());
  const prepare = reporting(() => engine.prepare(form.request.model, true));

  form.addEventListener("generate", page.generate);
  ref("generate").disabled = false; // until now a click would only have reloaded the page
  form.addEventListener("retune", retune);
  slider.addEventListener("settle", retune);
  ref("start").addEventListener("click", page.generate);
  ref("stop").addEventListener("click", () => session.stop());
  page.keeper.addEventListener("run", showRun);
  setUpStatus(page);
  form.watch(() => [form.request.model], prepare);
  form.changed();
}
