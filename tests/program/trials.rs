//! Seeded trials: one fault, at a random moment, on any of three hosts.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::hosts::{Hosts, WITH_SECRET, signal_host};
use crate::prelude::*;

const HOSTS: usize = 3;
const OPTIONS: &str = "-w 1 --peer-timeout 3 --join-timeout 5";

/// Far longer than any trial takes, unless it hangs.
const HANG: Duration = Duration::from_secs(120);

/// Their number shares no factor with that of the faults, so that seeds in a row try every pair.
const JOBS: [&str; 5] = [
    "link stack -o out",
    "segment scene.tif -o out/labels.tif --step 8 --table out/table.csv --mean out/mean.tif",
    "displacement stack -o out",
    "unwrap pairs -o out",
    "filter stack -o out",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Kill,
    Freeze,
    CutLink,
    FullDisk,
    // These strike supervised hosts, which must finish the run.
    KilledForGood,
    FrozenForGood,
    CutInTwo,
}

const FAULTS: [Fault; 7] = [
    Fault::KilledForGood,
    Fault::Freeze,
    Fault::CutInTwo,
    Fault::FullDisk,
    Fault::Kill,
    Fault::FrozenForGood,
    Fault::CutLink,
];

/// The words of which a host's error has one.
const CAUSES: [&str; 2] = ["process ", "too large"];
/// The same for a host that comes too late to a run that has gone on, or has finished.
const LATE_CAUSES: [&str; 4] = ["process ", "have gone on", "has taken over", "exists"];

/// Returns a digest of each table and of each raster's pixels, of those that have their final names.
fn results(folder: &Folder) -> BTreeMap<String, blake3::Hash> {
    let digest = |name: String| {
        let bytes = match name.rsplit_once('.')?.1 {
            "tif" => bytemuck::cast_slice(folder.read_complex(&name).as_slice()?).to_vec(),
            "csv" => folder.bytes(&name),
            _ => return None,
        };
        Some((name, blake3::hash(&bytes)))
    };
    let is_final = |name: &String| name.starts_with("out/") && !name.contains("/.swathflow/");
    folder.listing().into_keys().filter(is_final).filter_map(digest).collect()
}

/// From now on, no file of `process` can grow. That fails a write as a full disk does.
fn fill_disk(process: u32) {
    let limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a live value, and the old limit is not asked for.
    unsafe { libc::prlimit(process as i32, libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut()) };
}

/// Waits for all but the process that is `frozen`.
fn all_end(parts: &mut [Child], frozen: Option<usize>) -> bool {
    let started = Instant::now();
    let awaited = parts.iter_mut().enumerate().filter(|(host, _)| Some(*host) != frozen);
    awaited.into_iter().all(|(_, part)| {
        while part.try_wait().unwrap().is_none() && started.elapsed() < HANG {
            std::thread::sleep(Duration::from_millis(5));
        }
        started.elapsed() < HANG
    })
}

/// A job, and what it gives and takes without a fault.
struct Clean {
    line: String,
    results: BTreeMap<String, blake3::Hash>,
    time: Duration,
}

impl Clean {
    fn run(folder: &Folder, job: &str) -> Self {
        let (line, started) = (format!("{job} {OPTIONS}"), Instant::now());
        let hosts = Hosts::new(folder, HOSTS);
        hosts.start(WITH_SECRET, &line).into_iter().for_each(|part| drop(succeeded(part)));
        let clean = Self { line, time: started.elapsed(), results: results(folder) };
        folder.remove("out");
        clean
    }

    /// Says whether the fault stopped the run.
    fn trial(&self, folder: &Folder, fault: Fault, seed: u64) -> bool {
        let (mut random, hosts) = (Pcg64::seed_from_u64(seed), Hosts::new(folder, HOSTS));
        let victim = random.random_range(0..HOSTS);
        let (other, moment) = ((victim + random.random_range(1..HOSTS)) % HOSTS, random.random());
        let trial = format!("seed {seed}: {fault:?} on {victim} at {moment:.2} of `{}`", self.line);

        let kills = matches!(fault, Fault::Kill | Fault::KilledForGood);
        let freezes = matches!(fault, Fault::Freeze | Fault::FrozenForGood);
        let goes_on =
            matches!(fault, Fault::KilledForGood | Fault::FrozenForGood | Fault::CutInTwo);
        let restarts = u8::from(goes_on);
        let mut parts = hosts.start(WITH_SECRET, &format!("{} --restarts {restarts}", self.line));
        std::thread::sleep(self.time.mul_f64(moment));
        match fault {
            Fault::Kill | Fault::KilledForGood => signal(parts[victim].id(), libc::SIGKILL),
            Fault::Freeze | Fault::FrozenForGood => signal_host(&parts[victim], libc::SIGSTOP),
            Fault::CutLink => hosts.cable(victim, other).cut.store(true, SeqCst),
            Fault::CutInTwo => hosts.cut_off(&[victim]),
            Fault::FullDisk => fill_disk(parts[victim].id()),
        }
        let ended = all_end(&mut parts, freezes.then_some(victim)) && {
            freezes.then(|| signal_host(&parts[victim], libc::SIGCONT));
            all_end(&mut parts, None)
        };
        parts.iter_mut().for_each(|part| part.kill().unwrap());
        assert!(ended, "{trial}: a process hangs");

        let found = results(folder);
        let outputs = Vec::from_iter(parts.into_iter().map(|it| it.wait_with_output().unwrap()));
        let said = Vec::from_iter(outputs.iter().map(|it| String::from_utf8_lossy(&it.stderr)));
        let has_any = |text: &str, words: &[&str]| words.iter().any(|word| text.contains(word));
        for (host, (output, message)) in outputs.iter().zip(&said).enumerate() {
            let is_clear = match output.status.code() {
                Some(0) => found == self.results,
                Some(1) if goes_on => {
                    (host == victim || fault == Fault::CutInTwo)
                        && has_any(message.lines().last().unwrap_or_default(), &LATE_CAUSES)
                }
                Some(1) => message.lines().count() == 1 && has_any(message, &CAUSES),
                code => code.is_none() && kills && host == victim,
            };
            assert!(is_clear, "{trial}: {host} ended with {}: {said:#?}", output.status);
        }
        let has_succeeded = outputs.iter().any(|output| output.status.success());
        assert!(has_succeeded || !goes_on, "{trial}: {said:#?}");
        let stopped = said.iter().any(|message| has_any(message, &["error: ", "restart 1 of"]));
        for (name, digest) in &found {
            assert!(self.results.get(name) == Some(digest), "{trial}: {name}");
        }

        // A file whose run has ended, unlike a folder, is refused without this.
        let is_unfinished = folder.at("out/.swathflow/file-labels.tif/publishing.json").exists();
        let is_taken = found.contains_key("out/labels.tif") && !is_unfinished;
        let overwrite = if is_taken { "--overwrite" } else { "" };
        let split =
            format!("-n {} --tile {}", random.random_range(1..=3), random.random_range(64..300));
        folder.run(&format!("{} {split} {overwrite}", self.line));
        assert!(results(folder) == self.results, "{trial}: the next run differs");
        folder.remove("out");
        stopped
    }
}

/// `SWATHFLOW_TRIALS` sets their number, or their seeds as `FROM..TO`. Each prints a line for the benchmark.
#[test]
fn no_fault_hangs_a_run_or_spoils_an_output_and_the_next_run_equals_a_clean_one() {
    let wanted = std::env::var("SWATHFLOW_TRIALS").unwrap_or(JOBS.len().to_string());
    let (from, to) = wanted.split_once("..").unwrap_or(("0", &wanted));
    let seeds = from.parse::<usize>().unwrap()..to.parse().unwrap();
    let folder = Folder::with_stack("1024x384", 8);
    folder.run("simulate scene -o scene.tif --size 4096x1024");
    folder.run("interfere stack -o pairs --nearest 1");
    let mut jobs = BTreeMap::new();
    for seed in seeds {
        let job = JOBS[seed % JOBS.len()];
        let clean = jobs.entry(job).or_insert_with(|| Clean::run(&folder, job));
        let fault = FAULTS[seed % FAULTS.len()];
        let stopped = clean.trial(&folder, fault, seed as u64);
        println!("\ntrial {}", json!({ "fault": format!("{fault:?}"), "stopped": stopped }));
    }
}
