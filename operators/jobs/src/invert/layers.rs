//! From solved tiles to stored blocks: masks, the filters over windows, and each result's layer.

use std::sync::Arc;

use ndarray::{Array2, Array3, Zip};
use swathflow_insar::{InstructionSet, Outcome, Series};
use swathflow_kernels::series::{
    AtmosphereFilter, CycleSlipTest, HeightFilter, Motion, MotionLayout, SmoothingBias,
};
use swathflow_raster::output::Block;
use swathflow_tiles::{ExchangeHalo, Fork, Rect, Sample, Shape, Status, Tile, Work};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::Concat;

use super::ground::Sight;
use super::ties::Marks;
use super::{Connection, InvertOptions, Model};
use crate::Sink;
use crate::sink::planes;

/// What the windows around the reference pixel give, which all others are relative to.
#[derive(Clone)]
pub struct AtReference {
    pub delay: Array3<f32>,
    pub unevenness: f32,
    pub smooth_height: f32,
}

impl Model {
    pub(super) fn halo(&self) -> Shape {
        let heights = self.heights.as_ref().map(|_| HeightFilter::HALO).unwrap_or_default();
        let slips = self.slips.map(|_| CycleSlipTest::HALO).unwrap_or_default();
        let wide = self.reach_of_filters();
        Shape::new(wide.rows + heights.rows + slips.rows, wide.cols + heights.cols + slips.cols)
    }

    fn reach_of_filters(&self) -> Shape {
        let [one, other] = [
            self.atmosphere.as_ref().map(AtmosphereFilter::halo),
            self.blur.as_ref().map(SmoothingBias::halo),
        ]
        .map(Option::unwrap_or_default);
        Shape::new(one.rows.max(other.rows), one.cols.max(other.cols))
    }

    pub(super) fn layout(&self) -> MotionLayout {
        let InvertOptions { dem_error, vertical, .. } = self.options;
        MotionLayout { dates: self.dates.len(), dem_error, vertical }
    }

    /// Measures what the windows give at the reference, which is the pixel `core` of `motion`.
    pub(super) fn at_reference(
        &self,
        simd: InstructionSet,
        mut motion: Motion,
        core: Rect,
        is_point: bool,
    ) -> AtReference {
        self.slips.iter().for_each(|slips| motion.drop_slips(simd, slips));
        let smooth = |_| HeightFilter::smooth(motion.dem_error(), core)[(0, 0)];
        let smooth_height = self.heights.as_ref().map_or(0.0, smooth);
        self.restore_heights(&mut motion, smooth_height);
        let delay = self.atmosphere.as_ref().map(|filter| filter.delay(motion.dates(), core));
        let blur = self.blur.filter(|_| !is_point);
        AtReference {
            delay: delay.unwrap_or_default(),
            unevenness: blur.map_or(0.0, |blur| blur.roughness(motion.velocity(), core)[(0, 0)]),
            smooth_height,
        }
    }

    fn restore_heights(&self, motion: &mut Motion, at_reference: f32) {
        if let Some(filter) = &self.heights {
            let spurious = filter.spurious(motion.dem_error(), motion.velocity_std(), at_reference);
            motion.restore_heights(filter, &spurious);
        }
    }

    /// Takes the motion from pixels that are not tied or not coherent. Their quality stays.
    pub(super) fn masked(&self, mut series: Series, marks: &Marks) -> Series {
        if let Some(quality) = &marks.quality {
            let known = Zip::from(quality).and(&marks.connection);
            series.temporal_coherence = known.map_collect(|&quality, &connection| {
                if connection == Connection::NoData as u8 { f32::NAN } else { quality }
            });
        }
        let (quality, pairs) = (series.temporal_coherence.clone(), series.pairs.clone());
        series.reject(|pixel| match marks.connection[pixel] {
            connection if connection == Connection::NoData as u8 => Some(Outcome::NoData),
            _ if !marks.has_pairs[pixel] || quality[pixel] < self.least_coherence => {
                Some(Outcome::Incoherent)
            }
            connection if connection == Connection::Untied as u8 || pairs[pixel] == 0 => {
                Some(Outcome::Unconnected)
            }
            _ => None,
        });
        series
    }

    /// Applies what needs the pixels around `core`, which counts from the corner of `motion`.
    fn refine(
        &self,
        simd: InstructionSet,
        mut motion: Motion,
        core: Rect,
        reference: &AtReference,
    ) -> Motion {
        self.slips.iter().for_each(|slips| motion.drop_slips(simd, slips));
        self.restore_heights(&mut motion, reference.smooth_height);
        let mut own = motion.crop(core);
        if let Some(blur) = &self.blur {
            own.widen_std(&blur.roughness(motion.velocity(), core), reference.unevenness);
        }
        if let Some(filter) = &self.atmosphere {
            own.subtract(&(filter.delay(motion.dates(), core) - &reference.delay));
        }
        own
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
    reference: AtReference,
    simd: InstructionSet,
    sink: &Sink,
    status: &Status,
) -> StreamVec<'scope, u64, Block> {
    let (own, layout) = (Arc::clone(model), model.layout());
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
    let (real, rest) = solved.fork(move |(rect, series, marks, sight)| {
        let series = own.masked(series, &marks);
        let motion = Motion::new(&series, layout, sight, |pixel| marks.is_point(pixel));
        let counts =
            (Tile::from_plane(rect, marks.connection), Tile::from_plane(rect, series.pairs));
        (
            numbered(Model::TEMPORAL_COHERENCE, rect, [series.temporal_coherence, series.closure]),
            Some((Tile::new(rect, motion.into_planes()), counts)),
        )
    });
    let (mut motion, counts) = rest.fork(|(motion, counts)| (Some(motion), Some(counts)));
    let (connection, pairs) = counts.fork(|(connection, pairs)| {
        (Some((Model::CONNECTION, connection)), Some((Model::PAIRS_USED, pairs)))
    });
    if model.halo() != Shape::default() {
        let own = Arc::clone(model);
        motion = motion.exchange_halo(&sink.blocks, model.halo(), status).work(
            "Refine",
            status,
            move |partition| {
                let around = Motion::from_planes(partition.assemble().view().to_owned(), layout);
                let refined = own.refine(
                    simd,
                    around,
                    partition.core.relative_to(&partition.window),
                    &reference,
                );
                Ok(Tile::new(partition.core, refined.into_planes()))
            },
        );
    }
    let (motion, counts) = motion.fork(move |tile| {
        let (rect, (outcomes, used)) = (tile.rect(), Motion::counts(tile.view(), layout.dates));
        let derived = Motion::derived(tile.view(), layout);
        let layer = |plane| match plane {
            Motion::VELOCITY => Some(Model::VELOCITY),
            Motion::VELOCITY_STD => Some(Model::VELOCITY_STD),
            _ => plane.checked_sub(Motion::FIRST_DATE).map(|date| Model::FIRST_DATE + date),
        };
        let layers = (planes(0, tile).take(Motion::FIRST_DATE + layout.dates))
            .filter_map(move |(plane, tile)| Some((layer(plane)?, tile)))
            .chain(numbered(Model::FIRST_DATE + layout.dates, rect, derived));
        (layers, Some((Tile::from_plane(rect, outcomes), Tile::from_plane(rect, used))))
    });
    let (outcomes, used) = counts.fork(|(outcomes, used)| {
        (Some((Model::STATUS, outcomes)), Some((Model::DATES_USED, used)))
    });
    sink.encode(real.concat(kept).concat(motion), status)
        .concat(sink.encode(places, status))
        .concat(sink.encode(connection.concat(classes).concat(outcomes), status))
        .concat(sink.encode(pairs.concat(used), status))
}
