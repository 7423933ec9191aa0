//! Finds the pixels of a grid from degrees, and its places from pixels.

use swathflow_kernels::fills::median;

use super::{Bbox, Geometry, Lattice, LonLat, Quantity, ResampledRaster};
use crate::prelude::*;
use crate::source::RealRaster;
use crate::source::geo_grid::{bounds, span};
use crate::source::sampling::{MAX_WINDOW, Position, centres};

impl Geometry {
    /// Checks that the pixels have a longitude and a latitude, which `what` needs.
    ///
    /// # Errors
    ///
    /// Fails if they have none, or these cannot be read.
    pub fn check_placed(&self, what: &str) -> Result<()> {
        if !self.is_placed() {
            bail!(
                "{what} needs to know where {} lies, which is on no map; give its latitudes and longitudes with --geometry DIR",
                self.frame().name
            );
        }
        self.lattice().map(drop)
    }

    /// Prepares `raster` for being read on this geometry's grid.
    ///
    /// # Errors
    ///
    /// Fails if the two cannot be lined up by their maps, places or looks.
    pub fn resample(&self, raster: RealRaster) -> Result<ResampledRaster> {
        let resampled = ResampledRaster::new(raster, self.frame())?;
        if resampled.affine.is_none() {
            self.check_placed(&resampled.raster.frame().name)?;
        }
        Ok(resampled)
    }

    pub(super) fn lattice(&self) -> Result<&Lattice> {
        let mut reader = self.reader();
        let sample = || Lattice::of(self.frame(), |positions| reader.places_at(positions));
        self.0.lattice.get_or_init(sample).as_ref().map_err(Clone::clone)
    }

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

    /// Returns those [probes](Self::probes) whose place is known, or all if no pixel has a place.
    pub(super) fn probes_on_ground(&self, count: usize) -> Result<Vec<Position>> {
        let mut probes = self.probes(count);
        if self.is_placed() {
            let mut places = self.reader().places_at(&probes)?.into_iter();
            probes.retain(|_| places.next().is_some_and(|it| it.is_known()));
        }
        Ok(probes)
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
            // The pixels whose centres are in the box.
            let edges = |axis| span(&positions, axis).map(|it| it.round() as usize);
            let ([top, bottom], [mut left, mut right]) = (edges(0), edges(1));
            // A box across the seam of a map of the whole globe holds both of its ends.
            let ends = [0.0, grid.size.cols as f64].map(|col| [(top + bottom) as f64 / 2.0, col]);
            let has_seam = grid.georeferencing.whole_turn().is_some();
            if has_seam && reader.places_at(&ends)?.into_iter().all(|end| part.contains(end)) {
                (left, right) = (0, grid.size.cols);
            }
            let is_on = bounds(&positions, grid.size).is_some();
            let pixels = Rect { top, left, bottom, right }.intersect(&Rect::whole(grid.size));
            return Ok(pixels.filter(|_| is_on));
        }
        let inside = lattice.nodes.indexed_iter().filter(|(_, node)| bbox.contains(**node));
        let [rows, cols] = &lattice.lines;
        let mut found = Rect::around(inside.map(|((row, col), _)| (rows[row], cols[col])));
        for (cell, corners) in lattice.cells() {
            let reach = Bbox::around(corners.map(|at| lattice.nodes[at]))
                .map(|it| it.grown(lattice.leeway()));
            if reach.is_some_and(|it| it.intersect(bbox).is_some())
                && found.is_none_or(|it| it.intersect(&cell) != Some(cell))
            {
                let places = cell.positions().zip(reader.places(cell)?);
                let inside = places.filter(|(_, place)| bbox.contains(*place)).map(|it| it.0);
                found = Rect::around(inside).into_iter().chain(found).reduce(Rect::join);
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
            let known = |places: Array2<LonLat>| places.iter().filter(|it| it.is_known()).count();
            let is_on_rim = || self.reader().places(around).map(|places| known(places) < 9);
            Ok::<_, Error>(metres > radius.max(2.0 * usual) && is_on_rim()?)
        };
        if pixels.first().map(is_outside).transpose()? == Some(true) {
            pixels.clear();
        }
        pixels.truncate(pixels.partition_point(|it| it.1 <= radius).max(1));
        Ok(pixels.into_iter().map(|it| it.0).collect())
    }
}
