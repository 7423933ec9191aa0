// The list of workflows, and their editor. The text is the truth: a form asks the console to change it.

import { ask, attempt, badge, button, card, cell, div, empty, fill, follow, go, h, link, moment } from "./common.js";
import { request, table, trail } from "./common.js";
import { openText, source } from "./files.js";
import { choice, stepForm, triggerForm } from "./forms.js";
import { graph } from "./graph.js";

/** @typedef {{step?: number, keys: string[], value: unknown}} Edit */

/** @param {string} path */
async function start(path) {
  const { id } = await (await request("POST", "workflow/start", { path })).json();
  go(id ? "run" : "runs", { path, id });
}

/** @param {import("./common.js").Page} page */
export async function workflows(page) {
  const listing = div("card flush");
  const create = async () => {
    const name = await ask("The name of the new workflow", "Create", "");
    if (!name) return;
    const path = name.endsWith(".toml") ? name : `${name}.toml`;
    await request("PUT", "file", { path }, "version = 1\n");
    go("edit", { path });
  };
  /** @param {any} workflow */
  const row = ({ path, fault, last, trigger, scheduled }) => {
    const toggle = () => request(scheduled ? "DELETE" : "POST", "workflow/schedule", { path });
    return h(
      "tr",
      {},
      cell("", link("edit", { path }, path), fault && div("small soft", fault)),
      cell(
        "tight",
        fault
          ? h("span", { className: "state failed" }, "has an error")
          : scheduled
            ? h("span", { className: "state running" }, "scheduled")
            : trigger
              ? "not scheduled"
              : "no trigger",
      ),
      cell(
        "tight",
        last ? link("run", { path, id: last.id }, badge(last.state)) : "never",
        last?.started && ` ${moment(last.started)}`,
      ),
      cell(
        "actions",
        (trigger || scheduled) && button(scheduled ? "Unschedule" : "Schedule", toggle),
        !fault && button("Run", () => start(path)),
      ),
    );
  };
  fill(page.root, div("bar", h("h1", {}, "Workflows"), button("New workflow", create, "primary")), listing);
  const none = empty(
    "No workflows yet",
    "A workflow chains commands and other programs, and redoes only what has changed.",
  );
  await follow(page, "workflows", {}, (all) =>
    fill(listing, all.length ? table(["Workflow", "Trigger", "Last run", ""], all.map(row)) : none),
  );
}

/** @param {import("./common.js").Page} page */
export async function editor(page) {
  const path = page.query.get("path") ?? "";
  const file = await openText(path);
  const { element, area, number } = source(file.text, "TOML");
  const [picture, form, trigger, problem] = [div(""), div("card"), div(""), h("p", { className: "fault" })];
  /** @type {any} */
  let checked = { document: {} };
  let chosen = 0;
  let typing = 0;
  /** Changes reach the console one at a time, each with the text that the last one left. */
  let queue = Promise.resolve();
  /** @returns {any[]} */
  const steps = () => (Array.isArray(checked.document?.step) ? checked.document.step : []);

  /** @param {Edit[]} edits @param {boolean} redraws Whether the forms may have changed. */
  function apply(edits, redraws) {
    // A redraw that came later would take a field away from under the user's hands.
    redraws ||= typing !== 0;
    clearTimeout(typing);
    typing = 0;
    const once = async () => {
      const sent = area.value;
      checked = await (await request("POST", "workflow/check", {}, { path, text: sent, edits })).json();
      if (edits.length && area.value === sent) area.value = checked.text;
      if (redraws) drawForms();
      drawRest();
    };
    return (queue = queue.then(() => attempt(once)));
  }

  function drawForms() {
    chosen = Math.max(0, Math.min(chosen, steps().length - 1));
    const [step, own] = [chosen, steps()[chosen]];
    const remove = () => apply([{ step, keys: [], value: null }], true);
    const heading = div("bar", h("h1", {}, String(own?.command ?? "program")), button("Remove step", remove, "danger"));
    form.hidden = !own;
    fill(
      form,
      own && heading,
      own &&
        stepForm(own, page.settings, (keys, value) =>
          apply([{ step, keys, value }, ...renaming(own, keys, value)], false),
        ),
    );
    fill(
      trigger,
      triggerForm(checked.document, (keys, value) => apply([{ keys, value }], false)),
    );
  }

  /** The steps after one that is renamed stay after it. @param {any} own @param {string[]} keys @param {unknown} value @returns {Edit[]} */
  function renaming(own, keys, value) {
    if (keys.join() !== "name" || !value) return [];
    const was = own.name;
    own.name = value;
    const renamed = (/** @type {string[]} */ after) => after.map((name) => (name === was ? value : name));
    return steps().flatMap(({ after, when }, step) => [
      ...(Array.isArray(after) && after.includes(was) ? [{ step, keys: ["after"], value: renamed(after) }] : []),
      ...(String(when).startsWith(`${was}.`) ? [{ step, keys: ["when"], value: value + when.slice(was.length) }] : []),
    ]);
  }

  function drawRest() {
    const { fault } = checked;
    const boxes = steps().map((step, at) => ({
      name: String(step.name ?? ""),
      detail: String(step.command ?? step.program?.[0] ?? ""),
      after: [step.after ?? []].flat(),
      condition: String(step.when ?? "")
        .split(".")[0]
        ?.trim(),
      state: `${at === chosen ? "chosen" : ""} ${fault?.step === at ? "failed" : ""}`,
    }));
    const choose = (/** @type {number} */ at) => ((chosen = at), drawForms(), drawRest());
    const none = checked.document
      ? empty("No steps yet", "Add the first with the menu above.")
      : empty("The TOML cannot be read", "Mend the line that is marked.");
    fill(picture, boxes.length ? graph(boxes, choose) : none);
    problem.textContent = fault?.line ? `Line ${fault.line}: ${fault.message}` : "";
    number(fault?.line);
    // A key that is missing has no place in the text, but the message names it.
    const missing = fault?.message.match(/needs (?:a )?`([\w-]+)`/)?.[1];
    const keys = missing ? (fault.step === null ? `trigger.${missing}` : missing) : fault?.keys?.join(".");
    for (const field of page.root.querySelectorAll("label")) {
      const isWrong = field.dataset.keys === keys && fault?.step === (form.contains(field) ? chosen : null);
      field.classList.toggle("wrong", isWrong);
      field.querySelector(".why")?.replaceChildren(isWrong ? fault.message : "");
      if (isWrong) field.closest("details")?.setAttribute("open", "");
    }
    [save.disabled, run.disabled] = [!page.hasChanges(), Boolean(fault)];
  }

  /** It follows the last step, and takes that one's output. @param {string} kind */
  function add(kind) {
    const [step, last, isProgram] = [steps().length, steps().at(-1), page.settings.programs.includes(kind)];
    const base = kind.replace(/\W+/g, "-").replace(/^-/, "");
    const name = steps().some((other) => other.name === base) ? `${base}-${step + 1}` : base;
    const ending = { segment: ".tif", phase: ".tif", features: ".csv", "simulate scene": ".tif" }[kind] ?? "";
    const keys = {
      name,
      after: last && [last.name],
      ...(isProgram ? { program: [kind, "{input}", "{output}"] } : { command: kind }),
      inputs: kind.startsWith("simulate") ? null : [last?.output ?? ""].filter(Boolean),
      output: name + ending,
    };
    [chosen, adder.value] = [step, ""];
    return apply(
      Object.entries(keys).map(([key, value]) => ({ step, keys: [key], value: value ?? null })),
      true,
    );
  }

  const store = () => queue.then(() => file.save(area.value)).then(drawRest);
  const [save, run] = [button("Save", store), button("Run", () => store().then(() => start(path)), "primary")];
  const adder = choice(
    ["", ...page.settings.commands.map(({ name }) => name), ...page.settings.programs],
    "",
    add,
    "Add a step…",
  );
  adder.ariaLabel = "Add a step";
  area.addEventListener("input", () => {
    clearTimeout(typing);
    typing = window.setTimeout(() => apply([], true), 300);
  });
  page.hasChanges = () => area.value !== file.text;
  const left = div("pile", card("Steps", picture), form, card("Trigger", trigger));
  fill(page.root, div("bar", trail(path), adder, save, run), div("columns halves", left, div("", problem, element)));
  await apply([], true);
}
