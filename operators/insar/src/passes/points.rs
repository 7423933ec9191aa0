use std::sync::Arc;

use serde::{Deserialize, Serialize};
use swathflow_kernels::InstructionSet;
use swathflow_kernels::groups::{GapPairs, Membership};
use swathflow_kernels::points::{
    Acquisitions, BLOCK, BlockStack, Joins, PointBlockSummary, block_bytes,
};
use swathflow_tiles::AnyTile;
use swathflow_tiles::prelude::*;

use crate::layers::{self, pair_index};
use crate::points::{PointNetwork, PointsTile, SolvePoints};
use crate::series::{InversionInput, TimeSeriesModel};

/// The bytes that the votes and joins of one block take in one pair, while all blocks' are held.
const VOTE_BYTES: usize = 200;

/// The pass that [solves the network of persistent scatterers](SolvePoints::solve_points), over all dates and pairs.
#[derive(Clone, Debug)]
pub struct PointsPass {
    /// The dates and the pairs.
    pub network: Arc<PointNetwork>,
    /// The memory that the pass takes.
    pub footprint: Footprint,
    /// The workers of each process that take part.
    busy: usize,
}

/// The results of a [`PointsPass`] that are no layers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SolvedPoints {
    /// The joins of each pair.
    pub joins: Vec<Joins>,
    /// The longer pairs that the points' own bad dates call for.
    pub gap_pairs: Vec<(usize, usize)>,
}

impl PointsPass {
    /// Plans it for the dates and the pairs of `model`.
    ///
    /// # Errors
    ///
    /// Fails if it does not fit the budget.
    pub fn plan(model: &TimeSeriesModel, simd: InstructionSet, budget: &Budget) -> Result<Self> {
        let (size, dates, pairs) = (model.stack.size, model.stack.years.len(), model.pairs().len());
        let blocks = Grid::new(size, BLOCK).shape();
        let (solving, held) = block_bytes(size, dates, pairs);
        // Summaries wait along the edges of what is finished, which several processes make longer.
        let edge =
            blocks.cols + 2 + 2 * (blocks.rows + blocks.cols) * usize::from(budget.processes > 1);
        let waiting = edge.min(blocks.area()) * PointBlockSummary::bytes(dates, pairs)
            + blocks.area() * pairs * VOTE_BYTES;
        let splits = (1..=budget.workers.min(blocks.area())).rev().map(|busy| {
            let (fixed, cache) =
                (busy * (solving + held) + waiting, (8 + 4 * budget.workers) << 20);
            (busy, Footprint { fixed, cache, ..Footprint::default() })
        });
        let work = format!("the points of {dates} dates and {pairs} pairs");
        let (busy, footprint) = budget.first_that_fits(splits, &work)?;
        let acquisitions = Acquisitions::new(&model.stack.years, model.stack.baselines.as_deref());
        let network = PointNetwork { size, acquisitions, pairs: model.pairs().to_vec(), simd };
        Ok(Self { network: Arc::new(network), footprint, busy })
    }

    /// Writes the layers [`POINTS`](layers::POINTS), [`ROLES`](layers::ROLES),
    /// [`SCATTERER_COHERENCE`](layers::SCATTERER_COHERENCE) and [`SCATTERER_CLASSES`](layers::SCATTERER_CLASSES).
    ///
    /// `store` has the layers of linking and grouping, in ministacks of `ministack` dates, and of unwrapping.
    ///
    /// # Errors
    ///
    /// Fails if a layer cannot be read, or if the sink fails.
    pub fn run(
        &self,
        executor: &mut impl Executor,
        store: &impl LayerStore,
        ministack: usize,
        sink: Arc<dyn Sink>,
    ) -> Result<SolvedPoints> {
        let (network, blocks) = (Arc::clone(&self.network), self.network.blocks());
        let stacks = self.stacks(store, ministack);
        let pairs = InversionInput::of_unwrapped(store, &network.pairs).pairs;
        let classes = store.plane(layers::LINKED_CLASSES);
        let dispatcher =
            executor.dispatcher(&Workload { workers: self.busy, ..Workload::all(&blocks) })?;
        let output = executor.dataflow_to_end(
            "joining points",
            self.footprint.cache,
            move |scope, status| {
                let ((rects, dispatch), mut pairs) =
                    (Dispatch::new(scope, &dispatcher, 1, status), pairs.reader());
                let (tiles, joins) = (rects.work("Read", status, stacks.reader())).solve_points(
                    &network,
                    status,
                    move |rect, take| {
                        pairs(rect)?.try_for_each(|pair| {
                            pair.map(|pair| {
                                pair.components
                                    .iter()
                                    .for_each(|all| take(pair.phase.view(), all.view()))
                            })
                        })
                    },
                );
                let (network, classes, totals) =
                    (Arc::clone(&network), classes.clone(), status.clone());
                let layers = tiles.work("Classify", status, move |tile| {
                    let used = tile.gap_uses.iter().enumerate().filter(|(_, uses)| **uses > 0);
                    used.for_each(|(pair, &uses)| totals.count(&uses_of(pair), uses));
                    let classes = classes.read(tile.rect)?;
                    Ok(into_layers(tile, &network, &classes))
                });
                joins.concat(discard(sink.write(dispatch.release(layers), &sink.blocks(), status)))
            },
        )?;
        let candidates = GapPairs::new(self.network.acquisitions.dates());
        let uses = |pair| output.totals.get(&uses_of(pair)).copied().unwrap_or(0);
        let uses = Vec::from_iter((0..candidates.candidates().len()).map(uses));
        let mut joins = Vec::from_iter(executor.gather(output.records)?.into_iter().flatten());
        joins.sort_by_key(|(pair, _)| *pair);
        let joins = joins.into_iter().map(|(_, joins)| joins).collect();
        Ok(SolvedPoints { joins, gap_pairs: candidates.choose(&uses, self.network.size) })
    }

    fn stacks(&self, store: &impl LayerStore, ministack: usize) -> Source<BlockStack> {
        let (dates, simd) = (self.network.acquisitions.dates(), self.network.simd);
        let of_date = |date| {
            let words = [layers::PHASE, layers::GROUPS].map(|id| store.plane::<u16>(id.at(date)));
            (words, store.plane::<u8>(layers::RESIDUAL.at(date)))
        };
        let by_date = Vec::from_iter((0..dates).map(of_date));
        let of_ministack = |number| store.plane(layers::GROUPED_COHERENCE.at(number));
        let by_ministack = Vec::from_iter((0..dates.div_ceil(ministack)).map(of_ministack));
        let dispersion = store.plane(layers::DISPERSION);
        Source::new(move || {
            let mut by_date = Vec::from_iter(by_date.iter().map(|(words, residuals)| {
                (words.each_ref().map(Source::reader), residuals.reader())
            }));
            let mut by_ministack = Vec::from_iter(by_ministack.iter().map(Source::reader));
            let mut dispersion = dispersion.reader();
            Ok(move |rect| {
                let mut stack = BlockStack::new(simd, rect, dates, dispersion(rect)?);
                for (dates, coherence) in by_date.chunks_mut(ministack).zip(&mut by_ministack) {
                    let coherence = coherence(rect)?;
                    for ([phases, groups], residuals) in dates {
                        let memberships = (ndarray::Zip::from(&groups(rect)?)
                            .and(&residuals(rect)?))
                        .map_collect(|&group, &residual| Membership::new(group, residual));
                        stack.push(phases(rect)?.view(), memberships.view(), coherence.view());
                    }
                }
                Ok(stack)
            })
        })
    }
}

fn uses_of(gap_pair: usize) -> String {
    format!("points that need gap pair {gap_pair}")
}

/// Each pair's plane is made only as the sink asks for it.
fn into_layers(tile: PointsTile, network: &PointNetwork, classes: &ndarray::Array2<u8>) -> Layers {
    let (rect, pairs) = (tile.rect, network.pairs.clone().into_iter().enumerate());
    Layers::of(layers::ROLES, Tile::from_plane(rect, tile.layers.roles.clone()))
        .with(
            layers::SCATTERER_COHERENCE,
            Tile::from_plane(rect, tile.layers.temporal_coherence.clone()),
        )
        .with(layers::SCATTERER_CLASSES, Tile::from_plane(rect, tile.layers.classes(classes)))
        .with_all(pairs.map(move |(place, pair)| {
            let points = Tile::new(rect, tile.pair(place).view().map(|point| point.0));
            Ok((layers::POINTS.at(pair_index(pair)), AnyTile::U32(points)))
        }))
}
