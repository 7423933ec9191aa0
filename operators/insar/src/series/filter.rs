use serde::{Deserialize, Serialize};
use swathflow_kernels::InstructionSet;
use swathflow_kernels::series::{LosGeometry, Motion, QualityMasks, ReferenceLevels, Series};
use swathflow_tiles::prelude::*;

use super::{MotionTile, TimeSeriesModel};
use crate::layers;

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
    /// [filters](TimeSeriesModel::filters), relative to their `levels` at the reference. Then looks for events.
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
        let [packed, filtered] = [layout.clone(), layout.clone()];
        let (mut motion, quality) = self.fork(move |(rect, mut series, (masks, sight))| {
            masks.apply(&mut series, least);
            let is_point = |pixel| masks.is_point(pixel);
            let motion = Motion::new(&series, packed.clone(), sight, is_point);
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
                    let around = Motion::from_planes(
                        partition.assemble().view().to_owned(),
                        filtered.clone(),
                    );
                    let core = partition.core.relative_to(&partition.window);
                    Ok(Tile::new(
                        partition.core,
                        filters.apply(simd, around, core, &levels).into_planes(),
                    ))
                });
        }
        let terms = model.terms.clone();
        let motion = motion.work("FindEvents", status, move |planes: Tile<f32>| {
            let fitted = planes.select_planes(layout.estimates()).view().to_owned();
            let (series, rest) =
                (planes.select_planes(layout.series()), layout.unpack(planes.view()));
            Ok(MotionTile::new(&terms, series, fitted, rest, simd))
        });
        (motion, quality)
    }
}
