//! LiCSBAS's `GEOCml` folders: LiCSAR's pairs as little-endian files, with two `.par` files that look like GAMMA's.

use swathflow_raster::source::headers::par;

use super::licsar::Baselines;
use crate::prelude::*;

pub(super) struct Licsbas;

struct Project {
    folder: PathBuf,
    par: PathBuf,
    size: Shape,
    grid: Option<Georeferencing>,
    wavelength: Option<Sourced<f64>>,
    baselines: Baselines,
}

impl Project {
    fn at(folder: &Path, search: &Search) -> Rc<Option<Self>> {
        search.once(folder, || {
            let [image, map] = ["slc.mli.par", "EQA.dem_par"]
                .map(|name| KeyValues::read(&search.folders.find(folder, name)?).ok());
            // GAMMA's own has a date.
            let (image, map) = (image.filter(|it| it.text("date").is_none())?, map?);
            // LiCSBAS gives the centre of the first pixel as the corner.
            let centred = par::map_grid(&map).and_then(|it| it.transform);
            let grid = centred
                .and_then(|it| Georeferencing::on_map(it.starting_at(-0.5, -0.5), Some(4326)));
            Some(Self {
                folder: folder.to_owned(),
                size: par::size(&map).ok()?,
                grid,
                wavelength: image.wavelength_at("radar_frequency"),
                baselines: Baselines::read(&folder.join("baselines")),
                par: map.path,
            })
        })
    }

    /// Returns the project that a pair's file belongs to.
    fn of(path: &Path, search: &Search) -> Rc<Option<Self>> {
        match ancestors(path).nth(1).filter(|_| ["unw", "cc"].contains(&&*extension(path))) {
            Some(folder) => Self::at(&folder, search),
            None => Rc::new(None),
        }
    }

    /// Describes a raw file. Coherence is bytes up to 255, or in older projects floats.
    fn raster(&self, path: &Path) -> Address {
        let is_bytes = extension(path) == "cc"
            && vsi::stat(path).is_some_and(|it| it.bytes <= self.size.area() as u64);
        let layout = RawLayout::new(self.size, if is_bytes { u8::TYPE } else { f32::TYPE }, false);
        Address {
            georeferencing: self.grid.clone(),
            scale: is_bytes.then_some(1.0 / 255.0),
            ..Address::raw(path, layout, &self.par).without_zeros()
        }
    }
}

impl Processor for Licsbas {
    fn products_in(&self, folder: &Path, role: Role, search: &Search) -> Result<Vec<PathBuf>> {
        let mut projects = search.folders.matching(folder, |name| name.starts_with("geocml"));
        // LiCSAR's own files come first.
        projects.retain(|_| search.folders.find(folder, "GEOC").is_none());
        projects.push(folder.to_owned());
        projects.retain(|it| role == Role::Unwrapped && Project::at(it, search).is_some());
        match &projects[..] {
            [] => Ok(Vec::new()),
            [only] => Ok(search.in_pair_folders(only, |name| name.ends_with(".unw"))),
            [one, other, ..] => {
                refuse!(one, "and {} both hold pairs; give one of them", other.display())
            }
        }
    }

    fn product(&self, path: &Path, search: &Search) -> Claim<PairLayer> {
        let Some(project) = &*Project::of(path, search) else { return Ok(None) };
        let (dates, coherence) = (dates_in_name(path), name(&path.with_extension("cc")));
        Ok(Some(vec![PairLayer {
            role: Some(if extension(path) == "cc" { Role::Coherence } else { Role::Unwrapped }),
            dates: dates.map(|dates| Sourced::new(dates, "the name", path)),
            coherence: search.folders.beside(path, &coherence).map(|it| project.raster(&it)),
            wavelength: project.wavelength.clone(),
            baseline: dates.and_then(|dates| project.baselines.of(dates)),
            ..PairLayer::new("LiCSBAS", project.raster(path))
        }]))
    }

    fn geometry_beside(&self, image: &Path, _: &GeoGrid, search: &Search) -> Geometries {
        let Some(project) = &*Project::of(image, search) else { return Ok(Vec::new()) };
        let layer = |name| search.folders.find(&project.folder, name).map(|it| project.raster(&it));
        Ok(of_one_piece([
            (GeometryKind::East, layer("E.geo")),
            (GeometryKind::North, layer("N.geo")),
            (GeometryKind::Height, layer("hgt")),
        ]))
    }
}
