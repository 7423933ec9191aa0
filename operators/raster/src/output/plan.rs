use std::path::{Path, PathBuf};

use swathflow_tiles::{Error, LayerId, Result};

use super::{Destination, Format, Rasters};

/// One of the places that a step writes to.
pub struct Output {
    /// The file or the folder.
    pub destination: Destination,
    /// The files in it.
    pub contents: Contents,
}

/// The kind of files that an [`Output`] holds.
pub enum Contents {
    /// Rasters, written block by block.
    Rasters(Rasters),
    /// Rasters in a folder, with more files of these names that the step writes whole.
    Annotated(Rasters, Vec<String>),
    /// A folder of only files that the step writes whole, by their names.
    Attached(Vec<String>),
    /// Rasters of several images, each with a grid of its own, and files of these names that the step writes whole.
    Images(Vec<Rasters>, Vec<String>),
    /// GeoTIFFs for the step itself to read back. They are never published.
    Scratch(Rasters),
    /// One file of another kind.
    Other,
}

impl Output {
    /// Creates the output that is the folder `path`.
    pub fn folder(path: &Path, contents: Contents) -> Self {
        Self { destination: Destination::Folder(path.to_owned()), contents }
    }

    /// Creates the output that is the file `path`, and any more rasters beside it.
    pub fn file(path: &Path, contents: Contents) -> Self {
        Self { destination: Destination::File(path.to_owned()), contents }
    }

    /// Returns the rasters of each of its images.
    pub fn rasters(&self) -> &[Rasters] {
        match &self.contents {
            Contents::Rasters(rasters)
            | Contents::Annotated(rasters, _)
            | Contents::Scratch(rasters) => std::slice::from_ref(rasters),
            Contents::Images(images, _) => images,
            Contents::Attached(_) | Contents::Other => &[],
        }
    }

    /// Lists the files that it publishes, by their paths within its destination's folder.
    pub fn names(&self) -> Vec<String> {
        let layers =
            self.rasters().iter().flat_map(|rasters| &rasters.layers).map(|layer| &layer.name[..]);
        let names = match &self.contents {
            Contents::Rasters(_) => layers.collect(),
            Contents::Annotated(_, names)
            | Contents::Images(_, names)
            | Contents::Attached(names) => layers.chain(names.iter().map(String::as_str)).collect(),
            Contents::Scratch(_) => Vec::new(),
            Contents::Other => {
                Vec::from_iter(self.destination.path().file_name().and_then(|name| name.to_str()))
            }
        };
        names.into_iter().flat_map(Format::files_of).collect()
    }

    /// Lists the file that each of its layers is published as.
    pub fn layer_paths(&self) -> impl Iterator<Item = (LayerId, PathBuf)> {
        let layers = self.rasters().iter().flat_map(|rasters| &rasters.layers);
        layers.map(|layer| (layer.id, self.destination.folder().join(&layer.name)))
    }

    /// Lists the files that it publishes.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.names().into_iter().map(|name| self.destination.folder().join(name))
    }

    /// Gives its GeoTIFFs the names that they have in `format`.
    ///
    /// # Errors
    ///
    /// Fails if it is one file, whose extension is not that of the format.
    pub fn rename_for(&mut self, format: Format) -> Result<()> {
        let (images, attached): (&mut [Rasters], &mut [String]) = match &mut self.contents {
            Contents::Rasters(rasters) => (std::slice::from_mut(rasters), &mut []),
            Contents::Annotated(rasters, names) => (std::slice::from_mut(rasters), names),
            Contents::Images(images, names) => (images, names),
            Contents::Attached(_) | Contents::Scratch(_) | Contents::Other => return Ok(()),
        };
        if let Destination::File(path) = &self.destination {
            format.check_extension(path)?;
            file_name(path, format.extension())?;
        }
        let layers = images.iter_mut().flat_map(|image| &mut image.layers);
        for name in layers.map(|layer| &mut layer.name).chain(attached) {
            *name = format.rename(name);
        }
        Ok(())
    }
}

/// Returns the last part of an output file's path.
///
/// # Errors
///
/// Fails if the path is a folder's, or has another extension than `extension`.
pub fn file_name<'a>(output: &'a Path, extension: &str) -> Result<&'a str> {
    let name = output
        .file_name()
        .and_then(|name| name.to_str())
        .filter(|_| !output.to_string_lossy().ends_with('/'));
    let suits = output
        .extension()
        .is_none_or(|given| given.to_string_lossy().to_lowercase().starts_with(extension));
    name.filter(|_| suits).ok_or_else(|| {
        Error::usage(format!("{} must name a file that ends in .{extension}", output.display()))
    })
}

/// Returns the last part of an output raster's path.
///
/// # Errors
///
/// Fails unless the path has the extension of one of the formats, or none.
pub fn raster_name(output: &Path) -> Result<&str> {
    file_name(output, Format::of(&output.to_string_lossy()).extension())
}
