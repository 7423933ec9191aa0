//! The values that a table has for each segment, after `label` and `pixels`.

use ndarray::Zip;
use swathflow_raster::Georeferencing;
use swathflow_raster::source::{Calibration, Scene};
use swathflow_slic::regions::{Edges, Region, Statistics};
use swathflow_tiles::{Error, ImageTile, Placed, Result, Tile};

const SHAPE: [&str; 5] = ["area", "perimeter", "elongation", "centroid_x", "centroid_y"];
const STATISTICS: [&str; 4] = ["mean", "std", "min", "max"];

/// From pixels to the ground. Without a geotransform, x is the column and y the row.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ground {
    pub transform: swathflow_tiles::GeoTransform,
    /// For longitude and latitude, the semi-axes that turn lengths into metres.
    ellipsoid: Option<[f64; 2]>,
}

impl Ground {
    pub fn of(placed: &Georeferencing) -> Self {
        Self {
            transform: placed.transform.unwrap_or(swathflow_tiles::GeoTransform::IDENTITY),
            ellipsoid: placed.transform.and(placed.ellipsoid()),
        }
    }

    fn centroid(&self, region: &Region) -> [f64; 2] {
        let ([row, col], t) = (region.centroid(), self.transform);
        [t[0] + col * t[1] + row * t[2], t[3] + col * t[4] + row * t[5]]
    }

    /// One step along a row and one down a column, as (x, y), where `region` lies.
    fn steps(&self, region: &Region) -> [[f64; 2]; 2] {
        let [east, north] = self.ellipsoid.map_or([1.0; 2], |[major, minor]| {
            let (sine, cosine) = self.centroid(region)[1].to_radians().sin_cos();
            let radius = (major * cosine).hypot(minor * sine);
            [major * major / radius * cosine, (major * minor).powi(2) / radius.powi(3)]
                .map(f64::to_radians)
        });
        let t = self.transform;
        [[t[1] * east, t[4] * north], [t[2] * east, t[5] * north]]
    }

    pub fn length(&self, region: &Region, edges: Edges) -> f64 {
        self.steps(region)
            .iter()
            .zip(edges)
            .map(|(step, count)| step[0].hypot(step[1]) * count as f64)
            .sum()
    }

    fn shape(&self, region: &Region) -> [f64; 5] {
        let ([along, down], [rows, both, cols], [x, y]) =
            (self.steps(region), region.spread(), self.centroid(region));
        let spread = |a: usize, b: usize| {
            cols * along[a] * along[b]
                + rows * down[a] * down[b]
                + both * (along[a] * down[b] + down[a] * along[b])
        };
        let (mean, gap) = (
            (spread(0, 0) + spread(1, 1)) / 2.0,
            ((spread(0, 0) - spread(1, 1)) / 2.0).hypot(spread(0, 1)),
        );
        let area = region.pixels as f64 * (along[0] * down[1] - along[1] * down[0]).abs();
        [area, self.length(region, region.perimeter), ((mean + gap) / (mean - gap)).sqrt(), x, y]
    }
}

/// A normalised difference of two bands' physical values.
#[derive(Clone, Debug)]
struct Index {
    name: String,
    bands: [(usize, Calibration); 2],
}

impl Index {
    fn of(&self, stored: [f64; 2]) -> f64 {
        let [one, other] =
            [0, 1].map(|at| stored[at] * self.bands[at].1.scale + self.bands[at].1.offset);
        // Offsets are decimal fractions, so a sum that is 0 may come out as a rounding error.
        if (one + other).abs() > 1e-9 * (one.abs() + other.abs() + self.bands[0].1.offset.abs()) {
            (one - other) / (one + other)
        } else {
            f64::NAN
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Columns {
    pub(super) ground: Ground,
    pub(super) has_shape: bool,
    bands: Vec<String>,
    indices: Vec<Index>,
}

impl Columns {
    /// Each band's statistics.
    pub fn of_bands(scene: &Scene) -> Self {
        let ground = Ground::of(&scene.frame.georeferencing.cropped(scene.extent.crop));
        Self {
            ground,
            has_shape: false,
            bands: scene.bands.iter().map(|band| band.name.clone()).collect(),
            indices: Vec::new(),
        }
    }

    /// With area, perimeter, elongation and centroid first.
    pub fn with_shape(self) -> Self {
        Self { has_shape: true, ..self }
    }

    /// Adds the index `name` of two of the scene's bands.
    pub fn add_index(&mut self, name: &str, bands: [(usize, Calibration); 2]) -> Result<()> {
        self.indices.push(Index { name: name.to_owned(), bands });
        let mut names: Vec<_> = self
            .names()
            .iter()
            .map(|name| name.to_lowercase())
            .chain(["label", "pixels", "fid", "geom"].map(String::from))
            .collect();
        names.sort();
        match names.windows(2).any(|pair| pair[0] == pair[1]) {
            true => Err(Error::usage(format!(
                "--index {name} has the name of a band, a column or another index"
            ))),
            false => Ok(()),
        }
    }

    pub(super) fn names(&self) -> Vec<String> {
        let shape = SHAPE.iter().filter(|_| self.has_shape).map(|name| name.to_string());
        let planes = self.bands.iter().chain(self.indices.iter().map(|index| &index.name));
        let statistics =
            planes.flat_map(|plane| STATISTICS.map(|statistic| format!("{statistic}_{plane}")));
        shape.chain(statistics).chain(self.indices.iter().map(|index| index.name.clone())).collect()
    }

    pub(super) fn values(&self, region: &Region) -> Vec<Option<f64>> {
        let shape =
            self.has_shape.then(|| self.ground.shape(region)).into_iter().flatten().map(Some);
        let statistics = region.bands.iter().flat_map(|band: &Statistics| {
            [band.mean(), band.deviation(), band.least(), band.greatest()]
        });
        let of_means = |index: &Index| {
            let [one, other] = index.bands.map(|(band, _)| region.bands[band].mean());
            Some(index.of([one?, other?])).filter(|value| value.is_finite())
        };
        shape.chain(statistics).chain(self.indices.iter().map(of_means)).collect()
    }

    /// Adds to a tile's `bands` a plane for each index.
    pub(super) fn derive(&self, bands: &mut Vec<ImageTile>) {
        for index in &self.indices {
            let [one, other] = index.bands.map(|(band, _)| bands[band].to_f64());
            bands.push(
                Tile::new(
                    bands[0].rect(),
                    Zip::from(&one).and(&other).map_collect(|&one, &other| index.of([one, other])),
                )
                .into(),
            );
        }
    }
}
