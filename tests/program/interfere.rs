//! `interfere` and `phase`.

use crate::prelude::*;

#[test]
fn frankfurt_matches_numpy_at_edges_and_around_no_data() {
    let Some(folder) = Folder::with_real_data() else { return };
    let mut pair = folder.read_stack("data/radar/frankfurt_s1_pair/slc");
    pair.slice_mut(s![0, 120..140, ..300]).fill(Complex32::ZERO);
    pair.slice_mut(s![1, ..;7, ..;5]).fill(Complex32::new(f32::NAN, 0.0));
    for (date, samples) in ["20180813", "20180819"].into_iter().zip(pair.outer_iter()) {
        folder.write_envi(&format!("pair/{date}.slc"), samples, "");
    }
    for (looks, window) in [("1x1", "7x7"), ("3x10", "5x3")] {
        let arguments = format!("512 512 {looks} {window}").replace('x', " ");
        let Some(expected) = python("interferogram.py", &arguments, pair.as_slice().unwrap())
        else {
            return;
        };
        folder.run(&format!(
            "interfere pair -o out --looks {looks} --coherence-window {window} --overwrite"
        ));
        let means = folder.read_complex("out/20180813_20180819.int.tif");
        let coherence = folder.read::<f32>("out/20180813_20180819.cor.tif");
        assert_eq!(3 * means.len(), expected.len());
        let typical = means.mapv(|mean| mean.norm()).mean().unwrap();
        for ((&mean, &coherence), numpy) in means.iter().zip(&coherence).zip(expected.chunks(3)) {
            let wanted = Complex32::new(numpy[0] as f32, numpy[1] as f32);
            assert!(
                (mean - wanted).norm() <= 1e-5 * wanted.norm().max(typical / 10.0),
                "{mean} is not {wanted}"
            );
            assert!(
                (f64::from(coherence) - numpy[2]).abs() < 1e-5
                    || coherence.is_nan() && numpy[2].is_nan() && mean == Complex32::ZERO
            );
        }
    }
}

#[test]
fn houston_has_the_same_bits_for_any_split() {
    let Some(folder) = Folder::with_real_data() else { return };
    for looks in ["1x1", "3x5"] {
        let bits = |split| {
            folder.run(&format!(
                "interfere data/{HOUSTON} -o out --overwrite --looks {looks} {split}"
            ));
            folder.bits("out")
        };
        let expected = bits("--tile 500 -w 1");
        assert!(expected.len() == 2 * 93);
        assert!(["--tile 37 -w 4", "-n 2 -w 2"].into_iter().all(|split| bits(split) == expected));
    }
}

#[test]
fn looks_rescale_the_georeferencing_and_bad_input_is_named() {
    let folder = Folder::new();
    let samples = Array2::from_elem((20, 31), Complex32::ONE);
    let map = "map info = {UTM, 1, 1, 500000, 4000000, 10, 5, 33, North, WGS-84}";
    ["pair/20200101.slc", "pair/20200113.slc"]
        .iter()
        .for_each(|name| folder.write_envi(name, samples.view(), map));
    folder.run("interfere pair -o out --looks 4x2 --crop 2,1,18,30");
    let result = folder.open("out/20200101_20200113.cor.tif");
    assert_eq!(
        (result.raster_size(), result.geo_transform().unwrap()),
        ((15, 4), [500_010.0, 20.0, 0.0, 3_999_990.0, 0.0, -20.0])
    );

    folder.write("20200125.tif", &Array3::<f32>::ones((1, 20, 31)));
    folder.write_envi("20200126.slc", samples.slice(s![1.., ..]), "");
    folder.write_envi("20200127.slc", (&samples * 0.0).view(), map);
    for odd in ["20200125.tif", "20200126.slc", "20200127.slc"] {
        folder.refuses(&format!("interfere pair {odd} -o new"), &[odd]);
    }
    folder.write_envi("20200128.slc", (&samples * 0.0).view(), map);
    folder.refuses("interfere 20200127.slc 20200128.slc -o new", &["20200127.slc", "no pixel"]);
    folder.refuses("phase 20200128.slc -o new.tif", &["20200128.slc", "no pixel"]);
    folder.refuses("interfere pair -o new --looks 21x1", &["--looks", "20x31"]);
    folder.rejects_usage("interfere pair -o new --coherence-window 4x5", &["odd"]);
}

#[test]
fn phase_is_the_angle_of_any_complex_image() {
    let folder = Folder::with_stack("150x140", 1);
    let mut samples = folder.read_stack("stack").index_axis_move(Axis(0), 0);
    samples[(3, 4)] = Complex32::ZERO;
    samples[(5, 6)] = Complex32::new(0.0, -2.0);
    folder.write_envi("undated.slc", samples.view(), "");
    folder.run("phase undated.slc -o phase.tif -n 2");
    let phases = folder.read::<f32>("phase.tif");
    assert!(phases[(3, 4)].is_nan() && phases[(5, 6)] == -std::f32::consts::FRAC_PI_2);
    let restored = phases.iter().zip(&samples).filter(|(phase, sample)| {
        (Complex32::from_polar(sample.norm(), **phase) - **sample).norm() <= 1e-6 * sample.norm()
    });
    assert_eq!(restored.count(), 150 * 140 - 1);
    folder.refuses("phase phase.tif -o again.tif", &["phase.tif", "Float32"]);
}
