//! What comes before the inversion. Each ministack is linked and unwrapped as a stage of its own, so a
//! change to the stack redoes only the ministacks from its own on.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use swathflow_insar::Boxes;
use swathflow_raster::output::{Format, MANIFEST, Manifest, remove_hidden};
use swathflow_raster::source::{Date, DatedSlc, Frame, RealRaster, UnwrappedPairs, Wrapped};
use swathflow_raster::vsi;
use swathflow_tiles::{Result, Shape};

use super::DisplacementJob;
use super::bursts::Burst;
use super::mosaic::Mosaic;
use crate::jobs::executor::Earlier;
use crate::jobs::invert::{Inputs, Model, Solving};
use crate::jobs::neighbourhoods::{LinkMinistack, TEMPORAL_COHERENCE, ministack_name, slc_name};
use crate::jobs::stack::OpenStack;
use crate::jobs::unwrap::Evidence;
use crate::jobs::{
    InterfereJob, Job, LinkJob, NetworkOptions, Options, Resources, Run, StackOptions, Step,
    UnwrapJob,
};

/// The layers of `link` that the result has too.
pub const QUALITY: [&str; 3] = ["shp_count.tif", "amplitude_dispersion.tif", "scatterer_class.tif"];
/// Linked noise has about the coherence of noise at so many looks.
const LOOKS_OF_LINKED_NOISE: f32 = 5.0;

/// A pair of more steps than this needs no coherence of its own: linking has carried its phase over.
const LONGEST_CHECKED: usize = 3;
/// In input pixels. The window tells a coherence of 0.15 from noise.
const CHECKED_REACH: Shape = Shape::new(9, 11);

/// A part is the dates that are linked in one stage: a ministack or, with `--keep`, all.
pub struct Stages {
    job: DisplacementJob,
    bursts: Vec<Burst>,
    /// The grid of the result, and how far on it linking looks around a pixel.
    frame: Frame,
    reach: Shape,
    options: Options,
    parts: Vec<Range<usize>>,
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
        reach: Shape,
        options: &Options,
    ) -> Self {
        let (dates, options) = (bursts[0].input.stack.dates.len(), options.with_crop(None));
        let size = if job.keep { dates } else { job.link.linking.ministack.clamp(2, dates) };
        let parts =
            Vec::from_iter((0..dates).step_by(size).map(|first| first..dates.min(first + size)));
        // What is hidden needs none of the user's choices of format.
        let options = match job.keep {
            true => options,
            false => Options { format: Format::GeoTiff, creation_options: Vec::new(), ..options },
        };
        Self { job, bursts, frame, reach, options, parts }
    }

    fn dates(&self) -> &[Date] {
        &self.bursts[0].input.stack.dates
    }

    fn folder(&self, part: usize) -> PathBuf {
        let output = &self.job.link.on.output;
        if self.job.keep {
            output.clone()
        } else {
            output.join(format!(".swathflow/stages/{part}"))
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
        }
        Ok(Step { memory, warnings, ..steps.swap_remove(0) })
    }

    fn mosaic_job(&self, part: usize) -> Mosaic<'_> {
        let (dates, size) = (self.parts[part].clone(), self.job.link.linking.ministack);
        let coherences = dates
            .clone()
            .step_by(size)
            .map(|date| self.coherence_name(date))
            .filter(|it| it != TEMPORAL_COHERENCE);
        let of_all =
            [TEMPORAL_COHERENCE].into_iter().chain(QUALITY.into_iter().rev()).map(str::to_owned);
        Mosaic {
            bursts: self.bursts.iter().map(|it| (self.linked(part, Some(it)), it.place)).collect(),
            frame: &self.frame,
            names: self.dates()[dates]
                .iter()
                .copied()
                .map(slc_name)
                .chain(coherences)
                .chain(of_all)
                .collect(),
            reach: self.reach,
            output: self.linked(part, None),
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
        let first = if is_again && are_finished { 0 } else { self.parts.len() };
        let stale =
            (first..).map(|part| self.folder(part)).take_while(|folder| vsi::is_folder(folder));
        Vec::from_iter(stale).iter().rev().for_each(|folder| remove_hidden(folder));
    }

    pub fn run(&self, run: &mut Run, model: &Model, solving: Solving) -> Result<()> {
        let (keep, format) = (self.job.keep, self.options.format);
        // What is kept may be the user's own work from those commands.
        let earlier =
            if keep && !self.options.overwrite { Earlier::Refuse } else { Earlier::Replace };
        run.check_shared(0)?;
        run.cluster.share(|| Ok((!keep).then(|| self.tidy(&run.summary.parameters)).is_some()))?;
        vsi::forget(&self.job.link.on.output);
        let (whole, mut phases) = (&self.options, Vec::new());
        for (part, dates) in self.parts.iter().enumerate() {
            for burst in &self.bursts {
                let (job, options) = self.link_job(part, burst, 0.0);
                run.stage(&*job, &options, earlier)?;
            }
            if self.bursts[0].name.is_some() {
                run.stage(&self.mosaic_job(part), whole, earlier)?;
            }
            if keep {
                run.stage(&self.interfere_job(model), whole, earlier)?;
            }
            let own = model
                .pairs()
                .iter()
                .zip(model.pair_names())
                .filter(|(it, _)| dates.contains(&it.1));
            let (pairs, names): (Vec<_>, Vec<String>) = own.unzip();
            let output = self.folder(part).join("unwrap");
            phases.extend(
                names.iter().map(|name| output.join(format.rename(&format!("{name}.unw.tif")))),
            );
            if !pairs.is_empty() {
                run.stage(&UnwrapLinked { stages: self, pairs, output }, whole, earlier)?;
            }
        }
        let last = |name: &str| self.file(self.dates().len() - 1, name);
        let inputs = Inputs {
            pairs: Arc::new(UnwrappedPairs::open(&phases, &[], &[], None)?),
            quality: Some(RealRaster::open(&last(TEMPORAL_COHERENCE), "a temporal coherence")?),
        };
        let quality = QUALITY.map(|name| (name, last(name)));
        solving.run(run, inputs, &quality)?;
        quality.iter().try_for_each(|(name, path)| run.attach_raster(name, path))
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

    /// The file `name` of the part that has `date`.
    fn file(&self, date: usize, name: &str) -> PathBuf {
        self.linked(date / self.parts[0].len(), None).join(self.options.format.rename(name))
    }

    /// That of the ministack of `date`, so that no later date changes a pair.
    fn coherence_name(&self, date: usize) -> String {
        let size = self.job.link.linking.ministack;
        match self.dates().len() > size || !self.job.keep {
            true => ministack_name(self.dates()[date / size * size]),
            false => TEMPORAL_COHERENCE.to_owned(),
        }
    }
}

/// `unwrap` on pairs of linked dates, which need no files of their own.
struct UnwrapLinked<'a> {
    stages: &'a Stages,
    pairs: Vec<(usize, usize)>,
    output: PathBuf,
}

impl Job for UnwrapLinked<'_> {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let (Stages { job, bursts, .. }, dates) = (self.stages, self.stages.dates());
        let slc = |at: usize| DatedSlc::new(dates[at], &self.stages.file(at, &slc_name(dates[at])));
        let pair = |&(first, second): &(usize, usize)| {
            Wrapped::of_pair(
                &[slc(first), slc(second)],
                &self.stages.file(second, &self.stages.coherence_name(second)),
            )
            .map(Arc::new)
        };
        let looks = job.link.linking.stride;
        let Shape { rows, cols } = CHECKED_REACH.over(looks);
        let boxes = Boxes { looks, window: Shape::new(2 * rows + 1, 2 * cols + 1) };
        let evidence = |&(first, second): &(usize, usize)| {
            let slcs = |it: &Burst| {
                (it.place, [first, second].map(|date| Arc::new(it.input.stack.only(date))))
            };
            (second - first <= LONGEST_CHECKED)
                .then(|| Arc::new(Evidence { bursts: bursts.iter().map(slcs).collect(), boxes }))
        };
        let unwrap = UnwrapJob {
            output: self.output.clone(),
            method: job.unwrap_method,
            nlooks: Some(LOOKS_OF_LINKED_NOISE),
            ..UnwrapJob::default()
        };
        let (inputs, evidence) = (self.pairs.iter().map(pair), self.pairs.iter().map(evidence));
        unwrap.plan_for(
            inputs.collect::<Result<_>>()?,
            evidence.collect(),
            &unwrap,
            options,
            resources,
        )
    }
}
