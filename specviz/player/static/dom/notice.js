// The one place where the page tells a visitor that something went wrong, or was changed for them.

import { bringIntoSight, ref, root } from "./elements.js";

/** Show a message until it is dismissed or replaced. No text clears it. */
export function notify(text = "", kind = "note") {
  ref("notice").hidden = !text;
  ref("notice").dataset.kind = kind;
  ref("noticeText").textContent = text;
  // It stands in the page's flow: inside a Space's frame, a fixed box can be off screen.
  if (text) bringIntoSight(ref("notice"));
}

/** Clear the notice if it still says this: its cause has ended. */
export function retract(text) {
  if (ref("noticeText").textContent === text) notify();
}

/** Tell the visitor of a failure. A cancelled request is none. */
export function report(error) {
  if (error.name === "AbortError") return;
  root().dispatchEvent(new CustomEvent("failure", { detail: error }));
  notify(error.message, "error");
}

/** Wrap an event handler so that its failure reaches the visitor. */
export const reporting =
  (action) =>
  async (...args) => {
    try {
      await action(...args);
    } catch (error) {
      report(error);
    }
  };

/** The listener sees each failure before the visitor does, and may reword it. */
export const onFailure = (listener) => root().addEventListener("failure", ({ detail }) => listener(detail));
