//! `--troposphere`, `--tides` and `--ionosphere`.

mod products;
mod troposphere;
