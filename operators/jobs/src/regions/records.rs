//! Workers turn regions into lines and geometries, and worker 0 appends them to their files.

use serde::{Deserialize, Serialize};
use swathflow_raster::output::{
    FeatureRecord, FeatureWriter, Features, GeometryType, TableWriter, to_wkb, write_row,
};
use swathflow_raster::source::Scene;
use swathflow_slic::regions::{Described, outline};
use swathflow_tiles::{Rect, Result};

use super::{Columns, Places};
use crate::Run;

/// What one [`Described`] adds to each file.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Records {
    pub tile: Rect,
    #[serde(with = "serde_bytes")]
    table: Vec<u8>,
    #[serde(with = "serde_bytes")]
    adjacency: Vec<u8>,
    polygons: Vec<PolygonRecord>,
}

#[derive(Serialize, Deserialize)]
struct PolygonRecord {
    label: u32,
    pixels: u64,
    values: Vec<Option<f64>>,
    #[serde(with = "serde_bytes")]
    geometry: Vec<u8>,
}

#[derive(Clone)]
pub(super) struct Format {
    pub columns: Columns,
    pub places: Places,
    /// Whether a label may be in several places, so that geometries are multipolygons.
    pub multi: bool,
    /// How much higher labels were read than they are stored.
    pub label_shift: u32,
}

impl Format {
    /// Takes the regions' runs, and leaves the rest.
    pub fn records(&self, described: &mut Described) -> Records {
        let (mut records, ground) =
            (Records { tile: described.tile, ..Records::default() }, &self.columns.ground);
        for (region, _) in &mut described.regions {
            let (label, pixels, values) =
                (region.label - self.label_shift, region.pixels, self.columns.values(region));
            if self.places.table.is_some() {
                write_row(&mut records.table, (label, pixels, &values));
            }
            for &(neighbour, edges) in
                region.neighbours.iter().filter(|(neighbour, _)| *neighbour > region.label)
            {
                let neighbour = neighbour - self.label_shift;
                write_row(&mut records.adjacency, (label, neighbour, ground.length(region, edges)));
            }
            if self.places.polygons.is_some() {
                let geometry = to_wkb(
                    &outline(std::mem::take(&mut region.runs)),
                    &ground.transform,
                    self.multi,
                );
                records.polygons.push(PolygonRecord { label, pixels, values, geometry });
            }
        }
        records
    }
}

/// Only process 0 has any.
pub(super) struct Writers {
    table: Option<TableWriter>,
    adjacency: Option<TableWriter>,
    polygons: Option<FeatureWriter>,
}

impl Writers {
    pub fn create(run: &Run, format: &Format, scene: &Scene) -> Result<Self> {
        let (names, placed) = (format.columns.names(), &scene.frame.georeferencing);
        let table = |output, first: &[&str], rest: &[String]| {
            let header =
                first.iter().map(|name| name.to_string()).chain(rest.iter().cloned()).collect();
            run.create(output, |path, shown| Ok(TableWriter::new(path, shown, header)))
        };
        Ok(Self {
            table: table(format.places.table, &["label", "pixels"], &names)?,
            adjacency: table(format.places.adjacency, &["label", "neighbour", "length"], &[])?,
            polygons: run.create(format.places.polygons, |path, shown| {
                let shapes =
                    if format.multi { GeometryType::MultiPolygons } else { GeometryType::Polygons };
                let features = Features {
                    layer: "segments",
                    shapes,
                    counts: &["label", "pixels"],
                    columns: &names,
                    tags: &run.tags,
                };
                FeatureWriter::create(path, shown, placed, &features)
            })?,
        })
    }

    pub fn append(&mut self, records: &Records) -> Result<Rect> {
        self.table.iter_mut().try_for_each(|writer| writer.append(&records.table))?;
        self.adjacency.iter_mut().try_for_each(|writer| writer.append(&records.adjacency))?;
        if let Some(writer) = &mut self.polygons {
            for PolygonRecord { label, pixels, values, geometry } in &records.polygons {
                let id = i64::from(*label);
                writer.append(&FeatureRecord {
                    id,
                    counts: &[id, *pixels as i64],
                    values,
                    geometry,
                })?;
            }
        }
        Ok(records.tile)
    }

    pub fn finish(self) -> Result<()> {
        self.polygons.map_or(Ok(()), FeatureWriter::finish)?;
        [self.table, self.adjacency].into_iter().flatten().try_for_each(TableWriter::finish)
    }
}
