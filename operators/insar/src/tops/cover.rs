//! The ground that a burst covers, found from the orbit and the DEM at a lattice of points.

use std::collections::BTreeMap;
use std::ops::Range;

use swathflow_kernels::sampling::Position;
use swathflow_kernels::tops::{Echo, Vector};
use swathflow_tiles::prelude::*;

use super::{BLOCK, MapBlock, Place, RadarBurst, SurveyedTerrain, Terrain};

/// A point of the lattice that a burst has data for.
#[derive(Clone, Copy, Debug)]
struct Point {
    pixel: (usize, usize),
    place: Place,
    height: f64,
}

/// The part of a map that one burst covers. One date's serves for all.
#[derive(Clone, Debug)]
pub struct BurstCover {
    /// The rectangle around it, in whole cells.
    pub rect: Rect,
    /// The places within the burst that the DEM does not reach.
    pub off_dem: Vec<Place>,
    /// The number of points at which the DEM has a void.
    pub voids: usize,
    points: Vec<Point>,
    /// The pixels around a point that may have data if it has.
    reach: Shape,
}

impl BurstCover {
    /// The cells from one point of the lattice to the next. The points lie at multiples of it on the map.
    pub const LATTICE: usize = 16;
    /// The lowest and the highest ground, in metres.
    pub const HEIGHTS: [f64; 2] = [-500.0, 9000.0];

    /// Finds what `burst` covers of the part `wanted` of the map, whose edges are multiples of `cell`.
    ///
    /// Cells should be about 30 m. Returns `None` if the burst does not reach that part.
    ///
    /// # Errors
    ///
    /// Fails if the DEM cannot be read.
    pub fn survey(
        burst: &RadarBurst,
        terrain: &mut impl SurveyedTerrain,
        wanted: Rect,
        cell: Shape,
    ) -> Result<Option<Self>> {
        let step = Shape::square(Self::LATTICE).times(cell);
        let outline =
            terrain.positions(&Self::HEIGHTS.map(|height| burst.outline(height)).concat());
        let around = Rect::around(outline.iter().map(|&[row, col]| (row as usize, col as usize)));
        let Some(area) = around.and_then(|it| it.grow(step).intersect(&wanted)) else {
            return Ok(None);
        };
        let (rows, cols) = (with_ends(area.rows(), step.rows), with_ends(area.cols(), step.cols));
        let pixels =
            Vec::from_iter(rows.iter().flat_map(|&row| cols.iter().map(move |&col| (row, col))));
        let places = terrain.places(&Vec::from_iter(pixels.iter().map(|&pixel| position(pixel))));
        // Height hardly moves a point along the track, so most of the rectangle needs none.
        let lines = burst.valid_bounds().rows();
        let is_near = |(_, place): &(_, Place)| {
            (lines.start as f64 - 8.0..lines.end as f64 + 8.0)
                .contains(&burst.locate(*place, 0.0).line)
        };
        let (pixels, places): (Vec<_>, Vec<_>) =
            pixels.into_iter().zip(places).filter(is_near).unzip();
        let heights = terrain.heights_at(&places)?;
        let known = || heights.iter().map(|it| it.0).filter(|height| !height.is_nan());
        let extremes =
            [known().reduce(f64::min), known().reduce(f64::max)].map(Option::unwrap_or_default);
        let reach = Shape::square(Self::LATTICE * 3 / 2).times(cell);
        let mut cover =
            Self { rect: area, off_dem: Vec::new(), voids: 0, points: Vec::new(), reach };
        for ((pixel, place), &(height, is_void)) in pixels.into_iter().zip(places).zip(&heights) {
            let has_data = |height| burst.has_data(burst.locate(place, height));
            if height.is_nan() {
                cover.off_dem.extend(extremes.into_iter().all(has_data).then_some(place));
            } else if has_data(height) {
                cover.points.push(Point { pixel, place, height });
                cover.voids += usize::from(is_void);
            }
        }
        if let Some(around) = Rect::around(cover.points.iter().map(|point| point.pixel)) {
            cover.rect =
                around.grow(reach).over(cell).times(cell).intersect(&wanted).unwrap_or(area);
        }
        Ok(Some(cover).filter(|it| it.point_count() > 0))
    }

    /// Returns the number of points of the lattice within the burst, on the DEM or off it.
    pub fn point_count(&self) -> usize {
        self.points.len() + self.off_dem.len()
    }

    /// Returns the mean of its points.
    pub fn centre(&self) -> Vector {
        let sum = self
            .points
            .iter()
            .fold(Vector::default(), |sum, point| sum + point.place.at(point.height));
        sum * (self.points.len() as f64).recip()
    }

    /// Tells whether the burst may have data in `rect` of the map.
    pub fn reaches(&self, rect: Rect) -> bool {
        let near = rect.grow(self.reach);
        let first = self.points.partition_point(|point| point.pixel.0 < near.top);
        let in_rows = self.points[first..].iter().take_while(|point| point.pixel.0 < near.bottom);
        in_rows.into_iter().any(|point| near.cols().contains(&point.pixel.1))
    }

    /// Lists the storage blocks of the geocoded `burst`, in the order in which they need its lines.
    pub fn blocks(&self, burst: &RadarBurst, terrain: &dyn Terrain) -> Vec<MapBlock> {
        let blocks = Grid::new(self.rect.shape(), BLOCK);
        let block = |in_file: Rect| {
            let on_map = Rect::at(
                self.rect.top + in_file.top,
                self.rect.left + in_file.left,
                in_file.shape(),
            );
            MapBlock { on_map, in_file, has_data: self.reaches(on_map) }
        };
        in_order_of_lines(blocks.rects().map(block).collect(), burst, terrain)
    }
}

fn position((row, col): (usize, usize)) -> Position {
    [row as f64, col as f64]
}

/// Lists the ends of `range`, and the multiples of `step` between them.
fn with_ends(range: Range<usize>, step: usize) -> Vec<usize> {
    let inner = ((range.start + 1).next_multiple_of(step)..range.end).step_by(step);
    [range.start].into_iter().chain(inner).chain([range.end]).collect()
}

fn in_order_of_lines(
    mut blocks: Vec<MapBlock>,
    burst: &RadarBurst,
    terrain: &dyn Terrain,
) -> Vec<MapBlock> {
    blocks.sort_by_cached_key(|MapBlock { on_map: Rect { top, left, bottom, right }, .. }| {
        let corners =
            [(*top, *left), (*top, *right), (*bottom, *left), (*bottom, *right)].map(position);
        terrain.places(&corners).into_iter().map(|place| burst.locate(place, 0.0).line as i64).min()
    });
    blocks
}

/// Patches of the ground that two consecutive bursts of a swath share.
///
/// A date's image of a seam has the patches one below the other: on the left from the earlier burst, and on the right
/// from the later.
#[derive(Clone, Debug)]
pub struct Seam {
    /// The blocks of that image from the earlier burst and from the later, in the order in which they need its lines.
    pub blocks: [Vec<MapBlock>; 2],
    /// The earlier burst's Doppler less the later one's in each patch, in cycles a line.
    pub separations: Vec<f64>,
}

impl Seam {
    /// The size of a patch, which is also the storage block of a seam's image.
    pub const PATCH: Shape = Shape::new(128, 64);
    /// At a coherence of 0.3, so many patches give a seam's phase to 0.01 radians.
    const MOST_PATCHES: usize = 48;
    /// The fewest samples from one patch to the next, which keeps them apart.
    const LEAST_GAP: f64 = 90.0;

    /// Chooses patches along the middle of the overlap of two `bursts` of one date, within the `cover` of either.
    pub fn between(
        bursts: [&RadarBurst; 2],
        cover: &BurstCover,
        terrain: &dyn Terrain,
    ) -> Option<Self> {
        let [earlier, later] = bursts.map(RadarBurst::valid_bounds);
        let seen = |point: &Point| {
            (point.pixel, bursts.map(|burst| burst.locate(point.place, point.height)))
        };
        let shared =
            Vec::from_iter(cover.points.iter().map(seen).filter(|(_, echoes)| {
                [0, 1].iter().all(|&side| bursts[side].has_data(echoes[side]))
            }));
        let samples = || shared.iter().map(|(_, echoes)| echoes[0].sample);
        let (near, far) = samples().reduce(f64::min).zip(samples().reduce(f64::max))?;
        let gap = ((far - near + 1.0) / Self::MOST_PATCHES as f64).max(Self::LEAST_GAP);
        let depth = |echoes: &[Echo; 2]| {
            (earlier.bottom as f64 - echoes[0].line).min(echoes[1].line - later.top as f64)
        };
        let mut deepest = BTreeMap::new();
        for found @ (_, echoes) in &shared {
            let best = deepest.entry(((echoes[0].sample - near) / gap) as usize).or_insert(found);
            *best = if depth(echoes) > depth(&best.1) { found } else { *best };
        }
        let Shape { rows, cols } = Self::PATCH;
        let blocks = [0, 1].map(|side| {
            let block = |(at, ((row, col), _)): (usize, &&((usize, usize), _))| MapBlock {
                on_map: Rect::at(
                    row.saturating_sub(rows / 2),
                    col.saturating_sub(cols / 2),
                    Self::PATCH,
                ),
                in_file: Rect::at(at * rows, side * cols, Self::PATCH),
                has_data: true,
            };
            in_order_of_lines(
                deepest.values().enumerate().map(block).collect(),
                bursts[side],
                terrain,
            )
        });
        let doppler = |side: usize, echoes: &[Echo; 2]| {
            bursts[side].doppler(echoes[side].line, echoes[side].sample)
        };
        let separations =
            deepest.values().map(|(_, echoes)| doppler(0, echoes) - doppler(1, echoes)).collect();
        Some(Self { blocks, separations })
    }

    /// Returns the size of a date's image of the seam.
    pub fn size(&self) -> Shape {
        Shape::new(self.separations.len(), 2).times(Self::PATCH)
    }
}
