//! The search for interferograms to unwrap, and for the coherence of each.

use crate::prelude::*;
use crate::processors::{ask, gather};

/// Returns a file's name without its format's extension, split before the last dot: `a.int.tif` is
/// `a` and `int`.
fn name_and_kind(path: &Path) -> (String, String) {
    const FORMATS: [&str; 8] = ["tif", "tiff", "vrt", "img", "bsq", "dat", "bin", "grd"];
    let is_format = FORMATS.contains(&&*extension(path));
    let bare = if is_format { path.with_extension("") } else { path.to_owned() };
    let kind = extension(&bare);
    let is_kind =
        ["int", "cor", "unw", "conncomp", "height", "slc", "rslc", "cslc"].contains(&&*kind);
    if is_kind { (stem(&bare), kind) } else { (name(&bare), String::new()) }
}

/// Returns `NAME.cor.tif` beside the interferogram, or the same in its own format.
fn coherence_beside(path: &Path, folders: &Folders) -> Option<PathBuf> {
    let name = name_and_kind(path).0;
    let own = path.extension().unwrap_or_default().to_string_lossy();
    let candidates =
        [format!("{name}.cor.{own}"), format!("{name}.cor.tif"), format!("{name}.cor")];
    candidates.into_iter().find_map(|name| folders.beside(path, &name))
}

/// Returns the name that the results of `path` get. A file in a pair's folder takes that folder's dates.
fn output_name(path: &Path) -> String {
    let (own, folder) = (name_and_kind(path).0, parent_name(path));
    match Date::pair_in(&own).is_none() && names_a_pair(&folder).is_some() {
        true => format!("{folder}_{own}"),
        false => own,
    }
}

fn wrapped_in(folder: &Path, search: &Search) -> Result<Vec<PathBuf>> {
    let mut found = search.folders.list(folder)?;
    found.retain(|path| name_and_kind(path).1 == "int" && !search.folders.is_vrt_header(path));
    if found.is_empty() {
        gather(|it| Ok(it.other_interferograms(folder, search)))
    } else {
        Ok(found)
    }
}

/// Lists the interferograms of `folder`, or else of its pairs' folders.
fn wrapped_under(folder: &Path, search: &Search) -> Result<Vec<PathBuf>> {
    let mut found = wrapped_in(folder, search)?;
    let is_pair = |name: &str| found.is_empty() && names_a_pair(&name.to_uppercase()).is_some();
    for pair in search.folders.matching(folder, is_pair).into_iter().filter(|it| vsi::is_folder(it))
    {
        // ISCE2 keeps each pair before and after its filter.
        let all = wrapped_in(&pair, search)?;
        let filtered =
            Vec::from_iter(all.iter().filter(|it| name(it).starts_with("filt_")).cloned());
        found.extend(if filtered.is_empty() { all } else { filtered });
    }
    Ok(found)
}

/// An interferogram or a wrapped phase that [`list_wrapped`] found.
pub struct WrappedFile {
    /// The path of the file.
    pub path: PathBuf,
    /// The name that the file's results get.
    name: String,
    /// The file's description, if a processor's product includes it.
    product: Option<PairLayer>,
    search: Rc<Search<'static>>,
}

impl WrappedFile {
    /// Opens the file, or the part `crop` of it. Without a `coherence` file, one beside it is looked for.
    ///
    /// # Errors
    ///
    /// Fails if it is another kind of layer, if a file cannot be read, or if their grids differ.
    pub fn open(
        &self,
        coherence: Option<&Path>,
        mask: Option<&Path>,
        crop: Option<Rect>,
    ) -> Result<Wrapped> {
        let Self { path, search, .. } = self;
        let mut layer = match self.product.clone() {
            Some(PairLayer { role, format, .. }) if role != Some(Role::Wrapped) => {
                refuse!(path, "is a layer of {format}'s that is not a wrapped phase")
            }
            Some(layer) => layer,
            None => loose_layer(path, coherence.is_none(), search)?,
        };
        layer.coherence =
            coherence.map(|it| search.address_of(it)).transpose()?.or(layer.coherence);
        Wrapped::open(layer, self.name.clone(), mask, crop)
    }
}

/// Returns the [`output_name`], with a product's dates in front if it has none.
fn dated_name(path: &Path, layer: &PairLayer) -> String {
    let own = output_name(path);
    match layer.dates.as_ref().filter(|_| Date::pair_in(&own).is_none()) {
        Some(Sourced { value: [first, second], .. }) => {
            format!("{first}_{second}_{}", name_and_kind(path).0)
        }
        None => own,
    }
}

fn loose_layer(path: &Path, needs_coherence: bool, search: &Search) -> Result<PairLayer> {
    let raw = ask(|processor| processor.raw_layer(path, search))?;
    let layer = raw.unwrap_or_else(|| PairLayer::new("GDAL", path.into()));
    let (file, dataset) = RasterFile::open(layer.address.clone())?;
    let (name, kind) = name_and_kind(path);
    let has_one_date = Date::find_all(&name).count() == 1 || tag(&dataset, "DATE").is_some();
    let is_pair = kind == "int" || tag(&dataset, "SECOND_DATE").is_some();
    if kind.ends_with("slc") || file.sample_type.is_complex() && has_one_date && !is_pair {
        refuse!(
            path,
            "is an SLC, by its name or tags; run `interfere` first or, if it is an interferogram, name it NAME.int.tif"
        );
    }
    if !["", "int"].contains(&&*kind) {
        refuse!(path, "is a .{kind} file, and not a wrapped phase");
    }
    let beside = coherence_beside(path, &search.folders).filter(|_| needs_coherence);
    Ok(PairLayer { coherence: beside.map(|it| search.address_of(&it)).transpose()?, ..layer })
}

/// Lists the interferograms that `inputs` name. A folder gives its `NAME.int.tif` and `NAME.int`, by name.
///
/// # Errors
///
/// Fails if a folder holds none, or if the results of two would have the same name.
pub fn list_wrapped(inputs: &[PathBuf]) -> Result<Vec<WrappedFile>> {
    let search = Rc::new(Search::default());
    let (folders, mut paths) = (&search.folders, Vec::new());
    for input in inputs {
        if !vsi::is_folder(input) {
            paths.push(input.clone());
            continue;
        }
        let by_name = |folder: &Path| wrapped_under(folder, &search);
        let Some((found, _)) = search.pair_files(input, Role::Wrapped, by_name)? else {
            refuse!(
                input,
                "holds no NAME.int.tif; list the files or, if they are SLCs, run `interfere` first"
            );
        };
        paths.extend(found);
    }
    // A pattern such as `*.tif` names the coherence too.
    let phases = paths.iter().filter(|path| name_and_kind(path).1 != "cor");
    let coherences = Vec::from_iter(phases.filter_map(|path| coherence_beside(path, folders)));
    paths.retain(|path| !coherences.contains(path));
    let (mut names, mut files) = (BTreeMap::new(), Vec::new());
    for path in &paths {
        let product = search.product_layer(path)?;
        let name = product.as_ref().map_or_else(|| output_name(path), |it| dated_name(path, it));
        if let Some(other) = names.insert(name.clone(), path) {
            refuse!(
                other,
                "and {} would give outputs of the same name; unwrap them into two folders",
                path.display()
            );
        }
        files.push(WrappedFile { path: path.clone(), name, product, search: Rc::clone(&search) });
    }
    Ok(files)
}
