//! One run of an external program: with a list of arguments and no shell, a time limit and a log.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::prelude::*;

/// Returns the file of the program `name`: a path from `folder`, or a name on the search path.
pub(super) fn find_program(name: &str, folder: &Path) -> Option<PathBuf> {
    which::which_in(name, std::env::var_os("PATH"), folder).ok()
}

/// A group of processes that all end when this is dropped, or when our own process is killed.
struct Group(Child);

impl Group {
    fn new() -> std::io::Result<Self> {
        // The group's leader waits for the end of a pipe that only this process holds.
        let mut leader = Command::new("/bin/sh");
        leader.args(["-c", "trap '' HUP INT TERM; read -r _; kill -KILL 0"]).process_group(0);
        leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // The group is ours until its leader is waited for.
        _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        drop(self.0.wait());
    }
}

/// Runs `program` once. What it prints is added to `log` or, if it is given, its stdout goes to `output`.
pub(super) fn run(
    program: &Path,
    arguments: &[String],
    output: Option<&Path>,
    log: &Path,
    limit: Duration,
    status: &Status,
) -> Result<()> {
    let name = program.file_name().unwrap_or_default().display();
    let start = || -> std::io::Result<(Group, Child, File)> {
        std::fs::create_dir_all(log.parent().unwrap_or(log))?;
        let group = Group::new()?;
        let mut file = File::options().append(true).create(true).open(log)?;
        writeln!(file, "[swathflow] {} {arguments:?}", program.display())?;
        let mut command = Command::new(program);
        // They hold the secret of the run, and would make a swathflow within take itself for part of it.
        for (key, _) in std::env::vars_os() {
            key.to_string_lossy().starts_with("SWATHFLOW_").then(|| command.env_remove(&key));
        }
        command.args(arguments).process_group(group.0.id() as i32).stdin(Stdio::null());
        command.stdout(output.map_or_else(|| file.try_clone(), File::create)?);
        command.stderr(file.try_clone()?);
        Ok((group, command.spawn()?, file))
    };
    let (group, mut child, mut file) = start().context(|| format!("cannot start {name}"))?;
    let begun = Instant::now();
    let exit = loop {
        let pause =
            (begun.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(100));
        match child.try_wait() {
            Ok(None) if begun.elapsed() < limit && status.check_for(pause).is_ok() => {}
            exit => break exit,
        }
    };
    drop(group);
    // It may have left its group.
    drop(child.kill().and_then(|()| child.wait()));
    status.check()?;
    let how = match exit.context(|| format!("cannot wait for {name}"))? {
        Some(exit) if exit.success() => return Ok(()),
        Some(exit) => format!("ended with {exit}"),
        None => format!("was stopped at its time limit of {} s", limit.as_secs_f64()),
    };
    let last_words = last_line(log).map(|line| format!(", after `{line}`")).unwrap_or_default();
    drop(writeln!(file, "[swathflow] it {how}"));
    bail!("{name} {how}{last_words}; its log is {}", log.display())
}

/// Returns the last `bytes` of a program's log, as text.
///
/// # Errors
///
/// Fails if the file cannot be read.
pub fn log_tail(log: &Path, bytes: u64) -> std::io::Result<String> {
    let mut file = File::open(log)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
    let mut tail = Vec::new();
    file.take(bytes).read_to_end(&mut tail)?;
    Ok(String::from_utf8_lossy(&tail).into_owned())
}

fn last_line(log: &Path) -> Option<String> {
    let text = log_tail(log, 4096).ok()?;
    let line = text.lines().map(str::trim).rfind(|line| !line.is_empty())?;
    (!line.starts_with("[swathflow]"))
        .then(|| line.chars().filter(|it| !it.is_control()).take(200).collect())
}
