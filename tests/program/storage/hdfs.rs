//! HDFS through `/vsiwebhdfs/`, against a mock of the three WebHDFS operations that reading needs.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::relay::{Fate, reply, serve};
use crate::prelude::*;

const TOKEN: &str = "test-delegation-token";

fn status(path: &Path) -> Value {
    let file = path.metadata().unwrap();
    let name = path.file_name().unwrap().to_str();
    let kind = if file.is_dir() { "DIRECTORY" } else { "FILE" };
    json!({ "pathSuffix": name, "type": kind, "length": file.len(), "modificationTime": 1_600_000_000_000_u64 })
}

/// Serves `root`, sends reads on as a name node does, and drops some requests.
fn mock(root: PathBuf) -> u16 {
    let count = AtomicUsize::new(0);
    serve(on_loopback(), move |head, request| {
        let (target, mut client) = (head.split(' ').nth(1).unwrap(), request.into_inner());
        let (path, query) = target.split_once('?').unwrap();
        let query = BTreeMap::from_iter(query.split('&').filter_map(|pair| pair.split_once('=')));
        let file =
            root.join(path.split_once("/v1").map_or("absent", |(_, path)| path.trim_matches('/')));
        let number = |key| query[key].parse::<usize>().unwrap();
        let body = match query["op"] {
            _ if Fate::drawn(count.fetch_add(1, Ordering::Relaxed)) != Fate::Served => {
                return Ok(());
            }
            _ if query.get("delegation") != Some(&TOKEN) => {
                return reply(&mut client, "403 Forbidden", b"{}");
            }
            _ if !file.exists() => return reply(&mut client, "404 Not Found", b"{}"),
            "GETFILESTATUS" => json!({ "FileStatus": status(&file) }).to_string().into_bytes(),
            "LISTSTATUS" => {
                let all =
                    Vec::from_iter(file.read_dir()?.map(|entry| status(&entry.unwrap().path())));
                json!({ "FileStatuses": { "FileStatus": all } }).to_string().into_bytes()
            }
            "OPEN" if !path.starts_with("/datanode") => {
                let onward = format!(
                    "307 Redirect\r\nLocation: http://{}/datanode{target}",
                    client.local_addr()?
                );
                return reply(&mut client, &onward, b"");
            }
            "OPEN" => {
                fs::read(file)?.into_iter().skip(number("offset")).take(number("length")).collect()
            }
            _ => return reply(&mut client, "400 Bad Request", b"{}"),
        };
        reply(&mut client, "200 OK", &body)
    })
}

#[test]
fn inputs_are_read_from_hdfs_and_outputs_there_are_refused() {
    let folder = Folder::with_stack("150x140", 3);
    let root = format!("/vsiwebhdfs/http://127.0.0.1:{}/webhdfs/v1", mock(folder.at("")));
    let start = |line: &str| {
        let setup = format!("export WEBHDFS_DELEGATION={TOKEN} no_proxy='*'");
        folder.start_after(&setup, &line.replace('@', &root))
    };
    folder.run("link stack -o local");
    succeeded(start("link @/stack -o out -n 2"));
    folder.assert_same_bits("out", "local");
    assert!(succeeded(start("link @/stack -o out --json")).contains("up_to_date"));
    let manifest = folder.text("out/manifest.json");
    assert!(manifest.contains(&root) && !manifest.contains(TOKEN));
    failed(start("link @/absent -o new"), 1, &[&root, "absent", "No such file"]);
    failed(start("link stack -o @/out"), 1, &[&root, "to a disk or to s3://"]);
}
