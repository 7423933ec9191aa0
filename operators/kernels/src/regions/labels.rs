//! Counting and painting on arrays of labels, run by run. Label 0 is no data.

use ndarray::{Array2, Array3, ArrayView2, s};
use rustc_hash::FxHashMap;

fn lines<'a>(labels: &'a ArrayView2<u32>) -> impl Iterator<Item = &'a [u32]> {
    labels.rows().into_iter().map(|line| line.to_slice().expect("rows are contiguous"))
}

/// Counts the pixels of each label above 0.
///
/// # Panics
///
/// Panics if the rows are not contiguous in memory.
pub fn count_labels(labels: ArrayView2<u32>) -> FxHashMap<u32, u64> {
    let mut counts = FxHashMap::default();
    for run in lines(&labels).flat_map(|line| line.chunk_by(u32::eq)).filter(|run| run[0] != 0) {
        *counts.entry(run[0]).or_default() += run.len() as u64;
    }
    counts
}

/// Counts the pixels that each (label, reference label) share, where both are above 0.
///
/// # Panics
///
/// Panics if `reference` is narrower than `labels`, or if the rows are not contiguous in memory.
pub fn count_overlaps(
    labels: ArrayView2<u32>,
    reference: ArrayView2<u32>,
) -> FxHashMap<(u32, u32), u32> {
    let mut overlaps = FxHashMap::default();
    for (ours, mut theirs) in lines(&labels).zip(lines(&reference)) {
        for run in ours.chunk_by(u32::eq) {
            let under = theirs.split_off(..run.len()).expect("the rows are of one length");
            for both in under.chunk_by(u32::eq).filter(|both| run[0] > 0 && both[0] > 0) {
                *overlaps.entry((run[0], both[0])).or_default() += both.len() as u32;
            }
        }
    }
    overlaps
}

/// Returns the image (band, row, column) in which each pixel has its label's colour, or NaN without one.
///
/// # Panics
///
/// Panics if the rows are not contiguous in memory.
pub fn paint_labels(
    labels: ArrayView2<u32>,
    colours: &FxHashMap<u32, Vec<f32>>,
    bands: usize,
) -> Array3<f32> {
    let mut painted = Array3::from_elem((bands, labels.nrows(), labels.ncols()), f32::NAN);
    for (row, line) in lines(&labels).enumerate() {
        let planes = painted.slice_mut(s![.., row, ..]).into_outer_iter_mut();
        let mut planes = Vec::from_iter(planes.filter_map(|line| line.into_slice()));
        let mut start = 0;
        for run in line.chunk_by(u32::eq) {
            for (plane, &value) in planes.iter_mut().zip(colours.get(&run[0]).into_iter().flatten())
            {
                plane[start..][..run.len()].fill(value);
            }
            start += run.len();
        }
    }
    painted
}

/// A value for each of some labels.
#[derive(Clone, Debug)]
pub struct LabelValues {
    values: Vec<(u32, f64)>,
    shift: u32,
}

impl LabelValues {
    /// The most bytes that a label takes, while its table is read and sorted.
    pub const BYTES_PER_LABEL: usize = 48;

    /// Takes `values` in order of label, for images whose labels are `shift` higher.
    pub fn new(values: Vec<(u32, f64)>, shift: u32) -> Self {
        Self { values, shift }
    }

    /// Returns each pixel's value, or NaN without one, and the number of pixels whose label is not listed.
    ///
    /// # Panics
    ///
    /// Panics if the rows are not contiguous in memory.
    pub fn paint(&self, labels: ArrayView2<u32>) -> (Array2<f64>, u64) {
        let (mut painted, mut unlisted) = (Vec::with_capacity(labels.len()), 0);
        let mut known = FxHashMap::from_iter([(0, Some(f64::NAN))]);
        for run in lines(&labels).flat_map(|line| line.chunk_by(u32::eq)) {
            let value = *known.entry(run[0]).or_insert_with(|| {
                let found = self.values.binary_search_by_key(&(run[0] - self.shift), |it| it.0);
                found.ok().map(|at| self.values[at].1)
            });
            unlisted += if value.is_none() { run.len() as u64 } else { 0 };
            painted.resize(painted.len() + run.len(), value.unwrap_or(f64::NAN));
        }
        (Array2::from_shape_vec(labels.dim(), painted).expect("one for each pixel"), unlisted)
    }
}
