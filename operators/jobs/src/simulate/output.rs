use swathflow_raster::output::Manifest;
use swathflow_raster::source::MAX_EDGE;

use crate::prelude::*;

/// Describes `layers` of `size` on no map, in blocks of `block` pixels a side.
pub fn rasters(
    size: Shape,
    block: usize,
    layers: Vec<Layer>,
    options: &Options,
) -> Result<Rasters> {
    if size.rows.max(size.cols) > MAX_EDGE {
        return Err(Error::usage(format!("--size is {size}, and the limit is {MAX_EDGE} a side")));
    }
    if options.crop.is_some() || options.bbox.is_some() {
        return Err(Error::usage("there is no input to --crop or --bbox; use --size"));
    }
    let (georeferencing, tags) = Default::default();
    Ok(Rasters { size, block: Shape::square(block), georeferencing, tags, layers })
}

/// Plans the step that fills each storage block of `output` with what `simulate` gives for it.
pub fn step(
    manifest: Manifest,
    output: Output,
    resources: &Resources,
    simulate: impl Fn(Rect) -> Layers + Send + Sync + 'static,
) -> Result<Step> {
    let (rasters, budget) = (&output.rasters()[0], resources.budget());
    let work = format!("{} output files", rasters.layers.len());
    // A block is held as pixels, and compressed. Nothing is read, so there is no cache.
    let block_bytes = 2 * rasters.block.area() * rasters.bytes_per_pixel();
    let footprint = |blocks| {
        Footprint { in_flight: blocks * block_bytes, ..Footprint::default() }.in_each_process()
    };
    let splits = [2 * budget.workers, 0].map(|spare| (spare, footprint(spare + 1)));
    let (spare, footprint) = budget.first_that_fits(splits, &work)?;
    Ok(Step::new(manifest, output, budget.needed(&footprint), move |run| {
        let sink = run.sink(0)?;
        let source = Source::from_fn(move |rect| Ok(simulate(rect)));
        Blockwise { spare, footprint }.run(run, "simulating", source, sink)
    }))
}
