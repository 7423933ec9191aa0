//! Faults in the middle of a run, and what a second run makes of the first.

use std::time::Duration;

use crate::prelude::*;

/// The slowest instruction set gives the tests time to step in.
pub const SLOWLY: &str = "export SWATHFLOW_SIMD=baseline";
pub const LINK: &str = "link stack -o out -w 1";

pub fn slow_stack() -> Folder {
    Folder::with_stack("2560x128", 12)
}

/// Starts a run, and waits until its journal has at least `blocks`.
pub fn start_and_wait(folder: &Folder, line: &str, blocks: usize) -> Child {
    let child = folder.start_after(SLOWLY, line);
    wait_for_blocks(folder, blocks);
    child
}

pub fn wait_for_blocks(folder: &Folder, blocks: usize) {
    let journal = || fs::read_to_string(folder.at("out/.swathflow/folder/journal"));
    wait_until(|| journal().is_ok_and(|text| text.matches("]]").count() >= blocks));
}

pub fn has_output(folder: &Folder) -> bool {
    folder.paths_in("out/").iter().any(|name| !name.starts_with("out/.swathflow"))
}

#[test]
fn a_full_disk_gives_one_line_and_no_output() {
    let folder = Folder::with_stack("200x200", 4);
    folder.run("simulate scene -o scene.tif");
    let before = folder.listing();
    for line in [
        "link stack -o out",
        "filter stack -o out -n 2",
        "segment scene.tif -o out/labels.tif --step 5 -n 2",
    ] {
        // A limit on file size fails a write as a full disk does, and needs no privileges.
        failed(
            folder.start_after("ulimit -f 100", line),
            1,
            &["cannot write out/", "File too large"],
        );
        assert_eq!(folder.listing(), before);
    }
}

#[test]
fn an_error_in_a_process_started_by_hand_ends_the_others() {
    let folder = Folder::with_stack("40x40", 3);
    folder.write_hosts(2);
    for (other, words) in
        [("absent", &["absent"][..]), ("stack --alpha 0.2", &["the job differs", "0.2"])]
    {
        let parts = [(0, "stack"), (1, other)].map(|(process, input)| {
            folder.start(&format!("link {input} -o out -w 1 -n 2 -p {process} -h hosts"))
        });
        parts.into_iter().for_each(|part| failed(part, 1, words));
        assert!(!folder.has("out"));
    }
}

#[test]
fn a_second_run_is_refused_and_an_interrupt_exits_130() {
    let folder = slow_stack();
    let first = start_and_wait(&folder, LINK, 0);
    signal(first.id(), libc::SIGSTOP);
    folder.fails(LINK, &["another run"]);
    signal(first.id(), libc::SIGINT);
    signal(first.id(), libc::SIGCONT);
    failed(first, 130, &["interrupted"]);
    assert!(!has_output(&folder));
}

#[test]
fn a_killed_run_continues_on_any_split_and_is_never_mixed_with_other_work() {
    let folder = slow_stack();
    for (rerun, continues) in [("--tile 100 -n 2", true), ("--alpha 0.2", false)] {
        let first = start_and_wait(&folder, LINK, 3 * 14);
        kill(first);
        assert!(!has_output(&folder));
        let summary = folder.json(&format!("{LINK} {rerun}"));
        assert_eq!(summary["resumed_rows"].as_u64().unwrap() >= 128, continues);
        folder.run(&format!("link stack -o clean --overwrite {rerun}"));
        folder.assert_same_bits("out", "clean");
        assert!(!folder.has("out/.swathflow"));
        folder.remove("out");
    }
}

#[test]
fn what_was_damaged_while_a_run_was_stopped_is_made_again() {
    let folder = slow_stack();
    folder.run("link stack -o clean");
    // Rows of blocks before the damage are kept, and a header is written anew.
    kill(start_and_wait(&folder, LINK, 6 * 15));
    let hidden = |name: &str| format!("out/.swathflow/folder/{name}");
    let journal = String::from_utf8(folder.bytes(&hidden("journal"))).unwrap();
    let lists = journal.lines().filter_map(|line| serde_json::from_str(line).ok());
    let mut entries = lists.flat_map(|list: Vec<(usize, usize, u64, [usize; 2])>| list);
    let (.., [offset, length]) = entries.find(|entry| (entry.0, entry.1) == (1, 2)).unwrap();
    for (file, at) in [("1.tif", offset + length / 2), ("0.tif", 0)] {
        let mut bytes = folder.bytes(&hidden(file));
        bytes[at] ^= 1;
        fs::write(folder.at(&hidden(file)), bytes).unwrap();
    }
    assert_eq!(folder.json(LINK)["resumed_rows"], 256);
    folder.assert_same_bits("out", "clean");
}

#[test]
fn processes_that_are_started_together_share_the_default_budget() {
    let folder = Folder::with_stack("40x40", 3);
    let budget = |processes: u64| {
        let summary = folder.json(&format!("link stack -o out{processes} -n {processes}"));
        summary["memory_budget"].as_u64().unwrap()
    };
    assert_eq!(budget(3), budget(1) / 3);
}

#[test]
fn a_killed_segmentation_continues_with_the_same_labels_and_table() {
    let folder = Folder::new();
    folder.run("simulate scene -o scene.tif --size 12000x400");
    // The rows that are journalled when it is killed. Its notes may lag behind those, or be lost.
    for (options, journal, keeps_notes) in [
        ("", "labels.tif", true),
        ("--strategy checkerboard --tile 120 --min-size 9", "labels.unmerged", true),
        ("", "labels.tif", false),
        ("--min-size 9", "labels.tif", true),
    ] {
        let line = |to: &str| {
            format!(
                "segment scene.tif -o {to}/labels.tif --table {to}/table.csv --mean {to}/mean.tif --step 6 {options}"
            )
        };
        let first = folder.start(&format!("{} -w 1", line("out")));
        let hidden = folder.at("out/.swathflow").join(format!("file-{journal}"));
        // Held up now and then, it passes checkpoints however fast the machine is.
        wait_until(|| {
            signal(first.id(), libc::SIGCONT);
            std::thread::sleep(Duration::from_millis(10));
            signal(first.id(), libc::SIGSTOP);
            let text = fs::read_to_string(hidden.join("journal"));
            std::thread::sleep(Duration::from_millis(if text.is_ok() { 100 } else { 0 }));
            text.is_ok_and(|text| text.matches("]]").count() >= 16)
        });
        kill(first);
        if !keeps_notes {
            fs::remove_file(hidden.join("notes.json")).unwrap();
        }
        let resumed = folder.json(&format!("{} -n 2 -w 2", line("out")));
        let clean = folder.json(&format!("{} --overwrite", line("clean")));
        assert!(resumed["resumed_rows"].as_u64().unwrap() >= 1024, "{options}");
        assert_eq!(resumed["segments"], clean["segments"]);
        folder.assert_same_bits("out", "clean");
        assert!(!folder.has("out/.swathflow"));
        let [ours, expected] =
            ["out", "clean"].map(|to| fs::read(folder.at(to).join("table.csv")).unwrap());
        assert!(ours == expected);
        folder.remove("out");
    }
}
