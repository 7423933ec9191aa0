use clap::{ArgMatches, Args, FromArgMatches};

use crate::options::Options;
use crate::step::Job;

/// One row of [`COMMANDS`](crate::COMMANDS): a command's name, and the parser of its job.
#[derive(Clone, Copy)]
pub struct Command {
    /// The words that a user types, such as `link` or `simulate stack`.
    pub name: &'static str,
    add_arguments: fn(clap::Command) -> clap::Command,
    parse_job: fn(&ArgMatches) -> Result<Box<dyn Job>, clap::Error>,
}

impl Command {
    /// Creates the command that runs the job `J`. The doc comment of `J` is its help line.
    pub const fn of<J: Args + Job + 'static>(name: &'static str) -> Self {
        Self {
            name,
            add_arguments: J::augment_args,
            parse_job: |matches| Ok(Box::new(J::from_arg_matches(matches)?)),
        }
    }

    /// Returns the job's arguments and the [`Options`], under the last word of the name.
    pub fn arguments(&self) -> clap::Command {
        let word = self.name.rsplit(' ').next().unwrap_or(self.name);
        let own = (self.add_arguments)(clap::Command::new(word));
        // clap would take the doc comment of `Options` for the help.
        let help = own.get_about().cloned().unwrap_or_default();
        Options::augment_args(own).about(help).long_about(None)
    }

    /// Reads the job and its options from `matches` of the [`arguments`](Self::arguments).
    ///
    /// # Errors
    ///
    /// Fails if a required argument is missing from `matches`.
    pub fn parse(&self, matches: &ArgMatches) -> Result<(Box<dyn Job>, Options), clap::Error> {
        Ok(((self.parse_job)(matches)?, Options::from_arg_matches(matches)?))
    }
}
