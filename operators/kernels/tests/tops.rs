//! The geocoding kernels against their scalar reference, and against geometry whose answer is known.

use ndarray::Array2;
use num_complex::{Complex32, Complex64};
use proptest::prelude::*;
use rand::{RngExt, SeedableRng};
use swathflow_geometry::{Rect, Shape};
use swathflow_kernels::InstructionSet;
use swathflow_kernels::sampling::{Position, centres};
use swathflow_kernels::simulate::Hills;
use swathflow_kernels::tops::*;

const SPACING: [f64; 2] = [10.0, 5.0];

/// Returns a burst whose data ends near the centre of the hills, on a line and within one.
fn burst_over(centre: Place, is_ascending: bool) -> (RadarBurst, Hills) {
    let hills = Hills { centre, seed: 0 };
    let valid = vec![
        Rect { top: 20, left: 10, bottom: 1195, right: 590 },
        Rect { top: 1195, left: 290, bottom: 1220, right: 590 },
    ];
    (RadarBurst { valid, azimuth_offset: 0.01, ..hills.burst(is_ascending) }, hills)
}

/// Returns the places of `positions` on a map whose pixel `middle` is at the centre of the hills.
fn places(hills: &Hills, middle: f64, positions: &[Position]) -> Vec<Place> {
    positions
        .iter()
        .map(|[row, col]| hills.place([(col - middle) * SPACING[1], (middle - row) * SPACING[0]]))
        .collect()
}

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 8,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_block_is_what_solving_the_orbit_for_each_pixel_gives(
        longitude in -180.0..180.0, latitude in -65.0..65.0, is_ascending: bool, rows in 50..90_usize, cols in 50..90_usize,
    ) {
        let (burst, hills) = burst_over(Place { longitude, latitude }, is_ascending);
        let random = &mut rand_pcg::Pcg64Mcg::seed_from_u64(1);
        let samples = Array2::from_shape_fn(burst.size.dim(), |_| RawSample::new(random.random_range(-99..100), random.random_range(-99..100)));
        let rect = Rect::whole(Shape::new(rows, cols));
        let each = places(&hills, 40.0, &centres(rect));
        let mut heights = Array2::from_shape_fn((rows, cols), |(row, col)| 4.0 * hills.height(each[row * cols + col]) as f32);
        heights[(7, 9)] = f32::NAN;
        let nodes = places(&hills, 40.0, &Patch::of(rect, Shape::square(1)).nodes());
        let (lookup, taps) = (BlockLookup::new(&burst, &nodes, heights.view()).unwrap(), Taps::new(burst.spectra));
        let window = samples.slice(ndarray::s![lookup.window.rows(), lookup.window.cols()]);
        let all = Vec::from_iter(InstructionSet::available().into_iter().map(|simd| lookup.resample(simd, &taps, window)));
        prop_assert!(all.iter().all(|own| own == all[0]));
        prop_assert_eq!(all[0][(7, 9)], Complex32::ZERO);
        let (mut error, mut power, mut disputed, mut blank) = (0.0, 0.0, 0, 0);
        for ((&fast, &height), place) in all[0].iter().zip(&heights).zip(each).filter(|it| !it.0.1.is_nan()) {
            match (plain::geocode(&burst, samples.view(), place, height.into()), fast == Complex32::ZERO) {
                (Some(exact), false) => {
                    error += (Complex64::new(fast.re.into(), fast.im.into()) - exact).norm_sqr();
                    power += exact.norm_sqr();
                }
                (None, true) => blank += 1,
                // Positions are rounded, which can carry a kernel over the edge.
                _ => disputed += 1,
            }
        }
        prop_assert!(error < 3e-5 * power && disputed < 4 && blank > 100, "{} {disputed} {blank}", error / power);
    }

    #[test]
    fn the_way_to_the_ground_and_back_closes(
        longitude in -180.0..180.0, latitude in -65.0..65.0, is_ascending: bool, height in -400.0..8000.0,
    ) {
        let (mut burst, _) = burst_over(Place { longitude, latitude }, is_ascending);
        (burst.timing, burst.azimuth_offset) = (None, 0.0);
        let echo = burst.locate(burst.ground(33.3, 444.4, height), height);
        prop_assert!((echo.line - 33.3).abs() < 1e-5 && (echo.sample - 444.4).abs() < 1e-5, "{echo:?}");
    }

    #[test]
    fn heights_on_a_slope_are_exact_at_any_angle(angle in 0.0..6.3_f64, scale in 0.1..1.9_f64) {
        let (sin, cos) = angle.sin_cos();
        let on_dem = |[row, col]: Position| [scale * (row * cos - col * sin) - 7.3, scale * (row * sin + col * cos) + 2.9];
        let slope = |[row, col]: Position| 3000.0 + 7.0 * row - 4.0 * col;
        let rect = Rect::whole(Shape::new(37, 53));
        let nodes = Vec::from_iter(Patch::of(rect, Shape::square(1)).nodes().into_iter().map(on_dem));
        let lookup = DemLookup::new(&nodes, rect.shape());
        let knot = |(row, col): (usize, usize)| slope([0, 1].map(|axis| (lookup.corner[axis] + [row, col][axis] as i64) as f64 + 0.5)) as f32;
        let dem = Array2::from_shape_fn(lookup.window.dim(), knot);
        let all = Vec::from_iter(InstructionSet::available().into_iter().map(|simd| lookup.heights(simd, dem.view())));
        prop_assert!(all.iter().all(|own| own == all[0]));
        for (&height, position) in all[0].iter().zip(centres(rect)) {
            prop_assert!((f64::from(height) - slope(on_dem(position))).abs() < 1e-3);
        }
    }
}

#[test]
fn a_wall_overlays_the_ground_before_it_and_shades_the_ground_behind() {
    for is_ascending in [true, false] {
        let (burst, hills) = burst_over(Place { longitude: 10.0, latitude: 40.0 }, is_ascending);
        let patch = Patch::of(Rect::whole(Shape::square(1200)), Shape::new(3, 6));
        let nodes = places(&hills, 600.0, &patch.nodes());
        let [east, north, _] =
            line_of_sight(&burst.orbit, &nodes, Array2::zeros(patch.shape.dim()).view())
                .map(|all| all[(200, 100)]);
        assert!((east < 0.0) == is_ascending && north < 0.0, "the radar looks to the right");
        let look = LookDirection::new(&burst.orbit, &patch, &nodes);
        let Patch { corner, steps, shape } = look.profiles;
        // The wall is 600 m high and 60 m thick, and runs north.
        let heights = Array2::from_shape_fn(shape.dim(), |(row, col)| {
            let across =
                corner[1] + (row as f64 + 0.5) * steps[0][1] + (col as f64 + 0.5) * steps[1][1];
            if (across - 600.0).abs() < 6.0 { 600.0 } else { 0.0 }
        });
        let classes = look.layover_and_shadow(heights.view());
        let (sine, toward) = (east.hypot(north), east.signum() as isize);
        let tangent = sine / (1.0 - sine * sine).sqrt();
        for (side, bit, metres) in [(toward, 2, 600.0 / tangent), (-toward, 1, 600.0 * tangent)] {
            let marked = (2..99).filter(|step| {
                classes[(200, 100_usize.wrapping_add_signed(side * step))] & bit != 0
            });
            let expected = metres * east.abs() / sine / 30.0;
            assert!((marked.count() as f32 - expected).abs() < 2.5, "{bit}: {expected}");
        }
    }
}

#[test]
fn an_offset_is_the_median_of_the_coherent_seams_and_may_be_a_cycle_from_the_last_date() {
    const SEPARATION: f64 = 10.0;
    let random = &mut rand_pcg::Pcg64Mcg::seed_from_u64(2);
    let mut seam = |lines: f64, coherence: f32| {
        let mut speckle = || {
            Array2::from_shape_fn((512, 64), |_| {
                Complex32::cis(random.random_range(0.0..std::f32::consts::TAU))
            })
        };
        let first = [speckle(), speckle()];
        let later = [0, 1].map(|burst| {
            let turn = Complex32::cis(
                (-std::f64::consts::TAU * [0.5, -0.5][burst] * SEPARATION * lines) as f32,
            );
            &first[burst] * turn * coherence + speckle() * (1.0 - coherence * coherence).sqrt()
        });
        let mut phase = SeamPhase::default();
        phase.add(
            [first[0].view(), first[1].view()],
            [later[0].view(), later[1].view()],
            SEPARATION,
        );
        phase.offset()
    };
    assert!(seam(0.02, 0.0).is_none());
    let seams =
        Vec::from_iter([-0.06, -0.06, -0.04].into_iter().filter_map(|lines| seam(lines, 0.5)));
    assert_eq!(seams.len(), 3);
    let earlier = AzimuthOffset { lines: 0.03, error: 0.0 };
    let found =
        AzimuthOffset::from_pairs(vec![(Some(earlier), seams), (None, Vec::new())]).unwrap();
    assert!((found.lines + 0.03).abs() < 6e-4 && (5e-5..3e-4).contains(&found.error), "{found:?}");
}
