//! swathflow's costliest kernels as compute shaders, on Vulkan and Metal: SHPs, filtering, phase linking
//! and region growing. It knows neither timely nor files.
//!
//! A [`Gpu`] is a [`Device`], as an instruction set is. Its results agree with the CPU's within rounding,
//! and on one adapter and driver they do not depend on the part of the image that a kernel was given.
//!
//! ```
//! use swathflow_geometry::{Rect, Shape};
//! use swathflow_gpu::Gpu;
//! use swathflow_kernels::stack::{Linking, Padded, Shp};
//! use swathflow_kernels::{Device, simulate};
//!
//! let size = Shape::new(10, 20);
//! let stack = simulate::Stack { size, dates: 12, seed: 1 }.samples(Rect::whole(size));
//! let linking = Linking::new((0..12).map(|date| 12 * date));
//! let linked = Gpu::open(0)?.link(&Padded::whole(stack.view()), &Shp::default(), &linking)?;
//! assert!(linked.temporal_coherence.mean().unwrap() > 0.8);
//! # Ok::<(), String>(())
//! ```

mod adapter;
mod batch;
mod buffers;
mod grow;
mod limits;
mod shader;
mod stack;

use ndarray::{Array2, Array3, ArrayView2};
use num_complex::Complex32;
use swathflow_geometry::Shape;
use swathflow_kernels::device::{Device, Kernel};
use swathflow_kernels::stack::{Filtered, LinkTask, Linked, Padded, Shp};
use swathflow_kernels::unwrap::{IfgSample, Merger, Unwrapped};

pub use adapter::Gpu;
pub use limits::MAX_MINISTACK;

/// The host memory that a driver and its shader compiler take, in bytes.
const DRIVER_BYTES: usize = 256 << 20;

impl Gpu {
    /// Checks that this GPU can run `kernel` on images of `size`.
    ///
    /// # Errors
    ///
    /// If the linking parameters are not valid, a ministack has over [`MAX_MINISTACK`] dates or does not
    /// fit the adapter's workgroups, or an image for region growing does not fit its largest buffer.
    pub fn check_suits(&self, kernel: &Kernel, size: Shape) -> Result<(), String> {
        match kernel {
            Kernel::Link { linking, .. } => limits::check_ministack(&self.device.limits(), linking),
            Kernel::Grow => grow::check_size(self, size),
            Kernel::Shp { .. } | Kernel::Filter { .. } => Ok(()),
        }
    }

    /// Returns the bytes that so many `threads` need to run `kernel` on `size` pixels each, halo
    /// included, beside their input and output.
    ///
    /// The device's own memory is counted too, since many devices share the host's.
    pub fn bytes(kernel: &Kernel, size: Shape, threads: usize) -> usize {
        let planes = match kernel {
            Kernel::Grow => return DRIVER_BYTES + threads * size.area() * grow::BYTES_PER_PIXEL,
            Kernel::Shp { shp, dates } => dates + shp.window.rows,
            Kernel::Filter { dates, pairs, .. } => 3 * dates + 2 * pairs,
            Kernel::Link { linking, .. } => 4 * linking.days.len(),
        };
        let transfers = size.area() * (planes + 4) * size_of::<Complex32>();
        DRIVER_BYTES + buffers::SCRATCH_BYTES + threads * transfers.min(buffers::BATCH_BYTES)
    }
}

impl Device for Gpu {
    fn count_shp(&self, stack: &Padded, shp: &Shp) -> Result<Array2<u16>, String> {
        self.attempt(|| stack::count_shp(self, stack, shp))
    }

    fn mask_shp(&self, stack: &Padded, shp: &Shp) -> Result<Array3<u8>, String> {
        self.attempt(|| stack::mask_shp(self, stack, shp))
    }

    fn filter(
        &self,
        stack: &Padded,
        shp: &Shp,
        pairs: &[(usize, usize)],
        despeckle: bool,
    ) -> Result<Filtered, String> {
        self.attempt(|| stack::filter(self, stack, shp, pairs, despeckle))
    }

    fn run_link(&self, stack: &Padded, shp: &Shp, task: &LinkTask) -> Result<Linked, String> {
        limits::check_ministack(&self.device.limits(), task.linking)?;
        self.attempt(|| stack::link(self, stack, shp, task))
    }

    fn grow(&self, merger: &mut Merger, input: ArrayView2<IfgSample>) -> Result<Unwrapped, String> {
        grow::check_size(self, Shape::new(input.nrows(), input.ncols()))?;
        self.attempt(|| grow::grow(self, merger, input))
    }
}
