//! Linking: all ministacks of a part in one batch, so that their estimates stay on the device.

use ndarray::{Zip, s};
use num_complex::Complex32;
use swathflow_kernels::InstructionSet;
use swathflow_kernels::stack::definition::{Ministack, adaptive_windows, pools};
use swathflow_kernels::stack::{Class, LinkTask, Linked, Linking, Method, Padded, Shp};
use wgpu::Buffer;

use super::neighbours::{Cell, Neighbours, words, write_counts};
use super::part::{Cost, Part, parts};
use super::shader;
use crate::Gpu;
use crate::batch::{Batch, Call, threads};
use crate::shader::Shader;

const COMPLEX: usize = size_of::<Complex32>();
/// The edge of the blocks that a matrix is summed in.
const BLOCK: usize = 4;

/// The settings that all parts of a tile share.
struct Plan<'a, 'p> {
    gpu: &'a Gpu,
    shp: &'a Shp,
    task: &'a LinkTask<'a, 'p>,
    /// The ministacks to link, each with its `Ministack` of `ministack.wgsl`.
    ministacks: Vec<(Ministack, Buffer)>,
    /// The dates that have a plane of estimates: first those that are given, then those that are
    /// found.
    stored: Vec<usize>,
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

/// Links the ministacks that `task` names.
pub(crate) fn link(
    gpu: &Gpu,
    stack: &Padded,
    shp: &Shp,
    task: &LinkTask,
) -> Result<Linked, String> {
    let mut linked = task.empty_result(stack);
    let plan = Plan::new(gpu, shp, task);
    for part in parts(stack, Linking::halo(shp), task.linking.stride, plan.cost()) {
        plan.link_part(&part, &mut linked)?;
    }
    let coherences = linked.ministack_coherence.outer_iter();
    for ((ministack, _), own) in plan.ministacks.iter().zip(coherences) {
        ministack.add_to_mean(own, &mut linked.temporal_coherence);
    }
    Ok(linked)
}

impl<'a, 'p> Plan<'a, 'p> {
    fn new(gpu: &'a Gpu, shp: &'a Shp, task: &'a LinkTask<'a, 'p>) -> Self {
        let first = task.first_date();
        let mut stored = task.earlier.map_or_else(Vec::new, |_| task.linking.prior_dates());
        stored.extend(first..task.estimated_dates());
        let described = task.ministacks().enumerate().map(|(number, ministack)| {
            let Ministack { own, used, compressed, .. } = &ministack;
            let plane = |date: &usize| stored.binary_search(date).unwrap_or(0);
            let pools = pooled_pairs(&ministack, task.linking);
            let ends = pools.iter().scan(2 * used.len() + pools.len(), |end, pairs| {
                *end += pairs.len();
                Some(*end)
            });
            let dates = [*compressed, ministack.uncompressed().len(), own.start];
            let outputs = [own.start - first, number, stored.contains(&own.start).into()];
            let fields = dates.into_iter().chain(outputs).chain([pools.len()]);
            let planes = used.iter().flat_map(|date| [*date, plane(date)]);
            let buffer = words(gpu, fields.chain(planes).chain(ends).chain(pools.concat()));
            (ministack, buffer)
        });
        Self { gpu, shp, task, ministacks: described.collect(), stored }
    }

    fn linked_dates(&self) -> usize {
        self.task.linking.days.len() - self.task.first_date()
    }

    /// Returns the largest `count` of any ministack.
    fn most(&self, count: impl Fn(&Ministack) -> usize) -> usize {
        self.ministacks.iter().map(|(ministack, _)| count(ministack)).max().unwrap_or(0)
    }

    /// Returns the most dates that one ministack tests. The stack's first always counts, since it
    /// chooses the cells' pixels.
    fn max_used(&self) -> usize {
        self.most(|ministack| ministack.used.len()).max(self.first_ministack().len())
    }

    fn first_ministack(&self) -> Vec<usize> {
        Vec::from_iter(self.task.linking.ministacks().next().expect("there are dates"))
    }

    /// Returns the bytes of [`Sums`]: those of `series` for each pixel, and those of the other
    /// buffers for each cell.
    fn sizes(&self) -> (usize, [usize; 5]) {
        let for_cell = [
            self.most(blocks) * BLOCK * BLOCK * COMPLEX,
            self.most(|ministack| ministack.uncompressed().len() + 1) * COMPLEX,
            self.stored.len() * COMPLEX,
            self.linked_dates() * COMPLEX,
            self.ministacks.len() * size_of::<[f32; 2]>(),
        ];
        (self.most(blocks_across) * BLOCK * COMPLEX, for_cell)
    }

    fn cost(&self) -> Cost {
        let Cost { pixel, cell } =
            Neighbours::cost(self.shp, self.task.linking.days.len(), self.max_used());
        let (series, for_cell) = self.sizes();
        let adapted = if self.task.linking.fixed_window { 0 } else { self.ministacks.len() };
        let windows = adapted * self.shp.window.rows * size_of::<u64>();
        let results = for_cell.iter().sum::<usize>() + size_of::<f32>();
        Cost { pixel: pixel + series, cell: cell + windows + results }
    }

    /// Links one part in one batch, and writes its cells of `linked`.
    fn link_part(&self, part: &Part, linked: &mut Linked) -> Result<(), String> {
        // Windows take many small decisions and little arithmetic, so the CPU chooses them.
        let windows = (!self.task.linking.fixed_window)
            .then(|| adaptive_windows(InstructionSet::default(), &part.stack, self.shp, self.task));
        let gpu = self.gpu;
        let mut batch = Batch::new(self.gpu);
        let neighbours = Neighbours::new(gpu, &mut batch, part, self.shp, Some(self.max_used()))?;

        let (series, for_cell) = self.sizes();
        let [products, compressed, estimates, slcs, quality] =
            for_cell.map(|bytes| bytes * part.cells());
        let sums = Sums {
            series: gpu.scratch("series", series * part.pixels()),
            products: gpu.scratch("products", products),
            compressed: gpu.scratch("compressed", compressed),
            estimates: gpu.scratch("estimates", estimates),
            slcs: gpu.scratch("slcs", slcs),
            quality: gpu.scratch("quality", quality),
        };
        if let Some(earlier) = &self.task.earlier {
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
                settings = neighbours.settings(&ministack.used);
                calls.extend(neighbours.survey(&settings, &ministack.used));
            }
            let adapted = windows.as_ref().map(|windows| &windows[number][..]);
            calls.extend(neighbours.choose(&settings, ministack.used.len(), adapted));
            calls.extend(self.solve(part, ministack, [&settings, described], &neighbours, &sums));
        }
        let dispersion_bytes = part.cells() * size_of::<f32>();
        let dispersion = gpu.scratch("dispersion", dispersion_bytes);
        let measure = shader!("measure_dispersion" in "dispersion");
        let reads = [&neighbours.samples, &neighbours.cells];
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
                let given = self.stored.len() - self.linked_dates();
                part.in_planes(all).assign(&part.planes(estimates).slice(s![given.., .., ..]));
            }
        })
    }

    /// Returns the calls that sum each cell's matrix over its mask, and estimate its phases.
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
        let date_pairs = part.pixels() * blocks_across(ministack) * BLOCK / 2;
        let all_blocks = part.cells() * blocks(ministack);
        let transposition = shader!("transpose_dates" in "ministack", "series");
        let covariance = shader!("sum_products" in "ministack", "covariance");
        let mut calls = vec![
            call(transposition, threads(date_pairs), &[samples], &[series]),
            call(covariance, threads(all_blocks), &[series, cells, masks], &[products]),
        ];
        if extra > 0 {
            let mut compression = shader!("compress" in "ministack", "compression");
            compression.constants.push(("WIDTH", size.next_multiple_of(64)));
            let reads = [samples, series, cells, masks, estimates];
            calls.push(call(compression, part.cells(), &reads, &[compressed]));
        }
        let method = match self.task.linking.method {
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

/// Returns the number of blocks on and below the diagonal of a ministack's matrix.
fn blocks(ministack: &Ministack) -> usize {
    (1..=blocks_across(ministack)).sum()
}

/// Returns the pairs of each pool of the lag taper, as indices into a lower triangle.
fn pooled_pairs(ministack: &Ministack, linking: &Linking) -> Vec<Vec<usize>> {
    let pool_of = pools(ministack.extra_rows(), &ministack.days(&linking.days));
    let mut pairs = Vec::from_iter((0..pool_of.len()).filter(|&pair| pool_of[pair] > 0));
    pairs.sort_by_key(|&pair| pool_of[pair]);
    pairs.chunk_by(|&one, &other| pool_of[one] == pool_of[other]).map(Vec::from).collect()
}
