// Shows the page that the address names.

import { ask, div, empty, fill, get, messageOf } from "./common.js";
import { editor } from "./editor.js";
import { files } from "./files.js";
import { run, runs } from "./monitor.js";
import { text } from "./text.js";
import { viewer } from "./viewer.js";
import { workflows } from "./workflows.js";

const PAGES = new Map(Object.entries({ files, text, view: viewer, workflows, edit: editor, runs, run }));
const settings = await get("settings");
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
let current = { hash: "", leave: new AbortController(), page: { hasChanges: () => false } };

async function show() {
  if (current.page.hasChanges() && (await ask("Leave this page, and lose what is not saved?", "Leave")) === null) {
    return history.pushState(null, "", current.hash);
  }
  document.querySelector("#toast")?.replaceChildren();
  current.leave.abort();
  const [name = "", query] = (location.hash.slice(2) || "files").split("?");
  const leave = new AbortController();
  const page = {
    root: div(""),
    query: new URLSearchParams(query),
    settings,
    signal: leave.signal,
    hasChanges: () => false,
  };
  current = { hash: location.hash, leave, page };
  for (const tab of document.querySelectorAll("a")) {
    tab.classList.toggle("current", (tab.dataset.pages ?? "").split(" ").includes(name));
  }
  fill(main, page.root);
  try {
    await (PAGES.get(name) ?? files)(page);
  } catch (error) {
    if (!leave.signal.aborted) fill(page.root, div("card", empty("This cannot be shown", messageOf(error))));
  }
}

fill(/** @type {HTMLElement} */ (document.querySelector("#served")), settings.folder);
addEventListener("hashchange", show);
addEventListener("beforeunload", (event) => current.page.hasChanges() && event.preventDefault());
await show();
