//! Keeps a process that works for a web page within some folders, whatever its files refer to.

use gdal::DriverManager;
use roxmltree::{Document, Node};

use crate::prelude::*;
use crate::source::folders::lower_name;
use crate::vsi::confined::{FOLDERS, check_inside, real_place};
use crate::vsi::{self, read_text};

/// Many other formats are a list of files or of servers.
const DRIVERS: [&str; 14] = [
    "GTiff",
    "VRT",
    "ENVI",
    "EHdr",
    "ISCE",
    "ROI_PAC",
    "PNG",
    "JPEG",
    "JP2OpenJPEG",
    "HDF5",
    "HDF5Image",
    "GPKG",
    "MEM",
    "Memory",
];

/// The elements of a VRT that run no code and, but for `SourceFilename`, name no file.
const ELEMENTS: &str = "VRTDataset SRS GeoTransform GCPList GCP Metadata MDI VRTRasterBand Description UnitType \
    Offset Scale NoDataValue HideNoDataValue ColorInterp ColorTable Entry MaskBand SimpleSource ComplexSource \
    SourceFilename SourceBand SourceProperties SrcRect DstRect NODATA ScaleOffset ScaleRatio UseMaskBand \
    ByteOrder ImageOffset PixelOffset LineOffset";
const ATTRIBUTES: &str = "rasterXSize rasterYSize dataAxisToSRSAxisMapping Projection Id Info Pixel Line X Y Z \
    domain key dataType band blockXSize blockYSize subClass c1 c2 c3 c4 resampling relativeToVRT shared \
    RasterXSize RasterYSize DataType BlockXSize BlockYSize xOff yOff xSize ySize";

/// Confines the reading and writing of rasters, lists and outputs to `folders`.
///
/// The confinement holds for the whole process and all its jobs, and cannot be lifted: only the
/// first call counts. It also removes GDAL's drivers for formats that can refer to other files.
///
/// # Errors
///
/// Fails if a folder does not exist.
pub fn confine(folders: &[PathBuf]) -> Result<()> {
    let real = folders
        .iter()
        .map(|it| vsi::canonical(it).context(|| format!("cannot open {}", it.display())));
    if FOLDERS.set(real.collect::<Result<_>>()?).is_ok() {
        let others =
            Vec::from_iter(DriverManager::all().filter(|it| !DRIVERS.contains(&&*it.short_name())));
        others.iter().for_each(DriverManager::deregister_driver);
    }
    Ok(())
}

/// Fails if the process is confined and GDAL would open anything outside to read the raster at `path`.
pub(crate) fn check_raster(path: &Path) -> Result<()> {
    let is_our_own = path.parent().is_some_and(|it| it.to_string_lossy().starts_with("/vsimem"))
        && path.to_string_lossy().starts_with("/vsimem/swathflow-");
    if FOLDERS.get().is_none() || is_our_own {
        return Ok(());
    }
    let (mut pending, mut seen) = (vec![path.to_owned()], BTreeSet::new());
    while let Some(file) = pending.pop() {
        check_inside(&file).context(|| path.display())?;
        let place = vsi::absolute(&file).ok().map(|it| vsi::resolved(&it));
        if !seen.insert(place) || !vsi::is_file(&file) {
            continue;
        }
        let stem = format!("{}.", lower_name(&file.with_extension("")));
        let beside = vsi::list(file.parent().unwrap_or(&file))?;
        for sidecar in beside.into_iter().filter(|it| lower_name(it).starts_with(&stem)) {
            check_inside(&sidecar)?;
            let is_raster = [".ovr", ".msk"].iter().any(|end| lower_name(&sidecar).ends_with(end));
            pending.extend(is_raster.then_some(sidecar));
        }
        if has_format(&file, c"HDF5") && !crate::hdf5_library::is_self_contained(&file) {
            refuse!(
                file,
                "is not served: it is damaged, not on a disk, or has arrays in other files, or HDF5 was built without thread safety"
            );
        }
        let overviews = || Ok(Dataset::open(&file)?.metadata_item("OVERVIEW_FILE", "OVERVIEWS"));
        if has_format(&file, c"VRT") {
            let unserved = || format!("{} is a VRT that is not served", file.display());
            pending.extend(sources_of(&file).context(unserved)?);
        } else if catch_gdal_errors(overviews).is_ok_and(|it| it.is_some()) {
            refuse!(file, "names a file of overviews, and is not served");
        }
    }
    Ok(())
}

fn has_format(path: &Path, driver: &std::ffi::CStr) -> bool {
    let Ok(name) = crate::gdal_calls::c_path(path) else { return false };
    let only = [driver.as_ptr(), std::ptr::null()];
    // SAFETY: takes a C string and lists that end in null. It reads only the start of the file.
    !unsafe { gdal_sys::GDALIdentifyDriverEx(name.as_ptr(), 0, only.as_ptr(), std::ptr::null()) }
        .is_null()
}

fn sources_of(vrt: &Path) -> Result<Vec<PathBuf>> {
    let (text, mut sources) = (read_text(vrt)?, Vec::new());
    let document = Document::parse(&text).context(|| "it cannot be parsed")?;
    let real = real_place(vrt).unwrap_or(vrt.to_owned());
    let is_among = |list: &str, name: &str| list.split_whitespace().any(|known| known == name);
    for node in document.descendants().filter(Node::is_element) {
        let name = node.tag_name().name();
        let is_plain = |it: roxmltree::Attribute| match it.name() {
            "subClass" => ["VRTRawRasterBand", "VRTSourcedRasterBand"].contains(&it.value()),
            "domain" => !it.value().eq_ignore_ascii_case("OVERVIEWS"),
            other => is_among(ATTRIBUTES, other),
        };
        if !is_among(ELEMENTS, name) || !node.attributes().all(is_plain) {
            bail!("its element {name} could lead anywhere");
        }
        if name == "SourceFilename" {
            // Without entities or spaces at its ends, GDAL's parser reads the same name.
            let source = node
                .text()
                .filter(|it| text[node.range()].ends_with(&format!(">{it}</SourceFilename>")));
            let source = source.filter(|it| {
                node.children().count() == 1 && it.trim() == *it && !it.contains([':', '\\'])
            });
            match (source, node.attribute("relativeToVRT")) {
                (Some(source), _) if source.starts_with('/') => {
                    sources.push(vsi::translated(source.as_ref())?)
                }
                (Some(source), Some("1")) => sources.push(real.with_file_name("").join(source)),
                _ => bail!("one of its sources is not a plain path"),
            }
        }
    }
    Ok(sources)
}
