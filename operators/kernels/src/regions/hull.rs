//! Convex hulls of pixel corners (row, column), by Andrew's monotone chains.

/// Extends a `chain` that turns only one way by `corner`, and drops what that puts inside.
pub(super) fn extend_chain(chain: &mut Vec<[u32; 2]>, corner: [u32; 2]) {
    while let [.., one, other] = chain[..] {
        let from_one = |at: [u32; 2]| [0, 1].map(|axis| i64::from(at[axis]) - i64::from(one[axis]));
        let (old, new) = (from_one(other), from_one(corner));
        if old[0] * new[1] > old[1] * new[0] {
            break;
        }
        chain.pop();
    }
    chain.push(corner);
}

/// Returns the vertices of the convex hull of `corners`, from the top left and down the left side.
pub(super) fn convex_hull(mut corners: Vec<[u32; 2]>) -> Vec<[u32; 2]> {
    corners.sort_unstable();
    corners.dedup();
    let (mut down, mut up) = (Vec::new(), Vec::new());
    corners.iter().for_each(|&corner| extend_chain(&mut down, corner));
    corners.iter().rev().for_each(|&corner| extend_chain(&mut up, corner));
    down.pop();
    up.pop();
    down.extend(up);
    down
}

/// Returns the area of the least rectangle, at any angle, that holds `hull`. `steps` are one along a row and
/// one down a column, as (x, y).
pub(super) fn least_rectangle(hull: &[[u32; 2]], [along, down]: [[f64; 2]; 2]) -> f64 {
    let on_map = |corner: &[u32; 2]| {
        let [rows, cols] = [0, 1].map(|axis| f64::from(corner[axis]) - f64::from(hull[0][axis]));
        [0, 1].map(|axis| cols * along[axis] + rows * down[axis])
    };
    let points = Vec::from_iter(hull.iter().map(on_map));
    // One side of the least rectangle lies along a side of the hull.
    let along_side = |(from, to): (&[f64; 2], &[f64; 2])| {
        let (x, y) = (to[0] - from[0], to[1] - from[1]);
        let (mut least, mut most, mut width) = (0.0f64, 0.0f64, 0.0f64);
        for [u, v] in points.iter().map(|point| [point[0] - from[0], point[1] - from[1]]) {
            (least, most) = (least.min(u * x + v * y), most.max(u * x + v * y));
            width = width.max((u * y - v * x).abs());
        }
        (most - least) * width / (x * x + y * y)
    };
    points.iter().zip(points.iter().cycle().skip(1)).map(along_side).fold(f64::NAN, f64::min)
}
