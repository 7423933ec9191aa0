//! The program, driven as a user drives it.

mod failures;
mod features;
mod inputs;
mod interfere;
mod looking;
mod outputs;
mod pairs;
mod products;
mod radar;
mod scenes;
mod segment;
mod support;
mod unwrap;
