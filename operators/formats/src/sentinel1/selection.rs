//! The choice of a stack's bursts among products, and their sorting into dates.

use std::sync::Arc;

use swathflow_insar::tops::{BurstCover, Measurement};

use super::orbits::OrbitFolder;
use super::xml::seconds;
use super::{AnnotatedBurst, BurstId, Product};
use crate::StackSelection;
use crate::prelude::*;

/// Bursts of one track that are closer in time than this are of one pass, also across midnight.
const SAME_PASS_SECONDS: f64 = 4000.0;

/// One burst of one date, ready to be read.
#[derive(Clone)]
pub(super) struct RawBurst {
    /// Its geometry, by the best orbit.
    pub annotated: AnnotatedBurst,
    pub product: Arc<Product>,
    pub measurement: Arc<Measurement>,
    pub orbit_file: Option<PathBuf>,
    /// Every file that it is read from.
    pub files: Vec<PathBuf>,
}

/// The bursts of one pass.
#[derive(Clone)]
pub(super) struct Acquisition {
    pub date: Date,
    pub bursts: BTreeMap<BurstId, RawBurst>,
    /// The bursts that are not wanted, and serve only for their seams with those that are.
    pub beside: BTreeMap<BurstId, RawBurst>,
}

/// The bursts of one track and polarisation, by date.
pub struct RawStack {
    pub(super) acquisitions: Vec<Acquisition>,
    pub(super) warnings: Vec<String>,
}

/// A burst of a product, by the index of its swath and its own.
type Found = (Arc<Product>, usize, usize);

fn burst((product, swath, at): &Found) -> &AnnotatedBurst {
    &product.swaths[*swath].0.bursts[*at]
}

impl RawStack {
    /// Opens the `wanted` bursts of the products at `paths` that may reach `bbox`, with the best files among `orbits`.
    ///
    /// # Errors
    ///
    /// Fails if a product cannot be read or used, if the orbit files do not cover one, if there are several tracks or
    /// polarisations to choose from, or if no burst is left.
    pub fn open(
        paths: &[PathBuf],
        wanted: &StackSelection,
        bbox: Option<Bbox>,
        orbits: Option<&Path>,
    ) -> Result<Self> {
        let mut warnings = Vec::new();
        let products = open_products(paths, wanted, &mut warnings)?;
        let mut found = with_pixels(&products, &mut warnings)?;
        let every = found.clone();
        if let Some(bbox) = bbox {
            let around = |found: &[Found]| {
                let outlines = found.iter().flat_map(|it| {
                    BurstCover::HEIGHTS.map(|height| burst(it).radar.outline(height))
                });
                Bbox::around(outlines.flatten().map(LonLat::from))
            };
            let all = around(&found).map(|it| format!("{it:.2}")).unwrap_or_default();
            found.retain(|it| {
                around(std::slice::from_ref(it)).and_then(|own| own.intersect(&bbox)).is_some()
            });
            if found.is_empty() {
                bail!("--bbox {bbox} has no pixel of the products, which span about {all}");
            }
        }
        choose_burst(&mut found, wanted.burst.as_deref())?;
        choose_track(&mut found, wanted.track.as_deref())?;
        let first = &found[0].0;
        if let Some((other, ..)) = found.iter().find(|it| it.0.polarisation != first.polarisation) {
            let (name, own, usual) =
                (other.path.display(), &other.polarisation, &first.polarisation);
            bail!(in other.files[0], "{name} has {own}, and {} has {usual}; choose with --polarisation", first.path.display());
        }
        if let Some((product, flaw)) =
            found.iter().find_map(|it| Some((&it.0, it.0.antenna_flaw()?)))
        {
            let day = product.span()[0].strftime("%Y%m%d");
            bail!(in product.files[0], "{} {flaw}; use --exclude {day}", product.path.display());
        }
        let folders = Folders::without(wanted.set_aside.clone().unwrap_or_default());
        let orbits = orbits.map(|path| OrbitFolder::open(path, &folders)).transpose()?;
        let chosen = BTreeSet::from_iter(found.iter().map(|it| burst(it).id));
        let in_use = BTreeSet::from_iter(found.iter().map(|it| it.0.path.clone()));
        let is_beside = |it: &Found| {
            let id = burst(it).id;
            let touches = chosen.contains(&id.previous()) || chosen.contains(&id.next());
            touches && !chosen.contains(&id) && in_use.contains(&it.0.path)
        };
        found.extend(every.into_iter().filter(is_beside));
        found.sort_by_key(|it| burst(it).start);
        let passes = found.chunk_by(|one, other| {
            seconds(burst(one).start, burst(other).start) < SAME_PASS_SECONDS
        });
        let acquisitions =
            passes.map(|pass| Acquisition::open(pass, orbits.as_ref(), &mut warnings));
        let mut acquisitions = acquisitions.collect::<Result<Vec<_>>>()?;
        share_bistatic_delay(&mut acquisitions);
        acquisitions.iter_mut().for_each(|it| it.keep(|id| chosen.contains(id)));
        if acquisitions.len() > MAX_DATES {
            bail!("the products have {} dates, and the limit is {MAX_DATES}", acquisitions.len());
        }
        if acquisitions
            .iter()
            .flat_map(|it| it.bursts.values())
            .any(|burst| burst.orbit_file.is_none())
        {
            let remedy = if orbits.is_some() {
                "put .EOF files in the folder of --orbits"
            } else {
                "give --orbits DIR"
            };
            warnings.push(format!("there is no orbit file, so the state vectors of the annotations are used, which may be less exact; {remedy}"));
        }
        Ok(Self { acquisitions, warnings })
    }
}

/// Gives a burst the first date's bistatic delay if either product lacks IW2, from which that is known. A guess for only
/// one of two dates would shift them against each other.
fn share_bistatic_delay(acquisitions: &mut [Acquisition]) {
    let mut bursts = acquisitions.iter_mut().flat_map(|it| it.bursts.values_mut());
    let Some(first) = bursts.next() else { return };
    for burst in
        bursts.filter(|it| !(it.product.has_middle_swath && first.product.has_middle_swath))
    {
        let both = burst.annotated.radar.timing.iter_mut().zip(&first.annotated.radar.timing);
        both.for_each(|(own, first)| own.bistatic_delay = first.bistatic_delay);
    }
}

/// Opens the products that are not excluded, and have the wanted polarisation.
fn open_products(
    paths: &[PathBuf],
    wanted: &StackSelection,
    warnings: &mut Vec<String>,
) -> Result<Vec<Arc<Product>>> {
    let (mut products, mut excluded, mut others) = (Vec::new(), BTreeSet::new(), Vec::new());
    let mut is_excluded = |day| {
        let is_named = wanted.exclude.iter().any(|date| date.day == day);
        excluded.extend(is_named.then_some(day));
        is_named
    };
    for path in paths {
        // The name comes first, so that a damaged product can be left out.
        if Date::in_name(&name(path)).is_some_and(|date| is_excluded(date.day)) {
            continue;
        }
        let product = Product::open(path, wanted.polarisation.as_deref())?;
        match &wanted.polarisation {
            _ if is_excluded(product.span()[0].date()) => {}
            Some(given) if !given.eq_ignore_ascii_case(&product.polarisation) => {
                others.push((given, product))
            }
            _ => products.push(Arc::new(product)),
        }
    }
    if let Some(absent) =
        wanted.exclude.iter().find(|it| !excluded.contains(&it.day) && wanted.set_aside.is_none())
    {
        bail!("--exclude names {absent}, which is not a date of the products");
    }
    match (others.first(), products.is_empty()) {
        (None, true) => bail!("--exclude leaves no date"),
        (Some((given, other)), true) => {
            bail!(
                "--polarisation names {given}, and the input has only {}",
                other.polarisations.join(", ")
            )
        }
        (Some((given, other)), false) => warnings.push(format!(
            "passed over {} product(s) without {given}, such as {}",
            others.len(),
            other.path.display()
        )),
        (None, false) => {}
    }
    Ok(products)
}

/// Lists the bursts that have valid samples in a measurement.
fn with_pixels(products: &[Arc<Product>], warnings: &mut Vec<String>) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    for product in products {
        let (count, name) = (found.len(), product.path.display());
        for (index, (swath, _)) in
            product.swaths.iter().enumerate().filter(|(_, it)| it.1.is_some())
        {
            let valid =
                (0..swath.bursts.len()).filter(|&at| !swath.bursts[at].radar.valid.is_empty());
            found.extend(valid.map(|at| (Arc::clone(product), index, at)));
            warnings.extend(swath.odd_timing.map(|id| {
                format!("{name} states no burst ids, and its timing is unusual, so {id} is a guess")
            }));
        }
        if found.len() == count {
            bail!(in product.files[0], "{name} has no pixels: no measurement/*.tiff of {} with valid lines", product.polarisation);
        }
        warnings.extend(
            product
                .missing
                .iter()
                .map(|file| format!("{name} lacks {file}, so that swath is left out")),
        );
    }
    Ok(found)
}

fn choose_burst(found: &mut Vec<Found>, given: Option<&str>) -> Result<()> {
    let Some(given) = given else { return Ok(()) };
    let ids = BTreeSet::from_iter(found.iter().map(|it| burst(it).id));
    let is_wanted = |id: BurstId| {
        BurstId::named(given) == Some(id) || given.eq_ignore_ascii_case(&format!("iw{}", id.swath))
    };
    found.retain(|it| is_wanted(burst(it).id));
    if found.is_empty() {
        let ids = Vec::from_iter(ids.iter().map(BurstId::to_string)).join(", ");
        bail!("--burst names {given}, and the input has only {ids}");
    }
    Ok(())
}

/// Keeps the bursts of one pass from pole to pole. An ascending one has two tracks, and either chooses it.
fn choose_track(found: &mut Vec<Found>, given: Option<&str>) -> Result<()> {
    let describe = |found: &[Found]| {
        let label = |it: &Found| {
            let direction = if it.0.swaths[0].0.is_ascending { "ascending" } else { "descending" };
            (burst(it).id.track(), direction)
        };
        let labels = BTreeSet::from_iter(found.iter().map(label));
        Vec::from_iter(labels.iter().map(|(track, direction)| format!("{track} ({direction})")))
            .join(", ")
    };
    if let Some(given) = given {
        let track = given.trim_start_matches(['t', 'T']).parse().ok();
        let ids = found.iter().map(|it| burst(it).id).filter(|id| Some(id.track()) == track);
        let passes = BTreeSet::from_iter(ids.map(BurstId::half_orbit));
        if passes.is_empty() {
            bail!("--track names {given}, and the input has only {}", describe(found));
        }
        found.retain(|it| passes.contains(&burst(it).id.half_orbit()));
    }
    let mut products = BTreeMap::<_, BTreeMap<_, _>>::new();
    for it in found.iter() {
        products
            .entry(burst(it).id.half_orbit())
            .or_default()
            .insert(std::cmp::Reverse(burst(it).start.date()), &it.0);
    }
    // The rarest is blamed, and of equals the one that began last.
    let rarest =
        products.values().min_by_key(|dates| (dates.len(), dates.keys().next_back().copied()));
    match rarest.and_then(|dates| dates.values().next()).filter(|_| products.len() > 1) {
        Some(stray) => bail!(
            in stray.files[0],
            "the input has more than one track: {}; {} is of the rarest; choose with --track or --bbox",
            describe(found),
            stray.path.display()
        ),
        None => Ok(()),
    }
}

impl Acquisition {
    /// Finds a burst, whether it is wanted or not.
    pub fn burst(&self, id: BurstId) -> Option<&RawBurst> {
        self.bursts.get(&id).or(self.beside.get(&id))
    }

    /// Sets the bursts aside that are not `wanted`.
    pub fn keep(&mut self, wanted: impl Fn(&BurstId) -> bool) {
        let (kept, others) =
            std::mem::take(&mut self.bursts).into_iter().partition(|it| wanted(&it.0));
        self.bursts = kept;
        self.beside.extend::<BTreeMap<_, _>>(others);
    }

    fn open(
        pass: &[Found],
        orbits: Option<&OrbitFolder>,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        // Frames overlap. Of a burst's copies the fullest counts, and then one that is not zipped.
        let mut ranked = pass.to_vec();
        ranked.sort_by_cached_key(|it| {
            let valid: usize = burst(it).radar.valid.iter().map(Rect::area).sum();
            (valid, vsi::is_folder(&it.0.path), name(&it.0.path))
        });
        let best = BTreeMap::from_iter(ranked.into_iter().map(|it| (burst(&it).id, it)));
        let (mut orbit_of, mut measurements, mut bursts) =
            (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for (id, found) in best {
            let (product, (swath, measurement)) = (&found.0, &found.0.swaths[found.1]);
            if !orbit_of.contains_key(&product.path) {
                let best = orbits.map(|all| all.best(product)).transpose()?.flatten();
                warnings.extend(best.iter().filter_map(|it| {
                    Some(format!("the orbit {} is {}", it.path.display(), it.flaw.as_ref()?))
                }));
                orbit_of.insert(product.path.clone(), best);
            }
            let key = (product.path.clone(), swath.number);
            if !measurements.contains_key(&key) {
                let (file, path) =
                    product.measurement(measurement.as_deref().unwrap_or_default(), swath.size)?;
                let is_sequential = matches!(file, MeasurementFile::Zipped(..));
                measurements.insert(
                    key.clone(),
                    (
                        Arc::new(Measurement {
                            samples: file.source(),
                            lines: swath.size.rows,
                            is_sequential,
                        }),
                        path,
                    ),
                );
            }
            let (orbit, (measurement, path), mut annotated) =
                (&orbit_of[&product.path], measurements[&key].clone(), burst(&found).clone());
            if let Some(orbit) = orbit {
                let middle = seconds(annotated.start, annotated.span()[1]) / 2.0;
                let fitted = orbit
                    .vectors
                    .fit(annotated.start, middle)
                    .ok_or("it has too few state vectors");
                annotated.radar.orbit = fitted.context_in(&orbit.path, || orbit.path.display())?;
            }
            let orbit_file = orbit.as_ref().map(|it| it.path.clone());
            let files =
                product.files.iter().cloned().chain([path]).chain(orbit_file.clone()).collect();
            bursts.insert(
                id,
                RawBurst {
                    annotated,
                    product: Arc::clone(product),
                    measurement,
                    orbit_file,
                    files,
                },
            );
        }
        Ok(Self {
            date: Date { day: burst(&pass[0]).start.date(), time: None },
            bursts,
            beside: BTreeMap::new(),
        })
    }
}
