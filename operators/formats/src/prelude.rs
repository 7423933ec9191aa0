//! The terms in which this crate describes what it finds.

pub(crate) use std::collections::{BTreeMap, BTreeSet};
pub(crate) use std::path::{Path, PathBuf};
pub(crate) use std::rc::Rc;

pub(crate) use gdal::{Dataset, Metadata};
pub(crate) use swathflow_raster::source::folders::*;
pub(crate) use swathflow_raster::source::*;
pub(crate) use swathflow_raster::{Georeferencing, Hdf5File, SampleType, Stored, refuse, tag, vsi};
pub(crate) use swathflow_tiles::{Context, Error, GeoTransform, Rect, Result, Shape, bail};

pub(crate) use crate::DatedFile;
pub(crate) use crate::names::*;
pub(crate) use crate::overpass::{Overpass, time_of_day};
pub(crate) use crate::processor::*;
pub(crate) use crate::search::Search;
