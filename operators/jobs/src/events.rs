use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;
use swathflow_raster::output::WriteDecision;
use swathflow_runner::Usage;
use swathflow_tiles::LayerId;

/// A report of progress from the executor to its caller, on process 0.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// A step has begun one of its dataflows.
    Stage {
        /// The step's command.
        command: String,
        /// The dataflow's name, such as `unwrapping`.
        stage: &'static str,
        /// For a command of several stages, the number of this one from 1, and their count.
        #[serde(skip_serializing_if = "Option::is_none")]
        position: Option<[usize; 2]>,
    },
    /// The current dataflow has come further.
    Progress {
        /// The share of it that is done, from 0 to 1.
        share: f64,
    },
    /// A step has ended well.
    Finished(Box<Summary>),
}

/// The account of what a step did, or would do.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// The step's command.
    pub command: String,
    /// All that shapes its output.
    pub parameters: BTreeMap<String, Value>,
    /// The main file or folder.
    pub output: String,
    /// Whether the output was up to date already.
    pub action: WriteDecision,
    /// All the files that it writes.
    pub files: Vec<String>,
    /// The height of its rasters.
    pub rows: usize,
    /// The width of its rasters.
    pub cols: usize,
    /// The size of a tile.
    pub tile: String,
    /// The number of tiles.
    pub tiles: usize,
    /// The worker threads in each process.
    pub workers: usize,
    /// The number of processes.
    pub processes: usize,
    /// The kernels' instruction set.
    pub simd: &'static str,
    /// `cpu`, or what [`Options::device`](crate::Options::device) led to: each distinct device, with `; ` between.
    pub device: String,
    /// Notes on which device ran what, and why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub device_notes: Vec<String>,
    /// The budget of each process, in bytes.
    pub memory_budget: usize,
    /// The most memory that the plan should need, in bytes.
    pub memory_planned: usize,
    /// The rows that an earlier run had finished.
    pub resumed_rows: usize,
    /// The images that an earlier run had finished, for a step that makes several.
    pub resumed_images: usize,
    /// The files of a finished earlier run that stay as they are.
    #[serde(default)]
    pub kept_files: usize,
    /// Whether the step only makes a hidden input of its command.
    #[serde(skip)]
    pub is_preparation: bool,
    /// The time that it took, if it ran.
    pub seconds: Option<f64>,
    /// The workers' time in each operator, added up.
    pub seconds_in: BTreeMap<String, f64>,
    /// The bytes that tiles sent their neighbours, as they would be on the wire.
    pub bytes_between_tiles: u64,
    /// Each worker's and each process's share of the work.
    #[serde(flatten)]
    pub usage: Usage,
    /// The warnings about the result.
    pub warnings: Vec<String>,
    /// The file of each layer of its main output.
    #[serde(skip)]
    pub layers: Vec<(LayerId, PathBuf)>,
    /// The entries that only this command has, such as the number of segments.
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
}
