//! ENVI: raw band-sequential samples, with a text header.

use super::Definition;
use crate::gdal_calls::{envi_key, metadata_items, set_unit};
use crate::output::Rasters;
use crate::output::header::try_on_sample;
use crate::prelude::*;

pub(super) const DEFINITION: Definition = Definition {
    names: &["ENVI"],
    help: "ENVI for band-sequential NAME.img with NAME.hdr",
    extensions: &["img"],
    header: Some("hdr"),
    creation_options: &[("INTERLEAVE", "BSQ")],
    annotate: Some(annotate),
    check: Some(check),
};

fn annotate(from: &Dataset, copy: &mut Dataset) -> Fallible<()> {
    // GDAL keeps tags in the .aux.xml, which other programs neither read nor copy.
    for (key, value) in metadata_items(from, "") {
        copy.set_metadata_item(&envi_key(&key), &value, "ENVI")?;
    }
    let unit = from.rasterband(1)?.unit();
    // The header parts the bands' names by commas.
    for band in copy.rasterbands() {
        let mut band = band?;
        band.set_description(&band.description()?.replace(',', ";"))?;
        if !unit.is_empty() {
            set_unit(&band, &unit)?;
        }
    }
    // It would be the path in the staging folder.
    Ok(copy.set_description(&from.metadata_item("DESCRIPTION", "").unwrap_or_default())?)
}

/// Fails if ENVI would put `rasters` elsewhere on the ground: its header cannot describe every rotated grid.
fn check(rasters: &Rasters) -> Result<()> {
    let (Some(wanted), Some(layer)) = (rasters.georeferencing.transform, rasters.layers.first())
    else {
        return Ok(());
    };
    let found = try_on_sample(rasters, layer, |sample, folder| {
        let to = folder.join("copy.img");
        DEFINITION.copy(sample, &to)?;
        Ok(Georeferencing::of(&Dataset::open(to)?).transform)
    });
    let Shape { rows, cols } = rasters.size;
    let [width, height] = wanted.pixel_size();
    let is_close = |found: GeoTransform| {
        let reach = [1, cols, rows, 1, cols, rows];
        (0..6)
            .all(|at| (found[at] - wanted[at]).abs() * reach[at] as f64 <= 1e-4 * width.min(height))
    };
    let cause = match found {
        Ok(Some(found)) if is_close(found) => return Ok(()),
        Ok(_) => "its header cannot describe this turned or sheared grid".to_owned(),
        Err(cause) => cause,
    };
    Err(Error::usage(format!("--format ENVI does not suit {}: {cause}", layer.name)))
}
