//! Tells the tiles of one scene from its bands.

use swathflow_tiles::{Rect, Result, Shape};

use super::GeoGrid;
use super::geo_grid::{Locator, Mapping};

/// Of two bands, one covers at least this share of the other.
const LEAST_OVERLAP: f64 = 0.8;
const POINTS: usize = 32;

/// Returns the share of `part` of `grid` that `other` covers, if the two lie side by side.
pub(super) fn overlap_of_tiles(
    grid: &GeoGrid,
    part: Rect,
    (other, mapping): (&GeoGrid, &Mapping),
) -> Result<Option<f64>> {
    let share = covered(part, mapping, other.size)?;
    let holds_other = || match other.mapping_to(grid, false) {
        Ok(back) => Ok(covered(Rect::whole(other.size), &back, grid.size)? >= LEAST_OVERLAP),
        Err(_) => Result::Ok(false),
    };
    Ok((share < LEAST_OVERLAP && !holds_other()?).then_some(share))
}

/// Says how to make one raster of tiles such as `one` and `other`.
pub(super) fn how_to_join(one: &GeoGrid, other: &GeoGrid) -> String {
    let (command, joined) = match one.georeferencing.has_crs_of(&other.georeferencing) {
        true => ("gdalbuildvrt scene.vrt TILE...", "scene.vrt"),
        false => ("gdalwarp TILE... scene.tif", "scene.tif"),
    };
    format!(
        "the files are taken as bands, so join tiles first with `{command}`, for each band that has its own files, and give {joined}"
    )
}

/// Returns the share of `part` that `mapping` puts on an image of `size`.
fn covered(part: Rect, mapping: &Mapping, size: Shape) -> Result<f64> {
    let along = |start: usize, length: usize, at: usize| {
        start as f64 + length as f64 * (at as f64 + 0.5) / POINTS as f64
    };
    let points = Rect::whole(Shape::square(POINTS)).positions().map(|(row, col)| {
        (along(part.top, part.shape().rows, row), along(part.left, part.shape().cols, col))
    });
    let places = Locator::new(mapping)?.exact(points);
    let inside = places.iter().filter(|&&place| super::sampling::is_on(place, size, 0.0));
    Ok(inside.count() as f64 / places.len() as f64)
}
