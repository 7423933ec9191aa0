//! GeoPackages. GDAL makes the empty layer, and SQLite then takes finished rows, which is several times as fast.

use gdal::DriverManager;
use gdal::config::set_config_option;
use gdal::spatial_ref::SpatialRef;
use gdal::vector::{LayerAccess, LayerOptions, OGRFieldType, OGRwkbGeometryType};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, params, params_from_iter};

use super::columns::{Cell, ColumnKind, cells};
use super::polygons::{Bounds, LITTLE_ENDIAN, NO_BOUNDS, union};
use super::rtree::PackedRtree;
use crate::prelude::*;

/// The version of what the layers' columns mean.
const FORMAT: u32 = 1;

/// The most columns of values. SQLite allows 2,000 in all.
pub const MAX_FEATURE_COLUMNS: usize = 1990;

/// The flag of a geometry's header for an envelope in x and y.
const HAS_ENVELOPE: u8 = 2;

/// One statement inserts rows until it has so many bytes of geometries, or rows, or fields.
const BATCH_BYTES: usize = 1 << 18;
const MOST_ROWS: usize = 32;
const MOST_FIELDS: usize = 4096;

/// The type of a layer's geometry.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "each variant is named after its type")]
pub enum GeometryType {
    Points,
    Polygons,
    MultiPolygons,
}

/// The description of a GeoPackage's layer.
pub struct Features<'a> {
    /// The layer's name.
    pub layer: &'a str,
    /// The type of the features' geometry.
    pub shapes: GeometryType,
    /// The names of the integer columns, which come first.
    pub counts: &'a [&'a str],
    /// The names of the further columns.
    pub columns: &'a [String],
    /// The types of those columns. Any beyond these are floating-point.
    pub kinds: &'a [ColumnKind],
    /// The layer's metadata.
    pub tags: &'a [(String, String)],
}

impl Features<'_> {
    /// Lists the layer's metadata, with the version of its format.
    pub(super) fn all_tags(&self) -> impl Iterator<Item = (String, String)> {
        let format = ("SWATHFLOW_FORMAT".to_owned(), FORMAT.to_string());
        [format].into_iter().chain(self.tags.iter().cloned())
    }
}

/// One feature.
pub struct FeatureRecord<'a> {
    /// The feature's id.
    pub id: i64,
    /// The value of each integer column.
    pub counts: &'a [i64],
    /// The value of each further column.
    pub values: &'a [Option<f64>],
    /// The least x and y of the geometry, and then the greatest.
    pub bounds: [f64; 4],
    /// The geometry, as well-known binary.
    pub geometry: &'a [u8],
}

/// Encodes the point (x, y) as well-known binary.
pub fn point_to_wkb((x, y): (f64, f64)) -> Vec<u8> {
    let place = [x, y].map(f64::to_le_bytes);
    [&[LITTLE_ENDIAN][..], &OGRwkbGeometryType::wkbPoint.to_le_bytes(), place.as_flattened()]
        .concat()
}

/// A GeoPackage with one layer.
pub struct FeatureWriter {
    database: Connection,
    layer: String,
    /// The first bytes of every geometry.
    geometry_head: Vec<u8>,
    /// The statements that bring back the layer's triggers, which would keep its index and count row by row.
    triggers: Vec<String>,
    index: PackedRtree,
    extent: Bounds,
    count: i64,
    /// The number of columns, with the id and the geometry.
    width: usize,
    kinds: Vec<ColumnKind>,
    /// The fields of the rows that are not inserted yet, and the bytes of their geometries and texts.
    fields: Vec<Field>,
    geometries: Vec<u8>,
    cannot_write: String,
}

enum Field {
    Plain(ValueRef<'static>),
    Geometry(std::ops::Range<usize>),
    Text(std::ops::Range<usize>),
}

impl FeatureWriter {
    /// Creates the file `path`, which errors call `shown`.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written.
    pub fn create(
        path: &Path,
        shown: &Path,
        placed: &Georeferencing,
        features: &Features,
    ) -> Result<Self> {
        let cannot_write = format!("cannot write {}", shown.display());
        catch_gdal_errors(|| create_layer(path, placed, features)).context(|| &cannot_write)?;
        Self::open(path, features, cannot_write.clone()).context(|| cannot_write)
    }

    fn open(path: &Path, features: &Features, cannot_write: String) -> rusqlite::Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        // SQLite would take a relative path that begins with `file:` for a URI.
        let database = Connection::open_with_flags(Path::new(".").join(path), flags)?;
        // The file is staged, and synced whole. Large pages hold many polygons, and take fewer writes.
        database.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY;
            PRAGMA secure_delete = OFF; PRAGMA page_size = 32768; VACUUM; BEGIN",
        )?;
        let layer = features.layer.to_owned();
        let of_layer =
            "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?";
        let triggers: Vec<(String, String)> = (database.prepare(of_layer)?)
            .query_map([&layer], |row| row.try_into())?
            .collect::<rusqlite::Result<_>>()?;
        for (name, _) in &triggers {
            database.execute_batch(&format!("DROP TRIGGER {}", quoted(name)))?;
        }
        let (column, srs): (String, i32) = database.query_row(
            "SELECT column_name, srs_id FROM gpkg_geometry_columns",
            [],
            |row| row.try_into(),
        )?;
        let envelope =
            if matches!(features.shapes, GeometryType::Points) { 0 } else { HAS_ENVELOPE };
        Ok(Self {
            geometry_head: [[b'G', b'P', 0, LITTLE_ENDIAN | envelope], srs.to_le_bytes()].concat(),
            triggers: triggers.into_iter().map(|(_, sql)| sql).collect(),
            index: PackedRtree::open(&database, &quoted(&format!("rtree_{layer}_{column}")))?,
            extent: NO_BOUNDS,
            count: 0,
            width: 2 + features.counts.len() + features.columns.len(),
            kinds: features.kinds.to_vec(),
            fields: Vec::new(),
            geometries: Vec::new(),
            database,
            layer,
            cannot_write,
        })
    }

    /// Adds `record`. That is fastest in order of id.
    ///
    /// # Errors
    ///
    /// Fails if the record has other columns than the layer or an earlier one's id, or cannot be written.
    pub fn append(&mut self, record: &FeatureRecord) -> Result<()> {
        let FeatureRecord { id, counts, values, bounds, geometry } = *record;
        if 2 + counts.len() + values.len() != self.width {
            bail!("{}: feature {id} has other columns than its layer", self.cannot_write);
        }
        let start = self.geometries.len();
        self.geometries.extend(&self.geometry_head);
        if self.geometry_head[3] & HAS_ENVELOPE != 0 {
            self.geometries.extend([0, 2, 1, 3].map(|at| bounds[at].to_le_bytes()).as_flattened());
        }
        self.geometries.extend(geometry);
        self.fields.push(Field::Plain(ValueRef::Integer(id)));
        self.fields.push(Field::Geometry(start..self.geometries.len()));
        self.fields.extend(counts.iter().map(|&count| Field::Plain(ValueRef::Integer(count))));
        self.fields.extend(cells(values, &self.kinds).map(|cell| match cell {
            Cell::Empty => Field::Plain(ValueRef::Null),
            Cell::Real(value) => Field::Plain(ValueRef::Real(value)),
            Cell::Whole(value) => Field::Plain(ValueRef::Integer(value)),
            Cell::Text(text) => {
                self.geometries.extend(text.as_bytes());
                Field::Text(self.geometries.len() - text.len()..self.geometries.len())
            }
        }));
        self.extent = union(self.extent, bounds);
        self.count += 1;
        let rows = MOST_ROWS.min(MOST_FIELDS / self.width);
        if self.fields.len() == rows * self.width || self.geometries.len() > BATCH_BYTES {
            self.insert().context(|| &self.cannot_write)?;
        }
        self.index.add(&self.database, id, bounds).context(|| &self.cannot_write)
    }

    /// Inserts the waiting rows in one statement, since each statement updates the table of the highest ids.
    fn insert(&mut self) -> rusqlite::Result<()> {
        if !self.fields.is_empty() {
            let row = format!("(?{})", ",?".repeat(self.width - 1));
            let rows = vec![row; self.fields.len() / self.width].join(",");
            let insert = format!("INSERT INTO {} VALUES {rows}", quoted(&self.layer));
            let fields = self.fields.drain(..).map(|field| match field {
                Field::Plain(value) => value,
                Field::Text(place) => ValueRef::Text(&self.geometries[place]),
                Field::Geometry(place) => ValueRef::Blob(&self.geometries[place]),
            });
            self.database.prepare_cached(&insert)?.execute(params_from_iter(fields))?;
            self.geometries.clear();
        }
        Ok(())
    }

    /// Completes the file and its spatial index.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written.
    pub fn finish(self) -> Result<()> {
        let cannot_write = self.cannot_write.clone();
        self.commit().context(|| cannot_write)
    }

    fn commit(mut self) -> rusqlite::Result<()> {
        self.insert()?;
        let Self { database, index, extent, count, triggers, .. } = self;
        index.finish(&database)?;
        if count > 0 {
            database.execute(
                "UPDATE gpkg_contents SET min_x = ?, min_y = ?, max_x = ?, max_y = ?",
                extent,
            )?;
        }
        database.execute("UPDATE gpkg_ogr_contents SET feature_count = ?", params![count])?;
        triggers.iter().try_for_each(|trigger| database.execute_batch(trigger))?;
        database.execute_batch("COMMIT")?;
        database.close().map_err(|(_, error)| error)
    }
}

/// Has GDAL make a GeoPackage with the empty layer of `features`, and its empty spatial index.
fn create_layer(path: &Path, placed: &Georeferencing, features: &Features) -> Fallible<()> {
    set_config_option("OGR_SQLITE_JOURNAL", "OFF")?;
    set_config_option("OGR_SQLITE_SYNCHRONOUS", "OFF")?;
    let mut dataset = DriverManager::get_driver_by_name("GPKG")?.create_vector_only(path)?;
    let crs = match placed.transform.is_some() && placed.has_crs() {
        true => placed.spatial_ref()?,
        // Without one, the driver would declare degrees.
        false => SpatialRef::from_wkt(r#"LOCAL_CS["Undefined Cartesian SRS"]"#)?,
    };
    let ty = match features.shapes {
        GeometryType::Points => OGRwkbGeometryType::wkbPoint,
        GeometryType::Polygons => OGRwkbGeometryType::wkbPolygon,
        GeometryType::MultiPolygons => OGRwkbGeometryType::wkbMultiPolygon,
    };
    let options = LayerOptions { name: features.layer, srs: Some(&crs), ty, options: None };
    let mut layer = dataset.create_layer(options)?;
    let counts = features.counts.iter().map(|&name| (name, OGRFieldType::OFTInteger64));
    let values =
        features.columns.iter().enumerate().map(|(at, name)| match features.kinds.get(at) {
            None | Some(ColumnKind::Real) => (&name[..], OGRFieldType::OFTReal),
            Some(ColumnKind::Whole) => (&name[..], OGRFieldType::OFTInteger64),
            Some(ColumnKind::Text(_)) => (&name[..], OGRFieldType::OFTString),
        });
    layer.create_defn_fields(&Vec::from_iter(counts.chain(values)))?;
    for (key, value) in features.all_tags() {
        layer.set_metadata_item(&key, &value, "")?;
    }
    Ok(dataset.close()?)
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
