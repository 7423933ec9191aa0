//! `gnss`: compares a time series with GNSS stations, and ties it to them.

use std::collections::BTreeMap;

use swathflow_formats::gnss::{Comparison, TiedSeries, Verdict};
use swathflow_formats::lists::{Location, Station, read_stations, station_files};
use swathflow_formats::{Site, TimeSeries};
use swathflow_raster::output::{LayerPass, Manifest, resolved};
use swathflow_report::plots::{self, StationPlot};
use swathflow_tiles::text::metres;

use crate::geocode::styles;
use crate::prelude::*;
use crate::reading::{
    LookOptions, extent_of, memory_for, open_series, refuse_part, some_of, step_on_leader,
};

const STATIONS: &str = "stations.csv";
const SERIES: &str = "series.csv";
const PLOT: &str = "comparison.png";

/// Compare a time series with GNSS stations along the line of sight, and tie it to them
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct GnssJob {
    /// A folder with a time series, as `displacement` or `invert` writes
    #[arg(value_name = "RESULT")]
    #[serde(skip)]
    pub folder: PathBuf,
    /// .tenv3 files, tables of positions or velocities, or folders of those
    #[arg(value_name = "STATIONS", required = true)]
    #[serde(skip)]
    pub stations: Vec<PathBuf>,
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    #[serde(skip)]
    pub output: PathBuf,
    /// Also write the result, with the velocity added that refers it to the stations
    #[arg(long)]
    pub tie: bool,
    /// Take the mean of the pixels this near to each station
    #[arg(long, value_name = "METRES", value_parser = metres, default_value = "100")]
    pub radius: f64,
    /// The unit of length of tables whose header names none [default: m]
    #[arg(long, value_enum)]
    pub units: Option<LengthUnit>,
    /// The look angles.
    #[command(flatten)]
    #[serde(flatten)]
    pub look: LookOptions,
}

/// The unit of a table's positions, and per year of its velocities.
#[derive(Clone, Copy, Debug, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LengthUnit {
    /// Metres
    M,
    /// Centimetres
    Cm,
    /// Millimetres
    Mm,
}

impl LengthUnit {
    fn metres(self) -> f64 {
        match self {
            Self::M => 1.0,
            Self::Cm => 0.01,
            Self::Mm => 0.001,
        }
    }
}

impl GnssJob {
    /// Checks that `series` can be compared: it is in metres, placed, and has a line of sight.
    fn check(&self, series: &TimeSeries) -> Result<()> {
        if resolved(&self.folder) == resolved(&self.output) {
            bail!("{} holds the result itself; write to another folder", self.output.display());
        }
        series.wavelength_for("`gnss`").and(series.geometry.check_placed("`gnss`"))?;
        let known = [
            (series.viewing.has_incidence(), "--incidence"),
            (series.viewing.has_azimuth(), "--heading"),
        ];
        match Vec::from_iter(known.iter().filter(|it| !it.0).map(|it| it.1)).join(" and ") {
            lacking if lacking.is_empty() => Ok(()),
            lacking => bail!(
                "{} does not give its line of sight; give {lacking}, or --geometry DIR",
                self.folder.display()
            ),
        }
    }

    /// Reads `files`. Returns the stations that lie on `series` with their sites, and the number of the others.
    fn locate(
        &self,
        files: &[PathBuf],
        series: &TimeSeries,
    ) -> Result<(Vec<(Station, Site)>, usize)> {
        let (mut inside, mut outside, mut sources) = (Vec::new(), 0, BTreeMap::new());
        for file in files {
            let stations = read_stations(file, self.units.map(LengthUnit::metres))?;
            let places = Vec::from_iter(stations.iter().map(|it| Location::Degrees(it.place)));
            for (station, site) in stations.into_iter().zip(Site::find_all(
                &series.geometry,
                &places,
                Some(self.radius),
            )?) {
                let Some(site) = site else {
                    outside += 1;
                    continue;
                };
                if let Some(first) = sources.insert(station.name.clone(), file) {
                    let (first, name) = (first.display(), &station.name);
                    bail!(in file, "the station {name} is in {first} and again in {}; give each once", file.display());
                }
                inside.push((station, site));
            }
        }
        if inside.is_empty() {
            bail!("no station lies on {}", extent_of(series));
        }
        Ok((inside, outside))
    }
}

fn attachments() -> Vec<String> {
    [STATIONS, SERIES, PLOT].map(str::to_owned).into()
}

/// Writes the tables and the plot.
fn attach(run: &Run, comparison: &Comparison) -> Result<()> {
    run.attach_bytes(STATIONS, comparison.stations_table())?;
    run.attach_bytes(SERIES, comparison.series_table())?;
    run.attach(PLOT, |path| {
        let days = || comparison.dates.iter().map(|date| date.day_number() as f64);
        let stations = comparison.stations.iter().filter_map(|station| {
            Some(StationPlot {
                name: &station.name,
                velocities: station.velocities?,
                is_outlier: station.verdict == Verdict::Outlier,
                gnss: station.positions.clone(),
                insar: days().zip(station.tied.iter().copied()).collect(),
            })
        });
        let picture = plots::gnss(&Vec::from_iter(stations), &comparison.tie)?;
        std::fs::write(path, picture).context(|| format!("cannot write {PLOT}"))
    })
}

fn warnings(comparison: &Comparison) -> Vec<String> {
    let reasons = [
        (Verdict::NoData, "for want of a velocity within --radius"),
        (Verdict::TooFewDates, "as covering under half of the series' time"),
        (Verdict::Outlier, "as disagreeing with the other stations"),
    ];
    let warning = |(verdict, reason)| {
        let stations = comparison.stations.iter().filter(|station| station.verdict == verdict);
        some_of(stations.map(|it| &it.name[..])).map(|names| format!("left out, {reason}: {names}"))
    };
    reasons.into_iter().filter_map(warning).collect()
}

impl GnssJob {
    /// Plans the step that also writes the `tied` layers on the grid of `series`.
    fn plan_tie(
        &self,
        (series, tied): (&TimeSeries, TiedSeries),
        comparison: Comparison,
        manifest: Manifest,
        resources: &Resources,
    ) -> Result<Step> {
        let (size, georeferencing) = (series.grid().size, series.grid().georeferencing.clone());
        let block = Shape::square(256);
        let mut rasters =
            Rasters { size, block, georeferencing, tags: Vec::new(), layers: tied.layers() };
        let pass = LayerPass::plan(&mut rasters, 256 * block.area(), &resources.budget())?;
        let names = [attachments(), styles::names(&rasters)].concat();
        let output = Output::folder(&self.output, Contents::Annotated(rasters, names));
        Ok(Step::new(manifest, output, pass.memory, move |run| {
            let sink = run.sink(0)?;
            pass.run(run, "tying", tied.source(), sink)?;
            styles::attach(run, 0).and_then(|()| attach(run, &comparison))
        }))
    }
}

impl Job for GnssJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        refuse_part("gnss", options)?;
        let (result, mut series) = open_series(&self.folder, options)?;
        self.look.apply(&mut series.viewing).and_then(|()| self.check(&series))?;
        let files = station_files(&self.stations)?;
        let (stations, outside) = self.locate(&files, &series)?;
        let sites = Vec::from_iter(stations.iter().map(|(_, site)| site));
        let bytes = Site::bytes(&sites, series.dates.len()) + plots::BYTES;
        let memory = memory_for(&series, bytes, resources)?;
        let comparison = Comparison::of(&series, &stations)?;

        let (tie, warnings) = (comparison.tie.clone(), warnings(&comparison));
        let mut manifest = manifest("gnss", self, options, &[series.files(), files].concat());
        let step = if self.tie {
            manifest.dates = result.manifest.dates.clone();
            let tied = TiedSeries::open(&result, &series, &tie)?;
            self.plan_tie((&series, tied), comparison, manifest, resources)?
        } else {
            let output = Output::folder(&self.output, Contents::Attached(attachments()));
            step_on_leader(&series, manifest, vec![output], (bytes, resources), move |run| {
                attach(run, &comparison)
            })?
        };
        let agreement = serde_json::json!({
            "stations_used": tie.is_outlier.iter().filter(|it| !**it).count(),
            "stations_outside": outside,
            "offset": tie.rate.value,
            "offset_std": tie.rate.std,
            "rms": tie.rms,
        });
        let step = Step { warnings, memory: step.memory.max(memory), ..step };
        Ok(step.with_fact("stations", stations.len()).with_fact("gnss", agreement))
    }

    fn memory_remedy(&self) -> &'static str {
        "a smaller --radius"
    }
}
