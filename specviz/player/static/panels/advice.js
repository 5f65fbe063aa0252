// The best draft length for a server, from its own log or metrics. The server does the sums, with no model.

import { bringIntoSight, el, ref, toBase64 } from "../dom.js";
import { fixed, times, whole } from "../format.js";

function table({ tokens_per_pass: tokens, speedup, measured_length: measured, best_length: best }) {
  const row = (_, length) => {
    const remark = length > measured ? "extrapolated" : length === best ? "best" : "";
    const cells = [fixed(tokens[length]), times(speedup[length]), remark].map((text) => el("td", {}, text));
    return el("tr", { class: remark }, el("th", { scope: "row" }, String(length)), cells);
  };
  const names = ["length", "tokens per pass", "speedup in theory", "remark"].map((name) => el("th", {}, name));
  return el("table", {}, el("thead", {}, el("tr", {}, names)), el("tbody", {}, tokens.map(row)));
}

function report(advice) {
  const { source, rounds, best_length: best, speedup, flags, hint, notes } = advice;
  const verdict = best
    ? `Best measured length: ${best}, at ${times(speedup[best])} in theory.`
    : "At these costs no draft pays for itself, so turn speculation off.";
  const flag = (name, text) => [el("dt", {}, name), el("dd", {}, el("code", {}, text))];
  const origin = el("small", {}, `Read ${source}${rounds ? `, ${whole(rounds)} rounds` : ""}.`);
  return [
    el("p", { class: "finding" }, el("b", {}, verdict), origin),
    flags && el("dl", {}, flag("vLLM", flags.vllm), flag("llama.cpp", flags["llama.cpp"])),
    table(advice),
    ...[flags && "For vLLM, keep your config’s other keys.", hint, ...notes].map(
      (note) => note && el("p", { class: "hint" }, note),
    ),
  ].filter(Boolean);
}

/** An empty field leaves the cost to be assumed. */
function cost(input) {
  if (input.validity.badInput) throw new Error("Each cost must be a number of passes, such as 0.05.");
  return input.value ? input.valueAsNumber : null;
}

export function setUpAdvice({ config, server }) {
  ref("toAdvice").addEventListener("click", () => {
    bringIntoSight(ref("advice"));
    ref("adviceText").focus({ preventScroll: true });
  });
  ref("adviceOffline").hidden = Boolean(server);
  if (!server) return;
  let [file, latest] = [null, null]; // a chosen file stands until the text is edited

  async function ask() {
    const data = file ?? new Blob([ref("adviceText").value]);
    const limit = config.limits.max_trace_mb;
    if (!file && !data.size) throw new Error("Paste a server’s log or metrics first, or choose a file.");
    if (data.size > limit * 1e6) throw new Error(`This page reads up to ${limit} MB; use \`specviz advise\` instead.`);
    const costs = { draft_cost: cost(ref("adviceDraft")), verify_cost: cost(ref("adviceVerify")) };
    return server.result({ to: "advice", file: await toBase64(data), pasted: !file, ...costs }, "convert");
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
  for (const name of ["adviceDraft", "adviceVerify"]) ref(name).addEventListener("input", clear);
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
