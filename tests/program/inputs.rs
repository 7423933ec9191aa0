//! Bad input gets one clear line, and leaves nothing behind.

use std::fs::{self, File};

use swathflow::ndarray::{Array2, Array3};
use swathflow::prelude::*;

use crate::segment::scene;
use crate::support::{Folder, failed, succeeded};

fn cut_in_half(folder: &Folder, name: &str) {
    let file = File::options().write(true).open(folder.at(name)).unwrap();
    file.set_len(file.metadata().unwrap().len() / 2).unwrap();
}

#[test]
fn an_image_that_is_missing_unreadable_or_cut_short_is_named() {
    let folder = Folder::with_stack("8x8", 1);
    folder.write_text("text.tif", "not a raster");
    folder.write("cut.tif", &scene(3), "");
    cut_in_half(&folder, "cut.tif");
    let source = "<SimpleSource><SourceFilename>gone.tif</SourceFilename></SimpleSource>";
    let vrt = |size| {
        format!(
            r#"<VRTDataset rasterXSize="{size}" rasterYSize="9"><VRTRasterBand dataType="Byte">{source}</VRTRasterBand></VRTDataset>"#
        )
    };
    folder.write_text("mosaic.vrt", &vrt(9));
    folder.write_text("huge.vrt", &vrt(i32::MAX));
    for split in ["", "-n 2 --tile 50"] {
        folder.refuses(
            &format!("segment absent.tif -o new/out.tif {split}"),
            &["absent.tif", "No such file"],
        );
        folder.refuses(
            &format!("segment text.tif -o new/out.tif {split}"),
            &["text.tif", "not recognized"],
        );
        folder
            .refuses(&format!("segment cut.tif -o new/out.tif {split}"), &["cut.tif is cut short"]);
        folder.refuses(&format!("segment mosaic.vrt -o new/out.tif {split}"), &["gone.tif"]);
    }
    folder.refuses("segment huge.vrt -o out.tif", &["huge.vrt", "limit is 1048576"]);
    folder.refuses("segment stack -o out.tif", &["stack", "folder"]);
    folder.refuses("segment stack/20200101.slc.tif -o out.tif", &["20200101.slc.tif", "CFloat32"]);
    folder.write("whole.tif", &scene(3), "");
    folder.refuses("segment whole.tif -o out.tif --crop 100,0,51,10", &["--crop", "150x210"]);
    folder.refuses("segment whole.tif -o out.tif --memory 1M", &["--memory", "at least"]);
}

#[test]
fn the_file_that_does_not_belong_in_a_stack_is_named() {
    let folder = Folder::with_stack("200x40", 4);
    let samples = |rows| Array2::from_elem((rows, 40), Complex32::ONE);
    let refuses = |odd: &str, words: &[&str]| {
        for command in ["shp", "filter -n 2", "link"] {
            folder.refuses(&format!("{command} stack {odd} -o out"), &[&[odd], words].concat());
        }
    };
    folder.write_envi("20190101.slc", samples(199).view(), "");
    refuses("20190101.slc", &["has 199x40", "200x40"]);
    folder.write_envi("20190102.slc", samples(200).view(), "");
    cut_in_half(&folder, "20190102.slc");
    refuses("20190102.slc", &["cut short"]);
    folder.write("20190103.tif", &Array3::<f32>::ones((1, 200, 40)), "");
    refuses("20190103.tif", &["Float32"]);
    fs::copy(folder.at("stack/20200101.slc.tif"), folder.at("20190104.tif")).unwrap();
    cut_in_half(&folder, "20190104.tif");
    refuses("20190104.tif", &[]);
    folder.write_envi("20200113.slc", samples(200).view(), "");
    refuses("20200113.slc", &["same date"]);
    folder.write_envi("20190107.slc", (samples(200) * 0.0).view(), "");
    folder.refuses("link stack 20190107.slc -o out", &["no data", "--exclude 20190107"]);
    folder.write_envi("undated.slc", samples(200).view(), "");
    refuses("undated.slc", &["date in its name"]);
    refuses("absent", &["No such file"]);

    for (name, east) in [("map/20190105.slc", 500_000), ("map/20190106.slc", 500_010)] {
        folder.write_envi(
            name,
            samples(9).view(),
            &format!("map info = {{UTM, 1, 1, {east}, 4000000, 10, 10, 33, North, WGS-84}}"),
        );
    }
    folder.refuses("link map -o out", &["20190106.slc", "geotransform"]);
    folder.refuses("link stack/20200101.slc.tif -o out", &["two dates"]);
    folder.refuses("filter stack -o out --max-days 5", &["no pair"]);
}

#[test]
fn bad_usage_exits_2() {
    let folder = Folder::with_stack("8x8", 2);
    failed(folder.start("link stack -o out --window 4x5"), 2, &["odd"]);
    failed(folder.start("link stack -o out --alpha 1"), 2, &["alpha"]);
    failed(folder.start("link stack -o out --co COMPRES=LZW"), 2, &["COMPRES"]);
    failed(folder.start("link stack -o out --co COMPRESS=JPEG"), 2, &["--co"]);
    failed(folder.start("link stack -o out --co PROFILE=BASELINE"), 2, &["second file"]);
    for line in [
        "segment",
        "link stack -o out --tile 0",
        "link stack -o out -h hosts",
        "filter stack -o out --all --nearest 2",
    ] {
        assert_eq!(folder.start(line).wait_with_output().unwrap().status.code(), Some(2), "{line}");
    }
    assert!(!folder.at("out").exists());
}

#[test]
fn many_dates_need_few_open_files() {
    let folder = Folder::with_stack("6x6", 90);
    succeeded(
        folder
            .command("ulimit -n 48", "filter stack -o 'a b/é & \"c\"' -w 4 --tile 3")
            .spawn()
            .unwrap(),
    );
    assert_eq!(folder.rasters_in("a b/é & \"c\"").len(), 2 * (87 * 3 + 2 + 1) + 1);
}

#[test]
fn a_file_that_looks_like_a_date_is_not_passed_over_in_silence() {
    let folder = Folder::with_stack("8x8", 8);
    folder.write_complex("stack/20200133.slc.tif", &Array3::ones((1, 8, 8)), "");
    folder.write_text("stack/20200101.slc.tif.md5", "");
    let warnings = folder.json("shp stack -o out")["warnings"].to_string();
    assert!(warnings.contains("1 file(s) such as stack/20200133.slc.tif"), "{warnings}");
    assert_eq!(folder.json("info stack")["passed_over"][0], "stack/20200133.slc.tif");
}
