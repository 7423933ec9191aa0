//! What every local step on a stack does: read, exchange halos, compute, store.

use std::sync::Arc;

use serde::Serialize;
use swathflow_insar::{Complex32, is_data};
use swathflow_kernels::device::{Device, Kernel};
use swathflow_raster::output::{Block, Destination, Layer, Rasters};
use swathflow_raster::set_cache_bytes;
use swathflow_raster::source::{Flattening, Stack, StackReader, read_tiles};
use swathflow_tiles::DataflowOutput;
use swathflow_tiles::{
    ExchangeHalo, Flow, FlowControl, Grid, Partition, Rect, Result, Shape, Status, Tile, Window,
    bail,
};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::Map;

use super::budget::{Footprint, cache_for, slack};
use super::device::Offload;
use super::sink::discard;
use super::stack::OpenStack;
use super::stand_ins::add_stand_ins;
use super::step::{manifest, radar_tags};
use super::{Contents, Options, Output, Resources, Run, Sink, Step};
use swathflow_tiles::Lookahead;

/// The input pixels of a storage block. It is also the default tile, so that no result waits for
/// another before it is stored.
const BLOCK: usize = 128;
const READ_WINDOW: Shape = Shape::new(128, 512);

/// Returns the storage block of files with `looks` input pixels in each pixel.
pub(super) fn storage_block(looks: Shape) -> Shape {
    let edge = |looks: usize| BLOCK.div_ceil(looks).next_multiple_of(16);
    Shape::new(edge(looks.rows), edge(looks.cols))
}

pub(super) type Partitions<'scope> = StreamVec<'scope, u64, Partition<Complex32>>;

/// A computation in which each output pixel depends on the input pixels near it.
pub(super) struct Local {
    pub command: &'static str,
    pub destination: Destination,
    pub layers: Vec<Layer>,
    /// In input pixels.
    pub halo: Shape,
    /// The input pixels in one output pixel. Those left over at the far edges are dropped.
    pub looks: Shape,
    /// What a worker's kernel needs: bytes, and bytes for each input pixel of its tile.
    pub workspace: (usize, usize),
    /// What a GPU can do of it.
    pub kernel: Option<Kernel>,
}

/// The grids of one run, all in input pixels, and its two gates: one before reading, and one before
/// computing, since results can be far larger than the pixels that they come from.
pub(super) struct Split {
    pub windows: Grid,
    pub tiles: Grid,
    pub reading: Window,
    pub computing: Window,
}

/// The grids of a whole image, before it is known which rows are still wanted.
pub(super) struct Grids {
    pub windows: Grid,
    pub tiles: Grid,
    pub blocks: Grid,
    pub halo: Shape,
    /// How many more tiles are in work than the first that is unfinished.
    pub spare: usize,
}

impl Grids {
    /// Returns the most input pixels that wait between reading and storing, with the halos kept for the next row.
    pub fn pixels_held(&self) -> usize {
        let size = self.tiles.size();
        self.reading().pixels_held() + (2 * self.halo.rows).min(size.rows) * size.cols
    }

    fn slack(&self) -> usize {
        slack(&self.blocks, &self.tiles, self.spare)
    }

    fn reading(&self) -> Lookahead<'_, impl Fn(Rect) -> Rect> {
        let needs = |rect| self.tiles.cover(rect).grow(self.halo);
        Lookahead::new(&self.windows, &self.blocks, self.slack(), needs)
    }

    fn computing(&self) -> Lookahead<'_, impl Fn(Rect) -> Rect> {
        Lookahead::new(&self.tiles, &self.blocks, self.slack(), |rect| rect)
    }

    /// Returns the split of a run that starts at input `row`.
    pub fn split_from(&self, row: usize) -> Split {
        let (tiles, blocks) = (self.tiles.clone().from_row(row), self.blocks.clone().from_row(row));
        let windows = self.windows.clone().from_row(row.saturating_sub(self.halo.rows));
        let rest = Self { windows, tiles, blocks, ..*self };
        let (reading, computing) = (rest.reading().window(), rest.computing().window());
        Split { windows: rest.windows, tiles: rest.tiles, reading, computing }
    }
}

impl Local {
    /// The step that runs `compute` on the partitions of `input`, which it gets with their grid and device.
    pub fn into_step<F>(
        self,
        input: OpenStack,
        parameters: &impl Serialize,
        options: &Options,
        resources: &Resources,
        compute: F,
    ) -> Result<Step>
    where
        F: for<'scope> Fn(
            Partitions<'scope>,
            &Grid,
            &Arc<dyn Device>,
            &Sink,
            &Status,
        ) -> StreamVec<'scope, u64, Block>,
        F: Send + Sync + 'static,
    {
        let OpenStack {
            mut stack,
            inputs,
            wavelength,
            mut warnings,
            facts,
            least_coverage,
            may_be_blank,
            ministack,
            ..
        } = input;
        let (looks, workers, crop) = (self.looks, resources.workers, stack.extent.crop);
        let size = crop.shape().over(looks);
        if size.area() == 0 {
            bail!(
                "--looks {looks} is more than the {} pixels of {}",
                crop.shape(),
                stack.files[0].path.display()
            );
        }
        stack.extent.crop = Rect::at(crop.top, crop.left, size.times(looks));
        let rasters = Rasters {
            size,
            block: storage_block(looks),
            georeferencing: stack
                .frame
                .georeferencing
                .cropped(crop)
                .scaled(looks.rows as f64, looks.cols as f64),
            tags: (radar_tags(wavelength, stack.files[0].looks_left).into_iter())
                .chain(
                    stack.flattening.map(|known| (Flattening::TAG.to_owned(), known.to_string())),
                )
                .collect(),
            layers: self.layers.clone(),
        };
        let in_output = |edge: u32| {
            Shape::new((edge as usize).div_ceil(looks.rows), (edge as usize).div_ceil(looks.cols))
        };
        let tiles = Grid::new(
            size,
            options.tile.map_or(rasters.block, |edge| in_output(edge).within(size)),
        );
        let tile = tiles.tile().within(size).times(looks);
        let mut offload = Offload::new(options.device, self.kernel.clone(), tile, self.halo);
        let (grids, mut footprint) =
            self.fit(&stack, &rasters, tiles.tile(), &mut offload, resources)?;
        if let Some(phase) = stack.simulated_phase.as_ref().filter(|_| !stack.extent.striped) {
            // Or each window of a row would decode the same strips again.
            let strips = 2 * workers * phase.strip_bytes(grids.windows.tile().rows);
            footprint.cache += strips.min((resources.memory - footprint.total(resources)) / 2);
        }
        set_cache_bytes(footprint.cache);
        warnings.extend(stack.check_coverage(least_coverage, workers)?);
        let fills = stack.fills.clone();
        let stack = Arc::new(stack);
        Ok(Step {
            manifest: offload.entered_in(manifest(self.command, parameters, options, &inputs)),
            outputs: vec![Output {
                destination: self.destination,
                contents: Contents::Rasters(rasters),
            }],
            tiles: tiles.clone(),
            memory: footprint.total(resources),
            resumable: true,
            facts,
            warnings,
            work: offload.into_work(move |run, device| {
                let (sink, source) = (run.open(0, &tiles)?, Arc::clone(&stack));
                let first_row = sink.blocks.extent().top * looks.rows;
                let Split { windows, tiles, reading, computing } = grids.split_from(first_row);
                let finished =
                    run.dataflow("computing", footprint.cache, move |scope, status| {
                        let (read_gate, compute_gate) =
                            (Flow::new(&windows, status), Flow::new(&tiles, status));
                        let (mut reader, totals) =
                            (StackReader::new(&source, workers), status.clone());
                        let read = move |rect| {
                            let tile = reader.read(rect)?;
                            count_dates_with_data(&tile, &totals);
                            Ok(ministack.into_iter().fold(tile, add_stand_ins))
                        };
                        let partitions = read_tiles(scope, &windows, &read_gate, status, read)
                            .exchange_halo(&tiles, grids.halo, status);
                        let blocks = compute(
                            partitions.admit(&compute_gate),
                            &tiles,
                            &device,
                            &sink,
                            status,
                        );
                        let stored =
                            sink.store(blocks, status).map(move |block| block.times(looks));
                        discard(stored.report(&read_gate, &reading, sink.layers()).report(
                            &compute_gate,
                            &computing,
                            sink.layers(),
                        ))
                    })?;
                if first_row == 0 && !may_be_blank {
                    check_dates_have_data(run, &stack, &finished)
                } else {
                    Ok(())
                }
            }),
        }
        .reporting_fills(fills))
    }

    /// The fastest split with tiles of `tile` output pixels that fits the budget.
    fn fit(
        &self,
        stack: &Stack,
        rasters: &Rasters,
        tile: Shape,
        offload: &mut Offload,
        resources: &Resources,
    ) -> Result<(Grids, Footprint)> {
        let (extent, dates, halo, size) =
            (stack.extent, stack.files.len(), self.halo, stack.extent.size());
        let [tiles, blocks] =
            [tile, rasters.block].map(|unit| Grid::new(size, unit.times(self.looks)));
        let tile = tiles.tile().within(size);
        let padded = Shape::new(tile.rows + 2 * halo.rows, tile.cols + 2 * halo.cols);
        let (sample_bytes, result_bytes) =
            (dates * size_of::<Complex32>(), rasters.bytes_per_pixel().div_ceil(self.looks.area()));
        // Each piece of a small tile costs as much as many samples.
        let piece_bytes = (padded.rows + 2 * rasters.layers.len()) * 200 / tile.area();
        let peers = resources.peers();
        let splits =
            [(1, 4 * peers), (1, 2 * peers), (1, peers - 1), (1, 0), (2, 0), (4, 0), (16, 0)]
                .into_iter()
                .map(|(parts, spare)| {
                    let windows = extent.windows(READ_WINDOW, parts).placed_like(&tiles);
                    let cache = cache_for(&extent, &windows, size_of::<Complex32>(), resources);
                    let grids = Grids {
                        windows,
                        tiles: tiles.clone(),
                        blocks: blocks.clone(),
                        halo,
                        spare,
                    };
                    let in_flight = grids.pixels_held() * (sample_bytes + piece_bytes)
                        + grids.computing().pixels_held() * result_bytes * 3 / 2;
                    let working = self.workspace.0
                        + padded.area() * (sample_bytes + self.workspace.1)
                        + tile.area() * result_bytes / 2;
                    (grids, Footprint { in_flight, working, cache, fixed: 0 })
                });
        offload.first_that_fits(
            splits,
            |_| resources.workers,
            resources,
            &format!(
                "{} columns of {dates} date(s) and {} output file(s)",
                size.cols,
                rasters.layers.len()
            ),
        )
    }
}

fn has_data(date: usize) -> String {
    format!("windows with data on date {date}")
}

fn count_dates_with_data(tile: &Tile<Complex32>, totals: &Status) {
    let with_data = (0..tile.planes())
        .filter(|&date| tile.plane_view(date).iter().any(|&sample| is_data(sample)));
    with_data.for_each(|date| totals.count(&has_data(date), 1));
}

/// A blank date would silently blank every result that it is part of.
fn check_dates_have_data(run: &Run, stack: &Stack, finished: &DataflowOutput<()>) -> Result<()> {
    let blank: Vec<_> = (0..stack.files.len())
        .filter(|&date| !finished.totals.contains_key(&has_data(date)))
        .collect();
    let Some(name) = blank.first().map(|&date| stack.files[date].path.display()) else {
        return Ok(());
    };
    // A second try would continue from the last row, and see nothing wrong.
    run.forget_progress();
    if blank.len() < stack.files.len() {
        if stack.dates.is_empty() {
            bail!("{name} has no data at all; move it out of its folder");
        }
        let dates: Vec<_> = blank.iter().map(|&date| stack.dates[date].to_string()).collect();
        bail!("{name} has no data at all; use --exclude {}", dates.join(","));
    }
    let masked = if stack.mask.is_some() { " that --mask keeps" } else { "" };
    bail!("{name} has no pixel with data{masked}, in {}", stack.extent.crop)
}
