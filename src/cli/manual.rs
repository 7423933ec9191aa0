//! What a shell and `man` know of the program. Both come from the types that parse its arguments.

use std::path::PathBuf;

use clap::{Args, CommandFactory};
use swathflow::tiles::{Context, Result};

use super::{Cli, print};

#[derive(Args)]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(&self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "swathflow", &mut script);
        print(&String::from_utf8_lossy(&script))
    }
}

#[derive(Args)]
pub struct ManPages {
    /// The folder to write a page for each command into
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl ManPages {
    pub fn run(&self) -> Result<()> {
        std::fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.folder))
            .context(|| format!("cannot write {}", self.folder.display()))
    }
}
