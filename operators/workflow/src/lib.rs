//! Long-running work: a [`Watch`] of a folder, and a [`Workflow`] of commands and external programs. Both make
//! plans, and the executor of [`swathflow_jobs`] carries them out.

mod check;
mod commands;
mod condition;
mod confinement;
mod decision;
mod diagnostic;
mod doubts;
mod file;
mod history;
mod lock;
mod order;
mod past;
mod prelude;
mod program;
mod records;
mod run;
mod scheduler;
mod snapshot;
mod step;
mod subprocess;
mod tasks;
mod template;
mod tiles;
mod trigger;
mod watch;

pub use confinement::Confinement;
pub use diagnostic::Diagnostic;
pub use file::Workflow;
pub use history::{Host, RunEvent};
pub use past::PastRun;
pub use run::Observers;
pub use scheduler::Scheduler;
pub use step::{OUTPUT_OPTIONS, normalized};
pub use subprocess::log_tail;
pub use trigger::RunCause;
pub use watch::{Changes, Update, Watch, WatchEvent};
