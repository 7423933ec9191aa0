use gdal::vector::OGRwkbGeometryType;
use swathflow_tiles::GeoTransform;

pub(super) const LITTLE_ENDIAN: u8 = 1;

/// The least x and y of a geometry, and then the greatest.
pub type Bounds = [f64; 4];

/// The bounds of nothing.
pub(super) const NO_BOUNDS: Bounds = [f64::INFINITY, f64::INFINITY, -f64::INFINITY, -f64::INFINITY];

/// Returns the bounds of two geometries together.
pub(super) fn union(one: Bounds, other: Bounds) -> Bounds {
    [one[0].min(other[0]), one[1].min(other[1]), one[2].max(other[2]), one[3].max(other[3])]
}

/// Polygons in map coordinates. Each is its shell and then its holes, as closed rings of (x, y).
pub(super) struct MapPolygons(pub Vec<Vec<Vec<[f64; 2]>>>);

impl MapPolygons {
    /// Puts `polygons` on the map of `transform`.
    ///
    /// A ring lists pixel corners as (row, column), and a shell runs anticlockwise as an image is shown.
    /// Rings that are `simplified` have a vertex wherever a neighbour has one, and need no more.
    pub fn new(
        polygons: &[Vec<Vec<[u32; 2]>>],
        transform: &GeoTransform,
        simplified: bool,
    ) -> Self {
        let is_turned = !transform.is_axis_aligned() && !simplified;
        let is_mirrored = transform.determinant() > 0.0;
        let on_map =
            |[row, col]: [u32; 2]| <[f64; 2]>::from(transform.apply(col.into(), row.into()));
        let closed = |ring: &Vec<[u32; 2]>| {
            let (mut last, mut points) = (ring[0], Vec::with_capacity(ring.len() + 1));
            points.push(on_map(last));
            for &corner in ring[1..].iter().chain(&ring[..1]) {
                // On a turned grid, a neighbour's corner would lie a rounding error off a longer edge.
                while last != corner {
                    let one_step = |axis: usize| {
                        corner[axis].clamp(last[axis].saturating_sub(1), last[axis] + 1)
                    };
                    last = if is_turned { [one_step(0), one_step(1)] } else { corner };
                    points.push(on_map(last));
                }
            }
            if is_mirrored {
                points.reverse();
            }
            points
        };
        Self(polygons.iter().map(|rings| rings.iter().map(closed).collect()).collect())
    }

    pub fn bounds(&self) -> Bounds {
        let shells = self.0.iter().flat_map(|rings| &rings[0]);
        shells.fold(NO_BOUNDS, |bounds, &[x, y]| union(bounds, [x, y, x, y]))
    }

    /// Appends well-known binary: of a multipolygon if `multi`, and else of the one polygon.
    pub fn write_wkb(&self, bytes: &mut Vec<u8>, multi: bool) {
        let begin = |bytes: &mut Vec<u8>, kind: u32, count: usize| {
            bytes.push(LITTLE_ENDIAN);
            bytes.extend([kind, count as u32].map(u32::to_le_bytes).as_flattened());
        };
        if multi {
            begin(bytes, OGRwkbGeometryType::wkbMultiPolygon, self.0.len());
        }
        for rings in &self.0 {
            begin(bytes, OGRwkbGeometryType::wkbPolygon, rings.len());
            for ring in rings {
                bytes.extend((ring.len() as u32).to_le_bytes());
                bytes.extend(ring.as_flattened().iter().flat_map(|value| value.to_le_bytes()));
            }
        }
    }
}
