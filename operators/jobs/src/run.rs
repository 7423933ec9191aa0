use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use swathflow_kernels::device::Trials;
use swathflow_raster::output::{FileSink, Notes, Output, Rasters, Staging};
use swathflow_raster::source::LayerFiles;
use swathflow_raster::vsi;
use swathflow_runner::Cluster;
use swathflow_tiles::{Context, Grid, Result, Sink};

use crate::advice::with_options;
use crate::events::{Event, Summary};
use crate::options::{Options, Resources};

const DEVICE_TAG: &str = "SWATHFLOW_DEVICE";
pub(crate) const DEVICE_SEPARATOR: &str = "; ";

/// All that the steps and stages of one job share.
#[derive(Clone, Copy)]
pub(crate) struct JobContext<'a> {
    pub options: &'a Options,
    pub resources: Resources,
    pub cluster: &'a Cluster,
    pub observer: &'a dyn Fn(Event),
    pub trials: &'a Trials,
}

/// A running step's access to its outputs and its summary, and its [`Executor`](swathflow_tiles::Executor).
///
/// An output is known by its place among the step's. Every process makes the same calls in the same order.
pub struct Run<'a> {
    /// The processes.
    pub cluster: &'a Cluster,
    pub(super) context: JobContext<'a>,
    pub(super) outputs: &'a [Output],
    /// The staging folder of each output on process 0, and none elsewhere.
    pub(super) stagings: &'a [Arc<Staging>],
    pub(super) fingerprint: Option<String>,
    /// The devices that it and its stages have chosen, unless the CPU was asked for.
    pub(super) devices: BTreeSet<String>,
    pub(super) tags: Vec<(String, String)>,
    pub(super) layer_tags: Vec<(usize, (String, String))>,
    pub(super) summary: Summary,
}

#[expect(
    clippy::missing_errors_doc,
    reason = "each fails if a file cannot be written, or another process has failed"
)]
impl Run<'_> {
    /// Adds to the metadata of the files that are opened from now on.
    pub fn tag(&mut self, key: &str, value: impl ToString) {
        self.tags.push((key.to_owned(), value.to_string()));
    }

    /// Adds to the metadata of one file that is yet to be opened, by its place among the layers.
    pub fn tag_layer(&mut self, layer: usize, key: &str, value: impl ToString) {
        self.layer_tags.push((layer, (key.to_owned(), value.to_string())));
    }

    /// Has process 0 `write` the file that is to be `name`, beside any rasters of the main output.
    pub fn attach(&self, name: &str, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        self.cluster.share(|| write(&self.stagings[0].attach(name)?))
    }

    /// Writes `bytes` as the file `name`, beside any rasters of the main output.
    pub fn attach_bytes(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        let shown = self.outputs[0].destination.folder().join(name);
        self.attach(name, |path| {
            std::fs::write(path, bytes).context(|| format!("cannot write {}", shown.display()))
        })
    }

    /// Copies the raster `from` beside the main output's. The GeoTIFF's `name` is given, whatever the format.
    pub fn attach_raster(&self, name: &str, from: &Path) -> Result<()> {
        let format = self.context.options.format;
        self.cluster.share(|| self.stagings[0].attach_raster(format, &self.name_of(name), from))
    }

    /// Returns the name of the GeoTIFF `name` in this step's format.
    pub fn name_of(&self, name: &str) -> String {
        self.context.options.format.rename(name)
    }

    /// Adds to the summary.
    pub fn fact(&mut self, key: &str, value: impl Into<Value>) {
        self.summary.facts.insert(key.to_owned(), value.into());
    }

    /// Adds a warning to the summary.
    pub fn warn(&mut self, message: String) {
        self.summary.warnings.push(vsi::shown(&with_options(&message)));
    }

    /// Adds to the devices that the summary names, and the files that are opened from now on.
    pub(super) fn add_devices(&mut self, names: impl IntoIterator<Item = String>) {
        self.devices.extend(names);
        self.summary.device = Vec::from_iter(self.devices.iter().cloned()).join(DEVICE_SEPARATOR);
        self.tags.retain(|(key, _)| key != DEVICE_TAG);
        self.tag(DEVICE_TAG, self.summary.device.clone());
    }

    pub(super) fn add_device_note(&mut self, note: String) {
        if !self.summary.device_notes.contains(&note) {
            self.summary.device_notes.push(note);
        }
    }

    /// Starts or continues the rasters of `output`.
    pub fn sink(&mut self, output: usize) -> Result<Arc<dyn Sink>> {
        let mut rasters = self.tagged(&self.outputs[output].rasters()[0]);
        self.layer_tags.drain(..).for_each(|(layer, tag)| rasters.layers[layer].tags.push(tag));
        let (rasters, fingerprint) = (Arc::new(rasters), self.fingerprint.as_deref());
        let first_row =
            self.cluster.share(|| self.stagings[output].begin(&rasters, fingerprint))?;
        self.summary.resumed_rows = self.summary.resumed_rows.max(first_row);
        if first_row > 0 {
            tracing::info!("{}: resuming from row {first_row}", self.summary.command);
        }
        let blocks = rasters.blocks().from_row(first_row);
        Ok(self.file_sink(output, vec![rasters], blocks))
    }

    /// Starts or continues the images of `output`. Returns their sink, and the numbers of those still wanted.
    pub fn image_sink(&mut self, output: usize) -> Result<(Arc<dyn Sink>, Vec<usize>)> {
        let images = self.outputs[output].rasters().iter().map(|it| Arc::new(self.tagged(it)));
        let (images, fingerprint) = (Vec::from_iter(images), self.fingerprint.as_deref());
        let finished =
            self.cluster.share(|| self.stagings[output].begin_images(&images, fingerprint))?;
        let wanted = Vec::from_iter((0..images.len()).filter(|&image| !finished[image]));
        self.summary.resumed_images = images.len() - wanted.len();
        if let kept @ 1.. = self.summary.resumed_images {
            tracing::info!("{}: resuming, with {kept} images finished", self.summary.command);
        }
        let blocks = images[0].blocks();
        Ok((self.file_sink(output, images, blocks), wanted))
    }

    fn file_sink(&self, output: usize, images: Vec<Arc<Rasters>>, blocks: Grid) -> Arc<dyn Sink> {
        let staging = self.stagings.get(output).cloned();
        Arc::new(FileSink::new(images, blocks, staging, self.context.resources.workers))
    }

    fn tagged(&self, rasters: &Rasters) -> Rasters {
        Rasters { tags: [&self.tags[..], &rasters.tags].concat(), ..rasters.clone() }
    }

    /// Calls `create(path, name for messages)` for an `output` that is no raster, on process 0 only.
    pub fn create<W>(
        &self,
        output: Option<usize>,
        create: impl FnOnce(&Path, &Path) -> Result<W>,
    ) -> Result<Option<W>> {
        let created = output.and_then(|output| {
            Some((self.stagings.get(output)?, self.outputs[output].destination.path()))
        });
        created.map(|(staging, shown)| create(&staging.other_file()?, shown)).transpose()
    }

    /// Fails unless every process sees the folder where `output` is staged, as it must to
    /// [read it back](Self::read_back).
    pub fn check_shared(&self, output: usize) -> Result<()> {
        if self.outputs[output].destination.is_on_store() {
            return Ok(());
        }
        let mark = self.cluster.share(|| self.stagings[output].mark())?;
        let shown = self.outputs[output].destination.path().display();
        mark.metadata().context(|| {
            format!("these options need the folder of {shown} at the same path on every host, or an output at s3://")
        })?;
        self.cluster.gather(()).map(drop)
    }

    /// Completes `layer` of `output`, and gives every process the path to read it from.
    pub fn read_back(&self, output: usize, layer: usize) -> Result<PathBuf> {
        if self.context.resources.processes == 1 {
            return self.stagings[output].seal(layer);
        }
        self.cluster.share(|| self.stagings[output].share(layer)).inspect(|path| vsi::forget(path))
    }

    /// Completes `layer` of `output`, and returns its path. Only process 0 can call it.
    pub(super) fn sealed(&self, output: usize, layer: usize) -> Result<PathBuf> {
        self.stagings[output].seal(layer)
    }

    /// Completes all layers of `output`, for process 0 alone to read.
    pub(super) fn sealed_layers(&self, output: usize) -> Result<LayerFiles> {
        let mut files = LayerFiles::default();
        for (at, layer) in self.outputs[output].rasters()[0].layers.iter().enumerate() {
            files.paths.insert(layer.id, self.sealed(output, at)?);
        }
        Ok(files)
    }

    /// Opens the notes of `output`, on process 0 of a step that can resume.
    pub(super) fn notes(&self, output: usize) -> Option<Notes> {
        let shown = self.outputs[output].destination.path();
        Some(Notes::new(self.stagings.get(output)?, self.fingerprint.clone()?, shown))
    }

    /// Leaves nothing for a later run to continue from.
    pub(super) fn forget_progress(&self) {
        self.stagings.iter().for_each(|staging| staging.forget_progress());
    }
}
