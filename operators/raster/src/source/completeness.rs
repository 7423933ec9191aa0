//! Checks that all of a raster's bytes are there. GDAL opens what is not, and may read the rest as zeros.

use roxmltree::{Document, Node};

use super::address::Access;
use super::folders::extension;
use super::netcdf_length::promised_length;
use super::{Address, RasterFile};
use crate::opening::open;
use crate::prelude::*;
use crate::vsi::{self, Connection, Stamps, VrtSource, vrt_sources};

/// A VRT's own blocks say nothing of its sources', which these usually match.
const USUAL_BLOCK: Shape = Shape::new(512, 2048);

impl RasterFile {
    /// Returns the metadata and the georeferencing of the raster at `path`.
    ///
    /// # Errors
    ///
    /// Fails if [`open`](Self::open) does.
    pub fn describe(path: &Path) -> Result<(Self, Georeferencing)> {
        let (file, dataset) = Self::open(path)?;
        let georeferencing = file.georeferencing(&dataset);
        Ok((file, georeferencing))
    }

    /// Opens `address`, checks that all of its bytes are there, and returns its metadata and its dataset.
    ///
    /// # Errors
    ///
    /// Fails if the raster or one of its sources is missing, cut short or beyond the limits, or has
    /// no bands.
    pub fn open(address: impl Into<Address>) -> Result<(Self, Dataset)> {
        let address = address.into();
        open_checked(&address, &mut BTreeSet::from_iter(address.path.canonicalize()))
            .map_err(|error| error.in_file(&address.path))
    }
}

/// Opens `address`, and checks those of its files that are not in `seen`. A VRT gets its sources' files
/// and the shape of their blocks.
fn open_checked(address: &Address, seen: &mut BTreeSet<PathBuf>) -> Result<(RasterFile, Dataset)> {
    let (mut file, dataset) = RasterFile::open_unchecked(address)?;
    let name = file.path.clone();
    if let Some(connection) = Connection::parse(&name, Path::new("")) {
        let known = std::mem::take(&mut file.files);
        let parts = check_part(&connection.file, seen)?.map(|part| part.files).unwrap_or_default();
        // The name itself tells one view of the file from another.
        let more = parts.into_iter().chain([connection.file, name.clone()]);
        let mut listed = BTreeSet::new();
        file.files = known.into_iter().chain(more).filter(|it| listed.insert(it.clone())).collect();
    }
    check_own(&mut file, &dataset, seen)?;
    Stamps::note(&file.files);
    Ok((file, dataset))
}

/// Checks a file that another raster reads, and describes it if it has bands of its own.
fn check_part(path: &Path, seen: &mut BTreeSet<PathBuf>) -> Result<Option<RasterFile>> {
    check_netcdf(path)?;
    // A container is slow to open, and has no other files.
    let is_raster = !["nc", "nc4", "h5", "hdf5", "he5", "hdf"].contains(&&*extension(path))
        && seen.insert(path.canonicalize().unwrap_or(path.to_owned()))
        && open(path).is_ok_and(|it| it.raster_count() > 0);
    let part = is_raster.then(|| open_checked(&path.into(), seen)).transpose()?;
    Ok(part.map(|(part, _)| part))
}

fn check_netcdf(path: &Path) -> Result<()> {
    promised_length(path).map_or(Ok(()), |expected| check_length(path, expected, None))
}

fn check_own(file: &mut RasterFile, dataset: &Dataset, seen: &mut BTreeSet<PathBuf>) -> Result<()> {
    let envi_number = |key| {
        let value = dataset.metadata_item(key, "ENVI");
        value.and_then(|value| value.trim().parse::<u32>().ok()).map_or(0, u64::from)
    };
    let line = (file.size.cols * file.bands * file.sample_type.bytes()) as u64;
    match (&file.address.access, &*file.driver) {
        (Access::Raw(layout), _) => check_length(&file.path, layout.file_bytes(), Some(line)),
        (_, "ENVI" | "ISCE" | "ROI_PAC" | "EHdr") if envi_number("file_compression") == 0 => {
            let is_packed = |band: gdal::raster::RasterBand| {
                band.metadata_item("NBITS", "IMAGE_STRUCTURE").is_some()
            };
            if dataset.rasterband(1).is_ok_and(is_packed) {
                return Ok(());
            }
            let expected = envi_number("header_offset") + file.size.rows as u64 * line;
            // GDAL does not tell the bytes that an EHdr header skips.
            check_length(&file.path, expected, (file.driver != "EHdr").then_some(line))
        }
        (_, "GTiff") => check_length(&file.path, end_of_last_block(file, dataset)?, None),
        (_, "netCDF" | "GMT") => check_netcdf(&file.path),
        (_, "VRT") => check_sources(file, dataset, seen),
        _ => Ok(()),
    }
}

/// Fails if a file is shorter than `expected`. With a `line` or more to spare, the header is of
/// another file.
fn check_length(path: &Path, expected: u64, line: Option<u64>) -> Result<()> {
    let Some(vsi::Stat { bytes, .. }) = vsi::stat(path) else { return Ok(()) };
    if bytes < expected {
        refuse!(path, "is cut short: it has {bytes} bytes, and its header describes {expected}");
    }
    if line.is_some_and(|line| bytes - expected >= line) {
        refuse!(
            path,
            "has {bytes} bytes, and its header describes only {expected}; check the header's size and type"
        );
    }
    Ok(())
}

fn end_of_last_block(file: &RasterFile, dataset: &Dataset) -> Result<u64> {
    let (across, down) =
        ((file.size.cols - 1) / file.block.cols, (file.size.rows - 1) / file.block.rows);
    let end = catch_gdal_errors(|| {
        let band = dataset.rasterband(file.bands)?;
        let number = |key: &str| {
            band.metadata_item(&format!("BLOCK_{key}_{across}_{down}"), "TIFF")?.parse::<u64>().ok()
        };
        Ok(number("OFFSET").zip(number("SIZE")).map_or(0, |(at, bytes)| at.saturating_add(bytes)))
    });
    end.map_err(|cause| file.cannot_read(cause))
}

/// Checks a VRT's sources. GDAL lists those of a VRT's sources that exist, but not what they are
/// made of, and checks none.
fn check_sources(
    file: &mut RasterFile,
    dataset: &Dataset,
    seen: &mut BTreeSet<PathBuf>,
) -> Result<()> {
    if Connection::parse(&file.path, Path::new("")).is_some() {
        file.block = USUAL_BLOCK;
        return Ok(());
    }
    let xml = dataset.metadata_domain("xml:VRT").unwrap_or_default().concat();
    let document = Document::parse(&xml).context(|| file.path.display())?;
    // Relative names count from where a link leads.
    let own = if file.path.is_symlink() { file.path.canonicalize().ok() } else { None };
    let folder = own.as_ref().unwrap_or(&file.path).parent().unwrap_or(Path::new("")).to_owned();
    let mut block = None;
    // The fault of a source is the VRT's, which is the file that was given.
    let path = file.path.clone();
    let blame = |error: Error| {
        Error::new(error.kind().clone(), format!("in {}: {error}", path.display())).in_file(&path)
    };
    for VrtSource { owner, name, base, is_raw, .. } in vrt_sources(&document, &folder) {
        let source = Connection::parse(name.as_ref(), base).map_or(base.join(name), |it| it.file);
        if vsi::stat(&source).is_none() {
            // A name that is no path, such as a URL, fails when it is read.
            if !name.contains([':', '\u{fffd}']) && !owner.has_tag_name("Overview") {
                refuse!(file.path, "is made from {}, which is missing", source.display());
            }
        } else if is_raw {
            check_length(&source, raw_band_end(owner, file), None).map_err(blame)?;
            block = Some(Shape::new(1, file.size.cols));
        } else {
            // A mosaic may have thousands of these, and they fail when they are read.
            let stands_alone = ["tif", "tiff", "jp2"].contains(&&*extension(&source));
            let is_complex = file.sample_type.is_complex();
            if stands_alone && !is_complex {
                continue;
            }
            if let Some(part) = check_part(&source, seen).map_err(blame)? {
                let cols = if part.is_striped() { file.size.cols } else { part.block.cols };
                block = block.or(is_complex.then_some(Shape::new(part.block.rows, cols)));
                file.files.extend(part.files.into_iter().skip(1));
            }
            // GDAL does not list the file of a subdataset.
            if name.contains(':') && !file.files.contains(&source) {
                file.files.push(source);
            }
        }
    }
    file.block = block.unwrap_or(USUAL_BLOCK);
    Ok(())
}

fn raw_band_end(band: Node, file: &RasterFile) -> u64 {
    // Offsets may be negative, and then the first pixel is the furthest.
    let offset = |key: &str| {
        let text = band.children().find(|child| child.has_tag_name(key)).and_then(|it| it.text());
        text.and_then(|text| text.trim().parse::<u64>().ok()).unwrap_or(0)
    };
    let along = |key: &str, count: usize| offset(key).saturating_mul(count as u64 - 1);
    let last =
        along("LineOffset", file.size.rows).saturating_add(along("PixelOffset", file.size.cols));
    last.saturating_add(offset("ImageOffset")).saturating_add(file.sample_type.bytes() as u64)
}
