//! A SAFE folder or its zip: the manifest, and the annotations and measurements of one polarisation.

use std::sync::LazyLock;

use jiff::civil::DateTime;
use regex_lite::Regex;
use swathflow_raster::Archive;

use super::xml::{Element, XmlFile};
use super::{AnnotatedBurst, Swath};
use crate::prelude::*;

const MANIFEST: &str = "manifest.safe";
/// The first version of ESA's processor that removes the phase of the elevation antenna pattern.
const FIRST_CORRECTED: f64 = 2.43;
/// The deepest that products lie in a folder, as in `2023/09/`.
const DEPTH: usize = 3;

static PRODUCT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^s1[a-z]_\w\w_[a-z]{3}\w_.*\.(safe|zip)$").expect("the pattern is valid")
});

/// An annotation's path within a product, with its stem and its polarisation.
static ANNOTATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^annotation/(s1[a-z]-\w+-\w+-([hv][hv])-[^/]*)\.xml$")
        .expect("the pattern is valid")
});

/// Lists the Sentinel-1 products that `inputs` are or hold, each once. One that has a file in `set_aside` is left out.
///
/// # Errors
///
/// Fails if a folder cannot be listed, or if some inputs are products and another is not.
pub fn find_products(
    inputs: &[PathBuf],
    set_aside: Option<&BTreeSet<PathBuf>>,
) -> Result<Vec<PathBuf>> {
    let (mut found, mut stray) = (Vec::new(), None);
    for input in inputs {
        let count = found.len();
        match &*extension(input) {
            _ if lower_name(input) == MANIFEST => found.push(parent(input)),
            "zip" if vsi::is_file(input) => found.push(input.clone()),
            _ => add_products(input, DEPTH, &mut found)?,
        }
        stray = stray.or((found.len() == count && !vsi::is_folder(input)).then_some(input));
    }
    if let Some(stray) = stray.filter(|_| !found.is_empty()) {
        refuse!(
            stray,
            "is not there, or is no Sentinel-1 product; give --dem once for each tile of a DEM, or their folder"
        );
    }
    let mut seen = BTreeSet::new();
    let is_whole =
        |path: &PathBuf| set_aside.is_none_or(|all| !all.iter().any(|file| file.starts_with(path)));
    found
        .retain(|path| is_whole(path) && seen.insert(vsi::canonical(path).unwrap_or(path.clone())));
    Ok(found)
}

fn add_products(path: &Path, depth: usize, found: &mut Vec<PathBuf>) -> Result<()> {
    if !vsi::is_folder(path) {
        let is_product =
            PRODUCT.is_match(&name(path)) && vsi::is_file(path) || is_renamed_zip(path);
        found.extend(is_product.then(|| path.to_owned()));
    } else if vsi::is_file(&path.join(MANIFEST)) {
        found.push(path.to_owned());
    } else {
        let count = found.len();
        for inner in if depth > 0 { vsi::list(path)? } else { Vec::new() } {
            // A folder within may be another user's, or hold orbits by the thousand.
            if ["", "safe", "zip"].contains(&&*extension(&inner)) {
                drop(add_products(&inner, depth - 1, found));
            }
        }
        // It is refused by name when it is opened.
        found.extend(
            (found.len() == count && PRODUCT.is_match(&name(path))).then(|| path.to_owned()),
        );
    }
    Ok(())
}

fn is_renamed_zip(path: &Path) -> bool {
    let holds_manifest = |zip: Archive| zip.names().iter().any(|it| it.ends_with(MANIFEST));
    // Orbits and tiles of a DEM come by the thousand.
    let is_other = [".eof.zip", ".hgt.zip"].iter().any(|end| lower_name(path).ends_with(end));
    extension(path) == "zip" && !is_other && Archive::open(path).is_ok_and(holds_manifest)
}

/// The files of a product, by their paths within it.
enum Container {
    Folder(PathBuf),
    /// The zip, and the path of the product's folder in it.
    Zip(PathBuf, Box<Archive>, String),
}

impl Container {
    fn open(path: &Path) -> Result<Self> {
        if vsi::is_folder(path) {
            return match vsi::is_file(&path.join(MANIFEST)) {
                true => Ok(Self::Folder(path.to_owned())),
                false => {
                    // A watch can set aside only a file.
                    let blamed = files_below(path, DEPTH, &Folders::default())
                        .pop()
                        .unwrap_or(path.to_owned());
                    bail!(in blamed, "{} has no {MANIFEST}, so it is not a whole product", path.display())
                }
            };
        }
        let archive = Archive::open(path)?;
        let is_root = |root: &&str| root.is_empty() || root.ends_with('/');
        let roots = Vec::from_iter(
            archive
                .names()
                .iter()
                .filter_map(|it| it.strip_suffix(MANIFEST).filter(is_root).map(String::from)),
        );
        match &roots[..] {
            [root] => Ok(Self::Zip(path.to_owned(), Box::new(archive), root.clone())),
            _ => refuse!(
                path,
                "holds {} files called {MANIFEST}, and a Sentinel-1 product has one",
                roots.len()
            ),
        }
    }

    fn names(&self) -> Vec<String> {
        match self {
            Self::Zip(_, archive, root) => archive
                .names()
                .iter()
                .filter_map(|it| it.strip_prefix(root).map(String::from))
                .collect(),
            Self::Folder(path) => {
                let files = |folder| {
                    vsi::list(&path.join(folder))
                        .into_iter()
                        .flatten()
                        .map(move |it| format!("{folder}/{}", name(&it)))
                };
                ["annotation", "measurement"].into_iter().flat_map(files).collect()
            }
        }
    }

    fn xml(&mut self, name: &str) -> Result<XmlFile> {
        match self {
            Self::Folder(path) => XmlFile::read(&path.join(name)),
            Self::Zip(path, archive, root) => {
                let text = archive.read_text(&format!("{root}{name}"))?;
                Ok(XmlFile {
                    text,
                    path: path.clone(),
                    name: format!("{name} in {}", path.display()),
                })
            }
        }
    }
}

/// A Sentinel-1 IW SLC product, in one polarisation.
#[derive(Clone, Debug)]
pub struct Product {
    /// The folder or the zip.
    pub path: PathBuf,
    /// The zip, or the manifest and the annotations that were read.
    pub files: Vec<PathBuf>,
    /// The version of ESA's processor.
    pub ipf_version: f64,
    /// All that it has, such as `VV`.
    pub polarisations: Vec<String>,
    /// The one that was read.
    pub polarisation: String,
    /// The swaths that have bursts, each with the path of its measurement within the product, if that is there.
    pub swaths: Vec<(Swath, Option<String>)>,
    /// The measurements that the manifest lists, and that are not there.
    pub(super) missing: Vec<String>,
    /// Whether it has the annotation of IW2.
    pub(super) has_middle_swath: bool,
}

impl Product {
    /// Reads the product at `path` in the `wanted` polarisation if it has that, and else in VV or HH.
    ///
    /// # Errors
    ///
    /// Fails if it cannot be read, is not an IW SLC, or has no burst.
    pub fn open(path: &Path, wanted: Option<&str>) -> Result<Self> {
        let mut container = Container::open(path)?;
        let manifest = container.xml(MANIFEST)?;
        let (ipf_version, tracks) = manifest.parse(|root| read_manifest(root, path))?;
        let names = container.names();
        let annotations = Vec::from_iter(names.iter().filter_map(|it| ANNOTATION.captures(it)));
        let polarisations =
            Vec::from_iter(BTreeSet::from_iter(annotations.iter().map(|it| it[2].to_uppercase())));
        let choices =
            [&*wanted.unwrap_or_default().to_uppercase(), "VV", "HH", "VH", "HV"].map(String::from);
        let polarisation =
            choices.into_iter().find(|it| polarisations.contains(it)).unwrap_or_default();
        let (mut files, mut swaths, mut missing) =
            (vec![manifest.path.clone()], Vec::new(), Vec::new());
        for annotation in annotations.iter().filter(|it| it[2].eq_ignore_ascii_case(&polarisation))
        {
            let (file, measurement) =
                (container.xml(&annotation[0])?, format!("measurement/{}.tiff", &annotation[1]));
            let swath = file.parse(|root| Swath::read(root, tracks))?;
            let is_there = names.contains(&measurement);
            missing.extend(
                (!is_there && !swath.bursts.is_empty() && manifest.text.contains(&measurement))
                    .then(|| measurement.clone()),
            );
            swaths.push((swath, is_there.then_some(measurement)));
            files.push(file.path);
        }
        // The processor has allowed for the satellite's motion under an echo from the middle of IW2.
        let middle_delay = swaths.iter().find(|it| it.0.number == 2).map(|it| it.0.middle_delay);
        if let Some(delay) = middle_delay {
            let bursts = swaths.iter_mut().flat_map(|(swath, _)| &mut swath.bursts);
            bursts
                .flat_map(|burst| &mut burst.radar.timing)
                .for_each(|timing| timing.bistatic_delay = delay);
        }
        swaths.retain(|(swath, _)| !swath.bursts.is_empty());
        if swaths.is_empty() {
            bail!(in files[0], "{} has no annotation with a burst", path.display());
        }
        files.dedup();
        Ok(Self {
            path: path.to_owned(),
            files,
            ipf_version,
            polarisations,
            polarisation,
            swaths,
            missing,
            has_middle_swath: middle_delay.is_some(),
        })
    }

    /// Lists the bursts of all swaths.
    pub fn bursts(&self) -> impl Iterator<Item = &AnnotatedBurst> {
        self.swaths.iter().flat_map(|(swath, _)| &swath.bursts)
    }

    /// Returns the times of its first and its last line.
    pub fn span(&self) -> [DateTime; 2] {
        let times = || self.bursts().flat_map(AnnotatedBurst::span);
        [times().min(), times().max()].map(Option::unwrap_or_default)
    }

    /// Names the satellite, as in `S1A`.
    pub fn mission(&self) -> &str {
        &self.swaths[0].0.mission
    }

    /// Describes the orbit file that it needs.
    pub fn needed_orbit_file(&self) -> String {
        super::orbits::needed_file(self.mission(), self.span()[0])
    }

    /// Returns the box around its bursts, by the orbit and the heights of the geolocation grid.
    pub fn footprint(&self) -> Option<Bbox> {
        let of_swath = |(swath, _): &(Swath, _)| {
            let height = swath.grid.iter().map(|point| point.1).sum::<f64>()
                / swath.grid.len().max(1) as f64;
            Vec::from_iter(swath.bursts.iter().flat_map(|burst| burst.radar.outline(height)))
        };
        Bbox::around(self.swaths.iter().flat_map(of_swath).map(LonLat::from))
    }

    /// Returns why its phase cannot be paired with that of later products, if it cannot.
    pub fn antenna_flaw(&self) -> Option<String> {
        (self.ipf_version < FIRST_CORRECTED).then(|| {
            format!(
                "was made by IPF {:.2}, and before {FIRST_CORRECTED} (March 2015) the phase of the elevation antenna pattern was left in, which is not corrected here",
                self.ipf_version
            )
        })
    }

    /// Opens the `measurement` of one of its swaths, which has this `size`. Returns that, and the file that holds it.
    pub(super) fn measurement(
        &self,
        measurement: &str,
        size: Shape,
    ) -> Result<(MeasurementFile, PathBuf)> {
        match Container::open(&self.path)? {
            Container::Folder(path) => {
                Ok((MeasurementFile::open(&path.join(measurement), size)?, path.join(measurement)))
            }
            Container::Zip(path, mut archive, root) => Ok((
                MeasurementFile::zipped(archive.member(&format!("{root}{measurement}"))?, size)?,
                path,
            )),
        }
    }
}

/// Returns the processor's version, and the tracks on which the `product` starts and ends.
fn read_manifest(root: Element, product: &Path) -> Result<(f64, [u32; 2])> {
    for (name, wanted) in [("productType", "SLC"), ("mode", "IW")] {
        if let Some(own) = root.all(name).map(Element::text).next().filter(|own| *own != wanted) {
            let why = if own == "GRD" { ", which has no phase" } else { "" };
            bail!(in root.file.path, "{} is a {own} product{why}; only IW SLC products can be geocoded", product.display());
        }
    }
    let is_ipf = |it: &Element| it.attribute("name").is_some_and(|name| name.contains("IPF"));
    let version =
        root.all("software").find(is_ipf).and_then(|it| it.attribute("version")?.parse().ok());
    let version = version.ok_or_else(|| {
        root.fault(format_args!("does not give the version of the Sentinel-1 IPF"))
    })?;
    let tracks = Vec::from_iter(
        root.all("relativeOrbitNumber")
            .map(|it| it.text().parse().ok().filter(|it| (1..=175).contains(it))),
    );
    match (tracks.first(), tracks.last()) {
        (Some(&Some(start)), Some(&Some(stop))) => Ok((version, [start, stop])),
        _ => Err(root.fault(format_args!("has no <relativeOrbitNumber> from 1 to 175"))),
    }
}
