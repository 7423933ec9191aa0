//! The commands that are measured, and their simulated inputs.

use std::path::Path;

use swathflow::tiles::{Context, Result};

use super::measure::measure;

// The sizes at a scale of 1.
const SCENE_EDGE: f64 = 8192.0;
const STACK_EDGE: f64 = 1024.0;
const ITEMS: f64 = 200_000.0;
const DATES: usize = 16;
const UNWRAPPED_PAIRS: usize = 8;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Job {
    /// A scene of 8192 x 8192
    Segment,
    /// That scene, with a polygon for each segment
    Polygons,
    /// Pair selection among 200,000 items of 1 KiB
    Pairs,
    /// Pair selection beside a cartesian product, for each of --items
    Cartesian,
    /// 42 interferograms of 16 dates of 1024 x 1024
    Interfere,
    /// 42 interferograms, averaged over homogeneous pixels
    Filter,
    /// Phase linking of that stack
    Link,
    /// Unwrapping of eight pairs of such a stack
    Unwrap,
    /// The time series of 42 unwrapped pairs
    Invert,
    /// The whole chain, from the 16 dates to their velocity
    Displacement,
}

/// A command line without its split. The command writes to `out`, if anywhere.
pub struct Workload {
    pub name: &'static str,
    pub line: String,
    /// The edge of the input rasters in pixels, if the command has tiles.
    pub edge: Option<usize>,
    /// The number of items, for one of a series that grows.
    pub items: Option<u32>,
}

/// The simulated inputs of all workloads.
pub struct Inputs<'a> {
    pub folder: &'a Path,
    /// The factor on the inputs' area.
    pub scale: f64,
    /// True if the left half of each raster is masked.
    pub sea: bool,
    pub items: &'a [u32],
}

impl Inputs<'_> {
    /// Simulates the inputs of `job` that are not there yet, and returns its workloads.
    pub fn prepare(&self, job: Job) -> Result<Vec<Workload>> {
        let [scene, stack] =
            [SCENE_EDGE, STACK_EDGE].map(|edge| (edge * self.scale.sqrt()).ceil() as usize);
        let simulate_stack = |name, dates| {
            self.make(name, &format!("simulate stack --size {stack}x{stack} --dates {dates}"))
        };
        let on_rasters = |name, line: &str, edge| {
            let line = format!("{line} {}", self.mask()?);
            Ok(vec![Workload { name, line, edge: Some(edge), items: None }])
        };
        let on_scene = |name, options: &str| {
            self.make("scene.tif", &format!("simulate scene --size {scene}x{scene}"))?;
            on_rasters(name, &format!("segment scene.tif -o out/labels.tif {options}"), scene)
        };
        let on_stack = |name| {
            simulate_stack("stack", DATES)?;
            on_rasters(name, &format!("{name} stack -o out"), stack)
        };
        let on_items = |name, count: u32, option: &str| Workload {
            name,
            line: format!("bench pairs --items {count} {option}"),
            edge: None,
            items: (job == Job::Cartesian).then_some(count),
        };
        match job {
            Job::Segment => on_scene("segment", ""),
            Job::Polygons => on_scene("polygons", "--polygons out/segments.gpkg"),
            Job::Pairs => Ok(vec![on_items("pairs", (ITEMS * self.scale).ceil() as u32, "")]),
            Job::Cartesian => Ok(Vec::from_iter(self.items.iter().flat_map(|&count| {
                [on_items("pairs", count, ""), on_items("cartesian", count, "--cartesian")]
            }))),
            Job::Interfere => on_stack("interfere"),
            Job::Filter => on_stack("filter"),
            Job::Link => on_stack("link"),
            Job::Unwrap => {
                simulate_stack("short", UNWRAPPED_PAIRS + 1)?;
                self.make("wrapped", "interfere short --nearest 1")?;
                on_rasters("unwrap", "unwrap wrapped -o out", stack)
            }
            Job::Invert => {
                simulate_stack("stack", DATES)?;
                self.make("filtered", "filter stack")?;
                self.make("unwrapped", "unwrap filtered")?;
                on_rasters("invert", "invert unwrapped -o out", stack)
            }
            Job::Displacement => on_stack("displacement"),
        }
    }

    fn make(&self, name: &str, line: &str) -> Result<()> {
        match self.folder.join(name).exists() {
            true => Ok(()),
            false => measure(self.folder, &format!("{line} -o {name}")).map(drop),
        }
    }

    /// Returns the option that masks half of a raster, or nothing without `--sea`.
    fn mask(&self) -> Result<&'static str> {
        if !self.sea {
            return Ok("");
        }
        // Two pixels, which are scaled to any raster.
        std::fs::write(self.folder.join("land.pgm"), b"P5\n2 1\n255\n\x00\x01")
            .context(|| "cannot write the mask")?;
        Ok("--mask land.pgm")
    }
}
