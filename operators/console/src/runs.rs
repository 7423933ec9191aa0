//! Starting workflows, and the monitor. It knows runs by their event logs alone, whoever started them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use swathflow_raster::source::read_text;
use swathflow_raster::{check_inside, vsi};
use swathflow_runner::terminate;
use swathflow_tiles::{Context, Result, bail};

use super::{At, Console, Refusal, Reply, Shared, blocking};
use swathflow_workflow::{PastRun, Workflow};

/// How deep in the folder workflows are looked for.
const DEPTH: usize = 3;
/// The list has so many of the latest runs, and a log so many of its last bytes.
const MOST_RUNS: usize = 200;
const LOG_BYTES: u64 = 64 << 10;

/// The processes that the console has started.
#[derive(Default)]
pub(super) struct Launched {
    runs: Vec<Child>,
    schedules: BTreeMap<String, Child>,
}

impl Launched {
    pub fn stop_all(&mut self) {
        let schedules = std::mem::take(&mut self.schedules).into_values();
        self.runs.drain(..).chain(schedules).for_each(|child| drop(terminate(child)));
    }
}

impl Console {
    /// Those that have not ended.
    pub(super) fn launched(&self) -> MutexGuard<'_, Launched> {
        let mut launched = self.launched.lock().unwrap_or_else(PoisonError::into_inner);
        launched.runs.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
        launched.schedules.retain(|_, child| matches!(child.try_wait(), Ok(None)));
        launched
    }

    /// The folders that may hold workflows. A store has none, since a run needs a folder to work in.
    fn folders(&self) -> Vec<PathBuf> {
        let (mut all, mut level) = (
            Vec::new(),
            Vec::from_iter((!vsi::is_on_store(&self.root)).then(|| self.root.clone())),
        );
        for _ in 0..=DEPTH {
            let entries = level.iter().flat_map(|folder| vsi::list(folder)).flatten();
            let next = Vec::from_iter(
                entries.filter(|it| it.symlink_metadata().is_ok_and(|it| it.is_dir())),
            );
            all.append(&mut level);
            level = next;
        }
        all
    }

    /// Fails if a workflow at or under `place` runs or is scheduled, which could not be stopped without its file.
    pub(super) fn check_idle(&self, place: &Path) -> Reply<()> {
        let scheduled =
            Vec::from_iter(self.launched().schedules.keys().map(|it| self.root.join(it)));
        let runs = self.folders().into_iter().flat_map(|folder| PastRun::all_in(&folder));
        let running =
            runs.filter(|(workflow, run)| workflow.starts_with(place) && run.is_running());
        match scheduled.into_iter().chain(running.map(|it| it.0)).find(|it| it.starts_with(place)) {
            Some(busy) => Err(Refusal(
                StatusCode::CONFLICT,
                format!("{} is running or scheduled; stop it first", self.name_of(&busy)),
            )),
            None => Ok(()),
        }
    }

    fn name_of(&self, path: &Path) -> String {
        self.relative(&path.to_string_lossy())
    }

    fn run(&self, Run { path, id, .. }: &Run) -> Reply<PastRun> {
        let all = PastRun::all_of(&self.resolve(path)?);
        let found =
            all.into_iter().find(|run| run.id() == *id && check_inside(&run.folder).is_ok());
        found.ok_or_else(|| Refusal(StatusCode::NOT_FOUND, format!("{path} has no run {id}")))
    }

    /// Starts `swathflow run`, and waits until it `has_begun`, or has had time to say why it cannot.
    async fn launch(
        &self,
        workflow: &Path,
        flags: &[&str],
        has_begun: impl Fn(usize) -> bool,
    ) -> Result<Option<Child>> {
        if vsi::is_on_store(workflow) {
            bail!("a workflow runs from a disk, and this folder is on a store");
        }
        let failed = || "cannot start the workflow";
        let said = tempfile::NamedTempFile::new_in(&self.scratch).context(failed)?;
        let mut command = self.command()?;
        command
            .arg("run")
            .args(flags)
            .arg(workflow)
            .stdout(Stdio::null())
            .stderr(said.reopen().context(failed)?);
        let mut child = command.spawn().context(failed)?;
        for tick in 0..500 {
            let ending = child.try_wait().context(failed)?;
            match (has_begun(tick), ending) {
                (true, ending) => return Ok(ending.is_none().then_some(child)),
                (_, Some(_)) => bail!(
                    "{}",
                    self.relative(
                        std::fs::read_to_string(&said)
                            .unwrap_or_default()
                            .trim()
                            .trim_start_matches("error: ")
                    )
                ),
                _ => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
        Ok(Some(child))
    }
}

pub(super) async fn workflows(State(console): Shared) -> Reply<Json<Value>> {
    blocking(console, |console| {
        let is_workflow = |path: &PathBuf| {
            path.extension().is_some_and(|it| it == "toml")
                && path.is_file()
                && read_text(path)
                    .is_ok_and(|text| text.contains("[[step]]") || text.contains("version = "))
        };
        let describe = |path: PathBuf| {
            let (name, read) = (console.name_of(&path), Workflow::read(&path));
            json!({
                "scheduled": console.launched().schedules.contains_key(&name),
                "trigger": read.as_ref().is_ok_and(Workflow::has_trigger),
                "fault": read.err().map(|error| console.relative(&error.to_string())),
                "last": PastRun::all_of(&path).last().map(|run| outline(console, &path, run)),
                "path": name,
            })
        };
        Ok(Json(
            console
                .folders()
                .iter()
                .flat_map(|it| vsi::list(it))
                .flatten()
                .filter(is_workflow)
                .map(describe)
                .collect(),
        ))
    })
    .await
}

pub(super) async fn start(
    State(console): Shared,
    Query(At { path }): Query<At>,
) -> Reply<Json<Value>> {
    let workflow = console.existing(&path)?.0;
    let latest = || {
        PastRun::all_of(&workflow).last().filter(|run| !run.events().is_empty()).map(PastRun::id)
    };
    let before = latest();
    let child =
        console.launch(&workflow, &["--now"], |_| latest().is_some() && latest() != before).await?;
    console.launched().runs.extend(child);
    Ok(Json(json!({ "id": latest() })))
}

pub(super) async fn schedule(State(console): Shared, Query(At { path }): Query<At>) -> Reply<()> {
    let workflow = console.existing(&path)?.0;
    if !Workflow::read(&workflow)?.has_trigger() {
        return Err(Refusal(StatusCode::BAD_REQUEST, format!("{path} has no trigger")));
    }
    let child = console.launch(&workflow, &[], |tick| tick >= 50).await?;
    // One that was waiting already has the trigger as it was then.
    let earlier = child.and_then(|child| console.launched().schedules.insert(path, child));
    stop_aside(console, earlier).await
}

pub(super) async fn unschedule(State(console): Shared, Query(At { path }): Query<At>) -> Reply<()> {
    let child = console.launched().schedules.remove(&path);
    stop_aside(console, child).await
}

async fn stop_aside(console: Arc<Console>, child: Option<Child>) -> Reply<()> {
    blocking(console, |_| Ok(child.map(terminate))).await.map(drop)
}

fn outline(console: &Console, workflow: &Path, run: &PastRun) -> Value {
    // In this order, so that one which ends meanwhile is not taken for killed.
    let (is_running, events) = (run.is_running(), run.events());
    let ending = events.last().filter(|event| event["event"] == "run_ended");
    let error = ending.and_then(|event| event["error"].as_str());
    let state = match (ending, error) {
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
        Ok(Json(
            all.iter()
                .take(MOST_RUNS)
                .map(|(workflow, run)| outline(console, workflow, run))
                .collect(),
        ))
    })
    .await
}

#[derive(Deserialize)]
pub(super) struct Run {
    path: String,
    id: String,
    log: Option<String>,
}

pub(super) async fn events(
    State(console): Shared,
    Query(wanted): Query<Run>,
) -> Reply<Json<Value>> {
    blocking(console, move |console| {
        let run = console.run(&wanted)?;
        let mut all = outline(console, &console.resolve(&wanted.path)?, &run);
        let events = console.relative(&json!(run.events()).to_string());
        (all["events"], all["logs"]) =
            (serde_json::from_str(&events).unwrap_or_default(), run.logs().into());
        Ok(Json(all))
    })
    .await
}

pub(super) async fn log(State(console): Shared, Query(wanted): Query<Run>) -> Reply<Json<Value>> {
    blocking(console, move |console| {
        let run = console.run(&wanted)?;
        let Some(name) = wanted.log.filter(|name| run.logs().contains(name)) else {
            return Err(Refusal(StatusCode::NOT_FOUND, "the run has no such log".to_owned()));
        };
        let (path, mut end) = (run.folder.join(&name), Vec::new());
        check_inside(&path)?;
        let read = File::open(path).and_then(|mut file| {
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_BYTES)))?;
            file.take(LOG_BYTES).read_to_end(&mut end)
        });
        read.context(|| format!("cannot read {name}"))?;
        Ok(Json(json!({ "text": String::from_utf8_lossy(&end) })))
    })
    .await
}

pub(super) async fn cancel(State(console): Shared, Query(wanted): Query<Run>) -> Reply<()> {
    blocking(console, move |console| Ok(console.run(&wanted)?.cancel()?)).await
}
