use ndarray::{Array3, ArrayView2};
use serde::{Deserialize, Serialize};

use crate::disjoint_sets::DisjointSets;

/// The union of two regions, each named by its least label.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Merge {
    /// The root of its cost, or the scale of a merge that it builds on, if that is greater.
    pub scale: f32,
    /// The segments in the union, which put a merge after those that it builds on.
    pub segments: u32,
    pub labels: [u32; 2],
}

/// What one block has settled: the segments that it is the first to hold whole, and its merges.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MergeLog {
    pub(super) labels: Vec<u32>,
    pub(super) merges: Vec<Merge>,
    pub(super) largest_extent: usize,
}

impl MergeLog {
    /// Returns the number of segments that it adds to the image's.
    pub fn segments(&self) -> usize {
        self.labels.len()
    }
}

/// The place at which a [`Hierarchy`] is cut into objects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    /// After the merges whose cost is at most the square of this.
    Scale(f64),
    /// At this many objects, or as near to it as the segments and the islands of data allow.
    Count(u64),
}

/// All merges of an image, from the least scale to the greatest.
#[derive(Clone, Debug)]
pub struct Hierarchy(MergeLog);

impl Hierarchy {
    /// Returns the most bytes that one segment takes, from the logs to a copy of the objects of so many `levels`.
    pub fn bytes_per_segment(levels: usize) -> usize {
        size_of::<Merge>() + 12 + 12 * levels
    }

    /// Joins the logs of all blocks.
    ///
    /// # Errors
    ///
    /// Returns the labels, in order, that several blocks took to be whole. They lie in several places, and the
    /// merging must be repeated with them as [`scattered`](super::Block::scattered).
    pub fn new(logs: Vec<MergeLog>) -> Result<Self, Vec<u32>> {
        let mut all = MergeLog {
            labels: Vec::with_capacity(logs.iter().map(|log| log.labels.len()).sum()),
            merges: Vec::with_capacity(logs.iter().map(|log| log.merges.len()).sum()),
            largest_extent: logs.iter().map(|log| log.largest_extent).max().unwrap_or(0),
        };
        for log in logs {
            all.labels.extend(log.labels);
            all.merges.extend(log.merges);
        }
        all.labels.sort_unstable();
        let repeated = all.labels.chunk_by(u32::eq).filter(|same| same.len() > 1);
        let scattered = Vec::from_iter(repeated.map(|same| same[0]));
        all.merges.sort_unstable_by_key(|it| (it.scale.to_bits(), it.segments, it.labels[0]));
        if scattered.is_empty() { Ok(Self(all)) } else { Err(scattered) }
    }

    /// Makes a level of objects for each of `cuts`, the finest first.
    pub fn cut(self, cuts: &[Cut]) -> Objects {
        let MergeLog { labels, merges, largest_extent } = self.0;
        let taken = |cut: &Cut| match *cut {
            Cut::Scale(scale) => merges.partition_point(|it| it.scale <= scale as f32),
            Cut::Count(count) => labels.len().saturating_sub(count as usize).min(merges.len()),
        };
        let mut ends = Vec::from_iter(cuts.iter().map(taken));
        ends.sort_unstable();
        let mut objects = Objects { labels, levels: Vec::new(), largest_extent };
        let (mut sets, mut start) = (DisjointSets::new(objects.labels.len()), 0);
        for end in ends {
            for merge in &merges[start..end] {
                if let [Some(one), Some(other)] = merge.labels.map(|label| objects.index_of(label))
                {
                    sets.join(one as u32, other as u32);
                }
            }
            let mut level = Level {
                of_segments: Vec::with_capacity(objects.labels.len()),
                count: 0,
                scale: end.checked_sub(1).map_or(0.0, |last| merges[last].scale),
            };
            for segment in 0..objects.labels.len() as u32 {
                let earlier = level.of_segments.get(sets.root(segment) as usize).copied();
                level.count += u32::from(earlier.is_none());
                level.of_segments.push(earlier.unwrap_or(level.count));
            }
            objects.levels.push(level);
            start = end;
        }
        objects
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Level {
    /// Each segment's object.
    of_segments: Vec<u32>,
    count: u32,
    scale: f32,
}

/// Nested levels of objects. In each, labels count from 1 without gaps, in the order of the objects' least segments.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Objects {
    /// The segments' labels, in order.
    labels: Vec<u32>,
    levels: Vec<Level>,
    /// The most rows that a region spans once all merges are made.
    pub largest_extent: usize,
}

impl Objects {
    /// Returns the number of segments that they were made from.
    pub fn segments(&self) -> usize {
        self.labels.len()
    }

    /// Returns the number of objects in each level.
    pub fn counts(&self) -> Vec<u64> {
        self.levels.iter().map(|level| level.count.into()).collect()
    }

    /// Returns the scale of each level's last merge.
    pub fn scales(&self) -> Vec<f32> {
        self.levels.iter().map(|level| level.scale).collect()
    }

    /// Returns the label in the next level of each object in `level`, from label 1. The last level has none.
    pub fn parents(&self, level: usize) -> Option<Vec<u32>> {
        let (own, next) = self.levels.get(level).zip(self.levels.get(level + 1))?;
        let mut parents = vec![0; own.count as usize];
        for (&object, &parent) in own.of_segments.iter().zip(&next.of_segments) {
            parents[object as usize - 1] = parent;
        }
        Some(parents)
    }

    #[inline]
    fn index_of(&self, label: u32) -> Option<usize> {
        // Labels without gaps need no search.
        let guess = label.checked_sub(*self.labels.first()?)? as usize;
        match self.labels.get(guess) == Some(&label) {
            true => Some(guess),
            false => self.labels.binary_search(&label).ok(),
        }
    }

    /// Returns the objects (level, row, column) of the segments `labels`. No data stays 0.
    ///
    /// # Panics
    ///
    /// Panics if the rows are not contiguous in memory.
    pub fn relabel(&self, labels: ArrayView2<u32>) -> Array3<u32> {
        let has_gaps = self.labels.last().is_some_and(|&last| last as usize != self.labels.len());
        let mut objects = Vec::with_capacity(self.levels.len() * labels.len());
        for Level { of_segments, .. } in &self.levels {
            for line in labels.rows() {
                let line = line.to_slice().expect("rows are contiguous");
                if has_gaps {
                    for run in line.chunk_by(u32::eq) {
                        let object = self.index_of(run[0]).map_or(0, |at| of_segments[at]);
                        objects.extend(std::iter::repeat_n(object, run.len()));
                    }
                } else {
                    let object = |label: &u32| of_segments.get(label.wrapping_sub(1) as usize);
                    objects.extend(line.iter().map(|label| object(label).copied().unwrap_or(0)));
                }
            }
        }
        let dim = (self.levels.len(), labels.nrows(), labels.ncols());
        Array3::from_shape_vec(dim, objects).expect("one for each level and pixel")
    }
}
