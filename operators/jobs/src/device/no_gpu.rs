//! In place of `gpu.rs`, in a build without that feature.

use std::sync::Arc;

use swathflow_kernels::device::{Device, Kernel};
use swathflow_tiles::Shape;

pub fn open(
    _: usize,
    _: Option<(&Kernel, Shape)>,
) -> Result<(Arc<dyn Device>, String, bool), String> {
    Err("this swathflow was built without the cargo feature `gpu`".to_owned())
}

pub fn bytes(_: &Kernel, _: Shape, _: usize) -> usize {
    0
}
