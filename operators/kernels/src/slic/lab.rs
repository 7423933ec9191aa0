use ndarray::{Array3, ArrayView3, Axis, Zip};

/// The matrix from linear sRGB to XYZ, with each row divided by the D65 white's.
const TO_XYZ: [[f32; 3]; 3] = [
    [0.433_953, 0.376_219, 0.189_828],
    [0.212_671, 0.715_160, 0.072_169],
    [0.017_758, 0.109_477, 0.872_765],
];

/// Converts sRGB `pixels` (band, row, column), in which `white` is full brightness, to CIELAB under D65.
/// The curves are extrapolated beyond black and white, and a value that is not finite stays so.
///
/// # Panics
///
/// Panics if there are fewer than three bands.
pub fn to_lab<P: Copy + Into<f64>>(pixels: ArrayView3<P>, white: f64) -> Array3<f32> {
    let decode = |value: f64| match (value / white) as f32 {
        dark if dark <= 0.04045 => dark / 12.92,
        bright => ((bright + 0.055) / 1.055).powf(2.4),
    };
    let of_bytes: [f32; 256] = std::array::from_fn(|byte| decode(byte as f64));
    let linear = |value: P| match value.into() {
        byte if f64::from(byte as u8) == byte => of_bytes[byte as usize],
        other => decode(other),
    };
    let lightness =
        |share: f32| if share > 0.008_856 { share.cbrt() } else { 7.787 * share + 16.0 / 116.0 };
    let mut lab = Array3::zeros(pixels.raw_dim());
    Zip::from(lab.lanes_mut(Axis(0))).and(pixels.lanes(Axis(0))).for_each(|mut lab, rgb| {
        let [red, green, blue] = [0, 1, 2].map(|band| linear(rgb[band]));
        let [x, y, z] = TO_XYZ.map(|row| lightness(row[0] * red + row[1] * green + row[2] * blue));
        (lab[0], lab[1], lab[2]) = (116.0 * y - 16.0, 500.0 * (x - y), 200.0 * (y - z));
    });
    lab
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_published_values_of_white_black_red_and_blue() {
        let known = [
            ([255u8, 255, 255], [100.0, 0.0, 0.0]),
            ([0, 0, 0], [0.0; 3]),
            ([255, 0, 0], [53.24, 80.09, 67.20]),
            ([0, 0, 255], [32.30, 79.19, -107.86]),
        ];
        for (rgb, expected) in known {
            let lab =
                to_lab(Array3::from_shape_fn((3, 1, 1), |(band, ..)| rgb[band]).view(), 255.0);
            assert!(
                lab.iter().zip(expected).all(|(ours, theirs)| (ours - theirs).abs() < 0.02),
                "{rgb:?} gave {lab}"
            );
        }
    }
}
