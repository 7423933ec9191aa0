use std::sync::Arc;

use serde::{Deserialize, Serialize};
use swathflow_kernels::InstructionSet;
use swathflow_kernels::series::{Inversion, Series};
use swathflow_tiles::prelude::*;

/// One tile of a network of unwrapped pairs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PairsTile {
    /// The phases in radians from a reference that all share, with a plane for each pair and NaN for no data.
    pub phases: Tile<f32>,
    /// The coherence from 0 to 1, which weights the pairs, with a plane for each.
    pub coherence: Option<Tile<f32>>,
}

impl PairsTile {
    /// Inverts this tile, as [`invert_network`](InvertNetwork::invert_network) does.
    ///
    /// # Errors
    ///
    /// Fails unless it has a plane for each of the network's pairs.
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

/// The small-baseline inversion of unwrapped pairs for time series and velocities.
pub trait InvertNetwork<'scope, T: ImageTime, K> {
    /// Solves each pixel by itself, from the pairs that it has. Tiles stay on their worker, and nothing is
    /// held. Each record's second part, of any type, is passed on with its results.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use swathflow_insar::prelude::*;
    ///
    /// let network = Network::new(vec![0.0, 0.5, 1.0], vec![(0, 1), (1, 2), (0, 2)]);
    /// let inversion = Arc::new(Inversion::new(network));
    /// let phases = Tile::whole(ndarray::array![[[1.0]], [[f32::NAN]], [[2.0]]]);
    /// let results = run_locally(1, move |scope, status| {
    ///     [(PairsTile { phases: phases.clone(), coherence: None }, ())]
    ///         .to_stream(scope)
    ///         .invert_network(&inversion, InstructionSet::default(), status)
    /// })?;
    /// let (_, series, ()) = &results[0];
    /// assert!((series.velocity[(0, 0)] - 2.0).abs() < 1e-6);
    /// # Ok::<(), Error>(())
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
