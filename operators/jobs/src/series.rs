//! `series`: the time series at places, as a table and a plot.

use swathflow_formats::lists::{Location, read_points};
use swathflow_formats::tables::{Field, to_csv};
use swathflow_formats::{Site, TimeSeries};
use swathflow_raster::source::LonLat;
use swathflow_report::plots::{self, Curve};
use swathflow_tiles::text::{metres, row_and_col};

use crate::prelude::*;
use crate::reading::{
    extent_of, open_series, refuse_creation_options, refuse_part, some_of, step_on_leader,
};

/// Write the time series at some places as a table, and plot it
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(group = clap::ArgGroup::new("places").required(true).args(["at", "pixel", "points"]))]
pub struct SeriesJob {
    /// A folder with a time series, as `displacement` or `invert` writes
    #[arg(value_name = "DIR")]
    #[serde(skip)]
    pub folder: PathBuf,
    /// The .csv file to write, with the columns point, date and displacement
    #[arg(short, long, value_name = "FILE")]
    #[serde(skip)]
    pub output: PathBuf,
    /// One or more places in degrees. They are numbered from 1
    #[arg(long, value_name = "LON,LAT", allow_hyphen_values = true)]
    #[serde(skip)]
    pub at: Vec<LonLat>,
    /// One or more pixels, counted from 0. They are numbered from 1
    #[arg(long, value_name = "ROW,COL", value_parser = row_and_col)]
    #[serde(skip)]
    pub pixel: Vec<(usize, usize)>,
    /// A table with the columns lon and lat, or row and col, and any name
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub points: Option<PathBuf>,
    /// Take the mean of the pixels this near to each place [default: only the pixel there]
    #[arg(long, value_name = "METRES", value_parser = metres)]
    pub radius: Option<f64>,
    /// Also plot the series, as a .png file
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub plot: Option<PathBuf>,
}

/// A place that lies on the result.
struct Point {
    name: String,
    /// The entry in the plot's legend.
    label: String,
    site: Site,
}

impl SeriesJob {
    /// Finds the places on `series`. A place that is typed must lie on it, and those of a file get a warning.
    fn locate(&self, series: &TimeSeries) -> Result<(Vec<Point>, Option<String>)> {
        let pixels = self.pixel.iter().map(|&(row, col)| Location::Pixel(row, col));
        let typed = self.at.iter().copied().map(Location::Degrees).chain(pixels);
        let mut places = Vec::from_iter((1..).map(|it: usize| it.to_string()).zip(typed));
        places.extend(self.points.as_deref().map(read_points).transpose()?.into_iter().flatten());
        let locations = Vec::from_iter(places.iter().map(|place| place.1));
        let (mut points, mut outside) = (Vec::new(), Vec::new());
        for ((name, location), site) in
            places.into_iter().zip(Site::find_all(&series.geometry, &locations, self.radius)?)
        {
            let label =
                if self.points.is_some() { name.clone() } else { format!("{name}: {location:.5}") };
            match site {
                Some(site) => points.push(Point { name, label, site }),
                None if self.points.is_some() => outside.push(name),
                None => bail!("{location} lies outside {}", extent_of(series)),
            }
        }
        if points.is_empty() {
            bail!("no point lies on {}", extent_of(series));
        }
        let outside = some_of(outside.iter().map(String::as_str));
        Ok((
            points,
            outside
                .map(|names| format!("left out, as outside {}: {names}", series.folder.display())),
        ))
    }
}

/// Writes the table and any plot, and returns the warnings.
fn write(run: &Run, series: &TimeSeries, points: &[Point]) -> Result<Vec<String>> {
    let sites = Vec::from_iter(points.iter().map(|point| &point.site));
    let means = series.at_sites(&sites, || run.cluster.status().check())?;
    let save = |output: usize, bytes: Vec<u8>| {
        let shown = run.outputs[output].destination.path().display();
        std::fs::write(run.stagings[output].other_file()?, bytes)
            .context(|| format!("cannot write {shown}"))
    };
    let dates = || series.dates.iter().map(|date| date.0);
    let rows = points.iter().zip(&means).flat_map(|(point, own)| {
        dates().zip(own).map(|(date, &value)| {
            [Field::Text(&point.name), Field::Date(date), Field::Value(value)]
        })
    });
    save(0, to_csv(["point", "date", "displacement"], rows))?;

    let (empty, known): (Vec<_>, Vec<_>) =
        points.iter().zip(&means).partition(|(_, own)| own.iter().all(|it| it.is_nan()));
    let empty = some_of(empty.iter().map(|(point, _)| &point.label[..]));
    let mut warnings = Vec::from_iter(empty.map(|names| {
        format!("there is no series at {names}; a larger --radius may find one nearby")
    }));
    if run.outputs.len() > 1 {
        let curves = known.iter().take(plots::MOST_CURVES).map(|(point, own)| Curve {
            name: &point.label,
            samples: dates()
                .map(|date| date.day_number() as f64)
                .zip(own.iter().copied())
                .collect(),
        });
        let is_in_metres = series.velocity().raster.file().metres().is_some();
        save(1, plots::series(&Vec::from_iter(curves), is_in_metres)?)?;
        warnings.extend(
            (known.len() > plots::MOST_CURVES)
                .then(|| format!("the plot has only the first {} points", plots::MOST_CURVES)),
        );
    }
    Ok(warnings)
}

impl Job for SeriesJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        refuse_part("series", options).and(refuse_creation_options("series", options))?;
        let files =
            [(&self.output, "csv")].into_iter().chain(self.plot.iter().map(|it| (it, "png")));
        let output = |(path, extension): (&PathBuf, _)| {
            file_name(path, extension).map(|_| Output::file(path, Contents::Other))
        };
        let outputs = files.map(output).collect::<Result<_>>()?;
        let (_, series) = open_series(&self.folder, options)?;
        let (points, warning) = self.locate(&series)?;
        let sites = Vec::from_iter(points.iter().map(|point| &point.site));
        let bytes = Site::bytes(&sites, series.dates.len()) + plots::BYTES;
        let inputs = [series.files(), Vec::from_iter(self.points.clone())].concat();
        let (manifest, count, read) =
            (manifest("series", self, options, &inputs), points.len(), series.clone());
        let step = step_on_leader(&series, manifest, outputs, (bytes, resources), move |run| {
            let warnings = run.cluster.share(|| write(run, &read, &points))?;
            warnings.into_iter().for_each(|warning| run.warn(warning));
            Ok(())
        })?;
        let step = Step { warnings: Vec::from_iter(warning), ..step }.with_fact("points", count);
        Ok(step.with_fact("units", series.dates[0].1.tag("UNITS")))
    }

    fn memory_remedy(&self) -> &'static str {
        "a smaller --radius, fewer points"
    }
}
