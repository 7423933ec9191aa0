//! What comes before the inversion. Each ministack is linked and unwrapped as a stage of its own, so a
//! change to the stack redoes only the ministacks from its own on.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use swathflow_insar::Boxes;
use swathflow_raster::output::{Format, MANIFEST, remove_hidden};
use swathflow_raster::source::{Date, DatedSlc, RealRaster, Stack, UnwrappedPairs, Wrapped};
use swathflow_raster::vsi;
use swathflow_tiles::{Result, Shape};

use super::DisplacementJob;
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
    input: OpenStack,
    options: Options,
    parts: Vec<Range<usize>>,
    /// Each part's linked files.
    linked: Vec<PathBuf>,
}

impl Stages {
    pub fn new(job: DisplacementJob, input: OpenStack, options: Options) -> Self {
        let dates = input.stack.dates.len();
        let size = if job.keep { dates } else { job.link.linking.ministack.clamp(2, dates) };
        let parts =
            Vec::from_iter((0..dates).step_by(size).map(|first| first..dates.min(first + size)));
        // What is hidden needs none of the user's choices of format.
        let options = match job.keep {
            true => options,
            false => Options { format: Format::GeoTiff, creation_options: Vec::new(), ..options },
        };
        let mut stages = Self { job, input, options, parts, linked: Vec::new() };
        stages.linked =
            (0..stages.parts.len()).map(|part| stages.folder(part).join("link")).collect();
        stages
    }

    fn folder(&self, part: usize) -> PathBuf {
        let output = &self.job.link.on.output;
        if self.job.keep {
            output.clone()
        } else {
            output.join(format!(".swathflow/stages/{part}"))
        }
    }

    /// With a `least_coverage` of 0, the dates are not sampled again.
    fn link_job(&self, part: usize, least_coverage: f64) -> Box<dyn Job + '_> {
        if self.job.keep {
            let mut link: LinkJob = self.job.link.clone();
            (link.on.output, link.on.stack.min_coverage) =
                (self.linked[0].clone(), Some(least_coverage));
            return Box::new(link);
        }
        let stack = self.input.stack.part(0..self.parts[part].end);
        let input =
            OpenStack { inputs: stack.inputs(), stack, least_coverage, ..self.input.clone() };
        Box::new(LinkMinistack { link: &self.job.link, input, folders: &self.linked[..=part] })
    }

    /// The last part's step, with the memory of the largest.
    pub fn plan_linking(&self, resources: &Resources) -> Result<Step> {
        let last = self.parts.len() - 1;
        let complete =
            last.checked_sub(1).map(|part| self.link_job(part, 0.0).plan(&self.options, resources));
        let memory = complete.transpose()?.map_or(0, |step| step.memory);
        let step = self.link_job(last, self.input.least_coverage).plan(&self.options, resources)?;
        Ok(Step { memory: step.memory.max(memory), ..step })
    }

    /// Removes the stages of ministacks that are gone or, to overwrite, all of a run that has finished.
    fn tidy(&self) {
        let made = |folder: &PathBuf| vsi::stat(&folder.join(MANIFEST)).map(|it| it.modified);
        let are_finished = made(&self.linked[0]) <= made(&self.job.link.on.output);
        let first = if self.options.overwrite && are_finished { 0 } else { self.parts.len() };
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
        run.cluster.share(|| Ok((!keep).then(|| self.tidy()).is_some()))?;
        vsi::forget(&self.job.link.on.output);
        let (whole, mut phases) = (Options { crop: None, ..self.options.clone() }, Vec::new());
        for (part, dates) in self.parts.iter().enumerate() {
            run.stage(&*self.link_job(part, 0.0), &self.options, earlier)?;
            if keep {
                run.stage(&self.interfere_job(model), &whole, earlier)?;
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
                run.stage(&UnwrapLinked { stages: self, pairs, output }, &whole, earlier)?;
            }
        }
        let last = |name: &str| self.file(self.input.stack.dates.len() - 1, name);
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
            stack: StackOptions { inputs: self.linked.clone(), ..StackOptions::default() },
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
        self.linked[date / self.parts[0].len()].join(self.options.format.rename(name))
    }

    /// That of the ministack of `date`, so that no later date changes a pair.
    fn coherence(&self, date: usize) -> PathBuf {
        let (dates, size): (&[Date], _) =
            (&self.input.stack.dates, self.job.link.linking.ministack);
        match dates.len() > size || !self.job.keep {
            true => self.file(date, &ministack_name(dates[date / size * size])),
            false => self.file(date, TEMPORAL_COHERENCE),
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
        let Stages { job, input: OpenStack { stack, .. }, .. } = self.stages;
        let slc = |at: usize| {
            DatedSlc::new(stack.dates[at], &self.stages.file(at, &slc_name(stack.dates[at])))
        };
        let pair = |&(first, second): &(usize, usize)| {
            Wrapped::of_pair(&[slc(first), slc(second)], &self.stages.coherence(second))
                .map(Arc::new)
        };
        let looks = job.link.linking.stride;
        let Shape { rows, cols } = CHECKED_REACH.over(looks);
        let boxes = Boxes { looks, window: Shape::new(2 * rows + 1, 2 * cols + 1) };
        let evidence = |&(first, second): &(usize, usize)| {
            let slcs = || [first, second].map(|date| Arc::<Stack>::new(stack.only(date)));
            (second - first <= LONGEST_CHECKED).then(|| Arc::new(Evidence { slcs: slcs(), boxes }))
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
