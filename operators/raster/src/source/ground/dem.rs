//! A DEM of one or more tiles, as heights above the ellipsoid under a map.

use swathflow_kernels::InstructionSet;
use swathflow_kernels::tops::{DemLookup, Patch, add_geoid};

use super::LonLat;
use super::geoid::{Geoid, HeightSystem, VerticalDatum};
use super::places::Projection;
use crate::gdal_calls::with_setting;
use crate::prelude::*;
use crate::source::folders::{extension, lower_name};
use crate::source::geo_grid::span;
use crate::source::longitudes::LongitudeWrap;
use crate::source::sampling::{Interpolation, Position, is_on, sample};
use crate::source::{GeoGrid, Geometry, RasterFile, RealRaster, RealReader};

/// Heights outside this range, in metres, mark voids.
pub(super) const HEIGHTS: std::ops::RangeInclusive<f64> = -1000.0..=9000.0;
/// The samples past a DEM's edge that take its last heights, so that interpolation reaches the edge.
const RIM: f64 = 8.0;
/// The most tiles that a reader keeps open.
const MOST_OPEN: usize = 8;
/// The extensions of the files in a folder that count as tiles.
const TILES: [&str; 8] = ["tif", "tiff", "hgt", "dem", ISCE_ELLIPSOID, "dt1", "dt2", "img"];
/// The extension that ISCE adds to a DEM as it puts the heights above the ellipsoid.
const ISCE_ELLIPSOID: &str = "wgs84";

/// A DEM's tiles and the zero of their heights. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Dem {
    tiles: Arc<[DemTile]>,
    system: HeightSystem,
    /// The metres in one unit of height.
    unit: f64,
}

#[derive(Debug)]
struct DemTile {
    raster: RealRaster,
    /// The mappings from the first tile's pixels to this one's, and back.
    from_first: [GeoTransform; 2],
    wrap: Option<LongitudeWrap>,
}

impl DemTile {
    fn position(&self, in_first: Position) -> Position {
        let own = moved(self.from_first[0], in_first);
        self.wrap.map_or(own, |wrap| wrap.on_raster(own))
    }

    /// Tells whether the tile is near the box between these `ends` of the first tile's rows and columns.
    fn may_reach(&self, [rows, cols]: [[f64; 2]; 2]) -> bool {
        let corners = [[0, 0], [1, 1], [0, 1], [1, 0]]
            .map(|[row, col]| moved(self.from_first[0], [rows[row], cols[col]]));
        let radius = corners
            .chunks(2)
            .map(|two| (two[0][0] - two[1][0]).hypot(two[0][1] - two[1][1]) / 2.0)
            .fold(0.0, f64::max);
        self.nearest(self.position([rows, cols].map(|[low, high]| (low + high) / 2.0))).1
            <= radius + RIM
    }

    /// Returns the nearest position on the tile to its own `position`, and how many samples away that is.
    fn nearest(&self, position: Position) -> (Position, f64) {
        let Shape { rows, cols } = self.raster.frame().size;
        let on_tile =
            [position[0].clamp(0.0, rows as f64 - 0.5), position[1].clamp(0.0, cols as f64 - 0.5)];
        (on_tile, (on_tile[0] - position[0]).abs().max((on_tile[1] - position[1]).abs()))
    }
}

fn moved(transform: GeoTransform, [row, col]: Position) -> Position {
    let (col, row) = transform.apply(col, row);
    [row, col]
}

impl Dem {
    /// Opens the tiles at `paths`, which are files or folders of them. Their heights count from the `given` datum
    /// unless they name their own.
    ///
    /// # Errors
    ///
    /// Fails if a tile cannot be read or is not on the others' map, if the datum is unknown or is not the given one,
    /// or if its geoid's grid is missing.
    pub fn open(paths: &[PathBuf], given: Option<VerticalDatum>) -> Result<Self> {
        let (mut tiles, mut systems) = (Vec::<DemTile>::new(), Vec::new());
        for path in tile_files(paths)? {
            // GDAL hides the heights' system of a GeoTIFF 1.0 unless it is asked.
            let raster =
                with_setting("GTIFF_REPORT_COMPD_CS", "YES", || RealRaster::open(&path, "a DEM"))?;
            let (frame, first) =
                (raster.frame(), tiles.first().map_or(&raster, |it| &it.raster).frame());
            let transforms = frame.georeferencing.transform.zip(first.georeferencing.transform);
            let (Some((own, of_first)), Ok(crs)) = (transforms, frame.georeferencing.spatial_ref())
            else {
                refuse!(path, "has no coordinate system or no geotransform, and a DEM needs both");
            };
            let by_name = || {
                (extension(&path) == ISCE_ELLIPSOID)
                    .then(|| HeightSystem::of(VerticalDatum::Ellipsoid))
            };
            let stated = HeightSystem::stated_by(&crs).map(Ok).or_else(by_name).transpose()?;
            let system = match (stated, given) {
                (Some(stated), Some(given)) if stated.datum != Some(given) => {
                    refuse!(
                        path,
                        "says that its heights are above {}, and --dem-heights says otherwise",
                        stated.name
                    )
                }
                (Some(stated), _) => stated,
                (None, Some(given)) => HeightSystem::of(given)?,
                (None, None) => refuse!(
                    path,
                    "names no vertical datum; give --dem-heights egm96 (SRTM, NASADEM), egm2008 (Copernicus) or ellipsoid"
                ),
            };
            systems.push((
                system.unit.unwrap_or(if is_in_feet(&raster) { FOOT } else { 1.0 }),
                system,
            ));
            if !frame.georeferencing.has_crs_of(&first.georeferencing)
                || systems.last() != systems.first()
            {
                refuse!(path, "has another coordinate system than the DEM's tile {}", first.name);
            }
            let from_first = [
                of_first.followed_by(frame.inverse(own)?),
                own.followed_by(first.inverse(of_first)?),
            ];
            let wrap = frame
                .georeferencing
                .whole_turn()
                .and_then(|turn| LongitudeWrap::new(frame.size, own, turn));
            tiles.push(DemTile { raster, from_first, wrap });
        }
        let Some((unit, system)) = systems.into_iter().next() else { bail!("--dem names no file") };
        Ok(Self { tiles: tiles.into(), system, unit })
    }

    /// Lists every file that the heights depend on.
    pub fn files(&self) -> Vec<PathBuf> {
        self.tiles.iter().flat_map(|tile| &tile.raster.file().files).cloned().collect()
    }

    /// Names the surface that the files' heights count from.
    pub fn datum(&self) -> &str {
        &self.system.name
    }

    /// Returns the bytes of decoded blocks that a reader needs as it sweeps a band over the ground. The band is
    /// `thickness` metres wide, and its ends are `length` metres apart down and across.
    ///
    /// # Errors
    ///
    /// Fails if the size of the DEM's samples cannot be told.
    pub fn cache_bytes(&self, length: [f64; 2], thickness: f64) -> Result<usize> {
        let (raster, most) = (&self.tiles[0].raster, 192 << 20);
        let (RasterFile { block, sample_type, .. }, spacing) =
            (raster.file(), Geometry::of(raster.frame()).spacing()?);
        let [tall, wide] =
            [0, 1].map(|axis| thickness / spacing[axis] + [block.rows, block.cols][axis] as f64);
        let touched = length[0] / spacing[0] * wide + length[1] / spacing[1] * tall + tall * wide;
        let all: usize = self.tiles.iter().map(|tile| tile.raster.frame().size.area()).sum();
        Ok((((1.25 * touched) as usize).min(2 * all) * sample_type.bytes()).min(most))
    }

    /// Creates a reader for positions on `map`. Each worker needs its own.
    ///
    /// # Errors
    ///
    /// Fails if the geoid's grid is missing, or if either coordinate system is unusable.
    pub fn reader(&self, map: &GeoGrid, simd: InstructionSet) -> Result<DemReader> {
        Ok(DemReader {
            map: Projection::of(map)?,
            first_tile: Projection::of(self.tiles[0].raster.frame())?,
            geoid: self.system.geoid()?,
            sea_level: None,
            open: BTreeMap::new(),
            dem: self.clone(),
            simd,
        })
    }
}

/// The metres in a foot.
pub(super) const FOOT: f64 = 0.3048;

pub(super) fn is_in_feet(tile: &RealRaster) -> bool {
    let unit = tile.file().unit.as_deref().unwrap_or_default().to_lowercase();
    ["ft", "foot", "feet"].iter().any(|word| unit.contains(word))
}

pub(super) fn tile_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !vsi::is_folder(path) {
            files.push(path.clone());
            continue;
        }
        let mut tiles = vsi::list(path)?;
        let converted = tiles.iter().filter(|tile| extension(tile) == ISCE_ELLIPSOID);
        let originals = Vec::from_iter(converted.map(|tile| tile.with_extension("")));
        let is_tile = |tile: &Path| {
            TILES.contains(&&*extension(tile)) || lower_name(tile).ends_with(".hgt.zip")
        };
        tiles.retain(|tile| is_tile(tile) && !originals.contains(tile));
        if tiles.is_empty() {
            refuse!(path, "holds no tile of a DEM, such as a .tif or a .hgt");
        }
        files.extend(tiles);
    }
    Ok(files)
}

/// A reader of a [`Dem`] under a map. Voids are at sea level, and ground off the DEM is NaN.
pub struct DemReader {
    dem: Dem,
    map: Projection,
    first_tile: Projection,
    geoid: Option<Geoid>,
    /// The geoid for the voids of a DEM whose heights are above the ellipsoid.
    sea_level: Option<Geoid>,
    open: BTreeMap<usize, RealReader>,
    simd: InstructionSet,
}

/// The value of a void, until it is given a height. NaN is off the DEM.
const VOID: f64 = f64::NEG_INFINITY;

impl DemReader {
    /// Returns the places of `positions` on the map.
    pub fn places(&self, positions: &[Position]) -> Vec<LonLat> {
        self.map.places(positions)
    }

    /// Returns the positions of `places` on the map.
    pub fn positions(&self, places: &[LonLat]) -> Vec<Position> {
        self.map.positions(places)
    }

    /// Returns the height at each of `places`, and whether the DEM has a void there.
    ///
    /// # Errors
    ///
    /// Fails if a tile or the geoid's grid cannot be read.
    pub fn heights_at(&mut self, places: &[LonLat]) -> Result<Vec<(f64, bool)>> {
        let stored = self.sample(&self.first_tile.positions(places))?;
        let zeros = match &self.geoid {
            Some(geoid) => geoid.undulations(places)?,
            None => vec![0.0; places.len()],
        };
        let height = |((stored, zero), place): ((f64, f64), &LonLat)| match stored == VOID {
            true => Ok((self.void_at(*place)? + zero, true)),
            false => Ok((stored + zero, false)),
        };
        stored.into_iter().zip(zeros).zip(places).map(height).collect()
    }

    /// Interpolates the heights of the cells of `patch`, whose nodes are at `places`.
    ///
    /// # Errors
    ///
    /// Fails if a tile or the geoid's grid cannot be read.
    #[expect(clippy::missing_panics_doc, reason = "a DEM has a tile")]
    pub fn heights(&mut self, patch: &Patch, places: &[LonLat]) -> Result<Array2<f32>> {
        let (in_first, tiles) = (self.first_tile.positions(places), Arc::clone(&self.dem.tiles));
        if in_first.iter().flatten().any(|it| it.is_nan()) {
            return Ok(Array2::from_elem(patch.shape.dim(), f32::NAN));
        }
        // The nearest tile's samples are the knots, and other tiles fill in where it ends.
        let distance = |tile: &DemTile| tile.nearest(tile.position(in_first[5])).1;
        let nearest = tiles
            .iter()
            .enumerate()
            .min_by(|one, other| distance(one.1).total_cmp(&distance(other.1)));
        let (number, lead) = nearest.expect("there is one");
        let beside = |&node: &Position| {
            let own = lead.position(node);
            lead.wrap.map_or(own, |wrap| wrap.beside(own, lead.position(in_first[5])))
        };
        let nodes = Vec::from_iter(in_first.iter().map(beside));
        // Of a DEM that is much finer than the cells, only some samples are knots.
        let span = |node: usize| (nodes[node][0] - nodes[0][0]).hypot(nodes[node][1] - nodes[0][1]);
        let stride = (span(3) / patch.shape.cols as f64)
            .min(span(12) / patch.shape.rows as f64)
            .floor()
            .max(1.0);
        let in_knots =
            Vec::from_iter(nodes.iter().map(|node| node.map(|it| (it - 0.5) / stride + 0.5)));
        let lookup = DemLookup::new(&in_knots, patch.shape);
        let knot = |(row, col): (usize, usize)| {
            let own = [lookup.corner[0] + row as i64, lookup.corner[1] + col as i64];
            moved(lead.from_first[1], own.map(|it| it as f64 * stride + 0.5))
        };
        let window = Rect::whole(lookup.window);
        let [top, left] =
            lookup.corner.map(|at| usize::try_from(at).ok().filter(|_| stride == 1.0));
        let in_lead = top.zip(left).map(|(top, left)| Rect::at(top, left, lookup.window));
        let in_lead = in_lead.filter(|rect| rect.clip(lead.raster.frame().size) == *rect);
        let stored = match in_lead.map(|rect| self.read(number, rect)).transpose()? {
            // Most windows are whole in one tile, and that is several times as fast.
            Some(own) if !own.iter().any(|height| height.is_nan()) => {
                own.into_raw_vec_and_offset().0
            }
            _ => self.sample(&Vec::from_iter(window.positions().map(knot)))?,
        };
        let void = if stored.contains(&VOID) { self.void_at(places[5])? } else { 0.0 };
        let knots =
            stored.into_iter().map(|height| if height == VOID { void } else { height } as f32);
        let mut heights =
            lookup.heights(self.simd, super::as_window(knots.collect(), window).view());
        if let Some(geoid) = &self.geoid {
            add_geoid(&mut heights, &geoid.undulations(places)?);
        }
        Ok(heights)
    }

    /// Returns sea level at `place`, above the zero of the DEM's heights.
    fn void_at(&mut self, place: LonLat) -> Result<f64> {
        if self.geoid.is_none() && self.sea_level.is_none() {
            self.sea_level = HeightSystem::of(VerticalDatum::Egm96)?.geoid()?;
        }
        self.sea_level.as_ref().map_or(Ok(0.0), |geoid| Ok(geoid.undulations(&[place])?[0]))
    }

    /// Reads `window` of the tile of this `number`, in metres above the DEM's zero, with NaN for a void.
    fn read(&mut self, number: usize, window: Rect) -> Result<Array2<f64>> {
        let reader =
            self.open.remove(&number).map_or_else(|| self.dem.tiles[number].raster.reader(), Ok)?;
        let metres = reader.read_f64(window)? * self.dem.unit;
        if self.open.len() >= MOST_OPEN {
            self.open.clear();
        }
        self.open.insert(number, reader);
        Ok(metres.mapv_into(|height| if HEIGHTS.contains(&height) { height } else { f64::NAN }))
    }

    /// Returns the metres above the DEM's zero at positions `in_first` tile's pixels.
    fn sample(&mut self, in_first: &[Position]) -> Result<Vec<f64>> {
        let (mut heights, tiles) = (vec![f64::NAN; in_first.len()], Arc::clone(&self.dem.tiles));
        let ends = [0, 1].map(|axis| span(in_first, axis));
        for is_rim in [false, true] {
            for (number, tile) in tiles.iter().enumerate().filter(|(_, tile)| tile.may_reach(ends))
            {
                // A later tile may fill a void, where tiles overlap.
                let is_wanted = |height: f64| height.is_nan() || height == VOID && !is_rim;
                if !heights.iter().any(|&height| is_wanted(height)) {
                    break;
                }
                let size = tile.raster.frame().size;
                let on_tile = |(at, &position): (usize, &Position)| {
                    let own = Some(position)
                        .filter(|_| is_wanted(heights[at]))
                        .map(|it| tile.position(it))?;
                    let near = || Some(tile.nearest(own)).filter(|it| it.1 <= RIM).map(|it| it.0);
                    Some((
                        at,
                        if is_rim {
                            near()?
                        } else {
                            Some(own).filter(|it| is_on(*it, size, 0.0))?
                        },
                    ))
                };
                let (wanted, positions): (Vec<_>, Vec<_>) =
                    in_first.iter().enumerate().filter_map(on_tile).unzip();
                if wanted.is_empty() {
                    continue;
                }
                let mut read = |window| self.read(number, window);
                let pick = |pixels: &_, position| Interpolation::Bilinear.pick(pixels, position);
                let found = sample::<_, Error>((size, 0.0), &positions, f64::NAN, &mut read, pick)?;
                for (at, height) in wanted.into_iter().zip(found) {
                    heights[at] = if height.is_nan() { VOID } else { height };
                }
            }
        }
        Ok(heights)
    }
}
