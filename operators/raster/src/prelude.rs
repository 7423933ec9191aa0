//! The names that most modules here use.

pub(crate) use std::collections::{BTreeMap, BTreeSet};
pub(crate) use std::path::{Path, PathBuf};
pub(crate) use std::sync::Arc;

pub(crate) use gdal::{Dataset, Metadata};
pub(crate) use ndarray::{Array2, Array3, Axis, s};
pub(crate) use num_complex::{Complex32, Complex64};
pub(crate) use swathflow_tiles::{
    Context, Error, GeoTransform, Grid, Rect, Result, Shape, Source, Status, Tile, bail,
};

pub(crate) use crate::gdal_calls::{Fallible, catch_gdal_errors};
pub(crate) use crate::{Georeferencing, SampleType, Stored, lock, refuse, tag, vsi};
