//! One round trip to the device: uploads, shaders and downloads, with no other thread's work between.

use std::sync::mpsc::channel;

use bytemuck::{NoUninit, Pod};
use wgpu::util::DeviceExt;
use wgpu::{Buffer, BufferUsages, MapMode};

use crate::Gpu;
use crate::buffers::{FOR_DOWNLOAD, FOR_UPLOAD};
use crate::shader::{GROUP, GROUPS_IN_ROW, Shader};

/// A command buffer under construction, with the staging buffers of its uploads.
pub(crate) struct Batch<'a> {
    gpu: &'a Gpu,
    encoder: wgpu::CommandEncoder,
    uploads: Vec<Buffer>,
}

/// A shader with its buffers.
pub(crate) struct Call {
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
    groups: usize,
}

impl Gpu {
    /// Creates a buffer that holds `values`, for shaders to read.
    pub(crate) fn constant<T: NoUninit>(&self, values: &[T]) -> Buffer {
        self.device.create_buffer_init(&wgpu::util::BufferInitDescriptor {
            label: Some("constant"),
            contents: bytemuck::cast_slice(values),
            usage: BufferUsages::UNIFORM | BufferUsages::STORAGE,
        })
    }

    /// Prepares a dispatch of `shader` with so many workgroups. Its bindings are `uniform`, then
    /// `reads`, then `writes`.
    pub(crate) fn call(
        &self,
        shader: &Shader,
        groups: usize,
        uniform: &Buffer,
        reads: &[&Buffer],
        writes: &[&Buffer],
    ) -> Call {
        let pipeline = self.pipelines.get(&self.device, shader, reads.len(), writes.len());
        let buffers = [&uniform].into_iter().chain(reads).chain(writes);
        let resources = buffers.map(|buffer| buffer.as_entire_binding());
        let entries = (0..)
            .zip(resources)
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource });
        let bindings = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: Some(shader.entry),
            layout: &pipeline.get_bind_group_layout(0),
            entries: &Vec::from_iter(entries),
        });
        Call { pipeline, bindings, groups }
    }
}

/// Returns the number of workgroups that give each of so many `items` a thread.
pub(crate) fn threads(items: usize) -> usize {
    items.div_ceil(GROUP)
}

impl<'a> Batch<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        let encoder = gpu.device.create_command_encoder(&Default::default());
        Self { gpu, encoder, uploads: Vec::new() }
    }

    /// Writes `pieces`, which have so many `values` in all, to the start of `target`.
    pub fn upload<'v, T: NoUninit>(
        &mut self,
        target: &Buffer,
        values: usize,
        pieces: impl IntoIterator<Item = &'v [T]>,
    ) -> Result<(), String> {
        let bytes = values * size_of::<T>();
        let source = self.gpu.buffers.borrow(&self.gpu.device, FOR_UPLOAD, bytes);
        let mut view = source.get_mapped_range_mut(..).map_err(|error| error.to_string())?;
        let mut start = 0;
        for piece in pieces.into_iter().map(bytemuck::cast_slice::<T, u8>) {
            view.slice(start..start + piece.len()).copy_from_slice(piece);
            start += piece.len();
        }
        drop(view);
        source.unmap();
        self.encoder.copy_buffer_to_buffer(&source, 0, target, 0, bytes as u64);
        self.uploads.push(source);
        Ok(())
    }

    /// Queues `calls` in order. Each sees what the earlier ones wrote.
    pub fn run<'c>(&mut self, calls: impl IntoIterator<Item = &'c Call>) {
        let mut pass = self.encoder.begin_compute_pass(&Default::default());
        for Call { pipeline, bindings, groups } in calls {
            pass.set_pipeline(pipeline);
            pass.set_bind_group(0, bindings, &[]);
            let (across, down) = (GROUPS_IN_ROW.min(*groups), groups.div_ceil(GROUPS_IN_ROW));
            pass.dispatch_workgroups(across as u32, down as u32, 1);
        }
    }

    pub fn clear(&mut self, buffer: &Buffer, bytes: usize) {
        self.encoder.clear_buffer(buffer, 0, Some(bytes as u64));
    }

    /// Submits the batch, waits for it, and passes `read` the given number of leading bytes of each
    /// buffer that is `wanted`.
    pub fn finish<const N: usize, R>(
        self,
        wanted: [(&Buffer, usize); N],
        read: impl FnOnce([Download; N]) -> R,
    ) -> Result<R, String> {
        let Self { gpu, mut encoder, uploads } = self;
        let mut end = 0;
        let places = wanted.map(|(_, bytes)| {
            let start = usize::next_multiple_of(end, 16);
            end = start + bytes;
            start..end
        });
        let results = gpu.buffers.borrow(&gpu.device, FOR_DOWNLOAD, end);
        for ((source, bytes), place) in wanted.into_iter().zip(&places) {
            encoder.copy_buffer_to_buffer(source, 0, &results, place.start as u64, bytes as u64);
        }
        let (sender, mapped) = channel();
        let to_write = uploads.iter().map(|buffer| (buffer, MapMode::Write));
        for (buffer, mode) in to_write.chain([(&results, MapMode::Read)]) {
            let sender = sender.clone();
            encoder.map_buffer_on_submit(buffer, mode, .., move |done| drop(sender.send(done)));
        }
        drop(sender);
        let submission = gpu.queue.submit([encoder.finish()]);
        gpu.check()?;
        gpu.wait(submission, &mapped)?;
        let view = results.get_mapped_range(..).map_err(|error| error.to_string())?;
        let outcome = read(places.map(|place| Download(&view[place])));
        drop(view);
        results.unmap();
        uploads.into_iter().chain([results]).for_each(|buffer| gpu.buffers.give_back(buffer));
        Ok(outcome)
    }
}

/// The bytes of one buffer, read back from the device.
#[derive(Clone, Copy)]
pub(crate) struct Download<'a>(&'a [u8]);

impl<'a> Download<'a> {
    pub fn values<T: Pod>(self) -> &'a [T] {
        bytemuck::cast_slice(self.0)
    }
}
