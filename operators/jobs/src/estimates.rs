//! What the passes that estimate from patches share: each date or pair is one worker's, which reads the
//! files itself.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde::de::DeserializeOwned;
use swathflow_insar::{Complex32, Slc};
use swathflow_raster::source::{Extent, Stack, StackReader};
use swathflow_tiles::{Context, Error, Result, Status};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::ToStream;
use timely::dataflow::operators::vec::Map;

use super::budget::{Footprint, first_that_fits};
use super::{Resources, Run};

/// The height of a row of patches, and the width of one.
const PATCH: usize = 128;

/// A pass that makes one estimate from each of some pairs of images.
#[derive(Clone, Copy)]
pub(super) struct Estimates {
    count: usize,
    /// The workers of each process that take part.
    busy: usize,
    pub footprint: Footprint,
}

impl Estimates {
    /// For `count` estimates that each take `workspace` bytes, from files stored like `extents`.
    pub fn plan(
        count: usize,
        workspace: usize,
        extents: impl Iterator<Item = Extent>,
        resources: &Resources,
    ) -> Result<Self> {
        // A striped file is decoded once if the strips under a row of patches stay in the cache.
        let blocks = |extent: Extent| {
            let across =
                if extent.striped { extent.block.cols } else { PATCH + 2 * extent.block.cols };
            (PATCH + extent.block.rows) * across
        };
        let cache = 2 * extents.map(blocks).max().unwrap_or(0) * size_of::<Complex32>();
        Self::sharing(count, workspace, cache, resources, "a grid of patches")
    }

    /// The same for any `work`, in which each estimate needs so much of GDAL's `cache`.
    pub fn sharing(
        count: usize,
        workspace: usize,
        cache: usize,
        resources: &Resources,
        work: &str,
    ) -> Result<Self> {
        let most = resources.workers.min(count.div_ceil(resources.processes));
        let splits = (1..=most).rev().map(|busy| {
            let (cache, fixed) = ((4 << 20) + busy * cache, busy * workspace);
            (busy, Footprint { cache, fixed, ..Footprint::default() })
        });
        let (busy, footprint) = first_that_fits(splits, resources, work)?;
        Ok(Self { count, busy, footprint })
    }

    pub fn with_count(self, count: usize) -> Self {
        Self { count, ..self }
    }

    /// What `estimate` gives for each number below the count, in order, on every process.
    pub fn run<R: Serialize + DeserializeOwned + Send + 'static>(
        self,
        run: &mut Run,
        stage: &'static str,
        resources: Resources,
        estimate: impl for<'scope> Fn(
            StreamVec<'scope, u64, usize>,
            &Status,
        ) -> StreamVec<'scope, u64, (usize, R)>
        + Send
        + Sync
        + 'static,
    ) -> Result<Vec<R>> {
        let Resources { workers, processes, .. } = resources;
        let finished = run.dataflow(stage, self.footprint.cache, move |scope, status| {
            let (process, worker) = (scope.index() / workers, scope.index() % workers);
            let own = (worker * processes + process..self.count).step_by(self.busy * processes);
            let own = Vec::from_iter(own.filter(|_| worker < self.busy));
            let meter = (!own.is_empty()).then(|| status.meter(own.len()));
            estimate(own.to_stream(scope), status).map(move |found| {
                meter.iter().for_each(|meter| meter.tick());
                found
            })
        })?;
        gather_records(run, finished.records)
    }
}

/// Returns all processes' numbered `records` to each of them, in the order of their numbers.
pub(super) fn gather_records<R: Serialize + DeserializeOwned>(
    run: &Run,
    records: Vec<(usize, R)>,
) -> Result<Vec<R>> {
    // Control messages are JSON, which is bulky and has no NaN.
    let packed = bincode::serialize(&records).map(|bytes| BASE64_STANDARD.encode(bytes));
    drop(records);
    let mut all: Vec<(usize, R)> = Vec::new();
    for text in run.cluster.gather(packed.expect("records are plain data"))? {
        let unreadable = || "another process runs another job";
        let bytes = BASE64_STANDARD.decode(text).context(unreadable)?;
        all.append(&mut bincode::deserialize(&bytes).context(unreadable)?);
    }
    all.sort_by_key(|(at, _)| *at);
    Ok(all.into_iter().map(|(_, found)| found).collect())
}

/// The first date of `stack`, to be read in windows.
pub(super) fn slc(stack: Stack, resources: &Resources) -> Slc<Error> {
    let size = stack.extent.size();
    let mut reader = StackReader::new(&Arc::new(stack), 2 * resources.workers);
    Slc::new(size, move |rect| Ok(reader.read(rect)?.plane_view(0).to_owned()))
}
