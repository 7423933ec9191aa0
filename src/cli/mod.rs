//! Arguments, printing and exit status.

mod bench;
mod demo;
mod ending;
mod info;
mod manual;
mod memory;
mod pictures;
mod processes;
mod relaunch;
mod report;
mod run;
mod watch;

use std::ffi::OsString;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use clap::{ArgAction, Args, Parser, Subcommand};
use serde_json::json;
use swathflow::jobs::{
    self, CoregisterJob, DecomposeJob, DisplacementJob, ExportJob, FeaturesJob, FilterJob,
    GeocodeJob, InterfereJob, InvertJob, Job, LinkJob, NeighboursJob, Options, PairsJob, PhaseJob,
    ScoreJob, SegmentJob, SimulateScene, SimulateStack, UnwrapJob,
};
use swathflow::raster::vsi;
use swathflow::runner::panic_text;
use swathflow::tiles::{Context, Error, Result};

use processes::Processes;
use report::Reporter;

/// Superpixels and radar interferometry, on one thread or on many hosts
#[derive(Parser)]
#[command(name = "swathflow", version, disable_help_flag = true, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the summary as JSON
    #[arg(long, global = true, help_heading = "Printing")]
    json: bool,
    /// Show no progress
    #[arg(short, long, global = true, help_heading = "Printing")]
    quiet: bool,
    /// Print help; so does -h without a file
    #[arg(long, global = true, action = ArgAction::HelpShort, help_heading = "Printing")]
    help: Option<bool>,
}

#[derive(Subcommand)]
enum Command {
    /// Simulate a scene and a stack, run both chains, and leave pictures to look at
    Demo(demo::Demo),
    /// Make seeded inputs of any size, with their truth
    #[command(subcommand)]
    Simulate(Simulate),
    /// Show what swathflow finds in an image or a stack
    Info(info::Info),
    /// Measure how the commands scale on this host
    #[command(subcommand)]
    Bench(bench::Bench),
    /// Cut an image into superpixels
    Segment(Box<Computing<SegmentJob>>),
    /// Describe existing segments by their shape and by any rasters over them
    Features(Computing<FeaturesJob>),
    /// Measure how well a segmentation agrees with a reference
    Score {
        #[command(flatten)]
        job: ScoreJob,
        #[command(flatten)]
        processes: Processes,
    },
    /// List the pairs of dates that the network options choose
    Pairs {
        #[command(flatten)]
        job: PairsJob,
        #[command(flatten)]
        processes: Processes,
    },
    /// Write the phase of a complex image
    Phase(Computing<PhaseJob>),
    /// Align the SLCs of a stack with one of them, and resample them to its grid
    Coregister(Computing<CoregisterJob>),
    /// Form interferograms and their coherence
    Interfere(Computing<InterfereJob>),
    /// Count each pixel's statistically homogeneous neighbours
    Shp(Computing<NeighboursJob>),
    /// Form interferograms, and average them over statistically homogeneous pixels
    Filter(Computing<FilterJob>),
    /// Estimate one consistent phase for each date
    Link(Computing<LinkJob>),
    /// Add the whole cycles that make wrapped phase continuous
    Unwrap(Computing<UnwrapJob>),
    /// Solve a network of unwrapped pairs for time series and velocity
    Invert(Box<Computing<InvertJob>>),
    /// Turn a stack of SLCs into time series, a velocity map and a report
    Displacement(Box<Computing<DisplacementJob>>),
    /// Put a result's layers on a map grid, ready for a GIS
    Geocode(Computing<GeocodeJob>),
    /// Solve the velocities of an ascending and a descending track for east and up
    Decompose(Computing<DecomposeJob>),
    /// Keep the result of `displacement` current as a folder changes
    Watch(Box<watch::WatchCommand>),
    /// Run a workflow of our commands and other programs: now, on new files or on a schedule
    Run(run::RunCommand),
    /// Serve a web page to browse files, build and follow workflows, and look at results
    #[cfg(feature = "console")]
    Serve(swathflow::console::Settings),
    /// Write a time-series result for MintPy, or as points
    Export(Computing<ExportJob>),
    /// Print a script that lets a shell complete the commands and options
    Completions(manual::Completions),
    /// Write the man pages
    ManPages(manual::ManPages),
}

#[derive(Subcommand)]
enum Simulate {
    /// An image of fields under noise, and beside it NAME.truth.tif with each pixel's field
    Scene(Computing<SimulateScene>),
    /// A stack of SLCs with fields, point targets and a subsidence bowl, and its true motion
    Stack(Computing<SimulateStack>),
}

#[derive(Args)]
struct Computing<J: Args> {
    #[command(flatten)]
    job: J,
    #[command(flatten)]
    options: Options,
    /// Print the plan, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    processes: Processes,
}

impl<J: Args + Job> Computing<J> {
    fn run(&self, reporter: &Reporter) -> Result<()> {
        let resources = self.processes.resources()?;
        if self.dry_run {
            return reporter.plan(&jobs::preview(&self.job, &self.options, &resources)?);
        }
        let cluster =
            self.processes.join(|| jobs::plan(&self.job, &self.options, &resources).map(drop))?;
        jobs::execute(&[&self.job], &self.options, &resources, &cluster, &|event| {
            reporter.show(event)
        })
    }
}

fn run(cli: Cli) -> Result<()> {
    swathflow::workflow::Confinement::inherit()?;
    let reporter = Reporter::new(cli.json, cli.quiet);
    match cli.command {
        Command::Demo(demo) => demo.run(&reporter),
        Command::Simulate(Simulate::Scene(command)) => command.run(&reporter),
        Command::Simulate(Simulate::Stack(command)) => command.run(&reporter),
        Command::Info(info) => print(&info.describe(cli.json)?),
        Command::Bench(bench) => bench.run(cli.json),
        Command::Segment(command) => command.run(&reporter),
        Command::Phase(command) => command.run(&reporter),
        Command::Coregister(command) => command.run(&reporter),
        Command::Interfere(command) => command.run(&reporter),
        Command::Shp(command) => command.run(&reporter),
        Command::Filter(command) => command.run(&reporter),
        Command::Link(command) => command.run(&reporter),
        Command::Unwrap(command) => command.run(&reporter),
        Command::Invert(command) => command.run(&reporter),
        Command::Displacement(command) => command.run(&reporter),
        Command::Geocode(command) => command.run(&reporter),
        Command::Decompose(command) => command.run(&reporter),
        Command::Watch(command) => command.run(&reporter),
        Command::Run(command) => command.run(&reporter),
        #[cfg(feature = "console")]
        Command::Serve(settings) => {
            // `print` would take the token for a secret that has slipped into an address.
            let announce = |address: &str| {
                let line = match cli.json {
                    true => json!({ "address": address }).to_string(),
                    false => format!(
                        "serving {} at\n\n    {address}\n",
                        vsi::shown(&settings.folder.to_string_lossy())
                    ),
                };
                writeln!(std::io::stdout(), "{line}").context(|| "cannot print")
            };
            swathflow::console::serve(&settings, &ending::stop_at_interrupt()?, announce)
        }
        Command::Export(command) => command.run(&reporter),
        Command::Completions(command) => command.run(),
        Command::ManPages(command) => command.run(),
        Command::Features(command) => command.run(&reporter),
        Command::Score { job, processes } => score(&job, &processes, cli.json),
        Command::Pairs { job, processes } => pairs(&job, &processes, cli.json),
    }
}

fn pairs(job: &PairsJob, processes: &Processes, as_json: bool) -> Result<()> {
    let planned = job.plan();
    let cluster = processes.join(|| planned.clone().map(drop))?;
    let (dates, table, warnings) =
        planned.inspect_err(|error| cluster.status().fail(error.clone()))?;
    let names = PairsJob::run(dates, table, &cluster)?;
    if cluster.process() > 0 {
        return Ok(());
    }
    report::warn(&warnings);
    print(&if as_json {
        format!("{}\n", json!({ "pairs": names }))
    } else {
        names.iter().map(|name| format!("{name}\n")).collect()
    })
}

fn score(job: &ScoreJob, processes: &Processes, as_json: bool) -> Result<()> {
    let opened = job.open();
    let cluster = processes.join(|| opened.clone().map(drop))?;
    let agreement = opened.and_then(|both| job.run(both, &processes.resources()?, &cluster));
    let agreement = agreement.inspect_err(|error| cluster.status().fail(error.clone()))?;
    let (precision, recall, f_measure) =
        (agreement.precision(), agreement.recall(), agreement.f_measure());
    match (cluster.process(), as_json) {
        (0, true) => print(&format!(
            "{}\n",
            json!({ "precision": precision, "recall": recall, "f_measure": f_measure, "pixels": agreement.pixels })
        )),
        (0, false) => print(&format!(
            "precision  {precision:.6}\nrecall     {recall:.6}\nF-measure  {f_measure:.6}\n"
        )),
        _ => Ok(()),
    }
}

/// A reader that has seen enough, as `head` does, is no error.
fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(vsi::shown(vsi::check_io_errors(Ok(text))?).as_bytes()) {
        Err(cause) if cause.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context(|| "cannot print"),
    }
}

/// `s3://` leads to a store. `-h` names the host file, as in timely, and without one asks for help.
fn arguments() -> Result<Vec<OsString>> {
    let paths = std::env::args_os().map(|given| vsi::path_of(&given).map(OsString::from));
    let mut arguments = paths.collect::<Result<Vec<_>>>()?;
    for at in 1..arguments.iter().position(|argument| argument == "--").unwrap_or(arguments.len()) {
        if arguments[at] == "-h"
            && arguments.get(at + 1).is_none_or(|next| next.as_encoded_bytes().starts_with(b"-"))
        {
            arguments[at] = "--help".into();
        }
    }
    Ok(arguments)
}

/// Without a desktop, Mesa's layer that orders GPUs by their displays prints errors that mean nothing.
#[expect(unsafe_code, reason = "Mesa is configured only through the environment")]
fn quieten_mesa() {
    if ["XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT"].map(std::env::var_os) == [None, None] {
        // SAFETY: no other thread has started.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
}

#[expect(unsafe_code, reason = "the standard library cannot ignore a signal")]
pub fn main() -> ExitCode {
    quieten_mesa();
    ending::lifeline();
    // A panic is reported once, as the run's error. timely's threads would each add their own.
    if std::env::var_os("RUST_BACKTRACE").is_none_or(|value| value == "0") {
        std::panic::set_hook(Box::new(|_| {}));
    }
    swathflow::raster::silence_gdal();
    // SAFETY: ignoring a signal runs no code. A limit on file size then fails the write, like a full disk.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let outcome =
        catch_unwind(AssertUnwindSafe(|| vsi::check_io_errors(run(Cli::parse_from(arguments()?)))));
    let outcome = outcome.unwrap_or_else(|payload| {
        Err(Error::failed(format!("panicked: {}", panic_text(&*payload))))
    });
    ExitCode::from(ending::announce(&outcome))
}
