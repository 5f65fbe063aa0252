// The tabs and the menus. A "redraw" event tells panels that they may have come into sight.

import { ref, root } from "./elements.js";
import { notify } from "./notice.js";

const redraw = () => root().dispatchEvent(new Event("redraw"));
const tabs = () => [...ref("tabs").children].filter((tab) => !tab.matches(".absent"));

function unfoldTabs() {
  for (const tab of tabs()) tab.hidden = false;
  ref("moreTabs").hidden = true;
}

export const onRedraw = (listener) => root().addEventListener("redraw", listener);

export const currentView = () => root().dataset.view;

/** A view that only the lesson shows has no tab, and stands `under` another's. */
export function showView(name, under = name) {
  root().dataset.view = name;
  for (const section of root().querySelectorAll("[data-in]")) {
    section.hidden = !section.dataset.in.split(" ").includes(name);
  }
  if (tabs().some((tab) => tab.hidden && tab.dataset.tab === under)) unfoldTabs();
  for (const tab of tabs()) {
    tab.setAttribute("aria-selected", tab.dataset.tab === under);
    tab.tabIndex = tab.dataset.tab === under ? 0 : -1;
  }
  redraw();
}

/** `abilities` names what this page can do. A part whose `data-needs` is not among them is left out. */
export function setUpViews(abilities) {
  for (const node of root().querySelectorAll("[data-needs]")) {
    node.classList.toggle("absent", !abilities.includes(node.dataset.needs));
  }
  for (const tab of tabs()) tab.addEventListener("click", () => showView(tab.dataset.tab));
  ref("moreTabs").addEventListener("click", () => {
    const first = tabs().find((tab) => tab.hidden);
    unfoldTabs();
    first.focus();
  });
  ref("tabs").addEventListener("keydown", (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!move || event.shiftKey) return;
    event.preventDefault();
    const next = tabs().at((tabs().indexOf(event.target) + move) % tabs().length);
    next.click();
    next.focus();
  });

  new MutationObserver(redraw).observe(document.body, { attributeFilter: ["class"] });

  document.addEventListener("click", ({ target }) => closeMenus(target));
  document.addEventListener("keydown", ({ key }) => key === "Escape" && closeMenus());
  ref("noticeClose").addEventListener("click", () => notify());
  showView("watch");
}

/** A menu that closes with the focus inside hands it to its own button. */
export function closeMenus(unlessHolding = null) {
  for (const menu of root().querySelectorAll(".menu[open]")) {
    if (menu.contains(unlessHolding)) continue;
    if (menu.contains(document.activeElement)) menu.querySelector("summary").focus({ preventScroll: true });
    menu.open = false;
  }
}
