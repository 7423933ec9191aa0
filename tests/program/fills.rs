//! Untagged fills are no data, and true zeros and extremes stay data.

use std::f32::consts::PI;

use crate::prelude::*;

pub const DIM: (usize, usize) = (60, 80);

/// Uniform noise from -1 to 1.
pub fn noise(dim: (usize, usize), seed: usize) -> Array2<f32> {
    Array2::from_shape_fn(dim, |(row, col)| {
        let hash = blake3::hash(bytemuck::cast_slice(&[seed, row, col]));
        f32::from(u16::from_le_bytes([hash.as_bytes()[0], hash.as_bytes()[1]])) / 32_768.0 - 1.0
    })
}

/// Returns the phase of one step in time: a bowl with exactly still ground around it.
pub fn bowl() -> Array2<f32> {
    Array2::from_shape_fn(DIM, |(row, col)| {
        2.0 * (1.0 - ((row as f32 - 30.0).hypot(col as f32 - 50.0) / 26.0).powi(2)).max(0.0)
    })
}

pub fn day(date: usize) -> String {
    format!("202001{:02}", 1 + 5 * date)
}

/// Lists the pairs of six dates that are up to `reach` steps long, each with its name.
pub fn pairs(reach: usize) -> impl Iterator<Item = (usize, usize, String)> {
    let from = move |first: usize| (first + 1..6).take(reach).map(move |second| (first, second));
    (0..6)
        .flat_map(from)
        .map(|(first, second)| (first, second, format!("{}_{}", day(first), day(second))))
}

/// Returns the bowl in one pair, with noise and an offset.
pub fn measured(first: usize, second: usize) -> Array2<f32> {
    bowl() * (second - first) as f32 + noise(DIM, 10 * first + second) * 0.02 + (3 + first) as f32
}

/// Inverts `pairs/`, and reads the last date.
fn last_date(folder: &Folder, options: &str) -> (Array2<f32>, Value) {
    let summary =
        folder.json(&format!("invert pairs -o out --overwrite --reference-pixel 2,2 {options}"));
    (folder.read(&format!("out/timeseries/{}.tif", day(5))), summary)
}

/// Imagery without black or white.
fn imagery(bands: usize) -> Array3<u8> {
    scene(bands).mapv(|value| 40 + value / 2)
}

fn has_label(folder: &Folder, arguments: &str) -> Array2<bool> {
    folder.labels(arguments).mapv(|label| label > 0)
}

fn filled<P: Copy>(mut pixels: Array3<P>, valid: &Array2<bool>, fill: P) -> Array3<P> {
    pixels.zip_mut_with(valid, |value, &valid| *value = if valid { *value } else { fill });
    pixels
}

fn footprint() -> Array2<bool> {
    Array2::from_shape_fn((150, 210), |(row, col)| col >= row)
}

#[test]
fn a_hole_in_one_pair_is_no_data_whatever_fills_it() {
    let folder = Folder::new();
    for fill in [0.0, -99.0, 999.0, -9999.0, -9999.9, -32_768.0, f32::MIN, 9.96921e36] {
        for (first, second, name) in pairs(1) {
            let mut phase = measured(first, second);
            if first == 2 {
                phase.slice_mut(s![48..51, 6..16]).fill(fill);
            }
            folder.write(&format!("pairs/{name}.unw.tif"), &phase);
        }
        let (last, summary) = last_date(&folder, "-n 2");
        let is_hole = |row, col| (48..51).contains(&row) && (6..16).contains(&col);
        for ((row, col), error) in (last + bowl() * -5.0).indexed_iter() {
            assert!(if is_hole(row, col) { error.is_nan() } else { error.abs() < 0.2 }, "{fill}");
        }
        assert_eq!(summary["fills"].as_array().unwrap().len(), 1, "{fill}");
        assert!(
            summary["warnings"].to_string().contains("20200111_20200116.unw.tif, and is taken")
        );
        if fill == 0.0 {
            // The crop sees too little of the hole to tell it from a lone 0.
            folder.run("invert pairs -o corner --crop 0,0,49,7 --reference-pixel 2,2");
            assert!(folder.read::<f32>("corner/timeseries/20200126.tif")[(48, 6)].is_nan());
            let (last, summary) = last_date(&folder, "--nodata none");
            assert!(last.iter().all(|it| it.is_finite()) && summary.get("fills").is_none());
        }
    }
}

#[test]
fn a_hole_shows_by_its_step_in_phase_without_noise() {
    let folder = Folder::new();
    for (first, _, name) in pairs(1) {
        let mut phase = bowl() + 3.0;
        phase.slice_mut(s![50.., ..16]).mapv_inplace(|it| if first == 2 { 0.0 } else { it });
        folder.write(&format!("pairs/{name}.unw.tif"), &phase);
    }
    assert!(last_date(&folder, "").0[(55, 5)].is_nan());
}

#[test]
fn true_zeros_in_pairs_stay_data() {
    let folder = Folder::new();
    let block = Array2::from_shape_fn(DIM, |(_, col)| f32::from(col > 20));
    let fault = &block * &Array2::from_shape_fn(DIM, |(_, col)| (-0.03 * col as f32).exp());
    let ramp = Array2::from_shape_fn(DIM, |(row, _)| 0.1 * (row as f32 - 2.0));
    let referenced = |first, second| measured(first, second) - measured(first, second)[(2, 2)];
    let rounded = |first, second| referenced(first, second).mapv(|it| (it * 50.0).round() / 50.0);
    type PhaseOfPair<'a> = &'a dyn Fn(usize, usize) -> Array2<f32>;
    let cases: [(PhaseOfPair, Array2<f32>); 7] = [
        (&|_, _| fault.clone(), &fault * 5.0),
        (&|_, _| bowl(), bowl() * 5.0),
        (&|_, _| block.clone(), &block * 5.0),
        (&|_, _| ramp.clone(), &ramp * 5.0),
        (&|first, _| bowl() * f32::from(first == 2), bowl()),
        (&referenced, bowl() * 5.0),
        (&rounded, bowl() * 5.0),
    ];
    for (case, (phase, truth)) in cases.iter().enumerate() {
        for (first, second, name) in pairs(1) {
            folder.write(&format!("pairs/{name}.unw.tif"), &phase(first, second));
        }
        let (last, summary) = last_date(&folder, "--min-coverage 0");
        assert!((last - truth).iter().all(|error| error.abs() < 0.25), "{case}");
        assert!(summary.get("fills").is_none(), "{case}");
    }
}

#[test]
fn a_strait_of_fill_parts_the_shores_of_a_wrapped_phase() {
    let folder = Folder::new();
    let wrapped = |phase: f32| (phase + PI).rem_euclid(2.0 * PI) - PI;
    for (fill, loudness) in [(0.0, 0.0), (0.0, 0.3), (-9999.0, 0.3)] {
        let ramp = Array2::from_shape_fn(DIM, |(row, col)| 0.3 * col as f32 + 0.07 * row as f32);
        let mut phase = (ramp + noise(DIM, 1) * loudness).mapv(wrapped);
        phase.slice_mut(s![.., 30..45]).fill(fill);
        folder.write("phase.tif", &phase);
        assert_eq!(
            folder.json("unwrap phase.tif -o out --overwrite")["fills"],
            json!([fill.to_string()])
        );
        let components = folder.read::<u32>("out/phase.conncomp.tif");
        assert!(components[(30, 10)] != components[(30, 70)]);
        assert_eq!(
            folder.read::<f32>("out/phase.unw.tif").mapv(f32::is_nan),
            Array2::from_shape_fn(DIM, |(_, col)| (30..45).contains(&col))
        );
    }
    folder.write("still.tif", &(bowl() * 3.0).mapv(|it| if it > PI { it - 2.0 * PI } else { it }));
    folder.run("unwrap still.tif -o still");
    let error = folder.read::<f32>("still/still.unw.tif") - bowl() * 3.0;
    assert!(error.iter().all(|it| (it - error[(0, 0)]).abs() < 1e-4));
}

#[test]
fn a_fill_in_an_slc_is_no_data() {
    let folder = Folder::with_stack("20x30", 1);
    for fill in [Complex32::from(-9999.0), Complex32::new(-32_768.0, -32_768.0)] {
        let mut samples = folder.read_stack("stack");
        samples.slice_mut(s![.., 5..9, ..12]).fill(fill);
        samples[(0, 15, 15)] = Complex32::from(-999.0);
        folder.write_complex("slc.tif", &samples, "");
        let summary = folder.json("phase slc.tif -o phase.tif --overwrite");
        assert_eq!(summary["fills"], json!([fill.re.to_string()]));
        let expected = samples.index_axis(Axis(0), 0).mapv(|it| it == fill);
        assert_eq!(folder.read::<f32>("phase.tif").mapv(f32::is_nan), expected);
        folder.run("phase slc.tif -o phase.tif --overwrite --nodata none");
        assert!(folder.read::<f32>("phase.tif").iter().all(|it| it.is_finite()));
    }
}

#[test]
fn small_sentinels_in_an_slc_are_echoes() {
    let folder = Folder::new();
    let echoes = [(-99.0, 0.0), (-99.0, -99.0), (999.0, 0.0), (999.0, 999.0)];
    let samples =
        Array3::from_shape_fn((1, 8, 4), |(.., col)| Complex32::new(echoes[col].0, echoes[col].1));
    folder.write_complex("20200101.slc.tif", &samples, "");
    folder.run("phase 20200101.slc.tif -o phase.tif");
    assert!(folder.read::<f32>("phase.tif").iter().all(|it| it.is_finite()));
}

#[test]
fn a_collar_is_no_data_on_any_split() {
    let folder = Folder::new();
    let valid = footprint();
    let tiled = "TILED=YES BLOCKXSIZE=16 BLOCKYSIZE=16";
    folder.write("nan.tif", &filled(imagery(3).mapv(f32::from), &valid, f32::NAN));
    folder.write_with("black.tif", &filled(imagery(3), &valid, 0), tiled);
    folder.write("white.tif", &filled(imagery(3), &valid, 255));
    folder.write("top.tif", &filled(imagery(3).mapv(u16::from), &valid, u16::MAX));
    folder.write("bottom.tif", &filled(imagery(3).mapv(i16::from), &valid, i16::MIN));
    folder.write("nines.tif", &filled(imagery(3).mapv(f32::from), &valid, -9999.0));
    let expected = folder.labels("nan.tif");
    for name in ["black", "white", "top", "bottom", "nines"] {
        assert!(folder.labels(&format!("{name}.tif --tile 50 -w 3")) == expected, "{name}");
    }
    assert_eq!(folder.json("segment black.tif -o a.tif -n 2")["fills"], json!(["0"]));
    assert_eq!(has_label(&folder, "black.tif --crop 0,0,3,30"), valid.slice(s![..3, ..30]));
    assert!(has_label(&folder, "black.tif --nodata none").iter().all(|&it| it));

    folder.write("zones.tif", &Array2::<u8>::ones(valid.dim()));
    folder.run("features zones.tif black.tif -o f.csv");
    assert!(read_table(&folder.at("f.csv"))["min_2"][0] >= 40.0);
}

#[test]
fn zeros_are_a_fill_only_in_all_bands_whichever_files_hold_them() {
    let folder = Folder::new();
    let valid = footprint();
    let mut pixels = filled(imagery(2), &valid, 0);
    pixels.slice_mut(s![1, 10..40, 100..150]).fill(0);
    folder.write_utm("both.tif", &pixels, north_up(10.0));
    for (band, name) in ["red.tif", "nir.tif"].into_iter().enumerate() {
        folder.write_utm(name, &pixels.index_axis(Axis(0), band), north_up(10.0));
    }
    for input in ["both.tif", "both.tif --bands 2", "nir.tif red.tif"] {
        assert_eq!(has_label(&folder, input), valid, "{input}");
    }
    let coarse = has_label(&folder, "nir.tif red.tif --resolution 20");
    assert!(coarse[(10, 60)] && !coarse[(60, 10)]);
}

#[test]
fn cloud_classes_and_lone_zeros_stay_data() {
    let folder = Folder::new();
    let mut cloudy = imagery(3);
    cloudy.slice_mut(s![.., ..40, ..60]).fill(255);
    cloudy.slice_mut(s![.., 50..;7, ..;9]).fill(0);
    folder.write("cloudy.tif", &cloudy);
    folder.write("deep.tif", &cloudy.mapv(|value| u16::from(value) * 257));
    folder.write(
        "T33UUP_B04.tif",
        &imagery(1).mapv(|it| if it > 110 { u16::MAX } else { it.into() }),
    );
    let classes = |count| {
        Array2::from_shape_fn((150, 210), |(row, col)| ((row / 20 * 7 + col / 30) % count) as u8)
    };
    folder.write("binary.tif", &(classes(2) * 255));
    folder.write("classes.tif", &classes(40));
    folder.write("rain.tif", &bowl());
    set_no_data(folder.write("tagged.tif", &filled(imagery(3), &footprint(), 0)), 1.0);
    for name in ["cloudy", "deep", "T33UUP_B04", "binary", "classes", "rain", "tagged"] {
        assert!(has_label(&folder, &format!("{name}.tif")).iter().all(|&it| it), "{name}");
    }
}
