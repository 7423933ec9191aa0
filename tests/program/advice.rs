//! The advice in an error works when it is followed.

use crate::prelude::*;

/// Writes the places of 40 x 50 pixels in `places/`.
fn write_places(folder: &Folder) {
    let place = |(row, col): (usize, usize)| [14.0 + 5e-4 * col as f64, 45.0 + 4e-4 * row as f64];
    for (axis, name) in ["lon", "lat"].into_iter().enumerate() {
        let degrees = Array2::from_shape_fn((40, 50), |pixel| place(pixel)[axis]);
        folder.write(&format!("places/{name}.tif"), &degrees);
    }
}

#[test]
fn labels_on_no_map_are_scored_with_the_option_that_is_named() {
    let folder = Folder::with_stack("40x50", 2);
    folder.run("segment stack/20200101.slc.tif -o labels.tif");
    let score = "score labels.tif labels.tif --bbox 14.005,45.005,14.02,45.01";
    assert!(folder.error_of(score).contains("--geometry DIR"));
    write_places(&folder);
    folder.run(&format!("{score} --geometry places"));
}

#[test]
fn tracks_on_no_map_are_decomposed_after_the_command_that_is_named() {
    let folder = Folder::new();
    write_places(&folder);
    for (track, slope) in [("asc", 0.2), ("desc", 0.3)] {
        for pair in ["20200101_20200701", "20200701_20201230"] {
            let phase = Array2::from_shape_fn((40, 50), |(_, col)| 9.0 + slope * col as f32);
            folder.write(&format!("{track}_pairs/{pair}.unw.tif"), &phase);
        }
        folder.run(&format!(
            "invert {track}_pairs -o {track} --wavelength 0.056 --reference-pixel 20,20"
        ));
    }
    let line = "decompose asc desc -o out --incidence 39,39 --heading -12,-168";
    for _ in 0..2 {
        let error = folder.error_of(line);
        folder.run(&error.rsplit('`').nth(1).unwrap().replace("DIR", "places"));
    }
    folder.run(line);
}

#[test]
fn only_options_that_the_command_takes_are_advised() {
    let folder = Folder::with_stack("16x16", 2);
    folder.run("simulate scene -o scene.tif --size 32x32");
    for (command, rest) in [
        ("score", "scene.truth.tif scene.truth.tif"),
        ("simulate scene", "-o new.tif"),
        ("simulate stack", "-o new"),
    ] {
        let error = folder.error_of(&format!("{command} {rest} --memory 1M"));
        let help = folder.run(&format!("{command} --help"));
        let mut options = error.split([' ', ',']).filter(|word| word.starts_with("--"));
        assert!(options.all(|option| help.contains(option)), "{error}");
    }
    let step = "[[step]]\nname = 'a'\ncommand = 'segment'\ninputs = ['scene.truth.tif']\noutput = 'scene.tif'\n";
    folder.put("flow.toml", step);
    let error = folder.error_of("run flow.toml");
    folder.put("flow.toml", format!("{step}{}", error.rsplit('`').nth(1).unwrap()));
    folder.run("run flow.toml");
}
