//! Longitudes that differ by whole turns, in the pixels of a raster in degrees or on a cylinder.

use swathflow_tiles::{GeoTransform, Shape};

use super::Position;

/// A shift of positions by multiples of 360 degrees, so that a raster is found however its file
/// counts longitudes.
#[derive(Clone, Copy, Debug)]
pub(super) struct LongitudeWrap {
    middle: Position,
    /// The rows and columns in one turn to the east.
    turn: [f64; 2],
    /// The turns to the east in one row, and in one column.
    turns_per_pixel: [f64; 2],
}

impl LongitudeWrap {
    /// Creates the wrap of a raster of `size` at `transform`, in whose x a whole turn spans `turn`.
    pub fn new(size: Shape, transform: GeoTransform, turn: f64) -> Option<Self> {
        let back = crate::georeferencing::invert(transform).ok()?;
        Some(Self {
            middle: [size.rows, size.cols].map(|length| length as f64 / 2.0),
            turn: [back[4] * turn, back[1] * turn],
            turns_per_pixel: [transform[2] / turn, transform[1] / turn],
        })
    }

    /// Moves `position` to within half a turn of `anchor`.
    pub fn beside(&self, position: Position, anchor: Position) -> Position {
        let along = |axis: usize| (position[axis] - anchor[axis]) * self.turns_per_pixel[axis];
        let turns = (along(0) + along(1)).round();
        [0, 1].map(|axis| position[axis] - turns * self.turn[axis])
    }

    /// Moves `position` onto the raster, if any turn does.
    pub fn on_raster(&self, position: Position) -> Position {
        self.beside(position, self.middle)
    }

    /// Moves an image of `size`, which `affine` places in the raster's pixels, as near to the raster as it gets.
    pub fn nearest(&self, mut affine: GeoTransform, size: Shape) -> GeoTransform {
        let (col, row) = affine.apply(size.cols as f64 / 2.0, size.rows as f64 / 2.0);
        let moved = self.on_raster([row, col]);
        affine.0[0] += moved[1] - col;
        affine.0[3] += moved[0] - row;
        affine
    }
}
