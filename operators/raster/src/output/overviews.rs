//! Overviews and statistics, with which a GIS shows a large raster at once.

use std::path::Path;

use super::Layer;
use crate::gdal_calls::{catch_gdal_errors, open_for_update};

/// The smallest overview is at most this many pixels a side.
const SMALLEST: usize = 256;

/// Adds overviews and statistics within the GeoTIFF of `layer` at `path`.
pub(super) fn add(path: &Path, layer: &Layer) -> Result<(), String> {
    catch_gdal_errors(|| {
        // A file does not record its level, and GDAL's default is slow.
        gdal::config::set_thread_local_config_option("ZSTD_LEVEL_OVERVIEW", "1")?;
        let mut dataset = open_for_update(path, None)?;
        let (cols, rows) = dataset.raster_size();
        let halvings = rows.max(cols).div_ceil(SMALLEST).next_power_of_two().ilog2().max(1);
        let factors = Vec::from_iter((1..=halvings).map(|times| 1 << times));
        let method = if layer.is_continuous() { "AVERAGE" } else { "NEAREST" };
        dataset.build_overviews(method, &factors, &[])?;
        // A layer without data has none.
        drop(catch_gdal_errors(|| Ok(dataset.rasterband(1)?.get_statistics(true, false)?)));
        Ok(dataset.close()?)
    })
}
