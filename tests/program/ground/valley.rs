//! Known motion in UTM, seen by a radar over hills and saved as ISCE2 saves it.

use std::f64::consts::PI;

use gdal::spatial_ref::{AxisMappingStrategy, CoordTransform, SpatialRef};

use crate::formats::processors::{isce_project, isce_xml, raw_vrt};
use crate::prelude::*;

pub const WAVELENGTH: f64 = 0.055_465_76;
pub const SIZE: (usize, usize) = (150, 203);
/// The looks of the geometry's files.
const LOOKS: (usize, usize) = (2, 4);
pub const DATES: [&str; 8] = [
    "20200101", "20200125", "20200218", "20200313", "20200406", "20200430", "20200524", "20200617",
];
pub const BASELINES: [f64; 8] = [0.0, 80.0, -60.0, 120.0, -110.0, 30.0, 90.0, -70.0];

pub fn years(date: usize) -> f64 {
    24.0 * date as f64 / 365.25
}

/// Returns a Gaussian bell that is 1 at `centre`.
pub fn bowl([x, y]: [f64; 2], centre: [f64; 2]) -> f64 {
    (-((x - centre[0]).powi(2) + (y - centre[1]).powi(2)) / (2.0 * 260.0_f64.powi(2))).exp()
}

/// Returns a seeded complex Gaussian.
pub fn speckle(key: [usize; 3]) -> Complex32 {
    let bits = blake3::hash(bytemuck::cast_slice(&key));
    let [one, other] = [0, 4].map(|at| {
        (u32::from_le_bytes(bits.as_bytes()[at..][..4].try_into().unwrap()) as f32 + 1.0) / 4.3e9
    });
    Complex32::from_polar((-one.ln()).sqrt(), std::f32::consts::TAU * other)
}

/// Returns a sample that has moved `metres` toward the sensor.
pub fn echo(date: usize, (row, col): (usize, usize), seed: usize, metres: f64) -> Complex32 {
    speckle([row, col, 1000 + seed]) * Complex32::cis((4.0 * PI / WAVELENGTH * metres) as f32)
        + speckle([row, col, 20 * seed + date]) * 0.15
}

pub fn transform(from: u32, to: u32) -> impl Fn([f64; 2]) -> [f64; 2] {
    let [from, to] = [from, to].map(|code| {
        let mut crs = SpatialRef::from_epsg(code).unwrap();
        crs.set_axis_mapping_strategy(AxisMappingStrategy::TraditionalGisOrder);
        crs
    });
    let transform = CoordTransform::new(&from, &to).unwrap();
    move |[x, y]| {
        let (mut xs, mut ys) = ([x], [y]);
        transform.transform_coords(&mut xs, &mut ys, &mut []).unwrap();
        [xs[0], ys[0]]
    }
}

#[derive(Clone, Copy)]
pub struct Valley {
    pub epsg: u32,
    /// The middle of the scene. All other places are in metres from it.
    pub origin: [f64; 2],
    /// In degrees, clockwise from north.
    pub heading: f64,
}

/// The ground and the viewing geometry of one pixel.
pub struct Seen {
    pub place: [f64; 2],
    pub height: f64,
    /// In radians.
    pub incidence: f64,
    /// The east and up parts of the unit vector toward the sensor.
    pub look: [f64; 2],
}

impl Valley {
    pub const ASCENDING: Self =
        Self { epsg: 32633, origin: [480_000.0, 5_000_000.0], heading: -12.0 };

    pub fn seen(&self, row: f64, col: f64) -> Seen {
        let (along, flat) = ((row - 75.0) * 14.0 + (col - 101.0) * 0.9, (col - 101.0) * 10.0);
        let height = 45.0 * (along / 230.0).sin() * (flat / 190.0 + 0.6).cos();
        let incidence = (32.0 + col / 20.0).to_radians();
        let across = flat + height / incidence.tan();
        let (sin, cos) = self.heading.to_radians().sin_cos();
        let place = [along * sin + across * cos, along * cos - across * sin];
        Seen { place, height, incidence, look: [-incidence.sin() * cos, incidence.cos()] }
    }

    pub fn lonlat(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        transform(self.epsg, 4326)([self.origin[0] + x, self.origin[1] + y])
    }

    /// Formats `place` for `--reference-lonlat`.
    pub fn at(&self, place: [f64; 2]) -> String {
        self.lonlat(place).map(|it| it.to_string()).join(",")
    }

    /// `motion` gives the metres toward the sensor on a date. Where it is NaN, there is water.
    pub fn save(&self, folder: &Folder, root: &str, motion: impl Fn(usize, &Seen) -> f64) {
        isce_project(folder, root);
        for (at, date) in DATES.iter().enumerate() {
            let samples = Array2::from_shape_fn(SIZE, |(row, col)| {
                match motion(at, &self.seen(row as f64 + 0.5, col as f64 + 0.5)) {
                    water if water.is_nan() => speckle([row, col, at]) * 0.3,
                    metres => echo(at, (row, col), 0, metres),
                }
            });
            let name = format!("{root}/merged/SLC/{date}/{date}.slc.full");
            folder.put(&name, bytemuck::cast_slice::<_, u8>(samples.as_slice().unwrap()));
            folder.put(&format!("{name}.vrt"), raw_vrt(&format!("{date}.slc.full"), SIZE));
            let pair = format!("{}_{date}", DATES[0]);
            (at > 0).then(|| {
                folder.put(
                    &format!("{root}/baselines/{pair}/{pair}.txt"),
                    format!("swath: IW1\nBperp (average): {}\n", -BASELINES[at]),
                )
            });
        }
        self.save_geometry(folder, root, (SIZE.0 / LOOKS.0, SIZE.1 / LOOKS.1));
    }

    pub fn save_geometry(&self, folder: &Folder, root: &str, size: (usize, usize)) {
        let seen = Array2::from_shape_fn(size, |(row, col)| {
            self.seen((row as f64 + 0.5) * LOOKS.0 as f64, (col as f64 + 0.5) * LOOKS.1 as f64)
        });
        let to_degrees = transform(self.epsg, 4326);
        let places =
            seen.map(|it| to_degrees([self.origin[0] + it.place[0], self.origin[1] + it.place[1]]));
        let save = |name: &str, bands, stored: &str, bytes: Vec<u8>| {
            folder.put(&format!("{root}/merged/geom_reference/{name}.rdr"), bytes);
            folder.put(
                &format!("{root}/merged/geom_reference/{name}.rdr.xml"),
                isce_xml(size, bands, stored),
            );
        };
        save("lon", 1, "DOUBLE", places.iter().flat_map(|it| it[0].to_le_bytes()).collect());
        save("lat", 1, "DOUBLE", places.iter().flat_map(|it| it[1].to_le_bytes()).collect());
        save("hgt", 1, "DOUBLE", seen.iter().flat_map(|it| it.height.to_le_bytes()).collect());
        // Line by line: the incidence, and then the azimuth of the way to the sensor, anticlockwise from north.
        let lines = seen.outer_iter().flat_map(|line| {
            let incidences = line.iter().map(|it| it.incidence.to_degrees());
            Vec::from_iter(incidences.chain(vec![90.0 - self.heading; size.1]))
        });
        save("los", 2, "FLOAT", lines.flat_map(|it| (it as f32).to_le_bytes()).collect());
        let is_in_layover =
            |(row, col): (usize, usize)| (60..66).contains(&row) && (6..10).contains(&col);
        let mask = seen.indexed_iter().map(|(at, _)| 2 * u8::from(is_in_layover(at))).collect();
        save("shadowMask", 1, "BYTE", mask);
    }

    /// Reads each pixel with data of the map `name`, with its place.
    pub fn read(&self, folder: &Folder, name: &str) -> Vec<([f64; 2], f64)> {
        let (dataset, values) = (folder.open(name), folder.read::<f64>(name));
        let t = dataset.geo_transform().unwrap();
        let to_ours =
            transform(dataset.spatial_ref().unwrap().auth_code().unwrap() as u32, self.epsg);
        let placed = |((row, col), value): ((usize, usize), &f64)| {
            let [x, y] =
                to_ours([t[0] + (col as f64 + 0.5) * t[1], t[3] + (row as f64 + 0.5) * t[5]]);
            ([x - self.origin[0], y - self.origin[1]], *value)
        };
        values.indexed_iter().filter(|it| it.1.is_finite()).map(placed).collect()
    }
}

/// Returns the mean of `pixels` within `radius` of `place`.
pub fn near(pixels: &[([f64; 2], f64)], place: [f64; 2], radius: f64) -> f64 {
    let own = Vec::from_iter(
        pixels
            .iter()
            .filter(|([x, y], _)| (x - place[0]).hypot(y - place[1]) < radius)
            .map(|it| it.1),
    );
    own.iter().sum::<f64>() / own.len() as f64
}
