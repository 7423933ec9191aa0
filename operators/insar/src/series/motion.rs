//! The finished results of a time series, and their layers.

use ndarray::{Array2, Array3, Axis, s};
use serde::{Deserialize, Serialize};
use swathflow_kernels::InstructionSet;
use swathflow_kernels::series::LosGeometry;
use swathflow_kernels::series::refitting::count_dates;
use swathflow_tiles::prelude::*;

use super::NamedTerms;
use crate::layers;

/// One tile of a finished time series. It is in metres and years, positive toward the sensor, with NaN for no data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MotionTile {
    /// The displacement since the first date, with a plane for each date.
    pub timeseries: Tile<f32>,
    /// The line-of-sight velocity.
    pub velocity: Tile<f32>,
    /// The standard error of the velocity.
    pub velocity_std: Tile<f32>,
    /// Each of the other [estimates](NamedTerms::estimates), and its standard error.
    pub estimates: Vec<[Tile<f32>; 2]>,
    /// The error of the DEM and its standard error, if it was estimated.
    pub dem_error: Option<[Tile<f32>; 2]>,
    /// The vertical velocity, if it was asked for.
    pub velocity_up: Option<Tile<f32>>,
    /// The [`Outcome`](crate::Outcome), which says why a pixel has no velocity.
    pub outcomes: Tile<u8>,
    /// The number of dates in the series.
    pub dates_used: Tile<u16>,
    /// All that the time function leaves out, unless there are too few dates to tell.
    pub events: Option<EventsTile>,
}

/// One tile of [`Events`](swathflow_kernels::series::Events).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EventsTile {
    /// The [`MissingTerm`](crate::MissingTerm).
    pub missing_term: Tile<u8>,
    /// The first date after the step as the number YYYYMMDD, or 0 without a step.
    pub step_date: Tile<u32>,
    /// The size of the step, and its standard error.
    pub step_size: [Tile<f32>; 2],
    /// The amount by which the newest dates have left the model of the others, or 0.
    pub departure: Tile<f32>,
}

impl MotionTile {
    /// Finishes the tile of `timeseries`. `fitted` has the planes of a fit of `terms`, and of any DEM error.
    pub(super) fn new(
        terms: &NamedTerms,
        timeseries: Tile<f32>,
        mut fitted: Array3<f32>,
        (outcomes, sight): (Array2<u8>, LosGeometry),
        simd: InstructionSet,
    ) -> Self {
        let (rect, width) = (timeseries.rect(), terms.function.width());
        terms.function.to_amplitudes(fitted.view_mut());
        sight.scale_heights(fitted.slice_mut(s![2 * width.., .., ..]));
        let velocity_up = sight.vertical(fitted.index_axis(Axis(0), 0));
        let fitted = Tile::new(rect, fitted);
        let with_std = |at: usize| [2 * at, 2 * at + 1].map(|plane| fitted.plane(plane));
        let events = terms.detector.as_ref().map(|detector| {
            let found = detector.detect(simd, timeseries.view());
            let dates = found
                .step_date
                .mapv(|date| if date > 0 { terms.dates[usize::from(date)] } else { 0 });
            EventsTile {
                missing_term: Tile::from_plane(rect, found.missing_term),
                step_date: Tile::from_plane(rect, dates),
                step_size: [found.step_size, found.step_std].map(|it| Tile::from_plane(rect, it)),
                departure: Tile::from_plane(rect, found.departure),
            }
        });
        Self {
            velocity: fitted.plane(0),
            velocity_std: fitted.plane(1),
            estimates: (1..width).map(with_std).collect(),
            dem_error: (fitted.planes() > 2 * width).then(|| with_std(width)),
            velocity_up: velocity_up.map(|it| Tile::from_plane(rect, it)),
            outcomes: Tile::from_plane(rect, outcomes),
            dates_used: Tile::from_plane(rect, count_dates(simd, timeseries.view())),
            events,
            timeseries,
        }
    }
}

impl From<MotionTile> for Layers {
    fn from(tile: MotionTile) -> Self {
        let mut all = Self::of(layers::VELOCITY, tile.velocity)
            .with(layers::VELOCITY_STD, tile.velocity_std)
            .with_planes(layers::TIMESERIES, tile.timeseries)
            .with_any(layers::VELOCITY_UP, tile.velocity_up)
            .with(layers::VELOCITY_STATUS, tile.outcomes)
            .with(layers::DATES_USED, tile.dates_used);
        for (at, [value, std]) in tile.estimates.into_iter().enumerate() {
            all = all.with(layers::TERM.at(at), value).with(layers::TERM_STD.at(at), std);
        }
        if let Some([value, std]) = tile.dem_error {
            all = all.with(layers::DEM_ERROR, value).with(layers::DEM_ERROR_STD, std);
        }
        let Some(EventsTile { missing_term, step_date, step_size: [size, std], departure }) =
            tile.events
        else {
            return all;
        };
        all.with(layers::MISSING_TERM, missing_term)
            .with(layers::STEP_DATE, step_date)
            .with(layers::STEP_SIZE, size)
            .with(layers::STEP_SIZE_STD, std)
            .with(layers::DEPARTURE, departure)
    }
}
