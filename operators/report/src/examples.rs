//! Chooses the pixels whose series the report shows.
//!
//! The most extreme pixels of a map are mostly its errors. So the map is cut into patches, which are ranked by
//! their median velocity, and each is shown by a coherent pixel that moves as the patch does.

use ndarray::ArrayView2;
use swathflow_tiles::{Rect, Shape};

/// The edges of patches, in pixels. Points too scattered to fill a small patch are gathered in a larger one.
const EDGES: [usize; 5] = [5, 10, 20, 40, 80];
/// The fewest pixels with a velocity that make a patch.
const MIN_PIXELS: usize = 9;
/// The temporal coherence under which a patch is shown only for want of better ones.
const COHERENT: f32 = 0.7;

/// A pixel whose series is shown.
pub struct Example {
    /// The letter that marks it on the map.
    pub label: &'static str,
    /// The kind of ground that it stands for.
    pub description: &'static str,
    pub pixel: (usize, usize),
}

/// The maps that examples are chosen from, which have one size.
#[derive(Clone, Copy)]
pub struct VelocityMaps<'a> {
    pub velocity: ArrayView2<'a, f32>,
    pub std: ArrayView2<'a, f32>,
    pub coherence: ArrayView2<'a, f32>,
}

#[derive(Clone, Copy)]
struct Patch {
    velocity: f32,
    /// The median absolute deviation of the pixels' velocities.
    spread: f32,
    pixel: (usize, usize),
}

fn median(values: impl Iterator<Item = f32>) -> f32 {
    let mut values = Vec::from_iter(values);
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f32::total_cmp).1
}

impl VelocityMaps<'_> {
    /// Keeps the more coherent half of `pixels`, of which there is at least one.
    fn most_coherent(&self, pixels: &[(usize, usize)]) -> impl Iterator<Item = (usize, usize)> {
        let least = median(pixels.iter().map(|&at| self.coherence[at]));
        pixels.iter().copied().filter(move |&at| self.coherence[at].total_cmp(&least).is_ge())
    }

    fn patch(&self, pixels: &[(usize, usize)]) -> Patch {
        let velocity = median(pixels.iter().map(|&at| self.velocity[at]));
        let departure = |at: (usize, usize)| (self.velocity[at] - velocity).abs();
        // A series that slips a cycle has a large standard error, even where its slope is right. The
        // reference has none, and shows nothing.
        let error = |at| departure(at) + if self.std[at] > 0.0 { self.std[at] } else { f32::MAX };
        let best =
            self.most_coherent(pixels).min_by(|&one, &other| error(one).total_cmp(&error(other)));
        Patch {
            velocity,
            spread: median(pixels.iter().map(|&at| departure(at))),
            pixel: best.unwrap_or(pixels[0]),
        }
    }

    /// Cuts the map into patches. With too few pixels for three, each of the most coherent stands alone.
    fn patches(&self) -> Vec<Patch> {
        let size = Shape::from(self.velocity.dim());
        let mut is_free = self.velocity.mapv(f32::is_finite);
        let mut patches = Vec::new();
        for edge in EDGES {
            for cell in size.squares(edge) {
                let pixels = Vec::from_iter(cell.positions().filter(|&at| is_free[at]));
                if pixels.len() >= MIN_PIXELS {
                    pixels.iter().for_each(|&at| is_free[at] = false);
                    patches.push(self.patch(&pixels));
                }
            }
        }
        if patches.len() >= 3 {
            return patches;
        }
        let known = Rect::whole(size).positions().filter(|&at| self.velocity[at].is_finite());
        match Vec::from_iter(known).as_slice() {
            [] => Vec::new(),
            all => self.most_coherent(all).map(|at| self.patch(&[at])).collect(),
        }
    }

    /// Chooses up to four different pixels of these maps, from the lowest velocity to the highest.
    pub fn examples(&self) -> Vec<Example> {
        let mut patches = self.patches();
        let is_coherent = |patch: &Patch| self.coherence[patch.pixel] >= COHERENT;
        if patches.iter().filter(|patch| is_coherent(patch)).count() >= 3 {
            patches.retain(is_coherent);
        }
        patches.sort_by(|one, other| one.velocity.total_cmp(&other.velocity));
        // A patch of noise is extreme only by chance, so each is taken at the least that it surely moves.
        let extreme = |sign: f32| {
            let least = |patch: &&Patch| sign * patch.velocity - 3.0 * patch.spread;
            patches.iter().max_by(|one, other| least(one).total_cmp(&least(other))).copied()
        };
        let nearest = |velocity: f32| {
            let distance = |patch: &&Patch| (patch.velocity - velocity).abs() + patch.spread;
            patches.iter().min_by(|one, other| distance(one).total_cmp(&distance(other))).copied()
        };
        let (Some(low), Some(high)) = (extreme(-1.0), extreme(1.0)) else { return Vec::new() };
        let middle = patches[patches.len() / 2].velocity;
        let far = if middle - low.velocity >= high.velocity - middle { low } else { high };
        let wanted = [
            (nearest(middle), "typical ground"),
            (Some(low), "lowest velocity"),
            (Some(high), "highest velocity"),
            (nearest((middle + far.velocity) / 2.0), "in between"),
        ];
        let mut chosen: Vec<(Patch, _)> = Vec::new();
        for (patch, description) in wanted {
            let is_new = |patch: &Patch| chosen.iter().all(|(other, _)| other.pixel != patch.pixel);
            chosen.extend(patch.filter(is_new).map(|patch| (patch, description)));
        }
        chosen.sort_by(|one, other| one.0.velocity.total_cmp(&other.0.velocity));
        let labelled = ["A", "B", "C", "D"].into_iter().zip(chosen);
        labelled
            .map(|(label, (patch, description))| Example { label, description, pixel: patch.pixel })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;

    /// Gives the velocities of the examples in a bowl of 40 mm/yr with wild pixels, where pixels are `kept`.
    fn shown(is_kept: impl Fn(usize, usize) -> bool) -> Vec<f32> {
        let is_wild = |(row, col): (usize, usize)| (row * 7 + col * 3) % 41 == 0;
        let velocity = Array2::from_shape_fn((100, 120), |at @ (row, col)| {
            let bowl =
                -40.0 * (-((row as f32 - 50.0).hypot(col as f32 - 60.0) / 30.0).powi(2)).exp();
            let error = if is_wild(at) { [-200.0, 200.0][row % 2] } else { 0.0 };
            if is_kept(row, col) { bowl + error } else { f32::NAN }
        });
        let coherence =
            Array2::from_shape_fn(velocity.dim(), |at| if is_wild(at) { 0.6 } else { 0.9 });
        let std = Array2::ones(velocity.dim());
        let layers = VelocityMaps {
            velocity: velocity.view(),
            std: std.view(),
            coherence: coherence.view(),
        };
        layers.examples().iter().map(|example| velocity[example.pixel]).collect()
    }

    #[test]
    fn examples_span_the_ground_and_are_never_wild_pixels() {
        for (spacing, deepest) in [(1, -38.0), (7, -25.0), (30, -30.0)] {
            let shown = shown(|row, col| row % spacing == 0 && col % spacing == 0);
            assert!(
                shown.len() >= 3 && shown.iter().all(|it| (-40.0..=0.0).contains(it)),
                "{shown:?}"
            );
            assert!(shown[0] < deepest && shown[shown.len() - 1] > -1.0, "{shown:?}");
        }
    }

    #[test]
    fn a_map_with_one_velocity_or_none_has_as_many_examples() {
        assert_eq!(shown(|row, col| (row, col) == (50, 60)), [-40.0]);
        assert!(shown(|_, _| false).is_empty());
    }
}
