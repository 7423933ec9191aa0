//! The choice of an adapter, and the detection of its failure.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use pollster::block_on;
use wgpu::DeviceType;

use crate::buffers::Buffers;
use crate::limits::check_limits;
use crate::shader::Pipelines;

/// The kinds of adapter, from the best to the worst.
const PREFERENCE: [DeviceType; 5] = [
    DeviceType::DiscreteGpu,
    DeviceType::IntegratedGpu,
    DeviceType::VirtualGpu,
    DeviceType::Other,
    DeviceType::Cpu,
];

/// The time after which a device counts as hung. A batch takes a fraction of a second, but waits for those of all
/// other workers.
const PATIENCE: Duration = Duration::from_secs(60);
/// The same for an adapter in software.
const SOFTWARE_PATIENCE: Duration = Duration::from_secs(1200);

/// An open adapter, which any number of threads may use at once. Once it has failed, every call fails.
pub struct Gpu {
    info: wgpu::AdapterInfo,
    pub(crate) device: wgpu::Device,
    pub(crate) queue: wgpu::Queue,
    pub(crate) pipelines: Pipelines,
    pub(crate) buffers: Buffers,
    failure: Arc<OnceLock<String>>,
    patience: Duration,
}

impl Gpu {
    /// Opens the best kind of adapter that is present, which may be a software one. Of several of
    /// that kind it takes number `index`, modulo their count.
    ///
    /// # Errors
    ///
    /// If there is no Vulkan or Metal adapter, or the chosen one cannot be opened or is too limited.
    pub fn open(index: usize) -> Result<Self, String> {
        let backends = wgpu::Backends::VULKAN | wgpu::Backends::METAL;
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
            backends,
            flags: wgpu::InstanceFlags::empty(),
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        });
        let mut adapters = block_on(instance.enumerate_adapters(backends));
        let rank = |adapter: &wgpu::Adapter| {
            PREFERENCE.iter().position(|&kind| kind == adapter.get_info().device_type)
        };
        let best = adapters.iter().map(rank).min().ok_or("no Vulkan or Metal device was found")?;
        adapters.retain(|adapter| rank(adapter) == best);
        let adapter = &adapters[index % adapters.len()];
        let info = adapter.get_info();
        check_limits(&adapter.limits()).map_err(|cause| format!("{} {cause}", info.name))?;
        let failure = Arc::new(OnceLock::new());
        let (device, queue) = block_on(adapter.request_device(&wgpu::DeviceDescriptor {
            required_limits: adapter.limits(),
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        }))
        .map_err(|error| format!("{} cannot be opened: {error}", info.name))?;
        let (on_error, on_loss) = (Arc::clone(&failure), Arc::clone(&failure));
        device.on_uncaptured_error(Arc::new(move |error| {
            on_error.get_or_init(|| error.to_string());
        }));
        device.set_device_lost_callback(move |_, message| {
            on_loss.get_or_init(|| format!("the device was lost. {message}"));
        });
        let (pipelines, buffers) = Default::default();
        let patience =
            if info.device_type == DeviceType::Cpu { SOFTWARE_PATIENCE } else { PATIENCE };
        Ok(Self { info, device, queue, pipelines, buffers, failure, patience })
    }

    /// Returns the names of the adapter, its graphics API and its driver.
    pub fn name(&self) -> String {
        let wgpu::AdapterInfo { name, backend, driver_info, .. } = &self.info;
        format!("{name}, {}", format!("{backend:?} {driver_info}").trim_end())
    }

    /// Tells whether the adapter is emulated on the CPU, as Mesa's lavapipe is.
    pub fn is_software(&self) -> bool {
        self.info.device_type == DeviceType::Cpu
    }

    /// Returns the shared scratch buffer `name`, with at least so many `bytes`.
    pub(crate) fn scratch(&self, name: &'static str, bytes: usize) -> wgpu::Buffer {
        self.buffers.scratch(&self.device, name, bytes)
    }

    /// Waits for a submission, and for all that is to be `mapped` after it.
    pub(crate) fn wait(
        &self,
        submission_index: Option<wgpu::SubmissionIndex>,
        mapped: &Receiver<Result<(), wgpu::BufferAsyncError>>,
    ) -> Result<(), String> {
        let hung = || {
            // Dropping the last handle would wait for the device again, without a limit.
            std::mem::forget(self.queue.clone());
            format!("it did not answer within {} seconds", self.patience.as_secs())
        };
        let timeout = Some(self.patience);
        self.device.poll(wgpu::PollType::Wait { submission_index, timeout }).map_err(|error| {
            if matches!(error, wgpu::PollError::Timeout) { hung() } else { error.to_string() }
        })?;
        // Another thread's poll may be the one that calls back.
        loop {
            match mapped.recv_timeout(self.patience) {
                Ok(done) => done.map_err(|error| error.to_string())?,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Err(RecvTimeoutError::Timeout) => return Err(hung()),
            }
        }
    }

    /// Runs `kernel`, and fails if the device has failed by its end. wgpu reports most faults
    /// through a callback, and some by a panic.
    pub(crate) fn attempt<R>(
        &self,
        kernel: impl FnOnce() -> Result<R, String>,
    ) -> Result<R, String> {
        self.check()?;
        let outcome = catch_unwind(AssertUnwindSafe(kernel)).unwrap_or_else(|panic| {
            Err(panic.downcast_ref::<String>().cloned().unwrap_or_else(|| "a panic".to_owned()))
        });
        if let Err(cause) = &outcome {
            self.failure.get_or_init(|| cause.clone());
        }
        self.check().and(outcome)
    }

    /// Fails with the device's first failure, if it has had one.
    pub(crate) fn check(&self) -> Result<(), String> {
        self.failure.get().map_or(Ok(()), |cause| {
            let one_line = Vec::from_iter(cause.split_whitespace()).join(" ");
            Err(format!("the GPU {} failed: {}", self.info.name, one_line.trim_end_matches('.')))
        })
    }
}

impl std::fmt::Debug for Gpu {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.name())
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array3;
    use num_complex::Complex32;
    use swathflow_kernels::InstructionSet;
    use swathflow_kernels::device::{Device, Fallback};
    use swathflow_kernels::stack::{Padded, Shp};

    use super::*;

    #[test]
    fn a_lost_device_is_an_error_and_a_fallback_carries_on() {
        let gpu = Arc::new(Gpu::open(0).expect("install mesa-vulkan-drivers"));
        let fallback = Fallback::new(gpu.clone(), InstructionSet::default());
        let samples = Array3::from_elem((4, 3, 5), Complex32::I);
        let count = |on: &dyn Device| on.count_shp(&Padded::whole(samples.view()), &Shp::default());
        assert_eq!((count(&fallback).unwrap()[[1, 1]], fallback.failure()), (15, None));

        gpu.device.destroy();
        assert_eq!(count(&fallback).unwrap()[[1, 1]], 15);
        let failure = count(&*gpu).unwrap_err();
        assert!(failure.starts_with(&format!("the GPU {} failed: ", gpu.info.name)), "{failure}");
        assert_eq!(fallback.failure(), Some(&failure[..]));
    }

    #[test]
    fn a_device_that_does_not_answer_in_time_is_left_to_itself() {
        let mut gpu = Gpu::open(0).expect("install mesa-vulkan-drivers");
        gpu.patience = Duration::ZERO;
        let samples = Array3::from_elem((32, 128, 128), Complex32::I);
        let failure = gpu.count_shp(&Padded::whole(samples.view()), &Shp::default()).unwrap_err();
        assert!(failure.ends_with("it did not answer within 0 seconds"), "{failure}");
        // This one is only slow, and must not run on while the process exits.
        gpu.device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    }
}
