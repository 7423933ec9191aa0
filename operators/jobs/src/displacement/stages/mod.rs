//! What comes before the inversion. Each ministack is linked, grouped and unwrapped in stages of its own, so a
//! change to the stack redoes only the ministacks from its own on, and the network of points.

mod linking;
mod mosaics;
mod unwrapping;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::iter::once;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use swathflow_formats::open_pairs;
use swathflow_raster::output::{Format, MANIFEST, Manifest, remove_hidden};
use swathflow_raster::source::{Date, GeoGrid, RealRaster, UnwrappedPairs};
use swathflow_raster::vsi;
use swathflow_tiles::{Result, Shape};

use super::bursts::Burst;
use super::points::{CLASSES, DateFiles, PointsJob, wanted_pairs};
use super::{DisplacementJob, gaps};
use crate::executor::Existing;
use crate::invert::{Inputs, Model, PointFiles, Solving};
use crate::memberships::MembershipFile;
use crate::neighbourhoods::{TEMPORAL_COHERENCE, slc_name};
use crate::{Options, Run};
use unwrapping::UnwrapLinked;

/// The layers of `link` that the result has too.
pub const QUALITY: [&str; 3] = [SHP_COUNT, DISPERSION, CLASSES];
const SHP_COUNT: &str = "shp_count.tif";
const DISPERSION: &str = "amplitude_dispersion.tif";
/// The stages that depend on all dates.
const FINAL_STAGES: [&str; 3] = ["points", "late-pairs", "points-again"];

/// A part is the dates that are linked in one stage: a ministack or, with `--keep`, all.
pub struct Stages {
    job: DisplacementJob,
    bursts: Vec<Burst>,
    /// The grid of the result, and how far on it linking looks around a pixel.
    frame: GeoGrid,
    reach: Shape,
    /// The largest window of linking, in input pixels.
    window: Shape,
    /// For the stages that the user may keep, and for those that are always hidden.
    options: Options,
    hidden_options: Options,
    parts: Vec<Range<usize>>,
    ministacks: Vec<Range<usize>>,
}

impl Stages {
    pub fn new(
        job: DisplacementJob,
        bursts: Vec<Burst>,
        frame: GeoGrid,
        [window, reach]: [Shape; 2],
        options: &Options,
    ) -> Result<Self> {
        let dates = &bursts[0].input.stack.dates;
        let ministacks = Vec::from_iter(job.link.linking.settings(dates)?.ministacks());
        let parts =
            if job.keep { Vec::from_iter(once(0..dates.len())) } else { ministacks.clone() };
        let options = options.with_crop(None);
        // What is hidden needs none of the user's choices of format.
        let hidden_options =
            Options { format: Format::GeoTiff, creation_options: Vec::new(), ..options.clone() };
        let options = if job.keep { options } else { hidden_options.clone() };
        Ok(Self { job, bursts, frame, reach, window, options, hidden_options, parts, ministacks })
    }

    fn dates(&self) -> &[Date] {
        &self.bursts[0].input.stack.dates
    }

    /// The hidden folder of a ministack, by its number, or of another stage.
    fn hidden(&self, stage: impl Display) -> PathBuf {
        self.job.link.on.output.join(format!(".swathflow/stages/{stage}"))
    }

    fn folder(&self, part: usize) -> PathBuf {
        if self.job.keep { self.job.link.on.output.clone() } else { self.hidden(part) }
    }

    /// The groups of one burst or, with none, of all the ground.
    fn grouped(&self, ministack: usize, burst: Option<&Burst>) -> PathBuf {
        match burst.and_then(|it| it.name.as_ref()) {
            Some(name) => self.hidden(ministack).join("burst-groups").join(name),
            None => self.hidden(ministack).join("groups"),
        }
    }

    /// The linked files of one burst or, with none, of all the ground.
    fn linked(&self, part: usize, burst: Option<&Burst>) -> PathBuf {
        match burst.and_then(|it| it.name.as_ref()) {
            Some(name) => self.folder(part).join("bursts").join(name),
            None => self.folder(part).join("link"),
        }
    }

    /// Removes the stages of ministacks that are gone or, to overwrite a finished run with the same
    /// `parameters`, all. With others, each stage knows whether they concern it.
    fn tidy(&self, parameters: &BTreeMap<String, Value>) {
        let earlier = Manifest::read(&self.job.link.on.output.join(MANIFEST)).ok().flatten();
        let is_again =
            self.options.overwrite && earlier.is_some_and(|it| it.parameters == *parameters);
        let made = |folder: &PathBuf| vsi::stat(&folder.join(MANIFEST)).map(|it| it.modified);
        let are_finished =
            made(&self.linked(0, self.bursts.first())) <= made(&self.job.link.on.output);
        let first = if is_again && are_finished { 0 } else { self.ministacks.len() };
        let stale = (first..)
            .map(|ministack| self.hidden(ministack))
            .take_while(|folder| vsi::is_folder(folder));
        let points = FINAL_STAGES
            .map(|stage| self.hidden(stage))
            .into_iter()
            .filter(|folder| first == 0 && vsi::is_folder(folder));
        Vec::from_iter(stale.chain(points)).iter().rev().for_each(|folder| remove_hidden(folder));
    }

    /// Runs all stages and the inversion. With `crosses_gaps`, pairs are added to the `model`'s where gaps call for them.
    pub fn run(
        &self,
        run: &mut Run,
        model: &Model,
        crosses_gaps: bool,
        solving: Solving,
    ) -> Result<()> {
        run.check_shared(0)?;
        run.cluster.share(|| {
            self.tidy(&run.summary.parameters);
            Ok(())
        })?;
        vsi::forget(&self.job.link.on.output);
        self.link(run)?;
        let groups =
            (0..self.dates().len()).map(|date| MembershipFile::open(&self.groups(date, None)));
        let groups = groups.collect::<Result<Vec<_>>>()?;
        let added = crosses_gaps
            .then(|| gaps::find(run, &groups, model.size, solving.resources))
            .transpose()?;
        let mut model = model.with_gap_pairs(added.unwrap_or_default());
        let mut phases = self.unwrap(run, &model, &groups)?;
        let [mut folder, late_pairs, again] = FINAL_STAGES.map(|stage| self.hidden(stage));
        let mut pairs = self.solve_points(run, &model, &groups, &phases, &folder)?;

        // Only the network shows the dates on which a point stays bright and loses its phase.
        let mut late = if crosses_gaps { wanted_pairs(&folder)? } else { Vec::new() };
        late.retain(|pair| !model.pairs().contains(pair));
        if !late.is_empty() {
            phases.extend(late.iter().map(|&pair| late_pairs.join(self.unwrapped_name(pair))));
            model = model.with_gap_pairs(late.clone());
            let unwrap =
                UnwrapLinked { stages: self, pairs: late, groups: &groups, output: late_pairs };
            run.stage(&unwrap, &self.hidden_options, Existing::Replace)?;
            pairs = self.solve_points(run, &model, &groups, &phases, &again)?;
            folder = again;
        }
        run.fact("pairs", model.pairs().len());

        let model = Arc::new(model);
        let inputs = Inputs {
            pairs,
            quality: Some(RealRaster::open(
                &folder.join(TEMPORAL_COHERENCE),
                "a temporal coherence",
            )?),
            points: Some(Arc::new(PointFiles::open(&folder, model.pair_names())?)),
        };
        let quality = QUALITY.map(|name| {
            (name, if name == CLASSES { folder.join(name) } else { self.of_all_dates(name) })
        });
        solving.for_model(&model, inputs.pairs.extent)?.run(run, inputs, &quality)?;
        quality.iter().try_for_each(|(name, path)| run.attach_raster(name, path))
    }

    /// Solves the network of points into `output`, and returns the pairs of `phases`, which it amends.
    fn solve_points(
        &self,
        run: &mut Run,
        model: &Model,
        groups: &[MembershipFile],
        phases: &[PathBuf],
        output: &Path,
    ) -> Result<Arc<UnwrappedPairs>> {
        let of_date = |(date, groups)| DateFiles {
            linked: self.slc(date, None),
            groups,
            temporal_coherence: self.temporal_coherence(date),
        };
        let points = PointsJob {
            model,
            dates: groups.iter().cloned().enumerate().map(of_date).collect(),
            pairs: Arc::new(open_pairs(phases, &[], &[])?),
            dispersion: self.of_all_dates(DISPERSION),
            classes: self.of_all_dates(CLASSES),
            output: output.to_owned(),
        };
        run.stage(&points, &self.hidden_options, Existing::Replace).map(|()| points.pairs)
    }

    /// What is kept may be the user's own work from those commands.
    fn earlier(&self) -> Existing {
        if self.job.keep && !self.options.overwrite { Existing::Refuse } else { Existing::Replace }
    }

    /// The linked file `name` of the part that has `date`.
    fn file(&self, date: usize, burst: Option<&Burst>, name: &str) -> PathBuf {
        self.linked(date / self.parts[0].len(), burst).join(self.options.format.rename(name))
    }

    /// The linked file `name` that is of all dates.
    fn of_all_dates(&self, name: &str) -> PathBuf {
        self.file(self.dates().len() - 1, None, name)
    }

    fn slc(&self, date: usize, burst: Option<&Burst>) -> PathBuf {
        self.file(date, burst, &slc_name(self.dates()[date]))
    }

    fn groups(&self, date: usize, burst: Option<&Burst>) -> PathBuf {
        self.grouped(date / self.ministacks[0].len(), burst)
            .join(MembershipFile::name(self.dates()[date]))
    }

    /// That of the ministack of `date`, so that no later date changes a pair.
    fn temporal_coherence(&self, date: usize) -> PathBuf {
        self.grouped(date / self.ministacks[0].len(), None).join(TEMPORAL_COHERENCE)
    }
}
