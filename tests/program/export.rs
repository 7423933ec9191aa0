//! `export`.

use gdal::vector::LayerAccess;

use crate::prelude::*;

#[test]
fn mintpy_loads_the_export_and_inverts_it_to_our_velocity() {
    let Some(folder) = Folder::with_real_data() else { return };
    folder.run(&format!("invert {MEXICO}/geotiffs -o mexico"));
    folder.run("simulate stack -o stack --size 60x70 --dates 9");
    folder.run("displacement stack -o unplaced");
    for result in ["mexico", "unplaced"] {
        let Some(mut mintpy) = python_with("mintpy", "mintpy_velocity.py") else { return };
        let summary = folder.json(&format!("export {result} --to mintpy -o {result}-export -n 2"));
        assert_eq!(summary["warnings"].to_string().contains("lack a date"), result == "mexico");
        let theirs = output_of(mintpy.arg(folder.at(&format!("{result}-export"))));
        let theirs =
            Vec::from_iter(theirs.split_whitespace().map(|number| number.parse::<f32>().unwrap()));
        let ours = folder.read::<f32>(&format!("{result}/velocity.tif"));
        // MintPy's years are those of the calendar, which moves a slope by under 0.2%.
        let agreeing = ours
            .iter()
            .zip(&theirs)
            .filter(|(ours, theirs)| (*ours - *theirs).abs() < 1e-5 + 2e-3 * ours.abs())
            .count();
        assert!(ours.len() == theirs.len(), "{agreeing} of {}", ours.len());
        assert!(agreeing > ours.len() * 9 / 10, "{agreeing} of {}", ours.len());
    }
}

#[test]
fn points_lie_on_their_pixels_and_hold_their_series() {
    let Some(folder) = Folder::with_real_data() else { return };
    folder.run(&format!("invert {MEXICO}/geotiffs -o out"));
    let velocity = folder.read::<f32>("out/velocity.tif");
    let last = folder.read::<f32>("out/timeseries/20180717.tif");
    let summary = folder.json("export out --to points -o points.gpkg");
    assert_eq!(summary["points"], velocity.iter().filter(|velocity| velocity.is_finite()).count());
    let points = folder.open("points.gpkg");
    let t = folder.grid("out/velocity.tif");
    let mut layer = points.layer(0).unwrap();
    assert_eq!(
        (layer.spatial_ref().unwrap().auth_code().unwrap(), layer.feature_count().into()),
        (4326, summary["points"].clone())
    );
    for point in layer.features() {
        let (x, y, _) = point.geometry().unwrap().get_point(0);
        let value = |name: &str| {
            point.field_as_double(point.field_index(name).unwrap()).unwrap().unwrap_or(f64::NAN)
        };
        let at = (value("row") as usize, value("col") as usize);
        assert!(((y - t[3]) / t[5] - at.0 as f64 - 0.5).abs() < 1e-6);
        assert!(((x - t[0]) / t[1] - at.1 as f64 - 0.5).abs() < 1e-6);
        assert_eq!(
            ["velocity", "D20180717"].map(|name| (value(name) as f32).to_bits()),
            [velocity[at], last[at]].map(f32::to_bits)
        );
    }
    folder.refuses("export out --to points -o points.gpkg", &["points.gpkg", "--overwrite"]);
    folder.refuses("export out --to mintpy -o out --overwrite", &["input"]);
    folder.refuses(&format!("export {MEXICO} --to mintpy -o new"), &[MEXICO, "displacement"]);
}
