use std::collections::BTreeMap;
use std::f64::consts::PI;

use swathflow_kernels::groups::GapPairs;
use swathflow_kernels::series::{
    AtmosphereFilter, Coverage, CycleSlipTest, DAYS_IN_YEAR, EventSurvey, Findings, HeightFilter,
    Inversion, MotionLayout, Network, SeriesFilters, SmoothingBias,
};
use swathflow_tiles::prelude::*;
use swathflow_tiles::text::{check_wavelength, is_odd_window};

use super::NamedTerms;
use crate::layers;
use crate::options::{InvertMethod, SeriesOptions};

/// Linking gives noise less temporal coherence than this, unless there are few dates.
const LEAST_LINKED_COHERENCE: f64 = 0.5;

/// All that is known of a stack beside its pixels.
#[derive(Clone, Debug)]
pub struct StackMetadata {
    /// The size of each image, in pixels.
    pub size: Shape,
    /// The day of each date, rising, counted from 1 January 1970. Any origin serves where no term needs the calendar.
    pub days: Vec<i64>,
    /// The time of each date since the first, in years of 365.25 days.
    pub years: Vec<f64>,
    /// The part of the first date's day, in UTC, that had passed when it was taken, or 0 if that is not known.
    pub first_time_of_day: f64,
    /// The name of each date in messages.
    pub names: Vec<String>,
    /// The radar's wavelength in metres. Without one, motion is in radians, positive away from the sensor.
    pub wavelength: Option<f64>,
    /// The perpendicular baseline of each date in metres, from any one orbit.
    pub baselines: Option<Vec<f64>>,
    /// The slant range in metres times the sine of the incidence, in the middle of the scene.
    pub range_times_sine: Option<f64>,
}

impl StackMetadata {
    /// Describes images of `size` that a radar of `wavelength` metres took on `days`, which rise.
    pub fn new(size: Shape, days: impl IntoIterator<Item = i64>, wavelength: f64) -> Self {
        let days = Vec::from_iter(days);
        let seconds = |day: &i64| (86_400 * (day - days[0])) as f64;
        Self {
            size,
            years: days.iter().map(|day| seconds(day) / (DAYS_IN_YEAR * 86_400.0)).collect(),
            names: days.iter().map(|day| format!("day {day}")).collect(),
            days,
            first_time_of_day: 0.0,
            wavelength: Some(wavelength),
            baselines: None,
            range_times_sine: None,
        }
    }
}

/// A reference that the user chose.
#[derive(Clone, Debug)]
pub struct GivenReference {
    /// The (row, column) of each pixel that may be part of its mean, the nearest first.
    pub pixels: Vec<(usize, usize)>,
    /// The reference's name in messages.
    pub name: String,
}

/// All that an inversion estimates and corrects. None of it depends on the pairs' pixels.
#[derive(Clone, Debug)]
pub struct TimeSeriesModel {
    /// The dates, and the size of the pairs.
    pub stack: StackMetadata,
    /// The parameters that it was made from.
    pub options: SeriesOptions,
    /// The network of pairs, and its solver.
    pub inversion: Inversion,
    /// The terms that are fitted to each series.
    pub terms: NamedTerms,
    /// The filters that follow the inversion.
    pub filters: SeriesFilters,
    /// The temporal coherence under which a pixel gets no motion.
    pub least_coherence: f32,
    /// The reference, unless it is to be found.
    pub reference: Option<GivenReference>,
    /// Whether the delay that follows height is [estimated and removed](Self::with_stratification).
    pub is_stratified: bool,
}

impl TimeSeriesModel {
    /// Creates the model for `pairs` of dates, each with the earlier first.
    ///
    /// # Errors
    ///
    /// Fails if the pairs do not make one network, if a parameter is out of its range, or if the dates
    /// do not resolve a term or the DEM error.
    pub fn new(
        stack: StackMetadata,
        pairs: Vec<(usize, usize)>,
        method: InvertMethod,
        options: &SeriesOptions,
    ) -> Result<Self> {
        if let Some(pair) =
            pairs.iter().find(|pair| pair.0 >= pair.1 || pair.1 >= stack.years.len())
        {
            bail!("{pair:?} is not an earlier and a later date of {}", stack.years.len());
        }
        if !stack.years.is_sorted() {
            bail!("the dates are not in order of time");
        }
        stack.wavelength.map(check_wavelength).transpose().map_err(Error::failed)?;
        if !is_odd_window(options.atmosphere_window) || options.atmosphere_days <= 0.0 {
            let rule =
                "`atmosphere_window` has odd edges of up to 255, and `atmosphere_days` is above 0";
            return Err(Error::usage(rule));
        }
        let network = Network::new(stack.years.clone(), pairs);
        check_connected(&network, &stack.names)?;
        let height_factors = match (options.dem_error, &stack.baselines, stack.range_times_sine) {
            (false, ..) => None,
            (_, Some(baselines), Some(divisor)) if baselines.len() == stack.years.len() => {
                Some(baselines.iter().map(|baseline| baseline / divisor).collect())
            }
            _ => bail!("`dem_error` needs each date's baseline, the slant range and the incidence"),
        };
        let terms = NamedTerms::new(&options.terms, &stack)?;
        let inversion = Inversion {
            function: terms.function.clone(),
            robust: method == InvertMethod::Robust,
            scale: stack.wavelength.map_or(1.0, |metres| -metres / (4.0 * PI)),
            height_factors,
            ..Inversion::new(network)
        };
        inversion.design().map_err(|part| terms.refusal(part, &stack))?;
        if options.terms.detect_steps && terms.detector.is_none() {
            bail!("`detect_steps` needs at least {} dates", terms.function.width() + 7);
        }
        let reference = options.reference_pixel.map(|pixel @ (row, col)| {
            if !Rect::whole(stack.size).contains(row, col) {
                bail!(
                    "`reference_pixel` {row},{col} is outside the {} pixels of the result",
                    stack.size
                );
            }
            Ok(GivenReference {
                pixels: vec![pixel],
                name: format!("the reference pixel {row},{col}"),
            })
        });
        let atmosphere = options.atmosphere_filter.then(|| AtmosphereFilter {
            years: stack.years.clone(),
            duration: options.atmosphere_days / DAYS_IN_YEAR,
            window: options.atmosphere_window,
        });
        Ok(Self {
            reference: reference.transpose()?,
            is_stratified: false,
            filters: SeriesFilters { atmosphere, ..SeriesFilters::default() },
            least_coherence: options.min_temporal_coherence.unwrap_or(0.0) as f32,
            options: options.clone(),
            stack,
            terms,
            inversion,
        })
    }

    /// Leaves out the search for events, which takes longer than the fit, unless steps were asked for.
    pub fn without_unasked_events(mut self) -> Self {
        self.terms.detector.take_if(|_| !self.options.terms.detect_steps);
        self
    }

    /// Allows for a temporal coherence that comes from phase linking, under which noise never reaches 0.
    pub fn with_linked_coherence(self) -> Self {
        let least = self.options.min_temporal_coherence.unwrap_or(LEAST_LINKED_COHERENCE);
        Self { least_coherence: least as f32, ..self }
    }

    /// Allows for pixels that are means over overlapping windows, which have `reach` pixels on each side.
    pub fn averaged_over(mut self, reach: Shape) -> Self {
        self.filters.heights = HeightFilter::new(&self.inversion);
        self.filters.smoothing = Some(SmoothingBias { reach });
        self.filters.slips =
            Some(CycleSlipTest { cycle: (2.0 * PI * self.inversion.scale.abs()) as f32 });
        self
    }

    /// Allows for pairs of phases that were linked over at most `window`, once for each cell of `stride`.
    pub fn linked_over(self, window: Shape, stride: Shape) -> Self {
        let Shape { rows, cols } = window.over(stride.times(Shape::square(2)));
        self.with_linked_coherence().averaged_over(Shape::new(rows.max(1), cols.max(1)))
    }

    /// Adds `gap_pairs`, which each pixel uses only where the other pairs leave a gap.
    pub fn with_gap_pairs(&self, gap_pairs: &[(usize, usize)]) -> Self {
        let mut tiers =
            BTreeMap::from_iter(gap_pairs.iter().map(|&it| (it, GapPairs::tier_of(it))));
        let known = self.inversion.pair_tiers.iter().copied().chain(std::iter::repeat(0));
        tiers.extend(self.pairs().iter().copied().zip(known));
        let (pairs, pair_tiers) = tiers.into_iter().unzip();
        let network = Network::new(self.stack.years.clone(), pairs);
        Self {
            inversion: Inversion { network, pair_tiers, ..self.inversion.clone() },
            ..self.clone()
        }
    }

    /// Tells whether the pair at this place is one of those [added for gaps](Self::with_gap_pairs).
    pub fn is_gap_pair(&self, pair: usize) -> bool {
        self.inversion.pair_tiers.get(pair).is_some_and(|&tier| tier > 0)
    }

    /// Returns the earlier and the later date of each pair.
    pub fn pairs(&self) -> &[(usize, usize)] {
        self.inversion.network.pairs()
    }

    /// Joins the names of a pair's dates with an underscore.
    pub fn pair_name(&self, (first, second): (usize, usize)) -> String {
        format!("{}_{}", self.stack.names[first], self.stack.names[second])
    }

    /// Counts the pixels of a finished result by their outcome, from its layers in `store`.
    ///
    /// # Errors
    ///
    /// Fails if a layer cannot be read.
    pub fn count_coverage(&self, store: &impl LayerStore) -> Result<Coverage> {
        let mut outcomes = store.plane(layers::VELOCITY_STATUS).reader();
        let mut dates_used = store.plane(layers::DATES_USED).reader();
        let mut coverage = Coverage::default();
        for rect in Grid::new(self.stack.size, Shape::new(128, 2048)).rects() {
            coverage.add(outcomes(rect)?.view(), dates_used(rect)?.view(), self.stack.years.len());
        }
        Ok(coverage)
    }

    /// Sums up the events of a finished result from its layers in `store`, if it has the dates to look for any.
    ///
    /// # Errors
    ///
    /// Fails if a layer cannot be read.
    pub fn survey_events(&self, store: &impl LayerStore) -> Result<Option<Findings>> {
        if !store.has(layers::MISSING_TERM) {
            return Ok(None);
        }
        let mut terms = store.plane(layers::MISSING_TERM).reader();
        let mut departures = store.plane(layers::DEPARTURE).reader();
        let mut steps =
            store.has(layers::STEP_DATE).then(|| store.plane(layers::STEP_DATE).reader());
        let mut survey = EventSurvey::new(self.stack.size);
        for rect in Grid::new(self.stack.size, Shape::new(128, 2048)).rects() {
            let steps = steps.as_mut().map(|read| read(rect)).transpose()?;
            survey.add(
                rect,
                terms(rect)?.view(),
                departures(rect)?.view(),
                steps.as_ref().map(|it| it.view()),
            );
        }
        Ok(Some(survey.finish()))
    }

    pub(crate) fn layout(&self) -> MotionLayout {
        let SeriesOptions { dem_error, vertical, .. } = self.options;
        MotionLayout {
            dates: self.stack.years.len(),
            function: self.inversion.function.clone(),
            dem_error,
            vertical,
        }
    }
}

fn check_connected(network: &Network, dates: &[String]) -> Result<()> {
    let described = |group: &Vec<usize>| match group[..] {
        [first, _, _, _, .., last] => {
            format!("{} dates from {} to {}", group.len(), dates[first], dates[last])
        }
        _ => Vec::from_iter(group.iter().map(|&date| dates[date].as_str())).join(", "),
    };
    match &network.groups()[..] {
        [_] => Ok(()),
        groups => bail!(
            "the network falls apart into {} groups with no pair between them: {}; add pairs that join them, or `exclude` dates",
            groups.len(),
            Vec::from_iter(groups.iter().map(described)).join("; ")
        ),
    }
}
