//! Labels and the rasters under them, tile by tile and within the budget.

use std::sync::Arc;

use swathflow_raster::source::{Extent, LabelReader, Labels, Scene, read_tiles};
use swathflow_slic::regions::LabelledTile;
use swathflow_tiles::{
    ExchangeHalo, Flow, FlowControl, Grid, ImageTile, Rect, Result, Shape, Status, Window, Work,
};
use timely::dataflow::{Scope, StreamVec};

use crate::Resources;
use crate::budget::{Footprint, cache_for, first_that_fits};
use swathflow_tiles::Lookahead;

const LABEL_WINDOW: Shape = Shape::new(256, 1024);

/// Thinner tiles would cut every segment into many parts.
const MIN_ROWS: usize = 64;

/// A tile's runs, parts, outlines and lines of text, for each pixel of a scene with much texture.
const RESULT_BYTES: usize = 16;

/// What a pass needs beside its tiles.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    /// Pixels of labels around each tile, if more than one.
    pub halo: usize,
    /// Bytes for each pixel of a row of tiles and of this many more rows.
    pub held: (usize, usize),
    /// The pixels of a typical segment.
    pub segment_area: usize,
    /// Bytes on each worker.
    pub working: usize,
    /// Bytes on process 0.
    pub fixed: usize,
}

/// The labels are read in their own windows, and regrouped into tiles that suit the scene's files.
#[derive(Clone)]
pub(crate) struct Reading {
    pub windows: Grid,
    pub tiles: Grid,
    pub memory: usize,
    pub cache: usize,
    halo: Shape,
    /// How many more tiles are in work than the first that is unfinished.
    spare: usize,
}

/// The gates before the labels are read and before the scene is.
pub(crate) struct Gates {
    reading: (Flow<u64>, Window),
    pub describing: (Flow<u64>, Window),
}

impl Gates {
    /// `tiles` are those of [`Described`](swathflow_slic::regions::Described), once each is dealt with.
    pub fn report(&self, tiles: StreamVec<'_, u64, Rect>) {
        let peers = tiles.scope().peers();
        tiles.report(&self.reading.0, &self.reading.1, peers).report(
            &self.describing.0,
            &self.describing.1,
            peers,
        );
    }
}

impl Reading {
    pub fn plan(
        scene: &Scene,
        labels: &Extent,
        demand: &Demand,
        purpose: &str,
        resources: &Resources,
    ) -> Result<Self> {
        let (size, bands, halo) =
            (labels.size(), scene.bands.len(), Shape::square(demand.halo.max(1)));
        let wanted = match scene.extent.striped {
            true => Shape::new(
                MIN_ROWS.max(LABEL_WINDOW.area() / size.cols) / bands.div_ceil(16).max(1),
                size.cols,
            ),
            false => Shape::new(LABEL_WINDOW.rows, LABEL_WINDOW.cols / bands.div_ceil(16).max(1)),
        };
        // A segment's parts, and each band's statistics in them, as values and as text.
        let segment_bytes = 600 + 320 * bands;
        let splits = [(1, 2 * resources.peers()), (1, 0), (2, 0), (4, 0), (16, 0)].into_iter().map(
            |(parts, spare)| {
                let tiles = scene.extent.windows(wanted, parts);
                let (windows, tile) = (
                    labels.windows(LABEL_WINDOW, 1).placed_like(&tiles),
                    tiles.tile().within(size),
                );
                let reading = Lookahead::new(&windows, &tiles, spare, |rect| rect.grow(halo));
                let describing = Lookahead::new(&tiles, &tiles, spare, |rect| rect);
                let held =
                    demand.held.0 * (2 * tile.rows + demand.held.1).min(size.rows) * size.cols;
                // The segments that are open along the row of tiles.
                let open = size.cols * (400 + segment_bytes / demand.segment_area.isqrt());
                let mut footprint = Footprint {
                    in_flight: 4 * reading.pixels_held()
                        + describing.pixels_ahead()
                            * (RESULT_BYTES
                                + segment_bytes / demand.segment_area
                                + scene.bytes_per_pixel())
                        + held
                        + open,
                    working: scene.reading_bytes(tile.area())
                        + tile.area() * (24 + segment_bytes / demand.segment_area)
                        + demand.working,
                    cache: cache_for(&scene.extent, &tiles, scene.bytes_per_pixel(), resources)
                        + cache_for(labels, &windows, 8, resources),
                    fixed: demand.fixed,
                };
                footprint.widen_cache_for(scene, resources);
                (
                    Self {
                        windows,
                        tiles,
                        memory: footprint.total(resources),
                        cache: footprint.cache,
                        halo,
                        spare,
                    },
                    footprint,
                )
            },
        );
        Ok(first_that_fits(
            splits,
            resources,
            &format!("{purpose} on {size} pixels of {bands} band(s)"),
        )?
        .0)
    }

    /// Each tile of `labels` with what `read` gives for its pixels.
    pub fn labelled_tiles<'scope>(
        &self,
        scope: Scope<'scope, u64>,
        labels: &Arc<Labels>,
        mut read: impl FnMut(Rect) -> Result<Vec<ImageTile>> + 'static,
        status: &Status,
    ) -> (StreamVec<'scope, u64, LabelledTile>, Gates) {
        let (reading, describing, mut reader) = (
            Flow::new(&self.windows, status),
            Flow::new(&self.tiles, status),
            LabelReader::new(labels),
        );
        let tiles =
            read_tiles(scope, &self.windows, &reading, status, move |rect| reader.read(rect))
                .exchange_halo(&self.tiles, self.halo, status)
                .admit(&describing)
                .work("Read", status, move |labels| {
                    read(labels.core).map(|rasters| (labels, rasters))
                });
        (
            tiles,
            Gates {
                reading: (
                    reading,
                    Window::new(&self.windows, &self.tiles, self.spare, |it| it.grow(self.halo)),
                ),
                describing: (
                    describing,
                    Window::new(&self.tiles, &self.tiles, self.spare, |it| it),
                ),
            },
        )
    }
}
