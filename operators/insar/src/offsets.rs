use swathflow_kernels::coregister::{Alignment, find_offsets};
use swathflow_tiles::{Error, ImageTime, Rect, Result, Status, Work, bail};
use timely::dataflow::StreamVec;

use crate::{InstructionSet, Slc};

/// The estimation of the offsets between images and a reference.
pub trait FindOffsets<'scope, T: ImageTime, K> {
    /// Fits the offsets of a secondary image from the reference over its `area`, by correlating patches.
    ///
    /// `open` gives a record's reference and secondary, which may differ in size. Gives each record with its
    /// alignment, or with `None` if the images do not match.
    ///
    /// Each record is handled on the worker that has it, which reads a bounded number of windows of its
    /// images. The operator holds nothing and waits for nothing.
    ///
    /// ```
    /// use ndarray::s;
    /// use swathflow_insar::Slc;
    /// use swathflow_insar::kernels::simulate::Stack;
    /// use swathflow_insar::prelude::*;
    ///
    /// let size = Shape::square(160);
    /// let dates = Stack { size, dates: 2, seed: 0 }.samples(Rect::whole(size));
    /// let images = [dates.slice(s![0, .., ..]).to_shared(), dates.slice(s![1, 7.., 20..]).to_shared()];
    /// let found = run_locally(1, move |scope, status| {
    ///     let images = images.clone();
    ///     let open = move |_: &_| Ok(images.clone().map(Slc::of));
    ///     ["second date"].to_stream(scope).find_offsets(Rect::whole(size), InstructionSet::default(), status, open)
    /// })?;
    /// let [down, across] = found[0].1.as_ref().expect("they match").warp.offsets.at([80.0, 80.0]);
    /// assert!((down + 7.0).abs() < 0.05 && (across + 20.0).abs() < 0.05);
    /// # Ok::<(), swathflow_tiles::Error>(())
    /// ```
    fn find_offsets(
        self,
        area: Rect,
        simd: InstructionSet,
        status: &Status,
        open: impl FnMut(&K) -> Result<[Slc<Error>; 2]> + 'static,
    ) -> StreamVec<'scope, T, (K, Option<Alignment>)>;
}

impl<'scope, T: ImageTime, K: 'static> FindOffsets<'scope, T, K> for StreamVec<'scope, T, K> {
    fn find_offsets(
        self,
        area: Rect,
        simd: InstructionSet,
        status: &Status,
        mut open: impl FnMut(&K) -> Result<[Slc<Error>; 2]> + 'static,
    ) -> StreamVec<'scope, T, (K, Option<Alignment>)> {
        self.work("FindOffsets", status, move |key| {
            let mut images = open(&key)?;
            if area.intersect(&Rect::whole(images[0].size())) != Some(area) {
                bail!("{area} is not within a reference of {} pixels", images[0].size());
            }
            Ok((key, find_offsets(simd, &mut images, area)?))
        })
    }
}
