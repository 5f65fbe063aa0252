// Says what the engine is doing: at the foot of the page, and on a stage that is waiting for its first token.

import { ref } from "../dom/elements.js";
import { retract } from "../dom/notice.js";
import { deviceName } from "../model/words.js";
import { UNREACHABLE } from "../sources/source.js";

export function setUpStatus({ engine, form, player }) {
  function render() {
    const { text, share } = engine.status(form.request.model);
    const { started, streaming } = player.run;
    if (ref("status").textContent !== text) ref("status").textContent = text; // or it is read aloud again
    ref("progress").hidden = share === undefined;
    if (share == null) ref("progress").removeAttribute("value");
    else ref("progress").value = share;

    ref("where").hidden = !engine.borrowsGpu(form.request.model);
    const here = player.run.source === "live" ? `This run is on the ${deviceName(player.run.trace)}. ` : "";
    ref("where").firstElementChild.textContent = here;

    // The settings are near the speedup, and would be read as a recording's own.
    const { source, trace } = player.run;
    ref("settingsSummary").hidden = source === "recording" && trace.model !== form.request.model;

    ref("start").hidden = started || streaming;
    ref("wait").hidden = started || !streaming;
    ref("wait").textContent = share === undefined ? "Reading the prompt" : text;
    ref("wait").style.setProperty("--share", share ?? "");
  }
  player.watch(({ run }) => [run, run.streaming], render);
  engine.onChange(render);
  engine.watch(
    () => [engine.isReachable],
    () => engine.isReachable && retract(UNREACHABLE),
  );
  form.onChange(render);
}
