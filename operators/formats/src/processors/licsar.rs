//! COMET's LiCSAR: GeoTIFFs in a folder for each pair, as its portal has them or as LiCSBAS downloads them.

use crate::lists::parse_baselines;
use crate::prelude::*;

const ENDINGS: [(&str, Role); 3] = [
    (".geo.unw.tif", Role::Unwrapped),
    (".geo.diff_pha.tif", Role::Wrapped),
    (".geo.cc.tif", Role::Coherence),
];

pub(super) struct Licsar;

/// The baseline of each date from the frame's reference.
pub(super) struct Baselines(PathBuf, BTreeMap<Date, f64>);

impl Baselines {
    /// Reads lines of `reference date metres days`, or lines that end in the baselines of both
    /// dates of a pair.
    pub fn read(path: &Path) -> Self {
        let mut dated = BTreeMap::new();
        for line in read_text(path).unwrap_or_default().lines() {
            match Vec::from_iter(line.split_whitespace())[..] {
                [reference, date, metres, _] => dated.extend(
                    parse_baselines(&[reference, date, metres].join(" ")).unwrap_or_default(),
                ),
                [_, first, second, .., one, other] => {
                    for (date, metres) in [(first, one), (second, other)] {
                        dated.extend(date.parse::<Date>().ok().zip(metres.parse::<f64>().ok()));
                    }
                }
                _ => {}
            }
        }
        // Where LiCSBAS has no baselines, it makes up some of under a metre.
        if dated.values().all(|metres: &f64| metres.abs() <= 1.0) {
            dated.clear();
        }
        Self(path.to_owned(), dated)
    }

    pub fn of(&self, [first, second]: [Date; 2]) -> Option<Sourced<f64>> {
        Some(Sourced::new(self.1.get(&second)? - self.1.get(&first)?, "the dates' lines", &self.0))
    }
}

/// Finds the frame's file whose name has `ending`, for the file of a pair at `path`.
fn of_frame(path: &Path, ending: &str, search: &Search) -> Option<PathBuf> {
    let homes = ancestors(path).take(2);
    let on_portal = ancestors(path).nth(2).and_then(|it| search.folders.find(&it, "metadata"));
    let in_home = |home: PathBuf| search.folders.matching(&home, |it| it.ends_with(ending)).pop();
    homes.chain(on_portal).find_map(in_home)
}

/// Describes a coherence file. Coherence comes as floats, or as bytes up to 255.
fn coherence(path: &Path) -> Address {
    let is_bytes = RasterFile::open(path).is_ok_and(|(file, _)| file.sample_type == u8::TYPE);
    Address { scale: is_bytes.then_some(1.0 / 255.0), ..path.into() }
}

impl Processor for Licsar {
    fn pair_folders(&self) -> &'static [&'static str] {
        &["GEOC"]
    }

    fn products_in(&self, folder: &Path, role: Role, search: &Search) -> Result<Vec<PathBuf>> {
        let has_role = |file: &str| ENDINGS.iter().any(|it| it.1 == role && file.ends_with(it.0));
        Ok(search.in_pair_folders(folder, has_role))
    }

    fn product(&self, path: &Path, search: &Search) -> Claim<PairLayer> {
        let lower = lower_name(path);
        let Some((ending, role)) = ENDINGS.into_iter().find(|it| lower.ends_with(it.0)) else {
            return Ok(None);
        };
        let (pair, dates) = (&name(path)[..name(path).len() - ending.len()], dates_in_name(path));
        let metadata = of_frame(path, "metadata.txt", search);
        let stated = metadata.and_then(|it| KeyValues::read(&it).ok()?.wavelength_at("radar_freq"));
        let baselines =
            of_frame(path, "baselines", search).map(|it| search.once(&it, || Baselines::read(&it)));
        let address = match role {
            Role::Coherence => coherence(path),
            _ => Address::from(path).without_zeros(),
        };
        let beside = search.folders.beside(path, &format!("{pair}.geo.cc.tif"));
        Ok(Some(vec![PairLayer {
            role: Some(role),
            dates: dates.map(|dates| Sourced::new(dates, "the name", path)),
            coherence: beside.map(|it| coherence(&it)),
            wavelength: stated.or(Some(Sourced::new(C_BAND, "Sentinel-1, by LiCSAR's name", path))),
            baseline: baselines.zip(dates).and_then(|(all, dates)| all.of(dates)),
            ..PairLayer::new("LiCSAR", address)
        }]))
    }

    fn overpass(&self, file: &DatedFile, _: Date, search: &Search) -> Option<Overpass> {
        let metadata =
            (file.format == "LiCSAR").then(|| of_frame(&file.path, "metadata.txt", search))??;
        let keys = KeyValues::read(&metadata).ok()?;
        let time = keys.text("center_time").and_then(|it| it.split('.').next()?.parse().ok());
        Some(Overpass { time, heading: keys.number("heading") })
    }

    fn geometry_beside(&self, image: &Path, _: &GeoGrid, search: &Search) -> Geometries {
        if !ENDINGS.iter().any(|it| lower_name(image).ends_with(it.0)) {
            return Ok(Vec::new());
        }
        let layer =
            |ending| of_frame(image, ending, search).map(|it| Address::from(&it).without_zeros());
        Ok(of_one_piece([
            (GeometryKind::East, layer(".geo.e.tif")),
            (GeometryKind::North, layer(".geo.n.tif")),
            (GeometryKind::Height, layer(".geo.hgt.tif")),
        ]))
    }
}
