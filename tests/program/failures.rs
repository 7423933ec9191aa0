//! Faults in the middle of a run, and what a second run makes of the first.

use std::time::Duration;

use crate::prelude::*;

/// The slowest instruction set gives the tests time to step in.
pub const SLOWLY: &str = "export SWATHFLOW_SIMD=baseline";
pub const LINK: &str = "link stack -o out -w 1";

pub fn slow_stack() -> Folder {
    Folder::with_stack("2560x128", 12)
}

/// Starts a run, and waits until it has stored at least `blocks`.
pub fn start_and_wait(folder: &Folder, line: &str, blocks: usize) -> Child {
    let child = folder.start_after(SLOWLY, line);
    wait_for_blocks(folder, blocks);
    child
}

pub fn wait_for_blocks(folder: &Folder, blocks: usize) {
    let hidden = folder.at("out/.swathflow/folder");
    wait_until(|| !attempts(&hidden).is_empty() && stored_blocks(&hidden).len() >= blocks);
}

/// A block that a shard lists: its file, its number, its checksum, and its offset and length.
type Entry = (usize, usize, u32, [usize; 2]);

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Lists the folders of the attempts in an output's `hidden` folder.
fn attempts(hidden: &Path) -> Vec<PathBuf> {
    entries_of(hidden).filter(|path| path.join("shards").is_dir()).collect()
}

fn blocks_in(shard: &Path) -> Vec<Entry> {
    let text = fs::read_to_string(shard).unwrap_or_default();
    text.lines().nth(1).and_then(|line| serde_json::from_str(line).ok()).unwrap_or_default()
}

/// Lists the blocks that the shards in an output's `hidden` folder have.
pub fn stored_blocks(hidden: &Path) -> Vec<Entry> {
    let shards = attempts(hidden).into_iter().flat_map(|it| entries_of(&it.join("shards")));
    shards.flat_map(|shard| blocks_in(&shard)).collect()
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
    kill(start_and_wait(&folder, LINK, 6 * 15));
    let hidden = folder.at("out/.swathflow/folder");
    let (attempt, stored) = (attempts(&hidden).remove(0), stored_blocks(&hidden));
    let flip = |path: PathBuf, at: usize| {
        let mut bytes = fs::read(&path).unwrap();
        bytes[at] ^= 1;
        fs::write(path, bytes).unwrap();
    };
    let (.., [offset, length]) = stored.iter().find(|entry| (entry.0, entry.1) == (1, 2)).unwrap();
    flip(attempt.join("1.tif"), offset + length / 2);
    // A header is written anew.
    flip(attempt.join("0.tif"), 0);
    let (_, cut, _, [offset, _]) =
        *stored.iter().filter(|it| it.0 == 3).max_by_key(|it| it.3).unwrap();
    resize(attempt.join("3.tif"), |_| offset as u64 + 1);
    // This shard would swap two blocks, each of which has its own checksum.
    let shard = fs::read_to_string(attempt.join("shards/0-0")).unwrap();
    let [first, second] =
        [0, 1].map(|at| stored.iter().find(|it| (it.0, it.1) == (2, at)).unwrap());
    let swapped = json!([(2, 1, first.2, first.3), (2, 0, second.2, second.3)]);
    let forged = format!("{}\n{swapped}\n", shard.lines().next().unwrap());
    fs::write(attempt.join("shards/9-9"), forged).unwrap();

    // All else is kept, also below the damage.
    let files = folder.rasters_in("clean").len();
    let is_whole = |&block: &usize| stored.iter().filter(|it| it.1 == block).count() == files;
    let kept = (0..20).filter(is_whole).filter(|block| ![2, cut].contains(block)).count();
    assert_eq!(folder.json(&format!("{LINK} -n 2"))["resumed_rows"], 128 * kept);
    folder.assert_same_bits("out", "clean");
}

#[test]
fn a_run_that_wakes_after_another_has_taken_over_changes_nothing() {
    let folder = slow_stack();
    let first = start_and_wait(&folder, LINK, 1);
    signal(first.id(), libc::SIGSTOP);
    // So it is where a lock has lapsed.
    folder.remove("out/.swathflow/folder/claim-1");
    folder.run(LINK);
    let finished = folder.listing();
    signal(first.id(), libc::SIGCONT);
    failed(first, 1, &["taken over"]);
    assert_eq!(folder.listing(), finished);
    folder.run("link stack -o clean");
    folder.assert_same_bits("out", "clean");
}

#[test]
fn a_host_that_does_not_reach_the_output_stops_the_run() {
    let folder = Folder::with_stack("40x40", 3);
    folder.write_hosts(2);
    let parts = [(0, "out"), (1, "elsewhere")].map(|(process, output)| {
        folder.start(&format!("link stack -o {output} -w 1 -n 2 -p {process} -h hosts"))
    });
    parts.into_iter().for_each(|part| failed(part, 1, &["elsewhere", "every host must reach"]));
    assert!(!folder.has("out") && !folder.has("elsewhere"));
}

#[test]
fn a_kill_at_any_step_of_a_commit_is_finished_by_the_same_command() {
    if Command::new("strace")
        .args(["-o", "/dev/null", "true"])
        .status()
        .is_ok_and(|it| it.success())
    {
        [
            "segment scene.tif -o OUT/labels.tif --table OUT/table.csv --mean OUT/mean.tif",
            "shp stack -o OUT",
        ]
        .into_iter()
        .for_each(kill_at_each_rename);
    } else {
        skip("strace is not installed, or may not trace");
    }
}

/// Kills `line` before its first rename, then before its second, and so on until it gets through.
fn kill_at_each_rename(line: &str) {
    let folder = Folder::with_stack("20x30", 3);
    folder.run("simulate scene -o scene.tif --size 60x60");
    folder.run(&line.replace("OUT", "clean"));
    let line = format!("{} -w 1", line.replace("OUT", "out"));
    for count in 1.. {
        let kill = format!("inject=/^rename:signal=KILL:when={count}");
        let mut command = Command::new("strace");
        command.args(["-o", "/dev/null", "-e", &kill, env!("CARGO_BIN_EXE_swathflow")]);
        if command
            .args(line.split(' '))
            .current_dir(folder.at(""))
            .output()
            .unwrap()
            .status
            .success()
        {
            return assert!(count > 3);
        }
        folder.run(&line);
        folder.assert_same_bits("out", "clean");
        let names =
            |to: &str| Vec::from_iter(folder.paths_in(to).iter().map(|it| it.replace(to, "")));
        assert_eq!(names("out/"), names("clean/"));
        folder.remove("out");
    }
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
    // The rows that are stored when it is killed. Its notes may lag behind those, or be lost.
    for (options, stored, keeps_notes) in [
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
        let hidden = folder.at("out/.swathflow").join(format!("file-{stored}"));
        // Held up now and then, it passes checkpoints however fast the machine is. It then runs for a tenth of the time.
        crate::support::wait_at_most(Duration::from_secs(600), || {
            signal(first.id(), libc::SIGCONT);
            std::thread::sleep(Duration::from_millis(10));
            signal(first.id(), libc::SIGSTOP);
            let has_begun = !attempts(&hidden).is_empty();
            std::thread::sleep(Duration::from_millis(if has_begun { 100 } else { 0 }));
            stored_blocks(&hidden).len() >= 16
        });
        kill(first);
        if !keeps_notes {
            let is_notes = |path: &PathBuf| path.extension().is_some_and(|end| end == "notes");
            fs::remove_file(entries_of(&hidden).find(is_notes).unwrap()).unwrap();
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
