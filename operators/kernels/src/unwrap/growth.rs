//! Region growing (Xu and Cumming 1999), with the seeds, relaxation and merging of Potapov and Popov (2016).

use std::collections::{BTreeMap, VecDeque};
use std::f32::consts::{FRAC_PI_2, TAU};

use ndarray::{Array2, ArrayView2};
use swathflow_geometry::{Rect, Shape};

use super::image::{IfgSample, Unwrapped, add_cycles, component_numbers, min_component_size};
use super::merger::Merger;
use super::votes::{Regions, Rounds, Vote};
use crate::angle::{angle, nearest};
use crate::stack::is_data;

/// The edge, in pixels, of the squares that each have one seed: their most coherent pixel.
const SEED_SPACING: usize = 64;
/// The coherence that a pixel must exceed in each stage of the growth.
pub const THRESHOLDS: [f32; 8] = [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2];
/// The limit, in radians, on the scatter of a pixel's predictions and on their mean's distance from its phase.
pub const TOLERANCE: f32 = FRAC_PI_2;
/// The fewest pixels that two regions must share to merge.
const LEAST_SHARED: usize = 3;
/// The share of those pixels that must agree on the cycle offset.
const LEAST_AGREEMENT: f32 = 0.75;
/// The padding around the image. A prediction reaches two pixels, and so needs no bounds test.
const RIM: usize = 2;

/// The memory that [`grow`] needs for each pixel, in bytes, its result included.
pub const GROW_BYTES: usize = 40;

/// The label of a pixel that no region has accepted yet.
pub const WRAPPED: u32 = u32::MAX - 2;
/// The label of a pixel on which regions disagreed, and which none may accept again.
pub const DROPPED: u32 = u32::MAX - 1;
const NO_DATA: u32 = u32::MAX;

/// Unwraps a whole image by region growing (Xu and Cumming 1999; Potapov and Popov 2016).
///
/// `input` has the axes (row, column). If it has no coherence, `merger` estimates one. Pixels that no region accepts
/// take the cycle nearest their neighbours, in component 0. Regions that do not merge get the likeliest offset from
/// each other, and stay separate components.
pub fn grow(merger: &mut Merger, input: ArrayView2<IfgSample>) -> Unwrapped {
    let mut growth = Growth::new(merger, input);
    for threshold in THRESHOLDS {
        growth.plant(threshold);
        growth.grow_rings(threshold);
        let merged = growth.merge(&growth.shared_pixels());
        merged.dropped.iter().for_each(|&at| growth.labels[at] = DROPPED);
        growth.apply_cycle_offsets(&merged.roots);
    }
    growth.finish(input)
}

/// The state of region growing on one image.
///
/// It is public so that another [`Device`](crate::Device) can grow the rings and leave the rest to it. Its planes are
/// row-major, with rows of [`pitch`](Self::pitch) pixels and two pixels of no-data padding around the image.
pub struct Growth {
    size: Shape,
    /// The index offsets from a pixel to its eight neighbours.
    directions: [isize; 8],
    /// The phase in radians: unwrapped where a pixel has a region, and wrapped elsewhere.
    pub phase: Vec<f32>,
    /// The coherence, from 0 to 1.
    pub coherence: Vec<f32>,
    /// Each pixel's region. Values from [`WRAPPED`] up mean that it has none.
    pub labels: Vec<u32>,
    /// The index of each region's first pixel. A region never starts if another has taken that pixel.
    pub seeds: Vec<usize>,
    is_seed: Vec<bool>,
    regions: Regions,
}

/// A pixel of one region that an adjacent region would also accept.
#[derive(Clone, Copy, Debug)]
pub struct Shared {
    /// The pixel's index in the planes of the [`Growth`].
    pub at: usize,
    /// The region that has the pixel.
    pub own: u32,
    /// The region that would accept the pixel.
    pub other: u32,
    /// The whole cycles that `other` would add to the pixel's phase.
    pub cycles: i32,
}

/// The outcome of [`Growth::merge`], which the caller applies to the planes.
pub struct Merged {
    /// The indices of the shared pixels that disagree, and must be labelled [`DROPPED`].
    pub dropped: Vec<usize>,
    /// Each region's new label, and the whole cycles to add to its phase.
    pub roots: Vec<(u32, i32)>,
}

impl Growth {
    /// Prepares `input` for growth and chooses the seeds. If it has no coherence, `merger` estimates one.
    pub fn new(merger: &mut Merger, input: ArrayView2<IfgSample>) -> Self {
        let size = Shape::from(input.dim());
        let (pitch, length) = ((size.cols + RIM) as isize, Self::length(size));
        let mut growth = Self {
            size,
            directions: [-pitch - 1, -pitch, -pitch + 1, -1, 1, pitch - 1, pitch, pitch + 1],
            phase: vec![0.0; length],
            coherence: vec![0.0; length],
            labels: vec![NO_DATA; length],
            seeds: Vec::new(),
            is_seed: vec![false; length],
            regions: Regions::new(Vec::new()),
        };
        let estimated =
            input.iter().any(|sample| sample.coherence.is_nan()).then(|| merger.consistency(input));
        let with_data = input.indexed_iter().filter(|(_, sample)| is_data(sample.value));
        for ((row, col), sample) in with_data {
            let at = growth.index(row, col);
            growth.labels[at] = WRAPPED;
            growth.phase[at] = angle(sample.value.re, sample.value.im);
            growth.coherence[at] =
                estimated.as_ref().map_or(sample.coherence, |all| all[(row, col)]);
        }
        growth.seeds = growth.find_seeds();
        growth.regions = Regions::new(vec![0; growth.seeds.len()]);
        growth
    }

    /// Returns the length of a padded plane for an image of `size`.
    pub fn length(size: Shape) -> usize {
        (size.rows + 2 * RIM + 1) * (size.cols + RIM)
    }

    /// Returns the index offset from a pixel to the one below.
    pub fn pitch(&self) -> usize {
        self.size.cols + RIM
    }

    fn index(&self, row: usize, col: usize) -> usize {
        (row + RIM) * self.pitch() + col + RIM
    }

    fn neighbours(&self, at: usize) -> impl Iterator<Item = usize> + use<> {
        self.directions.into_iter().map(move |direction| at.wrapping_add_signed(direction))
    }

    fn pixels(&self) -> std::ops::Range<usize> {
        self.index(0, 0)..self.index(self.size.rows - 1, self.size.cols)
    }

    /// Returns the seeds, by decreasing coherence.
    fn find_seeds(&self) -> Vec<usize> {
        let by_coherence =
            |one: &usize, other: &usize| self.coherence[*other].total_cmp(&self.coherence[*one]);
        let best = |cell: Rect| {
            cell.positions().map(|(row, col)| self.index(row, col)).min_by(by_coherence)
        };
        let mut seeds: Vec<_> = self.size.squares(SEED_SPACING).filter_map(best).collect();
        seeds.sort_by(by_coherence);
        seeds
    }

    fn plant(&mut self, threshold: f32) {
        for (region, &seed) in (0..).zip(&self.seeds) {
            if self.labels[seed] == WRAPPED && self.coherence[seed] > threshold {
                (self.labels[seed], self.is_seed[seed]) = (region, true);
            }
        }
    }

    /// Returns the cycles that `region` would add to the pixel `at`, if its predictions pass the tests.
    fn predict(&self, at: usize, region: u32) -> Option<i32> {
        let (mut predictions, mut count, mut is_by_seed) = ([(0.0, 0.0); 8], 0, false);
        for direction in self.directions {
            let (near, far) =
                (at.wrapping_add_signed(direction), at.wrapping_add_signed(2 * direction));
            if self.labels[near] == region {
                predictions[count] = match self.labels[far] == region {
                    true => (2.0 * self.phase[near] - self.phase[far], 1.0),
                    false => (self.phase[near], 0.5),
                };
                count += 1;
                is_by_seed |= self.is_seed[near];
            }
        }
        if count < 2 && !is_by_seed {
            return None;
        }
        let predictions = &predictions[..count];
        let total: f32 = predictions.iter().map(|(_, weight)| weight).sum();
        let mean = predictions.iter().map(|(phase, weight)| phase * weight).sum::<f32>() / total;
        let deviation =
            predictions.iter().map(|(phase, weight)| (phase - mean).abs() * weight).sum::<f32>()
                / total;
        let cycles = nearest((mean - self.phase[at]) / TAU);
        let distance = (self.phase[at] + TAU * cycles as f32 - mean).abs();
        (deviation < TOLERANCE && distance < TOLERANCE).then_some(cycles)
    }

    /// Lists the other adjacent regions that accept the pixel `at`, lowest first, each with the cycles it would add.
    fn claims(&self, at: usize) -> impl Iterator<Item = (u32, i32)> {
        let next_from = move |least: u32| {
            let labels = self.neighbours(at).map(|next| self.labels[next]);
            let is_other =
                |label: &u32| (least..WRAPPED).contains(label) && *label != self.labels[at];
            labels.filter(is_other).min()
        };
        std::iter::successors(next_from(0), move |region| next_from(region + 1))
            .filter_map(move |region| Some((region, self.predict(at, region)?)))
    }

    /// Grows all regions ring by ring. A ring depends only on earlier rings, so the order of its pixels does not
    /// matter.
    fn grow_rings(&mut self, threshold: f32) {
        let is_wanted = |growth: &Self, at: usize| {
            growth.labels[at] == WRAPPED && growth.coherence[at] > threshold
        };
        let mut ring: Vec<_> = (self.pixels().filter(|&at| is_wanted(self, at)))
            .filter(|&at| self.neighbours(at).any(|next| self.labels[next] < WRAPPED))
            .collect();
        let mut is_queued = vec![false; self.labels.len()];
        while !ring.is_empty() {
            ring.iter().for_each(|&at| is_queued[at] = false);
            let accepted: Vec<_> =
                ring.drain(..).filter_map(|at| Some((at, self.claims(at).next()?))).collect();
            for &(at, (region, cycles)) in &accepted {
                self.labels[at] = region;
                self.phase[at] += TAU * cycles as f32;
            }
            for next in accepted.iter().flat_map(|&(at, _)| self.neighbours(at)) {
                if is_wanted(self, next) && !std::mem::replace(&mut is_queued[next], true) {
                    ring.push(next);
                }
            }
        }
    }

    fn shared_pixels(&self) -> Vec<Shared> {
        let mut shared = Vec::new();
        for at in self.pixels().filter(|&at| self.labels[at] < WRAPPED) {
            for (other, cycles) in self.claims(at) {
                shared.push(Shared { at, own: self.labels[at], other, cycles });
            }
        }
        shared
    }

    /// Decides which regions merge, from all `shared` pixels in any order. The planes are left unchanged.
    #[expect(clippy::missing_panics_doc, reason = "no border is empty")]
    pub fn merge(&mut self, shared: &[Shared]) -> Merged {
        let regions = &mut self.regions;
        let mut dropped = Vec::new();
        let mut borders = BTreeMap::<(u32, u32), Vec<(i32, usize)>>::new();
        for &Shared { at, own, other, cycles } in shared {
            let (pair, cycles) =
                if other < own { ((other, own), cycles) } else { ((own, other), -cycles) };
            borders.entry(pair).or_default().push((cycles, at));
        }
        let mut borders = Vec::from_iter(borders);
        borders.sort_by_key(|(_, shared)| std::cmp::Reverse(shared.len()));
        for ((from, to), shared) in &mut borders {
            shared.sort_unstable();
            let mode = shared.chunk_by(|one, other| one.0 == other.0).max_by_key(|same| same.len());
            let mode = mode.expect("a border has pixels");
            if shared.len() >= LEAST_SHARED
                && mode.len() as f32 >= LEAST_AGREEMENT * shared.len() as f32
            {
                regions.join(Vote { from: *from, to: *to, cycles: mode[0].0, weight: 0.0 });
            }
        }
        for ((from, to), shared) in borders {
            for (cycles, at) in shared {
                let left = regions.lift(Vote { from, to, cycles, weight: 0.0 });
                if left.from != left.to || left.cycles != 0 {
                    dropped.push(at);
                }
            }
        }
        Merged { dropped, roots: roots(regions) }
    }

    fn apply_cycle_offsets(&mut self, roots: &[(u32, i32)]) {
        let pixels = self.labels.iter_mut().zip(&mut self.phase);
        for (label, phase) in pixels.filter(|(label, _)| **label < WRAPPED) {
            let (root, offset) = roots[*label as usize];
            (*label, *phase) = (root, *phase + TAU * offset as f32);
        }
    }

    /// Extends the regions over the pixels that have none, breadth first from `queue`.
    fn flood(&mut self, mut queue: VecDeque<usize>) {
        while let Some(at) = queue.pop_front() {
            let region = self.labels[at];
            for next in self.neighbours(at) {
                if matches!(self.labels[next], WRAPPED | DROPPED) {
                    let known = self.neighbours(next).filter(|&known| self.labels[known] == region);
                    let (sum, count) = known.fold((0.0, 0.0), |(sum, count), known| {
                        (sum + self.phase[known], count + 1.0)
                    });
                    self.phase[next] +=
                        TAU * nearest((sum / count - self.phase[next]) / TAU) as f32;
                    self.labels[next] = region;
                    queue.push_back(next);
                }
            }
        }
    }

    /// Unwraps the pixels left after the last threshold, and returns the result. `input` is the one given to
    /// [`new`](Self::new).
    pub fn finish(mut self, input: ArrayView2<IfgSample>) -> Unwrapped {
        let mut sizes = vec![0; self.seeds.len()];
        for &label in self.labels.iter().filter(|&&label| label < WRAPPED) {
            sizes[label as usize] += 1;
        }
        let numbers = component_numbers(&sizes, min_component_size(self.size));
        let component = |label: u32| numbers.get(label as usize).copied().unwrap_or(0);
        let components = Array2::from_shape_fn(input.dim(), |(row, col)| {
            component(self.labels[self.index(row, col)])
        });

        let is_open = |growth: &Self, at: usize| matches!(growth.labels[at], WRAPPED | DROPPED);
        let border = self.pixels().filter(|&at| {
            self.labels[at] < WRAPPED && self.neighbours(at).any(|next| is_open(&self, next))
        });
        self.flood(border.collect());
        // Islands that had no seed never meet another region, so any number serves them.
        for at in self.pixels() {
            if is_open(&self, at) {
                self.labels[at] = 0;
                self.flood([at].into());
            }
        }
        let mut votes = Vec::new();
        for at in self.pixels().filter(|&at| self.labels[at] < WRAPPED) {
            let higher = self.labels[at] + 1..WRAPPED;
            for next in self.neighbours(at).filter(|&next| higher.contains(&self.labels[next])) {
                let cycles = nearest((self.phase[at] - self.phase[next]) / TAU);
                let weight = (self.coherence[at] * self.coherence[next]).max(f32::EPSILON);
                votes.push(Vote { from: self.labels[at], to: self.labels[next], cycles, weight });
            }
        }
        let mut regions = Regions::new(sizes);
        regions.merge(&mut votes, Rounds::TO_THE_END);
        self.apply_cycle_offsets(&roots(&mut regions));

        let phase = Array2::from_shape_fn(input.dim(), |(row, col)| {
            let (value, at) = (input[(row, col)].value, self.index(row, col));
            let wrapped =
                if self.labels[at] == NO_DATA { f32::NAN } else { angle(value.re, value.im) };
            add_cycles(wrapped, nearest((self.phase[at] - wrapped) / TAU))
        });
        Unwrapped { phase, components }
    }
}

fn roots(regions: &mut Regions) -> Vec<(u32, i32)> {
    (0..regions.len() as u32).map(|region| regions.find(region)).collect()
}
