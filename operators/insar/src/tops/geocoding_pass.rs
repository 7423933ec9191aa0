use std::sync::Arc;

use swathflow_tiles::prelude::*;

use super::{BLOCK, BurstImage, GeocodeBursts, RawSample, TerrainSource};
use crate::{Complex32, InstructionSet};

/// The ground from one line to the next, and the slant range from one sample to the next, at least, in metres.
const RADAR_PIXEL: [f64; 2] = [13.0, 2.3];
/// The greatest relief within a block that memory is planned for, in metres.
const RELIEF: f64 = 3000.0;
/// The buffers in which a DEM's samples are found and read.
const DEM_BYTES: usize = 16 << 20;
/// The fewest blocks of a run. Each run reads again the lines that its first block shares with the last before it.
const SHORTEST_RUN: usize = 128;

/// The pass that writes [`BurstImage`]s to a sink.
///
/// Each worker streams down a swath of its own and keeps only the lines of one block, so memory follows neither
/// the dates nor the bursts. Swaths are cut only as far as is needed to keep all workers busy.
#[derive(Clone, Copy, Debug)]
pub struct GeocodingPass {
    tasks: Tasks,
    /// The workers of all processes.
    peers: usize,
    /// The memory that the pass takes.
    pub footprint: Footprint,
}

/// A part of one image's blocks.
type Stretch = (Arc<BurstImage>, std::ops::Range<usize>);

impl GeocodingPass {
    /// Plans for map pixels of `spacing` metres down and across, and for readers that hold `spare_lines` more than a
    /// block needs, each of so many `samples`, and `dem_cache` bytes of the DEM.
    ///
    /// # Errors
    ///
    /// Fails if not even one worker fits the budget.
    pub fn plan(
        spacing: [f64; 2],
        (spare_lines, samples): (usize, usize),
        dem_cache: usize,
        budget: &Budget,
    ) -> Result<Self> {
        let diagonal = (BLOCK.rows as f64 * spacing[0]).hypot(BLOCK.cols as f64 * spacing[1]);
        let lines = (diagonal / RADAR_PIXEL[0]).min(1600.0) as usize + 16;
        let window = lines * samples.min(((diagonal + RELIEF) / RADAR_PIXEL[1]) as usize);
        let raw = ((lines + spare_lines) * samples + window) * size_of::<RawSample>();
        let workspace = raw + (window + 6 * BLOCK.area()) * size_of::<Complex32>() + DEM_BYTES;
        let tasks = super::plan_tasks(
            workspace,
            dem_cache,
            budget,
            &format!("swaths of {samples} samples"),
        )?;
        Ok(Self { tasks, peers: budget.peers(), footprint: tasks.footprint })
    }

    /// Writes the blocks of `images` to `sink`, for which they must be whole storage blocks.
    ///
    /// The images of one swath should follow one another, in order of their lines.
    ///
    /// # Errors
    ///
    /// Fails if a swath, the terrain or the sink does.
    pub fn run(
        &self,
        executor: &mut impl Executor,
        stage: &'static str,
        images: Vec<BurstImage>,
        (terrain, simd): (&TerrainSource, InstructionSet),
        sink: Arc<dyn Sink>,
    ) -> Result<()> {
        let runs = Arc::<[_]>::from(self.runs(Vec::from_iter(images.into_iter().map(Arc::new))));
        let lengths =
            runs.iter().map(|run| run.iter().map(|(_, blocks)| blocks.len()).sum()).collect();
        let terrain = Arc::clone(terrain);
        self.tasks.write(executor, stage, lengths, (sink, 1), move |items, status| {
            let runs = Arc::clone(&runs);
            let blocks = items.flat_map(move |(run, item)| {
                let mut all = runs[run]
                    .iter()
                    .flat_map(|(image, blocks)| blocks.clone().map(move |at| (image, at)));
                all.nth(item).map(|(image, at)| (Arc::clone(image), at))
            });
            blocks
                .geocode_bursts(&terrain, simd, status)
                .map(|(layer, tile)| Layers::of(layer, tile))
        })
    }

    /// Cuts the work into runs. A zip's swath is inflated from its start for each, so it gets as few as will do.
    fn runs(&self, images: Vec<Arc<BurstImage>>) -> Vec<Vec<Stretch>> {
        let are_together = |one: &Arc<BurstImage>, other: &Arc<BurstImage>| {
            one.measurement.is_sequential && Arc::ptr_eq(&one.measurement, &other.measurement)
        };
        let (groups, mut runs) = (Vec::from_iter(images.chunk_by(are_together)), Vec::new());
        for group in &groups {
            let (count, peers) = (groups.len(), self.peers);
            let parts = match group[0].measurement.is_sequential {
                _ if peers == 1 => 1,
                true => (1..)
                    .find(|parts| {
                        (parts * count).is_multiple_of(peers) || parts * count > 3 * peers
                    })
                    .unwrap_or(1),
                false => (4 * peers).div_ceil(count),
            };
            let total: usize = group.iter().map(|image| image.blocks.len()).sum();
            let length = total.div_ceil(parts).max(SHORTEST_RUN);
            for start in (0..total).step_by(length) {
                let mut before = 0;
                let stretch = |image: &Arc<BurstImage>| {
                    let own = [start, start + length]
                        .map(|at| at.saturating_sub(before).min(image.blocks.len()));
                    before += image.blocks.len();
                    (Arc::clone(image), own[0]..own[1])
                };
                runs.push(group.iter().map(stretch).collect());
            }
        }
        runs
    }
}
