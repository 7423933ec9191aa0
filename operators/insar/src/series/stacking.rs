use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use swathflow_kernels::series::{
    Inversion, LosGeometry, QualityMasks, ReferencePoint, UnwrappedPair,
};
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Gathering, gather};

use super::input::PairStack;
use super::invert::PairsTile;
use super::refer::refer;
use crate::unwrap::{UnwrappedTile, Unwrapping};

/// The step from [`unwrap_pairs`](crate::UnwrapPairs::unwrap_pairs) to
/// [`invert_network`](crate::InvertNetwork::invert_network), within one dataflow.
pub trait ReferToPixel<'scope, T: ImageTime> {
    /// Stacks each block of all the pairs of `inversion`, relative to `pixel`, as
    /// [`refer_pairs`](crate::ReferPairs::refer_pairs) does. A pair that is not trusted at `pixel` is left out.
    ///
    /// A block waits on its owner for all its pairs, and for the block that holds `pixel`.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use swathflow_insar::prelude::*;
    ///
    /// // Each year, the phase of `earlier x conj(later)` grows by 0.1 radians for each column.
    /// let size = Shape::new(40, 600);
    /// let sample = |(date, _, col)| Complex32::cis(-0.1 * (date * col) as f32);
    /// let stack = Tile::whole(ndarray::Array3::from_shape_fn((3, 40, 600), sample));
    /// let pairs = vec![(0, 1), (0, 2), (1, 2)];
    /// let inversion = Arc::new(Inversion::new(Network::new(vec![0.0, 1.0, 2.0], pairs.clone())));
    /// let (grid, on) = (Grid::new(size, Shape::square(200)), Unwrapping::new(size));
    /// let multilook = Multilook { looks: Shape::square(1), window: Shape::square(3) };
    /// let velocity = run_locally(2, move |scope, status| {
    ///     let table = if scope.index() == 0 { pairs.clone() } else { Vec::new() };
    ///     (grid.split(&stack, scope.index(), scope.peers()).to_stream(scope))
    ///         .exchange_halo(&grid, multilook.halo(), status)
    ///         .interfere(table.to_stream(scope), &grid, multilook, Default::default(), status)
    ///         .unwrap_pairs(on, status)
    ///         .refer_to_pixel((20, 10), on, &inversion, status)
    ///         .invert_network(&inversion, Default::default(), status)
    ///         .map(|(rect, series, _)| Tile::from_plane(rect, series.velocity))
    ///         .collect_image(size, status)
    /// })?;
    /// assert!((velocity[0][(0, 20, 590)] - 58.0).abs() < 1e-3);
    /// # Ok::<(), Error>(())
    /// ```
    fn refer_to_pixel(
        self,
        pixel: (usize, usize),
        on: Unwrapping,
        inversion: &Arc<Inversion>,
        status: &Status,
    ) -> StreamVec<'scope, T, (PairsTile, (QualityMasks, LosGeometry))>;
}

impl<'scope, T: ImageTime> ReferToPixel<'scope, T>
    for StreamVec<'scope, T, ((usize, usize), UnwrappedTile)>
{
    fn refer_to_pixel(
        self,
        pixel @ (row, col): (usize, usize),
        on: Unwrapping,
        inversion: &Arc<Inversion>,
        status: &Status,
    ) -> StreamVec<'scope, T, (PairsTile, (QualityMasks, LosGeometry))> {
        let (blocks, peers, inversion) = (on.blocks(), self.scope().peers(), Arc::clone(inversion));
        let places = BTreeMap::from_iter(inversion.network.pairs().iter().copied().zip(0..));
        let pairs = places.len();
        let placed = self.flat_map(move |(pair, tile)| Some((*places.get(&pair)?, tile)));
        let (nothing, messages) = placed.fork(move |(place, tile)| {
            let rect = tile.phase.rect();
            let at_pixel = rect.contains(row, col).then(|| (0, row - rect.top, col - rect.left));
            let values = at_pixel.map(|at| (tile.phase.view()[at], tile.components.view()[at]));
            let to_all = values.into_iter().flat_map(move |values| {
                (0..peers).map(move |worker| (worker, (place, Piece::Reference(values))))
            });
            let owner = blocks.owner(blocks.tile_at(rect.top, rect.left), peers);
            (None, to_all.chain([(owner, (place, Piece::Block(Box::new(tile))))]))
        });
        let begin = move || Stacks { pairs, reference: BTreeMap::new(), blocks: BTreeMap::new() };
        gather("StackPairs", nothing, messages, status, begin).work(
            "Refer",
            status,
            move |(stack, values)| {
                let trusted =
                    |(phase, component)| (if component > 0 { phase } else { f32::NAN }, component);
                let (phases, components) = values.into_iter().map(trusted).unzip();
                refer(
                    stack,
                    &ReferencePoint { pixel, phases, components, bridges: Vec::new() },
                    &inversion,
                )
            },
        )
    }
}

#[derive(Clone, Serialize, Deserialize)]
enum Piece {
    Block(Box<UnwrappedTile>),
    /// The phase and the component at the reference pixel.
    Reference((f32, u32)),
}

/// The pieces that have come to one worker, each by its pair's place in the network.
struct Stacks {
    pairs: usize,
    reference: BTreeMap<usize, (f32, u32)>,
    blocks: BTreeMap<Rect, BTreeMap<usize, UnwrappedTile>>,
}

impl Gathering for Stacks {
    type Local = Infallible;
    type Message = (usize, Piece);
    type Output = (PairStack, Vec<(f32, u32)>);

    fn keep(&mut self, local: Infallible, _: &mut Vec<Self::Output>) -> Result<()> {
        match local {}
    }

    fn receive(
        &mut self,
        (place, piece): Self::Message,
        ready: &mut Vec<Self::Output>,
    ) -> Result<()> {
        match piece {
            Piece::Block(tile) => {
                self.blocks.entry(tile.phase.rect()).or_default().extend([(place, *tile)])
            }
            Piece::Reference(values) => self.reference.extend([(place, values)]),
        }
        let has_reference = self.reference.len() == self.pairs;
        let (complete, waiting): (BTreeMap<_, _>, _) = std::mem::take(&mut self.blocks)
            .into_iter()
            .partition(|(_, tiles)| has_reference && tiles.len() == self.pairs);
        self.blocks = waiting;
        ready.extend(complete.into_iter().map(|(rect, tiles)| {
            let pairs = tiles.into_values().map(|tile| {
                let components = Some(tile.components.into_plane());
                Ok(UnwrappedPair { phase: tile.phase.into_plane(), coherence: None, components })
            });
            (PairStack::new(rect, pairs), self.reference.values().copied().collect())
        }));
        Ok(())
    }

    fn waiting(&self) -> Option<String> {
        self.blocks
            .keys()
            .next()
            .map(|rect| format!("the pairs of {rect}, or the reference pixel,"))
    }
}
