//! What every step on a stack's neighbourhoods does: read, exchange halos, compute, store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use swathflow_insar::{Complex32, Neighbourhoods, Shp, is_data, workspace_bytes};
use swathflow_raster::output::{Block, Destination, Layer, Rasters, resolved};
use swathflow_raster::source::{Mask, Stack, StackReader, read_tiles};
use swathflow_tiles::{
    ExchangeHalo, Flow, FlowControl, Grid, Partition, Result, Shape, Status, Tile, Window, bail,
};
use timely::dataflow::StreamVec;

use super::budget::{Footprint, cache_for, first_that_fits, slack};
use super::run::discard;
use super::step::manifest;
use super::{Contents, Options, Output, Resources, Sink, StackOptions, Step};

/// Also the default tile, so that no result waits for another before it is stored.
const BLOCK: Shape = Shape::square(128);
const READ_WINDOW: Shape = Shape::new(128, 512);

/// A stack that is open for one command.
pub(super) struct Partitioned {
    pub stack: Arc<Stack>,
    /// Every file that the result depends on.
    pub inputs: Vec<PathBuf>,
    command: &'static str,
    shp: Shp,
    output: PathBuf,
    wavelength: Option<f64>,
    warnings: Vec<String>,
}

/// The grids of one run, and its two gates: one before reading, and one before computing, since
/// results can be far larger than the pixels that they come from.
struct Split {
    windows: Grid,
    tiles: Grid,
    reading: Window,
    computing: Window,
}

impl Split {
    /// For the rows of `blocks`, with `spare` more tiles in work than the first that is unfinished.
    fn new(windows: &Grid, tiles: &Grid, blocks: &Grid, halo: Shape, spare: usize) -> Self {
        let first_row = blocks.extent().top;
        let (windows, tiles) = (
            windows.clone().from_row(first_row.saturating_sub(halo.rows)),
            tiles.clone().from_row(first_row),
        );
        let slack = slack(blocks, &tiles, spare);
        let reading = Window::new(&windows, blocks, slack, |rect| tiles.cover(rect).grow(halo));
        let computing = Window::new(&tiles, blocks, slack, |rect| rect);
        Self { windows, tiles, reading, computing }
    }
}

impl Partitioned {
    pub fn open(
        command: &'static str,
        stack: &StackOptions,
        shp: Shp,
        output: &Path,
        options: &Options,
    ) -> Result<Self> {
        let listing = stack.list()?;
        let listed = &listing.files;
        if let [only] = &listed[..] {
            bail!(
                "`{command}` needs at least two dates, and the stack has only {}",
                only.path.display()
            );
        }
        let mut opened = Stack::open(listed, options.crop)?;
        opened.mask =
            stack.mask.as_ref().map(|mask| Mask::open(mask, &[], &opened.frame)).transpose()?;
        let files = opened
            .files
            .iter()
            .flat_map(|file| &file.files)
            .chain(opened.mask.iter().flat_map(Mask::files));
        let inputs = files.cloned().collect();
        // Dated results beside the inputs would be taken for part of the stack next time.
        let holds_stack = |output: PathBuf| {
            listed.iter().any(|file| resolved(&file.path).parent() == Some(&output))
        };
        if output.canonicalize().is_ok_and(holds_stack) {
            bail!(
                "{} holds the stack itself; write the results to another folder",
                output.display()
            );
        }
        let wavelength =
            stack.wavelength.or_else(|| Some(opened.file_with_wavelength()?.wavelength?.0));
        Ok(Self {
            stack: Arc::new(opened),
            inputs,
            command,
            shp,
            output: output.to_owned(),
            wavelength,
            warnings: Vec::from_iter(listing.warning()),
        })
    }

    /// The step that writes `layers` with `compute`, which sums the products of `pairs` pairs of dates.
    pub fn into_step<F>(
        self,
        parameters: &impl Serialize,
        (layers, pairs): (Vec<Layer>, usize),
        options: &Options,
        resources: &Resources,
        compute: F,
    ) -> Result<Step>
    where
        F: for<'scope> Fn(
            StreamVec<'scope, u64, Partition<Complex32>>,
            &Neighbourhoods,
            &Sink,
            &Status,
        ) -> StreamVec<'scope, u64, Block>,
        F: Send + Sync + 'static,
    {
        let (extent, dates, halo) = (self.stack.extent, self.stack.dates.len(), self.shp.halo());
        let size = extent.size();
        let tags = Vec::from_iter(
            self.wavelength.map(|metres| ("WAVELENGTH_METRES".to_owned(), metres.to_string())),
        );
        let rasters = Rasters {
            size,
            block: BLOCK,
            georeferencing: self.stack.frame.georeferencing.cropped(extent.crop),
            tags,
            layers,
        };
        let tiles = Grid::new(
            size,
            options.tile.map_or(BLOCK, |edge| Shape::square(edge as usize).within(size)),
        );
        let tile = tiles.tile().within(size);
        let (sample_bytes, result_bytes) =
            (dates * size_of::<Complex32>(), rasters.bytes_per_pixel());
        // Each piece of a small tile costs as much as many samples.
        let piece_bytes =
            (Shape::new(tile.rows + 2 * halo.rows, 1).area() + 2 * rasters.layers.len()) * 200
                / tile.area();
        let splits = [
            (1, 2 * resources.peers()),
            (1, resources.peers() - 1),
            (1, 0),
            (2, 0),
            (4, 0),
            (16, 0),
        ]
        .into_iter()
        .map(|(parts, spare)| {
            let windows = extent.windows(READ_WINDOW, parts).placed_like(&tiles);
            let split = Split::new(&windows, &tiles, &rasters.blocks(), halo, spare);
            let slivers = (2 * halo.rows).min(size.rows) * size.cols;
            let footprint = Footprint {
                in_flight: (split.reading.pixels_held() + slivers) * (sample_bytes + piece_bytes)
                    + split.computing.pixels_held() * result_bytes * 3 / 2,
                working: workspace_bytes(&self.shp, dates, pairs)
                    + tile.area() * result_bytes / 2
                    + (tile.rows + 2 * halo.rows) * (tile.cols + 2 * halo.cols) * sample_bytes,
                cache: cache_for(&extent, &windows, size_of::<Complex32>(), resources),
                fixed: 0,
            };
            ((windows, spare), footprint)
        });
        let work = format!(
            "{} columns of {dates} dates and {} output files",
            size.cols,
            rasters.layers.len()
        );
        let ((windows, spare), footprint) = first_that_fits(splits, resources, &work)?;

        let Self { stack, inputs, command, shp, output, mut warnings, .. } = self;
        if pairs > 0 && shp.min_count > shp.window.area() {
            let Shp { window, min_count, .. } = shp;
            warnings.push(format!("a {window} window never holds --min-shp {min_count} pixels, so every pixel keeps its own value"));
        }
        if let Some(alpha) = shp.alpha.filter(|_| !shp.can_reject(dates)) {
            warnings.push(format!("{dates} dates are too few for the KS test to reject any neighbour at --alpha {alpha}"));
        }
        let resources = *resources;
        Ok(Step {
            manifest: manifest(command, parameters, options, &inputs),
            outputs: vec![Output {
                destination: Destination::Folder(output),
                contents: Contents::Rasters(rasters),
            }],
            tiles: tiles.clone(),
            memory: footprint.total(&resources),
            resumable: true,
            facts: [("dates".to_owned(), dates.into())].into(),
            warnings,
            work: Box::new(move |run| {
                let (sink, dates) = (run.open(0, &tiles)?, stack.dates.clone());
                let is_whole = sink.blocks.extent().top == 0;
                let Split { windows, tiles, reading, computing } =
                    Split::new(&windows, &tiles, &sink.blocks, halo, spare);
                let on = Neighbourhoods { grid: tiles, shp, simd: resources.simd };
                let finished =
                    run.dataflow("computing", footprint.cache, move |scope, status| {
                        let (read_gate, compute_gate) =
                            (Flow::new(&windows, status), Flow::new(&on.grid, status));
                        let (mut reader, totals) =
                            (StackReader::new(&stack, resources.workers), status.clone());
                        let read = move |rect| {
                            reader.read(rect).inspect(|tile| count_dates_with_data(tile, &totals))
                        };
                        let partitions = read_tiles(scope, &windows, &read_gate, status, read)
                            .exchange_halo(&on.grid, halo, status)
                            .admit(&compute_gate);
                        let stored = sink
                            .store(compute(partitions, &on, &sink, status), status)
                            .report(&read_gate, &reading, sink.layers());
                        discard(stored.report(&compute_gate, &computing, sink.layers()))
                    })?;
                let blank: Vec<_> = (0..dates.len())
                    .filter(|&date| !finished.totals.contains_key(&has_data(date)))
                    .map(|date| dates[date].to_string())
                    .collect();
                match blank.len() {
                    count if count == 0 || !is_whole => {}
                    count if count == dates.len() => run.warn("no pixel has data".to_owned()),
                    _ => bail!(
                        "{0} has no data at all, which leaves no pixel with data on every date; use --exclude {0}",
                        blank.join(",")
                    ),
                }
                Ok(())
            }),
        })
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
