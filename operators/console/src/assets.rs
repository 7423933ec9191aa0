//! The page's files, which are part of the program.

use axum::http::{Uri, header};
use axum::response::IntoResponse;

use crate::state::{Reply, refuse};

macro_rules! embedded {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("web/", $name)))),*] };
}

const FILES: [(&str, &str); 24] = embedded!(
    "index.html",
    "style.css",
    "main.js",
    "common.js",
    "files.js",
    "text.js",
    "viewer.js",
    "view-state.js",
    "map.js",
    "legend.js",
    "charts.js",
    "units.js",
    "workflows.js",
    "draft.js",
    "editor.js",
    "forms.js",
    "graph.js",
    "monitor.js",
    "vendor/leaflet.js",
    "vendor/leaflet.css",
    "vendor/LICENSE-leaflet",
    "vendor/uPlot.iife.min.js",
    "vendor/uPlot.min.css",
    "vendor/LICENSE-uplot"
);

pub(super) async fn serve(uri: Uri) -> Reply<impl IntoResponse> {
    let wanted =
        uri.path().strip_prefix('/').filter(|name| !name.is_empty()).unwrap_or("index.html");
    let Some(&(name, text)) = FILES.iter().find(|(name, _)| *name == wanted) else {
        refuse!(NOT_FOUND, "there is no {}", uri.path());
    };
    let kind = match name.rsplit('.').next() {
        Some("js") => "javascript",
        Some(kind @ ("html" | "css")) => kind,
        _ => "plain",
    };
    Ok(([(header::CONTENT_TYPE, format!("text/{kind}; charset=utf-8"))], text))
}
