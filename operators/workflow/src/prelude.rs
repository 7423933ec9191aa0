//! The names that most modules here use.

pub(crate) use std::collections::{BTreeMap, BTreeSet, HashMap};
pub(crate) use std::path::{Path, PathBuf};
pub(crate) use std::time::{Duration, Instant};

pub(crate) use serde::{Deserialize, Serialize};
pub(crate) use swathflow_raster::vsi;
pub(crate) use swathflow_tiles::{Context, Error, Result, Status, bail};
pub(crate) use toml::Spanned;

pub(crate) use crate::diagnostic::{Diagnostic, reject};
