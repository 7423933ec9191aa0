//! Linking: all ministacks of a part in one batch, so that their estimates stay on the device.

use ndarray::{Array2, Array3, Axis, Zip, s};
use num_complex::Complex32;
use swathflow_geometry::Shape;
use swathflow_kernels::InstructionSet;
use swathflow_kernels::stack::definition::{Ministack, adaptive_windows, pools};
use swathflow_kernels::stack::{Class, Linked, Linking, Method, Padded, PriorMinistacks, Shp};
use wgpu::Buffer;

use super::neighbours::{Cell, Neighbours, words, write_counts};
use super::part::{Cost, Part, parts};
use super::shader;
use crate::Gpu;
use crate::batch::{Batch, Call, threads};
use crate::shader::Shader;

/// The most dates that a GPU links together: a workgroup's memory holds half of their matrix.
pub const MAX_MINISTACK: usize = 64;

const COMPLEX: usize = size_of::<Complex32>();
/// The edge of the blocks that a matrix is summed in.
const BLOCK: usize = 4;

pub(crate) fn check_ministack(linking: &Linking) -> Result<(), String> {
    match linking.ministack.min(linking.days.len()) {
        ..=MAX_MINISTACK => linking.validate(),
        dates => Err(format!("a GPU links at most {MAX_MINISTACK} dates together, not {dates}")),
    }
}

/// What is the same for every part of a core.
struct Plan<'a> {
    gpu: &'a Gpu,
    shp: &'a Shp,
    linking: &'a Linking,
    /// Those that are to be linked, each with its `Ministack` in `ministack.wgsl`.
    ministacks: Vec<(Ministack, Buffer)>,
    /// The dates that have a plane of estimates: those that are given, and then those that are found.
    remembered: Vec<usize>,
    earlier: Option<PriorMinistacks<'a>>,
}

/// The buffers that linking adds to those of the SHPs.
struct Sums {
    series: Buffer,
    products: Buffer,
    compressed: Buffer,
    estimates: Buffer,
    slcs: Buffer,
    quality: Buffer,
}

/// With `earlier` results it links only the last ministack.
pub(crate) fn link(
    gpu: &Gpu,
    stack: &Padded,
    shp: &Shp,
    linking: &Linking,
    earlier: Option<PriorMinistacks>,
    gives_estimates: bool,
) -> Result<Linked, String> {
    assert_eq!(stack.samples.len_of(Axis(0)), linking.days.len(), "each date needs its day");
    let earlier = earlier.as_ref().map(|earlier| PriorMinistacks {
        estimates: earlier.estimates.view(),
        temporal_coherence: earlier.temporal_coherence.view(),
    });
    let plan = Plan::new(gpu, shp, linking, earlier, gives_estimates);
    let Shape { rows, cols } = stack.core.over(linking.stride).shape();
    let (plane, dates) = ((rows, cols), plan.linked_dates());
    let mut linked = Linked {
        slcs: Array3::zeros((dates, rows, cols)),
        ministack_coherence: Array3::zeros((plan.ministacks.len(), rows, cols)),
        looks: Array3::zeros((plan.ministacks.len(), rows, cols)),
        temporal_coherence: earlier
            .map_or_else(|| Array2::zeros(plane), |earlier| earlier.temporal_coherence.to_owned()),
        amplitude_dispersion: Array2::zeros(plane),
        shp_count: Array2::zeros(plane),
        classes: Array2::zeros(plane),
        estimates: gives_estimates.then(|| Array3::zeros((dates, rows, cols))),
    };
    for part in parts(stack, Linking::halo(shp), linking.stride, plan.cost()) {
        plan.link_part(&part, &mut linked)?;
    }
    for ((ministack, _), own) in plan.ministacks.iter().zip(linked.ministack_coherence.outer_iter())
    {
        ministack.add_to_mean(own, &mut linked.temporal_coherence);
    }
    Ok(linked)
}

impl<'a> Plan<'a> {
    fn new(
        gpu: &'a Gpu,
        shp: &'a Shp,
        linking: &'a Linking,
        earlier: Option<PriorMinistacks<'a>>,
        gives_estimates: bool,
    ) -> Self {
        let skipped = earlier.map_or(0, |_| linking.ministacks().len() - 1);
        let own = Vec::from_iter(linking.ministacks().skip(skipped));
        let (first, last) = (own[0].start, &own[own.len() - 1]);
        let mut remembered = earlier.map_or_else(Vec::new, |_| linking.recalled());
        remembered.extend(first..if gives_estimates { last.end } else { last.start });
        let described =
            own.into_iter().map(Ministack::new).enumerate().map(|(number, ministack)| {
                let (Ministack { own, seen, compressed, .. }, dates) =
                    (&ministack, ministack.uncompressed());
                let plane = |date: &usize| remembered.binary_search(date).unwrap_or(0);
                let is_remembered = remembered.contains(&own.start).into();
                let pools = pooled_pairs(&ministack, linking);
                let ends = pools.iter().scan(2 * seen.len() + pools.len(), |end, pairs| {
                    *end += pairs.len();
                    Some(*end)
                });
                let fields = [
                    *compressed,
                    dates.len(),
                    own.start,
                    own.start - first,
                    number,
                    is_remembered,
                    pools.len(),
                ];
                let planes = seen.iter().flat_map(|date| [*date, plane(date)]);
                let buffer =
                    words(gpu, fields.into_iter().chain(planes).chain(ends).chain(pools.concat()));
                (ministack, buffer)
            });
        Self { gpu, shp, linking, ministacks: described.collect(), remembered, earlier }
    }

    fn linked_dates(&self) -> usize {
        self.linking.days.len() - self.ministacks[0].0.own.start
    }

    fn most(&self, count: impl Fn(&Ministack) -> usize) -> usize {
        self.ministacks.iter().map(|(ministack, _)| count(ministack)).max().unwrap_or(0)
    }

    /// The first ministack is always surveyed, since it chooses the cells' pixels.
    fn most_seen(&self) -> usize {
        self.most(|ministack| ministack.seen.len()).max(self.first_ministack().len())
    }

    fn first_ministack(&self) -> Vec<usize> {
        Vec::from_iter(self.linking.ministacks().next().expect("there are dates"))
    }

    /// The bytes of [`Sums`]: of the series for each pixel, and of the others for each cell.
    fn sizes(&self) -> (usize, [usize; 5]) {
        let for_cell = [
            self.most(blocks) * BLOCK * BLOCK * COMPLEX,
            self.most(|ministack| ministack.uncompressed().len() + 1) * COMPLEX,
            self.remembered.len() * COMPLEX,
            self.linked_dates() * COMPLEX,
            self.ministacks.len() * size_of::<[f32; 2]>(),
        ];
        (self.most(blocks_across) * BLOCK * COMPLEX, for_cell)
    }

    fn cost(&self) -> Cost {
        let Cost { pixel, cell } =
            Neighbours::cost(self.shp, self.linking.days.len(), self.most_seen());
        let (series, for_cell) = self.sizes();
        let adapted = if self.linking.fixed_window { 0 } else { self.ministacks.len() };
        let windows = adapted * self.shp.window.rows * size_of::<u64>();
        Cost {
            pixel: pixel + series,
            cell: cell + windows + for_cell.iter().sum::<usize>() + size_of::<f32>(),
        }
    }

    fn link_part(&self, part: &Part, linked: &mut Linked) -> Result<(), String> {
        // Windows take many small decisions and little arithmetic, so the CPU chooses them.
        let windows = (!self.linking.fixed_window).then(|| {
            let first = self.ministacks[0].0.own.start;
            adaptive_windows(InstructionSet::default(), &part.stack, self.shp, self.linking, first)
        });
        let (gpu, mut batch) = (self.gpu, Batch::new(self.gpu));
        let neighbours = Neighbours::new(gpu, &mut batch, part, self.shp, Some(self.most_seen()))?;
        let scratch = |name, bytes| gpu.buffers.scratch(&gpu.device, name, bytes);
        let (series, for_cell) = self.sizes();
        let [products, compressed, estimates, slcs, quality] =
            for_cell.map(|bytes| bytes * part.cells());
        let sums = Sums {
            series: scratch("series", series * part.pixels()),
            products: scratch("products", products),
            compressed: scratch("compressed", compressed),
            estimates: scratch("estimates", estimates),
            slcs: scratch("slcs", slcs),
            quality: scratch("quality", quality),
        };
        if let Some(earlier) = &self.earlier {
            let given = earlier.estimates.slice(s![.., part.place.rows(), part.place.cols()]);
            let given = given.as_standard_layout();
            batch.upload(&sums.estimates, given.len(), given.as_slice())?;
        }

        let first = self.first_ministack();
        let mut settings = neighbours.settings(&first);
        let mut calls = Vec::from(neighbours.survey(&settings, &first));
        calls.push(neighbours.find_centres(&settings));
        for (number, (ministack, described)) in self.ministacks.iter().enumerate() {
            if ministack.own.start > 0 {
                settings = neighbours.settings(&ministack.seen);
                calls.extend(neighbours.survey(&settings, &ministack.seen));
            }
            let adapted = windows.as_ref().map(|windows| &windows[number][..]);
            calls.extend(neighbours.choose(&settings, ministack.seen.len(), adapted));
            calls.extend(self.solve(part, ministack, [&settings, described], &neighbours, &sums));
        }
        let dispersion_bytes = part.cells() * size_of::<f32>();
        let dispersion = scratch("dispersion", dispersion_bytes);
        let (measure, reads) = (
            shader!("measure_dispersion" in "dispersion"),
            [&neighbours.samples, &neighbours.cells],
        );
        calls.push(gpu.call(&measure, threads(part.cells()), &settings, &reads, &[&dispersion]));
        batch.run(&calls);

        let wanted = [
            neighbours.wanted_cells(),
            (&sums.slcs, slcs),
            (&sums.quality, quality),
            (&dispersion, dispersion_bytes),
            (&sums.estimates, if linked.estimates.is_some() { estimates } else { 0 }),
        ];
        batch.finish(wanted, |[cells, slcs, quality, dispersion, estimates]| {
            let cells = part.plane::<Cell>(cells);
            write_counts(part, cells, &mut linked.shp_count);
            part.in_planes(&mut linked.slcs).assign(&part.planes(slcs));
            Zip::from(part.in_planes(&mut linked.ministack_coherence))
                .and(part.in_planes(&mut linked.looks))
                .and(part.planes(quality))
                .for_each(|coherence, looks, &found: &[f32; 2]| {
                    [*coherence, *looks] = if found[1] > 0.0 { found } else { [f32::NAN; 2] };
                });
            Zip::from(part.in_plane(&mut linked.amplitude_dispersion))
                .and(part.in_plane(&mut linked.classes))
                .and(part.plane(dispersion))
                .and(cells)
                .for_each(|to, class, &dispersion, cell| {
                    *to = cell.or_no_data(dispersion);
                    *class = Class::of(self.shp, cell.count as usize, cell.is_target != 0) as u8;
                });
            if let Some(all) = &mut linked.estimates {
                let given = self.remembered.len() - self.linked_dates();
                part.in_planes(all).assign(&part.planes(estimates).slice(s![given.., .., ..]));
            }
        })
    }

    /// Sums each cell's matrix over its mask, and finds its phases.
    fn solve(
        &self,
        part: &Part,
        ministack: &Ministack,
        [settings, described]: [&Buffer; 2],
        Neighbours { samples, cells, masks, .. }: &Neighbours,
        Sums { series, products, compressed, estimates, slcs, quality }: &Sums,
    ) -> Vec<Call> {
        let call = |shader, groups, reads: &[&Buffer], writes: &[&Buffer]| {
            self.gpu.call(&shader, groups, settings, &[&[described], reads].concat(), writes)
        };
        let extra = ministack.extra_rows();
        let size = extra + ministack.uncompressed().len();
        let (date_pairs, all_blocks) = (
            part.pixels() * blocks_across(ministack) * BLOCK / 2,
            part.cells() * blocks(ministack),
        );
        let transposition = shader!("transpose_dates" in "ministack", "series");
        let covariance = shader!("sum_products" in "ministack", "covariance");
        let mut calls = vec![
            call(transposition, threads(date_pairs), &[samples], &[series]),
            call(covariance, threads(all_blocks), &[series, cells, masks], &[products]),
        ];
        if extra > 0 {
            let compression = Shader {
                constants: vec![("WIDTH", size.next_multiple_of(64))],
                ..shader!("compress" in "ministack", "compression")
            };
            let reads = [samples, series, cells, masks, estimates];
            calls.push(call(compression, part.cells(), &reads, &[compressed]));
        }
        let method = match self.linking.method {
            Method::Emi => 0,
            Method::Evd => 1,
            Method::Pta => 2,
        };
        let known = extra + ministack.known - ministack.compressed;
        let linker = Shader {
            constants: vec![("SIZE", size), ("EXTRA", extra), ("KNOWN", known), ("METHOD", method)],
            ..shader!("link" in "ministack", "coherence", "emi", "eigenvector", "pta", "quality", "link")
        };
        let reads = [samples, cells, products, compressed];
        calls.push(call(linker, part.cells(), &reads, &[estimates, slcs, quality]));
        calls
    }
}

fn blocks_across(ministack: &Ministack) -> usize {
    ministack.uncompressed().len().div_ceil(BLOCK)
}

fn blocks(ministack: &Ministack) -> usize {
    (1..=blocks_across(ministack)).sum()
}

/// The pairs that share each gate, by their places in a lower triangle.
fn pooled_pairs(ministack: &Ministack, linking: &Linking) -> Vec<Vec<usize>> {
    let days = Vec::from_iter(ministack.uncompressed().iter().map(|&date| linking.days[date]));
    let pool_of = pools(ministack.extra_rows(), &days);
    let mut pairs = Vec::from_iter((0..pool_of.len()).filter(|&pair| pool_of[pair] > 0));
    pairs.sort_by_key(|&pair| pool_of[pair]);
    pairs.chunk_by(|&one, &other| pool_of[one] == pool_of[other]).map(Vec::from).collect()
}
