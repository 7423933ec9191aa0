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
use super::reference::count_groups;
use crate::unwrap::{UnwrappedTile, Unwrapping};

/// The step from [`unwrap_pairs`](crate::UnwrapPairs::unwrap_pairs) to
/// [`invert_network`](crate::InvertNetwork::invert_network), within one dataflow.
pub trait ReferToPixel<'scope, T: ImageTime> {
    /// Stacks each block of all the pairs of `inversion`, relative to `pixel`, as
    /// [`refer_pairs`](crate::ReferPairs::refer_pairs) does. `pixel` is a (row, column) of the interferograms.
    /// A pair that is not trusted there is left out, and it is an error if the rest do not connect their dates.
    ///
    /// A block waits on its owner for all its pairs, and for the block that holds `pixel`.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use swathflow_insar::prelude::*;
    ///
    /// // The ground moves toward the sensor by 0.2 mm a year for each column.
    /// let (size, wavelength) = (Shape::new(80, 1201), 0.0555);
    /// let scale = -wavelength / (4.0 * std::f64::consts::PI);
    /// let sample = |(date, _, col)| Complex32::cis((-0.0002 * (date * col) as f64 / scale) as f32);
    /// let stack = Tile::whole(ndarray::Array3::from_shape_fn((3, size.rows, size.cols), sample));
    /// let pairs = vec![(0, 1), (0, 2), (1, 2)];
    /// let network = Network::new(vec![0.0, 1.0, 2.0], pairs.clone());
    /// let inversion = Arc::new(Inversion { scale, ..Inversion::new(network) });
    /// let multilook = Multilook { looks: Shape::square(2), window: Shape::square(3) };
    /// let (grid, unwrapping) = (Grid::new(size, Shape::square(200)), Unwrapping::new(size.over(multilook.looks)));
    /// let velocity = run_locally(2, move |scope, status| {
    ///     (grid.split(&stack, scope.index(), scope.peers()).to_stream(scope))
    ///         .exchange_halo(&grid, multilook.halo(), status)
    ///         .interfere(pairs.clone().to_stream(scope), &grid, multilook, InstructionSet::default(), status)
    ///         .unwrap_pairs(unwrapping, status)
    ///         .refer_to_pixel((20, 10), unwrapping, &inversion, status)
    ///         .invert_network(&inversion, InstructionSet::default(), status)
    ///         .map(|(rect, mut series, (masks, _))| {
    ///             masks.apply(&mut series, 0.7); // No velocity where it is disconnected or incoherent.
    ///             Tile::from_plane(rect, series.velocity)
    ///         })
    ///         .collect_image(unwrapping.size, status)
    /// })?;
    /// assert!((velocity[0][(0, 20, 510)] - 0.2).abs() < 1e-4, "metres a year, 1000 columns from the reference");
    /// # Ok::<(), Error>(())
    /// ```
    fn refer_to_pixel(
        self,
        pixel: (usize, usize),
        settings: Unwrapping,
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
        settings: Unwrapping,
        inversion: &Arc<Inversion>,
        status: &Status,
    ) -> StreamVec<'scope, T, (PairsTile, (QualityMasks, LosGeometry))> {
        let (blocks, peers, inversion) =
            (settings.blocks(), self.scope().peers(), Arc::clone(inversion));
        if !Rect::whole(settings.size).contains(row, col) {
            status.fail(Error::usage(format!(
                "the reference {row},{col} is outside {}",
                settings.size
            )));
        }
        let places = BTreeMap::from_iter(inversion.network.pairs().iter().copied().zip(0..));
        let pairs = Arc::<[_]>::from(inversion.network.pairs());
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
        let begin = move || Stacks { pairs: Arc::clone(&pairs), ..Stacks::default() };
        let stacks = gather("StackPairs", nothing, messages, status, begin);
        stacks.work("Refer", status, move |(stack, values)| {
            let groups = count_groups(&inversion.network, |pair| values[pair].1 > 0);
            if groups == 0 {
                bail!("the reference {row},{col} has no data, or is not trusted, in any pair");
            } else if groups > 1 {
                bail!("the pairs that are trusted at the reference {row},{col} form {groups} groups of dates, not one");
            }
            let trusted = |(phase, label)| (if label > 0 { phase } else { f32::NAN }, label);
            let (phases, components) = values.into_iter().map(trusted).unzip();
            let reference = ReferencePoint { pixel, phases, components, bridges: Vec::new() };
            refer(stack, &reference, &inversion)
        })
    }
}

#[derive(Clone, Serialize, Deserialize)]
enum Piece {
    Block(Box<UnwrappedTile>),
    /// The phase and the component at the reference pixel.
    Reference((f32, u32)),
}

/// The pieces that have come to one worker, each by its pair's place in the network.
#[derive(Default)]
struct Stacks {
    pairs: Arc<[(usize, usize)]>,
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
        let mut changed = match piece {
            Piece::Block(tile) => {
                let rect = tile.phase.rect();
                self.blocks.entry(rect).or_default().insert(place, *tile);
                vec![rect]
            }
            Piece::Reference(values) => {
                self.reference.insert(place, values);
                Vec::from_iter(self.blocks.keys().copied())
            }
        };
        if self.reference.len() < self.pairs.len() {
            return Ok(());
        }
        changed.retain(|rect| self.blocks[rect].len() == self.pairs.len());
        let complete = changed.iter().filter_map(|rect| self.blocks.remove_entry(rect));
        ready.extend(complete.map(|(rect, tiles)| {
            let pairs = tiles.into_values().map(|tile| {
                let components = Some(tile.components.into_plane());
                Ok(UnwrappedPair { phase: tile.phase.into_plane(), coherence: None, components })
            });
            (PairStack::new(rect, pairs), self.reference.values().copied().collect())
        }));
        Ok(())
    }

    fn waiting(&self) -> Option<String> {
        let (rect, tiles) = self.blocks.first_key_value()?;
        let has_come = |place| tiles.contains_key(&place) && self.reference.contains_key(&place);
        let (_, pair) = self.pairs.iter().enumerate().find(|(place, _)| !has_come(*place))?;
        Some(format!("the pair {pair:?} of {rect}"))
    }
}
