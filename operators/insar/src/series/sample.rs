use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use swathflow_kernels::series::{
    Inversion, Lattice, LosGeometry, Network, PairSamples, PixelPairs, QualityMasks, ReferencePoint,
};
use swathflow_tiles::prelude::*;

use super::input::PairStack;
use super::invert::PairsTile;
use super::model::TimeSeriesModel;
use super::refer::refer;

/// Referenced pairs, as [`refer_pairs`](crate::ReferPairs::refer_pairs) gives them.
type Referred<'scope, T> = StreamVec<'scope, T, (PairsTile, (QualityMasks, LosGeometry))>;

/// The sampling of all pairs at a few pixels, which are gathered as [`PairSamples`] to judge the pairs by.
pub trait SamplePairs<'scope, T: ImageTime> {
    /// Gives the pixels of `lattice`. Windows stay on their worker, and nothing is held.
    ///
    /// ```
    /// use swathflow_insar::kernels::series::Lattice;
    /// use swathflow_insar::prelude::*;
    ///
    /// let pixels = run_locally(1, |scope, status| {
    ///     let stack = PairStack::from(Tile::whole(ndarray::Array3::<f32>::zeros((3, 2, 5))));
    ///     [stack].to_stream(scope).sample_pairs(Lattice::with_edge(Shape::new(2, 5), 4), status)
    /// })?;
    /// assert_eq!(Vec::from_iter(pixels.iter().map(|it| it.pixel)), [(0, 0), (0, 4)]);
    /// # Ok::<(), Error>(())
    /// ```
    fn sample_pairs(self, lattice: Lattice, status: &Status) -> StreamVec<'scope, T, PixelPairs>;

    /// Does both [`refer_pairs`](crate::ReferPairs::refer_pairs) and [`sample_pairs`](Self::sample_pairs), and reads
    /// each pair once.
    fn refer_and_sample_pairs(
        self,
        reference: &Arc<ReferencePoint>,
        inversion: &Arc<Inversion>,
        lattice: Lattice,
        status: &Status,
    ) -> (Referred<'scope, T>, StreamVec<'scope, T, PixelPairs>);
}

impl<'scope, T: ImageTime> SamplePairs<'scope, T> for StreamVec<'scope, T, PairStack> {
    fn sample_pairs(self, lattice: Lattice, status: &Status) -> StreamVec<'scope, T, PixelPairs> {
        let read = |mut stack: PairStack| stack.pairs.try_for_each(|pair| pair.map(drop));
        self.work("Survey", status, move |stack| sampling(stack, lattice, read))
            .flat_map(|((), pixels)| pixels)
    }

    fn refer_and_sample_pairs(
        self,
        reference: &Arc<ReferencePoint>,
        inversion: &Arc<Inversion>,
        lattice: Lattice,
        status: &Status,
    ) -> (Referred<'scope, T>, StreamVec<'scope, T, PixelPairs>) {
        let (reference, inversion) = (Arc::clone(reference), Arc::clone(inversion));
        self.work("Refer", status, move |stack| {
            sampling(stack, lattice, |stack| refer(stack, &reference, &inversion))
        })
        .fork(|(referred, pixels)| (Some(referred), pixels))
    }
}

/// Samples the pairs of `stack` as `read` takes them.
fn sampling<R>(
    stack: PairStack,
    lattice: Lattice,
    read: impl FnOnce(PairStack) -> Result<R>,
) -> Result<(R, Vec<PixelPairs>)> {
    let (rect, linked) = (stack.rect, stack.temporal_coherence.as_ref());
    let start = |pixel @ (row, col): (usize, usize)| {
        PixelPairs::new(pixel, linked.map(|all| all[(row - rect.top, col - rect.left)]))
    };
    let pixels = Rc::new(RefCell::new(Vec::from_iter(lattice.pixels(rect).map(start))));
    let shared = Rc::clone(&pixels);
    let pairs = stack.pairs.inspect(move |pair| {
        if let Ok(pair) = pair {
            shared.borrow_mut().iter_mut().for_each(|pixel| pixel.push(rect, pair));
        }
    });
    Ok((read(PairStack { pairs: Box::new(pairs), ..stack })?, pixels.take()))
}

impl TimeSeriesModel {
    /// Returns the lattice of its [`PairSamples`].
    pub fn sample_lattice(&self) -> Lattice {
        PairSamples::lattice(self.stack.size, self.pairs().len())
    }

    /// Returns the model of only the pairs that are `kept`, which must connect all dates. It has no gap pairs.
    pub fn with_only(&self, kept: &[bool]) -> Self {
        let pairs = self.pairs().iter().zip(kept).filter(|it| *it.1).map(|it| *it.0);
        let network = Network::new(self.stack.years.clone(), pairs.collect());
        let inversion = Inversion { network, pair_tiers: Vec::new(), ..self.inversion.clone() };
        Self { inversion, ..self.clone() }
    }
}
