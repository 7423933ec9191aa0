//! The part that all files of a stack or a network have.

use swathflow_tiles::{Rect, Result, Shape, bail};

use super::GeoGrid;

/// The ground that files with aligned pixels all cover.
#[derive(Clone, Debug)]
pub(super) struct Overlap {
    pub frame: GeoGrid,
    /// The overlap in each file's own pixels.
    pub places: Vec<Rect>,
    /// The share of the usual extent that each file has.
    pub shares: Vec<f64>,
    /// The rows above it and the columns to its left that are read too, where a file has them.
    pub margin: Shape,
    /// A warning, if anything is left out or assumed.
    pub warning: Option<String>,
}

impl Overlap {
    /// Finds the overlap of `grids`. Files may differ in extent if all are on a map, or have
    /// `corners` in one image. Otherwise the odd one out is named, against the size that most have.
    /// Headers that a processor is known to have written `are_trusted`.
    pub fn of(
        grids: &[GeoGrid],
        corners: Option<Vec<[i64; 2]>>,
        are_trusted: bool,
    ) -> Result<Self> {
        let mut sizes = std::collections::BTreeMap::<_, usize>::new();
        grids.iter().for_each(|it| *sizes.entry((it.size.rows, it.size.cols)).or_default() += 1);
        let usual = grids.iter().rev().max_by_key(|it| sizes[&(it.size.rows, it.size.cols)]);
        let usual = commonest_grid(grids).unwrap_or(usual.expect("there are files"));

        let corners = match corners {
            Some(corners) => corners,
            None if grids.iter().all(GeoGrid::is_on_map) => {
                let corners =
                    grids.iter().map(|it| it.corner_in(usual)).collect::<Result<Vec<_>>>()?;
                if !are_trusted {
                    refuse_slip(grids, &corners)?;
                }
                corners
            }
            None => {
                grids.iter().try_for_each(|it| it.check_same_grid(usual))?;
                vec![[0, 0]; grids.len()]
            }
        };
        let extents = Vec::from_iter(grids.iter().zip(&corners).map(|(grid, &[top, left])| {
            [top, left, top + grid.size.rows as i64, left + grid.size.cols as i64]
        }));
        let common = inner_edges(&extents, 0);
        let typical = inner_edges(&extents, (grids.len() - 1) / 2);
        let share = |&own| area(inner_edges(&[own, typical], 0)) / area(typical).max(1.0);
        let shares = Vec::from_iter(extents.iter().map(share));
        let least = (0..grids.len()).min_by(|&one, &other| shares[one].total_cmp(&shares[other]));
        let least = &grids[least.expect("there are files")];
        if area(common) == 0.0 {
            bail!(in least.file, "{} does not overlap the other files", least.name);
        }
        let size = Shape::new((common[2] - common[0]) as usize, (common[3] - common[1]) as usize);
        let place = |&[top, left]: &[i64; 2]| {
            Rect::at((common[0] - top) as usize, (common[1] - left) as usize, size)
        };
        let places = Vec::from_iter(corners.iter().map(place));
        let largest = grids.iter().max_by_key(|grid| grid.size.area()).expect("there are files");
        let warning = (largest.size != size).then(|| {
            format!(
                "the files differ in extent, and are cropped to their overlap: {size} pixels, where {} has {}",
                largest.name, largest.size
            )
        });
        let with_grid = |has_one: bool| {
            grids.iter().position(|it| it.georeferencing.transform.is_some() == has_one)
        };
        let unplaced = with_grid(false).zip(with_grid(true)).map(|(bare, placed)| {
            let (bare, placed) = (&grids[bare].name, &grids[placed].name);
            format!("{bare} has no geotransform, and is taken to lie where {placed} does")
        });
        let (placed, warning) = (with_grid(true).unwrap_or(0), warning.or(unplaced));
        let georeferencing = grids[placed].georeferencing.cropped(places[placed]);
        Ok(Self {
            frame: GeoGrid { size, georeferencing, ..grids[0].clone() },
            places,
            shares,
            margin: Shape::default(),
            warning,
        })
    }

    /// Returns the pixels of file `at` that `window` of the overlap stands for.
    pub fn in_file(&self, at: usize, window: Rect) -> Rect {
        let Rect { top, left, .. } = self.places[at];
        Rect::at(top + window.top, left + window.left, window.shape())
    }
}

/// Refuses a shift of one pixel. Files of one size that lie a pixel apart are more likely to have a
/// wrong header than another extent.
fn refuse_slip(grids: &[GeoGrid], corners: &[[i64; 2]]) -> Result<()> {
    let mut sorted = corners.to_vec();
    sorted.sort();
    let middle = sorted[(sorted.len() - 1) / 2];
    let shift = |at: usize| [0, 1].map(|axis| corners[at][axis] - middle[axis]);
    let is_near =
        |at: usize| grids[at].size == grids[0].size && shift(at).iter().all(|it| it.abs() <= 1);
    let place = |is_moved: bool| (0..grids.len()).find(|&at| (corners[at] != middle) == is_moved);
    match (place(true), place(false)) {
        (Some(odd), Some(usual)) if (0..grids.len()).all(is_near) => bail!(
            in grids[odd].file,
            "{} has the size of {}, but its geotransform is shifted by {} row(s) and {} column(s)",
            grids[odd].name,
            grids[usual].name,
            shift(odd)[0],
            shift(odd)[1]
        ),
        _ => Ok(()),
    }
}

/// Finds the grid that more than half of `grids` have, so that a stray file is never the measure of the rest.
fn commonest_grid(grids: &[GeoGrid]) -> Option<&GeoGrid> {
    let key =
        |it: &GeoGrid| (it.size, it.georeferencing.transform, it.georeferencing.crs_name.clone());
    let keys = Vec::from_iter(grids.iter().map(key));
    // Strays are few, and a network may have tens of thousands of files.
    let is_common = |own: &_| 2 * keys.iter().filter(|it| *it == own).count() > keys.len();
    keys.iter().take(64).position(is_common).map(|at| &grids[at])
}

/// Returns top, left, bottom and right, each the innermost but for `skipped`.
fn inner_edges(extents: &[[i64; 4]], skipped: usize) -> [i64; 4] {
    [0, 1, 2, 3].map(|edge| {
        let mut all = Vec::from_iter(extents.iter().map(|extent| extent[edge]));
        all.sort();
        all[if edge < 2 { all.len() - 1 - skipped } else { skipped }]
    })
}

fn area([top, left, bottom, right]: [i64; 4]) -> f64 {
    (bottom - top).max(0) as f64 * (right - left).max(0) as f64
}
