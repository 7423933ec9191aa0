//! All pairs at a few thousand pixels, by which the pairs and the dates are judged.

use std::collections::BTreeMap;

use ndarray::Array2;
use serde::{Deserialize, Serialize};
use swathflow_geometry::{Rect, Shape};

use super::{Lattice, UnwrappedPair};

/// The most values of all pairs together, unless that leaves under the fewest pixels.
const MOST_VALUES: usize = 1 << 19;
/// The fewest and the most pixels.
const PIXELS: [usize; 2] = [256, 4096];

/// One pair at one pixel.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct PairValue {
    phase: f32,
    coherence: Option<f32>,
    component: u32,
}

/// One pixel in all pairs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PixelPairs {
    /// The (row, column) in the image.
    pub pixel: (usize, usize),
    /// The temporal coherence of phase linking, if the pairs were linked.
    pub temporal_coherence: Option<f32>,
    pairs: Vec<PairValue>,
}

impl PixelPairs {
    /// Starts the sample of `pixel`, which has no pair yet.
    pub fn new(pixel: (usize, usize), temporal_coherence: Option<f32>) -> Self {
        Self { pixel, temporal_coherence, pairs: Vec::new() }
    }

    /// Adds the next pair, from its window `rect`.
    pub fn push(&mut self, rect: Rect, pair: &UnwrappedPair) {
        let own = (self.pixel.0 - rect.top, self.pixel.1 - rect.left);
        let coherence = pair.coherence.as_ref().map(|all| all[own]);
        self.pairs.push(PairValue {
            phase: pair.phase[own],
            coherence,
            component: pair.component(own),
        });
    }
}

/// The sampled pixels of an image, in its order.
#[derive(Clone, Debug)]
pub struct PairSamples(Vec<PixelPairs>);

impl FromIterator<PixelPairs> for PairSamples {
    /// Takes each pixel once.
    fn from_iter<I: IntoIterator<Item = PixelPairs>>(pixels: I) -> Self {
        let in_order = BTreeMap::from_iter(pixels.into_iter().map(|it| (it.pixel, it)));
        Self(in_order.into_values().collect())
    }
}

impl PairSamples {
    /// Returns the lattice whose pixels are sampled, in an image of `size` with so many `pairs`.
    pub fn lattice(size: Shape, pairs: usize) -> Lattice {
        Lattice::with_cells(size, (MOST_VALUES / pairs.max(1)).clamp(PIXELS[0], PIXELS[1]))
    }

    /// Returns the bytes that gathering and judging the samples of that image need.
    pub fn bytes(size: Shape, pairs: usize) -> usize {
        3 * Self::lattice(size, pairs).cell_count() * pairs * size_of::<PairValue>()
    }

    /// Returns the shape of the arrays in which it gives its pixels: one row.
    pub(super) fn shape(&self) -> Shape {
        Shape::new(1, self.0.len())
    }

    fn in_a_row<V>(&self, value: impl Fn(&PixelPairs) -> Option<V>) -> Option<Array2<V>> {
        let values = self.0.iter().map(value).collect::<Option<Vec<_>>>()?;
        Array2::from_shape_vec(self.shape().dim(), values).ok()
    }

    /// Returns the pair at this place in the network.
    pub(super) fn pair(&self, pair: usize) -> UnwrappedPair {
        UnwrappedPair {
            phase: Array2::from_shape_fn(self.shape().dim(), |(_, at)| {
                self.0[at].pairs[pair].phase
            }),
            coherence: self.in_a_row(|pixel| pixel.pairs[pair].coherence),
            components: self.in_a_row(|pixel| Some(pixel.pairs[pair].component)),
        }
    }

    pub(super) fn temporal_coherence(&self) -> Option<Array2<f32>> {
        self.in_a_row(|pixel| pixel.temporal_coherence)
    }

    /// Returns a pair's mean coherence where it has a phase, or NaN if that is nowhere or it has no coherence.
    pub(super) fn mean_coherence(&self, pair: usize) -> f64 {
        let known = self.0.iter().map(|pixel| pixel.pairs[pair]).filter(|it| !it.phase.is_nan());
        let known = Vec::from_iter(known.filter_map(|it| it.coherence.filter(|it| it.is_finite())));
        known.iter().copied().map(f64::from).sum::<f64>() / known.len() as f64
    }

    /// Returns a pair's phase at each pixel of its largest component, and NaN at the others.
    pub(super) fn connected_phases(&self, pair: usize) -> Vec<f32> {
        let values = || self.0.iter().map(|pixel| pixel.pairs[pair]);
        let mut sizes = BTreeMap::<_, usize>::new();
        for value in values().filter(|it| it.component > 0 && !it.phase.is_nan()) {
            *sizes.entry(value.component).or_default() += 1;
        }
        let largest = sizes.into_iter().max_by_key(|it| it.1).map(|it| it.0);
        values().map(|it| if Some(it.component) == largest { it.phase } else { f32::NAN }).collect()
    }
}
