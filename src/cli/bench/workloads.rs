//! The commands that are measured, and their simulated inputs.

use std::path::Path;

use swathflow::tiles::{Context, Result};

use super::process::measure;

/// At a scale of 1.
const SCENE_EDGE: f64 = 8192.0;
const STACK_EDGE: f64 = 1024.0;
const ITEMS: f64 = 200_000.0;
const DATES: usize = 16;
const UNWRAPPED_PAIRS: usize = 8;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Job {
    /// A scene of 8192 x 8192
    Segment,
    /// Pair selection among 200,000 items of 1 KiB
    Pairs,
    /// The same beside a cartesian product, for each of --items
    Cartesian,
    /// 42 interferograms of 16 dates of 1024 x 1024
    Interfere,
    /// The same, averaged over homogeneous pixels
    Filter,
    /// Phase linking of that stack
    Link,
    /// Eight of its pairs
    Unwrap,
}

/// A command, but for its split. It writes to `out`, if anywhere.
pub struct Workload {
    pub name: &'static str,
    pub line: String,
    /// The edge of its rasters, if it has tiles.
    pub edge: Option<usize>,
    /// For one of a series that grows.
    pub items: Option<u32>,
}

pub struct Inputs<'a> {
    pub folder: &'a Path,
    /// Multiplies their area.
    pub scale: f64,
    /// Whether their left half is masked.
    pub sea: bool,
    pub items: &'a [u32],
}

impl Inputs<'_> {
    /// Makes what `job` needs and is not there yet.
    pub fn prepare(&self, job: Job) -> Result<Vec<Workload>> {
        let [scene, stack] =
            [SCENE_EDGE, STACK_EDGE].map(|edge| (edge * self.scale.sqrt()).ceil() as usize);
        let simulate_stack = || {
            self.make("stack", &format!("simulate stack --size {stack}x{stack} --dates {DATES}"))
        };
        let on_rasters = |name, input: &str, output: &str, edge| {
            let line = format!("{name} {input} -o {output} {}", self.mask()?);
            Ok(vec![Workload { name, line, edge: Some(edge), items: None }])
        };
        let on_stack =
            |name| simulate_stack().and_then(|()| on_rasters(name, "stack", "out", stack));
        let on_items = |name, count: u32, option: &str| Workload {
            name,
            line: format!("bench pairs --items {count} {option}"),
            edge: None,
            items: (job == Job::Cartesian).then_some(count),
        };
        match job {
            Job::Segment => {
                self.make("scene.tif", &format!("simulate scene --size {scene}x{scene}"))?;
                on_rasters("segment", "scene.tif", "out/labels.tif", scene)
            }
            Job::Pairs => Ok(vec![on_items("pairs", (ITEMS * self.scale).ceil() as u32, "")]),
            Job::Cartesian => Ok(Vec::from_iter(self.items.iter().flat_map(|&count| {
                [on_items("pairs", count, ""), on_items("cartesian", count, "--cartesian")]
            }))),
            Job::Interfere => on_stack("interfere"),
            Job::Filter => on_stack("filter"),
            Job::Link => on_stack("link"),
            Job::Unwrap => {
                let dates = UNWRAPPED_PAIRS + 1;
                self.make(
                    "short",
                    &format!("simulate stack --size {stack}x{stack} --dates {dates}"),
                )?;
                self.make("wrapped", "interfere short --nearest 1")?;
                on_rasters("unwrap", "wrapped", "out", stack)
            }
        }
    }

    fn make(&self, name: &str, line: &str) -> Result<()> {
        match self.folder.join(name).exists() {
            true => Ok(()),
            false => measure(self.folder, &format!("{line} -o {name}")).map(drop),
        }
    }

    /// The option that makes half of a raster sea, if it is to be.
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
