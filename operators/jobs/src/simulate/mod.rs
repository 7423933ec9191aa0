//! `simulate scene` and `simulate stack`.

mod output;
mod scene;
mod stack;

pub use scene::SimulateScene;
pub use stack::SimulateStack;
