//! The commands of [`COMMANDS`] on the command line.

use clap::error::ErrorKind;
use clap::{ArgMatches, Args, Command, FromArgMatches, Subcommand};
use swathflow::jobs::{self, COMMAND_GROUPS, COMMANDS, Job, Options};
use swathflow::tiles::Result;

use super::processes::Processes;
use super::report::Reporter;

// A doc comment would replace the help line of each command.
#[derive(Args)]
pub struct Execution {
    /// Print the plan, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub processes: Processes,
}

impl Execution {
    /// Runs `job`, or prints its plan.
    pub fn run(&self, job: &dyn Job, options: &Options, reporter: &Reporter) -> Result<()> {
        let resources = self.processes.resources()?;
        if self.dry_run {
            return reporter.plan(&jobs::preview(job, options, &resources)?);
        }
        let (cluster, resources) =
            self.processes.join(|| jobs::plan_unchecked(job, options, &resources).map(drop))?;
        jobs::execute(&[job], options, &resources, &cluster, &|event| reporter.show(event))
    }
}

/// Any command of the table, with its parsed arguments.
pub struct JobCommand {
    pub job: Box<dyn Job>,
    pub options: Options,
    pub execution: Execution,
}

impl Subcommand for JobCommand {
    fn augment_subcommands(mut program: Command) -> Command {
        for command in COMMANDS.iter().filter(|command| !command.name.contains(' ')) {
            program = program.subcommand(Execution::augment_args(command.arguments()));
        }
        program.subcommands(COMMAND_GROUPS.iter().map(|&(word, help)| {
            let members = COMMANDS.iter().filter(|it| it.name.starts_with(&format!("{word} ")));
            let group = Command::new(word).about(help).subcommand_required(true);
            let members = members.map(|command| Execution::augment_args(command.arguments()));
            group.arg_required_else_help(true).subcommands(members)
        }))
    }

    fn augment_subcommands_for_update(program: Command) -> Command {
        Self::augment_subcommands(program)
    }

    fn has_subcommand(word: &str) -> bool {
        COMMANDS.iter().any(|command| command.name.split(' ').next() == Some(word))
    }
}

impl FromArgMatches for JobCommand {
    fn from_arg_matches(mut matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut words = Vec::new();
        while let Some((word, inner)) = matches.subcommand() {
            words.push(word);
            matches = inner;
        }
        let command = COMMANDS.iter().find(|command| command.name == words.join(" "));
        let command = command.ok_or_else(|| clap::Error::new(ErrorKind::InvalidSubcommand))?;
        let (job, options) = command.parse(matches)?;
        Ok(Self { job, options, execution: Execution::from_arg_matches(matches)? })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}
