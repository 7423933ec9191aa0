//! The stage that joins the files of the linked bursts.

use serde_json::json;
use swathflow_insar::{Burst, BurstMosaic};
use swathflow_kernels::groups::round_phase;
use swathflow_raster::output::LayerPass;
use swathflow_raster::source::{GeoGrid, Plane};
use swathflow_tiles::AnyTile;

use crate::prelude::*;

/// One burst's part of a mosaic.
pub struct BurstFiles {
    pub name: String,
    pub place: Rect,
    /// One file for each of the mosaic's.
    pub files: Vec<PathBuf>,
    /// The linked SLCs that show which dates its pixels have.
    pub slcs: Vec<PathBuf>,
}

/// The job that joins bursts.
pub struct Mosaic<'a> {
    pub bursts: Vec<BurstFiles>,
    pub frame: &'a GeoGrid,
    /// The files to write: the complex ones first, and `shp_count.tif` last.
    pub names: Vec<String>,
    /// The files that take the place of the first, complex ones, and hold only their rounded phases.
    pub rounded: Vec<Layer>,
    /// The halo of linking's window.
    pub reach: Shape,
    pub output: PathBuf,
}

impl Job for Mosaic<'_> {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let mut bursts = Vec::new();
        let mut layers = Vec::new();
        let mut inputs = Vec::new();
        for burst in &self.bursts {
            let planes =
                burst.files.iter().map(|file| Plane::open(file)).collect::<Result<Vec<_>>>()?;
            let (complex, real) = planes.split_at(planes.partition_point(Plane::is_complex));
            let slcs = burst.slcs.iter().map(|file| Ok(Plane::open(file)?.complex_source()));
            bursts.push(Burst {
                place: burst.place,
                complex: complex.iter().map(Plane::complex_source).collect(),
                real: real.iter().map(Plane::real_source).collect(),
                shp_count: planes[planes.len() - 1].real_source(),
                slcs: slcs.collect::<Result<_>>()?,
            });
            inputs.extend(planes.iter().flat_map(|plane| &plane.file.files).cloned());
            if layers.is_empty() {
                layers.extend(
                    planes.iter().zip(&self.names).map(|(plane, name)| plane.as_layer(name)),
                );
            }
        }
        let rounded = self.rounded.len();
        layers[..rounded].clone_from_slice(&self.rounded);
        let mosaic = BurstMosaic::new(bursts, self.reach)?;
        let GeoGrid { size, georeferencing, .. } = self.frame.clone();
        let mut rasters =
            Rasters { size, block: Shape::square(256), georeferencing, tags: Vec::new(), layers };
        let pass = LayerPass::plan(&mut rasters, 16 << 20, &resources.budget())?;
        let names = Vec::from_iter(self.bursts.iter().map(|burst| burst.name.clone()));
        let places = Vec::from_iter(self.bursts.iter().map(|burst| burst.place.to_string()));
        let parameters = json!({ "places": places, "size": size.to_string() });
        let output = Output::folder(&self.output, Contents::Rasters(rasters));
        Ok(Step::new(
            manifest("mosaic", &parameters, options, &inputs),
            output,
            pass.memory,
            move |run| {
                let offsets = Arc::new(run.cluster.share(|| mosaic.phase_offsets())?);
                if let Some(burst) = offsets.poorly_measured {
                    run.warn(format!(
                    "the burst {} overlaps the others by less than a window, so a step in phase between them cannot be measured well; look at its seam",
                    names[burst]
                ));
                }
                let sink = run.sink(0)?;
                pass.run(
                    run,
                    "joining bursts",
                    Source::from_fn(move |rect| {
                        let round = move |(at, tile): (usize, Result<_>)| match tile? {
                            AnyTile::C32(slc) if at < rounded => {
                                Ok(AnyTile::U16(Tile::new(rect, slc.view().mapv(round_phase))))
                            }
                            other => Ok(other),
                        };
                        Ok(mosaic.join(rect, &offsets)?.enumerate().map(round))
                    }),
                    sink,
                )
            },
        ))
    }
}
