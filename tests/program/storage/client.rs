//! The client of S3 by itself: its uploads, its locks and its reads.

use std::io::Write;
use std::sync::{Arc, Mutex};

use swathflow_store::{Bucket, Client, Fault, Retry, Settings};

use super::relay::{Fate, relay};
use super::seaweed::{KEY, SECRET, Store};
use crate::prelude::*;

/// The first lines of the requests that a relay has seen.
type Log = Arc<Mutex<Vec<String>>>;

/// Opens the tests' bucket through a relay that applies `fate`, with a retry timeout of `seconds`.
fn bucket(
    store: &Store,
    seconds: u64,
    fate: impl Fn(&str) -> Fate + Send + Sync + 'static,
) -> (Bucket, Log) {
    let log = Log::default();
    let seen = Arc::clone(&log);
    let port = relay(on_loopback(), store.port, move |head| {
        seen.lock().unwrap().push(head.lines().next().unwrap_or_default().to_owned());
        fate(head)
    });
    let settings = Settings::new(|name| match name {
        "AWS_ENDPOINT_URL" => Some(format!("http://127.0.0.1:{port}")),
        "AWS_ACCESS_KEY_ID" => Some(KEY.to_owned()),
        "AWS_SECRET_ACCESS_KEY" => Some(SECRET.to_owned()),
        _ => None,
    });
    let client = Client::new(Retry::new(std::time::Duration::from_secs(seconds), || false));
    (client.bucket("bucket", &settings).unwrap(), log)
}

fn key(store: &Store, name: &str) -> String {
    store.line("@/").replace("s3://bucket/", "") + name
}

fn noise(seed: u8, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut bytes);
    bytes
}

fn is_completion(head: &str) -> bool {
    head.starts_with("POST") && head.contains("uploadId=")
}

#[test]
fn an_upload_succeeds_only_if_its_parts_were_joined_and_is_else_aborted() {
    let Some(store) = Store::new() else { return };
    let key = key(&store, "a é&+%41#?.bin");
    let upload = |bucket: &Bucket, seed| {
        let mut upload = bucket.upload(&key, 0).unwrap();
        drop(upload.write_all(&noise(seed, 11 << 20)));
        upload.finish()
    };
    // A store that has just started may refuse, and the uploads below do not try again.
    upload(&bucket(&store, 60, |_| Fate::Served).0, 0).unwrap();
    // The store joins the parts, and no answer says so.
    let (cut, _) =
        bucket(&store, 0, |head| if is_completion(head) { Fate::Cut } else { Fate::Served });
    upload(&cut, 1).unwrap();

    type Chosen = fn(&str) -> bool;
    let cases: [(Chosen, Fate); 4] = [
        (is_completion, Fate::Refused(200, "InvalidPart")),
        (is_completion, Fate::Refused(404, "NoSuchUpload")),
        (is_completion, Fate::Dropped),
        (|head| head.contains("partNumber=1&"), Fate::BUSY),
    ];
    for (is_chosen, fate) in cases {
        let (bucket, log) =
            bucket(&store, 0, move |head| if is_chosen(head) { fate } else { Fate::Served });
        assert!(upload(&bucket, 2).is_err(), "{fate:?}");
        let is_abort = |line: &String| line.starts_with("DELETE") && line.contains("uploadId=");
        assert!(log.lock().unwrap().iter().any(is_abort), "{fate:?}");
        assert!(bucket.get(&key).unwrap() == Some(noise(1, 11 << 20)));
    }
    assert_eq!(
        Vec::from_iter(cut.list(&self::key(&store, ""), 9).unwrap().keys()),
        ["a é&+%41#?.bin"]
    );
}

#[test]
fn one_of_many_creates_an_object_also_if_answers_are_lost_or_conditions_unknown() {
    let Some(store) = Store::new() else { return };
    let (plain, _) = bucket(&store, 5, |_| Fate::Served);
    let (plain, lock) = (&plain, &key(&store, "lock"));
    let won = std::thread::scope(|all| {
        let tries = [0, 1, 2, 3].map(|it| all.spawn(move || plain.put_if_absent(lock, vec![it])));
        tries.map(|it| it.join().unwrap().unwrap())
    });
    let winner = plain.get(lock).unwrap().unwrap()[0];
    assert_eq!(won, [0, 1, 2, 3].map(|it| it == winner));

    for (name, fate) in [("cut", Fate::Cut), ("old", Fate::Refused(501, "NotImplemented"))] {
        let (bucket, _) =
            bucket(
                &store,
                5,
                move |head| if head.contains("if-none-match") { fate } else { Fate::Served },
            );
        let create = |byte| bucket.put_if_absent(&key(&store, name), vec![byte]);
        assert_eq!([create(1), create(2)], [Ok(true), Ok(false)]);
    }
}

#[test]
fn reads_share_requests_and_never_mix_two_versions() {
    let Some(store) = Store::new() else { return };
    let (bucket, log) = bucket(&store, 5, |_| Fate::Served);
    let requests = || std::mem::take(&mut *log.lock().unwrap()).len();
    let key = key(&store, "a");
    let truth = noise(1, 1 << 20);
    bucket.put(&key, truth.clone()).unwrap();
    let listed = bucket.head(&key).unwrap().unwrap();
    let read = |offset: usize| {
        let mut bytes = [0; 100];
        let outcome = bucket.open(&key, listed.clone())?.read_at(offset as u64, &mut bytes);
        outcome.map(|()| bytes == truth[offset..][..100])
    };
    requests();
    assert!([0, 8, 900, 0].into_iter().all(|offset| read(offset) == Ok(true)));
    assert_eq!(requests(), 1);

    let ranges = [900_000..900_010, 7..20, 10..5000, 6000..6000, 7000..7001];
    let expected = ranges.clone().map(|it| truth[it.start as usize..it.end as usize].to_vec());
    assert_eq!((bucket.get_ranges(&key, &ranges).unwrap(), requests()), (expected.to_vec(), 2));
    assert!(matches!(bucket.get_ranges(&key, &[0..1, 5..2 << 20]), Err(Fault::Permanent(_))));

    bucket.put(&key, noise(2, 1 << 20)).unwrap();
    assert_eq!(read(500_000), Err(Fault::Changed));
    bucket.remove(std::slice::from_ref(&key)).unwrap();
    assert_eq!((read(500_000), bucket.get(&key)), (Err(Fault::Changed), Ok(None)));
}

#[test]
fn a_stack_is_read_in_few_requests_and_bytes() {
    let Some(store) = Store::new() else { return };
    const BYTES: u64 = 3 * 512 * 512 * 8;
    for format in ["GTiff", "ENVI"] {
        store.run(&format!(
            "simulate stack -o @/{format} --size 512x512 --dates 3 --format {format}"
        ));
        let lengths = Arc::new(Mutex::new(Vec::<u64>::new()));
        let noted = Arc::clone(&lengths);
        let port = relay(on_loopback(), store.port, move |head| {
            let range =
                head.split_once("bytes=").and_then(|(_, it)| it.lines().next()?.split_once('-'));
            let length = |(first, last): (&str, &str)| {
                last.parse::<u64>().unwrap() + 1 - first.parse::<u64>().unwrap()
            };
            noted.lock().unwrap().push(range.map_or(0, length));
            Fate::Served
        });
        succeeded(store.start_via(port, "", &format!("interfere @/{format} -o {format} -w 1")));
        let lengths = lengths.lock().unwrap();
        let (requests, bytes) = (lengths.len(), lengths.iter().sum::<u64>());
        // For each date, the check of coverage fetches up to 64 rows one by one. The work needs few more.
        assert!(requests < 3 * (64 + 16), "{format}: {requests} requests");
        assert!(bytes < 2 * BYTES, "{format}: {bytes} bytes");
    }
}
