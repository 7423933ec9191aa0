//! Public sample files, as their makers published them.

use super::processors::OPERA;
use crate::prelude::*;

const SAMPLES: &str = "data/formats";

#[test]
fn every_sample_is_segmented_or_refused_for_what_it_is() {
    let Some(folder) = Folder::with_real_data() else { return };
    let entries = folder.at(SAMPLES).read_dir().unwrap();
    for name in entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()) {
        let line = format!("segment {SAMPLES}/{name} -o out.tif --overwrite --step 8");
        let reason = match name.rsplit('.').next().unwrap() {
            "md" | "hdr" | "par" | "res" | "rsc" | "xml" => continue,
            "h5" | "nc" => "subdatasets",
            _ => {
                let summary = folder.run(&line);
                let info = folder.json(&format!("info {SAMPLES}/{name}"));
                let labels = folder.read::<u32>("out.tif");
                assert_eq!(json!(labels.shape()), json!([info["rows"], info["cols"]]), "{name}");
                let is_empty = ["all-nodata.tif", "inverted_lat.tif"].contains(&&*name);
                assert_eq!(labels.iter().all(|&label| label == 0), is_empty, "{name}: {summary}");
                continue;
            }
        };
        folder.refuses(&line, &[&name, reason]);
    }
    folder.run(&format!("segment {SAMPLES}/dem16x20raw.dem -o dem.tif --step 2 --table dem.csv"));
    let table = read_table(&folder.at("dem.csv"));
    let highest = table["max_dem16x20raw"].iter().copied().fold(0.0, f64::max);
    assert!((highest - 828.66).abs() < 0.01, "{highest}");
}

#[test]
fn radar_samples_have_the_phase_that_gdal_reads_and_the_facts_of_their_headers() {
    let Some(folder) = Folder::with_real_data() else { return };
    let rslc = |name: &str| {
        format!(
            "HDF5:\"{}\"://science/LSAR/SLC/swaths/frequencyA/HH",
            folder.at(SAMPLES).join(name).display()
        )
    };
    for name in
        ["warped_winnipeg.slc", "warped_winnipeg.slc.vrt", "SanAnd_129.h5", "REE_RSLC_out17.h5"]
    {
        folder.run(&format!("phase {SAMPLES}/{name} -o phase.tif --overwrite"));
        let source = if name.ends_with(".h5") { rslc(name) } else { format!("{SAMPLES}/{name}") };
        let dataset = if name.ends_with(".h5") {
            Dataset::open(source).unwrap()
        } else {
            folder.open(&source)
        };
        let samples = complex_band(&dataset);
        let phase = folder.read::<f32>("phase.tif");
        let agrees = |(sample, phase): (&Complex32, &f32)| match *sample == Complex32::ZERO {
            true => phase.is_nan(),
            false => (Complex32::cis(*phase) - sample / sample.norm()).norm() < 1e-4,
        };
        assert!(samples.dim() == phase.dim() && samples.iter().zip(&phase).all(agrees), "{name}");
        assert!(folder.open("phase.tif").geo_transform().is_err(), "{name}");
    }
    let info = folder.json(&format!("info {SAMPLES}/SanAnd_129.h5"));
    assert_eq!([&info["dates"][0], &info["coregistered"]], [&json!("20181011"), &json!(false)]);
    assert!((info["wavelength"].as_f64().unwrap() - 0.241185).abs() < 1e-6);
    folder.refuses(
        &format!("interfere {SAMPLES}/SanAnd_129.h5 {SAMPLES}/REE*.h5 -o out"),
        &["not coregistered"],
    );

    let opera = format!("{SAMPLES}/{}", OPERA.replace("{D}", "20221228"));
    let info = folder.json(&format!("info {opera}"));
    assert_eq!(info["dates"], json!(["20221228"]));
    assert_eq!(info["burst"], "T087-185683-IW2");
    assert_eq!(info["wavelength"], 0.05546576);
    assert_eq!(info["crs"], "WGS 84 / UTM zone 5N");
    assert_eq!(info["georeferencing"], "origin 157320, 2172300; pixel 5 by 10");
    assert_eq!(info["cols"], 20622);
    folder.refuses(
        &format!("phase {opera} -o blank.tif --crop 0,0,200,200"),
        &["no pixel with data"],
    );
}

#[test]
fn real_headers_describe_files_of_their_size() {
    let Some(folder) = Folder::with_real_data() else { return };
    for (header, data, date, rows, cols, bytes, wavelength) in [
        ("r20090713_VV.slc.par", "r20090713_VV.slc", "20090713", 25832, 5210, 8, 0.056236),
        ("r20180106_VV_slc.par", "r20180106_VV.slc", "20180106", 9083, 68116, 8, 0.055466),
        ("doris4_metadata.res", "slave_rsmp.raw", "20180301", 1750, 1752, 8, 0.031067),
        ("doris5_metadata.res", "slave_rsmp_reramped.raw", "20180312", 6881, 24865, 8, 0.055466),
    ] {
        folder
            .put(&format!("of{date}/{header}"), fs::read(folder.at(SAMPLES).join(header)).unwrap());
        let sparse = fs::File::create(folder.at(&format!("of{date}/{data}"))).unwrap();
        sparse.set_len(rows * cols * bytes).unwrap();
        let info = folder.json(&format!("info of{date}"));
        assert_eq!(json!([info["dates"], info["rows"], info["cols"]]), json!([[date], rows, cols]));
        assert!((info["wavelength"].as_f64().unwrap() - wavelength).abs() < 1e-6, "{header}");
    }
}
