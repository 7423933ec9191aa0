//! The search for a pixel's nearest nodes, one in each direction, so that arcs also cross empty
//! ground.

use swathflow_geometry::Shape;

pub(super) type Pixel = (usize, usize);

pub(super) fn squared_distance(one: Pixel, other: Pixel) -> usize {
    one.0.abs_diff(other.0).pow(2) + one.1.abs_diff(other.1).pow(2)
}

/// A set of pixels of one block, indexed for searches by distance.
pub(super) struct NearestPixels {
    /// The sorted columns of each row.
    rows: Vec<Vec<usize>>,
}

/// The number and the distances of the neighbours that are wanted.
#[derive(Clone, Copy)]
pub(super) struct Search {
    /// The number of neighbours, at most eight.
    pub count: usize,
    /// The minimum distance, in pixels.
    pub nearest: usize,
    /// The maximum distance, in pixels.
    pub furthest: usize,
}

impl NearestPixels {
    pub fn new(shape: Shape, pixels: impl IntoIterator<Item = Pixel>) -> Self {
        let mut rows = vec![Vec::new(); shape.rows];
        pixels.into_iter().for_each(|(row, col)| rows[row].push(col));
        rows.iter_mut().for_each(|cols| cols.sort_unstable());
        Self { rows }
    }

    /// Returns the nearest pixel in each octant around `centre`, up to `search.count`, the nearest
    /// first.
    pub fn around(&self, centre: Pixel, search: Search) -> impl Iterator<Item = Pixel> + use<> {
        let mut best = [(usize::MAX, centre); 8];
        let allowed = search.nearest.pow(2)..=search.furthest.pow(2);
        for offset in 0..=search.furthest {
            if best.iter().filter(|found| found.0 <= offset * offset).count() >= search.count {
                break;
            }
            let rows =
                [centre.0.checked_sub(offset), Some(centre.0 + offset).filter(|_| offset > 0)];
            for row in rows.into_iter().flatten().filter(|&row| row < self.rows.len()) {
                let cols = &self.rows[row];
                let middle = cols.partition_point(|&col| col < centre.1);
                for &col in &cols[middle.saturating_sub(2)..cols.len().min(middle + 3)] {
                    let found = (squared_distance(centre, (row, col)), (row, col));
                    if allowed.contains(&found.0) {
                        let best = &mut best[octant(centre, (row, col))];
                        *best = found.min(*best);
                    }
                }
            }
        }
        best.sort_unstable();
        let nearest = best.into_iter().take(search.count);
        nearest.filter(|(distance, _)| *distance < usize::MAX).map(|(_, pixel)| pixel)
    }
}

/// Returns the octant of `other` around `centre`. Octants are centred on the axes and the
/// diagonals.
fn octant(centre: Pixel, other: Pixel) -> usize {
    let (rows, cols) = (centre.0.abs_diff(other.0), centre.1.abs_diff(other.1));
    let (is_below, is_right) = (usize::from(other.0 > centre.0), usize::from(other.1 > centre.1));
    match () {
        () if 5 * rows <= 2 * cols => is_right,
        () if 5 * cols <= 2 * rows => 2 + is_below,
        () => 4 + 2 * is_below + is_right,
    }
}
