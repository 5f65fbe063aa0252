// The form. Its controls are the only store of what the next run will be.

import { el, Observable, ref } from "../dom.js";
import { modelName, shorten, whole } from "../format.js";
import { notify, onFailure, retract } from "../notice.js";
import { drafter, modelCaveat, samplingName } from "../words.js";
import { FIELDS, inFormWords, requestFrom, usual } from "./fields.js";
import { KINDS } from "./kinds.js";

/** Besides "change", it dispatches "generate" and "retune" (Tree was changed). */
export class Form extends Observable {
  #config;
  #engine;
  #slider;
  #refusal = null; // the notice about the setting at fault
  #controls = {};
  #model = null; // as of the last change, to tell what a new choice replaces

  constructor({ config, engine, slider }) {
    super();
    [this.#config, this.#engine, this.#slider] = [config, engine, slider];
    for (const field of FIELDS) this.#controls[field.name] = KINDS[field.kind].control(this.#field(field.name));
    this.#layOut();
    this.#listen();
  }

  get request() {
    const values = Object.entries(this.#controls).map(([name, control]) => [name, control.get()]);
    const tree = this.#treeFits ? this.#get("tree") : null;
    return requestFrom(ref("prompt").value, { ...Object.fromEntries(values), tree });
  }

  /** Whether there would be a tree, were the length Auto. */
  get treeIsResting() {
    return this.#wantsTree && this.#get("rule") === "coupled" && !this.#treeFits;
  }

  /** The request, for running. The server judges the values; only what cannot be sent is refused here. */
  checked() {
    const unreadable = FIELDS.find(({ name }) => this.#controls[name].input?.validity.badInput);
    if (!unreadable) return this.request;
    throw Object.assign(new Error(`${unreadable.label} must be a number; retype it, or clear it.`), {
      setting: unreadable.name,
    });
  }

  /** Take over a whole request. Return a sentence for each value that the form cannot hold, and so left out. */
  fill({ model, prompt, settings }) {
    const changes = [];
    ref("prompt").value = prompt;
    const given = { ...settings, model };
    for (const { name } of FIELDS) {
      const field = this.#field(name);
      const { accepts, wants } = KINDS[field.kind];
      const value = given[name] ?? null;
      const fits = value === null || accepts(value, field);
      this.#set(name, fits ? (value ?? usual(field)) : usual(field));
      if (fits) continue;
      changes.push(`${field.label} “${shorten(String(value), 40)}” is not ${wants(field)}, so the default is used.`);
      if (name === "model") given.drafter = null;
    }
    if (given.tree === true && !this.#treeFits) changes.push("Tree is off: it needs Auto and the coupled rule.");
    if (!this.#treeFits) this.#set("tree", null); // a request that could have no tree has not chosen against one
    this.#reconcile();
    return changes;
  }

  setLength(length) {
    this.#set("draft_length", length);
    this.#reconcile();
    this.changed();
  }

  /** A field, with what only this host knows of it. */
  #field(name) {
    const { models, limits, drafters } = this.#config;
    const field = FIELDS.find((each) => each.name === name);
    const here = {
      draft_length: () => ({ slider: this.#slider }),
      model: () => ({ options: models, nameOf: modelName }),
      drafter: () => ({ options: this.#engine.about(this.#get("model"))?.drafters ?? Object.keys(drafters) }),
      max_new_tokens: () => ({ max: limits.max_new_tokens, blank: Math.min(field.standard, limits.max_new_tokens) }),
    };
    return { ...field, ...here[name]?.() };
  }

  #get(name) {
    return this.#controls[name].get();
  }

  #set(name, value) {
    this.#controls[name].set(value, this.#field(name));
  }

  get #treeFits() {
    return this.#get("draft_length") === "auto" && this.#get("rule") === "coupled";
  }

  get #wantsTree() {
    return this.#get("tree") ?? Boolean(this.#engine.about(this.#get("model"))?.tree);
  }

  #layOut() {
    for (const { name, span = 1 } of FIELDS) {
      const { node } = this.#controls[name];
      node?.classList.add(`span-${span}`);
      if (node) ref("fields").append(node);
      if (name === "drafter") ref("fields").append(el("p", { class: "hint span-4", "data-ref": "drafterHint" }));
    }
    const { limits } = this.#config;
    const stated =
      `This page takes up to ${whole(limits.max_prompt_tokens)} prompt tokens, writes up to ` +
      `${whole(limits.max_new_tokens)}, and opens traces of up to ${limits.max_trace_mb} MB, nested no ` +
      `deeper than ${limits.max_trace_nesting}. Past ${limits.max_running} runs at once, visitors queue.`;
    ref("fields").append(el("p", { class: "hint span-4" }, stated));
  }

  #listen() {
    const [form, announce] = [ref("form"), (name) => this.dispatchEvent(new Event(name))];
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      announce("generate");
    });
    ref("prompt").addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(hover: none)").matches) return;
      event.preventDefault();
      announce("generate");
    });
    form.addEventListener("input", ({ target }) => {
      this.#reconcile(target.name);
      this.changed();
    });
    this.#slider.onChange(() => {
      this.#reconcile();
      this.changed();
    });
    this.#controls.tree.input.addEventListener("change", () => announce("retune"));
    this.#engine.watch(
      () => [
        this.#get("model"),
        this.#engine.about(this.#get("model"))?.drafters.join(),
        this.#engine.download(this.#get("model")),
        this.#wantsTree,
      ],
      () => {
        this.#reconcile();
        this.changed();
      },
    );
    onFailure((error) => {
      error.message = inFormWords(error.message, error.setting);
      if (!this.#controls[error.setting]?.input) return;
      this.#controls[error.setting].input.setAttribute("aria-invalid", true);
      ref("settingsMenu").classList.add("at-fault");
      this.#refusal = error;
    });
  }

  /** Keep the fields from contradicting the one just touched, or what the engine has, and refresh the labels. */
  #reconcile(touched) {
    if (touched === "tree" && this.#get("tree")) {
      this.#set("draft_length", "auto");
      this.#set("rule", "coupled");
    }
    if (touched && touched === this.#refusal?.setting) retract(this.#refusal.message);
    this.#controls.tree.show(this.#treeFits && this.#wantsTree);
    // A drafter that was only the old model's default is no choice, so the new model gets its own.
    if (touched === "model" && this.#get("drafter") === this.#engine.about(this.#model)?.drafters[0]) {
      this.#set("drafter", null);
    }
    const wanted = this.#get("drafter");
    const { model, settings } = this.#engine.resolve(this.request);
    if (wanted && wanted !== settings.drafter) {
      notify(`${modelName(model)} has no “${wanted}” drafter, so the form has “${settings.drafter}”.`);
    }
    this.#model = model;
    this.#set("model", model);
    this.#set("drafter", settings.drafter);
    this.#describe(model, settings);
  }

  #describe(model, settings) {
    for (const { input } of Object.values(this.#controls)) input?.removeAttribute("aria-invalid");
    ref("settingsMenu").classList.remove("at-fault");
    const caveat = model && modelCaveat(model) && `${modelName(model)} is ${modelCaveat(model)}.`;
    const untrained = this.#engine.about(model)?.drafters.every((name) => !drafter(name).trained);
    const advice = untrained && "This model has no heads: `specviz train` makes some.";
    const bytes = this.#engine.download(model);
    const download = bytes
      ? `${modelName(model)} is a ${(bytes / 1e9).toFixed(1)} GB download, which the first run starts.`
      : "";
    Object.assign(ref("download"), { textContent: download, hidden: !download });
    const hints = [download, caveat, drafter(settings.drafter).explanation, advice];
    ref("drafterHint").textContent = hints.filter(Boolean).join(" ");
    const parts = [model && modelName(model), settings.drafter, this.#controls.tree.input.checked && "tree"];
    ref("settingsSummary").textContent = [...parts, samplingName(settings)].filter(Boolean).join(" · ");
  }
}
