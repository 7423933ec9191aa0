//! The state that all requests share, and the form of their errors.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::process::{Child, Command};
use std::sync::{Mutex, MutexGuard, PoisonError};

use swathflow_runner::this_program;
use swathflow_workflow::Confinement;

use crate::prelude::*;

/// The served folder, and all that the requests share.
pub(crate) struct Console {
    pub root: PathBuf,
    pub token: String,
    pub port: u16,
    pub max_upload: u64,
    /// The programs as the user named them.
    pub allowed: Vec<String>,
    pub confinement: Confinement,
    /// The temporary folder of the processes that it starts.
    pub scratch: tempfile::TempDir,
    pub children: Mutex<Children>,
    /// The lock that is held from seeing that a name is free until it is taken.
    pub placing: Mutex<()>,
    /// The limit on the pictures that are made at once, and so on their memory.
    pub render_slots: Arc<tokio::sync::Semaphore>,
    pub pictures: crate::shown::Pictures,
}

/// The processes that the console has started.
#[derive(Default)]
pub(crate) struct Children {
    pub runs: Vec<Child>,
    pub schedules: BTreeMap<String, Child>,
}

pub(crate) type Shared = State<Arc<Console>>;

/// The HTTP status and the message of a request that is not served.
pub(crate) struct ApiError(pub StatusCode, pub String);

/// Returns early with an [`ApiError`] of the named status, formatted as by `format!`.
macro_rules! refuse {
    ($status:ident, $($format:tt)*) => {
        return Err($crate::state::ApiError(axum::http::StatusCode::$status, format!($($format)*)))
    };
}
pub(crate) use refuse;

pub(crate) type Reply<T> = Result<T, ApiError>;

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        Self(StatusCode::BAD_REQUEST, error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": vsi::shown(&self.1) }))).into_response()
    }
}

/// A request's path, relative to the served folder.
#[derive(serde::Deserialize)]
pub(crate) struct PathQuery {
    #[serde(default)]
    pub path: String,
}

impl Console {
    /// Returns the place of a request's `path`. Hidden files are swathflow's own or not meant to be served, and
    /// are refused.
    pub fn resolve(&self, path: &str) -> Reply<PathBuf> {
        let is_plain =
            |part: &str| !part.is_empty() && !part.starts_with('.') && !part.contains('\0');
        let place = if path.is_empty() { self.root.clone() } else { self.root.join(path) };
        if !(path.is_empty() || path.split('/').all(is_plain)) || check_inside(&place).is_err() {
            refuse!(FORBIDDEN, "`{path}` is hidden, or leads out of the folder that is served");
        }
        Ok(place)
    }

    /// Resolves `path`, which must be a regular file or a folder.
    pub fn existing(&self, path: &str) -> Reply<(PathBuf, vsi::Stat)> {
        let place = self.resolve(path)?;
        vsi::forget(&place);
        let is_regular =
            |it: &vsi::Stat| it.is_folder || vsi::is_on_store(&place) || place.is_file();
        match vsi::stat(&place).filter(is_regular) {
            Some(found) => Ok((place, found)),
            None if path.is_empty() => {
                Ok((place, vsi::Stat { bytes: 0, modified: 0, is_folder: true }))
            }
            None => refuse!(NOT_FOUND, "there is no {path}"),
        }
    }

    /// Returns `text` with its paths relative to the served folder, and without secrets.
    pub fn relative(&self, text: &str) -> String {
        vsi::shown(text).replace(&vsi::shown(&format!("{}/", self.root.display())), "")
    }

    /// Returns the children that have not ended.
    pub fn children(&self) -> MutexGuard<'_, Children> {
        let mut children = self.children.lock().unwrap_or_else(PoisonError::into_inner);
        children.runs.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
        children.schedules.retain(|_, child| matches!(child.try_wait(), Ok(None)));
        children
    }

    /// Returns a command for this program, confined as the console is. The child ends with the thread that
    /// starts it.
    pub fn command(&self) -> Result<Command> {
        let mut command = this_program()?;
        let folders = [self.root.clone(), self.scratch.path().to_owned()].into();
        let (key, value) = Confinement { folders, ..self.confinement.clone() }.as_variable();
        // The console takes a child's standard error for its message, so the child must not log there.
        command.env(key, value).env("TMPDIR", self.scratch.path()).env_remove("RUST_LOG");
        Ok(command)
    }

    /// Runs this program with `words` and then a request's `path`. Returns what it prints, and any error.
    pub fn ask(&self, words: &[&str], path: &str) -> Reply<(String, Option<String>)> {
        let ended = self.command()?.args(words).arg(self.existing(path)?.0).output();
        let ended = ended.context(|| format!("cannot run `{}`", words[0]))?;
        let [printed, said] =
            [ended.stdout, ended.stderr].map(|it| self.relative(&String::from_utf8_lossy(&it)));
        Ok((printed, said.trim().split_once("error: ").map(|(_, error)| error.to_owned())))
    }
}

/// Does `work` on a thread that may wait for files.
pub(crate) async fn blocking<T: Send + 'static>(
    console: Arc<Console>,
    work: impl FnOnce(&Console) -> Reply<T> + Send + 'static,
) -> Reply<T> {
    let work = move || {
        work(&console).map_err(|ApiError(status, why)| ApiError(status, console.relative(&why)))
    };
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome
        .unwrap_or_else(|panic| Err(ApiError(StatusCode::INTERNAL_SERVER_ERROR, panic.to_string())))
}

/// A reply that is still being made.
pub(crate) type Pending<T> = Pin<Box<dyn Future<Output = Reply<T>> + Send>>;

/// Makes the handler that passes a request's query to `work`, on a thread that may wait for files.
pub(crate) fn handler<Q: Send + 'static, T: Send + 'static>(
    work: fn(&Console, Q) -> Reply<T>,
) -> impl Fn(Shared, Query<Q>) -> Pending<T> + Clone {
    move |State(console), Query(query)| Box::pin(blocking(console, move |it| work(it, query)))
}
