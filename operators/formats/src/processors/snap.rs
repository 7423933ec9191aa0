//! SNAP's BEAM-DIMAP: `NAME.dim`, and in `NAME.data/` an ENVI file for each band. A date has two.

use roxmltree::{Document, Node};

use crate::prelude::*;

/// The prefixes of the names of a pair's bands.
const PAIR_BANDS: [(&str, Role); 3] =
    [("unw_phase", Role::Unwrapped), ("phase_ifg", Role::Wrapped), ("coh_", Role::Coherence)];

pub(super) struct Snap;

impl Processor for Snap {
    fn slcs(&self, path: &Path, Search { folders, .. }: &Search) -> Claim<Slc> {
        let (data, only) = match &*extension(path) {
            "dim" | "data" => match folders.sidecar(path, "data") {
                Some(data) => (data, None),
                None => refuse!(path, "has no .data folder beside it"),
            },
            "img" if band_of(path).is_some() => (parent(path), band_of(path)),
            // Their names have the date, and they are not its SLC.
            "img" if parent_name(path).to_lowercase().ends_with(".data") => {
                return Ok(Some(Vec::new()));
            }
            "znap" => refuse!(path, "is in SNAP's ZNAP format; write it as BEAM-DIMAP"),
            _ => return Ok(None),
        };
        let product = Product::describing(&data, folders)?;
        let files = match &product.files[..] {
            [] => folders.matching(&data, |name| name.ends_with(".img")),
            listed => listed.to_vec(),
        };
        let mut bands = Vec::from_iter(files.iter().filter_map(|it| band_of(it)));
        bands.sort();
        bands.dedup();
        bands.retain(|band| !Date::is_pair(band) && only.as_ref().is_none_or(|only| only == band));
        Ok(Some(bands.iter().map(|band| product.slc(&data, band, folders)).collect()))
    }

    fn products_in(&self, folder: &Path, role: Role, search: &Search) -> Result<Vec<PathBuf>> {
        let is_pair = |name: &str| Date::pair_in(name).is_some();
        let products = search.below(folder, is_pair, |name| name.ends_with(".data"));
        let all = products.iter().flat_map(|data| bands_of(data, role, &search.folders));
        // Terrain correction makes a second product of the same pair.
        let (on_map, others): (Vec<_>, Vec<_>) = all.partition(|path| is_terrain_corrected(path));
        Ok(if on_map.len() >= others.len() { on_map } else { others })
    }

    fn product(&self, path: &Path, search: &Search) -> Claim<PairLayer> {
        let folders = &search.folders;
        let unwrapped_in = |data: PathBuf| bands_of(&data, Role::Unwrapped, folders);
        let bands = match &*extension(path) {
            "dim" => folders.sidecar(path, "data").map(unwrapped_in).unwrap_or_default(),
            "img" if parent_name(path).to_lowercase().ends_with(".data") => vec![path.to_owned()],
            _ => return Ok(None),
        };
        bands.iter().map(|band| pair_layer(band, folders)).collect::<Result<_>>().map(Some)
    }
}

fn role_of(lower_name: &str) -> Role {
    let found =
        PAIR_BANDS.iter().find(|it| lower_name.starts_with(it.0) && lower_name.ends_with(".img"));
    found.map_or(Role::Other, |it| it.1)
}

fn bands_of(data: &Path, role: Role, folders: &Folders) -> Vec<PathBuf> {
    folders.matching(data, |name| role_of(name) == role)
}

fn is_terrain_corrected(band: &Path) -> bool {
    parent_name(band).to_lowercase().contains("_tc")
}

/// Describes one band of a pair. Its coherence may be a band of another product beside its own.
fn pair_layer(band: &Path, folders: &Folders) -> Result<PairLayer> {
    let (data, dates) = (parent(band), Date::pair_in(&name(band)));
    let product = Product::describing(&data, folders)?;
    let products = folders.matching(&parent(&data), |name| name.ends_with(".data"));
    let homes = [data.clone()].into_iter().chain(products);
    let coherence = homes.flat_map(|it| bands_of(&it, Role::Coherence, folders)).find(|it| {
        Date::pair_in(&name(it)) == dates && is_terrain_corrected(it) == is_terrain_corrected(band)
    });
    let baseline = dates.and_then(|[first, second]| {
        let own = product.baseline(second)?;
        let value = own.value - product.baseline(first).map_or(0.0, |it| it.value);
        Some(Sourced { value, ..own })
    });
    let headers = Vec::from_iter(product.dim);
    Ok(PairLayer {
        role: Some(role_of(&lower_name(band))),
        dates: dates.map(|dates| Sourced::new(dates, "the name", band)),
        coherence: coherence.map(|it| (&it).into()),
        wavelength: product.wavelength,
        baseline,
        looks_left: product.looks_left,
        ..PairLayer::new("SNAP", Address { headers, ..Address::from(band).without_zeros() })
    })
}

/// Returns the part of a file's name that follows `i` or `q`.
fn band_of(path: &Path) -> Option<String> {
    let rest = lower_name(path).strip_prefix(['i', 'q'])?.strip_suffix(".img")?.to_owned();
    (rest.is_empty() || rest.starts_with('_')).then_some(rest)
}

/// The contents of a `.dim` file.
#[derive(Default)]
struct Product {
    dim: Option<PathBuf>,
    /// The names of the bands' files.
    files: Vec<PathBuf>,
    wavelength: Option<Sourced<f64>>,
    taken: Option<Sourced<Date>>,
    /// The perpendicular baselines from the first reference, in metres.
    baselines: Vec<(Date, Sourced<f64>)>,
    looks_left: bool,
    is_stack: Option<bool>,
    has_bursts: bool,
}

impl Product {
    fn describing(data: &Path, folders: &Folders) -> Result<Self> {
        let by_parent = || Path::new("..").join(parent_name(&data.join("x")));
        let data = data.file_name().map_or_else(by_parent, |_| data.into());
        match folders.sidecar(&data, "dim") {
            Some(dim) => Self::parse(&read_text(&dim)?, &dim),
            None => Ok(Self::default()),
        }
    }

    fn parse(text: &str, dim: &Path) -> Result<Self> {
        let document =
            Document::parse(text).context_in(dim, || format!("cannot read {}", dim.display()))?;
        let (all, dim) = (document.root(), dim.to_owned());
        let own = named(all, "Abstracted_Metadata").unwrap_or(all);
        let value = |under, key: &str| Some(named(under, key)?.text()?.trim());
        let baseline = |secondary: Node| {
            let metres = named(secondary, "Perp Baseline")?.text()?.trim().parse().ok()?;
            let date = Date::in_name(secondary.attribute("name")?)?;
            Some((date, Sourced::new(metres, "Perp Baseline", &dim)))
        };
        let reference = named(all, "Baselines").and_then(|all| all.first_element_child());
        let operators = all.descendants().filter(|it| it.attribute("name") == Some("operator"));
        let operators = Vec::from_iter(operators.filter_map(|it| it.text()));
        let files = all.descendants().filter(|node| node.has_tag_name("DATA_FILE_PATH"));
        let files = files.filter_map(|node| node.attribute("href"));
        let hertz =
            value(own, "radar_frequency").and_then(|it| Some(it.parse::<f64>().ok()? * 1e6));
        let taken = value(own, "first_line_time").and_then(Date::from_stamp);
        Ok(Self {
            files: files.map(|header| Path::new(header).with_extension("img")).collect(),
            wavelength: hertz.and_then(|it| Sourced::wavelength_at(it, "radar_frequency", &dim)),
            taken: taken.map(|date| Sourced::new(date, "first_line_time", &dim)),
            baselines: reference.iter().flat_map(Node::children).filter_map(baseline).collect(),
            looks_left: value(own, "antenna_pointing") == Some("left"),
            is_stack: value(own, "coregistered_stack").map(|flag| flag != "0"),
            has_bursts: operators.contains(&"Back-Geocoding")
                && !operators.contains(&"TOPSAR-Deburst"),
            dim: Some(dim),
        })
    }

    fn baseline(&self, date: Date) -> Option<Sourced<f64>> {
        self.baselines.iter().find(|(own, _)| own.day == date.day).map(|(_, it)| it.clone())
    }

    fn slc(&self, data: &Path, band: &str, folders: &Folders) -> Slc {
        let names = ["i", "q"].map(|part| format!("{part}{band}.img"));
        let [real, imaginary] = names.each_ref().map(|name| folders.find(data, name));
        let lacks = |lone: &Path, part| {
            format!("{} has no {part}{} beside it", lone.display(), &name(lone)[1..])
        };
        let defect = match (&real, &imaginary) {
            (Some(_), Some(_)) => None,
            (Some(lone), _) => Some(lacks(lone, "q")),
            (_, Some(lone)) => Some(lacks(lone, "i")),
            _ => Some(format!("{} lacks {}, which its .dim lists", data.display(), names[0])),
        };
        let at_fault = real.as_deref().or(imaginary.as_deref()).unwrap_or(data);
        let defect = defect.map(|why| SlcDefect::Unreadable(Error::failed(why).in_file(at_fault)));
        let real = real.unwrap_or(data.join(&names[0]));
        let imaginary = imaginary.unwrap_or(data.join(&names[1]));
        let word = |is_it: fn(&str) -> bool| band.split('_').find(|word| is_it(word));
        let is_reference = word(|word| ["mst", "ref"].contains(&word)).is_some();
        let is_secondary =
            word(|word| word.starts_with("slv") || word.starts_with("sec")).is_some();
        let mut slc = Slc {
            defect,
            second: Some(((&imaginary).into(), Parts::Iq)),
            wavelength: self.wavelength.clone(),
            looks_left: self.looks_left,
            has_stacked_bursts: self.has_bursts,
            flattening: Some(Flattening::No),
            burst: word(|word| word.starts_with("iw") || word.starts_with("ew")).map(str::to_uppercase),
            alignment: match (is_reference, is_secondary, self.is_stack) {
                (true, ..) => Alignment::Original,
                (_, true, _) => Alignment::Resampled,
                (.., Some(false)) => Alignment::Unaligned,
                _ => Alignment::Unknown,
            },
            warning: self.dim.as_ref().filter(|_| self.has_bursts).map(|dim| {
                format!(
                    "{} has not been through TOPSAR-Deburst, so its bursts overlap and phase cannot be unwrapped across them",
                    dim.display()
                )
            }),
            ..Slc::named("SNAP", (&real).into())
        };
        slc.taken = slc.taken.or(self.taken.clone());
        slc.baseline = slc.taken.as_ref().and_then(|taken| self.baseline(taken.value));
        slc.address.headers.extend(self.dim.clone());
        slc
    }
}

/// Returns the first element or attribute of the metadata `under` a node with this `name`.
fn named<'a, 'text>(under: Node<'a, 'text>, name: &str) -> Option<Node<'a, 'text>> {
    under.descendants().find(|node| node.attribute("name") == Some(name))
}
