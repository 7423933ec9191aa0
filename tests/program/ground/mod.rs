//! Motion on the map: geometry, geocoding, vertical motion, corrections and places in degrees.

mod bursts;
pub mod valley;

use gdal::vector::LayerAccess;

use crate::prelude::*;
use valley::{BASELINES, DATES, Seen, Valley, bowl, near, transform, years};

const SMALL: &str = "--window 7x7 --min-shp 9 --test none";
const CENTRE: [f64; 2] = [130.0, -90.0];
const STEADY: [f64; 2] = [-700.0, 650.0];

fn sinking(date: usize, seen: &Seen) -> f64 {
    -0.08 * bowl(seen.place, CENTRE) * seen.look[1] * years(date)
}

/// Checks the bowl's middle and its rate against the truth.
#[track_caller]
fn assert_bowl(pixels: &[([f64; 2], f64)]) {
    let weights = || pixels.iter().map(|(place, value)| (place, (-value - 0.02).max(0.0)));
    let middle = [0, 1].map(|axis| {
        weights().map(|it| it.0[axis] * it.1).sum::<f64>() / weights().map(|it| it.1).sum::<f64>()
    });
    let off = (middle[0] - CENTRE[0]).hypot(middle[1] - CENTRE[1]);
    let rate = near(pixels, CENTRE, 25.0);
    // A pixel is 10 m by 14 m.
    assert!(off < 2.0 && (rate / -0.08 - 1.0).abs() < 0.02, "{off} m off, at {rate}");
}

#[test]
fn a_bowl_over_hills_lands_in_its_place_with_its_vertical_rate_also_across_the_antimeridian() {
    let far =
        Valley { epsg: 32660, origin: transform(4326, 32660)([180.0, 52.0]), heading: -168.0 };
    for valley in [Valley::ASCENDING, far] {
        let folder = Folder::new();
        valley.save(&folder, "isce", sinking);
        let reference = format!("--reference-lonlat {} --reference-radius 80", valley.at(STEADY));
        folder.run(&format!("displacement isce -o out --vertical {SMALL} {reference}"));
        assert_bowl(&valley.read(&folder, "out/geo/velocity_up.tif"));
        folder.run("geocode out -o degrees --crs EPSG:4326 --spacing 7");
        assert_bowl(&valley.read(&folder, "degrees/velocity_up.tif"));
        assert!(folder.open("degrees/velocity.tif").raster_size().0 < 500);

        folder.run("export out --to points -o points.gpkg");
        let points = Dataset::open(folder.at("points.gpkg")).unwrap();
        for point in points.layer(0).unwrap().features().step_by(997) {
            let field = |name: &str| {
                point.field_as_double(point.field_index(name).unwrap()).unwrap().unwrap()
            };
            let (x, y, _) = point.geometry().unwrap().get_point(0);
            let [lon, lat] =
                valley.lonlat(valley.seen(field("row") + 0.5, field("col") + 0.5).place);
            assert!((x, y) == (field("longitude"), field("latitude")), "{x} {y}");
            assert!((x - lon).abs() + (y - lat).abs() < 5e-5, "{x} {y}");
        }
    }
}

#[test]
fn a_map_is_ready_for_a_gis_smears_nothing_and_is_the_same_however_it_is_made() {
    let folder = Folder::new();
    let valley = Valley::ASCENDING;
    valley.save(&folder, "isce", sinking);
    let line = format!("displacement isce {SMALL} --stride 1x2 --spacing 6");
    folder.run(&format!("{line} -o out -w 1"));
    folder.run(&format!("{line} -o split -n 2 -w 2"));
    folder.run_at_floor("geocode out -o again --spacing 6");
    folder.assert_same_bits("out/geo", "split/geo");
    folder.assert_same_bits("out/geo", "again");
    assert_eq!(folder.json(&format!("{line} -o out"))["action"], "up_to_date");
    assert_eq!(
        folder.tag("out/geo/velocity.tif", "REFERENCE_PIXEL"),
        folder.tag("again/velocity.tif", "REFERENCE_PIXEL")
    );

    let (map, style) = (folder.open("out/geo/velocity.tif"), folder.text("out/geo/velocity.qml"));
    let band = map.rasterband(1).unwrap();
    assert!(band.overview_count().unwrap() > 0);
    assert!(band.metadata_item("STATISTICS_MINIMUM", "").is_some());
    assert_eq!(map.metadata_item("LAYOUT", "IMAGE_STRUCTURE").unwrap(), "COG");
    folder.run("geocode out -o deflated --spacing 6 --co COMPRESS=DEFLATE");
    folder.assert_same_bits("again", "deflated");
    for name in ["out/geo/velocity.tif", "out/geo/connection.tif", "deflated/velocity.tif"] {
        assert_cloud_optimised(&folder.at(name));
    }
    let style = roxmltree::Document::parse(style.split_once('\n').unwrap().1).unwrap();
    let stops = Vec::from_iter(
        style.descendants().filter_map(|it| it.attribute("value")?.parse::<f64>().ok()),
    );
    assert!(stops[0] < -0.03 && stops[0] == -stops[10] && stops[5] == 0.0, "{stops:?}");
    assert!(folder.text("out/report.html").contains("UTM zone 33N"));

    let [velocity, classes, connection] =
        ["velocity", "geometry/layover_shadow_mask", "connection"]
            .map(|it| folder.read::<f64>(&format!("out/geo/{it}.tif")));
    assert!(classes.iter().all(|it| [0.0, 2.0, 255.0].contains(it)));
    assert!(classes.iter().filter(|it| **it == 2.0).count() > 500);
    assert!(velocity.mapv(f64::is_finite) == classes.mapv(|class| class == 0.0));
    assert!(velocity.mapv(f64::is_finite) == connection.mapv(|class| class == 1.0));
    let covered = classes.iter().filter(|it| **it < 255.0).count() as f64 * 36.0;
    assert!((covered / (150.0 * 14.0 * 202.0 * 10.0) - 1.0).abs() < 0.02, "{covered}");

    folder.put("out/geo/velocity.qml", "a user's");
    assert_eq!(folder.json(&format!("{line} -o out"))["action"], "up_to_date");
    folder.refuses(&format!("{line} -o out --vertical"), &["was made without --vertical"]);
    let linked = || {
        let manifest = folder.at("out/.swathflow/stages/0/link/manifest.json");
        manifest.metadata().unwrap().modified().unwrap()
    };
    let before = linked();
    folder.run(&format!("{line} -o out --vertical --overwrite"));
    assert!(linked() == before && folder.text("out/geo/velocity.qml.old1") == "a user's");
    folder.run(&format!("displacement isce {SMALL} -o out --no-geometry --overwrite"));
    assert_eq!(folder.paths_in("out/geo/"), ["out/geo/velocity.qml.old1"]);
    folder.refuses("geocode out -o none", &["on no map", "--geometry"]);
}

#[test]
fn a_box_and_looks_keep_their_place_through_the_single_commands() {
    let folder = Folder::new();
    let valley = Valley::ASCENDING;
    valley.save(&folder, "isce", sinking);
    let bbox = format!("--bbox {},{}", valley.at([-600.0, -600.0]), valley.at([700.0, 500.0]));
    let linked =
        folder.json(&format!("link isce -o linked --window 70m --test none --min-shp 9 {bbox}"));
    assert!((95..110).contains(&linked["rows"].as_u64().unwrap()), "{linked}");
    assert!((140..170).contains(&linked["cols"].as_u64().unwrap()), "{linked}");
    assert_eq!(folder.read::<u16>("linked/shp_count.tif").iter().max(), Some(&(5 * 7)));
    folder.run("interfere linked -o pairs --looks 1x2");
    folder.run("unwrap pairs -o unwrapped");
    let reference = valley.at([-560.0, 450.0]);
    folder.run(&format!("invert unwrapped -o out --geometry isce --vertical --reference-lonlat {reference} --reference-radius 50m"));
    assert_bowl(&valley.read(&folder, "out/geo/velocity_up.tif"));
    folder.run("geocode pairs -o mapped --geometry isce/merged/geom_reference");
    let name = format!("{}_{}.int.tif", DATES[0], DATES[1]);
    folder.create_dir("own");
    fs::copy(folder.at(&format!("pairs/{name}")), folder.at("own/A.TIFF")).unwrap();
    folder.run("geocode own -o too --geometry isce/merged/geom_reference");
    let mapped = folder.read_complex(&format!("mapped/{name}"));
    assert_eq!(folder.read_complex("too/A.tif"), mapped);
    let own = folder.read_complex(&format!("pairs/{name}"));
    assert!(
        mapped.iter().step_by(31).all(|it| it.norm() == 0.0 || own.iter().any(|own| own == it))
    );
}

#[test]
fn a_box_on_a_map_is_the_crop_that_holds_it_for_every_command() {
    let folder = Folder::new();
    for (at, date) in DATES[..3].iter().enumerate() {
        let samples = Array2::from_shape_fn((60, 70), |pixel| valley::echo(at, pixel, 0, 0.0));
        place(
            folder.write_complex(&format!("stack/{date}.tif"), &samples, ""),
            north_up(10.0),
            UTM,
        );
    }
    let corner = |x: f64, y: f64| {
        transform(32633, 4326)([500_000.0 + x, 5_000_000.0 - y]).map(|it| it.to_string()).join(",")
    };
    let bbox = format!("--bbox {},{}", corner(101.0, 499.0), corner(599.0, 52.0));
    for (whole, line) in [
        ("phase.tif", "phase stack/20200101.tif -o @.tif"),
        ("labels.tif", "segment phase.tif --step 10 -o @.tif"),
        ("", "features labels.tif phase.tif -o @.csv"),
        ("", "shp stack -o @"),
        ("", "filter stack -o @"),
        ("", "link stack -o @"),
        ("pairs", "interfere stack -o @"),
        ("unwrapped", "unwrap pairs -o @"),
        ("series", "invert unwrapped -o @"),
        ("", "displacement stack -o @"),
        ("", "geocode series -o @"),
        ("", "export series --to points -o @.gpkg"),
    ] {
        let name = line.split(' ').next().unwrap();
        let [boxed, cropped] =
            [("box", &bbox[..]), ("crop", "--crop 5,10,45,50")].map(|(kind, part)| {
                let summary = folder
                    .json(&format!("{} {part}", line.replace('@', &format!("{name}-{kind}"))));
                let bits = line.ends_with('@').then(|| folder.bits(&format!("{name}-{kind}")));
                (summary["rows"].clone(), summary["cols"].clone(), bits)
            });
        assert!(boxed == cropped && boxed.0 == 45, "{line}");
        folder.refuses(
            &format!("{} --bbox -3,40,-2,41", line.replace('@', "none")),
            &["--bbox -3,40,-2,41 has no pixel", "spans about 15.0001,45.1481"],
        );
        (!whole.is_empty()).then(|| folder.run(&line.replace('@', whole.trim_end_matches(".tif"))));
    }
    assert_eq!(folder.json(&format!("score labels.tif labels.tif {bbox}"))["pixels"], 45 * 50);
}

#[test]
fn wrong_geometry_a_box_outside_and_a_reference_on_water_are_refused_before_any_work() {
    let folder = Folder::new();
    let valley = Valley::ASCENDING;
    valley.save(&folder, "isce", |date, seen| {
        if seen.place[0] > 500.0 { f64::NAN } else { sinking(date, seen) }
    });
    let layover = valley.seen(126.0, 32.0).place;
    for (options, words) in [
        ("--bbox 10,40,11,41".to_owned(), ["--bbox 10,40,11,41 has no pixel", "spans about 14.7"]),
        (
            format!("--reference-lonlat {}", valley.at([750.0, 0.0])),
            ["the reference at 14.7", "water"],
        ),
        (
            format!("--reference-lonlat {} --reference-radius 60", valley.at([750.0, 300.0])),
            ["no coherence", "water"],
        ),
        (format!("--reference-lonlat {}", valley.at(layover)), ["the reference at", "layover"]),
        (
            format!("--reference-lonlat {}", valley.at([1400.0, 0.0])),
            ["the reference at", "outside the scene"],
        ),
        ("--no-geometry --vertical".to_owned(), ["--vertical needs", "--incidence"]),
        (
            "--no-geometry --reference-lonlat 14,45".to_owned(),
            ["--reference-lonlat needs", "--geometry"],
        ),
        ("--no-geometry --window 200m".to_owned(), ["--window in metres needs", "--geometry"]),
        ("--spacing 0.0001".to_owned(), ["--spacing", "metres"]),
        ("--geometry isce/baselines".to_owned(), ["isce/baselines", "no geometry"]),
    ] {
        folder.refuses(&format!("displacement isce -o out {options}"), &words);
    }
    folder.rejects_usage("displacement isce -o out --crs /etc/hostname", &["--crs", "EPSG:CODE"]);
    folder.rejects_usage("link isce -o out --window 2000m", &["2000m", "pixels"]);
    for name in ["lat", "lon"] {
        folder.write(&format!("half/{name}.rdr.full"), &Array2::<f64>::ones((75, 203)));
    }
    folder.write_utm("mapped/height.tif", &Array2::<f32>::ones((9, 9)), north_up(10.0));
    folder.refuses("displacement isce -o out --geometry half", &["lon.rdr.full has 75x203"]);
    folder
        .refuses("displacement isce -o out --geometry mapped", &["mapped/height.tif is on a map"]);
    valley.save_geometry(&folder, "isce", (70, 50));
    folder.refuses(
        "displacement isce -o out",
        &["geom_reference/lon.rdr has 70x50 pixels", "150x203", "--no-geometry"],
    );
}

#[test]
fn east_and_up_come_back_from_two_tracks_with_their_signs() {
    let folder = Folder::new();
    let valley = Valley::ASCENDING;
    let drifting = [-300.0, -350.0];
    for (name, heading) in [("ascending", -12.0), ("descending", -168.0)] {
        let motion = |date, seen: &Seen| {
            sinking(date, seen) + 0.05 * bowl(seen.place, drifting) * seen.look[0] * years(date)
        };
        Valley { heading, ..valley }.save(&folder, &format!("isce/{name}"), motion);
        folder.run(&format!("displacement isce/{name} -o {name} {SMALL}"));
    }
    let reference = format!("--reference-lonlat {}", valley.at([-600.0, 650.0]));
    folder.run(&format!("decompose ascending descending -o out {reference}"));
    folder.run(&format!("decompose descending/geo ascending -o rough {reference} --incidence 37,37 --heading -168,-12"));
    for (result, tolerance) in [("out", 0.002), ("rough", 0.006)] {
        let [east, up] =
            ["east", "up"].map(|way| valley.read(&folder, &format!("{result}/velocity_{way}.tif")));
        for place in [CENTRE, drifting, [500.0, 500.0]] {
            let errors = [
                near(&east, place, 30.0) - 0.05 * bowl(place, drifting),
                near(&up, place, 30.0) + 0.08 * bowl(place, CENTRE),
            ];
            assert!(
                errors.iter().all(|it| it.abs() < tolerance),
                "{result} at {place:?}: {errors:?}"
            );
        }
    }
    folder.run("decompose ascending descending -o unasked");
    folder.refuses("decompose ascending ascending -o none", &["same side"]);
    folder.refuses(
        "decompose ascending descending -o none --reference-lonlat 3,4",
        &["3,4", "--reference-lonlat"],
    );
}

#[test]
fn a_known_delay_is_corrected_in_any_form_and_a_missing_date_is_an_error() {
    let folder = Folder::new();
    let valley = Valley::ASCENDING;
    let zenith = |date: usize, [x, y]: [f64; 2]| {
        2.3 + 0.01 * (date % 3) as f64 + 0.0012 * date as f64 * ((x / 700.0).sin() + y / 1500.0)
    };
    valley.save(&folder, "isce", |date, seen| -zenith(date, seen.place) / seen.look[1]);
    let [west, north] = valley.lonlat([-1600.0, 1600.0]);
    let step = 0.000_833_33;
    let to_utm = transform(4326, valley.epsg);
    for (at, date) in DATES.iter().enumerate() {
        let delays = Array2::from_shape_fn((36, 52), |(row, col)| {
            let [x, y] =
                to_utm([west + (col as f64 + 0.5) * step, north - (row as f64 + 0.5) * step]);
            zenith(at, [x - valley.origin[0], y - valley.origin[1]]) as f32
        });
        folder.put(
            &format!("gacos/{date}.ztd"),
            bytemuck::cast_slice::<_, u8>(delays.as_slice().unwrap()),
        );
        let rsc = format!(
            "WIDTH 52\nFILE_LENGTH 36\nX_FIRST {west}\nY_FIRST {north}\nX_STEP {step}\nY_STEP -{step}\n"
        );
        folder.put(&format!("gacos/{date}.ztd.rsc"), rsc);
        let grid = [west, step, 0.0, north, 0.0, -step];
        place(folder.write(&format!("model/era5_{date}.tif"), &-delays), grid, 4326);
        let slant = Array2::from_shape_fn(valley::SIZE, |(row, col)| {
            let seen = valley.seen(row as f64 + 0.5, col as f64 + 0.5);
            zenith(at, seen.place) / seen.look[1]
        });
        folder.write(&format!("slant/{date}.tif"), &slant);
    }
    let error = |options: &str| {
        folder.run(&format!("displacement isce -o out --overwrite {SMALL} --reference-pixel 70,100 --reference-radius 200 {options}"));
        rms(&folder.read::<f32>("out/velocity.tif")).0
    };
    let before = error("");
    for options in [
        "gacos",
        "model --correction-kind zenith --correction-sign motion",
        "slant --correction-kind slant --correction-sign delay",
    ] {
        let after = error(&format!("--correction {options}"));
        assert!(before > 0.01 && after < before / 10.0, "{options}: {after} of {before}");
    }
    folder.refuses(
        "displacement isce -o none --correction model",
        &["--correction-kind", "--correction-sign"],
    );
    let rsc = folder.text("gacos/20200218.ztd.rsc");
    folder
        .put("gacos/20200218.ztd.rsc", rsc.replace(&west.to_string(), &(west + 0.02).to_string()));
    folder.refuses(
        "displacement isce -o none --correction gacos",
        &["gacos/20200218.ztd lacks", "% of the scene"],
    );
    folder.remove("gacos/20200218.ztd");
    folder.refuses("displacement isce -o none --correction gacos", &["no correction for 20200218"]);
}

#[test]
fn an_error_of_the_dem_takes_its_baselines_and_each_pixel_s_angle_from_the_project() {
    let folder = Folder::new();
    let valley = Valley::ASCENDING;
    let towers = [[-600.0, -500.0], [600.0, 500.0]];
    valley.save(&folder, "isce", |date, seen| {
        // The law of cosines, for an orbit 707 km above a sphere.
        let range = (7_078e3_f64.powi(2) - (6_371e3 * seen.incidence.sin()).powi(2)).sqrt()
            - 6_371e3 * seen.incidence.cos();
        BASELINES[date] * 20.0 * (bowl(seen.place, towers[0]) + bowl(seen.place, towers[1]))
            / (range * seen.incidence.sin())
    });
    folder.run(&format!(
        "displacement isce -o out {SMALL} --dem-error --reference-lonlat {} --reference-radius 80",
        valley.at(STEADY)
    ));
    let errors = valley.read(&folder, "out/geo/dem_error.tif");
    let heights = towers.map(|place| near(&errors, place, 40.0));
    assert!(heights.iter().all(|height| (height - 19.8).abs() < 0.6), "{heights:?}");
}

/// Runs GDAL's validator.
fn assert_cloud_optimised(path: &Path) {
    const VALIDATOR: &str = "osgeo_utils.samples.validate_cloud_optimized_geotiff";
    let Some(mut python) = gdal_python() else { return };
    assert!(output_of(python.args(["-m", VALIDATOR]).arg(path)).contains("is a valid cloud"));
}
