use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use swathflow_raster::Stored;
use swathflow_raster::output::{Block, EncodeBlocks, Rasters, Staging, store_blocks};
use swathflow_runner::{Cluster, Finished};
use swathflow_tiles::{Grid, Rect, Result, Status, Tile};
use timely::dataflow::{Scope, StreamVec};

use super::{Event, Summary};

const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(500);

/// What a running step has from the executor.
pub struct Run<'a> {
    /// The processes.
    pub cluster: &'a Cluster,
    pub(super) observer: &'a dyn Fn(Event),
    pub(super) staging: Option<Arc<Staging>>,
    pub(super) fingerprint: Option<String>,
    pub(super) rasters: Rasters,
    pub(super) summary: Summary,
}

impl Run<'_> {
    /// Adds to the metadata of every file, until [`open`](Self::open).
    pub fn tag(&mut self, key: &str, value: impl ToString) {
        self.rasters.tags.push((key.to_owned(), value.to_string()));
    }

    /// Adds to the summary.
    pub fn fact(&mut self, key: &str, value: impl Into<Value>) {
        self.summary.facts.insert(key.to_owned(), value.into());
    }

    /// Starts or continues the output files. Blocks are compressed on the workers that have `tiles`.
    pub fn open(&mut self, tiles: &Grid) -> Result<Sink> {
        let rasters = Arc::new(self.rasters.clone());
        let begin = || {
            self.staging
                .as_ref()
                .expect("process 0 claimed it")
                .begin(&rasters, self.fingerprint.as_deref())
        };
        let first_row = self.cluster.share(begin)?;
        self.summary.resumed_rows = first_row;
        let blocks = rasters.blocks().placed_like(tiles).from_row(first_row);
        Ok(Sink { blocks, rasters, staging: self.staging.clone() })
    }

    /// Runs one dataflow, reporting its progress and journalling what it stores.
    pub fn dataflow<R: Send + 'static>(
        &self,
        stage: &'static str,
        build: impl for<'scope> Fn(Scope<'scope, u64>, &Status) -> StreamVec<'scope, u64, R>
        + Send
        + Sync
        + 'static,
    ) -> Result<Finished<R>> {
        (self.observer)(Event::Stage { command: self.summary.command.clone(), stage });
        let mut checkpointed = Instant::now();
        self.cluster.run(build, || {
            let Some(staging) = &self.staging else { return Ok(()) };
            let (done, total) = staging.progress();
            (self.observer)(Event::Progress { done, total });
            if checkpointed.elapsed() >= CHECKPOINT_INTERVAL {
                staging.checkpoint()?;
                checkpointed = Instant::now();
            }
            Ok(())
        })
    }
}

/// The way from a step's dataflow into its files.
#[derive(Clone)]
pub struct Sink {
    /// The storage blocks that are still wanted.
    pub blocks: Grid,
    rasters: Arc<Rasters>,
    staging: Option<Arc<Staging>>,
}

impl Sink {
    /// The number of files.
    pub fn layers(&self) -> usize {
        self.rasters.layers.len()
    }

    /// Compresses tiles, each of which comes with its file's place among the layers.
    pub fn encode<'scope, P: Stored>(
        &self,
        tiles: StreamVec<'scope, u64, (usize, Tile<P>)>,
        status: &Status,
    ) -> StreamVec<'scope, u64, Block> {
        tiles.encode_blocks(&self.rasters, &self.blocks, status)
    }

    /// Stores blocks, and gives their rectangles.
    pub fn store<'scope>(
        &self,
        blocks: StreamVec<'scope, u64, Block>,
        status: &Status,
    ) -> StreamVec<'scope, u64, Rect> {
        store_blocks(blocks, self.staging.clone(), status)
    }
}

/// Each plane of `tile` for a file of its own, from layer `first` on.
pub(super) fn planes<P: Stored>(
    first: usize,
    tile: Tile<P>,
) -> impl Iterator<Item = (usize, Tile<P>)> {
    (0..tile.planes()).map(move |plane| (first + plane, tile.plane(plane)))
}

/// Ends a stream whose records nobody needs.
pub(super) fn discard<'scope, D: 'static>(
    stream: StreamVec<'scope, u64, D>,
) -> StreamVec<'scope, u64, ()> {
    timely::dataflow::operators::vec::Map::flat_map(stream, |_| None)
}
