//! `unwrap`.

use std::f32::consts::TAU;

use crate::failures::stored_blocks;
use crate::prelude::*;

/// Counts the pixels on the commonest cycle, and those that have one.
fn on_one_cycle(ours: &Array2<f32>, truth: &Array2<f32>) -> (usize, usize) {
    let mut cycles = BTreeMap::<i32, usize>::new();
    for difference in (ours - truth).iter().filter(|difference| !difference.is_nan()) {
        *cycles.entry((difference / TAU).round() as i32).or_default() += 1;
    }
    (*cycles.values().max().unwrap(), cycles.values().sum())
}

fn ramp(rows: usize, cols: usize) -> Array2<f32> {
    Array2::from_shape_fn((rows, cols), |(row, col)| 0.7 * row as f32 - 1.1 * col as f32)
}

fn wrap(phase: &Array2<f32>) -> Array2<f32> {
    phase.mapv(|phase| Complex32::cis(phase).arg())
}

#[test]
fn mexico_city_returns_to_the_cycles_that_gamma_found() {
    let Some(folder) = Folder::with_real_data() else { return };
    let source = "data/radar/mexico_city_s1/geotiffs";
    let names = Vec::from_iter(
        folder.rasters_in(source).into_iter().filter(|name| name.ends_with("unw.tif")),
    );
    let (mut truths, mut coherences) = (Vec::new(), Vec::new());
    for (at, name) in names.iter().enumerate() {
        let truth = folder.read::<f32>(&format!("{source}/{name}"));
        truths.push(truth.mapv(|phase| if phase == 0.0 { f32::NAN } else { phase }));
        folder.write(&format!("pair{at:02}.tif"), &wrap(&truths[at]));
        coherences.push(format!("{source}/{}", name.replace("eqa_unw", "flat_eqa_cc")));
    }
    let given = format!("--coherence {}", coherences.join(" "));
    for options in [&given, "", &format!("--method grow {given}")] {
        assert_eq!(
            folder.json(&format!("unwrap pair*.tif -o out --overwrite {options}"))["images"],
            30
        );
        let (mut right, mut all) = (0, 0);
        for (at, truth) in truths.iter().enumerate() {
            let ours = folder.read::<f32>(&format!("out/pair{at:02}.unw.tif"));
            assert_eq!(ours.mapv(f32::is_nan), truth.mapv(f32::is_nan));
            let counts = on_one_cycle(&ours, truth);
            (right, all) = (right + counts.0, all + counts.1);
        }
        assert!(right * 1000 >= all * 999, "{right} of {all} with {options}");
    }
}

#[test]
fn whole_tiled_and_twice_read_images_have_the_same_bits_and_the_true_phase() {
    let folder = Folder::with_stack("1100x1300", 2);
    folder.run("interfere stack -o pairs");
    let (pair, bits) = ("20200101_20200113", |out: &str| folder.bits(out));
    folder.run("unwrap pairs -o whole -w 1");
    folder.run("unwrap pairs -o tiled -w 3 --tile 100");
    folder.run("unwrap pairs -o spread -n 2 -w 2");
    folder.run_at_floor("unwrap pairs -o twice -w 2");
    folder.run_at_floor("unwrap pairs -o twice-spread -n 2 -w 1");
    let expected = bits("whole");
    assert!(
        ["tiled", "spread", "twice", "twice-spread"].into_iter().all(|out| bits(out) == expected)
    );

    let ours = folder.read::<f32>(&format!("whole/{pair}.unw.tif"));
    let (right, all) = on_one_cycle(&ours, &-folder.read::<f32>("stack/truth/20200113.phase.tif"));
    assert!(all == 1100 * 1300 && right > all * 98 / 100, "{right} of {all}");
    let input = folder.read_complex(&format!("pairs/{pair}.int.tif"));
    assert!(
        Zip::from(&ours)
            .and(&input)
            .all(|&phase, value| (value * Complex32::cis(-phase)).arg().abs() < 1e-5)
    );
    let result = folder.open(&format!("whole/{pair}.unw.tif"));
    let tags = ["FIRST_DATE", "SECOND_DATE", "WAVELENGTH_METRES", "UNITS"]
        .map(|key| result.metadata_item(key, "").unwrap());
    assert_eq!(tags, ["20200101", "20200113", "0.05546576", "radians"]);
}

#[test]
fn each_image_keeps_its_own_grid_and_gives_heights() {
    let folder = Folder::new();
    let (small, large) = (ramp(40, 30), ramp(300, 600));
    folder.write_utm("small.tif", &wrap(&small), north_up(10.0));
    // From 0 to a cycle, with a fill value.
    let mut filled = large.mapv(|phase| phase.rem_euclid(TAU));
    filled[(7, 7)] = -9999.0;
    set_no_data(folder.write_utm("large.phase.tif", &filled, north_up(30.0)), -9999.0);
    for options in ["-w 1", "-w 3", "--method grow -n 2"] {
        folder.run(&format!("unwrap small.tif large.phase.tif -o out --overwrite --height-of-ambiguity -50 {options}"));
        for (name, truth, pixel, holes) in
            [("small", &small, 10.0, 0), ("large.phase", &large, 30.0, 1)]
        {
            let phase = folder.read::<f32>(&format!("out/{name}.unw.tif"));
            assert_eq!(on_one_cycle(&phase, truth), (truth.len() - holes, truth.len() - holes));
            assert_eq!(folder.grid(&format!("out/{name}.conncomp.tif")), north_up(pixel));
            let height = folder.read::<f32>(&format!("out/{name}.height.tif"));
            assert!((height[(20, 0)] - height[(0, 0)] + 50.0 * 14.0 / TAU).abs() < 0.01);
        }
    }

    let mut kept = Array3::<u8>::ones((1, 40, 30));
    kept.slice_mut(s![.., 24..28, ..]).fill(0);
    folder.write_utm("mask.tif", &kept, north_up(10.0));
    folder.run("unwrap small.tif -o masked --mask mask.tif --crop 2,0,38,30");
    let components = folder.read::<u32>("masked/small.conncomp.tif");
    assert_eq!([10, 23, 32].map(|row| components[(row, 15)]), [1, 0, 2]);
}

#[test]
fn a_killed_run_keeps_the_images_that_it_finished() {
    let folder = Folder::with_stack("500x500", 14);
    folder.run("interfere stack -o pairs");
    folder.run("unwrap pairs -o clean");
    let child = folder.start("unwrap pairs -o out -w 1 --method grow");
    let hidden = folder.at("out/.swathflow/folder");
    wait_until(|| stored_blocks(&hidden).iter().any(|entry| entry.0 == 2));
    kill(child);
    let summary = folder.json("unwrap pairs -o out -w 2 --method grow");
    assert!((1..36).contains(&summary["resumed_images"].as_u64().unwrap()));
    folder.run("unwrap pairs/*.tif -o clean --method grow --overwrite");
    folder.assert_same_bits("out", "clean");
}

#[test]
fn bad_input_is_refused_by_name() {
    let folder = Folder::with_stack("600x600", 2);
    let (truth, good) = (ramp(600, 600), Array2::from_elem((600, 600), 0.5));
    folder.write("good.tif", &wrap(&truth));
    folder.write("unwrapped.tif", &truth);
    folder.write("empty.tif", &(&good * f32::NAN));
    folder.write("narrow.tif", &good.slice(s![.., 1..]));
    for (name, value) in [("high.tif", 1.5), ("low.tif", -0.1)] {
        let mut values = good.clone();
        values[(590, 3)] = value;
        folder.write(name, &values);
    }
    set_tag(folder.write("curved.tif", &wrap(&truth)), "FLATTENED", "NO");
    folder.write_envi("good.int", truth.mapv(Complex32::cis).view(), "");
    folder.write_envi("20200101.img", truth.mapv(Complex32::cis).view(), "");
    let cases: [(&str, &[&str]); 13] = [
        ("unwrapped.tif", &["unwrapped.tif", "wrapped phase"]),
        ("empty.tif", &["empty.tif", "no pixel"]),
        ("good.tif --coherence narrow.tif", &["narrow.tif", "600x599"]),
        ("good.tif --coherence high.tif", &["high.tif", "1.5", "row 590"]),
        ("good.tif --coherence low.tif", &["low.tif", "between 0 and 1"]),
        ("good.tif --coherence good.int", &["good.int", "CFloat32"]),
        ("good.tif good.int", &["good.tif", "good.int", "same name"]),
        ("stack/20200101.slc.tif", &["20200101.slc.tif", "SLC", "interfere"]),
        ("20200101.img", &["20200101.img", "SLC"]),
        ("stack", &["stack", "interfere"]),
        ("absent.tif", &["absent.tif"]),
        ("curved.tif --height-of-ambiguity 30", &["curved.tif", "flat-earth"]),
        ("good.tif --method grow --memory 90M", &["good.tif", "at least"]),
    ];
    for (arguments, words) in cases {
        for split in ["-w 1", "-w 2"] {
            folder.refuses(&format!("unwrap {arguments} -o out {split}"), words);
        }
    }
    folder.rejects_usage("unwrap good.tif -o out --coherence low.tif high.tif", &["one for each"]);
}
