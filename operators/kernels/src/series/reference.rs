//! Chooses a reference pixel on stable ground.
//!
//! Interferograms show only relative motion, and most of a scene may be moving. But ground that deforms has
//! a velocity that varies from place to place, while stable ground has the same one near and far. So the
//! reference is taken where the velocity is flat at every scale, whatever its sign, and is shared by ground
//! far apart.

use std::collections::BTreeMap;

use ndarray::{Array2, Array3, ArrayView2, Axis, Zip, s};
use serde::{Deserialize, Serialize};
use swathflow_geometry::{Rect, Shape};

/// The best pixel of each cell of this edge is a sample of the velocity.
const SAMPLE_CELL: usize = 8;
/// The best sample of each cell of this edge is a candidate.
const CANDIDATE_CELL: usize = 16;
/// The outer radii, in pixels, of the rings in which a candidate is compared with the samples.
const RINGS: [usize; 4] = [12, 24, 48, 96];
/// The most candidates whose velocities are compared, which costs their square.
const MOST_COMPARED: usize = 4096;
/// A squared step, in radians, that stands in for the one to a neighbour without data.
const UNKNOWN_STEP: f32 = 0.25;
/// Stands in for a difference in velocity that nothing measures.
const UNKNOWN_RATE: f32 = 1e15;

/// One pixel's unwrapped phase and component in each pair. The component is 0 where it has no trusted phase.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct History {
    phases: Vec<f32>,
    components: Vec<u32>,
}

impl History {
    /// Estimates the velocity relative to `other`, in radians a year, from the pairs that tie the two. That
    /// needs half of its own pairs. `spans` are the pairs' lengths in years.
    fn rate_from(&self, other: &Self, spans: &[f32]) -> Option<f32> {
        let (mut product, mut squares, mut shared) = (0.0, 0.0, 0);
        for (pair, &span) in spans.iter().enumerate() {
            if self.components[pair] > 0 && self.components[pair] == other.components[pair] {
                product += (self.phases[pair] - other.phases[pair]) * span;
                squares += span * span;
                shared += 1;
            }
        }
        (squares > 0.0 && 2 * shared >= spans.len() - self.lacking().count())
            .then(|| product / squares)
    }

    /// Lists the pairs in which it has no trusted phase.
    fn lacking(&self) -> impl Iterator<Item = usize> {
        (0..self.components.len()).filter(|&pair| self.components[pair] == 0)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Candidate {
    pixel: (usize, usize),
    history: History,
    quality: f32,
    /// A geometric mean, over the [`RINGS`], of the differences in velocity. The near rings count most.
    unevenness: f32,
    /// The mean difference in the nearest ring, which grows near an edge that a window would blur.
    scatter: f32,
}

/// The candidates for the reference in one window of an image.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReferenceCandidates {
    candidates: Vec<Candidate>,
    /// For each pair, the trusted pixels of each component.
    sizes: Vec<BTreeMap<u32, u64>>,
    /// Each pair's length in years.
    spans: Vec<f32>,
}

/// Searches one window of an image for [`ReferenceCandidates`], in 4 bytes a pixel for each pair.
pub struct ReferenceSearch {
    rect: Rect,
    spans: Vec<f32>,
    /// NaN where a pair is not trusted.
    phases: Array3<f32>,
    /// For each pair, the first pixel and the component of each run of trusted pixels, row by row.
    runs: Vec<Vec<(u32, u32)>>,
    sizes: Vec<BTreeMap<u32, u64>>,
    /// These three are sums over the pairs that a pixel has.
    pairs: Array2<u32>,
    coherence: Array2<f32>,
    roughness: Array2<f32>,
}

impl ReferenceSearch {
    /// Starts a search of `rect`, for pairs that span so many years each.
    pub fn new(rect: Rect, spans: Vec<f32>) -> Self {
        let Shape { rows, cols } = rect.shape();
        Self {
            rect,
            phases: Array3::from_elem((spans.len(), rows, cols), f32::NAN),
            runs: vec![Vec::new(); spans.len()],
            sizes: vec![BTreeMap::new(); spans.len()],
            pairs: Array2::zeros((rows, cols)),
            coherence: Array2::zeros((rows, cols)),
            roughness: Array2::zeros((rows, cols)),
            spans,
        }
    }

    /// Adds a `pair`'s unwrapped `phase` in radians, which is NaN without data and may have any offset.
    /// Without `components`, all of its ground counts as tied.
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
        for same in labels.as_slice().expect("it is contiguous").chunk_by(|one, other| one == other)
        {
            if same[0] > 0 {
                *self.sizes[pair].entry(same[0]).or_default() += same.len() as u64;
                if runs.last().is_none_or(|last| last.1 != same[0]) {
                    runs.push((start, same[0]));
                }
            }
            start += same.len() as u32;
        }
        let one = ndarray::aview0(&1.0);
        let coherence = coherence
            .as_ref()
            .map_or_else(|| one.broadcast(phase.dim()).expect("it is a scalar"), |own| own.view());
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
        let (phases, at) =
            (self.phases.slice(s![.., row, col]).to_vec(), row * self.rect.shape().cols + col);
        let component = |(phase, runs): (&f32, &Vec<(u32, u32)>)| match phase.is_nan() {
            true => 0,
            false => runs[runs.partition_point(|run| run.0 as usize <= at) - 1].1,
        };
        History { components: phases.iter().zip(&self.runs).map(component).collect(), phases }
    }

    /// Gives up to `most` candidates. Each has half of the pairs that any pixel has, and `least` temporal coherence if that is known.
    pub fn finish(
        self,
        temporal_coherence: Option<ArrayView2<f32>>,
        least: f32,
        most: usize,
    ) -> ReferenceCandidates {
        let linked = |at: (usize, usize)| temporal_coherence.map_or(1.0, |all| all[at]);
        let quality = |at| linked(at) * self.quality(at);
        let by_merit = |one: &(usize, usize), other: &(usize, usize)| {
            self.pairs[*one]
                .cmp(&self.pairs[*other])
                .then(quality(*one).total_cmp(&quality(*other)))
        };
        // A fill value that no tag marks is as flat and steady as ground can be, so it is only the last resort.
        let is_blank = |&(row, col): &(usize, usize)| {
            self.phases.slice(s![.., row, col]).iter().all(|phase| phase.is_nan() || *phase == 0.0)
        };
        // A date of snow empties its pairs for all pixels.
        let with_ground = self.sizes.iter().filter(|sizes| !sizes.is_empty()).count();
        let least_pairs = with_ground.div_ceil(2).max(self.spans.len().div_ceil(8));
        let best_in = |(row, col): (usize, usize)| {
            let cell = Rect::at(row * SAMPLE_CELL, col * SAMPLE_CELL, Shape::square(SAMPLE_CELL));
            let is_fit = |&at: &(usize, usize)| {
                self.pairs[at] as usize >= least_pairs && linked(at) >= least
            };
            cell.clip(self.rect.shape()).positions().filter(is_fit).max_by(by_merit)
        };
        let mut pixels = Vec::from_iter(
            Rect::whole(self.rect.shape()).cells(SAMPLE_CELL).positions().filter_map(best_in),
        );
        if !pixels.iter().all(is_blank) {
            pixels.retain(|pixel| !is_blank(pixel));
        }
        pixels.sort_by(|one, other| by_merit(other, one));
        let samples = Vec::from_iter(pixels.into_iter().map(|at| (at, self.history(at))));

        let mut taken = std::collections::BTreeSet::new();
        let firsts = samples
            .iter()
            .filter(|((row, col), _)| taken.insert((row / CANDIDATE_CELL, col / CANDIDATE_CELL)));
        let mut candidates = Vec::from_iter(firsts.map(|sample @ (at, history)| {
            let (unevenness, scatter) = surroundings(sample, &samples, &self.spans);
            let pixel = (self.rect.top + at.0, self.rect.left + at.1);
            Candidate {
                pixel,
                history: history.clone(),
                quality: quality(*at),
                unevenness,
                scatter,
            }
        }));
        let lacking = |candidate: &Candidate| candidate.history.lacking().count();
        candidates.sort_by(|one, other| {
            lacking(one).cmp(&lacking(other)).then(one.unevenness.total_cmp(&other.unevenness))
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

/// The reference pixel that [`choose_reference`] found.
#[derive(Clone, Debug, PartialEq)]
pub struct ReferenceChoice {
    /// Its row and column in the image.
    pub pixel: (usize, usize),
    /// The pairs that it is not trusted in, or that hardly any pixel is.
    pub missing_pairs: Vec<usize>,
    /// Whether it lacks only pairs of the second kind, so that no other pixel can do better.
    pub is_complete: bool,
}

/// Lists the pairs of noise, in which unwrapping trusts only a few patches that happen to look smooth.
fn pairs_of_noise(sizes: &[BTreeMap<u32, u64>]) -> Vec<usize> {
    let counts = Vec::from_iter(sizes.iter().map(|sizes| sizes.values().sum::<u64>()));
    let mut sorted = counts.clone();
    sorted.sort_unstable();
    (0..counts.len()).filter(|&pair| 5 * counts[pair] < sorted[sorted.len() / 2]).collect()
}

/// Chooses among the candidates of some `windows` of the same pairs.
///
/// The choice is tied to the most ground, and lacks the fewest pairs. Among those pixels it is on flat
/// ground, at the commonest velocity of such ground, and coherent.
pub fn choose_reference(
    windows: Vec<ReferenceCandidates>,
    has_components: bool,
) -> Option<ReferenceChoice> {
    let spans = windows.first()?.spans.clone();
    let mut sizes = vec![BTreeMap::<u32, u64>::new(); spans.len()];
    for (pair, own) in windows.iter().flat_map(|window| window.sizes.iter().enumerate()) {
        own.iter()
            .for_each(|(&component, count)| *sizes[pair].entry(component).or_default() += count);
    }
    let noise = if has_components { pairs_of_noise(&sizes) } else { Vec::new() };
    let mut candidates = Vec::from_iter(windows.into_iter().flat_map(|window| window.candidates));
    for candidate in &mut candidates {
        noise.iter().for_each(|&pair| candidate.history.components[pair] = 0);
    }
    let is_blank = |candidate: &Candidate| {
        candidate.history.phases.iter().all(|phase| phase.is_nan() || *phase == 0.0)
    };
    if !candidates.iter().all(is_blank) {
        candidates.retain(|candidate| !is_blank(candidate));
    }
    let reach = |candidate: &Candidate| {
        let components = candidate.history.components.iter().zip(&sizes);
        components.filter_map(|(component, sizes)| sizes.get(component)).sum::<u64>()
    };
    let widest = candidates.iter().map(reach).max()?;
    candidates.retain(|candidate| reach(candidate) >= widest - widest / 200);
    let fewest = candidates.iter().map(|candidate| candidate.history.lacking().count()).min()?;
    candidates.retain(|candidate| candidate.history.lacking().count() == fewest);
    let chosen = most_stable(candidates, &spans);
    Some(ReferenceChoice {
        pixel: chosen.pixel,
        missing_pairs: chosen.history.lacking().collect(),
        is_complete: fewest == noise.len(),
    })
}

/// Measures how widely `candidates` lie: their RMS distance from their centre, plus a cell, in pixels.
fn extent(candidates: &[(f32, Candidate)]) -> f32 {
    let count = candidates.len() as f64;
    let variance = |of: fn(&Candidate) -> usize| {
        let places = || candidates.iter().map(|(_, candidate)| of(candidate) as f64);
        let mean = places().sum::<f64>() / count;
        places().map(|place| (place - mean) * (place - mean)).sum::<f64>() / count
    };
    (variance(|own| own.pixel.0) + variance(|own| own.pixel.1)).sqrt() as f32 + SAMPLE_CELL as f32
}

/// Picks one of `candidates`, of which there is at least one.
fn most_stable(mut candidates: Vec<Candidate>, spans: &[f32]) -> Candidate {
    candidates.sort_by(|one, other| one.unevenness.total_cmp(&other.unevenness));
    candidates.truncate(MOST_COMPARED);
    let flattest = candidates[0].clone();
    let with_rate = |own: Candidate| Some((own.history.rate_from(&flattest.history, spans)?, own));
    let mut rated = Vec::from_iter(candidates.into_iter().filter_map(with_rate));
    rated.sort_by(|one, other| one.0.total_cmp(&other.0));

    // The bottom of a wide bowl is flat too, but its velocity is found nowhere else.
    let alike = rated.len() / 8 + 1;
    let scores = Vec::from_iter((0..rated.len()).map(|at| {
        let first = at.saturating_sub(alike / 2).min(rated.len() - alike);
        rated[at].1.unevenness / extent(&rated[first..][..alike])
    }));
    let mut sorted = scores.clone();
    sorted.sort_by(f32::total_cmp);
    let Some(among_best) = sorted.get(sorted.len() / 10) else { return flattest };
    let mut scores = scores.into_iter();
    rated.retain(|_| scores.next().is_some_and(|score| score <= 1.25 * among_best));

    // A block that moves as one is seldom most of the flat ground.
    let spread = |part: &&[(f32, Candidate)]| part[part.len() - 1].0 - part[0].0;
    let densest = rated
        .windows(rated.len() / 3 + 1)
        .min_by(|one, other| spread(one).total_cmp(&spread(other)));
    let typical = densest.map_or(0.0, |part| part[part.len() / 2].0);

    rated.sort_by(|one, other| other.1.quality.total_cmp(&one.1.quality));
    rated.truncate(rated.len().div_ceil(2));
    let doubt = |(rate, own): &(f32, Candidate)| {
        (rate - typical).abs() + own.unevenness + 3.0 * own.scatter
    };
    rated
        .into_iter()
        .min_by(|one, other| doubt(one).total_cmp(&doubt(other)))
        .map_or(flattest, |best| best.1)
}
