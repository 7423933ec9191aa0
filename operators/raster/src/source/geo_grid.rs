//! Grids of pixels on the ground, and the way from one to another.

use gdal::spatial_ref::CoordTransform;

use super::longitudes::LongitudeWrap;
use super::{MAX_EDGE, RasterFile};
use crate::georeferencing::invert;
use crate::prelude::*;

/// Between two coordinate systems, positions are transformed this many pixels apart, and interpolated.
const LATTICE: usize = 16;

/// A grid of pixels.
#[derive(Clone, Debug)]
pub struct GeoGrid {
    /// The size in pixels.
    pub size: Shape,
    /// The position on the ground.
    pub georeferencing: Georeferencing,
    /// The name that messages use.
    pub name: String,
    /// The file that the grid belongs to.
    pub file: PathBuf,
}

impl GeoGrid {
    /// Returns the extent of the part `crop`, or of all, for a file that is stored in `block`s.
    ///
    /// # Errors
    ///
    /// Fails if `crop` reaches beyond the grid.
    pub fn extent(&self, block: Shape, crop: Option<Rect>) -> Result<super::Extent> {
        let whole = Rect::whole(self.size);
        let crop = crop.unwrap_or(whole);
        if crop.intersect(&whole) != Some(crop) {
            let Self { name, size, .. } = self;
            bail!(in self.file, "--crop asks for {crop}, but {name} has only {size} pixels");
        }
        Ok(super::Extent { crop, ..super::Extent::stored(self.size, block) })
    }

    /// Reads the grid of the raster at `path`.
    ///
    /// # Errors
    ///
    /// Fails if the raster cannot be opened.
    pub fn open(path: &Path) -> Result<Self> {
        RasterFile::open(path).map(|(file, dataset)| Self::of(&file, &dataset))
    }

    pub(super) fn of(file: &RasterFile, dataset: &Dataset) -> Self {
        Self {
            size: file.size,
            georeferencing: file.georeferencing(dataset),
            name: file.path.display().to_string(),
            file: file.path.clone(),
        }
    }

    /// Tells whether the grid has a geotransform and a coordinate system.
    pub fn is_on_map(&self) -> bool {
        self.georeferencing.transform.is_some() && self.georeferencing.has_crs()
    }

    /// Returns the size of the image that the grid was cropped or multilooked from, or else its own.
    pub(super) fn source_size(&self) -> Shape {
        self.georeferencing.window.map_or(self.size, |window| window.source)
    }

    /// Returns the grid of the part `crop`, with `looks` pixels in one.
    pub fn part(&self, crop: Rect, looks: Shape) -> Self {
        let georeferencing =
            self.georeferencing.cropped(crop).scaled(looks.rows as f64, looks.cols as f64);
        Self { size: crop.shape().over(looks), georeferencing, ..self.clone() }
    }

    /// Returns the smallest grid that holds all of `grids`, and the place of each in it.
    ///
    /// # Errors
    ///
    /// Fails if the grids' pixels are not aligned, or if together they span more than [`MAX_EDGE`].
    pub fn around(grids: &[&Self]) -> Result<(Self, Vec<Rect>)> {
        let corners = grids.iter().map(|it| it.corner_in(grids[0])).collect::<Result<Vec<_>>>()?;
        let [top, left] = [0, 1].map(|axis| corners.iter().map(|it| it[axis]).min().unwrap_or(0));
        let place = |(grid, [row, col]): (&&Self, &[i64; 2])| {
            Rect::at((row - top) as usize, (col - left) as usize, grid.size)
        };
        let places = Vec::from_iter(grids.iter().zip(&corners).map(place));
        let size = places.iter().fold(Shape::default(), |all, it| {
            Shape::new(all.rows.max(it.bottom), all.cols.max(it.right))
        });
        let mut all = Self { size, ..grids[0].clone() };
        if size.rows.max(size.cols) > MAX_EDGE {
            bail!(
                in all.file,
                "{} and the others span {size} pixels, and the limit is {MAX_EDGE} a side",
                all.name
            );
        }
        if let Some(transform) = &mut all.georeferencing.transform {
            *transform = transform.starting_at(left as f64, top as f64);
        }
        Ok((all, places))
    }

    /// Returns the pixels of this grid that `other` has too, if any.
    ///
    /// # Errors
    ///
    /// Fails if the two grids' pixels are not aligned.
    pub fn shared_with(&self, other: &Self) -> Result<Option<Rect>> {
        let [top, left] = other.corner_in(self)?;
        let [top, left, bottom, right] =
            [top, left, top + other.size.rows as i64, left + other.size.cols as i64]
                .map(|edge| edge.max(0) as usize);
        Ok(Rect { top, left, bottom, right }.intersect(&Rect::whole(self.size)))
    }

    /// Returns a pixel's `[width, height]` in map units, if there is a geotransform.
    pub fn pixel_size(&self) -> Option<[f64; 2]> {
        self.georeferencing.transform.map(GeoTransform::pixel_size)
    }

    /// Returns a grid over the same ground, with square pixels of `resolution` map units.
    pub(super) fn at_resolution(&self, resolution: f64) -> Result<Self> {
        let Some([width, height]) = self.pixel_size() else {
            bail!(in self.file, "--resolution needs a geotransform, and {} has none", self.name)
        };
        let (across, down) = (resolution / width, resolution / height);
        let count =
            |pixels: usize, factor: f64| (pixels as f64 / factor - 1e-6).ceil().max(1.0) as usize;
        let size = Shape::new(count(self.size.rows, down), count(self.size.cols, across));
        if size.rows.max(size.cols) > MAX_EDGE {
            return Err(Error::usage(format!(
                "--resolution {resolution} gives {size} pixels, and the limit is {MAX_EDGE} a side"
            )));
        }
        Ok(Self {
            size,
            georeferencing: self.georeferencing.scaled(down, across),
            name: format!("{} at --resolution {resolution}", self.name),
            file: self.file.clone(),
        })
    }

    /// Checks that `other` has the same pixels, as far as the two say where they lie.
    ///
    /// # Errors
    ///
    /// Fails if they differ in size, coordinate system or geotransform.
    pub fn check_same_grid(&self, other: &Self) -> Result<()> {
        let (name, other_name) = (&self.name, &other.name);
        if self.size != other.size {
            let (size, other_size) = (self.size, other.size);
            bail!(in self.file, "{name} has {size} pixels, but {other_name} has {other_size}");
        }
        match self.corner_in(other)? {
            [0, 0] => Ok(()),
            [rows, cols] => bail!(
                in self.file,
                "{name} and {other_name} have different geotransforms, {rows} row(s) and {cols} column(s) apart"
            ),
        }
    }

    /// Returns the row and column of `other` at which this grid starts, or fails if their pixels
    /// are not aligned. Without a geotransform it is `[0, 0]`.
    pub(super) fn corner_in(&self, other: &Self) -> Result<[i64; 2]> {
        let (name, other_name) = (&self.name, &other.name);
        if !self.georeferencing.has_crs_of(&other.georeferencing) {
            bail!(in self.file, "{name} and {other_name} have different coordinate systems");
        }
        let transforms = self.georeferencing.transform.zip(other.georeferencing.transform);
        let Some((ours, theirs)) = transforms else { return Ok([0, 0]) };
        let mut affine = ours.followed_by(other.inverse(theirs)?);
        if ours != theirs
            && let Some(wrapping) = other.longitude_wrap(self)
        {
            affine = wrapping.nearest(affine, self.size);
        }
        if let Some(corner) = self.whole_shift(&affine) {
            return Ok(corner);
        }
        let how = match self.whole_shift(&[0.0, affine[1], affine[2], 0.0, affine[4], affine[5]]) {
            Some(_) => format!("{:.2} row(s) and {:.2} column(s) apart", affine[3], affine[0]),
            None => "with pixels of another size or direction".to_owned(),
        };
        bail!(in self.file, "{name} and {other_name} have different geotransforms, {how}")
    }

    /// Returns this grid's wrap, if its x follows the longitude. A grid without a coordinate system has that of `other`.
    fn longitude_wrap(&self, other: &Self) -> Option<LongitudeWrap> {
        let named = if self.georeferencing.has_crs() { self } else { other };
        let transform = self.georeferencing.transform?;
        LongitudeWrap::new(self.size, transform, named.georeferencing.whole_turn()?)
    }

    pub(super) fn inverse(&self, transform: GeoTransform) -> Result<GeoTransform> {
        invert(transform).context_in(&self.file, || {
            format!("{} has a geotransform that cannot be used", self.name)
        })
    }

    /// Returns the rows and columns that `affine` moves every pixel by, if they are the same and whole.
    fn whole_shift(&self, affine: &[f64; 6]) -> Option<[i64; 2]> {
        let rows = self.size.rows as f64;
        let cols = self.size.cols as f64;
        let [x, y] = [affine[0], affine[3]];
        let strays = [
            x - x.round(),
            y - y.round(),
            (affine[1] - 1.0) * cols,
            affine[2] * rows,
            affine[4] * cols,
            (affine[5] - 1.0) * rows,
        ];
        let is_whole = strays.iter().all(|stray| stray.abs() < 0.01);
        is_whole.then_some([y, x].map(|it| (it.round() as i32).into()))
    }

    /// Maps this grid's pixels to those of `source`. Without georeferencing the two must have one
    /// size or, if `stretch` allows it, one shape.
    pub(super) fn mapping_to(&self, source: &Self, stretch: bool) -> Result<Mapping> {
        let mapping = self.unchecked_mapping_to(source, stretch)?;
        let extent = Locator::new(&mapping)?.bounds(Rect::whole(self.size), source.size);
        extent.map(|_| mapping).ok_or_else(|| {
            let message = format!("{} does not overlap {}", source.name, self.name);
            Error::failed(message).in_file(&source.file)
        })
    }

    /// Maps as [`mapping_to`](Self::mapping_to) does, whether or not the two overlap.
    pub(super) fn unchecked_mapping_to(&self, source: &Self, stretch: bool) -> Result<Mapping> {
        let (name, own) = (&source.name, &self.name);
        let transforms = self.georeferencing.transform.zip(source.georeferencing.transform);
        let Some((ours, theirs)) = transforms else {
            let down = source.size.rows as f64 / self.size.rows as f64;
            let across = source.size.cols as f64 / self.size.cols as f64;
            let Shape { rows, cols } = source.size.within(self.size);
            let one_shape = (down / across - 1.0).abs() <= 1.0 / rows.min(cols) as f64;
            return match (source.size == self.size, stretch && one_shape) {
                (true, _) => Ok(Mapping::Shifted(0, 0)),
                (_, true) => Ok(Mapping::Affine(GeoTransform::IDENTITY.scaled(down, across), None)),
                _ => bail!(
                    in source.file,
                    "{name} has {} pixels and {own} has {}, and they have no geotransforms to line them up by",
                    source.size,
                    self.size
                ),
            };
        };
        let back = source.inverse(theirs)?;
        let wrapping = source.longitude_wrap(self);
        let mapping = if self.georeferencing.has_crs_of(&source.georeferencing) {
            let affine = ours.followed_by(back);
            let affine = wrapping.map_or(affine, |it| it.nearest(affine, self.size));
            let is_within = |&[top, left]: &[i64; 2]| {
                top.min(left) >= 0
                    && top as usize + self.size.rows <= source.size.rows
                    && left as usize + self.size.cols <= source.size.cols
            };
            match self.whole_shift(&affine).filter(is_within) {
                Some([top, left]) => Mapping::Shifted(top as usize, left as usize),
                None => Mapping::Affine(affine, wrapping),
            }
        } else {
            let parts = (self.georeferencing.clone(), source.georeferencing.clone(), back);
            Mapping::Projected(Box::new(parts), wrapping)
        };
        Ok(mapping)
    }
}

/// A mapping from a target's pixels to a source's.
#[derive(Clone, Debug)]
pub(super) enum Mapping {
    /// A whole shift: the target starts at this row and column of the source.
    Shifted(usize, usize),
    /// An affine map from (column, row) to (column, row), with the wrap of a source whose x follows the longitude.
    Affine(GeoTransform, Option<LongitudeWrap>),
    /// The target, the source, and the inverse of the source's geotransform.
    Projected(Box<(Georeferencing, Georeferencing, GeoTransform)>, Option<LongitudeWrap>),
}

/// A [`Mapping`] at work, on one thread. A position depends on the pixel alone, and not on its tile.
pub(super) struct Locator {
    first: GeoTransform,
    then: Option<(CoordTransform, GeoTransform)>,
    wrapping: Option<LongitudeWrap>,
}

impl Locator {
    pub fn new(mapping: &Mapping) -> Result<Self> {
        let affine = |first, wrapping| Self { first, then: None, wrapping };
        Ok(match mapping {
            &Mapping::Shifted(row, col) => {
                affine(GeoTransform::IDENTITY.starting_at(col as f64, row as f64), None)
            }
            &Mapping::Affine(first, wrapping) => affine(first, wrapping),
            Mapping::Projected(parts, wrapping) => {
                let (target, source, back) = &**parts;
                let projection = catch_gdal_errors(|| {
                    Ok(CoordTransform::new(&target.spatial_ref()?, &source.spatial_ref()?)?)
                });
                let projection = projection
                    .context(|| "cannot transform between the inputs' coordinate systems")?;
                Self {
                    first: target.transform.expect("it has a mapping"),
                    then: Some((projection, *back)),
                    wrapping: *wrapping,
                }
            }
        })
    }

    /// Returns the source's [row, column] of each target (row, column), or NaN where there is none.
    pub fn exact(&self, points: impl Iterator<Item = (f64, f64)>) -> Vec<[f64; 2]> {
        let (mut xs, mut ys): (Vec<_>, Vec<_>) =
            points.map(|(row, col)| self.first.apply(col, row)).unzip();
        if let Some((projection, back)) = &self.then {
            // Points outside the source's projection come back infinite, which is no error here.
            drop(catch_gdal_errors(|| {
                Ok(projection.transform_coords(&mut xs, &mut ys, &mut [])?)
            }));
            xs.iter_mut().zip(&mut ys).for_each(|(x, y)| (*x, *y) = back.apply(*x, *y));
        }
        ys.into_iter()
            .zip(xs)
            .map(|(row, col)| if (row + col).is_finite() { [row, col] } else { [f64::NAN; 2] })
            .map(|position| self.on_source(position))
            .collect()
    }

    fn on_source(&self, position: [f64; 2]) -> [f64; 2] {
        self.wrapping.map_or(position, |it| it.on_raster(position))
    }

    /// Returns the source's [row, column] for the centre of each pixel of `rect`.
    pub fn centres(&self, rect: Rect) -> Vec<[f64; 2]> {
        if self.then.is_none() {
            return self
                .exact(rect.positions().map(|(row, col)| (row as f64 + 0.5, col as f64 + 0.5)));
        }
        let cells = rect.cells(LATTICE);
        let nodes = Rect { bottom: cells.bottom + 1, right: cells.right + 1, ..cells };
        let known = self.exact(
            nodes.positions().map(|(row, col)| ((row * LATTICE) as f64, (col * LATTICE) as f64)),
        );
        let between = |one: [f64; 2], other: [f64; 2], at: usize| {
            let other = self.wrapping.map_or(other, |it| it.beside(other, one));
            [0, 1].map(|axis| {
                one[axis]
                    + (other[axis] - one[axis]) * ((at % LATTICE) as f64 + 0.5) / LATTICE as f64
            })
        };
        let interpolate = |(row, col): (usize, usize)| {
            let node = |row, col| known[nodes.index_of(row, col)];
            let along = |row| between(node(row, col / LATTICE), node(row, col / LATTICE + 1), col);
            self.on_source(between(along(row / LATTICE), along(row / LATTICE + 1), row))
        };
        rect.positions().map(interpolate).collect()
    }

    /// Returns the part of a source of `size` that `rect` lies on, by a sample of its points.
    fn bounds(&self, rect: Rect, size: Shape) -> Option<Rect> {
        const SAMPLES: usize = 32;
        let at = |start: usize, length: usize, index: usize| {
            start as f64 + (length * index) as f64 / SAMPLES as f64
        };
        let Shape { rows, cols } = rect.shape();
        let points = Rect::whole(Shape::square(SAMPLES + 1)).positions();
        let points = points.map(|(row, col)| (at(rect.top, rows, row), at(rect.left, cols, col)));
        bounds(&self.exact(points), size)
    }
}

/// Returns the pixels of an image of `size` that `points` span.
pub(super) fn bounds(points: &[[f64; 2]], size: Shape) -> Option<Rect> {
    let ([top, bottom], [left, right]) = (span(points, 0), span(points, 1));
    let edges = [top, left, bottom + 1.01, right + 1.01];
    let [top, left, bottom, right] = edges.map(|edge| edge as usize);
    Rect { top, left, bottom, right }.intersect(&Rect::whole(size))
}

/// Returns the least and the greatest coordinate of `points` along `axis`, ignoring NaN.
pub(super) fn span(points: &[[f64; 2]], axis: usize) -> [f64; 2] {
    let all = || points.iter().map(|point| point[axis]);
    [all().fold(f64::INFINITY, f64::min), all().fold(f64::NEG_INFINITY, f64::max)]
}
