//! A raw stack laid out on a map: each burst's grid, the seams between bursts, and the baselines.
//!
//! A burst's grid comes from the first date that has it, so a later date changes nothing of the earlier ones.

use std::sync::Arc;

use ndarray::Array2;
use swathflow_insar::InstructionSet;
use swathflow_insar::tops::{
    BLOCK, BurstCover, MapBlock, Patch, Place, RadarBurst, Seam, SurveyedTerrain, Terrain,
    TerrainSource,
};
use swathflow_kernels::tops::Vector;

use super::selection::{Acquisition, RawBurst};
use super::{BurstId, RawStack};
use crate::prelude::*;

/// The size of the cells in which the geometry is kept, in metres. Few DEMs know more.
const CELL: f64 = 30.0;
/// The pixels that may be asked for, in metres.
const SPACINGS: std::ops::RangeInclusive<f64> = 1.0..=100.0;
/// The share of a burst that may lie off the DEM, as a corner often does off one that was cut to the annotated outline.
const MOST_OFF_DEM: f64 = 0.02;
/// The seconds by which one burst's centre may differ between dates. The next burst is 2.76 seconds on.
const MOST_SLIP: f64 = 1.0;

/// The user's choices of the map.
#[derive(Clone, Copy)]
pub struct MapChoice<'a> {
    /// The coordinate system, or `None` for the UTM zone of the first date's centre.
    pub crs: Option<&'a str>,
    /// The size of a pixel down and across, in metres.
    pub spacing: [f64; 2],
    /// The ground that is wanted, or `None` for all.
    pub bbox: Option<Bbox>,
    /// Whether the timing corrections are made.
    pub corrects_timing: bool,
}

pub(super) struct MappedBurst {
    pub cover: BurstCover,
    pub blocks: Arc<[MapBlock]>,
    /// The burst on the first date that has it.
    pub first: RawBurst,
}

/// A stack of raw bursts, each with its place on one map.
pub struct MappedStack {
    /// The map that every raster is a part of.
    pub map: GeoGrid,
    /// The size of its pixels down and across, in metres.
    pub spacing: [f64; 2],
    /// The map and the ground under it.
    pub terrain: TerrainSource,
    /// The warnings about the inputs.
    pub warnings: Vec<String>,
    pub(super) acquisitions: Vec<Acquisition>,
    /// Each date's perpendicular baseline to the first, in metres.
    pub(super) baselines: Vec<f64>,
    pub(super) bursts: BTreeMap<BurstId, MappedBurst>,
    /// The seam after each burst that has one.
    pub(super) seams: BTreeMap<BurstId, Arc<Seam>>,
    /// The pixels in one cell of the geometry.
    pub(super) cell: Shape,
    pub(super) dem: Dem,
}

impl MappedStack {
    /// Lays `raw` out on the map of this `choice`, over `dem`.
    ///
    /// # Errors
    ///
    /// Fails if the map cannot be made, if the DEM does not cover the bursts, or if none is in the box.
    pub fn new(raw: RawStack, dem: Dem, choice: MapChoice, simd: InstructionSet) -> Result<Self> {
        let (RawStack { mut acquisitions, mut warnings }, spacing) = (raw, choice.spacing);
        if !spacing.iter().all(|metres| SPACINGS.contains(metres)) {
            return Err(Error::usage(format!(
                "--spacing must be from {} to {} metres for raw products",
                SPACINGS.start(),
                SPACINGS.end()
            )));
        }
        for burst in acquisitions
            .iter_mut()
            .flat_map(|it| it.bursts.values_mut().chain(it.beside.values_mut()))
        {
            burst.annotated.radar.timing.take_if(|_| !choice.corrects_timing);
        }
        let firsts =
            BTreeMap::from_iter(acquisitions.iter().rev().flat_map(|it| it.bursts.clone()));
        let [rows, cols] = spacing.map(|metres| (CELL / metres).round().max(1.0) as usize);
        let cell = Shape::new(rows, cols);
        let (map, wanted) = map_for(&acquisitions[0], &firsts, choice, cell)?;
        let (mut ground, mut bursts) = (DemTerrain(dem.reader(&map, simd)?), BTreeMap::new());
        let open = {
            let (dem, map) = (dem.clone(), map.clone());
            move || Ok(Box::new(DemTerrain(dem.reader(&map, simd)?)) as Box<dyn Terrain>)
        };
        for (id, first) in firsts {
            let Some(cover) =
                BurstCover::survey(&first.annotated.radar, &mut ground, wanted, cell)?
            else {
                continue;
            };
            let blocks = cover.blocks(&first.annotated.radar, &ground).into();
            bursts.insert(id, MappedBurst { cover, blocks, first });
        }
        warnings.extend(check_dem(&bursts, &dem)?);
        acquisitions.iter_mut().for_each(|it| it.keep(|id| bursts.contains_key(id)));
        acquisitions.retain(|it| !it.bursts.is_empty());
        if acquisitions.is_empty() {
            bail!(
                "no burst of the products has a pixel in --bbox {}",
                choice.bbox.map(|it| it.to_string()).unwrap_or_default()
            );
        }
        let mut seams = BTreeMap::new();
        for (&id, burst) in &bursts {
            // An azimuth error tilts a whole burst, so its seams are measured even outside the box.
            let (radar, all) = (&burst.first.annotated.radar, Rect::whole(map.size));
            let wider = (wanted != all).then(|| BurstCover::survey(radar, &mut ground, all, cell));
            let wider = wider.transpose()?.flatten();
            let before = Some(id.previous()).filter(|id| !bursts.contains_key(id));
            for id in before.into_iter().chain([id]) {
                let both = acquisitions.iter().find_map(|it| it.burst(id).zip(it.burst(id.next())));
                let Some((earlier, later)) = both else { continue };
                let both = [&earlier.annotated.radar, &later.annotated.radar];
                let seam = Seam::between(both, wider.as_ref().unwrap_or(&burst.cover), &ground);
                seams.extend(seam.map(|seam| (id, Arc::new(seam))));
            }
        }
        warnings.extend(missing_bursts(&acquisitions, bursts.len()));
        check_ids(&acquisitions, &bursts)?;
        let baselines = baselines(&acquisitions, &bursts);
        Ok(Self {
            map,
            spacing,
            terrain: Arc::new(open),
            warnings,
            acquisitions,
            baselines,
            bursts,
            seams,
            cell,
            dem,
        })
    }

    /// Lists each date with a file of its products, and its perpendicular baseline in metres.
    pub fn dates(&self) -> Vec<(Date, PathBuf, f64)> {
        let file = |it: &Acquisition| {
            it.bursts.values().map(|burst| burst.files[0].clone()).min().unwrap_or_default()
        };
        self.acquisitions
            .iter()
            .zip(&self.baselines)
            .map(|(it, &baseline)| (it.date, file(it), baseline))
            .collect()
    }

    /// Lists the bursts that any date has.
    pub fn burst_ids(&self) -> Vec<BurstId> {
        self.bursts.keys().copied().collect()
    }

    /// Returns the grid of the first burst.
    pub fn first_grid(&self) -> GeoGrid {
        let rect =
            self.bursts.values().next().map_or(Rect::whole(self.map.size), |it| it.cover.rect);
        self.map.part(rect, Shape::square(1))
    }

    /// Lists every file that the stack is made from, once.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let of_bursts = self
            .acquisitions
            .iter()
            .flat_map(|it| it.bursts.values().chain(it.beside.values()))
            .flat_map(|burst| burst.files.clone());
        let mut seen = BTreeSet::new();
        of_bursts.chain(self.dem.files()).filter(|file| seen.insert(file.clone())).collect()
    }

    /// Returns the most samples in a line of any swath.
    pub fn widest_swath(&self) -> usize {
        let bursts = self.acquisitions.iter().flat_map(|it| it.bursts.values());
        bursts.map(|burst| burst.annotated.radar.size.cols).max().unwrap_or(0)
    }

    /// Returns the bytes of the DEM that a worker should keep decoded. It takes blocks from all across a burst in turn.
    ///
    /// # Errors
    ///
    /// Fails if the size of the DEM's samples cannot be told.
    pub fn dem_cache_bytes(&self) -> Result<usize> {
        let sizes = self.bursts.values().map(|it| it.cover.rect.shape());
        let largest = sizes.max_by_key(|size| size.area()).unwrap_or_default();
        let length = [largest.rows as f64 * self.spacing[0], largest.cols as f64 * self.spacing[1]];
        self.dem.cache_bytes(length, 1.2 * BLOCK.rows as f64 * self.spacing[0].max(self.spacing[1]))
    }

    /// Returns the pixels in the largest image of a seam, or `None` if no two bursts overlap.
    pub fn largest_seam(&self) -> Option<usize> {
        self.seams.values().map(|seam| seam.size().area()).max()
    }
}

/// Returns the map around the bursts `firsts`, and the part of it that is wanted.
fn map_for(
    first: &Acquisition,
    firsts: &BTreeMap<BurstId, RawBurst>,
    choice: MapChoice,
    cell: Shape,
) -> Result<(GeoGrid, Rect)> {
    let outlines = |bursts: &BTreeMap<_, RawBurst>, heights: &[f64]| {
        let each = bursts
            .values()
            .flat_map(|burst| heights.iter().map(|&height| burst.annotated.radar.outline(height)));
        Vec::from_iter(each.flatten().map(LonLat::from))
    };
    let wanted_of = |places: &[LonLat]| {
        let all = Bbox::around(places.iter().copied())?;
        choice.bbox.and_then(|bbox| bbox.intersect(&all)).or(Some(all))
    };
    let (all, file) = (
        outlines(firsts, &BurstCover::HEIGHTS),
        first.bursts.values().map(|it| &it.files[0]).min(),
    );
    let (Some(of_first), Some(wanted), Some(file)) =
        (wanted_of(&outlines(&first.bursts, &[0.0])), wanted_of(&all), file)
    else {
        bail!("the state vectors of {} do not lead to the ground", first.date);
    };
    let lattice = Shape::square(BurstCover::LATTICE).times(cell);
    let map =
        GeoGrid::map_over(&all, of_first.centre(), (choice.crs, choice.spacing, lattice), file)?;
    let whole = Rect::whole(map.size);
    if choice.bbox.is_none() {
        return Ok((map, whole));
    }
    let positions =
        Geometry::of(&map).reader().positions_on(&map, &Vec::from_iter(wanted.lattice()))?;
    let around = Rect::around(positions.iter().map(|&[row, col]| (row as usize, col as usize)));
    Ok((
        map,
        around.and_then(|it| it.touched_cells(cell).times(cell).intersect(&whole)).unwrap_or(whole),
    ))
}

/// Refuses a DEM that leaves out more than a corner of a burst, and warns of a corner and of voids.
fn check_dem(bursts: &BTreeMap<BurstId, MappedBurst>, dem: &Dem) -> Result<Vec<String>> {
    let (covers, file) = (|| bursts.values().map(|it| &it.cover), &dem.files()[0]);
    let share = |cover: &BurstCover| cover.off_dem.len() as f64 / cover.point_count() as f64;
    let mut warnings = Vec::new();
    if let Some(lacking) =
        Bbox::around(covers().flat_map(|it| it.off_dem.clone()).map(LonLat::from))
    {
        let (id, worst) = bursts
            .iter()
            .map(|(id, it)| (id, share(&it.cover)))
            .max_by(|one, other| one.1.total_cmp(&other.1))
            .unzip();
        let what = format!(
            "the DEM {0} does not cover the burst {2}: it lacks {1:.1}% of it, within {lacking:.3}",
            file.display(),
            100.0 * worst.unwrap_or_default(),
            id.map(BurstId::to_string).unwrap_or_default()
        );
        if worst > Some(MOST_OFF_DEM) {
            bail!(in file, "{what}; add tiles, or give --bbox; the gaps of a VRT count as sea");
        }
        warnings.push(format!("{what}, which gets no data"));
    }
    let voids = covers().map(|it| it.voids).sum::<usize>() as f64
        / covers().map(BurstCover::point_count).sum::<usize>() as f64;
    if voids > 0.0 {
        warnings.push(format!(
            "the DEM has no height for {:.1}% of the area, which is taken to be at sea level",
            100.0 * voids
        ));
    }
    Ok(warnings)
}

/// Warns of the dates that have fewer than `all` bursts.
fn missing_bursts(acquisitions: &[Acquisition], all: usize) -> Option<String> {
    let short = acquisitions.iter().filter(|it| it.bursts.len() < all);
    let short = Vec::from_iter(short.map(|it| format!("{} has {}", it.date, it.bursts.len())));
    (!short.is_empty()).then(|| format!("of the {all} bursts, {}", short.join(", ")))
}

/// Returns the seconds from the middle of `burst` to its closest approach to `point`.
fn from_middle(burst: &RadarBurst, point: Vector) -> f64 {
    burst.orbit.sight(point).time - burst.size.rows as f64 / 2.0 * burst.line_interval
}

/// Refuses a burst that does not show the ground of its id, as a wrong time of the ascending node would have it.
fn check_ids(acquisitions: &[Acquisition], bursts: &BTreeMap<BurstId, MappedBurst>) -> Result<()> {
    for (id, burst) in acquisitions.iter().flat_map(|it| &it.bursts) {
        let (MappedBurst { cover, first, .. }, radar) = (&bursts[id], &burst.annotated.radar);
        let slip = from_middle(radar, cover.centre())
            - from_middle(&first.annotated.radar, cover.centre());
        if slip.is_nan() || slip.abs() > MOST_SLIP {
            let [own, other] = [burst, first].map(|it| it.product.path.display());
            bail!(in burst.files[0], "the burst {id} lies {slip:.1} s of flight apart in {own} and {other}; one has a wrong time or orbit, so use --exclude");
        }
    }
    Ok(())
}

/// Returns each date's baseline in the middle of the first date's ground.
fn baselines(acquisitions: &[Acquisition], bursts: &BTreeMap<BurstId, MappedBurst>) -> Vec<f64> {
    let centres = Vec::from_iter(acquisitions[0].bursts.keys().map(|id| bursts[id].cover.centre()));
    let centre = centres
        .iter()
        .fold(Vector::default(), |sum, &it| sum + it * (centres.len() as f64).recip());
    let orbit = |acquisition: &Acquisition| {
        let radars = acquisition.bursts.values().map(|burst| &burst.annotated.radar);
        let nearest = radars.min_by(|one, other| {
            from_middle(one, centre).abs().total_cmp(&from_middle(other, centre).abs())
        });
        nearest.expect("a date has a burst").orbit.clone()
    };
    let reference = orbit(&acquisitions[0]);
    // Millimetres are enough, and are the same on every host.
    acquisitions
        .iter()
        .map(|it| (orbit(it).baseline_from(&reference, centre) * 1e3).round() / 1e3 + 0.0)
        .collect()
}

struct DemTerrain(DemReader);

fn in_degrees(places: &[Place]) -> Vec<LonLat> {
    places.iter().copied().map(LonLat::from).collect()
}

impl Terrain for DemTerrain {
    fn places(&self, positions: &[Position]) -> Vec<Place> {
        self.0
            .places(positions)
            .into_iter()
            .map(|LonLat(longitude, latitude)| Place { longitude, latitude })
            .collect()
    }

    fn heights(&mut self, patch: &Patch, places: &[Place]) -> Result<Array2<f32>> {
        self.0.heights(patch, &in_degrees(places))
    }
}

impl SurveyedTerrain for DemTerrain {
    fn positions(&self, places: &[Place]) -> Vec<Position> {
        self.0.positions(&in_degrees(places))
    }

    fn heights_at(&mut self, places: &[Place]) -> Result<Vec<(f64, bool)>> {
        self.0.heights_at(&in_degrees(places))
    }
}
