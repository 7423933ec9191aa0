use swathflow_kernels::simulate::Scene;

use super::output::{rasters, step};
use crate::prelude::*;

const PIXELS: LayerId = LayerId::new("pixels");
const FIELDS: LayerId = LayerId::new("fields");
const VISITS: LayerId = LayerId::new("visits");

/// An image of fields under noise, and beside it NAME.truth.tif with each pixel's field
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct SimulateScene {
    /// The image: an 8-bit GeoTIFF
    #[arg(short, long, value_name = "FILE")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The size in pixels
    #[arg(long, value_name = "ROWSxCOLS", default_value = "1024x1024")]
    #[serde(with = "swathflow_tiles::text")]
    pub size: Shape,
    /// The number of bands
    #[arg(long, default_value_t = 3, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    pub bands: u32,
    /// The same seed gives the same pixels
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub seed: u64,
    /// Also write NAME.visits.tif, with a class for one field in four, to train a classifier on
    #[arg(long)]
    pub visits: bool,
}

impl Job for SimulateScene {
    fn memory_remedy(&self) -> &'static str {
        "a smaller --size"
    }

    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let scene = Scene { size: self.size, bands: self.bands as usize, seed: self.seed };
        let name = raster_name(&self.output)?;
        let pixels = Layer::new::<u8>(name, "simulated fields under noise").holding(PIXELS);
        let truth = Path::new(name).with_extension("truth.tif");
        let fields = Layer::new::<u32>(truth.to_string_lossy(), "the field of each pixel");
        let mut layers =
            vec![Layer { bands: scene.bands, nodata: None, ..pixels }, fields.holding(FIELDS)];
        let with_visits = self.visits;
        if with_visits {
            let visits = Path::new(name).with_extension("visits.tif");
            let visits = Layer::new::<u8>(visits.to_string_lossy(), "the class of visited fields");
            layers.push(Layer { nodata: Some(0.0), ..visits }.holding(VISITS));
        }
        let contents = Contents::Rasters(rasters(self.size, 256, layers, options)?);
        let manifest = manifest("simulate scene", self, options, &[]);
        step(manifest, Output::file(&self.output, contents), resources, move |rect| {
            let layers = Layers::of(PIXELS, Tile::new(rect, scene.pixels(rect)))
                .with(FIELDS, Tile::from_plane(rect, scene.fields(rect)));
            if with_visits {
                layers.with(VISITS, Tile::from_plane(rect, scene.visits(rect)))
            } else {
                layers
            }
        })
    }
}
