//! Folders in which to run the program, and helpers to make its inputs and read its outputs.

use std::net::TcpListener;
use std::process::Output;
use std::time::{Duration, Instant};

use gdal::raster::{Buffer, GdalDataType, GdalType};
use gdal::spatial_ref::SpatialRef;
use gdal::{DatasetOptions, Gcp, GdalOpenFlags};
use swathflow::kernels::simulate::Scene;
use swathflow::ndarray::{ArrayRef, ArrayView3, Dimension, stack};
use swathflow::tiles::{Rect, Shape};
use tempfile::TempDir;

use crate::prelude::*;

pub const CONGO: &str = "optical/landsat8_congo_rgb8/congo_20130728.tif";
pub const MEXICO: &str = "data/radar/mexico_city_s1";
pub const HOUSTON: &str = "radar/houston_s1_stack/slc";

/// The EPSG code of UTM zone 33N.
pub const UTM: u32 = 32633;

/// Says that the test is skipped, past the harness's capture, or fails it where nothing may skip.
pub fn skip(reason: &str) {
    assert!(std::env::var_os("SWATHFLOW_TEST_NO_SKIP").is_none(), "cannot skip: {reason}");
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::stderr().write_all(format!("SKIPPED {test}: {reason}\n").as_bytes()).unwrap();
}

/// Returns the command that runs `script` of `tests/`, or `None` if the test must skip for want of `module`.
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

/// Returns the Python that the system's GDAL comes with, or `None` if the test must skip.
pub fn gdal_python() -> Option<Command> {
    let python = || Command::new("/usr/bin/python3");
    let import = python().args(["-c", "import osgeo_utils.samples"]).output();
    if !import.is_ok_and(|output| output.status.success()) {
        skip("/usr/bin/python3 lacks GDAL's utilities");
        return None;
    }
    Some(python())
}

/// Returns the command that runs `script` of `tests/` and the browser for it, or `None` if the test must skip.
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

/// Returns SNAPHU's program, or `None` if the test must skip.
pub fn snaphu() -> Option<PathBuf> {
    let found = which::which(std::env::var("SWATHFLOW_TEST_SNAPHU").unwrap_or("snaphu".to_owned()));
    found.inspect_err(|_| skip("there is no `snaphu` on the PATH or in SWATHFLOW_TEST_SNAPHU")).ok()
}

/// Returns the numbers that the oracle `script` prints for `samples`, or `None` if the test must skip.
pub fn python(script: &str, arguments: &str, samples: &[Complex32]) -> Option<Vec<f64>> {
    let mut oracle = python_with("scipy", script)?;
    oracle.args(arguments.split(' '));
    Some(feed(&mut oracle, samples).split_whitespace().map(|it| it.parse().unwrap()).collect())
}

/// Runs another program, which must succeed, and returns its stdout.
pub fn output_of(command: &mut Command) -> String {
    succeeded(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
}

/// Runs another program with `samples` on its stdin, and returns its stdout.
pub fn feed(command: &mut Command, samples: &[Complex32]) -> String {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(bytemuck::cast_slice(samples)).unwrap();
    succeeded(child)
}

/// A folder of the test's own, in which commands run.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Makes a folder with the real data under `data/`, or `None` if the test must skip.
    pub fn with_real_data() -> Option<Self> {
        let Some(data) = std::env::var_os("SWATHFLOW_TEST_DATA") else {
            skip("SWATHFLOW_TEST_DATA is not set");
            return None;
        };
        let folder = Self::new();
        let data = Path::new(&data).canonicalize().unwrap();
        std::os::unix::fs::symlink(data, folder.at("data")).unwrap();
        Some(folder)
    }

    /// Makes a folder with a simulated stack in `stack/`, from 20200101 in steps of 12 days.
    pub fn with_stack(size: &str, dates: usize) -> Self {
        let folder = Self::new();
        folder.run(&format!("simulate stack -o stack --size {size} --dates {dates}"));
        folder
    }

    pub fn at(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Returns a shell command that runs `swathflow` with `line`, after `setup`.
    pub fn command(&self, setup: &str, line: &str) -> Command {
        let mut command = Command::new("sh");
        let script = format!("{setup}\nexec \"$0\" {line}");
        command.args(["-c", &script, env!("CARGO_BIN_EXE_swathflow")]).current_dir(self.0.path());
        command.env_remove("RUST_BACKTRACE").env_remove("RUST_LOG");
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn start(&self, line: &str) -> Child {
        self.start_after("", line)
    }

    /// Starts `line` after the shell commands `setup`.
    pub fn start_after(&self, setup: &str, line: &str) -> Child {
        self.command(setup, line).spawn().unwrap()
    }

    /// Runs `line`, which must succeed, and returns its stdout.
    pub fn run(&self, line: &str) -> String {
        self.run_after("", line)
    }

    /// Runs `line` after the shell commands `setup`, and returns its stdout.
    pub fn run_after(&self, setup: &str, line: &str) -> String {
        succeeded(self.start_after(setup, line))
    }

    /// Runs `line`, which must exit 1, and returns its stderr.
    pub fn error_of(&self, line: &str) -> String {
        let output = self.start(line).wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{line}");
        String::from_utf8(output.stderr).unwrap()
    }

    /// Returns the smallest memory budget that `line` accepts, as `--memory` takes it.
    pub fn memory_floor(&self, line: &str) -> String {
        let message = self.error_of(&format!("{line} --memory 1M"));
        let floor = message.split_once("at least ").and_then(|(_, rest)| rest.split_once(','));
        floor.expect("the floor is named").0.to_owned()
    }

    /// Runs `line` with the smallest memory budget that it accepts.
    pub fn run_at_floor(&self, line: &str) {
        self.run(&format!("{line} --memory {}", self.memory_floor(line)));
    }

    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    /// Runs `line`, and returns the warnings of its summary as JSON text.
    pub fn warnings(&self, line: &str) -> String {
        self.json(line)["warnings"].to_string()
    }

    /// Runs `segment` with `arguments`, and returns the labels.
    pub fn labels(&self, arguments: &str) -> Array2<u32> {
        self.run(&format!("segment {arguments} -o labels.tif --overwrite"));
        self.read("labels.tif")
    }

    /// Checks that the command exits 1 with one line that has all of `words`.
    #[track_caller]
    pub fn fails(&self, line: &str, words: &[&str]) {
        failed(self.start(line), 1, words);
    }

    /// Checks that the command exits 2 with one line that has all of `words`.
    #[track_caller]
    pub fn rejects_usage(&self, line: &str, words: &[&str]) {
        failed(self.start(line), 2, words);
    }

    /// Checks that the command exits 1 with one line that has all of `words`, and changes no file.
    #[track_caller]
    pub fn refuses(&self, line: &str, words: &[&str]) {
        let before = self.listing();
        self.fails(line, words);
        assert_eq!(self.listing(), before, "{line}");
    }

    /// Lists every file and folder, hidden ones too, with each file's length.
    pub fn listing(&self) -> BTreeMap<String, u64> {
        let (mut found, mut pending) = (BTreeMap::new(), vec![self.0.path().to_owned()]);
        while let Some(folder) = pending.pop() {
            let Some(entries) = unless_gone(folder.read_dir()) else { continue };
            for entry in entries.filter_map(unless_gone) {
                let (path, Some(file)) = (entry.path(), unless_gone(entry.metadata())) else {
                    continue;
                };
                let name = path.strip_prefix(self.0.path()).unwrap().display().to_string();
                found.insert(name, if file.is_dir() { 0 } else { file.len() });
                pending.extend(file.is_dir().then_some(path));
            }
        }
        found
    }

    /// Lists the paths that start with `prefix`, in order.
    pub fn paths_in(&self, prefix: &str) -> Vec<String> {
        self.listing().into_keys().filter(|name| name.starts_with(prefix)).collect()
    }

    /// Writes `hosts`, with free loopback ports.
    pub fn write_hosts(&self, count: usize) {
        let listeners = Vec::from_iter((0..count).map(|_| on_loopback()));
        let lines = listeners.iter().map(|port| format!("{}\n", port.local_addr().unwrap()));
        self.put("hosts", String::from_iter(lines));
    }

    /// Returns the path of a file that is about to be written, after creating its parents.
    pub fn prepare(&self, name: &str) -> PathBuf {
        fs::create_dir_all(self.at(name).parent().unwrap()).unwrap();
        self.at(name)
    }

    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.prepare(name), bytes).unwrap();
    }

    pub fn has(&self, name: &str) -> bool {
        self.at(name).exists()
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.at(from), self.prepare(to)).unwrap();
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.at(name)).unwrap()
    }

    /// Returns a file's text, which is empty until the file exists.
    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.at(name)).unwrap_or_default()
    }

    pub fn read_json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.bytes(name)).unwrap()
    }

    pub fn create_dir(&self, name: &str) {
        fs::create_dir(self.at(name)).unwrap();
    }

    /// Removes a file, or a folder with its contents.
    pub fn remove(&self, name: &str) {
        let path = self.at(name);
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
    }

    pub fn tag(&self, name: &str, key: &str) -> Option<String> {
        self.open(name).metadata_item(key, "")
    }

    /// Returns a raster's geotransform.
    pub fn grid(&self, name: &str) -> [f64; 6] {
        self.open(name).geo_transform().unwrap()
    }

    pub fn open_for_update(&self, name: &str) -> Dataset {
        let open_flags = GdalOpenFlags::GDAL_OF_UPDATE;
        let options = DatasetOptions { open_flags, ..Default::default() };
        Dataset::open_ex(self.at(name), options).unwrap()
    }

    pub fn open(&self, name: &str) -> Dataset {
        Dataset::open(self.at(name)).unwrap()
    }

    /// Reads the first band, with GDAL and not with our own reader.
    pub fn read<P: Sample>(&self, name: &str) -> Array2<P> {
        first_band(&self.open(name))
    }

    pub fn read_complex(&self, name: &str) -> Array2<Complex32> {
        complex_band(&self.open(name))
    }

    /// Reads the complex files of `folder`, by name.
    pub fn read_stack(&self, folder: &str) -> Array3<Complex32> {
        let real = ["coherence", "count", "dispersion", "class", "looks", ".cor.", ".amp."];
        let mut names = self.rasters_in(folder);
        names.retain(|name| !real.iter().any(|real| name.contains(real)));
        let read = |name| self.read_complex(&format!("{folder}/{name}"));
        let planes = Vec::from_iter(names.iter().map(read));
        stack(Axis(0), &Vec::from_iter(planes.iter().map(|plane| plane.view()))).unwrap()
    }

    pub fn rasters_in(&self, folder: &str) -> Vec<String> {
        let entries = self.at(folder).read_dir().unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.filter(|name| name.ends_with(".tif")).collect();
        names.sort();
        names
    }

    /// Returns the bits of every pixel of every raster in `folder`.
    pub fn bits(&self, folder: &str) -> BTreeMap<String, Array2<[u32; 2]>> {
        let bits = |name: &str| self.read_complex(&format!("{folder}/{name}")).mapv(bytemuck::cast);
        self.rasters_in(folder).into_iter().map(|name| (name.clone(), bits(&name))).collect()
    }

    #[track_caller]
    pub fn assert_same_bits(&self, one: &str, other: &str) {
        assert!(self.bits(one) == self.bits(other), "{one} differs from {other}");
    }

    /// Checks that two results have the same bits, in their time series too.
    #[track_caller]
    pub fn assert_same_series(&self, one: &str, other: &str) {
        self.assert_same_bits(one, other);
        self.assert_same_bits(&format!("{one}/timeseries"), &format!("{other}/timeseries"));
    }

    /// Writes a GeoTIFF, which is complete once the result is dropped.
    pub fn write(&self, name: &str, pixels: &ArrayRef<impl Sample, impl Dimension>) -> Dataset {
        self.write_with(name, pixels, "")
    }

    /// Writes a GeoTIFF with GDAL's creation `options`.
    pub fn write_with<P: Sample>(
        &self,
        name: &str,
        pixels: &ArrayRef<P, impl Dimension>,
        options: &str,
    ) -> Dataset {
        let (bands, rows, cols) = as_bands(pixels).dim();
        let path = self.prepare(name);
        let options = options.parse().unwrap();
        let dataset = driver("GTiff")
            .create_with_band_type_with_options::<P, _>(path, cols, rows, bands, &options);
        fill(dataset.unwrap(), as_bands(pixels))
    }

    /// Writes a GeoTIFF in UTM zone 33N.
    pub fn write_utm(
        &self,
        name: &str,
        pixels: &ArrayRef<impl Sample, impl Dimension>,
        grid: [f64; 6],
    ) -> Dataset {
        place(self.write(name, pixels), grid, UTM)
    }

    /// Writes a complex GeoTIFF. The `gdal` crate cannot create that type, but can copy it.
    pub fn write_complex(
        &self,
        name: &str,
        pixels: &ArrayRef<Complex32, impl Dimension>,
        options: &str,
    ) -> Dataset {
        let (bands, rows, cols) = as_bands(pixels).dim();
        let empty = vrt((rows, cols), &r#"<VRTRasterBand dataType="CFloat32"/>"#.repeat(bands));
        let dataset = copy_as(&Dataset::open(empty).unwrap(), "GTiff", self.prepare(name), options);
        fill(dataset, as_bands(&pixels.mapv(Pair)))
    }

    /// Writes a big-endian ENVI file, with `more` in its header.
    pub fn write_envi(&self, name: &str, samples: ArrayView2<Complex32>, more: &str) {
        let parts = samples.iter().flat_map(|sample| [sample.re, sample.im]);
        self.put(name, Vec::from_iter(parts.flat_map(f32::to_be_bytes)));
        let (rows, cols) = samples.dim();
        let header = format!(
            "ENVI\nsamples = {cols}\nlines = {rows}\nbands = 1\ndata type = 6\ninterleave = bsq\nbyte order = 1\n{more}\n"
        );
        self.put(&format!("{name}.hdr"), header);
    }
}

/// A background command that prints to `NAME.out` and `NAME.err`, and is killed on drop.
pub struct Running(pub Child);

impl Running {
    pub fn start(folder: &Folder, name: &str, line: &str) -> Self {
        Self(folder.start(&format!("{line} >>{name}.out 2>>{name}.err")))
    }

    /// Checks that it ends as after Ctrl-C.
    pub fn interrupt(mut self) {
        signal(self.0.id(), libc::SIGINT);
        assert_eq!(self.0.wait().unwrap().code(), Some(130));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

/// A pixel type that GDAL reads and writes.
pub trait Sample: GdalType + Copy {}

impl<P: GdalType + Copy> Sample for P {}

/// Views (row, column) or (band, row, column) as the latter.
fn as_bands<P, D: Dimension>(pixels: &ArrayRef<P, D>) -> ArrayView3<'_, P> {
    let view = pixels.view().into_dyn();
    if view.ndim() == 2 { view.insert_axis(Axis(0)) } else { view }.into_dimensionality().unwrap()
}

/// Unwraps `outcome` unless its file is gone, since a running command may remove what was just listed.
fn unless_gone<T>(outcome: std::io::Result<T>) -> Option<T> {
    let is_gone = outcome.as_ref().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound);
    (!is_gone).then(|| outcome.unwrap())
}

pub fn driver(name: &str) -> gdal::Driver {
    DriverManager::get_driver_by_name(name).unwrap()
}

/// Copies a raster into `format`, with GDAL's creation `options`.
pub fn copy_as(from: &Dataset, format: &str, to: PathBuf, options: &str) -> Dataset {
    from.create_copy(&driver(format), to, &options.parse().unwrap()).unwrap()
}

pub fn set_no_data(dataset: Dataset, value: f64) {
    dataset.rasterband(1).unwrap().set_no_data_value(Some(value)).unwrap();
}

pub fn set_tag(mut dataset: Dataset, key: &str, value: &str) {
    dataset.set_metadata_item(key, value, "").unwrap();
}

/// Returns a ground control point whose map coordinates are `[x, y, z]`.
pub fn gcp(pixel: f64, line: f64, [x, y, z]: [f64; 3]) -> Gcp {
    Gcp { id: String::new(), info: String::new(), pixel, line, x, y, z }
}

/// Returns the XML of a VRT.
pub fn vrt((rows, cols): (usize, usize), contents: &str) -> String {
    format!(r#"<VRTDataset rasterXSize="{cols}" rasterYSize="{rows}">{contents}</VRTDataset>"#)
}

/// Returns the XML of a VRT's band that shows the file `name`, relative to the VRT or else to the working folder.
pub fn vrt_band(data_type: &str, name: &str, is_relative: bool) -> String {
    let relative = if is_relative { r#" relativeToVRT="1""# } else { "" };
    let file = format!("<SourceFilename{relative}>{name}</SourceFilename>");
    let source = format!("<SimpleSource>{file}</SimpleSource>");
    format!(r#"<VRTRasterBand dataType="{data_type}">{source}</VRTRasterBand>"#)
}

/// Returns a simulated optical image of 150 x 210 pixels.
pub fn scene(bands: usize) -> Array3<u8> {
    let size = Shape::new(150, 210);
    Scene { size, bands, seed: 4 }.pixels(Rect::whole(size))
}

/// Changes a file's length to `length(its present length)`.
pub fn resize(path: PathBuf, length: impl Fn(u64) -> u64) {
    let file = File::options().write(true).open(path).unwrap();
    file.set_len(length(file.metadata().unwrap().len())).unwrap();
}

pub fn on_loopback() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

pub fn kill(mut child: Child) {
    child.kill().and_then(|()| child.wait()).unwrap();
}

/// Returns the row and column of a summary's reference pixel.
pub fn reference_pixel(summary: &Value) -> (usize, usize) {
    serde_json::from_value(summary["reference_pixel"].clone()).unwrap()
}

fn fill<P: Sample>(dataset: Dataset, pixels: ArrayView3<P>) -> Dataset {
    let size = dataset.raster_size();
    for (band, plane) in dataset.rasterbands().zip(pixels.outer_iter()) {
        let mut buffer = Buffer::new(size, plane.iter().copied().collect());
        band.unwrap().write((0, 0), size, &mut buffer).unwrap();
    }
    dataset
}

fn first_band<P: Sample>(dataset: &Dataset) -> Array2<P> {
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
    let found = (status.code(), stdout.len(), message.lines().count());
    assert_eq!(found, (Some(code), 0, 1), "{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{message} lacks one of {words:?}");
}

#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    wait_at_most(Duration::from_secs(60), condition);
}

#[track_caller]
pub fn wait_at_most(time: Duration, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + time;
    while !condition() {
        assert!(Instant::now() < deadline, "waited too long");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn signal(process: u32, signal: i32) {
    // SAFETY: `kill` touches no memory.
    assert_eq!(unsafe { libc::kill(process as i32, signal) }, 0);
}

/// Reads a CSV file's columns by name, with NaN for an empty field.
pub fn read_table(path: &Path) -> BTreeMap<String, Vec<f64>> {
    let mut reader = csv::Reader::from_path(path).unwrap();
    let names: Vec<_> = reader.headers().unwrap().iter().map(str::to_owned).collect();
    let rows: Vec<Vec<Option<f64>>> = reader.deserialize().map(Result::unwrap).collect();
    let column = |(at, name): (usize, String)| {
        (name, rows.iter().map(|row| row[at].unwrap_or(f64::NAN)).collect())
    };
    names.into_iter().enumerate().map(column).collect()
}

/// Puts a raster on the map.
pub fn place(mut dataset: Dataset, transform: [f64; 6], epsg: u32) -> Dataset {
    dataset.set_geo_transform(&transform).unwrap();
    dataset.set_spatial_ref(&SpatialRef::from_epsg(epsg).unwrap()).unwrap();
    dataset
}

/// Returns the grid of `north_up(10.0)`, starting at its row `top` and column `left`.
pub fn north_up_from(top: f64, left: f64) -> [f64; 6] {
    [500_000.0 + 10.0 * left, 10.0, 0.0, 5_000_000.0 - 10.0 * top, 0.0, -10.0]
}

/// Returns a north-up grid, with square pixels of `size` from one fixed corner.
pub fn north_up(size: f64) -> [f64; 6] {
    [500_000.0, size, 0.0, 5_000_000.0, 0.0, -size]
}

#[track_caller]
pub fn assert_close(ours: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(ours.len(), expected.len());
    for (ours, expected) in ours.iter().zip(expected) {
        let is_close = (ours - expected).abs() <= tolerance * expected.abs().max(1.0);
        assert!(is_close || ours.is_nan() && expected.is_nan(), "{ours} is not {expected}");
    }
}

/// Returns the root mean square of the values that are not NaN, and their number.
pub fn rms<'a>(values: impl IntoIterator<Item = &'a f32>) -> (f32, usize) {
    let known = values.into_iter().filter(|value| !value.is_nan());
    let known = Vec::from_iter(known.map(|&value| f64::from(value).powi(2)));
    ((known.iter().sum::<f64>() / known.len() as f64).sqrt() as f32, known.len())
}
