//! The start and end of copies of the running program.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use swathflow_tiles::{Context, Result};

/// Returns a command that starts this program again, with no arguments and no standard input.
///
/// On Linux the child is killed when the thread that started it ends, even if the child is frozen.
///
/// # Errors
///
/// Fails if the system cannot name the program's file.
#[expect(unsafe_code, reason = "only the child can ask for a signal at its parent's death")]
pub fn this_program() -> Result<Command> {
    let file = std::env::current_exe().context(|| "cannot find this program's file")?;
    let mut command = Command::new(file);
    let die_with_parent = || {
        #[cfg(target_os = "linux")]
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        Ok(())
    };
    // SAFETY: that is one system call, which may be made between fork and exec.
    unsafe { command.pre_exec(die_with_parent) }.stdin(Stdio::null());
    Ok(command)
}

/// Sends `child` SIGTERM, unless it has ended, and waits for it.
///
/// # Errors
///
/// Fails if the system cannot wait for the child.
pub fn terminate(mut child: Child) -> std::io::Result<ExitStatus> {
    // The process id stays the child's until it has been waited for.
    if child.try_wait()?.is_none() {
        _ = kill_process(Pid::from_child(&child), Signal::TERM);
    }
    child.wait()
}
