use std::sync::Arc;

use swathflow_tiles::prelude::*;
use swathflow_tiles::{DataflowOutput, Lookahead, slack};

use super::bands::band_edges;
use super::image::{BLOCK, ImageSource, MEANS};
use crate::largest_extent;
use crate::regions::{
    Completion, DescribeRegions, Distribution, LABELS_COUNTED, LabelledTile, PaintMeans,
    RegionBatch, RegionProperties, RegionSettings, TakeCensus,
};

const LABEL_WINDOW: Shape = Shape::new(256, 1024);

/// The least height of a tile of a striped image. Thinner tiles would cut every segment into many parts.
const MIN_ROWS: usize = 64;

/// The rows of tiles that processes in bands may have in work beyond the first, from the fastest.
const SPARE_ROWS: [usize; 4] = [8, 4, 2, 1];

/// The bytes of a tile's runs, parts, outlines and lines of text, for each pixel of a scene with much texture.
const RESULT_BYTES: usize = 16;

/// The work that a [`RegionPass`] is planned for.
#[derive(Clone, Copy, Debug, Default)]
pub struct RegionRequest {
    /// The pass's name in progress reports and errors, such as `describing`.
    pub stage: &'static str,
    /// The properties to measure beside the bands' statistics.
    pub properties: RegionProperties,
    /// The width of a typical segment in pixels, for the estimate of memory.
    pub step: usize,
    /// The pixels of labels that the caller needs around each tile. It gets at least one.
    pub halo: usize,
    /// True if the layer [`MEANS`] will be painted.
    pub paints_means: bool,
    /// The number of planes of labels, if that is more than one.
    pub planes: usize,
    /// The planes that are read or computed beside the image's bands, as doubles.
    pub more_bands: usize,
    /// The most bytes of a process for the values of unfinished regions, if there are percentiles.
    pub values_bytes: usize,
    /// The bytes that the caller holds in a process meanwhile.
    pub reserved: usize,
}

/// A pass that measures every region of a label image over the bands of another, within a memory budget.
///
/// Labels are read in windows that suit their blocks, and regrouped into tiles that suit the image's.
/// Several processes [`share`](Self::share) them in bands of columns, or take turns at rows of a striped file.
#[derive(Clone, Debug)]
pub struct RegionPass {
    /// The tiles, and the measurements. Labels count as connected until [`take_census`](Self::take_census).
    pub settings: RegionSettings,
    /// The memory that the pass takes.
    pub footprint: Footprint,
    windows: Grid,
    stage: &'static str,
    bands: usize,
    halo: Shape,
    /// The windows and the tiles before they are cut into bands, unless they are as wide as the image.
    uncut: Option<[Grid; 2]>,
    /// The number of uncut tiles in work beyond the first that is unfinished.
    spare: usize,
}

type Stream<'scope, D> = StreamVec<'scope, u64, D>;

impl RegionPass {
    /// Chooses the fastest split that fits `budget`, for `labels` that lie over `image`.
    ///
    /// # Errors
    ///
    /// Fails if no split fits.
    pub fn plan(
        image: &ImageSource,
        labels: &Extent,
        request: &RegionRequest,
        budget: &Budget,
    ) -> Result<Self> {
        let (size, bands) = (labels.size(), image.bands);
        let RegionRequest { stage, properties, .. } = *request;
        let step = request.step.max(1);
        let halo = Shape::square(request.halo.max(properties.halo()));
        let band_groups = bands.div_ceil(16).max(1);
        let strip_rows = MIN_ROWS.max(LABEL_WINDOW.area() / size.cols);
        let wanted = match image.extent.striped {
            true => Shape::new(strip_rows / band_groups, size.cols),
            false => Shape::new(LABEL_WINDOW.rows, LABEL_WINDOW.cols / band_groups),
        };
        // A segment's parts, and each band's statistics in them, as values and as text.
        let (planes, all_bands) = (request.planes.max(1), bands + request.more_bands);
        let details = usize::from(properties.percentiles) + usize::from(properties.texture);
        let segment_bytes =
            600 + 300 * usize::from(properties.hull) + (320 + 160 * details) * all_bands;
        let entries = if properties.percentiles { all_bands } else { 0 };
        let pixel_bytes =
            (segment_bytes / (step * step) + 16 * entries) * planes + 8 * request.more_bands;
        let values_bytes = request
            .values_bytes
            .min(entries * planes * size.area() * Distribution::BYTES_PER_ENTRY);
        let open_segments = size.cols * (400 + segment_bytes / step);
        let means = usize::from(request.paints_means);
        // A block of means, as tiles, laid out and compressed.
        let means_block = means * 3 * BLOCK.area() * bands * size_of::<f32>();
        let is_striped = image.extent.striped || labels.striped;
        let by_blocks = |parts| {
            let tiles = image.extent.windows(wanted, parts);
            [labels.windows(LABEL_WINDOW, 1).placed_like(&tiles), tiles]
        };
        let split = |([windows, tiles], spare): ([Grid; 2], usize)| {
            let tile = tiles.tile().within(size);
            let with_halo =
                Shape::new(tile.rows + 2 * halo.rows, tile.cols + 2 * halo.cols).within(size);
            let read =
                Lookahead::new(&windows, &tiles, spare, |rect| rect.grow(halo)).pixels_held();
            let admitted = Lookahead::new(&tiles, &tiles, spare, |rect| rect).pixels_ahead();
            let ahead = if budget.processes > 1 { admitted / size.cols / 2 } else { 0 };
            let unpainted_rows =
                (ahead + 2 * tile.rows + BLOCK.rows + largest_extent(step)).min(size.rows);
            let mut footprint = Footprint {
                in_flight: 4 * planes * read
                    + admitted * (RESULT_BYTES + pixel_bytes + image.bytes_per_pixel)
                    + means * (4 + 3 * bands) * unpainted_rows * size.cols
                    + open_segments,
                working: (image.reading_bytes)(tile.area())
                    + tile.area() * (24 + 16 * details + pixel_bytes)
                    + 4 * (planes * with_halo.area() - tile.area())
                    + means_block,
                cache: image.extent.cache_bytes(&tiles, image.bytes_per_pixel, budget.workers)
                    + labels.cache_bytes(&windows, 8, budget.workers),
                fixed: request.reserved + values_bytes,
            };
            image.widen_cache(&mut footprint, budget);
            let max_values = match properties.percentiles {
                true => request.values_bytes / Distribution::BYTES_PER_ENTRY / budget.workers,
                false => usize::MAX,
            };
            let settings = RegionSettings { properties, max_values, ..RegionSettings::new(&tiles) };
            let uncut = (!is_striped).then(|| [windows.clone(), tiles]);
            (Self { settings, footprint, windows, stage, bands, halo, uncut, spare }, footprint)
        };
        let mut choices = Vec::new();
        if budget.processes > 1 && is_striped {
            // Whoever reads some rows of the image then reads their labels too.
            let rows = image.extent.block.rows.max(labels.block.rows).next_multiple_of(BLOCK.rows);
            let both = Grid::new(size, Shape::new(rows, size.cols));
            choices
                .extend([2, 1].map(|each| ([both.clone(), both.clone()], each * budget.peers())));
        } else if budget.processes > 1 {
            let across = by_blocks(1)[1].shape().cols;
            choices.extend(
                SPARE_ROWS
                    .map(|rows| (by_blocks(1), (rows * across).max(rows * budget.peers() / 4))),
            );
        }
        let few = [(1, 2 * budget.peers()), (1, 0), (2, 0), (4, 0), (16, 0)];
        choices.extend(few.map(|(parts, spare)| (by_blocks(parts), spare)));
        let work = format!("{stage} the segments on {size} pixels of {bands} band(s)");
        let (mut pass, _) = budget.first_that_fits(choices.into_iter().map(split), &work)?;
        pass.share(&vec![1.0; budget.processes]);
        Ok(pass)
    }

    /// Gives each process a band of columns in proportion to its speed, if the files and the image's width allow.
    /// At first all are equal. It must come before [`take_census`](Self::take_census).
    pub fn share(&mut self, speeds: &[f64]) {
        let edges = band_edges(self.windows.size().cols, BLOCK.cols, speeds);
        if let Some((uncut, edges)) = self.uncut.clone().zip(edges) {
            [self.windows, self.settings.grid] = uncut.map(|grid| grid.cut_into_bands(&edges));
        }
    }

    /// Returns the number of tiles in work beyond the first that is unfinished.
    fn spare(&self) -> usize {
        let across = self.settings.grid.shape().cols;
        self.uncut
            .as_ref()
            .map_or(self.spare, |[_, tiles]| self.spare * across / tiles.shape().cols)
    }

    /// Counts each label's pixels in a pass of its own, so that labels need not be connected. Returns the
    /// number of labels.
    ///
    /// # Errors
    ///
    /// Fails if the source does, or if a worker gets more than `max_labels` labels.
    pub fn take_census(
        &mut self,
        executor: &mut impl Executor,
        labels: Source<Tile<u32>>,
        max_labels: usize,
    ) -> Result<u64> {
        let (windows, tiles) = (self.windows.clone(), self.settings.grid.clone());
        let counts =
            executor.dataflow_to_end("counting", self.footprint.cache, move |scope, status| {
                read_tiles(scope, &windows, &Flow::new(&windows, status), status, labels.reader())
                    .take_census(&tiles, max_labels, status)
            })?;
        self.settings.completion = Completion::Counted(Arc::new(counts.records));
        Ok(counts.totals.get(LABELS_COUNTED).copied().unwrap_or_default())
    }

    /// Measures the regions of the labels over the rasters of `sources`. Returns their number, and this member's records.
    ///
    /// `consume` gets the tiles and the finished regions. It gives any batch's [`tile`](RegionBatch::tile)
    /// once it has dealt with the batch, which admits more input, and any records of its own. `means` is the
    /// sink for the layer [`MEANS`], with the most rows that a region spans.
    ///
    /// # Errors
    ///
    /// Fails if a source, the sink or an operator of `consume` does.
    pub fn run<R: Send + 'static>(
        &self,
        executor: &mut impl Executor,
        sources: (Source<Tile<u32>>, Source<Vec<ImageTile>>),
        means: Option<(Arc<dyn Sink>, usize)>,
        consume: impl for<'scope> Fn(
            Stream<'scope, LabelledTile>,
            Stream<'scope, RegionBatch>,
            &Status,
        ) -> (Stream<'scope, Rect>, Stream<'scope, R>)
        + Send
        + Sync
        + 'static,
    ) -> Result<(u64, Vec<R>)> {
        const REGIONS: &str = "regions described";
        let (settings, bands, spare) = (self.settings.clone(), self.bands, self.spare());
        let (tiles, peers) = (settings.grid.clone(), executor.budget().peers());
        let means = means.map(|(sink, extent)| {
            let (blocks, right) =
                (sink.blocks_from_first_wanted().placed_like(&tiles), tiles.size().cols);
            let needs = |rect| Rect { right, ..tiles.cover(rect).grow(Shape::square(extent)) };
            let spare = if tiles.bands().is_some() { spare / 2 } else { peers };
            (sink, Window::new(&tiles, &blocks, slack(&blocks, &tiles, spare), needs), blocks)
        });
        let paints_means = means.is_some();
        let output = self.run_on_tiles(executor, sources, move |labelled, gate, status| {
            let totals = status.clone();
            let batches = labelled.clone().describe_regions(&settings, status);
            let (batches, to_paint) = batches.fork(move |batch| {
                totals.count(REGIONS, batch.regions.len() as u64);
                let to_paint = if paints_means { batch.statistics() } else { Vec::new() };
                (Some(batch), to_paint)
            });
            if let Some((sink, window, blocks)) = &means {
                let partitions = labelled.clone().map(|(labels, _)| labels);
                let painted = partitions.paint_means(to_paint, &tiles, bands, status);
                let stored =
                    sink.write(painted.map(|tile| Layers::of(MEANS, tile)), blocks, status);
                stored.report(gate, window, sink.layer_count());
            }
            consume(labelled, batches, status)
        })?;
        Ok((output.totals.get(REGIONS).copied().unwrap_or_default(), output.records))
    }

    /// Reads the labels and the rasters in tiles. `consume` gets those and their gate, and gives each tile's
    /// rectangle once it has dealt with it, and any records.
    pub(super) fn run_on_tiles<R: Send + 'static>(
        &self,
        executor: &mut impl Executor,
        (labels, rasters): (Source<Tile<u32>>, Source<Vec<ImageTile>>),
        consume: impl for<'scope> Fn(
            Stream<'scope, LabelledTile>,
            &Flow<u64>,
            &Status,
        ) -> (Stream<'scope, Rect>, Stream<'scope, R>)
        + Send
        + Sync
        + 'static,
    ) -> Result<DataflowOutput<R>> {
        let Self { settings, footprint, windows, stage, halo, .. } = self.clone();
        let tiles = settings.grid.clone();
        let reading = Window::new(&windows, &tiles, self.spare(), |rect| rect.grow(halo));
        let measuring = Window::new(&tiles, &tiles, self.spare(), |rect| rect);
        executor.dataflow_to_end(stage, footprint.cache, move |scope, status| {
            let [read_gate, measure_gate] = [&windows, &tiles].map(|grid| Flow::new(grid, status));
            let (mut read, settings) = (rasters.reader(), settings.clone());
            let labelled = read_tiles(scope, &windows, &read_gate, status, labels.reader())
                .exchange_halo(&tiles, halo, status)
                .admit(&measure_gate)
                .work("Read", status, move |labels| {
                    read(settings.raster_rect(labels.core)).map(|bands| (labels, bands))
                });
            let (done, records) = consume(labelled, &measure_gate, status);
            done.report(&read_gate, &reading, 1).report(&measure_gate, &measuring, 1);
            records
        })
    }

    /// Writes the layers that `convert` makes of each window of `labels`, for the rows that `sink` still wants.
    ///
    /// # Errors
    ///
    /// Fails if the source, `convert` or the sink does.
    pub fn map_labels(
        &self,
        executor: &mut impl Executor,
        stage: &'static str,
        labels: Source<Tile<u32>>,
        sink: Arc<dyn Sink>,
        convert: impl Fn(Tile<u32>) -> Result<Layers> + Clone + Send + Sync + 'static,
    ) -> Result<()> {
        let blocks = sink.blocks_from_first_wanted().placed_like(&self.windows);
        let windows = self.windows.clone().from_row(blocks.extent().top);
        let slack = slack(&blocks, &windows, self.spare().max(2 * executor.budget().peers()));
        let window = Window::new(&windows, &blocks, slack, |rect| rect);
        executor.dataflow_to_end(stage, self.footprint.cache, move |scope, status| {
            let flow = Flow::new(&windows, status);
            let tiles = read_tiles(scope, &windows, &flow, status, labels.reader());
            let stored =
                sink.write(tiles.work("Convert", status, convert.clone()), &blocks, status);
            discard::<_, ()>(stored.report(&flow, &window, sink.layer_count()))
        })?;
        Ok(())
    }
}
