//! The time series that lie beside a raster, with the function that was fitted to them.

use swathflow_formats::tables::{Field, to_csv};
use swathflow_insar::options::TermOptions;
use swathflow_raster::source::{Date, Preview};

use crate::prelude::*;
use crate::shown::{Pixel, Shown};
use crate::state::Reply;

/// Lists the dates of the `timeseries` folder that lies beside `raster` or holds it, if they are on its grid.
pub(super) fn dates_beside(raster: &Preview) -> Vec<(Date, PathBuf)> {
    let dated = |path: PathBuf| {
        let name = path.file_name()?.to_str()?;
        Some((name.strip_suffix(".tif").or(name.strip_suffix(".img"))?.parse().ok()?, path))
    };
    let files = vsi::list(&result_folder(raster).join("timeseries")).unwrap_or_default();
    let dates = Vec::from_iter(files.into_iter().filter_map(dated));
    let suits = |(_, path): &(Date, PathBuf)| {
        Preview::open(path.into()).is_ok_and(|it| it.file.size == raster.file.size)
    };
    if dates.first().is_some_and(suits) { dates } else { Vec::new() }
}

/// Returns the folder of the result that `raster` is a layer or a date of.
pub(super) fn result_folder(raster: &Preview) -> PathBuf {
    let own = raster.file.path.with_file_name("");
    if own.ends_with("timeseries") { own.with_file_name("") } else { own }
}

fn velocity_beside(raster: &Preview) -> Option<Preview> {
    let paths = ["velocity.tif", "velocity.img"].map(|name| result_folder(raster).join(name));
    paths.iter().find_map(|path| Preview::open(path.into()).ok())
}

/// Reads the function behind a `velocity`. Other commands pass that on, and tag it with their own parameters.
fn terms_of(velocity: &Preview) -> Option<TermOptions> {
    velocity
        .tag("SWATHFLOW_COMMAND")
        .filter(|it| ["displacement", "invert", "fit"].contains(&it.as_str()))?;
    serde_json::from_str(&velocity.tag("SWATHFLOW_PARAMETERS")?).ok()
}

pub(super) fn time_of(Date { day, time }: Date) -> String {
    format!("{}Z", day.to_datetime(time.unwrap_or_default()))
}

/// The series of some pixels.
#[derive(Default)]
pub(super) struct Series {
    pub dates: Vec<Date>,
    pub units: Option<String>,
    /// The function that the result was fitted with, if that is known.
    terms: Option<TermOptions>,
    /// Each pixel with its displacement and its fitted function on each date. No data is NaN.
    pub curves: Vec<(Pixel, Vec<f32>, Vec<f32>)>,
}

impl Series {
    /// Reads the series of `pixels`, relative to any new reference.
    pub fn read(shown: Shown, pixels: &[Pixel]) -> Reply<Self> {
        let curves = pixels.iter().map(|&pixel| (pixel, Vec::new(), Vec::new())).collect();
        let mut series = Self { curves, ..Self::default() };
        for (date, path) in dates_beside(shown.raster) {
            shown.check_awaited()?;
            let dated = Preview::open((&path).into())?;
            if dated.file.size != shown.raster.file.size {
                continue;
            }
            let value = |pixel| shown.sample_of(&dated, 1, pixel).map(|sample| sample.re);
            let origin = shown.view.reference.map_or(Ok(0.0), value)?;
            for (pixel, values, _) in &mut series.curves {
                values.push((value(*pixel)? - origin) as f32);
            }
            series.dates.push(date);
            series.units = dated.tag("UNITS");
        }
        let velocity = velocity_beside(shown.raster);
        series.terms = velocity.as_ref().and_then(terms_of);
        let days = Vec::from_iter(series.dates.iter().map(Date::day_number));
        for (pixel, values, fitted) in series.curves.iter_mut().filter(|_| !days.is_empty()) {
            let has_velocity =
                |it: &Preview| shown.sample_of(it, 1, *pixel).is_ok_and(|it| !it.is_nan());
            let terms =
                series.terms.as_ref().filter(|_| velocity.as_ref().is_some_and(has_velocity));
            *fitted = terms
                .and_then(|terms| terms.curve(&days, values).ok())
                .unwrap_or(vec![f32::NAN; days.len()]);
        }
        Ok(series)
    }

    /// Names the parts of the fitted function, as in `line, annual, step 20190706`.
    pub fn model(&self) -> Option<String> {
        let TermOptions { polynomial, annual, semiannual, step, log, exp, .. } =
            self.terms.as_ref()?;
        let degree = polynomial.filter(|&degree| degree > 1);
        let mut parts =
            vec![degree.map_or("line".to_owned(), |degree| format!("polynomial {degree}"))];
        parts.extend(annual.then(|| "annual".to_owned()));
        parts.extend(semiannual.then(|| "semiannual".to_owned()));
        parts.extend(step.iter().map(|day| format!("step {day}")));
        parts.extend(log.iter().map(|decay| format!("log {}", decay.onset)));
        parts.extend(exp.iter().map(|decay| format!("exp {}", decay.onset)));
        Some(parts.join(", "))
    }

    pub fn to_csv(&self) -> Vec<u8> {
        let unit = self.units.as_deref().unwrap_or_default();
        let rows = self.curves.iter().flat_map(|(Pixel(row, col), values, fitted)| {
            self.dates.iter().zip(values).zip(fitted).map(|((&date, &value), &fitted)| {
                let [value, fitted] = [value, fitted].map(|it| Field::Value(it.into()));
                [
                    Field::Count(*row),
                    Field::Count(*col),
                    Field::Date(date),
                    value,
                    fitted,
                    Field::Text(unit),
                ]
            })
        });
        to_csv(["row", "col", "date", "displacement", "fitted", "unit"], rows)
    }
}
