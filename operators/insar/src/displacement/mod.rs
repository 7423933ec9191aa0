//! From a stack of SLCs to ground motion, as a composition of the [passes](crate::passes).

mod in_memory;
mod stages;

pub use in_memory::Displacement;
pub use stages::{Round, Workspace, link_unwrap_and_join};
