/// An affine map from pixel positions to map coordinates, in the order of GDAL's geotransform:
/// `[x0, dx/dcol, dx/drow, y0, dy/dcol, dy/drow]`.
///
/// Positions count from the outer corner of the first pixel, whose centre is at (0.5, 0.5).
///
/// ```
/// use swathflow_geometry::GeoTransform;
///
/// let grid = GeoTransform([500.0, 10.0, 0.0, 900.0, 0.0, -10.0]);
/// assert_eq!(grid.apply(2.0, 1.0), (520.0, 890.0));
/// assert_eq!(grid.starting_at(2.0, 1.0).scaled(3.0, 3.0).apply(1.0, 1.0), (550.0, 860.0));
/// assert_eq!(grid.determinant(), -100.0);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GeoTransform(pub [f64; 6]);

impl GeoTransform {
    /// The transform that takes (column, row) to itself.
    pub const IDENTITY: Self = Self([0.0, 1.0, 0.0, 0.0, 0.0, 1.0]);

    /// Creates the transform of a grid without rotation. `height` is negative if north is up.
    pub const fn axis_aligned(left: f64, width: f64, top: f64, height: f64) -> Self {
        Self([left, width, 0.0, top, 0.0, height])
    }

    /// Returns the map coordinates (x, y) of a position.
    pub fn apply(self, col: f64, row: f64) -> (f64, f64) {
        let t = self.0;
        (t[0] + col * t[1] + row * t[2], t[3] + col * t[4] + row * t[5])
    }

    /// Returns the transform of the raster whose corner lies at a position in this one.
    pub fn starting_at(mut self, col: f64, row: f64) -> Self {
        (self.0[0], self.0[3]) = self.apply(col, row);
        self
    }

    /// Returns the transform of pixels that are `down` times as high and `across` times as wide.
    pub fn scaled(self, down: f64, across: f64) -> Self {
        let t = self.0;
        Self([t[0], t[1] * across, t[2] * down, t[3], t[4] * across, t[5] * down])
    }

    /// Returns the transform that applies this one and then `next`.
    pub fn followed_by(self, next: Self) -> Self {
        let (f, t) = (self.0, next.0);
        let (x, y) = next.apply(f[0], f[3]);
        Self([
            x,
            t[1] * f[1] + t[2] * f[4],
            t[1] * f[2] + t[2] * f[5],
            y,
            t[4] * f[1] + t[5] * f[4],
            t[4] * f[2] + t[5] * f[5],
        ])
    }

    /// Returns a pixel's signed area in map units, which is negative for a north-up grid.
    pub fn determinant(self) -> f64 {
        self.0[1] * self.0[5] - self.0[2] * self.0[4]
    }

    /// Returns a pixel's `[width, height]` in map units.
    pub fn pixel_size(self) -> [f64; 2] {
        let t = self.0;
        [t[1].hypot(t[4]), t[2].hypot(t[5])]
    }

    /// Tells whether rows run along x and columns along y, without rotation or shear.
    pub fn is_axis_aligned(self) -> bool {
        self.0[2] == 0.0 && self.0[4] == 0.0
    }
}

impl std::ops::Deref for GeoTransform {
    type Target = [f64; 6];

    fn deref(&self) -> &[f64; 6] {
        &self.0
    }
}
