use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::{ValueEnum, value_parser};
use serde_json::json;
use swathflow::kernels::InstructionSet;
use swathflow::tiles::text::positive;
use swathflow::tiles::{Context, Result, Status, bail};

use super::measure::{Measured, measure};
use super::plot::plot;
use super::results::{HEADING, Row, Split};
use super::workloads::{Inputs, Job, Workload};
use crate::cli::allowances::cores;
use crate::cli::report::print;
use crate::cli::shutdown;

const FILES: [&str; 2] = ["scaling.json", "scaling.svg"];

#[derive(clap::Args)]
pub struct Scaling {
    /// The jobs to measure, on simulated inputs in the temporary folder [default: all]
    #[arg(long, value_enum, value_name = "JOB,...", value_delimiter = ',')]
    jobs: Vec<Job>,
    /// Threads in each process [default: 1, 2, 4 and so on, up to the cores]
    #[arg(short, long, value_name = "N,...", value_delimiter = ',', value_parser = value_parser!(u32).range(1..=1024))]
    workers: Vec<u32>,
    /// Processes, all on this host
    #[arg(short = 'n', long, value_name = "N,...", value_delimiter = ',', default_value = "1,2", value_parser = value_parser!(u32).range(1..=1024))]
    processes: Vec<u32>,
    /// Cut each raster into about this many tiles [default: as each job would]
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = value_parser!(u32).range(1..))]
    tiles: Vec<u32>,
    /// The sizes at which pair selection is compared with a cartesian product, whose memory is 64 bytes times N squared
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "500,1000,2000,4000", value_parser = value_parser!(u32).range(2..=20_000))]
    items: Vec<u32>,
    /// Multiply the area of the inputs by this
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = positive)]
    scale: f64,
    /// Mask the left half of each raster, so that the work is skewed
    #[arg(long)]
    sea: bool,
    /// Keep the fastest of this many runs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    repeat: u32,
    /// The folder for scaling.json and the plot, scaling.svg
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Replace an earlier result
    #[arg(long)]
    overwrite: bool,
}

impl Scaling {
    pub fn run(&self, as_json: bool) -> Result<()> {
        let paths = self.output.as_ref().map(|folder| self.claim(folder)).transpose()?;
        let status = shutdown::stop_at_interrupt()?;
        let scratch = tempfile::TempDir::with_prefix("swathflow-bench-")
            .context(|| "cannot make a temporary folder; set TMPDIR")?;
        let inputs =
            Inputs { folder: scratch.path(), scale: self.scale, sea: self.sea, items: &self.items };
        let show = |line: &str| if as_json { Ok(()) } else { print(&format!("{line}\n")) };
        show(HEADING)?;
        let mut rows = Vec::new();
        for &job in if self.jobs.is_empty() { Job::value_variants() } else { &self.jobs } {
            for workload in inputs.prepare(job)? {
                for series in self.series(&workload) {
                    let mut alone = None;
                    for split in series {
                        let measured = self.fastest(scratch.path(), &workload, split, &status)?;
                        let alone = *alone.get_or_insert(measured.seconds);
                        rows.push(Row::new(&workload, split, measured, alone));
                        show(&rows[rows.len() - 1].to_string())?;
                    }
                }
            }
        }
        let simd = InstructionSet::default().name();
        let json = json!({
            "swathflow_scaling": 1, "version": env!("CARGO_PKG_VERSION"), "cores": cores(),
            "best_simd": simd, "scale": self.scale, "sea": self.sea, "runs": rows,
        });
        let texts = [format!("{json:#}\n"), plot(&rows, cores())];
        for (path, text) in paths.iter().flatten().zip(texts) {
            std::fs::write(path, text).context(|| format!("cannot write {}", path.display()))?;
        }
        if as_json { print(&format!("{json}\n")) } else { Ok(()) }
    }

    /// Checks that the results can be written to `folder`, before minutes of measuring, and returns their
    /// paths.
    fn claim(&self, folder: &Path) -> Result<[PathBuf; 2]> {
        let paths = FILES.map(|name| folder.join(name));
        if let Some(taken) = paths.iter().find(|path| path.exists() && !self.overwrite) {
            bail!("{} exists; use --overwrite, or another folder", taken.display());
        }
        std::fs::create_dir_all(folder).context(|| format!("cannot write {}", folder.display()))?;
        Ok(paths)
    }

    /// Returns the splits for each count of tiles. Each series starts with one worker, the baseline of the
    /// rest.
    fn series(&self, workload: &Workload) -> Vec<BTreeSet<Split>> {
        let doubling = (0..=cores().ilog2()).map(|power| 1 << power).chain([cores()]);
        let workers =
            if self.workers.is_empty() { doubling.collect() } else { self.workers.clone() };
        let tiles = match workload.edge.is_none() || self.tiles.is_empty() {
            true => vec![None],
            false => self.tiles.iter().copied().map(Some).collect(),
        };
        let splits = |tiles_asked| {
            let split = move |processes, workers| Split { processes, workers, tiles_asked };
            let of = |&processes| workers.iter().map(move |&workers| split(processes, workers));
            self.processes.iter().flat_map(of).chain([split(1, 1)]).collect()
        };
        tiles.into_iter().map(splits).collect()
    }

    fn fastest(
        &self,
        folder: &Path,
        workload: &Workload,
        split: Split,
        status: &Status,
    ) -> Result<Measured> {
        let mut line =
            format!("{} -n {} -w {} --restarts 0", workload.line, split.processes, split.workers);
        if let Some((edge, tiles)) = workload.edge.zip(split.tiles_asked) {
            line += &format!(" --tile {}", (edge as f64 / f64::from(tiles).sqrt()).ceil());
        }
        let once = |_| {
            let measured = status.check().and_then(|()| measure(folder, &line));
            // Pair selection writes none.
            drop(std::fs::remove_dir_all(folder.join("out")));
            status.check().and(measured)
        };
        let runs = (0..self.repeat).map(once).collect::<Result<Vec<_>>>()?;
        let fastest = runs.into_iter().min_by(|one, other| one.seconds.total_cmp(&other.seconds));
        Ok(fastest.expect("there is a run"))
    }
}
