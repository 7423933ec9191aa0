use std::collections::BTreeMap;

use swathflow_kernels::InstructionSet;
use swathflow_kernels::series::{Lattice, LosGeometry, PlanarRamp, QualityMasks};
use swathflow_tiles::collect_records;
use swathflow_tiles::prelude::*;

use super::invert::PairsTile;
use super::model::TimeSeriesModel;

/// The fit of a plane to each date, such as an error of the orbit leaves.
pub trait FitRamps<'scope, T: ImageTime> {
    /// Fits the [`Inversion::ramps`](crate::Inversion::ramps) by least squares. They are 0 at the pixel `origin`.
    ///
    /// Each window is inverted where it is, on a coarse lattice. Worker 0 gives the ramps once all have been.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use swathflow_insar::prelude::*;
    ///
    /// let stack = StackMetadata { wavelength: None, ..StackMetadata::new(Shape::square(8), [0, 12], 0.0) };
    /// let model = TimeSeriesModel::new(stack, vec![(0, 1)], InvertMethod::default(), &SeriesOptions::default())?;
    /// let phases = Tile::whole(ndarray::Array3::from_shape_fn((1, 8, 8), |(_, row, _)| 0.5 * row as f32));
    /// let reference = ReferencePoint { pixel: (0, 0), phases: vec![0.0], components: vec![1], bridges: Vec::new() };
    /// let (reference, inversion) = (Arc::new(reference), Arc::new(model.inversion.clone()));
    /// let ramps = run_locally(1, move |scope, status| {
    ///     ([PairStack::from(phases.clone())].to_stream(scope))
    ///         .refer_pairs(&reference, &inversion, status)
    ///         .fit_ramps(&model, reference.pixel, InstructionSet::default(), status)
    /// })?;
    /// assert!((ramps[0][1].at(6, 3) - 3.0).abs() < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    fn fit_ramps(
        self,
        model: &TimeSeriesModel,
        origin: (usize, usize),
        simd: InstructionSet,
        status: &Status,
    ) -> StreamVec<'scope, T, Vec<PlanarRamp>>;
}

impl<'scope, T: ImageTime> FitRamps<'scope, T>
    for StreamVec<'scope, T, (PairsTile, (QualityMasks, LosGeometry))>
{
    fn fit_ramps(
        self,
        model: &TimeSeriesModel,
        origin: (usize, usize),
        simd: InstructionSet,
        status: &Status,
    ) -> StreamVec<'scope, T, Vec<PlanarRamp>> {
        let (lattice, dates) = (Lattice::new(model.stack.size), model.stack.years.len());
        let (inversion, least) = (model.inversion.clone(), model.least_coherence);
        let samples = self.work("Survey", status, move |(tile, (masks, _))| {
            let pairs = (tile.phases.view(), tile.coherence.as_ref().map(Tile::view));
            Ok(lattice.sample_series(simd, &inversion, tile.phases.rect(), pairs, &masks, least))
        });
        collect_records(samples, status).map(move |windows| {
            let in_order = BTreeMap::from_iter(windows.into_iter().flatten());
            let (pixels, series): (Vec<_>, Vec<_>) = in_order.into_iter().unzip();
            let fit =
                |date| PlanarRamp::fit(&pixels, series.iter().map(|dates| dates[date]), origin);
            (0..dates).map(fit).collect()
        })
    }
}
