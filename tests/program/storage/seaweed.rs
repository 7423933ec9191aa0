//! One SeaweedFS on loopback for all tests, with credentials of its own.

use std::ffi::CString;
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};

use crate::prelude::*;

pub const KEY: &str = "test-key-id";
pub const SECRET: &str = "test-secret-key";
/// Access key IDs with the same secret: the reader may not write, and the fetcher may not list either.
pub const READER: &str = "test-key-id-of-reader";
pub const FETCHER: &str = "test-key-id-of-fetcher";

/// Each part of the server also listens this far above its port.
const GRPC_OFFSET: u16 = 10_000;

struct Server {
    port: u16,
    /// Ends the server and removes its files when its input closes, however the tests end.
    _keeper: Child,
}

static SERVER: LazyLock<Option<Server>> = LazyLock::new(start);

fn start() -> Option<Server> {
    let weed = std::env::var_os("SWATHFLOW_TEST_WEED").unwrap_or("weed".into());
    Command::new(&weed).arg("version").output().ok()?;
    let folder = tempfile::tempdir().unwrap().keep();
    let identity = |key: &str, actions: &[&str]| json!({ "name": key, "credentials": [{ "accessKey": key, "secretKey": SECRET }], "actions": actions });
    let identities = [
        identity(KEY, &["Admin"]),
        identity(READER, &["Read", "List"]),
        identity(FETCHER, &["Read"]),
    ];
    fs::write(folder.join("credentials.json"), json!({ "identities": identities }).to_string())
        .unwrap();

    let parts = ["s3", "master", "volume", "filer"];
    // Below the ports that the system hands out, so that no other test's socket takes one meanwhile.
    let candidates =
        (11_000 + (std::process::id() % 900) as u16 * 10..).map(|port| [port, port + GRPC_OFFSET]);
    let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
    let mut free = candidates.filter(|both| both.iter().all(is_free));
    let ports = parts.map(|_| free.next().unwrap());
    let sockets = String::from_iter(
        ports.as_flattened().iter().map(|port| format!(" /tmp/seaweedfs-*-{port}.sock")),
    );
    let script =
        format!(r#""$0" "$@" >log 2>&1 & read _; kill -9 $!; wait; rm -rf "$PWD"{sockets}"#);
    let keeper = Command::new("sh")
        .args(["-c".into(), script.into(), weed])
        .args(
            "server -s3 -s3.config=credentials.json -s3.port.iceberg=0 -dir=. -ip=127.0.0.1"
                .split(' '),
        )
        .args("-master.peers=none -master.telemetry=false -volume.minFreeSpace=0".split(' '))
        .args(parts.iter().zip(ports).map(|(part, [port, _])| format!("-{part}.port={port}")))
        .current_dir(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();

    let port = ports[0][0];
    for (key, value) in [
        ("AWS_S3_ENDPOINT", &*format!("127.0.0.1:{port}")),
        ("AWS_HTTPS", "NO"),
        ("AWS_VIRTUAL_HOSTING", "FALSE"),
        ("AWS_ACCESS_KEY_ID", KEY),
        ("AWS_SECRET_ACCESS_KEY", SECRET),
        ("AWS_SESSION_TOKEN", ""),
        ("AWS_NO_SIGN_REQUEST", "NO"),
        ("GDAL_HTTP_PROXY", ""),
        ("GDAL_HTTP_MAX_RETRY", "8"),
        ("GDAL_HTTP_RETRY_DELAY", "0.1"),
    ] {
        gdal::config::set_config_option(key, value).unwrap();
    }
    wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    // The first file makes the bucket.
    copy("/dev/null", "/vsis3/bucket/ready");
    Some(Server { port, _keeper: keeper })
}

/// Runs GDAL's own calls, with nothing remembered from earlier ones.
fn afresh<T>(calls: impl FnOnce() -> T) -> T {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: takes nothing.
    unsafe { gdal_sys::VSICurlClearCache() };
    calls()
}

#[track_caller]
fn copy(from: &str, to: &str) {
    let [from, to] = [from, to].map(|path| CString::new(path).unwrap());
    // SAFETY: takes C strings.
    let status = afresh(|| unsafe { gdal_sys::CPLCopyFile(to.as_ptr(), from.as_ptr()) });
    assert_eq!(status, 0, "{from:?}");
}

/// A test's own part of the object store, and its local folder.
pub struct Store {
    pub folder: Folder,
    pub port: u16,
    prefix: String,
}

impl Store {
    /// `None` if the test must skip.
    pub fn new() -> Option<Self> {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let Some(server) = &*SERVER else {
            skip("SeaweedFS's `weed` is not on PATH, and SWATHFLOW_TEST_WEED does not name it");
            return None;
        };
        let prefix = format!("bucket/test{}", MADE.fetch_add(1, Ordering::Relaxed));
        Some(Self { folder: Folder::new(), port: server.port, prefix })
    }

    /// `line` with the test's place on the object store for each `@`.
    pub fn line(&self, line: &str) -> String {
        line.replace('@', &format!("s3://{}", self.prefix))
    }

    /// Leaves `command` no way to any object store but the one at `address`.
    pub fn confine(&self, mut command: Command, address: &str) -> Command {
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("AWS_")) {
            command.env_remove(name);
        }
        command.env("AWS_ENDPOINT_URL", format!("http://{address}")).env("no_proxy", "*");
        command.env("AWS_ACCESS_KEY_ID", KEY).env("AWS_SECRET_ACCESS_KEY", SECRET);
        command.env("SWATHFLOW_STAGING", "staging");
        command
    }

    /// Starts `line` after `setup`, with the object store at `port`.
    pub fn start_via(&self, port: u16, setup: &str, line: &str) -> Child {
        let command = self.folder.command(setup, &self.line(line));
        self.confine(command, &format!("127.0.0.1:{port}")).spawn().unwrap()
    }

    pub fn start(&self, setup: &str, line: &str) -> Child {
        self.start_via(self.port, setup, line)
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        succeeded(self.start("", line))
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    fn path(&self, key: &str) -> String {
        format!("/vsis3/{}/{key}", self.prefix)
    }

    /// Every file below `folder`, hidden ones too.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let names = afresh(|| gdal::vsi::read_dir(self.path(folder), true)).unwrap_or_default();
        let mut names = Vec::from_iter(names.iter().map(|name| name.display().to_string()));
        names.retain(|name| !name.ends_with('/'));
        names.sort();
        names
    }

    pub fn upload(&self, local: &str, key: &str) {
        copy(self.folder.at(local).to_str().unwrap(), &self.path(key));
    }

    /// Makes the local folder `to` a copy of `folder`.
    pub fn fetch(&self, folder: &str, to: &str) {
        drop(fs::remove_dir_all(self.folder.at(to)));
        for name in self.files(folder) {
            let local = self.folder.at(to).join(&name);
            fs::create_dir_all(local.parent().unwrap()).unwrap();
            copy(&self.path(&format!("{folder}/{name}")), local.to_str().unwrap());
        }
    }

    /// Checks that `folder` has the files of the `local` one and no more, with the same pixels, tables and
    /// pictures, and that none holds credentials.
    #[track_caller]
    pub fn assert_same(&self, folder: &str, local: &str) {
        self.fetch(folder, "fetched");
        let files = |top: &str| {
            let below = |path: String| Some(path.strip_prefix(&format!("{top}/"))?.to_owned());
            let paths =
                self.folder.listing().into_keys().filter(|path| self.folder.at(path).is_file());
            Vec::from_iter(paths.filter_map(below))
        };
        let names = files(local);
        assert!(!names.is_empty());
        assert_eq!(files("fetched"), names);
        for name in names {
            let both = ["fetched", local].map(|top| format!("{top}/{name}"));
            let [ours, expected] = both.each_ref().map(|path| self.folder.bytes(path));
            let text = String::from_utf8_lossy(&ours);
            assert!(![KEY, SECRET, "/vsi"].iter().any(|hidden| text.contains(hidden)), "{name}");
            let is_same = match name.rsplit('.').next().unwrap() {
                "tif" => {
                    let [one, other] = both.map(|path| {
                        let bits =
                            self.folder.read_complex(&path).mapv(bytemuck::cast::<_, [u32; 2]>);
                        (bits, gdal::Metadata::metadata_domain(&self.folder.open(&path), ""))
                    });
                    one == other
                }
                "gpkg" => {
                    let count = |path: String| {
                        gdal::vector::LayerAccess::feature_count(
                            &self.folder.open(&path).layer(0).unwrap(),
                        )
                    };
                    let [one, other] = both.map(count);
                    one == other
                }
                // These name the inputs.
                "json" | "html" => true,
                _ => ours == expected,
            };
            assert!(is_same, "{name}");
        }
    }
}
