use swathflow_insar::options::ShpOptions;
use swathflow_insar::passes::StackPass;
use swathflow_insar::{CountShp, Shp, layers};
use swathflow_raster::output::{MANIFEST, resolved};
use swathflow_raster::source::{GeoGrid, ShpMasks};

use crate::prelude::*;
use crate::stack::StackOptions;
use crate::stack_step::StackStep;

/// The stack, the output and the SHPs of `shp`, `filter` and `link`.
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct ShpJob {
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The stack.
    #[command(flatten)]
    #[serde(flatten)]
    pub stack: StackOptions,
    /// The SHPs.
    #[command(flatten)]
    #[serde(flatten)]
    pub shp: ShpOptions,
}

impl ShpJob {
    /// Returns the kernels' settings, with the window in the pixels of `grid`.
    pub(crate) fn settings(&self, grid: &GeoGrid, options: &Options) -> Result<Shp> {
        self.shp.settings(|| {
            let geometry = options.places_of(grid)?;
            geometry.check_placed("a --window in metres").and_then(|()| geometry.spacing())
        })
    }

    /// Describes the step that writes `layers` and then `shp_count.tif`.
    pub(super) fn step(
        &self,
        command: &'static str,
        shp: Shp,
        mut layers: Vec<Layer>,
        pass: StackPass,
    ) -> StackStep {
        let description = "number of statistically homogeneous pixels, the centre included";
        layers.push(Layer::new::<u16>("shp_count.tif", description).holding(layers::SHP_COUNT));
        StackStep {
            command,
            destination: Destination::Folder(self.output.clone()),
            layers,
            pass,
            shp,
        }
    }
}

pub fn window_warning(&Shp { window, min_count, .. }: &Shp) -> Option<String> {
    (min_count > window.area()).then(|| {
        format!("a {window} window never holds --min-shp {min_count} pixels, so every pixel keeps its own value")
    })
}

pub fn test_warning(shp: &Shp, dates: usize) -> Option<String> {
    let alpha = shp.alpha.filter(|_| !shp.can_reject(dates))?;
    Some(format!(
        "{dates} dates are too few for the KS test to reject any neighbour at --alpha {alpha}"
    ))
}

/// Count each pixel's statistically homogeneous neighbours
#[derive(Clone, Debug, clap::Args)]
pub struct NeighboursJob {
    /// Also save which neighbours they are, for `filter --shp`: a GeoTIFF of bit masks
    #[arg(long, value_name = "FILE")]
    pub neighbours: Option<PathBuf>,
    /// The stack, the output and the SHPs.
    #[command(flatten)]
    pub common: ShpJob,
}

impl Job for NeighboursJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let job = &self.common;
        let mut input = job.stack.open("shp", &job.output, options)?;
        let (shp, dates) = (job.settings(&input.stack.frame, options)?, input.stack.dates.len());
        input.warnings.extend(test_warning(&shp, dates));
        let step = || job.step("shp", shp, Vec::new(), StackPass::shp(shp, dates));
        let counting = step().plan(
            input.clone(),
            job,
            options,
            resources,
            |partitions, settings, status| {
                partitions
                    .count_shp(settings, status)
                    .map(|counts| Layers::of(layers::SHP_COUNT, counts))
            },
        )?;
        let Some(path) = &self.neighbours else { return Ok(counting) };
        let mut others = counting.outputs[0].paths().chain([job.output.join(MANIFEST)]);
        if others.any(|other| resolved(&other) == resolved(path)) {
            return Err(Error::usage(format!("two outputs are both {}", path.display())));
        }
        drop(others);
        const MASKS: LayerId = LayerId::new("shp_masks");
        let layers = vec![ShpMasks::layer(raster_name(path)?, shp.window).holding(MASKS)];
        let saving = StackStep { destination: Destination::File(path.clone()), layers, ..step() };
        let saving =
            saving.plan(input, job, options, resources, |partitions, settings, status| {
                partitions.mask_shp(settings, status).map(|masks| Layers::of(MASKS, masks))
            })?;
        Ok(Step {
            outputs: counting.outputs.into_iter().chain(saving.outputs).collect(),
            memory: counting.memory.max(saving.memory),
            work: Box::new(move |run| {
                (counting.work)(run)?;
                run.outputs = &run.outputs[1..];
                run.stagings = run.stagings.get(1..).unwrap_or_default();
                (saving.work)(run)
            }),
            ..counting
        })
    }
}
