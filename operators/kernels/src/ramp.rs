//! The dominant fringe frequency of an interferogram: the peak of its periodogram (Rife and Boorstyn 1974).
//!
//! Patches give the frequency roughly, and their phases across the scene then give it finely.

use ndarray::{Array2, ArrayView2, Zip, s};
use num_complex::Complex32;
use serde::{Deserialize, Serialize};
use swathflow_geometry::{Rect, Shape};

use crate::fourier::{Fourier, parabola_peak, peak_frequency, phasor};
use crate::slc::unit;
use crate::{Slc, scramble};

const PATCH: usize = 64;
const MAX_PATCHES: usize = 12;
/// The edge of the cells that are summed once the fringes are nearly gone.
const CELL: usize = 8;
/// The most bins along an edge of the scene, in the fine search.
const MAX_BINS: usize = 256;
/// The least power of a peak, in units of that of white noise.
const SIGNIFICANT: f64 = 60.0;

/// The most memory that [`find_ramp`] takes, in bytes.
pub const WORKSPACE_BYTES: usize = 14 << 20;

/// A linear phase ramp: `2 pi (row x cycles[0] + column x cycles[1])` radians.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ramp {
    /// The fringe frequency, in cycles per row and per column.
    pub cycles: [f64; 2],
}

impl Ramp {
    /// Returns `samples`, which lie at `rect` of the image, with the ramp added to their phase.
    #[expect(clippy::missing_panics_doc, reason = "the copy is in standard layout")]
    pub fn added_to(&self, samples: ArrayView2<Complex32>, rect: Rect) -> Array2<Complex32> {
        let across = Vec::from_iter(rect.cols().map(|col| phasor(col as f64 * self.cycles[1])));
        let mut rotated = samples.as_standard_layout().into_owned();
        for (row, mut line) in rect.rows().zip(rotated.rows_mut()) {
            let down = phasor(row as f64 * self.cycles[0]);
            let line = line.as_slice_mut().expect("rows are contiguous");
            line.iter_mut().zip(&across).for_each(|(sample, across)| *sample *= down * across);
        }
        rotated
    }

    pub(crate) fn opposite(&self) -> Self {
        Self { cycles: self.cycles.map(|cycles| -cycles) }
    }
}

/// Estimates the ramp of `first x conj(second)` from the peak of its periodogram (Rife and Boorstyn 1974). Returns
/// `None` if no frequency stands out from noise.
///
/// # Errors
///
/// Returns the first error from reading either image.
pub fn find_ramp<E>([first, second]: &mut [Slc<E>; 2]) -> Result<Option<Ramp>, E> {
    let size = first.size();
    let mut fourier = Fourier::new();
    let mut power = Array2::zeros((2 * PATCH, 2 * PATCH));
    let mut patches = Vec::new();
    for rect in layout(size) {
        let fringes = phase_difference(first.read(rect)?.view(), second.read(rect)?.view());
        power += &fourier.power(fringes.view(), power.dim());
        patches.push((rect, fringes));
    }
    let rough = Ramp { cycles: peak_frequency(&power).0 };
    let (mut cells, mut pixels) = (Vec::new(), 0);
    for (rect, fringes) in patches {
        pixels += fringes.iter().filter(|&&sample| sample != Complex32::ZERO).count();
        let flat = rough.opposite().added_to(fringes.view(), rect);
        for cell in rect.shape().squares(CELL) {
            let row = rect.top as f64 + (cell.top + cell.bottom - 1) as f64 / 2.0;
            let col = rect.left as f64 + (cell.left + cell.right - 1) as f64 / 2.0;
            cells.push(([row, col], flat.slice(s![cell.rows(), cell.cols()]).sum()));
        }
    }
    let (rest, height) = fine_search(&cells, size, &mut fourier);
    let cycles = [0, 1].map(|axis| rough.cycles[axis] + rest[axis]);
    Ok((height * height > SIGNIFICANT * pixels as f64).then_some(Ramp { cycles }))
}

/// Returns `first x conj(second)` at modulus 1, or 0 without data.
pub(crate) fn phase_difference(
    first: ArrayView2<Complex32>,
    second: ArrayView2<Complex32>,
) -> Array2<Complex32> {
    Zip::from(first).and(second).map_collect(|&first, &second| unit(first) * unit(second).conj())
}

/// Lists the patches to read. They cover a small scene. In a large one they are unevenly spaced, or frequencies that
/// differ by a cycle from patch to patch would alias. Patches of one row share the rows of a striped file.
fn layout(size: Shape) -> impl Iterator<Item = Rect> {
    let spans = |length: usize, seed: usize| {
        let count = length.div_ceil(PATCH).min(MAX_PATCHES);
        (0..count).map(move |at| {
            let (start, end) = (at * length / count, (at + 1) * length / count);
            let edge = PATCH.min(end - start);
            let random = scramble((seed * MAX_PATCHES + at) as u64) as usize;
            (start + random % (end - start - edge + 1), edge)
        })
    };
    spans(size.rows, 0).flat_map(move |(top, rows)| {
        spans(size.cols, top + 1)
            .map(move |(left, cols)| Rect::at(top, left, Shape::new(rows, cols)))
    })
}

/// Returns the frequency at which `cells` add up most coherently, and the modulus of that sum.
fn fine_search(
    cells: &[([f64; 2], Complex32)],
    size: Shape,
    fourier: &mut Fourier,
) -> ([f64; 2], f64) {
    let lengths = [size.rows, size.cols];
    let bin = lengths.map(|length| length.div_ceil(MAX_BINS).max(CELL));
    let dim = [0, 1].map(|axis| lengths[axis].div_ceil(bin[axis]).next_power_of_two());
    let mut binned = Array2::<Complex32>::zeros(dim);
    for (place, sum) in cells {
        binned[[0, 1].map(|axis| place[axis] as usize / bin[axis])] += sum;
    }
    let peak = peak_frequency(&fourier.power(binned.view(), (2 * dim[0], 2 * dim[1]))).0;
    let mut cycles = [0, 1].map(|axis| peak[axis] / bin[axis] as f64);
    let height = |[down, across]: [f64; 2]| {
        let rotated =
            cells.iter().map(|([row, col], sum)| sum * phasor(-row * down - col * across));
        f64::from(rotated.sum::<Complex32>().norm_sqr().sqrt())
    };
    for axis in [0, 1, 0, 1] {
        let step = 0.2 / lengths[axis] as f64;
        let heights = [-step, 0.0, step].map(|change| {
            let mut tried = cycles;
            tried[axis] += change;
            height(tried)
        });
        cycles[axis] += step * parabola_peak(heights, 2.0);
    }
    (cycles, height(cycles))
}
