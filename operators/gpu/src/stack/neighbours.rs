//! The selection of SHPs, with which every kernel on a stack begins.

use bytemuck::{Pod, Zeroable};
use ndarray::{Array2, Array3, ArrayView2, Axis, Zip};
use num_complex::Complex32;
use swathflow_geometry::Shape;
use swathflow_kernels::stack::definition::{largest_gap, largest_ratio};
use swathflow_kernels::stack::{Padded, Shp, Statistic};
use wgpu::Buffer;

use super::part::{Cost, Part, parts};
use super::shader;
use crate::Gpu;
use crate::batch::{Batch, Call, threads};

/// The sizes of the structs in `part.wgsl`, in bytes.
const SURVEY: usize = 24;
const SCATTERER: usize = 12;
const WINDOW_ROW: usize = 32;
const BITS: usize = 8;

/// The host's view of `Cell` in `part.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Cell {
    pixel: u32,
    pub count: u32,
    pub is_target: u32,
    noise: f32,
}

impl Cell {
    /// Returns `value`, or NaN if the cell has no data. Shaders cannot be relied on to write NaN.
    pub fn or_no_data(&self, value: f32) -> f32 {
        if self.count > 0 { value } else { f32::NAN }
    }
}

/// The buffers of one part, and the calls that fill them.
pub(super) struct Neighbours<'a, 's> {
    gpu: &'a Gpu,
    part: &'a Part<'s>,
    shp: &'a Shp,
    is_linking: bool,
    pub samples: Buffer,
    powers: Buffer,
    sorted: Buffer,
    surveys: Buffer,
    scatterers: Buffer,
    windows: Buffer,
    pub cells: Buffer,
    pub masks: Buffer,
}

impl<'a, 's> Neighbours<'a, 's> {
    /// Returns the cost for a stack of so many `dates`, of which at most `used` are tested
    /// together.
    pub fn cost(shp: &Shp, dates: usize, used: usize) -> Cost {
        let samples = dates * size_of::<Complex32>();
        Cost {
            pixel: samples + 2 * used * size_of::<f32>() + SURVEY + SCATTERER,
            cell: size_of::<Cell>() + shp.window.rows * (WINDOW_ROW + BITS),
        }
    }

    /// Uploads the samples. `used_in_linking` turns on the rules of linking, and is the most dates
    /// that are tested together. Without it, all dates are.
    pub fn new(
        gpu: &'a Gpu,
        batch: &mut Batch,
        part: &'a Part<'s>,
        shp: &'a Shp,
        used_in_linking: Option<usize>,
    ) -> Result<Self, String> {
        shp.validate()?;
        let (samples, pixels, cells) = (part.stack.samples, part.pixels(), part.cells());
        let used = used_in_linking.unwrap_or(samples.len_of(Axis(0)));

        let found = Self {
            gpu,
            part,
            shp,
            is_linking: used_in_linking.is_some(),
            samples: gpu.scratch("samples", samples.len() * size_of::<Complex32>()),
            powers: gpu.scratch("powers", pixels * used * size_of::<f32>()),
            sorted: gpu.scratch("sorted", pixels * used * size_of::<f32>()),
            surveys: gpu.scratch("surveys", pixels * SURVEY),
            scatterers: gpu.scratch("scatterers", pixels * SCATTERER),
            windows: gpu.scratch("windows", cells * shp.window.rows * WINDOW_ROW),
            cells: gpu.scratch("cells", cells * size_of::<Cell>()),
            masks: gpu.scratch("masks", cells * shp.window.rows * BITS),
        };
        let rows = samples.rows().into_iter().map(|row| row.to_slice().expect("contiguous rows"));
        batch.upload(&found.samples, samples.len(), rows)?;
        Ok(found)
    }

    /// Creates the uniform `Part` of `part.wgsl`, for a test of the dates `used`.
    pub fn settings(&self, used: &[usize]) -> Buffer {
        let shp = self.shp;
        let Padded { rect, core, .. } = self.part.stack;
        let corner = Shape::new(core.top - rect.top, core.left - rect.left);
        let shapes = [rect.shape(), corner, self.part.place.shape(), self.part.stride, shp.window];
        let test = match (shp.alpha, shp.statistic) {
            (None, _) => [0, 0, 0],
            (Some(alpha), Statistic::Ks) => [1, largest_gap(used.len(), alpha), 0],
            (Some(alpha), Statistic::Glrt) => {
                [2, 0, largest_ratio(used.len(), alpha).to_bits() as usize]
            }
        };
        let min_count = shp.min_count.min(shp.window.area() + 1);
        let rules = [shp.connected.into(), min_count, self.is_linking.into()];
        let dates = [used.len(), used.last().map_or(0, |last| last + 1)];
        let fields = shapes.into_iter().flat_map(|Shape { rows, cols }| [rows, cols]);
        words(self.gpu, fields.chain(test).chain(rules).chain(dates))
    }

    /// Returns the calls that find which pixels have data, and which are point targets.
    pub fn survey(&self, settings: &Buffer, used: &[usize]) -> [Call; 2] {
        let Self { gpu, samples, powers, surveys, scatterers, .. } = self;
        let groups = threads(self.part.pixels());
        let used = words(gpu, used.iter().copied());
        let survey = shader!("survey" in "survey");
        let classify = shader!("classify" in "scatterers");
        [
            gpu.call(&survey, groups, settings, &[samples, &used], &[powers, surveys]),
            gpu.call(&classify, groups, settings, &[surveys], &[scatterers]),
        ]
    }

    /// Returns the call that chooses each cell's pixel. It must follow [`survey`](Self::survey).
    pub fn find_centres(&self, settings: &Buffer) -> Call {
        let Self { gpu, surveys, scatterers, cells, .. } = self;
        let find = shader!("find_centres" in "centres");
        gpu.call(&find, threads(self.part.cells()), settings, &[surveys, scatterers], &[cells])
    }

    /// Returns the calls that fill in the cells and their masks, within any `adapted` windows. They
    /// must follow a [`survey`](Self::survey) of so many dates.
    pub fn choose(&self, settings: &Buffer, used: usize, adapted: Option<&[u64]>) -> Vec<Call> {
        let Self { gpu, shp, powers, sorted, surveys, scatterers, windows, cells, masks, .. } =
            self;
        let (samples, rows) = (self.part.pixels() * used, self.part.cells() * shp.window.rows);
        let sort = (shp.alpha.is_some() && shp.statistic == Statistic::Ks).then(|| {
            gpu.call(&shader!("sort" in "sort"), threads(samples), settings, &[powers], &[sorted])
        });
        let adapted = gpu.constant(adapted.unwrap_or(&[u64::MAX]));
        let compare = shader!("compare" in "homogeneity");
        let choose = shader!("choose" in "neighbours");
        let compare =
            gpu.call(&compare, threads(rows), settings, &[cells, scatterers, sorted], &[windows]);
        let reads = [windows, surveys, &adapted];
        let choose =
            gpu.call(&choose, threads(self.part.cells()), settings, &reads, &[cells, masks]);
        Vec::from_iter(sort.into_iter().chain([compare, choose]))
    }

    /// Queues the whole SHP selection on all dates, and returns its settings.
    pub fn find(&self, batch: &mut Batch) -> Buffer {
        let dates = Vec::from_iter(0..self.part.stack.samples.len_of(Axis(0)));
        let settings = self.settings(&dates);
        batch.run(self.survey(&settings, &dates).iter().chain([&self.find_centres(&settings)]));
        batch.run(&self.choose(&settings, dates.len(), None));
        settings
    }

    /// Returns the buffer of the cells and its length in bytes, for [`Batch::finish`].
    pub fn wanted_cells(&self) -> (&Buffer, usize) {
        (&self.cells, self.part.cells() * size_of::<Cell>())
    }
}

/// Creates a list of `u32` for shaders to read.
pub(super) fn words(gpu: &Gpu, values: impl IntoIterator<Item = usize>) -> Buffer {
    gpu.constant(&Vec::from_iter(values.into_iter().map(|value| value as u32)))
}

/// Copies the SHP counts of a part's `cells` to their place in `counts`.
pub(super) fn write_counts(part: &Part, cells: ArrayView2<Cell>, counts: &mut Array2<u16>) {
    part.in_plane(counts).zip_mut_with(&cells, |count, cell| *count = cell.count as u16);
}

/// Queues the SHP selection of each part in a batch, and passes that to `finish`.
fn for_each_part(
    gpu: &Gpu,
    stack: &Padded,
    shp: &Shp,
    mut finish: impl FnMut(Batch, &Part, &Neighbours) -> Result<(), String>,
) -> Result<(), String> {
    let shp = Shp { min_count: 0, ..*shp };
    let dates = stack.samples.len_of(Axis(0));
    for part in parts(stack, shp.halo(), Shape::square(1), Neighbours::cost(&shp, dates, dates)) {
        let mut batch = Batch::new(gpu);
        let neighbours = Neighbours::new(gpu, &mut batch, &part, &shp, None)?;
        neighbours.find(&mut batch);
        finish(batch, &part, &neighbours)?;
    }
    Ok(())
}

pub(crate) fn count_shp(gpu: &Gpu, stack: &Padded, shp: &Shp) -> Result<Array2<u16>, String> {
    let mut counts = Array2::zeros(stack.core.shape().dim());
    for_each_part(gpu, stack, shp, |batch, part, neighbours| {
        batch.finish([neighbours.wanted_cells()], |[cells]| {
            write_counts(part, part.plane(cells), &mut counts)
        })
    })?;
    Ok(counts)
}

pub(crate) fn mask_shp(gpu: &Gpu, stack: &Padded, shp: &Shp) -> Result<Array3<u8>, String> {
    let Shape { rows, cols } = stack.core.shape();
    let window = shp.window;
    let mut masks = Array3::zeros((window.area().div_ceil(8), rows, cols));
    for_each_part(gpu, stack, shp, |batch, part, neighbours| {
        batch.finish([(&neighbours.masks, part.cells() * window.rows * BITS)], |[found]| {
            let mut bytes = part.in_planes(&mut masks);
            for (row, bits) in part.planes::<u64>(found).outer_iter().enumerate() {
                let (first, last) = (row * window.cols, (row + 1) * window.cols - 1);
                for byte in first / 8..=last / 8 {
                    let up = first.saturating_sub(8 * byte);
                    let down = (8 * byte).saturating_sub(first);
                    Zip::from(bytes.index_axis_mut(Axis(0), byte))
                        .and(bits)
                        .for_each(|byte, &bits| *byte |= (bits >> down << up) as u8);
                }
            }
        })
    })?;
    Ok(masks)
}
