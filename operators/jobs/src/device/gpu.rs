//! A GPU is open for one step, so that its memory is free for the next.

use std::sync::Arc;

use swathflow_gpu::Gpu;
use swathflow_kernels::device::{Device, Kernel};
use swathflow_tiles::Shape;

/// Opens the GPU of `process`, unless it cannot do the `work` that is given: a kernel on images of one size.
/// Also returns its name, and whether it is in software.
pub fn open(
    process: usize,
    work: Option<(&Kernel, Shape)>,
) -> Result<(Arc<dyn Device>, String, bool), String> {
    let gpu = Gpu::open(process)?;
    work.map_or(Ok(()), |(kernel, size)| gpu.check_suits(kernel, size))?;
    let (name, is_software) = (gpu.name(), gpu.is_software());
    Ok((Arc::new(gpu), name, is_software))
}

pub fn bytes(kernel: &Kernel, size: Shape, threads: usize) -> usize {
    Gpu::bytes(kernel, size, threads)
}
