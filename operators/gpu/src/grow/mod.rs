//! Unwrapping by region growing, divided as Potapov and Popov (2016) divide it.
//!
//! The device grows the regions one *ring* at a time, which is the set of wrapped pixels next to
//! unwrapped ones. It also finds the pixels that regions share. The host decides which regions
//! merge.

use ndarray::ArrayView2;
use swathflow_geometry::Shape;
use swathflow_kernels::unwrap::growth::{Growth, Merged, Shared, THRESHOLDS};
use swathflow_kernels::unwrap::{IfgSample, Merger, Unwrapped};
use wgpu::Buffer;

use crate::Gpu;
use crate::batch::{Batch, Call, threads};
use crate::buffers::storage;
use crate::limits::largest_buffer;
use crate::shader::{GROUP, Shader};

/// The bytes that the device's buffers and the transfers need for each pixel.
pub(crate) const BYTES_PER_PIXEL: usize = 56;

/// The pairs of rings in one batch. The host cannot know which ring is the last, so it checks after
/// each batch.
const RING_PAIRS: usize = 24;
const WORD: usize = size_of::<u32>();
/// The sizes of `Claim` in `image.wgsl` and of `Shared` in `borders.wgsl`, in bytes.
const CLAIM: usize = 2 * WORD;
const SHARED: usize = 4 * WORD;

const IMAGE: &str = include_str!("image.wgsl");
const PLANT: &[&str] = &[IMAGE, include_str!("plant.wgsl")];
const RINGS: &[&str] = &[IMAGE, include_str!("rings.wgsl")];
const BORDERS: &[&str] = &[IMAGE, include_str!("borders.wgsl")];
const MERGE: &[&str] = &[IMAGE, include_str!("merge.wgsl")];

/// Fails unless the device can address an image of `size`.
pub(crate) fn check_size(gpu: &Gpu, size: Shape) -> Result<(), String> {
    let most = largest_buffer(&gpu.device.limits()) / CLAIM;
    match Growth::length(size).next_multiple_of(GROUP) > most {
        true => Err(format!("this GPU grows regions in at most {most} pixels, not in {size}")),
        false => Ok(()),
    }
}

/// Unwraps an image as [`swathflow_kernels::unwrap::grow`] does.
pub(crate) fn grow(
    gpu: &Gpu,
    merger: &mut Merger,
    input: ArrayView2<IfgSample>,
) -> Result<Unwrapped, String> {
    let mut growth = Growth::new(merger, input);
    let mut batch = Batch::new(gpu);
    let mut image = Image::upload(gpu, &mut batch, &growth)?;
    for threshold in THRESHOLDS {
        image.settings = settings(gpu, &growth, threshold);
        image.grow_rings(batch)?;
        let merged = growth.merge(&image.shared_pixels()?);
        batch = Batch::new(gpu);
        image.apply(&mut batch, &merged)?;
    }
    let bytes = image.length * WORD;
    batch.finish([(&image.phase, bytes), (&image.labels, bytes)], |[phase, labels]| {
        growth.phase.copy_from_slice(phase.values());
        growth.labels.copy_from_slice(labels.values());
    })?;
    drop(image);
    Ok(growth.finish(input))
}

/// Returns the number of workgroups that share a ring, which holds few of the image's pixels.
fn ring_groups(length: usize) -> usize {
    threads(length.div_ceil(64)).min(4096)
}

/// Creates the uniform `Image` of `image.wgsl`.
fn settings(gpu: &Gpu, growth: &Growth, threshold: f32) -> Buffer {
    let (pitch, length) = (growth.pitch(), growth.labels.len());
    let ring_threads = ring_groups(length) * GROUP;
    gpu.constant(&[pitch as u32, length as u32, threshold.to_bits(), ring_threads as u32])
}

/// A [`Growth`] on the device.
struct Image<'a> {
    gpu: &'a Gpu,
    length: usize,
    regions: usize,
    settings: Buffer,
    phase: Buffer,
    coherence: Buffer,
    labels: Buffer,
    marks: Buffer,
    seeds: Buffer,
    rings: [Buffer; 2],
    /// The claim on each pixel of a ring or, between thresholds, the list of shared pixels.
    claims: Buffer,
}

impl<'a> Image<'a> {
    fn upload(gpu: &'a Gpu, batch: &mut Batch, growth: &Growth) -> Result<Self, String> {
        let (length, regions) = (growth.labels.len(), growth.seeds.len());
        let plane = |name| storage(&gpu.device, name, length * WORD);
        let image = Self {
            gpu,
            length,
            regions,
            settings: settings(gpu, growth, THRESHOLDS[0]),
            phase: plane("phase"),
            coherence: plane("coherence"),
            labels: plane("labels"),
            marks: plane("marks"),
            seeds: storage(&gpu.device, "seeds", regions * WORD),
            rings: ["ring", "next ring"].map(plane),
            claims: storage(&gpu.device, "claims", length * CLAIM),
        };
        batch.upload(&image.phase, length, [&growth.phase[..]])?;
        batch.upload(&image.coherence, length, [&growth.coherence[..]])?;
        batch.upload(&image.labels, length, [&growth.labels[..]])?;
        let seeds = Vec::from_iter(growth.seeds.iter().map(|&seed| seed as u32));
        batch.upload(&image.seeds, regions, [&seeds[..]])?;
        Ok(image)
    }

    fn call(&self, shader: Shader, groups: usize, more: &[&Buffer]) -> Call {
        let planes = [&self.phase, &self.coherence, &self.labels, &self.marks];
        self.gpu.call(&shader, groups, &self.settings, &[], &[&planes, more].concat())
    }

    /// Plants the seeds, and grows rings until one is empty.
    fn grow_rings(&self, mut batch: Batch<'a>) -> Result<(), String> {
        let [even, odd] = [[0, 1], [1, 0]]
            .map(|[ring, next]| [&self.rings[ring], &self.rings[next], &self.claims]);
        batch.clear(even[0], WORD);
        batch.run([
            &self.call(Shader::new("plant", PLANT), threads(self.regions), &[&self.seeds]),
            &self.call(Shader::new("find_ring", RINGS), threads(self.length), &even),
        ]);
        let pair = [("judge", even), ("accept", even), ("judge", odd), ("accept", odd)].map(
            |(entry, rings)| self.call(Shader::new(entry, RINGS), ring_groups(self.length), &rings),
        );
        loop {
            batch.run(std::iter::repeat_n(&pair, RING_PAIRS).flatten());
            if batch.finish([(even[0], WORD)], |[length]| length.values::<u32>()[0])? == 0 {
                return Ok(());
            }
            batch = Batch::new(self.gpu);
        }
    }

    /// Lists the pixels that a second region would accept. It retries if the list overflows.
    fn shared_pixels(&self) -> Result<Vec<Shared>, String> {
        let counter = &self.rings[0];
        let mut list = self.claims.clone();
        loop {
            let mut batch = Batch::new(self.gpu);
            let find = Shader::new("find_shared", BORDERS);
            batch.clear(counter, WORD);
            batch.run([&self.call(find, threads(self.length), &[counter, &list])]);
            let count = batch.finish([(counter, WORD)], |[count]| count.values::<u32>()[0])?;
            let bytes = count as usize * SHARED;
            if bytes as u64 <= list.size() {
                return Batch::new(self.gpu).finish([(&list, bytes)], |[list]| {
                    let shared = |&[at, own, other, cycles]: &[u32; 4]| Shared {
                        at: at as usize,
                        own,
                        other,
                        cycles: cycles as i32,
                    };
                    list.values().iter().map(shared).collect()
                });
            }
            list = storage(&self.gpu.device, "shared pixels", bytes);
        }
    }

    /// Queues the changes that the host's merging calls for.
    fn apply(&self, batch: &mut Batch, Merged { dropped, roots }: &Merged) -> Result<(), String> {
        let places = [dropped.len()].into_iter().chain(dropped.iter().copied()).map(|at| at as u32);
        let roots = roots.iter().flat_map(|&(root, rise)| [root, rise as u32]);
        let mut upload = |name, words: Vec<u32>| {
            let buffer = storage(&self.gpu.device, name, words.len() * WORD);
            batch.upload(&buffer, words.len(), [&words[..]]).map(|()| buffer)
        };
        let lists = [&upload("roots", roots.collect())?, &upload("dropped", places.collect())?];
        batch.run([
            &self.call(Shader::new("drop_shared", MERGE), threads(dropped.len()), &lists),
            &self.call(Shader::new("raise", MERGE), threads(self.length), &lists),
        ]);
        Ok(())
    }
}
