//! A map grid for a grid, and the position in that grid of each of the map's pixels.

use gdal::spatial_ref::SpatialRef;
use swathflow_kernels::geolocation::{invert, project};

use super::places::Projection;
use super::reader::as_window;
use super::{Geometry, GeometryReader, LonLat};
use crate::prelude::*;
use crate::source::geo_grid::span;
use crate::source::sampling::{MAX_WINDOW, NOWHERE, Position, centres};
use crate::source::{GeoGrid, MAX_EDGE};

/// A map may have so many times the pixels of its image.
const MOST_GROWTH: f64 = 400.0;
/// No ground is known between two centres that lie so many times as far apart as is usual, as across a long shadow.
const LONGEST_STEP: f64 = 64.0;

/// Parses `--crs`. GDAL's own reading of any text would also open files and addresses.
fn named_crs(text: &str) -> Result<SpatialRef> {
    let parsed = catch_gdal_errors(|| {
        Ok(match text.to_uppercase().trim_start_matches("EPSG:").parse() {
            Ok(code) => SpatialRef::from_epsg(code)?,
            Err(_) if text.starts_with("+proj=") => SpatialRef::from_proj4(text)?,
            Err(_) => SpatialRef::from_wkt(text)?,
        })
    });
    parsed.ok().filter(|crs| crs.is_projected() || crs.is_geographic()).ok_or_else(|| {
        Error::usage(format!(
            "--crs {text} is no map's coordinate system; give EPSG:CODE, a +proj= text or WKT"
        ))
    })
}

/// Returns the UTM zone of `place` or, near a pole, the polar stereographic map.
fn usual_crs(LonLat(lon, lat): LonLat) -> u32 {
    match lat {
        ..-80.0 => 3031,
        84.0.. => 3413,
        _ => (if lat < 0.0 { 32701 } else { 32601 }) + ((lon + 180.0) / 6.0) as u32 % 60,
    }
}

/// Returns a map of one pixel of `[down, across]` metres, from which those around `centre` are counted.
fn origin_of_map(
    crs: &SpatialRef,
    centre: LonLat,
    [down, across]: [f64; 2],
    file: &Path,
) -> Result<GeoGrid> {
    let [east, north] =
        if crs.is_geographic() { centre.metres_per_degree() } else { [crs.linear_units(); 2] };
    let transform = GeoTransform::axis_aligned(0.0, across / east, 0.0, -down / north);
    let (georeferencing, name) =
        (Georeferencing::in_crs(transform, Some(crs)), file.display().to_string());
    let map = GeoGrid { size: Shape::square(1), georeferencing, name, file: file.to_owned() };
    // The scene's middle decides which way round longitudes count.
    Ok(match map.georeferencing.whole_turn() {
        Some(_) => {
            map.moved([0.0, Projection::of(&map)?.positions(&[centre])[0][1].round()], map.size)
        }
        None => map,
    })
}

impl GeoGrid {
    /// Returns a north-up map over all `places`, which lie around `centre`, with pixels of `spacing` metres down and
    /// across. Its edges are whole multiples of `cell` pixels from the origin of `crs`, which is by default the UTM
    /// zone of `centre`. Messages name it after `file`.
    ///
    /// # Errors
    ///
    /// Fails if `crs` is invalid or does not reach the places, or if the map would be too large.
    pub fn map_over(
        places: &[LonLat],
        centre: LonLat,
        (crs, spacing, cell): (Option<&str>, [f64; 2], Shape),
        file: &Path,
    ) -> Result<Self> {
        let origin = origin_of_map(
            &named_crs(crs.unwrap_or(&usual_crs(centre).to_string()))?,
            centre,
            spacing,
            file,
        )?;
        let positions = Projection::of(&origin)?.positions(places);
        if positions.iter().flatten().any(|it| it.is_nan()) {
            refuse!(file, "lies at {centre:.2}, where the map of --crs does not reach");
        }
        let [[top, bottom], [left, right]] =
            [(0, cell.rows as f64), (1, cell.cols as f64)].map(|(axis, cell)| {
                let [low, high] = span(&positions, axis);
                [((low / cell).floor() - 1.0) * cell, ((high / cell).ceil() + 1.0) * cell]
            });
        let size = Shape::new((bottom - top) as usize, (right - left) as usize);
        if size.rows.max(size.cols) > MAX_EDGE {
            bail!(
                "the map would have {size} pixels, and the limit is {MAX_EDGE} a side; give --bbox, or a larger --spacing"
            );
        }
        Ok(origin.moved([top, left], size))
    }

    /// Returns the grid of `size` that starts at this row and column of this one.
    fn moved(&self, [top, left]: [f64; 2], size: Shape) -> Self {
        let mut moved = Self { size, ..self.clone() };
        moved.georeferencing.transform =
            self.georeferencing.transform.map(|it| it.starting_at(left, top));
        moved
    }
}

impl Geometry {
    /// Returns a north-up grid over the same ground, in `crs` and with pixels of `spacing` metres down and
    /// across. By default a map stays as it is, and radar coordinates get their UTM zone and about as many
    /// pixels as they have.
    ///
    /// # Errors
    ///
    /// Fails if the geometry has no places, if `crs` is invalid or does not reach the scene, or if
    /// the map would be absurdly large.
    #[expect(clippy::missing_panics_doc, reason = "a formatted number parses")]
    pub fn map(&self, crs: Option<&str>, spacing: Option<[f64; 2]>) -> Result<GeoGrid> {
        let (grid, lattice) = (self.frame(), self.lattice()?);
        let is_upright = grid.georeferencing.transform.is_some_and(GeoTransform::is_axis_aligned);
        if grid.is_on_map() && is_upright && crs.is_none() && spacing.is_none() {
            return Ok(grid.clone());
        }
        let centre = lattice.bounds.centre();
        let crs = match crs {
            Some(text) => named_crs(text)?,
            None if grid.is_on_map() => grid.georeferencing.spatial_ref().context(|| &grid.name)?,
            None => named_crs(&usual_crs(centre).to_string())?,
        };
        let [down, across] = lattice.spacing;
        let metres = spacing.unwrap_or_else(|| {
            [format!("{:.1e}", (down * across).sqrt()).parse().expect("it is a number"); 2]
        });
        let origin =
            GeoGrid { name: grid.name.clone(), ..origin_of_map(&crs, centre, metres, &grid.file)? };
        let nodes = Vec::from_iter(lattice.nodes.iter().copied().filter(|it| it.is_known()));
        let positions = Projection::of(&origin)?.positions(&nodes);
        let margin = if grid.is_on_map() { down.hypot(across) / 2.0 } else { lattice.leeway() };
        let [[top, bottom], [left, right]] = [0, 1].map(|axis| {
            let [low, high] = span(&positions, axis);
            [(low - margin / metres[axis]).floor(), (high + margin / metres[axis]).ceil()]
        });
        let (rows, cols) = (bottom - top, right - left);
        if positions.iter().flatten().any(|it| it.is_nan()) {
            let GeoGrid { file, name, .. } = grid;
            bail!(in file, "{name} lies at {centre}, where the map of --crs does not reach");
        }
        if rows.max(cols) > MAX_EDGE as f64 || rows * cols > MOST_GROWTH * grid.size.area() as f64 {
            bail!(
                "pixels of {} m give a map of {rows}x{cols} for the {} of {}; check --spacing, which is in metres, --crs and the geometry",
                metres[0].min(metres[1]),
                grid.size,
                grid.name
            );
        }
        Ok(origin.moved([top, left], Shape::new(rows as usize, cols as usize)))
    }
}

/// A geocoding lookup, which finds the pixels of a map in the grid of a [`Geometry`]. Each worker
/// needs its own.
pub struct Lookup {
    reader: GeometryReader,
    map: GeoGrid,
    /// The cells of a radar grid's lattice, each with the corners of its box on the map.
    cells: Vec<(Rect, [Position; 2])>,
    /// A pixel of the grid is at most about so many of the map's across.
    pixel: f64,
}

impl Lookup {
    /// The most memory that one lookup takes, in bytes.
    pub const BYTES: usize = 96 * MAX_WINDOW;

    /// Creates the lookup for the pixels of `map`.
    ///
    /// # Errors
    ///
    /// Fails if the geometry has no places, or they cannot be projected to `map`.
    pub fn new(geometry: &Geometry, map: &GeoGrid) -> Result<Self> {
        let (lattice, mut reader) = (geometry.lattice()?, geometry.reader());
        let nodes = reader.positions_on(map, &Vec::from_iter(lattice.nodes.iter().copied()))?;
        let nodes = as_window(nodes, Rect::whole(lattice.nodes.dim().into()));
        let metres = Geometry::of(map).spacing()?.into_iter().fold(f64::INFINITY, f64::min);
        let boxed = |(cell, corners): (Rect, [(usize, usize); 4])| {
            let corners = corners.map(|at| nodes[at]);
            let is_on_border = corners.iter().any(|it| it[0].is_nan());
            let margin = if is_on_border { lattice.leeway() / metres } else { 0.0 };
            let end = |pick: fn(f64, f64) -> f64, by: f64| {
                [0, 1].map(|axis| corners.iter().map(|it| it[axis]).fold(f64::NAN, pick) + by)
            };
            (cell, [end(f64::min, -margin), end(f64::max, margin)])
        };
        let pixel = lattice.spacing[0].hypot(lattice.spacing[1]) / metres;
        Ok(Self { cells: lattice.cells().map(boxed).collect(), reader, map: map.clone(), pixel })
    }

    /// Returns the position in the geometry's grid of each pixel of the map's `rect`, row by row,
    /// or NaN outside. The result does not depend on earlier calls.
    ///
    /// # Errors
    ///
    /// Fails if the geometry cannot be read or inverted.
    pub fn positions(&mut self, rect: Rect) -> Result<Vec<Position>> {
        let geometry = self.reader.geometry.clone();
        let grid = geometry.frame();
        if !grid.is_on_map() {
            return Ok(self.by_arrays(rect)?.into_raw_vec_and_offset().0);
        }
        if grid.check_same_grid(&self.map).is_ok() {
            return Ok(centres(rect));
        }
        let mut positions = centres(rect);
        project(&mut positions, |centres| {
            let places = self.reader.places_on(&self.map, centres)?;
            self.reader.positions_on(grid, &places)
        })?;
        Ok(positions)
    }

    fn by_arrays(&mut self, rect: Rect) -> Result<Array2<Position>> {
        let (size, margin) = (self.reader.geometry.frame().size, 1.0 + 2.0 * self.pixel);
        let [top, left] = [rect.top, rect.left].map(|edge| edge as f64 - margin);
        let [bottom, right] = [rect.bottom, rect.right].map(|edge| edge as f64 + margin);
        let reaches = |[low, high]: [Position; 2]| {
            (high[0] >= top) & (low[0] <= bottom) & (high[1] >= left) & (low[1] <= right)
        };
        let mut found = as_window(vec![NOWHERE; rect.area()], rect);
        let cells = self.cells.iter().filter(|it| reaches(it.1)).map(|it| it.0);
        let Some(mut window) = cells.reduce(Rect::join) else { return Ok(found) };
        // Hills move pixels from between their nodes, so the window grows until none at its rim is wanted.
        window = window.grow(Shape::square(8)).clip(size);
        loop {
            if window.area() > MAX_WINDOW && rect.area() > 1 {
                let halves = Grid::new(rect.shape(), Rect::whole(rect.shape()).cells(2).shape());
                for half in halves.rects() {
                    let part = Rect::at(rect.top + half.top, rect.left + half.left, half.shape());
                    let own = self.by_arrays(part)?;
                    found.slice_mut(s![half.rows(), half.cols()]).assign(&own);
                }
                return Ok(found);
            }
            let on_map = self.on_map(window)?;
            let ends = window.rows().zip(on_map.outer_iter()).flat_map(|(row, line)| {
                let line = line.to_slice().expect("it is new");
                let first = line.iter().position(|it| reaches([*it; 2]));
                let last = first.and_then(|_| line.iter().rposition(|it| reaches([*it; 2])));
                first.into_iter().chain(last).map(move |col| (row, window.left + col))
            });
            let Some(near) = Rect::around(ends) else { return Ok(found) };
            let wanted = near.grow(Shape::square(2)).clip(size);
            if wanted.intersect(&window) != Some(wanted) {
                window = window.join(near.grow(Shape::square(32)).clip(size));
                continue;
            }
            let part = wanted.relative_to(&window);
            let on_map = on_map.slice(s![part.rows(), part.cols()]);
            return Ok(as_window(invert(on_map, wanted, rect, LONGEST_STEP * self.pixel), rect));
        }
    }

    /// Returns the position on the map of each pixel of the grid's `window`.
    fn on_map(&mut self, window: Rect) -> Result<Array2<Position>> {
        let places = self.reader.places(window)?.into_raw_vec_and_offset().0;
        let mut points = Vec::from_iter(places.into_iter().map(|LonLat(lon, lat)| [lon, lat]));
        project(&mut points, |degrees| {
            let places = Vec::from_iter(degrees.iter().map(|&[lon, lat]| LonLat(lon, lat)));
            self.reader.positions_on(&self.map, &places)
        })?;
        Ok(as_window(points, window))
    }
}
