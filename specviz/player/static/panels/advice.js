// The best draft length for a server, from its own log or metrics. The server does the sums, with no model.

import { bringIntoSight, el, ref } from "../dom/elements.js";
import { fixed, times, whole } from "../model/format.js";
import { speedupName } from "../model/words.js";

const COST_FIELDS = { draft_cost: "adviceDraft", verify_cost: "adviceVerify", round_cost: "adviceRound" };

/** Where the verify cost is assumed, there is advice for an idle server and for a busy one. */
function loadsOf(advice) {
  if (!advice.busy) return [{ ...advice, name: "" }];
  return [
    { ...advice, name: "idle" },
    { ...advice.busy, name: "busy" },
  ];
}

function table({ tokens_per_pass: tokens, measured_length: measured }, loads) {
  const row = (_, length) => {
    const bestFor = loads.filter((load) => load.best_length === length);
    const kind = length > measured ? "extrapolated" : bestFor.length ? "best" : "";
    const remark = bestFor.map((load) => `best ${load.name}`.trim()).join(", ") || kind;
    const cells = [fixed(tokens[length]), ...loads.map((load) => times(load.speedup[length])), remark];
    const heading = el("th", { scope: "row" }, String(length));
    return el("tr", { class: kind }, heading, ...cells.map((text) => el("td", {}, text)));
  };
  const speedups = loads.map(({ name }) => (name ? `in theory, if ${name}` : "speedup in theory"));
  const names = ["length", "tokens per pass", ...speedups, "remark"].map((name) => el("th", {}, name));
  return el("table", {}, el("thead", {}, el("tr", {}, names)), el("tbody", {}, tokens.map(row)));
}

function verdict({ name, verify_cost: cost, best_length: best, speedup, flags }) {
  const finding = best
    ? `In theory, length ${best} is the best that your data covers, at ${speedupName({ speedup: speedup[best], estimated: true })}.`
    : "In theory, no draft that your data covers pays for itself at these costs, so turn speculation off.";
  const premise = name ? el("small", {}, `If the server is ${name}, with a verify cost of ${cost}.`) : "";
  const flag = (server, text) => [el("dt", {}, server), el("dd", {}, el("code", {}, text))];
  return [
    el("p", { class: "finding" }, el("b", {}, finding), premise),
    flags && el("dl", {}, flag("vLLM", flags.vllm), flag("llama.cpp", flags["llama.cpp"])),
  ];
}

function report(advice) {
  const { source, rounds, draft_cost: cost, flags, hint, notes } = advice;
  const loads = loadsOf(advice);
  const origin = `Read ${source}, ${whole(rounds)} rounds. The draft cost is ${cost}.`;
  const remarks = [origin, flags && "For vLLM, keep your config’s other keys.", hint, ...notes];
  return [
    ...loads.flatMap(verdict),
    table(advice, loads),
    ...remarks.map((remark) => remark && el("p", { class: "hint" }, remark)),
  ].filter(Boolean);
}

/** An empty field leaves the cost to be assumed. */
function cost(input) {
  if (input.validity.badInput) throw new Error("Each cost must be a number of passes, such as 0.05.");
  return input.value ? input.valueAsNumber : null;
}

export function setUpAdvice({ converter }) {
  ref("toAdvice").addEventListener("click", () => {
    bringIntoSight(ref("advice"));
    ref("adviceText").focus({ preventScroll: true });
  });
  if (!converter) return;
  let [file, latest] = [null, null]; // a chosen file stands until the text is edited

  async function ask() {
    const data = file ?? new Blob([ref("adviceText").value]);
    const limit = converter.maxMegabytes;
    if (!file && !data.size) throw new Error("Paste a server’s log or metrics first, or choose a file.");
    if (data.size > limit * 1e6) throw new Error(`This page reads up to ${limit} MB; use \`specviz advise\` instead.`);
    const costs = Object.fromEntries(Object.entries(COST_FIELDS).map(([name, field]) => [name, cost(ref(field))]));
    return converter.convert({ to: "advice", pasted: !file, ...costs }, data);
  }

  /** What is shown always answers what is in the box: an edit takes it away, and a late answer is dropped. */
  function clear() {
    latest = null;
    ref("adviceChosen").textContent = file?.name ?? "";
    ref("adviceResult").replaceChildren();
  }

  async function advise() {
    clear();
    const asked = ask().then(report, (error) => [el("p", { class: "bad", role: "alert" }, error.message)]);
    latest = asked;
    const answer = await asked;
    if (latest !== asked) return;
    ref("adviceResult").replaceChildren(...answer);
    bringIntoSight(answer[0]);
  }

  ref("adviceForm").addEventListener("submit", (event) => {
    event.preventDefault();
    advise();
  });
  for (const name of Object.values(COST_FIELDS)) ref(name).addEventListener("input", clear);
  ref("adviceText").addEventListener("input", () => {
    file = null;
    clear();
  });
  ref("adviceChoose").addEventListener("click", () => ref("adviceFile").click());
  ref("adviceFile").addEventListener("change", ({ target }) => {
    file = target.files[0] ?? file;
    target.value = ""; // so that the same file can be chosen again
    advise();
  });
}
