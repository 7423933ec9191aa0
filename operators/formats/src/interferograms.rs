//! Which files are interferograms to unwrap, and the coherence of each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use swathflow_raster::source::folders::{Folders, name, names_a_pair, parent_name};
use swathflow_raster::source::{Date, Fact, PairLayer, RasterFile, Role, Wrapped};
use swathflow_raster::{tag, vsi};
use swathflow_tiles::{Rect, Result, bail};

use crate::processors::ask;
use crate::search::Search;

/// A file's name without its format's extension, split before the last dot: `a.int.tif` is `a` and `int`.
fn name_and_kind(path: &Path) -> (String, String) {
    let is_format = |extension: &std::ffi::OsStr| {
        ["tif", "tiff", "vrt", "img", "bsq", "dat", "bin", "grd"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    };
    let bare = if path.extension().is_some_and(is_format) {
        path.with_extension("")
    } else {
        path.to_owned()
    };
    let kind = bare.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_kind =
        ["int", "cor", "unw", "conncomp", "height", "slc", "rslc", "cslc"].contains(&&*kind);
    let name = if is_kind { bare.file_stem() } else { bare.file_name() };
    (
        name.unwrap_or_default().to_string_lossy().into_owned(),
        if is_kind { kind } else { String::new() },
    )
}

/// `NAME.cor.tif` beside the interferogram, or the same in its own format.
fn coherence_beside(path: &Path, folders: &Folders) -> Option<PathBuf> {
    let (name, own) =
        (name_and_kind(path).0, path.extension().unwrap_or_default().to_string_lossy());
    let candidates =
        [format!("{name}.cor.{own}"), format!("{name}.cor.tif"), format!("{name}.cor")];
    candidates.into_iter().find_map(|name| folders.beside(path, &name))
}

/// What its results are named after. One in a pair's folder takes the dates from that.
fn output_name(path: &Path) -> String {
    let (own, folder) = (name_and_kind(path).0, parent_name(path));
    match Date::pair_in(&own).is_none() && names_a_pair(&folder).is_some() {
        true => format!("{folder}_{own}"),
        false => own,
    }
}

fn wrapped_in(folder: &Path, folders: &Folders) -> Result<Vec<PathBuf>> {
    let mut found = folders.list(folder)?;
    found.retain(|path| name_and_kind(path).1 == "int" && !folders.is_vrt_header(path));
    // GAMMA's differential interferograms.
    Ok(if found.is_empty() {
        folders.matching(folder, |name| name.ends_with(".diff"))
    } else {
        found
    })
}

/// Lists those of `folder` or else of its pairs' folders.
fn wrapped_under(folder: &Path, folders: &Folders) -> Result<Vec<PathBuf>> {
    let mut found = wrapped_in(folder, folders)?;
    let is_pair = |name: &str| found.is_empty() && names_a_pair(&name.to_uppercase()).is_some();
    for pair in folders.matching(folder, is_pair).into_iter().filter(|it| vsi::is_folder(it)) {
        // ISCE2 keeps each pair before and after its filter.
        let all = wrapped_in(&pair, folders)?;
        let filtered =
            Vec::from_iter(all.iter().filter(|it| name(it).starts_with("filt_")).cloned());
        found.extend(if filtered.is_empty() { all } else { filtered });
    }
    Ok(found)
}

/// Opens the interferogram or wrapped phase at `path`. Without a `coherence` file, one beside it is looked for.
///
/// # Errors
/// If it is another layer, or cannot be read.
pub fn open_wrapped(
    path: &Path,
    coherence: Option<&Path>,
    mask: Option<&Path>,
    crop: Option<Rect>,
) -> Result<Wrapped> {
    let search = Search::default();
    let (mut layer, name) = match search.product_layer(path)? {
        Some(layer) if layer.role != Some(Role::Wrapped) => {
            bail!("{} is a layer of {}'s that is not a wrapped phase", path.display(), layer.format)
        }
        Some(layer) => (layer.clone(), dated_name(path, &layer)),
        None => (loose_layer(path, coherence.is_none(), &search)?, output_name(path)),
    };
    layer.coherence = coherence.map(|it| search.address_of(it)).transpose()?.or(layer.coherence);
    Wrapped::open(layer, name, mask, crop)
}

/// The same as [`output_name`], with a product's dates if that lacks them.
fn dated_name(path: &Path, layer: &PairLayer) -> String {
    let own = output_name(path);
    match layer.dates.as_ref().filter(|_| Date::pair_in(&own).is_none()) {
        Some(Fact { value: [first, second], .. }) => {
            format!("{first}_{second}_{}", name_and_kind(path).0)
        }
        None => own,
    }
}

fn loose_layer(path: &Path, needs_coherence: bool, search: &Search) -> Result<PairLayer> {
    let raw = ask(|processor| processor.raw_layer(path, search))?;
    let layer = raw.unwrap_or_else(|| PairLayer::new("GDAL", path.into()));
    let ((file, dataset), (name, kind), shown) =
        (RasterFile::open(layer.address.clone())?, name_and_kind(path), path.display());
    let has_one_date = Date::find_all(&name).count() == 1 || tag(&dataset, "DATE").is_some();
    let is_pair = kind == "int" || tag(&dataset, "SECOND_DATE").is_some();
    if kind.ends_with("slc") || file.sample_type.is_complex() && has_one_date && !is_pair {
        bail!(
            "{shown} is an SLC, by its name or tags; run `interfere` first or, if it is an interferogram, name it NAME.int.tif"
        );
    }
    if !["", "int"].contains(&&*kind) {
        bail!("{shown} is a .{kind} file, and not a wrapped phase");
    }
    let beside = coherence_beside(path, &search.folders).filter(|_| needs_coherence);
    Ok(PairLayer { coherence: beside.map(|it| search.address_of(&it)).transpose()?, ..layer })
}

/// The interferograms that `inputs` name. A folder gives its `NAME.int.tif` and `NAME.int`, by name.
pub fn list_wrapped(inputs: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let search = Search::default();
    let (folders, mut paths) = (&search.folders, Vec::new());
    for input in inputs {
        if !vsi::is_folder(input) {
            paths.push(input.clone());
            continue;
        }
        let by_name = |folder: &Path| wrapped_under(folder, folders);
        let Some((found, _)) = search.pair_files(input, Role::Wrapped, by_name)? else {
            bail!(
                "{} holds no NAME.int.tif; list the files or, if they are SLCs, run `interfere` first",
                input.display()
            );
        };
        paths.extend(found);
    }
    // A pattern such as `*.tif` names the coherence too.
    let coherences = Vec::from_iter(
        paths
            .iter()
            .filter(|path| name_and_kind(path).1 != "cor")
            .filter_map(|path| coherence_beside(path, folders)),
    );
    paths.retain(|path| !coherences.contains(path));
    let mut names = BTreeMap::new();
    for path in &paths {
        let product = search.product_layer(path)?;
        let own = product.map_or_else(|| output_name(path), |layer| dated_name(path, &layer));
        if let Some(other) = names.insert(own, path) {
            bail!(
                "{} and {} would give outputs of the same name; unwrap them into two folders",
                other.display(),
                path.display()
            );
        }
    }
    Ok(paths)
}
