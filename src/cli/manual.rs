//! Shell completions and man pages. Both come from the types that parse the arguments.

use std::path::PathBuf;

use clap::{Args, Command};
use swathflow::tiles::{Context, Result};

use super::report::print;

const NOTES: &str = "The exit status is 0 when done, 1 after a failure, 2 for bad usage and 130 when interrupted. \
    The manual, with a tutorial, is docs/ in the source, or /usr/share/doc/swathflow/docs.";

#[derive(Args)]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn print(&self, mut program: Command) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut program, "swathflow", &mut script);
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
    pub fn write(&self, program: Command) -> Result<()> {
        let mut program = program.disable_help_subcommand(true);
        program.build();
        std::fs::create_dir_all(&self.folder)
            .and_then(|()| self.write_page(&program))
            .context(|| format!("cannot write {}", self.folder.display()))
    }

    fn write_page(&self, command: &Command) -> std::io::Result<()> {
        let source = concat!("swathflow ", env!("CARGO_PKG_VERSION"));
        clap_mangen::Man::new(command.clone().after_long_help(NOTES))
            .source(source)
            .generate_to(&self.folder)?;
        let mut shown = command.get_subcommands().filter(|command| !command.is_hide_set());
        shown.try_for_each(|command| self.write_page(command))
    }
}
