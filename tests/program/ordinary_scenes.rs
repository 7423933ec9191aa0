//! The defaults of `segment` on clouds, seas, series, radar, photographs, tiles and parcels.

use swathflow::kernels::simulate::Scene;
use swathflow::prelude::{Rect, Shape};

use crate::prelude::*;
use crate::zones::{put_features, square};

pub const NAIP: &str = "data/optical/naip_rgbn/m_4709963_se_14_1_20170827.tif";

/// Returns the share of the variance of the `counted` pixels that their labels' means explain.
pub fn explained(
    image: &Array3<f32>,
    labels: &Array2<u32>,
    counted: impl Fn((usize, usize)) -> bool,
) -> f64 {
    let (mut within, mut total) = (0.0, 0.0);
    for band in image.outer_iter() {
        let mut sums = BTreeMap::<Option<u32>, [f64; 3]>::new();
        for (at, &value) in band.indexed_iter().filter(|(at, _)| counted(*at)) {
            for group in [None, Some(labels[at])] {
                let [count, sum, squares] = sums.entry(group).or_default();
                (*count, *sum) = (*count + 1.0, *sum + f64::from(value));
                *squares += f64::from(value).powi(2);
            }
        }
        for (group, [count, sum, squares]) in sums {
            *(if group.is_some() { &mut within } else { &mut total }) +=
                squares - sum * sum / count;
        }
    }
    1.0 - within / total
}

/// Returns the share of the pixels that lie in the field that their segment overlaps most.
fn accuracy(labels: &Array2<u32>, fields: &Array2<u32>) -> f64 {
    let (mut overlaps, mut best) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, usize>::new());
    labels.iter().zip(fields).for_each(|both| *overlaps.entry(both).or_default() += 1);
    for ((label, _), pixels) in overlaps {
        best.entry(label).and_modify(|most| *most = pixels.max(*most)).or_insert(pixels);
    }
    best.values().sum::<usize>() as f64 / labels.len() as f64
}

pub fn bands_of(folder: &Folder, name: &str) -> Array3<f32> {
    let dataset = folder.open(name);
    let ((cols, rows), bands) = (dataset.raster_size(), dataset.rasterbands());
    let planes = bands.flat_map(|band| band.unwrap().read_band_as::<f32>().unwrap().into_iter());
    Array3::from_shape_vec((dataset.raster_count(), rows, cols), planes.collect()).unwrap()
}

/// Returns a number from 0 to 1 that is as good as random for each `index`.
fn uniform(index: usize) -> f32 {
    let mixed =
        (0..3).fold(index as u64 + 1, |it, _| (it ^ it >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    ((mixed >> 41) as f32 + 0.5) / (1 << 23) as f32
}

fn fields(rows: usize, cols: usize) -> Array2<u32> {
    let size = Shape::new(rows, cols);
    Scene { size, bands: 1, seed: 7 }.fields(Rect::whole(size))
}

#[test]
fn neither_clouds_nor_a_sea_change_how_well_the_land_is_cut() {
    let Some(folder) = Folder::with_real_data() else { return };
    let land = bands_of(&folder, NAIP) * 6.0 + 300.0;
    folder.write_utm("land.tif", &land.mapv(|it| it as u16), north_up(10.0));
    let usual = folder.labels("land.tif");
    let is_cloud = |(row, col): (usize, usize)| {
        (row % 180).abs_diff(90).pow(2) + (col % 180).abs_diff(90).pow(2) < 1240
    };
    let is_sea = |(_, col): (usize, usize)| col >= 200;
    let covers: [(&dyn Fn(_) -> bool, f32, f32); 2] =
        [(&is_cloud, 9000.0, 3000.0), (&is_sea, 200.0, 6.0)];
    for (is_covered, level, noise) in covers {
        let covered = Array3::from_shape_fn(land.dim(), |at @ (band, row, col)| {
            match is_covered((row, col)) {
                true => (level + noise * uniform((band * 1000 + row) * 1000 + col)) as u16,
                false => land[at] as u16,
            }
        });
        folder.write_utm("covered.tif", &covered, north_up(10.0));
        let [usual, ours] = [&usual, &folder.labels("covered.tif")]
            .map(|it| explained(&land, it, |at| !is_covered(at)));
        assert!(ours > usual - 0.02, "{ours} against {usual} beside {level}");
    }
}

#[test]
fn speckled_fields_are_found_from_complex_samples_and_from_their_power() {
    let (folder, fields) = (Folder::new(), fields(400, 500));
    let samples = Array2::from_shape_fn(fields.dim(), |(row, col)| {
        let (power, at) = (
            10f32.powf(1.5 * uniform(fields[[row, col]] as usize)),
            2 * (row * 500 + col) + (1 << 30),
        );
        Complex32::from_polar(
            (-power * uniform(at).ln()).sqrt(),
            std::f32::consts::TAU * uniform(at + 1),
        )
    });
    folder.write_complex("slc.tif", &samples, "TILED=YES BLOCKXSIZE=64 BLOCKYSIZE=64");
    folder.write("power.tif", &samples.mapv(|it| it.norm_sqr()));
    let labels = folder.labels("slc.tif -w 1");
    assert!(accuracy(&labels, &fields) > 0.93, "{}", accuracy(&labels, &fields));
    for same in ["slc.tif --tile 100 -n 2", "power.tif", "power.tif --db --smooth 2"] {
        assert!(folder.labels(same) == labels, "{same}");
    }
    assert_eq!(
        folder.json("segment power.tif -o a.tif")["compared"],
        "decibels, smoothed over 2 pixels"
    );
    assert!(accuracy(&folder.labels("power.tif --raw"), &fields) < 0.9);
    let refused =
        folder.start("segment power.tif -o x.tif --smooth 500").wait_with_output().unwrap();
    assert!(
        refused.status.code() == Some(2)
            && String::from_utf8_lossy(&refused.stderr).contains("0 to 20")
    );
}

#[test]
fn a_series_is_segmented_on_the_dates_that_each_pixel_has() {
    let (folder, fields) = (Folder::new(), fields(150, 210));
    let (mut images, mut masks, mut gapped) = (String::new(), String::new(), Vec::new());
    for date in 0..12 {
        // Each pixel is clouded on a third of the dates, and one corner on all.
        let is_clear =
            |(row, col): (usize, usize)| (row / 37 + col / 43 + date) % 3 > 0 && row + col > 20;
        let value = |at @ (row, col)| match is_clear(at) {
            true => {
                500.0 * uniform(fields[at] as usize * 12 + date)
                    + 300.0 * uniform((date * 999 + row) * 999 + col)
            }
            false => 9000.0,
        };
        let pixels = Array2::from_shape_fn(fields.dim(), |at| value(at) as u16 + 1000);
        let (image, mask) =
            (format!("red_202301{}.tif", 10 + date), format!("clear_202301{}.tif", 10 + date));
        folder.write_utm(&image, &pixels, north_up(10.0));
        folder.write_utm(
            &mask,
            &Array2::from_shape_fn(fields.dim(), |at| u8::from(is_clear(at))),
            north_up(10.0),
        );
        gapped.extend(
            pixels.indexed_iter().map(|(at, &it)| if is_clear(at) { it.into() } else { f32::NAN }),
        );
        (images, masks) = (format!("{images} {image}"), format!("{mask} {masks}"));
    }
    let labels = folder.labels(&format!("{images} --step 12 --mask {masks} --table t.csv"));
    assert!(labels.indexed_iter().all(|((row, col), &label)| (label > 0) == (row + col > 20)));
    assert!(accuracy(&labels, &fields) > 0.98, "{}", accuracy(&labels, &fields));
    assert!(
        read_table(&folder.at("t.csv"))["max_red_20230110"]
            .iter()
            .all(|it| it.is_nan() || *it < 2000.0)
    );
    folder.write_utm(
        "cube.tif",
        &Array3::from_shape_vec((12, 150, 210), gapped).unwrap(),
        north_up(10.0),
    );
    assert!(folder.labels("cube.tif --step 12 --tile 50 -w 3") == labels);
    let some = "--mask clear_20230110.tif clear_20230111.tif";
    folder.refuses(&format!("segment {images} -o x.tif {some}"), &["20230112", "no --mask"]);
}

#[test]
fn a_photograph_is_cut_along_its_hues_and_not_its_shading() {
    let (folder, fields) = (Folder::new(), fields(200, 300));
    let photograph = Array3::from_shape_fn((3, 200, 300), |(band, row, col)| {
        let shading = 40.0 * ((row as f32 / 5.0).sin() + (col as f32 / 7.0).cos());
        (100.0 + shading + 30.0 * uniform(fields[[row, col]] as usize * 3 + band)) as u8
    });
    folder.write("u8.tif", &photograph);
    folder.write("f32.tif", &photograph.mapv(|it| f32::from(it) * 4.0));
    folder.write_utm("map.tif", &photograph, north_up(10.0));
    let (ours, raw) = (folder.labels("u8.tif"), folder.labels("u8.tif --raw"));
    assert!(accuracy(&ours, &fields) > accuracy(&raw, &fields) + 0.03);
    assert!(folder.labels("f32.tif --tile 50") == ours && folder.labels("map.tif") == raw);
}

#[test]
fn tiles_are_one_mosaic_for_each_band() {
    let (folder, pixels) = (Folder::new(), scene(2));
    folder.write_utm("whole.tif", &pixels, north_up(10.0));
    let mut names = Vec::new();
    for (tile, (rows, cols)) in
        [(70..150, 90..210), (0..80, 0..100), (0..70, 100..210), (80..150, 0..90)]
            .into_iter()
            .enumerate()
    {
        for (band, name) in ["B04", "B08"].into_iter().enumerate() {
            let corner = north_up_from(rows.start as f64, cols.start as f64);
            names.push(format!("T{tile}_{name}.tif"));
            folder.write_utm(
                &names[2 * tile + band],
                &pixels.slice(s![band, rows.clone(), cols.clone()]),
                corner,
            );
        }
    }
    let (all, expected) = (names.join(" "), folder.labels("whole.tif --step 9 --table whole.csv"));
    assert!(folder.labels(&format!("{all} --step 9 -w 3 --tile 40")) == expected);
    assert_eq!(folder.grid("labels.tif"), north_up(10.0));
    folder.run(&format!("features labels.tif {all} -o tiles.csv"));
    let [whole, tiles] = ["whole.csv", "tiles.csv"].map(|name| read_table(&folder.at(name)));
    assert_eq!(whole["mean_2"], tiles["mean_B08"]);
    assert!(
        folder.labels(&format!("{all} --crop 60,70,50,90"))
            == folder.labels("whole.tif --crop 60,70,50,90")
    );
    let lacking = folder.labels(&names[..6].join(" "));
    assert!(
        lacking.indexed_iter().all(|((row, col), &label)| (label == 0) == (row >= 80 && col < 90))
    );
    folder.refuses("segment T0_B04.tif T1_B08.tif -o x.tif", &["T1_B08.tif", "same bands"]);
}

#[test]
fn no_segment_or_object_crosses_the_borders_of_parcels() {
    let folder = Folder::new();
    folder.write_utm("scene.tif", &scene(3), north_up(10.0));
    let squares = [(13.0, 17.0, 60.0), (13.0, 77.0, 33.0), (100.0, 120.0, 9.0)];
    let parcels = squares.map(|(top, left, edge)| (json!({}), square(top, left, edge)));
    put_features(&folder, "parcels.geojson", &parcels);
    let parcel = |(row, col): (usize, usize)| {
        squares.iter().position(|&(top, left, edge)| {
            (top..top + edge).contains(&(row as f64)) && (left..left + edge).contains(&(col as f64))
        })
    };
    let counts = |labels: &Array2<u32>| {
        let both =
            BTreeSet::from_iter(labels.indexed_iter().map(|(at, label)| (label, parcel(at))));
        [BTreeSet::from_iter(labels).len(), both.len()]
    };
    let labels = folder.labels("scene.tif --borders parcels.geojson --polygons p.gpkg -w 1");
    let [segments, parts] = counts(&labels);
    assert!(segments == parts && segments < 90, "{segments} segments in {parts} parts");
    assert!(labels == folder.labels("scene.tif --borders parcels.geojson --tile 50 -w 3"));
    let warnings =
        folder.warnings("merge labels.tif scene.tif -o o.tif --count 1 --borders parcels.geojson");
    assert!(warnings.contains("gives 4 objects"), "{warnings}");
    assert_eq!(counts(&folder.read("o.tif")), [4, 4]);
    let tiled = "segment scene.tif -o x.tif --borders parcels.geojson --strategy independent";
    folder.rejects_usage(tiled, &["--borders", "seamless"]);
}
