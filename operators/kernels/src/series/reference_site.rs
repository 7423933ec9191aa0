//! Judges from a few SLC samples whether a pixel could be the reference, before any work is done.

use ndarray::{ArrayView3, Axis, s};
use num_complex::Complex32;
use swathflow_geometry::{Rect, Shape};

use crate::stack::is_data;

/// The edge of a box of samples that is summed: small enough for steep fringes.
pub const COHERENCE_BOX: usize = 10;
/// Noise has a power of 1 in [`stays_coherent`], and a coherence of 0.2 about 1.6.
const LEAST_POWER: f32 = 1.4;

/// Tells whether any pixel of `samples`, by (date, row, column), has the steady amplitude of a point target.
pub fn has_point_target(samples: ArrayView3<Complex32>) -> bool {
    // Speckle has an amplitude dispersion of 0.52, and on few dates comes far under that by chance.
    let most_dispersion = (0.52 - 0.95 / (samples.dim().0 as f32).sqrt()).min(1.0 / 3.0);
    samples.lanes(Axis(0)).into_iter().any(|dates| {
        let amplitudes = dates.mapv(Complex32::norm);
        amplitudes.std(0.0) < most_dispersion * amplitudes.mean().unwrap_or(0.0)
    })
}

/// Tells whether `samples`, by (date, row, column), keep any coherence from one date to the next.
///
/// It measures the power of the summed phases of successive dates, in boxes of [`COHERENCE_BOX`]. Each
/// sum takes every second pixel, since neighbours share their speckle.
pub fn stays_coherent(samples: ArrayView3<Complex32>) -> bool {
    let phases = samples.mapv(|it| if is_data(it) { it / it.norm() } else { Complex32::ZERO });
    let pairs =
        &phases.slice(s![1.., .., ..]) * &phases.slice(s![..-1, .., ..]).mapv(|it| it.conj());
    let (mut power, mut count) = (0.0, 0.0);
    for pair in pairs.outer_iter() {
        for band in pair.axis_chunks_iter(Axis(0), COHERENCE_BOX) {
            let boxes = band.axis_chunks_iter(Axis(1), COHERENCE_BOX);
            for part in boxes.filter(|part| part.nrows().min(part.ncols()) > 2) {
                for (row, col) in Rect::whole(Shape::square(2)).positions() {
                    let taken = part.slice(s![row..; 2, col..; 2]);
                    power += taken.sum().norm_sqr();
                    count += taken.fold(0.0, |sum, it| sum + it.norm_sqr());
                }
            }
        }
    }
    power >= LEAST_POWER * count
}
