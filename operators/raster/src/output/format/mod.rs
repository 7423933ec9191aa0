//! The formats of output rasters.
//!
//! Every raster is staged as a GeoTIFF, and GDAL copies it into any other format once it is complete.
//! To add a format, write a module with its [`Definition`], and give it a line in the table below.

mod definition;
mod envi;
pub(super) mod geotiff;

use super::Rasters;
use crate::gdal_calls::with_setting;
use crate::opening::open;
use crate::prelude::*;
use definition::Definition;

macro_rules! formats {
    ($($(#[$attribute:meta])* $variant:ident => $definition:expr,)*) => {
        /// The file format of output rasters.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub enum Format { $($(#[$attribute])* $variant),* }

        const TABLE: &[(Format, Definition)] = &[$((Format::$variant, $definition)),*];
    };
}

formats! {
    /// `NAME.tif`.
    #[default]
    GeoTiff => geotiff::DEFINITION,
    /// Band-sequential `NAME.img`, with `NAME.hdr` and GDAL's `NAME.img.aux.xml`.
    Envi => envi::DEFINITION,
}

impl Format {
    pub(super) fn definition(self) -> &'static Definition {
        &TABLE[self as usize].1
    }

    /// Lists GDAL's drivers for all formats.
    pub(super) fn drivers() -> Vec<&'static str> {
        TABLE.iter().map(|(format, _)| format.name()).collect()
    }

    /// Returns the name of the format and of its GDAL driver, such as `GTiff`.
    pub fn name(self) -> &'static str {
        self.definition().names[0]
    }

    /// Returns the help of `--format`.
    pub fn help() -> String {
        let entries = Vec::from_iter(TABLE.iter().map(|(_, definition)| definition.help));
        format!("The format of rasters: {}", entries.join(", or "))
    }

    /// Returns the first format with the extension of the file `name`, or else GeoTIFF.
    pub fn of(name: &str) -> Self {
        let found = TABLE.iter().find(|(_, definition)| definition.has_extension_of(name.as_ref()));
        found.map_or(Self::GeoTiff, |(format, _)| *format)
    }

    /// Returns the format that the file `name` gets when this one is asked for.
    pub(super) fn for_file(self, name: &str) -> Self {
        if self.definition().has_extension_of(name.as_ref()) { self } else { Self::of(name) }
    }

    /// Tells whether `name` has the extension of any format.
    pub fn is_raster(name: impl AsRef<Path>) -> bool {
        TABLE.iter().any(|(_, definition)| definition.has_extension_of(name.as_ref()))
    }

    /// Returns the usual extension, without its dot.
    pub fn extension(self) -> &'static str {
        self.definition().extensions[0]
    }

    /// Returns the name that the GeoTIFF `name` has in this format. Any other name is returned unchanged.
    pub fn rename(self, name: &str) -> String {
        name.strip_suffix(".tif")
            .map_or(name.to_owned(), |stem| format!("{stem}.{}", self.extension()))
    }

    /// Lists the files that make up the output `name`, in the order in which they are published.
    pub fn files_of(name: &str) -> Vec<String> {
        match Self::header_of(name) {
            Some(header) => vec![format!("{name}.aux.xml"), name.to_owned(), header],
            None => vec![name.to_owned()],
        }
    }

    /// Returns the file without which nothing can open the output `name`, if it has one.
    pub(super) fn header_of(name: &str) -> Option<String> {
        let extension = Self::of(name).definition().header?;
        Some(Path::new(name).with_extension(extension).to_string_lossy().into_owned())
    }

    /// Checks that an output file at `path` may have this format.
    ///
    /// # Errors
    ///
    /// Fails if its extension is that of another format.
    pub fn check_extension(self, path: &Path) -> Result<()> {
        let (shown, extension) = (path.display(), self.extension());
        Err(Error::usage(match self.for_file(&path.to_string_lossy()) {
            named if named == self => return Ok(()),
            Self::GeoTiff => {
                format!("with --format {}, {shown} must end in .{extension}", self.name())
            }
            named => format!("{shown} must end in .{extension}, or have --format {}", named.name()),
        }))
    }

    /// Tries the format and the user's `creation_options` on small files like `images`, before the work.
    ///
    /// # Errors
    ///
    /// Fails if GDAL refuses the options, or if the format cannot hold one of the images.
    pub fn check(self, images: &[Rasters], creation_options: &[(String, String)]) -> Result<()> {
        images.first().map_or(Ok(()), |first| geotiff::check_options(first, creation_options))?;
        self.definition().check.map_or(Ok(()), |check| images.iter().try_for_each(check))
    }

    /// Copies the raster `from` to `to`. Returns the files, each with its name when the raster is `name`.
    pub(super) fn convert(
        self,
        from: &Path,
        to: &Path,
        name: &str,
    ) -> Result<Vec<(PathBuf, String)>, String> {
        let beside = |file: &String| to.with_file_name(file);
        let own = to.file_name().unwrap_or_default().to_string_lossy();
        let mut files =
            Vec::from_iter(Self::files_of(&own).iter().map(beside).zip(Self::files_of(name)));
        let sidecar = (beside(&format!("{own}.aux.xml")), format!("{name}.aux.xml"));
        // GDAL would try to open what a cut copy left, and keep its tags.
        files.iter().chain([&sidecar]).for_each(|(path, _)| drop(std::fs::remove_file(path)));
        // A setting in the environment must not drop the control points.
        let copy = || self.definition().copy(&open(from)?, to);
        with_setting("GDAL_PAM_ENABLED", "YES", || catch_gdal_errors(copy))?;
        if sidecar.0.exists() && !files.contains(&sidecar) {
            files.insert(0, sidecar);
        }
        Ok(files)
    }
}

impl std::str::FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_named = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(text));
        let found = TABLE.iter().find(|(_, definition)| is_named(definition.names));
        found
            .map(|(format, _)| *format)
            .ok_or_else(|| format!("expected {}", Self::drivers().join(" or ")))
    }
}
