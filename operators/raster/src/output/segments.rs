//! Tables and polygons of segments.
//!
//! Each worker formats its own segments and stores them in [parts](super::parts). Meanwhile a thread for each
//! file, on a process of its own if there are enough, joins the parts in order of label.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::mpsc::{Receiver, Sender, channel};

use swathflow_tiles::prelude::*;
use swathflow_tiles::{catch_panic, fold};
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Exchange;

use super::Scratch;
use super::columns::{ColumnKind, cells};
use super::flatgeobuf::{self, FlatGeobufWriter};
use super::geopackage::{
    FeatureRecord, FeatureWriter, Features, GeometryType, MAX_FEATURE_COLUMNS,
};
use super::parts::{Records, Section, merge, store_part};
use super::polygons::MapPolygons;
use super::table::{TableWriter, write_row};
use crate::prelude::*;

/// The bytes of records that a worker collects before it stores them.
const PART_BYTES: usize = 3 << 20;

const COUNTS: [&str; 2] = ["label", "pixels"];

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

/// The kind of a file of segments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SegmentFormat {
    /// Polygons with the table's columns, in a GeoPackage.
    GeoPackage,
    /// Polygons with the table's columns, in a FlatGeobuf file.
    FlatGeobuf,
    /// A CSV table with a row for each segment.
    Table,
    /// A CSV table with a row for each border between two segments.
    Adjacency,
}

impl SegmentFormat {
    /// Returns the format of polygons that the extension of `path` names, if any.
    pub fn of_polygons(path: &Path) -> Option<Self> {
        let extension = path.extension()?.to_ascii_lowercase();
        [Self::GeoPackage, Self::FlatGeobuf].into_iter().find(|it| extension == it.extension())
    }

    /// Returns the extension of its files.
    pub fn extension(self) -> &'static str {
        match self {
            Self::GeoPackage => "gpkg",
            Self::FlatGeobuf => "fgb",
            Self::Table | Self::Adjacency => "csv",
        }
    }

    /// Returns about the share of the work of describing segments that falls to this file's one writer.
    pub fn serial_share(self) -> f64 {
        match self {
            Self::GeoPackage => 0.2,
            Self::FlatGeobuf => 0.1,
            Self::Table | Self::Adjacency => 0.01,
        }
    }

    /// Checks that a file can have the `columns` of so many `bands`.
    ///
    /// # Errors
    ///
    /// Fails if there are too many.
    pub fn check_columns(self, columns: &[String], bands: usize) -> Result<()> {
        if self == Self::GeoPackage && columns.len() > MAX_FEATURE_COLUMNS {
            bail!(
                "{bands} bands need more than the {MAX_FEATURE_COLUMNS} columns that a GeoPackage can have; write a CSV table"
            );
        }
        Ok(())
    }
}

/// One of [`SegmentFiles`].
pub struct SegmentFile {
    /// What it holds.
    pub format: SegmentFormat,
    /// The first worker of the process that writes it.
    pub worker: usize,
    /// Its path and its name in messages, on that process only.
    pub staged: Option<(PathBuf, PathBuf)>,
}

/// The files that describe one set of segments, as every process knows them.
pub struct SegmentFiles<'a> {
    /// The files.
    pub files: &'a [SegmentFile],
    /// The number of segments.
    pub count: u64,
    /// 1 if 0 is a label, and else 0.
    pub shift: u32,
    /// The names of the columns after `label` and `pixels`.
    pub columns: &'a [String],
    /// The types of those columns. Any beyond these are floating-point.
    pub kinds: &'a [ColumnKind],
    /// True if the rings are simplified, and do not follow pixel edges.
    pub simplified: bool,
    /// True if geometries are multipolygons.
    pub multi: bool,
    /// The labels' place on the ground.
    pub placed: &'a Georeferencing,
    /// The polygons' metadata.
    pub tags: &'a [(String, String)],
    /// The place for the parts, which all processes share.
    pub scratch: Scratch,
}

impl SegmentFiles<'_> {
    /// Returns the most bytes that writing takes in a process of so many `workers`, for labels of `size`.
    pub fn bytes(size: Shape, workers: usize) -> usize {
        // The writers' chunks, pages and indices, and each worker's records as they grow and are sorted.
        ((48 << 20) + 3 * PART_BYTES * workers).min(size.area() * 8)
    }

    /// Writes this process's files while `describe` runs a dataflow into the sink that it is given.
    ///
    /// # Errors
    ///
    /// Fails if `describe` does, or if a file cannot be written. Either is recorded in `status` too.
    pub fn write<R>(
        &self,
        status: &Status,
        describe: impl FnOnce(SegmentSink) -> Result<R>,
    ) -> Result<R> {
        let described = std::thread::scope(|threads| {
            let outputs = self.files.iter().map(|file| {
                let (writer, sections) = channel();
                if let Some((path, shown)) = &file.staged {
                    let io = vsi::JobIo::current();
                    threads.spawn(move || {
                        io.enter();
                        let join = || self.join(file.format, path, shown, sections, status);
                        status.accept(catch_panic("a writer", join).and_then(|joined| joined));
                    });
                }
                SinkOutput { format: file.format, worker: file.worker, writer }
            });
            let outputs = Arc::<[_]>::from_iter(outputs);
            let described = describe(SegmentSink {
                outputs: Arc::clone(&outputs),
                multi: self.multi,
                kinds: self.kinds.into(),
                simplified: self.simplified,
                shift: self.shift,
                transform: self.placed.transform.unwrap_or(GeoTransform::IDENTITY),
                scratch: self.scratch.clone(),
            });
            let described = described.inspect_err(|error| status.fail(error.clone()));
            // A writer that has failed is gone.
            outputs.iter().for_each(|output| drop(output.writer.send(None)));
            described
        })?;
        status.check().map(|()| described)
    }

    fn join(
        &self,
        format: SegmentFormat,
        path: &Path,
        shown: &Path,
        sections: Receiver<Option<Section>>,
        status: &Status,
    ) -> Result<()> {
        let for_each = |write: &mut dyn FnMut(&[u8]) -> Result<()>| {
            let mut count = 0;
            merge(&self.scratch, sections.iter().map_while(|it| it), status, |record| {
                count += 1;
                write(record)
            })?;
            status.check()?;
            if count != self.count {
                bail!("{} would have {count} segments of {}", shown.display(), self.count);
            }
            Ok(())
        };
        let Self { columns, kinds, tags, placed, .. } = *self;
        let shapes = if self.multi { GeometryType::MultiPolygons } else { GeometryType::Polygons };
        let features =
            Features { layer: "segments", shapes, counts: &COUNTS, columns, kinds, tags };
        let damaged = || format!("a hidden part of {} is damaged", shown.display());
        match format {
            SegmentFormat::GeoPackage => {
                let mut writer = FeatureWriter::create(path, shown, placed, &features)?;
                for_each(&mut |mut record| {
                    let (counts, values, bounds): ([i64; 2], Vec<_>, _) =
                        bincode::deserialize_from(&mut record).context(damaged)?;
                    let (id, geometry) = (counts[0], record);
                    writer.append(&FeatureRecord {
                        id,
                        counts: &counts,
                        values: &values,
                        bounds,
                        geometry,
                    })
                })?;
                writer.finish()
            }
            SegmentFormat::FlatGeobuf => {
                let mut writer =
                    FlatGeobufWriter::create(path, shown, placed, &features, self.count)?;
                for_each(&mut |mut record| {
                    let bounds = bincode::deserialize_from(&mut record).context(damaged)?;
                    writer.append(bounds, record)
                })?;
                writer.finish()
            }
            SegmentFormat::Table | SegmentFormat::Adjacency => {
                let header = match format {
                    SegmentFormat::Table => [&COUNTS.map(String::from), columns].concat(),
                    _ => ["label", "neighbour", "length"].map(String::from).to_vec(),
                };
                let mut writer = TableWriter::create(path, shown, &header)?;
                for_each(&mut |lines| writer.append(lines))?;
                writer.finish()
            }
        }
    }
}

struct SinkOutput {
    format: SegmentFormat,
    worker: usize,
    /// The way to the file's writer, if that is in this process. `None` ends the sections.
    writer: Sender<Option<Section>>,
}

/// The workers' way into [`SegmentFiles`].
#[derive(Clone)]
pub struct SegmentSink {
    outputs: Arc<[SinkOutput]>,
    multi: bool,
    kinds: Arc<[ColumnKind]>,
    simplified: bool,
    shift: u32,
    transform: GeoTransform,
    scratch: Scratch,
}

impl SegmentSink {
    /// Formats and stores batches of rows on the workers that have them, and gives any batch's rectangle there.
    ///
    /// Only the names of parts go to other processes. Each label must come once.
    pub fn write<'scope>(
        &self,
        batches: StreamVec<'scope, u64, (Option<Rect>, impl Iterator<Item = SegmentRow> + 'static)>,
        status: &Status,
    ) -> StreamVec<'scope, u64, Rect> {
        let formatter = Rc::new(RefCell::new(Formatter {
            sink: self.clone(),
            worker: batches.scope().index(),
            records: self.outputs.iter().map(|_| Records::default()).collect(),
            parts: 0,
            builder: flatbuffers::FlatBufferBuilder::new(),
        }));
        let at_end = Rc::clone(&formatter);
        let formatted = batches.work("Format", status, move |(rect, rows)| {
            Ok((rect, formatter.borrow_mut().add_all(rows)?))
        });
        let last = fold(formatted.clone(), Pipeline, (), status, |(), _| Ok(())).work(
            "Format",
            status,
            move |()| at_end.borrow_mut().store(),
        );
        let (rects, sections) = formatted.fork(|both| both);
        let [routes, outputs] = [(); 2].map(|()| Arc::clone(&self.outputs));
        (sections.concat(last.flat_map(|sections| sections)))
            .exchange(move |(output, _)| routes[*output].worker as u64)
            // A writer that has failed has stopped the dataflow.
            .map(move |(output, section)| drop(outputs[output].writer.send(Some(section))));
        rects
    }
}

/// One worker's records, for each file.
struct Formatter {
    sink: SegmentSink,
    worker: usize,
    records: Vec<Records>,
    parts: usize,
    builder: flatbuffers::FlatBufferBuilder<'static>,
}

impl Formatter {
    /// Formats `rows`, and returns the sections of the parts that they have filled.
    fn add_all(&mut self, rows: impl Iterator<Item = SegmentRow>) -> Result<Vec<(usize, Section)>> {
        let mut sections = Vec::new();
        for row in rows {
            self.add(&row);
            if self.records.iter().map(Records::bytes).sum::<usize>() >= PART_BYTES {
                sections.extend(self.store()?);
            }
        }
        Ok(sections)
    }

    fn add(&mut self, SegmentRow { label, pixels, values, borders, polygons }: &SegmentRow) {
        let SegmentSink { outputs, multi, transform, shift, kinds, simplified, .. } = &self.sink;
        let typed = Vec::from_iter(cells(values, kinds));
        let counts = [i64::from(*label), *pixels as i64];
        for (output, records) in outputs.iter().zip(&mut self.records) {
            records.add(label + shift, |bytes| match output.format {
                SegmentFormat::GeoPackage => {
                    let shape = MapPolygons::new(polygons, transform, *simplified);
                    append(bytes, (counts, values, shape.bounds()));
                    shape.write_wkb(bytes, *multi);
                }
                SegmentFormat::FlatGeobuf => {
                    let shape = MapPolygons::new(polygons, transform, *simplified);
                    append(bytes, shape.bounds());
                    bytes.extend(flatgeobuf::encode(
                        &mut self.builder,
                        &shape,
                        *multi,
                        &counts,
                        &typed,
                    ));
                }
                SegmentFormat::Table => write_row(bytes, (label, pixels, &typed)),
                SegmentFormat::Adjacency => borders
                    .iter()
                    .for_each(|(neighbour, length)| write_row(bytes, (label, neighbour, length))),
            });
        }
    }

    fn store(&mut self) -> Result<Vec<(usize, Section)>> {
        self.parts += 1;
        let name = format!("segments-{}-{}", self.worker, self.parts);
        store_part(&self.sink.scratch, &name, &mut self.records)
    }
}

fn append(bytes: &mut Vec<u8>, value: impl serde::Serialize) {
    bincode::serialize_into(bytes, &value).expect("plain values are written to memory");
}
