//! `simulate scene`, `simulate stack` and `simulate sentinel1`.

mod output;
mod products;
mod scene;
mod stack;

pub use products::SimulateProducts;
pub use scene::SimulateScene;
pub use stack::SimulateStack;
