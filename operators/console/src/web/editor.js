// The editor of a workflow: a graph, a form for the chosen step, and the TOML.

import { attempt, button, card, div, empty, fill, follow, h, panel, request, trail, update } from "./common.js";
import { draftOf } from "./draft.js";
import { choice, hasTyping, mark, showValues, stepForm, triggerForm } from "./forms.js";
import { graph } from "./graph.js";
import { openText, source } from "./text.js";
import { start } from "./workflows.js";

/** The endings of the outputs that are files. @type {Record<string, string>} */
const ENDINGS = {
  segment: ".tif",
  merge: ".tif",
  paint: ".tif",
  phase: ".tif",
  "simulate scene": ".tif",
  features: ".csv",
  series: ".csv",
  export: ".nc",
};

/** The commands whose results can be each input of a command. @type {Record<string, string[][]>} */
const SOURCES = {
  merge: [["segment"]],
  features: [["segment", "merge"]],
  paint: [["segment", "merge"], ["features"]],
  ...Object.fromEntries(["fit", "series", "gnss", "export"].map((name) => [name, [["displacement", "invert"]]])),
  geocode: [["displacement", "invert", "fit"]],
};

/** The likely inputs of a new step, which are the last step's output unless its command says more. @param {string} kind @param {any[]} steps */
function inputsFor(kind, steps) {
  const latest = (/** @type {string[]} */ commands) => steps.findLast(({ command }) => commands.includes(command));
  const writers = SOURCES[kind]?.map(latest) ?? (kind.startsWith("simulate") ? [] : steps.slice(-1));
  const scene = ["merge", "features"].includes(kind) ? (latest(["segment"])?.inputs ?? []) : [];
  // Of a step with many outputs, it takes the folder.
  return [...writers.map((step) => step?.output), ...scene].flatMap(
    (path) => String(path ?? "").replace(/\/?[^/]*\{.*/, "") || [],
  );
}

/** The keys of a new step that follows `steps`. @param {string} kind @param {boolean} isProgram @param {any[]} steps */
function newStep(kind, isProgram, steps) {
  const base = kind.replace(/\W+/g, "-").replace(/^-/, "");
  const name = steps.some((other) => other.name === base) ? `${base}-${steps.length + 1}` : base;
  const last = steps.at(-1);
  const inputs = inputsFor(kind, steps);
  return {
    name,
    after: last && [last.name],
    ...(isProgram ? { program: [kind, "{input}", "{output}"] } : { command: kind }),
    inputs: inputs.length ? inputs : null,
    output: name + (ENDINGS[kind] ?? ""),
  };
}

/** @param {import("./common.js").Page} page */
export async function editor(page) {
  const path = page.query.get("path") ?? "";
  const file = await openText(path);
  const { element, area, number } = source(file.text, "TOML");
  const draft = draftOf(path, area, draw);
  const [picture, form, problems, plan, waiting] = [div(""), div("card"), div(""), div("card"), div("soft")];
  const trigger = triggerForm((keys, value) => attempt(() => draft.edit([{ keys, value }])));
  let [chosen, formKind, isScheduled] = [0, "", false];
  /** @returns {any[]} */
  const steps = () => (Array.isArray(draft.checked.document?.step) ? draft.checked.document.step : []);

  /** @param {number} step @param {string[]} keys @param {unknown} value */
  function change(step, keys, value) {
    const { inputs, "for-each": each } = steps()[step] ?? {};
    // Inputs without a placeholder would be the same for each file or pair, and hide its own.
    const takesOwn = /^for-each,(file|pair)$/.test(keys.join()) && value && !each && !String(inputs).includes("{");
    return draft.edit([{ step, keys, value }, ...(takesOwn ? [{ step, keys: ["inputs"], value: null }] : [])]);
  }

  /** Makes `edits`, which add or remove a step, and then shows the form of `next`. @param {import("./draft.js").Edit[]} edits @param {number} next */
  async function rearrange(edits, next) {
    const edited = draft.edit(edits);
    choose(-1);
    await edited.finally(() => choose(next));
  }

  /** @param {string} kind */
  async function add(kind) {
    [adder.value, adder.disabled] = ["", true];
    try {
      await draft.settle();
      const [step, keys] = [steps().length, newStep(kind, page.settings.programs.includes(kind), steps())];
      await rearrange(
        Object.entries(keys).map(([key, value]) => ({ step, keys: [key], value: value ?? null })),
        step,
      );
    } finally {
      adder.disabled = false;
    }
  }

  /** @param {number} step */
  function choose(step) {
    chosen = step;
    draw();
  }

  /** The fields stay for as long as they are those of the same step. */
  function drawForm() {
    if (steps().length) chosen = Math.min(chosen, steps().length - 1);
    const [step, own] = [chosen, steps()[chosen]];
    form.hidden = !own;
    const isNew = formKind !== (formKind = JSON.stringify([step, own && [own.command, "program" in own]]));
    if (isNew && own) {
      const remove = button("Remove step", () => rearrange([{ step, keys: [], value: null }], step), "danger");
      const fields = stepForm(own, page.settings, (keys, value) => attempt(() => change(step, keys, value)));
      fill(form, div("bar", h("h1", {}, String(own.command ?? "program")), remove), fields);
    }
    if (isNew || draft.isSettled()) showValues(form, own);
    if (draft.isSettled()) showValues(trigger, draft.checked.document);
  }

  function draw() {
    const { fault, doubts = [], document, waits_for } = draft.checked;
    drawForm();
    const boxes = steps().map((step, at) => ({
      name: String(step.name ?? ""),
      detail: String(step.command ?? step.program?.[0] ?? ""),
      after: [step.after ?? []].flat(),
      condition: String(step.when ?? "")
        .split(".")[0]
        ?.trim(),
      state: `${at === chosen ? "chosen" : ""} ${fault?.step === at ? "failed" : ""}`,
    }));
    const none = document
      ? empty("No steps yet", "Add the first with the menu above.")
      : empty("The TOML cannot be read", "Mend the line that is marked.");
    update(picture, boxes.length ? graph(boxes, choose) : none);

    /** @type {any[]} */
    const found = fault ? [fault] : doubts;
    const lines = found.filter((it) => it.line).map(({ line, message }) => `Line ${line}: ${message}`);
    if (!draft.isSettled() && chosen >= 0)
      lines.push("The last change is not in the text yet. Save or Run puts it there.");
    update(problems, ...lines.map((line) => h("p", { className: fault ? "fault" : "note" }, line)));
    number(fault?.line);
    const kind = fault ? "wrong" : "doubtful";
    mark(
      form,
      found.filter(({ step }) => step === chosen),
      kind,
    );
    mark(
      trigger,
      found.filter(({ step }) => step === null),
      kind,
    );

    const when = !isScheduled ? "Once scheduled, it waits" : page.hasChanges() ? "Once saved, it waits" : "It waits";
    waiting.textContent = waits_for ? `${when} for ${waits_for}.` : "";
    [schedule.textContent, schedule.hidden] = [isScheduled ? "Unschedule" : "Schedule", !waits_for && !isScheduled];
    [undo.disabled, redo.disabled] = [!draft.canGo(-1), !draft.canGo(1)];
    drawButtons();
    void showPlan(!fault && !page.hasChanges() && { path, saves });
  }

  /** A fault is no reason to refuse a click while what may mend it is on its way. */
  function drawButtons() {
    const isStale = hasTyping(page.root) || !draft.isSettled() || area.value !== draft.checked.text;
    [save.disabled, run.disabled] = [!page.hasChanges(), Boolean(draft.checked.fault) && !isStale];
  }

  let saves = 0;
  const showPlan = panel(page, plan, "workflow/plan", ({ plan: lines, refusal }) =>
    fill(
      plan,
      h("h2", {}, "What a run would do"),
      refusal ? h("p", { className: "fault" }, refusal) : h("pre", {}, lines),
    ),
  );
  async function store() {
    await draft.settle();
    await file.save(area.value);
    saves += 1;
    draw();
  }
  async function storeSound() {
    await store();
    if (draft.checked.fault) throw new Error(draft.checked.fault.message);
  }
  async function toggleSchedule() {
    const wanted = !isScheduled;
    if (wanted) await storeSound();
    await request(wanted ? "POST" : "DELETE", "workflow/schedule", { path });
    isScheduled = wanted;
    draw();
  }
  // Each of several quick clicks counts.
  const travel = (/** @type {-1 | 1} */ way) => void attempt(() => draft.go(way));
  const [undo, redo] = [button("Undo", () => travel(-1)), button("Redo", () => travel(1))];
  const [save, schedule] = [button("Save", store), button("Schedule", toggleSchedule)];
  const run = button("Run", () => storeSound().then(() => start(path)), "primary");
  const kinds = ["", ...page.settings.commands.map(({ name }) => name), ...page.settings.programs];
  const adder = choice(kinds, "", (kind) => attempt(() => add(kind)), "Add a step…");
  adder.ariaLabel = "Add a step";

  page.hasChanges = () => area.value !== file.text || !draft.isSettled() || hasTyping(page.root);
  page.root.addEventListener("input", drawButtons);
  page.root.addEventListener("keydown", (event) => {
    const isUndo = (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "z";
    if (!isUndo || hasTyping(page.root)) return;
    event.preventDefault();
    travel(event.shiftKey ? 1 : -1);
  });
  await draft.settle();
  const left = div("pile", card("Steps", picture), form, card("Trigger", trigger, waiting));
  const right = div("pile beside", element, problems, plan);
  fill(page.root, div("bar", trail(path), adder, undo, redo, save, schedule, run), div("columns halves", left, right));
  await follow(page, "workflow/schedule", { path }, ({ scheduled }) => ((isScheduled = scheduled), draw()));
}
