//! The web console: a JSON API over one folder, and the page that uses it. All async code is here.

mod assets;
mod editor;
mod files;
mod guard;
mod pictures;
mod runs;
mod viewer;

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde_json::json;
use swathflow_raster::{check_inside, vsi};
use swathflow_runner::{random_token, this_program};
use swathflow_tiles::{Context, Error, Result, Status, bail};

use swathflow_workflow::Confinement;

/// Serve a web page to browse files, build and follow workflows, and look at results
#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// The folder to serve, or a prefix at s3://
    #[arg(default_value = ".")]
    pub folder: PathBuf,
    /// The port on 127.0.0.1; 0 takes any that is free
    #[arg(long, value_name = "N", default_value_t = 8642)]
    pub port: u16,
    /// A program that workflows may run, with any arguments; may be repeated
    #[arg(long, value_name = "PROGRAM")]
    pub allow: Vec<String>,
    /// The largest file that may be uploaded
    #[arg(long, value_name = "SIZE", default_value = "16G", value_parser = |text: &str| parse_size::Config::new().with_binary().parse_size(text))]
    pub max_upload: u64,
}

/// What all requests share.
struct Console {
    root: PathBuf,
    token: String,
    port: u16,
    max_upload: u64,
    /// The programs as the user named them.
    allowed: Vec<String>,
    confinement: Confinement,
    /// The temporary folder of the processes that it starts.
    scratch: tempfile::TempDir,
    launched: Mutex<runs::Launched>,
    /// Held from seeing that a name is free until it is taken.
    placing: Mutex<()>,
    /// Limits the pictures that are made at once, and so their memory.
    painters: tokio::sync::Semaphore,
}

type Shared = axum::extract::State<Arc<Console>>;

/// Why a request is not served.
struct Refusal(StatusCode, String);

type Reply<T> = Result<T, Refusal>;

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(StatusCode::BAD_REQUEST, error.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": vsi::shown(&self.1) }))).into_response()
    }
}

/// A request's path, from the folder.
#[derive(serde::Deserialize)]
struct At {
    #[serde(default)]
    path: String,
}

impl Console {
    /// What is hidden is swathflow's own, or not meant to be served.
    fn resolve(&self, path: &str) -> Reply<PathBuf> {
        let is_plain =
            |part: &str| !part.is_empty() && !part.starts_with('.') && !part.contains('\0');
        let place = if path.is_empty() { self.root.clone() } else { self.root.join(path) };
        match (path.is_empty() || path.split('/').all(is_plain)) && check_inside(&place).is_ok() {
            true => Ok(place),
            false => Err(Refusal(
                StatusCode::FORBIDDEN,
                format!("`{path}` is hidden, or leads out of the folder that is served"),
            )),
        }
    }

    /// The same for what must be there.
    fn existing(&self, path: &str) -> Reply<(PathBuf, vsi::Stat)> {
        let place = self.resolve(path)?;
        vsi::forget(&place);
        let is_regular =
            |it: &vsi::Stat| it.is_folder || vsi::is_on_store(&place) || place.is_file();
        match vsi::stat(&place).filter(is_regular) {
            Some(found) => Ok((place, found)),
            None if path.is_empty() => {
                Ok((place, vsi::Stat { bytes: 0, modified: 0, is_folder: true }))
            }
            None => Err(Refusal(StatusCode::NOT_FOUND, format!("there is no {path}"))),
        }
    }

    /// `text` with paths as the page has them.
    fn relative(&self, text: &str) -> String {
        vsi::shown(text).replace(&vsi::shown(&format!("{}/", self.root.display())), "")
    }

    /// This program, confined as the console is. It ends with the thread that starts it.
    fn command(&self) -> Result<Command> {
        let mut command = this_program()?;
        let folders = [self.root.clone(), self.scratch.path().to_owned()].into();
        let (key, value) = Confinement { folders, ..self.confinement.clone() }.as_variable();
        // The console takes a child's standard error for its message, so the child must not log there.
        command.env(key, value).env("TMPDIR", self.scratch.path()).env_remove("RUST_LOG");
        Ok(command)
    }
}

/// Does `work` on a thread that may wait for files.
async fn blocking<T: Send + 'static>(
    console: Arc<Console>,
    work: impl FnOnce(&Console) -> Reply<T> + Send + 'static,
) -> Reply<T> {
    let work = move || {
        work(&console).map_err(|Refusal(status, why)| Refusal(status, console.relative(&why)))
    };
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome
        .unwrap_or_else(|panic| Err(Refusal(StatusCode::INTERNAL_SERVER_ERROR, panic.to_string())))
}

fn routes(console: Arc<Console>) -> Router {
    Router::new()
        .route("/api/settings", get(editor::settings))
        .route("/api/list", get(files::list))
        .route("/api/info", get(files::info))
        .route("/api/file", get(files::download).put(files::upload).delete(files::delete))
        .route("/api/folder", post(files::make_folder))
        .route("/api/rename", post(files::rename))
        .route("/api/raster", get(viewer::describe))
        .route("/api/labels", get(viewer::labels))
        .route("/api/tile", get(viewer::tile))
        .route("/api/pixel", get(viewer::pixel))
        .route("/api/workflows", get(runs::workflows))
        .route("/api/workflow/check", post(editor::check))
        .route("/api/workflow/start", post(runs::start))
        .route("/api/workflow/schedule", post(runs::schedule).delete(runs::unschedule))
        .route("/api/runs", get(runs::list))
        .route("/api/run", get(runs::events))
        .route("/api/run/log", get(runs::log))
        .route("/api/run/cancel", post(runs::cancel))
        .fallback(assets::serve)
        .layer(middleware::from_fn_with_state(Arc::clone(&console), guard::admit))
        .with_state(console)
}

/// Serves until `status` fails, and confines this process for good. `announce` gets the address to open.
pub fn serve(
    settings: &Settings,
    status: &Status,
    announce: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    let shown = settings.folder.display();
    let root = vsi::canonical(&settings.folder).context(|| format!("cannot open {shown}"))?;
    if !vsi::is_on_store(&root) && !root.is_dir() {
        bail!("{shown} is not a folder");
    }
    vsi::list(&root)?;
    let confinement = Confinement::new(&root, &settings.allow)?;
    confinement.apply()?;
    swathflow_raster::set_cache_bytes(256 << 20);
    let unheard = || format!("cannot listen on port {}; choose another with --port", settings.port);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, settings.port)).context(unheard)?;
    let console = Arc::new(Console {
        token: random_token()?,
        port: listener.local_addr().context(unheard)?.port(),
        max_upload: settings.max_upload,
        allowed: settings.allow.clone(),
        scratch: tempfile::TempDir::with_prefix("swathflow-")
            .context(|| "cannot make a temporary folder")?,
        launched: Mutex::default(),
        placing: Mutex::default(),
        painters: tokio::sync::Semaphore::new(4),
        root,
        confinement,
    });
    announce(&format!("http://127.0.0.1:{}/?token={}", console.port, console.token))?;
    // Handlers run on this thread, so the processes that they start last as long as the console.
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().context(unheard)?;
    let served = runtime.block_on(async {
        listener.set_nonblocking(true)?;
        tokio::spawn(
            axum::serve(tokio::net::TcpListener::from_std(listener)?, routes(Arc::clone(&console)))
                .into_future(),
        );
        while !status.has_failed() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok::<_, std::io::Error>(())
    });
    console.launched().stop_all();
    runtime.shutdown_timeout(Duration::from_secs(1));
    served.context(unheard).and(status.check())
}
