//! Finds isolated pixels whose series has slipped a cycle against their neighbours'.

use fearless_simd::dispatch;
use ndarray::{Array2, ArrayView3, s};
use swathflow_geometry::{Rect, Shape};

use crate::InstructionSet;

/// The fewest neighbours that can outvote a pixel.
const LEAST_NEIGHBOURS: f32 = 3.0;

/// A pixel has slipped if this share of its neighbours lie over half a cycle to one side of it. Steep fringes
/// leave half on each side, and the corner of a landslide two thirds on one.
const SHARE: f32 = 0.7;

/// A test for isolated unwrapping errors in a time series. It suits only pixels that are means over windows, which
/// cannot move by themselves.
#[derive(Clone, Copy, Debug)]
pub struct CycleSlipTest {
    /// One cycle, in the unit of the series.
    pub cycle: f32,
}

impl CycleSlipTest {
    /// The reach, in pixels, of the neighbourhood that a pixel is compared with.
    pub const HALO: Shape = Shape::square(2);

    /// Marks the pixels of `series`, by (date, row, column), that have slipped on any date. NaN is no data.
    #[expect(clippy::missing_panics_doc, reason = "both arrays are in standard layout")]
    pub fn find(&self, simd: InstructionSet, series: ArrayView3<f32>) -> Array2<bool> {
        let ((_, rows, cols), halo) = (series.dim(), Self::HALO);
        let mut padded = Array2::from_elem((rows + 2 * halo.rows, cols + 2 * halo.cols), f32::NAN);
        let mut slipped = Array2::from_elem((rows, cols), false);
        let inner = s![halo.rows..halo.rows + rows, halo.cols..halo.cols + cols];
        for plane in series.outer_iter() {
            padded.slice_mut(inner).assign(&plane);
            let values = padded.as_slice().expect("standard layout");
            for (row, marks) in slipped.outer_iter_mut().enumerate() {
                let (lines, marks) =
                    (&values[row * padded.ncols()..], marks.into_slice().expect("standard layout"));
                dispatch!(simd.level, _ => self.mark_row(lines, padded.ncols(), marks));
            }
        }
        slipped
    }

    /// Marks the slips in one row. `lines` starts at the top left neighbour of its first pixel, with rows of `pitch`.
    #[inline(always)]
    fn mark_row(&self, lines: &[f32], pitch: usize, marks: &mut [bool]) {
        let (cols, half, halo) = (marks.len(), 0.5 * self.cycle, Self::HALO);
        let own = &lines[halo.rows * pitch + halo.cols..][..cols];
        let mut counts = vec![0.0; 3 * cols];
        let (known, rest) = counts.split_at_mut(cols);
        let (above, below) = rest.split_at_mut(cols);
        for (row, col) in Rect::pixel(halo.rows, halo.cols).grow(halo).positions() {
            let others = &lines[row * pitch + col..][..cols];
            for at in 0..cols {
                let difference = others[at] - own[at];
                known[at] += f32::from(!difference.is_nan());
                above[at] += f32::from(difference > half);
                below[at] += f32::from(difference < -half);
            }
        }
        for at in 0..cols {
            let neighbours = known[at] - 1.0;
            marks[at] |=
                (neighbours >= LEAST_NEIGHBOURS) & (above[at].max(below[at]) >= SHARE * neighbours);
        }
    }
}
