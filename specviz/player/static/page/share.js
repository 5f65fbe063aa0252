// Taking things away: links, trace files and offline pages.

import { el, ref } from "../dom/elements.js";
import { notify, reporting, retract } from "../dom/notice.js";
import { closeMenus } from "../dom/views.js";
import { linkExample, linkTo } from "../form/link.js";
import { withTable } from "../session/repeating.js";

const MAX_LINK_LENGTH = 7000; // proxies refuse longer addresses
const TABULATING = "Drafting from every position of this text, so that the exported slider works. That takes a moment.";

function download(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function setUpSharing({ converter, engine, player, form, session }, onOpen) {
  function requireRun() {
    if (!player.run.started) throw new Error("This prompt has not run yet; generate first.");
  }

  /** The run as a file, with a draft table if it can have one, and otherwise a `remark` on why it has none. */
  async function exportable() {
    requireRun();
    if (!player.run.trace.draft_table) notify(TABULATING);
    try {
      const { trace, obstacle } = await withTable(player.run, engine);
      const remark = obstacle ? `The export has no working slider, because ${obstacle}.` : "";
      return { file: new Blob([JSON.stringify(trace)]), remark };
    } finally {
      retract(TABULATING);
    }
  }

  /** The address itself is the link to a card, or to an example that the form still holds. */
  function link() {
    const isExample = player.run.example && (!form || session.formMatchesRun);
    if (location.hash.startsWith("#card=")) return [location.href, "It opens this card."];
    if (isExample) linkExample(player.run.example, player.run.trace.settings.draft_length);
    if (isExample || !form) return [location.href, "It opens this example."];

    const request = form.checked();
    // A sampled text repeats only with the seed that was drawn for it.
    if (session.formMatchesRun && request.settings.temperature) request.settings.seed = player.run.trace.settings.seed;
    const address = linkTo(request);
    if (address.length > MAX_LINK_LENGTH) throw new Error("The prompt is too long for a link; save the trace instead.");
    history.replaceState(null, "", address);
    return [address, "It carries the prompt and the settings."];
  }

  const actions = {
    async copyLink() {
      const [address, meaning] = link();
      try {
        await navigator.clipboard.writeText(address);
        notify(`Link copied. ${meaning}`);
      } catch {
        notify(`Copy this link: ${address}`);
      }
    },
    saveTrace() {
      requireRun();
      download("specviz-trace.json", "application/json", JSON.stringify(player.run.toTrace()));
    },
    async exportRun() {
      const { file, remark } = await exportable();
      download("specviz-run.html", "text/html", await converter.convert({ to: "page" }, file));
      if (remark) notify(remark);
    },
    async exportCompact() {
      const name = "specviz-compact.html";
      const { file, remark } = await exportable();
      const { page, iframe } = await converter.convert({ to: "compact", name }, file);
      download(name, "text/html", page);
      notify(`${remark} Show it in a post with: ${iframe}`.trim());
    },
    async exportLesson() {
      download("specviz-lesson.html", "text/html", await converter.convert({ to: "lesson" }));
    },
    openTrace: () => ref("traceFile").click(),
  };
  for (const [name, action] of Object.entries(actions)) {
    ref(name).addEventListener("click", () => {
      closeMenus();
      reporting(action)();
    });
  }

  async function open({ target }) {
    const [file] = target.files;
    target.value = ""; // so that the same file can be chosen again
    if (!file) return;
    const limit = converter.maxMegabytes;
    if (file.size > limit * 1e6) {
      throw new Error(`This page opens traces of up to ${limit} MB; use \`specviz export\` instead.`);
    }
    onOpen(await converter.convert({ to: "trace" }, file));
  }
  ref("traceFile").addEventListener("change", reporting(open));
}
