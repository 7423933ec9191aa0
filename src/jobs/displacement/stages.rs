//! What comes before the inversion. Each ministack is linked, grouped and unwrapped in stages of its own, so a
//! change to the stack redoes only the ministacks from its own on, and the network of points.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use swathflow_insar::DateGrouping;
use swathflow_raster::output::{Format, MANIFEST, Manifest, remove_hidden};
use swathflow_raster::source::{Date, DatedSlc, Frame, RealRaster, UnwrappedPairs, Wrapped};
use swathflow_raster::vsi;
use swathflow_tiles::{Rect, Result, Shape};

use super::bursts::Burst;
use super::groups::GroupMinistack;
use super::mosaic::{BurstFiles, Mosaic};
use super::points::{CLASSES, DateFiles, PointsJob, wanted_pairs};
use super::{DisplacementJob, gaps};
use crate::jobs::executor::Earlier;
use crate::jobs::invert::{Inputs, Model, PointFiles, Solving};
use crate::jobs::memberships::MembershipFile;
use crate::jobs::neighbourhoods::{
    LOOKS, LinkMinistack, TEMPORAL_COHERENCE, ministack_looks_name, ministack_name, slc_name,
};
use crate::jobs::stack::OpenStack;
use crate::jobs::unwrap::PairMask;
use crate::jobs::{
    InterfereJob, Job, LinkJob, NetworkOptions, Options, Resources, Run, StackOptions, Step,
    UnwrapJob,
};

/// The layers of `link` that the result has too.
pub const QUALITY: [&str; 3] = [SHP_COUNT, DISPERSION, CLASSES];
const SHP_COUNT: &str = "shp_count.tif";
const DISPERSION: &str = "amplitude_dispersion.tif";
/// The stages that depend on all dates.
const FINAL_STAGES: [&str; 3] = ["points", "late-pairs", "points-again"];
/// Linked noise has about the coherence of noise at so many looks.
const LOOKS_OF_LINKED_NOISE: f32 = 5.0;

/// A part is the dates that are linked in one stage: a ministack or, with `--keep`, all.
pub struct Stages {
    job: DisplacementJob,
    bursts: Vec<Burst>,
    /// The grid of the result, and how far on it linking looks around a pixel.
    frame: Frame,
    reach: Shape,
    /// The largest window of linking, in input pixels.
    window: Shape,
    /// For the stages that the user may keep, and for those that are always hidden.
    options: Options,
    hidden_options: Options,
    parts: Vec<Range<usize>>,
    ministacks: Vec<Range<usize>>,
}

/// `link` for all the dates of one burst.
struct LinkWhole(LinkJob, OpenStack);

impl Job for LinkWhole {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        self.0.plan_for(self.1.clone(), options, resources)
    }
}

impl Stages {
    pub fn new(
        job: DisplacementJob,
        bursts: Vec<Burst>,
        frame: Frame,
        [window, reach]: [Shape; 2],
        options: &Options,
    ) -> Self {
        let (dates, options) = (bursts[0].input.stack.dates.len(), options.with_crop(None));
        let cut = |size: usize| {
            Vec::from_iter((0..dates).step_by(size).map(|first| first..dates.min(first + size)))
        };
        let ministacks = cut(job.link.linking.ministack.clamp(2, dates));
        let parts = if job.keep { cut(dates) } else { ministacks.clone() };
        // What is hidden needs none of the user's choices of format.
        let hidden_options =
            Options { format: Format::GeoTiff, creation_options: Vec::new(), ..options.clone() };
        let options = if job.keep { options } else { hidden_options.clone() };
        Self { job, bursts, frame, reach, window, options, hidden_options, parts, ministacks }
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

    /// With its options. With a `least_coverage` of 0, the dates are not sampled again.
    fn link_job(
        &self,
        part: usize,
        burst: &Burst,
        least_coverage: f64,
    ) -> (Box<dyn Job + '_>, Options) {
        let (options, folders) = (
            self.options.with_crop(burst.crop()),
            Vec::from_iter((0..=part).map(|it| self.linked(it, Some(burst)))),
        );
        if self.job.keep {
            let mut link: LinkJob = self.job.link.clone();
            link.on.output = folders[0].clone();
            return (
                Box::new(LinkWhole(link, OpenStack { least_coverage, ..burst.input.clone() })),
                options,
            );
        }
        let stack = burst.input.stack.part(0..self.parts[part].end);
        let input =
            OpenStack { inputs: stack.inputs(), stack, least_coverage, ..burst.input.clone() };
        (Box::new(LinkMinistack { link: &self.job.link, input, folders }), options)
    }

    /// A step of the last part, with the memory of the largest and the warnings of all bursts.
    pub fn plan_linking(&self, resources: &Resources) -> Result<Step> {
        let (last, mut memory, mut warnings, mut steps) =
            (self.parts.len() - 1, 0, Vec::new(), Vec::new());
        for burst in &self.bursts {
            let plan = |part, least| {
                let (job, options) = self.link_job(part, burst, least);
                job.plan(&options, resources)
            };
            let complete = last.checked_sub(1).map(|part| plan(part, 0.0)).transpose()?;
            let step = plan(last, burst.input.least_coverage)?;
            memory = complete.iter().chain([&step]).map(|it| it.memory).fold(memory, usize::max);
            warnings.extend(Vec::from_iter(
                step.warnings.iter().filter(|it| !warnings.contains(*it)).cloned(),
            ));
            steps.push(step);
            for ministack in self.ministacks.len().saturating_sub(2)..self.ministacks.len() {
                memory = memory.max(
                    self.group_job(ministack, burst).plan(&self.hidden_options, resources)?.memory,
                );
            }
        }
        Ok(Step { memory, warnings, ..steps.swap_remove(0) })
    }

    fn group_job(&self, ministack: usize, burst: &Burst) -> GroupMinistack {
        let (own, stride) = (self.ministacks[ministack].clone(), self.job.link.linking.stride);
        let grouping = DateGrouping { own: own.clone(), stride, window: self.window };
        let (mut stack, burst) = (burst.input.stack.part(grouping.seen()), Some(burst));
        let crop = stack.extent.crop;
        stack.extent.crop = Rect::at(crop.top, crop.left, crop.shape().over(stride).times(stride));
        // A kept stack of one ministack has no files by ministack.
        let quality = match self.job.keep && self.ministacks.len() == 1 {
            true => [LOOKS, TEMPORAL_COHERENCE].map(str::to_owned),
            false => {
                [ministack_looks_name, ministack_name].map(|name| name(self.dates()[own.start]))
            }
        };
        GroupMinistack {
            stack,
            linked: grouping.seen().map(|date| self.slc(date, burst)).collect(),
            earlier: (grouping.seen().start..own.start)
                .map(|date| self.groups(date, burst))
                .collect(),
            quality: quality.map(|name| self.file(own.start, burst, &name)),
            output: self.grouped(ministack, burst),
            grouping,
        }
    }

    /// Joins the bursts' files of these `names`, which `file` finds, into `output`.
    fn mosaic_job(
        &self,
        names: Vec<String>,
        file: impl Fn(&Burst, &str) -> PathBuf,
        output: PathBuf,
    ) -> Mosaic<'_> {
        let of_burst = |burst: &Burst| BurstFiles {
            name: burst.name.clone().unwrap_or_default(),
            place: burst.place,
            files: names.iter().map(|name| file(burst, name)).collect(),
        };
        Mosaic {
            bursts: self.bursts.iter().map(of_burst).collect(),
            frame: &self.frame,
            names,
            reach: self.reach,
            output,
        }
    }

    fn linked_mosaic(&self, part: usize) -> Mosaic<'_> {
        let dates = self.parts[part].clone();
        let of_all =
            [TEMPORAL_COHERENCE].into_iter().chain(QUALITY.into_iter().rev()).map(str::to_owned);
        let names = self.dates()[dates.clone()].iter().copied().map(slc_name).chain(of_all);
        self.mosaic_job(
            names.collect(),
            |burst, name| self.file(dates.start, Some(burst), name),
            self.linked(part, None),
        )
    }

    fn grouped_mosaic(&self, ministack: usize) -> Mosaic<'_> {
        let dates = self.ministacks[ministack].clone();
        let names = self.dates()[dates.clone()].iter().copied().map(MembershipFile::name);
        // With the linked mosaic's counts, each pixel comes from the same burst as there.
        let file = |burst: &Burst, name: &str| match name {
            SHP_COUNT => self.file(dates.start, Some(burst), name),
            _ => self.grouped(ministack, Some(burst)).join(name),
        };
        let names = names.chain([TEMPORAL_COHERENCE, SHP_COUNT].map(str::to_owned));
        self.mosaic_job(names.collect(), file, self.grouped(ministack, None))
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
            run.stage(&unwrap, &self.hidden_options, Earlier::Replace)?;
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
            pairs: Arc::new(UnwrappedPairs::open(phases, &[], &[], None)?),
            dispersion: self.of_all_dates(DISPERSION),
            classes: self.of_all_dates(CLASSES),
            output: output.to_owned(),
        };
        run.stage(&points, &self.hidden_options, Earlier::Replace).map(|()| points.pairs)
    }

    /// What is kept may be the user's own work from those commands.
    fn earlier(&self) -> Earlier {
        if self.job.keep && !self.options.overwrite { Earlier::Refuse } else { Earlier::Replace }
    }

    /// Links and groups all dates, and joins the bursts.
    fn link(&self, run: &mut Run) -> Result<()> {
        let has_bursts = self.bursts[0].name.is_some();
        for part in 0..self.parts.len() {
            for burst in &self.bursts {
                let (job, options) = self.link_job(part, burst, 0.0);
                run.stage(&*job, &options, self.earlier())?;
            }
            if has_bursts {
                run.stage(&self.linked_mosaic(part), &self.options, self.earlier())?;
            }
        }
        for ministack in 0..self.ministacks.len() {
            for burst in &self.bursts {
                run.stage(
                    &self.group_job(ministack, burst),
                    &self.hidden_options,
                    Earlier::Replace,
                )?;
            }
            if has_bursts {
                run.stage(&self.grouped_mosaic(ministack), &self.hidden_options, Earlier::Replace)?;
            }
        }
        Ok(())
    }

    /// Unwraps each pair in the part of its later date, where the dates' `groups` say that it is data. Returns their files.
    fn unwrap(
        &self,
        run: &mut Run,
        model: &Model,
        groups: &[MembershipFile],
    ) -> Result<Vec<PathBuf>> {
        if self.job.keep {
            run.stage(&self.interfere_job(model), &self.options, self.earlier())?;
        }
        let mut phases = Vec::new();
        for (part, dates) in self.parts.iter().enumerate() {
            let pairs = Vec::from_iter(
                model.pairs().iter().copied().filter(|pair| dates.contains(&pair.1)),
            );
            let output = self.folder(part).join("unwrap");
            phases.extend(
                pairs.iter().map(|&pair| {
                    output.join(self.options.format.rename(&self.unwrapped_name(pair)))
                }),
            );
            if !pairs.is_empty() {
                run.stage(
                    &UnwrapLinked { stages: self, pairs, groups, output },
                    &self.options,
                    self.earlier(),
                )?;
            }
        }
        Ok(phases)
    }

    fn unwrapped_name(&self, (first, second): (usize, usize)) -> String {
        format!("{}_{}.unw.tif", self.dates()[first], self.dates()[second])
    }

    fn interfere_job(&self, model: &Model) -> InterfereJob {
        InterfereJob {
            output: self.folder(0).join("interfere"),
            stack: StackOptions { inputs: vec![self.linked(0, None)], ..StackOptions::default() },
            network: NetworkOptions {
                chosen: Some(model.pairs().iter().copied().collect()),
                chosen_among: None,
                ..self.job.network.clone()
            },
            ..InterfereJob::default()
        }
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

/// `unwrap` on pairs of linked dates, which need no files of their own.
struct UnwrapLinked<'a> {
    stages: &'a Stages,
    pairs: Vec<(usize, usize)>,
    groups: &'a [MembershipFile],
    output: PathBuf,
}

impl Job for UnwrapLinked<'_> {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let stages = self.stages;
        let slc = |date: usize| DatedSlc::new(stages.dates()[date], &stages.slc(date, None));
        let pair = |&(first, second): &(usize, usize)| {
            Wrapped::of_pair(&[slc(first), slc(second)], &stages.temporal_coherence(second))
                .map(Arc::new)
        };
        let mask = |&(first, second): &(usize, usize)| {
            PairMask([first, second].map(|date| self.groups[date].clone()))
        };
        let unwrap = UnwrapJob {
            output: self.output.clone(),
            method: stages.job.unwrap_method,
            nlooks: Some(LOOKS_OF_LINKED_NOISE),
            ..UnwrapJob::default()
        };
        let (inputs, masks) = (self.pairs.iter().map(pair), self.pairs.iter().map(mask));
        unwrap.plan_for(
            inputs.collect::<Result<_>>()?,
            masks.collect(),
            &unwrap,
            options,
            resources,
        )
    }
}
