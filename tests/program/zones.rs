//! Polygons and points as zones, masks, classes and references, and the further statistics of `features`.

use crate::prelude::*;

/// A ring of corners (row, column) on the grid `north_up(10.0)`.
pub type Corners = Vec<(f64, f64)>;

pub fn square(top: f64, left: f64, edge: f64) -> Corners {
    vec![(top, left), (top, left + edge), (top + edge, left + edge), (top + edge, left)]
}

/// Writes GeoJSON with a polygon for each of `features`, or a point for one with one corner.
pub fn put_features(folder: &Folder, name: &str, features: &[(Value, Corners)]) {
    let feature = |(properties, corners): &(Value, Corners)| {
        let ring = corners.iter().chain(&corners[..1]).map(|&(row, col)| north_up_from(row, col));
        let ring = Vec::from_iter(ring.map(|grid| [grid[0], grid[3]]));
        let geometry = match corners.len() {
            1 => json!({"type": "Point", "coordinates": ring[0]}),
            _ => json!({"type": "Polygon", "coordinates": [ring]}),
        };
        json!({"type": "Feature", "properties": properties, "geometry": geometry})
    };
    let crs = json!({"type": "name", "properties": {"name": format!("EPSG:{UTM}")}});
    let features = Vec::from_iter(features.iter().map(feature));
    folder.put(
        name,
        json!({"type": "FeatureCollection", "crs": crs, "features": features}).to_string(),
    );
}

/// Reads one column of a CSV file as text.
pub fn texts(folder: &Folder, name: &str, column: &str) -> Vec<String> {
    let mut reader = csv::Reader::from_path(folder.at(name)).unwrap();
    let at = reader.headers().unwrap().iter().position(|title| title == column);
    let at = at.unwrap_or_else(|| panic!("{name} has no {column}: {:?}", reader.headers()));
    reader.records().map(|row| row.unwrap()[at].to_owned()).collect()
}

fn numbers(folder: &Folder, name: &str, column: &str) -> Vec<f64> {
    texts(folder, name, column).iter().map(|it| it.parse().unwrap_or(f64::NAN)).collect()
}

/// Runs one of GDAL's programs in the folder.
fn gdal_tool(folder: &Folder, line: &str) -> Option<String> {
    let (program, arguments) = line.split_once(' ').unwrap();
    let program =
        which::which(program).inspect_err(|_| skip("GDAL's programs are not on the PATH")).ok()?;
    Some(output_of(Command::new(program).args(arguments.split(' ')).current_dir(folder.at(""))))
}

#[test]
fn zones_hold_the_pixels_that_gdal_burns_in_any_format_and_crs() {
    let (folder, pixels) = (Folder::new(), scene(1));
    folder.write_utm("scene.tif", &pixels, north_up(10.0));
    folder.write_utm("burnt.tif", &Array2::<u8>::zeros((150, 210)), north_up(10.0));
    let zones = [
        (json!({"n": 1}), vec![(3.2, 4.1), (90.7, 30.3), (20.4, 120.9), (30.1, 40.2)]),
        (json!({"n": 2}), vec![(100.3, -20.0), (170.0, 60.6), (95.2, 80.7)]),
        (json!({"n": 3}), square(60.25, 150.25, 40.5)),
    ];
    put_features(&folder, "zones.geojson", &zones);
    let Some(_) = gdal_tool(&folder, "gdal_rasterize -a n zones.geojson burnt.tif") else { return };
    folder.run("features burnt.tif scene.tif -o expected.csv");
    let expected = read_table(&folder.at("expected.csv"));
    for (name, crs) in [("zones.gpkg", UTM), ("zones.shp", 3857), ("zones.fgb", 4326)] {
        gdal_tool(&folder, &format!("ogr2ogr -t_srs EPSG:{crs} {name} zones.geojson"));
        folder
            .run(&format!("features {name} scene.tif -o ours.csv --id-column n --overwrite -w 3"));
        let ours = read_table(&folder.at("ours.csv"));
        for column in ["label", "pixels", "mean_scene", "centroid_x", "perimeter"] {
            assert_close(&ours[column], &expected[column], 1e-12);
        }
    }
    let labels = folder.labels("scene.tif --mask zones.shp");
    assert!(labels.mapv(|it| it > 0) == folder.read::<u8>("burnt.tif").mapv(|it| it > 0));
    assert_eq!(folder.json("score burnt.tif zones.gpkg")["f_measure"], 1.0);
    folder.refuses(
        "features zones.gpkg scene.tif -o x.csv --id-column m",
        &["no column `m`", "it has n"],
    );
}

#[test]
fn zones_may_overlap_or_hold_no_pixel_and_their_names_stay_text() {
    let folder = Folder::new();
    folder.write_utm(
        "cols.tif",
        &Array2::from_shape_fn((40, 40), |at| at.1 as f32 + 1.0),
        north_up(10.0),
    );
    let named = |name: &str, corners| (json!({ "farm": name }), corners);
    let zones = [
        named("=1+1", square(0.0, 0.0, 10.0)),
        named("b, c", square(5.0, 5.0, 10.0)),
        named("tiny", square(20.6, 20.6, 0.2)),
        named("b, c", square(30.0, 5.0, 10.0)),
    ];
    put_features(&folder, "farms.geojson", &zones);
    let line = "features farms.geojson cols.tif --id-column farm";
    assert!(folder.warnings(&format!("{line} -o f.csv")).contains("tiny"));
    assert_eq!(texts(&folder, "f.csv", "farm"), ["'=1+1", "b, c", "tiny"]);
    assert_eq!(texts(&folder, "f.csv", "pixels"), ["100", "200", "0"]);
    assert_eq!(texts(&folder, "f.csv", "mean_cols"), ["5.5", "10.5", ""]);
    folder.refuses(&format!("{line} -o x.csv --adjacency a.csv"), &["overlap", "b, c"]);
}

#[test]
fn percentiles_counts_and_texture_are_those_of_the_pixels_on_any_split() {
    let folder = Folder::new();
    folder.run("simulate scene -o scene.tif --size 300x1300 --bands 1");
    let labels = folder.labels("scene.tif --step 60");
    let values = folder
        .read::<f32>("scene.tif")
        .mapv(|it| if it % 7.0 == 0.0 { f32::NAN } else { it / 4.0 });
    folder.write_with("v.tif", &values, "TILED=YES BLOCKXSIZE=64 BLOCKYSIZE=64");
    let mut regions = BTreeMap::<u32, [Vec<f64>; 2]>::new();
    for ((row, col), &value) in values.indexed_iter().filter(|(_, value)| value.is_finite()) {
        let [own, steps] = regions.entry(labels[[row, col]]).or_default();
        own.push(value.into());
        let next = [(row + 1, col), (row, col + 1)].into_iter();
        let next = next
            .filter(|&at| labels.get(at) == Some(&labels[[row, col]]) && values[at].is_finite());
        steps.extend(next.map(|at| f64::from(values[at] - value).abs()));
    }
    regions.values_mut().for_each(|[own, _]| own.sort_by(f64::total_cmp));
    let percentile = |sorted: &[f64], share: f64| {
        let rank = share * (sorted.len() - 1) as f64;
        sorted[rank as usize] * (1.0 - rank.fract()) + sorted[rank.ceil() as usize] * rank.fract()
    };
    for split in ["-w 1", "-n 2 -w 2"] {
        folder.run(&format!("features labels.tif v.tif -o f.csv --stats median,p2.5,count,texture --overwrite {split}"));
        let table = read_table(&folder.at("f.csv"));
        for (row, [own, steps]) in regions.values().enumerate() {
            let texture = steps.iter().sum::<f64>() / steps.len() as f64;
            let found = ["median_v", "p2_5_v", "count_v", "texture_v"].map(|it| table[it][row]);
            assert_close(
                &found,
                &[percentile(own, 0.5), percentile(own, 0.025), own.len() as f64, texture],
                1e-12,
            );
        }
    }
    let refused = folder.start("features labels.tif v.tif -o x.csv --stats p101");
    assert!(
        String::from_utf8_lossy(&refused.wait_with_output().unwrap().stderr).contains("p0 to p100")
    );
}

#[test]
fn orientation_is_an_azimuth_and_rectangularity_does_not_turn() {
    let folder = Folder::new();
    let labels = Array2::from_shape_fn((400, 400), |(row, col)| {
        let (north, east) = (100.0 - row as f64, col as f64 - 100.0);
        let (sine, cosine) = 30f64.to_radians().sin_cos();
        match () {
            () if (north * cosine + east * sine).abs() < 90.0
                && (east * cosine - north * sine).abs() < 40.0 =>
            {
                1u8
            }
            () if (east - 200.0).hypot(north) < 80.0 => 2,
            () => 3 * u8::from(row >= 380),
        }
    });
    folder.write_utm("map.tif", &labels, north_up(10.0));
    folder.write("plain.tif", &labels);
    for name in ["map", "plain"] {
        folder.run(&format!("features {name}.tif -o {name}.csv"));
        let table = read_table(&folder.at(&format!("{name}.csv")));
        assert_close(&[table["orientation"][0], table["orientation"][2]], &[30.0, 90.0], 0.01);
        assert_close(&table["rectangularity"], &[1.0, std::f64::consts::FRAC_PI_4, 1.0], 0.03);
    }
}

#[test]
fn classes_have_a_majority_and_no_mean() {
    let folder = Folder::new();
    folder.write_utm(
        "labels.tif",
        &Array2::from_shape_fn((10, 30), |at| 1 + at.1 as u8 / 10),
        north_up(10.0),
    );
    let cover = Array2::from_shape_fn(
        (10, 30),
        |(row, col)| if row < 3 { 80u8 } else { col as u8 / 20 * 40 },
    );
    folder.write_utm("cover.tif", &cover, north_up(10.0));
    folder.write_utm("T33UUP_SCL.tif", &cover.mapv(|it| it / 20 + 4), north_up(10.0));
    let class = |name: &str, corners| (json!({"class": name, "note": 1}), corners);
    let points = [
        class("wood", vec![(1.5, 1.5)]),
        class("water", vec![(2.5, 1.5)]),
        class("wood", vec![(3.5, 8.5)]),
    ];
    put_features(
        &folder,
        "visits.geojson",
        &[&points[..], &[class("water", square(0.0, 20.0, 4.0))]].concat(),
    );
    folder.run(
        "features labels.tif T33UUP_SCL.tif -o f.csv --classes cover.tif --classes visits.geojson",
    );
    assert_eq!(texts(&folder, "f.csv", "majority_cover"), ["0", "0", "40"]);
    assert_eq!(numbers(&folder, "f.csv", "purity_cover"), [0.7; 3]);
    assert_eq!(texts(&folder, "f.csv", "majority_visits"), ["wood", "", "water"]);
    assert_eq!(texts(&folder, "f.csv", "count_visits"), ["3", "0", "16"]);
    assert_eq!(texts(&folder, "f.csv", "majority_SCL"), ["4", "4", "6"]);
    assert!(!folder.text("f.csv").contains("mean_"));
    for name in ["f.gpkg", "f.fgb"] {
        folder.run(&format!("features labels.tif -o {name} --classes visits.geojson"));
        folder.run(&format!(
            "paint labels.tif {name} --column majority_visits -o map.tif --overwrite"
        ));
        assert_eq!(folder.read::<u8>("map.tif").slice(s![0, ..;10]), array![2, 0, 1]);
    }
    folder.run("features labels.tif map.tif -o again.csv");
    assert_eq!(texts(&folder, "again.csv", "majority_map"), ["wood", "", "water"]);
}

#[test]
fn each_date_has_its_index_and_keeps_its_columns_when_another_comes() {
    let folder = Folder::new();
    folder.write("labels.tif", &array![[1u8, 1]]);
    for (date, infrared) in [("20230601", 0.3f32), ("20230711", 0.7)] {
        folder.write(&format!("{date}_B04.tif"), &array![[0.1f32, 0.1]]);
        folder.write(&format!("{date}_B08.tif"), &array![[infrared, infrared]]);
    }
    let line = "features labels.tif --index ndvi=B08,B04 20230601_B04.tif 20230601_B08.tif";
    folder.run(&format!("{line} -o one.csv"));
    folder.run(&format!("{line} 20230711_B08.tif 20230711_B04.tif -o two.csv"));
    let [one, two] = ["one.csv", "two.csv"].map(|name| read_table(&folder.at(name)));
    assert!(one.iter().all(|(column, values)| two[column] == *values));
    assert_close(&[two["mean_ndvi_20230601"][0], two["mean_ndvi_20230711"][0]], &[0.5, 0.75], 1e-6);
    folder.refuses(&format!("{line} 20230711_B08.tif -o x.csv"), &["B04", "20230711"]);
}

#[test]
fn boundaries_and_leaks_are_scored() {
    let folder = Folder::new();
    let cut = |at: usize| Array2::from_shape_fn((300, 1100), |(_, col)| 1 + u8::from(col >= at));
    folder.write("reference.tif", &cut(1023));
    for (at, recall) in [(1025, 1.0), (1026, 0.0)] {
        folder.write("labels.tif", &cut(at));
        let (score, leaked) =
            (folder.json("score labels.tif reference.tif -w 2"), (at - 1023) as f64 / 1100.0);
        let found = ["boundary_recall", "undersegmentation_error", "achievable_accuracy"];
        assert_close(
            &found.map(|key| score[key].as_f64().unwrap()),
            &[recall, 2.0 * leaked, 1.0 - leaked],
            1e-12,
        );
    }
}

#[test]
fn simplified_polygons_are_a_coverage_with_a_fifth_of_the_vertices() {
    let Some(folder) = Folder::with_real_data() else { return };
    let facts = |name: &str| {
        let mut check = python_with("shapely", "check_coverage.py")?;
        serde_json::from_str::<Value>(&output_of(check.arg(folder.at(name)))).ok()
    };
    let scene = crate::ordinary_scenes::NAIP;
    let pixel = folder.grid(scene)[1];
    folder.labels(&format!("{scene} --polygons exact.gpkg"));
    let Some(exact) = facts("exact.gpkg") else { return };
    for (pixels, split) in [(0.0, "-w 1"), (2.0, "-w 1"), (2.0, "-n 2 -w 2"), (50.0, "-w 2")] {
        folder.run(&format!(
            "features labels.tif -o s.gpkg --simplify {} --overwrite {split}",
            pixels * pixel
        ));
        let simple = facts("s.gpkg").unwrap();
        assert!(simple["valid"] == true && simple["holes"] == 0, "{pixels}: {simple}");
        assert!(simple["overlap"].as_f64().unwrap().abs() < 1e-3, "{pixels}: {simple}");
        let [before, after] = [&exact, &simple].map(|it| it["vertices"].as_u64().unwrap());
        assert!(pixels == 0.0 || 5 * after <= before, "{pixels}: {after} of {before}");
    }
}
