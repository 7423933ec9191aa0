//! Chooses the Doppler centroid to interpolate around: the one that leaves the pair most coherent.
//!
//! That is usually where the power lies. But an image that was once interpolated around 0 must be so again, and a full
//! band shows its edge only by the coherence that is lost when it is cut elsewhere.

use swathflow_geometry::Rect;

use super::coherent::{Matcher, Peak, Purpose};
use super::fit::fit;
use super::patches::Patch;
use super::sinc::{MAX_TAPS, taps_for};
use super::spectrum::powers;
use super::{DopplerCentroid, Offsets};

/// The number of patches on which centroids are compared.
const TEST_PATCHES: usize = 12;
/// The smallest change of a centroid that is tried, in cycles per pixel.
const FINEST: f64 = 1.0 / 64.0;
/// The relative gain in coherence needed by a centroid that nothing else suggests.
const CLEAR_GAIN: f64 = 0.004;

/// The best centroid so far, and the patches that score others against it.
struct Search<'a, 'b> {
    matcher: &'a mut Matcher<'b>,
    patches: &'a [Patch],
    test_patches: Vec<&'a Patch>,
    area: Rect,
    offsets: Offsets,
    best: DopplerCentroid,
    score: f64,
}

/// Returns the centroid that leaves the patches most coherent, starting from the `measured` one.
pub(super) fn best_centroid(
    matcher: &mut Matcher,
    patches: &[Patch],
    area: Rect,
    offsets: Offsets,
    measured: DopplerCentroid,
) -> DopplerCentroid {
    // A stride that shares no factor with the grid's spreads the test patches over it.
    let spread = (0..patches.len()).map(|at| &patches[at * 37 % patches.len()]);
    // Half a cycle from the right centre, half a pixel's offset leaves no coherence at all.
    let centres = [&measured, &DopplerCentroid::default()];
    let coherent = spread.filter_map(|patch| {
        let peak = |centre| matcher.peak(patch, &offsets, centre, Purpose::Qualify);
        let distinct = 1 + usize::from(!measured.is_zero());
        Some((patch, centres.into_iter().take(distinct).find_map(peak)?))
    });
    let (test_patches, peaks): (Vec<_>, Vec<_>) = coherent.take(TEST_PATCHES).unzip();
    if test_patches.is_empty() {
        return measured;
    }
    let best = measured.clone();
    let mut search = Search { matcher, patches, test_patches, area, offsets, best, score: 0.0 };
    search.score = search.score_of(&measured);
    // A centre that sweeps, as in TOPS, or that has no gap opposite it, is no likelier than 0 to be the one that
    // the image was made with.
    let is_full = search.full_bands();
    let is_doubtful = [is_full[0] || measured.sweeps(), is_full[1]];
    let margins = is_doubtful.map(|is_doubtful| if is_doubtful { 0.0 } else { 2.0 * CLEAR_GAIN });
    search.consider(DopplerCentroid::default(), margins[0].max(margins[1]));
    for (axis, margin) in margins.into_iter().enumerate() {
        // One axis may have lost only by the other's fault.
        search.consider(search.best.with_axis_of(&measured, axis), CLEAR_GAIN / 4.0);
        search.consider(search.best.zeroed(axis), margin);
        // Fringes that were put on the image moved its band with them.
        let mut fringes = Vec::from_iter(peaks.iter().map(|peak| peak.fringe[axis]));
        let fringe = *fringes.select_nth_unstable_by(peaks.len() / 2, f64::total_cmp).1;
        if fringe.abs() > FINEST / 4.0 {
            let moved = search.best.zeroed(axis).moved(axis, -fringe);
            search.consider(moved, margin.max(CLEAR_GAIN / 4.0));
        }
    }
    let is_full = search.full_bands();
    for axis in (0..2).filter(|&axis| is_full[axis]) {
        let around = search.best.clone();
        for cycles in [0.25, -0.25, 0.5] {
            search.consider(around.moved(axis, cycles), 4.0 * CLEAR_GAIN);
        }
        let mut step = FINEST;
        while step >= FINEST {
            let mut steps = [step, -step].into_iter();
            let has_moved =
                steps.any(|step| search.consider(search.best.moved(axis, step), CLEAR_GAIN));
            step = if has_moved { (2.0 * step).min(0.25) } else { step / 2.0 };
        }
    }
    search.best
}

impl Search<'_, '_> {
    /// Keeps `centre` if it beats the best so far by the share `margin`, and tells whether it did.
    fn consider(&mut self, centre: DopplerCentroid, margin: f64) -> bool {
        if centre == self.best {
            return false;
        }
        let score = self.score_of(&centre);
        let wins = score > self.score * (1.0 + margin);
        if wins {
            (self.best, self.score) = (centre, score);
        }
        wins
    }

    /// Tells, for each axis, whether there is power right up to where the best centroid cuts the band.
    fn full_bands(&mut self) -> [bool; 2] {
        powers(self.patches, &self.best, self.matcher.fourier)
            .map(|power| taps_for(&power) == MAX_TAPS)
    }

    fn score_of(&mut self, centre: &DopplerCentroid) -> f64 {
        let peak =
            |patch: &&Patch| self.matcher.peak(patch, &self.offsets, centre, Purpose::Compare);
        score(&Vec::from_iter(self.test_patches.iter().filter_map(peak)), self.area)
    }
}

/// Returns the sum of the coherences that one fit would leave. Around a wrong centroid a patch can still peak high, but
/// at an offset of its own.
fn score(peaks: &[Peak], area: Rect) -> f64 {
    let found = Vec::from_iter(peaks.iter().map(|peak| peak.measurement));
    let Some(fitted) = fit(&found, area) else { return 0.0 };
    let kept = found.iter().map(|found| {
        let [down, across] = fitted.offsets.at(found.place);
        let miss = (down - found.offset[0]).powi(2) + (across - found.offset[1]).powi(2);
        found.correlation / (1.0 + 1.5 * miss)
    });
    kept.sum()
}
