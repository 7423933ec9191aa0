//! The module `swathflow._native`: the passes of the operators, from NumPy arrays to NumPy arrays.
//!
//! The package in `python/` is its only caller. That checks shapes and types, and gives every array three axes.

mod dates;
mod fills;
mod image;
mod input;
mod keywords;
mod memory;
mod output;
mod segments;
mod series;
mod session;
mod stacks;
mod unwrap;

use pyo3::prelude::*;

#[global_allocator]
static HEAP: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        dates::pairs,
        keywords::keywords,
        segments::{features, merge, segment},
        series::{displacement, fit, invert},
        stacks::{filter, interfere, link, shp},
        unwrap::unwrap,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
