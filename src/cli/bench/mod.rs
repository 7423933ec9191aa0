//! `bench`: how the commands scale on this host.

mod measure;
mod pairs;
mod plot;
mod results;
mod scaling;
mod workloads;

use swathflow::tiles::Result;

#[derive(clap::Subcommand)]
pub enum Bench {
    /// Time, efficiency, memory and traffic over worker, process and tile counts
    Scaling(scaling::Scaling),
    /// One run of pair selection, for `scaling` to measure
    #[command(hide = true)]
    Pairs(pairs::Pairs),
}

impl Bench {
    pub fn run(&self, as_json: bool) -> Result<()> {
        match self {
            Self::Scaling(scaling) => scaling.run(as_json),
            Self::Pairs(pairs) => pairs.run(),
        }
    }
}
