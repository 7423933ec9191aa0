//! Geometry that was averaged over its border of zeros has a rim of cells that lie nowhere near their ground.

use super::as_window;
use crate::prelude::*;
use crate::source::RealReader;
use crate::source::sampling::wrapped;

const WAYS: [(isize, isize); 8] =
    [(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)];

/// Reads the longitudes or latitudes of `window` in a file of `size`, without the cells of its rim
/// that do not continue those within.
pub(super) fn read_without_strays(
    reader: &RealReader,
    window: Rect,
    size: Shape,
) -> Result<Array2<f64>> {
    let around = window.grow(Shape::square(3)).clip(size);
    let (all, own) = (reader.read_f64(around)?, window.relative_to(&around));
    let lines = own.rows().map(|row| &all.row(row).to_slice().expect("just read")[own.cols()]);
    let mut kept = as_window(Vec::from_iter(lines).concat(), window);
    let has_gaps = all.fold(false, |any, it| any | it.is_nan());
    for (row, mut line) in (own.top..).zip(kept.outer_iter_mut()) {
        // Without gaps, only the file's outermost cells are a rim.
        let is_inner = !has_gaps && row > 0 && row + 1 < all.nrows();
        for col in (0..line.len()).step_by(if is_inner { line.len().max(2) - 1 } else { 1 }) {
            if is_stray(&all, (row as isize, (own.left + col) as isize)) {
                line[col] = f64::NAN;
            }
        }
    }
    Ok(kept)
}

fn is_stray(all: &Array2<f64>, cell: (isize, isize)) -> bool {
    let moved =
        |(row, col): (isize, isize), (down, across): (isize, isize)| (row + down, col + across);
    let at = |(row, col): (isize, isize)| {
        all.get((row as usize, col as usize)).copied().unwrap_or(f64::NAN)
    };
    let is_within = |cell| WAYS.iter().all(|&way| !at(moved(cell, way)).is_nan());
    if at(cell).is_nan() || is_within(cell) {
        return false;
    }
    let inward = WAYS.iter().map(|&way| (moved(cell, way), moved(moved(cell, way), way)));
    inward.into_iter().find(|&(near, far)| is_within(near) && is_within(far)).is_some_and(
        |(near, far)| {
            let step = |way| wrapped(at(moved(far, way)) - at(far)).abs();
            let [down, across] = [(1, 0), (0, 1)]
                .map(|(down, across)| step((down, across)).min(step((-down, -across))));
            wrapped(at(cell) - 2.0 * at(near) + at(far)).abs() > down + across
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_cells_that_took_in_zeros_are_strays() {
        let share = |row: usize, col: usize| match (row, col) {
            (_, 9) => f64::NAN,
            (0, _) | (_, 8) => 0.9,
            _ => 1.0,
        };
        let all = Array2::from_shape_fn((9, 10), |(row, col)| {
            (19.4 + 1e-3 * row as f64 + 2e-4 * col as f64) * share(row, col)
        });
        for (row, col) in Rect::whole(Shape::square(9)).positions() {
            assert_eq!(
                is_stray(&all, (row as isize, col as isize)),
                share(row, col) < 1.0,
                "{row},{col}"
            );
        }
    }
}
