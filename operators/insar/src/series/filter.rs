use serde::{Deserialize, Serialize};
use swathflow_kernels::InstructionSet;
use swathflow_kernels::series::{
    LosGeometry, Motion, MotionLayout, QualityMasks, ReferenceLevels, Series,
};
use swathflow_tiles::prelude::*;

use super::model::TimeSeriesModel;
use crate::layers;

/// One tile of a finished time series. It is in metres and years, positive toward the sensor, with NaN for no data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MotionTile {
    /// The displacement since the first date, with a plane for each date.
    pub timeseries: Tile<f32>,
    /// The line-of-sight velocity.
    pub velocity: Tile<f32>,
    /// The standard error of the velocity.
    pub velocity_std: Tile<f32>,
    /// The error of the DEM, if it was estimated.
    pub dem_error: Option<Tile<f32>>,
    /// The vertical velocity, if it was asked for.
    pub velocity_up: Option<Tile<f32>>,
    /// The [`Outcome`](crate::Outcome), which says why a pixel has no velocity.
    pub outcomes: Tile<u8>,
    /// The number of dates in the series.
    pub dates_used: Tile<u16>,
}

/// One tile of the measures of an inversion's quality.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QualityTile {
    /// The temporal coherence from 0 to 1: that of linking if there is one, and else that of the pairs' residuals.
    pub temporal_coherence: Tile<f32>,
    /// The share of the triangles of pairs that miss closure by a cycle.
    pub closure: Tile<f32>,
    /// The [`Connection`](crate::Connection) to the reference pixel.
    pub connection: Tile<u8>,
    /// The number of pairs in the solution.
    pub pairs_used: Tile<u16>,
}

impl MotionTile {
    fn new(planes: Tile<f32>, layout: MotionLayout) -> Self {
        let rect = planes.rect();
        let (outcomes, dates_used) = Motion::counts(planes.view(), layout.dates);
        let mut derived =
            Motion::derived(planes.view(), layout).into_iter().map(|it| Tile::from_plane(rect, it));
        Self {
            timeseries: planes.select_planes(Motion::FIRST_DATE..Motion::FIRST_DATE + layout.dates),
            velocity: planes.plane(Motion::VELOCITY),
            velocity_std: planes.plane(Motion::VELOCITY_STD),
            dem_error: layout.dem_error.then(|| derived.next()).flatten(),
            velocity_up: derived.next(),
            outcomes: Tile::from_plane(rect, outcomes),
            dates_used: Tile::from_plane(rect, dates_used),
        }
    }
}

impl From<MotionTile> for Layers {
    fn from(tile: MotionTile) -> Self {
        Self::of(layers::VELOCITY, tile.velocity)
            .with(layers::VELOCITY_STD, tile.velocity_std)
            .with_planes(layers::TIMESERIES, tile.timeseries)
            .with_any(layers::DEM_ERROR, tile.dem_error)
            .with_any(layers::VELOCITY_UP, tile.velocity_up)
            .with(layers::VELOCITY_STATUS, tile.outcomes)
            .with(layers::DATES_USED, tile.dates_used)
    }
}

impl From<QualityTile> for Layers {
    fn from(tile: QualityTile) -> Self {
        Self::of(layers::TEMPORAL_COHERENCE, tile.temporal_coherence)
            .with(layers::CLOSURE, tile.closure)
            .with(layers::CONNECTION, tile.connection)
            .with(layers::PAIRS_USED, tile.pairs_used)
    }
}

/// The masks and the spatial filters that follow [`invert_network`](crate::InvertNetwork::invert_network).
pub trait FilterSeries<'scope, T: ImageTime> {
    /// Removes the motion of pixels that are incoherent or disconnected, and applies the model's
    /// [filters](TimeSeriesModel::filters), relative to their `levels` at the reference.
    ///
    /// Without filters, tiles stay where they are. With any, the motion is regrouped into the tiles of
    /// `grid`, each of which waits for its halo.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use swathflow_insar::prelude::*;
    ///
    /// // The second pixel has too little temporal coherence.
    /// let (size, simd) = (Shape::new(1, 2), InstructionSet::default());
    /// let stack = StackMetadata::new(size, [0, 12], 0.056);
    /// let model = TimeSeriesModel::new(stack, vec![(0, 1)], InvertMethod::default(), &SeriesOptions::default())?;
    /// let model = model.with_linked_coherence();
    /// let reference = ReferencePoint { pixel: (0, 0), phases: vec![0.0], components: vec![1], bridges: Vec::new() };
    /// let (reference, inversion) = (Arc::new(reference), Arc::new(model.inversion.clone()));
    /// let tiles = run_locally(1, move |scope, status| {
    ///     let temporal_coherence = Some(ndarray::array![[0.9, 0.2]]);
    ///     let stack = PairStack { temporal_coherence, ..Tile::whole(ndarray::array![[[0.0, 1.0]]]).into() };
    ///     let (motion, _quality) = ([stack].to_stream(scope))
    ///         .refer_pairs(&reference, &inversion, status)
    ///         .invert_network(&inversion, simd, status)
    ///         .filter_series(&model, &Default::default(), &Grid::new(size, size), simd, status);
    ///     motion
    /// })?;
    /// assert_eq!(tiles[0].velocity.view().map(|it| it.is_nan()), ndarray::array![[[false, true]]]);
    /// # Ok::<(), Error>(())
    /// ```
    fn filter_series(
        self,
        model: &TimeSeriesModel,
        levels: &ReferenceLevels,
        grid: &Grid,
        simd: InstructionSet,
        status: &Status,
    ) -> (StreamVec<'scope, T, MotionTile>, StreamVec<'scope, T, QualityTile>);
}

impl<'scope, T: ImageTime> FilterSeries<'scope, T>
    for StreamVec<'scope, T, (Rect, Series, (QualityMasks, LosGeometry))>
{
    fn filter_series(
        self,
        model: &TimeSeriesModel,
        levels: &ReferenceLevels,
        grid: &Grid,
        simd: InstructionSet,
        status: &Status,
    ) -> (StreamVec<'scope, T, MotionTile>, StreamVec<'scope, T, QualityTile>) {
        let (layout, least) = (model.layout(), model.least_coherence);
        let (mut motion, quality) = self.fork(move |(rect, mut series, (masks, sight))| {
            masks.apply(&mut series, least);
            let is_point = |pixel| masks.is_point(pixel);
            let motion = Motion::new(&series, layout, [sight.up, sight.height_scale], is_point);
            let quality = QualityTile {
                temporal_coherence: Tile::from_plane(rect, series.temporal_coherence),
                closure: Tile::from_plane(rect, series.closure),
                connection: Tile::from_plane(rect, masks.connection),
                pairs_used: Tile::from_plane(rect, series.pairs),
            };
            (Some(Tile::new(rect, motion.into_planes())), Some(quality))
        });
        let (filters, levels, halo) = (model.filters.clone(), levels.clone(), model.filters.halo());
        if halo != Shape::default() {
            motion =
                motion.exchange_halo(grid, halo, status).work("Refine", status, move |partition| {
                    let around =
                        Motion::from_planes(partition.assemble().view().to_owned(), layout);
                    let core = partition.core.relative_to(&partition.window);
                    Ok(Tile::new(
                        partition.core,
                        filters.apply(simd, around, core, &levels).into_planes(),
                    ))
                });
        }
        (motion.map(move |planes| MotionTile::new(planes, layout)), quality)
    }
}
