//! MintPy's `ifgramStack.h5` and geometry, and MiaplPy's `slcStack.h5`.

use swathflow_raster::source::headers::rsc;

use super::multiband;
use crate::hdf5::{self, is_hdf5};
use crate::prelude::*;

/// The arrays of unwrapped phase, in order of preference. MintPy's corrections of whole cycles add all but the last.
const PHASES: [&str; 4] = [
    "/unwrapPhase_bridging_phaseClosure",
    "/unwrapPhase_bridging",
    "/unwrapPhase_phaseClosure",
    "/unwrapPhase",
];

pub(super) struct Mintpy;

impl Processor for Mintpy {
    fn slcs_in_hdf5(&self, path: &Path, file: &Hdf5File, search: &Search) -> Claim<Slc> {
        let Some(&[count, _, _]) = file.shape("/slc").as_deref() else { return Ok(None) };
        multiband::check_count(path, count)?;
        let dates = file.texts("/date").filter(|dates| dates.len() == count);
        let (baselines, wavelength) = (baselines(file, count), wavelength(path, file));
        let date = |at: usize| dates.as_ref()?[at].parse().ok();
        let describe = |at: usize| Slc {
            taken: date(at).map(|date| Sourced::new(date, "/date", path)),
            wavelength: wavelength.clone(),
            baseline: baselines.as_ref().map(|all| Sourced::new(all[at], "/bperp", path)),
            ..Slc::default()
        };
        let (all, bands) = (Address::array(path, "/slc", 1), (0..count).map(describe).collect());
        let slcs = multiband::slcs("MiaplPy", &all, bands, search)?.into_iter();
        let looks_left = looks_left(file);
        Ok(Some(slcs.map(|slc| Slc { looks_left, ..slc }).collect()))
    }

    fn pair_folders(&self) -> &'static [&'static str] {
        &["inputs", "mintpy/inputs"]
    }

    fn products_in(&self, folder: &Path, role: Role, search: &Search) -> Result<Vec<PathBuf>> {
        let stack = search.folders.find(folder, "ifgramStack.h5");
        Ok(Vec::from_iter(stack.filter(|_| role == Role::Unwrapped)))
    }

    fn product(&self, path: &Path, _: &Search) -> Claim<PairLayer> {
        let Some(file) = hdf5::open(path)? else { return Ok(None) };
        let phase = PHASES.into_iter().find(|it| file.shape(it).is_some()).unwrap_or_default();
        let Some(&[count, _, _]) = file.shape(phase).as_deref() else { return Ok(None) };
        let dates = file.texts("/date").filter(|all| all.len() == 2 * count && count <= MAX_PAIRS);
        let Some(dates) = dates else {
            refuse!(
                path,
                "has {count} pairs, and needs up to {MAX_PAIRS}, with two dates for each in /date"
            );
        };
        // Despite its name, this is true for the pairs that are kept.
        let kept = file.shape("/dropIfgram").map(|_| file.numbers("/dropIfgram"));
        let Some(kept) = kept.unwrap_or(Some(vec![1.0; count])).filter(|all| all.len() == count)
        else {
            refuse!(path, "does not say of each pair in /dropIfgram whether it is kept");
        };
        let (grid, baselines) = (rsc::map_grid(|key| file.attribute(key)), baselines(&file, count));
        let [has_coherence, has_components] =
            ["/coherence", "/connectComponent"].map(|it| file.shape(it).is_some());
        let wavelength = wavelength(path, &file);
        let looks_left = looks_left(&file);
        let unit = file.attribute("UNIT");
        let plane = |name, at| Address {
            georeferencing: Some(grid.clone().unwrap_or_default()),
            ..Address::plane(path, name, at)
        };
        let phase_at = |at| Address { unit: unit.clone(), ..plane(phase, at).without_zeros() };
        let pair = |at: usize| PairLayer {
            role: Some(Role::Unwrapped),
            dates: (dates[2 * at].parse().ok().zip(dates[2 * at + 1].parse().ok()))
                .map(|both| Sourced::new(both.into(), "/date", path)),
            coherence: has_coherence.then(|| plane("/coherence", at)),
            components: (has_components && !phase.contains("bridging"))
                .then(|| plane("/connectComponent", at)),
            wavelength: wavelength.clone(),
            baseline: baselines.as_ref().map(|all| Sourced::new(all[at], "/bperp", path)),
            looks_left,
            ..PairLayer::new("MintPy", phase_at(at))
        };
        Ok(Some((0..count).filter(|&at| kept[at] != 0.0).map(pair).collect()))
    }

    fn overpass(&self, file: &DatedFile, _: Date, _: &Search) -> Option<Overpass> {
        let stack = ["MintPy", "MiaplPy"]
            .contains(&file.format)
            .then(|| Hdf5File::open(&file.path).ok())??;
        Some(Overpass::of_rsc(|key| stack.attribute(key)))
    }

    fn geometry_beside(&self, image: &Path, grid: &GeoGrid, search: &Search) -> Geometries {
        let wanted = if grid.is_on_map() { "geometryGeo.h5" } else { "geometryRadar.h5" };
        let own = lower_name(image).starts_with("geometry").then(|| image.to_owned());
        let path = own.or_else(|| search.folders.beside(image, wanted));
        let Some(path) = path.filter(|_| is_hdf5(image)) else { return Ok(Vec::new()) };
        let file = Hdf5File::open(&path)?;
        let placed = Some(rsc::map_grid(|key| file.attribute(key)).unwrap_or_default());
        let layer = |name| hdf5::image(&path, &file, name, &placed);
        let filled = |name| layer(name).map(Address::without_zeros);
        Ok(of_one_piece([
            (GeometryKind::Longitude, filled("/longitude")),
            (GeometryKind::Latitude, filled("/latitude")),
            (GeometryKind::Height, layer("/height")),
            (GeometryKind::Incidence, filled("/incidenceAngle")),
            (GeometryKind::Azimuth, filled("/azimuthAngle")),
            (GeometryKind::SlantRange, filled("/slantRangeDistance")),
            (GeometryKind::LayoverShadow, layer("/shadowMask")),
            (GeometryKind::Land, layer("/waterMask")),
        ]))
    }
}

fn wavelength(path: &Path, file: &Hdf5File) -> Option<Sourced<f64>> {
    let metres = file.attribute("WAVELENGTH")?.trim().parse().ok()?;
    Sourced::wavelength(metres, "the attribute WAVELENGTH", path)
}

fn looks_left(file: &Hdf5File) -> bool {
    file.attribute("ANTENNA_SIDE").is_some_and(|side| side.trim() == "1")
}

/// Reads the baselines in our sign. MintPy keeps each processor's own sign. That of ISCE2's TOPS
/// and of ISCE3 follows the direction of flight.
fn baselines(file: &Hdf5File, count: usize) -> Option<Vec<f64>> {
    let has =
        |key, start| file.attribute(key).is_some_and(|it| it.to_lowercase().starts_with(start));
    let follows_flight = has("PROCESSOR", "isce") && has("PLATFORM", "sen")
        || has("PROCESSOR", "hyp3") && has("unwrap_method", "snaphu")
        || has("PLATFORM", "nisar");
    let sign = if follows_flight && !looks_left(file) { -1.0 } else { 1.0 };
    let all = file.numbers("/bperp")?;
    let is_known = all.len() == count && all.iter().any(|&it| it != 0.0);
    is_known.then(|| all.into_iter().map(|metres| sign * metres).collect())
}
