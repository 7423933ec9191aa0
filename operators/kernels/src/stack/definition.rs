//! The constants and the helpers of SHP selection and linking that another
//! [`Device`](crate::Device) needs to follow the same method.

use super::{adaptive, emi, scatterers, taper};

pub use super::glrt::largest_ratio;
pub use super::ks::largest_gap;
pub use super::link::adaptive_windows;
pub use super::ministacks::Ministack;
pub use super::taper::pools;

/// The method's floating-point constants, with their names in the shaders.
pub const REALS: [(&str, f32); 10] = [
    ("MAX_DISPERSION", scatterers::MAX_DISPERSION),
    ("MIN_DISPERSION", scatterers::MIN_DISPERSION),
    ("POWER_RATIO", scatterers::POWER_RATIO),
    ("DISPERSION_RATIO", scatterers::DISPERSION_RATIO),
    ("BACKGROUND_RATIO", scatterers::BACKGROUND_RATIO),
    ("MAX_CORRELATION", scatterers::MAX_CORRELATION),
    ("MIN_TAPER", taper::MIN_TAPER),
    ("FIRST_SHARE", emi::FIRST_SHARE),
    ("SHARE_DECAY", emi::SHARE_DECAY),
    ("MAX_WEIGHT", emi::MAX_WEIGHT),
];

/// The method's integer constants, with their names in the shaders.
pub const COUNTS: [(&str, usize); 5] = [
    ("LOCAL_RADIUS", scatterers::LOCAL_RADIUS),
    ("MIN_STEADY_DATES", scatterers::MIN_STEADY_DATES),
    ("MIN_SHPS", adaptive::layout::MIN_SHPS),
    ("NEAR_RADIUS", adaptive::layout::NEAR_RADIUS),
    ("SWEEPS", super::pta::SWEEPS),
];
