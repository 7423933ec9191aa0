use gdal::vector::OGRwkbGeometryType;
use swathflow_tiles::GeoTransform;

use super::geopackage::LITTLE_ENDIAN;

/// Encodes `polygons` as well-known binary in the map coordinates of `transform`: as a multipolygon
/// if `multi`, and else as their one polygon.
///
/// A ring lists pixel corners as (row, column), and a shell runs anticlockwise as an image is shown.
///
/// # Panics
///
/// Panics if a ring is empty.
pub fn to_wkb(polygons: &[Vec<Vec<[u32; 2]>>], transform: &GeoTransform, multi: bool) -> Vec<u8> {
    let begin = |bytes: &mut Vec<u8>, kind: u32, count: usize| {
        bytes.push(LITTLE_ENDIAN);
        bytes.extend([kind, count as u32].map(u32::to_le_bytes).as_flattened());
    };
    let is_turned = !transform.is_axis_aligned();
    let is_mirrored = transform.determinant() > 0.0;
    let mut bytes = Vec::with_capacity(
        64 + 16 * polygons.iter().flatten().map(|ring| ring.len() + 2).sum::<usize>(),
    );
    if multi {
        begin(&mut bytes, OGRwkbGeometryType::wkbMultiPolygon, polygons.len());
    }
    for rings in polygons {
        begin(&mut bytes, OGRwkbGeometryType::wkbPolygon, rings.len());
        for ring in rings {
            let mut points = vec![ring[0]];
            for &corner in ring[1..].iter().chain(&ring[..1]) {
                // On a turned grid, a neighbour's corner would lie a rounding error off a longer edge.
                while let Some(&last) = points.last().filter(|&&last| last != corner) {
                    let one_step = |axis: usize| {
                        corner[axis].clamp(last[axis].saturating_sub(1), last[axis] + 1)
                    };
                    points.push(if is_turned { [one_step(0), one_step(1)] } else { corner });
                }
            }
            if is_mirrored {
                points.reverse();
            }
            bytes.extend((points.len() as u32).to_le_bytes());
            for [row, col] in points.into_iter().map(|point| point.map(f64::from)) {
                let (x, y) = transform.apply(col, row);
                bytes.extend([x, y].map(f64::to_le_bytes).as_flattened());
            }
        }
    }
    bytes
}
