//! `--min-size`: process 0 decides which segments join, and the labels are written again.

use std::sync::Arc;

use swathflow_raster::source::{Extent, LabelReader, Labels, Scene, read_tiles};
use swathflow_slic::regions::{
    Completion, DescribeRegions, Description, Mergeable, Merges, Wanted,
};
use swathflow_tiles::{Flow, FlowControl, Fork, Result, Tile, Window, Work};
use timely::dataflow::operators::Exchange;

use super::labelling::Colours;
use crate::budget::slack;
use crate::regions::{Demand, Reading};
use crate::sink::discard;
use crate::{Resources, Run};

pub(super) struct Merging {
    min_size: u64,
    reading: Reading,
    resources: Resources,
}

impl Merging {
    pub fn plan(
        min_size: u64,
        scene: &Scene,
        labels: &Extent,
        step: usize,
        resources: &Resources,
    ) -> Result<Self> {
        let segments = scene.extent.size().area().div_ceil(step * step) * 9 / 8;
        // Its record and colour in lists that grow, its neighbours, and its way to the other processes.
        let each = 2 * size_of::<Mergeable>()
            + 4 * scene.bands.len()
            + if min_size as usize * 4 > step * step { 160 } else { 40 };
        let demand =
            Demand { fixed: segments * each, segment_area: step * step, ..Demand::default() };
        Ok(Self {
            min_size,
            reading: Reading::plan(scene, labels, &demand, "--min-size", resources)?,
            resources: *resources,
        })
    }

    pub fn memory(&self) -> usize {
        self.reading.memory
    }

    pub fn run(
        self,
        run: &mut Run,
        labels: Arc<Labels>,
        colours: Colours,
        output: usize,
    ) -> Result<Arc<Merges>> {
        let Self { min_size, reading, resources } = self;
        let (unmerged, windows, cache) =
            (Arc::clone(&labels), reading.windows.clone(), reading.cache);
        let wanted = Wanted { neighbours: true, ..Wanted::default() };
        let settings = Description {
            grid: reading.tiles.clone(),
            wanted,
            completion: Completion::Connected,
            simd: resources.simd,
        };
        let measured = run.dataflow("measuring", cache, move |scope, status| {
            let (tiles, gates) = reading.labelled_tiles(scope, &labels, colours.reader(), status);
            let (tiles, regions) =
                tiles.describe_regions(&settings, status).fork(move |described| {
                    (
                        Some(described.tile),
                        described
                            .regions
                            .into_iter()
                            .map(move |(region, _)| Mergeable::new(&region, min_size)),
                    )
                });
            gates.report(tiles);
            regions.exchange(|_| 0)
        })?;
        let merges =
            run.cluster.share(|| Ok(Arc::new(Merges::find(measured.records, min_size))))?;

        let (sink, shared) = (run.open(output, &windows)?, Arc::clone(&merges));
        let windows = windows.from_row(sink.blocks.extent().top);
        let window = Window::new(
            &windows,
            &sink.blocks,
            slack(&sink.blocks, &windows, 2 * resources.peers()),
            |rect| rect,
        );
        run.dataflow("merging", cache, move |scope, status| {
            let (flow, mut reader, merges) =
                (Flow::new(&windows, status), LabelReader::new(&unmerged), Arc::clone(&shared));
            let relabelled =
                read_tiles(scope, &windows, &flow, status, move |rect| reader.read(rect)).work(
                    "Relabel",
                    status,
                    move |tile| {
                        let mut last = (0, 0);
                        let relabel = |label| {
                            if label != last.0 {
                                last = (label, merges.relabel(label));
                            }
                            last.1
                        };
                        Ok(Tile::new(tile.rect(), tile.view().mapv(relabel)))
                    },
                );
            discard(sink.write(relabelled, status).report(&flow, &window, 1))
        })?;
        Ok(merges)
    }
}
