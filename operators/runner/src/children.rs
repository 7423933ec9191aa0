use std::ffi::OsString;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use swathflow_tiles::{Context, Result, bail};

use crate::{LAUNCHER_VARIABLE, SECRET_VARIABLE};

/// How long children get to end by themselves.
const GRACE: Duration = Duration::from_secs(3);

/// The processes that a launcher started. None outlives this value and, since each ends when its
/// control connection does, none outlives the launcher.
#[derive(Default)]
pub(crate) struct Children(Vec<Child>);

impl Children {
    pub fn start(
        command: &[OsString],
        processes: usize,
        address: &str,
        secret: &str,
    ) -> Result<Self> {
        let mut children = Self::default();
        for process in 1..processes {
            let child = Command::new(&command[0])
                .args(&command[1..])
                .env(LAUNCHER_VARIABLE, format!("{process}@{address}"))
                .env(SECRET_VARIABLE, secret)
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .spawn();
            children.0.push(child.context(|| format!("cannot start process {process}"))?);
        }
        Ok(children)
    }

    pub fn check_alive(&mut self) -> Result<()> {
        for (process, child) in (1..).zip(&mut self.0) {
            if let Ok(Some(end)) = child.try_wait() {
                bail!("process {process} ended before the work began ({end})");
            }
        }
        Ok(())
    }
}

impl Drop for Children {
    fn drop(&mut self) {
        let deadline = Instant::now() + GRACE;
        for child in &mut self.0 {
            while matches!(child.try_wait(), Ok(None)) && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(2));
            }
            // It has usually ended by now, and then there is nothing to do.
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
