// The list of workflows, and the ways to make and to start one.

import { ask, badge, button, cell, div, empty, fill, follow, get, go, h, link, moment } from "./common.js";
import { request, table, update } from "./common.js";

const BLANK = "version = 1\n";

/**
 * Opens a new workflow of one step. Its name, which is `stem` or a free one like it, goes before each output.
 * @param {string} stem @param {{command: string, inputs: string[], output: string}} step
 * @param {Record<string, string>} [extras] The endings of further outputs, by their options.
 */
export async function begin(stem, { command, inputs, output }, extras = {}) {
  const taken = (await get("list")).map((/** @type {{name: string}} */ it) => it.name.split(".")[0]);
  let name = stem;
  for (let number = 2; taken.includes(name); number++) name = `${stem}-${number}`;
  const path = `${name}.toml`;
  const edits = [
    ...Object.entries({ name: command, command, inputs, output: name + output }).map(([key, value]) => ({
      keys: [key],
      value,
    })),
    ...Object.entries(extras).map(([key, ending]) => ({ keys: ["options", key], value: name + ending })),
  ].map((edit) => ({ ...edit, step: 0 }));
  const { text } = await (await request("POST", "workflow/check", {}, { path, text: BLANK, edits })).json();
  await request("PUT", "file", { path }, text);
  go("edit", { path });
}

/** @param {string} path */
export async function start(path) {
  const { id } = await (await request("POST", "workflow/start", { path })).json();
  go(id ? "run" : "runs", { path, id });
}

/** @param {import("./common.js").Page} page */
export async function workflows(page) {
  const listing = div("card flush");
  const create = async () => {
    const name = await ask("The name of the new workflow", "Create", { initial: "" });
    if (!name) return;
    const path = name.endsWith(".toml") ? name : `${name}.toml`;
    await request("PUT", "file", { path }, BLANK);
    go("edit", { path });
  };
  /** @param {any} workflow */
  const row = ({ path, fault, last, trigger, scheduled, waits_for }) => {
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
        scheduled && div("small", waits_for),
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
    update(listing, all.length ? table(["Workflow", "Trigger", "Last run", ""], all.map(row)) : none.cloneNode(true)),
  );
}
