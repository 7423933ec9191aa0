//! The columns of a table of regions: shape measures, band statistics and spectral indices.

use ndarray::{Array3, ArrayView3, Zip};
use swathflow_geometry::GeoTransform;

use super::hull::least_rectangle;
use super::{EdgeCounts, Region, RegionProperties, Simplification, Statistic};

const SHAPE: [&str; 7] = [
    "area",
    "perimeter",
    "elongation",
    "centroid_x",
    "centroid_y",
    "orientation",
    "rectangularity",
];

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

    /// Returns the settings that move no border further than `tolerance`, as measured at the position `middle`
    /// (row, column).
    pub fn simplification(&self, tolerance: f64, middle: [f64; 2]) -> Simplification {
        Simplification { tolerance, steps: self.steps_at(middle) }
    }

    /// Returns one step along a row and one down a column, as (x, y), where `region` lies.
    fn steps(&self, region: &Region) -> [[f64; 2]; 2] {
        self.steps_at(region.centroid())
    }

    fn steps_at(&self, [row, col]: [f64; 2]) -> [[f64; 2]; 2] {
        let [east, north] = self.ellipsoid.map_or([1.0; 2], |[major, minor]| {
            let (sine, cosine) = self.transform.apply(col, row).1.to_radians().sin_cos();
            let radius = (major * cosine).hypot(minor * sine);
            [major * major / radius * cosine, (major * minor).powi(2) / radius.powi(3)]
                .map(f64::to_radians)
        });
        let t = self.transform.0;
        [[t[1] * east, t[4] * north], [t[2] * east, t[5] * north]]
    }

    /// Returns the values of [`SHAPE`]. Elongation is the ratio of the axes of the covariance ellipse, and
    /// orientation the azimuth of the longer.
    fn shape(&self, region: &Region) -> [f64; 7] {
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
        // On no map y counts rows, and north is the top of the image.
        let north = if self.transform == GeoTransform::IDENTITY { -1.0 } else { 1.0 };
        let azimuth = ((north * xy).atan2((yy - xx) / 2.0).to_degrees() / 2.0 + 180.0) % 180.0;
        let orientation = if gap > 1e-12 * mean { azimuth } else { 0.0 };
        let hull = region.details.as_ref().map_or(&[][..], |details| &details.hull);
        let rectangularity = (area / least_rectangle(hull, [along, down])).clamp(0.0, 1.0);
        let elongation = ((mean + gap) / (mean - gap)).sqrt();
        [area, self.length(region, region.perimeter), elongation, x, y, orientation, rectangularity]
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

/// The kind of value in a column of [`Attributes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holds {
    /// Any number.
    Measure,
    /// A number of pixels.
    Count,
    /// A class of the plane of classes with this index.
    Class(usize),
}

/// The columns that a table has for each [`Region`], after its label and its number of pixels.
///
/// A region's planes must be the bands named here, then the pixels of each index, and then the classes.
#[derive(Clone, Debug)]
pub struct Attributes {
    /// The geometry in which shapes are measured.
    pub geometry: PixelGeometry,
    /// True if area, perimeter, elongation, centroid, orientation and rectangularity come first.
    pub has_shape: bool,
    /// The bands' names.
    pub bands: Vec<String>,
    /// The statistics of each band and index.
    pub statistics: Vec<Statistic>,
    /// The indices. Each has the statistics of its pixels, and later its value for the bands' means.
    pub indices: Vec<NormalizedDifference>,
    /// The names of the planes of classes. Each has a majority, its purity and a count.
    pub classes: Vec<String>,
}

impl Attributes {
    /// Returns what must be measured for these columns.
    pub fn properties(&self) -> RegionProperties {
        RegionProperties {
            shape: self.has_shape,
            hull: self.has_shape,
            percentiles: self.statistics.iter().any(|statistic| statistic.percent().is_some()),
            texture: self.statistics.contains(&Statistic::Texture),
            classes: self.classes.len(),
            ..RegionProperties::default()
        }
    }

    /// Returns the columns' names.
    pub fn names(&self) -> Vec<String> {
        self.columns().into_iter().map(|(name, _)| name).collect()
    }

    /// Returns each column's name and kind.
    pub fn columns(&self) -> Vec<(String, Holds)> {
        let measure = |name: &str| (name.to_owned(), Holds::Measure);
        let mut columns = Vec::from_iter(SHAPE.into_iter().filter(|_| self.has_shape).map(measure));
        let indices = self.indices.iter().map(|index| &index.name);
        for plane in self.bands.iter().chain(indices.clone()) {
            columns.extend(self.statistics.iter().map(|&statistic| {
                let holds =
                    if statistic == Statistic::Count { Holds::Count } else { Holds::Measure };
                (format!("{statistic}_{plane}"), holds)
            }));
        }
        columns.extend(indices.map(|name| measure(name)));
        for (at, name) in self.classes.iter().enumerate() {
            let all = [
                ("majority", Holds::Class(at)),
                ("purity", Holds::Measure),
                ("count", Holds::Count),
            ];
            columns.extend(all.map(|(column, holds)| (format!("{column}_{name}"), holds)));
        }
        columns
    }

    /// Returns the row of a [finished](Region::finish) `region`, with `None` where it has no data.
    ///
    /// # Panics
    ///
    /// Panics if the region has pixels, and lacks any of the [`properties`](Self::properties) or planes.
    pub fn values(&self, region: &Region) -> Vec<Option<f64>> {
        if region.pixels == 0 {
            return self.columns().iter().map(|it| (it.1 == Holds::Count).then_some(0.0)).collect();
        }
        let details = || region.details.as_ref().expect("the properties were measured");
        let mut values =
            Vec::with_capacity(SHAPE.len() + self.statistics.len() * region.bands.len());
        values.extend(
            self.has_shape.then(|| self.geometry.shape(region).map(Some)).into_iter().flatten(),
        );
        for (at, band) in region.bands.iter().enumerate() {
            values.extend(self.statistics.iter().map(|statistic| match statistic {
                Statistic::Mean => band.mean(),
                Statistic::Std => band.std_dev(),
                Statistic::Min => band.min(),
                Statistic::Max => band.max(),
                Statistic::Count => Some(band.count() as f64),
                Statistic::Texture => details().textures[at].mean(),
                Statistic::Median | Statistic::Percentile(_) => {
                    details().distributions[at].percentile(statistic.percent()?)
                }
            }));
        }
        values.extend(self.indices.iter().map(|index| {
            let [a, b] = index.bands.map(|band| region.bands[band].mean());
            Some(index.of(a?, b?)).filter(|value| value.is_finite())
        }));
        for from_end in (1..=self.classes.len()).rev() {
            let classes = &details().distributions[details().distributions.len() - from_end];
            let (count, (majority, pixels)) = (classes.count() as f64, classes.mode().unzip());
            values.extend([majority, pixels.map(|pixels| pixels as f64 / count), Some(count)]);
        }
        values
    }
}
