use swathflow_kernels::ramp::{Ramp, find_ramp};
use swathflow_tiles::{Error, ImageTime, Result, Status, Work, bail};
use timely::dataflow::StreamVec;

use crate::Slc;

/// The fewest cycles per pixel that count as fringes. A baseline of ten metres gives about these on Sentinel-1.
const MIN_FRINGE_RATE: f64 = 1e-3;
/// The most cycles across an image that the atmosphere and orbit errors may leave.
const MAX_CYCLES_LEFT: f64 = 2.0;

/// Tells whether a pair on one grid has a phase ramp too steep for the atmosphere or orbit errors to explain.
///
/// # Errors
///
/// Fails if an image cannot be read.
pub fn has_flat_earth_fringes(pair: &mut [Slc<Error>; 2]) -> Result<bool> {
    let size = pair[0].size();
    let is_steep = |(rate, pixels): (f64, usize)| {
        rate.abs() > MIN_FRINGE_RATE.max(MAX_CYCLES_LEFT / pixels as f64)
    };
    Ok(find_ramp(pair)?
        .is_some_and(|ramp| ramp.cycles.into_iter().zip([size.rows, size.cols]).any(is_steep)))
}

/// The estimation of the dominant fringes of pairs.
pub trait FindRamps<'scope, T: ImageTime, K> {
    /// Estimates the phase ramp of `first x conj(second)`, where `open` gives a record's two images on one grid.
    ///
    /// Gives each record with its ramp, or with `None` if no frequency stands out from noise.
    ///
    /// Each record is handled on the worker that has it, which reads a bounded number of windows of its
    /// images. The operator holds nothing and waits for nothing.
    ///
    /// ```
    /// use ndarray::Array2;
    /// use swathflow_insar::{Complex32, FindRamps, Slc};
    /// use swathflow_insar::prelude::*;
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
