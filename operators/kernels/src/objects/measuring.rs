use ndarray::ArrayView2;
use rustc_hash::FxHashMap;
use swathflow_geometry::Rect;

use super::graph::{Edge, Node, RegionGraph, Total};
use crate::walls::{WALL_ABOVE, WALL_LEFT};

/// The pixels of one label in a row, from where the run before ends.
#[derive(Clone, Copy, Default)]
struct Run {
    end: u32,
    /// The index of its node. The first node stands for no data.
    node: u32,
}

/// The part of a [`RegionGraph`] in one rectangle, while its bands are added.
pub struct GraphBuilder {
    nodes: Vec<Node>,
    edges: Vec<Edge>,
    runs: Vec<Run>,
    /// The first run of each row, and the number of all.
    rows: Vec<usize>,
    /// The totals by band, and then by node.
    totals: Vec<Vec<Total>>,
}

impl GraphBuilder {
    /// Finds the regions of `core` and their borders in `labels` (row, column). Those cover `window`, which
    /// has one more pixel above and to the left, except at the image's edge. Label 0 is no data.
    ///
    /// Regions are no neighbours across the [`walls`](crate::walls), which cover `core`.
    ///
    /// # Panics
    ///
    /// Panics if `core` is not within `window`, or if the rows are not contiguous in memory.
    pub fn new(
        core: Rect,
        window: Rect,
        labels: ArrayView2<u32>,
        walls: Option<ArrayView2<u8>>,
    ) -> Self {
        let inner = core.relative_to(&window);
        let whole_line = |row: usize| labels.row(row).to_slice().expect("rows are contiguous");
        let line = |row: usize| &whole_line(row)[inner.cols()];
        let mut builder = Self {
            nodes: vec![empty_node(0)],
            edges: Vec::new(),
            runs: Vec::new(),
            rows: vec![0],
            totals: Vec::new(),
        };
        let mut places = FxHashMap::from_iter([(0, 0)]);
        let mut borders = Borders::default();
        let [mut ends, mut ends_above] = [(); 2].map(|()| Vec::new());
        if let Some(above) = inner.top.checked_sub(1) {
            find_ends(line(above), &mut ends_above);
        }
        for (row, in_image) in inner.rows().zip(core.top as u32..) {
            let here = line(row);
            let walls = walls.as_ref().map(|walls| walls.row(row - inner.top));
            let open = |cols: std::ops::Range<u32>, wall: u8| match &walls {
                Some(walls) => cols.filter(|&col| walls[col as usize] & wall == 0).count() as u32,
                None => cols.end - cols.start,
            };
            find_ends(here, &mut ends);
            let mut left = inner.left.checked_sub(1).map_or(0, |col| whole_line(row)[col]);
            let mut start = 0;
            for &end in &ends {
                let label = here[start as usize];
                let node = *places.entry(label).or_insert_with(|| {
                    builder.nodes.push(empty_node(label));
                    builder.nodes.len() as u32 - 1
                });
                let [from, to] = [start, end].map(|col| core.left as u32 + col);
                builder.nodes[node as usize]
                    .add((end - start).into(), [in_image, from, in_image + 1, to]);
                builder.runs.push(Run { end, node });
                borders.add(left, label, open(start..start + 1, WALL_LEFT));
                (left, start) = (label, end);
            }
            builder.rows.push(builder.runs.len());
            if !ends_above.is_empty() {
                let (above, mut upper, mut lower, mut start) = (line(row - 1), 0, 0, 0);
                while let Some((&one, &other)) = ends_above.get(upper).zip(ends.get(lower)) {
                    let (end, col) = (one.min(other), start as usize);
                    borders.add(above[col], here[col], open(start..end, WALL_ABOVE));
                    upper += usize::from(one == end);
                    lower += usize::from(other == end);
                    start = end;
                }
            }
            std::mem::swap(&mut ends, &mut ends_above);
        }
        builder.edges = borders.into_edges();
        builder
    }

    /// Adds a band of small integers over the core, less the pixels where `mask` is 0.
    ///
    /// # Panics
    ///
    /// Panics if the band is smaller than the core, or if the rows are not contiguous in memory.
    pub fn add_integers<P: Copy + Into<i32>>(
        &mut self,
        band: ArrayView2<P>,
        mask: Option<ArrayView2<u8>>,
    ) {
        let [mut sums, mut counts] = [(); 2].map(|()| vec![0i64; self.nodes.len()]);
        // Runs are short, so differences of running sums beat a loop over each.
        let mut running = vec![0i64; band.ncols() + 1];
        for (row, runs) in self.runs_by_row().enumerate() {
            let values = band.row(row).to_slice().expect("rows are contiguous").iter();
            let values = values.map(|&value| i64::from(value.into()));
            let Some(mask) = &mask else {
                add_by_run(values, &mut running, runs, &mut sums);
                continue;
            };
            let valid = mask.row(row).to_slice().expect("rows are contiguous").iter();
            let valid = valid.map(|&valid| i64::from(valid != 0));
            let masked = values.zip(valid.clone()).map(|(value, valid)| value * valid);
            add_by_run(masked, &mut running, runs, &mut sums);
            add_by_run(valid, &mut running, runs, &mut counts);
        }
        let total = |((node, sum), count): ((&Node, i64), i64)| Total {
            count: if mask.is_some() { count as u64 } else { node.pixels },
            sum: sum as f64,
            error: 0.0,
        };
        self.totals.push(self.nodes.iter().zip(sums).zip(counts).map(total).collect());
    }

    /// Adds a band of floats over the core, less the values that are not finite and the pixels where `mask` is 0.
    ///
    /// # Panics
    ///
    /// Panics if the band is smaller than the core, or if the rows are not contiguous in memory.
    pub fn add_floats<P: Copy + Into<f64>>(
        &mut self,
        band: ArrayView2<P>,
        mask: Option<ArrayView2<u8>>,
    ) {
        let mut totals = vec![Total::default(); self.nodes.len()];
        let all_valid = vec![1; band.ncols()];
        for (row, runs) in self.runs_by_row().enumerate() {
            let values = band.row(row).to_slice().expect("rows are contiguous");
            let valid = mask.as_ref().and_then(|mask| mask.row(row).to_slice());
            let (valid, mut start) = (valid.unwrap_or(&all_valid), 0);
            for run in runs {
                let (cols, mut total) = (start..run.end as usize, totals[run.node as usize]);
                for (&value, &valid) in values[cols.clone()].iter().zip(&valid[cols]) {
                    let counts = valid != 0 && value.into().is_finite();
                    let sum = if counts { value.into() } else { 0.0 };
                    total.add(Total { count: counts.into(), sum, error: 0.0 });
                }
                (totals[run.node as usize], start) = (total, run.end as usize);
            }
        }
        self.totals.push(totals);
    }

    /// Returns the graph.
    pub fn finish(self) -> RegionGraph {
        let Self { mut nodes, edges, totals: by_band, .. } = self;
        let mut totals = Vec::with_capacity(nodes.len() * by_band.len());
        (1..nodes.len()).for_each(|node| totals.extend(by_band.iter().map(|band| band[node])));
        nodes.remove(0);
        nodes.shrink_to_fit();
        RegionGraph { bands: by_band.len(), nodes, totals, edges }
    }

    fn runs_by_row(&self) -> impl Iterator<Item = &[Run]> {
        self.rows.windows(2).map(|row| &self.runs[row[0]..row[1]])
    }
}

fn empty_node(label: u32) -> Node {
    let bounds = [u32::MAX, u32::MAX, 0, 0];
    Node { label, segments: 1, pixels: 0, bounds, scale: 0.0, is_whole: false }
}

/// Lists the column after each run of `line`, without a branch that follows the labels.
fn find_ends(line: &[u32], ends: &mut Vec<u32>) {
    ends.resize(line.len(), 0);
    let mut count = 0;
    for (col, pair) in (1..).zip(line.windows(2)) {
        ends[count] = col;
        count += usize::from(pair[0] != pair[1]);
    }
    ends[count] = line.len() as u32;
    ends.truncate(count + 1);
}

/// Adds the `values` of a row to the `sums` of their nodes. `running` is scratch that starts with 0.
#[inline(always)]
fn add_by_run(
    values: impl Iterator<Item = i64>,
    running: &mut [i64],
    runs: &[Run],
    sums: &mut [i64],
) {
    let (mut sum, mut before) = (0, 0);
    for (running, value) in running[1..].iter_mut().zip(values) {
        sum += value;
        *running = sum;
    }
    for run in runs {
        let after = running[run.end as usize];
        sums[run.node as usize] += after - before;
        before = after;
    }
}

/// The lengths of borders, added up in a small table in which a new pair of labels displaces an old one.
struct Borders {
    recent: Vec<(u64, u32)>,
    displaced: Vec<Edge>,
}

impl Default for Borders {
    fn default() -> Self {
        Self { recent: vec![(0, 0); 1 << Self::BITS], displaced: Vec::new() }
    }
}

impl Borders {
    const BITS: u32 = 13;

    #[inline(always)]
    fn add(&mut self, one: u32, other: u32, length: u32) {
        let (low, high) = (one.min(other), one.max(other));
        // What is no border has the pair 0, and so needs no branch.
        let pair = u64::from(low != 0 && low != high) * (u64::from(low) << 32 | u64::from(high));
        let at = (pair.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - Self::BITS)) as usize;
        let entry = &mut self.recent[at];
        if entry.0 != pair {
            self.displaced.extend(Self::edge(std::mem::replace(entry, (pair, 0))));
        }
        entry.1 = entry.1.wrapping_add(length);
    }

    fn edge((pair, length): (u64, u32)) -> Option<Edge> {
        (pair != 0 && length > 0)
            .then_some(Edge { labels: [(pair >> 32) as u32, pair as u32], length })
    }

    fn into_edges(mut self) -> Vec<Edge> {
        self.displaced.extend(self.recent.into_iter().filter_map(Self::edge));
        self.displaced.sort_unstable_by_key(|edge| edge.labels);
        self.displaced.dedup_by(|next, edge| {
            let is_same = next.labels == edge.labels;
            edge.length += if is_same { next.length } else { 0 };
            is_same
        });
        self.displaced.shrink_to_fit();
        self.displaced
    }
}
