// Walks through the cards, driving the page to each one's moment. It needs no model.

import { ref, root } from "../dom/elements.js";
import { notify, reporting } from "../dom/notice.js";
import { currentView, showView } from "../dom/views.js";
import { requestOf } from "../model/request.js";
import { linkedCard, linkTo, showInAddress } from "./address.js";
import { CARDS } from "./cards.js";
import { setUpGame } from "./game.js";

/** Return a function that puts back the run, the form and the view as they are now. */
function setAside({ session }) {
  const [putBack, view] = [session.setAside(), currentView()];
  return () => {
    putBack();
    showView(view);
  };
}

async function copyLink(event) {
  event.preventDefault();
  const link = event.currentTarget;
  try {
    await navigator.clipboard.writeText(link.href);
    link.textContent = "Link copied";
  } catch {
    notify(`Copy this link: ${link.href}`);
  }
}

export function setUpLesson(page) {
  const { recording, session, player, inside } = page;
  const showGame = setUpGame();
  let [isOpen, current] = [false, 0];
  let putBack = null; // what the visitor had before the lesson
  let quoted = null; // the rounds whose figures the card quotes

  function load(card) {
    if (card.experiment) return page[card.experiment].showRecording();
    return card.results ? Promise.all(card.results.map(recording)) : recording(card.recording);
  }

  /** The form follows the card, so that the panel compares its result with the request that made it. */
  function lendRequest(result) {
    const request = requestOf(result);
    request.settings.draft_length = session.length.value;
    session.propose(request, { own: false });
  }

  const show = reporting(async (index) => {
    current = index;
    const card = CARDS[index];
    const data = await load(card);
    if (!isOpen || current !== index) return;
    const { title = card.title, text, view = "watch", picture, round, beats, token, finished } = card.scene(data);
    ref("lessonCount").textContent = `${index + 1} of ${CARDS.length}`;
    ref("lessonTitle").textContent = title;
    ref("lessonText").textContent = text;
    ref("lessonPrevious").disabled = index === 0;
    ref("lessonNext").textContent = index + 1 < CARDS.length ? "Next" : "Finish";
    Object.assign(ref("lessonLink"), { href: linkTo(card), textContent: "Copy link" });
    showInAddress(card);

    quoted = beats || finished || view === "race" ? data.rounds : null;
    inside.inspector.close();
    if (card.recording) session.show(data, { quiet: true });
    else player.pause();
    if (card.experiment && page.form) lendRequest(data);
    if (view === "game") showGame(data);
    ref("picture").replaceChildren(...(picture ?? []));
    showView(picture ? "picture" : view, view === "game" ? "watch" : view);
    if (finished) player.seek(Number.POSITIVE_INFINITY);
    if (beats) {
      const [from, to] = beats.map((phase) => 3 * round + 1 + phase);
      player.seek(from);
      if (to > from) player.play({ until: to });
    }
    if (token !== undefined) inside.inspector.select(round, token);
  });

  // The slider works on the lesson's runs too, and then the card's figures are no longer those on the stage.
  player.onChange(({ target: { run } }) => {
    ref("lessonStale").hidden = !quoted || quoted.every((round, index) => round === run.rounds[index]);
  });

  function setOpen(open) {
    isOpen = open;
    ref("lesson").hidden = !open;
    ref("lessonToggle").setAttribute("aria-pressed", open);
    root().classList.toggle("in-lesson", open);
    if (!open) showInAddress(null);
  }

  function open(index = current) {
    if (!isOpen) putBack = setAside(page);
    notify();
    setOpen(true);
    show(index);
  }

  /** Closing keeps the place. */
  function close() {
    setOpen(false);
    putBack();
  }

  function followLink() {
    const index = linkedCard();
    if (index === null) return;
    open(Math.max(index, 0));
    if (index < 0) notify("The lesson has no such card, so it starts at the first.");
  }

  // Something that the visitor brings back is what they want to see, so nothing else is put back over it.
  for (const kind of ["prompt", "run"]) {
    page.keeper.addEventListener(kind, () => {
      setOpen(false);
      if (["picture", "game"].includes(currentView())) showView("watch");
    });
  }

  /** To move past the last card is to finish. */
  function move(by) {
    if (CARDS[current + by]) show(current + by);
    else if (by > 0) {
      close();
      current = 0;
    }
  }

  ref("lessonToggle").addEventListener("click", () => (isOpen ? close() : open()));
  ref("lessonLink").addEventListener("click", copyLink);
  ref("lessonAgain").addEventListener("click", () => show(current));
  ref("lessonPrevious").addEventListener("click", () => move(-1));
  ref("lessonNext").addEventListener("click", () => move(1));
  // A presenter's clicker sends these two keys.
  document.addEventListener("keydown", (event) => {
    const by = { PageUp: -1, PageDown: 1 }[event.key];
    if (!by || !isOpen) return;
    event.preventDefault();
    move(by);
  });
  addEventListener("hashchange", followLink);
  followLink();
}
