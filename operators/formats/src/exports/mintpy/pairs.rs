//! A result as pairs of successive dates in ROI_PAC's format, and a template with which MintPy loads and
//! inverts them. More pairs would add nothing to a series, and MintPy 1.6 fails on triangles that all close.

use std::f64::consts::PI;
use std::fs::File;
use std::io::{BufWriter, Write};

use ndarray::{Array2, Zip};

use super::attributes;
use crate::exports::format::*;
use crate::prelude::*;
use crate::{ResultLayer, TimeSeries};

const TEMPLATE: &str = "swathflow.cfg";
/// A DEM of zeros, which MintPy takes for no data. It loads nothing without one.
const DEM: &str = "blank.dem";
/// The stand-in for a phase of exactly 0, such as the reference pixel's, which MintPy takes for no data.
const NEARLY_ZERO: f32 = 1e-9;

type Pair = [(Date, ResultLayer); 2];

/// Names a pair as in `180106-180118`.
fn date12(pair: &Pair) -> String {
    pair.each_ref().map(|(date, _)| date.to_string()[2..].to_owned()).join("-")
}

fn pairs(series: &TimeSeries) -> impl Iterator<Item = &Pair> {
    series.dates.windows(2).filter_map(<[_]>::first_chunk)
}

/// Returns the layer that stands for the pairs' coherence. MintPy loads no pairs without one.
fn coherence(series: &TimeSeries) -> Option<&RealRaster> {
    series.layer("temporal_coherence").map(|layer| &layer.raster)
}

pub fn names(series: &TimeSeries) -> Vec<String> {
    let pairs = pairs(series)
        .flat_map(|pair| ["unw", "cor"].map(|kind| format!("{}.{kind}", date12(pair))));
    let rasters = pairs.chain([DEM.to_owned()]).flat_map(|name| [format!("{name}.rsc"), name]);
    rasters.chain([TEMPLATE.to_owned()]).filter(|_| coherence(series).is_some()).collect()
}

pub fn write(series: &TimeSeries, target: &ExportTarget) -> Result<ExportSummary> {
    let summary = |count, warning| ExportSummary { count: ("pairs".to_owned(), count), warning };
    let Some(coherence) = coherence(series) else { return Ok(summary(0, None)) };
    let write_text = |name: &str, text: &str| {
        let shown = target.shown.join(name);
        std::fs::write(target.staging.attach(name)?, text)
            .context(|| format!("cannot write {}", shown.display()))
    };
    let (grid, baselines) = (shared_keys(series)?, attributes::baselines(series));
    let to_phase = (-4.0 * PI / series.wavelength_for("MintPy")?) as f32;
    let mut first_coherence = None;
    for (at, pair @ [(_, first), (_, second)]) in pairs(series).enumerate() {
        let baseline = baselines.as_ref().map_or(0.0, |all| all[at + 1] - all[at]);
        let name = date12(pair);
        let header = format!(
            "{grid}DATE12 {name}\nP_BASELINE_TOP_HDR {baseline}\nP_BASELINE_BOTTOM_HDR {baseline}\n"
        );
        write_text(&format!("{name}.unw.rsc"), &header)?;
        let (first, second) = (first.raster.reader()?, second.raster.reader()?);
        write_raster(series, target, &format!("{name}.unw"), |window| {
            let phase = (second.read(window)? - first.read(window)?) * to_phase;
            Ok(phase.mapv_into(|phase| if phase == 0.0 { NEARLY_ZERO } else { phase }))
        })?;
        let name = format!("{name}.cor");
        write_text(&format!("{name}.rsc"), &header)?;
        match &first_coherence {
            // All pairs have the same, and a copy is faster than decoding it again.
            Some(path) => std::fs::copy(path, target.staging.attach(&name)?)
                .map(drop)
                .context(|| format!("cannot write {name}"))?,
            None => {
                let reader = coherence.reader()?;
                first_coherence =
                    Some(write_raster(series, target, &name, |window| reader.read(window))?);
            }
        }
    }
    write_text(&format!("{DEM}.rsc"), &grid)?;
    File::create(target.staging.attach(DEM)?)
        .and_then(|file| file.set_len(2 * series.crop.area() as u64))
        .context(|| format!("cannot write {DEM}"))?;
    write_text(TEMPLATE, &template(series))?;
    let incomplete = count_incomplete_pixels(series)?;
    let warning = (incomplete > 0).then(|| {
        format!("{incomplete} pixels lack a date, which is NaN in timeseries.h5; apply maskWholeSeries.h5 before timeseries2velocity.py, which refuses them. If MintPy inverts the pairs again, it gives them 0")
    });
    Ok(summary(pairs(series).count(), warning))
}

/// Tells which pixels of `strip` have all the dates.
pub fn whole_series(series: &TimeSeries, strip: Rect) -> Result<ndarray::Array2<bool>> {
    let mut sum = ndarray::Array2::<f32>::zeros(strip.shape().dim());
    for (_, date) in &series.dates {
        sum += &date.raster.reader()?.read(strip)?;
    }
    Ok(sum.mapv(|sum| !sum.is_nan()))
}

/// Counts the pixels with a velocity whose chain of pairs is broken.
fn count_incomplete_pixels(series: &TimeSeries) -> Result<usize> {
    let mut count = 0;
    for strip in series.strips() {
        let velocity = series.velocity().raster.reader()?.read(strip)?;
        Zip::from(&velocity)
            .and(&whole_series(series, strip)?)
            .for_each(|own, &is_whole| count += usize::from(own.is_finite() && !is_whole));
    }
    Ok(count)
}

/// Writes two bands, interleaved by line: 1 where there is data, and the values. Returns the file's path.
fn write_raster(
    series: &TimeSeries,
    target: &ExportTarget,
    name: &str,
    read: impl Fn(Rect) -> Result<Array2<f32>>,
) -> Result<PathBuf> {
    let (path, cannot_write) = (target.staging.attach(name)?, || format!("cannot write {name}"));
    let mut file = BufWriter::with_capacity(1 << 20, File::create(&path).context(cannot_write)?);
    let mut line = Vec::new();
    for strip in series.strips() {
        target.status.check()?;
        for row in read(strip)?.rows() {
            line.clear();
            line.extend(row.iter().map(|value| f32::from(value.is_finite()).to_le_bytes()));
            line.extend(row.iter().map(|&it| if it.is_finite() { it } else { 0.0 }.to_le_bytes()));
            file.write_all(line.as_flattened()).context(cannot_write)?;
        }
    }
    file.flush().context(cannot_write).map(|()| path)
}

/// Returns the lines that all `.rsc` files share.
fn shared_keys(series: &TimeSeries) -> Result<String> {
    let placed = series.grid().georeferencing.cropped(series.crop);
    let grid = match placed.transform.filter(|transform| transform.is_axis_aligned()) {
        Some(upright) => attributes::of_grid(upright, &placed),
        None => attributes::of_grid(PIXEL_GRID, &Georeferencing::default()),
    };
    let all = attributes::of_image(series)?.into_iter().chain(grid);
    Ok(all.map(|(key, value)| format!("{key} {value}\n")).collect())
}

/// Returns MintPy's settings. The pairs hold our corrections already, so its own are off.
fn template(series: &TimeSeries) -> String {
    let reference = attributes::reference_pixel(series).map(|(row, col)| format!("{row},{col}"));
    let settings = [
        ("load.processor", "roipac"),
        ("load.unwFile", "./*.unw"),
        ("load.corFile", "./*.cor"),
        ("load.demFile", &format!("./{DEM}")),
        ("reference.yx", reference.as_deref().unwrap_or("auto")),
        ("reference.date", "no"),
        ("networkInversion.weightFunc", "no"),
        ("troposphericDelay.method", "no"),
        ("topographicResidual", "no"),
        ("save.kmz", "no"),
    ];
    let lines = settings.map(|(key, value)| format!("mintpy.{key} = {value}\n")).concat();
    format!("# In this folder, run: smallbaselineApp.py {TEMPLATE}\n{lines}")
}
