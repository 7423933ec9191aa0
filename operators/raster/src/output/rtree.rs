//! The spatial index of a GeoPackage, packed by sort-tile-recursive (Leutenegger et al. 1997).
//!
//! Its nodes go straight into the tables behind SQLite's R*Tree, as GDAL's do since 3.8. Inserting each feature
//! would take longer than all the rest of the file.

use rusqlite::{Connection, Result, params};

use super::polygons::{Bounds, NO_BOUNDS, union};

/// The features that are packed together. More would give a slightly better tree for more memory.
const BATCH: usize = 1 << 17;

const ROOT: i64 = 1;
const NODE_HEAD: usize = 4;
const CELL_BYTES: usize = 24;

/// The id and the bounds of a feature or of a node.
type Cell = (i64, Bounds);

/// An empty R*Tree that is being filled.
pub(super) struct PackedRtree {
    /// The quoted name of the virtual table, without its closing quote.
    stem: String,
    node_bytes: usize,
    last_node: i64,
    features: Vec<Cell>,
    leaves: Vec<Cell>,
}

impl PackedRtree {
    /// Opens the R*Tree whose name is `quoted`.
    pub fn open(database: &Connection, quoted: &str) -> Result<Self> {
        let stem = quoted[..quoted.len() - 1].to_owned();
        let query = format!(r#"SELECT length(data) FROM {stem}_node""#);
        let node_bytes = database.query_row(&query, [], |row| row.get::<_, u32>(0))? as usize;
        Ok(Self { stem, node_bytes, last_node: ROOT, features: Vec::new(), leaves: Vec::new() })
    }

    pub fn add(&mut self, database: &Connection, id: i64, bounds: Bounds) -> Result<()> {
        if self.features.len() == BATCH {
            self.pack_features(database)?;
        }
        self.features.push((id, bounds));
        Ok(())
    }

    pub fn finish(mut self, database: &Connection) -> Result<()> {
        if self.leaves.is_empty() && self.features.len() <= self.capacity() {
            return self.write(database, 0, ROOT, &[&self.features]);
        }
        self.pack_features(database)?;
        let (mut cells, mut height) = (std::mem::take(&mut self.leaves), 1);
        while cells.len() > self.capacity() {
            cells = self.pack(database, height, cells)?;
            height += 1;
        }
        self.write(database, height, ROOT, &[&cells])
    }

    fn capacity(&self) -> usize {
        (self.node_bytes - NODE_HEAD) / CELL_BYTES
    }

    fn pack_features(&mut self, database: &Connection) -> Result<()> {
        let features = std::mem::take(&mut self.features);
        let leaves = self.pack(database, 0, features)?;
        self.leaves.extend(leaves);
        Ok(())
    }

    /// Writes `cells` into compact nodes at `height` above the leaves, and returns those.
    fn pack(
        &mut self,
        database: &Connection,
        height: u16,
        mut cells: Vec<Cell>,
    ) -> Result<Vec<Cell>> {
        let along =
            |axis: usize| move |one: &Cell, other: &Cell| one.1[axis].total_cmp(&other.1[axis]);
        let [left, bottom, right, top] = bounds_of(&cells);
        let count = cells.len().div_ceil(self.capacity());
        let down = (count as f64 * (top - bottom) / (right - left)).sqrt().round() as usize;
        cells.sort_unstable_by(along(0));
        for slice in cells.chunks_mut(down.clamp(1, count) * self.capacity()) {
            slice.sort_unstable_by(along(1));
        }
        let (first, nodes) = (self.last_node + 1, Vec::from_iter(cells.chunks(self.capacity())));
        self.write(database, height, first, &nodes)?;
        self.last_node += nodes.len() as i64;
        Ok((first..).zip(nodes.into_iter().map(bounds_of)).collect())
    }

    /// Writes `nodes` with numbers from `first`, and the way from each of their cells to them.
    fn write(
        &self,
        database: &Connection,
        height: u16,
        first: i64,
        nodes: &[&[Cell]],
    ) -> Result<()> {
        let stem = &self.stem;
        let mut insert =
            database.prepare(&format!(r#"REPLACE INTO {stem}_node" VALUES (?, ?)"#))?;
        let mut parents = Vec::new();
        for (number, cells) in (first..).zip(nodes) {
            let head = [if number == ROOT { height } else { 0 }, cells.len() as u16];
            let mut node = head.map(u16::to_be_bytes).concat();
            for &(id, [left, bottom, right, top]) in *cells {
                let edges = [
                    rounded_down(left),
                    -rounded_down(-right),
                    rounded_down(bottom),
                    -rounded_down(-top),
                ];
                node.extend(id.to_be_bytes());
                node.extend(edges.map(f32::to_be_bytes).as_flattened());
                parents.push((id, number));
            }
            node.resize(self.node_bytes, 0);
            insert.execute(params![number, node])?;
        }
        parents.sort_unstable();
        let table = if height == 0 { "rowid" } else { "parent" };
        let mut insert =
            database.prepare(&format!(r#"INSERT INTO {stem}_{table}" VALUES (?, ?)"#))?;
        parents.into_iter().try_for_each(|pair| insert.execute(pair).map(drop))
    }
}

fn bounds_of(cells: &[Cell]) -> Bounds {
    cells.iter().map(|(_, bounds)| *bounds).fold(NO_BOUNDS, union)
}

fn rounded_down(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) > value { nearest.next_down() } else { nearest }
}

#[test]
fn sqlite_finds_every_feature_in_a_tree_of_any_height() -> Result<()> {
    for count in [0, 1, 51, 52, 3000, BATCH as i64 + 1] {
        let database = Connection::open_in_memory()?;
        database.execute_batch(
            "CREATE VIRTUAL TABLE tree USING rtree(id, minx, maxx, miny, maxy); BEGIN",
        )?;
        let mut tree = PackedRtree::open(&database, r#""tree""#)?;
        let corner = |id: i64| [id % 300, id / 300].map(|at| 5e6 + 10.1 * at as f64);
        for (id, [x, y]) in (0..count).map(|id| (id, corner(id))) {
            tree.add(&database, id, [x, y, x + 5.0, y + 5.0])?;
        }
        tree.finish(&database)?;
        assert_eq!(
            database.query_row("SELECT rtreecheck('tree')", [], |row| row.get::<_, String>(0))?,
            "ok"
        );
        let query =
            "SELECT id FROM tree WHERE minx <= ?1 AND maxx >= ?1 AND miny <= ?2 AND maxy >= ?2";
        for id in (0..count).rev().step_by(97) {
            assert_eq!(database.query_row(query, corner(id), |row| row.get::<_, i64>(0))?, id);
        }
    }
    Ok(())
}
