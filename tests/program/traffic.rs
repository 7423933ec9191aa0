//! The bytes that jobs move, and work that is cut into regions or runs side by side.

use crate::prelude::*;

fn total(summary: &Value, key: &str) -> u64 {
    summary[key].as_array().unwrap().iter().map(|bytes| bytes.as_u64().unwrap()).sum()
}

fn bytes_in(folder: &Folder, name: &str) -> u64 {
    let files =
        fs::read_dir(folder.at(name)).unwrap().map(|file| file.unwrap().metadata().unwrap());
    files.filter(fs::Metadata::is_file).map(|file| file.len()).sum()
}

/// Runs `line`, and returns the bytes that it has read.
fn bytes_read(folder: &Folder, line: &str) -> u64 {
    let child = folder.start(line);
    let state = || fs::read_to_string(format!("/proc/{}/stat", child.id())).unwrap();
    wait_until(|| state().contains(") Z "));
    let counts = fs::read_to_string(format!("/proc/{}/io", child.id())).unwrap();
    succeeded(child);
    counts.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
fn no_pixels_cross_between_the_processes_of_a_local_pass() {
    let folder = Folder::with_stack("600x700", 6);
    let input = bytes_in(&folder, "stack");
    for command in ["link", "filter", "interfere", "coregister"] {
        folder.run(&format!("{command} stack -o one --overwrite"));
        let summary =
            folder.json(&format!("{command} stack -o three -n 3 -w 2 --tile 100 --overwrite"));
        assert!(total(&summary, "bytes_received") < input / 100, "{command}: {summary}");
        folder.assert_same_bits("one", "three");
    }
}

#[test]
fn the_least_budget_narrows_the_regions_and_reads_the_input_under_three_times() {
    let folder = Folder::with_stack("300x4200", 8);
    let input = bytes_in(&folder, "stack");
    folder.run("interfere stack -o roomy");
    let line = "interfere stack -o tight -w 1 --min-coverage 0";
    let read = bytes_read(&folder, &format!("{line} --memory {}", folder.memory_floor(line)));
    assert!((input * 11 / 10..3 * input).contains(&read), "{read} of {input}");
    folder.assert_same_bits("roomy", "tight");
}

#[test]
fn a_dry_run_reads_under_half_of_the_input() {
    let folder = Folder::with_stack("1024x1024", 6);
    let read = bytes_read(&folder, "displacement stack -o out --dry-run");
    assert!(read < bytes_in(&folder, "stack") / 2, "{read}");
}

#[test]
fn the_files_of_a_workflow_run_side_by_side() {
    let folder = Folder::new();
    for seed in 0..5 {
        folder.run(&format!("simulate scene -o scenes/{seed}.tif --size 90x120 --seed {seed}"));
        folder.run(&format!("segment scenes/{seed}.truth.tif -o alone/{seed}.tif"));
    }
    let step = "[[step]]\nname='cut'\ncommand='segment'\nfor-each={file='scenes/*.truth.tif'}\noutput='shared/{name}.tif'";
    folder.put("flow.toml", step);
    let processes = |events: String| {
        let events = events.lines().map(|line| line.parse::<Value>().unwrap());
        Vec::from_iter(events.filter_map(|event| event["summary"]["processes"].as_u64()))
    };
    assert_eq!(processes(folder.run("run flow.toml -n 2 --json")), [1, 1, 1, 1, 2]);
    folder.assert_same_bits("alone", "shared");
    assert_eq!(processes(folder.run("run flow.toml -n 2 --json")), [0; 0]);
}
