use std::sync::Arc;

use swathflow_kernels::InstructionSet;
use swathflow_kernels::corrections::{HeightCells, HeightSample, Stratification};
use swathflow_kernels::series::{PixelSeries, ReferencePoint};
use swathflow_tiles::fold;
use swathflow_tiles::prelude::*;
use timely::dataflow::channels::pact::Exchange;

use super::input::PairStack;
use super::model::TimeSeriesModel;
use super::refer::refer;

/// The estimate of the troposphere's delay that follows height.
pub trait FitStratification<'scope, T: ImageTime> {
    /// Fits each date's delay to the windows that have [`heights`](PairStack::heights). The model's series must be in
    /// metres.
    ///
    /// Each window is inverted where it is, on a lattice. Worker 0 sums those pixels in cells, and gives the fit once all
    /// windows have come.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use swathflow_insar::prelude::*;
    ///
    /// let stack = StackMetadata::new(Shape::square(32), [0, 12], 0.04 * std::f64::consts::PI);
    /// let model = TimeSeriesModel::new(stack, vec![(0, 1)], InvertMethod::default(), &SeriesOptions::default())?;
    /// let reference = Arc::new(ReferencePoint { pixel: (0, 0), phases: vec![0.0], components: vec![1], bridges: Vec::new() });
    /// let fits = run_locally(1, move |scope, status| {
    ///     // A radian, which is a centimetre, for each kilometre of height.
    ///     let heights = ndarray::Array2::from_shape_fn((32, 32), |(row, col)| (row * col) as f32);
    ///     let phases = Tile::from_plane(Rect::whole(Shape::square(32)), &heights / 1000.0);
    ///     [PairStack { heights: Some(heights), ..phases.into() }]
    ///         .to_stream(scope)
    ///         .fit_stratification(&model, &reference, InstructionSet::default(), status)
    /// })?;
    /// assert!((fits[0].profiles[1][0] - 0.01).abs() < 1e-4);
    /// # Ok::<(), Error>(())
    /// ```
    fn fit_stratification(
        self,
        model: &TimeSeriesModel,
        reference: &Arc<ReferencePoint>,
        simd: InstructionSet,
        status: &Status,
    ) -> StreamVec<'scope, T, Stratification>;
}

impl<'scope, T: ImageTime> FitStratification<'scope, T> for StreamVec<'scope, T, PairStack> {
    fn fit_stratification(
        self,
        model: &TimeSeriesModel,
        reference: &Arc<ReferencePoint>,
        simd: InstructionSet,
        status: &Status,
    ) -> StreamVec<'scope, T, Stratification> {
        let (size, years) = (model.stack.size, model.stack.years.clone());
        let reach = model.filters.smoothing.as_ref().map_or(Shape::default(), |it| it.reach);
        let cells = HeightCells::new(size, years.len(), reach.times(Shape::square(2)));
        let (lattice, reference) = (cells.lattice(), Arc::clone(reference));
        let (inversion, least) = (model.inversion.of_network_alone(), model.least_coherence);
        let samples = self.work("Survey", status, move |mut stack| {
            let (rect, Some(heights)) = (stack.rect, stack.heights.take()) else {
                return Ok(Vec::new());
            };
            let (tile, (masks, _)) = refer(stack, &reference, &inversion)?;
            let pairs = (tile.phases.view(), tile.coherence.as_ref().map(Tile::view));
            let each =
                lattice.sample_series(simd, &inversion, rect, pairs, &masks, least).into_iter();
            let with_height = |series: PixelSeries| {
                let (row, col) = series.0;
                HeightSample { series, height: heights[(row - rect.top, col - rect.left)] }
            };
            Ok(Vec::from_iter(each.map(with_height)))
        });
        let sums = fold(samples, Exchange::new(|_| 0), cells, status, |cells, samples| {
            samples.iter().for_each(|sample| cells.add(sample));
            Ok(())
        });
        sums.map(move |cells| Stratification::fit(&cells, &years))
    }
}

impl TimeSeriesModel {
    /// Has the delay that follows height estimated and removed. The input's [`Corrections`](crate::Corrections) must
    /// then give heights.
    ///
    /// # Errors
    ///
    /// Fails without a wavelength.
    pub fn with_stratification(self) -> Result<Self> {
        if self.stack.wavelength.is_none() {
            bail!("the delay that follows height cannot be estimated without a wavelength");
        }
        Ok(Self { is_stratified: true, ..self })
    }
}
