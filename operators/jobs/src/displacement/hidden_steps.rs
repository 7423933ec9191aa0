//! The steps that only `displacement` has. Each reads the layers of earlier stages.

use serde_json::json;
use swathflow_formats::layers::{
    group_layers, pair_tags, phase_layer, point_layers, residual_layer,
};
use swathflow_insar::layers;
use swathflow_insar::options::UnwrapMethod;
use swathflow_insar::passes::{
    GroupingPass, PointsPass, SolvedPoints, WrappedImage, storage_block,
};
use swathflow_insar::{DateGrouping, TimeSeriesModel};
use swathflow_raster::source::{Date, GeoGrid, LayerFiles, Plane};
use swathflow_raster::vsi;

use super::bursts::Burst;
use crate::prelude::*;
use crate::stack::OpenStack;
use crate::unwrap::{UnwrapInput, UnwrapJob};

/// The version of the files of grouping, and of those of the hidden pairs.
const LAYOUT: u32 = 2;

const SOLVED_POINTS: &str = "points.bin";

/// Plans the grouping of the ministack of this `number`, from the SLCs of a burst and the linked `files`.
///
/// The phases of a burst are not stored, since they are rounded only once the bursts agree.
pub fn grouping_step(
    grouping: DateGrouping,
    number: usize,
    Burst { name, input: OpenStack { stack, .. }, .. }: &Burst,
    files: &LayerFiles,
    output: &Path,
    resources: &Resources,
) -> Result<Step> {
    let (DateGrouping { own, stride, window }, seen) =
        (grouping.clone(), grouping.compared_dates());
    let GeoGrid { size, georeferencing, .. } = stack.frame.part(stack.extent.crop, stride);
    let mut written = group_layers(&stack.dates, own.clone(), number);
    written
        .extend(own.clone().filter(|_| name.is_none()).map(|at| phase_layer(stack.dates[at], at)));
    let has_residuals = files.has(layers::RESIDUAL.at(own.start));
    written.extend(
        own.clone().filter(|_| !has_residuals).map(|at| residual_layer(stack.dates[at], at)),
    );
    let rasters = Rasters {
        size,
        block: storage_block(stride),
        georeferencing,
        tags: Vec::new(),
        layers: written,
    };
    // A change to the SLCs or to the options shows in the linked files.
    let read = (seen.clone().map(|date| layers::LINKED.at(date)))
        .chain(seen.clone().filter(|_| has_residuals).map(|date| layers::RESIDUAL.at(date)))
        .chain((seen.start..own.start).map(|date| layers::GROUPS.at(date)))
        .chain([layers::LOOKS.at(number), layers::MINISTACK_COHERENCE.at(number)]);
    let parameters =
        json!({ "layout": LAYOUT, "dates": [own.start, own.end], "window": window.to_string() });
    let manifest = manifest("group", &parameters, &Options::default(), &files.paths_of(read));

    let (mut stack, files) = (stack.part(seen), files.clone());
    stack.extent.crop = Rect::at(stack.extent.crop.top, stack.extent.crop.left, size.times(stride));
    let extent = if has_residuals { Extent::stored(size, rasters.block) } else { stack.extent };
    let pass = GroupingPass::plan(grouping, extent, &resources.budget())?;
    let (memory, Resources { simd, workers, .. }) =
        (resources.budget().needed(&pass.footprint), *resources);
    Ok(Step::new(
        manifest,
        Output::folder(output, Contents::Rasters(rasters)),
        memory,
        move |run| {
            let sink = run.sink(0)?;
            pass.run(run, number, stack.source(2 * workers), &files, sink, simd)
        },
    ))
}

/// Plans `unwrap` on `pairs` of the linked `dates`, which come in ministacks and need no files of their own.
///
/// If `is_hidden`, only the half cycles of their phases are stored.
pub fn unwrapping_step(
    pairs: &[(usize, usize)],
    (dates, ministack): (&[Date], usize),
    (method, is_hidden): (UnwrapMethod, bool),
    files: &LayerFiles,
    output: &Path,
    options: &Options,
    resources: &Resources,
) -> Result<Step> {
    let open = |id: LayerId| Plane::open(&files.paths[&id.at(pairs[0].1)]);
    let phase = open(layers::PHASE)?;
    let extent = Extent::stored(phase.frame.size, phase.file.block);
    // The user's files inherit from those of linking.
    let linked = if is_hidden { phase } else { open(layers::LINKED)? };
    let radar = radar_tags(linked.file.metres(), linked.file.looks_left);
    let input = |&(first, second): &(usize, usize)| {
        let read = [layers::PHASE, layers::GROUPS]
            .into_iter()
            .flat_map(|id| [id.at(first), id.at(second)]);
        UnwrapInput {
            name: format!("{}_{}", dates[first], dates[second]),
            path: files.paths[&layers::PHASE.at(second)].clone(),
            files: files.paths_of(read.chain([layers::GROUPED_COHERENCE.at(second / ministack)])),
            georeferencing: linked.frame.georeferencing.clone(),
            tags: [pair_tags(dates[first], dates[second]), radar.clone()].concat(),
            image: WrappedImage::of_linked(files, (first, second), ministack, extent),
        }
    };
    let nlooks = Some(WrappedImage::LOOKS_OF_LINKED_NOISE);
    let job = UnwrapJob { output: output.to_owned(), method, nlooks, ..UnwrapJob::default() };
    let mut step =
        job.plan_for(pairs.iter().map(input).collect(), is_hidden, options, resources)?;
    step.manifest.parameters.extend(is_hidden.then(|| ("layout".to_owned(), LAYOUT.into())));
    Ok(step)
}

/// Plans the network of points over all dates and pairs of `model`.
pub fn points_step(
    model: &TimeSeriesModel,
    ministack: usize,
    files: &LayerFiles,
    grid: &GeoGrid,
    output: &Path,
    resources: &Resources,
) -> Result<Step> {
    let budget = resources.budget();
    let pass = PointsPass::plan(model, resources.simd, &budget)?;
    let classes =
        Plane::open(&files.paths[&layers::LINKED_CLASSES])?.as_layer("scatterer_class.tif");
    let rasters = Rasters {
        size: grid.size,
        block: crate::unwrap::storage_block(true),
        georeferencing: grid.georeferencing.clone(),
        tags: radar_tags(model.stack.wavelength, false),
        layers: point_layers(model, classes),
    };
    let read = [
        layers::UNWRAPPED,
        layers::COARSE_PHASE,
        layers::COMPONENTS,
        layers::PHASE,
        layers::GROUPS,
        layers::RESIDUAL,
        layers::DISPERSION,
    ];
    let read = files.paths.keys().copied().filter(|id| read.contains(&id.at(0)));
    let parameters = json!({ "baselines": model.stack.baselines });
    let manifest = manifest("points", &parameters, &Options::default(), &files.paths_of(read));
    let output =
        Output::folder(output, Contents::Annotated(rasters, vec![SOLVED_POINTS.to_owned()]));
    let files = files.keeping_open(budget.left_by(&pass.footprint) / 2);
    let step = Step::new(manifest, output, budget.needed(&pass.footprint), move |run| {
        let sink = run.sink(0)?;
        let solved = pass.run(run, &files, ministack, sink)?;
        run.attach_bytes(SOLVED_POINTS, bincode::serialize(&solved).expect("joins are plain data"))
    });
    Ok(Step { resumable: false, ..step })
}

/// Reads what the finished stage of points in `folder` has found.
pub fn read_solved(folder: &Path) -> Result<SolvedPoints> {
    let path = folder.join(SOLVED_POINTS);
    bincode::deserialize(&vsi::read(&path, u64::MAX)?)
        .context(|| format!("{} is damaged; delete its folder", path.display()))
}
