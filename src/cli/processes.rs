use std::path::{Path, PathBuf};
use std::time::Duration;

use swathflow::jobs::{Resources, default_memory};
use swathflow::kernels::InstructionSet;
use swathflow::runner::{Cluster, Config, SECRET_VARIABLE, Start};
use swathflow::tiles::{Context, Error, Result, Status, bail};

const SIMD_VARIABLE: &str = "SWATHFLOW_SIMD";

/// Without a host file, process I listens on this port plus I, as in timely.
const FIRST_PORT: usize = 2101;

/// How long to wait for the other processes: to work with them, and only to tell them of an error.
const PATIENCE: Duration = Duration::from_secs(60);
const PATIENCE_IN_ERROR: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Workers")]
pub struct Processes {
    /// Threads in each process [default: the cores, shared among the processes started here]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    workers: Option<u32>,
    /// Processes in all. Without -p, they are started and supervised on this host
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1024))]
    processes: u32,
    /// Be process I of N, started by hand or by a scheduler. Process 0 writes the output
    #[arg(short, long, value_name = "I")]
    process: Option<u32>,
    /// With -p: one host:port a line, for each process in turn [default: localhost:2101 and up]
    #[arg(short, long, value_name = "FILE", requires = "process")]
    hostfile: Option<PathBuf>,
    /// The budget for each process, as 512M or 4G [default: a quarter of what the host allows]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| parse_size::Config::new().with_binary().parse_size(text))]
    memory: Option<u64>,
}

impl Processes {
    pub fn resources(&self) -> Result<Resources> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let here = if self.process.is_none() { self.processes as usize } else { 1 };
        let simd = match std::env::var(SIMD_VARIABLE) {
            Ok(name) => name
                .parse()
                .map_err(|cause| Error::Usage(format!("{SIMD_VARIABLE} is {name}, but {cause}")))?,
            Err(_) => InstructionSet::default(),
        };
        Ok(Resources {
            workers: self.workers.map_or((cores / here).max(1), |workers| workers as usize),
            processes: self.processes as usize,
            memory: self.memory.map_or_else(default_memory, |bytes| Ok(bytes as usize))?,
            simd,
        })
    }

    /// Starts or finds the other processes. Among several, `check` comes first, so that bad input is
    /// not reported only after a wait for them.
    pub fn join(&self, check: impl FnOnce() -> Result<()>) -> Result<Cluster> {
        let secret = std::env::var(SECRET_VARIABLE).ok().filter(|secret| !secret.is_empty());
        let Resources { workers, processes, .. } = self.resources()?;
        let (config, status) =
            (Config { workers, processes, start: self.start()?, secret }, Status::default());
        let interrupted = status.clone();
        let interrupt = move || {
            if interrupted.has_failed() {
                std::process::exit(130)
            } else {
                interrupted.fail(Error::Interrupted)
            }
        };
        ctrlc::set_handler(interrupt).context(|| "cannot handle Ctrl-C")?;
        // A child has its launcher's word for it.
        let checked = if processes > 1 && !matches!(config.start, Start::Child { .. }) {
            check()
        } else {
            Ok(())
        };
        if let (Err(error), Start::ByHand { .. }) = (&checked, &config.start) {
            drop(
                Cluster::join(&config, PATIENCE_IN_ERROR, &status)
                    .map(|_joined| status.fail(error.clone())),
            );
        }
        checked.and_then(|()| Cluster::join(&config, PATIENCE, &status))
    }

    fn start(&self) -> Result<Start> {
        let processes = self.processes as usize;
        let Some(process) = self.process.map(|process| process as usize) else {
            return Ok(Start::from_environment());
        };
        if process >= processes {
            return Err(Error::Usage(format!(
                "-p counts from 0, so it must be below -n, which is {processes}"
            )));
        }
        let addresses = match &self.hostfile {
            Some(path) => read_hosts(path, processes)?,
            None => (0..processes)
                .map(|process| format!("127.0.0.1:{}", FIRST_PORT + process))
                .collect(),
        };
        Ok(Start::ByHand { process, addresses })
    }
}

fn read_hosts(path: &Path, processes: usize) -> Result<Vec<String>> {
    let mut hosts = Vec::new();
    for (number, line) in
        swathflow::jobs::content_lines(&swathflow::jobs::read_text(path)?).take(processes)
    {
        if !line.trim().rsplit_once(':').is_some_and(|(host, port)| {
            !host.is_empty() && port.parse::<u16>().is_ok_and(|port| port > 0)
        }) {
            bail!("{}: line {number} must be host:port, but is `{}`", path.display(), line.trim());
        }
        hosts.push(line.trim().to_owned());
    }
    if hosts.len() < processes {
        bail!("{} lists {} address(es), and -n is {processes}", path.display(), hosts.len());
    }
    Ok(hosts)
}
