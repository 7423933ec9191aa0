//! Seeded inputs with a known truth. A pixel depends only on the seed, the image's size and its
//! position, so any part of an image of any size can be made by itself.

mod atmosphere;
mod fields;
mod random;
mod scene;
mod stack;

pub use atmosphere::Atmosphere;
pub use scene::Scene;
pub use stack::Stack;
