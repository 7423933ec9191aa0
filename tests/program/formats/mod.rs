//! The files that users have: each format is read alike, and none is misread in silence.

mod faults;
mod networks;
pub mod processors;
mod products;
mod samples;
mod stacks;
