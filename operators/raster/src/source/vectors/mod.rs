//! Polygons and points from vector files, as labels on a grid.

mod columns;
mod keys;
mod layer;
mod placement;

use flatgeobuf::packed_r_tree::{NodeItem, PackedRTree, calc_extent, hilbert_sort};
use swathflow_kernels::regions::Figure;

pub use columns::{find_column, for_each_row};
pub use layer::is_vector_file;
pub(super) use layer::name_of;
use layer::{VectorFeature, VectorLayer};

use super::GeoGrid;
use crate::prelude::*;

/// The kinds of geometry that a file may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Accepted {
    Polygons,
    /// Polygons and points, which need a column.
    Classes,
}

/// One polygon or point of a feature.
struct Part {
    label: u32,
    /// The plane of labels that it is drawn in.
    plane: usize,
    bounds: Rect,
    figure: Figure,
}

/// The features of a vector file on a grid, held in memory with a spatial index.
///
/// A polygon covers the pixels whose centres lie in it. Where features overlap, the later one wins.
pub(super) struct Vectors {
    /// Every file that the features depend on.
    pub files: Vec<PathBuf>,
    /// The label of every feature, on the grid or not, in order and each once.
    pub labels: Vec<u32>,
    /// The amount by which labels are higher than the column's numbers.
    pub shift: u32,
    /// The text of each label from 1, unless the column holds whole numbers.
    pub names: Option<Arc<[String]>>,
    /// The number of features that are left out since their column is empty.
    pub unlabelled: usize,
    /// Two labels that share a pixel, if [`separate`](Self::separate) has found any.
    pub overlap: Option<[u32; 2]>,
    parts: Vec<Part>,
    index: PackedRTree,
}

impl std::fmt::Debug for Vectors {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} parts of {:?}", self.parts.len(), self.files)
    }
}

impl Vectors {
    /// Lays the features of `path` over `grid`, each labelled by `column`, or else by its number.
    pub fn open(
        path: &Path,
        grid: &GeoGrid,
        column: Option<&str>,
        accepted: Accepted,
    ) -> Result<Self> {
        let VectorLayer { files, features } = VectorLayer::read(path, grid, column, accepted)?;
        let keys = keys::Keys::of(features.iter().filter_map(|feature| feature.key.as_deref()));
        let (mut labels, mut parts, mut unlabelled) = (Vec::new(), Vec::new(), 0);
        for VectorFeature { key, figures } in features {
            let Some(label) = key.map(|key| keys.label(&key)) else {
                unlabelled += 1;
                continue;
            };
            labels.push(label);
            parts.extend(figures.into_iter().filter_map(|figure| {
                let bounds = figure.bounds(Rect::whole(grid.size))?;
                Some(Part { label, plane: 0, bounds, figure })
            }));
        }
        if labels.is_empty() {
            refuse!(path, "has nothing in its column `{}`", column.unwrap_or("class"));
        }
        if parts.is_empty() {
            refuse!(path, "does not overlap {}", grid.name);
        }
        labels.sort_unstable();
        labels.dedup();
        let leaf = |(offset, part): (u64, &Part)| NodeItem { offset, ..node(part.bounds) };
        let mut leaves = Vec::from_iter((0..).zip(&parts).map(leaf));
        let extent = calc_extent(&leaves);
        hilbert_sort(&mut leaves, &extent);
        let index = PackedRTree::build(&leaves, &extent, PackedRTree::DEFAULT_NODE_SIZE)
            .context_in(path, || format!("cannot index {}", path.display()))?;
        let keys::Keys { shift, names } = keys;
        Ok(Self { files, labels, shift, names, unlabelled, overlap: None, parts, index })
    }

    /// Returns about the bytes that the features take.
    pub fn bytes(&self) -> usize {
        let vertices: usize = self.parts.iter().map(|part| part.figure.vertices().count()).sum();
        16 * vertices + 200 * self.parts.len() + 64 * self.labels.len()
    }

    /// Lists the parts whose bounds reach into `window`, in the file's order, each with what they share.
    fn parts_in(&self, window: Rect) -> impl Iterator<Item = (usize, Rect)> {
        let NodeItem { min_x, min_y, max_x, max_y, .. } = node(window);
        let found = self.index.search(min_x, min_y, max_x, max_y).expect("it is in memory");
        let mut found = Vec::from_iter(found.iter().map(|item| item.offset));
        found.sort_unstable();
        found
            .into_iter()
            .filter_map(move |at| Some((at, self.parts[at].bounds.intersect(&window)?)))
    }

    /// Moves labels that share a pixel into separate planes, and returns the number of planes.
    pub fn separate(&mut self) -> usize {
        let mut order = Vec::from_iter(0..self.parts.len());
        order.sort_by_key(|&at| self.parts[at].label);
        let groups =
            order.chunk_by(|&one, &other| self.parts[one].label == self.parts[other].label);
        let (mut planes, mut overlap) = (1, None);
        for group in Vec::from_iter(groups) {
            let mut is_taken = vec![false; planes + 1];
            for part in group.iter().map(|&at| &self.parts[at]) {
                for (at, common) in self.parts_in(part.bounds) {
                    let other = &self.parts[at];
                    if other.label < part.label && !is_taken[other.plane] {
                        is_taken[other.plane] = part.figure.shares_a_pixel(&other.figure, common);
                        overlap =
                            overlap.or(is_taken[other.plane].then_some([other.label, part.label]));
                    }
                }
            }
            let plane = is_taken.iter().position(|taken| !taken).expect("the last is free");
            group.iter().for_each(|&at| self.parts[at].plane = plane);
            planes = planes.max(plane + 1);
        }
        self.overlap = overlap;
        planes
    }

    /// Returns the least part of `window` that holds all that the features cover of it.
    pub fn bounds_in(&self, window: Rect) -> Option<Rect> {
        self.parts_in(window).map(|(_, common)| common).reduce(Rect::join)
    }

    /// Lists the labels that cover no pixel of `window`.
    pub fn absent_from(&self, window: Rect) -> Vec<u32> {
        let covers = |&(at, common): &(usize, Rect)| !self.parts[at].figure.runs(common).is_empty();
        let present = self.parts_in(window).filter(covers).map(|(at, _)| self.parts[at].label);
        let present = BTreeSet::from_iter(present);
        self.labels.iter().copied().filter(|label| !present.contains(label)).collect()
    }

    /// Draws the labels of the grid's `window` in so many `planes`, by (plane, row, column), with 0 outside.
    pub fn burn(&self, window: Rect, planes: usize) -> Array3<u32> {
        let mut labels = Array3::zeros((planes, window.shape().rows, window.shape().cols));
        let pixels = labels.as_slice_mut().expect("just made");
        for (at, common) in self.parts_in(window) {
            let Part { label, plane, figure, .. } = &self.parts[at];
            for run in figure.runs(common) {
                let start = window.index_of(run.row as usize, run.start as usize);
                pixels[plane * window.area() + start..][..(run.end - run.start) as usize]
                    .fill(*label);
            }
        }
        labels
    }
}

fn node(Rect { top, left, bottom, right }: Rect) -> NodeItem {
    NodeItem::bounds(left as f64, top as f64, right as f64, bottom as f64)
}
