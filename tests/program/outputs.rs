//! What is written, and what is never written over.

use gdal::spatial_ref::SpatialRef;

use crate::prelude::*;

#[test]
fn a_file_is_replaced_only_when_asked_and_an_input_never() {
    let folder = Folder::new();
    folder.write("scene.tif", &scene(3));
    std::os::unix::fs::symlink("scene.tif", folder.at("link.tif")).unwrap();
    assert_eq!(
        folder.json("segment scene.tif -o labels.tif")["segments"],
        folder.read::<u32>("labels.tif").into_iter().max().unwrap()
    );
    folder.refuses("segment scene.tif -o labels.tif", &["labels.tif", "--overwrite"]);
    folder.refuses("segment link.tif -o ./scene.tif --overwrite", &["input"]);
    folder.run("segment scene.tif -o labels.tif --overwrite");
    assert_eq!(folder.paths_in(""), ["labels.tif", "link.tif", "scene.tif"]);
}

#[test]
fn a_folder_is_brought_up_to_date_and_keeps_what_is_not_ours() {
    let folder = Folder::with_stack("20x30", 4);
    let action =
        |options: &str| folder.json(&format!("filter stack -o out {options}"))["action"].clone();
    assert_eq!(
        [action("--dry-run"), action(""), action("--tile 7 -n 2"), action("--nearest 3")],
        ["write", "write", "up_to_date", "up_to_date"]
    );
    folder.refuses("filter stack -o out --alpha 0.2", &["alpha 0.001, not 0.2", "--overwrite"]);
    folder.refuses("link stack -o out", &["`filter`", "--overwrite"]);
    folder.refuses("link stack -o stack --overwrite", &["holds the stack"]);

    folder.remove("out/shp_count.tif");
    assert_eq!(action(""), "write");
    folder.put("out/mine.tif", "notes");
    folder.remove("stack/20200206.slc.tif");
    assert_eq!(action(""), "write");
    let manifest = folder.read_json("out/manifest.json");
    let mut files = folder.rasters_in("out");
    assert_eq!(files.remove(6), "mine.tif");
    assert_eq!(files, Vec::from_iter(manifest["files"].as_object().unwrap().keys().cloned()));

    folder.remove("out/manifest.json");
    folder.refuses("shp stack -o out", &["shp_count.tif", "--overwrite"]);
    folder.put("out/manifest.json", r#"{"name": "someone else's"}"#);
    folder.refuses("shp stack -o out --overwrite", &["manifest.json", "not swathflow's"]);
}

#[test]
fn a_manifest_of_format_1_is_understood() {
    let folder = Folder::with_stack("8x8", 2);
    folder.create_dir("out");
    folder.put("out/old.tif", "old");
    let manifest = |file| {
        let parameters = r#"{"alpha": 0.001, "connectivity": "8", "min-shp": 25, "test": "ks", "window": "15x21"}"#;
        let input = folder.at("stack/20200101.slc.tif").canonicalize().unwrap();
        let inputs = format!(
            r#"[{{"path": {input:?}, "bytes": 9, "modified": 1, "sample": "0123456789abcdef"}}]"#
        );
        format!(
            r#"{{"swathflow_manifest": 1, "version": "0.1.0", "command": "shp", "parameters": {parameters}, "inputs": {inputs}, "files": {{"{file}": 3}}}}"#
        )
    };
    folder.put("out/manifest.json", manifest("../stack/truth/velocity.tif"));
    folder.refuses("shp stack -o out", &["outside"]);
    folder.put("out/manifest.json", manifest("old.tif"));
    folder.run("shp stack -o out");
    assert_eq!(folder.rasters_in("out"), ["shp_count.tif"]);
}

#[test]
fn another_stack_does_not_replace_a_result_unasked_or_mix_into_one() {
    let folder = Folder::with_stack("20x30", 3);
    folder.run("simulate stack -o other --size 20x30 --dates 3 --seed 1 --co COMPRESS=NONE");
    folder.run("simulate stack -o third --size 20x30 --dates 3 --seed 2 --co COMPRESS=NONE");
    folder.run("link stack -o out");
    folder.refuses("link other -o out", &["other inputs", "--overwrite"]);
    folder.write_hosts(2);
    let parts = [(0, "other"), (1, "third")].map(|(process, input)| {
        folder.start(&format!("link {input} -o mixed -w 1 -n 2 -p {process} -h hosts"))
    });
    parts.into_iter().for_each(|part| failed(part, 1, &["the job differs"]));
}

#[test]
fn an_old_file_s_overviews_are_set_aside_and_a_source_behind_two_vrts_is_an_input() {
    let folder = Folder::new();
    folder.write("scene.tif", &scene(1));
    folder.labels("scene.tif");
    folder.put("labels.tif.ovr", "old overviews");
    folder.labels("scene.tif");
    assert!(!folder.has("labels.tif.ovr") && folder.has("labels.tif.ovr.old1"));
    for (name, source) in [("inner.vrt", "scene.tif"), ("outer.vrt", "inner.vrt")] {
        let band = format!(
            "<VRTRasterBand><SimpleSource><SourceFilename>{source}</SourceFilename></SimpleSource></VRTRasterBand>"
        );
        folder.put(name, vrt((150, 210), &band));
    }
    folder.refuses("segment outer.vrt -o scene.tif --overwrite", &["input"]);
}

#[test]
fn a_changed_bit_in_a_finished_file_is_noticed_when_it_is_read() {
    let folder = Folder::with_stack("200x200", 3);
    let mut bytes = folder.bytes("stack/20200113.slc.tif");
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    folder.put("stack/20200113.slc.tif", bytes);
    folder.fails("filter stack -o out", &["20200113.slc.tif"]);
}

#[test]
fn a_dry_run_writes_nothing() {
    let folder = Folder::with_stack("20x30", 3);
    let before = folder.listing();
    assert!(folder.run("link stack -o out --dry-run -n 4").contains("out/temporal_coherence.tif"));
    assert_eq!(folder.listing(), before);
}

#[test]
fn georeferencing_follows_the_crop_and_none_is_invented() {
    let folder = Folder::new();
    let crs = SpatialRef::from_epsg(32633).unwrap();
    folder.write_utm("rotated.tif", &scene(1), [1000.0, 8.0, 6.0, 5000.0, 6.0, -8.0]);
    let point = |pixel: f64, line: f64| gcp(pixel, line, [pixel, -line, 0.0]);
    folder
        .write("points.tif", &scene(1))
        .set_gcps(vec![point(0.0, 0.0), point(200.0, 0.0), point(0.0, 100.0)], &crs)
        .unwrap();
    folder.write("bare.tif", &scene(1));
    let labels = |name| {
        folder.labels(&format!("{name}.tif --crop 10,20,50,50"));
        folder.open("labels.tif")
    };
    assert_eq!(labels("rotated").geo_transform().unwrap(), [1220.0, 8.0, 6.0, 5040.0, 6.0, -8.0]);
    assert_eq!(labels("rotated").spatial_ref().unwrap().auth_code().unwrap(), 32633);
    let moved = labels("points");
    assert_eq!(
        (moved.gcps()[1].pixel(), moved.gcps()[1].line(), moved.gcps()[1].x()),
        (180.0, -10.0, 200.0)
    );
    assert_eq!(moved.gcp_spatial_ref().unwrap().auth_code().unwrap(), 32633);
    assert!(labels("bare").geo_transform().is_err() && labels("bare").projection().is_empty());
}

#[test]
fn files_are_tagged_and_creation_options_change_no_pixel() {
    let folder = Folder::with_stack("150x140", 3);
    folder.run("link stack -o plain");
    folder.run("link stack -o copied --co compress=DEFLATE --co TILED=NO --co BIGTIFF=YES");
    folder.assert_same_bits("plain", "copied");
    for (output, compression, block_cols) in [("plain", "ZSTD", 128), ("copied", "DEFLATE", 140)] {
        let slc = folder.open(&format!("{output}/20200113.slc.tif"));
        let quality = folder.open(&format!("{output}/temporal_coherence.tif"));
        assert_eq!(slc.metadata_item("COMPRESSION", "IMAGE_STRUCTURE").unwrap(), compression);
        assert_eq!(slc.rasterband(1).unwrap().block_size().0, block_cols);
        let tags = ["SWATHFLOW_FORMAT", "DATE", "REFERENCE_DATE", "WAVELENGTH_METRES"]
            .map(|key| slc.metadata_item(key, "").unwrap());
        assert_eq!(tags, ["1", "20200113", "20200101", "0.05546576"]);
        assert!(
            slc.metadata_item("SWATHFLOW_PARAMETERS", "").unwrap().contains(r#""method":"emi""#)
        );
        assert_eq!(slc.rasterband(1).unwrap().no_data_value(), Some(0.0));
        assert!(quality.rasterband(1).unwrap().no_data_value().unwrap().is_nan());
    }
}
