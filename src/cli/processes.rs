use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use swathflow::formats::lists::content_lines;
use swathflow::jobs::Resources;
use swathflow::kernels::InstructionSet;
use swathflow::raster::source::read_text;
use swathflow::runner::{
    Cluster, Config, Joining, Quorum, SECRET_VARIABLE, Start, Supervisor, SupervisorChannel,
    Timeouts,
};
use swathflow::tiles::{Context, Error, Result, Status, bail};

use super::allowances::Allowances;
use super::{logging, memory, relaunch, report, shutdown};

const SIMD_VARIABLE: &str = "SWATHFLOW_SIMD";

/// The port of process 0 without a host file. Process I listens on this plus I, as in timely.
const FIRST_PORT: usize = 2101;

const MAX_PROCESSES: u32 = 1024;

/// The wait for the other processes after which this one checks its input by itself.
const WAIT_BEFORE_CHECK: Duration = Duration::from_secs(1);

/// The longest wait for the other processes, only to tell them of an error.
const JOIN_TIMEOUT_AFTER_ERROR: Duration = Duration::from_secs(2);

/// The default number of restarts when one command starts all processes.
const LOCAL_RESTARTS: u32 = 2;

// A doc comment would replace the help line of each command.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Workers")]
pub struct Processes {
    /// Threads in each process; hosts may differ [default: the cores, shared among the processes on a host]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    workers: Option<u32>,
    /// Processes in all. Without -p, they are started and supervised on this host [default: 1, or with
    /// -h, SLURM_NTASKS]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_PROCESSES as i64))]
    processes: Option<u32>,
    /// Be process I of N, started by hand or by a scheduler. [default: with -h,
    /// SLURM_PROCID]
    #[arg(short, long, value_name = "I")]
    process: Option<u32>,
    /// One host:port a line, for each process in turn [default: with -p, localhost:2101 and up]
    #[arg(short, long, value_name = "FILE")]
    hostfile: Option<PathBuf>,
    /// The budget for each process, as 512M or 4G [default: a quarter of what the host allows, shared among
    /// the processes on it]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| parse_size::Config::new().with_binary().parse_size(text))]
    memory: Option<u64>,
    /// How often to start again when a process is lost, if need be without it [default: 2 with -n and no -p, or else 0]
    #[arg(long, value_name = "N")]
    restarts: Option<u32>,
    /// How long to wait for the other processes to start
    #[arg(long, value_name = "SECONDS", default_value_t = Timeouts::DEFAULT.join.as_secs() as u32, value_parser = clap::value_parser!(u32).range(1..))]
    join_timeout: u32,
    /// How long a process may be silent before it counts as lost
    #[arg(long, value_name = "SECONDS", default_value_t = Timeouts::DEFAULT.silence.as_secs() as u32, value_parser = clap::value_parser!(u32).range(1..))]
    peer_timeout: u32,
}

impl Processes {
    /// Returns this process's resources, as far as they are known before it has joined the others.
    pub fn resources(&self) -> Result<Resources> {
        let (process, processes) = self.rank()?;
        let own = Allowances::of_this_process();
        let here = vec![own.clone(); if process.is_none() { processes } else { 1 }];
        self.resources_among(&own, &here, processes)
    }

    /// Returns the resources of a process that is one of `all`, and shares its `own` allowances with some.
    fn resources_among(
        &self,
        own: &Allowances,
        all: &[Allowances],
        processes: usize,
    ) -> Result<Resources> {
        let invalid =
            |name: &str, cause| Error::usage(format!("{SIMD_VARIABLE} is {name}, but {cause}"));
        let simd = match std::env::var(SIMD_VARIABLE) {
            Ok(name) => name.parse().map_err(|cause| invalid(&name, cause))?,
            Err(_) => InstructionSet::default(),
        };
        let workers = self.workers.map_or_else(|| own.workers(all), |workers| workers as usize);
        let memory = self.memory.map_or_else(|| own.budget(all), |bytes| Ok(bytes as usize))?;
        Ok(Resources { workers, processes, memory, simd })
    }

    /// Finds the other processes, and returns them with the resources of a dataflow over all. If they keep this
    /// one waiting it calls `check`, so that bad input is not reported only after a minute.
    ///
    /// A command that supervises starts its processes here, and exits here if they succeed.
    pub fn join(&self, check: impl FnOnce() -> Result<()>) -> Result<(Cluster, Resources)> {
        let (process, processes) = self.rank()?;
        let Resources { workers, .. } = self.resources()?;
        let supervisor = shutdown::supervisor();
        let status = shutdown::stop_at_interrupt()?;
        let starts_others = process.is_none() && processes > 1;
        let restarts = match self.restarts {
            // Its parent starts another copy anyway.
            _ if relaunch::is_copy() && self.is_follower()? => 0,
            given => given.unwrap_or(if starts_others { LOCAL_RESTARTS } else { 0 }),
        };
        if supervisor.is_none() && (starts_others || restarts > 0) {
            logging::name_process("supervisor".to_owned());
            let processes = process.map_or(0..processes, |own| own..own + 1);
            Supervisor { processes, restarts, silence: self.timeouts().silence }
                .run(&status, |warning| report::warn(&[warning]))?;
            std::process::exit(0);
        }
        let number = process.or(supervisor.map(|channel| channel.process())).unwrap_or(0);
        logging::name_process(format!("process {number}"));
        shutdown::exit_if_stuck_after_failure();
        let start = match (process, supervisor) {
            (Some(process), _) => self.by_hand(process, processes)?,
            (None, Some(supervisor)) if starts_others => Start::Local(supervisor.clone()),
            (None, _) => Start::Alone,
        };
        let is_restart = supervisor.is_some_and(SupervisorChannel::is_restart);
        let mut config = Config { workers, start, timeouts: self.timeouts() };
        let quorum = match process {
            None => Quorum::All,
            // Only process 0 has a task, so no other may lead.
            Some(_) if relaunch::is_copy() => Quorum::Leader,
            Some(_) if is_restart => Quorum::Survivors,
            Some(_) => Quorum::All,
        };
        if quorum == Quorum::Leader && number == 0 && (is_restart || relaunch::is_later_task()) {
            config.timeouts.join = config.timeouts.rejoin();
        }
        let terms = Joining { earlier: supervisor.and_then(SupervisorChannel::earlier), quorum };
        let mut cluster = match process {
            Some(_) if processes > 1 && !is_restart => {
                join_or_check(terms, config, &status, check)?
            }
            _ => Cluster::join_on(terms, &config, &status)?,
        };
        supervisor.inspect(|supervisor| supervisor.report_joined(cluster.attempt()));
        let left_out = cluster.left_out();
        if cluster.process() == 0 && !left_out.is_empty() {
            report::warn(&[format!("going on without {}", left_out.join(", "))]);
        }
        let resources = self.share_host(&mut cluster).inspect_err(|it| status.fail(it.clone()))?;
        memory::trim_heap_near(resources.memory);
        Ok((cluster, resources))
    }

    /// Shares the default cores and memory among the processes of `cluster` that are on one host.
    fn share_host(&self, cluster: &mut Cluster) -> Result<Resources> {
        let all = cluster.gather(Allowances::of_this_process())?;
        let own = self.resources_among(&all[cluster.process()], &all, cluster.processes())?;
        cluster.set_own_workers(own.workers)?;
        Ok(Resources { workers: cluster.workers(), ..own })
    }

    /// Tells whether this process was started by hand or by Slurm, and is not process 0.
    pub fn is_follower(&self) -> Result<bool> {
        Ok(self.rank()?.0.is_some_and(|process| process > 0))
    }

    /// Returns this process's number, if it was started by hand or by Slurm, and the number of processes.
    fn rank(&self) -> Result<(Option<usize>, usize)> {
        let or_slurm = |given: Option<u32>, variable: &str| match (given, std::env::var(variable)) {
            (None, Ok(text)) if self.hostfile.is_some() => {
                let number = text.parse().ok().filter(|&number| number <= MAX_PROCESSES);
                let message =
                    format!("{variable} is `{text}`, and must be a number up to {MAX_PROCESSES}");
                number.map(Some).ok_or(Error::usage(message))
            }
            _ => Ok(given),
        };
        let process = or_slurm(self.process, "SLURM_PROCID")?;
        let processes = or_slurm(self.processes, "SLURM_NTASKS")?.unwrap_or(1);
        match process {
            None if self.hostfile.is_some() => Err(Error::usage(
                "--hostfile needs -p to say which process this is, unless srun starts it",
            )),
            Some(process) if process >= processes => Err(Error::usage(format!(
                "-p counts from 0, so it must be below -n, which is {processes}"
            ))),
            _ => Ok((process.map(|process| process as usize), processes as usize)),
        }
    }

    fn timeouts(&self) -> Timeouts {
        let [join, silence] = [self.join_timeout, self.peer_timeout]
            .map(|seconds| Duration::from_secs(seconds.into()));
        Timeouts { join, silence }
    }

    fn by_hand(&self, process: usize, processes: usize) -> Result<Start> {
        let addresses = match &self.hostfile {
            Some(path) => read_hosts(path, processes)?,
            None => (0..processes).map(|at| format!("127.0.0.1:{}", FIRST_PORT + at)).collect(),
        };
        let secret = std::env::var(SECRET_VARIABLE).ok().filter(|secret| !secret.is_empty());
        Ok(Start::ByHand { process, addresses, secret })
    }
}

/// Joins on `terms`, and calls `check` if that takes long.
fn join_or_check(
    terms: Joining,
    config: Config,
    status: &Status,
    check: impl FnOnce() -> Result<()>,
) -> Result<Cluster> {
    let (sender, joined) = mpsc::channel();
    let shared = status.clone();
    std::thread::spawn(move || drop(sender.send(Cluster::join_on(terms, &config, &shared))));
    if let Ok(outcome) = joined.recv_timeout(WAIT_BEFORE_CHECK) {
        return outcome;
    }
    if let Err(error) = check() {
        let _kept_until_told = joined.recv_timeout(JOIN_TIMEOUT_AFTER_ERROR);
        status.fail(error.clone());
        return Err(error);
    }
    joined.recv().context(|| "cannot join the other processes")?
}

fn read_hosts(path: &Path, processes: usize) -> Result<Vec<String>> {
    let mut hosts = Vec::new();
    let text = read_text(path)?;
    let is_port = |port: &str| port.parse::<u16>().is_ok_and(|port| port > 0);
    for (number, line) in content_lines(&text).take(processes) {
        let line = line.trim();
        if !line.rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && is_port(port)) {
            bail!("{}: line {number} must be host:port, but is `{line}`", path.display());
        }
        hosts.push(line.to_owned());
    }
    if hosts.len() < processes {
        bail!("{} lists {} address(es), and -n is {processes}", path.display(), hosts.len());
    }
    Ok(hosts)
}
