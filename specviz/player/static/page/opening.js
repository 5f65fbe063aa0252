// What a visitor finds first: an export's trace, a link's request or example, or else the first example.

import { ref } from "../dom/elements.js";
import { notify } from "../dom/notice.js";
import { linked, linkedExample } from "../form/link.js";
import { shorten } from "../model/format.js";

/** @type {(host: import("./mount.js").Host, examples: { name: string }[]) => Promise<any>} */
export async function findOpening({ trace, source, recording }, examples) {
  if (trace) return { trace, remarks: [] };
  const link = source && linked();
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

export function open({ session, keeper, form }, { trace, example, isChosen, length, request, remarks }) {
  if (!trace) {
    session.offer(request, remarks);
    return keeper.reopen("prompt", location.search);
  }
  const typedEarly = form && ref("prompt").value;
  // Where nobody chose this run, the form takes only its prompt, and keeps the host's defaults.
  const taken = isChosen
    ? undefined
    : { prompt: trace.prompt, settings: { draft_length: trace.settings.draft_length } };
  session.show(trace, { example, request: taken, quiet: true });
  keeper.reopen("prompt", isChosen && location.search);
  if (typedEarly) session.propose({ prompt: typedEarly, settings: {} });
  if (length != null) session.length.set(length);
  if (remarks.length) notify(remarks.join(" "));
}
