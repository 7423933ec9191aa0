use std::collections::BTreeMap;

use swathflow_kernels::series::{Lattice, ReferencePoint};
use swathflow_tiles::collect_records;
use swathflow_tiles::prelude::*;

use super::input::PairStack;
use super::model::TimeSeriesModel;

/// The bridging of connected components, across the gaps that unwrapping could not cross.
pub trait FindBridges<'scope, T: ImageTime> {
    /// Guesses the [`ReferencePoint::bridges`] of each pair, from the phase on either side of the gaps.
    ///
    /// Each window is sampled where it is, on a coarse lattice. Worker 0 gives the bridges once all have been.
    ///
    /// ```
    /// use swathflow_insar::prelude::*;
    /// use swathflow_insar::UnwrappedPair;
    ///
    /// // The far bank of a river was unwrapped two cycles too high.
    /// let stack = StackMetadata::new(Shape::new(1, 3), [0, 12], 0.056);
    /// let model = TimeSeriesModel::new(stack, vec![(0, 1)], InvertMethod::default(), &SeriesOptions::default())?;
    /// let reference = ReferencePoint { pixel: (0, 0), phases: vec![0.0], components: vec![1], bridges: Vec::new() };
    /// let found = run_locally(1, move |scope, status| {
    ///     let (phase, components) = (ndarray::array![[0.0, f32::NAN, 12.7]], Some(ndarray::array![[1, 0, 2]]));
    ///     let pair = UnwrappedPair { phase, coherence: None, components };
    ///     let stack = PairStack::new(Rect::whole(model.stack.size), [Ok(pair)]);
    ///     [stack].to_stream(scope).find_bridges(&model, &reference, status)
    /// })?;
    /// assert_eq!(found[0][0][&2], -2);
    /// # Ok::<(), Error>(())
    /// ```
    fn find_bridges(
        self,
        model: &TimeSeriesModel,
        reference: &ReferencePoint,
        status: &Status,
    ) -> StreamVec<'scope, T, Vec<BTreeMap<u32, i32>>>;
}

impl<'scope, T: ImageTime> FindBridges<'scope, T> for StreamVec<'scope, T, PairStack> {
    fn find_bridges(
        self,
        model: &TimeSeriesModel,
        reference: &ReferencePoint,
        status: &Status,
    ) -> StreamVec<'scope, T, Vec<BTreeMap<u32, i32>>> {
        let (lattice, least) = (Lattice::new(model.stack.size), model.least_coherence);
        let samples = self.work("Survey", status, move |stack| {
            let PairStack { rect, pairs, temporal_coherence, .. } = stack;
            let is_good = |pixel| temporal_coherence.as_ref().is_none_or(|all| all[pixel] >= least);
            pairs.map(|pair| Ok(lattice.sample_components(rect, &pair?, is_good))).collect()
        });
        let homes = reference.components.clone();
        collect_records(samples, status).map(move |windows: Vec<Vec<_>>| {
            let of_pair =
                |pair: usize| windows.iter().flat_map(|pairs| &pairs[pair]).copied().collect();
            homes
                .iter()
                .enumerate()
                .map(|(pair, &home)| lattice.bridge(of_pair(pair), home))
                .collect()
        })
    }
}
