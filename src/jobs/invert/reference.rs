//! Chooses the reference pixel: valid in every pair if any pixel is, tied to most ground, of good quality, and moving
//! as typical ground does.

use std::collections::BTreeMap;

use ndarray::{Array2, Array3, Axis, Zip, s};
use serde::{Deserialize, Serialize};
use swathflow_tiles::{Grid, Rect, Result, Shape, TileId};

use super::Model;
use super::ties::Reader;

/// The windows that are searched. They follow no split, so neither does the choice.
pub const WINDOW: Shape = Shape::square(128);
/// Each cell of a window has one candidate.
const CELL: usize = 16;
/// The windows along each axis in the first search.
const SAMPLED: usize = 5;

/// A lattice of the windows of `grid`.
pub fn sample(grid: &Grid) -> Vec<TileId> {
    let spread = |count: usize| {
        (0..count.min(SAMPLED)).map(move |at| (2 * at + 1) * count / (2 * count.min(SAMPLED)))
    };
    let Shape { rows, cols } = grid.shape();
    spread(rows).flat_map(|row| spread(cols).map(move |col| row * cols + col)).collect()
}

#[derive(Clone, Serialize, Deserialize)]
struct Candidate {
    pixel: (usize, usize),
    quality: f32,
    /// Roughly its velocity.
    rate: f32,
    /// How much that bends or steps nearby, where a window would blur it.
    bend: f32,
    /// Whether it is exactly 0 in every pair.
    is_blank: bool,
    components: Vec<u32>,
}

/// What one window has.
#[derive(Serialize, Deserialize)]
pub struct Found {
    candidates: Vec<Candidate>,
    /// For each pair, the pixels of each component.
    sizes: Vec<BTreeMap<u32, u64>>,
}

/// Finds up to `most` candidates in `rect`.
pub fn search(reader: &mut Reader, model: &Model, rect: Rect, most: usize) -> Result<Found> {
    let (dim, years) = ((rect.shape().rows, rect.shape().cols), model.inversion.network.years());
    let [mut rate, mut size, mut lacking, mut roughness, mut coherence] =
        [(); 5].map(|()| Array2::<f32>::zeros(dim));
    let (mut components, mut sizes) =
        (Array3::ones((model.pairs().len(), dim.0, dim.1)), Vec::new());
    reader.read(rect, |pair, window| {
        let (mut labels, (first, second)) =
            (components.index_axis_mut(Axis(0), pair), model.pairs()[pair]);
        window.components.inspect(|own| labels.assign(&own.plane_view(0)));
        labels.zip_mut_with(&window.phase, |label, phase| *label *= u32::from(!phase.is_nan()));
        let phase = Zip::from(&window.phase)
            .and(&labels)
            .map_collect(|&phase, &label| if label == 0 { f32::NAN } else { phase });
        let span = (years[second] - years[first]) as f32;
        Zip::from(&phase).and(&mut rate).and(&mut size).and(&mut lacking).for_each(
            |&phase, rate, size, lacking| {
                let known = if phase.is_nan() { 0.0 } else { phase };
                (*rate, *size, *lacking) = (
                    *rate + known * span,
                    *size + known.abs(),
                    *lacking + f32::from(phase.is_nan()),
                );
            },
        );
        coherence += &window.coherence.unwrap_or_else(|| Array2::ones(dim));
        for (near, far) in [(s![1.., ..], s![..-1, ..]), (s![.., 1..], s![.., ..-1])] {
            let steps = Zip::from(phase.slice(near))
                .and(phase.slice(far))
                .map_collect(|one, other| (one - other).powi(2).min(4.0));
            [near, far]
                .into_iter()
                .for_each(|side| roughness.slice_mut(side).scaled_add(1.0, &steps));
        }
        let mut counts = BTreeMap::new();
        for same in labels.as_slice().expect("it is contiguous").chunk_by(|one, other| one == other)
        {
            *counts.entry(same[0]).or_default() += same.len() as u64;
        }
        sizes.push(counts);
    })?;
    let (linked, pairs) =
        (reader.quality(rect)?.unwrap_or_else(|| Array2::ones(dim)), model.pairs().len() as f32);
    rate.zip_mut_with(&lacking, |rate, &lacking| {
        *rate = if 2.0 * lacking > pairs { f32::NAN } else { *rate }
    });
    let quality = |at: (usize, usize)| {
        // A pixel on the window's edge lacks neighbours to be compared with.
        let is_inner = (1..dim.0 - 1).contains(&at.0) && (1..dim.1 - 1).contains(&at.1);
        linked[at] * coherence[at] / (pairs + roughness[at]) * if is_inner { 1.0 } else { 0.1 }
    };
    let best_in = |(row, col): (usize, usize)| {
        let cell = Rect::at(row * CELL, col * CELL, Shape::square(CELL)).clip(rect.shape());
        let fit = cell
            .positions()
            .filter(|&at| rate[at].is_finite() && linked[at] >= model.least_coherence);
        let better = |&one: &(usize, usize), &other: &(usize, usize)| {
            lacking[other].total_cmp(&lacking[one]).then(quality(one).total_cmp(&quality(other)))
        };
        fit.max_by(better).map(|at| Candidate {
            pixel: (rect.top + at.0, rect.left + at.1),
            quality: quality(at),
            is_blank: size[at] == 0.0,
            rate: rate[at],
            bend: bend_in(&rate, cell),
            components: components.slice(s![.., at.0, at.1]).to_vec(),
        })
    };
    let mut candidates =
        Vec::from_iter(Rect::whole(rect.shape()).cells(CELL).positions().filter_map(best_in));
    let lacks = |candidate: &Candidate| {
        lacking[(candidate.pixel.0 - rect.top, candidate.pixel.1 - rect.left)]
    };
    candidates.sort_by(|one, other| {
        lacks(one).total_cmp(&lacks(other)).then(other.quality.total_cmp(&one.quality))
    });
    candidates.truncate(most);
    Ok(Found { candidates, sizes })
}

/// The mean second difference of `rate` in `cell`, or a huge one if under half of it has one.
fn bend_in(rate: &Array2<f32>, cell: Rect) -> f32 {
    const LAG: usize = CELL / 2;
    let bend = |(row, col): (usize, usize), (down, across): (usize, usize)| {
        let before = rate.get((row.checked_sub(down)?, col.checked_sub(across)?))?;
        Some((before + rate.get((row + down, col + across))? - 2.0 * rate[(row, col)]).abs())
            .filter(|bend| bend.is_finite())
    };
    let bends = Vec::from_iter(
        cell.positions().flat_map(|at| [bend(at, (LAG, 0)), bend(at, (0, LAG))]).flatten(),
    );
    if bends.len() < cell.area() {
        f32::MAX.sqrt()
    } else {
        bends.iter().sum::<f32>() / bends.len() as f32
    }
}

pub struct Choice {
    pub pixel: (usize, usize),
    /// The pairs that it is not trusted in, or that hardly any pixel is.
    pub lacking: Vec<usize>,
    /// Whether it lacks only pairs of the second kind, so that no other pixel can do better.
    pub is_complete: bool,
}

/// In a pair of noise, unwrapping trusts a few patches that happen to look smooth.
fn pairs_of_noise(found: &[Found]) -> Vec<usize> {
    let trusted = |pair: usize| {
        found
            .iter()
            .flat_map(|found| found.sizes[pair].range(1..))
            .map(|(_, count)| count)
            .sum::<u64>()
    };
    let counts = Vec::from_iter((0..found[0].sizes.len()).map(trusted));
    let mut sorted = counts.clone();
    sorted.sort_unstable();
    (0..counts.len()).filter(|&pair| 5 * counts[pair] < sorted[sorted.len() / 2]).collect()
}

pub fn choose(found: Vec<Found>, has_components: bool) -> Option<Choice> {
    let noise = if has_components { pairs_of_noise(&found) } else { Vec::new() };
    let mut sizes = BTreeMap::<_, u64>::new();
    for (pair, counts) in found.iter().flat_map(|found| found.sizes.iter().enumerate()) {
        counts
            .iter()
            .for_each(|(&component, count)| *sizes.entry((pair, component)).or_default() += count);
    }
    let reach = |candidate: &Candidate| {
        candidate
            .components
            .iter()
            .copied()
            .enumerate()
            .filter(|key| key.1 > 0)
            .map(|key| sizes[&key])
            .sum::<u64>()
    };
    let mut candidates = Vec::from_iter(found.into_iter().flat_map(|found| found.candidates));
    candidates
        .iter_mut()
        .for_each(|candidate| noise.iter().for_each(|&pair| candidate.components[pair] = 0));
    // A fill value that no tag marks is as smooth and steady as ground can be.
    if candidates.iter().any(|candidate| !candidate.is_blank) {
        candidates.retain(|candidate| !candidate.is_blank);
    }
    let widest = candidates.iter().map(reach).max()?;
    candidates.retain(|candidate| reach(candidate) >= widest - widest / 200);
    let lacking =
        |candidate: &Candidate| candidate.components.iter().filter(|&&label| label == 0).count();
    let fewest = candidates.iter().map(lacking).min()?;
    candidates.retain(|candidate| lacking(candidate) == fewest);
    candidates.sort_by(|one, other| one.rate.total_cmp(&other.rate));
    // The middle of the densest third, which a wide bowl does not pull aside as it does the median.
    let spread = |third: &&[Candidate]| third[third.len() - 1].rate - third[0].rate;
    let densest = candidates
        .windows(candidates.len().div_ceil(3))
        .min_by(|one, other| spread(one).total_cmp(&spread(other)))?;
    let typical = densest[densest.len() / 2].rate;
    candidates.sort_by(|one, other| other.quality.total_cmp(&one.quality));
    candidates.truncate(candidates.len().div_ceil(4));
    let distance = |candidate: &Candidate| (candidate.rate - typical).abs() + 5.0 * candidate.bend;
    candidates.iter().min_by(|one, other| distance(one).total_cmp(&distance(other))).map(|chosen| {
        Choice {
            pixel: chosen.pixel,
            lacking: (0..chosen.components.len())
                .filter(|&pair| chosen.components[pair] == 0)
                .collect(),
            is_complete: fewest == noise.len(),
        }
    })
}
