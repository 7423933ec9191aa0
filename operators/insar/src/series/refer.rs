use std::sync::Arc;

use swathflow_kernels::series::{Inversion, LosGeometry, QualityMasks, ReferencePoint};
use swathflow_tiles::prelude::*;

use super::input::PairStack;
use super::invert::PairsTile;

/// The referencing of unwrapped pairs, which prepares them for [`invert_network`](crate::InvertNetwork::invert_network).
pub trait ReferPairs<'scope, T: ImageTime> {
    /// Subtracts the phase of `reference` from each pair, and leaves out the ground that unwrapping did not
    /// connect to it. Windows stay on their worker, and nothing is held.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use swathflow_insar::prelude::*;
    ///
    /// let inversion = Arc::new(Inversion::new(Network::new(vec![0.0, 1.0], vec![(0, 1)])));
    /// let reference = ReferencePoint { pixel: (0, 0), phases: vec![5.0], components: vec![1], bridges: Vec::new() };
    /// let (phases, reference) = (Tile::whole(ndarray::array![[[5.0, 7.0]]]), Arc::new(reference));
    /// let tiles = run_locally(1, move |scope, status| {
    ///     [PairStack::from(phases.clone())].to_stream(scope).refer_pairs(&reference, &inversion, status)
    /// })?;
    /// assert_eq!(tiles[0].0.phases.view(), ndarray::array![[[0.0, 2.0]]]);
    /// # Ok::<(), Error>(())
    /// ```
    fn refer_pairs(
        self,
        reference: &Arc<ReferencePoint>,
        inversion: &Arc<Inversion>,
        status: &Status,
    ) -> StreamVec<'scope, T, (PairsTile, (QualityMasks, LosGeometry))>;
}

impl<'scope, T: ImageTime> ReferPairs<'scope, T> for StreamVec<'scope, T, PairStack> {
    fn refer_pairs(
        self,
        reference: &Arc<ReferencePoint>,
        inversion: &Arc<Inversion>,
        status: &Status,
    ) -> StreamVec<'scope, T, (PairsTile, (QualityMasks, LosGeometry))> {
        let (reference, inversion) = (Arc::clone(reference), Arc::clone(inversion));
        self.work("Refer", status, move |stack| refer(stack, &reference, &inversion))
    }
}

pub(crate) fn refer(
    stack: PairStack,
    reference: &ReferencePoint,
    inversion: &Inversion,
) -> Result<(PairsTile, (QualityMasks, LosGeometry))> {
    let PairStack { rect, pairs, temporal_coherence, roles, line_of_sight, .. } = stack;
    let referenced = reference.refer(inversion, rect.shape(), pairs, roles)?;
    let coherence = referenced.coherence.map(|all| Tile::new(rect, all));
    let masks = QualityMasks { temporal_coherence, ..referenced.masks };
    Ok((
        PairsTile { phases: Tile::new(rect, referenced.phases), coherence },
        (masks, line_of_sight),
    ))
}
