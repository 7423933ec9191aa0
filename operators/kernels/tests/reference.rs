//! The automatic reference pixel, on scenes whose stable ground is known.

use ndarray::{Array2, s};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use swathflow_geometry::{Rect, Shape};
use swathflow_kernels::series::{ReferenceChoice, ReferenceSearch, choose_reference};

const DIM: (usize, usize) = (128, 128);
const PAIRS: usize = 12;
const SPAN: f32 = 0.1;

/// Chooses among noisy pairs of `velocity`, each with an offset of its own, once they have been `altered`.
fn choose(
    velocity: &Array2<f32>,
    alter: impl Fn(usize, &mut Array2<f32>, &mut Array2<u32>),
) -> Option<ReferenceChoice> {
    let mut random = Pcg64Mcg::seed_from_u64(1);
    let mut search = ReferenceSearch::new(Rect::whole(Shape::new(DIM.0, DIM.1)), vec![SPAN; PAIRS]);
    for pair in 0..PAIRS {
        let offset = random.random_range(-30.0..30.0);
        let mut phase =
            velocity.mapv(|velocity| velocity * SPAN + offset + random.random_range(-0.1..0.1));
        let mut components = Array2::ones(DIM);
        alter(pair, &mut phase, &mut components);
        search.add(pair, phase.view(), Some(components.view()), None);
    }
    choose_reference(vec![search.finish(None, 0.0, usize::MAX)], true)
}

fn field(velocity: impl Fn(f32, f32) -> f32) -> Array2<f32> {
    Array2::from_shape_fn(DIM, |(row, col)| velocity(row as f32, col as f32))
}

/// Returns a velocity that is 0 in the first 24 columns, and uneven beyond.
fn basin() -> Array2<f32> {
    field(|row, col| {
        ((col - 24.0) / 30.0).clamp(0.0, 1.0)
            * (50.0 + 8.0 * (row / 9.0).sin() * (col / 11.0).cos())
    })
}

#[test]
fn stable_ground_is_found_whichever_way_most_of_the_scene_moves() {
    let radius = |row: f32, col: f32| (row - 64.0).hypot(col - 64.0);
    let bowl = field(|row, col| 60.0 * (-(radius(row, col) / 45.0).powi(2)).exp());
    let flat_topped = field(|row, col| 60.0 / (1.0 + ((radius(row, col) - 45.0) / 4.0).exp()));
    for (scene, velocity) in [basin(), bowl, flat_topped].into_iter().enumerate() {
        for sign in [-1.0, 1.0] {
            let choice = choose(&(&velocity * sign), |_, _, _| ()).unwrap();
            assert!(velocity[choice.pixel] < 5.0, "scene {scene}: {choice:?}");
            assert!(choice.is_complete && choice.missing_pairs.is_empty());
        }
    }
}

#[test]
fn an_isolated_point_can_be_the_reference() {
    let velocity = basin();
    for spacing in [7, 13, 200] {
        let is_point = |(row, col): (usize, usize)| row % spacing == 5 && col % spacing == 5;
        let choice = choose(&velocity, |_, phase, _| {
            let others = phase.indexed_iter_mut().filter(|(at, _)| !is_point(*at));
            others.for_each(|(_, phase)| *phase = f32::NAN)
        });
        let pixel = choice.unwrap().pixel;
        assert!(is_point(pixel) && velocity[pixel] < 5.0, "{pixel:?} at a spacing of {spacing}");
    }
}

#[test]
fn ground_with_every_pair_and_connected_to_the_most_is_preferred() {
    let snowy = choose(&basin(), |pair, phase, _| {
        if pair % 4 == 0 {
            phase.slice_mut(s![..90, ..]).fill(f32::NAN);
        }
    });
    assert!(matches!(snowy, Some(ReferenceChoice { pixel: (90.., ..28), is_complete: true, .. })));
    let island = choose(&basin(), |_, _, components| components.slice_mut(s![..40, ..]).fill(2));
    assert!(matches!(island.unwrap().pixel, (40.., ..28)));
}

#[test]
fn a_pair_of_noise_is_left_out_and_an_unmarked_fill_value_is_passed_over() {
    let choice = choose(&basin(), |pair, phase, components| {
        phase.slice_mut(s![64.., ..]).fill(0.0);
        if pair == 3 {
            components.slice_mut(s![.., ..120]).fill(0);
        }
    });
    let ReferenceChoice { pixel, missing_pairs, is_complete } = choice.unwrap();
    assert!(matches!(pixel, (..64, ..28)) && missing_pairs == [3] && is_complete, "{pixel:?}");
    assert_eq!(choose(&basin(), |_, _, components| components.fill(0)), None);
}
