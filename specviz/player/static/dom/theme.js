// @ts-check
// Light or dark. The first of these decides: this tab's choice, `?__theme=`, the switch as it was last left, the system.

import { recall, remember } from "./storage.js";

const STORE = "specviz-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const asked = new URLSearchParams(location.search).get("__theme")?.match(/^(light|dark)$/)?.[0] ?? null;

/**
 * The tab remembers its theme, since the page's address changes as it is used. It also remembers what the address
 * had `asked` for, since a Space's frame asks for that again at every reload, and only a new wish should count.
 * @type {{ theme: string, asked: string | null } | null}
 */
let chosen = null;

function apply() {
  const theme = chosen?.theme ?? recall("localStorage", STORE);
  document.body.classList.toggle("dark", theme ? theme === "dark" : system.matches);
}

/** @param {string} theme */
function choose(theme) {
  chosen = { theme, asked: asked ?? chosen?.asked ?? null };
  remember("sessionStorage", STORE, chosen);
}

export function followTheme() {
  chosen = recall("sessionStorage", STORE);
  if (asked && asked !== chosen?.asked) choose(asked);
  system.addEventListener("change", apply);
  apply();
}

export function switchTheme() {
  const theme = document.body.classList.contains("dark") ? "light" : "dark";
  choose(theme);
  remember("localStorage", STORE, theme);
  apply();
}
