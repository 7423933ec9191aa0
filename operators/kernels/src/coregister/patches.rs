//! The grid of patches on which offsets are measured. Their number does not grow with the image.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, s};
use num_complex::Complex32;
use swathflow_geometry::{Rect, Shape};

use super::Offsets;
use super::offsets::centre_of;
use crate::Slc;

const MAX_EDGE: usize = 64;
/// The least edge, in pixels, of the area over which amplitudes are correlated.
const AMPLITUDE_EDGE: usize = 48;
/// The least edge of an overlap that is worth a patch.
const MIN_EDGE: usize = 16;
/// The most patches along each axis.
const MAX_PATCHES: usize = 10;
/// The secondary's pixels on each side of where a patch is expected.
const MARGIN: usize = 24;

/// A part of the reference, and the part of the secondary in which it should be. No data is 0.
pub(super) struct Patch {
    /// The reference's pixels that belong to this patch alone.
    pub core: Rect,
    /// The pixels of `reference`: the core and, in a small image, some of its neighbours'.
    pub rect: Rect,
    pub reference: Array2<Complex32>,
    /// The expected offset, in whole rows and columns.
    pub shift: [isize; 2],
    /// The pixels of `secondary`.
    pub window: Rect,
    pub secondary: Array2<Complex32>,
}

impl Patch {
    pub fn place(&self) -> [f64; 2] {
        centre_of(self.core)
    }

    pub fn core_samples(&self) -> ArrayView2<'_, Complex32> {
        let core = self.core.relative_to(&self.rect);
        self.reference.slice(s![core.rows(), core.cols()])
    }

    /// Tells whether the secondary's window has room for a kernel at `offsets`.
    pub fn suits(&self, offsets: &Offsets) -> bool {
        let mut pairs = offsets.at(self.place()).into_iter().zip(self.shift);
        pairs.all(|(offset, shift)| (offset - shift as f64).abs() <= (MARGIN / 3) as f64)
    }
}

/// Reads the patches with data, row by row, over the part of `area` that the secondary covers at `offsets`.
pub(super) fn read<E>(
    [reference, secondary]: &mut [Slc<E>; 2],
    area: Rect,
    offsets: &Offsets,
) -> Result<Vec<Patch>, E> {
    let (whole, mut patches) = (Rect::whole(secondary.size()), Vec::new());
    let back = offsets.at(offsets.origin).map(|offset| -offset.round() as isize);
    let Some(overlap) = moved(whole, back, 0).intersect(&area) else { return Ok(patches) };
    for rows in spans(overlap.rows()) {
        for cols in spans(overlap.cols()) {
            let core = Rect::at(rows.start, cols.start, Shape::new(rows.len(), cols.len()));
            let more = |edge: usize| AMPLITUDE_EDGE.saturating_sub(edge) / 2;
            let grown = core.grow(Shape::new(more(rows.len()), more(cols.len())));
            let rect = grown.intersect(&overlap).expect("it holds the core");
            let shift = offsets.at(centre_of(core)).map(|offset| offset.round() as isize);
            let Some(window) = moved(rect, shift, MARGIN).intersect(&whole) else { continue };
            let (reference, secondary) = (reference.read(rect)?, secondary.read(window)?);
            if has_data(&reference) && has_data(&secondary) {
                patches.push(Patch { core, rect, reference, shift, window, secondary });
            }
        }
    }
    Ok(patches)
}

fn has_data(samples: &Array2<Complex32>) -> bool {
    4 * samples.iter().filter(|&&sample| sample != Complex32::ZERO).count() >= samples.len()
}

/// Moves `rect` and grows it by `margin`, stopping at row and column 0.
fn moved(rect: Rect, [down, across]: [isize; 2], margin: usize) -> Rect {
    let margin = margin as isize;
    Rect {
        top: rect.top.saturating_add_signed(down - margin),
        left: rect.left.saturating_add_signed(across - margin),
        bottom: rect.bottom.saturating_add_signed(down + margin),
        right: rect.right.saturating_add_signed(across + margin),
    }
}

/// Spreads the patches evenly over `span` of one axis, and makes them smaller where few would fit.
fn spans(span: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let length = span.len();
    let count = (length / MAX_EDGE).max((length / 32).min(6)).max((length / MIN_EDGE).min(3));
    let count = count.min(MAX_PATCHES);
    (0..count).map(move |at| {
        let edge = (length / count / 4 * 4).min(MAX_EDGE);
        let start = span.start + (2 * at + 1) * length / (2 * count) - edge / 2;
        start..start + edge
    })
}
