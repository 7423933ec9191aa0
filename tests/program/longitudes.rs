//! Files that count longitudes differently, and ground across the antimeridian.

use crate::prelude::*;

fn write_in_degrees(folder: &Folder, name: &str, values: &Array2<f32>, west: f64, pixel: f64) {
    let grid = [west, pixel, 0.0, 1.0, 0.0, -pixel];
    set_tag(place(folder.write(name, values), grid, 4326), "WAVELENGTH_METRES", "0.056");
}

/// Writes a belt round the globe from `west`, whose pixels hold their longitude from 0 to 359.
fn write_belt(folder: &Folder, name: &str, west: f64) {
    let belt =
        Array2::from_shape_fn((4, 360), |(_, col)| (west as f32 + col as f32).rem_euclid(360.0));
    write_in_degrees(folder, name, &belt, west, 1.0);
}

#[test]
fn features_and_masks_are_found_on_either_side_of_any_seam() {
    let folder = Folder::new();
    let halves = Array2::from_shape_fn((40, 40), |(_, col)| 1 + (col / 20) as u8);
    let mercator = [-20_000.0, 1000.0, 0.0, 50_000.0, 0.0, -1000.0];
    // The meridian of zone 60 is at 177 degrees, and the antimeridian 333,979 m from it.
    let utm = [813_979.0, 1000.0, 0.0, 50_000.0, 0.0, -1000.0];
    let degrees = |west: f64| [west, 0.01, 0.0, 0.5, 0.0, -0.01];
    write_belt(&folder, "from_0.tif", 0.0);
    write_belt(&folder, "from_180.tif", -180.0);
    for (grid, epsg, expected) in [
        (degrees(179.8), 4326, [179.0, 180.0]),
        (degrees(-180.2), 4326, [179.0, 180.0]),
        (degrees(-0.2), 4326, [359.0, 0.0]),
        (utm, 32660, [179.0, 180.0]),
        (mercator, 3857, [359.0, 0.0]),
    ] {
        place(folder.write("zones.tif", &halves), grid, epsg);
        folder.run("features zones.tif from_0.tif from_180.tif -o table.csv --overwrite");
        let table = read_table(&folder.at("table.csv"));
        assert_eq!([&table["mean_from_0"], &table["mean_from_180"]], [&expected; 2], "{grid:?}");
        folder.run("segment zones.tif --mask from_180.tif --step 8 -o labels.tif --overwrite");
        let kept = folder.read::<u32>("labels.tif").mapv(|it| it > 0);
        assert_eq!(kept, halves.mapv(|half| expected[usize::from(half) - 1] != 0.0));
    }
}

#[test]
fn a_mercator_map_of_the_world_is_read_across_its_seam() {
    const HALF: f64 = 20_037_508.342_789_244;
    let folder = Folder::new();
    let world = Array2::from_shape_fn((4, 360), |(_, col)| col as f32);
    let grid = [-HALF, HALF / 180.0, 0.0, 200_000.0, 0.0, -100_000.0];
    place(folder.write("world.tif", &world), grid, 3857);
    let halves = Array2::from_shape_fn((40, 40), |(_, col)| 1 + (col / 20) as u8);
    let grid = [179.8, 0.01, 0.0, 0.5, 0.0, -0.01];
    place(folder.write("zones.tif", &halves), grid, 4326);
    folder.run("features zones.tif world.tif -o table.csv");
    assert_eq!(read_table(&folder.at("table.csv"))["mean_world"], [359.0, 0.0]);
}

#[test]
fn a_box_takes_the_same_pixels_however_it_counts() {
    let folder = Folder::new();
    write_belt(&folder, "belt.tif", -180.0);
    write_in_degrees(&folder, "part.tif", &Array2::ones((4, 40)), 160.0, 1.0);
    for (input, boxes, cols) in [
        ("belt", ["-40,-2,30,0", "320,-2,30,0"], 70),
        ("belt", ["170,-2,-170,0", "-190,-2,-170,0"], 360),
        ("part", ["175,-2,-170,0", "-185,-2,190,0"], 15),
    ] {
        for bbox in boxes {
            folder.run(&format!(
                "segment {input}.tif --bbox {bbox} --step 4 -o part_of.tif --overwrite"
            ));
            assert_eq!(folder.open("part_of.tif").raster_size(), (cols, 2), "{bbox}");
        }
    }
}

/// Writes three pairs of a ramp of `slope` in the folder `name`, each from its own west edge.
fn write_track(folder: &Folder, name: &str, wests: [f64; 3], slope: f32) {
    let pairs =
        [("20200101_20200701", 1.0), ("20200701_20201230", 1.0), ("20200101_20201230", 2.0)];
    for ((dates, span), west) in pairs.into_iter().zip(wests) {
        let phase = Array2::from_shape_fn((30, 40), |(_, col)| 9.0 + span * slope * col as f32);
        write_in_degrees(folder, &format!("{name}/{dates}.unw.tif"), &phase, west, 0.001);
    }
}

#[test]
fn pairs_and_tracks_that_count_differently_keep_their_one_grid() {
    let folder = Folder::new();
    write_track(&folder, "mixed", [179.98, -180.02, 179.98], 0.2);
    write_track(&folder, "west", [-180.02; 3], 0.3);
    folder.run("invert mixed -o asc --reference-lonlat -179.9895,0.9895");
    folder.run("invert west -o desc --reference-lonlat 180.0105,0.9895");
    for track in ["asc", "desc"] {
        let velocity = folder.open(&format!("{track}/velocity.tif"));
        assert_eq!(velocity.metadata_item("REFERENCE_PIXEL", "").unwrap(), "10,30");
    }
    let angles = "--incidence 39,39 --heading -12,-168";
    folder.run(&format!("decompose asc desc -o both {angles}"));
    assert_eq!(folder.grid("both/velocity_up.tif"), folder.grid("asc/velocity.tif"));
    let up = folder.read::<f32>("both/velocity_up.tif");
    assert!(up.dim() == (30, 40) && up.iter().all(|it| it.is_finite()));
    assert!(up.slice(s![.., 30]).iter().all(|it| it.abs() < 1e-6));

    folder.run("geocode asc -o mercator --crs EPSG:3857 --spacing 111");
    let mapped = folder.read::<f32>("mercator/velocity.tif");
    assert!(mapped.ncols() < 45 && mapped.iter().filter(|it| it.is_finite()).count() > 1150);

    folder.run("invert mixed -o again --method l2");
    folder.run("geocode asc -o mapped --spacing 200");
    for same_track in ["asc", "./asc/", "again", "mapped"] {
        folder.refuses(&format!("decompose asc {same_track} -o new {angles}"), &["one track"]);
    }
}
