//! GMTSAR: netCDF grids in a folder for each pair, which is named after the years and days of its dates.

use jiff::{ToSpan, civil};

use crate::prelude::*;

/// The names of a pair's grids, in order of preference within each role. `_ll` is on a map.
const GRIDS: [(&str, Role); 11] = [
    ("unwrap_ll", Role::Unwrapped),
    ("unwrap_mask_ll", Role::Unwrapped),
    ("unwrap", Role::Unwrapped),
    ("unwrap_mask", Role::Unwrapped),
    ("phasefilt", Role::Wrapped),
    ("phasefilt_ll", Role::Wrapped),
    ("phase", Role::Wrapped),
    ("corr", Role::Coherence),
    ("corr_ll", Role::Coherence),
    ("conncomp", Role::Components),
    ("conncomp_ll", Role::Components),
];
/// The folders in which a project keeps what its pairs share.
const HOMES: [&str; 8] = ["raw", "topo", "F1", "F2", "F3", "F1/raw", "F2/raw", "F3/raw"];
/// A project's folder is at most this far above a grid.
const DEPTH: usize = 3;

pub(super) struct Gmtsar;

impl Processor for Gmtsar {
    fn pair_folders(&self) -> &'static [&'static str] {
        &["merge", "intf_all", "intf"]
    }

    fn products_in(&self, folder: &Path, role: Role, search: &Search) -> Result<Vec<PathBuf>> {
        let is_pair = |name: &str| clocks(name).is_some() || Date::is_pair(name);
        let all = search.below(folder, is_pair, |name| name.ends_with(".grd"));
        let named = |grid: &str| {
            Vec::from_iter(all.iter().filter(|it| lower_name(it) == format!("{grid}.grd")).cloned())
        };
        let each = Vec::from_iter(GRIDS.iter().filter(|it| it.1 == role).map(|it| named(it.0)));
        // A grid that few pairs have is work that was only begun.
        let most = each.iter().map(Vec::len).max().unwrap_or(0);
        Ok(each.into_iter().find(|grids| 2 * grids.len() > most).unwrap_or_default())
    }

    fn product(&self, path: &Path, search: &Search) -> Claim<PairLayer> {
        let own = lower_name(path);
        let Some((_, role)) = GRIDS.into_iter().find(|it| own.strip_suffix(".grd") == Some(it.0))
        else {
            return Ok(None);
        };
        let (address, size) = open_grid(path)?;
        // Each grid is put on the map by itself, so their extents may differ.
        let sibling = |name: &str| {
            let suffix = if own.ends_with("_ll.grd") { "_ll" } else { "" };
            let found = search.folders.beside(path, &format!("{name}{suffix}.grd"));
            Ok(found.map(|it| open_grid(&it)).transpose()?.filter(|it| it.1 == size).map(|it| it.0))
        };
        let [coherence, components]: [Result<_>; 2] = ["corr", "conncomp"].map(sibling);
        let parameters = near(path, |name| name.ends_with(".prm"), search);
        let keys = parameters.first().and_then(|it| KeyValues::read(it).ok());
        let clocks = clocks(&parent_name(path));
        let dates = clocks
            .and_then(|[one, other]| Some([day(one, keys.as_ref())?, day(other, keys.as_ref())?]));
        let table = near(path, |name| name == "baseline_table.dat", search).pop();
        let baseline = table.zip(clocks).and_then(|(table, [one, other])| {
            let all = search.once(&table, || Baselines::read(&table));
            Some(Sourced::new(all.0.get(&other)? - all.0.get(&one)?, "the dates' lines", &table))
        });
        let dates = dates.or_else(|| dates_in_name(path));
        Ok(Some(vec![PairLayer {
            role: Some(role),
            dates: dates.map(|it| Sourced::new(it, "the folder", path)),
            coherence: coherence?,
            components: components?,
            wavelength: keys.as_ref().and_then(|it| it.wavelength("radar_wavelength")),
            baseline,
            looks_left: keys.is_some_and(|it| it.text("lookdir") == Some("L")),
            ..PairLayer::new("GMTSAR", address)
        }]))
    }

    fn geometry_beside(&self, image: &Path, grid: &GeoGrid, search: &Search) -> Geometries {
        if extension(image) != "grd" || !grid.is_on_map() {
            return Ok(Vec::new());
        }
        let dem = near(image, |name| name == "dem.grd", search).pop();
        let heights = dem.map(|it| open_grid(&it)).transpose()?.map(|it| it.0);
        Ok(of_one_piece([(GeometryKind::Height, heights)]))
    }
}

/// Opens a grid, and returns its pixels too. One in degrees names no coordinate system.
fn open_grid(path: &Path) -> Result<(Address, (Shape, Option<GeoTransform>))> {
    let (file, found) = RasterFile::describe(path)?;
    let is_on_map = ["_ll.grd", "dem.grd"].iter().any(|end| lower_name(path).ends_with(end));
    let on_map =
        found.transform.filter(|_| is_on_map).and_then(|it| Georeferencing::on_map(it, Some(4326)));
    Ok((Address { georeferencing: on_map, ..path.into() }, (file.size, found.transform)))
}

/// Lists the `wanted` files of the nearest folder of the project that has any.
fn near(path: &Path, wanted: impl Fn(&str) -> bool, search: &Search) -> Vec<PathBuf> {
    let homes = ancestors(path).take(DEPTH).flat_map(|folder| {
        let inner = HOMES.map(|steps| search.folders.find(&folder, steps));
        [folder].into_iter().chain(inner.into_iter().flatten())
    });
    let mut each = homes.map(|it| search.folders.matching(&it, &wanted));
    each.find(|it| !it.is_empty()).unwrap_or_default()
}

/// Parses `YYYYDDD_YYYYDDD`.
fn clocks(name: &str) -> Option<[i32; 2]> {
    let (one, other) = name.split_once(['_', '-'])?;
    let [one, other] =
        [one, other].map(|it| it.parse().ok().filter(|it| (1_950_000..2_200_000).contains(it)));
    Some([one?, other?])
}

/// Converts `YYYYDDD` to a date. Days count from 0, except for ALOS.
fn day(clock: i32, parameters: Option<&KeyValues>) -> Option<Date> {
    const ALOS: u8 = 5;
    let first = i32::from(parameters.and_then(|it| it.number("SC_identity")) == Some(ALOS));
    let new_year = civil::Date::new((clock / 1000) as i16, 1, 1).ok()?;
    Some(Date { day: new_year.checked_add((clock % 1000 - first).days()).ok()?, time: None })
}

/// The perpendicular baseline for each `YYYYDDD`, from the second and fifth columns of
/// `baseline_table.dat`.
struct Baselines(BTreeMap<i32, f64>);

impl Baselines {
    fn read(path: &Path) -> Self {
        let entry = |line: &str| {
            let fields = Vec::from_iter(line.split_whitespace());
            Some((fields.get(1)?.split('.').next()?.parse().ok()?, fields.get(4)?.parse().ok()?))
        };
        Self(read_text(path).unwrap_or_default().lines().filter_map(entry).collect())
    }
}
