//! The kernels that can run on other devices, and the choice between two of those.

mod fallback;
mod trial;

use std::fmt::Debug;

use ndarray::{Array2, Array3, ArrayView2};

use crate::InstructionSet;
use crate::stack::{self, Filtered, Linked, Linking, Padded, PriorMinistacks, Shp};
use crate::unwrap::{self, IfgSample, Merger, Unwrapped};

pub use fallback::Fallback;
pub use trial::{Kernel, Trial};

/// Where the costliest kernels run: on an [`InstructionSet`], which never fails, or on a GPU.
///
/// An error says what went wrong with the device. Two devices agree within rounding, not bit for bit.
pub trait Device: Debug + Send + Sync {
    /// As [`stack::count_shp`].
    fn count_shp(&self, stack: &Padded, shp: &Shp) -> Result<Array2<u16>, String>;

    /// As [`stack::mask_shp`].
    fn mask_shp(&self, stack: &Padded, shp: &Shp) -> Result<Array3<u8>, String>;

    /// As [`stack::filter`].
    fn filter(
        &self,
        stack: &Padded,
        shp: &Shp,
        pairs: &[(usize, usize)],
        despeckle: bool,
    ) -> Result<Filtered, String>;

    /// As [`stack::link`].
    fn link(&self, stack: &Padded, shp: &Shp, linking: &Linking) -> Result<Linked, String>;

    /// As [`stack::link_last`].
    fn link_last(
        &self,
        stack: &Padded,
        shp: &Shp,
        linking: &Linking,
        earlier: Option<PriorMinistacks>,
    ) -> Result<Linked, String>;

    /// As [`unwrap::grow`].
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

    fn link(&self, stack: &Padded, shp: &Shp, linking: &Linking) -> Result<Linked, String> {
        Ok(stack::link(*self, stack, shp, linking))
    }

    fn link_last(
        &self,
        stack: &Padded,
        shp: &Shp,
        linking: &Linking,
        earlier: Option<PriorMinistacks>,
    ) -> Result<Linked, String> {
        Ok(stack::link_last(*self, stack, shp, linking, earlier))
    }

    fn grow(&self, merger: &mut Merger, input: ArrayView2<IfgSample>) -> Result<Unwrapped, String> {
        Ok(unwrap::grow(merger, input))
    }
}
