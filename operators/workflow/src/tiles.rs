//! A program as an operator on tiles: each gets its halo, and the cores of the results make one raster.

use std::sync::Arc;

use swathflow_insar::Complex32;
use swathflow_raster::Stored;
use swathflow_raster::output::{Block, Destination, Encoder, Layer, Rasters, exchange};
use swathflow_raster::source::{GeoGrid, RasterFile, tagged};
use swathflow_tiles::{Context, Grid, Rect, Result, Shape, Status, Work};
use timely::dataflow::operators::ToStream;
use timely::dataflow::operators::vec::Map;

use super::file::OutputType;
use super::run::dealt;
use super::staging::Program;
use super::tasks::{Task, path_of};
use swathflow_jobs::{Contents, ImageSink, Job, Options, Output, Resources, Step};

const CACHE: usize = 64 << 20;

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

type Compute = fn(&TileJob, &ImageSink, Rect, &Status) -> Result<Vec<Block>>;

impl TileJob {
    fn plan_as<P: Stored>(&self, resources: &Resources) -> Result<Step> {
        let output = path_of(&self.task.output)?;
        let layer = Layer::new::<P>(
            output.file_name().unwrap_or_default().to_string_lossy(),
            "a program's result",
        );
        let first = RasterFile::describe(&path_of(&self.task.inputs[0])?)?.0;
        let nodata = self.program.output_nodata().or(exchange::usual_nodata(P::TYPE, &first));
        self.step(Layer { nodata, ..layer }, Self::compute::<P>, *resources)
    }

    fn compute<P: Stored>(
        &self,
        sink: &ImageSink,
        core: Rect,
        status: &Status,
    ) -> Result<Vec<Block>> {
        let halo = Shape::square(self.program.step.each().halo.unwrap_or(0));
        let (window, name) =
            (core.grow(halo).clip(sink.rasters.size), format!("{}_{}", core.top, core.left));
        let made = self
            .program
            .run(&self.task, Some(window), &name, status)
            .context(|| format!("on {core}"))?;
        let tile =
            exchange::read_core::<P>(&made.path, window, core, sink.rasters.layers[0].nodata)
                .context(|| format!("the program's result for {core}"))?;
        sink.encode(&mut Encoder::default(), 0, &tile)
    }

    fn step(&self, layer: Layer, compute: Compute, resources: Resources) -> Result<Step> {
        let inputs =
            self.task.inputs.iter().map(|input| path_of(input)).collect::<Result<Vec<_>>>()?;
        let first = GeoGrid::open(&inputs[0])?;
        inputs[1..].iter().try_for_each(|other| GeoGrid::open(other)?.check_same_grid(&first))?;
        let edge = self.program.step.each().tile.expect("it is a step for each tile");
        let tags = exchange::INHERITED
            .iter()
            .filter_map(|key| Some((key.to_string(), tagged(&inputs[0], key)?)));
        let (tiles, block) =
            (Grid::new(first.size, Shape::square(edge)), 1 << edge.trailing_zeros().min(8));
        let result_bytes = 3
            * resources.workers
            * tiles.tile().within(first.size).area()
            * layer.bytes_per_pixel();
        let rasters = Rasters {
            size: first.size,
            block: Shape::square(block),
            georeferencing: first.georeferencing,
            tags: tags.collect(),
            layers: vec![layer],
        };
        let job = Arc::new(self.clone());
        Ok(Step {
            manifest: self.program.manifest(&self.task)?,
            outputs: vec![Output {
                destination: Destination::File(path_of(&self.task.output)?),
                contents: Contents::Images(vec![rasters]),
            }],
            tiles: tiles.clone(),
            memory: CACHE + result_bytes,
            resumable: false,
            facts: Default::default(),
            warnings: Vec::new(),
            work: Box::new(move |run| {
                let (_, sink) = run.open_images(0)?.remove(0);
                let finished = run.dataflow("running", CACHE, move |scope, status| {
                    let own = Vec::from_iter(
                        dealt(tiles.ids().len(), scope.index(), &resources)
                            .map(|id| tiles.rect(id)),
                    );
                    let (job, encoder, watched, meter) =
                        (Arc::clone(&job), sink.clone(), status.clone(), status.meter(own.len()));
                    let blocks = own.to_stream(scope).work("Program", status, move |core| {
                        compute(&job, &encoder, core, &watched).inspect(|_| meter.tick())
                    });
                    sink.store(blocks.flat_map(|blocks| blocks), status).flat_map(|_| None::<()>)
                });
                finished.map(drop)
            }),
        })
    }
}
