//! The stage that groups one ministack's dates, from its SLCs and what linking made of them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use swathflow_insar::{Complex32, DateGrouping, GroupDates, InstructionSet, Residuals};
use swathflow_raster::output::{Destination, Layer, Rasters};
use swathflow_raster::source::{RealRaster, RealReader, Stack, StackReader, read_tiles};
use swathflow_tiles::{ExchangeHalo, Flow, FlowControl, Fork, Grid, Rect, Result, Shape, Tile};
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::Map;

use crate::budget::{Footprint, cache_for, first_that_fits};
use crate::memberships::MembershipFile;
use crate::neighbourhoods::TEMPORAL_COHERENCE;
use crate::partitions::{Grids, Split, storage_block};
use crate::sink::{discard, planes};
use crate::step::manifest;
use crate::{Contents, Job, Options, Output, Resources, Step};

/// The decoders and buffers that GDAL keeps for one date's open SLC and linked SLC.
const OPEN_DATE_BYTES: usize = 512 << 10;

/// None of its files need exist before it runs.
#[derive(Clone)]
pub struct GroupMinistack {
    pub grouping: DateGrouping,
    /// The SLCs of the dates seen, cropped to whole strides.
    pub stack: Stack,
    /// The linked SLCs of those dates, and the groups of the earlier ones.
    pub linked: Vec<PathBuf>,
    pub earlier: Vec<PathBuf>,
    /// The ministack's looks and temporal coherence.
    pub quality: [PathBuf; 2],
    pub output: PathBuf,
}

impl GroupMinistack {
    fn rasters(&self) -> Rasters {
        let (stack, stride) = (&self.stack, self.grouping.stride);
        let group = |&date| {
            Layer::new::<u32>(MembershipFile::name(date), "group of dates, and residual phase")
        };
        let coherence =
            Layer::new::<f32>(TEMPORAL_COHERENCE, "temporal coherence within the groups");
        let georeferencing = stack.frame.georeferencing.cropped(stack.extent.crop);
        Rasters {
            size: stack.extent.size().over(stride),
            block: storage_block(stride),
            georeferencing: georeferencing.scaled(stride.rows as f64, stride.cols as f64),
            tags: Vec::new(),
            layers: stack.dates[self.earlier.len()..]
                .iter()
                .map(group)
                .chain([coherence])
                .collect(),
        }
    }

    /// Returns the grids that fit the budget. Windows hold whole blocks of the linked files.
    fn split(&self, tiles: &Grid, resources: &Resources) -> Result<(Grids, Footprint)> {
        let (extent, tile, halo) = (self.stack.extent, tiles.tile(), self.grouping.halo());
        let (size, peers) = (tiles.size(), resources.peers());
        let (down, across) =
            (extent.block.rows.div_ceil(tile.rows).min(4), extent.block.cols.div_ceil(tile.cols));
        let choices = [
            (down, across.max(2), 2 * peers),
            (1, across.min(16), peers),
            (1, across.min(4), peers - 1),
            (1, 1, 0),
        ];
        let (packed, read) =
            (4 * self.grouping.planes(), 2 * size_of::<Complex32>() * self.linked.len());
        let splits = choices.map(|(down, across, spare)| {
            let windows = Grid::new(size, tile.times(Shape::new(down, across))).placed_like(tiles);
            let grids = Grids { windows, tiles: tiles.clone(), blocks: tiles.clone(), halo, spare };
            let padded = Rect::at(halo.rows, halo.cols, tile.within(size)).grow(halo).shape();
            let grouping = 2 * packed * padded.area() + self.grouping.workspace_bytes(padded.cols);
            let footprint = Footprint {
                in_flight: grids.pixels_held().min(size.area()) * packed,
                working: grouping.max(read * grids.windows.tile().within(size).area()),
                cache: cache_for(&extent, &grids.windows, size_of::<Complex32>(), resources),
                fixed: resources.workers * self.linked.len() * OPEN_DATE_BYTES,
            };
            (grids, footprint)
        });
        first_that_fits(
            splits,
            resources,
            &format!("{} columns of {} dates", size.cols, self.linked.len()),
        )
    }
}

impl Job for GroupMinistack {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let (rasters, DateGrouping { own, stride, window }) =
            (self.rasters(), self.grouping.clone());
        let tiles = Grid::new(self.stack.extent.size(), rasters.block.times(stride));
        let (grids, footprint) = self.split(&tiles, resources)?;
        // A change to the SLCs or to the options shows in the linked files.
        let inputs = [&self.linked[..], &self.earlier, &self.quality].concat();
        let parameters = json!({ "dates": [own.start, own.end], "window": window.to_string() });
        let (job, Resources { simd, workers, .. }) = (Arc::new(self.clone()), *resources);
        Ok(Step {
            manifest: manifest("group", &parameters, options, &inputs),
            tiles: rasters.blocks(),
            outputs: vec![Output {
                destination: Destination::Folder(self.output.clone()),
                contents: Contents::Rasters(rasters.clone()),
            }],
            memory: footprint.total(resources),
            resumable: true,
            facts: Default::default(),
            warnings: Vec::new(),
            work: Box::new(move |run| {
                let (sink, halo) = (run.open(0, &rasters.blocks())?, job.grouping.halo());
                let first_row = sink.blocks.extent().top * stride.rows;
                let Split { windows, tiles, reading, .. } = grids.split_from(first_row);
                let finished =
                    run.dataflow("grouping dates", footprint.cache, move |scope, status| {
                        let (flow, mut reader) =
                            (Flow::new(&windows, status), ResidualReader::new(&job, simd, workers));
                        let read =
                            move |rect| reader.as_mut().map_err(|error| error.clone())?.read(rect);
                        let last = sink.layers() - 1;
                        let (groups, coherence) = read_tiles(scope, &windows, &flow, status, read)
                            .exchange_halo(&tiles, halo, status)
                            .group_dates(&job.grouping, tiles.size(), simd, status)
                            .fork(move |tile| {
                                let groups = Tile::new(
                                    tile.memberships.rect(),
                                    tile.memberships.view().map(|it| it.0),
                                );
                                (planes(0, groups), Some((last, tile.temporal_coherence)))
                            });
                        let blocks =
                            sink.encode(groups, status).concat(sink.encode(coherence, status));
                        let stored = sink.store(blocks, status).map(move |rect| rect.times(stride));
                        discard(stored.report(&flow, &reading, sink.layers()))
                    });
                finished.map(drop)
            }),
        })
    }
}

struct ResidualReader {
    grouping: DateGrouping,
    simd: InstructionSet,
    slcs: StackReader,
    linked: StackReader,
    earlier: Vec<MembershipFile>,
    looks: RealReader,
    temporal_coherence: RealReader,
}

impl ResidualReader {
    fn new(job: &GroupMinistack, simd: InstructionSet, workers: usize) -> Result<Self> {
        let linked = Stack::of_undated(job.linked.iter().map(Path::new), None)?;
        Ok(Self {
            grouping: job.grouping.clone(),
            simd,
            slcs: StackReader::new(&Arc::new(job.stack.clone()), 2 * workers),
            linked: StackReader::new(&Arc::new(linked), 2 * workers),
            earlier: job
                .earlier
                .iter()
                .map(|path| MembershipFile::open(path))
                .collect::<Result<_>>()?,
            looks: RealRaster::open(&job.quality[0], "a number of looks")?.reader()?,
            temporal_coherence: RealRaster::open(&job.quality[1], "a temporal coherence")?
                .reader()?,
        })
    }

    fn read(&mut self, rect: Rect) -> Result<Tile<u32>> {
        let cells = rect.over(self.grouping.stride);
        let (looks, coherence) = (self.looks.read(cells)?, self.temporal_coherence.read(cells)?);
        let mut residuals =
            Residuals::new(self.simd, &self.grouping, looks.view(), coherence.view());
        let (slcs, linked) = (self.slcs.read(rect)?, self.linked.read(cells)?);
        for date in 0..slcs.planes() {
            let earlier = self.earlier.get(date).map(|file| file.read(cells)).transpose()?;
            residuals.push(
                slcs.plane_view(date),
                linked.plane_view(date),
                earlier.as_ref().map(|it| it.view()),
            );
        }
        Ok(Tile::new(rect, residuals.finish()))
    }
}
