//! Tells patches of one value from pixels that have it by chance.
//!
//! A patch has a core: a square, or a row or column of as many pixels. It also takes the pixels of its
//! value within a few steps of a core, such as the tip of a collar.

use ndarray::{Array2, s};
use swathflow_geometry::{Rect, Shape};

/// The edge of the largest core.
pub const LARGEST_CORE: usize = 4;
/// The steps that a patch reaches from the last pixel of a core, which is enough to cover the core.
const GROWTH: usize = LARGEST_CORE * LARGEST_CORE;
/// The distance beyond which no pixel affects whether another is in a patch.
const HALO: Shape = Shape::square(2 * GROWTH);

/// Finds the patches in `window` of an image of `size`, as they are in the whole image.
///
/// `matches` says which pixels of the window have the value. `read` says so for another rectangle, and
/// is called only if pixels beyond the window could change the answer.
///
/// # Errors
///
/// Fails if `read` does.
pub fn find_patches<E>(
    matches: &Array2<bool>,
    (window, size): (Rect, Shape),
    core: usize,
    read: impl FnOnce(Rect) -> Result<Array2<bool>, E>,
) -> Result<Array2<bool>, E> {
    let (mut found, left_over) = grow_cores(matches, core);
    let edges = [
        (window.top > 0, matches.row(0)),
        (window.bottom < size.rows, matches.row(matches.nrows() - 1)),
        (window.left > 0, matches.column(0)),
        (window.right < size.cols, matches.column(matches.ncols() - 1)),
    ];
    let leads_out = edges.iter().any(|(is_inner, edge)| *is_inner && edge.iter().any(|&it| it));
    let in_image = left_over.into_iter().map(|(row, col)| (window.top + row, window.left + col));
    if let Some(undecided) = Rect::around(in_image).filter(|_| leads_out) {
        let around = undecided.grow(HALO).clip(size);
        let (wider, _) = grow_cores(&read(around)?, core);
        let (to, from) = (undecided.relative_to(&window), undecided.relative_to(&around));
        let decided = wider.slice(s![from.rows(), from.cols()]);
        found.slice_mut(s![to.rows(), to.cols()]).assign(&decided);
    }
    Ok(found)
}

/// Returns the patches among `matches`, and the matching pixels that are in none.
fn grow_cores(matches: &Array2<bool>, core: usize) -> (Array2<bool>, Vec<(usize, usize)>) {
    let (rows, cols) = matches.dim();
    let mut found = Array2::from_elem((rows, cols), false);
    let mut left_over = Vec::new();
    // For each column: the matching pixels that end here, and how many of them end a row of `core`.
    let mut above = vec![(0, 0); cols];
    for (row, line) in matches.outer_iter().enumerate() {
        let mut across = 0;
        for (col, (&is_match, (down, wide))) in line.iter().zip(&mut above).enumerate() {
            (across, *down) = if is_match { (across + 1, *down + 1) } else { (0, 0) };
            *wide = if across >= core { *wide + 1 } else { 0 };
            if *wide >= core || across.max(*down) >= core * core {
                found[(row, col)] = true;
            } else if is_match {
                left_over.push((row, col));
            }
        }
    }
    for _ in 0..GROWTH {
        let touches_patch = |&(row, col): &(usize, usize)| {
            let around = Rect::pixel(row, col).grow(Shape::square(1)).clip(Shape::new(rows, cols));
            around.positions().any(|at| found[at])
        };
        let reached: Vec<_>;
        (reached, left_over) = left_over.into_iter().partition(touches_patch);
        if reached.is_empty() {
            break;
        }
        reached.into_iter().for_each(|at| found[at] = true);
    }
    (found, left_over)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_window_has_the_patches_of_the_whole_image(
            noise in prop::collection::vec(0..100, 70 * 90),
            density in 30..85,
            core in 1..=LARGEST_CORE,
            (top, left, rows, cols) in (0..70_usize, 0..90_usize, 1..40_usize, 1..40_usize),
        ) {
            let size = Shape::new(70, 90);
            let image = Array2::from_shape_vec((70, 90), noise).unwrap().mapv(|it| it < density);
            let cut = |all: &Array2<bool>, rect: Rect| all.slice(s![rect.rows(), rect.cols()]).to_owned();
            let window = Rect::at(top, left, Shape::new(rows, cols)).clip(size);
            let found = find_patches(&cut(&image, window), (window, size), core, |rect| Ok::<_, ()>(cut(&image, rect)));
            prop_assert_eq!(found.unwrap(), cut(&grow_cores(&image, core).0, window));
        }
    }
}
