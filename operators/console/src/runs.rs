//! Starting workflows, and the monitor. It knows runs by their event logs alone, whoever started them.

use std::process::{Child, Stdio};
use std::time::Duration;

use swathflow_raster::source::read_text;
use swathflow_runner::terminate;
use swathflow_workflow::{PastRun, Workflow, log_tail, normalized};

use crate::prelude::*;
use crate::state::{Children, Console, PathQuery, Reply, Shared, blocking, refuse};

/// The deepest level of folders that is searched for workflows.
const DEPTH: usize = 3;
/// The number of the latest runs that are listed.
const MAX_RUNS: usize = 200;
/// The length of the end of a log that is shown.
const LOG_BYTES: u64 = 64 << 10;

impl Console {
    /// Ends every run and schedule that the console has started.
    pub(super) fn stop_children(&self) {
        let Children { runs, schedules } = std::mem::take(&mut *self.children());
        runs.into_iter().chain(schedules.into_values()).for_each(|child| drop(terminate(child)));
    }

    /// Lists the folders that may hold workflows. An object store has none, since a run needs a folder to work
    /// in.
    fn folders(&self) -> Vec<PathBuf> {
        let mut all = Vec::new();
        let mut level = Vec::from_iter((!vsi::is_on_store(&self.root)).then(|| self.root.clone()));
        for _ in 0..=DEPTH {
            let entries = level.iter().flat_map(|folder| vsi::list(folder)).flatten();
            let is_folder = |entry: &PathBuf| entry.symlink_metadata().is_ok_and(|it| it.is_dir());
            let next = Vec::from_iter(entries.filter(is_folder));
            all.append(&mut level);
            level = next;
        }
        all
    }

    /// Fails if a workflow at or under `place` runs or is scheduled, which could not be stopped without its file.
    pub(super) fn check_idle(&self, place: &Path) -> Reply<()> {
        let scheduled =
            Vec::from_iter(self.children().schedules.keys().map(|it| self.root.join(it)));
        let runs = self.folders().into_iter().flat_map(|folder| PastRun::all_in(&folder));
        let running =
            runs.filter(|(workflow, run)| workflow.starts_with(place) && run.is_running());
        match scheduled.into_iter().chain(running.map(|it| it.0)).find(|it| it.starts_with(place)) {
            Some(busy) => {
                refuse!(CONFLICT, "{} is running or scheduled; stop it first", self.name_of(&busy))
            }
            None => Ok(()),
        }
    }

    fn name_of(&self, path: &Path) -> String {
        self.relative(&path.to_string_lossy())
    }

    fn run(&self, RunQuery { path, id, .. }: &RunQuery) -> Reply<PastRun> {
        let all = PastRun::all_of(&self.resolve(path)?);
        match all.into_iter().find(|run| run.id() == *id && check_inside(&run.folder).is_ok()) {
            Some(run) => Ok(run),
            None => refuse!(NOT_FOUND, "{path} has no run {id}"),
        }
    }

    /// Starts `swathflow run`, and waits until it `has_begun`, or has had time to say why it cannot.
    async fn launch(
        &self,
        workflow: &Path,
        flags: &[&str],
        has_begun: impl Fn(usize) -> bool,
    ) -> Result<Option<Child>> {
        if vsi::is_on_store(workflow) {
            bail!("a workflow runs from a disk, and this folder is on an object store");
        }
        let failed = || "cannot start the workflow";
        let stderr = tempfile::NamedTempFile::new_in(&self.scratch).context(failed)?;
        let mut command = self.command()?;
        command.arg("run").args(flags).arg(workflow);
        command.stdout(Stdio::null()).stderr(stderr.reopen().context(failed)?);
        let mut child = command.spawn().context(failed)?;
        for tick in 0..500 {
            let has_ended = child.try_wait().context(failed)?.is_some();
            if has_begun(tick) {
                return Ok((!has_ended).then_some(child));
            }
            if has_ended {
                let message = std::fs::read_to_string(&stderr).unwrap_or_default();
                bail!("{}", self.relative(message.trim().trim_start_matches("error: ")));
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(Some(child))
    }
}

pub(super) async fn workflows(State(console): Shared) -> Reply<Json<Value>> {
    blocking(console, |console| {
        let has_steps = |text: String| text.contains("[[step]]") || text.contains("version = ");
        let is_workflow = |path: &PathBuf| {
            let is_toml = path.extension().is_some_and(|it| it == "toml");
            is_toml && path.is_file() && read_text(path).is_ok_and(has_steps)
        };
        let describe = |path: PathBuf| {
            let name = console.name_of(&path);
            let read = Workflow::read(&path, Some(&console.confinement));
            json!({
                "scheduled": console.children().schedules.contains_key(&name),
                "waits_for": read.as_ref().ok().and_then(Workflow::waits_for),
                "trigger": read.as_ref().is_ok_and(Workflow::has_trigger),
                "fault": read.err().map(|error| console.relative(&error.to_string())),
                "last": PastRun::all_of(&path).last().map(|run| summarise(console, &path, run)),
                "path": name,
            })
        };
        let files = console.folders().into_iter().flat_map(|folder| vsi::list(&folder)).flatten();
        Ok(Json(files.filter(is_workflow).map(describe).collect()))
    })
    .await
}

pub(super) async fn start(
    State(console): Shared,
    Query(PathQuery { path }): Query<PathQuery>,
) -> Reply<Json<Value>> {
    let workflow = console.existing(&path)?.0;
    let latest = || {
        PastRun::all_of(&workflow).last().filter(|run| !run.events().is_empty()).map(PastRun::id)
    };
    let before = latest();
    let child =
        console.launch(&workflow, &["--now"], |_| latest().is_some() && latest() != before).await?;
    console.children().runs.extend(child);
    Ok(Json(json!({ "id": latest() })))
}

/// Returns the lines of `run --dry-run`, or the `refusal` that a run would meet.
pub(super) fn plan(console: &Console, PathQuery { path }: PathQuery) -> Reply<Json<Value>> {
    let (lines, refusal) = console.ask(&["run", "--now", "--dry-run"], &path)?;
    Ok(Json(json!({ "plan": lines, "refusal": refusal })))
}

pub(super) fn is_scheduled(console: &Console, PathQuery { path }: PathQuery) -> Reply<Json<Value>> {
    console.resolve(&path)?;
    Ok(Json(json!({ "scheduled": console.children().schedules.contains_key(&path) })))
}

pub(super) async fn schedule(
    State(console): Shared,
    Query(PathQuery { path }): Query<PathQuery>,
) -> Reply<()> {
    let workflow = console.existing(&path)?.0;
    if !Workflow::read(&workflow, Some(&console.confinement))?.has_trigger() {
        refuse!(BAD_REQUEST, "{path} has no trigger");
    }
    let child = console.launch(&workflow, &[], |tick| tick >= 50).await?;
    // One that was waiting already has the trigger as it was then.
    let earlier = child.and_then(|child| console.children().schedules.insert(path, child));
    stop_child(console, earlier).await
}

pub(super) async fn unschedule(
    State(console): Shared,
    Query(PathQuery { path }): Query<PathQuery>,
) -> Reply<()> {
    let child = console.children().schedules.remove(&path);
    stop_child(console, child).await
}

async fn stop_child(console: Arc<Console>, child: Option<Child>) -> Reply<()> {
    blocking(console, |_| Ok(child.map(terminate))).await.map(drop)
}

fn summarise(console: &Console, workflow: &Path, run: &PastRun) -> Value {
    // In this order, so that one which ends meanwhile is not taken for killed.
    let is_running = run.is_running();
    let events = run.events();
    let last = events.last().filter(|event| event["event"] == "run_ended");
    let error = last.and_then(|event| event["error"].as_str());
    let state = match (last, error) {
        (None, _) if is_running => "running",
        (None, _) => "killed",
        (_, None) => "done",
        (_, Some("interrupted")) => "cancelled",
        _ => "failed",
    };
    json!({
        "path": console.name_of(workflow),
        "id": run.id(),
        "state": state,
        "error": error.map(|error| console.relative(error)),
        "cause": events.first().map(|event| &event["cause"]),
        "started": events.first().map(|event| &event["time"]),
        "latest": events.last().map(|event| &event["time"]),
    })
}

pub(super) async fn list(State(console): Shared) -> Reply<Json<Value>> {
    blocking(console, |console| {
        let mut all =
            Vec::from_iter(console.folders().iter().flat_map(|folder| PastRun::all_in(folder)));
        all.retain(|(_, run)| check_inside(&run.folder).is_ok());
        all.sort_by_cached_key(|(_, run)| std::cmp::Reverse(run.id()));
        let latest = all.iter().take(MAX_RUNS);
        Ok(Json(latest.map(|(workflow, run)| summarise(console, workflow, run)).collect()))
    })
    .await
}

#[derive(Deserialize)]
pub(super) struct RunQuery {
    path: String,
    id: String,
    log: Option<String>,
}

/// Lists the files and folders that each step writes, as far as they are there and are served.
fn outputs(console: &Console, workflow: &Path, events: &[Value]) -> Value {
    let served = |step: &Value, output: &Value| {
        let place =
            normalized(&workflow.with_file_name("").join(output.as_str()?).to_string_lossy());
        let path = place.strip_prefix(&console.root).ok()?.to_str()?;
        let (_, found) = console.existing(path).ok()?;
        Some(json!({ "step": step, "path": path, "folder": found.is_folder }))
    };
    let mut all = Vec::new();
    for event in events {
        let (step, summary) = (&event["step"], &event["summary"]);
        // The logs of version 0.1 have only the tasks' outputs.
        let is_whole_step = event["event"] == "task_finished" && event["task"] == *step;
        let main = match event["event"] == "step_started" {
            true => served(step, &event["output"]),
            false => is_whole_step.then(|| served(step, &summary["output"])).flatten(),
        };
        let Some(main) = main else { continue };
        let mut others = match main["path"].as_str().filter(|_| main["folder"] == true) {
            Some(folder) => vec![json!(console.root.join(folder).join("velocity.tif"))],
            None => summary["files"].as_array().cloned().unwrap_or_default(),
        };
        others.retain(|file| {
            !file.as_str().is_some_and(|it| it.ends_with(".hdr") || it.ends_with(".xml"))
        });
        for output in [main].into_iter().chain(others.iter().filter_map(|file| served(step, file)))
        {
            all.extend((!all.contains(&output)).then_some(output));
        }
    }
    all.into()
}

pub(super) fn events(console: &Console, wanted: RunQuery) -> Reply<Json<Value>> {
    let run = console.run(&wanted)?;
    let workflow = console.resolve(&wanted.path)?;
    let mut all = summarise(console, &workflow, &run);
    let events = run.events();
    all["outputs"] = outputs(console, &workflow, &events);
    let events = console.relative(&json!(events).to_string());
    all["events"] = serde_json::from_str(&events).unwrap_or_default();
    all["logs"] = run.logs().into();
    Ok(Json(all))
}

pub(super) fn log(console: &Console, wanted: RunQuery) -> Reply<Json<Value>> {
    let run = console.run(&wanted)?;
    let Some(name) = wanted.log.filter(|name| run.logs().contains(name)) else {
        refuse!(NOT_FOUND, "the run has no such log");
    };
    let path = run.folder.join(&name);
    check_inside(&path)?;
    let text = log_tail(&path, LOG_BYTES).context(|| format!("cannot read {name}"))?;
    Ok(Json(json!({ "text": text })))
}

pub(super) fn cancel(console: &Console, wanted: RunQuery) -> Reply<()> {
    Ok(console.run(&wanted)?.cancel()?)
}
