//! From solved tiles to stored blocks: masks, the filters over windows, and each result's layer.

use std::sync::Arc;

use ndarray::{Array2, Array3, Axis, Zip, s, stack};
use swathflow_insar::Series;
use swathflow_kernels::series::{AtmosphereFilter, Blur};
use swathflow_raster::output::Block;
use swathflow_tiles::{ExchangeHalo, Fork, Rect, Sample, Shape, Status, Tile, Work};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::Map;

use super::ground::Sight;
use super::ties::Marks;
use super::{Connection, Model};
use crate::jobs::Sink;
use crate::jobs::sink::planes;

pub const UNTIED: &str = "untied pixels";
pub const WITH_DATA: &str = "pixels with data";

/// What the windows around the reference pixel give, which all others are relative to.
#[derive(Clone)]
pub struct AtReference {
    pub delay: Array3<f32>,
    pub unevenness: f32,
}

impl Model {
    pub(super) fn halo(&self) -> Shape {
        let [one, other] = [
            self.atmosphere.as_ref().map(AtmosphereFilter::halo),
            self.blur.as_ref().map(Blur::halo),
        ]
        .map(Option::unwrap_or_default);
        Shape::new(one.rows.max(other.rows), one.cols.max(other.cols))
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

/// `planes` at `rect`, for the layers from `first` on.
fn numbered<P: Sample>(
    first: usize,
    rect: Rect,
    planes: impl IntoIterator<Item = Array2<P>>,
) -> impl Iterator<Item = (usize, Tile<P>)> {
    (first..).zip(planes.into_iter().map(move |plane| Tile::from_plane(rect, plane)))
}

pub fn encode<'scope>(
    solved: StreamVec<'scope, u64, (Rect, Series, (Marks, Sight))>,
    model: &Arc<Model>,
    AtReference { delay, unevenness }: AtReference,
    sink: &Sink,
    status: &Status,
) -> StreamVec<'scope, u64, Block> {
    let (own, totals) = (Arc::clone(model), status.clone());
    let first = sink.layers() - model.ground.layers().len();
    let (solved, kept) = solved.fork(move |(rect, series, (marks, sight))| {
        let Sight { up, height_scale, places, reals, classes } = sight;
        (Some((rect, series, marks, [up, height_scale])), Some((rect, places, reals, classes)))
    });
    let (places, kept) = kept.fork(move |(rect, places, reals, classes)| {
        let next = first + places.len();
        (numbered(first, rect, places), Some((next, rect, reals, classes)))
    });
    let (kept, classes) = kept.fork(|(first, rect, reals, classes)| {
        let next = first + reals.len();
        (numbered(first, rect, reals), numbered(next, rect, classes))
    });
    let (real, rest) = solved.fork(move |(rect, series, marks, [up, height_scale])| {
        let Series { dates, velocity, velocity_std, dem_error, closure, agreement, pairs } =
            own.masked(series, &marks);
        let count =
            |class: Connection| marks.connection.iter().filter(|&&own| own == class as u8).count();
        totals.count(UNTIED, count(Connection::Untied) as u64);
        totals.count(WITH_DATA, (rect.area() - count(Connection::NoData)) as u64);
        let heights = own
            .options
            .dem_error
            .then(|| height_scale.iter().fold(dem_error, |error, scale| error * scale));
        let last = (Model::FIRST_DATE + own.dates.len()..)
            .zip(heights.into_iter().chain(up.map(|up| &velocity / &up)));
        let real = [(Model::TEMPORAL_COHERENCE, agreement), (Model::CLOSURE, closure)]
            .into_iter()
            .chain(last);
        let line =
            stack(Axis(0), &[velocity.view(), velocity_std.view()]).expect("they have one shape");
        let counts = (Tile::from_plane(rect, marks.connection), Tile::from_plane(rect, pairs));
        (
            real.map(move |(layer, plane)| (layer, Tile::from_plane(rect, plane))),
            Some(([line, dates].map(|all| Tile::new(rect, all)), counts)),
        )
    });
    let (motion, counts) = rest.fork(|(motion, counts)| (Some(motion), Some(counts)));
    let (mut lines, mut dates) = motion.fork(|[line, dates]| (Some(line), Some(dates)));
    let (connection, pairs) = counts.fork(|(connection, pairs)| {
        (Some((Model::CONNECTION, connection)), Some((Model::PAIRS_USED, pairs)))
    });
    if let Some(blur) = model.blur {
        lines = lines.exchange_halo(&sink.blocks, blur.halo(), status).work(
            "Blur",
            status,
            move |partition| {
                let (line, core) =
                    (partition.assemble(), partition.core.relative_to(&partition.window));
                let mut own = line.view().slice(s![.., core.rows(), core.cols()]).to_owned();
                let widened = Blur::widened(
                    own.index_axis(Axis(0), 1),
                    &blur.unevenness(line.plane_view(0), core),
                    unevenness,
                );
                own.index_axis_mut(Axis(0), 1).assign(&widened);
                Ok(Tile::new(partition.core, own))
            },
        );
    }
    if let Some(filter) = model.atmosphere.clone() {
        dates = dates.exchange_halo(&sink.blocks, filter.halo(), status).work(
            "Atmosphere",
            status,
            move |partition| {
                let (series, core) =
                    (partition.assemble(), partition.core.relative_to(&partition.window));
                let relative = filter.delay(series.view(), core) - &delay;
                Ok(Tile::new(
                    partition.core,
                    &series.view().slice(s![.., core.rows(), core.cols()]) - &relative,
                ))
            },
        );
    }
    let real = real
        .concat(kept)
        .concat(lines.flat_map(|line| planes(Model::VELOCITY, line)))
        .concat(dates.flat_map(|dates| planes(Model::FIRST_DATE, dates)));
    sink.encode(real, status)
        .concat(sink.encode(places, status))
        .concat(sink.encode(connection.concat(classes), status))
        .concat(sink.encode(pairs, status))
}
