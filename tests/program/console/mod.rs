//! `serve`: its page in a real browser, and its guards.

mod editing;
mod viewer;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::symlink;

use crate::formats::processors::Samples;
use crate::prelude::*;

pub struct Console {
    address: String,
    _running: Running,
}

/// The status, the headers and the body.
type Answer = (u16, String, Vec<u8>);

impl Console {
    fn start(folder: &Folder, arguments: &str) -> Self {
        Self::start_by(folder, arguments, |line| folder.start(line))
    }

    pub fn start_by(folder: &Folder, arguments: &str, start: impl FnOnce(&str) -> Child) -> Self {
        folder.put("serve.out", "");
        let running = Running(start(&format!("serve {arguments} --port 0 --json >serve.out")));
        wait_until(|| folder.text("serve.out").ends_with('\n'));
        let said: Value = serde_json::from_str(&folder.text("serve.out")).unwrap();
        Self { address: said["address"].as_str().unwrap().to_owned(), _running: running }
    }

    fn host_and_token(&self) -> (&str, &str) {
        self.address.strip_prefix("http://").unwrap().split_once("/?token=").unwrap()
    }

    /// Sends a request verbatim, even one that no library would send.
    fn raw(&self, head: &str, body: &[u8]) -> Answer {
        let mut stream = TcpStream::connect(self.host_and_token().0).unwrap();
        let mut answer = Vec::new();
        stream
            .write_all(&[format!("{head}\r\nConnection: close\r\n\r\n").as_bytes(), body].concat())
            .unwrap();
        // A refusal may come before the body is read, and then the connection is reset.
        drop(stream.read_to_end(&mut answer));
        let end = answer.windows(4).position(|it| it == b"\r\n\r\n").unwrap();
        let head = String::from_utf8(answer[..end].to_vec()).unwrap();
        (head[9..12].parse().unwrap(), head, answer[end + 4..].to_vec())
    }

    fn head(&self, request: &str) -> String {
        let (host, token) = self.host_and_token();
        format!(
            "{} HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {token}",
            request.replace(' ', " /api/")
        )
    }

    /// `request` is as in `GET list?path=a`.
    pub fn ask(&self, request: &str, body: impl AsRef<[u8]>) -> Answer {
        let (head, body) = (self.head(request), body.as_ref());
        self.raw(
            &format!("{head}\r\nContent-Type: application/json\r\nContent-Length: {}", body.len()),
            body,
        )
    }

    #[track_caller]
    pub fn json(&self, request: &str, body: impl AsRef<[u8]>) -> Value {
        let (status, _, answer) = self.ask(request, body);
        assert_eq!(status, 200, "{request}: {}", String::from_utf8_lossy(&answer));
        serde_json::from_slice(&answer).unwrap_or_default()
    }

    #[track_caller]
    pub fn refuses(&self, request: &str, body: impl AsRef<[u8]>, status: u16, word: &str) {
        let answer = self.ask(request, body);
        let said = String::from_utf8_lossy(&answer.2);
        assert!(answer.0 == status && said.contains(word), "{request}: {} {said}", answer.0);
    }

    /// Runs `script` of `tests/console`, and returns what it prints, or `None` if the test must skip.
    fn browse(&self, folder: &Folder, script: &str) -> Option<String> {
        let (mut node, chromium) = browser(&format!("console/{script}"))?;
        node.arg(&self.address).arg(folder.at("")).arg(chromium).stdout(Stdio::piped());
        Some(succeeded(node.spawn().unwrap()))
    }

    fn bytes_read(&self) -> u64 {
        let counts = fs::read_to_string(format!("/proc/{}/io", self._running.0.id())).unwrap();
        counts.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    /// Runs `workflow`, and gives its error.
    fn error_of(&self, workflow: &str) -> String {
        self.json("PUT file?path=w.toml&replace=true", workflow);
        let (status, _, answer) = self.ask("POST workflow/start?path=w.toml", "");
        if status != 200 {
            return String::from_utf8(answer).unwrap();
        }
        wait_until(|| self.json("GET runs", "")[0]["state"] != "running");
        self.json("GET runs", "")[0]["error"].to_string()
    }
}

fn with_served() -> Folder {
    let folder = Folder::new();
    folder.create_dir("served");
    folder
}

fn program(name: &str, words: &str) -> String {
    format!("[[step]]\nname = '{name}'\noutput = '{name}.txt'\nprogram = [{words}]\n")
}

#[test]
fn in_chromium_a_stack_is_uploaded_run_followed_and_read() {
    let folder = Folder::with_stack("128x160", 16);
    folder.run("simulate scene -o served/scene.tif --size 400x500");
    folder.run("segment served/scene.tif -o served/labels.tif");
    let complain = program("complain", "'sh', '-c', 'echo \"<b>no luck</b>\" >&2; exit 3'");
    folder.put("failing.toml", &(complain + "retries = 1"));
    let trigger = "[trigger]\ncron = '0 0 29 2 *'\ntime-zone = 'UTC'\n";
    folder.put("slow.toml", &(trigger.to_owned() + &program("wait", "'sleep', '600'")));
    let console = Console::start(&folder, "served --allow sh --allow sleep");
    let Some(printed) = console.browse(&folder, "browse.js") else { return };
    let read: Value = serde_json::from_str(&printed).unwrap();
    let pixel = ["row", "col"].map(|key| read[key].as_u64().unwrap() as usize);
    let own = |name: &str| 1000.0 * folder.read::<f64>(&format!("served/motion/{name}.tif"))[pixel];
    let velocity: f64 =
        read["velocity"].as_str().unwrap().strip_suffix(" mm/yr").unwrap().parse().unwrap();
    assert!(velocity < -20.0 && (velocity - own("velocity")).abs() < 0.01, "{read}");
    assert_eq!(read["date"], "2020-06-29");
    assert!((read["last"].as_f64().unwrap() - own("timeseries/20200629")).abs() < 0.06, "{read}");

    // The history outlives the console, and has runs from the shell.
    drop(console);
    folder.run("run served/motion.toml");
    let runs = Console::start(&folder, "served").json("GET runs", "");
    assert_eq!(
        Vec::from_iter(runs.as_array().unwrap().iter().map(|it| &it["state"])),
        ["done", "cancelled", "failed", "done", "done"]
    );
}

#[test]
fn a_request_needs_the_token_and_our_own_host_and_origin() {
    let folder = with_served();
    let console = Console::start(&folder, "served");
    let (host, token) = console.host_and_token();
    assert!(host.starts_with("127.0.0.1:") && token.len() == 48);
    let status = |path: &str, headers: &str| {
        console.raw(&format!("GET {path} HTTP/1.1\r\n{headers}"), b"").0
    };
    let (own, bearer) = (format!("Host: {host}"), format!("Authorization: Bearer {token}"));
    for path in ["/", "/main.js", "/api/list", "/?token=0", &format!("/api/list?token={token}")] {
        let found = [status(path, &own), status(path, &format!("{own}\r\n{bearer}0"))];
        assert_eq!(found, [401; 2], "{path}");
    }
    let opened = console.raw(&format!("GET /?token={token} HTTP/1.1\r\n{own}"), b"").1;
    let (cookie, terms) = opened.split_once("set-cookie: ").unwrap().1.split_once(';').unwrap();
    assert!(terms.contains("HttpOnly") && opened.contains("default-src 'self'"));
    for (headers, expected) in [
        (format!("{own}\r\nOrigin: http://{host}"), 200),
        ("Host: localhost:9999".to_owned(), 200),
        ("Host: elsewhere.example".to_owned(), 403),
        ("Host: localhost.elsewhere.example".to_owned(), 403),
        (format!("{own}\r\nOrigin: http://127.0.0.1:1"), 403),
        (format!("{own}\r\nOrigin: null"), 403),
        (format!("{own}\r\nSec-Fetch-Site: same-site"), 403),
    ] {
        let found = status("/api/list", &format!("{headers}\r\nCookie: {cookie}"));
        assert_eq!(found, expected, "{headers}");
    }
}

#[test]
fn no_path_leaves_the_folder() {
    let folder = with_served();
    folder.write("secret/a.tif", &Array2::<u8>::from_elem((8, 8), 77));
    folder.write("served/own.tif", &Array2::<u8>::from_elem((8, 8), 5));
    symlink("../secret", folder.at("served/link")).unwrap();
    symlink("../secret/new", folder.at("served/dangling")).unwrap();
    let console = Console::start(&folder, "served --allow cat");
    let secret = folder.at("secret/a.tif");
    let secret = secret.to_str().unwrap();
    for path in [
        "../secret/a.tif",
        "%2e%2e/secret/a.tif",
        secret,
        "link/a.tif",
        "dangling",
        "/vsimem/a.tif",
        ".swathflow/a",
    ] {
        for route in [
            "GET file",
            "PUT file",
            "DELETE file",
            "GET list",
            "GET info",
            "GET tile",
            "POST folder",
            "POST workflow/start",
        ] {
            console.refuses(&format!("{route}?replace=true&path={path}"), "", 403, "leads out");
        }
        console.refuses(&format!("POST rename?path=own.tif&to={path}"), "", 403, "leads out");
    }
    console.refuses("DELETE file?path=&recursive=true", "", 403, "stays");
    assert_eq!(console.json("GET list", "").as_array().unwrap().len(), 1);

    let vrt = |band: &str| {
        format!(
            r#"<VRTDataset rasterXSize="8" rasterYSize="8"><VRTRasterBand dataType="Byte"{band}</VRTRasterBand></VRTDataset>"#
        )
    };
    let simple = |name: &str| {
        vrt(&format!(
            r#"><SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename></SimpleSource>"#
        ))
    };
    console.json("PUT file?path=fine.vrt", simple("own.tif"));
    assert_eq!(console.json("GET pixel?path=fine.vrt", "")["value"], 5.0);
    console.json("PUT file?path=inner.vrt", simple(secret));
    for leak in [
        simple("../secret/a.tif"),
        simple("link/a.tif"),
        simple("inner.vrt"),
        simple(&format!("/vsisubfile/0,{secret}")),
        simple(&format!("GTIFF_DIR:1:{secret}")),
        vrt(&format!(r#"><SimpleSource SourceFilename="{secret}"/>"#)),
        vrt(&format!(
            r#" subClass="VRTRawRasterBand"><SourceFilename relativeToVRT="0">{secret}</SourceFilename>"#
        )),
    ] {
        for name in ["leak.vrt", "leak.tif"] {
            console.json(&format!("PUT file?path={name}&replace=true"), &leak);
            console.refuses(&format!("GET pixel?path={name}"), "", 400, "served");
        }
    }
    let step = |keys: &str| format!("[[step]]\nname = 'a'\n{keys}");
    let segment = |input: &str, output: &str, options: &str| {
        step(&format!(
            "command = 'segment'\ninputs = ['{input}']\noutput = '{output}'\noptions = {{ {options} }}"
        ))
    };
    for workflow in [
        segment("leak.tif", "a.tif", ""),
        segment(secret, "a.tif", ""),
        segment(&format!("GTIFF_DIR:1:{secret}"), "a.tif", ""),
        segment("own.tif", "link/b.tif", ""),
        segment("own.tif", "a.tif", "mask = '../secret/a.tif'"),
        segment("own.tif", "a.tif", "table = '../secret/b.csv'"),
        step("for-each = { file = 'link/*' }\nprogram = ['cat', '{input}']\noutput = '{name}.txt'"),
    ] {
        assert!(console.error_of(&workflow).contains("served"), "{workflow}");
    }
    assert_eq!(console.error_of(&segment("fine.vrt", "a.tif", "")), "null");
    console.json("PUT file?path=own.tif.ovr", simple(secret));
    console.refuses("GET tile?path=own.tif&level=1", "", 400, "served");
    assert_eq!(folder.at("secret").read_dir().unwrap().count(), 1);
}

#[test]
fn an_hdf5_product_is_shown_unless_its_arrays_lie_in_other_files() {
    let folder = with_served();
    let samples = Samples::new("8x8", 2);
    let Some(()) = samples.hdf5(&folder, "opera", "secret.h5", None) else { return };
    let console = Console::start(&folder, "served");
    for kind in ["opera", "linked", "external"] {
        samples.hdf5(&folder, kind, &format!("served/{kind}.h5"), None);
    }
    assert!(console.json("GET pixel?path=opera.h5", "")["value"].is_number());
    for kind in ["linked", "external"] {
        console.refuses(&format!("GET pixel?path={kind}.h5"), "", 400, "not served");
    }
}

#[test]
fn a_workflow_may_use_only_the_programs_that_were_allowed() {
    let folder = with_served();
    let console = Console::start(&folder, "served --allow echo");
    let touch = program("a", "'touch', 'proof'");
    console.refuses("PUT file?path=w.toml", &touch, 403, "`touch` is not allowed");
    console.json("PUT file?path=w.txt", &touch);
    console.refuses("POST rename?path=w.txt&to=w.toml", "", 403, "not allowed");
    let message = "line 4: the program `touch` is not allowed";
    console.refuses("POST workflow/start?path=w.txt", "", 400, message);
    let checked =
        console.json("POST workflow/check", json!({ "path": "w.toml", "text": touch }).to_string());
    assert_eq!(
        (&checked["fault"]["step"], &checked["fault"]["keys"]),
        (&json!(0), &json!(["program"]))
    );
    assert_eq!(console.error_of(&program("a", "'echo', 'fine'")), "null");
    assert!(folder.text("served/a.txt") == "fine\n" && !folder.has("served/proof"));
    fs::copy("/bin/sh", folder.at("served/tool")).unwrap();
    folder.refuses("serve served --allow served/tool", &["could be replaced"]);
}

#[test]
fn an_upload_has_a_limit_replaces_nothing_unasked_and_leaves_no_part() {
    let folder = with_served();
    let console = Console::start(&folder, "served --max-upload 1K");
    console.json("PUT file?path=new/a.html", "<script>");
    console.refuses("PUT file?path=new/a.html", "other", 409, "exists");
    console.json("PUT file?path=b", [7; 1024]);
    console.refuses("POST rename?path=b&to=new/a.html", "", 409, "exists");
    console.refuses("DELETE file?path=new", "", 409, "recursive");
    console.refuses("PUT file?path=c", [7; 1025], 413, "--max-upload");
    let head = console.head("PUT file?path=b&replace=true");
    let piece = format!("258\r\n{}\r\n", "x".repeat(600));
    let chunked = format!("{head}\r\nTransfer-Encoding: chunked");
    assert_eq!(console.raw(&chunked, format!("{piece}{piece}0\r\n\r\n").as_bytes()).0, 413);
    assert_eq!(console.raw(&chunked, format!("{piece}broken\r\n").as_bytes()).0, 400);
    let (_, headers, body) = console.ask("GET file?path=new/a.html", "");
    assert!(body == b"<script>");
    assert!(headers.contains("octet-stream"));
    assert!(headers.contains("attachment"));
    let served = Vec::from_iter(
        folder.listing().into_iter().filter(|(name, _)| name.starts_with("served/")),
    );
    let expected = [("served/b", 1024), ("served/new", 0), ("served/new/a.html", 8)];
    assert_eq!(served, expected.map(|(name, it)| (name.to_owned(), it)));
}

#[test]
fn a_form_changes_one_value_and_keeps_the_comments() {
    let folder = with_served();
    let before = "# top\n[[step]] # first\nname = 'a'  # why\ncommand = 'link'\ninputs = [\n  'in', # ours\n]\noutput = 'out'\n\n[step.options]\n# wide\nwindow = '9x9' # odd\n";
    let edits = json!([
        { "step": 0, "keys": ["name"], "value": "b" },
        { "step": 0, "keys": ["inputs"], "value": ["slcs"] },
        { "step": 0, "keys": ["options", "window"], "value": "9by9" },
    ]);
    let draft = json!({ "path": "w.toml", "text": before, "edits": edits });
    let checked = Console::start(&folder, "served").json("POST workflow/check", draft.to_string());
    assert_eq!(
        checked["text"],
        before.replace("'a'", "\"b\"").replace("'in'", "\"slcs\"").replace("'9x9'", "\"9by9\"")
    );
    assert_eq!(
        (&checked["fault"]["line"], &checked["fault"]["keys"]),
        (&json!(12), &json!(["options", "window"]))
    );
}

#[test]
fn a_schedule_follows_its_file_and_keeps_it_from_being_moved() {
    let folder = with_served();
    let step = program("a", "'echo'");
    let console = Console::start(&folder, "served --allow echo");
    let save = |trigger: &str| {
        console.json("PUT file?path=jobs/w.toml&replace=true", format!("{trigger}\n{step}"))
    };
    ["one", "two"]
        .into_iter()
        .for_each(|name| _ = console.json(&format!("POST folder?path=jobs/{name}"), ""));
    folder.put("served/jobs/two/new", "");
    save("trigger = { files = 'one', interval = 0.1 }");
    console.json("POST workflow/schedule?path=jobs/w.toml", "");
    console.refuses("POST rename?path=jobs/w.toml&to=v.toml", "", 409, "stop it first");
    console.refuses("DELETE file?path=jobs&recursive=true", "", 409, "stop it first");
    assert_eq!(console.json("GET runs", ""), json!([]));
    save("trigger = { files = 'two', interval = 0.1 }");
    wait_until(|| console.json("GET runs", "")[0]["state"] == "done");
    save("");
    wait_until(|| console.json("GET workflows", "")[0]["scheduled"] == false);
    console.json("DELETE file?path=jobs&recursive=true", "");
}

#[test]
fn a_pixel_has_all_its_bands_and_its_place_and_labels_are_found_nearby() {
    let folder = with_served();
    folder.create_dir("served/segments");
    let bands = Array3::from_shape_fn((5, 40, 50), |(band, row, _)| (100 * band + row) as u16);
    let grid = [10.0, 0.01, 0.0, 50.0, 0.0, -0.01];
    place(folder.write("served/scenes/a.tif", &bands), grid, 4326);
    folder.run("segment served/scenes/a.tif -o served/segments/a.tif");
    folder.run("segment served/scenes/a.tif -o served/segments/b.tif --crop 0,0,30,30");
    let console = Console::start(&folder, "served");
    let pixel = console.json("GET pixel?path=scenes/a.tif&row=2&col=1", "");
    assert_eq!(pixel["bands"], json!([2.0, 102.0, 202.0, 302.0, 402.0]));
    let place = serde_json::from_value::<Vec<f64>>(pixel["place"].clone()).unwrap();
    assert_close(&place, &[10.015, 49.975], 1e-9);
    assert_eq!(console.json("GET labels?path=scenes/a.tif", ""), json!(["segments/a.tif"]));
    console.refuses("GET pixel?path=scenes/a.tif&row=-1", "", 400, r#"{"error":"#);
    console.refuses("GET pixel?path=scenes/a.tif&band=0", "", 400, "no band 0");
}

#[test]
fn a_raster_of_40000_pixels_a_side_opens_without_being_read_whole() {
    let folder = with_served();
    // It is sparse on the disk, and all of it would have to be read.
    fs::File::create(folder.at("served/large.img")).unwrap().set_len(40_000 * 40_000).unwrap();
    folder.put(
        "served/large.hdr",
        "ENVI\nsamples = 40000\nlines = 40000\nbands = 1\ndata type = 1\n",
    );
    let console = Console::start(&folder, "served");
    assert_eq!(console.json("GET raster?path=large.img", "")["rows"], 40_000);
    for tile in ["level=8", "level=4&row=9&col=9", "level=0&row=156&col=156"] {
        let answer = console.ask(&format!("GET tile?path=large.img&low=0&high=1&{tile}"), "");
        assert!(answer.2.starts_with(b"\x89PNG"));
    }
    let read = console.bytes_read();
    assert!(read < 40_000 * 40_000 / 20, "{read}");
}
