//! Work that goes on: a [`Watch`] of a folder, and a [`Workflow`] of commands and other people's programs.
//! Both make plans, and the executor of [`swathflow_jobs`] carries them out.

mod check;
mod commands;
mod condition;
mod confinement;
mod decision;
mod file;
mod history;
mod order;
mod past;
mod program;
mod records;
mod run;
mod snapshot;
mod staging;
mod tasks;
mod template;
mod tiles;
mod trigger;
mod watch;

pub use commands::{Fault, commands};
pub use confinement::{Confinement, check_programs};
pub use file::Workflow;
pub use history::Entry;
pub use past::PastRun;
pub use run::{Cause, Observers};
pub use trigger::Triggers;
pub use watch::{Changes, Notice, Update, Watch};
