//! The inversion's split, and its dataflow: read, solve, mask, filter and store.

use std::path::PathBuf;
use std::sync::Arc;

use ndarray::{Array1, Axis, Zip, s};
use swathflow_insar::{Inversion, InvertNetwork, Series};
use swathflow_kernels::series::AtmosphereFilter;
use swathflow_raster::output::Block;
use swathflow_raster::source::{Extent, RealRaster, UnwrappedPairs, read_tiles};
use swathflow_tiles::{
    Context, Error, ExchangeHalo, Flow, FlowControl, Fork, Grid, Rect, Result, Shape, Status, Tile,
    Window, Work,
};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::Map;

use super::ties::{Marks, Reader, Ties};
use super::{Connection, Model, NETWORK, REPORT, reference, surveys};
use crate::jobs::budget::{Footprint, cache_for, first_that_fits, slack};
use crate::jobs::estimates::Estimates;
use crate::jobs::run::{discard, planes};
use crate::jobs::{Resources, Run, Sink, report};

const READ_WINDOW: Shape = Shape::new(128, 256);
const UNTIED: &str = "untied pixels";
const WITH_DATA: &str = "pixels with data";

#[derive(Clone)]
pub struct Inputs {
    pub pairs: Arc<UnwrappedPairs>,
    /// The temporal coherence of linking.
    pub quality: Option<RealRaster>,
}

pub struct Solving {
    /// What is read and solved at once.
    pub windows: Grid,
    pub(super) model: Arc<Model>,
    pub(super) resources: Resources,
    pub(super) surveying: Estimates,
    /// How many more windows are in work than the first that is unfinished.
    spare: usize,
    footprint: Footprint,
}

impl Model {
    fn halo(&self) -> Shape {
        self.atmosphere.as_ref().map(AtmosphereFilter::halo).unwrap_or_default()
    }

    /// Takes the motion from pixels that are not tied or not coherent. Their quality stays.
    pub(super) fn masked(&self, mut series: Series, marks: &Marks) -> Series {
        if let Some(quality) = &marks.quality {
            let known = Zip::from(quality).and(&marks.connection);
            series.agreement = known.map_collect(|&quality, &connection| {
                if connection == Connection::NoData as u8 { f32::NAN } else { quality }
            });
        }
        let is_kept = Zip::from(&series.agreement).and(&marks.connection).map_collect(
            |&quality, &connection| {
                quality >= self.least_coherence && connection != Connection::Untied as u8
            },
        );
        let single = [&mut series.velocity, &mut series.velocity_std, &mut series.dem_error]
            .map(|plane| plane.view_mut());
        for mut plane in series.dates.outer_iter_mut().chain(single) {
            plane.zip_mut_with(&is_kept, |value, &is_kept| {
                *value = if is_kept { *value } else { f32::NAN }
            });
        }
        series
    }
}

impl Solving {
    /// For pairs that are stored like `extent`.
    pub fn plan(
        model: &Arc<Model>,
        extent: Extent,
        has_coherence: bool,
        resources: &Resources,
    ) -> Result<Self> {
        let (pairs, rasters, halo) =
            (model.pairs().len(), model.rasters(Default::default()), model.halo());
        let pair_bytes =
            pairs * (4 + 4 * usize::from(has_coherence) + usize::from(model.options.bridge)) + 64;
        let result_bytes = rasters.bytes_per_pixel();
        let (peers, gathered) = (resources.peers(), surveys::gathered_bytes(model));
        let splits =
            [(1, peers), (1, peers - 1), (2, peers - 1), (4, peers - 1), (4, 0), (16, 0), (64, 0)]
                .map(|(parts, spare)| {
                    let windows = extent.windows(READ_WINDOW, parts);
                    let area = windows.tile().within(model.size).area();
                    let held = flow_window(&windows, &rasters.blocks(), halo, spare).pixels_held()
                        + 2 * halo.rows * model.size.cols;
                    let padded = Rect::at(halo.rows, halo.cols, rasters.block).grow(halo).area();
                    let footprint = Footprint {
                        in_flight: held * result_bytes * 3 / 2
                            + (spare + 1).min(windows.ids().len()) * area * pair_bytes,
                        working: model.inversion.workspace_bytes()
                            + usize::from(model.atmosphere.is_some()) * 4 * padded * result_bytes
                            + pairs * 30_000,
                        cache: cache_for(&extent, &windows, 8, resources),
                        fixed: gathered + report::BYTES,
                    };
                    ((windows, spare), footprint)
                });
        let work = format!("{} columns of {pairs} pairs", model.size.cols);
        let ((windows, spare), footprint) = first_that_fits(splits, resources, &work)?;
        let surveyed = (windows.tile().within(model.size).area() * pair_bytes)
            .max(reference::WINDOW.within(model.size).area() * pairs * 4);
        let left = Resources { memory: resources.memory.saturating_sub(gathered), ..*resources };
        let surveying = Estimates::sharing(
            usize::MAX,
            surveyed + pairs * 30_000,
            footprint.cache / resources.workers,
            &left,
            &work,
        )
        .map_err(|error| {
            if let Error::OverBudget { work, needed } = error {
                Error::OverBudget { work, needed: needed + gathered }
            } else {
                error
            }
        })?;
        Ok(Self {
            windows,
            model: Arc::clone(model),
            resources: *resources,
            surveying,
            spare,
            footprint,
        })
    }

    pub fn memory(&self) -> usize {
        self.footprint.total(&self.resources).max(self.surveying.footprint.total(&self.resources))
    }

    /// The report shows `more` layers too, each with its name.
    pub fn run(self, run: &mut Run, inputs: Inputs, more: &[(&str, PathBuf)]) -> Result<()> {
        let model = Arc::clone(&self.model);
        let pixel =
            model.options.reference_pixel.map_or_else(|| self.find_reference(run, &inputs), Ok)?;
        run.tag("REFERENCE_PIXEL", format!("{},{}", pixel.0, pixel.1));
        run.fact("reference_pixel", vec![pixel.0, pixel.1]);
        let mut ties = Ties::at(&inputs, &model, pixel)?;
        if model.options.bridge {
            ties.bridges = self.find_bridges(run, &inputs, &ties)?;
        }
        let ties = Arc::new(ties);
        let ramps =
            if model.options.deramp { self.find_ramps(run, &inputs, &ties)? } else { Vec::new() };
        let inversion = Arc::new(Inversion { ramps, ..model.inversion.clone() });
        let own_delay = self.delay_at_reference(&inputs, &ties, &inversion)?;

        let sink = run.open(0, &self.windows)?;
        let windows = self
            .windows
            .clone()
            .from_row(sink.blocks.extent().top.saturating_sub(model.halo().rows));
        let (window, Resources { workers, simd, .. }) =
            (flow_window(&windows, &sink.blocks, model.halo(), self.spare), self.resources);
        let finished = run.dataflow("inverting", self.footprint.cache, move |scope, status| {
            let (flow, mut reader, ties) =
                (Flow::new(&windows, status), Reader::new(&inputs, workers), Arc::clone(&ties));
            let read =
                move |rect| reader.as_mut().map_err(|error| Error::clone(error))?.tied(&ties, rect);
            let solved = read_tiles(scope, &windows, &flow, status, read)
                .invert_network(&inversion, simd, status);
            let blocks = encode(solved, &model, own_delay.clone(), &sink, status);
            discard(sink.store(blocks, status).report(&flow, &window, sink.layers()))
        })?;

        let total = |name: &str| finished.totals.get(name).copied().unwrap_or(0);
        if 20 * total(UNTIED) > total(WITH_DATA) && !self.model.options.bridge {
            let share = 100 * total(UNTIED) / total(WITH_DATA);
            run.warn(format!("unwrapping could not tie {share}% of the ground to the reference pixel, so it has no velocity; see connection.tif and --bridge"));
        }
        run.attach_text(
            NETWORK,
            &String::from_iter(self.model.pair_names().map(|name| name + "\n")),
        )?;
        run.attach(REPORT, |path| {
            std::fs::write(path, report::page(run, &self.model, pixel, more)?)
                .context(|| format!("cannot write {REPORT}"))
        })
    }

    /// What the filter would take from the reference pixel, which must stay at 0.
    fn delay_at_reference(
        &self,
        inputs: &Inputs,
        ties: &Arc<Ties>,
        inversion: &Inversion,
    ) -> Result<Array1<f32>> {
        let Some(filter) = &self.model.atmosphere else { return Ok(Array1::default(0)) };
        let pixel = Rect::at(ties.pixel.0, ties.pixel.1, Shape::square(1));
        let around = pixel.grow(filter.halo()).clip(self.model.size);
        let (tile, marks) = Reader::new(inputs, 1)?.tied(ties, around)?;
        let series = self.model.masked(tile.invert(inversion, self.resources.simd)?, &marks);
        Ok(filter.delay(series.dates.view(), pixel.relative_to(&around)).slice_move(s![.., 0, 0]))
    }
}

fn flow_window(windows: &Grid, blocks: &Grid, halo: Shape, spare: usize) -> Window {
    // The rest of a tall window's blocks come after a whole row of others, and must not hold the next up.
    let thin = Grid::new(windows.size(), Shape::new(blocks.tile().rows, windows.tile().cols));
    Window::new(windows, blocks, slack(blocks, &thin, spare), |rect| rect.grow(halo))
}

fn encode<'scope>(
    solved: StreamVec<'scope, u64, (Rect, Series, Marks)>,
    model: &Arc<Model>,
    own_delay: Array1<f32>,
    sink: &Sink,
    status: &Status,
) -> StreamVec<'scope, u64, Block> {
    let (own, totals) = (Arc::clone(model), status.clone());
    let (real, rest) = solved.fork(move |(rect, series, marks)| {
        let Series { dates, velocity, velocity_std, dem_error, closure, agreement, pairs } =
            own.masked(series, &marks);
        let count = |is_one: fn(u8) -> bool| {
            marks.connection.iter().filter(|&&connection| is_one(connection)).count() as u64
        };
        totals.count(UNTIED, count(|connection| connection == Connection::Untied as u8));
        totals.count(WITH_DATA, count(|connection| connection != Connection::NoData as u8));
        let real = [
            (Model::VELOCITY, velocity),
            (Model::VELOCITY_STD, velocity_std),
            (Model::TEMPORAL_COHERENCE, agreement),
            (Model::CLOSURE, closure),
        ];
        let heights =
            own.options.dem_error.then_some((Model::FIRST_DATE + own.dates.len(), dem_error));
        let real = real
            .into_iter()
            .chain(heights)
            .map(move |(layer, plane)| (layer, Tile::from_plane(rect, plane)));
        (
            real,
            Some((
                Tile::new(rect, dates),
                (Tile::from_plane(rect, marks.connection), Tile::from_plane(rect, pairs)),
            )),
        )
    });
    let (mut dates, whole) = rest.fork(|(dates, whole)| (Some(dates), Some(whole)));
    let (connection, pairs) = whole.fork(|(connection, pairs)| {
        (Some((Model::CONNECTION, connection)), Some((Model::PAIRS_USED, pairs)))
    });
    if let Some(filter) = model.atmosphere.clone() {
        dates = dates.exchange_halo(&sink.blocks, filter.halo(), status).work(
            "Atmosphere",
            status,
            move |partition| {
                let (series, core) =
                    (partition.assemble(), partition.core.relative_to(&partition.window));
                let delay = filter.delay(series.view(), core)
                    - own_delay.view().insert_axis(Axis(1)).insert_axis(Axis(2));
                Ok(Tile::new(
                    partition.core,
                    &series.view().slice(s![.., core.rows(), core.cols()]) - &delay,
                ))
            },
        );
    }
    let real = real.concat(dates.flat_map(|dates| planes(Model::FIRST_DATE, dates)));
    sink.encode(real, status)
        .concat(sink.encode(connection, status))
        .concat(sink.encode(pairs, status))
}
