//! `export`: a time-series result for other programs. Process 0 streams it through, strip by strip.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use swathflow_formats::FinishedResult;
use swathflow_formats::exports::{
    EXPORT_FORMATS, ExportFiles, ExportFormat, ExportTarget, TimeSeries,
};

use crate::prelude::*;

/// Write a time-series result for MintPy, or as points
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct ExportJob {
    /// A folder that `displacement` or `invert` wrote
    #[arg(value_name = "DIR")]
    #[serde(skip)]
    pub folder: PathBuf,
    /// What to write
    #[arg(long, value_parser = format_parser())]
    pub to: &'static ExportFormat,
    /// A folder for MintPy, or a .gpkg file for points
    #[arg(short, long, value_name = "OUTPUT")]
    #[serde(skip)]
    pub output: PathBuf,
}

fn format_parser() -> impl TypedValueParser<Value = &'static ExportFormat> {
    let values =
        EXPORT_FORMATS.iter().map(|format| PossibleValue::new(format.name).help(format.help));
    let named = |name: String| EXPORT_FORMATS.iter().find(|format| format.name == name);
    PossibleValuesParser::new(values).map(move |name| named(name).expect("it is a possible value"))
}

impl Job for ExportJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        if !options.creation_options.is_empty() {
            return Err(Error::usage("--co is for GeoTIFFs, and `export` writes none"));
        }
        let result = FinishedResult::open_time_series(&self.folder)?;
        let geometry =
            options.geometry_of_result(&result, result.layer("velocity.tif")?.frame())?;
        let crop = options.part_of(&geometry)?;
        let series = TimeSeries::open(&result, geometry, crop)?;
        let (files, fixed) = (self.to.plan)(&series)?;
        let output = match files {
            ExportFiles::Folder(names) => Output::folder(&self.output, Contents::Attached(names)),
            ExportFiles::Single(extension) => {
                file_name(&self.output, extension)?;
                Output::file(&self.output, Contents::Other)
            }
        };
        let footprint = Footprint { fixed, cache: 16 << 20, ..Footprint::default() };
        let work = format!("{} pixels of {} dates", crop.shape(), series.dates.len());
        resources.budget().first_that_fits([((), footprint)], &work)?;
        let write = self.to.write;
        Ok(Step {
            manifest: manifest("export", self, options, &series.files()),
            outputs: vec![output],
            tiles: Grid::new(crop.shape(), TimeSeries::WINDOW),
            memory: resources.budget().needed(&footprint),
            resumable: false,
            facts: [("dates".to_owned(), series.dates.len().into())].into(),
            warnings: Vec::from_iter(series.coordinates_warning(self.to)),
            checks: Vec::new(),
            prepares: None,
            work: Box::new(move |run| {
                swathflow_raster::set_cache_bytes(footprint.cache);
                let summary = run.cluster.share(|| {
                    let target = ExportTarget {
                        staging: &run.stagings[0],
                        shown: run.outputs[0].destination.path(),
                        tags: &run.tags,
                        status: run.cluster.status(),
                    };
                    write(&series, &target)
                })?;
                run.fact(&summary.count.0, summary.count.1);
                summary.warning.into_iter().for_each(|warning| run.warn(warning));
                Ok(())
            }),
        })
    }
}
