use swathflow::formats::list_stack;
use swathflow::insar::plain::{LinkedPixel, Neighbourhood};
use swathflow::prelude::*;

use crate::prelude::*;

#[test]
fn houston_has_the_same_bits_for_any_tiles_workers_processes_and_instruction_set() {
    let Some(folder) = Folder::with_real_data() else { return };
    for command in ["link", "link --method evd --test glrt --stride 2x3 --ministack 12", "filter"] {
        let bits = |setup, split| {
            folder
                .run_after(setup, &format!("{command} data/{HOUSTON} -o out --overwrite {split}"));
            folder.bits("out")
        };
        let expected = bits("", "--tile 500 -w 1");
        for split in ["--tile 250 -w 2", "--tile 37 -w 4", "--tile 50 -n 2", "--tile 9 -n 2 -w 2"] {
            assert!(bits("", split) == expected, "{command} {split}");
        }
        for simd in swathflow::kernels::InstructionSet::available()
            .iter()
            .filter(|simd| simd.name() == "avx2")
        {
            let found = bits("export SWATHFLOW_SIMD=avx2", "");
            assert!(found == expected, "{command} with {}", simd.name());
        }
    }
}

#[test]
fn shp_counts_the_neighbours_that_scipy_accepts() {
    let Some(folder) = Folder::with_real_data() else { return };
    folder.run(&format!(
        "shp data/{HOUSTON} -o out --alpha 0.05 --connectivity none --crop 60,100,9,24 --tile 8"
    ));
    let stack = folder.read_stack(&format!("data/{HOUSTON}"));
    let samples: Vec<_> = stack.slice(s![.., 60..69, 100..124]).iter().copied().collect();
    let Some(expected) = python("ks_counts.py", "33 9 24 15 21 0.05", &samples) else { return };
    assert_eq!(
        folder.read::<f64>("out/shp_count.tif"),
        Array2::from_shape_vec((9, 24), expected).unwrap()
    );
}

#[test]
fn houston_s_files_hold_what_the_scalar_reference_gives() {
    let Some(folder) = Folder::with_real_data() else { return };
    folder.run(&format!("link data/{HOUSTON} -o linked"));
    folder.run(&format!("filter data/{HOUSTON} -o filtered --nearest 2"));
    let stack = folder.read_stack(&format!("data/{HOUSTON}"));
    let linked = folder.read_stack("linked");
    let quality = folder.read::<f32>("linked/temporal_coherence.tif");
    let counts = folder.read::<u16>("filtered/shp_count.tif");
    let mean = folder.read_complex("filtered/20170731_20170824.int.tif");
    let coherence = folder.read::<f32>("filtered/20170731_20170824.cor.tif");
    let dates = list_stack(&[folder.at("linked")], &Default::default()).unwrap().bursts.remove(0);
    let linking = Linking::new(dates.iter().map(|file| file.date.day_number()));
    for pixel in (0..128 * 256).step_by(217).map(|at| (at / 256, at % 256)) {
        let plain = Neighbourhood::of(stack.view(), &Shp::default(), pixel).unwrap();
        assert_eq!(counts[pixel] as usize, plain.shps.len());
        assert!((f64::from(mean[pixel].arg()) - plain.interferogram((1, 3)).arg()).abs() < 1e-4);
        assert!((f64::from(coherence[pixel]) - plain.coherence()[(1, 3)].norm()).abs() < 1e-5);
        let LinkedPixel { phases, coherence: each, .. } =
            LinkedPixel::of(stack.view(), &Shp::default(), &linking, pixel);
        let expected_quality = (32.0 * each[0] + each[1]) / 33.0;
        assert!((f64::from(quality[pixel]) - expected_quality).abs() < 1e-3);
        for (date, phase) in phases.iter().enumerate() {
            let at = (date, pixel.0, pixel.1);
            assert!(
                (linked[at] / stack[at].norm() - Complex32::cis(phase.arg() as f32)).norm() < 2e-3
            );
        }
    }
}

#[test]
fn linked_phases_follow_the_truth_with_its_sign() {
    let folder = Folder::with_stack("160x200", 20);
    for method in ["emi", "evd", "pta"] {
        folder.run(&format!("link stack -o {method} --method {method}"));
        let first = folder.read_complex(&format!("{method}/20200101.slc.tif"));
        assert!(first.iter().all(|first| first.im == 0.0 && first.re > 0.0));
        let truth = folder.read::<f32>("stack/truth/20200816.phase.tif");
        // Subsidence is motion away from the sensor, and the bowl is over a cycle deep by now.
        assert!(truth[(80, 100)] < -6.0);
        assert!(folder.read::<f32>("stack/truth/velocity.tif")[(80, 100)] < 0.0);
        let residuals = folder.read_complex(&format!("{method}/20200816.slc.tif"))
            * truth.mapv(|phase| Complex32::cis(-phase));
        let error = residuals.mapv(|residual| residual.arg().powi(2)).mean().unwrap().sqrt();
        assert!(error < 0.35, "{method}: {error}");
    }
}

#[test]
fn no_data_stays_no_data_whatever_fill_marks_it() {
    let folder = Folder::with_stack("30x50", 8);
    let fills = [
        (Complex32::ZERO, ""),
        (Complex32::new(f32::NAN, f32::NAN), ""),
        (Complex32::from(-9999.0), "data ignore value = -9999"),
    ];
    let results = fills.map(|(fill, tag)| {
        for (date, mut samples) in folder.read_stack("stack").outer_iter_mut().enumerate() {
            samples.slice_mut(s![.., ..date]).fill(fill);
            samples[(20, 30)] = if date == 3 { fill } else { Complex32::new(1e9, 0.0) };
            samples[(5, 40)] = Complex32::new(0.0, 5.0);
            folder.write_envi(&format!("envi/2021010{}.slc", date + 1), samples.view(), tag);
        }
        folder.run("link envi -o out --overwrite");
        folder.bits("out")
    });
    assert!(results[0] == results[1] && results[0] == results[2]);
    // Column `col` has the dates up to `col`, and a pixel needs over half of them.
    let expected = Array2::from_shape_fn((30, 50), |(_, col)| col >= 4);
    assert_eq!(folder.read::<u16>("out/shp_count.tif").mapv(|count| count > 0), expected);
    assert_eq!(folder.read::<f32>("out/temporal_coherence.tif").mapv(f32::is_finite), expected);
    for (at @ (date, row, col), &value) in folder.read_stack("out").indexed_iter() {
        let is_data = expected[(row, col)] && col >= date && at != (3, 20, 30);
        assert_eq!(value != Complex32::ZERO, is_data, "{at:?}");
    }
}

#[test]
fn a_mask_keeps_its_non_zero_pixels() {
    let folder = Folder::with_stack("20x30", 8);
    folder.write("mask.tif", &array![[[0u8, 1, 7], [1, 1, 0]]]);
    folder.run("shp stack -o out --mask mask.tif --test none --window 3x3");
    let counts = folder.read::<u16>("out/shp_count.tif");
    assert_eq!(
        [(9, 9), (10, 5), (10, 15), (0, 29), (19, 29)].map(|pixel| counts[pixel]),
        [0, 6, 9, 4, 0]
    );
}

#[test]
fn the_smallest_budget_that_is_accepted_gives_the_same_bits() {
    let folder = Folder::with_stack("400x700", 4);
    folder.run("filter stack -o roomy -w 2");
    folder.run_at_floor("filter stack -o tight -w 2");
    folder.assert_same_bits("tight", "roomy");
}
