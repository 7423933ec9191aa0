//! Estimates the offsets of a secondary image from the reference.

use serde::{Deserialize, Serialize};
use swathflow_geometry::Rect;

use super::centroid_choice::best_centroid;
use super::coarse::{self, Candidate};
use super::coherent::{Matcher, Purpose};
use super::fit::{Fitted, fit};
use super::patches::{self, Patch};
use super::{DopplerCentroid, Offsets, Warp, amplitude, sinc, spectrum};
use crate::fourier::Fourier;
use crate::{InstructionSet, Slc};

/// The most memory that [`find_offsets`] takes, in bytes.
pub const WORKSPACE_BYTES: usize = 40 << 20;

/// Patches that scatter more than this about their fit, in pixels, do not describe one image.
const MAX_RESIDUAL: f64 = 0.5;
/// Amplitudes match by chance more easily than phases, so alone they must do better.
const MAX_AMPLITUDE_RESIDUAL: f64 = 0.2;
const MIN_AMPLITUDE_PATCHES: usize = 8;
/// A match with more than this share of overlap is not a false one in a periodic scene.
const REPEATED: f32 = 0.55;
const MAX_ROUNDS: usize = 6;

/// The offsets of a secondary image from the reference, and the quality of their fit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alignment {
    /// The parameters that resample the secondary onto the reference's grid.
    pub warp: Warp,
    /// The number of patches with data in both images.
    pub patches: usize,
    /// The number of patches that matched and agree with the fit.
    pub patches_used: usize,
    /// The used patches' root mean square distance from the fit, in pixels.
    pub residual: f64,
    /// The used patches' mean coherence or, unless `coherent`, the mean correlation of their amplitudes.
    pub correlation: f64,
    /// True if the phases matched, and not only the amplitudes.
    pub coherent: bool,
}

/// Estimates the offsets of the secondary from the pixels `area` of the reference, or returns `None` if they do not
/// match.
///
/// `images` is `[reference, secondary]`, which may differ in size. The result has the same bits on every instruction
/// set.
///
/// # Errors
///
/// Returns the first error from reading either image.
pub fn find_offsets<E>(
    simd: InstructionSet,
    images: &mut [Slc<E>; 2],
    area: Rect,
) -> Result<Option<Alignment>, E> {
    let mut fourier = Fourier::new();
    for edge in coarse::window_edges(area, images[1].size()) {
        let mut best: Option<(Candidate, Alignment)> = None;
        for candidate in coarse::search(images, area, edge, &mut fourier)? {
            // An image that repeats matches in several places, and the one with most overlap is meant.
            if best.as_ref().is_none_or(|(best, _)| best.overlap < candidate.overlap.min(REPEATED))
                && let Some(found) = align(simd, images, area, candidate.shift, &mut fourier)?
            {
                best = Some((candidate, found));
            }
        }
        if let Some((_, found)) = best {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// Returns the alignment near the coarse offset `shift`, if the patches confirm it.
fn align<E>(
    simd: InstructionSet,
    images: &mut [Slc<E>; 2],
    area: Rect,
    shift: [f64; 2],
    fourier: &mut Fourier,
) -> Result<Option<Alignment>, E> {
    let mut offsets = Offsets::constant(area, shift);
    let (mut patches, mut by_amplitude) = (Vec::new(), None);
    // Where the offsets drift out of the patches' windows, these are read again around the fit.
    for _ in 0..MAX_ROUNDS {
        patches.clear();
        patches = patches::read(images, area, &offsets)?;
        let found = patches.iter().filter_map(|patch| amplitude::measure(patch, fourier));
        by_amplitude = fit(&Vec::from_iter(found), area).filter(|fitted| fitted.residual < 1.0);
        let Some(fitted) = &by_amplitude else { break };
        offsets = fitted.offsets;
        if patches.iter().all(|patch| patch.suits(&offsets)) {
            break;
        }
    }
    let measured = DopplerCentroid::measure(&patches);
    let mut matcher = Matcher::new(simd, &patches, &measured, fourier);
    let (mut centre, mut by_phase, mut start) = (measured.clone(), None, offsets);
    // Doppler centroids compare fairly only at offsets that are nearly right.
    for _ in 0..3 {
        centre = best_centroid(&mut matcher, &patches, area, start, measured.clone());
        by_phase = refine(&mut matcher, &patches, area, start, &centre);
        match &by_phase {
            Some(fitted) if change(&patches, start, fitted.offsets) > 0.3 => start = fitted.offsets,
            _ => break,
        }
    }
    let coherent = by_phase.is_some();
    let by_amplitude = by_amplitude.filter(|fitted| {
        fitted.used >= MIN_AMPLITUDE_PATCHES && fitted.residual <= MAX_AMPLITUDE_RESIDUAL
    });
    Ok(by_phase.or(by_amplitude).map(|Fitted { offsets, used, residual, correlation }| {
        let taps = spectrum::powers(&patches, &centre, fourier).map(|power| sinc::taps_for(&power));
        let warp = Warp { offsets, centre, taps };
        let patches = patches.len();
        Alignment { warp, patches, patches_used: used, residual, correlation, coherent }
    }))
}

/// Measures the patches around `offsets` and fits them, until the fit converges.
fn refine(
    matcher: &mut Matcher,
    patches: &[Patch],
    area: Rect,
    mut offsets: Offsets,
    centre: &DopplerCentroid,
) -> Option<Fitted> {
    let mut last = None;
    for _ in 0..MAX_ROUNDS {
        let peaks =
            patches.iter().filter_map(|patch| matcher.peak(patch, &offsets, centre, Purpose::Fit));
        let found = peaks.map(|peak| peak.measurement);
        let fitted = fit(&Vec::from_iter(found), area)?;
        let settled = change(patches, offsets, fitted.offsets) < 0.05;
        (offsets, last) = (fitted.offsets, Some(fitted));
        if settled {
            break;
        }
    }
    last.filter(|fitted| fitted.used >= patches.len().min(3) && fitted.residual <= MAX_RESIDUAL)
}

/// Returns the largest difference between two fits at any patch, in pixels.
fn change(patches: &[Patch], before: Offsets, after: Offsets) -> f64 {
    let at = |patch: &Patch| {
        let [before, after] = [before, after].map(|offsets| offsets.at(patch.place()));
        (before[0] - after[0]).hypot(before[1] - after[1])
    };
    patches.iter().map(at).fold(0.0, f64::max)
}
