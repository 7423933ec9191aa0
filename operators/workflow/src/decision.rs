//! The decision to skip or to run each task, with its reason.

use swathflow_jobs::{Job, Options, Output, Resources, examine, plan};
use swathflow_raster::output::{Format, InputFile};
use swathflow_tiles::ErrorKind;

use crate::commands::StepArguments;
use crate::file::Workflow;
use crate::history::state_folder;
use crate::order::OutputPattern;
use crate::prelude::*;
use crate::program::Program;
use crate::records::{Record, Records, RunReason};
use crate::step::StepSpec;
use crate::tasks::{Task, path_of};
use crate::tiles::TileJob;

/// Returns the job for `task`, or `None` if that is one run of a program. Programs log in the folder `run`.
pub(super) fn job_of(
    step: &StepSpec,
    task: &Task,
    run: &Path,
) -> Result<Option<(Box<dyn Job>, Options)>> {
    if step.for_each().tile.is_some() {
        let options = Options { format: Format::of(&task.output), ..Options::default() };
        let job = TileJob { program: Program::of(step, run)?, task: task.clone() };
        return Ok(Some((Box::new(job), options)));
    }
    let Task { inputs, output, values, .. } = task;
    let given = StepArguments { inputs, output: Some(output), options: &step.options, values };
    let job = step.command.as_ref().map(|name| given.job(name)).transpose();
    job.map_err(|mistake| Error::failed(mistake.message))
}

/// The decision on one task. It runs if there is a `reason`.
pub(super) struct Decision {
    pub record: Record,
    pub earlier: Option<Record>,
    pub reason: Option<RunReason>,
    /// The files that a job will write. A program's are known once it has run.
    pub files: Vec<PathBuf>,
}

impl Workflow {
    pub(super) fn records(&self) -> Records {
        Records(state_folder(&self.path).join("records"))
    }

    /// Compares `task` with its record. Fails if it would write over what is not this workflow's.
    pub(super) fn decide(
        &self,
        step: &StepSpec,
        task: &Task,
        resources: &Resources,
    ) -> Result<Decision> {
        let earlier = self.records().read(&task.output)?;
        let decided = |manifest, files| {
            let record = Record::begun(step.name(), &task.output, manifest, earlier.as_ref());
            let reason = record.reason(earlier.as_ref());
            Decision { record, earlier: earlier.clone(), reason, files }
        };
        if let Some((job, options)) = job_of(step, task, "".as_ref())? {
            let planned = plan(&*job, &options, resources)?;
            let files = planned.outputs.iter().flat_map(Output::paths).collect();
            let decision = decided(planned.manifest.clone(), files);
            if let Some(reason) = &decision.reason {
                let options = Options { overwrite: options.overwrite || reason.is_ours, ..options };
                examine(&planned, &options).map_err(|error| with_way_to_overwrite(error, step))?;
            }
            return Ok(decision);
        }
        let manifest = Program::of(step, "".as_ref())?.manifest(task)?;
        let output = path_of(&task.output)?;
        let own = InputFile::of(&output).path;
        if manifest.inputs.iter().any(|input| input.path == own) {
            bail!("{} is an input, and is never written over; choose another output", task.output);
        }
        if earlier.is_none() && vsi::stat(&output).is_some() {
            bail!("{} exists, and this workflow did not write it; move it", task.output);
        }
        Ok(decided(manifest, Vec::new()))
    }

    /// Returns the records of the outputs of `step` for pairs, or for files of other steps, that are not among
    /// its `tasks` any more. A later step would take them for current. Outputs for a user's own files stay,
    /// since the user may move those.
    pub(super) fn stale(&self, step: &StepSpec, tasks: &[Task]) -> Result<Vec<Record>> {
        let each = step.for_each();
        if each.pair.is_none() && each.file.and_then(|it| self.writers.first(&it, 0)).is_none() {
            return Ok(Vec::new());
        }
        let current = BTreeSet::from_iter(tasks.iter().map(|task| &task.output));
        let pattern = OutputPattern::of(step);
        let mut records = self.records().all()?;
        records.retain(|it| {
            it.step == step.name() && pattern.includes(&it.output) && !current.contains(&it.output)
        });
        Ok(records)
    }

    /// Returns a line for each step and task, with what a run would do. Writes nothing.
    ///
    /// # Errors
    ///
    /// Fails if a task whose inputs are there cannot be planned.
    pub fn preview(&self, resources: &Resources) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        // The steps whose outputs may change, so that nothing can be said yet of those that read them.
        let mut unsettled = BTreeSet::new();
        for step in &self.steps {
            let name = step.name();
            let words = step.command.iter().chain(step.program.iter().flat_map(|it| it.get_ref()));
            let work = Vec::from_iter(words.map(|word| word.get_ref().as_str())).join(" ");
            lines.push(format!("{name}: {work} -> {}", step.output));
            let writers = step.reads().filter_map(|(path, _)| self.writers.first(path, 0));
            let earlier =
                step.needs().map(|it| it.0).chain(writers.map(|at| self.steps[at].name()));
            let mut listed = BTreeSet::new();
            let awaited =
                Vec::from_iter(earlier.filter(|it| unsettled.contains(it) && listed.insert(*it)));
            let blocked = match awaited.is_empty() {
                true => self.hold_reason(step)?.map(|why| format!("  would be held: {why}")),
                false => Some(format!("  depends on what comes of {}", awaited.join(", "))),
            };
            if let Some(line) = blocked {
                lines.push(line);
                unsettled.insert(name);
                continue;
            }
            let tasks = step.tasks().map_err(|error| within(name, error))?;
            let stale = self.stale(step, &tasks)?;
            lines.extend(stale.iter().map(|it| format!("  {} would be removed", it.output)));
            for task in tasks {
                let Decision { reason, .. } =
                    self.decide(step, &task, resources).map_err(|error| within(name, error))?;
                unsettled.extend(reason.as_ref().map(|_| name));
                let action = reason
                    .map_or("is up to date".to_owned(), |it| format!("would be made: {}", it.text));
                lines.push(format!("  {} {action}", task.output));
            }
        }
        Ok(lines)
    }

    /// Returns why the condition of `step` does not hold, if it has one and it does not.
    pub(super) fn hold_reason(&self, step: &StepSpec) -> Result<Option<String>> {
        let Some(condition) = step.when.as_ref().map(|it| it.get_ref()) else { return Ok(None) };
        let earlier =
            self.steps.iter().find(|it| it.name() == condition.step).expect("the file was checked");
        let record = self.records().read(&earlier.tasks()?[0].output)?;
        condition.why_unmet(&record.map(|it| it.summary).unwrap_or_default())
    }
}

/// Rewords the advice to give `--overwrite`, which `run` does not take.
fn with_way_to_overwrite(error: Error, step: &StepSpec) -> Error {
    let way = match step.command {
        Some(_) => "move it, or give the step `options = { overwrite = true }`",
        None => "move it",
    };
    match (error.kind(), error.to_string().rsplit_once("; ")) {
        (ErrorKind::OutputExists, Some((refusal, _))) => {
            error.reworded(format!("{refusal}; {way}"))
        }
        _ => error,
    }
}

/// Puts the `name` of a step or a task before a failure's message.
pub(super) fn within(name: &str, error: Error) -> Error {
    match error.kind() {
        ErrorKind::Interrupted | ErrorKind::Lost => error,
        _ => Error::failed(format!("{name}: {error}")),
    }
}
