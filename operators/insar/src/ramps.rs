use swathflow_kernels::ramp::{Ramp, find_ramp};
use swathflow_tiles::{Error, ImageTime, Result, Status, Work, bail};
use timely::dataflow::StreamVec;

use crate::Slc;

/// Measures the dominant fringes of pairs.
pub trait FindRamps<'scope, T: ImageTime, K> {
    /// For each record, `open` gives two images on one grid. The result is the ramp of `first x conj(second)`,
    /// or `None` if no frequency stands out from noise.
    ///
    /// Each record is worked on where it is, and reads only a bounded number of windows of its images.
    ///
    /// ```
    /// use ndarray::Array2;
    /// use swathflow_insar::{Complex32, FindRamps, Slc};
    /// use swathflow_tiles::run_locally;
    /// use swathflow_tiles::timely::dataflow::operators::ToStream;
    ///
    /// let fringes = |cycles: f32| {
    ///     let phase = |col| std::f32::consts::TAU * cycles * col as f32;
    ///     Slc::of(Array2::from_shape_fn((50, 100), |(_, col)| Complex32::cis(phase(col))))
    /// };
    /// let found = run_locally(1, move |scope, status| {
    ///     [(0.25, 0.127)].to_stream(scope).find_ramps(status, move |&(one, other)| Ok([one, other].map(fringes)))
    /// })?;
    /// let [down, across] = found[0].1.expect("there are fringes").cycles;
    /// assert!(down.abs() < 1e-5 && (across - 0.123).abs() < 1e-5);
    /// # Ok::<(), swathflow_tiles::Error>(())
    /// ```
    fn find_ramps(
        self,
        status: &Status,
        open: impl FnMut(&K) -> Result<[Slc<Error>; 2]> + 'static,
    ) -> StreamVec<'scope, T, (K, Option<Ramp>)>;
}

impl<'scope, T: ImageTime, K: 'static> FindRamps<'scope, T, K> for StreamVec<'scope, T, K> {
    fn find_ramps(
        self,
        status: &Status,
        mut open: impl FnMut(&K) -> Result<[Slc<Error>; 2]> + 'static,
    ) -> StreamVec<'scope, T, (K, Option<Ramp>)> {
        self.work("FindRamps", status, move |key| {
            let mut images = open(&key)?;
            let [first, second] = images.each_ref().map(Slc::size);
            if first != second {
                bail!("the images of a pair have {first} and {second} pixels");
            }
            Ok((key, find_ramp(&mut images)?))
        })
    }
}
