//! `report.html`, and its maps as PNG files.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use swathflow_insar::{Estimate, EstimateUnit, Outcome, TimeSeriesModel, layers};
use swathflow_kernels::series::{Coverage, Design};
use swathflow_raster::source::{Date, Geometry, LayerFiles};
use swathflow_report::{
    Band, Coordinates, Diagnostics, GeocodedLayers, MapFrame, Panel, Report, Scale, Section,
    display_unit,
};
use swathflow_tiles::GeoTransform;

use crate::geocode::{Geocoding, open_band};
use crate::prelude::*;
use crate::side_by_side::side_by_side;

const PAGE: &str = "report.html";
/// The place of `geo/` among the step's outputs.
pub const MAP: usize = 1;

fn stem(name: &str) -> String {
    Path::new(name).with_extension("").to_string_lossy().into_owned()
}

/// The plan of a report.
#[derive(Clone)]
pub struct Page {
    dates: Vec<Date>,
    panels: Vec<Panel>,
}

/// All that a run has found, for its report.
pub struct Results<'a> {
    pub model: &'a TimeSeriesModel,
    pub coverage: &'a Coverage,
    pub findings: &'a [String],
    pub reference: Option<(usize, usize)>,
    /// The residuals of the pairs, if any were inverted.
    pub diagnostics: Option<&'a Diagnostics>,
    /// Other files by their names, for the layers that the run did not write.
    pub more: &'a [(&'a str, PathBuf)],
    pub geometry: &'a Geometry,
    pub geocoding: Option<&'a Geocoding>,
}

impl Page {
    /// Chooses the maps for a result of `model` on `dates` that has `layers`.
    pub fn new<'a>(
        model: &TimeSeriesModel,
        dates: &[Date],
        layers: impl Iterator<Item = &'a Layer>,
    ) -> Self {
        let (is_in_metres, stems) =
            (model.stack.wavelength.is_some(), Vec::from_iter(layers.map(|it| stem(&it.name))));
        let (factor, motion) = display_unit(is_in_metres);
        let of_term = |Estimate { name, description, unit }: &Estimate| {
            let (scale, factor, unit) = match *unit {
                EstimateUnit::Motion(0) => (Scale::Motion, factor, motion.to_owned()),
                EstimateUnit::Motion(power) => {
                    let power = ['²', '³', '⁴', '⁵', '⁶'][usize::from(power) - 2];
                    (Scale::Motion, factor, format!("{motion}/yr{power}"))
                }
                EstimateUnit::Amplitude => (Scale::ToPercentile(99), factor, motion.to_owned()),
                EstimateUnit::DayOf(days) => {
                    (Scale::DaysOf(days as f32), 1.0, "day of the year".to_owned())
                }
            };
            let title = description[..1].to_uppercase() + &description[1..];
            Panel { layer: name.clone(), title, section: Section::Terms, scale, factor, unit }
        };
        let mut panels = Panel::standard(&labels(dates), is_in_metres);
        panels.splice(1..1, model.terms.estimates.iter().map(of_term));
        panels.retain(|panel| stems.contains(&panel.layer));
        Self { dates: dates.to_vec(), panels }
    }

    /// Lists the names of its files.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.panels.iter().map(Panel::file).chain([PAGE.to_owned()])
    }

    /// Attaches the page and its maps, made from the sealed layers of `run`.
    pub fn attach(&self, run: &Run, results: Results) -> Result<()> {
        let Results {
            model,
            coverage,
            findings,
            reference,
            diagnostics,
            more,
            geometry,
            geocoding,
        } = results;
        let mut layers = self.bands(run, 0, |_| true)?;
        for (name, path) in more {
            if let Entry::Vacant(entry) = layers.entry(stem(name)) {
                entry.insert(open_band(path)?);
            }
        }
        let series = self.dates.iter().map(|date| layers[&format!("timeseries/{date}")].clone());
        let parameters = run.summary.parameters.iter().map(|(name, value)| {
            (format!("--{name}"), value.to_string().replace(['"', '[', ']'], ""))
        });
        let design = Design::new(&model.stack.years, &model.inversion.function, None);
        let report = Report {
            series: series.collect(),
            layers,
            frame: frame_of(geometry),
            panels: &self.panels,
            design: &design.expect("the model has checked its function"),
            findings,
            dates: labels(&self.dates),
            years: &model.stack.years,
            pairs: model.pairs(),
            diagnostics,
            baselines: model.stack.baselines.as_deref(),
            wavelength: model.stack.wavelength,
            reference,
            share_with_velocity: coverage.share(Outcome::Solved),
            share_with_full_series: coverage.share_with_full_series(),
            shares_without_velocity: coverage.reasons().collect(),
            min_temporal_coherence: model.least_coherence,
            command: &run.summary.command,
            parameters: parameters.collect(),
            warnings: &run.summary.warnings,
            geocoded: geocoding.map(|it| self.geocoded(run, it)).transpose()?,
        };
        let (scratch, name) = (run.stagings[0].scratch(), |number| format!("report-{number}"));
        let make = |number: usize, _: &_| {
            let (figure, file) = (report.figure(number)?, self.panels[number].file());
            std::fs::write(run.stagings[0].attach(&file)?, figure.png)
                .context(|| format!("cannot write {file}"))?;
            scratch.put(&name(number), figure.html.into_bytes())
        };
        side_by_side(run.cluster, self.panels.len(), make)?.into_iter().collect::<Result<()>>()?;
        run.attach(PAGE, |path| {
            let figure = |number| String::from_utf8(scratch.get(&name(number))?).context(|| PAGE);
            let figures = (0..self.panels.len()).map(figure).collect::<Result<Vec<_>>>()?;
            std::fs::write(path, report.html(&figures)?).context(|| format!("cannot write {PAGE}"))
        })
    }

    /// Opens the sealed layers of `output` whose names are `wanted`.
    fn bands(
        &self,
        run: &Run,
        output: usize,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<BTreeMap<String, Band>> {
        let mut bands = BTreeMap::new();
        for (at, layer) in run.outputs[output].rasters()[0].layers.iter().enumerate() {
            let name = stem(&layer.name);
            if wanted(&name) {
                let path = run.sealed(output, at)?;
                let band = open_band(&path)?;
                let source = if name == layers::STEP_DATE.name {
                    self.date_indices(path)
                } else {
                    band.source
                };
                bands.insert(name, Band { source, size: band.size });
            }
        }
        Ok(bands)
    }

    /// Reads a raster of dates as their indices. Single precision cannot hold YYYYMMDD.
    fn date_indices(&self, path: PathBuf) -> Source<swathflow_insar::ndarray::Array2<f32>> {
        let number =
            |date: &Date| Date { time: None, ..*date }.to_string().parse().unwrap_or_default();
        let (numbers, mut files) =
            (Vec::<u32>::from_iter(self.dates.iter().map(number)), LayerFiles::default());
        files.paths.insert(layers::STEP_DATE, path);
        let index = move |number| numbers.binary_search(&number).map_or(f32::NAN, |at| at as f32);
        files.plane::<u32>(layers::STEP_DATE).map(move |numbers| numbers.mapv(&index))
    }

    fn geocoded<'a>(&self, run: &Run, geocoding: &'a Geocoding) -> Result<GeocodedLayers<'a>> {
        let (map, ground) = (&geocoding.map, Geometry::of(&geocoding.map));
        let [down, across] = ground.spacing()?;
        let caption = format!(
            "{:.1} by {:.1} km around {:.3}, in {}. The layers are in geo/.",
            across * map.size.cols as f64 / 1000.0,
            down * map.size.rows as f64 / 1000.0,
            ground.bounds()?.centre(),
            map.georeferencing.crs_name.as_deref().unwrap_or("the map's coordinates"),
        );
        run.seal(MAP)?;
        Ok(GeocodedLayers {
            layers: self
                .bands(run, MAP, |name| self.panels.iter().any(|panel| panel.layer == name))?,
            frame: frame_of(&ground),
            caption,
            locate: Box::new(|pixel| geocoding.on_map(pixel)),
        })
    }
}

fn labels(dates: &[Date]) -> Vec<String> {
    dates.iter().map(|date| date.day.to_string()).collect()
}

fn frame_of(geometry: &Geometry) -> MapFrame {
    let georeferencing = &geometry.frame().georeferencing;
    let transform = georeferencing.transform.filter(|it| it.is_axis_aligned());
    let coordinates = match (transform, georeferencing.metres_per_unit()) {
        (Some(GeoTransform(own)), Some(metres)) => {
            Coordinates::Metres(GeoTransform(own.map(|it| it * metres)))
        }
        (Some(own), None) if georeferencing.ellipsoid().is_some() => Coordinates::Degrees(own),
        _ => Coordinates::Pixels,
    };
    let spacing = geometry.is_placed().then(|| geometry.spacing().ok()).flatten();
    MapFrame { coordinates, spacing }
}
