//! FlatGeobuf files: a header, a packed R-tree, and features that each stand alone.
//!
//! So any worker can [`encode`] a feature, and the writer only copies its bytes.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};

use flatbuffers::FlatBufferBuilder;
use flatgeobuf::packed_r_tree::{NodeItem, PackedRTree};
use flatgeobuf::{
    Column, ColumnArgs, ColumnType, Crs, CrsArgs, Feature, FeatureArgs, Geometry, GeometryArgs,
    Header, HeaderArgs, VERSION,
};

use super::columns::{Cell, ColumnKind};
use super::geopackage::{Features, GeometryType};
use super::polygons::{Bounds, MapPolygons};
use crate::prelude::*;

const MAGIC: [u8; 8] = [b'f', b'g', b'b', VERSION, b'f', b'g', b'b', 0];

/// The children of a node of the index.
const FAN_OUT: u16 = 16;
const NODE_BYTES: u64 = size_of::<NodeItem>() as u64;

/// Encodes a feature whose columns are `counts` and then `values`: a multipolygon if `multi`, and else
/// the one polygon of `shape`.
pub(super) fn encode<'a>(
    builder: &'a mut FlatBufferBuilder<'static>,
    shape: &MapPolygons,
    multi: bool,
    counts: &[i64],
    values: &[Cell],
) -> &'a [u8] {
    builder.reset();
    let polygons = Vec::from_iter(shape.0.iter().map(|rings| {
        let xy = Some(builder.create_vector(rings.concat().as_flattened()));
        let ends = rings.iter().scan(0, |end, ring| {
            *end += ring.len() as u32;
            Some(*end)
        });
        let ends = (rings.len() > 1).then(|| builder.create_vector(&Vec::from_iter(ends)));
        let type_ = flatgeobuf::GeometryType::Polygon;
        Geometry::create(builder, &GeometryArgs { xy, ends, type_, ..GeometryArgs::default() })
    }));
    let geometry = if multi {
        let parts = Some(builder.create_vector(&polygons));
        let type_ = flatgeobuf::GeometryType::MultiPolygon;
        Geometry::create(builder, &GeometryArgs { parts, type_, ..GeometryArgs::default() })
    } else {
        polygons[0]
    };
    let fields = counts.iter().map(|&count| Cell::Whole(count)).chain(values.iter().copied());
    let mut properties = Vec::with_capacity(10 * (counts.len() + values.len()));
    for (column, field) in (0u16..).zip(fields).filter(|(_, field)| !matches!(field, Cell::Empty)) {
        properties.extend(column.to_le_bytes());
        match field {
            Cell::Empty => {}
            Cell::Real(value) => properties.extend(value.to_le_bytes()),
            Cell::Whole(value) => properties.extend(value.to_le_bytes()),
            Cell::Text(text) => {
                properties.extend((text.len() as u32).to_le_bytes());
                properties.extend(text.as_bytes());
            }
        }
    }
    let properties = Some(builder.create_vector(&properties));
    let feature = Feature::create(
        builder,
        &FeatureArgs { geometry: Some(geometry), properties, columns: None },
    );
    builder.finish_size_prefixed(feature, None);
    builder.finished_data()
}

/// A FlatGeobuf file with a known number of features. They keep their order, which the index follows.
pub(super) struct FlatGeobufWriter<'a> {
    layer: &'a Features<'a>,
    /// The CRS's EPSG code, if it has one, and its WKT.
    crs: Option<(Option<i32>, String)>,
    count: u64,
    features: BufWriter<File>,
    /// A second handle on the file, at the index's next leaf.
    leaves: BufWriter<File>,
    /// The index's level above the leaves.
    parents: Vec<NodeItem>,
    appended: u64,
    feature_bytes: u64,
    cannot_write: String,
}

impl<'a> FlatGeobufWriter<'a> {
    /// Creates the file `path`, which errors call `shown`, for `count` features.
    pub fn create(
        path: &Path,
        shown: &Path,
        placed: &Georeferencing,
        layer: &'a Features<'a>,
        count: u64,
    ) -> Result<Self> {
        let cannot_write = format!("cannot write {}", shown.display());
        let has_crs = placed.transform.is_some() && placed.has_crs();
        let wkt = has_crs.then(|| catch_gdal_errors(|| Ok(placed.spatial_ref()?.to_wkt()?)));
        let crs = wkt.transpose().context(|| &cannot_write)?.map(|wkt| (placed.epsg(), wkt));
        let open = || {
            let file = File::create(path).context(|| &cannot_write)?;
            Result::Ok(BufWriter::with_capacity(1 << 18, file))
        };
        let (features, leaves) = (open()?, open()?);
        let mut writer = Self {
            layer,
            crs,
            count,
            features,
            leaves,
            parents: Vec::new(),
            appended: 0,
            feature_bytes: 0,
            cannot_write,
        };
        let index_end =
            writer.header(&NodeItem::create(0)).len() as u64 + writer.index_nodes() * NODE_BYTES;
        (writer.features.seek(SeekFrom::Start(index_end)))
            .and_then(|_| writer.leaves.seek(SeekFrom::Start(index_end - count * NODE_BYTES)))
            .context(|| &writer.cannot_write)?;
        Ok(writer)
    }

    /// Adds a feature that [`encode`] has made.
    pub fn append(&mut self, [min_x, min_y, max_x, max_y]: Bounds, feature: &[u8]) -> Result<()> {
        let leaf = NodeItem { min_x, min_y, max_x, max_y, offset: self.feature_bytes };
        let parent = (self.appended / u64::from(FAN_OUT)) as usize;
        if parent == self.parents.len() {
            self.parents.push(NodeItem::create(self.index_nodes() - self.count + self.appended));
        }
        self.parents[parent].expand(&leaf);
        self.appended += 1;
        self.feature_bytes += feature.len() as u64;
        (leaf.write(&mut self.leaves).and_then(|()| self.features.write_all(feature)))
            .context(|| &self.cannot_write)
    }

    /// Writes the header and the upper levels of the index, once all features have come.
    pub fn finish(mut self) -> Result<()> {
        self.write_head().context(|| &self.cannot_write)
    }

    fn write_head(&mut self) -> io::Result<()> {
        // The root comes first. A node's offset is the number of its first child.
        let mut levels = vec![std::mem::take(&mut self.parents)];
        let mut start = self.index_nodes() - self.count;
        while levels[0].len() > 1 {
            start -= levels[0].len() as u64;
            let groups = (start..).step_by(FAN_OUT.into()).zip(levels[0].chunks(FAN_OUT.into()));
            let parent = |(first, children): (u64, &[NodeItem])| {
                children.iter().fold(NodeItem::create(first), NodeItem::sum)
            };
            levels.insert(0, groups.map(parent).collect());
        }
        let header = self.header(levels[0].first().unwrap_or(&NodeItem::create(0)));
        self.features.flush()?;
        self.leaves.rewind()?;
        self.leaves.write_all(&header)?;
        levels.iter().flatten().try_for_each(|node| node.write(&mut self.leaves))?;
        self.leaves.flush()
    }

    fn index_nodes(&self) -> u64 {
        if self.count == 0 {
            0
        } else {
            PackedRTree::index_size(self.count as usize, FAN_OUT) as u64 / NODE_BYTES
        }
    }

    /// Returns the bytes before the index. Their number does not depend on `extent`.
    fn header(&self, extent: &NodeItem) -> Vec<u8> {
        let (builder, layer) = (&mut FlatBufferBuilder::new(), self.layer);
        let counts = layer.counts.iter().map(|&name| (name, ColumnType::Long));
        let values = layer.columns.iter().enumerate().map(|(at, name)| match layer.kinds.get(at) {
            None | Some(ColumnKind::Real) => (&name[..], ColumnType::Double),
            Some(ColumnKind::Whole) => (&name[..], ColumnType::Long),
            Some(ColumnKind::Text(_)) => (&name[..], ColumnType::String),
        });
        let columns = Vec::from_iter(counts.chain(values).map(|(name, type_)| {
            let name = Some(builder.create_string(name));
            Column::create(builder, &ColumnArgs { name, type_, ..ColumnArgs::default() })
        }));
        let crs = self.crs.as_ref().map(|(code, wkt)| {
            let org = code.map(|_| builder.create_string("EPSG"));
            let wkt = Some(builder.create_string(wkt));
            Crs::create(
                builder,
                &CrsArgs { org, code: code.unwrap_or(0), wkt, ..CrsArgs::default() },
            )
        });
        let envelope = [extent.min_x, extent.min_y, extent.max_x, extent.max_y];
        let tags = serde_json::Value::from_iter(layer.all_tags());
        let header = HeaderArgs {
            name: Some(builder.create_string(layer.layer)),
            envelope: (self.count > 0).then(|| builder.create_vector(&envelope)),
            geometry_type: match layer.shapes {
                GeometryType::Points => flatgeobuf::GeometryType::Point,
                GeometryType::Polygons => flatgeobuf::GeometryType::Polygon,
                GeometryType::MultiPolygons => flatgeobuf::GeometryType::MultiPolygon,
            },
            columns: Some(builder.create_vector(&columns)),
            features_count: self.count,
            index_node_size: if self.count == 0 { 0 } else { FAN_OUT },
            crs,
            metadata: Some(builder.create_string(&tags.to_string())),
            ..HeaderArgs::default()
        };
        let header = Header::create(builder, &header);
        builder.finish_size_prefixed(header, None);
        [&MAGIC, builder.finished_data()].concat()
    }
}
