//! The coarse offset of a whole window, from amplitude cross-correlation at several resolutions.

use ndarray::Array2;
use swathflow_geometry::{Rect, Shape};

use super::amplitude::{correlate, oversampled, root_mean_square, texture};
use crate::Slc;
use crate::fourier::{Fourier, subsample_peak};

/// The edges of the windows that are tried in turn, in pixels. Most pairs need only the first.
const EDGES: [usize; 3] = [768, 3072, 12288];
/// The most cells along a window's edge. Each is the mean of some pixels.
const MAX_CELLS: usize = 384;
/// A window up to this edge has too few pixels to spare, and is oversampled as well.
const SMALL: usize = 256;
/// The least overlap, in cells along each edge.
const MIN_OVERLAP: usize = 12;
/// The least height of a peak that is worth trying, in standard deviations of its surface.
const PROMISING: f64 = 4.5;
const MAX_CANDIDATES: usize = 4;
/// Peaks closer than this, in pixels, lead the patches to the same fit.
const APART: f64 = 16.0;

/// A coarse offset that the patches have yet to confirm.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub shift: [f64; 2],
    /// The share of the smaller window that overlaps the other.
    pub overlap: f32,
    /// The height of the correlation peak, in standard deviations of its surface.
    height: f64,
}

/// Returns the highest of `peaks` that lie apart, highest first.
fn distinct(mut peaks: Vec<Candidate>) -> Vec<Candidate> {
    peaks.sort_by(|one, other| other.height.total_cmp(&one.height));
    let mut kept: Vec<Candidate> = Vec::new();
    for peak in peaks {
        let is_apart = |other: &Candidate| {
            (0..2).any(|axis| (peak.shift[axis] - other.shift[axis]).abs() > APART)
        };
        if kept.len() < MAX_CANDIDATES && kept.iter().all(is_apart) {
            kept.push(peak);
        }
    }
    kept
}

/// Lists the edges of the windows to try, up to the first that holds both images.
pub(super) fn window_edges(area: Rect, secondary: Shape) -> impl Iterator<Item = usize> {
    let holds_all =
        |edge| windows(area, secondary, edge) == [Some(area), Some(Rect::whole(secondary))];
    let last = EDGES.into_iter().position(holds_all).unwrap_or(EDGES.len() - 1);
    // Offsets that vary quickly smear a large window's peak, so a small one comes last.
    let small = (!holds_all(SMALL)).then_some(SMALL);
    EDGES.into_iter().take(last + 1).chain(small)
}

/// Returns each image's part of a square of `edge` pixels around the middle of their overlap.
fn windows(area: Rect, secondary: Shape, edge: usize) -> [Option<Rect>; 2] {
    let whole = Rect::whole(secondary);
    let both = area.intersect(&whole).unwrap_or(area);
    let start = |twice: usize| (twice / 2).saturating_sub(edge / 2);
    let square =
        Rect::at(start(both.top + both.bottom), start(both.left + both.right), Shape::square(edge));
    [area, whole].map(|image| image.intersect(&square))
}

/// Returns the offsets that stand out between windows of `edge` pixels, the likeliest first.
pub(super) fn search<E>(
    images: &mut [Slc<E>; 2],
    area: Rect,
    edge: usize,
    fourier: &mut Fourier,
) -> Result<Vec<Candidate>, E> {
    let [Some(first), Some(second)] = windows(area, images[1].size(), edge) else {
        return Ok(Vec::new());
    };
    let longest = [first, second].map(|rect| rect.shape().rows.max(rect.shape().cols));
    let (longest, mut peaks) = (longest[0].max(longest[1]), Vec::new());
    if longest <= SMALL {
        let samples = [images[0].read(first)?, images[1].read(second)?];
        let textures = samples.map(|samples| texture(&oversampled(samples.view(), fourier), 10));
        peaks.extend(peaks_between(&textures, 0.5, fourier));
    }
    let looks = longest.div_ceil(MAX_CELLS);
    let mut cells =
        [multilook(&mut images[0], first, looks)?, multilook(&mut images[1], second, looks)?];
    // Coarser cells forgive an offset that varies within the window.
    for spacing in [looks, 2 * looks, 4 * looks] {
        let textures = cells.each_ref().map(|power| texture(&power.mapv(f32::sqrt), 5));
        peaks.extend(peaks_between(&textures, spacing as f64, fourier));
        cells = cells.map(|power| halved(&power));
    }
    let corner = [second.top as f64 - first.top as f64, second.left as f64 - first.left as f64];
    let placed = |peak: Candidate| [0, 1].map(|axis| corner[axis] + peak.shift[axis]);
    Ok(distinct(peaks).into_iter().map(|peak| Candidate { shift: placed(peak), ..peak }).collect())
}

/// Returns the mean power in each cell of `looks` pixels a side, or 0 if half of the cell is no data.
fn multilook<E>(image: &mut Slc<E>, rect: Rect, looks: usize) -> Result<Array2<f32>, E> {
    let size = rect.shape().over(Shape::square(looks));
    let mut sums = Array2::from_elem((size.rows, size.cols), (0.0, 0));
    let used = Rect::at(rect.top, rect.left, size.times(Shape::square(looks)));
    for top in used.rows().step_by(32).filter(|_| size.cols > 0) {
        let samples = image.read(Rect { top, bottom: used.bottom.min(top + 32), ..used })?;
        for (row, line) in (top - used.top..).zip(samples.rows()) {
            let cells = line.exact_chunks(looks);
            for ((sum, count), cell) in sums.row_mut(row / looks).iter_mut().zip(cells) {
                for power in cell.iter().map(|sample| sample.norm_sqr()) {
                    (*sum, *count) = (*sum + power, *count + usize::from(power > 0.0));
                }
            }
        }
    }
    Ok(sums.mapv(|(sum, count)| if 2 * count > looks * looks { sum / count as f32 } else { 0.0 }))
}

fn halved(power: &Array2<f32>) -> Array2<f32> {
    Array2::from_shape_fn((power.nrows() / 2, power.ncols() / 2), |(row, col)| {
        let four = [0, 1, 2, 3].map(|at| power[(2 * row + at / 2, 2 * col + at % 2)]);
        if four.contains(&0.0) { 0.0 } else { four.iter().sum() }
    })
}

/// Returns the correlation peaks of two textures whose cells are `spacing` pixels apart.
fn peaks_between(
    [first, second]: &[Array2<f32>; 2],
    spacing: f64,
    fourier: &mut Fourier,
) -> Vec<Candidate> {
    let lengths = [[first.nrows(), second.nrows()], [first.ncols(), second.ncols()]];
    if lengths.as_flattened().iter().any(|&length| length < MIN_OVERLAP) {
        return Vec::new();
    }
    let dim = lengths.map(|[one, other]| (one + other).next_multiple_of(64));
    let mut surface = correlate([first, second], dim.into(), fourier);
    let signed = |axis: usize, at: f64| {
        at - if at < lengths[axis][1] as f64 { 0.0 } else { dim[axis] as f64 }
    };
    // The root of the share of the cells that overlap at each lag, to which the noise is proportional.
    let [down, across] = [0, 1].map(|axis| {
        let [one, other] = lengths[axis].map(|length| length as f64);
        Vec::from_iter((0..dim[axis]).map(|at| signed(axis, at as f64)).map(|lag| {
            let overlap = (lag + one).min(other) - lag.max(0.0);
            let share = overlap / one.min(other);
            if overlap < MIN_OVERLAP as f64 { 0.0 } else { share.sqrt() as f32 }
        }))
    });
    for ((row, col), sum) in surface.indexed_iter_mut() {
        let share = down[row] * across[col];
        *sum = if share > 0.0 { *sum / share } else { 0.0 };
    }
    let noise = root_mean_square(&surface);
    let high = surface.indexed_iter().filter(|(_, sum)| f64::from(**sum) > PROMISING * noise);
    let peaks = high.map(|(at @ (row, col), &sum)| {
        let place = subsample_peak(surface.view(), at);
        let shift = [0, 1].map(|axis| signed(axis, place[axis]) * spacing);
        let overlap = (down[row] * across[col]).powi(2);
        Candidate { shift, overlap, height: f64::from(sum) / noise }
    });
    distinct(peaks.collect())
}
