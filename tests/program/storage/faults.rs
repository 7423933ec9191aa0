//! An object store that fails, a run that dies, and a second run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use swathflow::jobs::{Event, Options, PhaseJob, Resources, execute};
use swathflow::kernels::InstructionSet;
use swathflow::raster::vsi;
use swathflow::runner::{Cluster, Config, Start, Timeouts};
use swathflow::tiles::Status;

use super::relay::{Fate, relay, reply, serve};
use super::seaweed::Store;
use crate::prelude::*;

const LINK: &str = "link @/stack -o @/out -w 1";

/// Starts a relay that applies `fate` to the requests whose head `is_chosen`, and returns its port.
fn failing(store: &Store, is_chosen: fn(&str) -> bool, fate: Fate) -> u16 {
    let choose = move |head: &str| if is_chosen(head) { fate } else { Fate::Served };
    relay(on_loopback(), store.port, choose)
}

#[test]
fn failed_requests_are_repeated_and_change_no_bit() {
    let Some(store) = Store::new() else { return };
    let met = Arc::new(Mutex::new(BTreeMap::<String, Vec<Fate>>::new()));
    let noted = Arc::clone(&met);
    let port = relay(on_loopback(), store.port, move |head| {
        let kind = if head.contains("delimiter=") { "LIST" } else { &head[..3] };
        let mut noted = noted.lock().unwrap();
        let fates = noted.entry(kind.to_owned()).or_default();
        fates.push(Fate::drawn(fates.len()));
        fates[fates.len() - 1]
    });
    for line in [
        // GDAL would fill a failed read of these with zeros.
        "simulate stack -o @/stack --size 140x300 --dates 4 --format ENVI",
        "displacement @/stack -o @/motion -n 2 -w 1",
        // Large enough to go up in parts.
        "simulate scene -o @/scene.img --size 1000x1100 --bands 8 --format ENVI",
    ] {
        store.folder.run(&line.replace('@', "local"));
        // Listings then take several requests.
        succeeded(store.start_via(port, "export AWS_MAX_KEYS=8", &line.replace('@', "@/all")));
    }
    store.assert_same("all", "local");
    for kind in ["GET", "LIST", "PUT"] {
        assert_eq!(BTreeSet::from_iter(&met.lock().unwrap()[kind]).len(), 4, "{kind}");
    }
}

#[test]
fn what_stays_out_of_reach_is_an_error_and_never_zeros_or_an_absent_file() {
    let Some(store) = Store::new() else { return };
    store.run("simulate stack -o @/stack --size 200x200 --dates 3 --format ENVI");
    type Chosen = fn(&str) -> bool;
    let cases: [(Chosen, Fate, &str); 4] = [
        (
            |head| head.contains("0113.slc.img ") && !head.contains("bytes=0-"),
            Fate::Cut,
            "20200113.slc.img",
        ),
        (|head| head.contains("0125.slc.img.aux.xml "), Fate::BUSY, "20200125.slc.img.aux.xml"),
        (|head| head.contains("%2Fstack%2F"), Fate::Dropped, "@/stack"),
        (
            |head| head.starts_with("PUT") && head.contains("0113.slc.tif"),
            Fate::BUSY,
            "cannot write @/out/20200113.slc.tif",
        ),
    ];
    for (is_chosen, fate, named) in cases {
        let port = failing(&store, is_chosen, fate);
        let run = store.start_via(port, "export SWATHFLOW_STORE_PATIENCE=1", LINK);
        failed(run, 1, &[&store.line(named), "tried for 1 s"]);
        let files = store.files("out");
        assert!(!files.iter().any(|name| name == "manifest.json" || name.starts_with("20200113")));
    }
    // What the last run had published is known to be ours.
    store.run(LINK);
    store.run("link @/stack -o clean");
    store.assert_same("out", "clean");
}

#[test]
fn files_whose_upload_was_cut_short_are_finished_by_the_same_command() {
    let Some(store) = Store::new() else { return };
    store.folder.run("simulate scene -o scene.tif --size 60x60");
    let line = "segment scene.tif -o @/out/labels.tif --table @/out/table.csv";
    // Whichever file comes second is dropped.
    let first = OnceLock::new();
    let port = relay(on_loopback(), store.port, move |head| {
        let is_put = |name: &&str| head.starts_with("PUT") && head.contains(name);
        match ["/out/labels.tif ", "/out/table.csv "].into_iter().find(is_put) {
            Some(name) if *first.get_or_init(|| name) != name => Fate::Dropped,
            _ => Fate::Served,
        }
    });
    failed(store.start_via(port, "export SWATHFLOW_STORE_PATIENCE=0", line), 1, &["cannot write"]);
    assert_eq!(store.files("out").iter().filter(|it| !it.starts_with(".swathflow")).count(), 1);
    store.run(line);
    assert_eq!(store.files("out"), ["labels.tif", "table.csv"]);
    failed(store.start("", line), 1, &["--overwrite"]);
}

#[test]
fn minios_busy_answers_and_an_upload_that_was_not_joined_are_repeated() {
    let Some(store) = Store::new() else { return };
    let line = "simulate scene -o @/scene.img --size 1000x1100 --bands 8 --format ENVI --overwrite";
    store.run(&line.replace('@', "@/all"));
    let refusals = Arc::new(Mutex::new(vec![
        ("PUT", Fate::Refused(503, "SlowDownWrite")),
        ("PUT", Fate::Refused(429, "TooManyRequests")),
        ("POST", Fate::Refused(200, "InternalError")),
    ]));
    let left = Arc::clone(&refusals);
    let port = relay(on_loopback(), store.port, move |head| {
        let mut left = left.lock().unwrap();
        let is_due =
            |(method, _): &(&str, _)| head.starts_with(method) && head.contains("uploadId=");
        left.iter().position(is_due).map_or(Fate::Served, |at| left.remove(at).1)
    });
    // The new object has the old one's size. The second time it has its bytes too.
    let line = format!("{line} --seed 1");
    store.folder.run(&line.replace('@', "local"));
    for _ in 0..2 {
        succeeded(store.start_via(port, "", &line.replace('@', "@/all")));
        assert_eq!(*refusals.lock().unwrap(), []);
        store.assert_same("all", "local");
    }
}

#[test]
fn a_second_run_is_refused_a_killed_one_continues_and_a_changed_input_is_not_mixed_in() {
    let Some(store) = Store::new() else { return };
    store.run("simulate stack -o @/stack --size 3840x128 --dates 3 --format ENVI");
    store.folder.run("simulate stack -o other --size 3840x128 --dates 3 --format ENVI --seed 1");
    let change = |date: &str| {
        store.upload(&format!("other/{date}.slc.img"), &format!("stack/{date}.slc.img"))
    };

    // While this is shut, a run that has begun cannot read the lower half of its stack.
    let is_shut = Arc::new(AtomicBool::new(false));
    let has_begun = Arc::new(AtomicBool::new(false));
    let (gate, begun) = (Arc::clone(&is_shut), Arc::clone(&has_begun));
    let port = relay(on_loopback(), store.port, move |head| {
        let start =
            head.split_once("bytes=").and_then(|(_, range)| range.split('-').next()?.parse().ok());
        begun.fetch_or(head.starts_with("PUT") && head.contains("/claim-"), Ordering::Relaxed);
        if start > Some(3840 * 128 * 4) && begun.load(Ordering::Relaxed) {
            wait_until(|| !gate.load(Ordering::Relaxed));
        }
        Fate::Served
    });
    let start = |more: &str| {
        store.start_via(port, "", &format!("{LINK} --tile 128 --overwrite --json {more}"))
    };
    let start_and_hold = || {
        is_shut.store(true, Ordering::Relaxed);
        has_begun.store(false, Ordering::Relaxed);
        let run = start("");
        wait_until(|| store.files("out").iter().any(|name| name.contains("/shards/")));
        run
    };

    let finish = || {
        is_shut.store(false, Ordering::Relaxed);
        let summary: Value = serde_json::from_str(&succeeded(start("-n 2"))).unwrap();
        store.run("link @/stack -o clean");
        store.assert_same("out", "clean");
        summary["resumed_rows"].as_u64().unwrap()
    };

    let first = start_and_hold();
    let second = store.start("export SWATHFLOW_STAGING=elsewhere", LINK);
    failed(second, 1, &["another run", &store.line("@/out")]);
    kill(first);
    assert!(store.files("out").iter().all(|name| name.starts_with(".swathflow/")));
    // The end of a shard is the end of a block.
    let shard = store.files("out").into_iter().find(|name| name.contains("/shards/")).unwrap();
    store.fetch("out", "stopped");
    let mut bytes = store.folder.bytes(&format!("stopped/{shard}"));
    *bytes.iter_mut().nth_back(8).unwrap() ^= 1;
    store.folder.put("damaged", bytes);
    store.upload("damaged", &format!("out/{shard}"));
    assert!(finish() >= 128);

    kill(start_and_hold());
    change("20200113");
    assert_eq!(finish(), 0);

    let running = start_and_hold();
    change("20200125");
    is_shut.store(false, Ordering::Relaxed);
    failed(running, 1, &["20200125.slc.img", "changed while"]);
    store.assert_same("out", "clean");
}

#[test]
fn a_dead_host_s_lock_lapses() {
    let Some(store) = Store::new() else { return };
    for (output, seconds) in [("held", 60), ("lapsed", 0)] {
        let attempt = json!({ "run": 1, "number": 0 });
        let claim = json!({ "swathflow_claim": 1, "attempt": attempt, "host": "alpha", "token": "01", "seconds": seconds });
        store.folder.put("claim", claim.to_string());
        store.upload("claim", &format!("{output}/.swathflow/folder/claim-1"));
    }
    let simulate = |output: &str| {
        store.start("", &format!("simulate stack -o @/{output} --size 8x8 --dates 2"))
    };
    failed(simulate("held"), 1, &["another run", "on alpha"]);
    assert_eq!(store.files("held").len(), 1);
    succeeded(simulate("lapsed"));
    assert!(!store.files("lapsed").iter().any(|name| name.starts_with(".swathflow")));
}

#[test]
fn a_failed_read_fails_its_own_job_and_no_other_in_the_process() {
    let folder = Folder::with_stack("100x100", 2);
    let slc = format!("stack/{}", folder.rasters_in("stack")[0]);
    folder.run(&format!("phase {slc} -o alone.tif"));
    let phase = |slc: PathBuf, output: &str, observer: &dyn Fn(Event)| {
        let job = PhaseJob {
            slc,
            output: folder.at(output),
            choice: Default::default(),
            fills: Default::default(),
        };
        let config = Config { workers: 2, start: Start::Alone, timeouts: Timeouts::DEFAULT };
        let simd = InstructionSet::default();
        let resources = Resources { workers: 2, processes: 1, memory: 1 << 30, simd };
        let cluster = Cluster::join(&config, &Status::default())?;
        execute(&[&job], &Options::default(), &resources, &cluster, observer)
    };
    let port = serve(on_loopback(), |_, mut client| {
        reply(client.get_mut(), "400 Bad Request", b"<Error><Code>InvalidRequest</Code></Error>")
    });
    let doomed = || {
        // It fails while it plans, so no other thread needs these.
        for (key, value) in [
            ("AWS_S3_ENDPOINT", &*format!("127.0.0.1:{port}")),
            ("AWS_HTTPS", "NO"),
            ("AWS_VIRTUAL_HOSTING", "FALSE"),
            ("AWS_ACCESS_KEY_ID", "id"),
            ("AWS_SECRET_ACCESS_KEY", "secret"),
        ] {
            gdal::config::set_thread_local_config_option(key, value).unwrap();
        }
        phase(vsi::path_of("s3://broken/20200101.tif".as_ref())?, "never.tif", &drop)
    };
    // One job starts and fails while the other is between its plan and its reads.
    let failure = OnceLock::new();
    let meanwhile = |_| {
        failure.get_or_init(|| std::thread::scope(|all| all.spawn(doomed).join().unwrap()));
    };
    phase(folder.at(&slc), "beside.tif", &meanwhile).unwrap();
    let error = failure.into_inner().unwrap().unwrap_err();
    assert!(error.to_string().contains("InvalidRequest") && error.file().is_some(), "{error}");
    assert!(!folder.has("never.tif"));
    let bits = |name| folder.read::<f32>(name).mapv(f32::to_bits);
    assert_eq!(bits("beside.tif"), bits("alone.tif"));
}
