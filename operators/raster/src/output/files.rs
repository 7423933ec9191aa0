use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use swathflow_tiles::TileId;

use super::format::geotiff::copy_with;
use super::header::{header, with_suffix};
use super::journal::{Entry, checksum};
use super::tiff::{Span, write_block_index};
use super::{Destination, Format, Rasters, overviews};
use crate::prelude::*;

/// One GeoTIFF in the making: GDAL's header, then blocks in any order, then their index.
pub(super) struct StagedFile {
    pub blocks: Grid,
    rasters: Arc<Rasters>,
    layer: usize,
    path: PathBuf,
    /// The start of each of its errors, which name where it was to go.
    cannot_write: String,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    end: u64,
    blocks: Vec<Option<Span>>,
    sidecar: Option<Vec<u8>>,
}

impl StagedFile {
    pub fn new(
        rasters: &Arc<Rasters>,
        layer: usize,
        path: PathBuf,
        destination: &Destination,
    ) -> Self {
        let shown = destination.folder().join(&rasters.layers[layer].name);
        Self {
            blocks: rasters.blocks(),
            rasters: Arc::clone(rasters),
            layer,
            path,
            cannot_write: format!("cannot write {}", shown.display()),
            contents: Mutex::default(),
        }
    }

    /// Tells whether the file that an earlier run left has the block of `entry`, undamaged.
    pub fn holds(&self, &(_, id, expected, span @ Span(offset, length)): &Entry) -> bool {
        let read = |file: File| {
            let mut bytes = vec![0; length as usize];
            file.read_exact_at(&mut bytes, offset).map(|()| checksum(&bytes))
        };
        let is_within =
            |file: fs::Metadata| offset.max(length) <= file.len() && span.end() <= file.len();
        self.blocks.ids().contains(&id)
            && self.path.metadata().is_ok_and(is_within)
            && File::open(&self.path).and_then(read).is_ok_and(|found| found == expected)
    }

    /// Writes the header and, if blocks are `kept` from an earlier run, cuts off what follows them.
    pub fn start(&self, kept: &[Entry]) -> Result<()> {
        let header = header(&self.rasters, &self.rasters.layers[self.layer])
            .context(|| &self.cannot_write)?;
        let end =
            kept.iter().map(|(.., span)| span.end()).max().unwrap_or(header.tiff.len() as u64);
        let mut blocks = vec![None; self.blocks.ids().len()];
        kept.iter().for_each(|&(_, id, _, span)| blocks[id] = Some(span));
        *lock(&self.contents) = Contents { end, blocks, sidecar: header.sidecar };
        match kept {
            [] => fs::write(&self.path, &header.tiff).context(|| &self.cannot_write),
            // The earlier header may be damaged too. Tags can make it shorter than this one.
            _ if kept.iter().all(|(.., span)| span.0 >= header.tiff.len() as u64) => {
                self.with_file(|file| file.set_len(end).and(file.write_all_at(&header.tiff, 0)))
            }
            _ => self.with_file(|file| file.set_len(end)),
        }
    }

    pub fn append(&self, id: TileId, bytes: &[u8]) -> Result<Span> {
        let mut contents = lock(&self.contents);
        let span = Span(contents.end, bytes.len() as u64);
        self.with_file(|file| file.write_all_at(bytes, span.0))?;
        (contents.blocks[id], contents.end) = (Some(span), span.end());
        Ok(span)
    }

    pub fn sync(&self) -> Result<()> {
        self.with_file(File::sync_data)
    }

    /// Completes the GeoTIFF, and returns where it is.
    pub fn seal(&self) -> Result<&Path> {
        let contents = lock(&self.contents);
        let Some(blocks) = contents.blocks.iter().copied().collect::<Option<Vec<_>>>() else {
            bail!("{}: some of its blocks never came", self.cannot_write);
        };
        self.with_file(|file| write_block_index(file, &blocks, contents.end))?;
        if let Some(bytes) = &contents.sidecar {
            fs::write(with_suffix(&self.path, ".aux.xml"), bytes).context(|| &self.cannot_write)?;
        }
        Ok(&self.path)
    }

    /// Completes the file, and copies it if its format, options or overviews need that. Returns the
    /// files, each with its name in the destination.
    pub fn finish(
        &self,
        format: Format,
        creation_options: &[(String, String)],
    ) -> Result<Vec<(PathBuf, String)>> {
        let (mut path, name) = (self.seal()?.to_owned(), &self.rasters.layers[self.layer].name);
        let format = format.for_file(name);
        if format != Format::GeoTiff {
            let copy = path.with_extension(format!("copy.{}", format.extension()));
            return format.convert(&path, &copy, name).context(|| &self.cannot_write);
        }
        let mut finished = Vec::new();
        if lock(&self.contents).sidecar.is_some() {
            finished.push((with_suffix(&path, ".aux.xml"), format!("{name}.aux.xml")));
        }
        if !creation_options.is_empty() {
            path.set_extension("copy.tif");
            let (from, block) = (&self.path, self.rasters.block);
            catch_gdal_errors(|| {
                copy_with(&gdal::Dataset::open(from)?, &path, block, creation_options)
            })
            .context(|| &self.cannot_write)?;
        }
        let layer = &self.rasters.layers[self.layer];
        if layer.has_overviews {
            // GDAL moves the directory, and a run that continues needs it where it was.
            if creation_options.is_empty() {
                path.set_extension("copy.tif");
                fs::copy(&self.path, &path).context(|| &self.cannot_write)?;
            }
            overviews::add(&path, layer).context(|| &self.cannot_write)?;
        }
        finished.push((path, name.clone()));
        Ok(finished)
    }

    /// Opens the file for each use: a step can have more files than a process may keep open.
    fn with_file(&self, action: impl FnOnce(&File) -> io::Result<()>) -> Result<()> {
        let file = File::options().read(true).write(true).open(&self.path);
        file.and_then(|file| action(&file)).context(|| &self.cannot_write)
    }
}
