//! Chooses a reference pixel on stable ground.
//!
//! Interferograms show only relative motion, and most of a scene may be moving. But ground that deforms has a velocity
//! that varies from place to place, while stable ground has the same one near and far. So the reference is taken where
//! the velocity is flat at every scale, whatever its sign, and is shared by ground far apart.

use std::collections::BTreeMap;

use super::reference_search::{Candidate, ReferenceCandidates, SAMPLE_CELL};

/// The most candidates whose velocities are compared. The cost grows with the square of their number.
const MOST_COMPARED: usize = 4096;

/// The reference pixel that [`choose_reference`] found.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct ReferenceChoice {
    /// The row and column in the image.
    pub pixel: (usize, usize),
    /// The indices of the pairs in which this pixel, or nearly every pixel, is not trusted.
    pub missing_pairs: Vec<usize>,
    /// True if the pixel misses only pairs that nearly every pixel misses, so that no other can do better.
    pub is_complete: bool,
}

/// Lists the pairs of noise, in which unwrapping trusts only a few patches that happen to look smooth.
fn pairs_of_noise(sizes: &[BTreeMap<u32, u64>]) -> Vec<usize> {
    let counts = Vec::from_iter(sizes.iter().map(|sizes| sizes.values().sum::<u64>()));
    let mut sorted = counts.clone();
    sorted.sort_unstable();
    (0..counts.len()).filter(|&pair| 5 * counts[pair] < sorted[sorted.len() / 2]).collect()
}

/// Chooses the reference pixel among the candidates of `windows` of the same pairs, or returns `None` if they have
/// none.
///
/// The choice is connected to the most pixels, and misses the fewest pairs. Among those candidates it is coherent,
/// where the velocity is flat, and at the commonest velocity of such ground. `has_components` tells whether the
/// searches were given components, in which case pairs of pure noise are left out.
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
    let fewest =
        candidates.iter().map(|candidate| candidate.history.missing_pairs().count()).min()?;
    candidates.retain(|candidate| candidate.history.missing_pairs().count() == fewest);
    let chosen = most_stable(candidates, &spans);
    Some(ReferenceChoice {
        pixel: chosen.pixel,
        missing_pairs: chosen.history.missing_pairs().collect(),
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
    let parts = rated.windows(rated.len() / 3 + 1);
    let densest = parts.min_by(|one, other| spread(one).total_cmp(&spread(other)));
    let typical = densest.map_or(0.0, |part| part[part.len() / 2].0);

    rated.sort_by(|one, other| other.1.quality.total_cmp(&one.1.quality));
    rated.truncate(rated.len().div_ceil(2));
    let doubt = |(rate, own): &(f32, Candidate)| {
        (rate - typical).abs() + own.unevenness + 3.0 * own.scatter
    };
    let best = rated.into_iter().min_by(|one, other| doubt(one).total_cmp(&doubt(other)));
    best.map_or(flattest, |best| best.1)
}
