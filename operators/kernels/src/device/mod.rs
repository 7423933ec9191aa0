//! The kernels that can run on a GPU, with a fallback to the CPU and a trial that compares the two.

mod fallback;
mod trial;
mod trials;

use std::fmt::Debug;

use ndarray::{Array2, Array3, ArrayView2};

use crate::InstructionSet;
use crate::stack::{self, Filtered, LinkTask, Linked, Linking, Padded, PriorMinistacks, Shp};
use crate::unwrap::{self, IfgSample, Merger, Unwrapped};

pub use fallback::Fallback;
pub use trial::{Kernel, Trial};
pub use trials::Trials;

/// A processor for the costliest kernels: an [`InstructionSet`] of the CPU, which never fails, or a
/// GPU.
///
/// A GPU agrees with the CPU within rounding, and not bit for bit.
pub trait Device: Debug + Send + Sync {
    /// Counts each pixel's SHPs, as [`stack::count_shp`] does.
    ///
    /// # Errors
    ///
    /// If the device fails.
    fn count_shp(&self, stack: &Padded, shp: &Shp) -> Result<Array2<u16>, String>;

    /// Finds each pixel's SHPs as bit masks, as [`stack::mask_shp`] does.
    ///
    /// # Errors
    ///
    /// If the device fails.
    fn mask_shp(&self, stack: &Padded, shp: &Shp) -> Result<Array3<u8>, String>;

    /// Averages interferograms over SHPs, as [`stack::filter`] does.
    ///
    /// # Errors
    ///
    /// If the device fails.
    fn filter(
        &self,
        stack: &Padded,
        shp: &Shp,
        pairs: &[(usize, usize)],
        despeckle: bool,
    ) -> Result<Filtered, String>;

    /// Links the ministacks that `task` names. Callers use [`link`](Self::link) or
    /// [`link_last`](Self::link_last).
    ///
    /// # Errors
    ///
    /// If the device fails, or cannot hold a ministack of this size.
    fn run_link(&self, stack: &Padded, shp: &Shp, task: &LinkTask) -> Result<Linked, String>;

    /// Links the phases of all dates, as [`stack::link`] does.
    ///
    /// # Errors
    ///
    /// If the device fails, or cannot hold a ministack of this size.
    fn link(&self, stack: &Padded, shp: &Shp, linking: &Linking) -> Result<Linked, String> {
        self.run_link(stack, shp, &LinkTask { linking, last_only: false, earlier: None })
    }

    /// Links the last ministack alone, with the bits that [`link`](Self::link) gives its dates.
    ///
    /// `earlier` holds the results of the ministacks before it, and must be `None` exactly when
    /// there are none.
    ///
    /// # Errors
    ///
    /// If the device fails, or cannot hold a ministack of this size.
    fn link_last(
        &self,
        stack: &Padded,
        shp: &Shp,
        linking: &Linking,
        earlier: Option<PriorMinistacks>,
    ) -> Result<Linked, String> {
        self.run_link(stack, shp, &LinkTask { linking, last_only: true, earlier })
    }

    /// Unwraps an image by region growing, as [`unwrap::grow`] does.
    ///
    /// # Errors
    ///
    /// If the device fails, or cannot hold the image.
    fn grow(&self, merger: &mut Merger, input: ArrayView2<IfgSample>) -> Result<Unwrapped, String>;
}

impl Device for InstructionSet {
    fn count_shp(&self, stack: &Padded, shp: &Shp) -> Result<Array2<u16>, String> {
        Ok(stack::count_shp(*self, stack, shp))
    }

    fn mask_shp(&self, stack: &Padded, shp: &Shp) -> Result<Array3<u8>, String> {
        Ok(stack::mask_shp(*self, stack, shp))
    }

    fn filter(
        &self,
        stack: &Padded,
        shp: &Shp,
        pairs: &[(usize, usize)],
        despeckle: bool,
    ) -> Result<Filtered, String> {
        Ok(stack::filter(*self, stack, shp, pairs, despeckle))
    }

    fn run_link(&self, stack: &Padded, shp: &Shp, task: &LinkTask) -> Result<Linked, String> {
        Ok(stack::run_link(*self, stack, shp, task))
    }

    fn grow(&self, merger: &mut Merger, input: ArrayView2<IfgSample>) -> Result<Unwrapped, String> {
        Ok(unwrap::grow(merger, input))
    }
}
