//! The rasters that a [`MappedStack`] becomes, and the work that fills each.
//!
//! Every raster has a recipe, so one that an earlier run made from the same inputs is kept.

use std::sync::Arc;

use swathflow_insar::Complex32;
use swathflow_insar::tops::{
    BLOCK, BurstImage, GroundBlock, GroundPass, MapBlock, Patch, Seam, SeamStack,
};
use swathflow_raster::output::{InputFile, Layer, Manifest, Rasters};
use swathflow_tiles::{Grid, LayerId, LayerStore};

use super::selection::RawBurst;
use super::{BurstId, MappedStack};
use crate::GEOMETRY;
use crate::layers::radar_tags;
use crate::prelude::*;

pub(crate) const BURST_TAG: &str = "BURST";
pub(crate) const POLARISATION_TAG: &str = "POLARISATION";

/// The version of the method. A change to the pixels that it makes must raise it.
const METHOD: u32 = 1;
const SLC: LayerId = LayerId::new("geocoded burst");
const SEAM: LayerId = LayerId::new("seam");

/// The name, the description and the unit of each of [`GroundPass::REALS`].
const REALS: [[&str; 3]; 4] = [
    ["height", "height of the ground above the ellipsoid", "m"],
    ["los_east", "east part of the unit vector from the ground to the sensor", ""],
    ["los_north", "north part of the unit vector from the ground to the sensor", ""],
    ["slant_range_distance", "distance from the ground to the sensor", "m"],
];

/// The fingerprints of the input files, each taken once.
#[derive(Default)]
struct Fingerprints(BTreeMap<PathBuf, String>);

impl Fingerprints {
    /// Returns a checksum of `files`, wherever they lie, and of `more`.
    fn recipe(&mut self, files: &[PathBuf], more: impl std::fmt::Debug) -> String {
        let mut hasher = blake3::Hasher::new();
        for file in files {
            let take = || {
                let InputFile { bytes, modified, sample, .. } = InputFile::of(file);
                format!("{} {bytes:?} {modified:?} {sample:?}", name(file))
            };
            hasher.update(self.0.entry(file.clone()).or_insert_with(take).as_bytes());
        }
        hasher.update(format!("{METHOD} {more:?}").as_bytes()).finalize().to_hex()[..24].to_owned()
    }
}

impl MappedStack {
    fn burst_layer(&self, date: usize, burst: BurstId) -> LayerId {
        SLC.at(date * self.bursts.len() + self.bursts.range(..burst).count())
    }

    fn seam_layer(&self, date: usize, earlier: BurstId) -> LayerId {
        SEAM.at(date * self.seams.len() + self.seams.range(..earlier).count())
    }

    /// Lists each burst of each date, with the index of the date.
    fn each_burst(&self) -> impl Iterator<Item = (usize, BurstId, &RawBurst)> {
        let dates = self.acquisitions.iter().enumerate();
        dates.flat_map(|(date, it)| it.bursts.iter().map(move |(id, burst)| (date, *id, burst)))
    }

    /// Lists each seam of each date, with its earlier burst's id and both bursts.
    fn each_seam(&self) -> impl Iterator<Item = (usize, BurstId, &Arc<Seam>, [&RawBurst; 2])> {
        self.acquisitions.iter().enumerate().flat_map(|(date, own)| {
            self.seams.iter().filter_map(move |(&id, seam)| {
                Some((date, id, seam, [own.burst(id)?, own.burst(id.next())?]))
            })
        })
    }

    /// Describes where `rect` of the map lies, in terms that do not depend on the rest of the map.
    fn place_of(&self, rect: Rect) -> (Shape, Option<GeoTransform>) {
        (rect.shape(), self.map.part(rect, Shape::square(1)).georeferencing.transform)
    }

    /// Returns the part of a recipe that all rasters share.
    fn common_recipe(&self, prints: &mut Fingerprints) -> String {
        let corrects_timing =
            self.each_burst().any(|(.., burst)| burst.annotated.radar.timing.is_some());
        prints.recipe(
            &self.dem.files(),
            (self.dem.datum(), &self.map.georeferencing.wkt(), corrects_timing),
        )
    }

    fn seam_name(&self, date: usize, id: BurstId) -> String {
        format!("{}/{id}.tif", self.acquisitions[date].date)
    }

    /// Describes each date's image of each seam.
    pub fn seam_rasters(&self) -> Vec<Rasters> {
        self.seam_recipes(&mut Fingerprints::default())
            .into_iter()
            .map(|(_, rasters)| rasters)
            .collect()
    }

    fn seam_recipes(&self, prints: &mut Fingerprints) -> Vec<(usize, Rasters)> {
        let common = self.common_recipe(prints);
        let image = |(date, id, seam, bursts): (usize, BurstId, &Arc<Seam>, [&RawBurst; 2])| {
            let patches = Vec::from_iter(
                seam.blocks[0].iter().map(|it| (it.in_file, self.place_of(it.on_map))),
            );
            let recipe =
                prints.recipe(&bursts.map(|it| it.files.clone()).concat(), (&common, patches));
            let layer = Layer::new::<Complex32>(
                self.seam_name(date, id),
                "patches of the overlap with the next burst",
            );
            let layers =
                vec![layer.holding(self.seam_layer(date, id)).tag(Manifest::RECIPE, recipe)];
            let (georeferencing, tags) = Default::default();
            (date, Rasters { size: seam.size(), block: Seam::PATCH, georeferencing, tags, layers })
        };
        self.each_seam().map(image).collect()
    }

    /// Lists the work that fills the `wanted` images of seams.
    pub fn seam_images(&self, wanted: &BTreeSet<LayerId>) -> Vec<BurstImage> {
        let both = |(date, id, seam, bursts): (usize, BurstId, &Arc<Seam>, [&RawBurst; 2])| {
            [0, 1].map(|side| {
                image(bursts[side], self.seam_layer(date, id), seam.blocks[side][..].into())
            })
        };
        self.each_seam().flat_map(both).filter(|image| wanted.contains(&image.layer)).collect()
    }

    /// Lists the images of each seam that have been written to `folder`.
    pub fn seam_stacks(&self, folder: &Path) -> Arc<[SeamStack]> {
        let (mut files, mut stacks) = (LayerFiles::default(), BTreeMap::new());
        for (date, id, seam, _) in self.each_seam() {
            let layer = self.seam_layer(date, id);
            files.paths.insert(layer, folder.join(self.seam_name(date, id)));
            let new =
                || SeamStack { swath: id.swath, seam: Arc::clone(seam), images: BTreeMap::new() };
            stacks.entry(id).or_insert_with(new).images.insert(date, files.source(layer));
        }
        stacks.into_values().collect()
    }

    /// Describes each burst of each date, and then the geometry. With `diversity`, a date's bursts depend on the seams
    /// of all dates up to it.
    pub fn rasters(&self, diversity: bool) -> Vec<Rasters> {
        let prints = &mut Fingerprints::default();
        let mut by_date = vec![self.common_recipe(prints); self.acquisitions.len()];
        for (date, seam) in if diversity { self.seam_recipes(prints) } else { Vec::new() } {
            let chained =
                prints.recipe(&[], (&by_date[date], seam.layers[0].tagged(Manifest::RECIPE)));
            // The first date's offset is 0 whatever its seams are.
            by_date[date.max(1)..].fill(chained);
        }
        let mut all = Vec::new();
        for (date, id, burst) in self.each_burst() {
            let (rect, baseline) = (self.bursts[&id].cover.rect, self.baselines[date]);
            let first = &self.bursts[&id].first.files;
            let recipe = prints.recipe(
                &[&burst.files[..], first].concat(),
                (&by_date[date], self.place_of(rect), baseline),
            );
            let (RawBurst { annotated, product, orbit_file, .. }, day) =
                (burst, self.acquisitions[date].date);
            let layer = Layer::new::<Complex32>(
                format!("{id}/{day}.slc.tif"),
                "geocoded and flattened burst",
            )
            .holding(self.burst_layer(date, id))
            .tag("DATE", day)
            .tag(BURST_TAG, id)
            .tag(POLARISATION_TAG, &product.polarisation)
            .tag(Flattening::TAG, Flattening::Yes)
            .tag(BASELINE, baseline)
            .tag("START_TIME", annotated.start)
            .tag("PRODUCT", name(&product.path))
            .tag("ORBIT", orbit_file.as_deref().map_or(super::record::ANNOTATION.to_owned(), name))
            .tag(Manifest::RECIPE, recipe);
            let georeferencing = self.map.georeferencing.cropped(rect);
            let tags = radar_tags(Some(annotated.radar.wavelength), false);
            all.push(Rasters {
                size: rect.shape(),
                block: BLOCK,
                georeferencing,
                tags,
                layers: vec![layer],
            });
        }
        all.push(self.geometry(prints));
        all
    }

    /// Lists the work that fills the `wanted` bursts, whose `offset` in lines follows from their date and swath.
    pub fn burst_images(
        &self,
        wanted: &BTreeSet<LayerId>,
        offset: impl Fn(usize, u8) -> f64,
    ) -> Vec<BurstImage> {
        let of_burst = |(date, id, burst): (usize, BurstId, &RawBurst)| {
            let mut image =
                image(burst, self.burst_layer(date, id), Arc::clone(&self.bursts[&id].blocks));
            image.radar.azimuth_offset = offset(date, id.swath);
            image
        };
        let mut images = Vec::from_iter(
            self.each_burst().map(of_burst).filter(|image| wanted.contains(&image.layer)),
        );
        // Damage to a zip may show in nothing but its checksum.
        let swaths =
            images.chunk_by_mut(|one, other| Arc::ptr_eq(&one.measurement, &other.measurement));
        swaths
            .flat_map(<[_]>::last_mut)
            .for_each(|last| last.reads_to_end = last.measurement.is_sequential);
        images
    }

    /// Returns the rectangle of the map around all bursts.
    pub fn area(&self) -> Rect {
        self.bursts
            .values()
            .map(|it| it.cover.rect)
            .reduce(Rect::join)
            .unwrap_or(Rect::whole(self.map.size))
    }

    fn geometry(&self, prints: &mut Fingerprints) -> Rasters {
        let files = Vec::from_iter(self.bursts.values().flat_map(|it| it.first.files.clone()));
        let places = Vec::from_iter(self.bursts.values().map(|it| self.place_of(it.cover.rect)));
        let common = self.common_recipe(prints);
        let recipe = prints.recipe(&files, (common, places));
        let name = |name: &str| format!("{GEOMETRY}/{name}.tif");
        let reals = REALS.iter().zip(GroundPass::REALS).map(|([own, description, unit], id)| {
            let layer = Layer::new::<f32>(name(own), description).holding(id);
            if unit.is_empty() { layer } else { layer.tag("UNITS", unit) }
        });
        let hidden = crate::ground::layover_shadow_layer().holding(GroundPass::HIDDEN);
        let layers =
            reals.chain([hidden]).map(|layer| layer.tag(Manifest::RECIPE, &recipe)).collect();
        let GeoGrid { size, georeferencing, .. } = self.map.part(self.area(), self.cell);
        Rasters { size, block: BLOCK, georeferencing, tags: Vec::new(), layers }
    }

    /// Lists the blocks of the geometry. Each is seen from the orbit of a burst that reaches it.
    pub fn ground_blocks(&self) -> Vec<GroundBlock> {
        let area = self.area();
        let block = |in_file: Rect| {
            let own = in_file.times(self.cell);
            let rect = Rect::at(area.top + own.top, area.left + own.left, own.shape());
            let reaching = self
                .bursts
                .values()
                .find(|it| it.cover.rect.intersect(&rect).is_some() && it.cover.reaches(rect));
            let orbit = reaching.map(|burst| burst.first.annotated.radar.orbit.clone());
            GroundBlock { in_file, on_map: Patch::of(rect, self.cell), orbit }
        };
        Grid::new(area.shape().over(self.cell), BLOCK).rects().map(block).collect()
    }
}

fn image(burst: &RawBurst, layer: LayerId, blocks: Arc<[MapBlock]>) -> BurstImage {
    let (radar, measurement) = (burst.annotated.radar.clone(), Arc::clone(&burst.measurement));
    BurstImage {
        radar,
        measurement,
        first_line: burst.annotated.first_line,
        reads_to_end: false,
        layer,
        blocks,
    }
}
