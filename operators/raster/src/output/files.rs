use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use super::format::geotiff::copy_with;
use super::header::{header, with_suffix};
use super::index::{Layout, Place};
use super::joining::read_blocks;
use super::workspace::Workspace;
use super::{Format, Layer, Rasters, cog, overviews};
use crate::prelude::*;
use crate::tiff::{Span, Tiff};
use crate::vsi::store::Upload;

/// One GeoTIFF in the making. Its blocks are stored first, in any order, and its header last.
pub(super) struct StagedFile {
    pub blocks: Grid,
    workspace: Arc<Workspace>,
    rasters: Arc<Rasters>,
    layer: usize,
    number: usize,
}

/// The facts of a GeoTIFF that has been completed.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Sealed {
    pub bytes: u64,
    /// The length of GDAL's `.aux.xml` beside it, if it needs one.
    pub sidecar: Option<u64>,
}

impl StagedFile {
    pub fn new(
        workspace: &Arc<Workspace>,
        rasters: &Arc<Rasters>,
        layer: usize,
        number: usize,
    ) -> Self {
        let (workspace, rasters) = (Arc::clone(workspace), Arc::clone(rasters));
        Self { blocks: rasters.blocks(), workspace, rasters, layer, number }
    }

    pub fn layer(&self) -> &Layer {
        &self.rasters.layers[self.layer]
    }

    pub fn staged_name(&self) -> String {
        format!("{}.tif", self.number)
    }

    pub fn published(&self) -> PathBuf {
        self.workspace.destination.folder().join(&self.layer().name)
    }

    /// Returns the place at which every process can read the file, once it is sealed there.
    pub fn sealed_path(&self) -> Result<PathBuf> {
        let Self { workspace, .. } = self;
        let folder = if workspace.processes == 1 { workspace.local()? } else { &workspace.folder };
        vsi::absolute(&folder.join(self.staged_name())).context(|| self.cannot_write())
    }

    pub fn cannot_write(&self) -> String {
        format!("cannot write {}", self.published().display())
    }

    /// Returns the length of GDAL's header for this file.
    pub fn header_bytes(&self) -> Result<usize> {
        Ok(header(&self.rasters, self.layer()).context(|| self.cannot_write())?.tiff.len())
    }

    /// Estimates the length of this file's header, from that of a `sample` of the same step.
    pub fn room(&self, sample: usize) -> u64 {
        let layer @ Layer { tags, bands, .. } = self.layer();
        let tags = tags.iter().map(|(key, value)| key.len() + value.len());
        let units = (0..*bands).filter_map(|_| layer.tagged("UNITS"));
        let of_bands = layer.band_descriptions().chain(units).map(|it| it.len() + 32);
        let text: usize = tags.chain(of_bands).map(|it| it + 64).sum();
        (sample + text + 4 * bands + 12 * self.blocks.ids().len() + 256) as u64
    }

    /// Opens the staged file on a disk, for one use: a step can have more files than a process may keep open.
    pub fn with_file<T>(&self, action: impl FnOnce(&File) -> io::Result<T>) -> Result<T> {
        let path = self.workspace.folder.join(self.staged_name());
        let file = File::options().write(true).create(true).truncate(false).open(path);
        self.workspace.explain(file.and_then(|file| action(&file)).context(|| self.cannot_write()))
    }

    /// Completes the GeoTIFF at `path`. For an output on a disk, that must be the staged file.
    pub fn seal(&self, layout: &Layout, path: &Path, status: &Status) -> Result<Sealed> {
        let Some(places) = &layout.places else {
            bail!("{}: some of its blocks never came", self.cannot_write());
        };
        let header = header(&self.rasters, self.layer()).context(|| self.cannot_write())?;
        let mut tiff = Tiff::of_bytes(&header.tiff).context(|| self.cannot_write())?;
        let spans = Vec::from_iter(places.iter().map(|Place(.., span)| *span));
        let stored: u64 = spans.iter().map(|span| span.1).sum();
        let overviews = if self.layer().has_overviews { stored / 2 } else { 0 };
        tiff.make_room_for(layout.end.max(stored) + overviews + 12 * spans.len() as u64);
        tiff.set_blocks(0, &spans);

        let sidecar = header.sidecar.as_ref().map(|bytes| bytes.len() as u64);
        if let Some(bytes) = header.sidecar {
            let beside = with_suffix(path, ".aux.xml");
            match vsi::is_on_store(path) {
                true => vsi::store::put(&beside, bytes)?,
                false => fs::write(beside, bytes).context(|| self.cannot_write())?,
            }
        }
        if !self.workspace.is_on_store() {
            let bytes = self.with_file(|file| write_head(file, &tiff, &spans, layout.end))?;
            return Ok(Sealed { bytes, sidecar });
        }
        let mut bytes = tiff.head(&[]).len() as u64;
        let packed = spans.iter().map(|&Span(_, length)| {
            bytes += length;
            Span(bytes - length, length)
        });
        tiff.set_blocks(0, &Vec::from_iter(packed));
        let join = |to: &mut dyn Write| {
            let mut write = |bytes: &[u8]| to.write_all(bytes).context(|| self.cannot_write());
            write(&tiff.head(&[]))?;
            read_blocks(&self.workspace, &layout.shards, places, status, write)?;
            to.flush().context(|| self.cannot_write())
        };
        if vsi::is_on_store(path) {
            let mut upload = Upload::new(path, bytes)?;
            join(&mut upload).and_then(|()| upload.finish())?;
        } else {
            join(&mut BufWriter::new(File::create(path).context(|| self.cannot_write())?))?;
        }
        Ok(Sealed { bytes, sidecar })
    }

    /// Tells whether the sealed GeoTIFF is published as it is.
    pub fn is_plain(&self, format: Format, creation_options: &[(String, String)]) -> bool {
        let layer = self.layer();
        format.for_file(&layer.name) == Format::GeoTiff
            && creation_options.is_empty()
            && !layer.has_overviews
    }

    /// Copies the local GeoTIFF at `path` if its format, options or overviews need that. Returns the files, each
    /// with its name in the destination.
    pub fn convert(
        &self,
        path: &Path,
        sealed: Sealed,
        format: Format,
        creation_options: &[(String, String)],
    ) -> Result<Vec<(PathBuf, String)>> {
        let layer @ Layer { name, .. } = self.layer();
        let format = format.for_file(name);
        let copy = path.with_extension(format!("copy.{}", format.extension()));
        if format != Format::GeoTiff {
            return format.convert(path, &copy, name).context(|| self.cannot_write());
        }
        let sidecar =
            sealed.sidecar.map(|_| (with_suffix(path, ".aux.xml"), format!("{name}.aux.xml")));
        let with_sidecar =
            |path: &Path| sidecar.into_iter().chain([(path.to_owned(), name.clone())]).collect();
        if self.is_plain(format, creation_options) {
            return Ok(with_sidecar(path));
        }
        let mut options = creation_options.to_vec();
        if layer.has_overviews {
            overviews::add(path, &self.rasters, layer).context(|| self.cannot_write())?;
            options.push(("COPY_SRC_OVERVIEWS".to_owned(), "YES".to_owned()));
        }
        let encode = || copy_with(&Dataset::open(path)?, &copy, self.rasters.block, &options);
        match creation_options {
            [] => cog::copy(path, &copy).context(|| self.cannot_write())?,
            _ => catch_gdal_errors(encode).context(|| self.cannot_write())?,
        }
        Ok(with_sidecar(&copy))
    }
}

/// Writes the directory before `blocks`, or at `end` if it does not fit there. Returns the file's length.
fn write_head(file: &File, tiff: &Tiff, blocks: &[Span], end: u64) -> io::Result<u64> {
    let head = tiff.head(&[]);
    match blocks.iter().any(|span| span.0 < head.len() as u64) {
        true => tiff.append_to(file, end)?,
        false => file.write_all_at(&head, 0)?,
    }
    Ok(file.metadata()?.len())
}
