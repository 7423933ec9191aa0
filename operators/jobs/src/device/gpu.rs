//! A GPU is open for one step, so that its memory is free for the next.

use std::sync::Arc;

use swathflow_gpu::Gpu;
use swathflow_kernels::device::Kernel;
use swathflow_tiles::Shape;

use super::Found;

/// The GPU of `process`, unless it cannot do the `work` that is given: a kernel on images of one size.
pub fn open(process: usize, work: Option<(&Kernel, Shape)>) -> Result<Found, String> {
    let gpu = Gpu::open(process)?;
    work.map_or(Ok(()), |(kernel, size)| gpu.check_suits(kernel, size))?;
    Ok(Found { name: gpu.name(), is_software: gpu.is_software(), device: Arc::new(gpu) })
}

pub fn bytes(kernel: &Kernel, size: Shape, threads: usize) -> usize {
    Gpu::bytes(kernel, size, threads)
}
