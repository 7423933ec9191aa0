// Running and past runs, as their event logs tell them.

import { address, attempt, badge, button, card, cell, div, duration, empty, fill, follow, get, h } from "./common.js";
import { link, moment, request, size, table, update } from "./common.js";
import { RASTER } from "./files.js";
import { choice } from "./forms.js";
import { start } from "./workflows.js";

/** @type {Record<string, string>} */
const CAUSES = { now: "by hand", files: "new files", schedule: "schedule" };

/** @param {string} from @param {string} to */
const between = (from, to) => duration((Date.parse(to) - Date.parse(from)) / 1000);

/** @param {import("./common.js").Page} page */
export async function runs(page) {
  const listing = div("card flush");
  /** @param {any} run */
  const row = ({ path, id, state, error, cause, started, latest }) =>
    h(
      "tr",
      {},
      cell("", link("run", { path, id }, path), state === "failed" && div("small soft", error)),
      cell("tight", badge(state)),
      cell("tight", started && moment(started)),
      cell("tight", started && between(started, latest)),
      cell("tight", CAUSES[cause]),
    );
  fill(page.root, div("bar", h("h1", {}, "Runs")), listing);
  const none = empty(
    "Nothing has run yet",
    "Runs of this folder's workflows show here, whether they start here or from a shell.",
  );
  await follow(page, "runs", {}, (all) =>
    update(
      listing,
      all.length ? table(["Workflow", "State", "Started", "Took", "Cause"], all.map(row)) : none.cloneNode(true),
    ),
  );
}

/** What the events of one step add up to. @param {string} name @param {any} run */
function stepOf(name, run) {
  /** @type {any[]} */
  const events = run.events.filter((/** @type {any} */ it) => it.step === name);
  const of = (/** @type {string} */ kind) => events.filter(({ event }) => event === kind);
  const [started, finished, failed] = [of("task_started"), of("task_finished"), of("task_failed")];
  const done = finished.length + of("task_skipped").length;
  // The logs of version 0.1 do not give the count.
  const count = of("step_started")[0]?.tasks ?? new Set(events.flatMap(({ task }) => task ?? [])).size;
  let state = finished.length ? "done" : events.length ? "up to date" : run.state === "running" ? "waiting" : "not run";
  if (of("step_held").length) state = "held";
  if (of("step_empty").length) state = "no input";
  if (done < count) state = run.state;
  const stage = run.events.findLast((/** @type {any} */ it) => it.event === "stage");
  const isStaged = state === "running" && stage && stage.time >= events[0].time;
  const position = stage?.position ? `stage ${stage.position.join(" of ")}, ` : "";
  const progress = of("progress").at(-1);
  return {
    name,
    state,
    note: isStaged ? `${position}${stage.command}: ${stage.stage}` : (started[0] ?? of("step_held")[0])?.reason,
    share: progress && (!stage || progress.time > stage.time) ? progress.share : 0,
    tasks: count
      ? `${done} of ${count} done${failed.length && state !== "cancelled" ? `, ${failed.length} failed` : ""}`
      : "",
    attempts: Math.max(
      0,
      ...finished.map(({ summary }) => summary.attempts ?? 1),
      ...failed.map(({ attempts }) => attempts),
    ),
    took: started.length ? between(started[0].time, events.at(-1).time) : "",
    outputs: run.outputs.filter((/** @type {any} */ it) => it.step === name),
    warnings: finished.flatMap(({ summary }) => summary.warnings ?? []),
  };
}

/** @param {{path: string, folder: boolean}} output */
function outputLink({ path, folder }) {
  if (folder || RASTER.test(path)) return link(folder ? "files" : "view", { path }, path || "/");
  return h("a", { href: address("/api/file", { path }), download: path.split("/").at(-1) }, path);
}

/** @param {ReturnType<typeof stepOf>} step */
function stepRow({ name, state, note, share, tasks, attempts, took, outputs, warnings }) {
  const doubts = warnings.map((warning) => h("p", { className: "note small" }, warning));
  return h(
    "tr",
    {},
    cell(
      "",
      h("strong", {}, name),
      ...outputs.flatMap((/** @type {any} */ it, /** @type {number} */ at) => [at ? ", " : " → ", outputLink(it)]),
      div("small soft", note),
      state === "running" && h("progress", { value: share }),
      ...doubts,
    ),
    cell("tight", badge(state)),
    cell("tight", tasks),
    cell("tight", attempts > 0 && String(attempts)),
    cell("tight", took),
  );
}

/** A card for each host. A worker is also busy while it waits for a program. @param {any[]} events */
function hostCards(events) {
  const usages = events.filter(({ event }) => event === "usage");
  const busy = [...(usages.at(-1)?.worker_seconds ?? [])];
  for (const { summary } of events.filter(({ summary }) => summary?.worker !== undefined)) {
    busy[summary.worker] = (busy[summary.worker] ?? 0) + summary.seconds;
  }
  /** @type {number[]} */
  const peaks = Object.assign([], ...usages.map((it) => it.peak_bytes));
  /** The logs of version 0.1 do not name them. @type {{name: string, workers: number}[]} */
  const hosts = events[0]?.hosts ?? peaks.map(() => ({ name: "", workers: Math.ceil(busy.length / peaks.length) }));
  const [threads, max] = [Math.max(...hosts.map((it) => it.workers)), Math.max(0, ...busy.filter(Boolean)) || 1];
  return hosts.map(({ name, workers }, process) => {
    const meters = Array.from({ length: workers }, (_, at) => {
      const value = busy[process * threads + at] ?? 0;
      return [div("soft", `worker ${at}`), h("progress", { value, max }), div("", `${duration(value)} busy`)];
    });
    const peak = peaks[process];
    return card(
      `Process ${process}${name && ` on ${name}`}`,
      div("meters", ...meters.flat()),
      peak ? div("soft", `peak memory ${size(peak)}`) : null,
    );
  });
}

/** @param {any} event */
function logLine({ time, event, step, task, reason, error, command, stage }) {
  const words = [step, task !== step && task, command, stage, reason, error].filter(Boolean);
  return `${moment(time).slice(11)}  ${event.replace("_", " ").padEnd(13)}  ${words.join(": ")}\n`;
}

/** @param {import("./common.js").Page} page */
export async function run(page) {
  const query = { path: page.query.get("path") ?? "", id: page.query.get("id") ?? "" };
  const [bar, problem, steps, side, chooser] = [
    div("bar"),
    h("p", { className: "fault" }),
    div("card flush"),
    div("pile"),
    div("bar"),
  ];
  const text = h("pre");
  let [log, logs] = ["", ""];
  /** @param {any} run */
  const drawLog = async (run) => {
    const shown = run.events.filter((/** @type {any} */ it) => !["progress", "usage"].includes(it.event));
    const wanted = log;
    const lines = log ? (await get("run/log", { ...query, log })).text : shown.map(logLine).join("");
    if (wanted === log) update(text, lines);
  };
  /** @type {any} */
  let latest;
  const columns = div("columns", div("pile", steps, div("card", chooser, text)), side);
  await follow(page, "run", query, (run) => {
    latest = run;
    const cancel = button("Cancel", () => request("POST", "run/cancel", query), "danger");
    const again = button("Run again", () => start(run.path), run.state === "done" ? "" : "primary");
    // They are apart, so that a click on the one does not land on the other as the run ends.
    [cancel.disabled, again.disabled] = [run.state !== "running", run.state === "running"];
    update(
      bar,
      h("h1", {}, link("edit", { path: run.path }, run.path), " ", badge(run.state)),
      div("soft", run.started && `${moment(run.started)}, ${CAUSES[run.cause]}`),
      again,
      cancel,
    );
    problem.textContent =
      { failed: run.error, killed: "The run ended without a word. Run it again to continue." }[String(run.state)] ?? "";
    const rows = (run.events[0]?.steps ?? []).map((/** @type {string} */ name) => stepRow(stepOf(name, run)));
    update(steps, table(["Step", "State", "Tasks", "Attempts", "Took"], rows));
    update(side, ...hostCards(run.events));
    if (logs !== (logs = JSON.stringify(run.logs))) {
      const select = choice(["", ...run.logs], log, (name) => ((log = name), attempt(() => drawLog(latest))), "events");
      fill(chooser, h("h1", {}, "Log"), Object.assign(select, { ariaLabel: "Log" }));
    }
    if (!page.root.hasChildNodes()) fill(page.root, bar, problem, columns);
    return drawLog(run);
  });
}
