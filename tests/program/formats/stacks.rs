use super::processors::{COSMO, NISAR, OPERA, RAW_FORMATS, Samples, day};
use crate::prelude::*;

const LINK: &str = "--window 5x5 --min-shp 5 -o out --overwrite";

fn linked(folder: &Folder, input: &str) -> impl PartialEq + use<> {
    folder.run(&format!("link {LINK} {input}"));
    folder.bits("out")
}

#[test]
fn the_same_pixels_link_to_the_same_bits_from_each_format_and_any_path() {
    let folder = Folder::new();
    let samples = Samples::new("20x30", 6);
    let dates = json!(Vec::from_iter(samples.dates.iter().map(day)));
    samples.geotiff(&folder, "plain");
    let expected = linked(&folder, "plain");
    for (format, options, save) in RAW_FORMATS {
        let root = format!("-a b & <é> \"c\"/run_20240101/{format}");
        save(&samples, &folder, &root);
        assert!(linked(&folder, &format!("{options} -- '{root}'")) == expected, "{format}");
        let info = folder.json(&format!("info {} './{root}'", options.replace("--flattened", "")));
        assert_eq!((&info["dates"], &info["passed_over"]), (&dates, &json!(null)), "{format}");
        assert!(info["georeferencing"].is_null());
        assert!(folder.open("out/shp_count.tif").geo_transform().is_err());
        let has_wavelength = !["geotiff", "envi", "described", "listed", "parts"].contains(&format);
        let is_right = info["wavelength"].as_f64().is_some_and(|it| (it - 0.05546576).abs() < 1e-8);
        assert_eq!(is_right, has_wavelength, "{format}");
        if format == "stamps" {
            assert!((info["baselines"][5].as_f64().unwrap() - 30.0).abs() < 1e-6, "{info}");
        }
        if ["tops", "virtual", "tidied", "stripmap", "snap", "doris"].contains(&format) {
            assert_eq!(info["baselines"], json!([0.0, 10.0, 20.0, 30.0, 40.0, 50.0]), "{format}");
            assert_eq!(
                folder.run(&format!("pairs --max-baseline 15 './{root}'")).lines().count(),
                5
            );
        }
    }
    folder.rename("-a b & <é> \"c\"/run_20240101", "in");
    for input in [
        "in/tops/merged",
        "in/tops/merged/SLC -n 2",
        "in/tops/merged/SLC/*",
        "in/tops/merged/SLC/*/*",
        "$(ls -r in/envi/*)",
        "in/gamma/* --flattened",
        "in/snap/Stack.dim --flattened",
        "in/snap/Stack.data --flattened",
        "in/snap/Stack.data/i_*.img --flattened",
        "in/doris/*/image_crop.raw in/doris/*/slave_rsmp*.raw --flattened",
        "in/fringe/slcs_base.vrt",
    ] {
        assert!(linked(&folder, input) == expected, "{input}");
    }
}

#[test]
fn products_in_hdf5_link_to_the_same_bits_and_keep_their_grid() {
    let folder = Folder::new();
    let samples = Samples::new("20x30", 6);
    samples.geotiff(&folder, "plain");
    let expected = linked(&folder, "plain");
    for (kind, name, options, wavelength) in [
        ("miaplpy", "slcStack.h5", "", 0.05546576),
        ("opera", OPERA, "", 0.05546576),
        ("opera", "t087_185683_iw2_{D}.H5", "", 0.05546576),
        ("nisar", NISAR, "--polarisation hh", 0.23849838),
    ] {
        let root = format!("a \"{}\": é", &name[..5]);
        let Some(()) = samples.hdf5(&folder, kind, &format!("{root}/{name}"), None) else { return };
        folder.put(
            &format!("{root}/OPERA_L2_CSLC-S1-STATIC_T087-185683-IW2_20140403_S1A_v1.0.h5"),
            "",
        );
        assert!(
            linked(&folder, &format!("'{root}' {options} -w 3 --tile 7")) == expected,
            "{name}"
        );
        let info = folder.json(&format!("info '{root}' {options}"));
        assert!((info["wavelength"].as_f64().unwrap() - wavelength).abs() < 1e-8);
        assert!(info["passed_over"].is_null());
        let result = folder.open("out/shp_count.tif");
        if kind != "miaplpy" {
            assert_eq!(
                result.geo_transform().unwrap(),
                [500_000.0, 5.0, 0.0, 5_000_000.0, 0.0, -10.0]
            );
            assert_eq!(result.spatial_ref().unwrap().auth_code().unwrap(), 32633);
        }
    }
    folder.refuses("link a*NISAR* -o new", &["HH, HV", "--polarisation"]);
    folder.refuses("link a*NISAR* -o new --polarisation VV", &["only HH, HV"]);
    folder.refuses("link a*OPERA* -o new --flatten plain", &["flattened already"]);
}

#[test]
fn cosmo_skymed_is_read_but_must_be_coregistered_first() {
    let folder = Folder::new();
    let samples = Samples::new("256x256", 2);
    let Some(()) = samples.hdf5(&folder, "cosmo", &format!("csk/{COSMO}"), None) else { return };
    for command in ["interfere", "shp", "filter", "link --flattened", "displacement"] {
        folder.refuses(&format!("{command} csk -o out"), &["not coregistered", "`coregister`"]);
    }
    assert_eq!(folder.json("info csk")["coregistered"], false);
    folder.run("coregister csk -o aligned");
    assert!(folder.read_complex("aligned/20191212.slc.tif") == samples.planes.slice(s![0, .., ..]));
    assert_eq!(folder.json("info aligned")["wavelength"], 0.031228381);
    folder.refuses("link aligned -o out", &["not flattened", "--flattened"]);
}

#[test]
fn what_a_processor_has_not_flattened_or_resampled_is_not_linked() {
    let folder = Folder::new();
    let samples = Samples::new("20x30", 4);
    RAW_FORMATS.iter().for_each(|(format, _, save)| save(&samples, &folder, format));
    for (format, command) in [("gamma", "link"), ("snap", "filter"), ("doris", "displacement")] {
        folder.refuses(
            &format!("{command} {format} -o out"),
            &["not flattened", "--flatten DIR", "--flattened"],
        );
    }
    // GAMMA's own simulated phase, of a quarter cycle for each date.
    for (at, date) in samples.dates.iter().enumerate().skip(1) {
        let radians = -std::f32::consts::FRAC_PI_2 * at as f32;
        folder
            .put(&format!("sim/20191212_{}.sim_unw", day(date)), radians.to_be_bytes().repeat(600));
    }
    folder.run("interfere gamma -o flat --flatten sim");
    let expected = samples.planes[(1, 9, 9)] * samples.planes[(2, 9, 9)].conj() * Complex32::I;
    let found = folder.read_complex("flat/20191224_20200105.int.tif")[(9, 9)];
    assert!((found / expected - 1.0).norm() < 1e-5);

    folder.refuses("link stripmap/SLC -o out", &["not coregistered"]);
    let inside = folder.start_after("cd stripmap/SLC", "link */*.slc -o ../../out");
    failed(inside, 1, &["not coregistered"]);
    folder.remove("stripmap/merged");
    folder.put("stripmap/SLC/20200105/data.dat", "");
    folder.refuses("link stripmap -o out", &["not coregistered"]);
    for (at, date) in samples.dates.iter().map(day).enumerate() {
        let par = folder.text(&format!("gamma/r{date}_VV_slc.par"));
        let par = par.replace("header_size", "").replace("SCOMPLEX", "FCOMPLEX");
        folder.put(
            &format!("first/{date}.slc.par"),
            format!("{par}near_range_slc: {} m", 800_000 + 40 * at),
        );
        folder.put(&format!("first/{date}.slc"), [64; 4800]);
    }
    folder.refuses("link first -o out --flattened", &["not coregistered"]);
    folder.put("first/20191212.slc.TOPS_par", "");
    folder.refuses("coregister first -o out", &["TOPS"]);
    folder.remove("gamma/r20200105_VV.rslc");
    folder.refuses("link gamma -o out --flattened", &["r20200105_VV.slc is not coregistered"]);
    let res = folder.text("doris/20200105/slave.res");
    folder.put("doris/20200105/slave.res", res.split("*_Start_resample").next().unwrap());
    folder
        .refuses("link doris -o out --flattened", &["20200105/image_crop.raw is not coregistered"]);
    folder.run("link doris -o out --flattened --exclude 20200105");
}

#[test]
fn what_a_file_does_not_say_is_asked_for() {
    let folder = Folder::new();
    let samples = Samples::new("8x9", 3);
    samples.listed_bands(&folder, "listed");
    folder.refuses("link listed -o out", &["stack.tif (band 1)", "--dates FILE"]);
    folder.put("short.txt", "20200101\n20200113");
    folder.refuses("link listed -o out --dates short.txt", &["2 dates", "3 bands"]);
    folder.put("twice.txt", "20200101\n20200113\n20200101");
    folder.refuses("link listed -o out --dates twice.txt", &["(band 1) and", "(band 3)"]);
    samples.two_bands(&folder, "parts");
    folder.refuses("link parts -o out", &["--two-bands iq", "amplitude-phase"]);
    folder.write("polar.tif", &Array3::from_shape_fn((2, 3, 3), |at| [7.0_f32, -1.25][at.0]));
    folder.run("phase polar.tif -o phase.tif --two-bands amplitude-phase");
    assert!((folder.read::<f32>("phase.tif")[(1, 1)] + 1.25).abs() < 1e-5);

    for (at, date) in samples.dates.iter().enumerate() {
        let plane = samples.planes.slice(s![at, .., ..]);
        folder.write_envi(&format!("both/{}_vv.slc", day(date)), plane, "");
        folder.write_envi(&format!("both/{}_vh.slc", day(date)), plane.slice(s![..4, ..]), "");
    }
    folder.refuses("pairs both", &["VH, VV", "--polarisation"]);
    assert_eq!(folder.json("info both --polarization VH")["rows"], 4);
}

#[test]
fn tracks_and_bursts_are_told_apart_and_a_reprocessed_date_is_named() {
    let folder = Folder::new();
    let samples = Samples::new("20x30", 3);
    for burst in ["T087-185683", "T087-185684", "T124-264305"] {
        let name = format!("all/{}", OPERA.replace("T087-185683", burst));
        let Some(()) = samples.hdf5(&folder, "opera", &name, None) else { return };
    }
    folder.refuses("link all -o out", &["124, 87", "--track"]);
    folder.refuses("link all -o out --track 087", &["T087-185683-IW2, T087-185684-IW2", "--burst"]);
    assert_eq!(folder.run("info all --track 87 --json").matches("\"burst\":\"T087").count(), 2);
    let expected = linked(&folder, "all --track T124");

    let doubled = Samples {
        dates: vec![samples.dates[1]],
        planes: samples.planes.slice(s![..1, .., ..]).to_owned(),
    };
    let earlier =
        OPERA.replace("20240504T181714Z", "20230101T000000Z").replace("T161651Z", "T161650Z");
    doubled.hdf5(&folder, "opera", &format!("all/{earlier}"), None);
    let one = "all --burst t087_185683_iw2";
    folder.refuses(
        &format!("link {one} -o new"),
        &["20230101T000000Z", "20240504T181714Z", "--duplicates newest"],
    );
    assert!(linked(&folder, &format!("{one} --duplicates newest")) == expected);
}

#[test]
fn three_hundred_dates_of_any_format_need_few_open_files() {
    let folder = Folder::new();
    let samples = Samples::new("4x4", 300);
    let run = |line: &str| folder.run_after("ulimit -n 64", line);
    for (format, options, save) in RAW_FORMATS {
        save(&samples, &folder, format);
        run(&format!("shp {format} {options} -o out --overwrite -w 4 --tile 2"));
    }
    if samples.hdf5(&folder, "opera", &format!("opera/{OPERA}"), None).is_some() {
        run("shp opera -o out --overwrite -w 4 --tile 2");
    }
    run(
        "displacement virtual -o motion -w 4 --window 3x3 --min-shp 1 --min-temporal-coherence 0 --keep --nearest 1",
    );
    assert_eq!(folder.rasters_in("motion/timeseries").len(), 300);
}

#[test]
fn no_date_is_lost_without_a_word() {
    let folder = Folder::new();
    let samples = Samples::new("8x9", 4);

    let lost = |input: &str| folder.json(&format!("info {input}"))["passed_over"].to_string();
    samples.gamma(&folder, "project/RSLC");
    folder.put("project/SLC/20191130/20191130.slc", "");
    assert_eq!(lost("project"), r#"["project/SLC/20191130"]"#);
    for end in ["rslc", "rslc.par"] {
        let name = |stem: &str| format!("project/RSLC/{stem}_VV.{end}");
        folder.rename(&name("r20200105"), &name("20191212_20200105"));
    }
    assert_eq!(folder.json("info project")["files"][2], "project/RSLC/20191212_20200105_VV.rslc");

    samples.tops(&folder, "tops");
    folder.rename("tops/merged/SLC/20200105", "tops/merged/SLC/20200105_again");
    samples.geotiff(&folder, "tops/merged/SLC/run_20240101");
    assert_eq!(folder.json("info tops")["dates"].as_array().unwrap().len(), 4);

    samples.gamma(&folder, "both");
    folder.write_envi("both/20200301_VH.slc", samples.planes.slice(s![0, .., ..]), "");
    assert_eq!(lost("both --polarisation VV"), r#"["both/20200301_VH.slc"]"#);

    samples.snap(&folder, "snap");
    let other = Samples {
        dates: samples.dates[..1].to_vec(),
        planes: samples.planes.slice(s![1..2, .., ..]).to_owned(),
    };
    other.snap(&folder, "shifted");
    folder.refuses("link snap shifted -o out --flattened", &["stacks that differ"]);
    let listed = r#"<DATA_FILE_PATH href="Stack.data/i_IW1_VV_slv9_01Mar2020.hdr"/>"#;
    folder.put("snap/Stack.dim", format!("<Dimap_Document>{listed}</Dimap_Document>"));
    folder.refuses("link snap -o out --flattened", &["01mar2020", ".dim lists"]);
}
