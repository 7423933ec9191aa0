//! `link`'s ministacks, strides and classes.

use crate::prelude::*;

/// Writes `samples` to `folder`, on days of January 2021.
fn write_stack(folder: &Folder, name: &str, samples: &Array3<Complex32>, more: &str) {
    for (date, plane) in samples.outer_iter().enumerate() {
        folder.write_envi(&format!("{name}/202101{:02}.slc", date + 1), plane, more);
    }
}

#[test]
fn a_new_date_leaves_complete_ministacks_as_they_are() {
    let folder = Folder::with_stack("40x60", 21);
    folder.run("link stack -o out --ministack 10 --exclude 20200828");
    let before = [folder.bits("out"), folder.bits("out/ministacks")];
    folder.run("link stack -o out --ministack 10 --overwrite");
    let after = [folder.bits("out"), folder.bits("out/ministacks")];
    let names = ["20200101", "20200430", "20200828"]
        .map(|date| ["looks", "temporal_coherence"].map(|layer| format!("{date}.{layer}.tif")))
        .concat();
    assert_eq!(folder.rasters_in("out/ministacks"), names);
    for (before, after) in before.iter().zip(&after) {
        assert!(before.iter().all(|(name, bits)| !name.starts_with("20") || *bits == after[name]));
    }
    folder.run("link stack -o out --overwrite");
    assert!(!folder.has(&format!("out/ministacks/{}", names[0])));
}

#[test]
fn a_fixed_window_is_another_result_with_the_same_shps() {
    let folder = Folder::with_stack("96x128", 32);
    folder.run("link stack -o adaptive");
    folder.run("link stack -o fixed --fixed-window");
    folder.fails("link stack -o fixed", &["with --fixed-window"]);
    let [adaptive, fixed] = ["adaptive", "fixed"].map(|name| folder.bits(name));
    assert!(adaptive["shp_count.tif"] == fixed["shp_count.tif"]);
    assert!(adaptive["scatterer_class.tif"] == fixed["scatterer_class.tif"]);
    assert!(adaptive["looks.tif"] != fixed["looks.tif"]);
}

#[test]
fn ministacks_cost_little_accuracy() {
    let folder = Folder::with_stack("64x96", 64);
    let truth: Vec<_> =
        (folder.rasters_in("stack/truth").iter().filter(|name| name.contains("phase")))
            .map(|name| folder.read::<f32>(&format!("stack/truth/{name}")))
            .collect();
    let [full, parts] = [64, 32].map(|size| {
        folder.run(&format!("link stack -o {size} --ministack {size} --stride 3x3"));
        let linked = folder.read_stack(&size.to_string());
        let errors = linked.indexed_iter().map(|((date, row, col), value)| {
            (value * Complex32::cis(-truth[date][(3 * row + 1, 3 * col + 1)])).arg().abs()
        });
        errors.sum::<f32>() / linked.len() as f32
    });
    assert!(parts < 0.3 && parts < 1.2 * full, "{parts} against {full}");
}

#[test]
fn a_stride_rescales_the_grid_and_keeps_point_targets() {
    let folder = Folder::with_stack("31x50", 16);
    let mut samples = folder.read_stack("stack");
    for (date, sample) in samples.slice_mut(s![.., 9, 24]).iter_mut().enumerate() {
        *sample += Complex32::from_polar(2e3, date as f32);
    }
    let map = "map info = {UTM, 1, 1, 500000, 5000000, 10, 10, 33, North, WGS-84}";
    write_stack(&folder, "map", &samples, map);
    folder.run("link map -o out --stride 3x4 --test none");
    let classes = folder.read::<u8>("out/scatterer_class.tif");
    assert_eq!((classes.dim(), classes[(3, 6)], classes[(3, 7)]), ((10, 12), 2, 1));
    let transform = folder.grid("out/20210116.slc.tif");
    assert_close(&transform, &[500_000.0, 40.0, 0.0, 5_000_000.0, 0.0, -30.0], 1e-12);
    let own = |date: usize| samples[(date, 9, 24)];
    let linked = folder.read_stack("out");
    assert!(
        (0..16).all(|date| (linked[(date, 3, 6)] * own(0) * own(date).conj()).arg().abs() < 1e-4)
    );
    let quality = folder.read::<f32>("out/temporal_coherence.tif")[(3, 6)];
    assert!(quality > 0.95 && quality < 1.0, "{quality}");

    folder.refuses("link map -o new --stride 32x1", &["--stride 32x1", "20210101.slc"]);
    folder.rejects_usage("link map -o new --stride 1x64", &["stride", "63"]);
    folder.rejects_usage("link map -o new --ministack 1", &["ministack", "at least 2"]);
}

#[test]
fn few_of_houston_s_steady_pixels_are_point_targets() {
    let Some(folder) = Folder::with_real_data() else { return };
    folder.run(&format!("link data/{HOUSTON} -o out"));
    let amplitudes = folder.read_stack(&format!("data/{HOUSTON}")).mapv(|z| f64::from(z.norm()));
    let expected = amplitudes.std_axis(Axis(0), 0.0) / amplitudes.mean_axis(Axis(0)).unwrap();
    let dispersion = folder.read::<f64>("out/amplitude_dispersion.tif");
    assert_close(dispersion.as_slice().unwrap(), expected.as_slice().unwrap(), 1e-5);
    let share = |holds: Array2<bool>| holds.mapv(f64::from).mean().unwrap();
    assert!(share(dispersion.mapv(|dispersion| dispersion < 0.25)) > 0.8);
    let targets = share(folder.read::<u8>("out/scatterer_class.tif").mapv(|class| class == 2));
    assert!(targets > 0.0 && targets < 0.03, "{targets}");
    let quality = folder.read::<f32>("out/temporal_coherence.tif");
    assert!(quality.iter().all(|quality| (0.0..1.0).contains(quality)));
}
