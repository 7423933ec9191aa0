use swathflow_kernels::series::{
    Network, ReferenceChoice, ReferencePoint, ReferenceSearch, choose_reference,
};
use swathflow_tiles::collect_records;
use swathflow_tiles::prelude::*;

use super::input::PairStack;
use super::model::{GivenReference, TimeSeriesModel};

/// The windows in which the program seeks the reference. They follow no split, so neither does its choice.
pub const REFERENCE_WINDOW: Shape = Shape::square(128);

const ADVICE: &str = "choose another, or leave the choice to swathflow";

/// The search for a reference pixel.
pub trait ChooseReference<'scope, T: ImageTime> {
    /// Picks a pixel that is good in the most pairs and lies on flat ground, with `most` candidates from
    /// each window. Gives nothing if no pixel is good in half of the pairs.
    ///
    /// Each window is searched where it is. Worker 0 chooses once all have been.
    ///
    /// ```
    /// use swathflow_insar::prelude::*;
    ///
    /// // Only one pixel has data.
    /// let stack = StackMetadata::new(Shape::square(8), [0, 12, 24], 0.056);
    /// let model = TimeSeriesModel::new(stack, vec![(0, 1), (1, 2)], InvertMethod::default(), &SeriesOptions::default())?;
    /// let phase = |(_, row, col)| if (row, col) == (2, 5) { 1.0 } else { f32::NAN };
    /// let phases = Tile::whole(ndarray::Array3::from_shape_fn((2, 8, 8), phase));
    /// let chosen = run_locally(1, move |scope, status| {
    ///     [PairStack::from(phases.clone())].to_stream(scope).choose_reference(&model, 4, status)
    /// })?;
    /// assert_eq!(chosen[0].pixel, (2, 5));
    /// # Ok::<(), Error>(())
    /// ```
    fn choose_reference(
        self,
        model: &TimeSeriesModel,
        most: usize,
        status: &Status,
    ) -> StreamVec<'scope, T, ReferenceChoice>;
}

impl<'scope, T: ImageTime> ChooseReference<'scope, T> for StreamVec<'scope, T, PairStack> {
    fn choose_reference(
        self,
        model: &TimeSeriesModel,
        most: usize,
        status: &Status,
    ) -> StreamVec<'scope, T, ReferenceChoice> {
        let (years, least) = (&model.stack.years, model.least_coherence);
        let spans =
            model.pairs().iter().map(|&(first, second)| (years[second] - years[first]) as f32);
        let spans = Vec::from_iter(spans);
        let candidates = self.work("Survey", status, move |stack| {
            let mut search = ReferenceSearch::new(stack.rect, spans.clone());
            let mut has_components = false;
            for (index, pair) in stack.pairs.enumerate() {
                let pair = pair?;
                has_components |= index == 0 && pair.components.is_some();
                let components = pair.components.as_ref().map(|all| all.view());
                search.add(
                    index,
                    pair.phase.view(),
                    components,
                    pair.coherence.as_ref().map(|all| all.view()),
                );
            }
            let found =
                search.finish(stack.temporal_coherence.as_ref().map(|all| all.view()), least, most);
            Ok((stack.rect, has_components, found))
        });
        collect_records(candidates, status).flat_map(|mut windows| {
            windows.sort_by_key(|(rect, ..)| *rect);
            let has_components = windows[0].1;
            let found = windows.into_iter().map(|(.., found)| found);
            choose_reference(found.collect(), has_components)
        })
    }
}

impl TimeSeriesModel {
    /// Reads the reference that the user gave, if there is one.
    ///
    /// Its phase is the mean over those of its pixels that are good in the most pairs, and in the same
    /// components as the nearest such.
    ///
    /// # Errors
    ///
    /// Fails if none of its pixels is good in enough pairs, or if `stacks` cannot be read.
    pub fn given_reference(&self, stacks: &Source<PairStack>) -> Result<Option<ReferencePoint>> {
        let Some(GivenReference { pixels, name }) = &self.reference else { return Ok(None) };
        let Some(rect) = Rect::around(pixels.iter().copied()) else { bail!("{name} has no pixel") };
        let own = |&(row, col): &(usize, usize)| (row - rect.top, col - rect.left);
        let stack = stacks.read(rect)?;
        let is_coherent = |pixel: &&(usize, usize)| {
            stack
                .temporal_coherence
                .as_ref()
                .is_none_or(|all| all[own(pixel)] >= self.least_coherence)
        };
        let coherent = pixels.iter().filter(is_coherent);
        let mut missing = Vec::from_iter(coherent.map(|&pixel| (pixel, Vec::new())));
        for (index, pair) in stack.pairs.enumerate() {
            let pair = pair?;
            let lacking = missing.iter_mut().filter(|(pixel, _)| !pair.is_trusted(own(pixel)));
            lacking.for_each(|(_, pairs)| pairs.push(index));
        }
        let can_spare = |pairs: &&Vec<usize>| match stack.roles {
            // Each pixel's bad dates have been taken out, so the reference may lack many pairs.
            Some(_) => pairs.len() <= self.pairs().len() * 7 / 8,
            None => {
                2 * pairs.len() <= self.pairs().len()
                    && count_groups(&self.inversion.network, |pair| !pairs.contains(&pair)) <= 1
            }
        };
        let fewest = missing.iter().map(|(_, pairs)| pairs).min_by_key(|pairs| pairs.len());
        let left_out = fewest.filter(can_spare).cloned().unwrap_or_default();
        missing.retain(|(_, pairs)| pairs.iter().all(|pair| left_out.contains(pair)));
        let mut good = Vec::from_iter(missing.into_iter().map(|(pixel, _)| pixel));
        let nearest = *good.first().unwrap_or(&pixels[0]);
        let mut reference = self.reference_at(stacks, nearest, &left_out, name)?;
        if good.len() > 1 {
            let used = || {
                let pairs = stacks.read(rect)?.pairs.enumerate();
                Ok::<_, Error>(pairs.filter(|(index, _)| !left_out.contains(index)))
            };
            for (index, pair) in used()? {
                let pair = pair?;
                good.retain(|pixel| pair.component(own(pixel)) == reference.components[index]);
            }
            for (index, pair) in used()? {
                let phase = pair?.phase;
                let sum: f64 = good.iter().map(|pixel| f64::from(phase[own(pixel)])).sum();
                reference.phases[index] = (sum / good.len() as f64) as f32;
            }
        }
        Ok(Some(reference))
    }

    /// Reads the reference at `pixel`, which messages call `name`. No pixel will use the pairs `left_out`.
    ///
    /// # Errors
    ///
    /// Fails unless the pixel is coherent and is trusted in every other pair, or if `stacks` cannot be read.
    pub fn reference_at(
        &self,
        stacks: &Source<PairStack>,
        pixel: (usize, usize),
        left_out: &[usize],
        name: &str,
    ) -> Result<ReferencePoint> {
        let stack = stacks.read(Rect::pixel(pixel.0, pixel.1))?;
        let (phases, components, bridges) = Default::default();
        let mut reference = ReferencePoint { pixel, phases, components, bridges };
        for (index, pair) in stack.pairs.enumerate() {
            let (pair, is_used) = (pair?, !left_out.contains(&index));
            if is_used && !pair.is_trusted((0, 0)) {
                let fault = match (pair.phase[(0, 0)].is_nan(), stack.hidden) {
                    _ if stack.heights.is_some_and(|all| all[(0, 0)].is_nan()) => {
                        "has no height, and so no data"
                    }
                    (true, Some(hidden)) if hidden[(0, 0)] => {
                        "is on water, in layover or in shadow by the geometry, and so has no data"
                    }
                    (true, _) => "has no data",
                    (false, _) => "was not trusted by unwrapping",
                };
                bail!(
                    "{name} {fault} in the pair {}; {ADVICE}",
                    self.pair_name(self.pairs()[index])
                );
            }
            reference.phases.push(if is_used { pair.phase[(0, 0)] } else { f32::NAN });
            reference.components.push(pair.component((0, 0)));
        }
        match stack.temporal_coherence.map(|all| all[(0, 0)]) {
            Some(low) if low < self.least_coherence => bail!(
                "{name} has a temporal coherence of {low:.2}, under `min_temporal_coherence`; {ADVICE}"
            ),
            _ => Ok(reference),
        }
    }

    /// Returns a warning that names the pairs which `reference` leaves out, and the dates that have no other.
    pub fn left_out_warning(&self, reference: &ReferencePoint) -> Option<String> {
        let is_out = |pair: &usize| reference.phases[*pair].is_nan();
        let (out, kept): (Vec<_>, Vec<_>) = (0..self.pairs().len()).partition(is_out);
        let out = Vec::from_iter(out.into_iter().filter(|&pair| !self.is_gap_pair(pair)));
        let has_pair =
            |date| kept.iter().any(|&pair| <[_; 2]>::from(self.pairs()[pair]).contains(&date));
        let lost = self.stack.names.iter().enumerate().filter(|(date, _)| !has_pair(*date));
        let advice = match Vec::from_iter(lost.map(|(_, name)| name.as_str())).join(",") {
            none if none.is_empty() => none,
            lost => format!("; dates without any other are lost, so consider `exclude` {lost}"),
        };
        let (count, first) = (out.len(), self.pair_name(self.pairs()[*out.first()?]));
        Some(format!(
            "{count} pair(s), such as {first}, are empty or not trusted at the reference, and are left out{advice}"
        ))
    }
}

/// Counts the groups of dates that the pairs with `is_kept` places connect. A date in no such pair is no group.
pub(super) fn count_groups(network: &Network, is_kept: impl Fn(usize) -> bool) -> usize {
    let kept = network.pairs().iter().enumerate().filter(|(place, _)| is_kept(*place));
    let network = Network::new(network.years().to_vec(), kept.map(|(_, pair)| *pair).collect());
    network.groups().iter().filter(|dates| dates.len() > 1).count()
}
