//! Buffers that are kept between batches, since a driver is slow to make them.

use std::collections::HashMap;
use std::sync::Mutex;

use wgpu::{Buffer, BufferUsages};

/// The target for the scratch buffers of one batch, in bytes.
pub(crate) const BATCH_BYTES: usize = 128 << 20;
/// The bytes of scratch buffers that are kept, over batches of several kinds.
pub(crate) const SCRATCH_BYTES: usize = BATCH_BYTES * 5 / 4;

#[derive(Default)]
pub(crate) struct Buffers {
    scratch: Mutex<HashMap<&'static str, Buffer>>,
    /// The staging buffers that are not in use. Those for uploads stay mapped, and those for
    /// downloads do not.
    idle: Mutex<Vec<Buffer>>,
}

pub(crate) const FOR_UPLOAD: BufferUsages = BufferUsages::MAP_WRITE.union(BufferUsages::COPY_SRC);
pub(crate) const FOR_DOWNLOAD: BufferUsages = BufferUsages::MAP_READ.union(BufferUsages::COPY_DST);

fn create(device: &wgpu::Device, name: &str, bytes: usize, usage: BufferUsages) -> Buffer {
    device.create_buffer(&wgpu::BufferDescriptor {
        label: Some(name),
        size: bytes.max(1).next_multiple_of(256) as u64,
        usage,
        mapped_at_creation: usage == FOR_UPLOAD,
    })
}

/// Creates a storage buffer of zeros.
pub(crate) fn storage(device: &wgpu::Device, name: &str, bytes: usize) -> Buffer {
    let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
    create(device, name, bytes, usage)
}

impl Buffers {
    /// Returns the buffer `name`, with at least so many `bytes`. All threads share it: batches run
    /// one after another, and none relies on its earlier contents.
    pub fn scratch(&self, device: &wgpu::Device, name: &'static str, bytes: usize) -> Buffer {
        let mut all = self.scratch.lock().expect("no holder panics");
        if all.get(name).is_none_or(|buffer| buffer.size() < bytes as u64) {
            all.remove(name);
            if all.values().map(Buffer::size).sum::<u64>() as usize + bytes > SCRATCH_BYTES {
                all.clear();
            }
            all.insert(name, storage(device, name, bytes));
        }
        all[name].clone()
    }

    /// Lends a staging buffer until it is [given back](Self::give_back). A new one replaces one
    /// that is too small, so that no more are kept than were ever in use at once.
    pub fn borrow(&self, device: &wgpu::Device, usage: BufferUsages, bytes: usize) -> Buffer {
        let mut idle = self.idle.lock().expect("no holder panics");
        let fit = |buffer: &Buffer| buffer.size().wrapping_sub(bytes as u64);
        let suitable = (0..idle.len()).filter(|&at| idle[at].usage() == usage);
        let nearest = suitable.min_by_key(|&at| fit(&idle[at])).map(|at| idle.swap_remove(at));
        drop(idle);
        (nearest.filter(|buffer| buffer.size() >= bytes as u64))
            .unwrap_or_else(|| create(device, "transfer", bytes, usage))
    }

    pub fn give_back(&self, buffer: Buffer) {
        self.idle.lock().expect("no holder panics").push(buffer);
    }
}
