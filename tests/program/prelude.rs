//! The names that most tests use.

pub use std::collections::{BTreeMap, BTreeSet};
pub use std::fs::{self, File};
pub use std::io::Write;
pub use std::path::{Path, PathBuf};
pub use std::process::{Child, Command, Stdio};

pub use gdal::{Dataset, DriverManager, Metadata};
pub use serde_json::{Value, json};
pub use swathflow::insar::Complex32;
pub use swathflow::ndarray::{Array2, Array3, ArrayView2, Axis, Zip, array, concatenate, s};

pub use crate::support::*;
