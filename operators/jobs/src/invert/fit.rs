//! `fit`: another time function, or another reference, for a finished time series.

use std::ops::Not;

use swathflow_formats::layers::series_layers;
use swathflow_formats::tags::{REFERENCE_LONLAT, REFERENCE_PIXEL, parse_pixel};
use swathflow_formats::{FinishedResult, FinishedSeries, PairFacts};
use swathflow_insar::options::{SeriesOptions, TermOptions};
use swathflow_insar::passes::InversionPass;
use swathflow_insar::{Refit, SeriesTile, layers};
use swathflow_raster::output::resolved;
use swathflow_raster::source::{Date, LonLat};
use swathflow_report::Report;
use swathflow_tiles::text::{metres, positive, row_and_col};

use super::report::{Page, Results};
use super::{InvertOptions, SeriesPlan, coverage, findings};
use crate::geocode::styles;
use crate::prelude::*;

const REFERENCE_DATE: &str = "REFERENCE_DATE";

/// Fit a time function to a finished time series, or move its reference
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct FitJob {
    /// A folder that `displacement` or `invert` wrote
    #[arg(value_name = "RESULT")]
    #[serde(skip)]
    pub folder: PathBuf,
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    #[serde(skip)]
    pub output: PathBuf,
    /// Write the series too, as a new reference and --dem-error do
    #[arg(long)]
    #[serde(skip_serializing_if = "Not::not")]
    pub series: bool,
    /// Write report.html and its maps
    #[arg(long)]
    #[serde(skip_serializing_if = "Not::not")]
    pub report: bool,
    /// Make all motion relative to this pixel
    #[arg(long, value_name = "ROW,COL", value_parser = row_and_col, group = "reference")]
    pub reference_pixel: Option<(usize, usize)>,
    /// Make all motion relative to this place
    #[arg(long, value_name = "LON,LAT", group = "reference", allow_hyphen_values = true)]
    #[serde(serialize_with = "as_optional_text")]
    pub reference_lonlat: Option<LonLat>,
    /// Take the mean of the good pixels this near to the reference
    #[arg(long, value_name = "METRES", value_parser = metres, requires = "reference")]
    pub reference_radius: Option<f64>,
    /// Make the series relative to this one of their dates
    #[arg(long, value_name = "D")]
    #[serde(serialize_with = "as_optional_text")]
    pub reference_date: Option<Date>,
    /// Also give the vertical velocity, velocity_up, which takes all motion to be vertical
    #[arg(long)]
    #[serde(skip_serializing_if = "Not::not")]
    pub vertical: bool,
    /// Estimate and remove the error of the DEM that the series still hold
    #[arg(long)]
    #[serde(skip_serializing_if = "Not::not")]
    pub dem_error: bool,
    /// A list with a date and its perpendicular baseline in metres on each line [default: the result's]
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub baselines: Option<PathBuf>,
    /// For --dem-error, in the middle of the scene [default: the result's]
    #[arg(long, value_name = "METRES", value_parser = positive)]
    pub slant_range: Option<f64>,
    /// One incidence for all pixels [default: the result's]
    #[arg(long, value_name = "DEGREES", value_parser = positive)]
    pub incidence: Option<f64>,
    /// The function.
    #[command(flatten)]
    #[serde(flatten)]
    pub terms: TermOptions,
}

impl FitJob {
    /// Settles the model and the ground, as for an inversion of pairs of successive dates.
    fn series_plan(
        &self,
        result: &FinishedResult,
        input: &FinishedSeries,
        options: &Options,
    ) -> Result<SeriesPlan> {
        let Self {
            reference_pixel,
            reference_lonlat,
            reference_radius,
            vertical,
            dem_error,
            slant_range,
            incidence,
            ..
        } = *self;
        let series = SeriesOptions {
            reference_pixel,
            vertical,
            dem_error,
            terms: self.terms.clone(),
            ..Default::default()
        };
        let file = &input.velocity.file;
        let facts = PairFacts {
            dates: &input.dates,
            pairs: (1..input.dates.len()).map(|date| (date - 1, date)).collect(),
            files: Vec::new(),
            geometry: options.geometry_of_result(result, &input.velocity.frame)?,
            wavelength: file.wavelength.as_ref().map(|it| it.value),
            looks_left: file.looks_left,
            baselines: self.baselines.as_deref(),
            own_baselines: input.baselines(),
            tagged_in: &file.path,
        };
        let chosen = InvertOptions {
            reference_lonlat,
            reference_radius,
            series,
            slant_range,
            incidence,
            ..Default::default()
        };
        SeriesPlan::new(facts, &[], Default::default(), &chosen)
    }

    /// Describes the files to write. The series keep their own tags, but for those that all files have.
    fn layers(
        &self,
        plan: &SeriesPlan,
        input: &FinishedSeries,
        reference_date: Option<usize>,
    ) -> Vec<Layer> {
        let mut all = [series_layers(&plan.model), plan.ground.layers()].concat();
        all.retain(|layer| {
            !layers::OF_PAIRS.contains(&layer.id) && layer.id.name != layers::TIMESERIES.name
        });
        if self.series
            || self.dem_error
            || plan.model.reference.is_some()
            || reference_date.is_some()
        {
            let shared = input.tags();
            all.extend(input.layers.iter().cloned().map(|mut layer| {
                let is_replaced = |key: &str| key == REFERENCE_DATE && reference_date.is_some();
                layer
                    .tags
                    .retain(|(key, _)| !is_replaced(key) && shared.iter().all(|tag| tag.0 != *key));
                reference_date
                    .iter()
                    .fold(layer, |layer, &date| layer.tag(REFERENCE_DATE, input.dates[date]))
            }));
        }
        all
    }

    fn reference_date(&self, dates: &[Date]) -> Result<Option<usize>> {
        let Some(given) = self.reference_date else { return Ok(None) };
        let nearest = (0..dates.len()).min_by_key(|&at| {
            (!dates[at].matches(&given), dates[at].day_number().abs_diff(given.day_number()))
        });
        match nearest {
            Some(at) if !dates[at].matches(&given) => {
                bail!(
                    "--reference-date {given} is not a date of {}; the nearest is {}",
                    self.folder.display(),
                    dates[at]
                )
            }
            found => Ok(found),
        }
    }
}

impl Job for FitJob {
    fn memory_remedy(&self) -> &'static str {
        "a result of fewer dates"
    }

    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        if options.crop.is_some() || options.bbox.is_some() {
            return Err(Error::usage("`fit` takes a whole result, and no --crop or --bbox"));
        }
        if resolved(&self.folder) == resolved(&self.output) {
            bail!(
                "{} holds the series themselves; write the fit to another folder",
                self.output.display()
            );
        }
        let result = FinishedResult::open_time_series(&self.folder)?;
        let input = FinishedSeries::open(&result)?;
        let mut plan = self.series_plan(&result, &input, options)?;
        if !self.report {
            plan.model = plan.model.without_unasked_events();
        }
        let (model, geometry) = (Arc::new(plan.model.clone()), plan.ground.geometry.clone());
        let (mut refit, mut tags, mut warnings) =
            (Refit::new(Arc::clone(&model))?, input.tags(), Vec::new());
        refit.reference_date = self.reference_date(&input.dates)?;
        if let Some(given) = &model.reference {
            let (pixel @ (row, col), lost) = refit.refer_to(given, &input.source(0))?;
            warnings.extend(refit.check_lost(given, &lost)?);
            tags.retain(|(key, _)| ![REFERENCE_PIXEL, REFERENCE_LONLAT].contains(&key.as_str()));
            tags.push((REFERENCE_PIXEL.to_owned(), format!("{row},{col}")));
            tags.extend(
                geometry
                    .place_of(pixel)?
                    .map(|place| (REFERENCE_LONLAT.to_owned(), place.to_string())),
            );
        }
        warnings.extend(model.terms.warning(&model.stack));
        let tagged = |name: &str| tags.iter().find(|tag| tag.0 == name).map(|tag| tag.1.clone());
        let (reference, place) =
            (tagged(REFERENCE_PIXEL).and_then(|text| parse_pixel(&text)), tagged(REFERENCE_LONLAT));

        let layers = self.layers(&plan, &input, refit.reference_date);
        let page = self.report.then(|| Page::new(&model, &input.dates, layers.iter()));
        let (size, georeferencing) = (model.stack.size, geometry.frame().georeferencing.clone());
        let rasters = Rasters { size, block: InversionPass::BLOCK, georeferencing, tags, layers };
        let (budget, dates) = (resources.budget(), input.dates.len());
        let series_bytes = rasters.block.within(size).area() * size_of::<f32>() * dates;
        let working =
            2 * series_bytes + model.inversion.workspace_bytes() + plan.ground.bytes(dates).1;
        let block_bytes = series_bytes + rasters.block.area() * rasters.bytes_per_pixel();
        let beside = Budget { reserved: budget.reserved + Report::BYTES, ..budget };
        let pass =
            Blockwise::plan(block_bytes, working, &beside, &format!("blocks of {dates} dates"))?;

        // Half of what the plan leaves of the budget keeps files open, which saves time.
        let (series, sight) =
            (input.source(beside.left_by(&pass.footprint) / 2), plan.ground.line_of_sight_source());
        let (coherence, simd) = (input.temporal_coherence.clone().into_real()?, resources.simd);
        let fitted = Source::new(move || {
            let (mut series, mut sight, coherence) =
                (series.reader(), sight.reader(), coherence.reader()?);
            let refit = refit.clone();
            Ok(move |rect| {
                let (line_of_sight, geometry) = sight(rect)?;
                let motion = refit.fit(SeriesTile { line_of_sight, ..series(rect)? }, simd)?;
                let coherence = Tile::from_plane(rect, coherence.read(rect)?);
                Ok(Layers::from(motion)
                    .with(layers::TEMPORAL_COHERENCE, coherence)
                    .with_all(geometry))
            })
        });
        let files =
            [input.inputs.clone(), plan.ground.files(), Vec::from_iter(self.baselines.clone())]
                .concat();
        let mut manifest = manifest("fit", self, options, &files);
        manifest.dates = model.stack.names.clone();
        let names = page.iter().flat_map(Page::names).chain(styles::names(&rasters)).collect();
        let output = Output::folder(&self.output, Contents::Annotated(rasters, names));
        let of_input = Vec::from_iter(
            input.layers.iter().map(|it| (it.name.clone(), result.path_of(&it.name))),
        );
        let reference_date = self.reference_date;
        let step = Step::new(manifest, output, beside.needed(&pass.footprint), move |run| {
            let sink = run.sink(0)?;
            pass.run(run, "fitting", fitted, sink)?;
            run.seal(0)?;
            let (model, geometry) = (&*model, &geometry);
            let (coverage, findings) =
                (&coverage::count(run, model)?, &findings::summarise(run, model, geometry)?);
            let lost = 100.0 * coverage.share_without_series();
            if let Some(date) = reference_date.filter(|_| lost > 0.0) {
                let share = if lost < 0.1 { "under 0.1".to_owned() } else { format!("{lost:.1}") };
                run.warn(format!("{share}% of the ground lacks --reference-date {date}, so it has its terms and no series"));
            }
            styles::attach(run, 0)?;
            let Some(page) = page else { return Ok(()) };
            let more =
                &Vec::from_iter(of_input.iter().map(|(name, path)| (&name[..], path.clone())));
            page.attach(
                run,
                Results {
                    model,
                    coverage,
                    findings,
                    reference,
                    diagnostics: None,
                    more,
                    geometry,
                    geocoding: None,
                },
            )
        });
        let mut step = Step { warnings, ..step }.with_fact("dates", dates);
        step.facts.extend(
            reference.map(|(row, col)| ("reference_pixel".to_owned(), vec![row, col].into())),
        );
        Ok(step.with_fact("reference_lonlat", place))
    }
}
