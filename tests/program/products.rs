//! What `segment` gives beside its labels, its strategies, and `score`.

use gdal::vector::{Geometry, LayerAccess};

use crate::prelude::*;

const PARANA: &str = "data/optical/landsat8_parana_u16/LC08_224078_20200518_B432.tif";
const STRATEGIES: [&str; 4] = ["seamless", "checkerboard", "independent", "recompute"];

/// Returns each label's values of `band`.
pub fn group(labels: &Array2<u32>, band: impl IntoIterator<Item = f64>) -> BTreeMap<u32, Vec<f64>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    labels
        .iter()
        .zip(band)
        .filter(|(label, _)| **label > 0)
        .for_each(|(&label, value)| groups.entry(label).or_default().push(value));
    groups
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Checks, with GEOS, that `file` has one valid geometry for each label, which covers exactly its pixels.
/// Returns how many have several parts.
pub fn check_polygons(folder: &Folder, file: &str, labels: &Array2<u32>, t: [f64; 6]) -> usize {
    let (dataset, sizes) = (folder.open(file), group(labels, std::iter::repeat(1.0)));
    let (mut geometries, mut burnt, mut split) = (Vec::<Geometry>::new(), Vec::new(), 0);
    for feature in dataset.layer(0).unwrap().features() {
        let label = feature.field_as_integer64(0).unwrap().unwrap() as u32;
        let geometry = feature.geometry().unwrap().clone();
        assert!(geometry.is_valid(), "label {label}");
        let area = sizes[&label].len() as f64 * (t[1] * t[5] - t[2] * t[4]).abs();
        assert_close(&[geometry.area()], &[area], 1e-6);
        split += usize::from(
            geometry.geometry_name() == "MULTIPOLYGON" && geometry.geometry_count() > 1,
        );
        geometries.push(geometry);
        burnt.push(f64::from(label));
    }
    assert_eq!(burnt, Vec::from_iter(sizes.keys().map(|&label| f64::from(label))));
    let mut canvas = driver("MEM")
        .create_with_band_type::<u32, _>("", labels.ncols(), labels.nrows(), 1)
        .unwrap();
    canvas.set_geo_transform(&t).unwrap();
    gdal::raster::rasterize(&mut canvas, &[1], &geometries, &burnt, None).unwrap();
    assert!(
        canvas.rasterband(1).unwrap().read_band_as::<u32>().unwrap().data()
            == labels.as_slice().unwrap()
    );
    split
}

#[test]
fn the_table_the_means_and_the_polygons_describe_the_labels_on_any_split() {
    let Some(folder) = Folder::with_real_data() else { return };
    let run = |name: &str, split: &str| {
        let outputs = format!(
            "-o {name}/labels.tif --table {name}/t.csv --mean {name}/mean.tif --polygons {name}/p.gpkg --preview {name}/p.png"
        );
        folder.run(&format!("segment {PARANA} --crop 0,700,900,1200 --step 15 {outputs} {split}"));
        let files = ["t.csv", "p.png"].map(|file| folder.bytes(&format!("{name}/{file}")));
        (folder.bits(name), files)
    };
    assert!(run("one", "-w 1") == run("many", "-n 2 -w 2 --tile 100 --memory 260M"));

    let labels = folder.read::<u32>("many/labels.tif");
    let table = read_table(&folder.at("many/t.csv"));
    let groups =
        group(&labels, folder.read::<f64>(PARANA).slice(s![..900, 700..1900]).iter().copied());
    let name = table
        .keys()
        .find_map(|column| {
            column
                .strip_prefix("mean_")
                .filter(|name| ["1_20200518", "B4_20200518", "red_20200518"].contains(name))
        })
        .unwrap();
    let column =
        |of: &dyn Fn(&[f64]) -> f64| Vec::from_iter(groups.values().map(|values| of(values)));
    assert_eq!(
        (table.len(), &table["label"]),
        (2 + 4 * 3, &Vec::from_iter((1..=groups.len()).map(|label| label as f64)))
    );
    assert_eq!(table["pixels"], column(&|values| values.len() as f64));
    assert_eq!(table[&format!("mean_{name}")], column(&mean));
    assert_eq!(
        table[&format!("min_{name}")],
        column(&|values| values.iter().copied().fold(f64::MAX, f64::min))
    );
    assert_eq!(
        table[&format!("max_{name}")],
        column(&|values| values.iter().copied().fold(f64::MIN, f64::max))
    );
    let deviation = |values: &[f64]| {
        mean(&Vec::from_iter(values.iter().map(|value| (value - mean(values)).powi(2)))).sqrt()
    };
    assert_close(&table[&format!("std_{name}")], &column(&deviation), 1e-10);

    let means = column(&mean);
    let painted = labels.mapv(|label| {
        label.checked_sub(1).map_or(f32::NAN, |at| means[at as usize] as f32).to_bits()
    });
    assert!(folder.read::<f32>("many/mean.tif").mapv(f32::to_bits) == painted);

    check_polygons(&folder, "many/p.gpkg", &labels, folder.grid("many/labels.tif"));
    let polygons = folder.open("many/p.gpkg");
    let mut layer = polygons.layer(0).unwrap();
    assert_eq!(layer.spatial_ref().unwrap().auth_code().unwrap(), 32621);
    let fields = layer.features().map(|feature| feature.field_as_double(2).unwrap().unwrap());
    assert_eq!(Vec::from_iter(fields), means);

    let opacity = folder.open("many/p.png").rasterband(4).unwrap().read_band_as::<u8>().unwrap();
    assert!(
        labels.iter().zip(opacity.data()).all(|(&label, &opacity)| (label > 0) == (opacity > 0))
    );
}

#[test]
fn every_strategy_gives_whole_polygons_on_any_grid_and_respects_a_minimum_size() {
    let folder = Folder::new();
    let grids = [
        north_up(10.0),
        [7.0, 0.3, 0.1, 9.0, 0.1, -0.3],
        [0.0, 2.0, 0.0, 0.0, 0.0, 2.0],
        north_up(0.1),
    ];
    for (strategy, transform) in STRATEGIES.into_iter().zip(grids) {
        folder.write_utm("scene.tif", &scene(2), transform);
        for min_size in [1, 40, 900] {
            let options = format!(
                "--strategy {strategy} --step 8 --compactness 1 --tile 48 --min-size {min_size} --polygons p.gpkg --mean m.tif"
            );
            let labels = folder.labels(&format!("scene.tif {options} -w 3"));
            check_polygons(&folder, "p.gpkg", &labels, transform);
            let sizes = group(&labels, std::iter::repeat(1.0));
            assert!(sizes.keys().copied().eq(1..=sizes.len() as u32));
            assert!(sizes.values().all(|pixels| pixels.len() >= min_size));
            assert!(folder.labels(&format!("scene.tif {options} -w 1")) == labels);
        }
    }
}

#[test]
fn a_small_segment_joins_the_neighbour_nearest_in_colour() {
    let folder = Folder::new();
    folder.write(
        "steps.tif",
        &Array3::from_shape_fn((1, 10, 23), |(.., col)| [0u8, 200, 190][col / 10]),
    );
    let labels = folder.labels("steps.tif --step 10 --min-size 31");
    assert_eq!(labels, Array2::from_shape_fn((10, 23), |(_, col)| if col < 10 { 1 } else { 2 }));
}

#[test]
fn on_congo_checkerboard_scores_above_independent_and_seamless_scores_1() {
    let Some(folder) = Folder::with_real_data() else { return };
    let segment = format!("segment data/{CONGO} --crop 1400,1050,4000,4000 --compactness 20");
    folder.run(&format!("{segment} -o whole.tif --tile 4000"));
    let [seamless, checkerboard, independent, recompute] = STRATEGIES.map(|strategy| {
        folder.run(&format!("{segment} -o {strategy}.tif --tile 500 --strategy {strategy}"));
        folder.json(&format!("score {strategy}.tif whole.tif"))["f_measure"].as_f64().unwrap()
    });
    assert!(seamless == 1.0, "{checkerboard} {independent} {recompute}");
    assert!(checkerboard > independent, "{checkerboard} {independent} {recompute}");
    assert!(independent > 0.85, "{checkerboard} {independent} {recompute}");
    assert!(recompute > 0.8, "{checkerboard} {independent} {recompute}");
}

#[test]
fn a_tolerance_stops_tiles_early() {
    let folder = Folder::new();
    folder.write("scene.tif", &scene(3));
    let labels =
        |options| folder.labels(&format!("scene.tif --strategy checkerboard --tile 75 {options}"));
    assert!(labels("--tolerance 1e9") == labels("--iterations 2"));
    assert!(labels("--tolerance 0") == labels(""));
    assert!(labels("--tolerance 1e9") != labels(""));
    folder
        .rejects_usage("segment scene.tif -o x.tif --tolerance 100", &["--tolerance", "seamless"]);
}

#[test]
fn score_matches_each_segment_to_its_largest_overlap_in_both_directions() {
    let folder = Folder::new();
    let stripes = |width: usize| {
        Array3::from_shape_fn(
            (1, 300, 1212),
            move |(.., col)| if col < 1200 { (col / width + 1) as u32 } else { 0 },
        )
    };
    folder.write_with("fine.tif", &stripes(4), "TILED=YES");
    folder.write("coarse.tif", &stripes(6).mapv(|label| 7.0 * label as f32 + 7.0));
    for split in ["-w 1", "-n 2 -w 2"] {
        let score = folder.json(&format!("score fine.tif coarse.tif {split}"));
        let found = ["precision", "recall", "f_measure"].map(|key| score[key].as_f64().unwrap());
        assert_close(&found, &[10.0 / 12.0, 8.0 / 12.0, 20.0 / 27.0], 1e-12);
    }
    folder.write("small.tif", &Array3::<u8>::ones((1, 3, 3)));
    folder.write("halves.tif", &stripes(4).mapv(|label| label as f32 / 2.0));
    folder.refuses("score fine.tif small.tif", &["300x1212", "3x3"]);
    folder.refuses("score halves.tif fine.tif -w 1", &["halves.tif", "0.5", "whole numbers"]);
    folder.refuses("score fine.tif coarse.tif --crop 0,1200,9,9", &["no pixel"]);
}

#[test]
fn degenerate_images_get_valid_labels() {
    let folder = Folder::new();
    let texture = scene(1).mapv(f32::from);
    let mut island = Array3::from_elem((1, 90, 90), f32::NAN);
    island.slice_mut(s![0, 41, 43..45]).assign(&array![1.0, 9.0]);
    let mut outlier = texture.clone();
    outlier[[0, 50, 50]] = 3e38;
    let cases = [
        (texture.slice(s![.., ..1, ..]).to_owned(), "", 8..=9),
        (texture.slice(s![.., ..1, ..1]).to_owned(), "", 1..=1),
        (texture.clone(), "--step 5000", 1..=1),
        (texture.clone(), "--tile 3", 40..=90),
        (Array3::from_elem((2, 60, 70), f32::NAN), "", 0..=0),
        (island, "", 1..=1),
        (Array3::from_elem((3, 100, 100), 7.0), "", 16..=16),
        (outlier, "", 40..=60),
        (scene(200).slice(s![.., ..50, ..75]).mapv(f32::from), "", 6..=6),
    ];
    for (pixels, options, expected) in cases {
        folder.write("odd.tif", &pixels);
        for strategy in STRATEGIES {
            let extras =
                "--table t.csv --mean m.tif --polygons p.gpkg --preview p.png --min-size 2";
            let labels =
                folder.labels(&format!("odd.tif --strategy {strategy} {options} {extras}"));
            let count = read_table(&folder.at("t.csv"))["label"].len();
            assert!(expected.contains(&count), "{:?} {options} {strategy}", pixels.dim());
            assert_eq!(
                labels.mapv(|label| label > 0),
                pixels.slice(s![0, .., ..]).mapv(f32::is_finite)
            );
            check_polygons(&folder, "p.gpkg", &labels, [0.0, 1.0, 0.0, 0.0, 0.0, 1.0]);
        }
    }
}

#[test]
fn no_output_is_written_unless_all_can_be() {
    let folder = Folder::new();
    folder.write("scene.tif", &scene(3));
    folder.put("taken.csv", "mine");
    folder.refuses("segment scene.tif -o a.tif --table taken.csv", &["taken.csv", "--overwrite"]);
    folder.refuses("segment scene.tif -o a.tif --mean scene.tif --overwrite", &["input"]);
    folder.rejects_usage("segment scene.tif -o a.tif --mean ./a.tif", &["two outputs"]);
    folder.rejects_usage("segment scene.tif -o a.tif --polygons a.shp", &[".gpkg"]);
    let before = folder.listing();
    let line = "segment scene.tif -o new/a.tif --step 4 --polygons other/a.gpkg";
    failed(folder.start_after("ulimit -f 200", line), 1, &["cannot write other/a.gpkg"]);
    assert_eq!(folder.listing(), before);
}

#[test]
fn a_refusal_names_a_budget_that_is_enough_for_every_pass() {
    let folder = Folder::new();
    folder.run("simulate scene -o scene.tif --size 900x1100");
    for (name, run) in [
        ("tight", Folder::run_at_floor as fn(&Folder, &str)),
        ("roomy", |folder, line| drop(folder.run(line))),
    ] {
        run(
            &folder,
            &format!(
                "segment scene.tif -o {name}.tif --step 4 --min-size 10 --mean {name}.mean.tif"
            ),
        );
        run(&folder, &format!("features {name}.tif scene.tif -o {name}.csv"));
        run(&folder, &format!("score {name}.tif scene.truth.tif"));
    }
    assert!(folder.bytes("tight.csv") == folder.bytes("roomy.csv"));
}
