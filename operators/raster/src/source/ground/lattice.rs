//! A lattice of a grid's places, by which its pixels are found from degrees.

use super::{Bbox, Geometry, LonLat, Quantity};
use crate::prelude::*;
use crate::source::band_sample::median;
use crate::source::geo_grid::bounds;
use crate::source::sampling::{MAX_WINDOW, Position, centres};

#[derive(Debug)]
pub(super) struct Lattice {
    /// The rows and the columns that have nodes.
    lines: [Vec<usize>; 2],
    pub nodes: Array2<LonLat>,
    pub bounds: Bbox,
    /// The distance from a pixel to the next one down and across, in metres.
    pub spacing: [f64; 2],
}

impl Lattice {
    pub fn of(geometry: &Geometry) -> Result<Self> {
        let (grid, mut reader, mut nodes) = (geometry.frame(), geometry.reader(), Vec::new());
        if grid.size.rows.min(grid.size.cols) < 2 {
            bail!(
                in grid.file,
                "{} pixels of {} are too few to place on a map",
                grid.size,
                grid.name
            );
        }
        let lines = [grid.size.rows, grid.size.cols].map(|length| {
            let step = length.div_ceil(if grid.is_on_map() { 32 } else { 256 }).max(8);
            Vec::from_iter((0..length - 1).step_by(step).chain([length - 1]))
        });
        for &row in &lines[0] {
            let positions = lines[1].iter().map(|&col| [row as f64 + 0.5, col as f64 + 0.5]);
            nodes.extend(reader.places_at(&Vec::from_iter(positions))?);
        }
        let nodes =
            Array2::from_shape_vec((lines[0].len(), lines[1].len()), nodes).expect("they fill it");
        let spacing = [(1, 0), (0, 1)].map(|(down, across)| {
            let step = |((row, col), node): ((usize, usize), &LonLat)| {
                let metres = node.metres_to(*nodes.get((row + down, col + across))?);
                let pixels =
                    lines[0][row + down] - lines[0][row] + lines[1][col + across] - lines[1][col];
                Some(metres / pixels as f64).filter(|it| it.is_finite())
            };
            median(nodes.indexed_iter().filter_map(step)).unwrap_or(0.0)
        });
        let is_sound = spacing[0] * spacing[1] > 0.0 && !nodes.iter().any(|it| it.1.abs() > 90.0);
        match Bbox::around(nodes.iter().copied()).filter(|_| is_sound) {
            Some(bounds) => Ok(Self { lines, nodes, bounds, spacing }),
            None => bail!(
                "the geometry of {} has no longitudes and latitudes of an area; check its files, their type and which is which",
                grid.name
            ),
        }
    }

    /// Returns the pixels between four nodes, with the places of those among the nodes.
    pub fn cells(&self) -> impl Iterator<Item = (Rect, [(usize, usize); 4])> {
        let [rows, cols] = &self.lines;
        Rect::whole(Shape::new(rows.len() - 1, cols.len() - 1)).positions().map(|(row, col)| {
            let pixels = Rect {
                top: rows[row],
                left: cols[col],
                bottom: rows[row + 1] + 1,
                right: cols[col + 1] + 1,
            };
            (pixels, [(row, col), (row, col + 1), (row + 1, col), (row + 1, col + 1)])
        })
    }

    /// Returns how many metres hills or a border without data may put a pixel from the nodes around it.
    pub fn leeway(&self) -> f64 {
        let edge = |axis: usize| self.lines[axis][1] as f64 * self.spacing[axis];
        edge(0).hypot(edge(1))
    }
}

impl Geometry {
    /// Returns the median distance from a pixel to the next one down and across, in metres.
    ///
    /// # Errors
    ///
    /// Fails if the geometry has no places, or cannot be read.
    pub fn spacing(&self) -> Result<[f64; 2]> {
        Ok(self.lattice()?.spacing)
    }

    /// Returns about the smallest box that holds the grid.
    ///
    /// # Errors
    ///
    /// Fails if the geometry has no places, or cannot be read.
    pub fn bounds(&self) -> Result<Bbox> {
        Ok(self.lattice()?.bounds)
    }

    /// Returns the longitude and latitude of the pixel (row, column), if they are known.
    ///
    /// # Errors
    ///
    /// Fails if the geometry cannot be read.
    pub fn place_of(&self, (row, col): (usize, usize)) -> Result<Option<LonLat>> {
        let places = self.reader().places_at(&centres(Rect::pixel(row, col)))?;
        Ok(Some(places[0]).filter(|it| it.is_known()))
    }

    /// Returns the median of `quantity` at 7 x 7 pixels spread over the grid, if any has data.
    ///
    /// # Errors
    ///
    /// Fails if the geometry cannot be read.
    pub fn typical(&self, quantity: Quantity) -> Result<Option<f64>> {
        let (mut reader, mut known) = (self.reader(), Vec::new());
        for [row, col] in self.probes(7) {
            known.extend(reader.read(quantity, Rect::pixel(row as usize, col as usize))?);
        }
        Ok(median(known.into_iter().filter(|it| it.is_finite())))
    }

    /// Returns the centres of `count` by `count` parts of the grid.
    pub(super) fn probes(&self, count: usize) -> Vec<Position> {
        let Shape { rows, cols } = self.frame().size;
        let scaled = |[row, col]: Position| {
            [row * rows as f64 / count as f64, col * cols as f64 / count as f64]
        };
        centres(Rect::whole(Shape::square(count))).into_iter().map(scaled).collect()
    }

    /// Returns the smallest rectangle with all pixels that lie in `bbox`, if there are any.
    ///
    /// # Errors
    ///
    /// Fails if the geometry has no places, or cannot be read.
    pub fn within(&self, bbox: &Bbox) -> Result<Option<Rect>> {
        let (lattice, mut reader, grid) = (self.lattice()?, self.reader(), self.frame());
        let Some(part) = lattice.bounds.grown(lattice.leeway()).intersect(bbox) else {
            return Ok(None);
        };
        if grid.is_on_map() {
            let positions = reader.positions_on(grid, &Vec::from_iter(part.lattice()))?;
            // Those whose centres are in it.
            let span = |axis: usize| {
                let all = || positions.iter().map(move |it| it[axis]);
                [all().fold(f64::INFINITY, f64::min), all().fold(f64::NEG_INFINITY, f64::max)]
                    .map(|it| it.round() as usize)
            };
            let ([top, bottom], [mut left, mut right]) = (span(0), span(1));
            // A box across the seam of a map of the whole globe holds both of its ends.
            let ends = [0.0, grid.size.cols as f64].map(|col| [(top + bottom) as f64 / 2.0, col]);
            let has_seam = grid.georeferencing.whole_turn().is_some();
            if has_seam && reader.places_at(&ends)?.into_iter().all(|end| part.contains(end)) {
                (left, right) = (0, grid.size.cols);
            }
            let is_on = bounds(&positions, grid.size).is_some();
            return Ok(Rect { top, left, bottom, right }
                .intersect(&Rect::whole(grid.size))
                .filter(|_| is_on));
        }
        let inside = lattice.nodes.indexed_iter().filter(|(_, node)| bbox.contains(**node));
        let mut found = Rect::around(
            inside.map(|((row, col), _)| (lattice.lines[0][row], lattice.lines[1][col])),
        );
        for (cell, corners) in lattice.cells() {
            let reach = Bbox::around(corners.map(|at| lattice.nodes[at]))
                .map(|it| it.grown(lattice.leeway()));
            if reach.is_some_and(|it| it.intersect(bbox).is_some())
                && found.is_none_or(|it| it.intersect(&cell) != Some(cell))
            {
                let inside = cell
                    .positions()
                    .zip(reader.places(cell)?)
                    .filter(|(_, place)| bbox.contains(*place));
                found =
                    Rect::around(inside.map(|it| it.0)).into_iter().chain(found).reduce(Rect::join);
            }
        }
        Ok(found)
    }

    /// Lists (row, column) of the pixel at `place`, and then of the others within `radius` metres,
    /// nearest first. The list is empty if `place` lies outside.
    ///
    /// # Errors
    ///
    /// Fails if the geometry has no places or cannot be read, or if the radius spans too many
    /// pixels.
    pub fn around(&self, place: LonLat, radius: f64) -> Result<Vec<(usize, usize)>> {
        let [down, across] = self.spacing()?;
        // On a slope toward the radar, pixels lie many times further apart.
        let (usual, grid) = (0.51 * down.hypot(across), self.frame());
        let pixel = if grid.is_on_map() { usual } else { 20.0 * usual };
        let near = Bbox::around([place]).map(|it| it.grown(radius + 2.0 * pixel));
        let Some(rect) = near.map(|it| self.within(&it)).transpose()?.flatten() else {
            return Ok(Vec::new());
        };
        if rect.area() > 2 * MAX_WINDOW {
            let most = 2 * MAX_WINDOW;
            return Err(Error::usage(format!(
                "a radius of {radius} m spans {} pixels, and the limit is {most} in all",
                rect.shape()
            )));
        }
        let distances = self.reader().places(rect)?.mapv(|it| place.metres_to(it));
        let mut pixels =
            Vec::from_iter(rect.positions().zip(distances).filter(|it| it.1 <= radius.max(pixel)));
        pixels.sort_by(|one, other| one.1.total_cmp(&other.1));
        let is_outside = |&((row, col), metres): &((usize, usize), f64)| {
            let around = Rect::pixel(row, col).grow(Shape::square(1)).clip(grid.size);
            let is_on_rim = || {
                self.reader()
                    .places(around)
                    .map(|it| it.iter().filter(|it| it.is_known()).count() < 9)
            };
            Ok::<_, Error>(metres > radius.max(2.0 * usual) && is_on_rim()?)
        };
        if pixels.first().map(is_outside).transpose()? == Some(true) {
            pixels.clear();
        }
        pixels.truncate(pixels.partition_point(|it| it.1 <= radius).max(1));
        Ok(pixels.into_iter().map(|it| it.0).collect())
    }
}
