use std::sync::Arc;

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};
use swathflow_kernels::points::{
    Acquisitions, BLOCK, BlockNetwork, BlockStack, BlockVotes, Joins, PixelLayers,
    PointBlockSummary, PointPhase,
};
use swathflow_tiles::prelude::*;
use swathflow_tiles::{ShareWithNeighbours, gather};
use timely::dataflow::operators::Exchange;

use crate::counted::Counted;
use swathflow_kernels::InstructionSet;
use swathflow_kernels::groups::GapPairs;

/// The settings of a network of points, which are persistent scatterers.
#[derive(Clone, Debug)]
pub struct PointNetwork {
    /// The image's size.
    pub size: Shape,
    /// The dates' times, and any baselines.
    pub acquisitions: Acquisitions,
    /// The earlier and the later date of each pair.
    pub pairs: Vec<(usize, usize)>,
    /// The CPU's instruction set. The results are the same with any.
    pub simd: InstructionSet,
}

impl PointNetwork {
    /// Returns the blocks. They are part of the method, and so are fixed.
    pub fn blocks(&self) -> Grid {
        Grid::new(self.size, BLOCK)
    }
}

/// The points of one block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PointsTile {
    /// The block's pixels.
    pub rect: Rect,
    /// Each pixel's role and temporal coherence.
    pub layers: PixelLayers,
    /// The number of points whose bad dates each of the [`GapPairs`] would cross.
    pub gap_uses: Vec<u64>,
    pixels: Vec<(usize, usize)>,
    /// By pair, and then by those pixels.
    phases: Vec<Vec<PointPhase>>,
}

impl PointsTile {
    /// Returns the points' phases in one of the pairs, as [`Joins::apply`] takes them.
    pub fn pair(&self, pair: usize) -> Tile<PointPhase> {
        let mut plane = Array2::default(self.layers.roles.dim());
        self.pixels
            .iter()
            .zip(&self.phases[pair])
            .for_each(|(&pixel, &phase)| plane[pixel] = phase);
        Tile::from_plane(self.rect, plane)
    }
}

/// Takes one block of the next pair as it was unwrapped: its phase in radians, and its components.
pub type TakePair<'a> = &'a mut dyn FnMut(ArrayView2<f32>, ArrayView2<u32>);

/// The solution of persistent scatterers as a network of arcs, together with the distributed ones.
pub trait SolvePoints<'scope, T: ImageTime> {
    /// Selects the points of each of [`PointNetwork::blocks`], on whichever worker it comes, and unwraps their
    /// arcs in time and space. `read_pairs` must pass that block of each unwrapped
    /// pair in turn, so that no more than one is held.
    ///
    /// A block's points go on at once. A summary goes to the block's owner, its rim to the blocks above and to the left, and its votes on each
    /// pair to that pair's worker. The second stream has each pair's number and [`Joins`], once all blocks have voted.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use ndarray::Array2;
    /// use swathflow_insar::prelude::*;
    /// use swathflow_insar::kernels::groups::round_phase;
    /// use swathflow_insar::{Acquisitions, BlockStack, Membership, PointNetwork, Role};
    ///
    /// // Three targets that move at different speeds, and nothing between them.
    /// let (size, simd, targets) = (Shape::new(1, 30), InstructionSet::default(), [2, 15, 27]);
    /// let times = Vec::from_iter((0..24).map(f64::from));
    /// let pairs = Vec::from_iter((1..24).map(|date| (date - 1, date)));
    /// let settings = Arc::new(PointNetwork { size, acquisitions: Acquisitions::new(&times, None), pairs, simd });
    /// let tiles = run_locally(1, move |scope, status| {
    ///     let dispersion = Array2::from_shape_fn((1, 30), |at| if targets.contains(&at.1) { 0.1 } else { f32::NAN });
    ///     let mut block = BlockStack::new(simd, Rect::whole(size), 24, dispersion);
    ///     let own_phase = Array2::from_elem((1, 30), Membership::new(Membership::OWN_PHASE, 0));
    ///     for date in 0..24 {
    ///         let slc = Array2::from_shape_fn((1, 30), |at| Complex32::cis(0.05 * (date * at.1) as f32));
    ///         block.push(slc.mapv(round_phase).view(), own_phase.view(), Array2::ones((1, 30)).view());
    ///     }
    ///     let (tiles, _joins) = [block].to_stream(scope).solve_points(&settings, status, |_, take| {
    ///         (0..23).for_each(|_| take(Array2::zeros((1, 30)).view(), Array2::zeros((1, 30)).view()));
    ///         Ok(())
    ///     });
    ///     tiles
    /// })?;
    /// assert!(targets.iter().all(|&col| tiles[0].layers.roles[(0, col)] == Role::Point as u8));
    /// # Ok::<(), Error>(())
    /// ```
    fn solve_points(
        self,
        settings: &Arc<PointNetwork>,
        status: &Status,
        read_pairs: impl FnMut(Rect, TakePair) -> Result<()> + 'static,
    ) -> (StreamVec<'scope, T, PointsTile>, StreamVec<'scope, T, (usize, Joins)>);
}

impl<'scope, T: ImageTime> SolvePoints<'scope, T> for StreamVec<'scope, T, BlockStack> {
    fn solve_points(
        self,
        settings: &Arc<PointNetwork>,
        status: &Status,
        mut read_pairs: impl FnMut(Rect, TakePair) -> Result<()> + 'static,
    ) -> (StreamVec<'scope, T, PointsTile>, StreamVec<'scope, T, (usize, Joins)>) {
        let (blocks, peers) = (settings.blocks(), self.scope().peers());
        let (for_blocks, for_rims, grid) =
            (Arc::clone(settings), Arc::clone(settings), blocks.clone());
        let gap_pairs = GapPairs::new(settings.acquisitions.dates());
        let (tiles, summaries) = self
            .work("Points", status, move |stack| {
                solve_block(&for_blocks, &gap_pairs, stack, &mut read_pairs)
            })
            .fork(move |(tile, summary): (PointsTile, PointBlockSummary)| {
                let id = grid.tile_at(tile.rect.top, tile.rect.left);
                (Some(tile), Some((id, summary)))
            });
        let (grid, expected) = (blocks.clone(), blocks.ids().len());
        let owners = blocks.clone();
        let (nothing, votes) = summaries
            .exchange(move |(id, _)| owners.owner(*id, peers) as u64)
            .share_with_neighbours(&blocks, status, move |summary, to| {
                summary.border_facing(grid.rect(to))
            })
            .work("Rims", status, move |(_, summary, rims)| {
                Ok(summary.into_votes(for_rims.simd, &for_rims.acquisitions, &rims))
            })
            .fork(move |votes| {
                (None, votes.into_iter().enumerate().map(move |it| (it.0 % peers, it)))
            });
        let begin = move || Counted::new(expected, |(pair, _): &(usize, BlockVotes)| *pair, "pair");
        let joins =
            gather("Votes", nothing, votes, status, begin).work("Join", status, |(pair, votes)| {
                Ok((pair, Joins::settle(votes.into_iter().map(|(_, votes)| votes).collect())))
            });
        (tiles, joins)
    }
}

fn solve_block(
    settings: &PointNetwork,
    gap_pairs: &GapPairs,
    stack: BlockStack,
    read_pairs: &mut impl FnMut(Rect, TakePair) -> Result<()>,
) -> Result<(PointsTile, PointBlockSummary)> {
    let (rect, blocks, dates) = (stack.rect(), settings.blocks(), settings.acquisitions.dates());
    if blocks.cover(rect) != rect || blocks.overlapping(rect).count() != 1 || stack.dates() != dates
    {
        bail!("the stack of {rect} is not a block of {BLOCK} with {dates} dates");
    }
    let (network, layers) = BlockNetwork::new(&stack, &settings.acquisitions);
    drop(stack);
    let (mut summary, mut phases, mut pairs) =
        (PointBlockSummary::new(&network), Vec::new(), settings.pairs.iter());
    read_pairs(rect, &mut |phase, components| {
        phases.extend(
            pairs.next().map(|&pair| network.solve_pair(pair, phase, components, &mut summary)),
        )
    })?;
    if phases.len() < settings.pairs.len() {
        bail!("the block {rect} has {} of its {} pairs", phases.len(), settings.pairs.len());
    }
    let gap_uses = network.count_uses(gap_pairs);
    Ok((PointsTile { rect, layers, gap_uses, pixels: network.points(), phases }, summary))
}
