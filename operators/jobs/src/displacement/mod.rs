//! `displacement`: links a stack, unwraps its pairs and inverts them, each as a stage of one step.

mod bursts;
mod hidden_steps;
mod mosaic;
mod parameters;
mod raw;
mod reference;
mod stages;

use swathflow_formats::PairFacts;
use swathflow_insar::options::ShpWindow;
use swathflow_insar::passes::{GapPass, PointsPass};
use swathflow_insar::{GapPairs, InversionInput, layers, link_unwrap_and_join};
use swathflow_raster::source::Date;
use swathflow_raster::vsi;

pub use parameters::DisplacementJob;

use crate::invert::SeriesPlan;
use crate::prelude::*;
use crate::unwrap::{UnwrapJob, storage_block};
use stages::{InFiles, MainStage, Stages};

/// The layers of linking that the result has too, by their ids there and when all stages have run.
const QUALITY: [(LayerId, LayerId); 3] = [
    (layers::SHP_COUNT, layers::SHP_COUNT),
    (layers::DISPERSION, layers::DISPERSION),
    (layers::LINKED_CLASSES, layers::SCATTERER_CLASSES),
];

impl Job for DisplacementJob {
    fn memory_remedy(&self) -> &'static str {
        "a narrower --crop or --bbox, a smaller --tile"
    }

    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        if let Some(products) = self.products(options, resources)? {
            return self.plan_raw(&products, options, resources);
        }
        let (mut job, budget) = (self.resolved()?, resources.budget());
        let (given, output) = (&self.link.common.stack, &self.link.common.output);
        let (bursts, geometry) = bursts::open(self, options)?;
        let (grid, first) = (geometry.frame().clone(), bursts[0].input.clone());
        let (size, dates) = (grid.size, &first.stack.dates);
        let shp = job.link.common.settings(&first.stack.frame, options)?;
        job.link.common.shp.window = ShpWindow::Pixels(shp.window);
        let linking = job.link.linking.settings(dates.iter().map(Date::day_number))?;
        let stages = Stages { job, bursts, grid, shp, linking, options: options.clone() };
        let linked = stages.plan_linking(resources)?;

        let facts = PairFacts {
            dates,
            pairs: self.network.table(given, dates, &first.baselines)?.pairs().to_vec(),
            files: stages.bursts.iter().flat_map(|burst| burst.files.clone()).collect(),
            geometry,
            wavelength: first.wavelength,
            looks_left: first.stack.files[0].looks_left,
            baselines: given.baselines.as_deref(),
            own_baselines: first.baselines.clone(),
            tagged_in: &first.stack.files[0].path,
        };
        let mut series =
            SeriesPlan::new(facts, &self.products.dem, stages.job.invert_method, &self.series)?;
        let model = series.model.clone().linked_over(shp.window, stages.linking.stride);
        reference::check(&series, &stages.bursts, stages.linking.stride)?;
        UnwrapJob::check_budget(stages.job.unwrap_method, size, options, &budget)?;
        // Which pairs cross gaps is known only after linking, so the budget must hold them all.
        let (crosses_gaps, candidates) = (self.network.is_default(), GapPairs::new(dates.len()));
        series.model =
            model.with_gap_pairs(if crosses_gaps { candidates.candidates() } else { &[] });
        let extent = Extent::stored(size, storage_block(!self.keep));
        let inversion = series.pass(extent, false, resources)?;
        let passes = [
            GapPass::plan(size, dates.len(), &budget)?.tasks.footprint,
            PointsPass::plan(&series.model, resources.simd, &budget)?.footprint,
        ];
        series.model = model;

        let Rasters { tags, layers: of_linking, .. } = linked.outputs[0].rasters()[0].clone();
        let quality = QUALITY
            .iter()
            .filter_map(|(id, _)| of_linking.iter().find(|layer| layer.id == *id).cloned());
        let quality = Vec::from_iter(quality);
        let outputs = series.outputs(output, tags, &quality, resources)?;
        let inputs = stages.bursts.iter().flat_map(|burst| &burst.input.inputs);
        let inputs = inputs.chain(&self.network.pairs).chain(&given.baselines).cloned();
        let inputs = Vec::from_iter(inputs.chain(series.ground.files()));
        let mut manifest =
            options.device.entered_in(manifest("displacement", &stages.job, options, &inputs));
        manifest.dates = series.model.stack.names.clone();
        let mut facts = series.facts();
        facts.extend(
            stages.bursts[0]
                .name
                .as_ref()
                .map(|_| ("bursts".to_owned(), stages.bursts.len().into())),
        );
        let memory = passes.iter().map(|footprint| budget.needed(footprint));
        let (memory, resources) =
            (memory.fold(linked.memory.max(series.memory(&inversion)), usize::max), *resources);
        let warnings = linked.warnings.into_iter().chain(series.warnings()).collect();
        let work = Box::new(move |run: &mut Run| {
            run.cluster.share(|| stages.tidy(run))?;
            vsi::forget(&stages.job.link.common.output);
            let mut workspace = InFiles { stages: &stages, run, files: Default::default() };
            let (model, joins) = link_unwrap_and_join(&mut workspace, &series.model, crosses_gaps)?;
            let files = workspace.files;
            MainStage::Inversion.begin(run);
            run.fact("pairs", model.pairs().len());
            series.model = model;
            let pass = series.pass(extent, false, &resources)?;
            let files =
                files.keeping_open(resources.memory.saturating_sub(series.memory(&pass)) / 2);
            let paths = files.paths_of(QUALITY.map(|(_, id)| id));
            let more = Vec::from_iter(quality.iter().map(|layer| layer.name.as_str()).zip(paths));
            series.run(
                run,
                &pass,
                InversionInput::of_points(&files, series.model.pairs(), joins),
                &more,
            )?;
            more.iter().try_for_each(|(name, path)| run.attach_raster(name, path))
        });
        Ok(Step {
            manifest,
            outputs,
            tiles: inversion.windows,
            memory,
            resumable: true,
            facts,
            warnings,
            checks: linked.checks,
            prepares: None,
            work,
        })
    }
}
