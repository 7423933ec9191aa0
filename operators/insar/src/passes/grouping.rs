use std::sync::Arc;

use num_complex::Complex32;
use swathflow_kernels::InstructionSet;
use swathflow_kernels::groups::{DateGrouping, Membership, Residuals};
use swathflow_tiles::prelude::*;

use super::stack::storage_block;
use crate::groups::GroupDates;
use crate::layers::{
    GROUPED_COHERENCE, GROUPS, LINKED, LOOKS, MINISTACK_COHERENCE, PHASE, RESIDUAL,
};

/// The decoders and buffers that a source keeps for one date's open SLC, linked SLC and groups.
const OPEN_DATE_BYTES: usize = 640 << 10;

/// The pass that [groups one ministack's dates](GroupDates::group_dates), from its SLCs and their linked phases.
#[derive(Clone, Debug)]
pub struct GroupingPass {
    /// The dates, the stride and the window.
    pub grouping: DateGrouping,
    /// The memory that the pass takes.
    pub footprint: Footprint,
    stencil: Stencil,
}

impl GroupingPass {
    /// Plans it for SLCs whose `extent` is whole strides.
    ///
    /// # Errors
    ///
    /// Fails if it does not fit the budget.
    pub fn plan(grouping: DateGrouping, extent: Extent, budget: &Budget) -> Result<Self> {
        let (size, looks, halo) = (extent.size(), grouping.stride, grouping.halo());
        let tile = storage_block(looks).times(looks);
        let (tiles, dates, workers) =
            (Grid::new(size, tile), grouping.compared_dates().len(), budget.workers);
        // Windows hold whole blocks of the linked layers.
        let down = extent.block.rows.div_ceil(tile.rows).min(4);
        let across = extent.block.cols.div_ceil(tile.cols);
        let choices = [
            (usize::MAX, down, across.max(2), 2 * workers),
            (16, 1, across.min(16), workers),
            (8, 1, across.min(4), workers - 1),
            (4, 1, across.div_ceil(2), 0),
        ];
        let packed_bytes = 4 * grouping.planes();
        let padded = Rect::at(halo.rows, halo.cols, tile.within(size)).grow(halo).shape();
        let workspace = 2 * packed_bytes * padded.area() + grouping.workspace_bytes(padded.cols);
        let splits = choices.map(|(blocks, down, across, spare)| {
            let windows = Grid::new(size, tile.times(Shape::new(down, across))).placed_like(&tiles);
            let cache = extent.cache_bytes(&windows, size_of::<Complex32>(), budget.workers);
            let reading = 2 * size_of::<Complex32>() * dates * windows.tile().within(size).area();
            let region_cols = extent.region_cols(blocks);
            let stencil =
                Stencil { windows, spare, region_cols, cache, ..Stencil::new(&tiles, halo, looks) };
            let footprint = Footprint {
                in_flight: stencil.pixels_read().min(size.area()) * packed_bytes,
                working: workspace.max(reading),
                cache,
                fixed: budget.workers * dates * OPEN_DATE_BYTES,
            };
            (stencil, footprint.in_each_process())
        });
        let work = format!("{} columns of {dates} dates", size.cols);
        let (mut stencil, mut footprint) = budget.first_that_fits(splits, &work)?;
        stencil.keep_edges(&extent, 2 * size_of::<Complex32>() * dates, &mut footprint, budget);
        Ok(Self { grouping, footprint, stencil })
    }

    /// Writes the layers [`PHASE`], [`GROUPS`], [`RESIDUAL`] and [`GROUPED_COHERENCE`] of the ministack of this
    /// `number`. They are all that later stages need of its dates.
    ///
    /// `slcs` has a plane for each of the [`DateGrouping::compared_dates`]. `store` has the layers of linking,
    /// and the groups of the ministack before. If linking has given [`RESIDUAL`] already, `slcs` is not read.
    ///
    /// # Errors
    ///
    /// Fails if a source or the sink does.
    pub fn run(
        &self,
        executor: &mut impl Executor,
        number: usize,
        slcs: Source<Tile<Complex32>>,
        store: &impl LayerStore,
        sink: Arc<dyn Sink>,
        simd: InstructionSet,
    ) -> Result<()> {
        let (grouping, first) = (self.grouping.clone(), self.grouping.own.start);
        let residuals = self.residuals(number, slcs, store, simd);
        let totals = self.stencil.run(
            executor,
            "grouping dates",
            residuals,
            sink,
            move |partitions, grid, status| {
                partitions.group_dates(&grouping, grid.size(), simd, status).map(move |tile| {
                    let (rect, memberships) = (tile.memberships.rect(), tile.memberships.view());
                    let groups = Tile::new(rect, memberships.map(|it| it.group()));
                    let residuals = Tile::new(rect, memberships.map(|it| it.residual()));
                    Layers::of(GROUPED_COHERENCE.at(number), tile.temporal_coherence)
                        .with_planes(PHASE.at(first), tile.phases)
                        .with_planes(GROUPS.at(first), groups)
                        .with_planes(RESIDUAL.at(first), residuals)
                })
            },
        );
        totals.map(drop)
    }

    fn residuals(
        &self,
        number: usize,
        slcs: Source<Tile<Complex32>>,
        store: &impl LayerStore,
        simd: InstructionSet,
    ) -> Source<Tile<u32>> {
        let grouping = self.grouping.clone();
        let linked =
            Vec::from_iter(grouping.compared_dates().map(|date| store.plane(LINKED.at(date))));
        let earlier = grouping.compared_dates().start..grouping.own.start;
        let earlier = Vec::from_iter(earlier.map(|date| store.plane(GROUPS.at(date))));
        let has_residuals =
            self.grouping.stride.area() == 1 && store.has(RESIDUAL.at(grouping.own.start));
        let stored = grouping.compared_dates().filter(|_| has_residuals);
        let stored = Vec::from_iter(stored.map(|date| store.plane(RESIDUAL.at(date))));
        let quality = [LOOKS, MINISTACK_COHERENCE].map(|layer| store.plane(layer.at(number)));
        Source::new(move || {
            let (grouping, mut slcs) = (grouping.clone(), slcs.reader());
            let mut earlier = Vec::from_iter(earlier.iter().map(Source::reader));
            let mut stored = Vec::from_iter(stored.iter().map(Source::reader));
            let mut linked = Vec::from_iter(linked.iter().map(Source::reader));
            let [mut looks, mut coherence] = quality.each_ref().map(Source::reader);
            Ok(move |rect: Rect| {
                let cells = rect.over(grouping.stride);
                let slcs = stored.is_empty().then(|| slcs(rect)).transpose()?;
                let mut residuals =
                    Residuals::new(simd, &grouping, looks(cells)?.view(), coherence(cells)?.view());
                for (date, linked) in linked.iter_mut().enumerate() {
                    let groups = earlier.get_mut(date).map(|read| read(cells)).transpose()?;
                    let groups = groups.map(|groups| groups.mapv(|it| Membership::new(it, 0)));
                    let groups = groups.as_ref().map(|groups| groups.view());
                    let linked = linked(cells)?;
                    match &slcs {
                        Some(slcs) => residuals.push(slcs.plane_view(date), linked.view(), groups),
                        None => residuals.push_residuals(
                            stored[date](cells)?.view(),
                            linked.view(),
                            groups,
                        ),
                    }
                }
                Ok(Tile::new(rect, residuals.finish()))
            })
        })
    }
}
