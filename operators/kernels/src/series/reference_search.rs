//! Finds candidates for the reference pixel in one window of an image, and measures how flat the velocity is around
//! each.

use std::collections::BTreeMap;

use ndarray::{Array2, Array3, ArrayView2, Axis, Zip, s};
use serde::{Deserialize, Serialize};
use swathflow_geometry::{Rect, Shape};

/// The edge, in pixels, of the cells whose best pixel is a sample of the velocity.
pub(super) const SAMPLE_CELL: usize = 8;
/// The edge, in pixels, of the cells whose best sample is a candidate.
const CANDIDATE_CELL: usize = 16;
/// The outer radii, in pixels, of the rings in which a candidate is compared with the samples.
const RINGS: [usize; 4] = [12, 24, 48, 96];
/// The squared phase step, in radians squared, assumed toward a neighbour without data.
const UNKNOWN_STEP: f32 = 0.25;
/// The difference in velocity assumed where none can be measured.
const UNKNOWN_RATE: f32 = 1e15;

/// One pixel's unwrapped phase and component in each pair. The component is 0 where it has no trusted phase.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct History {
    pub phases: Vec<f32>,
    pub components: Vec<u32>,
}

impl History {
    /// Estimates the velocity relative to `other`, in radians a year, from the pairs in which both share a component.
    /// Returns `None` if those are under half of this pixel's pairs. `spans` are the pairs' lengths in years.
    pub fn rate_from(&self, other: &Self, spans: &[f32]) -> Option<f32> {
        let (mut product, mut squares, mut shared) = (0.0, 0.0, 0);
        for (pair, &span) in spans.iter().enumerate() {
            if self.components[pair] > 0 && self.components[pair] == other.components[pair] {
                product += (self.phases[pair] - other.phases[pair]) * span;
                squares += span * span;
                shared += 1;
            }
        }
        (squares > 0.0 && 2 * shared >= spans.len() - self.missing_pairs().count())
            .then(|| product / squares)
    }

    /// Lists the pairs in which the pixel has no trusted phase.
    pub fn missing_pairs(&self) -> impl Iterator<Item = usize> {
        (0..self.components.len()).filter(|&pair| self.components[pair] == 0)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Candidate {
    pub pixel: (usize, usize),
    pub history: History,
    pub quality: f32,
    /// A geometric mean, over the [`RINGS`], of the differences in velocity. The near rings count most.
    pub unevenness: f32,
    /// The mean difference in the nearest ring, which grows near an edge that a window would blur.
    pub scatter: f32,
}

/// The candidates for the reference in one window of an image.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReferenceCandidates {
    pub(super) candidates: Vec<Candidate>,
    /// The number of trusted pixels in each component of each pair.
    pub(super) sizes: Vec<BTreeMap<u32, u64>>,
    /// Each pair's length in years.
    pub(super) spans: Vec<f32>,
}

/// A search of one window of an image for [`ReferenceCandidates`]. It holds 4 bytes a pixel for each pair.
pub struct ReferenceSearch {
    rect: Rect,
    spans: Vec<f32>,
    /// The unwrapped phases, by (pair, row, column). NaN where a pair is not trusted.
    phases: Array3<f32>,
    /// The first pixel and the component of each run of trusted pixels in each pair, row by row.
    runs: Vec<Vec<(u32, u32)>>,
    sizes: Vec<BTreeMap<u32, u64>>,
    /// The number of pairs that each pixel has. The next two are sums over those pairs.
    pairs: Array2<u32>,
    coherence: Array2<f32>,
    roughness: Array2<f32>,
}

impl ReferenceSearch {
    /// Starts a search of `rect`. `spans` has each pair's length in years.
    pub fn new(rect: Rect, spans: Vec<f32>) -> Self {
        let Shape { rows, cols } = rect.shape();
        let phases = Array3::from_elem((spans.len(), rows, cols), f32::NAN);
        let runs = vec![Vec::new(); spans.len()];
        let sizes = vec![BTreeMap::new(); spans.len()];
        let pairs = Array2::zeros((rows, cols));
        let [coherence, roughness] = [(); 2].map(|()| Array2::zeros((rows, cols)));
        Self { rect, spans, phases, runs, sizes, pairs, coherence, roughness }
    }

    /// Adds the unwrapped `phase` of the pair with index `pair`: in radians, with any offset, and NaN without data.
    ///
    /// The arrays have the axes (row, column). Without `components`, all pixels with data count as connected.
    ///
    /// # Panics
    ///
    /// Panics if `pair` is out of range, or an array does not have the window's shape.
    pub fn add(
        &mut self,
        pair: usize,
        phase: ArrayView2<f32>,
        components: Option<ArrayView2<u32>>,
        coherence: Option<ArrayView2<f32>>,
    ) {
        let mut labels = components
            .map_or_else(|| Array2::ones(phase.dim()), |own| own.as_standard_layout().into_owned());
        let mut trusted = self.phases.index_axis_mut(Axis(0), pair);
        Zip::from(&mut labels).and(phase).and(&mut trusted).and(&mut self.pairs).for_each(
            |label, &phase, trusted, pairs| {
                *label *= u32::from(!phase.is_nan());
                *trusted = if *label > 0 { phase } else { f32::NAN };
                *pairs += u32::from(*label > 0);
            },
        );
        let (runs, mut start) = (&mut self.runs[pair], 0);
        for same in labels.as_slice().expect("it is contiguous").chunk_by(u32::eq) {
            if same[0] > 0 {
                *self.sizes[pair].entry(same[0]).or_default() += same.len() as u64;
                if runs.last().is_none_or(|last| last.1 != same[0]) {
                    runs.push((start, same[0]));
                }
            }
            start += same.len() as u32;
        }
        let one = ndarray::aview0(&1.0);
        let ones = one.broadcast(phase.dim()).expect("it is a scalar");
        let coherence = coherence.as_ref().map_or(ones, |own| own.view());
        Zip::from(&mut self.coherence)
            .and(coherence)
            .and(&labels)
            .for_each(|sum, &own, &label| *sum += if label > 0 { own } else { 0.0 });
        // Each known step takes the place of one of the four unknown ones that `quality` counts.
        for (near, far) in [(s![1.., ..], s![..-1, ..]), (s![.., 1..], s![.., ..-1])] {
            let steps =
                Zip::from(trusted.slice(near)).and(trusted.slice(far)).map_collect(|one, other| {
                    let step = (one - other) * (one - other);
                    if step.is_nan() { 0.0 } else { step.min(4.0) - UNKNOWN_STEP }
                });
            for side in [near, far] {
                self.roughness.slice_mut(side).zip_mut_with(&steps, |sum, step| *sum += step);
            }
        }
    }

    /// Rates a pixel by its mean coherence, and by how little its phase differs from its neighbours'.
    fn quality(&self, at: (usize, usize)) -> f32 {
        self.coherence[at]
            / (self.pairs[at] as f32 * (1.0 + 4.0 * UNKNOWN_STEP) + self.roughness[at])
    }

    fn history(&self, (row, col): (usize, usize)) -> History {
        let phases = self.phases.slice(s![.., row, col]).to_vec();
        let at = row * self.rect.shape().cols + col;
        let component = |(phase, runs): (&f32, &Vec<(u32, u32)>)| match phase.is_nan() {
            true => 0,
            false => runs[runs.partition_point(|run| run.0 as usize <= at) - 1].1,
        };
        History { components: phases.iter().zip(&self.runs).map(component).collect(), phases }
    }

    /// Returns up to `most` candidates. Each is trusted in half of the pairs that have any data, and has a
    /// `temporal_coherence` of at least `least` if that is given.
    pub fn finish(
        self,
        temporal_coherence: Option<ArrayView2<f32>>,
        least: f32,
        most: usize,
    ) -> ReferenceCandidates {
        let linked = |at: (usize, usize)| temporal_coherence.map_or(1.0, |all| all[at]);
        let quality = |at| linked(at) * self.quality(at);
        let by_merit = |&one: &(usize, usize), &other: &(usize, usize)| {
            self.pairs[one].cmp(&self.pairs[other]).then(quality(one).total_cmp(&quality(other)))
        };
        // A fill value that no tag marks is as flat and steady as ground can be, so it is only the last resort.
        let is_blank = |&(row, col): &(usize, usize)| {
            self.phases.slice(s![.., row, col]).iter().all(|phase| phase.is_nan() || *phase == 0.0)
        };
        // A date of snow empties its pairs for all pixels.
        let with_ground = self.sizes.iter().filter(|sizes| !sizes.is_empty()).count();
        let least_pairs = with_ground.div_ceil(2).max(self.spans.len().div_ceil(8));
        let best_in = |cell: Rect| {
            let is_fit = |&at: &(usize, usize)| {
                self.pairs[at] as usize >= least_pairs && linked(at) >= least
            };
            cell.positions().filter(is_fit).max_by(by_merit)
        };
        let mut pixels = Vec::from_iter(self.rect.shape().squares(SAMPLE_CELL).filter_map(best_in));
        if !pixels.iter().all(is_blank) {
            pixels.retain(|pixel| !is_blank(pixel));
        }
        pixels.sort_by(|one, other| by_merit(other, one));
        let samples = Vec::from_iter(pixels.into_iter().map(|at| (at, self.history(at))));

        let mut taken = std::collections::BTreeSet::new();
        let cell = |(row, col): (usize, usize)| (row / CANDIDATE_CELL, col / CANDIDATE_CELL);
        let firsts = samples.iter().filter(|(at, _)| taken.insert(cell(*at)));
        let mut candidates = Vec::from_iter(firsts.map(|sample @ (at, history)| {
            let (unevenness, scatter) = surroundings(sample, &samples, &self.spans);
            let pixel = (self.rect.top + at.0, self.rect.left + at.1);
            let history = history.clone();
            Candidate { pixel, history, quality: quality(*at), unevenness, scatter }
        }));
        let missing = |candidate: &Candidate| candidate.history.missing_pairs().count();
        candidates.sort_by(|one, other| {
            missing(one).cmp(&missing(other)).then(one.unevenness.total_cmp(&other.unevenness))
        });
        candidates.truncate(most);
        ReferenceCandidates { candidates, sizes: self.sizes, spans: self.spans }
    }
}

type Sample = ((usize, usize), History);

/// Measures a [`Candidate`]'s unevenness and scatter against the `samples` around it.
fn surroundings((pixel, history): &Sample, samples: &[Sample], spans: &[f32]) -> (f32, f32) {
    let mut rings = RINGS.map(|_| Vec::new());
    for (at, other) in samples.iter().filter(|(at, _)| at != pixel) {
        let squared = at.0.abs_diff(pixel.0).pow(2) + at.1.abs_diff(pixel.1).pow(2);
        if let Some(ring) = RINGS.iter().position(|radius| squared <= radius * radius) {
            rings[ring].extend(history.rate_from(other, spans).map(f32::abs));
        }
    }
    // A ring with few samples, as among scattered points, takes in those of the nearest rings too.
    let filled = |ring: usize| {
        let mut found = Vec::new();
        for other in (ring..RINGS.len()).chain((0..ring).rev()) {
            if found.len() < 3 {
                found.extend(&rings[other]);
            }
        }
        found.sort_by(f32::total_cmp);
        if found.is_empty() { vec![UNKNOWN_RATE] } else { found }
    };
    let rings: [_; 4] = std::array::from_fn(filled);
    // Nearby, a high quantile gives the slope in its steepest direction. Further off, the median passes over
    // a bowl to one side, and still shows one that lies all around.
    let near: f64 = rings[..2].iter().map(|ring| f64::from(ring[ring.len() * 4 / 5])).product();
    let far: f64 = rings[2..].iter().map(|ring| f64::from(ring[ring.len() / 2])).product();
    let product = near * (near * far).sqrt();
    (product.sqrt().sqrt() as f32, rings[0].iter().sum::<f32>() / rings[0].len() as f32)
}
