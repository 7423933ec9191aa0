//! The parts of the method that its kernels on other [`Device`](crate::Device)s share with these.

use super::{adaptive, emi, gates, scatterers};

pub use super::gates::pools;
pub use super::glrt::largest_ratio;
pub use super::ks::largest_gap;
pub use super::link::adaptive_windows;
pub use super::ministacks::Ministack;

/// The method's real constants, by name.
pub const REALS: [(&str, f32); 10] = [
    ("MAX_DISPERSION", scatterers::MAX_DISPERSION),
    ("LEAST_DISPERSION", scatterers::LEAST_DISPERSION),
    ("BRIGHTER", scatterers::BRIGHTER),
    ("STEADIER", scatterers::STEADIER),
    ("OTHER_GROUND", scatterers::OTHER_GROUND),
    ("MAX_CORRELATION", scatterers::MAX_CORRELATION),
    ("LEAST_GATE", gates::LEAST_GATE),
    ("FIRST_SHARE", emi::FIRST_SHARE),
    ("SHARE_DECAY", emi::SHARE_DECAY),
    ("MAX_WEIGHT", emi::MAX_WEIGHT),
];

/// Its whole ones.
pub const COUNTS: [(&str, usize); 5] = [
    ("AROUND", scatterers::AROUND),
    ("ENOUGH_DATES", scatterers::ENOUGH_DATES),
    ("LEAST_SHPS", adaptive::LEAST_SHPS),
    ("NEAR", adaptive::NEAR),
    ("SWEEPS", super::pta::SWEEPS),
];
