//! The values other than 0 that programs write for no data.

const NINES: [f64; 9] =
    [-99.0, 999.0, -999.0, -9999.0, -99_999.0, -999_999.0, -9_999_999.0, 9999.0, 99_999.0];
/// Rarer sentinels, which an `f32` may have rounded.
const KIN: [f32; 7] = [-999.9, -999.99, -7777.0, -8888.0, -9999.9, -9999.99, -99_999.9];
/// The ends of the integer types from 16 bits on, also as an `f32` rounds them.
const EXTREMES: [f64; 10] = [
    -32_768.0,
    -32_767.0,
    32_767.0,
    65_535.0,
    -2_147_483_648.0,
    -2_147_483_647.0,
    2_147_483_647.0,
    2_147_483_648.0,
    4_294_967_295.0,
    4_294_967_296.0,
];
const NETCDF_FILL: f64 = 9.969_21e36;

/// The smallest magnitude of a sentinel.
pub const LEAST_SENTINEL: f64 = 99.0;

/// Tells whether `value` is one that programs write for no data.
#[inline]
pub fn is_sentinel(value: f64) -> bool {
    match value.abs() {
        ..LEAST_SENTINEL => false,
        ..1e19 => {
            NINES.contains(&value) || KIN.contains(&(value as f32)) || EXTREMES.contains(&value)
        }
        // The ends of the floats, however they were rounded.
        3.39e38..=3.41e38 | 1.79e308..=f64::MAX => true,
        huge => {
            let power_of_ten = 10_f64.powf(huge.log10().round());
            [power_of_ten, NETCDF_FILL].iter().any(|fill| (huge / fill - 1.0).abs() < 1e-5)
        }
    }
}
