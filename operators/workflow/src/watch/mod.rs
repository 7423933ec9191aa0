//! `watch`: turns the changes of a folder into plans for the executor.

mod network;
mod strays;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use swathflow_raster::output::{InputFile, MANIFEST, Manifest, WriteDecision, resolved};
use swathflow_raster::source::{DatedSlc, RasterFile};
use swathflow_raster::vsi;
use swathflow_runner::Cluster;
use swathflow_tiles::{Result, bail};

use super::snapshot::{IRREGULAR, Snapshot, Version};
pub use network::Changes;
use network::{Arrival, LiveNetwork};
use swathflow_jobs::{
    DisplacementJob, Event, Existing, Options, Resources, Step, examine, execute_over,
    own_baselines, plan,
};

/// An update that failed for no file's fault is tried again after this, and then twice as long each time.
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(3600);

/// What a watch has to tell. None is repeated while it holds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Notice {
    /// A file is left out until it changes, for this reason.
    SetAside(PathBuf, String),
    /// No result can be made of the folder as it is, for this reason.
    Waiting(String),
    /// The result was current when the watch began.
    UpToDate,
}

/// One plan: `displacement` on the files that count. It can be carried out by other processes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Update {
    files: BTreeSet<String>,
    dates: Vec<String>,
    /// Unless a list gives them.
    pairs: Option<Vec<(usize, usize)>>,
    /// Whether the output is yet to be made this watch's own.
    is_first: bool,
}

/// The state of a watch between polls.
pub struct Watch {
    job: DisplacementJob,
    options: Options,
    resources: Resources,
    network: LiveNetwork,
    polled: Snapshot,
    /// The last plan's inputs that are found by way of others, such as a VRT's sources.
    outside: Vec<PathBuf>,
    /// The lengths of the output's files, by its manifest, when it was last current.
    result: BTreeMap<PathBuf, u64>,
    /// The stable files that the last plan was made for.
    considered: Option<Snapshot>,
    /// The inputs of the last update that was handed out, and of the last that succeeded.
    planned: Vec<InputFile>,
    current: Option<Vec<InputFile>>,
    /// The files that an update could not read.
    unreadable: BTreeMap<PathBuf, (Version, String)>,
    /// The VRTs among those set aside that cannot be opened.
    sourceless: Vec<PathBuf>,
    told: BTreeSet<Notice>,
    retry: Option<(Instant, Duration)>,
}

/// The folder, the files that options name, and any `more`.
fn look(job: &DisplacementJob, more: &[PathBuf]) -> Result<Snapshot> {
    let stack = &job.link.on.stack;
    let named = [
        &stack.mask,
        &stack.flatten,
        &stack.baselines,
        &stack.choice.dates,
        &job.network.pairs,
        &job.series.correction,
    ];
    let roots =
        Vec::from_iter(stack.inputs.iter().chain(named.into_iter().flatten()).chain(more).cloned());
    Snapshot::take(&roots, Some(&job.link.on.output))
}

fn without(job: &DisplacementJob, files: impl IntoIterator<Item = PathBuf>) -> DisplacementJob {
    let mut job = job.clone();
    job.link.on.stack.choice.set_aside = Some(files.into_iter().collect());
    job
}

/// Finds the file that an error `blames` among `files`, however either path is written.
fn find_blamed<'a>(
    blames: Option<&Path>,
    mut files: impl Iterator<Item = &'a PathBuf>,
) -> Option<&'a PathBuf> {
    let blames = blames?;
    files.find(|file| file.file_name() == blames.file_name() && resolved(file) == resolved(blames))
}

impl Watch {
    /// Fails unless the inputs of `job` are folders, or prefixes on a store.
    pub fn new(job: DisplacementJob, options: Options, resources: Resources) -> Result<Self> {
        for input in &job.link.on.stack.inputs {
            if !vsi::is_on_store(input) && !vsi::is_folder(input) {
                bail!("{} is not a folder, and `watch` needs one", input.display());
            }
            if resolved(input) == resolved(&job.link.on.output) {
                bail!("{} is watched; write the results to another folder", input.display());
            }
        }
        Ok(Self {
            network: LiveNetwork::new(job.network.limits()),
            polled: look(&job, &[])?,
            outside: Vec::new(),
            result: BTreeMap::new(),
            considered: None,
            planned: Vec::new(),
            current: None,
            unreadable: BTreeMap::new(),
            sourceless: Vec::new(),
            told: BTreeSet::new(),
            retry: None,
            job,
            options,
            resources,
        })
    }

    /// Looks at the folder. A file counts once it is the same as at the last poll. The outcome of an update
    /// is to be [`report`](Self::report)ed. An error is one that no change of the folder would mend.
    pub fn poll(&mut self, tell: &dyn Fn(&Notice)) -> Result<Option<(Update, Changes)>> {
        let mut notices = BTreeSet::new();
        let outcome = match look(&self.job, &self.outside) {
            Ok(now) => {
                let stable = now.unchanged_since(&self.polled);
                self.polled = now;
                let is_due = self.retry.is_some_and(|(at, _)| at <= Instant::now())
                    || self.is_damaged()
                    || self.has_a_source_come();
                if self.considered.as_ref() == Some(&stable) && !is_due
                    || self.any_moving(&self.planned, &stable)
                {
                    return Ok(None);
                }
                self.considered = Some(stable.clone());
                self.consider(&stable, &mut notices)
            }
            Err(error) => {
                self.considered = None;
                notices.insert(Notice::Waiting(error.to_string()));
                Ok(None)
            }
        };
        notices.difference(&self.told).for_each(tell);
        self.told = notices;
        outcome
    }

    /// Whether it is yet to be polled.
    pub fn is_new(&self) -> bool {
        self.considered.is_none() && self.planned.is_empty() && self.told.is_empty()
    }

    fn promised(&self) -> Option<BTreeMap<PathBuf, u64>> {
        let output = &self.job.link.on.output;
        let manifest = output.join(MANIFEST);
        let files = Manifest::read(&manifest).ok()??.files.into_iter();
        let own = (manifest.clone(), vsi::stat(&manifest)?.bytes);
        Some(files.map(|(name, bytes)| (output.join(name), bytes)).chain([own]).collect())
    }

    /// Whether someone has removed or cut a file of the result, which then is not current any more.
    fn is_damaged(&mut self) -> bool {
        let Ok(now) = Snapshot::take(std::slice::from_ref(&self.job.link.on.output), None) else {
            return false;
        };
        let length = |path| now.0.get(path).map(|version| version[0] as u64);
        let is_damaged = self.result.iter().any(|(path, bytes)| length(path) != Some(*bytes));
        if is_damaged {
            self.result.clear();
            self.current.iter_mut().for_each(Vec::clear);
        }
        is_damaged
    }

    /// Whether a VRT that was set aside for its sources can be opened now.
    fn has_a_source_come(&mut self) -> bool {
        let before = self.sourceless.len();
        self.sourceless.retain(|vrt| RasterFile::describe(vrt).is_err());
        self.sourceless.len() < before
    }

    fn moving<'a>(&'a self, stable: &'a Snapshot) -> impl Iterator<Item = &'a PathBuf> {
        self.polled.0.keys().filter(|path| !stable.0.contains_key(*path))
    }

    fn any_moving(&self, inputs: &[InputFile], stable: &Snapshot) -> bool {
        let mut names =
            self.moving(stable).map(|path| vsi::shown(&resolved(path).to_string_lossy()));
        names.any(|name| inputs.iter().any(|input| input.path == name))
    }

    fn consider(
        &mut self,
        stable: &Snapshot,
        notices: &mut BTreeSet<Notice>,
    ) -> Result<Option<(Update, Changes)>> {
        self.unreadable.retain(|path, (version, _)| stable.0.get(path) == Some(version));
        let mut aside = BTreeMap::from_iter(
            self.unreadable.iter().map(|(path, it)| (path.clone(), it.1.clone())),
        );
        let irregular = stable.0.iter().filter(|(_, version)| **version == IRREGULAR);
        aside.extend(
            irregular.map(|(path, _)| (path.clone(), "it is not a regular file".to_owned())),
        );
        let sorted = self.sort_out(stable, &mut aside);
        notices.extend(aside.iter().map(|(path, why)| Notice::SetAside(path.clone(), why.clone())));
        let is_vrt = |path: &&PathBuf| {
            path.extension().is_some_and(|it| it.eq_ignore_ascii_case("vrt")) && path.is_file()
        };
        self.sourceless = aside
            .keys()
            .filter(is_vrt)
            .filter(|it| RasterFile::describe(it).is_err())
            .cloned()
            .collect();
        let (job, slcs, step) = match sorted {
            Ok(sorted) => sorted,
            Err(error) if error.is_about_files() => {
                notices.insert(Notice::Waiting(error.to_string()));
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        // GDAL reads a header whether it counts or not.
        if self.any_moving(&step.manifest.inputs, stable) {
            self.considered = None;
            return Ok(None);
        }
        let dates = Vec::from_iter(slcs.iter().map(|slc| slc.date));
        let acquisitions =
            job.network.acquisitions(&job.link.on.stack, &dates, &own_baselines(&slcs))?;
        let arrival = |(slc, acquisition): (&DatedSlc, _)| {
            Arrival::new(slc.date.to_string(), stable.0.get(slc.path()).copied(), acquisition)
        };
        let changes = self.network.advance(slcs.iter().zip(acquisitions).map(arrival).collect());
        self.planned = step.manifest.inputs.clone();
        let polled = BTreeSet::from_iter(
            stable.0.keys().filter(|it| !self.outside.contains(it)).map(|it| resolved(it)),
        );
        self.outside = self
            .planned
            .iter()
            .flat_map(|it| vsi::path_of(it.path.as_ref()))
            .filter(|it| !polled.contains(it))
            .collect();
        if self.current.is_none() && examine(&step, &self.options)? == WriteDecision::UpToDate {
            notices.insert(Notice::UpToDate);
            self.report(&Ok(()));
        }
        if self.current.as_ref() == Some(&self.planned)
            && (changes == Changes::default() || notices.contains(&Notice::UpToDate))
        {
            self.retry = None;
            return Ok(None);
        }
        let update = Update {
            files: stable
                .0
                .keys()
                .filter(|it| !aside.contains_key(*it))
                .map(|it| name(it))
                .collect(),
            dates: dates.iter().map(ToString::to_string).collect(),
            pairs: job.network.pairs.is_none().then(|| self.network.table().pairs().to_vec()),
            is_first: self.current.is_none(),
        };
        Ok(Some((update, changes)))
    }

    /// Sets `aside` what `displacement` refuses, until it has a plan. That depends on the files alone, and
    /// not on the order in which they came.
    fn sort_out(
        &self,
        stable: &Snapshot,
        aside: &mut BTreeMap<PathBuf, String>,
    ) -> Result<(DisplacementJob, Vec<DatedSlc>, Step)> {
        let inputs = &self.job.link.on.stack.inputs;
        let mut twins = Vec::new();
        let mut planned = loop {
            let error = match self.plan_without(stable, aside.keys()) {
                Ok(planned) => break planned,
                Err(error) if error.is_about_files() => error,
                Err(error) => return Err(error),
            };
            let why = vsi::shown(&error.to_string());
            let suspects =
                stable.0.keys().filter(|it| !aside.contains_key(*it) && is_within(it, inputs));
            let Some(file) = find_blamed(error.file(), suspects) else {
                return Err(error.reworded(why));
            };
            let twin =
                find_blamed(error.conflicting_file(), stable.0.keys().filter(|it| *it != file));
            twins.extend(twin.map(|twin| [file, twin]));
            aside.extend([file].into_iter().chain(twin).map(|it| (it.clone(), why.clone())));
        };
        // Of two files of one date neither is the better, unless only one fits the stack.
        for both in twins {
            let with = |file| {
                Some((file, self.plan_without(stable, aside.keys().filter(|it| *it != file)).ok()?))
            };
            if let [Some((file, better)), None] | [None, Some((file, better))] = both.map(with) {
                aside.remove(file);
                planned = better;
            }
        }
        Ok(planned)
    }

    /// Plans `displacement` on the `stable` files, less those that are `aside`.
    fn plan_without<'a>(
        &'a self,
        stable: &'a Snapshot,
        aside: impl Iterator<Item = &'a PathBuf>,
    ) -> Result<(DisplacementJob, Vec<DatedSlc>, Step)> {
        let job = without(&self.job, self.moving(stable).chain(aside).cloned());
        let listing = job.link.on.stack.list()?;
        strays::refuse_stray_burst(&listing)?;
        let slcs = listing.passes()?.swap_remove(0);
        if let [only] = &slcs[..] {
            bail!("there is only the date {}", only.date);
        }
        plan(&job, &self.options, &self.resources).map(|step| (job, slcs, step))
    }

    /// Takes the outcome of the last update. If it failed for no file's fault, returns how long it is until the
    /// next try.
    pub fn report(&mut self, outcome: &Result<()>) -> Option<Duration> {
        let delay = self.retry.take().map_or(FIRST_RETRY, |(_, last)| LONGEST_RETRY.min(2 * last));
        let Err(error) = outcome else {
            (self.current, self.result) =
                (Some(self.planned.clone()), self.promised().unwrap_or_default());
            return None;
        };
        // The result may be anything now.
        self.current.iter_mut().for_each(Vec::clear);
        let (why, inputs) = (error.to_string(), &self.job.link.on.stack.inputs);
        let stable = self.considered.as_ref()?;
        let suspects = stable
            .0
            .keys()
            .filter(|it| !self.unreadable.contains_key(*it) && is_within(it, inputs));
        match find_blamed(error.file(), suspects).cloned() {
            Some(file) => {
                self.unreadable.insert(file.clone(), (stable.0[&file], why));
                self.considered = None;
                None
            }
            None => Some(self.retry.insert((Instant::now() + delay, delay)).1),
        }
    }
}

fn is_within(file: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| file.starts_with(folder))
}

fn name(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

impl Update {
    /// Carries it out for the watch of `job`. Every process of `cluster` calls this.
    pub fn execute(
        &self,
        job: &DisplacementJob,
        options: &Options,
        resources: &Resources,
        cluster: &Cluster,
        observer: &dyn Fn(Event),
    ) -> Result<()> {
        let mut job = without(
            job,
            look(job, &[])?.0.into_keys().filter(|it| !self.files.contains(&name(it))),
        );
        job.network.chosen_among = Some(self.dates.clone());
        job.network.chosen = self.pairs.clone().map(FromIterator::from_iter);
        let options = Options { overwrite: options.overwrite && self.is_first, ..options.clone() };
        let earlier = if self.is_first { Existing::Refuse } else { Existing::Replace };
        let summary = execute_over(earlier, &job, &options, resources, cluster, observer)?;
        (cluster.process() == 0).then(|| observer(Event::Finished(Box::new(summary))));
        Ok(())
    }
}
