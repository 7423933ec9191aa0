//! The types of other crates that most modules here use.

pub(crate) use std::path::{Path, PathBuf};
pub(crate) use std::sync::Arc;

pub(crate) use gdal::{Dataset, Metadata};
pub(crate) use ndarray::{Array2, Array3, Axis, s};
pub(crate) use num_complex::{Complex32, Complex64};
pub(crate) use swathflow_tiles::{
    Context, Error, GeoTransform, Grid, Rect, Result, Shape, Tile, bail,
};

pub(crate) use crate::refuse;
