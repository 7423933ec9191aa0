//! Arithmetic with one pixel in each place of a short array, which the compiler vectorises.

use std::f32::consts::TAU;
use std::ops::Range;

use ndarray::{Array3, ArrayView2, ArrayView3, s};

use crate::angle::nearest;

pub(crate) const LANES: usize = 16;
pub(crate) type Lanes = [f32; LANES];

/// Keeps the compiler from vectorising the loop that calls it. Where each turn works on whole lanes already, it would do so by
/// gathers and scatters, which are many times slower.
#[inline(always)]
pub(crate) fn keep_lanes() {
    std::hint::black_box(());
}

/// Returns `value(lane)` for each lane.
#[inline(always)]
pub(crate) fn each(value: impl Fn(usize) -> f32) -> Lanes {
    keep_lanes();
    let mut lanes = [0.0; LANES];
    for (lane, result) in lanes.iter_mut().enumerate() {
        *result = value(lane);
    }
    lanes
}

/// Calls [`each`] with a closure that is always inlined, and so is compiled for the caller's instruction set.
macro_rules! lanes {
    (|$lane:ident| $value:expr) => {
        $crate::lanes::each(
            #[inline(always)]
            |$lane| $value,
        )
    };
}

/// Calls [`add`] with a closure that is always inlined.
macro_rules! accumulate {
    ($sum:expr, |$lane:ident| $more:expr) => {
        $crate::lanes::add(
            $sum,
            #[inline(always)]
            |$lane| $more,
        )
    };
}

pub(crate) use {accumulate, lanes};

/// Adds `more(lane)` to each lane of `sum`.
#[inline(always)]
pub(crate) fn add(sum: &mut Lanes, more: impl Fn(usize) -> f32) {
    let before = *sum;
    *sum = lanes!(|lane| before[lane] + more(lane));
}

/// Chooses between two values that are worked out already. A load within a branch would keep a loop from vectorising.
#[inline(always)]
pub(crate) fn select(condition: bool, chosen: f32, otherwise: f32) -> f32 {
    std::hint::select_unpredictable(condition, chosen, otherwise)
}

/// Returns `[cos, sin]` within 2e-4, which is enough for a measure of quality.
#[inline(always)]
pub(crate) fn phasor(radians: f32) -> [f32; 2] {
    let half = 0.5 * (radians - TAU * nearest(radians * (1.0 / TAU)) as f32);
    let square = half * half;
    let sin = half * (1.0 + square * (-1.0 / 6.0 + square * (1.0 / 120.0 - square / 5200.0)));
    let cos = 1.0 + square * (-0.5 + square * (1.0 / 24.0 - square / 752.0));
    [1.0 - 2.0 * sin * sin, 2.0 * sin * cos]
}

/// Returns one row of `values`, padded with NaN.
#[inline(always)]
pub(crate) fn lanes_of(values: &ArrayView2<f32>, row: usize) -> Lanes {
    padded(values.row(row).to_slice().expect("rows are contiguous"))
}

#[inline(always)]
fn padded(values: &[f32]) -> Lanes {
    values.try_into().unwrap_or_else(|_| each(|lane| values.get(lane).copied().unwrap_or(f32::NAN)))
}

/// Cuts each of so many `rows` into runs of at most [`LANES`] of its `cols`.
pub(crate) fn runs(rows: usize, cols: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    (0..rows).flat_map(move |row| {
        (0..cols).step_by(LANES).map(move |left| (row, left..cols.min(left + LANES)))
    })
}

/// Calls `visit` with the row, the columns and each date's values of the [`runs`] of `series`, which has the axes (date,
/// row, column). Several runs are gathered at once, since the dates of a single one compete for one set of the cache.
#[inline(always)]
pub(crate) fn for_each_run(
    series: ArrayView3<f32>,
    mut visit: impl FnMut(usize, Range<usize>, &[Lanes]),
) {
    const RUNS: usize = 8;
    let (dates, rows, cols) = series.dim();
    let mut gathered = vec![[0.0; LANES]; RUNS * dates];
    for row in 0..rows {
        for left in (0..cols).step_by(RUNS * LANES) {
            let right = cols.min(left + RUNS * LANES);
            for (date, line) in series.slice(s![.., row, left..right]).outer_iter().enumerate() {
                let (whole, rest) = line.to_slice().expect("rows are contiguous").as_chunks();
                for (run, values) in whole.iter().enumerate() {
                    gathered[run * dates + date] = *values;
                }
                if !rest.is_empty() {
                    gathered[whole.len() * dates + date] = padded(rest);
                }
            }
            for (left, values) in (left..right).step_by(LANES).zip(gathered.chunks(dates)) {
                visit(row, left..right.min(left + LANES), values);
            }
        }
    }
}

/// Writes the first of `values` to the columns `run` of one row of a plane.
#[inline(always)]
pub(crate) fn store(
    planes: &mut Array3<f32>,
    (plane, row): (usize, usize),
    run: Range<usize>,
    values: &Lanes,
) {
    let (_, rows, cols) = planes.dim();
    let line =
        &mut planes.as_slice_mut().expect("standard layout")[(plane * rows + row) * cols..][run];
    match line.first_chunk_mut() {
        Some(whole) => *whole = *values,
        None => line.copy_from_slice(&values[..line.len()]),
    }
}
