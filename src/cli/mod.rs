//! Arguments, printing and exit status.

mod allowances;
mod bench;
mod demo;
mod info;
mod job;
mod logging;
mod manual;
mod memory;
mod pictures;
mod processes;
mod queries;
mod relaunch;
mod report;
mod run;
mod shutdown;
mod watch;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{ArgAction, CommandFactory, Parser, Subcommand};
use swathflow::jobs::{PairsJob, ScoreJob};
use swathflow::raster::vsi;
use swathflow::tiles::{Result, catch_panic};
use swathflow::workflow::Confinement;

use job::JobCommand;
use queries::Query;
use report::{Reporter, print};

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
    /// Log plans, stages, waits and traffic on stderr, in place of progress; -vv logs more
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Printing")]
    verbose: u8,
    /// Print help; so does -h without a file
    #[arg(long, global = true, action = ArgAction::HelpShort, help_heading = "Printing")]
    help: Option<bool>,
}

#[derive(Subcommand)]
enum Command {
    /// Simulate a scene and a stack, run both chains, and leave pictures to look at
    Demo(demo::Demo),
    /// Show what swathflow finds in an image or a stack
    Info(info::Info),
    #[command(flatten)]
    Job(Box<JobCommand>),
    Pairs(Box<Query<PairsJob>>),
    Score(Query<ScoreJob>),
    /// Keep the result of `displacement` current as a folder changes
    Watch(Box<watch::WatchCommand>),
    /// Run a workflow of swathflow's commands and other programs: now, on new files or on a schedule
    Run(run::RunCommand),
    #[cfg(feature = "console")]
    Serve(swathflow::console::Settings),
    /// Measure how the commands scale on this host
    #[command(subcommand)]
    Bench(bench::Bench),
    /// Print a script that lets a shell complete the commands and options
    Completions(manual::Completions),
    /// Write the man pages
    ManPages(manual::ManPages),
}

fn run(cli: Cli) -> Result<()> {
    logging::start(cli.verbose);
    let confinement = Confinement::inherit()?;
    let reporter = Reporter::new(cli.json, cli.quiet);
    match cli.command {
        Command::Demo(demo) => demo.run(&reporter),
        Command::Info(info) => print(&info.describe(cli.json)?),
        Command::Job(command) => command.execution.run(&*command.job, &command.options, &reporter),
        Command::Pairs(query) => queries::pairs(*query, &reporter),
        Command::Score(query) => queries::score(query, &reporter),
        Command::Watch(watch) => watch.run(&reporter),
        Command::Run(run) => run.run(confinement, &reporter),
        #[cfg(feature = "console")]
        Command::Serve(settings) => serve(&settings, cli.json),
        Command::Bench(bench) => bench.run(cli.json),
        Command::Completions(completions) => completions.print(Cli::command()),
        Command::ManPages(pages) => pages.write(Cli::command()),
    }
}

#[cfg(feature = "console")]
fn serve(settings: &swathflow::console::Settings, as_json: bool) -> Result<()> {
    use {std::io::Write, swathflow::tiles::Context};
    let folder = vsi::shown(&settings.folder.to_string_lossy());
    swathflow::console::serve(settings, &shutdown::stop_at_interrupt()?, |address| {
        let line = match as_json {
            true => serde_json::json!({ "address": address }).to_string(),
            false => format!("serving {folder} at\n\n    {address}\n"),
        };
        // `print` would redact the token, as it does any secret in an address.
        writeln!(std::io::stdout(), "{line}").context(|| "cannot print")
    })
}

/// Returns the arguments, with `s3://` turned into GDAL's paths. `-h` names the host file, as in timely, and
/// without one asks for help.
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
    Ok(with_masks_joined(with_places_joined(arguments)))
}

/// Gives each file that follows the `--mask` of `segment` or `merge` that option, if the images came first. A pattern
/// of masks would otherwise make all but one into bands.
fn with_masks_joined(arguments: Vec<OsString>) -> Vec<OsString> {
    let is_file = |word: &OsString| !word.as_encoded_bytes().starts_with(b"-");
    let command = arguments.iter().position(|word| word == "segment" || word == "merge");
    let first_image = command.map(|at| at + if arguments[at] == "merge" { 2 } else { 1 });
    if !first_image.and_then(|at| arguments.get(at)).is_some_and(is_file) {
        return arguments;
    }
    let (mut joined, mut words) = (Vec::new(), arguments.into_iter().peekable());
    while let Some(word) = words.next() {
        let first = words.next_if(|next| word == "--mask" && is_file(next));
        let more = std::iter::from_fn(|| words.next_if(|next| first.is_some() && is_file(next)));
        let more = Vec::from_iter(more.flat_map(|mask| [word.clone(), mask]));
        joined.extend([word].into_iter().chain(first).chain(more));
    }
    joined
}

/// Joins each of the places that follow `--at` or `--pixel` to that option. clap could not tell a list of negative
/// longitudes from the options after it.
fn with_places_joined(arguments: Vec<OsString>) -> Vec<OsString> {
    let is_place = |word: &OsString| {
        let numbers = word.to_str().and_then(|word| word.split_once(','));
        numbers.is_some_and(|both| {
            <[_; 2]>::from(both).iter().all(|it| it.trim().parse::<f64>().is_ok())
        })
    };
    let (mut joined, mut words) = (Vec::new(), arguments.into_iter().peekable());
    while let Some(word) = words.next() {
        if !["--at", "--pixel"].iter().any(|option| word == *option)
            || !words.peek().is_some_and(is_place)
        {
            joined.push(word);
            continue;
        }
        while let Some(place) = words.next_if(is_place) {
            joined.push(OsString::from_iter([&*word, "=".as_ref(), &place]));
        }
    }
    joined
}

/// Turns off Mesa's layer that orders GPUs by their displays, which prints needless errors without a desktop.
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
    shutdown::supervisor();
    // A panic is reported once, as the run's error. timely's threads would each add their own.
    if std::env::var_os("RUST_BACKTRACE").is_none_or(|value| value == "0") {
        std::panic::set_hook(Box::new(|_| {}));
    }
    swathflow::raster::silence_gdal();
    // SAFETY: ignoring a signal runs no code. A limit on file size then fails the write, like a full disk.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let program = || vsi::check_io_errors(run(Cli::parse_from(arguments()?)));
    let outcome = catch_panic("the program", program).flatten();
    ExitCode::from(shutdown::announce(&outcome))
}
