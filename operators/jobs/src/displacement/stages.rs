//! The stages before the inversion, in files. Each ministack is linked, grouped and unwrapped in stages of
//! its own, so a change to the stack redoes only the ministacks from its own on, and the network of points.

use std::fmt::Display;
use std::ops::Range;

use swathflow_formats::layers::phase_layer;
use swathflow_insar::passes::{GapPass, SolvedPoints};
use swathflow_insar::{DateGrouping, Linking, Round, Shp, TimeSeriesModel, Workspace, layers};
use swathflow_raster::output::{MANIFEST, Manifest, remove_hidden};
use swathflow_raster::source::{GeoGrid, LayerFiles};
use swathflow_raster::vsi;

use super::bursts::Burst;
use super::hidden_steps::{grouping_step, points_step, read_solved, unwrapping_step};
use super::mosaic::{BurstFiles, Mosaic};
use super::parameters::DisplacementJob;
use crate::executor::Existing;
use crate::prelude::*;
use crate::stack::OpenStack;
use crate::{InterfereJob, NetworkOptions, StackOptions};

/// The stages that depend on all dates.
const FINAL_STAGES: [&str; 3] = ["points", "late-pairs", "points-again"];

/// The stages as users count them. A second round of unwrapping counts with the points that asked for it.
#[derive(Clone, Copy)]
pub enum MainStage {
    Linking = 1,
    Unwrapping,
    Points,
    Inversion,
}

impl MainStage {
    pub fn begin(self, run: &mut Run) {
        run.context.position = Some([self as usize, Self::Inversion as usize]);
    }
}

/// The plan of the stages. A part is the dates that are linked in one stage: a ministack or, with `--keep`, all.
pub struct Stages {
    pub job: DisplacementJob,
    pub bursts: Vec<Burst>,
    /// The grid of the result.
    pub grid: GeoGrid,
    pub shp: Shp,
    pub linking: Linking,
    pub options: Options,
}

impl Stages {
    fn parts(&self) -> Vec<Range<usize>> {
        let dates = 0..self.linking.days.len();
        if self.job.keep { vec![dates] } else { self.linking.ministacks().collect() }
    }

    /// Returns the options of the stages that `--keep` shows, and what becomes of other work in their folders.
    fn kept_options(&self) -> (Options, Existing) {
        match (self.job.keep, self.options.overwrite) {
            (false, _) => (self.options.hidden(), Existing::Replace),
            // A folder of `--keep` may hold the user's own results of those commands.
            (true, false) => (self.options.with_crop(None), Existing::Refuse),
            (true, true) => (self.options.with_crop(None), Existing::Replace),
        }
    }

    /// Returns the hidden folder of a ministack, by its number, or of another stage.
    fn hidden(&self, stage: impl Display) -> PathBuf {
        self.job.link.common.output.join(format!(".swathflow/stages/{stage}"))
    }

    fn folder(&self, part: usize) -> PathBuf {
        if self.job.keep { self.job.link.common.output.clone() } else { self.hidden(part) }
    }

    fn linked_folder(&self, part: usize, burst: &Burst) -> PathBuf {
        self.folder(part)
            .join(burst.name.as_ref().map_or("link".to_owned(), |name| format!("bursts/{name}")))
    }

    /// Plans the linking of one part of `burst`, after the `earlier` parts. With a `least_coverage` of 0,
    /// the dates are not sampled again.
    fn link_step(
        &self,
        part: usize,
        burst: &Burst,
        earlier: &LayerFiles,
        least_coverage: f64,
        resources: &Resources,
    ) -> Result<Step> {
        let (mut link, options) =
            (self.job.link.clone(), self.kept_options().0.with_crop(burst.crop()));
        link.common.output = self.linked_folder(part, burst);
        let input = OpenStack { least_coverage, ..burst.input.clone() };
        if self.job.keep {
            return link.plan_all(input, &options, resources);
        }
        let stack = input.stack.part(0..self.parts()[part].end);
        link.plan_last(
            OpenStack { inputs: stack.inputs(), stack, ..input },
            earlier.clone(),
            &options,
            resources,
        )
    }

    fn group_step(
        &self,
        number: usize,
        burst: &Burst,
        files: &LayerFiles,
        resources: &Resources,
    ) -> Result<Step> {
        let own = self.linking.ministacks().nth(number).expect("it is one of the stack's");
        let grouping = DateGrouping { own, stride: self.linking.stride, window: self.shp.window };
        let folder =
            burst.name.as_ref().map_or("groups".to_owned(), |name| format!("burst-groups/{name}"));
        grouping_step(grouping, number, burst, files, &self.hidden(number).join(folder), resources)
    }

    /// Plans the last part's linking, with the memory of the largest stage and the warnings of all bursts.
    pub fn plan_linking(&self, resources: &Resources) -> Result<Step> {
        let (last, ministacks) = (self.parts().len() - 1, self.linking.ministacks().len());
        let (mut memory, mut warnings, mut steps) = (0, Vec::new(), Vec::new());
        let unwritten = LayerFiles::default();
        for burst in &self.bursts {
            if let Some(complete) = last.checked_sub(1) {
                memory =
                    memory.max(self.link_step(complete, burst, &unwritten, 0.0, resources)?.memory);
            }
            let step =
                self.link_step(last, burst, &unwritten, burst.input.least_coverage, resources)?;
            warnings.extend(Vec::from_iter(
                step.warnings.iter().filter(|it| !warnings.contains(*it)).cloned(),
            ));
            memory = memory.max(step.memory);
            steps.push(step);
            for number in ministacks.saturating_sub(2)..ministacks {
                memory = memory.max(self.group_step(number, burst, &unwritten, resources)?.memory);
            }
        }
        let checks = steps.iter_mut().flat_map(|step| step.checks.drain(..)).collect();
        Ok(Step { memory, warnings, checks, ..steps.swap_remove(0) })
    }

    /// Removes the stages of ministacks that are gone or, to overwrite a finished run with the same
    /// parameters as `run`, all. With other parameters, each stage knows whether they concern it.
    pub fn tidy(&self, run: &Run) -> Result<()> {
        let output = &self.job.link.common.output;
        let earlier = Manifest::read(&output.join(MANIFEST)).ok().flatten();
        let is_again = self.options.overwrite
            && earlier.is_some_and(|it| it.parameters == run.summary.parameters);
        let made = |folder: &Path| vsi::stat(&folder.join(MANIFEST)).map(|stat| stat.modified);
        let are_finished = made(&self.linked_folder(0, &self.bursts[0])) <= made(output);
        let first = if is_again && are_finished { 0 } else { self.linking.ministacks().len() };
        let ministacks =
            (first..).map(|number| self.hidden(number)).take_while(|it| vsi::is_folder(it));
        let last = FINAL_STAGES
            .iter()
            .map(|stage| self.hidden(stage))
            .filter(|it| first == 0 && vsi::is_folder(it));
        Vec::from_iter(ministacks.chain(last))
            .iter()
            .rev()
            .for_each(|folder| remove_hidden(folder));
        Ok(())
    }
}

/// The [`Workspace`] whose stages are steps of `run`, each skipped or resumed by its own manifest.
pub struct InFiles<'a, 'run> {
    pub stages: &'a Stages,
    pub run: &'a mut Run<'run>,
    /// The layers so far, on the grid of the result.
    pub files: LayerFiles,
}

impl InFiles<'_, '_> {
    /// Runs a stage for each burst, and adds its layers to that burst's `files`. Then joins the `joined` layers
    /// of several bursts into `output`, choosing each pixel's burst by the linked `dates`. A joined phase is
    /// rounded from the bursts' linked SLCs.
    fn for_bursts(
        &mut self,
        files: &mut [LayerFiles],
        (options, existing): (Options, Existing),
        plan: impl Fn(&Burst, &LayerFiles, &Resources) -> Result<Step>,
        (joined, dates, output): (Vec<LayerId>, &Range<usize>, PathBuf),
    ) -> Result<()> {
        let Stages { bursts, grid, shp, linking, .. } = self.stages;
        let jobs = bursts.iter().zip(&*files).map(|(burst, files)| {
            |_: &Options, resources: &Resources| plan(burst, files, resources)
        });
        self.run.stages_side_by_side(&Vec::from_iter(jobs), &options, existing)?;
        for (burst, files) in bursts.iter().zip(&mut *files) {
            let written = self.run.stage(
                &|_: &_, resources: &_| plan(burst, files, resources),
                &options,
                existing,
            )?;
            files.paths.extend(written);
            // A kept stack of one ministack has no coherence by ministack.
            let of_all_dates = files.paths[&layers::LINKED_COHERENCE].clone();
            files.paths.entry(layers::MINISTACK_COHERENCE).or_insert(of_all_dates);
        }
        if bursts[0].name.is_none() {
            self.files = files[0].clone();
            return Ok(());
        }
        let is_phase = |id: LayerId| id.at(0) == layers::PHASE;
        let read = |&id: &LayerId| if is_phase(id) { layers::LINKED.at(id.index) } else { id };
        let rounded = joined.iter().filter(|id| is_phase(**id));
        let rounded =
            rounded.map(|id| phase_layer(bursts[0].input.stack.dates[id.index], id.index));
        let rounded = rounded.collect();
        let of_burst = |(burst, files): (&Burst, &LayerFiles)| BurstFiles {
            name: burst.name.clone().unwrap_or_default(),
            place: burst.place,
            files: files.paths_of(joined.iter().map(read)),
            slcs: files.paths_of(dates.clone().map(|date| layers::LINKED.at(date))),
        };
        let bursts = Vec::from_iter(bursts.iter().zip(&*files).map(of_burst));
        let name =
            |path: &PathBuf| Some(path.with_extension("tif").file_name()?.to_str()?.to_owned());
        let (names, halo) = (bursts[0].files.iter().filter_map(name).collect(), Linking::halo(shp));
        let reach = Shape::new(
            halo.rows.div_ceil(linking.stride.rows),
            halo.cols.div_ceil(linking.stride.cols),
        );
        let written = self.run.stage(
            &Mosaic { bursts, frame: grid, names, rounded, reach, output },
            &options,
            existing,
        )?;
        self.files.paths.extend(joined.into_iter().zip(written.into_iter().map(|(_, path)| path)));
        Ok(())
    }
}

impl Workspace for InFiles<'_, '_> {
    fn link(&mut self) -> Result<()> {
        MainStage::Linking.begin(self.run);
        let stages = self.stages;
        let mut files = vec![LayerFiles::default(); stages.bursts.len()];
        for (part, dates) in stages.parts().iter().enumerate() {
            let of_all = [
                layers::LINKED_COHERENCE,
                layers::LINKED_CLASSES,
                layers::DISPERSION,
                layers::SHP_COUNT,
            ];
            let slcs =
                dates.clone().filter(|_| stages.job.keep).map(|date| layers::LINKED.at(date));
            let joined = slcs.chain(of_all).collect();
            let link = |burst: &_, files: &_, resources: &_| {
                stages.link_step(part, burst, files, 0.0, resources)
            };
            self.for_bursts(
                &mut files,
                stages.kept_options(),
                link,
                (joined, dates, stages.folder(part).join("link")),
            )?;
            for (number, own) in stages
                .linking
                .ministacks()
                .enumerate()
                .filter(|(_, own)| dates.contains(&own.start))
            {
                // With the linked counts, each pixel comes from the same burst as in the linked mosaic.
                let of_all = [layers::GROUPED_COHERENCE.at(number), layers::SHP_COUNT];
                let by_date = [layers::PHASE, layers::GROUPS, layers::RESIDUAL].into_iter();
                let by_date = by_date.flat_map(|id| own.clone().map(move |date| id.at(date)));
                let joined = by_date.chain(of_all).collect();
                let group = |burst: &_, files: &_, resources: &_| {
                    stages.group_step(number, burst, files, resources)
                };
                let (options, output) =
                    (stages.options.hidden(), stages.hidden(number).join("groups"));
                self.for_bursts(
                    &mut files,
                    (options, Existing::Replace),
                    group,
                    (joined, dates, output),
                )?;
            }
        }
        Ok(())
    }

    fn find_gaps(&mut self) -> Result<Vec<(usize, usize)>> {
        let Stages { grid, linking, .. } = self.stages;
        let budget = self.run.budget();
        let pass = GapPass::plan(grid.size, linking.days.len(), &budget)?;
        pass.run(self.run, &self.files.keeping_open(budget.left_by(&pass.tasks.footprint) / 2))
    }

    fn unwrap(&mut self, pairs: &[(usize, usize)], round: Round) -> Result<()> {
        let (stages, mut folders) = (self.stages, Vec::new());
        let (mut options, mut existing) = stages.kept_options();
        if round == Round::Second {
            (options, existing) = (stages.options.hidden(), Existing::Replace);
            folders.push((pairs.to_vec(), stages.hidden(FINAL_STAGES[1])));
        } else {
            MainStage::Unwrapping.begin(self.run);
            // Each pair is in the part of its later date.
            folders.extend(stages.parts().iter().enumerate().map(|(part, dates)| {
                let own = pairs.iter().copied().filter(|pair| dates.contains(&pair.1));
                (own.collect(), stages.folder(part).join("unwrap"))
            }));
        }
        if round == Round::First && stages.job.keep {
            let chosen = Some(pairs.iter().copied().collect());
            let interfere = InterfereJob {
                output: stages.folder(0).join("interfere"),
                stack: StackOptions {
                    inputs: vec![stages.folder(0).join("link")],
                    ..Default::default()
                },
                network: NetworkOptions {
                    chosen,
                    chosen_among: None,
                    ..stages.job.network.clone()
                },
                ..Default::default()
            };
            self.run.stage(&interfere, &options, existing)?;
        }
        for (pairs, output) in folders.iter().filter(|(pairs, _)| !pairs.is_empty()) {
            let (dates, method) = (&stages.bursts[0].input.stack.dates, stages.job.unwrap_method);
            let plan = |options: &_, resources: &_| {
                unwrapping_step(
                    pairs,
                    (dates, stages.linking.ministack),
                    (method, round == Round::Second || !stages.job.keep),
                    &self.files,
                    output,
                    options,
                    resources,
                )
            };
            let written = self.run.stage(&plan, &options, existing)?;
            self.files.paths.extend(written);
        }
        Ok(())
    }

    fn solve_points(&mut self, model: &TimeSeriesModel, round: Round) -> Result<SolvedPoints> {
        MainStage::Points.begin(self.run);
        let stages = self.stages;
        let output = stages.hidden(FINAL_STAGES[if round == Round::First { 0 } else { 2 }]);
        let plan = |_: &_, resources: &_| {
            points_step(
                model,
                stages.linking.ministack,
                &self.files,
                &stages.grid,
                &output,
                resources,
            )
        };
        let written = self.run.stage(&plan, &stages.options.hidden(), Existing::Replace)?;
        self.files.paths.extend(written);
        read_solved(&output)
    }
}
