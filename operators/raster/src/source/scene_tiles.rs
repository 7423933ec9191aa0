//! Tells the tiles of one scene from its bands.

use super::geo_grid::{Locator, Mapping};
use super::image::{Band, Image};
use super::{Calibration, Date, GeoGrid, MAX_EDGE};
use crate::prelude::*;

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

/// The bounds of one grid in the pixels of another, as the first and the last row and column.
#[derive(Clone, Copy, Debug)]
pub(super) struct Footprint([[f64; 2]; 2]);

impl Footprint {
    /// Finds the bounds of `tile` on `grid`, if both have geotransforms.
    pub fn of(tile: &GeoGrid, grid: &GeoGrid) -> Result<Option<Self>> {
        if tile.georeferencing.transform.and(grid.georeferencing.transform).is_none() {
            return Ok(None);
        }
        let along = |at: usize, length: usize| (length * at) as f64 / POINTS as f64;
        let rim = Rect::whole(Shape::square(POINTS + 1)).positions();
        let rim = rim.filter(|(row, col)| row % POINTS == 0 || col % POINTS == 0);
        let rim = rim.map(|(row, col)| (along(row, tile.size.rows), along(col, tile.size.cols)));
        let places = Locator::new(&tile.unchecked_mapping_to(grid, false)?)?.exact(rim);
        let ends = [0, 1].map(|axis| {
            let all = places.iter().map(|place| place[axis]);
            [all.clone().fold(f64::NAN, f64::min), all.fold(f64::NAN, f64::max)]
        });
        // An edge that misses a whole pixel by rounding is on it.
        let ends = ends.map(|[first, last]| [(first + 0.01).floor(), (last - 0.01).ceil()]);
        Ok(ends.as_flattened().iter().all(|end| end.is_finite()).then_some(Self(ends)))
    }

    /// Returns the part that lies on a grid of `size`, if any does.
    pub fn within(self, size: Shape) -> Option<Rect> {
        let [[top, bottom], [left, right]] = self.0.map(|ends| ends.map(|end| end as usize));
        Rect { top, left, bottom, right }.intersect(&Rect::whole(size))
    }

    fn area(self) -> f64 {
        self.0.iter().map(|[first, last]| (last - first).max(0.0)).product()
    }

    fn combined(self, other: Self, [first, last]: [fn(f64, f64) -> f64; 2]) -> Self {
        Self(
            [0, 1].map(|at| {
                [first(self.0[at][0], other.0[at][0]), last(self.0[at][1], other.0[at][1])]
            }),
        )
    }

    fn lies_beside(self, other: Self) -> bool {
        let common = self.combined(other, [f64::max, f64::min]).area();
        common < LEAST_OVERLAP * self.area().min(other.area())
    }
}

/// Groups the `images` that are tiles of one another: those that lie side by side and have the same bands. Dates
/// keep them apart only if some place has those bands twice.
pub(super) fn group_tiles(images: Vec<Image>) -> Result<Vec<Vec<Image>>> {
    let place = |image: &Image| Footprint::of(&image.frame, &images[0].frame);
    let places = images.iter().map(place).collect::<Result<Vec<_>>>()?;
    let are_alike = |one: usize, other: usize| {
        let kind = |band: &Band| {
            let Calibration { scale, offset, .. } = band.calibration;
            // A band may be named after its day.
            (
                band.name.clone().filter(|name| Date::in_name(name).is_none()),
                band.is_alpha,
                scale,
                offset,
            )
        };
        let [one, other] = [&images[one], &images[other]];
        one.decoding == other.decoding
            && one.bands.iter().map(kind).eq(other.bands.iter().map(kind))
    };
    let grouped = |by_date: bool| {
        let mut groups = Vec::<Vec<usize>>::new();
        for at in 0..images.len() {
            let fits = |&other: &usize| {
                places[at].zip(places[other]).is_some_and(|(own, other)| own.lies_beside(other))
                    && (!by_date || images[at].bands[0].date == images[other].bands[0].date)
            };
            match groups.iter_mut().find(|group| group.iter().all(fits) && are_alike(at, group[0]))
            {
                Some(group) => group.push(at),
                None => groups.push(vec![at]),
            }
        }
        groups
    };
    let mut groups = grouped(false);
    if (0..groups.len()).any(|at| groups[..at].iter().any(|it| are_alike(it[0], groups[at][0]))) {
        groups = grouped(true);
    }
    Ok(groups.iter().map(|group| group.iter().map(|&at| images[at].clone()).collect()).collect())
}

/// Extends `grid` so that it holds all of `tiles`.
pub(super) fn grid_around<'a>(
    grid: &GeoGrid,
    tiles: impl Iterator<Item = &'a GeoGrid>,
) -> Result<GeoGrid> {
    let mut all = Footprint([[0.0, grid.size.rows as f64], [0.0, grid.size.cols as f64]]);
    for tile in tiles {
        all = Footprint::of(tile, grid)?.map_or(all, |it| it.combined(all, [f64::min, f64::max]));
    }
    let [[top, bottom], [left, right]] = all.0;
    let size = Shape::new((bottom - top) as usize, (right - left) as usize);
    if size == grid.size {
        return Ok(grid.clone());
    }
    if size.rows.max(size.cols) > MAX_EDGE {
        bail!(in grid.file, "{} and its tiles span {size} pixels, and the limit is {MAX_EDGE} a side", grid.name);
    }
    let mut around = GeoGrid { size, name: format!("the mosaic of {}", grid.name), ..grid.clone() };
    let placed = &mut around.georeferencing;
    (placed.transform, placed.window) =
        (placed.transform.map(|it| it.starting_at(left, top)), None);
    Ok(around)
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
