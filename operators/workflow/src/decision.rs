//! What a run is to do about each task, and why.

use std::collections::BTreeSet;
use std::path::PathBuf;

use swathflow_raster::output::{Format, InputFile};
use swathflow_raster::vsi;
use swathflow_tiles::{Error, ErrorKind, Result, bail};

use super::Workflow;
use super::commands::{COMMANDS, Given};
use super::file::Step;
use super::history::home_of;
use super::order::Written;
use super::records::{Reason, Record, Records};
use super::staging::Program;
use super::tasks::{Task, path_of};
use super::tiles::TileJob;
use swathflow_jobs::{Job, Options, Output, Resources, examine, plan};

/// The job for `task`, unless that is one run of a program.
pub(super) fn job_of(
    step: &Step,
    task: &Task,
    run: &std::path::Path,
) -> Result<Option<(Box<dyn Job>, Options)>> {
    if step.each().tile.is_some() {
        let options = Options { format: Format::of(&task.output), ..Options::default() };
        return Ok(Some((
            Box::new(TileJob { program: Program::of(step, run)?, task: task.clone() }),
            options,
        )));
    }
    let parser = COMMANDS
        .iter()
        .find(|(name, _)| step.command.as_ref().is_some_and(|it| it.get_ref() == name));
    let given = Given {
        inputs: &task.inputs,
        output: Some(&task.output),
        options: &step.options,
        values: &task.values,
    };
    parser.map(|(_, kind)| (kind.parse)(&given).map_err(|fault| Error::failed(fault.0))).transpose()
}

/// What is to be done about one task.
pub(super) struct Decision {
    pub record: Record,
    pub earlier: Option<Record>,
    pub reason: Option<Reason>,
    /// Those of a job. A program's are known once it has run.
    pub files: Vec<PathBuf>,
}

impl Workflow {
    pub(super) fn records(&self) -> Records {
        Records(home_of(&self.path).join("records"))
    }

    /// Fails if the task would write over what is not this workflow's.
    pub(super) fn decide(
        &self,
        step: &Step,
        task: &Task,
        resources: &Resources,
    ) -> Result<Decision> {
        let earlier = self.records().read(&task.output)?;
        let decided = |manifest, files| {
            let record = Record::begun(step.name(), &task.output, manifest, earlier.as_ref());
            Decision {
                reason: record.reason(earlier.as_ref()),
                earlier: earlier.clone(),
                record,
                files,
            }
        };
        if let Some((job, options)) = job_of(step, task, "".as_ref())? {
            let planned = plan(&*job, &options, resources)?;
            let decision = decided(
                planned.manifest.clone(),
                planned.outputs.iter().flat_map(Output::paths).collect(),
            );
            if let Some(reason) = &decision.reason {
                examine(
                    &planned,
                    &Options { overwrite: options.overwrite || reason.is_ours, ..options },
                )
                .map_err(|error| with_way_to_overwrite(error, step))?;
            }
            return Ok(decision);
        }
        let (manifest, output) =
            (Program::of(step, "".as_ref())?.manifest(task)?, path_of(&task.output)?);
        let own = InputFile::of(&output).path;
        if manifest.inputs.iter().any(|input| input.path == own) {
            bail!("{} is an input, and is never written over; choose another output", task.output);
        }
        if earlier.is_none() && vsi::stat(&output).is_some() {
            bail!("{} exists, and this workflow did not write it; move it", task.output);
        }
        Ok(decided(manifest, Vec::new()))
    }

    /// The outputs of `step` for pairs, or for files of other steps, that are not among its `tasks` any more. A
    /// later step would take them for current. Those for a user's own files stay, since the user may move those.
    pub(super) fn stale(&self, step: &Step, tasks: &[Task]) -> Result<Vec<Record>> {
        let each = step.each();
        if each.pair.is_none() && each.file.and_then(|it| self.writers.first(&it, 0)).is_none() {
            return Ok(Vec::new());
        }
        let (mut records, current) =
            (self.records().all()?, BTreeSet::from_iter(tasks.iter().map(|it| &it.output)));
        records.retain(|it| {
            it.step == step.name()
                && Written::by(step).includes(&it.output)
                && !current.contains(&it.output)
        });
        Ok(records)
    }

    /// A line for each step and task, with what a run would do. Writes nothing.
    pub fn preview(&self, resources: &Resources) -> Result<Vec<String>> {
        let (mut lines, mut unsettled) = (Vec::new(), BTreeSet::new());
        for step in &self.steps {
            let (name, words) = (step.name(), step.program.iter().flat_map(|it| it.get_ref()));
            let work =
                Vec::from_iter(step.command.iter().chain(words).map(|it| it.get_ref().as_str()))
                    .join(" ");
            lines.push(format!("{name}: {work} -> {}", step.output));
            let writers = step.reads().filter_map(|(path, _)| self.writers.first(path, 0));
            let earlier =
                step.needs().map(|it| it.0).chain(writers.map(|at| self.steps[at].name()));
            let mut listed = BTreeSet::new();
            let awaited =
                Vec::from_iter(earlier.filter(|it| unsettled.contains(it) && listed.insert(*it)));
            let objection = if awaited.is_empty() { self.objection(step)? } else { None };
            if !awaited.is_empty() || objection.is_some() {
                let after = || format!("depends on what comes of {}", awaited.join(", "));
                lines.push(format!(
                    "  {}",
                    objection.map_or_else(after, |why| format!("would be held: {why}"))
                ));
                unsettled.insert(name);
                continue;
            }
            let tasks = step.tasks().map_err(|error| within(name, error))?;
            lines.extend(
                self.stale(step, &tasks)?
                    .iter()
                    .map(|it| format!("  {} would be removed", it.output)),
            );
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

    /// Why the condition of `step` does not hold, if it has one and it does not.
    pub(super) fn objection(&self, step: &Step) -> Result<Option<String>> {
        let Some(condition) = step.when.as_ref().map(|it| it.get_ref()) else { return Ok(None) };
        let earlier =
            self.steps.iter().find(|it| it.name() == condition.step).expect("the file was checked");
        let record = self.records().read(&earlier.tasks()?[0].output)?;
        condition.objection(&record.map(|it| it.summary).unwrap_or_default())
    }
}

/// Rewords the advice to give `--overwrite`, which `run` does not take.
fn with_way_to_overwrite(error: Error, step: &Step) -> Error {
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

/// Says which step or task a failure is of.
pub(super) fn within(name: &str, error: Error) -> Error {
    match error.kind() {
        ErrorKind::Interrupted | ErrorKind::Lost => error,
        _ => Error::failed(format!("{name}: {error}")),
    }
}
