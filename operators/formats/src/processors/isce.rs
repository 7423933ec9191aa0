//! ISCE2's topsStack and stripmapStack: raw files that a VRT or an XML file describes, or VRTs alone.

use roxmltree::Document;

use super::roi_pac;
use crate::prelude::*;

/// A project's folder is this far above `merged/SLC/D/D.slc` and `merged/interferograms/D1_D2/x.unw`.
const DEPTH: usize = 4;

pub(super) struct Isce;

impl Processor for Isce {
    fn slcs(&self, path: &Path, search: &Search) -> Claim<Slc> {
        let folders = &search.folders;
        let binary = without_vrt(path);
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
        let mut slc = Slc::named("ISCE2", best_opened(&binary, folders));
        let of_folder = || Some(Sourced::new(parent_name(path).parse().ok()?, "the folder", path));
        slc.taken = slc.taken.or_else(of_folder);
        Radar { wavelength: slc.wavelength, looks_left: slc.looks_left, time: _ } =
            radar(path, search);
        if let Some(taken) = slc.taken.as_ref().filter(|_| in_own_folder) {
            slc.baseline = baseline(path, taken.value, folders);
            // stripmapStack keeps the images that it started from in `SLC`, each with its shelve.
            let own = vsi::canonical(&Path::new(".").join(parent(path))).unwrap_or(parent(path));
            let stack = parent(&own);
            let is_shelve = |name: &str| ["data", "data.dat", "data.db"].contains(&name);
            let is_first = folders.beside(&stack, "merged/SLC").is_some()
                || !folders.matching(&own, is_shelve).is_empty();
            match lower_name(&stack) == "slc" && parent_name(&stack) != "merged" && is_first {
                true => slc.alignment = Alignment::Unaligned,
                false => slc.flattening = Some(Flattening::Yes),
            }
        }
        Ok(Some(vec![slc]))
    }

    fn pair_folders(&self) -> &'static [&'static str] {
        &["merged/interferograms", "Igrams"]
    }

    fn raw_layer(&self, path: &Path, search: &Search) -> Result<Option<PairLayer>> {
        let folders = &search.folders;
        let has_header = |binary: &PathBuf| {
            ["xml", "vrt"].iter().any(|it| folders.appended(binary, it).is_some())
        };
        let Some(binary) = raw_binary(path).filter(has_header) else { return Ok(None) };
        let (address, radar) = (best_opened(&binary, folders).without_zeros(), radar(path, search));
        let mut layer = match roi_pac::keys_beside(path, search) {
            Some(keys) => roi_pac::described("ISCE2", address, &keys),
            None => PairLayer::new("ISCE2", address),
        };
        let own = dates_in_name(path).and_then(|dates| {
            let [first, second] = dates.map(|date| baseline(path, date, folders));
            let (first, second) = first.zip(second)?;
            Some(Sourced { value: second.value - first.value, ..second })
        });
        // MintPy copies the baselines of TOPS with their own sign.
        let sign = if name(&binary).contains("fine") { -1.0 } else { 1.0 };
        let copied = layer.baseline.map(|it| Sourced { value: sign * it.value, ..it });
        (layer.baseline, layer.looks_left) = (own.or(copied), layer.looks_left || radar.looks_left);
        layer.wavelength = layer.wavelength.or(radar.wavelength);
        Ok(Some(layer))
    }

    /// The time is the reference's. The other dates have the same within seconds.
    fn overpass(&self, file: &DatedFile, _: Date, search: &Search) -> Option<Overpass> {
        (file.format == "ISCE2")
            .then(|| Overpass { time: radar(&file.path, search).time, heading: None })
    }

    fn named_geometry(&self, image: &Path, grid: &GeoGrid, search: &Search) -> Vec<PathBuf> {
        let own = parent_name(image);
        if grid.is_on_map() || own.parse::<Date>().is_err() && !Date::is_pair(&own) {
            return Vec::new();
        }
        let names = ["geom_reference", "geom_master", "merged/geom_reference"];
        let above = ancestors(image).skip(1).take(2);
        let homes = above.flat_map(|it| names.map(|name| search.folders.find(&it, name)));
        let mut each = homes.flatten().flat_map(|home| search.folders.list(&home));
        let files = each.find(|files| files.iter().any(|path| is_geometry_named(path, &["lat"])));
        files.unwrap_or_default()
    }
}

/// Returns how to read `binary`. stripmapStack writes no other header than a VRT, and a merge may be only that. But
/// where a merge has its binary, its VRT may still point at bursts that have been deleted.
pub(crate) fn best_opened(binary: &Path, folders: &Folders) -> Address {
    let Some(vrt) = folders.appended(binary, "vrt") else { return binary.into() };
    let text = read_text(&vrt).unwrap_or_default();
    if text.contains("VRTRawRasterBand") || folders.beside(binary, &name(binary)).is_none() {
        return (&vrt).into();
    }
    let header = folders.appended(binary, "xml").or_else(|| folders.sidecar(binary, "hdr"));
    match (header, one_band(&text, &vrt)) {
        (Some(_), _) => binary.into(),
        (_, Some(layout)) => Address::raw(binary, layout, &vrt),
        _ => (&vrt).into(),
    }
}

/// Returns the layout of the binary that the `text` of a VRT of one band stands for.
fn one_band(text: &str, vrt: &Path) -> Option<RawLayout> {
    let document = Document::parse(text).ok()?;
    let root = document.root_element();
    let bands = Vec::from_iter(root.children().filter(|it| it.has_tag_name("VRTRasterBand")));
    let [band] = bands[..] else { return None };
    let [rows, cols] = ["rasterYSize", "rasterXSize"].map(|key| root.attribute(key)?.parse().ok());
    let size = checked_size(rows?, cols?, vrt).ok()?;
    Some(RawLayout::new(size, SampleType::named(band.attribute("dataType")?)?, false))
}

/// Returns a mask that is 0 on water. A water body, which is 0 on land and -1 on water, may have the same name.
pub(crate) fn as_land(mask: Address) -> Address {
    let has_land = || Some(thumbnail(&mask, 512)?.iter().any(|&it| it == 1.0));
    let own = lower_name(&mask.path);
    match own.starts_with("waterbody") || own.contains(".rdr") && has_land() == Some(false) {
        true => Address { convert: Some(|body| f64::from((0.0..128.0).contains(&body))), ..mask },
        false => mask,
    }
}

#[derive(Clone, Default)]
struct Radar {
    wavelength: Option<Sourced<f64>>,
    looks_left: bool,
    /// The time of day of the reference's first burst.
    time: Option<jiff::civil::Time>,
}

/// Finds the radar of the project that `path` is part of.
fn radar(path: &Path, search: &Search) -> Radar {
    let of_project = |project: PathBuf| {
        Option::clone(&search.once(&project, || radar_in(&project, &search.folders)))
    };
    ancestors(path).take(DEPTH).find_map(of_project).unwrap_or_default()
}

fn radar_in(project: &Path, folders: &Folders) -> Option<Radar> {
    let of_swath = |xml: &PathBuf| {
        let text = read_text(xml).ok()?;
        let document = Document::parse(&text).ok()?;
        let value = |key: &str| {
            let property = document.descendants().find(|node| {
                node.attribute("name").is_some_and(|name| name.eq_ignore_ascii_case(key))
            })?;
            property.children().find(|child| child.has_tag_name("value")).unwrap_or(property).text()
        };
        let metres = value("radarWavelength")?.trim().parse().ok()?;
        Some(Radar {
            wavelength: Some(Sourced::wavelength(metres, "radarWavelength", xml)?),
            looks_left: false,
            time: value("sensingStart").and_then(|it| Date::from_stamp(it)?.time),
        })
    };
    let of_shelve = |rsc: PathBuf| {
        let keys = KeyValues::read(&rsc).ok()?;
        let facts = roi_pac::described("", (&rsc).into(), &keys);
        let time = Overpass::of_rsc(|key| keys.value(key)).time;
        Some(Radar { wavelength: Some(facts.wavelength?), looks_left: facts.looks_left, time })
    };
    let is_swath = |name: &str| name.starts_with("iw") && name.ends_with(".xml");
    ["reference", "master"].into_iter().find_map(|role| {
        let swaths = folders.find(project, role).map(|it| folders.matching(&it, is_swath));
        let of_tops = swaths.iter().flatten().find_map(of_swath);
        of_tops.or_else(|| of_shelve(folders.find(project, &format!("{role}Shelve/data.rsc"))?))
    })
}

/// Reads a date's baseline from `baselines/A_B/A_B.txt` or `baselines/A_B.txt`, where A is the
/// reference. topsStack's `Bperp` counts from below the line of sight.
fn baseline(path: &Path, date: Date, folders: &Folders) -> Option<Sourced<f64>> {
    // `merged/baselines` holds rasters.
    let projects = ancestors(path).take(DEPTH).skip(2).filter(|it| name(it) != "merged");
    let folder = projects.filter_map(|it| folders.find(&it, "baselines")).last()?;
    let day = Date { time: None, ..date };
    let Some(pair) = folders.matching(&folder, |name| name.contains(&format!("_{day}"))).pop()
    else {
        let first = folders.matching(&folder, |name| name.starts_with(&format!("{day}_"))).pop()?;
        return Some(Sourced::new(0.0, "being the reference", &first));
    };
    let file = match extension(&pair) == "txt" {
        true => pair,
        false => folders.find(&pair, &format!("{}.txt", name(&pair)))?,
    };
    let keys = KeyValues::read(&file).ok()?;
    let of_stripmap =
        ["PERP_BASELINE_BOTTOM", "PERP_BASELINE_TOP"].map(|key| keys.numbers::<f64>(key));
    // A swath without common bursts has NaN.
    let of_tops = keys.numbers::<f64>("Bperp").filter(|it| it.is_finite()).map(|metres| -metres);
    let all = Vec::from_iter(of_tops.chain(of_stripmap.into_iter().flatten()));
    let mean = all.iter().sum::<f64>() / all.len() as f64;
    mean.is_finite().then(|| Sourced::new(mean, "the mean", &file))
}
