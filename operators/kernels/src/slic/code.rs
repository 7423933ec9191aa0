//! A pixel's centre in one byte: the centre's row and column, each modulo 4.
//!
//! The centres of two adjacent pixels are at most three cells apart, so their codes are equal
//! exactly when the centres are the same.

use super::Cell;

/// The code of a pixel without data.
pub const NO_CENTRE: u8 = u8::MAX;

/// Returns the code for the centre of `cell`. It is meaningful only in that cell and the eight around
/// it.
pub fn code_of((row, col): Cell) -> u8 {
    (row % 4 * 4 + col % 4) as u8
}

/// Returns the centre that `code` names, for a pixel in `cell`.
#[inline]
pub(super) fn centre_of(code: u8, cell: Cell) -> Cell {
    let nearby = |residue: u8, own: usize| own + (usize::from(residue) + 5 - own % 4) % 4 - 1;
    (nearby(code / 4 % 4, cell.0), nearby(code % 4, cell.1))
}
