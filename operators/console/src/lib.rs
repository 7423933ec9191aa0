//! The web console: a JSON API over one folder, and the page that uses it. All async code is here.

mod assets;
mod comments;
mod editor;
mod edits;
mod files;
mod guard;
mod pixels;
mod prelude;
mod runs;
mod series;
mod shown;
mod sidecars;
mod state;
mod style;
mod viewer;

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::routing::{get, post};
use axum::{Router, middleware};
use swathflow_raster::vsi;
use swathflow_runner::random_token;
use swathflow_tiles::{Context, Result, Status, bail};
use swathflow_workflow::Confinement;

use state::{Console, handler};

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

fn routes(console: Arc<Console>) -> Router {
    Router::new()
        .route("/api/settings", get(editor::settings))
        .route("/api/list", get(handler(files::list)))
        .route("/api/stat", get(handler(files::stat)))
        .route("/api/info", get(handler(files::info)))
        .route("/api/file", get(files::download).put(files::upload).delete(handler(files::delete)))
        .route("/api/folder", post(handler(files::make_folder)))
        .route("/api/rename", post(handler(files::rename)))
        .route("/api/raster", get(shown::handler(viewer::describe)))
        .route("/api/labels", get(shown::handler(viewer::labels)))
        .route("/api/tile", get(shown::handler(viewer::tile)))
        .route("/api/pixel", get(shown::handler(pixels::pixel)))
        .route("/api/profile", get(shown::handler(pixels::profile)))
        .route("/api/series", get(shown::handler(pixels::series)))
        .route("/api/workflows", get(runs::workflows))
        .route("/api/workflow/check", post(editor::check))
        .route("/api/workflow/plan", get(handler(runs::plan)))
        .route("/api/workflow/start", post(runs::start))
        .route(
            "/api/workflow/schedule",
            get(handler(runs::is_scheduled)).post(runs::schedule).delete(runs::unschedule),
        )
        .route("/api/runs", get(runs::list))
        .route("/api/run", get(handler(runs::events)))
        .route("/api/run/log", get(handler(runs::log)))
        .route("/api/run/cancel", post(handler(runs::cancel)))
        .fallback(assets::serve)
        .layer(middleware::from_fn_with_state(Arc::clone(&console), guard::admit))
        .with_state(console)
}

/// Serves until `status` fails, and confines this process's files to the folder for good. `announce` gets the
/// address to open.
///
/// # Errors
///
/// Fails if the folder, a program or the port cannot be used, and otherwise at last with the error of `status`.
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
    swathflow_raster::confine(&confinement.folders)?;
    swathflow_raster::set_cache_bytes(64 << 20);
    let no_port = || format!("cannot listen on port {}; choose another with --port", settings.port);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, settings.port)).context(no_port)?;
    let console = Arc::new(Console {
        token: random_token()?,
        port: listener.local_addr().context(no_port)?.port(),
        max_upload: settings.max_upload,
        allowed: settings.allow.clone(),
        scratch: tempfile::TempDir::with_prefix("swathflow-")
            .context(|| "cannot make a temporary folder")?,
        children: Mutex::default(),
        placing: Mutex::default(),
        render_slots: tokio::sync::Semaphore::new(4).into(),
        pictures: shown::Pictures::default(),
        root,
        confinement,
    });
    announce(&format!("http://127.0.0.1:{}/?token={}", console.port, console.token))?;
    // Handlers run on this thread, so the processes that they start last as long as the console.
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().context(no_port)?;
    let served = runtime.block_on(async {
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        tokio::spawn(axum::serve(listener, routes(Arc::clone(&console))).into_future());
        while !status.has_failed() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok::<_, std::io::Error>(())
    });
    console.stop_children();
    runtime.shutdown_timeout(Duration::from_secs(1));
    served.context(no_port).and(status.check())
}
