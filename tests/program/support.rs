use std::collections::BTreeMap;
use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use gdal::raster::{Buffer, GdalDataType, GdalType};
use gdal::{Dataset, DriverManager};
use swathflow::insar::Complex32;
use swathflow::ndarray::{Array2, Array3, ArrayView2, Axis};
use tempfile::TempDir;

pub const CONGO: &str = "optical/landsat8_congo_rgb8/congo_20130728.tif";
pub const MEXICO: &str = "data/radar/mexico_city_s1";
pub const HOUSTON: &str = "radar/houston_s1_stack/slc";

/// Says that the test is skipped, past the harness's capture, or fails it where nothing may skip.
pub fn skip(reason: &str) {
    assert!(std::env::var_os("SWATHFLOW_TEST_NO_SKIP").is_none(), "cannot skip: {reason}");
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::stderr().write_all(format!("SKIPPED {test}: {reason}\n").as_bytes()).unwrap();
}

/// The command that runs `script` of `tests/`, or `None` if the test must skip for want of `module`.
pub fn python_with(module: &str, script: &str) -> Option<Command> {
    let python =
        || Command::new(std::env::var("SWATHFLOW_TEST_PYTHON").unwrap_or("python3".to_owned()));
    let import = python().args(["-c", &format!("import {module}")]).output();
    if !import.is_ok_and(|output| output.status.success()) {
        skip(&format!("SWATHFLOW_TEST_PYTHON does not name a Python with {module}"));
        return None;
    }
    let mut command = python();
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(script));
    Some(command)
}

/// The command that runs `script` of `tests/` and the browser for it, or `None` if the test must skip.
#[cfg(feature = "console")]
pub fn browser(script: &str) -> Option<(Command, PathBuf)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (Ok(chromium), true) =
        (which::which("chromium"), root.join("node_modules/playwright-core").exists())
    else {
        skip("it needs `chromium` on the PATH, and `npm ci`");
        return None;
    };
    let mut node = Command::new("node");
    node.arg(root.join("tests").join(script));
    Some((node, chromium))
}

/// SNAPHU's program, or `None` if the test must skip.
pub fn snaphu() -> Option<PathBuf> {
    let found = which::which(std::env::var("SWATHFLOW_TEST_SNAPHU").unwrap_or("snaphu".to_owned()));
    found.inspect_err(|_| skip("there is no `snaphu` on the PATH or in SWATHFLOW_TEST_SNAPHU")).ok()
}

/// The numbers that the oracle `script` prints for `samples`, or `None` if the test must skip.
pub fn python(script: &str, arguments: &str, samples: &[Complex32]) -> Option<Vec<f64>> {
    let mut oracle = python_with("scipy", script)?;
    oracle.args(arguments.split(' '));
    let mut oracle = oracle.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    oracle.stdin.take().unwrap().write_all(bytemuck::cast_slice(samples)).unwrap();
    Some(succeeded(oracle).split_whitespace().map(|number| number.parse().unwrap()).collect())
}

/// A folder of the test's own, in which commands run.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With the real data under `data/`, or `None` if the test must skip.
    pub fn with_real_data() -> Option<Self> {
        let Some(data) = std::env::var_os("SWATHFLOW_TEST_DATA") else {
            skip("SWATHFLOW_TEST_DATA is not set");
            return None;
        };
        let folder = Self::new();
        std::os::unix::fs::symlink(Path::new(&data).canonicalize().unwrap(), folder.at("data"))
            .unwrap();
        Some(folder)
    }

    /// With a simulated stack in `stack/`, from 20200101 in steps of 12 days.
    pub fn with_stack(size: &str, dates: usize) -> Self {
        let folder = Self::new();
        folder.run(&format!("simulate stack -o stack --size {size} --dates {dates}"));
        folder
    }

    pub fn at(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `line` follows `swathflow` in a shell, after `setup`.
    pub fn command(&self, setup: &str, line: &str) -> Command {
        let mut command = Command::new("sh");
        command.args([
            "-c",
            &format!("{setup}\nexec \"$0\" {line}"),
            env!("CARGO_BIN_EXE_swathflow"),
        ]);
        command
            .current_dir(self.0.path())
            .env_remove("RUST_BACKTRACE")
            .env_remove("RUST_LOG")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn start(&self, line: &str) -> Child {
        self.command("", line).spawn().unwrap()
    }

    /// The stdout of a command that succeeds.
    pub fn run(&self, line: &str) -> String {
        succeeded(self.start(line))
    }

    /// Runs `line` with the budget that its refusal of a tiny one names.
    pub fn run_at_floor(&self, line: &str) {
        let refusal = self.start(&format!("{line} --memory 1M")).wait_with_output().unwrap();
        let message = String::from_utf8(refusal.stderr).unwrap();
        let floor = message.split_once("at least ").and_then(|(_, rest)| rest.split_once(','));
        self.run(&format!("{line} --memory {}", floor.expect("the floor is named").0));
    }

    pub fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    /// Checks that the command exits 1 with one line that has all of `words`, and changes no file.
    #[track_caller]
    pub fn refuses(&self, line: &str, words: &[&str]) {
        let before = self.listing();
        failed(self.start(line), 1, words);
        assert_eq!(self.listing(), before, "{line}");
    }

    /// Every file and folder, hidden ones too, with each file's length.
    pub fn listing(&self) -> BTreeMap<String, u64> {
        let (mut found, mut pending) = (BTreeMap::new(), vec![self.0.path().to_owned()]);
        while let Some(folder) = pending.pop() {
            for entry in folder.read_dir().unwrap().map(Result::unwrap) {
                let (path, file) = (entry.path(), entry.metadata().unwrap());
                found.insert(
                    path.strip_prefix(self.0.path()).unwrap().display().to_string(),
                    if file.is_dir() { 0 } else { file.len() },
                );
                pending.extend(file.is_dir().then_some(path));
            }
        }
        found
    }

    /// Writes `hosts`, with free loopback ports.
    pub fn write_hosts(&self, count: usize) {
        let listeners: Vec<_> =
            (0..count).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
        self.write_text(
            "hosts",
            &listeners
                .iter()
                .map(|port| format!("{}\n", port.local_addr().unwrap()))
                .collect::<String>(),
        );
    }

    pub fn write_text(&self, name: &str, text: &str) {
        std::fs::write(self.at(name), text).unwrap();
    }

    pub fn open(&self, name: &str) -> Dataset {
        Dataset::open(self.at(name)).unwrap()
    }

    /// The first band, read by GDAL and not by our own reader.
    pub fn read<P: GdalType + Copy>(&self, name: &str) -> Array2<P> {
        first_band(&self.open(name))
    }

    pub fn read_complex(&self, name: &str) -> Array2<Complex32> {
        complex_band(&self.open(name))
    }

    /// The complex files of `folder`, by name.
    pub fn read_stack(&self, folder: &str) -> Array3<Complex32> {
        let is_complex = |name: &&String| {
            !["coherence", "count", "dispersion", "class", "looks", ".cor.", ".amp."]
                .iter()
                .any(|real| name.contains(real))
        };
        let planes: Vec<_> = self
            .rasters_in(folder)
            .iter()
            .filter(is_complex)
            .map(|name| self.read_complex(&format!("{folder}/{name}")))
            .collect();
        swathflow::ndarray::stack(
            Axis(0),
            &planes.iter().map(|plane| plane.view()).collect::<Vec<_>>(),
        )
        .unwrap()
    }

    pub fn rasters_in(&self, folder: &str) -> Vec<String> {
        let names = self
            .at(folder)
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.filter(|name| name.ends_with(".tif")).collect();
        names.sort();
        names
    }

    /// The bits of every pixel of every raster in `folder`.
    pub fn bits(&self, folder: &str) -> BTreeMap<String, Array2<[u32; 2]>> {
        let bits = |name: &str| self.read_complex(&format!("{folder}/{name}")).mapv(bytemuck::cast);
        self.rasters_in(folder).into_iter().map(|name| (name.clone(), bits(&name))).collect()
    }

    /// Writes `pixels` (band, row, column) as a GeoTIFF, which is complete once the result is dropped.
    pub fn write<P: GdalType + Copy>(
        &self,
        name: &str,
        pixels: &Array3<P>,
        options: &str,
    ) -> Dataset {
        let (bands, rows, cols) = pixels.dim();
        let (driver, options) =
            (DriverManager::get_driver_by_name("GTiff").unwrap(), options.parse().unwrap());
        let dataset = driver
            .create_with_band_type_with_options::<P, _>(self.at(name), cols, rows, bands, &options)
            .unwrap();
        fill(dataset, pixels)
    }

    /// The same for complex pixels. The `gdal` crate cannot create their type, but can copy it.
    pub fn write_complex(&self, name: &str, pixels: &Array3<Complex32>, options: &str) -> Dataset {
        let (bands, rows, cols) = pixels.dim();
        let empty = r#"<VRTRasterBand dataType="CFloat32"/>"#.repeat(bands);
        let empty = format!(
            r#"<VRTDataset rasterXSize="{cols}" rasterYSize="{rows}">{empty}</VRTDataset>"#
        );
        let (driver, options) =
            (DriverManager::get_driver_by_name("GTiff").unwrap(), options.parse().unwrap());
        let dataset =
            Dataset::open(empty).unwrap().create_copy(&driver, self.at(name), &options).unwrap();
        fill(dataset, &pixels.mapv(Pair))
    }

    /// The same for one band.
    pub fn write_plane<P: GdalType + Copy>(&self, name: &str, pixels: &Array2<P>) -> Dataset {
        std::fs::create_dir_all(self.at(name).parent().unwrap()).unwrap();
        self.write(name, &pixels.clone().insert_axis(Axis(0)), "")
    }

    /// Writes a big-endian ENVI file, with `more` in its header.
    pub fn write_envi(&self, name: &str, samples: ArrayView2<Complex32>, more: &str) {
        std::fs::create_dir_all(self.at(name).parent().unwrap()).unwrap();
        let bytes =
            samples.iter().flat_map(|sample| [sample.re, sample.im]).flat_map(f32::to_be_bytes);
        std::fs::write(self.at(name), Vec::from_iter(bytes)).unwrap();
        let (rows, cols) = samples.dim();
        let header = format!(
            "ENVI\nsamples = {cols}\nlines = {rows}\nbands = 1\ndata type = 6\ninterleave = bsq\nbyte order = 1\n{more}\n"
        );
        self.write_text(&format!("{name}.hdr"), &header);
    }
}

fn fill<P: GdalType + Copy>(dataset: Dataset, pixels: &Array3<P>) -> Dataset {
    let size = dataset.raster_size();
    for (band, plane) in dataset.rasterbands().zip(pixels.outer_iter()) {
        let mut buffer = Buffer::new(size, plane.iter().copied().collect());
        band.unwrap().write((0, 0), size, &mut buffer).unwrap();
    }
    dataset
}

fn first_band<P: GdalType + Copy>(dataset: &Dataset) -> Array2<P> {
    let ((cols, rows), pixels) =
        dataset.rasterband(1).unwrap().read_band_as().unwrap().into_shape_and_vec();
    Array2::from_shape_vec((rows, cols), pixels).unwrap()
}

pub fn complex_band(dataset: &Dataset) -> Array2<Complex32> {
    first_band(dataset).mapv(|Pair(value)| value)
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Pair(Complex32);

impl GdalType for Pair {
    fn gdal_ordinal() -> u32 {
        const CFLOAT32: u32 = 10;
        CFLOAT32
    }

    fn datatype() -> GdalDataType {
        GdalDataType::Unknown
    }
}

#[track_caller]
pub fn succeeded(child: Child) -> String {
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    assert!(status.success(), "{status}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// Checks the exit status, and that the only output is one line with all of `words`.
#[track_caller]
pub fn failed(child: Child, code: i32, words: &[&str]) {
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    let message = String::from_utf8(stderr).unwrap();
    assert_eq!(
        (status.code(), stdout.len(), message.lines().count()),
        (Some(code), 0, 1),
        "{message}"
    );
    assert!(words.iter().all(|word| message.contains(word)), "{message} lacks one of {words:?}");
}

#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "waited too long");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn signal(process: u32, signal: i32) {
    // SAFETY: `kill` touches no memory.
    assert_eq!(unsafe { libc::kill(process as i32, signal) }, 0);
}

/// A CSV file's columns by name, with NaN for an empty field.
pub fn read_table(path: &Path) -> BTreeMap<String, Vec<f64>> {
    let mut reader = csv::Reader::from_path(path).unwrap();
    let names: Vec<_> = reader.headers().unwrap().iter().map(str::to_owned).collect();
    let rows: Vec<Vec<Option<f64>>> = reader.deserialize().map(Result::unwrap).collect();
    let column = |(at, name): (usize, String)| {
        (name, rows.iter().map(|row| row[at].unwrap_or(f64::NAN)).collect())
    };
    names.into_iter().enumerate().map(column).collect()
}

/// Puts a raster on the map, in UTM zone 33N unless `epsg` says otherwise.
pub fn place(mut dataset: Dataset, transform: [f64; 6], epsg: Option<u32>) -> Dataset {
    dataset.set_geo_transform(&transform).unwrap();
    dataset
        .set_spatial_ref(&gdal::spatial_ref::SpatialRef::from_epsg(epsg.unwrap_or(32633)).unwrap())
        .unwrap();
    dataset
}

/// North up, with square pixels of `size` from one fixed corner.
pub fn north_up(size: f64) -> [f64; 6] {
    [500_000.0, size, 0.0, 5_000_000.0, 0.0, -size]
}

#[track_caller]
pub fn assert_close(ours: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(ours.len(), expected.len());
    for (ours, expected) in ours.iter().zip(expected) {
        assert!(
            (ours - expected).abs() <= tolerance * expected.abs().max(1.0)
                || ours.is_nan() && expected.is_nan(),
            "{ours} is not {expected}"
        );
    }
}

/// Of those that are not NaN, with their number.
pub fn rms<'a>(values: impl IntoIterator<Item = &'a f32>) -> (f32, usize) {
    let known = Vec::from_iter(
        values.into_iter().filter(|value| !value.is_nan()).map(|&value| f64::from(value).powi(2)),
    );
    ((known.iter().sum::<f64>() / known.len() as f64).sqrt() as f32, known.len())
}
