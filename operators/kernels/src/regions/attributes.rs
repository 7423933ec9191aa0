//! The columns of a table of regions: shape measures, band statistics and spectral indices.

use ndarray::{Array3, ArrayView3, Zip};
use swathflow_geometry::GeoTransform;

use super::{EdgeCounts, Region, Statistics};

const SHAPE: [&str; 5] = ["area", "perimeter", "elongation", "centroid_x", "centroid_y"];
const STATISTICS: [&str; 4] = ["mean", "std", "min", "max"];

/// The place and size of pixels on the ground, from which lengths and areas are measured.
#[derive(Clone, Copy, Debug)]
pub struct PixelGeometry {
    /// The map from (column, row) to (x, y). Lengths are in the units of x and y.
    pub transform: GeoTransform,
    /// The ellipsoid's semi-axes in metres, if x and y are degrees. Lengths are then in metres.
    pub ellipsoid: Option<[f64; 2]>,
}

impl PixelGeometry {
    /// Returns the length of `edges` at the centroid of `region`.
    pub fn length(&self, region: &Region, edges: EdgeCounts) -> f64 {
        let steps = self.steps(region).into_iter().zip(edges);
        steps.map(|([x, y], count)| x.hypot(y) * count as f64).sum()
    }

    fn centroid(&self, region: &Region) -> (f64, f64) {
        let [row, col] = region.centroid();
        self.transform.apply(col, row)
    }

    /// Returns one step along a row and one down a column, as (x, y), where `region` lies.
    fn steps(&self, region: &Region) -> [[f64; 2]; 2] {
        let [east, north] = self.ellipsoid.map_or([1.0; 2], |[major, minor]| {
            let (sine, cosine) = self.centroid(region).1.to_radians().sin_cos();
            let radius = (major * cosine).hypot(minor * sine);
            [major * major / radius * cosine, (major * minor).powi(2) / radius.powi(3)]
                .map(f64::to_radians)
        });
        let t = self.transform.0;
        [[t[1] * east, t[4] * north], [t[2] * east, t[5] * north]]
    }

    /// Returns the values of [`SHAPE`]. Elongation is the ratio of the axes of the covariance ellipse.
    fn shape(&self, region: &Region) -> [f64; 5] {
        let [along, down] = self.steps(region);
        let [rows, both, cols] = region.covariance();
        let [xx, xy, yy] = [(0, 0), (0, 1), (1, 1)].map(|(a, b)| {
            cols * along[a] * along[b]
                + rows * down[a] * down[b]
                + both * (along[a] * down[b] + down[a] * along[b])
        });
        let (mean, gap) = ((xx + yy) / 2.0, ((xx - yy) / 2.0).hypot(xy));
        let area = region.pixels as f64 * (along[0] * down[1] - along[1] * down[0]).abs();
        let (x, y) = self.centroid(region);
        [area, self.length(region, region.perimeter), ((mean + gap) / (mean - gap)).sqrt(), x, y]
    }
}

/// A spectral index (A - B) / (A + B) of two bands' physical values, such as NDVI.
#[derive(Clone, Debug)]
pub struct NormalizedDifference {
    /// The name of its column.
    pub name: String,
    /// The numbers of the bands A and B, from 0.
    pub bands: [usize; 2],
    /// The (scale, offset) that turns the stored values of A, and of B, into physical ones.
    pub calibrations: [(f64, f64); 2],
}

impl NormalizedDifference {
    /// Returns the index of each pixel from the stored values of A and B. It is NaN where either is, or
    /// where their physical sum is 0.
    ///
    /// # Panics
    ///
    /// Panics if the shapes differ.
    pub fn of_pixels(&self, a: ArrayView3<f64>, b: ArrayView3<f64>) -> Array3<f64> {
        Zip::from(a).and(b).map_collect(|&a, &b| self.of(a, b))
    }

    fn of(&self, a: f64, b: f64) -> f64 {
        let [(a_scale, a_offset), (b_scale, b_offset)] = self.calibrations;
        let (a, b) = (a * a_scale + a_offset, b * b_scale + b_offset);
        // Offsets are decimal fractions, so a sum that is 0 may come out as a rounding error.
        let is_defined = (a + b).abs() > 1e-9 * (a.abs() + b.abs() + a_offset.abs());
        if is_defined { (a - b) / (a + b) } else { f64::NAN }
    }
}

/// The columns that a table has for each [`Region`], after its label and its number of pixels.
///
/// A region's bands must be those named here, followed by the pixels of each index.
#[derive(Clone, Debug)]
pub struct Attributes {
    /// The geometry in which shapes are measured.
    pub geometry: PixelGeometry,
    /// True if area, perimeter, elongation and centroid come first.
    pub has_shape: bool,
    /// The bands' names. Each has a mean, standard deviation, minimum and maximum.
    pub bands: Vec<String>,
    /// The indices. Each has the statistics of its pixels, and at the end its value for the bands' means.
    pub indices: Vec<NormalizedDifference>,
}

impl Attributes {
    /// Returns the columns' names.
    pub fn names(&self) -> Vec<String> {
        let shape = SHAPE.iter().filter(|_| self.has_shape).map(|name| name.to_string());
        let indices = self.indices.iter().map(|index| &index.name);
        let statistics = (self.bands.iter().chain(indices.clone()))
            .flat_map(|plane| STATISTICS.map(|statistic| format!("{statistic}_{plane}")));
        shape.chain(statistics).chain(indices.cloned()).collect()
    }

    /// Returns the row of `region`, with `None` where it has no data.
    ///
    /// # Panics
    ///
    /// Panics if the region lacks a band of an index.
    pub fn values(&self, region: &Region) -> Vec<Option<f64>> {
        let shape = self.has_shape.then(|| self.geometry.shape(region).map(Some));
        let of_band = |band: &Statistics| [band.mean(), band.std_dev(), band.min(), band.max()];
        let statistics = region.bands.iter().flat_map(of_band);
        let of_means = self.indices.iter().map(|index| {
            let [a, b] = index.bands.map(|band| region.bands[band].mean());
            Some(index.of(a?, b?)).filter(|value| value.is_finite())
        });
        shape.into_iter().flatten().chain(statistics).chain(of_means).collect()
    }
}
