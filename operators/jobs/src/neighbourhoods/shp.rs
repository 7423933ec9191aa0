use std::path::PathBuf;

use swathflow_insar::{CountShp, Shp, workspace_bytes};
use swathflow_kernels::device::Kernel;
use swathflow_raster::output::{Destination, MANIFEST, resolved};
use swathflow_raster::source::ShpMasks;
use swathflow_tiles::{Error, Result};
use timely::dataflow::operators::vec::Map;

use super::{ShpJob, on_grid, test_warning};
use crate::partitions::Local;
use crate::step::raster_name;
use crate::{Job, Options, Resources, Step};

impl ShpJob {
    fn counting(&self, shp: Shp, dates: usize) -> Local {
        let workspace = (workspace_bytes(&shp, dates, 0), 16);
        self.local("shp", &shp, Vec::new(), workspace, Some(Kernel::Shp { shp, dates }))
    }
}

impl Job for ShpJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let mut input = self.stack.open("shp", &self.output, options)?;
        let (shp, dates) =
            (self.shp.settings(&input.stack.frame, options)?, input.stack.dates.len());
        input.warnings.extend(test_warning(&shp, dates));
        let local = self.counting(shp, dates);
        let on = on_grid(shp, resources);
        local.into_step(
            input,
            self,
            options,
            resources,
            move |partitions, grid, device, sink, status| {
                sink.encode(
                    partitions.count_shp(&on(grid, device), status).map(|counts| (0, counts)),
                    status,
                )
            },
        )
    }
}

/// Count each pixel's statistically homogeneous neighbours
#[derive(Clone, Debug, clap::Args)]
pub struct NeighboursJob {
    /// Also save which neighbours they are, for `filter --shp`: a GeoTIFF of bit masks
    #[arg(long, value_name = "FILE")]
    pub neighbours: Option<PathBuf>,
    /// The stack, the output and the SHPs.
    #[command(flatten)]
    pub on: ShpJob,
}

impl Job for NeighboursJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let (job, counting) = (&self.on, self.on.plan(options, resources)?);
        let Some(path) = &self.neighbours else { return Ok(counting) };
        let is_it = |other: PathBuf| resolved(&other) == resolved(path);
        if counting.outputs[0].paths().chain([job.output.join(MANIFEST)]).any(is_it) {
            return Err(Error::usage(format!("two outputs are both {}", path.display())));
        }
        let input = job.stack.open("shp", &job.output, options)?;
        let shp = job.shp.settings(&input.stack.frame, options)?;
        let local = Local {
            destination: Destination::File(path.clone()),
            layers: vec![ShpMasks::layer(raster_name(path)?, shp.window)],
            ..job.counting(shp, input.stack.dates.len())
        };
        let on = on_grid(shp, resources);
        let saving = local.into_step(
            input,
            job,
            options,
            resources,
            move |partitions, grid, device, sink, status| {
                sink.encode(
                    partitions.mask_shp(&on(grid, device), status).map(|masks| (0, masks)),
                    status,
                )
            },
        )?;
        Ok(in_turn(counting, saving))
    }
}

/// One step of two that have the same parameters and inputs, and one output each.
fn in_turn(first: Step, second: Step) -> Step {
    Step {
        outputs: first.outputs.into_iter().chain(second.outputs).collect(),
        memory: first.memory.max(second.memory),
        work: Box::new(move |run| {
            (first.work)(run)?;
            (run.outputs, run.stagings) =
                (&run.outputs[1..], run.stagings.get(1..).unwrap_or_default());
            (second.work)(run)
        }),
        ..first
    }
}
