//! Each processor's products are read whole: phase, coherence, masks, look vectors, baselines and wavelength.

use super::processors::isce_xml;
use crate::prelude::*;

/// Each project, and whether its processor gives look vectors.
const PROJECTS: [(&str, bool); 15] = [
    ("aria_gunw", true),
    ("aria_tools", true),
    ("gamma", false),
    ("gamma_vectors", false),
    ("gmtsar", false),
    ("hyp3", true),
    ("hyp3_bursts", true),
    ("licsar", true),
    ("licsbas", true),
    ("mintpy", true),
    ("nisar_gunw", true),
    ("roi_pac", false),
    ("snap", false),
    ("stripmap_stack", true),
    ("tops_stack", true),
];

/// Writes the projects, and returns the true velocity, height and east part of the look vector.
fn write(folder: &Folder, names: &[&str]) -> Option<Vec<f32>> {
    let mut python = python_with("mintpy", "processor_projects.py")?;
    let printed = output_of(python.arg(folder.at("")).args(names));
    Some(printed.lines().last()?.split(' ').map(|it| it.parse().unwrap()).collect())
}

#[test]
fn every_project_gives_the_true_velocity_height_and_look_vector_and_none_on_water() {
    let folder = Folder::new();
    let Some(truth) = write(&folder, &PROJECTS.map(|it| it.0)) else { return };
    for (name, has_look_vector) in PROJECTS {
        let info = folder.json(&format!("info {name}"));
        assert!(info["coherence"].is_string(), "{info}");
        assert!(info["baselines"][3].as_f64().unwrap().round() == 130.0, "{info}");
        let incidence = if has_look_vector { "" } else { "--incidence 39" };
        folder.run(&format!(
            "invert {name} -o out --overwrite --reference-pixel 30,5 --dem-error --slant-range 850000 {incidence}"
        ));
        // One of those products lies a pixel apart.
        let left = usize::from(name == "hyp3_bursts");
        let at = |layer: &str, row, col: usize| {
            folder.read::<f32>(&format!("out/{layer}.tif"))[(row, col - left)]
        };
        let (velocity, height) = (at("velocity", 20, 30), at("dem_error", 6, 40));
        assert!((velocity - truth[0]).abs() < 3e-4, "{name}: {velocity}, {height}");
        assert!((height - truth[1]).abs() < 0.5, "{name}: {velocity}, {height}");
        assert!(at("velocity", 37, 45).is_nan(), "{name} has a velocity on water");
        assert!(
            !has_look_vector || (at("geometry/los_east", 20, 30) - truth[2]).abs() < 1e-4,
            "{name}"
        );
    }
}

#[test]
fn products_are_also_read_as_lists_of_files_and_by_unwrap() {
    let folder = Folder::new();
    let Some(truth) = write(&folder, &["hyp3", "aria_tools", "mintpy"]) else { return };
    for input in [
        "hyp3/*/*",
        "aria_tools/stack/unwrapStack.vrt",
        "aria_tools/unwrappedPhase/*",
        "mintpy/inputs/ifgramStack.h5",
    ] {
        folder.run(&format!("invert {input} -o out --overwrite --reference-pixel 30,5"));
        let velocity = folder.read::<f32>("out/velocity.tif");
        assert!((velocity[(20, 30)] - truth[0]).abs() < 3e-4, "{input}");
    }
    folder.run("unwrap hyp3 -o unwrapped");
    folder.run("invert unwrapped -o again --reference-pixel 30,5 --geometry hyp3 --vertical");
    assert_eq!(folder.json("info unwrapped")["baselines"][3], 130.0);
    let up = folder.read::<f32>("again/velocity_up.tif")[(20, 30)];
    assert!((up * 39f32.to_radians().cos() - truth[0]).abs() < 3e-4, "{up}");
    let other = "S1AA_20210107T015002_20210131T015003_VVP024_INT80_G_ueF_0000_unw_phase.tif";
    folder.write(&format!("hyp3/{other}"), &Array2::<f32>::ones((40, 50)));
    folder.refuses("invert hyp3 -o mixed", &[other, "different tracks"]);
    folder.refuses("unwrap hyp3/*1CC0/*_unw_phase.tif -o wrong", &["HyP3", "not a wrapped phase"]);
}

#[test]
fn a_radar_that_looks_left_is_decomposed_by_its_heading() {
    let folder = Folder::new();
    let Some(truth) = write(&folder, &["nisar_gunw", "hyp3"]) else { return };
    for name in ["nisar_gunw", "hyp3"] {
        folder.run(&format!("invert {name} -o {name}_out --reference-pixel 30,5"));
    }
    // On one heading, the two look from opposite sides. Both see the same motion, so that is vertical.
    folder.run("decompose hyp3_out nisar_gunw_out -o out --incidence 39,39 --heading -12,-12");
    let [east, up] =
        ["east", "up"].map(|it| folder.read::<f32>(&format!("out/velocity_{it}.tif"))[(20, 30)]);
    assert!(east.abs() < 1e-4, "{east}, {up}");
    assert!((up * 39f32.to_radians().cos() - truth[0]).abs() < 1e-3, "{east}, {up}");
}

#[test]
fn another_unit_or_an_impossible_wavelength_is_refused_wherever_it_is_stated() {
    let folder = Folder::new();
    let phase = Array2::from_shape_fn((9, 30), |(_, col)| col as f32);
    let write = || folder.write("20200101_20200113.unw.tif", &phase);
    let invert = "invert 20200101_20200113.unw.tif -o out";
    let band = write();
    // SAFETY: the band is open, and the unit is a C string.
    unsafe {
        gdal_sys::GDALSetRasterUnitType(
            band.rasterband(1).unwrap().c_rasterband(),
            c"meters".as_ptr(),
        )
    };
    drop(band);
    folder.refuses(invert, &["meters", "radians"]);
    write().rasterband(1).unwrap().set_metadata_item("units", "mm", "").unwrap();
    folder.refuses(invert, &["mm", "radians"]);
    write().set_metadata_item("UNIT", "cycles", "").unwrap();
    folder.refuses(invert, &["cycles", "radians"]);
    folder.put("envi/20200101_20200113.unw.img", bytemuck::cast_slice(phase.as_slice().unwrap()));
    let header = "ENVI\nsamples = 30\nlines = 9\nbands = 1\ndata type = 4\ndata units = mm\n";
    folder.put("envi/20200101_20200113.unw.hdr", header);
    folder.refuses("invert envi -o out", &["mm", "radians"]);
    folder.put("roi/200101-200113.unw", vec![0; 9 * 30 * 8]);
    folder.put("roi/200101-200113.unw.rsc", "WIDTH 30\nFILE_LENGTH 9\nUNIT cm\n");
    folder.refuses("invert roi -o out", &["cm", "radians"]);
    write().set_metadata_item("WAVELENGTH", "55.5", "").unwrap();
    folder.refuses(invert, &["20200101_20200113.unw.tif", "55.5", "--wavelength"]);
    let refusal = folder.start(&format!("{invert} --wavelength 5.55")).wait_with_output().unwrap();
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("no imaging radar has one of 5.55"));
    folder.run(&format!("{invert} --wavelength 0.0555"));
}

#[test]
fn raw_files_are_read_by_their_own_processor_whatever_lies_beside_them() {
    let folder = Folder::new();
    let phase = Array2::from_shape_fn((20, 30), |(_, col)| 1.0 + 0.4 * col as f32);
    let bytes = |values: &Array2<f32>, encode: fn(f32) -> [u8; 4]| {
        Vec::from_iter(values.iter().copied().flat_map(encode))
    };
    folder.put("gamma/diff_20200101_20200113.unw", bytes(&phase, f32::to_be_bytes));
    folder
        .put("gamma/diff_20200101_20200113.unw.rsc", "WIDTH 30\nFILE_LENGTH 20\nPROCESSOR gamma\n");
    folder.run("invert gamma -o out --reference-pixel 0,0");
    assert!((folder.read::<f32>("out/timeseries/20200113.tif")[(3, 10)] - 4.0).abs() < 1e-5);

    // ISCE2 puts an amplitude before the coherence.
    let both = Array2::from_shape_fn((40, 30), |(line, _)| if line % 2 == 0 { 300.0 } else { 0.7 });
    folder.put("fine.cor", bytes(&both, f32::to_le_bytes));
    folder.put("fine.cor.xml", isce_xml((20, 30), 2, "FLOAT"));
    let wrapped = phase.mapv(Complex32::cis).insert_axis(Axis(0));
    folder.write_complex("a.int.tif", &wrapped, "");
    folder.run("unwrap a.int.tif --coherence fine.cor -o unwrapped");
    let unwrapped = folder.read::<f32>("unwrapped/a.unw.tif");
    assert!((unwrapped[(5, 25)] - unwrapped[(5, 0)] - 10.0).abs() < 1e-3);
}
