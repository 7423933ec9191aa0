use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;
use swathflow_raster::output::Verdict;

use super::{Resources, Step};

/// What the executor tells its caller, on process 0.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// Something that the user should know, and that stops nothing.
    Warning {
        /// One line.
        message: String,
    },
    /// A step has begun one of its dataflows.
    Stage {
        /// The step's command.
        command: String,
        /// What the dataflow does.
        stage: &'static str,
    },
    /// How much of the output is stored.
    Progress {
        /// Blocks so far.
        done: usize,
        /// Blocks in all.
        total: usize,
    },
    /// A step has ended well.
    Finished(Summary),
}

/// What a step did, or would do.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// The step's command.
    pub command: String,
    /// All that shapes its output.
    pub parameters: BTreeMap<String, Value>,
    /// Its file or folder.
    pub output: String,
    /// Whether that was up to date already.
    pub action: Verdict,
    /// Its rasters.
    pub files: Vec<String>,
    /// Their height.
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
    /// The budget of each process, in bytes.
    pub memory_budget: usize,
    /// The most of it that the plan should need.
    pub memory_planned: usize,
    /// The rows that an earlier run had finished.
    pub resumed_rows: usize,
    /// The time that it took, if it ran.
    pub seconds: Option<f64>,
    /// What only this command has, such as the number of segments.
    #[serde(flatten)]
    pub facts: BTreeMap<String, Value>,
}

impl Summary {
    pub(super) fn of(step: &Step, resources: &Resources, action: Verdict) -> Self {
        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        Self {
            command: step.manifest.command.clone(),
            parameters: step.manifest.parameters.clone(),
            output: text(step.destination.path().to_owned()),
            action,
            files: step
                .rasters
                .layers
                .iter()
                .map(|layer| text(step.destination.folder().join(&layer.name)))
                .collect(),
            rows: step.rasters.size.rows,
            cols: step.rasters.size.cols,
            tile: step.tiles.tile().within(step.rasters.size).to_string(),
            tiles: step.tiles.ids().len(),
            workers: resources.workers,
            processes: resources.processes,
            simd: resources.simd.name(),
            memory_budget: resources.memory,
            memory_planned: step.memory,
            resumed_rows: 0,
            seconds: None,
            facts: step.facts.clone(),
        }
    }
}
