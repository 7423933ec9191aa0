//! The memory and the cores that a process may use, and its part of those that it shares with others.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use swathflow::tiles::{Error, Result};
use sysinfo::System;

const CGROUPS: &str = "/sys/fs/cgroup";

/// All limits on one process. Each is the host's, or that of a cgroup such as a container or a Slurm job.
#[derive(Clone, Serialize, Deserialize)]
pub struct Allowances {
    /// The limits on memory, in bytes.
    memory: Vec<Limit>,
    cores: Vec<Limit>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Limit {
    /// A name that is the same for exactly the processes that share the limit.
    name: String,
    amount: u64,
}

impl Allowances {
    /// Reads the limits on this process.
    pub fn of_this_process() -> Self {
        // Containers have their own host names, and the boot id of their host.
        let boot = read("/proc/sys/kernel/random/boot_id");
        let host = boot.or_else(|| System::host_name().ok()).unwrap_or_default();
        let total = System::new().ok().map(|mut system| {
            system.refresh_memory();
            Limit { name: host.clone(), amount: system.total_memory() }
        });
        let mut memory = Vec::from_iter(total);
        let bytes = |text: &str| text.parse().ok();
        memory.extend(cgroup_limits(&host, "", "memory.max", bytes));
        memory.extend(cgroup_limits(&host, "memory", "memory.limit_in_bytes", bytes));

        let status = read("/proc/self/status").unwrap_or_default();
        let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed:"));
        let allowed = allowed.unwrap_or_default().trim();
        let in_mask = allowed.chars().filter_map(|digit| digit.to_digit(16)).map(u32::count_ones);
        let amount = in_mask.sum::<u32>().max(cores()).into();
        let mut cores = vec![Limit { name: format!("{host} {allowed}"), amount }];
        cores.extend(cgroup_limits(&host, "", "cpu.max", |text| {
            let (quota, period) = text.split_once(' ')?;
            quota.parse::<u64>().ok()?.checked_div(period.parse().ok()?)
        }));
        Self { memory, cores }
    }

    /// Returns the default memory budget of this one of `all` processes: a quarter of its part.
    pub fn budget(&self, all: &[Self]) -> Result<usize> {
        let part = self.part(all, |allowances| &allowances.memory);
        let unknown = || Error::failed("cannot tell how much memory there is; give --memory");
        part.map(|bytes| bytes / 4).ok_or_else(unknown)
    }

    /// Returns the default number of workers of this one of `all` processes.
    pub fn workers(&self, all: &[Self]) -> usize {
        self.part(all, |allowances| &allowances.cores).unwrap_or(1).clamp(1, cores() as usize)
    }

    /// Divides each of some `limits` among the processes that are under it, and returns the least part.
    fn part(&self, all: &[Self], limits: impl Fn(&Self) -> &[Limit]) -> Option<usize> {
        let part = |limit: &Limit| {
            let is_under = |other: &&Self| limits(other).iter().any(|it| it.name == limit.name);
            limit.amount as usize / all.iter().filter(is_under).count()
        };
        limits(self).iter().map(part).min()
    }
}

/// Returns the number of cores that this process may use.
pub fn cores() -> u32 {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32)
}

fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

/// Reads the limit in `file` of this process's cgroup and of all above it. Version 2 has no `controller`.
fn cgroup_limits(
    host: &str,
    controller: &str,
    file: &str,
    parse: impl Fn(&str) -> Option<u64>,
) -> Vec<Limit> {
    let lines = read("/proc/self/cgroup").unwrap_or_default();
    let marker = format!(":{controller}:/");
    let own = lines.lines().find_map(|line| Some(line.split_once(&marker)?.1)).unwrap_or_default();
    let limit = |cgroup: &Path| {
        let folder = Path::new(CGROUPS).join(controller).join(cgroup);
        // Every container sees its own cgroup as the root, so paths do not tell them apart.
        let name = format!("{host} {}", folder.metadata().ok()?.ino());
        Some(Limit { name, amount: parse(&read(folder.join(file))?)? })
    };
    Path::new(own).ancestors().filter_map(limit).collect()
}

#[test]
fn a_limit_is_shared_among_the_processes_under_it() {
    let under = |limits: &[(&str, u64)]| {
        let limit = |&(name, amount): &(&str, u64)| Limit { name: name.to_owned(), amount };
        Allowances { memory: limits.iter().map(limit).collect(), cores: Vec::new() }
    };
    let all = [
        under(&[("host", 1600), ("job", 400)]),
        under(&[("host", 1600), ("job", 400)]),
        under(&[("host", 1600), ("container", 300)]),
        under(&[("host", 1600)]),
        under(&[("other host", 1600)]),
    ];
    assert_eq!(all.each_ref().map(|own| own.budget(&all).unwrap()), [50, 50, 75, 100, 400]);
}
