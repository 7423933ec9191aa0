//! Bad input gets one clear line, and leaves nothing behind.

use crate::prelude::*;

#[test]
fn an_image_that_is_missing_unreadable_or_cut_short_is_named() {
    let folder = Folder::with_stack("8x8", 1);
    folder.put("text.tif", "not a raster");
    folder.write("cut.tif", &scene(3));
    resize(folder.at("cut.tif"), |length| length / 2);
    let band = vrt_band("Byte", "gone.tif", false);
    folder.put("mosaic.vrt", vrt((9, 9), &band));
    folder.put("huge.vrt", vrt((9, i32::MAX as usize), &band));
    for split in ["", "-n 2 --tile 50"] {
        for (name, words) in [
            ("absent.tif", &["absent.tif", "No such file"][..]),
            ("text.tif", &["text.tif", "not recognized"]),
            ("cut.tif", &["cut.tif is cut short"]),
            ("mosaic.vrt", &["gone.tif"]),
        ] {
            folder.refuses(&format!("segment {name} -o new/out.tif {split}"), words);
        }
    }
    folder.refuses("segment huge.vrt -o out.tif", &["huge.vrt", "limit is 1048576"]);
    folder.refuses("segment stack -o out.tif", &["stack", "folder"]);
    folder.write("whole.tif", &scene(3));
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
    resize(folder.at("20190102.slc"), |length| length / 2);
    refuses("20190102.slc", &["cut short"]);
    folder.write("20190103.tif", &Array3::<f32>::ones((1, 200, 40)));
    refuses("20190103.tif", &["Float32"]);
    fs::copy(folder.at("stack/20200101.slc.tif"), folder.at("20190104.tif")).unwrap();
    resize(folder.at("20190104.tif"), |length| length / 2);
    refuses("20190104.tif", &[]);
    folder.write_envi("20200113.slc", samples(200).view(), "");
    refuses("20200113.slc", &["same date"]);
    folder.write_envi("20190107.slc", (samples(200) * 0.0).view(), "");
    folder.refuses("link stack 20190107.slc -o out", &["no data", "--exclude 20190107"]);
    folder.write_envi("undated.slc", samples(200).view(), "");
    refuses("undated.slc", &["date in its name"]);
    refuses("absent", &["No such file"]);

    for (name, east) in [("map/20190105.slc", 500_000), ("map/20190106.slc", 500_010)] {
        let map = format!("map info = {{UTM, 1, 1, {east}, 4000000, 10, 10, 33, North, WGS-84}}");
        folder.write_envi(name, samples(9).view(), &map);
    }
    folder.refuses("link map -o out", &["20190106.slc", "geotransform"]);
    folder.refuses("link stack/20200101.slc.tif -o out", &["two dates"]);
    folder.refuses("filter stack -o out --max-days 5", &["no pair"]);
}

#[test]
fn bad_usage_exits_2() {
    let folder = Folder::with_stack("8x8", 2);
    folder.rejects_usage("link stack -o out --window 4x5", &["odd"]);
    folder.rejects_usage("link stack -o out --alpha 1", &["alpha"]);
    folder.rejects_usage("link stack -o out --co COMPRES=LZW", &["COMPRES"]);
    folder.rejects_usage("link stack -o out --co COMPRESS=JPEG", &["--co"]);
    folder.rejects_usage("link stack -o out --co PROFILE=BASELINE", &["second file"]);
    for line in [
        "segment",
        "link stack -o out --tile 0",
        "link stack -o out -h hosts",
        "filter stack -o out --all --nearest 2",
    ] {
        assert_eq!(folder.start(line).wait_with_output().unwrap().status.code(), Some(2), "{line}");
    }
    assert!(!folder.has("out"));
}

#[test]
fn many_dates_need_few_open_files() {
    let folder = Folder::with_stack("6x6", 90);
    folder.run_after("ulimit -n 48", "filter stack -o 'a b/é & \"c\"' -w 4 --tile 3");
    assert_eq!(folder.rasters_in("a b/é & \"c\"").len(), 2 * (87 * 3 + 2 + 1) + 1);
}

#[test]
fn a_file_that_looks_like_a_date_is_not_passed_over_in_silence() {
    let folder = Folder::with_stack("8x8", 8);
    folder.write_complex("stack/20200133.slc.tif", &Array3::ones((1, 8, 8)), "");
    folder.put("stack/20200101.slc.tif.md5", "");
    let warnings = folder.warnings("shp stack -o out");
    assert!(warnings.contains("1 file(s) such as stack/20200133.slc.tif"), "{warnings}");
    assert_eq!(folder.json("info stack")["passed_over"][0], "stack/20200133.slc.tif");
}
