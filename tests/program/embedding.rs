//! The operators in a dataflow of one's own, beside the program.

#[path = "../../examples/displacement.rs"]
#[expect(dead_code, reason = "its `main` is not called")]
mod example;
#[path = "../../examples/raster_files.rs"]
#[expect(dead_code, reason = "its `main` is not called")]
mod raster_files;

use std::sync::Arc;

use serde_json::json;
use swathflow::prelude::*;
use timely::{CommunicationConfig, Config};

use crate::support::Folder;

fn bytes_of(folder: &Folder, names: &[String]) -> Vec<u8> {
    let values = names.iter().flat_map(|name| folder.read::<f32>(name));
    values.flat_map(f32::to_le_bytes).collect()
}

fn series_files(folder: &Folder, result: &str) -> Vec<String> {
    let series = format!("{result}/timeseries");
    folder.rasters_in(&series).iter().map(|name| format!("{series}/{name}")).collect()
}

#[test]
fn the_example_gives_the_programs_bits_on_one_worker_and_on_two_processes() {
    let folder = Folder::new();
    folder.run("simulate stack -o stack --size 128x192 --dates 20 --atmosphere 0");
    folder.run("displacement stack -o out");
    example::run(Config::thread(), Some(folder.at("one"))).unwrap();
    folder.write_hosts(2);
    let hosts = std::fs::read_to_string(folder.at("hosts")).unwrap();
    std::thread::scope(|threads| {
        for process in 0..2 {
            let communication = CommunicationConfig::Cluster {
                threads: 1,
                process,
                addresses: hosts.lines().map(str::to_owned).collect(),
                report: false,
                zerocopy: false,
            };
            let (config, output) = (Config { communication, ..Config::thread() }, folder.at("two"));
            threads.spawn(|| example::run(config, Some(output)).unwrap());
        }
    });
    let series = series_files(&folder, "out");
    assert_eq!(series.len(), 20);
    for run in ["one", "two"] {
        let written = |name: &str| std::fs::read(folder.at(&format!("{run}/{name}.f32"))).unwrap();
        assert!(
            written("velocity") == bytes_of(&folder, &["out/velocity.tif".to_owned()]),
            "{run}"
        );
        assert!(written("timeseries") == bytes_of(&folder, &series), "{run}");
    }
}

#[test]
fn the_composition_takes_the_programs_options_and_crosses_gaps_as_it_does() {
    let folder = Folder::with_stack("90x140", 18);
    let mut samples = folder.read_stack("stack");
    let names = folder.rasters_in("stack").into_iter().filter(|name| name.ends_with(".slc.tif"));
    std::fs::create_dir(folder.at("holes")).unwrap();
    for (date, name) in names.enumerate() {
        if (6..10).contains(&date) {
            samples.slice_mut(ndarray::s![date, 20..70, 30..100]).fill(Complex32::ZERO);
        }
        let plane = samples.slice(ndarray::s![date..=date, .., ..]).to_owned();
        folder.write_complex(&format!("holes/{name}"), &plane, "");
    }
    let options =
        "--window 9x11 --stride 1x2 --ministack 7 --deramp --atmosphere-filter --wavelength 0.056";
    let summary = folder.json(&format!("displacement holes -o out {options}"));
    assert!(summary["pairs"].as_u64() > Some(48), "no pair crosses the gap");

    let options = json!({ "window": "9x11", "stride": "1x2", "ministack": 7, "deramp": true, "atmosphere-filter": true });
    let displacement: Displacement = serde_json::from_value(options).unwrap();
    let stack = StackMetadata::new(Shape::new(90, 140), (0..18).map(|date| 12 * date), 0.056);
    let (slcs, results) = (Source::from(Tile::whole(samples)), MemorySink::new(Shape::new(90, 70)));
    let sink = Arc::new(results.clone());
    let workers = timely::execute(Config::process(3), move |worker| {
        displacement.run(worker, &stack, slcs.clone(), sink.clone()).unwrap().pixel
    });
    let (row, col) = workers.unwrap().join().remove(0).unwrap();
    assert_eq!(summary["reference_pixel"], json!([row, col]));
    let series = series_files(&folder, "out").into_iter().enumerate();
    let single =
        [layers::VELOCITY, layers::VELOCITY_STD].map(|id| (id, format!("out/{}.tif", id.name)));
    for (id, name) in series.map(|(date, name)| (layers::TIMESERIES.at(date), name)).chain(single) {
        let ours = results.image::<f32>(id).unwrap().into_plane().mapv(f32::to_bits);
        assert!(ours == folder.read::<f32>(&name).mapv(f32::to_bits), "{name}");
    }
}

#[test]
fn the_example_with_files_gives_the_programs_labels_and_replaces_no_file() {
    let folder = Folder::new();
    folder.run("simulate scene -o scene.tif --size 300x400");
    folder.run("segment scene.tif -o program.tif");
    let segment = |output| raster_files::segment_file(&folder.at("scene.tif"), &folder.at(output));
    segment("example.tif").unwrap();
    assert!(folder.read::<u32>("example.tif") == folder.read::<u32>("program.tif"));
    assert!(segment("program.tif").is_err());
}
