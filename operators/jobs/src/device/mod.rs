//! `--device`. Each process chooses for itself, when a step that has a kernel for the GPU begins.

#[cfg_attr(not(feature = "gpu"), path = "no_gpu.rs")]
mod gpu;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use swathflow_kernels::device::{Device, Fallback, Kernel, Trials};
use swathflow_raster::output::Manifest;
use swathflow_tiles::{Budget, Error, Footprint, Result, Shape};

use crate::events::Summary;
use crate::options::DeviceChoice;
use crate::run::Run;
use crate::step::Work;

const PARAMETER: &str = "device";
pub(super) const CPU: &str = "cpu";

impl DeviceChoice {
    /// Enters it in `manifest`, for a step whose result depends on the choice.
    pub(super) fn entered_in(self, mut manifest: Manifest) -> Manifest {
        if self != Self::Cpu {
            manifest.parameters.insert(PARAMETER.to_owned(), serde_json::json!(self));
        }
        manifest
    }

    /// Fails if it asks for a GPU, and `process` has none.
    pub(super) fn check(self, process: usize) -> Result<()> {
        if self == Self::Gpu {
            gpu::open(process, None).map_err(refusal)?;
        }
        Ok(())
    }

    /// Tells whether it asks for more than the CPU, in a step that has no kernel for a GPU.
    pub(super) fn is_idle_in(self, summary: &Summary) -> bool {
        self != Self::Cpu && !summary.parameters.contains_key(PARAMETER)
    }
}

fn refusal(cause: String) -> Error {
    Error::failed(format!("--device gpu: {cause}; use --device auto or cpu"))
}

/// The part of a step that a GPU can do.
pub(super) struct Offload {
    /// The choice and the kernel, unless the step stays on the CPU.
    wanted: Option<(DeviceChoice, Kernel)>,
    /// The pixels that a worker gives the kernel at once, and the halo around that.
    size: Shape,
    halo: Shape,
    /// The workers of a process that do so together, if the budget has room for a GPU.
    threads: Option<usize>,
}

/// The device that one process has chosen.
#[derive(Serialize, Deserialize, PartialEq)]
struct Chosen {
    name: String,
    reason: Option<String>,
}

impl Offload {
    pub fn new(choice: DeviceChoice, kernel: Option<Kernel>, size: Shape, halo: Shape) -> Self {
        let wanted = kernel.filter(|_| choice != DeviceChoice::Cpu).map(|kernel| (choice, kernel));
        Self { wanted, size, halo, threads: None }
    }

    /// Enters the choice in `manifest`, if that can change the step's result.
    pub fn entered_in(&self, manifest: Manifest) -> Manifest {
        self.wanted.as_ref().map_or(DeviceChoice::Cpu, |(choice, _)| *choice).entered_in(manifest)
    }

    /// Picks the first of `splits` that fits the budget beside the GPU's memory or, with `auto`, without it.
    /// All processes must split the work alike, so it does not matter which of them have a GPU.
    pub fn first_that_fits<S>(
        &mut self,
        splits: impl IntoIterator<Item = (S, Footprint), IntoIter: Clone>,
        threads_of: impl Fn(&S) -> usize,
        budget: &Budget,
        work: &str,
    ) -> Result<(S, Footprint)> {
        let Some((choice, kernel)) = &self.wanted else {
            return budget.first_that_fits(splits, work);
        };
        let padded =
            Shape::new(self.size.rows + 2 * self.halo.rows, self.size.cols + 2 * self.halo.cols);
        let splits = splits.into_iter();
        let with_gpu = splits.clone().map(|(split, own)| {
            let threads = threads_of(&split);
            let fixed = own.fixed + gpu::bytes(kernel, padded, threads);
            ((split, Some(threads)), Footprint { fixed, ..own })
        });
        let without = splits.map(|(split, own)| ((split, None), own));
        let allowed = with_gpu.chain(without.take_while(|_| *choice == DeviceChoice::Auto));
        let beside = if *choice == DeviceChoice::Gpu {
            ", and the GPU's driver and buffers, which --device cpu does without"
        } else {
            ""
        };
        let ((split, threads), footprint) =
            budget.first_that_fits(allowed, &format!("{work}{beside}"))?;
        self.threads = threads;
        Ok((split, footprint))
    }

    /// Gives `work` the device of its process. The summary and the metadata say which those were.
    pub fn into_work(
        self,
        work: impl FnOnce(&mut Run, Arc<dyn Device>) -> Result<()> + 'static,
    ) -> Work {
        Box::new(move |run| self.run(run, work))
    }

    fn run(
        &self,
        run: &mut Run,
        work: impl FnOnce(&mut Run, Arc<dyn Device>) -> Result<()>,
    ) -> Result<()> {
        let (cpu, process) = (run.context.resources.simd, run.cluster.process());
        let mut fallback = None;
        let (device, chosen): (Arc<dyn Device>, _) = match &self.wanted {
            None => return work(run, Arc::new(cpu)),
            Some((DeviceChoice::Gpu, kernel)) => {
                let (device, name, is_software) =
                    gpu::open(process, Some((kernel, self.size))).map_err(refusal)?;
                let reason = is_software.then(|| "it is in software, and slow".to_owned());
                (device, Chosen { name, reason })
            }
            Some((_, kernel)) => match self.try_gpu(kernel, process, &cpu, run.context.trials) {
                Ok((device, chosen)) => {
                    (fallback.insert(Arc::new(Fallback::new(device, cpu))).clone(), chosen)
                }
                Err(reason) => {
                    (Arc::new(cpu), Chosen { name: CPU.to_owned(), reason: Some(reason) })
                }
            },
        };
        announce(run, &run.cluster.gather(chosen)?);
        work(run, device)?;
        let failure = fallback.and_then(|fallback| fallback.failure().map(str::to_owned));
        for (process, failure) in run.cluster.ranks().iter().zip(run.cluster.gather(failure)?) {
            if let Some(failure) = failure {
                run.warn(format!("in process {process}, the CPU took over when {failure}"));
            }
        }
        Ok(())
    }

    /// Returns the GPU if `auto` takes it, or else why not.
    fn try_gpu(
        &self,
        kernel: &Kernel,
        process: usize,
        cpu: &dyn Device,
        trials: &Trials,
    ) -> Result<(Arc<dyn Device>, Chosen), String> {
        let threads = self.threads.ok_or("--memory has no room for a GPU's driver and buffers")?;
        let (device, name, is_software) = gpu::open(process, Some((kernel, self.size)))?;
        if is_software {
            return Err(format!("the only adapter is in software: {name}"));
        }
        let gain = trials
            .gain(kernel, self.size, threads, &*device, cpu)
            .map_err(|cause| format!("{name} failed its trial: {cause}"))?;
        let reason =
            Some(format!("it had {gain:.1} times the speed of {threads} thread(s) in a trial"));
        Ok((device, Chosen { name, reason }))
    }
}

fn announce(run: &mut Run, all: &[Chosen]) {
    run.add_devices(all.iter().map(|chosen| chosen.name.clone()));
    let are_alike = all.iter().all(|chosen| *chosen == all[0]);
    for (process, Chosen { name, reason }) in
        run.cluster.ranks().iter().zip(all).take(if are_alike { 1 } else { all.len() })
    {
        let place = if are_alike { String::new() } else { format!(" in process {process}") };
        let reason = reason.as_ref().map_or_else(String::new, |reason| format!("; {reason}"));
        let note = format!("{} ran on {name}{place}{reason}", run.summary.command);
        run.add_device_note(note);
    }
}
