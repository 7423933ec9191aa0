use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;
use swathflow_raster::output::WriteDecision;
use swathflow_raster::vsi::shown;
use swathflow_runner::Usage;
use swathflow_tiles::LayerId;

use super::device::CPU;
use super::{Output, Resources, Step};

/// What the executor tells its caller, on process 0.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// A step has begun one of its dataflows.
    Stage {
        /// The step's command.
        command: String,
        /// What the dataflow does.
        stage: &'static str,
    },
    /// How far that dataflow has come.
    Progress {
        /// From 0 to 1.
        share: f64,
    },
    /// A step has ended well.
    Finished(Box<Summary>),
}

/// What a step did, or would do.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// The step's command.
    pub command: String,
    /// All that shapes its output.
    pub parameters: BTreeMap<String, Value>,
    /// Its main file or folder.
    pub output: String,
    /// Whether that was up to date already.
    pub action: WriteDecision,
    /// Its files.
    pub files: Vec<String>,
    /// The height of its rasters.
    pub rows: usize,
    /// Their width.
    pub cols: usize,
    /// The size of a tile.
    pub tile: String,
    /// The number of tiles.
    pub tiles: usize,
    /// Threads in each process.
    pub workers: usize,
    /// Processes in all.
    pub processes: usize,
    /// The kernels' instruction set.
    pub simd: &'static str,
    /// `cpu`, or what [`Options::device`](super::Options::device) led to: each distinct device, with `; ` between.
    pub device: String,
    /// Which of those ran what, and why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub device_notes: Vec<String>,
    /// The budget of each process, in bytes.
    pub memory_budget: usize,
    /// The most of it that the plan should need.
    pub memory_planned: usize,
    /// The rows that an earlier run had finished.
    pub resumed_rows: usize,
    /// The images that an earlier run had finished, for a step that makes several.
    pub resumed_images: usize,
    /// The time that it took, if it ran.
    pub seconds: Option<f64>,
    /// The workers' time in each operator, added up.
    pub seconds_in: BTreeMap<String, f64>,
    /// What tiles told their neighbours, as it would be on the wire.
    pub bytes_between_tiles: u64,
    /// What its workers and processes each had to do.
    #[serde(flatten)]
    pub usage: Usage,
    /// What the user should know of the result.
    pub warnings: Vec<String>,
    /// The file of each layer of its main output.
    #[serde(skip)]
    pub layers: Vec<(LayerId, PathBuf)>,
    /// What only this command has, such as the number of segments.
    #[serde(flatten)]
    pub facts: BTreeMap<String, Value>,
}

impl Summary {
    /// Logs the split of the work and its memory, and whether the step is skipped.
    pub(super) fn log_plan(&self, planning: std::time::Duration) {
        let Self { command, output, tiles, tile, workers, processes, .. } = self;
        let action = if self.action == WriteDecision::UpToDate { "skipping" } else { "writing" };
        let [planned, budget] = [self.memory_planned, self.memory_budget].map(|bytes| bytes >> 20);
        tracing::info!(
            "{command}: planned in {planning:.2?}; {action} {output}: {tiles} tile(s) of {tile} on \
             {processes} process(es) of {workers} worker(s), in {planned} MiB of {budget}"
        );
    }

    pub(super) fn of(step: &Step, resources: &Resources, action: WriteDecision) -> Self {
        let text = |path: PathBuf| shown(&path.to_string_lossy());
        let size = step.tiles.size();
        Self {
            command: step.manifest.command.clone(),
            parameters: step.manifest.parameters.clone(),
            output: text(step.outputs[0].destination.path().to_owned()),
            action,
            files: step.outputs.iter().flat_map(Output::paths).map(text).collect(),
            layers: step.outputs[0].layer_paths().collect(),
            rows: size.rows,
            cols: size.cols,
            tile: step.tiles.tile().within(size).to_string(),
            tiles: step.tiles.ids().len(),
            workers: resources.workers,
            processes: resources.processes,
            simd: resources.simd.name(),
            device: CPU.to_owned(),
            device_notes: Vec::new(),
            memory_budget: resources.memory,
            memory_planned: step.memory,
            resumed_rows: 0,
            resumed_images: 0,
            seconds: None,
            seconds_in: BTreeMap::new(),
            bytes_between_tiles: 0,
            usage: Usage::default(),
            warnings: step.warnings.iter().map(|warning| shown(warning)).collect(),
            facts: step.facts.clone(),
        }
    }
}
