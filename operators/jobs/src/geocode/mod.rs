//! `geocode`: a result's layers on a map grid.

mod pass;
pub(super) mod styles;

use std::path::{Path, PathBuf};

use serde::Serialize;
use swathflow_raster::output::{Destination, Format, resolved};
use swathflow_raster::source::Plane;
use swathflow_raster::vsi;
use swathflow_tiles::{Result, Shape, bail};

use super::place::{metres, row_and_col};
use super::step::manifest;
use super::{Job, Options, Resources, Step};
pub(super) use pass::{Geocoding, for_a_gis};
pub(super) use styles::open_band;
use swathflow_formats::tags::REFERENCE_PIXEL;
use swathflow_formats::{FinishedResult, GEOMETRY};

/// The grid of a map.
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[command(next_help_heading = "Map")]
pub struct MapOptions {
    /// The coordinate system: EPSG:CODE, a +proj= text or WKT [default: the input's, or its UTM zone]
    #[arg(long, value_name = "CRS")]
    pub crs: Option<String>,
    /// The size of the map's pixels [default: about that of the input's]
    #[arg(long, value_name = "METRES", value_parser = metres)]
    pub spacing: Option<f64>,
}

/// Put a result's layers on a map grid, ready for a GIS
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
pub struct GeocodeJob {
    /// A folder of rasters on one grid, such as any command writes
    #[arg(value_name = "DIR")]
    #[serde(skip)]
    pub folder: PathBuf,
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The map.
    #[command(flatten)]
    #[serde(flatten)]
    pub map: MapOptions,
}

/// Whether the layer `name` says anything on a map.
pub(super) fn is_mapped(name: &str) -> bool {
    !["longitude", "latitude"]
        .iter()
        .any(|own| Path::new(name).with_extension("") == Path::new(GEOMETRY).join(own))
}

impl GeocodeJob {
    /// Its rasters, by their paths within it.
    fn names(&self, finished: Option<&FinishedResult>) -> Result<Vec<String>> {
        let all = match finished {
            Some(it) => Vec::from_iter(it.manifest.files.keys().cloned()),
            None if vsi::is_file(&self.folder) => {
                bail!("{} is a file; give its folder", self.folder.display())
            }
            None => vsi::list(&self.folder)?
                .iter()
                .flat_map(|it| Some(it.file_name()?.to_str()?.to_owned()))
                .collect(),
        };
        match Vec::from_iter(
            all.into_iter().filter(|name| Format::is_raster(name) && is_mapped(name)),
        ) {
            none if none.is_empty() => {
                bail!("{} holds no raster to geocode", self.folder.display())
            }
            names => Ok(names),
        }
    }
}

impl Job for GeocodeJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        if resolved(&self.folder) == resolved(&self.output) {
            bail!(
                "{} holds the layers themselves; write the map to another folder",
                self.output.display()
            );
        }
        let finished = FinishedResult::open(&self.folder)?;
        let names = self.names(finished.as_ref())?;
        let planes = names
            .iter()
            .map(|name| Plane::open(&self.folder.join(name)))
            .collect::<Result<Vec<_>>>()?;
        let frame = &planes[0].frame;
        planes.iter().try_for_each(|plane| plane.frame.check_same_grid(frame))?;
        let geometry = finished.as_ref().map_or_else(
            || options.geometry_of(frame),
            |it| options.geometry_of_result(it, frame),
        )?;
        geometry.check_placed("`geocode`")?;
        let part = geometry.on(&frame.part(options.part_of(&geometry)?, Shape::square(1)))?;
        let map = part.map(self.map.crs.as_deref(), self.map.spacing)?;

        let layer = |(plane, name): (&Plane, &String)| {
            plane.as_layer(&Path::new(name).with_extension("tif").to_string_lossy())
        };
        let mut layers = Vec::from_iter(planes.iter().zip(&names).map(layer));
        let reference = layers.iter().find_map(|it| row_and_col(it.tagged(REFERENCE_PIXEL)?).ok());
        layers.iter_mut().for_each(|layer| layer.tags.retain(|it| it.0 != REFERENCE_PIXEL));
        let mut inputs = Vec::from_iter(planes.iter().flat_map(|it| &it.file.files).cloned());
        inputs
            .extend(Vec::from_iter(geometry.files().into_iter().filter(|it| !inputs.contains(it))));
        let (geocoding, output) = Geocoding::plan(
            geometry,
            map,
            layers,
            Vec::new(),
            Destination::Folder(self.output.clone()),
            resources,
        )?;
        let mut manifest = manifest("geocode", self, options, &inputs);
        manifest.dates = finished.map(|it| it.manifest.dates).unwrap_or_default();
        Ok(Step {
            manifest,
            tiles: output.rasters()[0].blocks(),
            outputs: vec![output],
            memory: geocoding.memory(resources),
            resumable: true,
            facts: geocoding.facts(),
            warnings: Vec::new(),
            work: Box::new(move |run| geocoding.run(run, 0, planes, reference)),
        })
    }
}
