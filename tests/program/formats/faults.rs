//! What is wrong with one file of a stack is named by every command, before any work.

use super::processors::{OPERA, RAW_FORMATS, Samples, day, isce_xml, raw_vrt};
use crate::prelude::*;

const COMMANDS: [&str; 5] = ["interfere", "shp", "filter", "link", "displacement"];

#[track_caller]
fn all_refuse(folder: &Folder, input: &str, words: &[&str]) {
    for command in COMMANDS {
        folder.refuses(&format!("{command} {input} -o out --dry-run"), words);
    }
    folder.refuses(&format!("link {input} -o out"), words);
}

#[test]
fn a_file_that_is_cut_short_or_gone_is_named_in_each_format() {
    let folder = Folder::new();
    let samples = Samples::new("40x30", 4);
    let files = [
        "20200105.TIF",
        "merged/SLC/20200105/20200105.slc.full",
        "coreg_secondarys/20200105/IW2/burst_20.slc",
        "merged/SLC/20200105/20200105.slc.full",
        "rslc/20200105.rslc",
        "merged/SLC/20200105/20200105.slc",
        "r20200105_VV.rslc",
        "Stack.data/q_IW1_VV_slv2_05Jan2020.img",
        "20200105/slave_rsmp.raw",
        "20200105.BSQ",
        "scene997_rsp",
        "images/20200105.slc",
    ];
    for ((format, options, save), file) in RAW_FORMATS.into_iter().zip(files) {
        save(&samples, &folder, format);
        let (path, name) = (format!("{format}/{file}"), file.rsplit('/').next().unwrap());
        resize(folder.at(&path), |length| length * 9 / 10);
        all_refuse(&folder, &format!("{format} {options}"), &[name, "cut short"]);
        folder.refuses(&format!("coregister {format} -o out"), &[name, "cut short"]);
        folder.refuses(&format!("info {format}"), &[name, "cut short"]);
        if format != "fringe" {
            folder.run(&format!("link {format} {options} -o out --dry-run --exclude 20200105"));
        }
        if ["tops", "virtual", "stripmap", "snap", "doris", "fringe"].contains(&format) {
            folder.remove(&path);
            all_refuse(&folder, &format!("{format} {options}"), &[name]);
        }
    }
    samples.gamma(&folder, "swapped");
    let mut bytes = folder.bytes("swapped/r20191212_VV.slc");
    bytes.reverse();
    folder.put("swapped/r20191212_VV.slc", bytes);
    all_refuse(&folder, "swapped --flattened", &["r20191212_VV.slc", "byte order"]);
    samples.gamma(&folder, "long");
    resize(folder.at("long/r20191224_VV.rslc"), |length| length * 2);
    all_refuse(&folder, "long --flattened", &["r20191224_VV.rslc", "describes only"]);
    if samples.hdf5(&folder, "opera", &format!("opera/{OPERA}"), None).is_some() {
        let name = format!("opera/{}", OPERA.replace("{D}", "20200105"));
        resize(folder.at(&name), |length| length * 9 / 10);
        all_refuse(&folder, "opera", &["20200105T161651Z", "cut short"]);
        folder.run("link opera -o out --exclude 20200105");
    }
}

#[test]
fn a_real_file_is_refused_if_it_is_named_like_the_others_and_else_passed_over() {
    let folder = Folder::with_stack("8x8", 4);
    folder.write("stack/dem_20190101.tif", &Array2::<f32>::ones((3, 3)));
    assert_eq!(folder.json("info stack")["passed_over"][0], "stack/dem_20190101.tif");
    folder.write("stack/20200113.slc.tif", &Array2::<f32>::ones((8, 8)));
    all_refuse(&folder, "stack", &["20200113.slc.tif", "Float32", "--exclude 20200113"]);
}

#[test]
fn a_date_that_lacks_much_ground_is_named_with_the_way_out() {
    let folder = Folder::new();
    for (name, lacking, fill) in [
        ("blank", s![2, .., ..], Complex32::ZERO),
        ("north", s![2, ..30, ..], Complex32::new(f32::NAN, 0.0)),
        ("east", s![2, .., 25..], Complex32::ZERO),
        ("strip", s![2, .., 50..], Complex32::ZERO),
    ] {
        let mut samples = Samples::new("60x60", 5);
        samples.planes.slice_mut(lacking).fill(fill);
        samples.geotiff(&folder, name);
    }
    all_refuse(&folder, "blank", &["20200105.TIF", "no data", "--exclude 20200105"]);
    folder.refuses("coregister blank -o out --dry-run", &["20200105.TIF", "--exclude 20200105"]);
    folder.refuses("link blank -o out --min-coverage 0", &["20200105.TIF", "--exclude 20200105"]);
    for name in ["north", "east"] {
        let words = ["20200105.TIF", "% of the ground", "--exclude 20200105", "--min-coverage"];
        all_refuse(&folder, &format!("{name} --min-coverage 0.7"), &words);
        for command in ["shp", "filter"] {
            folder.refuses(&format!("{command} {name} -o out"), &words);
        }
    }
    for input in ["strip", "north", "east --min-coverage 0.3"] {
        let warnings = folder.warnings(&format!("link {input} -o out --overwrite"));
        assert!(warnings.contains("20200105.TIF lacks the most"), "{warnings}");
    }
    for input in ["east --exclude 20200105", "east --crop 0,0,60,25"] {
        let warnings = folder.warnings(&format!("link {input} -o out --overwrite"));
        assert!(!warnings.contains("ground"), "{warnings}");
    }
}

#[test]
fn files_on_one_map_lattice_are_cropped_to_their_overlap_and_others_are_refused() {
    let folder = Folder::new();
    let samples = Samples::new("40x50", 4);
    let save = |root: &str, at: usize, [top, left, bottom, right]: [usize; 4], slip: f64| {
        let part = samples.planes.slice(s![at..=at, top..bottom, left..right]).to_owned();
        let transform = north_up_from(top as f64, left as f64 + slip);
        place(
            folder.write_complex(&format!("{root}/{}.tif", day(&samples.dates[at])), &part, ""),
            transform,
            UTM,
        );
    };
    for (at, extent) in
        [[0, 0, 40, 50], [3, 0, 40, 50], [0, 2, 38, 50], [1, 1, 40, 46]].into_iter().enumerate()
    {
        save("ragged", at, extent, 0.0);
        save("cut", at, [3, 2, 38, 46], 0.0);
        for (root, slip) in [("whole", 1.0), ("half", 0.5), ("far", 60.0), ("little", 30.0)] {
            save(root, at, [0, 0, 40, 50], if at == 2 { slip } else { 0.0 });
        }
    }
    for command in COMMANDS.map(|command| format!("{command} --crop 1,2,30,40 --overwrite")) {
        let warnings = folder.warnings(&format!("{command} ragged -o one --tile 9"));
        assert!(warnings.contains("cropped to their overlap: 35x44"), "{warnings}");
        folder.run(&format!("{command} cut -o other"));
        assert!(folder.bits("one") == folder.bits("other"), "{command}");
        let result = folder.open(&format!("one/{}", folder.rasters_in("one")[0]));
        assert_eq!(
            result.geo_transform().unwrap(),
            [500_040.0, 10.0, 0.0, 4_999_960.0, 0.0, -10.0]
        );
    }
    all_refuse(&folder, "whole", &["20200105.tif has the size", "0 row(s) and 1 column(s)"]);
    all_refuse(&folder, "half", &["20200105.tif and", "0.50 column(s) apart"]);
    all_refuse(&folder, "far", &["20200105.tif does not overlap"]);
    all_refuse(&folder, "little", &["20200105.tif has data on only 40%", "--exclude 20200105"]);
}

#[test]
fn every_command_gives_the_same_whichever_fill_marks_no_data() {
    let folder = Folder::new();
    let samples = Samples::new("30x50", 5);
    let fills = [
        (Complex32::ZERO, ""),
        (Complex32::new(1.0, f32::INFINITY), ""),
        (Complex32::from(-9999.0), "data ignore value = -9999"),
    ];
    let results = fills.map(|(fill, tag)| {
        for (at, mut plane) in samples.planes.clone().outer_iter_mut().enumerate() {
            plane.slice_mut(s![.., ..at]).fill(fill);
            plane[(20, 20 + at)] = fill;
            folder.write_envi(&format!("in/{}.slc", day(&samples.dates[at])), plane.view(), tag);
        }
        COMMANDS.map(|command| {
            folder.run(&format!("{command} in -o {command} --overwrite"));
            folder.run("phase in/20191224.slc -o interfere/phase.tif --overwrite");
            folder.bits(command)
        })
    });
    assert!(results[0] == results[1] && results[0] == results[2]);
    let phase = folder.read::<f32>("interfere/phase.tif");
    assert!(phase[(2, 0)].is_nan() && (phase[(2, 3)] - std::f32::consts::FRAC_PI_2).abs() < 1e-5);
    let velocity = folder.read::<f32>("displacement/velocity.tif");
    // One lacks most dates, and the other the first.
    assert!(velocity[(9, 1)].is_nan() && velocity[(20, 20)].is_nan());
    for (date, pixel) in [(4, (9, 3)), (2, (20, 22))] {
        let name = &folder.rasters_in("displacement/timeseries")[date];
        assert!(folder.read::<f32>(&format!("displacement/timeseries/{name}"))[pixel].is_nan());
    }
}

#[test]
fn two_passes_of_a_day_keep_the_times_in_their_headers() {
    let folder = Folder::new();
    let samples = Samples::new("8x8", 3);
    for (name, stamp) in [("a", "20200101180000"), ("b", "20200101060000"), ("c", "20191231060000")]
    {
        let more = format!("description = {{ACQUISITION TIME = {stamp}.5}}");
        folder.write_envi(&format!("in/{name}_slc"), samples.planes.index_axis(Axis(0), 0), &more);
    }
    folder.run("interfere in -o out --nearest 1");
    assert!(folder.has("out/20191231_20200101T060000.int.tif"));
    assert!(folder.has("out/20200101T060000_20200101T180000.int.tif"));
}

#[test]
fn looks_and_strides_rescale_a_turned_grid_and_control_points() {
    let folder = Folder::new();
    let samples = Samples::new("24x30", 3);
    for (at, date) in samples.dates.iter().map(day).enumerate() {
        let plane = samples.planes.slice(s![at..=at, .., ..]).to_owned();
        place(
            folder.write_complex(&format!("turned/{date}.tif"), &plane, ""),
            [5.0, 8.0, 6.0, 9.0, 6.0, -8.0],
            UTM,
        );
        let point =
            r#"<GCPList Projection="EPSG:4326"><GCP Pixel="30" Line="8" X="1" Y="2"/></GCPList>"#;
        let band = vrt_band("CFloat32", &format!("../turned/{date}.tif"), true);
        folder.put(&format!("points/{date}.vrt"), vrt((24, 30), &format!("{point}{band}")));
    }
    for command in
        ["interfere --looks", "link --stride", "displacement --min-temporal-coherence 0 --stride"]
    {
        let result = |input: &str| {
            folder.run(&format!("{command} 2x3 {input} -o out --overwrite"));
            folder.open(&format!("out/{}", folder.rasters_in("out")[0]))
        };
        assert_eq!(result("turned").geo_transform().unwrap(), [5.0, 24.0, 12.0, 9.0, 18.0, -16.0]);
        let placed = result("points");
        let point = &placed.gcps()[0];
        assert_eq!((point.line(), point.pixel(), point.x()), (4.0, 10.0, 1.0));
        assert!(placed.geo_transform().is_err() && placed.metadata_domain("RPC").is_none());
    }
}

#[test]
fn a_header_past_the_limits_is_refused_with_them() {
    let folder = Folder::new();
    for edge in [2_000_000, 1 << 31, (1 << 32) + 2_usize] {
        let envi = format!("ENVI\nsamples = {edge}\nlines = 2\nbands = 1\ndata type = 6\n");
        let par = format!("range_samples: {edge}\nazimuth_lines: {edge}\nimage_format: FCOMPLEX\n");
        let mut headers = vec![("hdr", envi), ("par", par)];
        if edge < 1 << 32 {
            headers.extend([
                ("vrt", raw_vrt("x", (edge, 2))),
                ("xml", isce_xml((edge, edge), 1, "CFLOAT")),
            ]);
        }
        for (kind, header) in headers {
            for name in ["x", "20200101.slc", "20200113.slc"] {
                folder.put(&format!("{kind}/{name}"), [1; 32]);
                folder.put(&format!("{kind}/{name}.{kind}"), &header);
            }
            folder.remove(&format!("{kind}/x.{kind}"));
            for line in [
                "link {} -o out",
                "coregister {} -o out",
                "info {}",
                "phase {}/20200101.slc -o out.tif",
            ] {
                folder.refuses(&line.replace("{}", kind), &["limit is 1048576"]);
            }
        }
    }
    for bands in [5000, 1_000_000] {
        folder.put("deep/stack.slc", vec![1; 8 * bands]);
        folder.put(
            "deep/stack.hdr",
            format!("ENVI\nsamples = 1\nlines = 1\nbands = {bands}\ndata type = 6\n"),
        );
        for line in [
            "link deep -o out",
            "info deep/stack.slc",
            "segment deep/stack.slc -o out.tif",
            "unwrap deep/stack.slc -o out",
        ] {
            folder.refuses(line, &["stack.slc", "4096"]);
        }
    }
}

#[test]
fn bursts_that_snap_has_not_joined_are_unwrapped_only_one_at_a_time() {
    let folder = Folder::new();
    let samples = Samples::new("40x30", 4);
    samples.snap(&folder, "snap");
    let dim = folder.text("snap/Stack.dim");
    let history = r#"<MDATTR name="operator">Back-Geocoding</MDATTR></Dimap_Document>"#;
    folder.put("snap/Stack.dim", dim.replace("</Dimap_Document>", history));
    let line = "displacement snap --flattened -o out --dry-run";
    folder.refuses(line, &["TOPSAR-Deburst", "--crop"]);
    folder.run(&format!("{line} --crop 0,0,20,30"));
}
