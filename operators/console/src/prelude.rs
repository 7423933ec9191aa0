//! The names that the request handlers use.

pub(crate) use std::path::{Path, PathBuf};
pub(crate) use std::sync::Arc;

pub(crate) use axum::Json;
pub(crate) use axum::extract::{Query, State};
pub(crate) use axum::http::{HeaderMap, StatusCode, header};
pub(crate) use axum::response::{IntoResponse, Response};
pub(crate) use serde::{Deserialize, Serialize};
pub(crate) use serde_json::{Value, json};
pub(crate) use swathflow_raster::{check_inside, vsi};
pub(crate) use swathflow_tiles::{Context, Error, Rect, Result, Shape, bail};
