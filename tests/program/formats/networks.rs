//! Unwrapped pairs in each format.

use super::processors::{isce_project, isce_xml};
use crate::prelude::*;

const SYDNEY: &str = "data/radar/sydney_envisat";

fn velocity(folder: &Folder, input: &str) -> Array2<f32> {
    folder.run(&format!("invert {input} -o out --overwrite"));
    folder.read("out/velocity.tif")
}

fn bits(values: Array2<f32>) -> Array2<u32> {
    values.mapv(f32::to_bits)
}

/// Reads each of Sydney's pairs, with its two dates.
fn sydney(folder: &Folder) -> Vec<(String, String, Array2<f32>)> {
    let pair = |name: String| {
        let phase = folder.read(&format!("{SYDNEY}/geotiff/{name}"));
        (format!("20{}", &name[4..10]), format!("20{}", &name[11..17]), phase)
    };
    let names = folder.rasters_in(&format!("{SYDNEY}/geotiff"));
    names.into_iter().filter(|it| it.contains("unw")).map(pair).collect()
}

#[test]
fn sydney_has_one_velocity_from_all_formats() {
    let Some(folder) = Folder::with_real_data() else { return };
    let expected = velocity(&folder, &format!("{SYDNEY}/geotiff"));
    let grid = folder.grid("out/velocity.tif");
    assert!(expected.iter().filter(|it| it.is_finite()).count() > 2200);
    // GAMMA's frequency gives a wavelength that is 0.07% shorter than the others' tag.
    let ratio = 299_792_458.0 / 5.334694994e9 / 0.0562356424;
    let own = velocity(&folder, &format!("{SYDNEY}/gamma")) / ratio as f32;
    assert!(
        own.iter()
            .zip(&expected)
            .all(|(one, other)| (one - other).abs() < 1e-8 || one.is_nan() && other.is_nan())
    );
    for input in ["roipac", "roipac/*.unw*", "gamma --wavelength 0.0562356424"] {
        let found = velocity(&folder, &format!("{SYDNEY}/{input}"));
        assert_eq!(bits(found), bits(expected.clone()), "{input}");
        assert_eq!(folder.grid("out/velocity.tif"), grid);
        assert_eq!(
            folder.open("out/velocity.tif").spatial_ref().unwrap().auth_code().unwrap(),
            4326
        );
    }
    let info = folder.json(&format!("info {SYDNEY}/gamma"));
    assert_eq!((&info["format"], info["pairs"].as_array().unwrap().len()), (&"GAMMA".into(), 17));

    isce_project(&folder, "isce");
    for (first, second, phase) in sydney(&folder) {
        let name = format!("isce/merged/interferograms/{first}_{second}/filt_fine.unw");
        let lines =
            phase.rows().into_iter().flat_map(|row| [vec![900.0; 47], row.to_vec()].concat());
        folder.put(&name, Vec::from_iter(lines.flat_map(f32::to_le_bytes)));
        folder.put(&format!("{name}.xml"), isce_xml((72, 47), 2, "FLOAT"));
    }
    assert_eq!(bits(velocity(&folder, "isce --wavelength 0.0562356424")), bits(expected));
    assert!(folder.open("out/velocity.tif").geo_transform().is_err());
    for (first, second, _) in sydney(&folder) {
        for (name, bytes, stored) in
            [("cor", &0.5_f32.to_le_bytes()[..], "FLOAT"), ("unw.conncomp", &[1], "BYTE")]
        {
            let name = format!("isce/merged/interferograms/{first}_{second}/filt_fine.{name}");
            folder.put(&name, bytes.repeat(72 * 47));
            folder.put(&format!("{name}.xml"), isce_xml((72, 47), 1, stored));
        }
    }
    let info = folder.json("info isce/merged");
    assert!(info["coherence"].is_string());
    assert!(info["components"].is_string());
    assert!(info["wavelength"] == 0.05546576);
    assert!(velocity(&folder, "isce").iter().filter(|it| it.is_finite()).count() > 2200);
}

#[test]
fn a_pair_with_the_later_date_first_is_turned_or_refused_and_a_damaged_one_is_named() {
    let Some(folder) = Folder::with_real_data() else { return };
    let expected = bits(velocity(&folder, &format!("{SYDNEY}/gamma")));
    for format in ["gamma", "roipac"] {
        for entry in
            folder.at(&format!("{SYDNEY}/{format}")).read_dir().unwrap().map(Result::unwrap)
        {
            folder.put(
                &format!("{format}/{}", entry.file_name().display()),
                fs::read(entry.path()).unwrap(),
            );
        }
    }
    let (_, _, phase) = sydney(&folder).remove(0);
    let turned = Vec::from_iter(phase.iter().flat_map(|it| (-it).to_be_bytes()));
    folder.put("gamma/20061002-20060619_utm.UNW", &turned);
    folder.refuses("invert gamma -o new", &["20061002-20060619", "20060619-20061002", "same pair"]);
    folder.remove("gamma/20060619-20061002_utm.unw");
    assert_eq!(bits(velocity(&folder, "gamma")), expected);

    folder.put("gamma/20061002-20060619_utm.UNW", &turned[..turned.len() / 2]);
    folder.refuses("invert gamma -o new", &["20061002-20060619", "cut short"]);
    folder.run("invert gamma -o new --exclude 20060619 --dry-run");
    folder.put(
        "gamma/20061002-20060619_utm.UNW",
        Vec::from_iter(phase.iter().flat_map(|it| it.to_le_bytes())),
    );
    folder.refuses("invert gamma -o new", &["20061002-20060619", "byte order"]);

    for end in ["unw", "unw.rsc"] {
        let at = |pair: &str| folder.at(&format!("roipac/geo_{pair}.{end}"));
        fs::rename(at("060619-061002"), at("061002-060619")).unwrap();
    }
    folder.refuses("invert roipac -o new", &["geo_061002-060619.unw", "DATE12"]);
    folder.put("roipac/geo_061002-060619.unw", vec![1; 20_000]);
    folder.refuses("invert roipac -o new", &["geo_061002-060619.unw", "cut short"]);
}

#[test]
fn pairs_on_one_map_lattice_are_cropped_to_their_overlap() {
    let folder = Folder::new();
    for (pair, steps, top, left) in [
        ("20200101_20200113", 1.0, 0, 3),
        ("20200113_20200125", 1.0, 2, 0),
        ("20200101_20200125", 2.0, 0, 0),
    ] {
        let phase = Array2::from_shape_fn((20, 30), |(row, col)| {
            steps * (0.1 * row as f32 + 0.01 * col as f32)
        });
        let transform = north_up_from(top as f64, left as f64);
        folder.write_utm(&format!("in/{pair}.unw.tif"), &phase.slice(s![top.., left..]), transform);
    }
    let warnings = folder.warnings("invert in -o out --reference-pixel 0,0");
    assert!(warnings.contains("overlap: 18x27"), "{warnings}");
    assert!((folder.read::<f32>("out/timeseries/20200125.tif")[(10, 20)] - 2.4).abs() < 1e-4);
    assert_eq!(folder.grid("out/velocity.tif")[..4], [500_030.0, 10.0, 0.0, 4_999_980.0]);
}

#[test]
fn products_named_by_hyp3_and_licsar_are_read_as_they_mean() {
    let folder = Folder::new();
    let pairs = [
        ("20200101", "20200113", 1.0),
        ("20200113", "20200125", 1.0),
        ("20200101", "20200125", 2.0),
    ];
    for (at, (first, second, steps)) in pairs.into_iter().enumerate() {
        let mut phase =
            Array2::from_shape_fn((20, 30), |(row, _)| steps * (1.0 + 0.1 * row as f32));
        phase.slice_mut(s![.., 20..]).fill(0.0);
        let product = format!("S1AA_{first}T16165{at}_{second}T16171{at}_VVP012_INT80_G_ueF_0517");
        folder.write(&format!("hyp3/{product}/{product}_unw_phase.tif"), &phase);
        folder.write(&format!("hyp3/{product}/{product}_los_disp.tif"), &phase);
        let pair = format!("{first}_{second}");
        folder.write(&format!("lics/GEOC/{pair}/{pair}.geo.unw.tif"), &phase);
        folder.write(&format!("lics/GEOC/{pair}/{pair}.geo.cc.tif"), &phase.mapv(|_| 204_u8));
        folder.write(&format!("wrapped/{pair}.geo.diff_pha.tif"), &phase);
        let measured = &phase * (crate::fills::noise((20, 30), at) * 0.01 + 1.0);
        folder.write(&format!("plain/{pair}.tif"), &measured);
        folder.write(&format!("blank/{pair}.tif"), &(&phase * f32::from(at == 0)));
        set_tag(folder.write(&format!("metres/{pair}.tif"), &phase), "DATA_UNITS", "MILLIMETRES");
    }
    for input in ["hyp3", "lics"] {
        folder.run(&format!("invert {input} -o {input}-out --reference-pixel 0,0"));
        let last = folder.read::<f32>(&format!("{input}-out/timeseries/20200125.tif"));
        let radians = last[(10, 5)] * -4.0 * std::f32::consts::PI / 0.055_465_76;
        assert!((radians - 2.0).abs() < 1e-4 && last[(10, 25)].is_nan(), "{input}");
    }
    folder.put("plain/20200113_20200206.unw.rsc", "");
    let warnings = folder.warnings("invert plain -o out");
    assert!(warnings.contains("0 is an untagged fill"), "{warnings}");
    assert!(warnings.contains("20200113_20200206"), "{warnings}");
    folder.refuses("invert blank -o new --dry-run", &["no data", "--exclude 20200125"]);
    folder.refuses("invert wrapped -o new", &["no unwrapped pair"]);
    folder.refuses("invert metres -o new", &["MILLIMETRES", "radians"]);
}

#[test]
fn an_isce_project_s_interferograms_are_unwrapped_under_their_dates() {
    let folder = Folder::new();
    for (pair, name) in ["20200101_20200113", "20200113_20200125"]
        .into_iter()
        .flat_map(|it| [(it, "fine"), (it, "filt_fine")])
    {
        let name = format!("isce/merged/interferograms/{pair}/{name}.int");
        folder.put(&name, 1.0_f32.to_le_bytes().repeat(2 * 20 * 30));
        folder.put(&format!("{name}.xml"), isce_xml((20, 30), 1, "CFLOAT"));
    }
    folder.run("unwrap isce -o unwrapped");
    assert_eq!(
        folder.json("info unwrapped")["files"][1],
        "unwrapped/20200113_20200125_filt_fine.unw.tif"
    );
}
