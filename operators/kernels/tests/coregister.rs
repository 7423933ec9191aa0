//! The vectorised resampler against its scalar reference, on every instruction set.

use ndarray::{Axis, s};
use num_complex::Complex32;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use swathflow_geometry::{Rect, Shape};
use swathflow_kernels::coregister::{DopplerCentroid, Offsets, Warp, plain, resample};
use swathflow_kernels::{InstructionSet, simulate};

const SIZE: Shape = Shape::new(50, 90);

fn warps() -> impl Strategy<Value = Warp> {
    let scales = [30.0, 0.02, 0.02, 1e-4, 1e-4, 1e-4];
    let polynomial = (prop::array::uniform6(-1.0..1.0), prop::sample::select(&[1, 3, 6][..]))
        .prop_map(move |(terms, count): ([f64; 6], _)| {
            std::array::from_fn(|term| if term < count { terms[term] * scales[term] } else { 0.0 })
        });
    let centre = prop::option::of(prop::array::uniform3(-1.0..1.0)).prop_map(|centre| {
        centre.map_or(DopplerCentroid::default(), |[first, last, cols]| DopplerCentroid {
            rows: vec![[5.0, first], [40.0, last]],
            cols,
        })
    });
    (prop::array::uniform2(polynomial), centre, prop::array::uniform2(1..50usize)).prop_map(
        |(coefficients, centre, taps)| Warp {
            offsets: Offsets { origin: [25.0, 45.0], coefficients },
            centre,
            taps,
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn resampling_matches_the_scalar_reference_in_any_window(mut warp in warps(), seed: u64, top in 0..40usize, left in 0..80usize) {
        let whole = Rect::whole(SIZE);
        let mut image = simulate::Stack { size: SIZE, dates: 1, seed }.samples(whole).index_axis_move(Axis(0), 0);
        image.slice_mut(s![20..24, 10..50]).fill(Complex32::new(f32::NAN, 0.0));
        image.slice_mut(s![..;9, ..;7]).fill(Complex32::ZERO);
        let all = resample(InstructionSet::default(), &warp, image.view(), whole, whole);
        let part = Rect::at(top, left, Shape::new(9, 37)).clip(SIZE);
        let source = warp.source_of(part, SIZE);
        for simd in InstructionSet::available() {
            let ours = resample(simd, &warp, image.slice(s![source.rows(), source.cols()]), source, part);
            prop_assert_eq!(ours.view(), all.slice(s![part.rows(), part.cols()]));
        }

        [1, 3, 4].into_iter().for_each(|term| warp.offsets.coefficients[1][term] = 0.0);
        let ours = resample(InstructionSet::default(), &warp, image.view(), whole, whole);
        let expected = plain::resample(&warp, image.view(), whole);
        let scale = expected.iter().map(|sample| sample.norm()).fold(0.0, f32::max);
        for (&ours, &expected) in ours.iter().zip(&expected) {
            prop_assert!((ours - expected).norm() <= 1e-4 * scale, "{ours} is not {expected}");
            prop_assert_eq!(ours == Complex32::ZERO, expected == Complex32::ZERO);
        }
    }
}
