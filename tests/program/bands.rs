//! `segment` and `features` on several processes, each with its band of columns, and what they read and send.

use gdal::vector::LayerAccess;

use crate::prelude::*;
use crate::products::check_polygons;

fn received(summary: &Value) -> u64 {
    summary["bytes_received"].as_array().unwrap().iter().map(|it| it.as_u64().unwrap()).sum()
}

#[test]
fn under_a_fifth_of_the_input_crosses_between_processes_and_no_file_changes() {
    const INPUT_BYTES: u64 = 1500 * 5120 * 3;
    let folder = Folder::new();
    folder.run("simulate scene --size 1500x5120 -o scene.tif");
    let run = |name: &str, split: &str| {
        let more = format!("--table {name}/t.csv --polygons {name}/p.fgb --mean {name}/m.tif");
        let segment = folder.json(&format!("segment scene.tif -o {name}/l.tif {more} {split}"));
        let more = format!("-o {name}/f.csv --adjacency {name}/a.csv");
        let features = folder.json(&format!("features one/l.tif scene.tif {more} {split}"));
        let files =
            ["t.csv", "p.fgb", "f.csv", "a.csv"].map(|it| folder.bytes(&format!("{name}/{it}")));
        ((folder.bits(name), files), [received(&segment), received(&features)])
    };
    let (expected, _) = run("one", "-w 1");
    let (files, bytes) = run("three", "-n 3 -w 2");
    assert!(files == expected);
    assert!(bytes.iter().all(|&bytes| 5 * bytes < INPUT_BYTES), "{bytes:?}");
}

#[test]
fn a_striped_image_crosses_once_and_its_labels_never() {
    let folder = Folder::new();
    folder.run("simulate scene --size 1500x2048 -o scene.tif");
    drop(copy_as(&folder.open("scene.tif"), "GTiff", folder.at("striped.tif"), "TILED=NO"));
    folder.run("segment scene.tif -o one/l.tif --table one/t.csv -w 1");
    let summary = folder.json("segment striped.tif -o two/l.tif --table two/t.csv -n 2 -w 1");
    folder.assert_same_bits("one", "two");
    assert!(folder.bytes("one/t.csv") == folder.bytes("two/t.csv"));
    assert!(received(&summary) < 1500 * 2048 * 3, "{summary}");
}

#[test]
fn bands_change_no_label_of_a_crop_or_of_any_strategy() {
    let folder = Folder::new();
    folder.run("simulate scene --size 420x1700 -o scene.tif");
    for options in [
        "--crop 13,71,400,1539 --step 7 --min-size 30",
        "--step 60",
        "--strategy checkerboard --step 10 --tile 130",
        "--strategy recompute --step 10 --tile 130",
    ] {
        let run = |split| {
            let labels = folder.labels(&format!("scene.tif {options} --table t.csv {split}"));
            (labels, folder.bytes("t.csv"))
        };
        assert!(run("-w 1") == run("-n 3 -w 2"), "{options}");
    }
}

#[test]
fn both_formats_of_polygons_have_the_same_features_and_an_index_that_finds_them() {
    let folder = Folder::new();
    folder.run("simulate scene --size 300x1024 -o scene.tif");
    let grid = north_up(10.0);
    drop(place(folder.open_for_update("scene.tif"), grid, UTM));
    let labels = folder.labels("scene.tif --step 8");
    let read = |name: &str| {
        folder.labels(&format!("scene.tif --step 8 --polygons {name} -n 2 -w 2"));
        check_polygons(&folder, name, &labels, grid);
        let dataset = folder.open(name);
        let mut layer = dataset.layer(0).unwrap();
        assert_eq!(layer.spatial_ref().unwrap().auth_code().unwrap() as u32, UTM);
        assert_eq!(layer.feature_count(), u64::from(*labels.iter().max().unwrap()));
        let extent = layer.get_extent().unwrap();
        assert_eq!([extent.MinX, extent.MaxX, extent.MaxY], [grid[0], grid[0] + 10_240.0, grid[3]]);
        let rows = Vec::from_iter(layer.features().map(|row| Vec::from_iter(row.fields())));

        // From within the pixel (100, 500) to within (199, 539).
        let [x, y] = [grid[0], grid[3]];
        layer.set_spatial_filter_rect(x + 5005.0, y - 1995.0, x + 5395.0, y - 1005.0);
        let found = layer.features().map(|row| row.field_as_integer64(0).unwrap().unwrap() as u32);
        let expected = BTreeSet::from_iter(labels.slice(s![100..200, 500..540]).iter().copied());
        assert_eq!(BTreeSet::from_iter(found), expected, "{name}");
        rows
    };
    assert!(read("p.gpkg") == read("p.fgb"));
    if let Some(mut python) = gdal_python() {
        python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/check_geopackage.py"));
        output_of(python.arg(folder.at("p.gpkg")));
    }
    folder.rejects_usage("segment scene.tif -o l.tif --polygons p.shp", &[".gpkg or .fgb"]);
}

#[test]
fn labels_without_a_segment_give_empty_polygons() {
    let folder = Folder::new();
    folder.write("labels.tif", &Array3::<u8>::zeros((1, 4, 4)));
    for name in ["p.gpkg", "p.fgb"] {
        folder.run(&format!("features labels.tif -o {name}"));
        assert_eq!(folder.open(name).layer(0).unwrap().features().count(), 0);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_smallest_budget_reads_the_input_at_most_twice_in_each_pass() {
    let folder = Folder::new();
    folder.run("simulate scene --size 1500x4096 -o scene.tif");
    let line = "segment scene.tif -o l.tif --table t.csv -w 1";
    let child = folder.start(&format!("{line} --memory {}", folder.memory_floor(line)));
    // The counts stay until the child is reaped.
    let [state, counts] = ["stat", "io"].map(|name| format!("/proc/{}/{name}", child.id()));
    wait_until(|| fs::read_to_string(&state).unwrap().contains(") Z "));
    let counts = fs::read_to_string(counts).unwrap();
    succeeded(child);
    let read: usize = counts.split_whitespace().nth(1).unwrap().parse().unwrap();
    let input = folder.bytes("scene.tif").len();
    assert!((input..7 * input).contains(&read), "{read} of {input}");
}
