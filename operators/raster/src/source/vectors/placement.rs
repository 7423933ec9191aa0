//! The way from a vector file's coordinates to a grid's pixels.

use gdal::spatial_ref::{AxisMappingStrategy, CoordTransform, SpatialRef};
use swathflow_kernels::regions::{Figure, Ring, clip_ring};

use crate::prelude::*;
use crate::source::GeoGrid;
use crate::source::longitudes::LongitudeWrap;

/// The margin around the grid within which polygons in degrees are kept, as a share of its span.
const MARGIN: f64 = 0.25;

/// A conversion of figures from a file's (x, y) to a grid's (row, column).
pub(super) struct Placement {
    path: PathBuf,
    /// The least and greatest longitude and latitude around the grid, if the file is in degrees. A
    /// projection holds only near its own ground.
    near: Option<[[f64; 2]; 2]>,
    projection: Option<(CoordTransform, Option<LongitudeWrap>)>,
    to_pixels: GeoTransform,
}

impl Placement {
    /// Plans for the file `path`, whose coordinates are in `crs`. A grid on no map takes them as columns and rows.
    pub fn new(path: &Path, crs: Option<SpatialRef>, grid: &GeoGrid) -> Result<Self> {
        let (placed, name) = (&grid.georeferencing, &grid.name);
        let is_known = |crs: &SpatialRef| !crs.name().is_some_and(|it| it.starts_with("Undefined"));
        let transform = placed.transform.unwrap_or(GeoTransform::IDENTITY);
        let to_pixels = grid.inverse(transform)?;
        let plain = Self { path: path.to_owned(), near: None, projection: None, to_pixels };
        let mut crs = match crs.filter(is_known) {
            Some(_) if placed.transform.is_none() => refuse!(
                path,
                "has a coordinate system, and {name} is on no map; geocode that, or give columns and rows in a file without one"
            ),
            None if grid.is_on_map() => refuse!(
                path,
                "has no coordinate system; a Shapefile needs its .prj, and `ogr2ogr -a_srs` assigns one"
            ),
            Some(crs) if grid.is_on_map() => crs,
            _ => return Ok(plain),
        };
        crs.set_axis_mapping_strategy(AxisMappingStrategy::TraditionalGisOrder);
        let between = catch_gdal_errors(|| {
            let ours = placed.spatial_ref()?;
            let there = (ours != crs).then(|| CoordTransform::new(&crs, &ours)).transpose()?;
            Ok((there, CoordTransform::new(&ours, &crs)?))
        });
        let (there, back) = between.context_in(path, || {
            format!("cannot transform {} to the coordinate system of {name}", path.display())
        })?;
        let is_in_degrees =
            crs.is_geographic() && (crs.angular_units().to_degrees() - 1.0).abs() < 1e-6;
        let near = is_in_degrees.then(|| degrees_around(grid.size, transform, &back));
        let wrap = placed.whole_turn().and_then(|it| LongitudeWrap::new(grid.size, transform, it));
        Ok(Self { near, projection: there.map(|there| (there, wrap)), ..plain })
    }

    /// Converts `figures`, and leaves out those that the grid's projection cannot show.
    pub fn place(&self, mut figures: Vec<Figure>) -> Result<Vec<Figure>> {
        if let Some(near) = self.near {
            let is_odd = |[x, y]: &&[f64; 2]| x.abs() > 720.0 || y.abs() > 90.5;
            if let Some([x, y]) = figures.iter().flat_map(Figure::vertices).find(is_odd) {
                refuse!(
                    self.path,
                    "is in degrees, but has the point {x}, {y}; `ogr2ogr -a_srs` assigns its true coordinate system"
                );
            }
            let turns = |figure| [-360.0, 0.0, 360.0].map(|east| part_near(figure, east, near));
            figures = figures.iter().flat_map(turns).flatten().collect();
        }
        figures.retain_mut(|figure| match figure {
            Figure::Point(point) => self.convert(std::slice::from_mut(point)),
            Figure::Polygon(rings) => rings.iter_mut().all(|ring| self.convert(ring)),
        });
        Ok(figures)
    }

    /// Converts `vertices` in place, and tells whether all have a position.
    fn convert(&self, vertices: &mut [[f64; 2]]) -> bool {
        let (mut xs, mut ys): (Vec<_>, Vec<_>) = vertices.iter().map(|&[x, y]| (x, y)).unzip();
        let mut wrap = None;
        if let Some((projection, wrapping)) = &self.projection {
            let project = || Ok(projection.transform_coords(&mut xs, &mut ys, &mut [])?);
            if catch_gdal_errors(project).is_err() {
                return false;
            }
            wrap = *wrapping;
        }
        let mut last = None;
        for (vertex, (x, y)) in vertices.iter_mut().zip(xs.into_iter().zip(ys)) {
            let (col, row) = self.to_pixels.apply(x, y);
            *vertex = match (wrap, last) {
                (Some(wrap), None) => wrap.on_raster([row, col]),
                // A ring stays whole across the antimeridian, unless it goes all the way round.
                (Some(wrap), Some(last)) if self.near.is_none() => wrap.beside([row, col], last),
                (Some(wrap), Some(_)) => wrap.on_raster([row, col]),
                (None, _) => [row, col],
            };
            last = Some(*vertex);
        }
        vertices.as_flattened().iter().all(|it| it.is_finite())
    }
}

/// Returns the least and the greatest degrees within [`MARGIN`] of a grid, which `back` converts.
fn degrees_around(size: Shape, transform: GeoTransform, back: &CoordTransform) -> [[f64; 2]; 2] {
    let corners = [(0, 0), (size.cols, 0), (0, size.rows), (size.cols, size.rows)];
    let corners = corners.map(|(col, row)| transform.apply(col as f64, row as f64).into());
    let [[left, right], [bottom, top]] =
        [0, 1].map(|axis| crate::source::geo_grid::span(&corners, axis));
    let bounds = catch_gdal_errors(|| Ok(back.transform_bounds(&[left, bottom, right, top], 21)?));
    let bounds = bounds.ok().filter(|all| all.iter().all(|it| it.is_finite()));
    let [west, south, east, north] = bounds.unwrap_or([-180.0, -90.0, 180.0, 90.0]);
    let east = if east < west { east + 360.0 } else { east };
    let across = (MARGIN * (east - west)).min((360.0 - (east - west)).max(0.0) / 2.0);
    let down = MARGIN * (north - south);
    [[west - across, south - down], [east + across, north + down]]
}

/// Returns what lies within `near` of `figure`, once that has moved `east` by so many degrees.
fn part_near(figure: &Figure, east: f64, [least, greatest]: [[f64; 2]; 2]) -> Option<Figure> {
    let moved = |&[x, y]: &[f64; 2]| [x + east, y];
    let is_beyond = |axis: usize| {
        figure.vertices().all(|it| moved(it)[axis] < least[axis])
            || figure.vertices().all(|it| moved(it)[axis] > greatest[axis])
    };
    let clipped = |ring: &Ring| clip_ring(ring.iter().map(moved).collect(), least, greatest);
    (!is_beyond(0) && !is_beyond(1)).then(|| match figure {
        Figure::Point(point) => Figure::Point(moved(point)),
        Figure::Polygon(rings) => {
            Figure::Polygon(rings.iter().map(clipped).filter(|ring| !ring.is_empty()).collect())
        }
    })
}
