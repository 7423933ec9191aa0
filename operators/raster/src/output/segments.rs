//! Tables and polygons of segments. Workers format their rows, and worker 0 appends them to the files.

use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use swathflow_tiles::prelude::*;
use timely::dataflow::operators::Exchange;

use super::geopackage::{
    FeatureRecord, FeatureWriter, Features, GeometryType, MAX_FEATURE_COLUMNS,
};
use super::polygons::to_wkb;
use super::table::{TableWriter, write_row};
use crate::prelude::*;

/// One segment, as a [`SegmentSink`] writes it.
pub struct SegmentRow {
    /// The label.
    pub label: u32,
    /// The number of pixels.
    pub pixels: u64,
    /// The value of each further column.
    pub values: Vec<Option<f64>>,
    /// Each adjacent segment with a higher label, and the length of the common border.
    pub borders: Vec<(u32, f64)>,
    /// The rings of each connected part, as corners (row, column), or nothing if polygons are not written.
    pub polygons: Vec<Vec<Vec<[u32; 2]>>>,
}

/// The bytes that one batch of rows adds to each file.
#[derive(Default, Serialize, Deserialize)]
struct Formatted {
    table: ByteBuf,
    adjacency: ByteBuf,
    /// Each segment's label, pixels, values and geometry.
    polygons: Vec<(u32, u64, Vec<Option<f64>>, ByteBuf)>,
}

#[derive(Default)]
struct Writers {
    table: Option<TableWriter>,
    adjacency: Option<TableWriter>,
    polygons: Option<FeatureWriter>,
}

/// The destination of a table of segments, a table of their borders and a GeoPackage. Clones share them.
#[derive(Clone)]
pub struct SegmentSink {
    has_table: bool,
    multi: bool,
    transform: GeoTransform,
    writers: Arc<Mutex<Writers>>,
}

impl SegmentSink {
    /// The most bytes that writing takes: SQLite's pages and index, and one bucket of a table as it is sorted.
    pub const BYTES: usize = 96 << 20;

    /// Checks that a GeoPackage can have the `columns` of so many `bands`.
    ///
    /// # Errors
    ///
    /// Fails if there are too many.
    pub fn check_columns(columns: &[String], bands: usize) -> Result<()> {
        if columns.len() > MAX_FEATURE_COLUMNS {
            bail!(
                "{bands} bands need more than the {MAX_FEATURE_COLUMNS} columns that a GeoPackage can have; write a CSV table"
            );
        }
        Ok(())
    }

    /// Creates the sink for rows with `columns` after `label` and `pixels`.
    ///
    /// Only process 0 has files, each as its path and its name in messages. So `has_table` tells all
    /// processes whether there is a table. With `multi`, geometries are multipolygons.
    ///
    /// # Errors
    ///
    /// Fails if the GeoPackage cannot be created.
    pub fn create(
        [table, adjacency, polygons]: [Option<(PathBuf, PathBuf)>; 3],
        has_table: bool,
        multi: bool,
        columns: &[String],
        placed: &Georeferencing,
        tags: &[(String, String)],
    ) -> Result<Self> {
        let counts = &["label", "pixels"];
        let header = [&counts.map(String::from), columns].concat();
        let table = table.map(|(path, shown)| TableWriter::new(&path, &shown, header));
        let header = ["label", "neighbour", "length"].map(String::from).to_vec();
        let adjacency = adjacency.map(|(path, shown)| TableWriter::new(&path, &shown, header));
        let shapes = if multi { GeometryType::MultiPolygons } else { GeometryType::Polygons };
        let features = Features { layer: "segments", shapes, counts, columns, tags };
        let polygons =
            polygons.map(|(path, shown)| FeatureWriter::create(&path, &shown, placed, &features));
        let writers = Writers { table, adjacency, polygons: polygons.transpose()? };
        let transform = placed.transform.unwrap_or(GeoTransform::IDENTITY);
        Ok(Self { has_table, multi, transform, writers: Arc::new(writers.into()) })
    }

    /// Writes batches of rows, and gives each batch's rectangle on worker 0 once it is written.
    pub fn write<'scope>(
        &self,
        batches: StreamVec<'scope, u64, (Option<Rect>, impl Iterator<Item = SegmentRow> + 'static)>,
        status: &Status,
    ) -> StreamVec<'scope, u64, Rect> {
        let (formatter, writer) = (self.clone(), self.clone());
        batches
            .work("Format", status, move |(rect, rows)| Ok((rect, formatter.format(rows))))
            .exchange(|_| 0)
            .work("Write", status, move |(rect, rows)| writer.append(&rows).map(|()| rect))
            .flat_map(|rect| rect)
    }

    /// Completes the files, once the dataflow has ended.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be written.
    pub fn finish(self) -> Result<()> {
        let Writers { table, adjacency, polygons } = std::mem::take(&mut *lock(&self.writers));
        polygons.map_or(Ok(()), FeatureWriter::finish)?;
        [table, adjacency].into_iter().flatten().try_for_each(TableWriter::finish)
    }

    fn format(&self, rows: impl Iterator<Item = SegmentRow>) -> Formatted {
        let mut formatted = Formatted::default();
        for SegmentRow { label, pixels, values, borders, polygons } in rows {
            if self.has_table {
                write_row(&mut formatted.table, (label, pixels, &values));
            }
            for (neighbour, length) in borders {
                write_row(&mut formatted.adjacency, (label, neighbour, length));
            }
            if !polygons.is_empty() {
                let geometry = to_wkb(&polygons, &self.transform, self.multi);
                formatted.polygons.push((label, pixels, values, geometry.into()));
            }
        }
        formatted
    }

    fn append(&self, rows: &Formatted) -> Result<()> {
        let Writers { table, adjacency, polygons } = &mut *lock(&self.writers);
        table.iter_mut().try_for_each(|writer| writer.append(&rows.table))?;
        adjacency.iter_mut().try_for_each(|writer| writer.append(&rows.adjacency))?;
        let Some(writer) = polygons else { return Ok(()) };
        rows.polygons.iter().try_for_each(|(label, pixels, values, geometry)| {
            let id = i64::from(*label);
            writer.append(&FeatureRecord { id, counts: &[id, *pixels as i64], values, geometry })
        })
    }
}
