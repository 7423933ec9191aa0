//! `gnss`.

use jiff::ToSpan;

use super::{count_colour, number, rows_of, valley_result};
use crate::ground::valley::{SIZE, Seen, Valley, bowl, speckle, years};
use crate::prelude::*;

const VALLEY: Valley = Valley::ASCENDING;
const CENTRE: [f64; 2] = [130.0, -90.0];
/// The rows and columns of the stations. The last one's mast sinks by itself.
const PIXELS: [(usize, usize); 6] =
    [(20, 30), (68, 112), (85, 125), (130, 170), (25, 180), (110, 80)];

/// Returns the true velocity to the east, the north and up: a bowl on a moving plate.
fn velocity_at(place: [f64; 2]) -> [f64; 3] {
    [0.02, 0.03, -0.06 * bowl(place, CENTRE)]
}

/// Projects that on the line of sight, whose level part points to the left of the heading.
fn toward_sensor(seen: &Seen) -> f64 {
    let [east, north, up] = velocity_at(seen.place);
    let to_north = seen.incidence.sin() * VALLEY.heading.to_radians().sin();
    east * seen.look[0] + north * to_north + up * seen.look[1]
}

fn seen_at((row, col): (usize, usize)) -> Seen {
    VALLEY.seen(row as f64 + 0.5, col as f64 + 0.5)
}

/// Lists a station's daily positions from December 2019, with about a millimetre of noise.
fn positions(station: usize, days: i32) -> impl Iterator<Item = (jiff::civil::Date, [f64; 3])> {
    let mut velocity = velocity_at(seen_at(PIXELS[station]).place);
    velocity[2] -= if station == 5 { 0.04 } else { 0.0 };
    (0..days).map(move |day| {
        let noise = |axis: usize| 1e-3 * f64::from(speckle([station, axis, day as usize]).re);
        let position = [0, 1, 2].map(|axis| velocity[axis] * f64::from(day) / 365.25 + noise(axis));
        (jiff::civil::date(2019, 12, 1) + day.days(), position)
    })
}

fn write_tenv3(folder: &Folder, name: &str, [lon, lat]: [f64; 2], station: usize, days: i32) {
    let lines = positions(station, days).zip(58_818..).map(|((date, [east, north, up]), mjd)| {
        let day = date.strftime("%y%b%d").to_string().to_uppercase();
        format!(
            "{name} {day} 2020.0 {mjd} 2082 0 14.7 -3815 {:.6} 4984944 {:.6} 210 {:.6} 0.0 0.001 0.001 0.003 0.0 0.0 0.0 {lat:.10} {:.10} 210.3\n",
            east - 0.6, north + 0.2, up + 0.3, lon - 360.0
        )
    });
    folder.put(
        &format!("ngl/{name}.tenv3"),
        format!("site YYMMMDD yyyy.yyyy __MJD\n{}", String::from_iter(lines)),
    );
}

#[test]
fn stations_tie_a_result_whose_reference_sinks_to_the_truth() {
    let reference = [330.0, -90.0];
    let folder = valley_result(reference, |date, seen| toward_sensor(seen) * years(date));
    let place = |station: usize| VALLEY.lonlat(seen_at(PIXELS[station]).place);
    (0..6).for_each(|at| write_tenv3(&folder, &format!("ST0{at}"), place(at), at, 240));
    write_tenv3(&folder, "SHRT", place(0), 0, 70);
    write_tenv3(&folder, "AWAY", [16.0, 46.0], 0, 240);
    let summary = folder.json("gnss out ngl -o tied --tie --radius 30");
    let warnings = summary["warnings"].to_string();
    assert!(
        warnings.contains("time: SHRT") && warnings.contains("other stations: ST05"),
        "{warnings}"
    );
    assert_eq!([&summary["gnss"]["stations_used"], &summary["gnss"]["stations_outside"]], [5, 1]);

    let stations = rows_of(&folder, "tied/stations.csv");
    for (row, pixel) in stations[1..6].iter().zip(PIXELS) {
        assert_eq!([number(&row["row"]), number(&row["col"])], [pixel.0 as f64, pixel.1 as f64]);
        assert_close(
            &[number(&row["gnss_velocity"]), number(&row["residual"])],
            &[toward_sensor(&seen_at(pixel)), 0.0],
            2e-3,
        );
        assert!(row["status"] == "used" && number(&row["series_rms"]) < 1e-3, "{row:?}");
    }
    assert_eq!(rows_of(&folder, "tied/series.csv").len(), 7 * 8);
    assert!(count_colour(&folder, "tied/comparison.png", [209, 73, 91]) > 8 * 10);

    let truth = Array2::from_shape_fn(SIZE, |pixel| toward_sensor(&seen_at(pixel)) as f32);
    let error = |name: &str, truth: &Array2<f32>| rms(&(folder.read::<f32>(name) - truth)).0;
    assert!(error("out/velocity.tif", &truth) > 0.04 && error("tied/velocity.tif", &truth) < 1e-3);
    assert!(error("tied/timeseries/20200617.tif", &(&truth * years(7) as f32)) < 6e-4);
    let up = Array2::from_shape_fn(SIZE, |pixel| truth[pixel] / seen_at(pixel).look[1] as f32);
    assert!(error("tied/velocity_up.tif", &up) < 1.3e-3);
    assert_eq!(folder.tag("tied/velocity.tif", "REFERENCE_PIXEL"), None);

    // The tied folder is a result like any other, and needs no more tying.
    let again = folder.json("gnss tied ngl -o again --radius 30");
    assert!(again["gnss"]["offset"].as_f64().unwrap().abs() < 1e-6, "{again}");
    folder.run("geocode tied -o mapped");
    folder.run_at_floor("gnss out ngl -o split --tie --radius 30 -n 2");
    folder.assert_same_series("tied", "split");

    // The same positions as a spreadsheet saves them, and the true velocities.
    let rows = (0..6).flat_map(|at| positions(at, 240).map(move |it| (at, it))).map(
        |(at, (date, position))| {
            let ([lon, lat], [east, north, up]) = (place(at), position.map(|it| it * 1e3));
            format!("{};{up};{north};{east};{lat};{lon};ST0{at}\r\n", date.strftime("%d/%m/%Y"))
                .replace('.', ",")
        },
    );
    folder.put(
        "positions.csv",
        format!(
            "\u{feff}Date;Up (mm);North (mm);East (mm);Lat;Lon;Site\r\n{}",
            String::from_iter(rows)
        ),
    );
    let offset = |line: &str| {
        folder.json(&format!("gnss out {line} --radius 30"))["gnss"]["offset"].as_f64().unwrap()
    };
    let expected = summary["gnss"]["offset"].as_f64().unwrap();
    assert_close(&[offset("positions.csv -o table")], &[expected], 1e-6);
    let rows = (0..5).map(|at| {
        let ([lon, lat], [east, north, up]) =
            (place(at), velocity_at(seen_at(PIXELS[at]).place).map(|it| it * 1e3));
        format!("{lon},{lat},{east},{north},{up}\n")
    });
    folder.put("velocities.csv", format!("lon,lat,ve,vn,vu\n{}", String::from_iter(rows)));
    folder.refuses("gnss out velocities.csv -o new", &["velocities.csv", "--units"]);
    assert_close(&[offset("velocities.csv --units mm -o rates")], &[expected], 1e-3);

    folder.refuses("gnss out ngl/AWAY.tenv3 -o new", &["no station lies on out"]);
    folder.refuses("gnss out ngl/SHRT.tenv3 -o new", &["no station can be compared", "2020-06-17"]);
    folder.refuses("gnss out ngl positions.csv -o new", &["ST00", "again in positions.csv"]);
    folder.refuses("gnss out ngl -o out --tie --overwrite", &["another folder"]);
}

#[test]
fn a_map_without_geometry_takes_its_heading_from_the_user() {
    let Some(folder) = Folder::with_real_data() else { return };
    // Without GAMMA's headers beside them, the pairs tell only their incidence.
    let pairs = format!("{MEXICO}/geotiffs");
    for name in folder.rasters_in(&pairs) {
        folder.put(&format!("pairs/{name}"), folder.bytes(&format!("{pairs}/{name}")));
    }
    folder.run("invert pairs -o out --reference-pixel 9,8");
    folder
        .put("stations.csv", "station,lon,lat,ve,vn,vu\n@REF,-99.179264,19.438098,0.01,0,-0.02\n");
    folder.refuses("gnss out stations.csv -o tied", &["give --heading,"]);
    folder.run("gnss out stations.csv -o tied --heading -12.27 --tie");
    let (sin, cos) = 39.7026_f64.to_radians().sin_cos();
    let expected = -0.01 * sin * 12.27_f64.to_radians().cos() - 0.02 * cos;
    let added = folder.read::<f64>("tied/velocity.tif") - folder.read::<f64>("out/velocity.tif");
    assert!(added.iter().all(|it| it.is_nan() || (it - expected).abs() < 1e-7), "{expected}");
    assert_close(&[added[(9, 8)]], &[expected], 1e-7);
    assert_eq!(rows_of(&folder, "tied/stations.csv")[0]["station"], "'@REF");
    assert!(folder.text("tied/velocity.qml").contains("mm/yr"));
    folder.run("export tied --to netcdf -o tied.nc");
}
