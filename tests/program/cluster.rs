//! Runs of several processes: what crosses between them, and what becomes of those that are lost.

use std::sync::atomic::Ordering::SeqCst;

use libc::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};

use crate::failures::{LINK, SLOWLY, has_output, slow_stack, start_and_wait, wait_for_blocks};
use crate::hosts::{Hosts, WITH_SECRET, children_of, signal_host};
use crate::prelude::*;

const SEGMENT: &str = "segment scene.tif -o out/labels.tif -w 1 --step 8 --tile 128";
const IMPATIENTLY: &str = "link stack -o out -w 1 --peer-timeout 2";

/// Makes a stack that takes a few seconds to link with the slowest instruction set.
fn short_stack() -> Folder {
    Folder::with_stack("768x128", 8)
}

/// Makes a scene for [`SEGMENT`], in which every two hosts exchange borders or progress.
fn scene(size: &str) -> Folder {
    let folder = Folder::new();
    folder.run(&format!("simulate scene -o scene.tif --size {size}"));
    folder
}

/// Starts `line` on `hosts`, and waits until they have joined and begun.
fn under_way(folder: &Folder, hosts: &Hosts, line: &str) -> Vec<Child> {
    let parts = hosts.start(&format!("{SLOWLY}\n{WITH_SECRET}"), line);
    wait_for_blocks(folder, 0);
    parts
}

fn assert_same_as_one_process(folder: &Folder) {
    folder.run("link stack -o clean");
    folder.assert_same_bits("out", "clean");
}

/// Returns the warnings of a command that succeeds.
fn warnings(command: Child) -> String {
    let output = command.wait_with_output().unwrap();
    let warnings = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{warnings}");
    warnings
}

#[test]
fn a_secret_hides_the_traffic_and_changes_no_pixel() {
    let folder = scene("600x600");
    let clean = folder.labels("scene.tif --step 8");
    for (setup, is_readable) in [("unset SWATHFLOW_SECRET", true), (WITH_SECRET, false)] {
        let hosts = Hosts::new(&folder, 2);
        hosts.start(setup, SEGMENT).into_iter().for_each(|part| drop(succeeded(part)));
        let carried = hosts.cable(0, 1).carried.lock().unwrap();
        let shows =
            |text: &[u8]| carried.windows(text.len()).filter(|&bytes| bytes == text).count();
        // The headers of a dataflow's messages are mostly zeros.
        assert_eq!([shows(b"in tiles of") > 0, shows(&[0; 12]) > 100], [is_readable; 2]);
        assert_eq!(shows(b"known-to-the-hosts"), 0);
        assert_eq!(folder.read::<u32>("out/labels.tif"), clean);
        folder.remove("out");
    }
}

#[test]
fn a_bit_that_changes_on_the_way_ends_the_run() {
    let folder = scene("600x600");
    let hosts = Hosts::new(&folder, 2);
    hosts.cable(0, 1).damaged.store(true, SeqCst);
    for part in hosts.start(WITH_SECRET, SEGMENT) {
        failed(part, 1, &["changed on the way"]);
    }
    assert!(!has_output(&folder));
}

#[test]
fn every_host_names_one_that_is_killed_or_frozen() {
    for (victim, fault, cause) in
        [(2, SIGKILL, "stopped"), (2, SIGSTOP, "silent for 2s"), (0, SIGSTOP, "silent for 2s")]
    {
        let folder = short_stack();
        let hosts = Hosts::new(&folder, 3);
        let mut parts = under_way(&folder, &hosts, IMPATIENTLY);
        let mut lost = parts.remove(victim);
        signal(lost.id(), fault);
        parts
            .into_iter()
            .for_each(|part| failed(part, 1, &[&format!("process {victim} at"), cause]));
        signal(lost.id(), SIGCONT);
        assert!(!lost.wait().unwrap().success() && !has_output(&folder));
    }
}

#[test]
fn a_cut_between_two_hosts_that_both_reach_process_0_is_noticed() {
    let folder = scene("4096x1024");
    let hosts = Hosts::new(&folder, 3);
    let setup = format!("{SLOWLY}\n{WITH_SECRET}");
    let parts = hosts.start(&setup, &format!("{SEGMENT} --peer-timeout 2"));
    wait_until(|| hosts.cable(1, 2).carried.lock().unwrap().len() > 20_000);
    hosts.cable(1, 2).cut.store(true, SeqCst);
    parts.into_iter().for_each(|part| failed(part, 1, &["silent for 2s"]));
    assert!(!has_output(&folder));
}

#[test]
fn a_run_that_is_suspended_as_a_whole_goes_on() {
    let folder = short_stack();
    let supervisor = start_and_wait(&folder, &format!("{IMPATIENTLY} -n 2"), 0);
    let everyone = [children_of(&supervisor), vec![supervisor.id()]].concat();
    everyone.iter().for_each(|&process| signal(process, SIGSTOP));
    std::thread::sleep(std::time::Duration::from_secs(3));
    everyone.iter().for_each(|&process| signal(process, SIGCONT));
    assert_eq!(warnings(supervisor), "");
}

#[test]
fn a_run_under_nohup_outlasts_a_hangup() {
    let folder = short_stack();
    let as_nohup = format!("{SLOWLY}\ntrap '' HUP");
    let supervisor = folder.start_after(&as_nohup, &format!("{LINK} -n 2"));
    wait_for_blocks(&folder, 0);
    children_of(&supervisor)
        .into_iter()
        .chain([supervisor.id()])
        .for_each(|process| signal(process, libc::SIGHUP));
    assert_eq!(warnings(supervisor), "");
}

#[test]
fn a_supervisor_starts_again_after_a_kill_and_after_a_freeze() {
    let folder = short_stack();
    let supervisor = start_and_wait(&folder, &format!("{IMPATIENTLY} -n 2"), 0);
    let first = children_of(&supervisor);
    signal(first[0], SIGKILL);
    let has_started = |id: &&u32| {
        let threads = fs::read_dir(format!("/proc/{id}/task")).map_or(0, Iterator::count);
        !first.contains(id) && threads > 1
    };
    wait_until(|| children_of(&supervisor).iter().filter(has_started).count() == 2);
    signal(children_of(&supervisor)[1], SIGSTOP);
    let warnings = warnings(supervisor);
    let [killed, frozen] = Vec::from_iter(warnings.lines())[..] else { panic!("{warnings}") };
    assert!(killed.contains("process 0 stopped unexpectedly (signal: 9"));
    assert!(killed.contains("restart 1 of 2"));
    assert!(frozen.contains("process 1 is frozen") && frozen.contains("restart 2 of 2"));
    assert_same_as_one_process(&folder);
}

#[test]
fn a_supervisor_gives_up_after_its_restarts() {
    let folder = slow_stack();
    // Each process is killed after a second of work.
    let limited = format!("{SLOWLY}\nulimit -t 1");
    let output = folder
        .command(&limited, "link stack -o out -w 1 -n 2 --restarts 1 --window 41x41")
        .output()
        .unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    let kinds =
        Vec::from_iter(message.lines().filter_map(|line| Some(line.split_once(": process")?.0)));
    assert_eq!((output.status.code(), kinds), (Some(1), vec!["warning", "error"]), "{message}");
    assert!(!has_output(&folder));
}

#[test]
fn the_supervisors_of_several_hosts_find_each_other_again() {
    let folder = short_stack();
    let hosts = Hosts::new(&folder, 3);
    let supervisors = under_way(&folder, &hosts, &format!("{LINK} --restarts 1"));
    signal(children_of(&supervisors[1])[0], SIGKILL);
    for warning in supervisors.into_iter().map(warnings) {
        assert!(warning.contains("process 1 ") && warning.contains("restart 1 of 1"), "{warning}");
    }
    assert_same_as_one_process(&folder);
}

#[test]
fn the_others_finish_without_process_0_which_does_no_harm_when_it_comes_back() {
    let folder = short_stack();
    let hosts = Hosts::new(&folder, 3);
    let line = format!("{IMPATIENTLY} --join-timeout 4 --restarts 1 --json");
    let [frozen, leader, follower] = under_way(&folder, &hosts, &line).try_into().unwrap();
    signal_host(&frozen, SIGSTOP);
    let output = leader.wait_with_output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && said.contains("going on without process 0 at"), "{said}");
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["processes"], 2);
    warnings(follower);
    let before = folder.listing();
    signal_host(&frozen, SIGCONT);
    let output = frozen.wait_with_output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    // It has lost either a process, and then finds the result up to date, or its lock.
    assert!(output.status.success() || said.contains("error: "), "{said}");
    assert_eq!(folder.listing(), before, "{said}");
    assert_same_as_one_process(&folder);
}

#[test]
fn a_workflow_goes_on_without_a_frozen_process_0_that_holds_its_lock() {
    let folder = short_stack();
    folder.put("flow.toml", "[[step]]\nname='a'\ncommand='link'\ninputs=['stack']\noutput='out'");
    let hosts = Hosts::new(&folder, 2);
    let line = "run flow.toml -w 1 --peer-timeout 2 --join-timeout 4 --restarts 1";
    let [mut frozen, other] = under_way(&folder, &hosts, line).try_into().unwrap();
    signal_host(&frozen, SIGSTOP);
    assert!(warnings(other).contains("going on without process 0 at"));
    frozen.kill().and_then(|()| frozen.wait()).unwrap();
    assert_same_as_one_process(&folder);
}

#[test]
fn hosts_may_differ_in_workers_and_processes_on_one_host_share_its_defaults() {
    let folder = Folder::with_stack("300x300", 4);
    folder.write_hosts(2);
    let summary = |line: &str, options: [&str; 2]| {
        let start = |at: usize| {
            folder.start(&format!("{line} --json -n 2 -p {at} -h hosts {}", options[at]))
        };
        let [printed, _] = [0, 1].map(start).map(succeeded);
        serde_json::from_str::<Value>(&printed).unwrap()
    };
    assert_eq!(summary("displacement stack -o out", ["-w 1", "-w 3"])["workers"], 3);
    folder.run("displacement stack -o clean");
    folder.assert_same_bits("out", "clean");
    let by_hand = summary("link stack -o linked", [""; 2]);
    let planned = folder.json("link stack -o other -n 2 --dry-run");
    for key in ["workers", "memory_budget"] {
        assert_eq!(by_hand[key], planned[key]);
    }
}

#[test]
fn not_even_a_frozen_process_outlives_its_supervisor() {
    for (end, status, message) in
        [(SIGKILL, None, ""), (SIGTERM, Some(130), "error: interrupted\n")]
    {
        let folder = short_stack();
        let supervisor = start_and_wait(&folder, &format!("{LINK} -n 3"), 0);
        signal(children_of(&supervisor)[1], SIGSTOP);
        signal(supervisor.id(), end);
        // The processes share the supervisor's stderr, which ends only when they all have.
        let output = supervisor.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (status, message.as_bytes()));
        assert!(!has_output(&folder));
    }
}

#[test]
fn ctrl_c_ends_a_process_that_is_stuck_in_reading() {
    let folder = Folder::new();
    let stuck = folder.start_after("mkfifo scene.tif", "segment scene.tif -o labels.tif");
    // Nobody writes to the pipe, so opening it never returns.
    wait_until(|| {
        let threads = fs::read_dir(format!("/proc/{}/task", stuck.id())).unwrap().flatten();
        let mut names = threads.flat_map(|thread| fs::read_to_string(thread.path().join("comm")));
        names.any(|name| name == "ctrl-c\n")
    });
    signal(stuck.id(), libc::SIGINT);
    failed(stuck, 130, &["interrupted"]);
}

#[test]
fn slurm_gives_each_process_its_place_only_with_a_host_file() {
    let folder = Folder::with_stack("40x40", 3);
    folder.write_hosts(2);
    let task = |task: &str, line: &str| {
        folder.start_after(&format!("export SLURM_NTASKS=2 SLURM_PROCID={task}"), line)
    };
    let [first, second] =
        ["0", "1"].map(|number| task(number, "link stack -o out -w 1 -h hosts --json"));
    assert!(succeeded(first).contains(r#""processes":2"#) && succeeded(second).is_empty());
    assert!(succeeded(task("1", "link stack -o alone --json")).contains(r#""processes":1"#));
    failed(task("x", "link stack -o out -h hosts"), 2, &["SLURM_PROCID is `x`"]);
    let outside_slurm =
        folder.command("unset SLURM_PROCID", "link stack -o out -n 2 -h hosts").spawn();
    failed(outside_slurm.unwrap(), 2, &["--hostfile needs -p"]);
}

#[test]
fn the_log_names_each_process_and_the_one_that_is_waited_for() {
    let folder = short_stack();
    let line = "displacement stack -o out -w 1 -n 2 -v --json";
    let supervisor = folder.start_after(SLOWLY, line);
    wait_for_blocks(&folder, 0);
    let second = children_of(&supervisor)[1];
    signal(second, SIGSTOP);
    std::thread::sleep(std::time::Duration::from_secs(2));
    signal(second, SIGCONT);
    let output = supervisor.wait_with_output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(serde_json::from_slice::<Value>(&output.stdout).is_ok(), "{log}");
    for pattern in [
        r"\[supervisor\].* started process 1",
        r"\[process 1\].* all 2 processes joined",
        r"\[process 0\].* for process 1 to|\[process 0\].* worker 0: .* parked [0-9.]+s",
        r"\[process 1\].* worker 1: busy .* CPU",
        r"\[process 1\].* process 0 at .* sent [1-9]",
        r"\[process 1\].* in the operator ",
        r"\[process 0\].* link: committed in ",
    ] {
        assert!(regex_lite::Regex::new(pattern).unwrap().is_match(&log), "{pattern}: {log}");
    }
}

#[test]
fn the_log_is_off_until_it_is_asked_for_and_hides_secrets() {
    // A local folder, whose path only looks like an address with a password.
    let folder = Folder::new();
    let file = "site:/user:hush@work/flow.toml";
    let log = |setup, output: &str| {
        folder.put(file, format!("[[step]]\nname='a'\nprogram=['true']\noutput='{output}'"));
        warnings(folder.start_after(setup, &format!("run ./{file}")))
    };
    assert_eq!(log("", "first.txt"), "");
    let log = log("export RUST_LOG=swathflow_workflow=debug", "second.txt");
    assert!(log.contains("site:/work/") && !log.contains("hush"), "{log}");
    assert!(!log.contains("swathflow_runner"), "{log}");
}
