// The recorded examples. Each has a link, and is fetched only when it is chosen.

import { el, ref } from "../dom/elements.js";
import { reporting } from "../dom/notice.js";
import { linkExample } from "../form/link.js";
import { shorten } from "../model/format.js";

const TITLE_CHARACTERS = 28; // a teacher's example is named by its prompt
const NUM_UNFOLDED = 4; // beside a prompt box; an export has none, and shows them all

/** `examples` is a list of {name, title}, and perhaps what each `teaches`. `play` puts a trace on the stage. */
export function setUpExamples({ player, recording, form }, examples, play) {
  let latest = null;
  const choose = reporting(async (name) => {
    latest = name;
    const { run } = player;
    const trace = await recording(name);
    if (latest !== name || player.run.id !== run.id) return; // the visitor has moved on meanwhile
    play(trace, { example: name });
    linkExample(name);
  });
  const buttons = examples.map(({ name, title, teaches }, index) => {
    const hidden = Boolean(form) && index >= NUM_UNFOLDED;
    return el(
      "button",
      { type: "button", dir: "auto", "data-example": name, title: teaches, hidden, onclick: () => choose(name) },
      shorten(title, TITLE_CHARACTERS),
    );
  });
  const more = ref("moreExamples");
  const unfold = () => {
    for (const button of buttons) button.hidden = false;
    more.hidden = true;
  };
  more.before(...buttons);
  more.hidden = !buttons.some((button) => button.hidden);
  more.addEventListener("click", () => {
    unfold();
    buttons[NUM_UNFOLDED].focus();
  });

  // An example's point takes the place of the page's pitch, which is the point of the opening.
  const pitch = ref("pitch").textContent;
  player.watch(
    ({ run }) => [run.example],
    ({ run }) => {
      ref("pitch").textContent = examples.find(({ name }) => name === run.example)?.teaches ?? pitch;
      for (const button of buttons) button.ariaPressed = button.dataset.example === run.example;
      if (buttons.some((button) => button.hidden && button.dataset.example === run.example)) unfold();
      if (!run.example) linkExample(null);
    },
  );
}
