//! The program, driven as a user drives it.

mod failures;
mod inputs;
mod looking;
mod outputs;
mod pairs;
mod radar;
mod segment;
mod support;
