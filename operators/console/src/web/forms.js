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
 * @property {boolean} [number]
 * @property {string[]} [choices]
 */
/** @typedef {{max_upload: number, programs: string[], commands: {name: string, arguments: Argument[]}[]}} Settings */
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

/** @param {Argument} argument @param {any} value @param {(value: unknown) => void} set */
function control({ flag, list, number, choices = [], form, default: usual }, value, set) {
  if (flag) {
    const box = h("input", { type: "checkbox", checked: value === true });
    box.onchange = () => set(box.checked || null);
    return box;
  }
  if (choices.length && !list) {
    return choice(
      ["", ...choices],
      String(value ?? ""),
      (chosen) => set(chosen || null),
      usual ? `${usual} (default)` : "default",
    );
  }
  const lines = [value ?? []].flat().map(String);
  const shown = { value: lines.join("\n"), placeholder: usual ?? form ?? "", spellcheck: false };
  const input = list ? h("textarea", { ...shown, rows: Math.max(1, lines.length) }) : h("input", shown);
  // A number is written as one only if that keeps its spelling.
  const typed = (/** @type {string} */ text) => (number && String(Number(text)) === text ? Number(text) : text);
  input.onchange = () => {
    const given = input.value
      .split("\n")
      .filter((line) => line.trim())
      .map(typed);
    set(given.length ? (list ? given : given[0]) : null);
  };
  return input;
}

/** The fields for `all`, which lie `under` those keys of `table`. @param {Argument[]} all @param {string[]} under @param {any} table @param {Change} change */
function fields(all, under, table, change) {
  const one = (/** @type {Argument} */ argument) => {
    const keys = [...under, argument.name ?? "inputs"];
    const value = keys.reduce((inner, key) => inner?.[key], table);
    const made = field(
      keys.at(-1) ?? "",
      control(argument, value, (value) => change(keys, value)),
      argument.help,
    );
    made.dataset.keys = keys.join(".");
    return made;
  };
  return div("fields", ...all.map(one));
}

/** @param {string} title @param {boolean} open @param {...HTMLElement} parts */
const group = (title, open, ...parts) => h("details", { open }, h("summary", {}, title), ...parts);

/** @type {Argument[]} */
const OF_PROGRAMS = [
  { name: "program", list: true, help: "It and its arguments, one a line, with {input} and {output}" },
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
  const all = settings.commands.find(({ name }) => name === step.command)?.arguments ?? [];
  const helpOf = (/** @type {string | null} */ name) => all.find((it) => it.name === name)?.help;
  const options = all.filter(({ name }) => name && name !== "output").map((it) => ({ ...it, number: true }));
  const section = (/** @type {string} */ title) => {
    const own = options.filter((it) => (it.group ?? "Options") === title);
    return group(
      title,
      own.some(({ name }) => step.options?.[name ?? ""] !== undefined),
      fields(own, ["options"], step, change),
    );
  };
  const basics = [
    { name: "name" },
    { name: "inputs", list: true, help: helpOf(null) },
    { name: "output", help: helpOf("output") },
  ];
  return div(
    "",
    fields(basics, [], step, change),
    step.program !== undefined && fields(OF_PROGRAMS, [], step, change),
    ...[...new Set(options.map((it) => it.group ?? "Options"))].map(section),
    group(
      "Order and repetition",
      Boolean(step.when || step["for-each"]),
      fields(ORDER, [], step, change),
      fields(EACH, ["for-each"], step, change),
    ),
  );
}

/** @param {any} workflow @param {Change} change */
export function triggerForm(workflow, change) {
  const all = [
    { name: "files", form: "FOLDER", help: "Run when this folder changes" },
    { name: "cron", form: "30 2 * * *", help: "Run at these times" },
    {
      name: "time-zone",
      form: "ZONE",
      help: `That of those times, such as ${Intl.DateTimeFormat().resolvedOptions().timeZone}`,
    },
  ];
  return fields(all, ["trigger"], workflow, change);
}
