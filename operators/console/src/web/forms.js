// The forms of a workflow's steps and trigger. A command's fields come from its own typed parameters.

import { div, h } from "./common.js";

/**
 * @typedef {object} Argument
 * @property {string | null} name Null for the inputs.
 * @property {string | null} [help]
 * @property {string | null} [group]
 * @property {string | null} [form]
 * @property {string | null} [default]
 * @property {boolean} [flag]
 * @property {boolean} [list]
 * @property {boolean} [required]
 * @property {boolean} [needed] Whether it keeps its value when it is emptied, since other steps refer to that.
 * @property {boolean} [number]
 * @property {string[]} [choices]
 */
/** @typedef {{max_upload: number, programs: string[], commands: {name: string, about: string, arguments: Argument[]}[]}} Settings */
/** @typedef {(keys: string[], value: unknown) => void} Change */

/** @param {string} label @param {HTMLElement} input @param {string | null} [help] */
export function field(label, input, help) {
  input.ariaLabel = label;
  return h(
    "label",
    { className: "field" },
    h("span", {}, label),
    input,
    h("small", { className: "why" }),
    help && h("small", {}, help),
  );
}

/** @param {string[]} values @param {string} chosen @param {(value: string) => unknown} onChange */
export function choice(values, chosen, onChange, blank = "none") {
  const select = h(
    "select",
    {},
    ...values.map((value) => h("option", { value, selected: value === chosen }, value || blank)),
  );
  select.onchange = () => onChange(select.value);
  return select;
}

/** @param {Argument} argument @param {(value: unknown) => void} set */
function control({ flag, list, number, needed, choices = [], form, default: usual }, set) {
  if (flag) {
    const box = h("input", { type: "checkbox" });
    box.onchange = () => set(box.checked || null);
    return box;
  }
  if (choices.length && !list) {
    return choice(["", ...choices], "", (chosen) => set(chosen || null), usual ? `${usual} (default)` : "default");
  }
  const shown = { placeholder: usual ?? form ?? "", spellcheck: false };
  const input = list ? h("textarea", shown) : h("input", shown);
  // A number is written as one only if that keeps its spelling.
  const typed = (/** @type {string} */ text) => (number && String(Number(text)) === text ? Number(text) : text);
  input.oninput = () => input.classList.add("typed");
  input.onblur = input.onchange = () => {
    if (!input.classList.contains("typed")) return;
    input.classList.remove("typed");
    const given = input.value
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean)
      .map(typed);
    if (needed && !given.length) input.value = input.defaultValue;
    else set(given.length ? (list ? given : given[0]) : null);
  };
  return input;
}

/** Tells whether a field within `root` has a text that is still being typed. @param {Element} root */
export const hasTyping = (root) => root.querySelector(".typed") !== null;

/** @param {Element} root @returns {[HTMLLabelElement, string, any][]} Each field, with its dotted keys and its control. */
const fieldsIn = (root) => [...root.querySelectorAll("label")].map((it) => [it, it.dataset.keys ?? "", it.children[1]]);

/** Gives the fields within `root` the values of `table`, but for one that is being typed. @param {Element} root @param {any} table */
export function showValues(root, table) {
  for (const [, keys, input] of fieldsIn(root).filter(([, , input]) => !input.classList.contains("typed"))) {
    const value = keys.split(".").reduce((inner, key) => inner?.[key], table);
    const text = [value ?? []].flat().join(input.type === "textarea" ? "\n" : ",");
    if (input.type === "checkbox") input.checked = value === true;
    else if (input.value !== text) input.value = text;
    input.defaultValue = text;
  }
}

/**
 * Shows each problem at its field or, if it is about a table, at the first field of that which has a value.
 * @param {Element} root @param {{keys: string[] | null, message: string}[]} problems @param {"wrong" | "doubtful"} kind
 */
export function mark(root, problems, kind) {
  const all = fieldsIn(root);
  const placeOf = (/** @type {string} */ wanted) =>
    all.find(([, keys]) => keys === wanted) ??
    all.find(([, keys, input]) => keys.startsWith(`${wanted}.`) && input.value);
  for (const own of all) {
    const [label, problem] = [own[0], problems.find(({ keys }) => keys && placeOf(keys.join(".")) === own)];
    for (const name of ["wrong", "doubtful"]) label.classList.toggle(name, Boolean(problem) && name === kind);
    label.querySelector(".why")?.replaceChildren(problem?.message ?? "");
    if (problem) label.closest("details")?.setAttribute("open", "");
  }
}

/** The fields for `all`, which lie `under` those keys. @param {Argument[]} all @param {string[]} under @param {Change} change */
function fields(all, under, change) {
  const one = (/** @type {Argument} */ argument) => {
    const keys = [...under, argument.name ?? "inputs"];
    const made = field(
      keys.at(-1) ?? "",
      control(argument, (value) => change(keys, value)),
      argument.help,
    );
    made.dataset.keys = keys.join(".");
    made.classList.toggle("path", /^(FILE|DIR|FOLDER|PATH|RASTER|STACK)|\//.test(argument.form ?? ""));
    return made;
  };
  return div("fields", ...all.map(one));
}

/** @param {string} title @param {boolean} open @param {...HTMLElement} parts */
const group = (title, open, ...parts) => h("details", { open }, h("summary", {}, title), ...parts);

/** @type {Argument[]} */
const OF_PROGRAMS = [
  { name: "program", list: true, form: "PATH", help: "It and its arguments, one a line, with {input} and {output}" },
  { name: "stage", choices: ["GTiff", "ENVI"], help: "Copy the inputs in this format" },
  {
    name: "output-type",
    choices: ["Byte", "Int16", "UInt16", "UInt32", "Float32", "Float64", "CFloat32"],
    help: "For tiles, or a raw result",
  },
  { name: "fill", number: true, help: "What it sees in place of no data" },
  { name: "timeout", number: true, default: "3600", help: "Seconds for one attempt" },
  { name: "retries", number: true, default: "0", help: "More attempts" },
];

/** @type {Argument[]} */
const ORDER = [
  { name: "after", list: true, help: "The steps that come first, one a line" },
  { name: "when", form: "pairs.mean_coherence > 0.3", help: "A condition on an earlier step's summary" },
];

/** @type {Argument[]} */
const EACH = [
  { name: "file", form: "scenes/*.tif", help: "Run for each such file" },
  { name: "pair", form: "STACK", help: "Run for each pair of this stack" },
  { name: "tile", number: true, form: "PIXELS", help: "Run a program for each tile" },
  { name: "halo", number: true, form: "PIXELS", help: "With this margin" },
];

/** @param {any} step @param {Settings} settings @param {Change} change */
export function stepForm(step, settings, change) {
  const { about, arguments: all = [] } = settings.commands.find(({ name }) => name === step.command) ?? {};
  const helpOf = (/** @type {string | null} */ name) =>
    all.flatMap((it) => (it.name === name ? [it.help] : [])).join(". Then, on the next line: ");
  const options = all.filter(({ name }) => name && name !== "output").map((it) => ({ ...it, number: true }));
  const section = (/** @type {string} */ title) => {
    const own = options.filter((it) => (it.group ?? "Options") === title);
    return group(
      title,
      own.some(({ name, required }) => required || step.options?.[name ?? ""] !== undefined),
      fields(own, ["options"], change),
    );
  };
  const basics = [
    { name: "name", needed: true },
    { name: "inputs", list: true, form: "PATH", help: helpOf(null) },
    { name: "output", needed: true, form: "PATH", help: helpOf("output") },
  ];
  return div(
    "",
    about && h("p", { className: "soft" }, about),
    fields(basics, [], change),
    step.program !== undefined && fields(OF_PROGRAMS, [], change),
    ...[...new Set(options.map((it) => it.group ?? "Options"))].map(section),
    group(
      "Order and repetition",
      Boolean(step.when || step["for-each"]),
      fields(ORDER, [], change),
      fields(EACH, ["for-each"], change),
    ),
  );
}

/** @param {Change} change */
export function triggerForm(change) {
  const all = [
    { name: "files", form: "FOLDER", help: "Run when this folder changes" },
    { name: "cron", form: "30 2 * * *", help: "Run at these times" },
    {
      name: "time-zone",
      form: "ZONE",
      help: `That of those times, such as ${Intl.DateTimeFormat().resolvedOptions().timeZone}`,
    },
  ];
  return fields(all, ["trigger"], change);
}
