use swathflow_kernels::simulate::Scene;

use super::output::{rasters, step};
use crate::prelude::*;

const PIXELS: LayerId = LayerId::new("pixels");
const FIELDS: LayerId = LayerId::new("fields");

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
        let layers =
            vec![Layer { bands: scene.bands, nodata: None, ..pixels }, fields.holding(FIELDS)];
        let contents = Contents::Rasters(rasters(self.size, 256, layers, options)?);
        let manifest = manifest("simulate scene", self, options, &[]);
        step(manifest, Output::file(&self.output, contents), resources, move |rect| {
            Layers::of(PIXELS, Tile::new(rect, scene.pixels(rect)))
                .with(FIELDS, Tile::from_plane(rect, scene.fields(rect)))
        })
    }
}
