//! In place of `gpu.rs`, in a build without that feature.

use swathflow_kernels::device::Kernel;
use swathflow_tiles::Shape;

use super::Found;

pub fn open(_: usize, _: Option<(&Kernel, Shape)>) -> Result<Found, String> {
    Err("this swathflow was built without the cargo feature `gpu`".to_owned())
}

pub fn bytes(_: &Kernel, _: Shape, _: usize) -> usize {
    0
}
