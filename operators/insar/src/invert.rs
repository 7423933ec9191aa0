use std::sync::Arc;

use swathflow_kernels::series::{Inversion, Series};
use swathflow_tiles::{ImageTime, Rect, Result, Status, Tile, Work, bail};
use timely::dataflow::StreamVec;

use crate::InstructionSet;

/// One tile of a network of unwrapped pairs.
#[derive(Clone, Debug)]
pub struct PairsTile {
    /// A plane for each pair: radians from a reference that all share, or NaN.
    pub phases: Tile<f32>,
    /// The same planes, to weight the pairs by.
    pub coherence: Option<Tile<f32>>,
}

impl PairsTile {
    /// What the operator does with each tile.
    pub fn invert(&self, inversion: &Inversion, simd: InstructionSet) -> Result<Series> {
        let (rect, pairs) = (self.phases.rect(), inversion.network.pairs().len());
        if [&self.phases]
            .into_iter()
            .chain(&self.coherence)
            .any(|tile| (tile.rect(), tile.planes()) != (rect, pairs))
        {
            bail!(
                "the tile of {rect} must have a phase, and any coherence, for each of {pairs} pairs"
            );
        }
        Ok(inversion.invert(
            simd,
            rect,
            self.phases.view(),
            self.coherence.as_ref().map(Tile::view),
        ))
    }
}

/// Time series and velocities from unwrapped pairs.
pub trait InvertNetwork<'scope, T: ImageTime, K> {
    /// Solves each pixel by itself, from the pairs that it has. Tiles stay on their worker, and nothing is
    /// held. What comes with a tile is passed on with its results.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use swathflow_insar::{InvertNetwork, Inversion, Network, PairsTile};
    /// use swathflow_tiles::timely::dataflow::operators::ToStream;
    /// use swathflow_tiles::{Tile, run_locally};
    ///
    /// let network = Network::new(vec![0.0, 0.5, 1.0], vec![(0, 1), (1, 2), (0, 2)]);
    /// let inversion = Arc::new(Inversion::new(network));
    /// let phases = Tile::whole(ndarray::array![[[1.0]], [[f32::NAN]], [[2.0]]]);
    /// let results = run_locally(1, move |scope, status| {
    ///     [(PairsTile { phases: phases.clone(), coherence: None }, ())]
    ///         .to_stream(scope)
    ///         .invert_network(&inversion, Default::default(), status)
    /// })?;
    /// let (_, series, ()) = &results[0];
    /// assert!((series.velocity[(0, 0)] - 2.0).abs() < 1e-6);
    /// # Ok::<(), swathflow_tiles::Error>(())
    /// ```
    fn invert_network(
        self,
        inversion: &Arc<Inversion>,
        simd: InstructionSet,
        status: &Status,
    ) -> StreamVec<'scope, T, (Rect, Series, K)>;
}

impl<'scope, T: ImageTime, K: 'static> InvertNetwork<'scope, T, K>
    for StreamVec<'scope, T, (PairsTile, K)>
{
    fn invert_network(
        self,
        inversion: &Arc<Inversion>,
        simd: InstructionSet,
        status: &Status,
    ) -> StreamVec<'scope, T, (Rect, Series, K)> {
        let inversion = Arc::clone(inversion);
        self.work("Invert", status, move |(tile, kept)| {
            Ok((tile.phases.rect(), tile.invert(&inversion, simd)?, kept))
        })
    }
}
