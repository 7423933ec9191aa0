//! `export`.

use gdal::vector::LayerAccess;

use super::{CORNER, mexico_result, valley_result};
use crate::ground::valley::{BASELINES, Valley, bowl, transform, years};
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

#[test]
fn points_as_csv_have_every_layer_and_the_rasters_own_bits() {
    let Some(folder) = mexico_result() else { return };
    folder.run("geocode out -o utm --crs EPSG:32614");
    for (result, has_xy) in [("out", false), ("utm", true)] {
        folder.run(&format!("export {result} --to points -o {result}.csv"));
        let table = read_table(&folder.at(&format!("{result}.csv")));
        let pixels = Vec::from_iter(
            table["row"].iter().zip(&table["col"]).map(|it| (*it.0 as usize, *it.1 as usize)),
        );
        let layer = |name: &str| folder.read::<f32>(&format!("{result}/{name}.tif"));
        assert_eq!(pixels.len(), layer("velocity").iter().filter(|it| it.is_finite()).count());
        for (column, name) in [
            ("velocity", "velocity"),
            ("pairs_used", "pairs_used"),
            ("closure", "closure"),
            ("D20180705", "timeseries/20180705"),
        ] {
            let values = layer(name);
            let expected = Vec::from_iter(pixels.iter().map(|&at| f64::from(values[at])));
            assert_close(
                &Vec::from_iter(table[column].iter().map(|&it| f64::from(it as f32))),
                &expected,
                0.0,
            );
        }
        let (t, (row, col)) = (folder.grid(&format!("{result}/velocity.tif")), pixels[77]);
        let centre = [t[0] + (col as f64 + 0.5) * t[1], t[3] + (row as f64 + 0.5) * t[5]];
        let lonlat = if has_xy { transform(32614, 4326)(centre) } else { centre };
        assert_close(&[table["longitude"][77], table["latitude"][77]], &lonlat, 1e-9);
        assert_eq!(table.get("x").map(|x| [x[77], table["y"][77]]), has_xy.then_some(centre));
    }
    folder.rejects_usage("export out --to points -o points.txt", &[".gpkg or .csv"]);
    folder.rejects_usage("export out --to points -o new.csv --heading -12", &["--to mintpy"]);
}

/// Returns what xarray finds in the cube `name`, or `None` if the test must skip.
fn cube(folder: &Folder, name: &str) -> Option<Value> {
    let mut xarray = python_with("xarray, netCDF4", "read_cube.py")?;
    Some(serde_json::from_str(&output_of(xarray.arg(folder.at(name)))).unwrap())
}

/// Returns GDAL's copy of a `variable` of the cube `name`. Opened on a test's thread, netCDF would print its probes.
fn in_gdal(folder: &Folder, name: &str, variable: &str) -> Dataset {
    let (from, to) = (format!("NETCDF:{name}:{variable}"), format!("{name}.tif"));
    output_of(Command::new("gdal_translate").args([&from, &to]).current_dir(folder.at("")));
    folder.open(&to)
}

fn values_of(variable: &Value) -> Vec<f64> {
    variable["values"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it.as_f64().unwrap_or(f64::NAN))
        .collect()
}

#[test]
fn xarray_and_gdal_open_the_cube_with_its_time_units_and_map() {
    let Some(folder) = mexico_result() else { return };
    folder.run("geocode out -o utm --crs EPSG:32614 --spacing 40");
    for (result, epsg) in [("out", 4326), ("utm", 32614)] {
        let (cols, rows) = folder.open(&format!("{result}/velocity.tif")).raster_size();
        let line = format!(
            "export {result} --to netcdf -o {result}.nc --crop 3,5,{},{}",
            rows - 3,
            cols - 5
        );
        folder.run_at_floor(&line);
        let layer = |name: &str| {
            Vec::from_iter(
                folder
                    .read::<f64>(&format!("{result}/{name}.tif"))
                    .slice(s![3.., 5..])
                    .iter()
                    .copied(),
            )
        };

        let opened = in_gdal(&folder, &format!("{result}.nc"), "displacement");
        let mut t = folder.grid(&format!("{result}/velocity.tif"));
        (t[0], t[3]) = (t[0] + 5.0 * t[1], t[3] + 3.0 * t[5]);
        assert_close(&opened.geo_transform().unwrap(), &t, 1e-9);
        assert_eq!(
            (opened.spatial_ref().unwrap().auth_code().unwrap(), opened.raster_count()),
            (epsg, 13)
        );
        let last = opened.rasterband(13).unwrap();
        assert_eq!(last.unit(), "m");
        assert_close(
            last.read_band_as::<f64>().unwrap().data(),
            &layer("timeseries/20180717"),
            0.0,
        );
    }
    let Some(cube) = cube(&folder, "out.nc") else { return };
    assert_eq!([&cube["days"][0], &cube["days"][12]], ["2018-01-06", "2018-07-17"]);
    assert_eq!(cube["displacement"]["dims"], json!(["time", "y", "x"]));
    let units = ["displacement", "velocity", "x"].map(|name| &cube[name]["attrs"]["units"]);
    assert_eq!(units, ["m", "m/yr", "degrees_east"]);
    assert_eq!(cube["connection"]["attrs"]["flag_meanings"], "tied not_tied bridged");
    for name in ["velocity", "velocity_std", "temporal_coherence", "pairs_used"] {
        let mut expected = folder.read::<f64>(&format!("out/{name}.tif")).slice_move(s![3.., 5..]);
        expected.mapv_inplace(|it| if it == 0.0 && name == "pairs_used" { f64::NAN } else { it });
        assert_close(&values_of(&cube[name]), &Vec::from_iter(expected), 0.0);
    }
    failed(
        folder.start_after("ulimit -f 100", "export utm --to netcdf -o full.nc"),
        1,
        &["cannot write full.nc"],
    );
    assert!(!folder.has("full.nc"));
}

#[test]
fn a_cube_in_radar_coordinates_has_each_pixels_place_and_geometry() {
    let folder =
        valley_result(CORNER, |date, seen| -0.05 * bowl(seen.place, [0.0; 2]) * years(date));
    assert_eq!(folder.warnings("export out --to netcdf -o cube.nc"), "[]");
    let Some(cube) = cube(&folder, "cube.nc") else { return };
    assert!(
        ["longitude", "latitude"]
            .iter()
            .all(|it| cube["coords"].as_array().unwrap().contains(&json!(it)))
    );
    for name in [
        "geometry/longitude",
        "geometry/latitude",
        "geometry/height",
        "geometry/los_east",
        "velocity_up",
        "amplitude_dispersion",
    ] {
        let expected = Vec::from_iter(folder.read::<f64>(&format!("out/{name}.tif")));
        assert_close(&values_of(&cube[name.trim_start_matches("geometry/")]), &expected, 1e-9);
    }
    let opened = in_gdal(&folder, "cube.nc", "velocity");
    let seen = opened.rasterband(1).unwrap().read_band_as::<f64>().unwrap();
    assert_close(seen.data(), &Vec::from_iter(folder.read::<f64>("out/velocity.tif")), 0.0);
}

/// Returns what MintPy's programs make of the export `name` at `pixel`, or `None` if the test must skip.
fn in_mintpy(
    folder: &Folder,
    name: &str,
    geometry: &str,
    (row, col): (usize, usize),
) -> Option<Value> {
    let mut mintpy = python_with("mintpy", "mintpy_scripts.py")?;
    mintpy.arg(folder.at(name)).args([
        format!("inputs/{geometry}.h5"),
        row.to_string(),
        col.to_string(),
    ]);
    Some(serde_json::from_str(&output_of(&mut mintpy)).unwrap())
}

#[test]
fn mintpy_views_its_own_files_and_finds_a_known_error_of_the_dem_in_them() {
    const PIXEL: (usize, usize) = (75, 101);
    let middle = Valley::ASCENDING.seen(75.5, 101.5);
    // The range from 707 km above a sphere.
    let range = |incidence: f64| {
        let (earth, orbit) = (6_371_000_f64, 7_078_000_f64);
        (orbit.powi(2) - (earth * incidence.sin()).powi(2)).sqrt() - earth * incidence.cos()
    };
    let folder = valley_result(CORNER, |date, seen| {
        let per_metre = BASELINES[date] / (range(seen.incidence) * seen.incidence.sin());
        bowl(seen.place, middle.place) * (20.0 * per_metre - 0.02 * years(date))
    });
    let warnings = folder.warnings("export out --to mintpy -o bare");
    assert!(
        warnings.contains("tides.py needs what out does not give: the time of day (--time-of-day)"),
        "{warnings}"
    );
    assert!(
        !warnings.contains("dem_error.py") && warnings.contains("usual altitude"),
        "{warnings}"
    );
    folder.run("export out --to mintpy -o export --time-of-day 16:50:30");
    let Some(found) = in_mintpy(&folder, "export", "geometryRadar", PIXEL) else { return };
    let value = |name: &str| found[name].as_f64().unwrap();
    let attribute =
        |name: &str| found["attributes"][name].as_str().unwrap().parse::<f64>().unwrap();
    assert!((value("dem_error") - 20.0).abs() < 1.0, "{found}");
    let angles = [value("incidenceAngle"), value("azimuthAngle"), attribute("HEADING")];
    assert_close(&angles, &[middle.incidence.to_degrees(), 102.0, -12.0], 1e-3);
    assert_close(&[value("slantRangeDistance")], &[range(middle.incidence)], 1e-3);
    assert_close(
        &[value("longitude"), value("latitude")],
        &Valley::ASCENDING.lonlat(middle.place),
        2e-6,
    );
    assert_eq!(attribute("CENTER_LINE_UTC"), 60_630.0);
    assert_eq!(value("velocity"), folder.read::<f64>("out/velocity.tif")[PIXEL]);
    let tides = Vec::from_iter(
        found["tides"].as_array().unwrap().iter().map(|it| it.as_f64().unwrap().abs()),
    );
    assert!(tides.iter().all(|&it| it < 0.3) && tides.iter().any(|&it| it > 0.03), "{tides:?}");
}

#[test]
fn mintpy_gets_a_map_with_its_gaps_and_what_the_user_adds() {
    let Some(folder) = mexico_result() else { return };
    let warnings = folder.warnings("export out --to mintpy -o lacking");
    let named = ["--slant-range", "--heading", "--incidence", "--baselines"]
        .map(|it| warnings.contains(it));
    assert_eq!(named, [true, false, false, false], "{warnings}");
    let line = "export out --to mintpy --slant-range 878319";
    assert!(!folder.warnings(&format!("{line} -o export")).contains("needs"));
    failed(
        folder.start_after("ulimit -f 100", &format!("{line} -o full")),
        1,
        &["cannot write full/timeseries.h5"],
    );
    let Some(found) = in_mintpy(&folder, "export", "geometryGeo", (30, 70)) else { return };
    let series = Vec::from_iter(
        folder
            .rasters_in("out/timeseries")
            .iter()
            .map(|it| folder.read::<f64>(&format!("out/timeseries/{it}"))),
    );
    assert_eq!(found["series"], json!(Vec::from_iter(series.iter().map(|date| date[(30, 70)]))));
    assert_eq!(found["missing"], series.iter().flatten().filter(|it| it.is_nan()).count());
    let attributes =
        ["REF_Y", "REF_X", "EPSG", "ORBIT_DIRECTION", "UNIT"].map(|it| &found["attributes"][it]);
    assert_eq!(found["attributes"]["CENTER_LINE_UTC"], "2421");
    assert_eq!(attributes, ["9", "8", "4326", "ASCENDING", "m"]);
    let geometry = ["incidenceAngle", "azimuthAngle", "slantRangeDistance"]
        .map(|it| found[it].as_f64().unwrap());
    assert_close(&geometry, &[39.7026, 102.2743, 878_319.0], 1e-5);
}

#[test]
fn bands_carry_their_unit_and_description_and_a_map_its_styles() {
    let Some(folder) = mexico_result() else { return };
    folder.run(&format!("invert {MEXICO}/geotiffs -o envi --format ENVI"));
    for (name, unit, words) in [
        ("out/velocity.tif", "m/yr", "line-of-sight velocity"),
        ("out/timeseries/20180717.tif", "m", "line-of-sight displacement"),
        ("out/temporal_coherence.tif", "", "from 0 to 1"),
        ("envi/velocity.img", "m/yr", "line-of-sight velocity"),
        ("envi/temporal_coherence.img", "", "from 0 to 1"),
    ] {
        let raster = folder.open(name);
        let band = raster.rasterband(1).unwrap();
        assert!(band.unit() == unit && band.description().unwrap().contains(words), "{name}");
    }
    for (name, label) in [
        ("out/velocity.qml", " mm/yr\""),
        ("out/timeseries/20180717.qml", " mm\""),
        ("envi/velocity.qml", " mm/yr\""),
    ] {
        let style = folder.text(name);
        assert!(style.contains(label) && style.contains("useContinuousLegend=\"0\""), "{name}");
    }
    // A description is no name for a column.
    folder.run("segment out/velocity.tif -o labels.tif --step 20");
    folder.run("features labels.tif out/velocity.tif envi/temporal_coherence.img -o features.csv");
    let header = folder.text("features.csv").lines().next().unwrap().to_owned();
    assert!(
        header.contains("_velocity")
            && header.contains("_temporal_coherence")
            && !header.contains("sight"),
        "{header}"
    );
}
