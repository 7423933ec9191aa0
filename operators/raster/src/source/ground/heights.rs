//! The heights of a grid's pixels from a DEM, above whatever datum that has.

use super::dem::{FOOT, HEIGHTS, is_in_feet, tile_files};
use super::files::{BurstLayers, Kind};
use super::{Geometry, Quantity};
use crate::prelude::*;
use crate::source::{Address, RealRaster};

/// The pixels along each side at which a DEM's coverage is checked.
const PROBES: usize = 16;

fn unless_void(metres: f64) -> f64 {
    if HEIGHTS.contains(&metres) { metres } else { f64::NAN }
}

impl Geometry {
    /// Replaces any heights with those of the DEM at `paths`, which are files or folders of tiles, on any map or on the
    /// grid itself. Also returns a warning if it lacks some of the ground.
    ///
    /// # Errors
    ///
    /// Fails if a tile cannot be read or lined up with the grid, or if the DEM lacks most of the ground.
    pub fn with_dem(&self, paths: &[PathBuf]) -> Result<(Self, Option<String>)> {
        let Some(first) = paths.first() else { return Ok((self.clone(), None)) };
        let mut pieces = self.0.pieces.clone();
        pieces.iter_mut().for_each(|piece| drop(piece.layers.remove(&Kind::Height)));
        for path in tile_files(paths)? {
            let in_feet = is_in_feet(&RealRaster::open(&path, "a DEM")?);
            let convert: fn(f64) -> f64 =
                if in_feet { |feet| unless_void(feet * FOOT) } else { unless_void };
            let tile = RealRaster::at(
                Address { convert: Some(convert), ..Address::from(&path) },
                "a DEM",
            )?;
            pieces.push(BurstLayers {
                burst: None,
                layers: [(Kind::Height, self.resample(tile)?)].into(),
            });
        }
        let geometry = Self::new(self.frame(), pieces);
        let (mut reader, probes) = (geometry.reader(), geometry.probes_on_ground(PROBES)?);
        let mut blank = 0;
        for &[row, col] in &probes {
            let height = reader.read(Quantity::Height, Rect::pixel(row as usize, col as usize))?;
            blank += usize::from(height[(0, 0)].is_nan());
        }
        let lacks = format!(
            "has no height on about {}% of the scene",
            (100 * blank).div_ceil(probes.len().max(1))
        );
        if 2 * blank > probes.len() {
            refuse!(first, "{lacks}; give a wider DEM, or work on a part with --bbox");
        }
        Ok((geometry, (blank > 0).then(|| format!("{} {lacks}", first.display()))))
    }
}
