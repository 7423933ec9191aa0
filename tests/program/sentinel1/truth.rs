//! Simulated products against their truth.

use super::*;

/// Returns the slope of the velocity in `result` against the true one, and the share of the true pixels that it has.
fn slope(folder: &Folder, result: &str) -> (f64, usize) {
    let (name, grid) = (format!("{result}/velocity.tif"), folder.grid("raw/truth/velocity.tif"));
    let (truth, ours) = (folder.read::<f32>("raw/truth/velocity.tif"), folder.read::<f32>(&name));
    let place = |((row, col), _)| {
        [grid[0] + (col as f64 + 0.5) * grid[1], grid[3] + (row as f64 + 0.5) * grid[5]]
    };
    let both = positions(folder, &name, &Vec::from_iter(truth.indexed_iter().map(place)))
        .into_iter()
        .zip(&truth);
    let both = both.filter(|([row, col], _)| row.min(*col) >= 0.0);
    let both = both.filter_map(|([row, col], &truth)| {
        Some([f64::from(truth), f64::from(*ours.get((row as usize, col as usize))?)])
    });
    let both = Vec::from_iter(both.filter(|[_, ours]| !ours.is_nan()));
    let mean = |of: &dyn Fn(&[f64; 2]) -> f64| both.iter().map(of).sum::<f64>() / both.len() as f64;
    let (x, y) = (mean(&|it| it[0]), mean(&|it| it[1]));
    (mean(&|it| (it[0] - x) * (it[1] - y)) / mean(&|it| (it[0] - x).powi(2)), both.len())
}

/// Returns the phase by which the pair of the first two dates jumps between each two bursts of `stack` that overlap.
fn seams(folder: &Folder, stack: &str) -> Vec<f32> {
    let pair = |burst: &String| {
        let [first, later] = [0, 1].map(|date| format!("{stack}/{burst}/{}.slc.tif", DATES[date]));
        let (grid, pair) = (
            folder.grid(&first),
            folder.read_complex(&first) * folder.read_complex(&later).mapv(|it| it.conj()),
        );
        let mut cells = BTreeMap::<_, Complex32>::new();
        for ((row, col), &value) in pair.indexed_iter().filter(|it| *it.1 != Complex32::ZERO) {
            let (x, y) = (grid[0] + col as f64 * grid[1], grid[3] + row as f64 * grid[5]);
            *cells.entry([x, y].map(|it| (it / 60.0).floor() as i64)).or_default() +=
                value / value.norm();
        }
        cells
    };
    let pairs = Vec::from_iter(bursts(folder, stack).iter().map(pair));
    let jump = |(one, other): (usize, usize)| {
        let shared = Vec::from_iter(
            pairs[one].iter().filter_map(|(cell, own)| Some(own * pairs[other].get(cell)?.conj())),
        );
        (shared.len() > 100).then(|| shared.iter().sum::<Complex32>().arg().abs())
    };
    (0..pairs.len())
        .flat_map(|one| (0..one).map(move |other| (one, other)))
        .filter_map(jump)
        .collect()
}

/// Returns the farthest that the brightest point lies from `centre` in any raster of `stack` that shows it, in pixels.
fn reflector_error(folder: &Folder, stack: &str, centre: [f64; 2]) -> f64 {
    let error = |name: &String| {
        let power = folder.read_complex(name).mapv(|it| f64::from(it.norm_sqr()));
        let peak = power.fold(0.0, |most, it| it.max(most));
        let weights = power.mapv(|it| (it - peak / 2.0).max(0.0));
        let mean = |axis: usize| {
            weights
                .indexed_iter()
                .map(|(at, weight)| ([at.0, at.1][axis] as f64 + 0.5) * weight)
                .sum::<f64>()
                / weights.sum()
        };
        let [row, col] = positions(folder, name, &[centre])[0];
        (peak > 1e8).then(|| (mean(0) - row).hypot(mean(1) - col))
    };
    paths(folder, &format!("{stack}/t"), ".slc.tif")
        .iter()
        .filter_map(error)
        .reduce(f64::max)
        .unwrap()
}

#[test]
fn both_passes_give_the_true_motion_across_the_seams_of_bursts_and_swaths() {
    let folder = Folder::new();
    for (pass, flag) in [("up", "--ascending"), ("down", "")] {
        folder.run(&format!("simulate sentinel1 -o raw --dates 6 --overwrite {flag}"));
        let line = format!(
            "displacement {RAW} -o {pass} --stride 3x6 --vertical --bbox 13.97,41.97,14.03,42.03"
        );
        let summary =
            folder.json(&format!("{line} --reference-lonlat 14,41.974 --reference-radius 200"));
        let (slope, count) = slope(&folder, pass);
        assert!((slope - 1.0).abs() < 0.02 && count > 20_000, "{pass}: {slope} of {count}");
        assert_eq!(summary["acquisitions"].as_array().unwrap().len(), 6);
        let rise = value_at(&folder, &format!("{pass}/velocity_up.tif"), [14.0005, 42.0]);
        assert!((rise + 0.1).abs() < 0.005, "{pass}: {rise}");
    }
    folder.run("decompose up down -o both");
    let [up, east] = ["up", "east"]
        .map(|part| value_at(&folder, &format!("both/velocity_{part}.tif"), [14.0005, 42.0]));
    assert!((up + 0.1).abs() < 0.005 && east.abs() < 0.005, "{up} {east}");
}

#[test]
fn spectral_diversity_closes_the_seams_and_reflectors_land_in_their_places() {
    let folder = simulated("--dates 3 --azimuth-error 0.02");
    let summary = folder.json(&format!("coregister {RAW} -o aligned"));
    for (date, expected) in [0.0, 0.02, 0.0].into_iter().enumerate() {
        let found = ["iw1", "iw2"].map(|swath| {
            summary["acquisitions"][date]["azimuth_offsets"][swath]["lines"].as_f64().unwrap()
        });
        assert_close(&found, &[expected; 2], 5e-4);
    }
    folder.run(&format!("coregister {RAW} -o plain --no-esd"));
    let [aligned, plain] = ["aligned", "plain"].map(|stack| seams(&folder, stack));
    assert!(aligned.len() == 5 && aligned.iter().all(|&jump| jump < 0.05), "{aligned:?}");
    assert!(plain.iter().filter(|&&jump| jump > 1.0).count() >= 2, "{plain:?}");

    let fine = format!(
        "coregister {RAW} --spacing 1 --bbox 13.9992,41.9994,14.0008,42.0006 --exclude {}",
        DATES[1]
    );
    folder.run(&format!("{fine} -o fine"));
    folder.run(&format!("{fine} -o rough --no-timing-corrections"));
    let [fine, rough] =
        ["fine", "rough"].map(|stack| reflector_error(&folder, stack, [14.0, 42.0]));
    assert!(fine < 0.3 && rough > 3.0, "{fine} {rough}");
}

#[test]
fn the_bits_are_the_same_from_zips_on_any_split_and_in_a_box() {
    let folder = simulated("--dates 2");
    folder.run(&format!("coregister {RAW} -o one -w 1"));
    paths(&folder, "raw/", ".SAFE").iter().for_each(|product| drop(zip(&folder, product)));
    folder.run_after(
        "export SWATHFLOW_SIMD=baseline;",
        &format!("coregister {RAW} -o many -n 2 -w 2"),
    );
    assert_same_stack(&folder, "one", "many");
    folder.run_at_floor(&format!("coregister {RAW} -o tight -w 2"));
    assert_same_stack(&folder, "one", "tight");

    folder.run(&format!("coregister {RAW} -o part --bbox 14.015,42.02,14.025,42.03"));
    let ([burst], name) = (&bursts(&folder, "part")[..], |stack: &str, burst: &str| {
        format!("{stack}/{burst}/{}.slc.tif", DATES[0])
    }) else {
        panic!("one burst reaches the box")
    };
    let [(part, own), (all, grid)] = ["part", "one"]
        .map(|stack| (folder.read_complex(&name(stack, burst)), folder.grid(&name(stack, burst))));
    assert!(part.nrows() < 130 && part.ncols() < 190, "{:?}", part.dim());
    let [top, left] =
        [(own[3] - grid[3]) / grid[5], (own[0] - grid[0]) / grid[1]].map(|it| it as usize);
    let same = all.slice(s![top..top + part.nrows(), left..left + part.ncols()]);
    let power = |pixels: Array2<Complex32>| pixels.mapv(|it| it.norm_sqr()).sum();
    assert!(power(&part - &same) < 1e-3 * power(part));
}

#[test]
fn offsets_are_measured_across_incoherent_dates_and_outside_the_box() {
    let folder = simulated("--dates 7 --azimuth-error 0.02");
    let products = paths(&folder, "raw/", ".SAFE");
    // Other scatterers on the same tracks make three dates of snow.
    for (date, product) in products.iter().enumerate().take(4).skip(1) {
        folder.run(&format!("simulate sentinel1 -o snow --dates 4 --seed {date} --overwrite"));
        let snowy = paths(&folder, &paths(&folder, "snow/", ".SAFE")[date], ".tiff");
        for (from, to) in snowy.iter().zip(paths(&folder, product, ".tiff")) {
            folder.put(&to, folder.bytes(from));
        }
    }
    for options in ["", "--bbox 14.015,42.02,14.025,42.03"] {
        let summary = folder.json(&format!("coregister {RAW} -o out --overwrite {options}"));
        let offsets = |date: usize| summary["acquisitions"][date]["azimuth_offsets"].clone();
        let found = [4, 5, 6].map(|date| offsets(date)["iw1"]["lines"].as_f64().unwrap());
        assert_close(&found, &[0.0, 0.02, 0.0], 1e-3);
        assert!(summary["warnings"].to_string().contains(&DATES[1..].join(",")), "{summary}");
    }
}
