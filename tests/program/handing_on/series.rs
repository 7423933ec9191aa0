//! `series`.

use super::{CORNER, count_colour, mexico_result, number, rows_of, valley_result};
use crate::ground::valley::{DATES, Valley, bowl, years};
use crate::prelude::*;

fn displacements(folder: &Folder, name: &str, point: &str) -> Vec<f64> {
    let rows = rows_of(folder, name).into_iter().filter(|row| row["point"] == point);
    rows.map(|row| number(&row["displacement"])).collect()
}

#[test]
fn places_pixels_and_lists_give_the_series_of_the_rasters() {
    let Some(folder) = mexico_result() else { return };
    let t = folder.grid("out/velocity.tif");
    let place = |row: f64, col: f64| format!("{},{}", t[0] + col * t[1], t[3] + row * t[5]);
    let dates = folder.rasters_in("out/timeseries").into_iter();
    let dates =
        Vec::from_iter(dates.map(|name| folder.read::<f64>(&format!("out/timeseries/{name}"))));
    let at = |pixel: (usize, usize)| Vec::from_iter(dates.iter().map(|date| date[pixel]));

    let (first, second) = (place(30.9, 70.1), place(9.5, 8.5));
    folder.run(&format!("series out --at {first} {second} -o at.csv --plot at.png -n 2"));
    assert!(
        folder.text("at.csv").starts_with("point,date,displacement\n1,2018-01-06,0\n1,2018-01-30,")
    );
    assert_close(&displacements(&folder, "at.csv", "1"), &at((30, 70)), 1e-8);
    assert_eq!(displacements(&folder, "at.csv", "2"), [0.0; 13]);
    let dots = [[31, 119, 180], [255, 127, 14], [44, 160, 44]]
        .map(|it| count_colour(&folder, "at.png", it));
    assert!(dots[0] > 13 * 10 && dots[1] > 13 * 10 && dots[2] == 0, "{dots:?}");
    folder.run("series --pixel 30,70 --pixel 9,8 out -o pixel.csv");
    assert_eq!(folder.text("pixel.csv"), folder.text("at.csv"));

    // Pixels are about 150 m, so the circle holds the four next to the middle one.
    folder.run("series out --pixel 30,70 --radius 180 -o mean.csv");
    let cross = [(30, 70), (29, 70), (31, 70), (30, 69), (30, 71)].map(at);
    let mean =
        Vec::from_iter((0..13).map(|date| cross.iter().map(|it| it[date]).sum::<f64>() / 5.0));
    assert_close(&displacements(&folder, "mean.csv", "1"), &mean, 1e-8);

    let empty = dates[1].indexed_iter().find(|it| it.1.is_nan()).unwrap().0;
    let empty = place(empty.0 as f64 + 0.5, empty.1 as f64 + 0.5);
    let saved = |place: &str| place.replace(',', ";").replace('.', ",");
    let list = format!(
        "\u{feff}Lon;Lat;Name\r\n{};\"=1+1; <b>&\"\r\n10;50;far\r\n{};gap\r\n",
        saved(&first),
        saved(&empty)
    );
    folder.put("points.csv", list);
    let warnings =
        folder.warnings("series out --points points.csv -o listed.csv --plot listed.png");
    assert!(
        warnings.contains("outside out: far") && warnings.contains("no series at gap"),
        "{warnings}"
    );
    assert_close(&displacements(&folder, "listed.csv", "'=1+1; <b>&"), &at((30, 70)), 1e-8);
    assert_close(&displacements(&folder, "listed.csv", "gap"), &[f64::NAN; 13], 0.0);

    folder.refuses("series out --at 19.4,-89 -o new.csv", &["19.4,-89 lies outside", "-99.19"]);
    folder.refuses("series out --pixel 60,0 -o new.csv", &["row 60", "60x100"]);
    folder.refuses("series out --points points.csv -o points.csv --overwrite", &["is an input"]);
    folder.rejects_usage("series out --pixel 1,1 -o new.csv --plot new.jpg", &[".png"]);
}

#[test]
fn a_place_in_radar_coordinates_has_its_true_motion() {
    let (valley, centre) = (Valley::ASCENDING, [130.0, -90.0]);
    let folder = valley_result(CORNER, |date, seen| -0.05 * bowl(seen.place, centre) * years(date));
    let flank = [390.0, -90.0];
    folder.run(&format!(
        "series out --at {} {} --radius 30 -o series.csv",
        valley.at(centre),
        valley.at(flank)
    ));
    for (point, place) in [("1", centre), ("2", flank)] {
        let truth = (0..DATES.len()).map(|date| -0.05 * bowl(place, centre) * years(date));
        assert_close(&displacements(&folder, "series.csv", point), &Vec::from_iter(truth), 5e-4);
    }
    folder
        .refuses(&format!("series out --at {} -o new.csv", valley.at([5000.0, 0.0])), &["outside"]);
    folder.refuses("series out --at 15,45 -o new.csv --no-geometry", &["on no map", "--geometry"]);
}
