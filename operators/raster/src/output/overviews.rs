//! What a GIS needs to show a large raster at once.

use std::path::Path;

use gdal::{Dataset, DatasetOptions, GdalOpenFlags};

use super::Layer;
use crate::gdal_calls::catch_gdal_errors;

/// The smallest overview is at most this many pixels a side.
const SMALLEST: usize = 256;

/// Adds overviews and statistics within the GeoTIFF of `layer` at `path`.
pub(super) fn add(path: &Path, layer: &Layer) -> Result<(), String> {
    catch_gdal_errors(|| {
        // A file does not record its level, and GDAL's default is slow.
        gdal::config::set_thread_local_config_option("ZSTD_LEVEL_OVERVIEW", "1")?;
        let open_flags = GdalOpenFlags::GDAL_OF_UPDATE | GdalOpenFlags::GDAL_OF_RASTER;
        let mut dataset =
            Dataset::open_ex(path, DatasetOptions { open_flags, ..Default::default() })?;
        let (cols, rows) = dataset.raster_size();
        let halvings = rows.max(cols).div_ceil(SMALLEST).next_power_of_two().ilog2().max(1);
        let factors = Vec::from_iter((1..=halvings).map(|times| 1 << times));
        dataset.build_overviews(
            if layer.is_continuous() { "AVERAGE" } else { "NEAREST" },
            &factors,
            &[],
        )?;
        // A layer without data has none.
        drop(catch_gdal_errors(|| Ok(dataset.rasterband(1)?.get_statistics(true, false)?)));
        Ok(dataset.close()?)
    })
}
