// Running and past runs, as their event logs tell them.

import {
  attempt,
  badge,
  button,
  card,
  cell,
  div,
  duration,
  empty,
  fill,
  follow,
  get,
  h,
  link,
  moment,
} from "./common.js";
import { join, parentOf, request, size, table } from "./common.js";
import { RASTER } from "./files.js";
import { choice } from "./forms.js";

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
    fill(listing, all.length ? table(["Workflow", "State", "Started", "Took", "Cause"], all.map(row)) : none),
  );
}

/** What the events of one step add up to. @param {string} name @param {any} run */
function stepOf(name, run) {
  /** @type {any[]} */
  const events = run.events.filter((/** @type {any} */ it) => it.step === name);
  const of = (/** @type {string} */ kind) => events.filter(({ event }) => event === kind);
  const [started, finished, skipped] = [of("task_started"), of("task_finished"), of("task_skipped")];
  const isOpen = started.length > finished.length;
  let state = finished.length ? "done" : events.length ? "up to date" : run.state === "running" ? "waiting" : "not run";
  if (of("step_held").length) state = "held";
  if (of("step_empty").length) state = "no input";
  if (isOpen || of("task_failed").length) state = run.state === "running" && !isOpen ? "failed" : run.state;
  const stage = run.events.findLast((/** @type {any} */ it) => it.event === "stage");
  const progress = of("progress").at(-1);
  return {
    name,
    state,
    note:
      state === "running" && stage ? `${stage.command}: ${stage.stage}` : (started[0] ?? of("step_held")[0])?.reason,
    share: progress && (!stage || progress.time > stage.time) ? progress.share : 0,
    tasks: events.length
      ? `${finished.length + skipped.length} of ${started.length + skipped.length || of("task_failed").length}`
      : "",
    attempts: Math.max(
      0,
      ...finished.map(({ summary }) => summary.attempts ?? 1),
      ...of("task_failed").map(({ attempts }) => attempts),
    ),
    took: started.length ? between(started[0].time, events.at(-1).time) : "",
    output: finished.length === 1 ? finished[0].summary.output : undefined,
    warnings: finished.flatMap(({ summary }) => summary.warnings ?? []),
  };
}

/** @param {ReturnType<typeof stepOf>} step @param {string} folder */
function stepRow({ name, state, note, share, tasks, attempts, took, output, warnings }, folder) {
  const path = output && (output.startsWith("/") ? output : join(folder, output));
  const result =
    path &&
    (RASTER.test(path)
      ? link("view", { path }, output)
      : link("files", { path: /\.\w+$/.test(path) ? parentOf(path) : path }, output));
  const doubts = warnings.map((warning) => h("p", { className: "note small" }, warning));
  return h(
    "tr",
    {},
    cell(
      "",
      h("strong", {}, name),
      result && " → ",
      result,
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

/** @param {string} label @param {number[]} values @param {(value: number) => string} show */
function meters(label, values, show) {
  const max = Math.max(...values) || 1;
  return div(
    "meters",
    ...values.flatMap((value, at) => [
      div("soft", `${label} ${at}`),
      h("progress", { value, max }),
      div("", show(value)),
    ]),
  );
}

/** A worker is also busy while it waits for a program. @param {any[]} events */
function usage(events) {
  const all = events.filter(({ event }) => event === "usage");
  const latest = all.at(-1);
  if (!latest) return [card("Workers", div("soft", "Their time and memory show once work has begun."))];
  const busy = [...latest.worker_seconds];
  for (const { summary } of events.filter(({ summary }) => summary?.worker !== undefined)) {
    busy[summary.worker] = (busy[summary.worker] ?? 0) + summary.seconds;
  }
  /** @type {number[]} */
  const peaks = Object.assign([], ...all.map((it) => it.peak_bytes));
  return [
    busy.length > 0 && card("Busy time", meters("worker", busy, duration)),
    card("Peak memory", meters("process", peaks, size)),
  ];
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
    text.textContent = log ? (await get("run/log", { ...query, log })).text : shown.map(logLine).join("");
  };
  /** @type {any} */
  let latest;
  const columns = div("columns", div("pile", steps, div("card", chooser, text)), side);
  await follow(page, "run", query, (run) => {
    latest = run;
    const cancel = run.state === "running" && button("Cancel", () => request("POST", "run/cancel", query), "danger");
    fill(
      bar,
      h("h1", {}, link("edit", { path: run.path }, run.path), " ", badge(run.state)),
      div("soft", run.started && `${moment(run.started)}, ${CAUSES[run.cause]}`),
      cancel,
    );
    problem.textContent =
      { failed: run.error, killed: "The run ended without a word. Run it again to continue." }[String(run.state)] ?? "";
    const rows = (run.events[0]?.steps ?? []).map((/** @type {string} */ name) =>
      stepRow(stepOf(name, run), parentOf(run.path)),
    );
    fill(steps, table(["Step", "State", "Tasks", "Attempts", "Took"], rows));
    fill(side, ...usage(run.events));
    if (logs !== (logs = JSON.stringify(run.logs))) {
      const select = choice(["", ...run.logs], log, (name) => ((log = name), attempt(() => drawLog(latest))), "events");
      fill(chooser, h("h1", {}, "Log"), Object.assign(select, { ariaLabel: "Log" }));
    }
    if (!page.root.hasChildNodes()) fill(page.root, bar, problem, columns);
    return drawLog(run);
  });
}
