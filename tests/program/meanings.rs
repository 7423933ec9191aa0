//! What the values of a band, a mask, labels, a coherence or a pair mean, where no tag says it.

use std::f32::consts::{PI, TAU};

use crate::fills::{DIM, bowl, measured, noise, pairs};
use crate::prelude::*;

#[test]
fn wrapped_pairs_are_refused_in_any_range() {
    let folder = Folder::new();
    let rows = Array2::from_shape_fn(DIM, |(row, _)| 0.3 * row as f32);
    for (low, cycle, unit) in [
        (-PI, TAU, "radians"),
        (0.0, TAU, "radians"),
        (17.0, TAU, "radians"),
        (-0.5, 1.0, "cycles"),
        (0.0, 360.0, "degrees"),
    ] {
        for (signal, loudness) in [(bowl() * 4.0, 0.0), (rows.clone(), 0.3), (bowl() * 4.0, 2.5)] {
            for (first, second, name) in pairs(1) {
                let phase = &signal + noise(DIM, first + second) * loudness + first as f32;
                let mut wrapped = phase.mapv(|it| (it * cycle / TAU).rem_euclid(cycle) + low);
                wrapped.slice_mut(s![50.., ..10]).fill(-9999.0);
                folder.write(&format!("pairs/{name}.tif"), &wrapped);
            }
            folder.refuses("invert pairs -o out", &["wrapped", &format!("in {unit}"), "`unwrap`"]);
        }
    }
}

#[test]
fn wrapped_pairs_are_refused_after_interpolation_and_cycles_are_not_unwrapped_as_radians() {
    let folder = Folder::new();
    let cycle = std::f32::consts::TAU;
    let cycles = |rate: f32| {
        Array2::from_shape_fn((30, 81), |(row, col)| (rate * (col + row / 2) as f32).fract() - 0.5)
    };
    for (first, second, name) in crate::fills::pairs(2) {
        let wrapped = cycles(0.013 * (second - first) as f32 + 0.02) * cycle;
        let [left, right] = [0, 1].map(|at| wrapped.slice(s![.., at..80 + at]));
        folder.write(&format!("in/{name}.tif"), &(&left * 0.6 + &right * 0.4));
    }
    folder.refuses("invert in -o out", &["is wrapped phase"]);
    folder.write("a.tif", &cycles(0.037));
    folder.refuses("unwrap a.tif -o out", &["wrapped in cycles", "scale of 6.283185"]);
    let scaled = folder.write("a.tif", &cycles(0.037));
    scaled.rasterband(1).unwrap().set_scale(cycle.into()).unwrap();
    drop(scaled);
    folder.run("unwrap a.tif -o out");
    let unwrapped = folder.read::<f32>("out/a.unw.tif");
    let span = unwrapped[(0, 80)] - unwrapped[(0, 0)];
    assert!((span - 80.0 * 0.037 * cycle).abs() < 1e-3, "{}", unwrapped.row(0));
}

#[test]
fn one_wrapped_pair_is_named_and_unwrapping_it_mends_the_network() {
    let folder = Folder::new();
    for (first, second, name) in pairs(1) {
        let phase = measured(first, second) * 4.0;
        let phase = if first == 3 { phase.mapv(|it| it.rem_euclid(TAU)) } else { phase };
        folder.write(&format!("pairs/{name}.tif"), &phase);
    }
    folder.refuses("invert pairs -o out", &["20200116_20200121.tif is wrapped"]);
    folder.rename("pairs/20200116_20200121.tif", "20200116_20200121.tif");
    folder.run("unwrap 20200116_20200121.tif -o mended");
    folder.run("invert pairs/*.tif mended/*.unw.tif -o out --reference-pixel 2,2");
    assert!((folder.read::<f32>("out/timeseries/20200126.tif")[(30, 50)] - 40.0).abs() < 1.0);
}

#[test]
fn a_small_wrapped_bowl_in_a_large_still_image_is_found() {
    let folder = Folder::new();
    let mut phase = noise((400, 700), 0) * 0.02 + 1.0;
    phase.slice_mut(s![..60, ..80]).zip_mut_with(&bowl(), |own, bowl| *own += 4.0 * bowl);
    folder.write("pairs/20200101_20200113.tif", &phase.mapv(|it| it.rem_euclid(TAU)));
    folder.refuses("invert pairs -o out", &["wrapped"]);
}

#[test]
fn small_unwrapped_phase_is_inverted() {
    let folder = Folder::new();
    let fault = Array2::from_shape_fn(DIM, |(_, col)| f32::from(col > 40));
    let lake = Array2::from_shape_fn(DIM, |(row, _)| f32::from(row > 48));
    let cases: [&dyn Fn(usize) -> Array2<f32>; 5] = [
        &|seed| bowl() * 0.45 + noise(DIM, seed) * 0.04,
        &|seed| bowl() * 3.0 + noise(DIM, seed) * 0.1,
        &|seed| &fault * 0.85 + noise(DIM, seed) * 0.02,
        &|seed| &fault * 5.5 + noise(DIM, seed) * 0.1,
        &|seed| noise(DIM, seed) * (&lake * 3.1 + 0.04),
    ];
    for phase in cases {
        for (first, _, name) in pairs(1) {
            folder.write(&format!("pairs/{name}.tif"), &phase(first));
        }
        folder.run("invert pairs -o out --dry-run");
    }
}

#[test]
fn coherence_is_read_as_bytes_a_little_over_one_and_with_a_fill() {
    let folder = Folder::new();
    let bytes = |seed| {
        noise(DIM, seed).mapv(|it| match it {
            ..-0.9 => 0,
            ..=0.9 => (150.0 + 100.0 * it) as u8,
            _ => 255,
        })
    };
    for (first, second, name) in pairs(2) {
        let own = bytes(100 + 10 * first + second);
        let exact = own.mapv(|it| f32::from(it) / 255.0);
        let loose = exact.mapv(|it| match it {
            1.0 => 1.04,
            0.0 => -9999.0,
            _ => it,
        });
        folder.write(&format!("pairs/{name}.unw.tif"), &measured(first, second));
        folder.write(&format!("bytes/{name}.cor.tif"), &own);
        folder.write(&format!("exact/{name}.cor.tif"), &exact);
        folder.write(&format!("loose/{name}.cor.tif"), &loose);
    }
    let bits = |coherence: &str| {
        folder.run(&format!("invert pairs --coherence {coherence} -o out --overwrite"));
        folder.bits("out")
    };
    let expected = bits("exact");
    assert!(bits("bytes") == expected && bits("loose") == expected);
}

#[test]
fn a_feathered_alpha_band_masks_and_is_no_band() {
    let folder = Folder::new();
    let alpha = Array3::from_shape_fn((1, 150, 210), |(.., col)| {
        (col.saturating_sub(20) * 8).min(255) as u8
    });
    folder.write_with(
        "rgba.tif",
        &concatenate![Axis(0), scene(3), alpha],
        "PHOTOMETRIC=RGB ALPHA=YES",
    );
    assert_eq!(folder.json("segment rgba.tif -o out.tif")["bands"], 3);
    let labels = folder.read::<u32>("out.tif");
    assert!(labels.indexed_iter().all(|((_, col), &label)| (label > 0) == (col > 20)));
}

#[test]
fn label_0_is_a_segment_where_another_value_is_no_data() {
    let folder = Folder::new();
    let labels = array![[0_i16, 0, 1, -1], [0, 2, 2, -1]];
    set_no_data(folder.write_utm("labels.tif", &labels, north_up(1.0)), -1.0);
    folder.run("features labels.tif -o f.csv --adjacency a.csv");
    let (table, adjacency) = (read_table(&folder.at("f.csv")), read_table(&folder.at("a.csv")));
    assert_eq!([&table["label"], &table["pixels"]], [&[0.0, 1.0, 2.0], &[3.0, 1.0, 2.0]]);
    assert_eq!(
        [&adjacency["label"], &adjacency["neighbour"]],
        [&[0.0, 0.0, 1.0], &[1.0, 2.0, 2.0]]
    );
    folder.run("features labels.tif -o f.gpkg");
    let polygons = folder.open("f.gpkg");
    let mut layer = polygons.layer(0).unwrap();
    let features = gdal::vector::LayerAccess::features(&mut layer);
    let areas =
        Vec::from_iter(features.map(|it| (it.fid().unwrap(), it.geometry().unwrap().area())));
    assert_eq!(areas, [(0, 3.0), (1, 1.0), (2, 2.0)]);
    folder.write("one.tif", &Array2::<u8>::ones((2, 4)));
    assert_eq!(folder.json("score one.tif labels.tif")["precision"], 0.5);

    folder.write("untagged.tif", &labels.mapv(|label| label.max(0)));
    folder.run("features untagged.tif -o g.csv");
    assert_eq!(read_table(&folder.at("g.csv"))["label"], [1.0, 2.0]);
}

#[test]
fn quality_layers_are_masks_by_themselves() {
    let folder = Folder::new();
    folder.write("scene.tif", &scene(1));
    let check = |name: &str, codes: &[u16], options: &str, kept: &[u16]| {
        let mask = Array2::from_shape_fn((150, 210), |(_, col)| codes[col * codes.len() / 210]);
        folder.write(name, &mask);
        let labels = folder.labels(&format!("scene.tif --mask {name} {options}"));
        assert_eq!(
            labels.mapv(|label| label > 0),
            mask.mapv(|code| kept.contains(&code)),
            "{name}"
        );
    };
    // Fill, land, dilated cloud, water, cloud, shadow, snow and cirrus.
    let bits = [1, 21_824, 21_762, 21_952, 22_280, 23_888, 30_048, 54_596];
    check("LC09_L2SP_QA_PIXEL.TIF", &bits, "", &[21_824, 21_952, 30_048]);
    let classes = Vec::from_iter(0..12);
    check("T33UUP_SCL_20m.tif", &classes, "", &[2, 4, 5, 6, 7, 11]);
    check("scl.tif", &[0, 4, 6, 9], "--mask-values 6", &[0, 4, 9]);
    check("scl_clear.tif", &[0, 1], "", &[1]);
    check("qa_pixel_clear.tif", &[0, 1], "", &[1]);
}

#[test]
fn a_renamed_band_needs_its_offset() {
    let folder = Folder::new();
    folder.write("labels.tif", &Array2::<u8>::ones((1, 3)));
    for (red, infrared) in [("B04", "B08"), ("farm_b04_10m", "farm_b8a_10m"), ("SR_B4", "SR_B5")] {
        folder.write(&format!("{red}.tif"), &array![[2000_u16, 2000, 0]]);
        folder.write(&format!("{infrared}.tif"), &array![[4000_u16, 4000, 0]]);
        let line = format!(
            "features labels.tif {red}.tif {infrared}.tif --index ndvi=2,1 -o f.csv --overwrite"
        );
        folder.refuses(&line, &["offset", "--add-offset"]);
        folder.run(&format!("{line} --add-offset -1000"));
        assert_close(&read_table(&folder.at("f.csv"))["ndvi"], &[0.5], 1e-12);
    }
    let bands = ["B04.tif", "B08.tif"].map(|name| vrt_band("UInt16", name, false));
    folder.put("both.vrt", vrt((1, 3), &bands.concat()));
    let lines = ["B04.tif B08.tif", "both.vrt"]
        .map(|input| format!("features labels.tif {input} --index ndvi=2,1 -o g.csv --overwrite"));
    lines.iter().for_each(|line| folder.refuses(line, &["MTD_MSIL2A.xml"]));
    let offsets =
        [3, 7].map(|id| format!(r#"<BOA_ADD_OFFSET band_id="{id}">-1000</BOA_ADD_OFFSET>"#));
    folder.put("MTD_MSIL2A.xml", offsets.concat());
    for line in &lines {
        folder.run(line);
        assert_close(&read_table(&folder.at("g.csv"))["ndvi"], &[0.5], 1e-12);
    }
}

#[test]
fn files_side_by_side_are_tiles_and_those_that_cover_one_place_are_bands() {
    let folder = Folder::new();
    let whole = scene(3);
    let write = |name: &str, left: usize, right: usize| {
        let mut transform = north_up(10.0);
        transform[0] += 10.0 * left as f64;
        folder.write_utm(name, &whole.slice(s![.., .., left..right]), transform);
    };
    write("whole.tif", 0, 210);
    write("west.tif", 0, 110);
    write("shifted.tif", 5, 115);
    for left in [110, 100] {
        write("east.tif", left, 210);
        assert!(folder.labels("west.tif east.tif") == folder.labels("whole.tif"));
    }
    for bands in
        ["west.tif east.tif --crop 0,100,150,10", "west.tif shifted.tif", "whole.tif west.tif"]
    {
        assert_eq!(folder.json(&format!("segment {bands} -o out.tif --overwrite"))["bands"], 6);
    }
}

#[test]
fn many_bands_need_few_open_files() {
    let folder = Folder::new();
    let pixels = scene(300).slice(s![.., ..40, ..40]).to_owned();
    for (band, plane) in pixels.outer_iter().enumerate() {
        folder.write(&format!("bands/{band:03}.tif"), &plane);
    }
    let line = "segment bands/*.tif -o out.tif --table t.csv --step 10 -w 4";
    folder.run_after("ulimit -n 256", line);
    folder.write("stacked.tif", &pixels);
    assert!(folder.read::<u32>("out.tif") == folder.labels("stacked.tif --step 10"));
}
