//! `filter --interferograms DIR --shp FILE`.

use std::path::Path;

use serde_json::json;
use swathflow_formats::list_interferograms;
use swathflow_insar::{FilterWithMasks, MASKED_BYTES_PER_PIXEL, Shp};
use swathflow_raster::source::{FillSearch, Flattening, ShpMasks, Stack};
use swathflow_tiles::{Context, Result, bail};

use super::filter::{FILTERED, encode};
use super::{ShpJob, on_grid, window_warning};
use crate::network::layers_of_pairs;
use crate::stack::OpenStack;
use crate::{Options, Resources, Step};

const COHERENCE: &str = "modulus of the sum over the sum of the moduli, from 0 to 1";

pub(super) fn plan(
    job: &ShpJob,
    folder: &Path,
    masks: &Path,
    options: &Options,
    resources: &Resources,
) -> Result<Step> {
    let (files, name, masks) =
        (list_interferograms(folder)?, masks.display(), ShpMasks::open(masks)?);
    let shp = Shp { window: masks.window, min_count: job.shp.min_shp, ..Shp::default() };
    shp.validate().context(|| name)?;
    let mut stack = Stack::of_undated(files.values().map(AsRef::as_ref), options.crop)?;
    options.narrow(&mut stack.extent, &stack.frame)?;
    (masks.frame.check_same_grid(&stack.frame))
        .context(|| "the interferograms must be on the grid of the masks, without looks")?;
    let unflattened = stack.files.iter().find(|file| file.flattening == Some(Flattening::No));
    if let Some(file) = unflattened.filter(|_| !job.stack.flattened) {
        bail!(
            "{} is tagged as not flattened, and `filter` would average across its flat-earth and topographic fringes; form it with `interfere --flatten DIR`, or give --flattened if it has none",
            file.path.display()
        );
    }
    stack.flattening = job.stack.flattened.then_some(Flattening::Yes).or(stack.flattening);
    stack.fills = FillSearch::new(job.stack.nodata);
    stack.mask = job.stack.mask_on(&stack)?;
    let (extent, mut input) = (stack.extent, OpenStack::new(stack));
    input.inputs.extend_from_slice(masks.files());
    input.wavelength = job.stack.wavelength.or(input.wavelength);
    input.warnings.extend(window_warning(&shp));
    input.facts.insert("pairs".to_owned(), files.len().into());

    let layers = layers_of_pairs(files.into_keys(), FILTERED, COHERENCE);
    // The masks are held as they are read, as GDAL decodes them, and with a word for each row. The
    // allocator keeps one tile's buffers while the next is in work.
    let for_masks = shp.window.area().div_ceil(4) + 16 * shp.window.rows;
    let per_pixel = 2 * (MASKED_BYTES_PER_PIXEL + for_masks);
    let (local, on) =
        (job.local("filter", &shp, layers, (0, per_pixel), None), on_grid(shp, resources));
    let mut parameters = json!(job.stack);
    (parameters["shp"], parameters["min-shp"]) = ("given".into(), shp.min_count.into());
    local.into_step(
        input,
        &parameters,
        options,
        resources,
        move |partitions, grid, device, sink, status| {
            encode(
                partitions.filter_with_masks(&on(grid, device), status, masks.reader(extent)),
                sink,
                status,
            )
        },
    )
}
