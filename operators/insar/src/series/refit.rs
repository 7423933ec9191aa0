use std::sync::Arc;

use ndarray::{Array1, Array3, Axis};
use serde::{Deserialize, Serialize};
use swathflow_kernels::InstructionSet;
use swathflow_kernels::series::refitting::{
    count_dates, outcomes_after, refer_in_space, refer_in_time, reference_series, remove_dem_error,
};
use swathflow_kernels::series::{Design, LosGeometry};
use swathflow_tiles::prelude::*;

use super::{GivenReference, MotionTile, TimeSeriesModel};

/// One tile of a finished time series, as the input of another fit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SeriesTile {
    /// The pixels of the image.
    pub rect: Rect,
    /// The displacement by (date, row, column), with NaN for no data.
    pub series: Array3<f32>,
    /// The [`Outcome`](crate::Outcome) of the earlier fit, if it is known.
    pub outcomes: Option<ndarray::Array2<u8>>,
    /// The line of sight, for a vertical velocity and a DEM error.
    pub line_of_sight: LosGeometry,
}

/// The fit of a model's time function to finished series, with any new reference.
#[derive(Clone, Debug)]
pub struct Refit {
    model: Arc<TimeSeriesModel>,
    design: Design,
    reference: Option<Array1<f32>>,
    /// The date that the series are made relative to.
    pub reference_date: Option<usize>,
}

impl Refit {
    /// Creates the fit of `model`, which leaves the series relative to what they are. Its pairs have no part.
    ///
    /// # Errors
    ///
    /// Fails if the model's dates do not resolve its function.
    pub fn new(model: Arc<TimeSeriesModel>) -> Result<Self> {
        let design =
            model.inversion.design().map_err(|part| model.terms.refusal(part, &model.stack))?;
        Ok(Self { model, design, reference: None, reference_date: None })
    }

    /// Makes all motion relative to the mean of the `given` pixels of `series` that have the most dates. The dates that
    /// they lack are lost to all pixels. Returns the first of those pixels, and those dates.
    ///
    /// # Errors
    ///
    /// Fails if none has half of the dates, or if the source fails.
    pub fn refer_to(
        &mut self,
        given: &GivenReference,
        series: &Source<SeriesTile>,
    ) -> Result<((usize, usize), Vec<usize>)> {
        let Some(around) = Rect::around(given.pixels.iter().copied()) else {
            bail!("{} has no pixel", given.name)
        };
        let pixels = Vec::from_iter(
            given.pixels.iter().map(|&(row, col)| (row - around.top, col - around.left)),
        );
        let Some((mean, (row, col))) =
            reference_series(series.read(around)?.series.view(), &pixels)
        else {
            bail!("{} has a series on under half of the dates; choose another", given.name)
        };
        let lost = (0..mean.len()).filter(|&date| mean[date].is_nan()).collect();
        self.reference = Some(mean);
        Ok(((around.top + row, around.left + col), lost))
    }

    /// Returns the warning about the dates that the `given` reference has `lost`, if there are any.
    ///
    /// # Errors
    ///
    /// Fails if one of them is the reference date.
    pub fn check_lost(&self, given: &GivenReference, lost: &[usize]) -> Result<Option<String>> {
        if self.reference_date.is_some_and(|date| lost.contains(&date)) {
            bail!("{} has no data on `reference_date`; choose another of either", given.name);
        }
        let lost =
            Vec::from_iter(lost.iter().map(|&date| &self.model.stack.names[date][..])).join(",");
        Ok((!lost.is_empty())
            .then(|| format!("{} lacks {lost}, so all pixels lose those dates", given.name)))
    }

    /// Fits one tile, as [`fit_terms`](FitTerms::fit_terms) does.
    ///
    /// # Errors
    ///
    /// Fails unless it has a plane for each date.
    pub fn fit(&self, tile: SeriesTile, simd: InstructionSet) -> Result<MotionTile> {
        let (SeriesTile { rect, mut series, outcomes, line_of_sight }, model) = (tile, &self.model);
        let Shape { rows, cols } = rect.shape();
        if series.dim() != (model.stack.years.len(), rows, cols) || !series.is_standard_layout() {
            bail!(
                "the tile of {rect} must have a contiguous plane for each of {} dates",
                model.stack.years.len()
            );
        }
        self.reference
            .iter()
            .for_each(|reference| refer_in_space(series.view_mut(), reference.view()));
        let fitted = self.design.fit(simd, series.view());
        if let Some(factors) = &model.inversion.height_factors {
            remove_dem_error(
                series.view_mut(),
                fitted.index_axis(Axis(0), self.design.planes() - 2),
                factors,
            );
        }
        let outcomes = outcomes_after(simd, outcomes, series.view(), fitted.index_axis(Axis(0), 0));
        let mut motion = MotionTile::new(
            &model.terms,
            Tile::new(rect, series),
            fitted,
            (outcomes, line_of_sight),
            simd,
        );
        // Only now, since a pixel that lacks that date still has its terms and its events.
        if let Some(date) = self.reference_date {
            let mut series = motion.timeseries.view().to_owned();
            refer_in_time(series.view_mut(), date);
            motion.dates_used = Tile::from_plane(rect, count_dates(simd, series.view()));
            motion.timeseries = Tile::new(rect, series);
        }
        Ok(motion)
    }
}

/// The fit of a time function to finished series.
pub trait FitTerms<'scope, T: ImageTime> {
    /// Fits each pixel by itself, and looks for what the function leaves out. Tiles stay on their worker, and nothing
    /// is held.
    ///
    /// ```
    /// use swathflow_insar::prelude::*;
    /// use swathflow_insar::{FitTerms, Refit, SeriesTile};
    ///
    /// // The ground drops by 2 cm on 1 February 1970.
    /// let stack = StackMetadata::new(Shape::square(1), [0, 12, 24, 36, 48], 0.056);
    /// let mut options = SeriesOptions::default();
    /// options.terms.step = vec!["19700201".parse().map_err(Error::usage)?];
    /// let pairs = vec![(0, 1), (1, 2), (2, 3), (3, 4)];
    /// let refit = Refit::new(TimeSeriesModel::new(stack, pairs, InvertMethod::default(), &options)?.into())?;
    /// let tiles = run_locally(1, move |scope, status| {
    ///     let series = ndarray::array![[[0.0]], [[0.0]], [[0.0]], [[-0.02]], [[-0.02]]];
    ///     let rect = Rect::pixel(0, 0);
    ///     [SeriesTile { rect, series, outcomes: None, line_of_sight: Default::default() }]
    ///         .to_stream(scope)
    ///         .fit_terms(&refit, InstructionSet::default(), status)
    /// })?;
    /// let [step, _std] = &tiles[0].estimates[0];
    /// assert!((step.view()[(0, 0, 0)] + 0.02).abs() < 1e-6);
    /// # Ok::<(), Error>(())
    /// ```
    fn fit_terms(
        self,
        refit: &Refit,
        simd: InstructionSet,
        status: &Status,
    ) -> StreamVec<'scope, T, MotionTile>;
}

impl<'scope, T: ImageTime> FitTerms<'scope, T> for StreamVec<'scope, T, SeriesTile> {
    fn fit_terms(
        self,
        refit: &Refit,
        simd: InstructionSet,
        status: &Status,
    ) -> StreamVec<'scope, T, MotionTile> {
        let refit = refit.clone();
        self.work("FitTerms", status, move |tile| refit.fit(tile, simd))
    }
}
