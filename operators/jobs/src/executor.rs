use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Instant;

use swathflow_kernels::device::Trials;
use swathflow_raster::output::{
    Contents, Finishing, MANIFEST, Manifest, Output, Transaction, WriteDecision, resolved,
};
use swathflow_raster::set_cache_bytes;
use swathflow_raster::source::Samplers;
use swathflow_raster::vsi::{self, Stamps, shown};
use swathflow_runner::{Cluster, Usage};
use swathflow_tiles::{Error, ErrorKind, LayerId, Result, bail};

use crate::advice::advise;
use crate::device::CPU;
use crate::events::{Event, Summary};
use crate::options::{Options, Resources};
use crate::run::{DEVICE_SEPARATOR, JobContext, Run};
use crate::side_by_side::{count_side_by_side, side_by_side};
use crate::step::{Job, Step};

/// Plans `job`, and makes its checks in this process.
///
/// # Errors
///
/// Fails as [`Job::plan`] does. A refusal of the memory names a budget that is enough.
pub fn plan(job: &dyn Job, options: &Options, resources: &Resources) -> Result<Step> {
    plan_unchecked(job, options, resources)?.checked(&Samplers::alone(resources.workers))
}

/// Plans `job`, and leaves the [`checks`](Step::checks) that read pixels for later.
///
/// # Errors
///
/// Fails as [`plan`] does.
pub fn plan_unchecked(job: &dyn Job, options: &Options, resources: &Resources) -> Result<Step> {
    let planned = || {
        within_budget(resources, |resources| job.plan(options, resources))
            .map_err(|error| advise(error, job.memory_remedy()))
    };
    vsi::check_io_errors(Stamps::from_first_sight(planned))?.in_format(options)
}

/// Returns what [`execute`] would do with `job`, and writes nothing.
///
/// # Errors
///
/// Fails where [`execute`] would, before any work.
pub fn preview(job: &dyn Job, options: &Options, resources: &Resources) -> Result<Summary> {
    let step = plan(job, options, resources)?;
    options.device.check(0)?;
    Ok(Summary::of(&step, resources, examine(&step, options)?))
}

/// Skips, resumes or runs each of `jobs` in turn. Every process of `cluster` calls this, and
/// process 0 hears the events.
///
/// # Errors
///
/// Fails on every process if a job fails on any.
pub fn execute(
    jobs: &[&dyn Job],
    options: &Options,
    resources: &Resources,
    cluster: &Cluster,
    observer: &dyn Fn(Event),
) -> Result<()> {
    for job in jobs {
        let summary = execute_over(Existing::Refuse, *job, options, resources, cluster, observer)?;
        (cluster.process() == 0).then(|| observer(Event::Finished(Box::new(summary))));
    }
    Ok(())
}

/// Executes one job as [`execute`] does, and returns its summary in place of the last event.
///
/// # Errors
///
/// Fails on every process if the job fails on any.
pub fn execute_over(
    earlier: Existing,
    job: &dyn Job,
    options: &Options,
    resources: &Resources,
    cluster: &Cluster,
    observer: &dyn Fn(Event),
) -> Result<Summary> {
    let observer = if cluster.process() == 0 { observer } else { &drop };
    vsi::begin(cluster.status());
    options
        .device
        .check(cluster.ranks()[cluster.process()])
        .inspect_err(|error| cluster.status().fail(error.clone()))?;
    let resources = common_to_all(resources, cluster)?;
    let trials = &Trials::default();
    let mut summary = JobContext { options, resources, cluster, observer, trials, position: None }
        .execute(job, earlier)?;
    if options.device.is_idle_in(&summary) {
        summary.device_notes.push(format!(
            "{} ran on {CPU}; only SHPs, filtering, linking and --method grow use a GPU",
            summary.command
        ));
    }
    Ok(summary)
}

/// Tells whether `step` is to be written, or is up to date.
///
/// # Errors
///
/// Fails if other work lies in its place, or if its outputs clash or do not suit the format.
pub fn examine(step: &Step, options: &Options) -> Result<WriteDecision> {
    if let Some((result, manifest)) = &step.prepares {
        result.examine(manifest, &[], options.overwrite)?;
        return step.outputs[0].destination.examine(&step.manifest, &step.outputs[0].names(), true);
    }
    let (mut verdict, mut taken) = (WriteDecision::UpToDate, BTreeSet::new());
    let ours = match step.outputs.len() {
        1 => Vec::new(),
        _ => step.outputs[0].destination.unfinished_beside()?,
    };
    for output in
        step.outputs.iter().filter(|output| !matches!(output.contents, Contents::Scratch(_)))
    {
        options.format.check(output.rasters(), &options.creation_options)?;
        let names = output.names();
        let own = BTreeSet::from_iter(output.paths().chain([output.destination.path().to_owned()]));
        if let Some(path) = own.iter().find(|path| !taken.insert(resolved(path))) {
            return Err(Error::usage(format!("two outputs are both {}", path.display())));
        }
        let overwrite = options.overwrite || ours.contains(&resolved(output.destination.path()));
        if output.destination.examine(&step.manifest, &names, overwrite)? == WriteDecision::Write {
            verdict = WriteDecision::Write;
        }
    }
    Ok(verdict)
}

/// The fate of other work that lies where a step is to write.
#[derive(Clone, Copy, PartialEq)]
pub enum Existing {
    /// Refuses an existing output, unless the options say to overwrite.
    Refuse,
    /// Takes an existing output as the step's own, and replaces it unless it is up to date.
    Replace,
}

impl JobContext<'_> {
    pub fn execute(&self, job: &dyn Job, earlier: Existing) -> Result<Summary> {
        let (started, before) = (Instant::now(), self.cluster.usage());
        let mut summary = self.execute_step(job, earlier, true)?;
        if summary.is_preparation {
            let prepared = std::mem::replace(&mut summary, self.execute_step(job, earlier, false)?);
            summary.add_times(prepared.seconds_in);
        }
        let usage = self.cluster.usage().since(&before);
        Ok(Summary { seconds: Some(started.elapsed().as_secs_f64()), usage, ..summary })
    }

    fn execute_step(&self, job: &dyn Job, earlier: Existing, may_prepare: bool) -> Result<Summary> {
        let mut transaction = None;
        // An error stops the workers first, so that none writes to what is being removed.
        self.run(job, (earlier, may_prepare), &mut transaction)
            .inspect_err(|error| self.cluster.status().fail(error.clone()))
    }

    /// Plans and runs `job`. If it is to be written, that happens in `transaction`.
    fn run(
        &self,
        job: &dyn Job,
        (earlier, may_prepare): (Existing, bool),
        transaction: &mut Option<Transaction>,
    ) -> Result<Summary> {
        let Self { options, resources, cluster, .. } = *self;
        let started = Instant::now();
        let step = plan_unchecked(job, options, &resources)?;
        cluster.agree("the job", &step.outline())?;
        if step.prepares.is_some() && !may_prepare {
            bail!("an input changed while it was being read; give the command again");
        }
        let step = step.checked(&Samplers {
            threads: cluster.own_workers(),
            process: cluster.process(),
            processes: cluster.processes(),
            gather: &|samples| cluster.gather(samples),
        })?;
        let planning = started.elapsed();
        let examine = || match earlier {
            Existing::Refuse => examine(&step, options),
            Existing::Replace => {
                let with = |overwrite| examine(&step, &Options { overwrite, ..options.clone() });
                with(false).or_else(|_| with(true))
            }
        };
        let fingerprint = step.fingerprint();
        *transaction = Transaction::begin(cluster, &step.outputs, fingerprint.as_deref(), examine)?;
        let verdict =
            transaction.as_ref().map_or(WriteDecision::UpToDate, |_| WriteDecision::Write);
        let mut summary = Summary::of(&step, &resources, verdict);
        summary.log_plan(planning);
        if let Some(transaction) = transaction {
            let foreseen = summary.warnings.len();
            let options = if summary.is_preparation { &options.hidden() } else { options };
            let finishing = Finishing {
                format: options.format,
                creation_options: &options.creation_options,
                // The dataflow's memory is not given back before the files are finished.
                memory: resources.memory.saturating_sub(step.memory).min(resources.memory / 2),
            };
            let Step { mut manifest, outputs, work, .. } = step;
            let mut run = Run {
                cluster,
                context: JobContext { options, ..*self },
                outputs: &outputs,
                stagings: transaction.stagings(),
                finishing,
                devices: BTreeSet::new(),
                tags: Vec::new(),
                layer_tags: Vec::new(),
                summary,
            };
            run.tag("SWATHFLOW_VERSION", &manifest.version);
            run.tag("SWATHFLOW_COMMAND", &manifest.command);
            run.tag("SWATHFLOW_PARAMETERS", serde_json::json!(manifest.parameters));
            let worked = vsi::check_io_errors(work(&mut run))
                .map_err(|error| advise(error, job.memory_remedy()));
            // A change is the cause of any failure to read, and may have spoilt what was stored.
            if vsi::has_met_change() {
                run.forget_progress();
            }
            if worked.as_ref().err().is_none_or(Error::is_about_files) {
                manifest.stamps.check().inspect_err(|_| run.forget_progress())?;
            }
            worked?;
            summary = run.summary;
            let committing = Instant::now();
            manifest.warnings = summary.warnings[foreseen..].to_vec();
            transaction.commit(cluster, &manifest, finishing)?;
            tracing::info!("{}: committed in {:.2?}", summary.command, committing.elapsed());
        } else {
            let folder = step.outputs[0].destination.folder();
            let made = cluster.share(|| Manifest::read(&folder.join(MANIFEST)))?;
            summary.warnings.extend(made.into_iter().flat_map(|manifest| manifest.warnings));
        }
        tracing::info!("{}: ended after {:.2?}", summary.command, started.elapsed());
        Ok(summary)
    }
}

impl Run<'_> {
    /// Runs as many of `jobs` as suit it side by side, each in one process. [`stage`](Self::stage) then finds
    /// them up to date.
    pub(super) fn stages_side_by_side(
        &self,
        jobs: &[impl Job],
        options: &Options,
        earlier: Existing,
    ) -> Result<()> {
        let JobContext { resources, cluster, .. } = self.context;
        let count = count_side_by_side(jobs.len(), &jobs[0], options, &resources, cluster)?;
        if count == 0 {
            return Ok(());
        }
        let outcomes = side_by_side(cluster, count, |number, alone| {
            let resources = Resources { processes: 1, workers: alone.workers(), ..resources };
            let context = JobContext { options, resources, cluster: alone, ..self.context };
            let outcome = context.execute(&jobs[number], earlier).map(drop);
            outcome.inspect_err(|error| cluster.status().fail(error.clone()))
        });
        outcomes?.into_iter().collect()
    }

    /// Skips, resumes or runs `job` as a part of this step, which takes over its warnings and times.
    /// Returns the file of each of its layers.
    pub(super) fn stage(
        &mut self,
        job: &dyn Job,
        options: &Options,
        earlier: Existing,
    ) -> Result<Vec<(LayerId, PathBuf)>> {
        let summary = JobContext { options, ..self.context }.execute(job, earlier)?;
        for note in summary.device_notes {
            self.add_devices(summary.device.split(DEVICE_SEPARATOR).map(str::to_owned));
            self.add_device_note(note);
        }
        let known = &mut self.summary.warnings;
        known.extend(Vec::from_iter(
            summary.warnings.into_iter().filter(|warning| !known.contains(warning)),
        ));
        self.summary.add_times(summary.seconds_in);
        Ok(summary.layers)
    }
}

impl Summary {
    fn add_times(&mut self, seconds_in: BTreeMap<String, f64>) {
        for (operator, seconds) in seconds_in {
            *self.seconds_in.entry(operator).or_default() += seconds;
        }
    }

    pub(super) fn of(step: &Step, resources: &Resources, action: WriteDecision) -> Self {
        let text = |path: PathBuf| shown(&path.to_string_lossy());
        let size = step.tiles.size();
        Self {
            command: step.manifest.command.clone(),
            parameters: step.manifest.parameters.clone(),
            output: text(step.outputs[0].destination.path().to_owned()),
            action,
            files: step.outputs.iter().flat_map(Output::paths).map(text).collect(),
            layers: step.outputs[0].layer_paths().collect(),
            rows: size.rows,
            cols: size.cols,
            tile: step.tiles.tile().within(size).to_string(),
            tiles: step.tiles.ids().len(),
            workers: resources.workers,
            processes: resources.processes,
            simd: resources.simd.name(),
            device: CPU.to_owned(),
            device_notes: Vec::new(),
            memory_budget: resources.memory,
            memory_planned: step.memory,
            resumed_rows: 0,
            resumed_images: 0,
            kept_files: step.manifest.files.len(),
            is_preparation: step.prepares.is_some(),
            seconds: None,
            seconds_in: BTreeMap::new(),
            bytes_between_tiles: 0,
            usage: Usage::default(),
            warnings: step.warnings.iter().map(|warning| shown(warning)).collect(),
            facts: step.facts.clone(),
        }
    }
}

/// Returns `resources` with the most workers and the smallest budget of any process, since all must split the
/// work alike.
pub(super) fn common_to_all(resources: &Resources, cluster: &Cluster) -> Result<Resources> {
    let memory = cluster.gather(resources.memory)?.into_iter().min().unwrap_or(resources.memory);
    Ok(Resources {
        memory,
        workers: cluster.workers(),
        processes: cluster.processes(),
        ..*resources
    })
}

/// Returns what `plan` gives. A plan has several passes, and some take a share of the budget, so a refusal is
/// tried with more until it can name a budget that is enough for all of it.
pub(super) fn within_budget<P>(
    resources: &Resources,
    plan: impl Fn(&Resources) -> Result<P>,
) -> Result<P> {
    // Planning samples whole files, and GDAL's own limit follows the host's memory.
    set_cache_bytes((resources.memory / 16).clamp(8 << 20, 64 << 20));
    let mut refusal = match plan(resources) {
        Err(refusal) => refusal,
        outcome => return outcome,
    };
    while let &ErrorKind::OverBudget { needed, .. } = refusal.kind() {
        match plan(&Resources { memory: needed.next_multiple_of(1 << 20), ..*resources }) {
            Err(next) => refusal = next,
            Ok(_) => break,
        }
    }
    Err(refusal)
}
