//! The options that say which pixels are no data.

use swathflow_raster::source::{FillSearch, FillsFound, GeoGrid, Mask, Nodata};

use crate::prelude::*;

/// The option that names a fill value.
#[derive(Clone, Copy, Debug, Default, clap::Args, Serialize)]
pub struct NodataOption {
    /// A value that is no data, beside any that the files name; or none, to take untagged fills for data
    #[arg(long, value_name = "V|none", allow_hyphen_values = true)]
    pub nodata: Option<Nodata>,
}

impl NodataOption {
    /// Starts the search for untagged fills, which a step's readers share.
    pub fn search(&self) -> FillSearch {
        FillSearch::new(self.nodata)
    }
}

/// The options that leave pixels of a radar input out.
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
pub struct MaskOptions {
    /// Keep only the pixels where this raster is not 0, or within these polygons
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "as_flag")]
    pub mask: Option<PathBuf>,
    /// The fill value.
    #[command(flatten)]
    #[serde(flatten)]
    pub fills: NodataOption,
}

impl MaskOptions {
    /// Opens the mask, if there is one, for an input on `grid`.
    pub(crate) fn open(&self, grid: &GeoGrid) -> Result<Option<Mask>> {
        self.mask.as_ref().map(|mask| Mask::open(mask, &[], grid)).transpose()
    }
}

impl Step {
    /// Adds what `search` finds on any process to the summary, as `fills` and as warnings.
    pub(super) fn reporting_fills(mut self, search: FillSearch) -> Self {
        let work = self.work;
        self.work = Box::new(move |run| {
            work(run)?;
            let mut all = FillsFound::new();
            for (value, files) in run.cluster.gather(search.found())?.into_iter().flatten() {
                all.entry(value).or_default().extend(files);
            }
            for (value, files) in &all {
                let first = files.first().expect("a fill is in a file");
                let others = match files.len() - 1 {
                    0 => String::new(),
                    count => format!(" and {count} more file(s)"),
                };
                run.warn(format!(
                    "{value} is an untagged fill in {first}{others}, and is taken for no data; if it is data, give --nodata none"
                ));
            }
            if !all.is_empty() {
                run.fact("fills", Vec::from_iter(all.into_keys()));
            }
            Ok(())
        });
        self
    }
}
