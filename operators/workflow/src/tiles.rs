//! An external program as an operator on tiles. Each tile gets its halo, and the results less their halos make
//! one raster.

use std::sync::Arc;

use swathflow_insar::Complex32;
use swathflow_jobs::{Contents, Job, Options, Output, Resources, Run, Step};
use swathflow_raster::Stored;
use swathflow_raster::output::{Layer, Rasters, exchange};
use swathflow_raster::source::{GeoGrid, RasterFile, tagged};
use swathflow_tiles::LayerSample;
use swathflow_tiles::prelude::*;

use crate::program::Program;
use crate::step::OutputType;
use crate::tasks::{Task, path_of};

const CACHE: usize = 64 << 20;
const RESULT: LayerId = LayerId::new("result");

#[derive(Clone)]
pub(super) struct TileJob {
    pub program: Program,
    pub task: Task,
}

impl Job for TileJob {
    fn plan(&self, _: &Options, resources: &Resources) -> Result<Step> {
        match self.program.step.output_type.as_ref().expect("the file was checked").get_ref() {
            OutputType::Byte => self.plan_as::<u8>(resources),
            OutputType::Int16 => self.plan_as::<i16>(resources),
            OutputType::UInt16 => self.plan_as::<u16>(resources),
            OutputType::UInt32 => self.plan_as::<u32>(resources),
            OutputType::Float32 => self.plan_as::<f32>(resources),
            OutputType::Float64 => self.plan_as::<f64>(resources),
            OutputType::CFloat32 => self.plan_as::<Complex32>(resources),
        }
    }
}

impl TileJob {
    fn plan_as<P: Stored + LayerSample>(&self, resources: &Resources) -> Result<Step> {
        let output = path_of(&self.task.output)?;
        let inputs = self.task.input_paths()?;
        let usual_nodata = exchange::usual_nodata(P::TYPE, &RasterFile::describe(&inputs[0])?.0);
        let nodata = self.program.output_nodata().or(usual_nodata);
        let name = output.file_name().unwrap_or_default().to_string_lossy();
        let layer = Layer { nodata, ..Layer::new::<P>(name, "a program's result") };
        let grid = GeoGrid::open(&inputs[0])?;
        inputs[1..].iter().try_for_each(|other| GeoGrid::open(other)?.check_same_grid(&grid))?;

        let edge = self.program.step.for_each().tile.expect("it is a step for each tile");
        let tiles = Grid::new(grid.size, Shape::square(edge));
        let tile_bytes = tiles.tile().within(grid.size).area() * layer.bytes_per_pixel();
        let inherited = |key: &&str| Some((key.to_string(), tagged(&inputs[0], key)?));
        let rasters = Rasters {
            size: grid.size,
            block: Shape::square(1 << edge.trailing_zeros().min(8)),
            georeferencing: grid.georeferencing,
            tags: exchange::INHERITED.iter().filter_map(inherited).collect(),
            layers: vec![layer.holding(RESULT)],
        };
        let job = TileDataflow { job: self.clone(), tiles: tiles.clone(), nodata };
        let step = Step::new(
            self.program.manifest(&self.task)?,
            Output::file(&output, Contents::Images(vec![rasters], Vec::new())),
            CACHE + 3 * resources.workers * tile_bytes,
            move |run| Arc::new(job).run::<P>(run),
        );
        Ok(Step { tiles, resumable: false, ..step })
    }
}

struct TileDataflow {
    job: TileJob,
    tiles: Grid,
    nodata: Option<f64>,
}

impl TileDataflow {
    fn run<P: Stored + LayerSample>(self: Arc<Self>, run: &mut Run) -> Result<()> {
        let (sink, _) = run.image_sink(0)?;
        let dispatcher = run.dispatcher(&Workload::all(&self.tiles))?;
        let output = run.dataflow_to_end("running", CACHE, {
            let dispatcher = dispatcher.clone();
            move |scope, status| {
                let (cores, dispatch) = Dispatch::new(scope, &dispatcher, 1, status);
                let (this, own_status) = (Arc::clone(&self), status.clone());
                let layers =
                    cores.work("Program", status, move |core| this.compute::<P>(core, &own_status));
                discard::<_, ()>(sink.write(dispatch.release(layers), &sink.blocks(), status))
            }
        });
        output.map(drop)
    }

    /// Runs the program on `core` and its halo, and returns the result without the halo.
    fn compute<P: Stored + LayerSample>(&self, core: Rect, status: &Status) -> Result<Layers> {
        let TileJob { program, task } = &self.job;
        let halo = Shape::square(program.step.for_each().halo.unwrap_or(0));
        let window = core.grow(halo).clip(self.tiles.size());
        let log = format!("{}_{}", core.top, core.left);
        let made =
            program.run(task, Some(window), &log, status).context(|| format!("on {core}"))?;
        let tile = exchange::read_core::<P>(&made.path, window, core, self.nodata);
        Ok(Layers::of(RESULT, tile.context(|| format!("the program's result for {core}"))?))
    }
}
