//! Geolocation arrays, which say where each pixel of an image lies on a map, and the way back.

use std::hint::select_unpredictable;

use ndarray::{Array2, ArrayView2, ArrayViewMut1, Axis, s};
use swathflow_geometry::Rect;

use crate::sampling::{NOWHERE, Position};

/// The most that an approximated position may be off, in pixels.
const TOLERANCE: f64 = 1e-4;
/// Where an approximation is tested, from -1 to 1. The error of a parabola is greatest at the inner two.
const TESTED: [f64; 4] = [-1.0, -0.577, 0.577, 1.0];
/// The share by which a triangle is widened, so that rounding leaves no gap beside the next.
const OVERLAP: f64 = 1e-9;

/// Replaces `points` by the positions that the smooth function `exact` gives them, such as a map projection.
///
/// Where a biquadratic over their box agrees with it to a ten thousandth of a pixel, it is called for only 25 points.
/// So a result depends, by that much, on the other points.
///
/// # Errors
///
/// Fails if `exact` does.
pub fn project<E>(
    points: &mut Vec<[f64; 2]>,
    mut exact: impl FnMut(&[[f64; 2]]) -> Result<Vec<Position>, E>,
) -> Result<(), E> {
    let (mut low, mut high) = ([f64::INFINITY; 2], [f64::NEG_INFINITY; 2]);
    for point in points.iter() {
        low = [0, 1].map(|axis| if point[axis] < low[axis] { point[axis] } else { low[axis] });
        high = [0, 1].map(|axis| if point[axis] > high[axis] { point[axis] } else { high[axis] });
    }
    let middle = [0, 1].map(|axis| (low[axis] + high[axis]) / 2.0);
    let reach = [0, 1].map(|axis| ((high[axis] - low[axis]) / 2.0).max(1e-9));
    if middle[0].is_nan() || middle[1].is_nan() {
        points.fill(NOWHERE);
        return Ok(());
    }
    let lattice =
        |line: &'static [f64]| line.iter().flat_map(|&u| line.iter().map(move |&v| [u, v]));
    let samples = lattice(&[-1.0, 0.0, 1.0]).chain(lattice(&TESTED));
    let samples = samples.map(|at| [0, 1].map(|axis| middle[axis] + reach[axis] * at[axis]));
    let values = exact(&Vec::from_iter(samples))?;
    let (nodes, tests) = values.split_at(9);
    let fit = Biquadratic::through(nodes);
    let agrees = |(at, exact): ([f64; 2], &Position)| {
        [0, 1].iter().all(|&axis| (fit.at(at)[axis] - exact[axis]).abs() < TOLERANCE)
    };
    if lattice(&TESTED).zip(tests).all(agrees) {
        let scale = reach.map(f64::recip);
        for point in points {
            *point = fit.at([0, 1].map(|axis| (point[axis] - middle[axis]) * scale[axis]));
        }
    } else {
        *points = exact(points)?;
    }
    Ok(())
}

/// The coefficients of a position, by the power of the first coordinate and then of the second.
struct Biquadratic([[Position; 3]; 3]);

impl Biquadratic {
    /// Fits the nine `nodes` at -1, 0 and 1 of both coordinates.
    fn through(nodes: &[Position]) -> Self {
        let parabola = |[before, at, after]: [Position; 3]| {
            let slope = [0, 1].map(|axis| (after[axis] - before[axis]) / 2.0);
            [at, slope, [0, 1].map(|axis| (after[axis] + before[axis]) / 2.0 - at[axis])]
        };
        let lines = [0, 3, 6].map(|first| parabola([0, 1, 2].map(|at| nodes[first + at])));
        let by_second = [0, 1, 2].map(|power| parabola(lines.map(|line| line[power])));
        Self([0, 1, 2].map(|power| by_second.map(|terms| terms[power])))
    }

    #[inline(always)]
    fn at(&self, [u, v]: [f64; 2]) -> Position {
        let horner = |[a, b, c]: [Position; 3], x: f64| {
            [a[0] + x * (b[0] + x * c[0]), a[1] + x * (b[1] + x * c[1])]
        };
        horner([horner(self.0[0], v), horner(self.0[1], v), horner(self.0[2], v)], u)
    }
}

/// Finds the position in an image of each pixel of a map's `rect`, row by row, or NaN where no known pixel lies.
///
/// `on_map` has the position on the map of the centre of each pixel of the image's `window`, or NaN. Between centres the
/// ground is taken to be two triangles. Centres that lie over `longest` of the map's pixels apart have no known ground
/// between them. Where the image folds, its last row and column win.
///
/// # Panics
///
/// Panics unless the rows of `on_map` are contiguous.
pub fn invert(
    on_map: ArrayView2<Position>,
    window: Rect,
    rect: Rect,
    longest: f64,
) -> Vec<Position> {
    let (nodes, size) = (with_rim(on_map), rect.shape());
    let corner = [rect.top as f64 + 0.5, rect.left as f64 + 0.5];
    // How many centres of `rect` lie above a node, and to its left.
    let count = |beyond: f64, most: usize| ((beyond + 1.0) as i32).max(0).min(most as i32);
    let passed = |node: &Position| {
        [count(node[0] - corner[0], size.rows), count(node[1] - corner[1], size.cols)]
    };
    let mut found = vec![NOWHERE; rect.area()];
    let lines = Vec::from_iter(nodes.outer_iter().map(|it| it.to_slice().expect("it is new")));
    let (mut above, mut below) = (Vec::new(), Vec::from_iter(lines[0].iter().map(passed)));
    for (row, two) in lines.windows(2).enumerate() {
        std::mem::swap(&mut above, &mut below);
        below.clear();
        below.extend(two[1].iter().map(passed));
        for (col, (upper, lower)) in above.windows(2).zip(below.windows(2)).enumerate() {
            let span = |axis: usize| {
                let [a, b, c, d] = [upper[0][axis], upper[1][axis], lower[0][axis], lower[1][axis]];
                a.min(b).min(c.min(d)) as usize..a.max(b).max(c.max(d)) as usize
            };
            let (rows, cols) = (span(0), span(1));
            if rows.is_empty() | cols.is_empty() {
                continue;
            }
            let (right, below) = (two[0][col + 1], two[1][col]);
            let first = Triangle::new(two[0][col], below, right);
            let second = Triangle::new(two[1][col + 1], right, below);
            let is_known = (first.length < longest) & (second.length < longest);
            for map_row in rows.filter(|_| is_known) {
                for map_col in cols.clone() {
                    let centre = [corner[0] + map_row as f64, corner[1] + map_col as f64];
                    let ((near, in_first), ([u, v], in_second)) =
                        (first.locate(centre), second.locate(centre));
                    if !(in_first | in_second) {
                        continue;
                    }
                    let [down, across] = select_unpredictable(in_first, near, [1.0 - u, 1.0 - v]);
                    // The rim has moved every node by one.
                    let pixel = [
                        row.wrapping_sub(usize::from(down < 0.5)),
                        col.wrapping_sub(usize::from(across < 0.5)),
                    ];
                    if on_map.get(pixel).is_some_and(|it| !it[0].is_nan()) {
                        found[map_row * size.cols + map_col] = [
                            (window.top + row) as f64 - 0.5 + down,
                            (window.left + col) as f64 - 0.5 + across,
                        ];
                    }
                }
            }
        }
    }
    found
}

/// Adds a node on every side, and continues the known nodes by one into the unknown. So the outer half of a last pixel
/// lies between nodes too.
fn with_rim(on_map: ArrayView2<Position>) -> Array2<Position> {
    fn extend(mut line: ArrayViewMut1<Position>) {
        let mut last_added = usize::MAX;
        for at in 0..line.len() {
            if !line[at][0].is_nan() {
                continue;
            }
            let mut ways = [[1, 2].map(|by| at.wrapping_sub(by)), [at + 1, at + 2]].into_iter();
            let continued = ways.find_map(|way| {
                let [near, far] =
                    way.map(|at| line.get(at).filter(|it| at != last_added && !it[0].is_nan()));
                near.zip(far).map(|(near, far)| [0, 1].map(|axis| 2.0 * near[axis] - far[axis]))
            });
            if let Some(node) = continued {
                (line[at], last_added) = (node, at);
            }
        }
    }
    let (rows, cols) = on_map.dim();
    let (mut nodes, mut has_gap) = (Vec::with_capacity((rows + 2) * (cols + 2)), false);
    nodes.resize(cols + 3, NOWHERE);
    for line in on_map.outer_iter() {
        let line = line.to_slice().expect("rows are contiguous");
        has_gap |= line.iter().fold(false, |any, it| any | it[0].is_nan());
        nodes.extend_from_slice(line);
        nodes.extend([NOWHERE; 2]);
    }
    nodes.resize((rows + 2) * (cols + 2), NOWHERE);
    let mut nodes = Array2::from_shape_vec((rows + 2, cols + 2), nodes).expect("they fill it");
    for axis in [Axis(1), Axis(0)] {
        for mut line in nodes.lanes_mut(axis) {
            if has_gap || line.len() < 6 {
                extend(line);
            } else {
                extend(line.slice_mut(s![..3]));
                extend(line.slice_mut(s![-3..]));
            }
        }
    }
    nodes
}

/// Half of the ground between four adjacent centres.
struct Triangle {
    corner: Position,
    /// The matrix from an offset on the map to the shares of the two sides that meet at `corner`.
    inverse: [[f64; 2]; 2],
    /// The sum of those sides' extents along both axes.
    length: f64,
}

impl Triangle {
    #[inline(always)]
    fn new(corner: Position, one: Position, other: Position) -> Self {
        let [a, b, c, d] =
            [one[0] - corner[0], one[1] - corner[1], other[0] - corner[0], other[1] - corner[1]];
        let scale = (a * d - b * c).recip();
        let inverse = [[d * scale, -c * scale], [-b * scale, a * scale]];
        Self { corner, inverse, length: a.abs() + b.abs() + c.abs() + d.abs() }
    }

    /// Returns the shares of its two sides at which `place` lies, and whether that is within.
    #[inline(always)]
    fn locate(&self, place: Position) -> ([f64; 2], bool) {
        let ([one, other], [row, col]) =
            (self.inverse, [place[0] - self.corner[0], place[1] - self.corner[1]]);
        let [u, v] = [one[0] * row + one[1] * col, other[0] * row + other[1] * col];
        ([u, v], (u >= -OVERLAP) & (v >= -OVERLAP) & (u + v <= 1.0 + OVERLAP))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use swathflow_geometry::Shape;

    use super::*;
    use crate::sampling::centres;

    #[test]
    fn a_projection_is_approximated_only_where_it_is_smooth() {
        let mercator = |&[lat, lon]: &[f64; 2]| [1e5 * lat.tan().asinh(), 1e5 * lon];
        for (step, calls) in [(1e-5, 25), (1e-2, 25 + 2501)] {
            let mut points = centres(Rect::whole(Shape::square(50)));
            points.iter_mut().for_each(|it| *it = it.map(|it| 0.8 + step * it));
            points.push(NOWHERE);
            let (truth, mut called) = (Vec::from_iter(points.iter().map(mercator)), 0);
            project(&mut points, |points| {
                called += points.len();
                Ok::<_, ()>(points.iter().map(mercator).collect())
            })
            .unwrap();
            assert!(called == calls && points.pop().unwrap()[0].is_nan());
            let mut parts = points.as_flattened().iter().zip(truth.as_flattened());
            assert!(parts.all(|(found, exact)| (found - exact).abs() < TOLERANCE));
        }
    }

    #[test]
    fn a_stray_centre_claims_no_ground() {
        let window = Rect::whole(Shape::square(9));
        let mut on_map = Array2::from_shape_vec((9, 9), centres(window)).unwrap();
        on_map[(4, 4)] = [500.0, 500.0];
        let found = invert(on_map.view(), window, Rect::at(10, 10, Shape::square(500)), 50.0);
        assert!(found.iter().all(|it| it[0].is_nan()));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::with_cases(40)
        })]

        #[test]
        fn each_known_pixel_covers_its_own_ground_and_no_other(
            heading in 0.0..6.3_f64,
            down in 0.4..3.0_f64,
            across in prop_oneof![-3.0..-0.4, 0.4..3.0_f64],
            hole in prop_oneof![Just(0..0), Just(12..13), Just(12..17_usize)],
        ) {
            let (window, rect) = (Rect::at(7, 5, Shape::new(20, 24)), Rect::at(3, 9, Shape::square(200)));
            let (sin, cos) = heading.sin_cos();
            let is_known = |row, col| window.contains(row, col) && !(hole.contains(&row) && hole.contains(&col));
            let on_map = centres(window).into_iter().map(|[row, col]| {
                let (y, x) = (down * (row - 17.0), across * (col - 17.0));
                if is_known(row as usize, col as usize) { [100.0 + cos * y - sin * x, 100.0 + sin * y + cos * x] } else { NOWHERE }
            });
            let on_map = Array2::from_shape_vec(window.shape().dim(), on_map.collect()).unwrap();
            for ([row, col], found) in centres(rect).into_iter().zip(invert(on_map.view(), window, rect, 50.0)) {
                let (y, x) = (row - 100.0, col - 100.0);
                let truth = [17.0 + (cos * y + sin * x) / down, 17.0 + (cos * x - sin * y) / across];
                if is_known(truth[0] as usize, truth[1] as usize) {
                    prop_assert!((found[0] - truth[0]).hypot(found[1] - truth[1]) < 1e-9, "{found:?} {truth:?}");
                } else {
                    prop_assert!(found[0].is_nan(), "{found:?} {truth:?}");
                }
            }
        }
    }
}
