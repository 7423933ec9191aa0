//! The rasters of geometry, laid over a grid.

use super::ResampledRaster;
use crate::prelude::*;
use crate::source::{Address, GeoGrid, RealRaster};

/// The quantity that a raster of geometry holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// The longitude in degrees.
    Longitude,
    /// The latitude in degrees.
    Latitude,
    /// The height in metres.
    Height,
    /// The east component of the unit vector from the ground to the sensor.
    East,
    /// The north component of the unit vector from the ground to the sensor.
    North,
    /// The angle of the line of sight from the vertical, in degrees.
    Incidence,
    /// The angle of the vector from the ground to the sensor, anticlockwise from north, in degrees.
    Azimuth,
    /// The distance to the sensor in metres.
    SlantRange,
    /// A mask in which 0 is neither, 1 shadow, 2 layover and 3 both.
    LayoverShadow,
    /// A mask in which 0 is water.
    Land,
}

/// The geometry that a processor wrote for one burst, or for all the ground.
#[derive(Clone, Debug, Default)]
pub struct GeometryFiles {
    /// The burst's name, or `None` for all the ground.
    pub burst: Option<String>,
    /// Each layer's quantity and address. A quantity may be there with several numbers of looks.
    pub layers: Vec<(Kind, Address)>,
}

/// The layers of one burst, or of all the ground, resampled to a grid.
#[derive(Clone, Debug)]
pub(super) struct BurstLayers {
    pub burst: Option<String>,
    pub layers: BTreeMap<Kind, ResampledRaster>,
}

/// Opens those of `files` that reach `grid`.
pub(super) fn open(files: &[GeometryFiles], grid: &GeoGrid) -> Result<Vec<BurstLayers>> {
    let pieces = files.iter().filter(|it| !it.layers.is_empty()).map(|it| piece(it, grid));
    let is_wanted = |piece: &Result<BurstLayers>| {
        piece.as_ref().map_or(true, |it| it.layers.values().any(|it| it.may_reach(grid)))
    };
    let pieces: Vec<_> = pieces.filter(is_wanted).collect::<Result<_>>()?;
    match files.iter().flat_map(|it| &it.layers).next().filter(|_| pieces.is_empty()) {
        Some((_, Address { path, .. })) => {
            bail!(in path, "the geometry {} does not overlap {}", path.display(), grid.name)
        }
        None => Ok(pieces),
    }
}

fn piece(files: &GeometryFiles, grid: &GeoGrid) -> Result<BurstLayers> {
    let mut tried = Vec::from_iter(files.layers.iter().map(|(kind, address)| {
        let raster = RealRaster::at(address.clone(), "a layer of geometry");
        (*kind, raster.and_then(|raster| ResampledRaster::new(raster, grid)))
    }));
    // One that has the image's own pixels is best, and then the finest.
    tried.sort_by_key(|(kind, resampled)| {
        let size = resampled.as_ref().ok().map(|it| it.raster.frame().size);
        (*kind, std::cmp::Reverse(size.map(|size| (size == grid.source_size(), size.area()))))
    });
    tried.dedup_by_key(|(kind, _)| *kind);
    let layers = tried.into_iter().map(|(kind, resampled)| Ok((kind, resampled?)));
    let layers = layers.collect::<Result<BTreeMap<_, _>>>()?;
    for (has, lacks, name) in [
        (Kind::Longitude, Kind::Latitude, "lat"),
        (Kind::Latitude, Kind::Longitude, "lon"),
        (Kind::East, Kind::North, "los_north"),
        (Kind::North, Kind::East, "los_east"),
    ] {
        if let Some(alone) = layers.get(&has).filter(|_| !layers.contains_key(&lacks)) {
            refuse!(alone.raster.file().path, "has no {name} beside it");
        }
    }
    Ok(BurstLayers { burst: files.burst.clone(), layers })
}
