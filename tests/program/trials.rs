//! Seeded trials: one fault, at a random moment, on any of three hosts.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::hosts::{Hosts, WITH_SECRET};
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
}

const FAULTS: [Fault; 4] = [Fault::Kill, Fault::Freeze, Fault::CutLink, Fault::FullDisk];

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
        // Only process 0 writes.
        let victim = if fault == Fault::FullDisk { 0 } else { random.random_range(0..HOSTS) };
        let (other, moment) = ((victim + random.random_range(1..HOSTS)) % HOSTS, random.random());
        let trial = format!("seed {seed}: {fault:?} on {victim} at {moment:.2} of `{}`", self.line);

        let mut parts = hosts.start(WITH_SECRET, &self.line);
        std::thread::sleep(self.time.mul_f64(moment));
        match fault {
            Fault::Kill => signal(parts[victim].id(), libc::SIGKILL),
            Fault::Freeze => signal(parts[victim].id(), libc::SIGSTOP),
            Fault::CutLink => hosts.cable(victim, other).cut.store(true, SeqCst),
            Fault::FullDisk => fill_disk(parts[victim].id()),
        }
        let ended = all_end(&mut parts, (fault == Fault::Freeze).then_some(victim)) && {
            (fault == Fault::Freeze).then(|| signal(parts[victim].id(), libc::SIGCONT));
            all_end(&mut parts, None)
        };
        parts.iter_mut().for_each(|part| part.kill().unwrap());
        assert!(ended, "{trial}: a process hangs");

        let (found, mut stopped) = (results(folder), false);
        for (host, part) in parts.into_iter().enumerate() {
            let output = part.wait_with_output().unwrap();
            let message = String::from_utf8_lossy(&output.stderr);
            match output.status.code() {
                Some(0) => assert!(found == self.results, "{trial}: {host} claims success"),
                Some(1) => assert!(
                    message.lines().count() == 1
                        && ["process ", "too large"].iter().any(|cause| message.contains(cause)),
                    "{trial}: {message}"
                ),
                None if fault == Fault::Kill && host == victim => {}
                _ => panic!("{trial}: {host} ended with {}: {message}", output.status),
            }
            stopped |= host == 0 && !output.status.success();
        }
        for (name, digest) in &found {
            assert!(self.results.get(name) == Some(digest), "{trial}: {name}");
        }

        // A finished file, unlike a folder, is refused without this.
        let overwrite = if found.contains_key("out/labels.tif") { "--overwrite" } else { "" };
        let split =
            format!("-n {} --tile {}", random.random_range(1..=3), random.random_range(64..300));
        folder.run(&format!("{} {split} {overwrite}", self.line));
        assert!(results(folder) == self.results, "{trial}: the next run differs");
        folder.remove("out");
        stopped
    }
}

/// `SWATHFLOW_TRIALS` sets their number. Each prints a line for the benchmark.
#[test]
fn no_fault_hangs_a_run_or_spoils_an_output_and_the_next_run_equals_a_clean_one() {
    let count =
        std::env::var("SWATHFLOW_TRIALS").map_or(FAULTS.len(), |count| count.parse().unwrap());
    let folder = Folder::with_stack("1024x384", 8);
    folder.run("simulate scene -o scene.tif --size 4096x1024");
    folder.run("interfere stack -o pairs --nearest 1");
    let jobs = Vec::from_iter(JOBS.iter().take(count).map(|job| Clean::run(&folder, job)));
    for seed in 0..count {
        let fault = FAULTS[seed % FAULTS.len()];
        let stopped = jobs[seed % JOBS.len()].trial(&folder, fault, seed as u64);
        println!("\ntrial {}", json!({ "fault": format!("{fault:?}"), "stopped": stopped }));
    }
}
