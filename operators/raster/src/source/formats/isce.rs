//! ISCE2's topsStack and stripmapStack: raw files that a VRT or an XML file describes, or VRTs alone.

use std::path::{Path, PathBuf};

use roxmltree::Document;

use super::{Claim, Search};
use crate::source::folders::{
    Folders, ancestors, extension, lower_name, name, parent, parent_name,
};
use crate::source::slc::Alignment;
use crate::source::text::Keys;
use crate::source::{Date, Fact, Flattening, Slc, read_text};
use crate::vsi;

/// A project's folder is this far above `merged/SLC/D/D.slc` and `merged/interferograms/D1_D2/x.unw`.
const DEPTH: usize = 4;

pub(super) fn claim(path: &Path, Search { folders, .. }: &Search) -> Claim {
    let binary = if extension(path) == "vrt" { path.with_extension("") } else { path.to_owned() };
    let is_full = lower_name(&binary).ends_with(".slc.full");
    let in_own_folder = parent_name(path).parse::<Date>().is_ok();
    let has = |suffix: &str| folders.appended(&binary, suffix).is_some();
    if !is_full && !(extension(&binary) == "slc" && (has("vrt") || has("xml"))) {
        return Ok(None);
    }
    if !is_full && (has("full") || has("full.vrt")) {
        // This one has looks.
        return Ok(Some(Vec::new()));
    }
    let mut slc = Slc::named("ISCE2", (&best_opened(&binary, folders)).into());
    slc.taken =
        slc.taken.or_else(|| Some(Fact::new(parent_name(path).parse().ok()?, "the folder", path)));
    slc.wavelength = wavelength(path, folders);
    if let Some(taken) = slc.taken.as_ref().filter(|_| in_own_folder) {
        slc.baseline = baseline(path, taken.value, folders);
        // stripmapStack keeps the images that it started from in `SLC`, each with its shelve.
        let own = vsi::canonical(&Path::new(".").join(parent(path))).unwrap_or(parent(path));
        let (stack, is_shelve) =
            (parent(&own), |name: &str| ["data", "data.dat", "data.db"].contains(&name));
        let is_first = folders.beside(&stack, "merged/SLC").is_some()
            || !folders.matching(&own, is_shelve).is_empty();
        match lower_name(&stack) == "slc" && parent_name(&stack) != "merged" && is_first {
            true => slc.alignment = Alignment::Unaligned,
            false => slc.flattening = Some(Flattening::Yes),
        }
    }
    Ok(Some(vec![slc]))
}

/// The VRT of `binary` if it has one, since stripmapStack writes no other header and a merge may be virtual.
pub(in crate::source) fn best_opened(binary: &Path, folders: &Folders) -> PathBuf {
    folders.appended(binary, "vrt").unwrap_or(binary.to_owned())
}

/// That of the project which `path` is part of.
pub(in crate::source) fn wavelength(path: &Path, folders: &Folders) -> Option<Fact<f64>> {
    let of_swath = |xml: &PathBuf| {
        let text = read_text(xml).ok()?;
        let document = Document::parse(&text).ok()?;
        let property = document.descendants().find(|node| {
            node.attribute("name").is_some_and(|name| name.eq_ignore_ascii_case("radarWavelength"))
        })?;
        let value =
            property.children().find(|child| child.has_tag_name("value")).unwrap_or(property);
        Fact::wavelength(value.text()?.trim().parse().ok()?, "radarWavelength", xml)
    };
    let of_shelve = |rsc: PathBuf| {
        Fact::wavelength(Keys::read(&rsc).ok()?.number("WAVELENGTH")?, "WAVELENGTH", &rsc)
    };
    let is_swath = |name: &str| name.starts_with("iw") && name.ends_with(".xml");
    ancestors(path).take(DEPTH).find_map(|project| {
        ["reference", "master"].into_iter().find_map(|role| {
            let swaths = folders.find(&project, role).map(|it| folders.matching(&it, is_swath));
            (swaths.iter().flatten().find_map(of_swath))
                .or_else(|| of_shelve(folders.find(&project, &format!("{role}Shelve/data.rsc"))?))
        })
    })
}

/// From `baselines/A_B/A_B.txt` or `baselines/A_B.txt`, where A is the reference.
pub(in crate::source) fn baseline(path: &Path, date: Date, folders: &Folders) -> Option<Fact<f64>> {
    let folder = folders.find(&ancestors(path).nth(DEPTH - 1)?, "baselines")?;
    let day = Date { time: None, ..date };
    let Some(pair) = folders.matching(&folder, |name| name.contains(&format!("_{day}"))).pop()
    else {
        let first = folders.matching(&folder, |name| name.starts_with(&format!("{day}_"))).pop()?;
        return Some(Fact::new(0.0, "being the reference", &first));
    };
    let file = match extension(&pair) == "txt" {
        true => pair,
        false => folders.find(&pair, &format!("{}.txt", name(&pair)))?,
    };
    let keys = Keys::read(&file).ok()?;
    let each =
        ["Bperp", "PERP_BASELINE_BOTTOM", "PERP_BASELINE_TOP"].map(|key| keys.numbers::<f64>(key));
    let all = Vec::from_iter(each.into_iter().flatten());
    let mean = all.iter().sum::<f64>() / all.len() as f64;
    mean.is_finite().then(|| Fact::new(mean, "the mean", &file))
}
