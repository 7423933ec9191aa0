/// A plane over the image that is 0 at one pixel.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct PlanarRamp {
    origin: (usize, usize),
    /// The change for each row, and for each column.
    slopes: [f64; 2],
}

impl PlanarRamp {
    /// Fits a plane to `values` at the (row, column) `places` by least squares, and shifts it to be 0 at `origin`.
    ///
    /// Non-finite values are ignored. The plane is level along a direction in which the places do not spread.
    pub fn fit(
        places: &[(usize, usize)],
        values: impl Iterator<Item = f32>,
        origin: (usize, usize),
    ) -> Self {
        let known = places.iter().zip(values).filter(|(_, value)| value.is_finite());
        let points = known.map(|(&(row, col), value)| [row as f64, col as f64, value.into()]);
        let points = Vec::from_iter(points);
        let means = [0, 1, 2]
            .map(|axis| points.iter().map(|point| point[axis]).sum::<f64>() / points.len() as f64);
        let moment = |one: usize, other: usize| {
            let product =
                |point: &[f64; 3]| (point[one] - means[one]) * (point[other] - means[other]);
            points.iter().map(product).sum::<f64>()
        };
        let ridge = 1e-12 * (moment(0, 0) + moment(1, 1)) + 1e-12;
        let (rr, rc, cc, rv, cv) =
            (moment(0, 0) + ridge, moment(0, 1), moment(1, 1) + ridge, moment(0, 2), moment(1, 2));
        let determinant = rr * cc - rc * rc;
        let slopes = [(cc * rv - rc * cv) / determinant, (rr * cv - rc * rv) / determinant];
        Self { origin, slopes }
    }

    /// Returns the plane's value at a pixel.
    pub fn at(&self, row: usize, col: usize) -> f64 {
        self.slopes[0] * (row as f64 - self.origin.0 as f64)
            + self.slopes[1] * (col as f64 - self.origin.1 as f64)
    }
}
