//! `watch`: turns the changes of a folder into plans for the executor.

mod arrivals;
mod network;

use swathflow_jobs::{
    DisplacementJob, Event, Existing, Options, Resources, Step, examine, execute_over, plan,
};
use swathflow_raster::output::{InputFile, MANIFEST, Manifest, WriteDecision, resolved};
use swathflow_raster::source::RasterFile;
use swathflow_runner::Cluster;

use crate::snapshot::{FileVersion, IRREGULAR, Snapshot};
use arrivals::Arrived;
pub use network::Changes;
use network::{Arrival, LiveNetwork};

use crate::prelude::*;

/// The wait after an update has failed with no file to blame. Each later wait is twice as long.
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(3600);

/// A state of a watch that the user should know of. None is reported again while it lasts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WatchEvent {
    /// A file that is left out until it changes, with the reason.
    SetAside(PathBuf, String),
    /// The reason why no result can be made of the folder as it is.
    Waiting(String),
    /// A result that was up to date when the watch began.
    UpToDate,
}

/// One run of `displacement` on the usable files. It is plain data, so other processes can carry it out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Update {
    files: BTreeSet<String>,
    dates: Vec<String>,
    /// The selected pairs, unless a list gives them.
    pairs: Option<Vec<(usize, usize)>>,
    /// True until the watch has made the output its own.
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
    indirect_inputs: Vec<PathBuf>,
    /// The lengths of the output's files, by its manifest, when it was last current.
    result: BTreeMap<PathBuf, u64>,
    /// The stable files that the last plan was made for.
    considered: Option<Snapshot>,
    /// The inputs of the last update that was handed out, and of the last that succeeded.
    planned: Vec<InputFile>,
    current: Option<Vec<InputFile>>,
    /// The files that an update could not read.
    unreadable: BTreeMap<PathBuf, (FileVersion, String)>,
    /// The VRTs among the files set aside that cannot be opened.
    broken_vrts: Vec<PathBuf>,
    reported: BTreeSet<WatchEvent>,
    retry: Option<(Instant, Duration)>,
}

/// Lists the watched folder, the files that options name, and any `more`.
fn snapshot_of(job: &DisplacementJob, more: &[PathBuf]) -> Result<Snapshot> {
    let stack = &job.link.common.stack;
    let of_stack = [&stack.masking.mask, &stack.flatten, &stack.baselines, &stack.choice.dates];
    let named = of_stack.into_iter().chain([&job.network.pairs, &job.series.correction]).flatten();
    let named = named.chain(&job.products.dem).chain(&job.products.orbits);
    let roots = Vec::from_iter(stack.inputs.iter().chain(named).chain(more).cloned());
    Snapshot::take(&roots, Some(&job.link.common.output))
}

fn without(job: &DisplacementJob, files: impl IntoIterator<Item = PathBuf>) -> DisplacementJob {
    let mut job = job.clone();
    job.link.common.stack.choice.set_aside = Some(files.into_iter().collect());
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
    /// Starts to watch the inputs of `job`.
    ///
    /// # Errors
    ///
    /// Fails unless the inputs are folders, or prefixes on an object store, other than the output.
    pub fn new(job: DisplacementJob, options: Options, resources: Resources) -> Result<Self> {
        for input in &job.link.common.stack.inputs {
            if !vsi::is_on_store(input) && !vsi::is_folder(input) {
                bail!("{} is not a folder, and `watch` needs one", input.display());
            }
            if resolved(input) == resolved(&job.link.common.output) {
                bail!("{} is watched; write the results to another folder", input.display());
            }
        }
        Ok(Self {
            network: LiveNetwork::new(job.network.limits()),
            polled: snapshot_of(&job, &[])?,
            indirect_inputs: Vec::new(),
            result: BTreeMap::new(),
            considered: None,
            planned: Vec::new(),
            current: None,
            unreadable: BTreeMap::new(),
            broken_vrts: Vec::new(),
            reported: BTreeSet::new(),
            retry: None,
            job,
            options,
            resources,
        })
    }

    /// Lists the folder, and returns an update if one is due. A file counts once it is the same as at the last
    /// poll. Pass the update's outcome to [`report`](Self::report).
    ///
    /// # Errors
    ///
    /// Fails only for a cause that no change of the folder would mend.
    pub fn poll(&mut self, observer: &dyn Fn(&WatchEvent)) -> Result<Option<(Update, Changes)>> {
        let mut events = BTreeSet::new();
        let outcome = match snapshot_of(&self.job, &self.indirect_inputs) {
            Ok(now) => {
                let stable = now.unchanged_since(&self.polled);
                self.polled = now;
                let is_due = self.retry.is_some_and(|(at, _)| at <= Instant::now())
                    || self.is_damaged()
                    || self.has_new_vrt_source();
                if self.considered.as_ref() == Some(&stable) && !is_due
                    || self.is_any_changing(&self.planned, &stable)
                {
                    return Ok(None);
                }
                self.considered = Some(stable.clone());
                self.consider(&stable, &mut events)
            }
            Err(error) => {
                self.considered = None;
                events.insert(WatchEvent::Waiting(error.to_string()));
                Ok(None)
            }
        };
        events.difference(&self.reported).for_each(observer);
        self.reported = events;
        outcome
    }

    /// Tells whether the watch has yet to be polled.
    pub fn is_new(&self) -> bool {
        self.considered.is_none() && self.planned.is_empty() && self.reported.is_empty()
    }

    fn published_files(&self) -> Option<BTreeMap<PathBuf, u64>> {
        let output = &self.job.link.common.output;
        let manifest = output.join(MANIFEST);
        let files = Manifest::read(&manifest).ok()??.files.into_iter();
        let own = (manifest.clone(), vsi::stat(&manifest)?.bytes);
        Some(files.map(|(name, bytes)| (output.join(name), bytes)).chain([own]).collect())
    }

    /// Tells whether someone has removed or truncated a file of the result, which then counts as out of date.
    fn is_damaged(&mut self) -> bool {
        let Ok(now) = Snapshot::take(std::slice::from_ref(&self.job.link.common.output), None)
        else {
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

    /// Tells whether a VRT that was set aside for its sources can be opened now.
    fn has_new_vrt_source(&mut self) -> bool {
        let before = self.broken_vrts.len();
        self.broken_vrts.retain(|vrt| RasterFile::describe(vrt).is_err());
        self.broken_vrts.len() < before
    }

    fn changing<'a>(&'a self, stable: &'a Snapshot) -> impl Iterator<Item = &'a PathBuf> {
        self.polled.0.keys().filter(|path| !stable.0.contains_key(*path))
    }

    fn is_any_changing(&self, inputs: &[InputFile], stable: &Snapshot) -> bool {
        let mut names =
            self.changing(stable).map(|path| vsi::shown(&resolved(path).to_string_lossy()));
        names.any(|name| inputs.iter().any(|input| input.path == name))
    }

    fn consider(
        &mut self,
        stable: &Snapshot,
        events: &mut BTreeSet<WatchEvent>,
    ) -> Result<Option<(Update, Changes)>> {
        self.unreadable.retain(|path, (version, _)| stable.0.get(path) == Some(version));
        let unreadable = self.unreadable.iter().map(|(path, (_, why))| (path.clone(), why.clone()));
        let mut aside = BTreeMap::from_iter(unreadable);
        for (path, _) in stable.0.iter().filter(|(_, version)| **version == IRREGULAR) {
            aside.insert(path.clone(), "it is not a regular file".to_owned());
        }
        let sorted = self.plan_with_usable_files(stable, &mut aside);
        events.extend(aside.clone().into_iter().map(|(path, why)| WatchEvent::SetAside(path, why)));
        let is_vrt = |path: &&PathBuf| {
            path.extension().is_some_and(|it| it.eq_ignore_ascii_case("vrt")) && path.is_file()
        };
        let broken = aside.keys().filter(is_vrt).filter(|vrt| RasterFile::describe(vrt).is_err());
        self.broken_vrts = broken.cloned().collect();
        let (job, arrived, step) = match sorted {
            Ok(sorted) => sorted,
            Err(error) if error.is_about_files() => {
                events.insert(WatchEvent::Waiting(error.to_string()));
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        // GDAL reads a header whether it counts or not.
        if self.is_any_changing(&step.manifest.inputs, stable) {
            self.considered = None;
            return Ok(None);
        }
        let dates = Vec::from_iter(arrived.iter().map(|it| it.date));
        let baselines = Vec::from_iter(arrived.iter().map(|it| it.baseline));
        let acquisitions = job.network.acquisitions(&job.link.common.stack, &dates, &baselines)?;
        let arrival = |(it, acquisition): (&Arrived, _)| {
            Arrival::new(it.date.to_string(), stable.0.get(&it.file).copied(), acquisition)
        };
        let changes = self.network.advance(arrived.iter().zip(acquisitions).map(arrival).collect());
        self.planned = step.manifest.inputs.clone();
        let direct = stable.0.keys().filter(|path| !self.indirect_inputs.contains(path));
        let direct = BTreeSet::from_iter(direct.map(|path| resolved(path)));
        let inputs = self.planned.iter().flat_map(|input| vsi::path_of(input.path.as_ref()));
        self.indirect_inputs = inputs.filter(|path| !direct.contains(path)).collect();
        if self.current.is_none() && examine(&step, &self.options)? == WriteDecision::UpToDate {
            events.insert(WatchEvent::UpToDate);
            self.report(&Ok(()));
        }
        if self.current.as_ref() == Some(&self.planned)
            && (changes == Changes::default() || events.contains(&WatchEvent::UpToDate))
        {
            self.retry = None;
            return Ok(None);
        }
        let usable = stable.0.keys().filter(|path| !aside.contains_key(*path));
        let update = Update {
            files: usable.map(|path| name(path)).collect(),
            dates: dates.iter().map(ToString::to_string).collect(),
            pairs: job.network.pairs.is_none().then(|| self.network.table().pairs().to_vec()),
            is_first: self.current.is_none(),
        };
        Ok(Some((update, changes)))
    }

    /// Sets `aside` what `displacement` refuses, until it has a plan. That depends on the files alone, and
    /// not on the order in which they came.
    fn plan_with_usable_files(
        &self,
        stable: &Snapshot,
        aside: &mut BTreeMap<PathBuf, String>,
    ) -> Result<(DisplacementJob, Vec<Arrived>, Step)> {
        let inputs = &self.job.link.common.stack.inputs;
        let mut duplicates = Vec::new();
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
            let duplicate =
                find_blamed(error.conflicting_file(), stable.0.keys().filter(|it| *it != file));
            duplicates.extend(duplicate.map(|duplicate| [file, duplicate]));
            aside.extend([file].into_iter().chain(duplicate).map(|it| (it.clone(), why.clone())));
        };
        // Of two files of one date neither is the better, unless only one fits the stack.
        for both in duplicates {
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
    ) -> Result<(DisplacementJob, Vec<Arrived>, Step)> {
        let job = without(&self.job, self.changing(stable).chain(aside).cloned());
        let arrived = arrivals::list(&job, &self.options, &self.resources)?;
        if let [only] = &arrived[..] {
            bail!("there is only the date {}", only.date);
        }
        plan(&job, &self.options, &self.resources).map(|step| (job, arrived, step))
    }

    /// Records the outcome of the last update. If that failed with no file to blame, returns the time until the
    /// next attempt.
    pub fn report(&mut self, outcome: &Result<()>) -> Option<Duration> {
        let delay = self.retry.take().map_or(FIRST_RETRY, |(_, last)| LONGEST_RETRY.min(2 * last));
        let Err(error) = outcome else {
            self.current = Some(self.planned.clone());
            self.result = self.published_files().unwrap_or_default();
            return None;
        };
        // The result may be anything now.
        self.current.iter_mut().for_each(Vec::clear);
        let inputs = &self.job.link.common.stack.inputs;
        let stable = self.considered.as_ref()?;
        let readable = stable.0.keys().filter(|it| !self.unreadable.contains_key(*it));
        let suspects = readable.filter(|it| is_within(it, inputs));
        match find_blamed(error.file(), suspects).cloned() {
            Some(file) => {
                self.unreadable.insert(file.clone(), (stable.0[&file], error.to_string()));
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
    /// Runs the update for the watch of `job`. Every process of `cluster` calls this.
    ///
    /// # Errors
    ///
    /// Fails if `displacement` does.
    pub fn execute(
        &self,
        job: &DisplacementJob,
        options: &Options,
        resources: &Resources,
        cluster: &Cluster,
        observer: &dyn Fn(Event),
    ) -> Result<()> {
        let files = snapshot_of(job, &[])?.0.into_keys();
        let mut job = without(job, files.filter(|file| !self.files.contains(&name(file))));
        job.network.chosen_among = Some(self.dates.clone());
        job.network.chosen = self.pairs.clone().map(FromIterator::from_iter);
        let options = Options { overwrite: options.overwrite && self.is_first, ..options.clone() };
        let earlier = if self.is_first { Existing::Refuse } else { Existing::Replace };
        let summary = execute_over(earlier, &job, &options, resources, cluster, observer)?;
        (cluster.process() == 0).then(|| observer(Event::Finished(Box::new(summary))));
        Ok(())
    }
}
