// The form. Its controls are the only store of what the next run will be.

import { el, ref } from "../dom/elements.js";
import { notify, onFailure, retract } from "../dom/notice.js";
import { modelName, shorten, whole } from "../model/format.js";
import { Observable } from "../model/observable.js";
import { requestFrom } from "../model/request.js";
import { drafter, modelCaveat, samplingName } from "../model/words.js";
import { FIELDS, inFormWords, usual } from "./fields.js";
import { KINDS } from "./kinds.js";

const CONFIRMS_COMPOSITION = 229; // Safari's only sign that an Enter confirms Japanese or Chinese input

const LONGEST_WRAPPED = 50_000; // characters

/** Breaking a huge prompt into lines would freeze the page, so before one arrives the box stops wrapping. */
const makeRoomFor = (size) => ref("prompt").classList.toggle("unwrapped", size > LONGEST_WRAPPED);

/** Only a server has the limits on traces and on runs at once. */
function statedLimits(limits) {
  const { max_trace_mb: megabytes, max_trace_nesting: nesting, max_running: running } = limits;
  return [
    `This page takes up to ${whole(limits.max_prompt_tokens)} prompt tokens, and writes up to ${whole(limits.max_new_tokens)}.`,
    megabytes && `It opens traces of up to ${megabytes} MB, nested no deeper than ${nesting}.`,
    running && `Past ${running} runs at once, visitors queue.`,
  ]
    .filter(Boolean)
    .join(" ");
}

/** Besides "change", it dispatches "generate" and "retune" (Tree was changed). */
export class Form extends Observable {
  #drafters;
  #engine;
  #length;
  #refusal = null; // the notice about the setting at fault
  #controls = {};
  #model = null; // as of the last change, to tell what a new choice replaces

  constructor({ drafters, engine, length }) {
    super();
    [this.#drafters, this.#engine, this.#length] = [drafters, engine, length];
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

  /** The request, for running. The engine judges the values; only what cannot be sent is refused here. */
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
    makeRoomFor(prompt.length);
    ref("prompt").value = prompt;
    const given = { ...settings, model };
    for (const { name } of FIELDS) {
      const field = this.#field(name);
      const { accepts, wants } = KINDS[field.kind];
      const value = given[name] ?? null;
      const isUsual = value === null || String(value) === String(field.standard);
      if (!field.isOffered && field.kind !== "choice" && !isUsual) {
        changes.push(`This page has no “${field.label}” setting, so that is left out.`);
        this.#set(name, usual(field));
        continue;
      }
      const fits = value === null || accepts(value, field);
      this.#set(name, fits ? (value ?? usual(field)) : usual(field));
      if (fits) continue;
      changes.push(`${field.label} “${shorten(String(value), 40)}” is not ${wants(field)}, so the default is used.`);
      if (name === "model") given.drafter = null;
    }
    if (given.tree === true && !this.#treeFits) changes.push("Tree is off: it needs Auto and the coupled rule.");
    if (!this.#treeFits) this.#set("tree", null); // a request that could have no tree has not chosen against one
    this.#unmark();
    this.#reconcile();
    return changes;
  }

  setLength(length) {
    this.#length.set(length);
  }

  /** A field, with what only this host knows of it. */
  #field(name) {
    const { models, limits, settings } = this.#engine.offer;
    const field = FIELDS.find((each) => each.name === name);
    const isOffered = name === "model" ? !settings || models.length > 1 : (settings?.includes(name) ?? true);
    const here = {
      draft_length: () => ({ length: this.#length }),
      model: () => ({ options: models, nameOf: modelName }),
      drafter: () => ({ options: this.#engine.about(this.#get("model"))?.drafters ?? Object.keys(this.#drafters) }),
      rule: () => ({ options: isOffered ? field.options : [field.standard] }),
      max_new_tokens: () => ({ max: limits.max_new_tokens, blank: Math.min(field.standard, limits.max_new_tokens) }),
    };
    return { ...field, isOffered, ...here[name]?.() };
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
      if (node && this.#field(name).isOffered) ref("fields").append(node);
      if (name === "drafter") ref("fields").append(el("p", { class: "hint span-4", "data-ref": "drafterHint" }));
    }
    ref("fields").append(el("p", { class: "hint span-4" }, statedLimits(this.#engine.offer.limits)));
  }

  #listen() {
    const [form, announce] = [ref("form"), (name) => this.dispatchEvent(new Event(name))];
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      announce("generate");
    });
    ref("prompt").addEventListener("beforeinput", ({ target, data }) =>
      makeRoomFor(target.textLength + (data?.length ?? 0)),
    );
    ref("prompt").addEventListener("input", ({ target }) => makeRoomFor(target.textLength));
    ref("prompt").addEventListener("keydown", (event) => {
      const isComposing = event.isComposing || event.keyCode === CONFIRMS_COMPOSITION;
      if (event.key !== "Enter" || event.shiftKey || isComposing || matchMedia("(hover: none)").matches) return;
      event.preventDefault();
      announce("generate");
    });
    form.addEventListener("input", ({ target }) => {
      this.#unmark();
      this.#reconcile(target.name);
      this.changed();
    });
    this.#length.onChange(() => {
      this.#unmark();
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
      if (this.#get("rule") !== "coupled") notify("A tree needs the coupled rule, so the form now has that rule.");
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

  /** A refused setting stays marked until the form is changed. A model that has only finished loading changes nothing. */
  #unmark() {
    for (const { input } of Object.values(this.#controls)) input?.removeAttribute("aria-invalid");
    ref("settingsMenu").classList.remove("at-fault");
  }

  #describe(model, settings) {
    const caveat = model && modelCaveat(model) && `${modelName(model)} is ${modelCaveat(model)}.`;
    const untrained = this.#engine.about(model)?.drafters.every((name) => !drafter(name).trained);
    const advice = untrained && "This model has no heads: `specviz train` makes some.";
    const bytes = this.#engine.download(model);
    const size = bytes < 1e9 ? `${Math.ceil(bytes / 1e6)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
    const download = bytes ? `${modelName(model)} is a ${size} download, which the first run starts.` : "";
    Object.assign(ref("download"), { textContent: download, hidden: !download });
    const hints = [download, caveat, drafter(settings.drafter).explanation, advice];
    ref("drafterHint").textContent = hints.filter(Boolean).join(" ");
    const parts = [model && modelName(model), settings.drafter, this.#controls.tree.input.checked && "tree"];
    ref("settingsSummary").textContent = [...parts, samplingName(settings)].filter(Boolean).join(" · ");
  }
}
