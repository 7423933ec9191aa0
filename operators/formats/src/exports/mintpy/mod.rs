//! A result for MintPy: as its own HDF5 files, and as pairs that it can load and invert.

mod attributes;
mod files;
mod pairs;

use swathflow_raster::output::Hdf5Writer;

use super::format::*;
use crate::TimeSeries;
use crate::prelude::*;
use files::Hdf5Files;

pub const FORMAT: ExportFormat = ExportFormat {
    name: "mintpy",
    help: "MintPy's timeseries.h5, velocity.h5 and geometry; and pairs of successive dates, with a template that loads them",
    has_viewing: true,
    has_empty_dates: false,
    plan,
    write,
};

fn hdf5_files(series: &TimeSeries) -> Result<Option<Hdf5Files<'_>>> {
    Hdf5Writer::is_available().then(|| Hdf5Files::plan(series)).transpose()
}

fn plan(series: &TimeSeries, _: &Path) -> Result<ExportPlan> {
    series.wavelength_for("MintPy")?;
    if let Some((date, _)) = series.dates.iter().find(|(date, _)| date.time.is_some()) {
        refuse!(
            series.folder,
            "has two acquisitions on {}, which ROI_PAC's format cannot tell apart",
            date.day
        );
    }
    let (mut names, mut warnings) =
        (pairs::names(series), Vec::from_iter(coordinates_warning(series)));
    match hdf5_files(series)? {
        Some(files) => {
            names.extend(files.names());
            warnings.extend(files.warnings());
        }
        None => warnings.push(
            "this GDAL has no thread-safe HDF5 library, so only the pairs are written".to_owned(),
        ),
    }
    let bytes = TimeSeries::WINDOW.rows * series.crop.shape().cols * 32 + (48 << 20);
    Ok(ExportPlan { files: ExportFiles::Folder(names), bytes, warnings })
}

fn write(series: &TimeSeries, target: &ExportTarget) -> Result<ExportSummary> {
    hdf5_files(series)?.map(|files| files.write(target)).transpose()?;
    pairs::write(series, target)
}
