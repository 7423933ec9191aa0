//! The description that each format gives of itself.

use crate::gdal_calls::{create_copy, options};
use crate::output::Rasters;
use crate::prelude::*;

/// The names, files and settings of one format.
pub(in crate::output) struct Definition {
    /// The name of GDAL's driver, and any other names that users may give.
    pub names: &'static [&'static str],
    /// The entry in the help of `--format`.
    pub help: &'static str,
    /// The extensions, with the usual one first. Formats that share one must have the same `header`.
    pub extensions: &'static [&'static str],
    /// The extension of a header file, without which the raster cannot be opened.
    pub header: Option<&'static str>,
    /// GDAL's creation options for each copy.
    pub creation_options: &'static [(&'static str, &'static str)],
    /// A function that adds to a copy what GDAL does not carry over from the original, which comes first.
    pub annotate: Option<fn(&Dataset, &mut Dataset) -> Fallible<()>>,
    /// A function that fails for rasters which the format cannot hold, before the work starts.
    pub check: Option<fn(&Rasters) -> Result<()>>,
}

impl Definition {
    pub fn has_extension_of(&self, name: &Path) -> bool {
        let own = name.extension().unwrap_or_default();
        self.extensions.iter().any(|known| own.eq_ignore_ascii_case(known))
    }

    pub fn copy(&self, from: &Dataset, to: &Path) -> Fallible<()> {
        let options = options(self.creation_options.iter().copied())?;
        let mut copy = create_copy(self.names[0], from, to, &options)?;
        self.annotate.map_or(Ok(()), |annotate| annotate(from, &mut copy))?;
        Ok(copy.close()?)
    }
}
