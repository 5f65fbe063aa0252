// Walks through the cards, driving the page to each one's moment. It needs no model.

import { ref, root } from "../dom.js";
import { notify, reporting } from "../notice.js";
import { currentView, showView } from "../views.js";
import { CARDS } from "./cards.js";

export function setUpLesson(page) {
  const { recording, session, player, inspector } = page;
  let [isOpen, current] = [false, 0];

  function load(card) {
    if (card.experiment) return page[card.experiment].showRecording();
    return card.results ? Promise.all(card.results.map(recording)) : recording(card.recording);
  }

  const show = reporting(async (index) => {
    current = index;
    const card = CARDS[index];
    const data = await load(card);
    if (!isOpen || current !== index) return;
    const { text, view = "watch", picture, round, beats, token } = card.scene(data);
    ref("lessonCount").textContent = `${index + 1} of ${CARDS.length}`;
    ref("lessonTitle").textContent = card.title;
    ref("lessonText").textContent = text;
    ref("lessonPrevious").disabled = index === 0;
    ref("lessonNext").textContent = index + 1 < CARDS.length ? "Next" : "Finish";

    if (card.recording) session.show(data, { quiet: true });
    else player.pause();
    ref("picture").replaceChildren(...(picture ?? []));
    showView(picture ? "picture" : view, view);
    if (beats) {
      const [from, to] = beats.map((phase) => 3 * round + 1 + phase);
      player.seek(from);
      if (to > from) player.play({ until: to });
    }
    if (token !== undefined) inspector.select(round, token);
  });

  /** Closing keeps the place. */
  function setOpen(open) {
    isOpen = open;
    if (open) notify();
    ref("lesson").hidden = !open;
    ref("lessonToggle").setAttribute("aria-pressed", open);
    root().classList.toggle("in-lesson", open);
    if (open) show(current);
    else if (currentView() === "picture") showView("inside");
  }

  for (const kind of ["prompt", "run"]) page.keeper?.addEventListener(kind, () => isOpen && setOpen(false));
  const move = (by) => CARDS[current + by] && show(current + by);
  ref("lessonToggle").addEventListener("click", () => setOpen(!isOpen));
  ref("lessonPrevious").addEventListener("click", () => move(-1));
  ref("lessonNext").addEventListener("click", () => {
    if (move(1)) return;
    setOpen(false);
    current = 0;
  });
  // A presenter's clicker sends these two keys.
  document.addEventListener("keydown", (event) => {
    const by = { PageUp: -1, PageDown: 1 }[event.key];
    if (!by || !isOpen) return;
    event.preventDefault();
    move(by);
  });
  return { open: () => setOpen(true) };
}
