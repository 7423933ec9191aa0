use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use swathflow_kernels::device::Trials;
use swathflow_raster::output::{Finishing, Notes, Output, Rasters, Staging};
use swathflow_raster::source::LayerFiles;
use swathflow_raster::vsi;
use swathflow_runner::Cluster;
use swathflow_tiles::{Context, Rect, Result, Sink};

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
    /// The number of the command's current stage and their count, if it has several.
    pub position: Option<[usize; 2]>,
}

/// A running step's access to its outputs and its summary, and its [`Executor`](swathflow_tiles::Executor).
///
/// An output is known by its place among the step's. Every process makes the same calls in the same order.
pub struct Run<'a> {
    /// The processes.
    pub cluster: &'a Cluster,
    pub(super) context: JobContext<'a>,
    pub(super) outputs: &'a [Output],
    /// This process's access to each output.
    pub(super) stagings: &'a [Staging],
    pub(super) finishing: Finishing<'a>,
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
        self.attach_all(&[name.to_owned()], |paths| write(&paths[0]))
    }

    /// Has process 0 `write` the files that are to be `names`, to paths in that order.
    pub fn attach_all(
        &self,
        names: &[String],
        write: impl FnOnce(&[PathBuf]) -> Result<()>,
    ) -> Result<()> {
        let paths =
            || names.iter().map(|name| self.stagings[0].attach(name)).collect::<Result<Vec<_>>>();
        self.cluster.share(|| write(&paths()?))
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
        self.stagings[0].attach_raster(&self.name_of(name), from);
        Ok(())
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
        let size = rasters.size;
        let sink = self.stagings[output].begin(self.cluster, vec![Arc::new(rasters)])?;
        let wanted: usize = sink.wanted_in(0).iter().map(Rect::area).sum();
        let kept = (size.area() - wanted).div_ceil(size.cols);
        self.summary.resumed_rows = self.summary.resumed_rows.max(kept);
        if kept > 0 {
            tracing::info!("{}: resuming, with {kept} rows finished", self.summary.command);
        }
        Ok(Arc::new(sink))
    }

    /// Starts or continues the images of `output`. Returns their sink, and the numbers of those still wanted.
    pub fn image_sink(&mut self, output: usize) -> Result<(Arc<dyn Sink>, Vec<usize>)> {
        let images = self.outputs[output].rasters().iter().map(|it| Arc::new(self.tagged(it)));
        let count = images.len();
        let sink = self.stagings[output].begin(self.cluster, images.collect())?;
        let wanted = Vec::from_iter((0..count).filter(|&image| !sink.wanted_in(image).is_empty()));
        self.summary.resumed_images = count - wanted.len();
        if let kept @ 1.. = self.summary.resumed_images {
            tracing::info!("{}: resuming, with {kept} images finished", self.summary.command);
        }
        Ok((Arc::new(sink), wanted))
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
        let create = |output: usize| {
            create(&self.stagings[output].other_file()?, self.outputs[output].destination.path())
        };
        output.filter(|_| self.cluster.process() == 0).map(create).transpose()
    }

    /// Completes the rasters of `output` so that every process can read them, unless that has been done.
    pub fn seal(&self, output: usize) -> Result<()> {
        let staging = &self.stagings[output];
        staging.seal(self.cluster, self.finishing.threads_to_seal(staging))
    }

    /// [Seals](Self::seal) `output`, and returns the path from which to read its `layer`.
    pub fn read_back(&self, output: usize, layer: usize) -> Result<PathBuf> {
        self.seal(output).and_then(|()| self.sealed(output, layer))
    }

    /// Returns the path of `layer` of an `output` that is [sealed](Self::seal). Any process can call it alone.
    pub(super) fn sealed(&self, output: usize, layer: usize) -> Result<PathBuf> {
        self.stagings[output].sealed(layer)
    }

    /// Returns the layers of an `output` that is [sealed](Self::seal). Any process can call it alone.
    pub(super) fn sealed_layers(&self, output: usize) -> Result<LayerFiles> {
        let mut files = LayerFiles::default();
        for (at, layer) in self.outputs[output].rasters()[0].layers.iter().enumerate() {
            files.paths.insert(layer.id, self.sealed(output, at)?);
        }
        Ok(files)
    }

    /// Opens the notes of `output`, on process 0 of a step that can resume.
    pub(super) fn notes(&self, output: usize) -> Option<Notes> {
        self.stagings[output].notes().filter(|_| self.cluster.process() == 0)
    }

    /// Leaves nothing for a later run to continue from.
    pub(super) fn forget_progress(&self) {
        self.stagings.iter().for_each(Staging::forget_progress);
    }
}
