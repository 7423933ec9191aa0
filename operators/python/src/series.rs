//! `invert`, `fit` and `displacement`, which give time series.

use std::collections::BTreeMap;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use swathflow_insar::options::{Day, TermOptions, UnwrapMethod};
use swathflow_insar::passes::InversionPass;
use swathflow_insar::prelude::*;
use swathflow_insar::{
    Holds, InversionInput, PairWindows, Refit, SeriesLayer, SeriesTile, UnwrappedPair,
};
use swathflow_kernels::fills::Content;
use swathflow_kernels::series::Orbit;
use swathflow_tiles::text::{number, odd_window, row_and_col, wavelength};

use crate::dates::{Dates, PairOptions};
use crate::input::Input;
use crate::keywords::parse;
use crate::output::{Arrays, Outputs};
use crate::session::{Call, raise};
use crate::stacks::LinkingOptions;

#[derive(clap::Args)]
struct RadarOptions {
    /// The radar's wavelength. Without one, results are in radians, positive away from the sensor
    #[arg(long, value_name = "METRES", value_parser = wavelength)]
    wavelength: Option<f64>,
    /// For --dem-error, in the middle of the scene
    #[arg(long, value_name = "METRES")]
    #[arg(value_parser = |text: &str| number(text, |it: &f64| (2e3..1e9).contains(it), "expected metres, from 2000"))]
    slant_range: Option<f64>,
    /// For --dem-error, in the middle of the scene
    #[arg(long, value_name = "DEGREES")]
    #[arg(value_parser = |text: &str| number(text, |it: &f64| (2.0..90.0).contains(it), "expected degrees, from 2 to 90"))]
    incidence: Option<f64>,
}

impl RadarOptions {
    fn metadata(&self, size: Shape, dates: &Dates) -> StackMetadata {
        let name = |&day: &i64| Day::after_epoch(day).map(|it| it.to_string()).unwrap_or_default();
        let orbit = |(range, degrees): (f64, f64)| Orbit::new(range, degrees.to_radians().cos());
        StackMetadata {
            names: dates.days.iter().map(name).collect(),
            wavelength: self.wavelength,
            baselines: dates.baselines.clone(),
            range_times_sine: self
                .slant_range
                .zip(self.incidence)
                .map(|it| orbit(it).range_times_sine),
            ..StackMetadata::new(size, dates.days.iter().copied(), 0.0)
        }
    }
}

/// A time series, as the package takes it.
#[derive(IntoPyObject)]
pub struct Series {
    arrays: Arrays,
    /// The description and the tags of each array.
    tags: BTreeMap<String, BTreeMap<&'static str, String>>,
    reference_pixel: Option<(usize, usize)>,
    warnings: Vec<String>,
}

impl Series {
    /// Begins the arrays of those layers of `model` that `are_made`, and returns their sink too.
    fn new(
        py: Python,
        model: &TimeSeriesModel,
        are_made: fn(LayerId) -> bool,
    ) -> PyResult<(Self, Arc<dyn Sink>)> {
        let (mut outputs, mut all_tags) =
            (Outputs::new(py, model.stack.size, InversionPass::BLOCK), BTreeMap::new());
        for SeriesLayer { id, mut name, holds, description, mut tags } in model.layers() {
            let is_date = id.name == layers::TIMESERIES.name;
            if !are_made(id) || is_date && id.index > 0 {
                continue;
            }
            if is_date {
                name = id.name.to_owned();
                tags.retain(|(key, _)| ["UNITS", "SIGN"].contains(key));
            }
            let add = match holds {
                Holds::Measure => Outputs::add::<f32>,
                Holds::Class => Outputs::add::<u8>,
                Holds::Count => Outputs::add::<u16>,
                Holds::Date => Outputs::add::<u32>,
            };
            add(&mut outputs, &name, id, if is_date { model.stack.days.len() } else { 1 })?;
            all_tags.insert(name, tags.into_iter().chain([("DESCRIPTION", description)]).collect());
        }
        let ((arrays, sink), warnings) =
            (outputs.finish(), Vec::from_iter(model.terms.warning(&model.stack)));
        Ok((Self { arrays, tags: all_tags, reference_pixel: None, warnings }, sink))
    }
}

#[derive(clap::Args)]
pub struct InvertOptions {
    /// The solver
    #[arg(long, value_enum, default_value_t)]
    method: InvertMethod,
    /// The window that link or filter averaged over, for velocity_std to allow for what it blurs
    #[arg(long, value_name = "ROWSxCOLS", value_parser = odd_window)]
    averaged_over: Option<Shape>,
    #[command(flatten)]
    radar: RadarOptions,
    #[command(flatten)]
    series: SeriesOptions,
}

/// The package's `Network`: unwrapped pairs, in the caller's order.
#[derive(Clone, FromPyObject)]
pub struct PairArrays {
    unwrapped: Input,
    coherence: Option<Input>,
    components: Option<Input>,
    temporal_coherence: Option<Input>,
    /// For each of the sorted pairs: its plane, and whether that has the later date first.
    planes: Vec<(usize, bool)>,
}

impl PairArrays {
    fn read(&self, (plane, is_reversed): (usize, bool), rect: Rect) -> Result<UnwrappedPair> {
        let range = [-UnwrappedPair::MOST_RADIANS, UnwrappedPair::MOST_RADIANS];
        let phase =
            self.unwrapped.plane_within(plane, rect, range, "no unwrapped phase is so large")?;
        Ok(UnwrappedPair {
            phase: if is_reversed { -phase } else { phase },
            coherence: self.coherence.as_ref().map(|it| it.coherence(plane, rect)).transpose()?,
            components: self.components.as_ref().map(|it| it.plane(plane, rect, 0)),
        })
    }

    fn into_input(self) -> InversionInput {
        let linked = self.temporal_coherence.clone();
        let arrays =
            Arc::new(Self { unwrapped: self.unwrapped.with_fills(Content::Phase), ..self });
        let pairs = Source::from_fn(move |rect| {
            let arrays = Arc::clone(&arrays);
            Ok(Box::new(
                (0..arrays.planes.len()).map(move |at| arrays.read(arrays.planes[at], rect)),
            ) as PairWindows)
        });
        let temporal_coherence =
            linked.map(|it| Source::from_fn(move |rect| it.coherence(0, rect)));
        InversionInput { temporal_coherence, ..InversionInput::new(pairs) }
    }
}

#[pyfunction]
pub fn invert(py: Python, network: PairArrays, dates: Dates, call: Call) -> PyResult<Series> {
    let InvertOptions { method, averaged_over, radar, series } = parse(&call.options)?;
    let (extent, pairs) = (network.unwrapped.extent(), dates.pairs.clone().unwrap_or_default());
    let mut model =
        TimeSeriesModel::new(radar.metadata(extent.size(), &dates), pairs, method, &series)
            .map_err(raise)?;
    if network.temporal_coherence.is_some() {
        model = model.with_linked_coherence();
    }
    if let Some(window) = averaged_over {
        model = model.averaged_over(window.halo());
    }
    let ((mut result, sink), budget) =
        (Series::new(py, &model, |_| true)?, call.budget(extent.size().area()));
    let (input, model) = (network.into_input(), Arc::new(model));
    let reference = call.run(py, budget, |session| {
        let (costs, simd) = Default::default();
        let pass = InversionPass::plan(Arc::clone(&model), extent, costs, simd, &budget)?;
        let referencing = pass.find_referencing(session, &input)?;
        pass.run(session, &input, &referencing, sink).map(|_| referencing.point)
    })?;
    result.warnings.extend(model.left_out_warning(&reference));
    Ok(Series { reference_pixel: Some(reference.pixel), ..result })
}

#[derive(clap::Args)]
pub struct FitOptions {
    /// Make all motion relative to this pixel
    #[arg(long, value_name = "ROW,COL", value_parser = row_and_col)]
    reference_pixel: Option<(usize, usize)>,
    /// Make the series relative to this one of their dates
    #[arg(long, value_name = "D")]
    reference_date: Option<Day>,
    /// Estimate and remove the error of the DEM that the series still hold, which must be in metres
    #[arg(long)]
    dem_error: bool,
    #[command(flatten)]
    radar: RadarOptions,
    #[command(flatten)]
    terms: TermOptions,
}

#[pyfunction]
pub fn fit(
    py: Python,
    timeseries: Input,
    outcomes: Option<Input>,
    dates: Dates,
    call: Call,
) -> PyResult<Series> {
    let FitOptions { reference_pixel, reference_date, dem_error, radar, terms } =
        parse(&call.options)?;
    let options = SeriesOptions { reference_pixel, dem_error, terms, ..SeriesOptions::default() };
    let (stack, count) = (radar.metadata(timeseries.size(), &dates), dates.days.len());
    let pairs = (1..count).map(|date| (date - 1, date)).collect();
    let model = TimeSeriesModel::new(stack, pairs, InvertMethod::default(), &options);
    let model = Arc::new(model.map_err(raise)?.without_unasked_events());
    let mut refit = Refit::new(Arc::clone(&model)).map_err(raise)?;
    if let Some(day) = reference_date {
        let unknown =
            |_| PyValueError::new_err(format!("`reference_date` {day} is not among the dates"));
        refit.reference_date = Some(dates.days.binary_search(&day.since_epoch()).map_err(unknown)?);
    }
    let are_made = |id| id != layers::TEMPORAL_COHERENCE && !layers::OF_PAIRS.contains(&id);
    let ((mut result, sink), budget) =
        (Series::new(py, &model, are_made)?, call.budget(timeseries.size().area()));
    let series = Source::from_fn(move |rect| {
        let outcomes = outcomes.as_ref().map(|it| it.plane(0, rect, 0));
        let series = timeseries.read_filled(0..count, rect, f32::NAN);
        Ok(SeriesTile { rect, series, outcomes, line_of_sight: Default::default() })
    });
    if let Some(given) = &model.reference {
        let (pixel, lost) = refit.refer_to(given, &series).map_err(raise)?;
        result.reference_pixel = Some(pixel);
        result.warnings.extend(refit.check_lost(given, &lost).map_err(raise)?);
    }
    let fitted =
        Source::from_fn(move |rect| Ok(refit.fit(series.read(rect)?, Default::default())?.into()));
    let pass = Blockwise { spare: 2 * budget.workers, ..Blockwise::default() };
    call.run(py, budget, |session| pass.run(session, "fitting", fitted, sink))?;
    Ok(result)
}

#[derive(clap::Args)]
pub struct DisplacementOptions {
    #[command(flatten)]
    link: LinkingOptions,
    /// The unwrapping
    #[arg(long, value_enum, default_value_t)]
    unwrap_method: UnwrapMethod,
    /// The solver of each pixel's pairs
    #[arg(long, value_enum, default_value_t)]
    invert_method: InvertMethod,
    #[command(flatten)]
    network: PairOptions,
    #[command(flatten)]
    radar: RadarOptions,
    #[command(flatten)]
    series: SeriesOptions,
}

#[pyfunction]
pub fn displacement(py: Python, slcs: Input, dates: Dates, call: Call) -> PyResult<Series> {
    let DisplacementOptions { link, unwrap_method, invert_method, network, radar, series } =
        parse(&call.options)?;
    let (LinkingOptions { shp, linking }, table) = (link, network.table(&dates)?);
    let pairs = (!network.is_default(&dates)).then(|| table.pairs().to_vec());
    let chain = Displacement { shp, linking, pairs, unwrap_method, invert_method, series };
    let (stack, budget) = (radar.metadata(slcs.size(), &dates), call.budget(slcs.size().area()));
    let (result, sink) = Series::new(py, &chain.model(&stack).map_err(raise)?, |_| true)?;
    let reference =
        call.run(py, budget, |session| chain.run(session, &stack, slcs.slcs(), sink))?;
    Ok(Series { reference_pixel: Some(reference.pixel), ..result })
}
