//! `coregister`, against known offsets.

use swathflow::insar::InstructionSet;

use crate::failures::stored_blocks;
use crate::prelude::*;
use crate::speckle::{
    FULL, Image, Offset, correlation, half_coherent, moved, speckle, turned, white,
};

const SECOND: &str = "out/20200113.slc.tif";

fn write_pair(folder: &Folder, first: &Image, second: &Image) {
    folder.write_envi("pair/20200101.slc", first.view(), "");
    folder.write_envi("pair/20200113.slc", second.view(), "");
}

/// Coregisters a pair, and returns the second date's fit.
fn align(folder: &Folder, first: &Image, second: &Image) -> Value {
    write_pair(folder, first, second);
    folder.json("coregister pair -o out --overwrite")["offsets"][0].clone()
}

/// Checks the fit at the corners and the centre of the reference.
#[track_caller]
fn assert_found(fit: &Value, offsets: [Offset; 2], (rows, cols): (usize, usize)) {
    for share in [[-0.5, -0.5], [-0.5, 0.5], [0.0, 0.0], [0.5, -0.5], [0.5, 0.5]] {
        let (y, x) = (share[0] * rows as f64, share[1] * cols as f64);
        for (axis, key) in ["row_coefficients", "col_coefficients"].into_iter().enumerate() {
            let terms = [1.0, y, x, y * y, y * x, x * x].into_iter().enumerate();
            let found: f64 = terms.map(|(at, term)| term * fit[key][at].as_f64().unwrap()).sum();
            let (shift, change) = offsets[axis];
            assert!(
                (found - shift - change * share[axis]).abs() < 0.05,
                "{fit} is not {offsets:?}"
            );
        }
    }
}

fn check_known_offsets(
    folder: &Folder,
    first: &Image,
    offsets: [Offset; 2],
    bands: [(f64, f64); 2],
) {
    let (second, (rows, cols)) = (moved(first, offsets, bands), first.dim());
    let fit = align(folder, first, &half_coherent(&second, &speckle(rows, cols, bands, 9)));
    assert_found(&fit, offsets, first.dim());
    assert_eq!(fit["degree"], u64::from(offsets[0].1 != 0.0));
    align(folder, first, &second);
    let kept = correlation(first, &folder.read_complex(SECOND));
    assert!(kept.re > 0.98, "{kept} is left after {offsets:?}");
}

#[test]
fn simulated_offsets_are_found_and_coherence_is_kept() {
    let folder = Folder::new();
    let cases = [
        (128, [(0.5, 0.0), (-10.5, 0.0)], FULL),
        (256, [(-99.6, 0.0), (100.0, 0.0)], FULL),
        (300, [(20.3, 3.0), (-41.7, -4.0)], FULL),
        (256, [(-7.5, 0.0), (3.4, 0.0)], [(0.8, 0.4), (0.7, -0.25)]),
        (300, [(5.2, -2.0), (60.1, 2.0)], [(0.85, 0.0); 2]),
    ];
    for (edge, offsets, bands) in cases {
        check_known_offsets(&folder, &speckle(edge, edge + 20, bands, 1), offsets, bands);
    }
}

#[test]
fn ringing_from_bright_fields_is_not_taken_for_the_spectrum() {
    let folder = Folder::new();
    let offsets = [(1.25, 0.0), (7.5, 0.0)];
    let mut first = speckle(320, 320, FULL, 1);
    first
        .indexed_iter_mut()
        .filter(|((row, col), _)| (row / 40 + col / 40) % 3 == 0)
        .for_each(|(_, sample)| *sample *= 20.0);
    let fit = align(&folder, &first, &moved(&first, offsets, FULL));
    assert_found(&fit, offsets, first.dim());
    assert!(correlation(&first, &folder.read_complex(SECOND)).re > 0.98);
}

#[test]
fn offsets_of_real_speckle_are_found_and_coherence_is_kept() {
    let Some(folder) = Folder::with_real_data() else { return };
    let frankfurt = folder.read_complex("data/radar/frankfurt_s1_pair/slc/20180813.tif");
    check_known_offsets(&folder, &frankfurt, [(-100.0, 3.0), (37.4, -2.0)], FULL);
    let coast = folder.read_complex("data/radar/s1_iw3_single/20220918.tif");
    let western = coast.slice(s![.., ..600]).to_owned();
    check_known_offsets(&folder, &western, [(12.5, 0.0), (-88.3, 0.0)], FULL);

    // The CInt16 file itself, and a smaller crop of it.
    folder.write_envi("20220930.slc", coast.slice(s![70..500, 333..]), "");
    let fit = folder.json("coregister data/radar/s1_iw3_single/20220918.tif 20220930.slc -o crop");
    assert_found(&fit["offsets"][0], [(-70.0, 0.0), (-333.0, 0.0)], coast.dim());
    assert_eq!(folder.read_complex("crop/20220918.slc.tif"), coast);
    assert!(correlation(&coast, &folder.read_complex("crop/20220930.slc.tif")).re > 0.9999);
}

#[test]
fn a_centre_that_sweeps_in_azimuth_is_followed() {
    let folder = Folder::new();
    let bands = [(0.7, 0.0); 2];
    let offsets = [(5.5, 0.0), (-2.3, 0.0)];
    let first = speckle(400, 200, bands, 2);
    let swept =
        |image: &Image, middle: f64| turned(image, |row, _| 0.0035 * (row - middle).powi(2));
    let fit = align(&folder, &swept(&first, 200.0), &swept(&moved(&first, offsets, bands), 205.5));
    assert_found(&fit, offsets, first.dim());
    assert!(correlation(&swept(&first, 200.0), &folder.read_complex(SECOND)).norm() > 0.995);
}

#[test]
fn fringes_noise_and_no_data_do_not_move_the_offsets() {
    let folder = Folder::new();
    let offsets = [(-20.4, 0.0), (10.6, 0.0)];
    let mut first = speckle(320, 400, FULL, 3);
    let mut second =
        moved(&turned(&first, |row, col| 0.11 * col + 2e-5 * row * row), offsets, FULL);
    second.slice_mut(s![.., 200..]).assign(&speckle(320, 200, FULL, 4));
    // Both have one margin in the same place, which must not count as a match.
    first.slice_mut(s![..40, ..]).fill(Complex32::ZERO);
    second.slice_mut(s![..40, ..]).fill(Complex32::new(f32::NAN, f32::NAN));
    let fit = align(&folder, &first, &second);
    assert_found(&fit, offsets, first.dim());
    assert!(3 * fit["patches_used"].as_u64().unwrap() < 2 * fit["patches"].as_u64().unwrap());
    for ((row, col), sample) in folder.read_complex(SECOND).indexed_iter() {
        assert!(sample.is_finite() && (*sample != Complex32::ZERO) == (row >= 60 && col < 389));
    }
}

#[test]
fn amplitudes_align_a_date_without_coherence() {
    let folder = Folder::new();
    let bands = [(0.8, 0.0); 2];
    let offsets = [(4.0, 0.0), (-9.0, 0.0)];
    let first = speckle(300, 300, bands, 5);
    let fit = align(&folder, &first, &(moved(&first, offsets, bands) * white(300, 300, 99)));
    assert_found(&fit, offsets, first.dim());
    assert_eq!(fit["matched_by"], "amplitude");
}

#[test]
fn the_fit_is_reported_on_the_grid_of_any_reference() {
    let folder = Folder::with_stack("260x300", 3);
    let stack = folder.read_stack("stack");
    folder.write_envi("dates/20200101.slc", stack.slice(s![0, 11.., ..280]), "");
    let map = "map info = {UTM, 1, 1, 500000, 4000000, 10, 5, 33, North, WGS-84}";
    folder.write_envi("dates/20200113.slc", stack.slice(s![1, ..250, 30..]), map);
    folder.write_envi("dates/20200125.slc", stack.slice(s![2, .., ..]), "");
    let kept = Array3::from_shape_fn((1, 250, 270), |(_, row, _)| u8::from(row < 200));
    folder.write("mask.tif", &kept);
    let line = "coregister dates -o out --reference 20200113 --crop 20,10,220,240 --mask mask.tif";
    let printed = folder.run(line);
    assert!(printed.contains("20200101  -1") && printed.contains("patches, residual"), "{printed}");

    let report = folder.read_json("out/offsets.json");
    assert_eq!(report["reference"], "20200113");
    assert_found(&report["offsets"][0], [(-11.0, 0.0), (30.0, 0.0)], (220, 240));
    assert_found(&report["offsets"][1], [(0.0, 0.0), (30.0, 0.0)], (220, 240));
    for (date, result) in folder.read_stack("out").outer_iter().enumerate() {
        let expected = stack.slice(s![date, 20..240, 40..280]).to_owned();
        assert!(correlation(&expected, &result.to_owned()).re > 0.998);
        assert!(
            result
                .indexed_iter()
                .all(|((row, _), sample)| (row < 180) == (*sample != Complex32::ZERO))
        );
    }
    let last = folder.open("out/20200125.slc.tif");
    assert_eq!(last.geo_transform().unwrap(), [500_100.0, 10.0, 0.0, 3_999_900.0, 0.0, -5.0]);
    assert_eq!(last.metadata_item("FLATTENED", "").unwrap(), "NO");
    assert_eq!(
        last.metadata_item("COREGISTRATION_COL_OFFSET", "").unwrap(),
        report["offsets"][1]["col_offset"].to_string()
    );

    assert_eq!(folder.run("pairs out").lines().count(), 3);
    assert!(folder.run(line).contains("up to date"));
    folder.remove("out/offsets.json");
    assert!(folder.run(line).contains("wrote") && folder.has("out/offsets.json"));
}

#[test]
fn the_bits_are_the_same_for_any_split() {
    let folder = Folder::new();
    let bands = [(0.8, 0.3), (1.0, 0.0)];
    let first = speckle(300, 340, bands, 6);
    let second = moved(&first, [(-60.3, 2.0), (70.7, 1.5)], bands);
    write_pair(&folder, &first, &second.slice(s![..280, ..]).to_owned());
    folder.write_envi("pair/20200125.slc", first.slice(s![5..180, 9..200]), "");
    let bits = |setup: &str, split: &str| {
        let line = format!("coregister pair -o out --overwrite {split}");
        folder.run_after(setup, &line);
        (folder.bits("out"), folder.bytes("out/offsets.json"))
    };
    let expected = bits("", "--tile 500 -w 1");
    assert!(["--tile 37 -w 3", "-n 2 -w 2"].into_iter().all(|split| bits("", split) == expected));
    for simd in InstructionSet::available() {
        assert!(bits(&format!("export SWATHFLOW_SIMD={}", simd.name()), "") == expected);
    }
    folder.run_at_floor("coregister pair -o least");
    assert!(folder.bits("least") == expected.0);
}

#[test]
fn a_killed_run_continues_from_its_last_whole_row() {
    let folder = Folder::with_stack("9000x260", 2);
    // Tiny tiles give the test time to step in.
    let line = "coregister stack -o out --tile 3 -w 1";
    let child = folder.start(line);
    let hidden = folder.at("out/.swathflow/folder");
    wait_until(|| stored_blocks(&hidden).iter().any(|entry| (entry.0, entry.1) == (1, 20)));
    kill(child);
    assert!(folder.json("coregister stack -o out")["resumed_rows"].as_u64().unwrap() >= 128);
    folder.run("coregister stack -o clean");
    folder.assert_same_bits("out", "clean");
}

#[test]
fn a_date_without_a_fit_is_named() {
    let folder = Folder::new();
    let first = speckle(200, 200, FULL, 7);
    write_pair(&folder, &first, &first);
    for other in [speckle(200, 220, FULL, 8), Image::zeros((200, 200)), white(5, 5, 0)] {
        folder.write_envi("pair/20200125.slc", other.view(), "");
        folder.refuses(
            "coregister pair -o out --min-coverage 0",
            &["no offsets fit 20200125", "--exclude 20200125"],
        );
    }
    folder.refuses("coregister pair -o out --reference 20200102", &["--reference", "20200102"]);
    folder.rejects_usage("coregister pair -o out --flattened", &["--flattened"]);
}

#[test]
fn raw_tops_products_without_a_dem_are_refused_by_every_stack_command() {
    let Some(folder) = Folder::with_real_data() else { return };
    let measurement = "s1b-iw1-slc-vv-20210401t052624-20210401t052649-026269-032297-004.tiff";
    let product = "S1B_IW_SLC__1SDV_20210401T052622_20210401T052650_026269_032297_EFA4";
    let copy = |from: &str, to: &str| folder.put(to, folder.bytes(from));
    let raw = format!("data/formats/{measurement}");
    let crop = "data/radar/s1_iw3_single/20220918.tif";
    copy(&raw, &format!("products/{product}.SAFE/measurement/{measurement}"));
    copy(&raw, &format!("archives/{product}.zip"));
    copy(&raw, "renamed/20210401.tif");
    for (date, mode) in [("20220918", "IW"), ("20220930", "S3"), ("20221012", "S3")] {
        let name = format!("tagged/{date}.tif");
        copy(crop, &name);
        let description = format!("Sentinel-1A {mode} SLC L1");
        set_tag(folder.open_for_update(&name), "TIFFTAG_IMAGEDESCRIPTION", &description);
    }
    for stack in
        ["products", &format!("products/{product}.SAFE"), "archives", &raw, "renamed", "tagged"]
    {
        for command in ["coregister", "interfere", "shp", "filter", "link"] {
            folder.refuses(&format!("{command} {stack} -o out"), &["TOPS", "--dem"]);
        }
    }
    folder.refuses("pairs archives", &["TOPS"]);
    let stripmap = "s1a-s3-slc-vv-20220918t074921-20220918t074946-045056-056232-001.tiff";
    copy(crop, stripmap);
    folder.run(&format!("coregister {stripmap} tagged/20220930.tif -o out --crop 0,0,200,200"));
}
