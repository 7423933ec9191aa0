//! A result as pairs of successive dates in ROI_PAC's format, and a template with which MintPy loads and
//! inverts them. More pairs would add nothing to a series, and MintPy 1.6 fails on triangles that all close.

use std::f64::consts::PI;
use std::fs::File;
use std::io::{BufWriter, Write};

use ndarray::Array2;

use super::format::*;
use crate::prelude::*;
use crate::tags::{REFERENCE_PIXEL, parse_pixel};

pub const FORMAT: ExportFormat = ExportFormat {
    name: "mintpy",
    help: "Pairs in ROI_PAC's format, and a template that loads them",
    uses_lonlat: false,
    plan,
    write,
};

const TEMPLATE: &str = "swathflow.cfg";
/// A DEM of zeros, which MintPy takes for no data. It loads nothing without one.
const DEM: &str = "blank.dem";
/// The stand-in for a phase of exactly 0, such as the reference pixel's, which MintPy takes for no data.
const NEARLY_ZERO: f32 = 1e-9;

fn wavelength(series: &TimeSeries) -> Result<f64> {
    series.velocity.file().metres().ok_or_else(|| {
        let folder = series.folder.display();
        Error::failed(format!(
            "{folder} is in radians, and MintPy needs a wavelength; make it again with --wavelength"
        ))
    })
}

/// Names a pair as in `180106-180118`.
fn date12(pair: &[(Date, RealRaster); 2]) -> String {
    pair.each_ref().map(|(date, _)| date.to_string()[2..].to_owned()).join("-")
}

fn pairs(series: &TimeSeries) -> impl Iterator<Item = &[(Date, RealRaster); 2]> {
    series.dates.windows(2).filter_map(<[_]>::first_chunk)
}

fn plan(series: &TimeSeries) -> Result<(ExportFiles, usize)> {
    wavelength(series)?;
    if let Some((date, _)) = series.dates.iter().find(|(date, _)| date.time.is_some()) {
        let folder = series.folder.display();
        bail!(
            "{folder} has two acquisitions on {}, which ROI_PAC's format cannot tell apart",
            date.day
        );
    }
    let pairs = pairs(series)
        .flat_map(|pair| ["unw", "cor"].map(|kind| format!("{}.{kind}", date12(pair))));
    let rasters = pairs.chain([DEM.to_owned()]).flat_map(|name| [format!("{name}.rsc"), name]);
    let names = rasters.chain([TEMPLATE.to_owned()]).collect();
    Ok((ExportFiles::Folder(names), TimeSeries::WINDOW.rows * series.crop.shape().cols * 32))
}

fn write(series: &TimeSeries, target: &ExportTarget) -> Result<ExportSummary> {
    let write_text = |name: &str, text: &str| {
        let shown = target.shown.join(name);
        std::fs::write(target.staging.attach(name)?, text)
            .context(|| format!("cannot write {}", shown.display()))
    };
    let wavelength = wavelength(series)?;
    let grid = grid_keys(series, wavelength);
    let to_phase = (-4.0 * PI / wavelength) as f32;
    for pair @ [(_, first), (_, second)] in pairs(series) {
        let [from, to] = [first, second]
            .map(|date| number_tagged(&date.file().path, "BASELINE_METRES").unwrap_or(0.0));
        let baseline = to - from;
        let name = date12(pair);
        let header = format!(
            "{grid}DATE12 {name}\nP_BASELINE_TOP_HDR {baseline}\nP_BASELINE_BOTTOM_HDR {baseline}\n"
        );
        write_text(&format!("{name}.unw.rsc"), &header)?;
        write_raster(series, target, &format!("{name}.unw"), |window| {
            let phase = (second.reader()?.read(window)? - first.reader()?.read(window)?) * to_phase;
            Ok(phase.mapv_into(|phase| if phase == 0.0 { NEARLY_ZERO } else { phase }))
        })?;
        write_text(&format!("{name}.cor.rsc"), &header)?;
        write_raster(series, target, &format!("{name}.cor"), |window| {
            series.temporal_coherence.reader()?.read(window)
        })?;
    }
    write_text(&format!("{DEM}.rsc"), &grid)?;
    File::create(target.staging.attach(DEM)?)
        .and_then(|file| file.set_len(2 * series.crop.area() as u64))
        .context(|| format!("cannot write {DEM}"))?;
    write_text(TEMPLATE, &template(series))?;
    let incomplete = count_incomplete_pixels(series)?;
    let warning = (incomplete > 0).then(|| {
        format!(
            "{incomplete} pixels lack a date, and MintPy will give them 0; --to points keeps them"
        )
    });
    Ok(ExportSummary { count: ("pairs".to_owned(), pairs(series).count()), warning })
}

/// Counts the pixels with a velocity whose chain of pairs is broken.
fn count_incomplete_pixels(series: &TimeSeries) -> Result<usize> {
    let mut count = 0;
    for window in series.windows(TimeSeries::WINDOW) {
        let velocity = series.velocity.reader()?.read(window)?;
        let mut sum = velocity.clone();
        for (_, date) in &series.dates {
            sum += &date.reader()?.read(window)?;
        }
        count +=
            velocity.iter().zip(&sum).filter(|(own, sum)| own.is_finite() && sum.is_nan()).count();
    }
    Ok(count)
}

/// Writes two bands, interleaved by line: 1 where there is data, and the values.
fn write_raster(
    series: &TimeSeries,
    target: &ExportTarget,
    name: &str,
    read: impl Fn(Rect) -> Result<Array2<f32>>,
) -> Result<()> {
    let cannot_write = || format!("cannot write {name}");
    let mut file =
        BufWriter::new(File::create(target.staging.attach(name)?).context(cannot_write)?);
    for strip in series.windows(Shape::new(TimeSeries::WINDOW.rows, series.crop.right)) {
        target.status.check()?;
        for row in read(strip)?.rows() {
            let known = row.iter().map(|value| f32::from(value.is_finite()));
            let values = row.iter().map(|&value| if value.is_finite() { value } else { 0.0 });
            let bytes = Vec::from_iter(known.chain(values).flat_map(f32::to_le_bytes));
            file.write_all(&bytes).context(cannot_write)?;
        }
    }
    file.flush().context(cannot_write)
}

/// Returns the lines that all `.rsc` files share.
fn grid_keys(series: &TimeSeries, wavelength: f64) -> String {
    let Shape { rows, cols } = series.crop.shape();
    let placed = series.velocity.frame().georeferencing.cropped(series.crop);
    let upright = placed.transform.filter(|transform| transform.is_axis_aligned());
    let GeoTransform([x_first, x_step, _, y_first, _, y_step]) = upright.unwrap_or(PIXEL_GRID);
    let unit = if upright.and(placed.ellipsoid()).is_some() { "degrees" } else { "meters" };
    let mut lines = format!(
        "WIDTH {cols}\nFILE_LENGTH {rows}\nX_FIRST {x_first}\nY_FIRST {y_first}\nX_STEP {x_step}\nY_STEP {y_step}\nX_UNIT {unit}\nY_UNIT {unit}\nWAVELENGTH {wavelength}\nPLATFORM unknown\nALOOKS 1\nRLOOKS 1\n"
    );
    if let Some(code) = upright.and(placed.epsg()) {
        lines += &format!("EPSG {code}\n");
        if let (hemisphere @ (326 | 327), zone @ 1..=60) = (code / 100, code % 100) {
            lines += &format!("UTM_ZONE {zone}{}\n", if hemisphere == 326 { "N" } else { "S" });
        }
    }
    lines
}

/// Returns MintPy's settings. The pairs hold our corrections already, so its own are off.
fn template(TimeSeries { crop, velocity, .. }: &TimeSeries) -> String {
    let reference = tagged(&velocity.file().path, REFERENCE_PIXEL)
        .and_then(|pixel| parse_pixel(&pixel))
        .filter(|&(row, col)| crop.contains(row, col))
        .map(|(row, col)| format!("{},{}", row - crop.top, col - crop.left));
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
