use serde::{Deserialize, Serialize};
use swathflow_tiles::prelude::*;

use crate::levels::{Labels, Levels};
use crate::{
    EnforceConnectivity, Slic, checkerboard, independent, needs, recompute, seamless, strips,
};

/// The way in which segments are made at the borders of tiles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// The labels of the whole image, whatever the tiles
    #[default]
    Seamless,
    /// Even tiles first, then odd ones that extend their segments
    Checkerboard,
    /// Each tile by itself
    Independent,
    /// Each tile by itself, then the segments on their borders again
    Recompute,
}

impl Strategy {
    /// Applies this strategy's operator, such as [`slic_seamless`](crate::SlicSeamless::slic_seamless).
    pub fn apply<'scope, T: ImageTime>(
        self,
        image: StreamVec<'scope, T, impl Into<ImageTile> + 'static>,
        tiles: &Grid,
        slic: &Slic,
        status: &Status,
    ) -> Labels<'scope, T> {
        self.label(Levels::new(image, &self.units(tiles, slic.metric.step()), slic, status))
    }

    /// Returns the grid in which the labels come: `tiles`, or for `Seamless` their [`strips`].
    pub fn units(self, tiles: &Grid, step: usize) -> Grid {
        if self == Self::Seamless { strips(tiles, step) } else { tiles.clone() }
    }

    /// Returns the number of times that units exchange messages with their neighbours before numbering.
    pub fn rounds(self, iterations: usize) -> usize {
        match self {
            Self::Seamless => needs::seamless_rounds(iterations),
            Self::Independent => 0,
            Self::Checkerboard => 1,
            Self::Recompute => 2,
        }
    }

    pub(crate) fn label<'s, T: ImageTime>(self, levels: Levels<'_, 's, T>) -> Labels<'s, T> {
        let Levels { units, slic, status, .. } = levels;
        match self {
            Self::Seamless => seamless::cluster(levels).enforce_connectivity(units, slic, status),
            Self::Checkerboard => checkerboard::label(levels),
            Self::Independent => independent::label(levels),
            Self::Recompute => recompute::label(levels),
        }
    }
}
