// Who gets a key: the control that has the focus, or the playback.
//
// A control that was reached with Tab keeps its usual keys. One that was merely clicked does not, so that
// Space after a click on Generate pauses, and does not generate again.

let pointed = false;
addEventListener("pointerdown", () => (pointed = true), true);
addEventListener("keydown", ({ key }) => (pointed &&= key !== "Tab"), true);

function belongsToControl({ key, shiftKey, target }) {
  if (target.closest("textarea, input[type=number]")) return true;
  if (key === " ") return !pointed && Boolean(target.closest("button, summary, select, [type=checkbox], [data-at]"));
  if (shiftKey) return false;
  return Boolean(target.closest(pointed ? "[type=range], [data-at]" : "[type=range], [data-at], select, [role=tab]"));
}

/** `actions` maps keys to handlers. They apply while `node` is in sight. */
export function onPlaybackKeys(node, actions) {
  const listener = (event) => {
    const modified = event.ctrlKey || event.metaKey || event.altKey;
    if (!actions[event.key] || modified || node.offsetParent === null || belongsToControl(event)) return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key](event);
  };
  document.addEventListener("keydown", listener, true);
}
