use std::any::Any;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use serde::{Deserialize, Serialize};

/// The reason why work stopped: a kind, a message for the user, and the file at fault if there is one.
///
/// It is plain data, so that it can cross to other processes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    file: Option<String>,
    conflicting_file: Option<String>,
}

/// The class of an [`Error`], for callers that react to some and pass others on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input is bad, or the work on it failed.
    Failed,
    /// The operating system refused a read or a write.
    Io,
    /// An earlier result lies where the output is to go.
    OutputExists,
    /// The parameters make no sense for any input.
    Usage,
    /// No split of the work fits the memory budget.
    OverBudget {
        /// A description of the work, such as `4000 columns of 30 dates`.
        work: String,
        /// The least budget that it needs, in bytes.
        needed: usize,
    },
    /// Another process died, froze or could not be reached, so a second try may succeed.
    Lost,
    /// The user asked the run to stop.
    Interrupted,
}

/// A result with swathflow's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Creates an error of any kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), file: None, conflicting_file: None }
    }

    /// Creates an error of the kind [`ErrorKind::Failed`].
    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    /// Creates an error of the kind [`ErrorKind::Usage`].
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    /// Creates an error of the kind [`ErrorKind::Lost`].
    pub fn lost(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Lost, message)
    }

    /// Creates an error of the kind [`ErrorKind::Interrupted`].
    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    /// Creates the error for `work` that takes `needed` bytes, which is more than the budget.
    pub fn over_budget(work: &str, needed: usize) -> Self {
        let mebibytes = needed.div_ceil(1 << 20);
        let message =
            format!("the memory budget is too little for {work}: it needs {mebibytes} MiB");
        Self::new(ErrorKind::OverBudget { work: work.to_owned(), needed }, message)
    }

    /// Records `file` as the one at fault, unless the error has one already. The message is unchanged.
    pub fn in_file(self, file: impl AsRef<Path>) -> Self {
        let named = || file.as_ref().to_string_lossy().into_owned();
        Self { file: Some(self.file.unwrap_or_else(named)), ..self }
    }

    /// Records `file` as a second one that is as much at fault as the first, such as a duplicate of it.
    pub fn in_conflict_with(self, file: &Path) -> Self {
        Self { conflicting_file: Some(file.to_string_lossy().into_owned()), ..self }
    }

    /// Replaces the message, and keeps the kind and the file.
    pub fn reworded(self, message: impl Into<String>) -> Self {
        Self { message: message.into(), ..self }
    }

    /// Puts `context: ` before the message, and keeps the kind and the file.
    pub fn within(self, context: impl Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }

    /// Returns the kind.
    pub fn kind(&self) -> &ErrorKind {
        &self.kind
    }

    /// Returns the file at fault, if there is one.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref().map(Path::new)
    }

    /// Returns the second file of a conflict, which removing either file would end.
    pub fn conflicting_file(&self) -> Option<&Path> {
        self.conflicting_file.as_deref().map(Path::new)
    }

    /// Tells whether the cause lies in the files, so that the same call may succeed once they change.
    pub fn is_about_files(&self) -> bool {
        matches!(self.kind, ErrorKind::Failed | ErrorKind::Io | ErrorKind::OutputExists)
    }
}

/// Runs `work`, and turns a panic in it into the error `WHO panicked: TEXT`.
///
/// # Errors
///
/// Fails if `work` panics.
pub fn catch_panic<T>(who: &str, work: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Error::failed(format!("{who} panicked: {text}"))
    })
}

/// Returns early with an error of the kind [`ErrorKind::Failed`], formatted as by `format!`.
///
/// `bail!(in path, "...")` also records `path` as the file at fault.
#[macro_export]
macro_rules! bail {
    (in $file:expr, $($format:tt)*) => {
        return Err($crate::Error::failed(format!($($format)*)).in_file(&$file))
    };
    ($($format:tt)*) => { return Err($crate::Error::failed(format!($($format)*))) };
}

/// Conversion of any error into an [`Error`] that says what was being done.
pub trait Context<T>: Sized {
    /// Gives an error the message `what: cause`. An [`Error`] keeps its kind and its file.
    ///
    /// # Errors
    ///
    /// Fails if `self` is an error.
    fn context<W: Display>(self, what: impl FnOnce() -> W) -> Result<T>;

    /// Adds [`context`](Self::context), and records `file` as the one at fault unless the error has one.
    ///
    /// # Errors
    ///
    /// Fails if `self` is an error.
    fn context_in<W: Display>(self, file: &Path, what: impl FnOnce() -> W) -> Result<T> {
        self.context(what).map_err(|error| error.in_file(file))
    }
}

impl<T, E: Display + 'static> Context<T> for Result<T, E> {
    fn context<W: Display>(self, what: impl FnOnce() -> W) -> Result<T> {
        self.map_err(|cause| {
            let any: &dyn Any = &cause;
            let kind = if any.is::<std::io::Error>() { ErrorKind::Io } else { ErrorKind::Failed };
            let own = any.downcast_ref::<Error>().cloned();
            own.unwrap_or_else(|| Error::new(kind, cause.to_string())).within(what())
        })
    }
}

#[test]
fn context_keeps_the_kind_and_the_file() {
    let inner = Err::<(), _>(Error::usage("too wide").in_file("a.tif").in_file("folder"));
    let error = inner.context(|| "step one").unwrap_err();
    assert_eq!((error.kind(), error.file()), (&ErrorKind::Usage, Some(Path::new("a.tif"))));
    assert_eq!(error.to_string(), "step one: too wide");
    let missing = std::fs::read("").context(|| "cannot read").unwrap_err();
    assert_eq!(missing.kind(), &ErrorKind::Io);
}
