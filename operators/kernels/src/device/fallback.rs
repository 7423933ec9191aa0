//! Recovery from the failure of a device.

use std::sync::{Arc, OnceLock};

use ndarray::{Array2, Array3, ArrayView2};

use super::Device;
use crate::InstructionSet;
use crate::stack::{Filtered, LinkTask, Linked, Padded, Shp};
use crate::unwrap::{IfgSample, Merger, Unwrapped};

/// A [`Device`] that uses another until it fails, and the CPU for that call and all later ones.
#[derive(Debug)]
pub struct Fallback {
    device: Arc<dyn Device>,
    cpu: InstructionSet,
    failure: OnceLock<String>,
}

impl Fallback {
    /// Wraps `device`, with `cpu` to take over from it.
    pub fn new(device: Arc<dyn Device>, cpu: InstructionSet) -> Self {
        Self { device, cpu, failure: OnceLock::new() }
    }

    /// Returns the error that made the CPU take over, if it has.
    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    /// Makes `call` on the device, or on the CPU once the device has failed.
    fn run<R>(&self, mut call: impl FnMut(&dyn Device) -> Result<R, String>) -> Result<R, String> {
        if self.failure().is_none() {
            match call(&*self.device) {
                Ok(result) => return Ok(result),
                Err(cause) => self.failure.get_or_init(|| cause),
            };
        }
        call(&self.cpu)
    }
}

impl Device for Fallback {
    fn count_shp(&self, stack: &Padded, shp: &Shp) -> Result<Array2<u16>, String> {
        self.run(|device| device.count_shp(stack, shp))
    }

    fn mask_shp(&self, stack: &Padded, shp: &Shp) -> Result<Array3<u8>, String> {
        self.run(|device| device.mask_shp(stack, shp))
    }

    fn filter(
        &self,
        stack: &Padded,
        shp: &Shp,
        pairs: &[(usize, usize)],
        despeckle: bool,
    ) -> Result<Filtered, String> {
        self.run(|device| device.filter(stack, shp, pairs, despeckle))
    }

    fn run_link(&self, stack: &Padded, shp: &Shp, task: &LinkTask) -> Result<Linked, String> {
        self.run(|device| device.run_link(stack, shp, task))
    }

    fn grow(&self, merger: &mut Merger, input: ArrayView2<IfgSample>) -> Result<Unwrapped, String> {
        self.run(|device| device.grow(merger, input))
    }
}
