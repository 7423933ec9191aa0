use swathflow_formats::sentinel1::SimulatedProducts;
use swathflow_insar::tops::Place;
use swathflow_kernels::simulate::Hills;
use swathflow_raster::Georeferencing;
use swathflow_raster::source::{LonLat, MAX_DATES};
use swathflow_tiles::GeoTransform;
use swathflow_tiles::ndarray::Array2;

use super::output::{rasters, step};
use crate::prelude::*;

const HEIGHT: LayerId = LayerId::new("height");
const VELOCITY: LayerId = LayerId::new("velocity");
/// WGS 84 with heights above the ellipsoid, so that the DEM names its datum.
const CRS: u32 = 4979;
/// The DEM's samples from the centre to each edge, and the metres between them.
const DEM: (usize, f64) = (300, 30.0);
/// The farthest from the equator that both passes see, in degrees.
const HIGHEST_LATITUDE: f64 = 70.0;
/// The sums of one date's echoes, and its samples.
const DATE_BYTES: usize = 64 << 20;

/// Small raw Sentinel-1 products over hills and a sinking bowl, with their orbits, a DEM and the true velocity
#[derive(Clone, Debug, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct SimulateProducts {
    /// The folder to write: a SAFE folder for each date, orbits/, dem.tif and truth/velocity.tif
    #[arg(short, long, value_name = "DIR")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The number of dates, 12 days apart
    #[arg(long, default_value_t = 8, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_DATES as i64))]
    pub dates: u32,
    /// The centre of the bowl, where a corner reflector stands
    #[arg(long, value_name = "LON,LAT", default_value = "14,42", allow_hyphen_values = true)]
    #[serde(serialize_with = "swathflow_tiles::text::serialize")]
    pub centre: LonLat,
    /// Fly north, and not south
    #[arg(long)]
    pub ascending: bool,
    /// The lines by which every second date's image lies later than its annotation says
    #[arg(long, default_value_t = 0.02, value_name = "LINES", allow_hyphen_values = true)]
    pub azimuth_error: f64,
    /// The same seed gives the same pixels
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub seed: u64,
}

impl Job for SimulateProducts {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let (LonLat(longitude, latitude), error) = (self.centre, self.azimuth_error);
        if latitude.abs() > HIGHEST_LATITUDE || !(-1.0..=1.0).contains(&error) {
            return Err(Error::usage(format!(
                "--centre must be within {HIGHEST_LATITUDE} degrees of the equator, and --azimuth-error within a line"
            )));
        }
        let hills = Hills { centre: Place { longitude, latitude }, seed: self.seed };
        let (products, dates) =
            (SimulatedProducts::new(hills, self.ascending), self.dates as usize);
        let layers = vec![
            Layer::new::<f32>("dem.tif", "simulated height above the ellipsoid")
                .holding(HEIGHT)
                .tag("UNITS", "m"),
            Layer::new::<f32>("truth/velocity.tif", "true velocity")
                .holding(VELOCITY)
                .tag("UNITS", "m/yr")
                .tag("SIGN", "positive toward the sensor"),
        ];
        let (corner, next) = (
            hills.place([-1.0, 1.0].map(|side| side * DEM.0 as f64 * DEM.1)),
            hills.place([DEM.1; 2]),
        );
        let transform = GeoTransform::axis_aligned(
            corner.longitude,
            next.longitude - longitude,
            corner.latitude,
            latitude - next.latitude,
        );
        let georeferencing = Georeferencing::on_map(transform, Some(CRS)).unwrap_or_default();
        let rasters =
            Rasters { georeferencing, ..rasters(Shape::square(2 * DEM.0), 128, layers, options)? };
        let names = Vec::from_iter((0..dates).flat_map(|date| products.names(date)));
        let (output, path) =
            (Output::folder(&self.output, Contents::Annotated(rasters, names)), products.path());
        let budget = resources.budget();
        let of_dates = Tasks::plan(1, DATE_BYTES, 0, &budget, "one date")?.footprint;
        let step = step(
            manifest("simulate sentinel1", self, options, &[]),
            output,
            resources,
            move |rect| {
                let plane = |value: &dyn Fn(Place) -> f64| {
                    let pixels = Array2::from_shape_fn(rect.shape().dim(), |(row, col)| {
                        let (longitude, latitude) = transform
                            .apply((rect.left + col) as f64 + 0.5, (rect.top + row) as f64 + 0.5);
                        value(Place { longitude, latitude }) as f32
                    });
                    Tile::from_plane(rect, pixels)
                };
                Layers::of(HEIGHT, plane(&|place| hills.height(place)))
                    .with(VELOCITY, plane(&|place| hills.velocity(place, &path)))
            },
        )?;
        let write_rasters = step.work;
        let work = Box::new(move |run: &mut Run| {
            for date in 0..dates {
                run.attach_all(&products.names(date), |paths| {
                    products.write(date, error * (date % 2) as f64, paths)
                })?;
            }
            write_rasters(run)
        });
        Ok(Step { work, memory: step.memory.max(budget.needed(&of_dates)), ..step })
    }
}
