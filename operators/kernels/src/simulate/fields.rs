use ndarray::Array2;
use rand::RngExt;
use swathflow_geometry::{Rect, Shape};

use super::random::{Purpose, generator};

/// The mean width of a field, in pixels.
pub(super) const SPACING: usize = 64;

/// Returns the field of each pixel of `rect`. Fields are the Voronoi cells of one site in each square of a grid, and
/// are identified by that square's row and column.
pub(super) fn fields(seed: u64, rect: Rect) -> Array2<(usize, usize)> {
    let squares = rect.cells(SPACING).grow(Shape::square(1));
    let site = |square: (usize, usize)| {
        let mut random = generator(seed, Purpose::Site, square);
        // Sites keep off their square's edge, so the nearest is always in an adjacent square.
        [square.0, square.1]
            .map(|at| at * SPACING + random.random_range(8..SPACING as u32 - 8) as usize)
    };
    let sites: Vec<_> = squares.positions().map(site).collect();
    Array2::from_shape_fn(rect.shape().dim(), |(row, col)| {
        let pixel = Rect::pixel(rect.top + row, rect.left + col);
        let distance = |&(row, col): &(usize, usize)| {
            let site = sites[squares.index_of(row, col)];
            site[0].abs_diff(pixel.top).pow(2) + site[1].abs_diff(pixel.left).pow(2)
        };
        let around = pixel.cells(SPACING).grow(Shape::square(1));
        around.positions().min_by_key(distance).expect("its own square is there")
    })
}
