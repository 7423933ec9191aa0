//! Joins the linked bursts. Each pixel has all its dates from one burst, so the pairs that are formed from it
//! are a mosaic of the bursts' interferograms, and no SLCs are ever averaged.

use std::path::PathBuf;
use std::sync::Arc;

use ndarray::{Array2, Axis, Zip, s};
use serde_json::json;
use swathflow_insar::Complex32;
use swathflow_raster::output::{Destination, Rasters};
use swathflow_raster::source::{GeoGrid, Plane, Values};
use swathflow_tiles::{Rect, Result, Shape};

use crate::blockwise::{Blockwise, Put};
use crate::step::manifest;
use crate::{Contents, Job, Options, Output, Resources, Step};

/// An overlap is searched in so many patches a side, and its step is measured in at most so many.
const SEARCHED: usize = 24;
const MOST_PATCHES: usize = 64;

/// One burst's part of a mosaic.
pub struct BurstFiles {
    pub name: String,
    pub place: Rect,
    /// One for each of the mosaic's.
    pub files: Vec<PathBuf>,
    /// The linked SLCs that show which dates its pixels have.
    pub slcs: Vec<PathBuf>,
}

pub struct Mosaic<'a> {
    pub bursts: Vec<BurstFiles>,
    pub frame: &'a GeoGrid,
    /// The files to write, with `shp_count.tif` as the last.
    pub names: Vec<String>,
    /// How far linking looks around a pixel.
    pub reach: Shape,
    pub output: PathBuf,
}

struct Linked {
    place: Rect,
    planes: Vec<Plane>,
    slcs: Vec<Plane>,
}

impl Job for Mosaic<'_> {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let open = |burst: &BurstFiles| {
            let open = |files: &[PathBuf]| {
                files.iter().map(|file| Plane::open(file)).collect::<Result<_>>()
            };
            Ok(Linked { place: burst.place, planes: open(&burst.files)?, slcs: open(&burst.slcs)? })
        };
        let (bursts, reach) =
            (self.bursts.iter().map(open).collect::<Result<Arc<[_]>>>()?, self.reach);
        let rasters = Rasters {
            size: self.frame.size,
            block: Shape::square(256),
            georeferencing: self.frame.georeferencing.clone(),
            tags: Vec::new(),
            layers: bursts[0]
                .planes
                .iter()
                .zip(&self.names)
                .map(|(plane, name)| plane.as_layer(name))
                .collect(),
        };
        let pass = Blockwise::plan(&rasters, 16 << 20, resources)?;
        let inputs = Vec::from_iter(
            bursts.iter().flat_map(|it| &it.planes).flat_map(|it| &it.file.files).cloned(),
        );
        let names = Vec::from_iter(self.bursts.iter().map(|it| it.name.clone()));
        let places = Vec::from_iter(self.bursts.iter().map(|it| it.place.to_string()));
        Ok(Step {
            manifest: manifest(
                "mosaic",
                &json!({ "places": places, "size": rasters.size.to_string() }),
                options,
                &inputs,
            ),
            tiles: rasters.blocks(),
            outputs: vec![Output {
                destination: Destination::Folder(self.output.clone()),
                contents: Contents::Rasters(rasters),
            }],
            memory: pass.footprint.total(resources),
            resumable: true,
            facts: Default::default(),
            warnings: Vec::new(),
            work: Box::new(move |run| {
                let (turns, loose) = run.cluster.share(|| turns(&bursts, reach))?;
                if let Some(at) = loose {
                    run.warn(format!(
                        "the burst {} overlaps the others by less than a window, so a step in phase between them cannot be measured well; look at its seam",
                        names[at]
                    ));
                }
                pass.run(run, 0, "joining bursts", move || {
                    let (bursts, turns) = (Arc::clone(&bursts), turns.clone());
                    Ok(move |rect: Rect, put: Put| join(&bursts, &turns, reach, rect, put))
                })
            }),
        })
    }
}

impl Linked {
    fn read(&self, layer: usize, part: Rect) -> Result<Values> {
        self.planes[layer].read(part.relative_to(&self.place))
    }

    /// Counts the dates that each pixel of `part` has.
    fn count_dates(&self, part: Rect) -> Result<Array2<u32>> {
        let mut counts = Array2::zeros((part.shape().rows, part.shape().cols));
        for slc in &self.slcs {
            if let Values::Complex(samples) = slc.read(part.relative_to(&self.place))? {
                counts.zip_mut_with(&samples, |count, &it| {
                    *count += u32::from(it != Complex32::ZERO)
                });
            }
        }
        Ok(counts)
    }

    /// For each pixel of `part` that it has, how much of the window around it has data too.
    fn fullness(&self, part: Rect, reach: Shape) -> Result<Array2<u32>> {
        let around = part.grow(reach).intersect(&self.place).expect("the part is of it");
        let Values::Real(counts) = self.read(self.planes.len() - 1, around)? else {
            unreachable!("counts are real")
        };
        let mut sums = Array2::<u32>::zeros((counts.nrows() + 1, counts.ncols() + 1));
        sums.slice_mut(s![1.., 1..])
            .zip_mut_with(&counts, |sum, count| *sum = u32::from(*count > 0.0));
        [0, 1].into_iter().for_each(|axis| {
            sums.accumulate_axis_inplace(Axis(axis), |before, sum| *sum += before)
        });
        let own = part.relative_to(&around);
        Ok(Array2::from_shape_fn((part.shape().rows, part.shape().cols), |(row, col)| {
            let at = (own.top + row, own.left + col);
            let Rect { top, left, bottom, right } =
                Rect::pixel(at.0, at.1).grow(reach).clip(around.shape());
            u32::from(counts[at] > 0.0)
                * (sums[(bottom, right)] + sums[(top, left)]
                    - sums[(top, right)]
                    - sums[(bottom, left)])
        }))
    }
}

/// Of the bursts that have most of its dates, a pixel comes from the first in which its window is fullest.
/// So none comes from a burst's rim where another has it whole.
fn join(bursts: &[Linked], turns: &[Vec<f32>], reach: Shape, rect: Rect, put: Put) -> Result<()> {
    let dim = (rect.shape().rows, rect.shape().cols);
    let (mut best, mut parts) = (Array2::from_elem(dim, ((0, 0), usize::MAX)), Vec::new());
    let within = |part: Rect| s![part.relative_to(&rect).rows(), part.relative_to(&rect).cols()];
    let is_shared = bursts.iter().filter(|it| rect.intersect(&it.place).is_some()).count() > 1;
    for (at, burst) in bursts.iter().enumerate() {
        let Some(part) = rect.intersect(&burst.place) else { continue };
        let fullness = burst.fullness(part, reach)?;
        let dates =
            if is_shared { burst.count_dates(part)? } else { Array2::zeros(fullness.dim()) };
        Zip::from(best.slice_mut(within(part))).and(&dates).and(&fullness).for_each(
            |best, &dates, &fullness| {
                if fullness > 0 && (dates, fullness) > best.0 {
                    *best = ((dates, fullness), at);
                }
            },
        );
        parts.push((at, part));
    }
    parts.retain(|(at, _)| best.iter().any(|it| it.1 == *at));
    for (layer, plane) in bursts[0].planes.iter().enumerate() {
        let mut all = match plane.file.sample_type.is_complex() {
            true => Values::Complex(Array2::zeros(dim)),
            false => Values::Real(Array2::from_elem(dim, f64::NAN)),
        };
        for &(at, part) in &parts {
            let (chosen, turn) =
                (Zip::from(best.slice(within(part))), Complex32::cis(turns[at][layer]));
            match (&mut all, bursts[at].read(layer, part)?) {
                (Values::Real(all), Values::Real(own)) => chosen
                    .and(all.slice_mut(within(part)))
                    .and(&own)
                    .for_each(|best, all, &own| *all = if best.1 == at { own } else { *all }),
                (Values::Complex(all), Values::Complex(own)) => chosen
                    .and(all.slice_mut(within(part)))
                    .and(&own)
                    .for_each(|best, all, own| *all = if best.1 == at { own * turn } else { *all }),
                _ => unreachable!("one command wrote them all"),
            }
        }
        put(layer, all)?;
    }
    Ok(())
}

/// For each burst and layer, the phase to add so that it meets the bursts that it overlaps. The ionosphere and
/// errors of timing give each burst of a date a phase of its own. Also gives any burst that
/// overlaps too little for that.
fn turns(bursts: &[Linked], reach: Shape) -> Result<(Vec<Vec<f32>>, Option<usize>)> {
    let (mut is_firm, full) =
        (vec![false; bursts.len()], ((2 * reach.rows + 1) * (2 * reach.cols + 1)) as u32);
    let mut turns = vec![vec![0.0; bursts[0].planes.len()]; bursts.len()];
    let (mut settled, mut next) = (Vec::new(), 0);
    while let Some(first) = (0..bursts.len()).find(|it| !settled.contains(it)) {
        if next == settled.len() {
            settled.push(first);
        }
        let one = settled[next];
        for other in Vec::from_iter((0..bursts.len()).filter(|it| !settled.contains(it))) {
            let patches = shared_patches(&bursts[one], &bursts[other], reach)?;
            for layer in (0..turns[0].len()).filter(|&it| {
                bursts[0].planes[it].file.sample_type.is_complex() && !patches.is_empty()
            }) {
                turns[other][layer] = turns[one][layer]
                    + step_between(&bursts[one], &bursts[other], layer, &patches)?;
            }
            is_firm[other] |=
                patches.iter().any(|it| it.1.iter().any(|&fullness| fullness == full));
            settled.extend((!patches.is_empty()).then_some(other));
        }
        next += 1;
    }
    Ok((turns, (1..bursts.len()).find(|&at| !is_firm[at])))
}

/// Patches a window apart, each with the fullness of the pixels whose windows are as full in both. The
/// others lean to one side, and have 0.
fn shared_patches(one: &Linked, other: &Linked, reach: Shape) -> Result<Vec<(Rect, Array2<u32>)>> {
    let (Some(overlap), mut patches) = (one.place.intersect(&other.place), Vec::new()) else {
        return Ok(Vec::new());
    };
    let (size, patch) = (overlap.shape(), Shape::new(2 * reach.rows + 1, 2 * reach.cols + 1));
    for top in overlap.rows().step_by(patch.rows.max(size.rows / SEARCHED)) {
        for left in overlap.cols().step_by(patch.cols.max(size.cols / SEARCHED)) {
            let part = Rect::at(top, left, patch).intersect(&overlap).expect("it starts within");
            let alike = Zip::from(&one.fullness(part, reach)?)
                .and(&other.fullness(part, reach)?)
                .map_collect(|one, other| one * u32::from(one == other));
            patches.extend(alike.iter().any(|it| *it > 0).then_some((part, alike)));
        }
    }
    let step = patches.len().div_ceil(MOST_PATCHES).max(1);
    Ok(patches.into_iter().step_by(step).collect())
}

/// 0 unless the patches agree on it beyond doubt, so that it adds no noise where there is no step.
fn step_between(
    one: &Linked,
    other: &Linked,
    layer: usize,
    patches: &[(Rect, Array2<u32>)],
) -> Result<f32> {
    let (mut means, unit) =
        (Vec::new(), |it: Complex32| if it == Complex32::ZERO { it } else { it / it.norm() });
    for (part, alike) in patches {
        if let (Values::Complex(one), Values::Complex(other)) =
            (one.read(layer, *part)?, other.read(layer, *part)?)
        {
            let steps = one
                .iter()
                .zip(&other)
                .zip(alike)
                .filter(|it| *it.1 > 0)
                .map(|((one, other), _)| unit(*one) * unit(*other).conj());
            means.push(steps.sum::<Complex32>() / part.area() as f32);
        }
    }
    let sum: Complex32 = means.iter().sum();
    let scatter =
        means.iter().map(|it| (it * unit(sum).conj()).im.powi(2)).sum::<f32>().sqrt() / sum.norm();
    let is_clear =
        means.len() >= 3 && scatter < 0.25 && sum.arg().abs() > (3.0 * scatter).max(1e-3);
    Ok(if is_clear { sum.arg() } else { 0.0 })
}
