//! The places of a grid's pixels on the ground, and the radar's line of sight to them.

mod delays;
mod dem;
mod files;
mod geocoded;
mod geocoding;
mod geoid;
mod heights;
mod lattice;
mod locating;
mod places;
mod reader;
mod resampled;
mod rim;

use std::sync::OnceLock;

use super::GeoGrid;
use crate::prelude::*;
pub use delays::Delays;
pub use dem::{Dem, DemReader};
use files::{BurstLayers, Kind};
pub use files::{GeometryFiles, Kind as GeometryKind};
pub use geocoding::Lookup;
pub use geoid::VerticalDatum;
use lattice::Lattice;
pub use places::{Bbox, LonLat};
pub(super) use reader::as_window;
pub use reader::{GeometryReader, Quantity};
pub use resampled::ResampledRaster;

/// The places, heights and lines of sight of one grid's pixels, from its map or from files. Clones
/// are cheap.
#[derive(Clone, Debug)]
pub struct Geometry(Arc<GeometryState>);

#[derive(Debug)]
struct GeometryState {
    grid: GeoGrid,
    pieces: Vec<BurstLayers>,
    lattice: OnceLock<Result<Lattice>>,
}

impl Geometry {
    fn new(grid: &GeoGrid, pieces: Vec<BurstLayers>) -> Self {
        Self(Arc::new(GeometryState { grid: grid.clone(), pieces, lattice: OnceLock::new() }))
    }

    /// Creates the geometry that `grid` gives by itself, without files.
    pub fn of(grid: &GeoGrid) -> Self {
        Self::new(grid, Vec::new())
    }

    /// Opens a processor's `files` of geometry for `grid`.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read or does not fit `grid`, or if one component of a pair lacks
    /// the other.
    pub fn open(files: &[GeometryFiles], grid: &GeoGrid) -> Result<Self> {
        let geometry = Self::new(grid, files::open(files, grid)?);
        let on_map = geometry.layers().find(|it| it.affine.is_none());
        if let Some(layer) = on_map.filter(|_| !geometry.is_placed()) {
            let GeoGrid { file, name, .. } = layer.raster.frame();
            bail!(in file, "the geometry {name} is on a map, and {} is not", grid.name);
        }
        Ok(geometry)
    }

    /// Returns the geometry of the same ground for another `grid`: a part of this one with any
    /// looks, or a map.
    ///
    /// # Errors
    ///
    /// Fails if a layer cannot be resampled to `grid`.
    pub fn on(&self, grid: &GeoGrid) -> Result<Self> {
        let moved = |piece: &BurstLayers| {
            let layers = piece
                .layers
                .iter()
                .map(|(kind, it)| Ok((*kind, ResampledRaster::new(it.raster.clone(), grid)?)));
            Ok(BurstLayers { burst: piece.burst.clone(), layers: layers.collect::<Result<_>>()? })
        };
        Ok(Self::new(grid, self.0.pieces.iter().map(moved).collect::<Result<_>>()?))
    }

    /// Returns the grid that the geometry describes.
    pub fn frame(&self) -> &GeoGrid {
        &self.0.grid
    }

    fn layers(&self) -> impl Iterator<Item = &ResampledRaster> {
        self.0.pieces.iter().flat_map(|piece| piece.layers.values())
    }

    /// Names the first file and the size of its cells, for a summary.
    pub fn source(&self) -> Option<String> {
        let (first, name) =
            self.layers().next().map(|it| (it, it.raster.file().path.file_name()))?;
        let affine = first.affine.filter(|_| !self.frame().is_on_map());
        let looks = affine.map(|t| [1.0 / t[5], 1.0 / t[1]].map(|it| (it * 100.0).round() / 100.0));
        let looks = looks.map(|[down, across]| format!(", whose cells are {down}x{across} pixels"));
        Some(format!("{} and the like{}", name?.display(), looks.unwrap_or_default()))
    }

    /// Lists every file that the geometry depends on.
    pub fn files(&self) -> Vec<PathBuf> {
        let all = self.layers().flat_map(|it| &it.raster.file().files).cloned();
        BTreeSet::from_iter(all).into_iter().collect()
    }

    /// Tells whether there are files for some bursts, and none for `burst`.
    pub fn lacks_burst(&self, burst: &str) -> bool {
        let is_another = |piece: &BurstLayers| piece.burst.as_ref().is_some_and(|own| own != burst);
        !self.0.pieces.is_empty() && self.0.pieces.iter().all(is_another)
    }

    fn has_layer(&self, kind: Kind) -> bool {
        self.0.pieces.iter().any(|piece| piece.layers.contains_key(&kind))
    }

    /// Tells whether the pixels have a longitude and a latitude.
    pub fn is_placed(&self) -> bool {
        self.frame().is_on_map() || self.has_layer(Kind::Longitude)
    }
}
