//! Keeps a date or a pair whose files cover less ground from cropping all the others.

use swathflow_tiles::{Rect, Result, Shape};

use super::{GeoGrid, UnwrappedPairs};

/// A file, or all of a date's files together, may lack so much of the usual extent and still crop the rest.
const MOST_LACKED_BY_A_FILE: f64 = 0.1;
const MOST_LACKED_BY_A_DATE: f64 = 0.05;

impl UnwrappedPairs {
    /// Works on the part `crop` of the pairs' grid, or on all. That grid is their overlap unless
    /// some files are much smaller. It is then the extent that most dates have, and those files are
    /// padded.
    ///
    /// # Errors
    ///
    /// Fails if `crop` reaches beyond the grid, or if the mask does not overlap it.
    pub fn choose_extent(&mut self, crop: Option<Rect>) -> Result<()> {
        let grids = Vec::from_iter(self.files.iter().map(|files| files.phase.frame()));
        if grids.iter().any(|grid| grid.size != self.frame.size) {
            let (all, places) = GeoGrid::around(&grids)?;
            if let Some(usual) = self.usual_extent(&places) {
                let common = self.overlap.places[0];
                self.overlap.margin = Shape::new(
                    places[0].top + common.top - usual.top,
                    places[0].left + common.left - usual.left,
                );
                self.frame = GeoGrid {
                    size: usual.shape(),
                    georeferencing: all.georeferencing.cropped(usual),
                    ..self.frame.clone()
                };
                self.mask = self.mask.take().map(|mask| mask.over(&self.frame)).transpose()?;
                let cropped = self.overlap.warning.take();
                self.warnings.retain(|warning| Some(warning) != cropped.as_ref());
                self.warnings.push(format!(
                    "the files differ in extent; the result has the {} pixels that most dates have",
                    self.frame.size
                ));
            }
        }
        self.extent = self.frame.extent(self.extent.block, crop)?;
        Ok(())
    }

    /// Returns the extent that most dates have, if the files at `places` lack much of it.
    fn usual_extent(&self, places: &[Rect]) -> Option<Rect> {
        let mut dates = vec![None::<Rect>; self.dates.len()];
        for (&(first, second), &place) in self.pairs.iter().zip(places) {
            for date in [first, second] {
                dates[date] = Some(dates[date].map_or(place, |known| known.join(place)));
            }
        }
        let dates = Vec::from_iter(dates.into_iter().flatten());
        let median = |edge: fn(&Rect) -> usize, at: usize| {
            let mut edges = Vec::from_iter(dates.iter().map(edge));
            *edges.select_nth_unstable(at).1
        };
        let (lower, upper) = ((dates.len() - 1) / 2, dates.len() / 2);
        let usual = Rect {
            top: median(|it| it.top, lower),
            left: median(|it| it.left, lower),
            bottom: median(|it| it.bottom, upper),
            right: median(|it| it.right, upper),
        };
        let any_lacks = |extents: &[Rect], most: f64| {
            let lacked =
                |own: &Rect| usual.area() - own.intersect(&usual).map_or(0, |it| it.area());
            extents.iter().any(|own| lacked(own) as f64 > most * usual.area() as f64)
        };
        (any_lacks(places, MOST_LACKED_BY_A_FILE) || any_lacks(&dates, MOST_LACKED_BY_A_DATE))
            .then_some(usual)
    }

    /// Returns the part of the grid's `window` that `pair` covers: in its files, and in the window.
    pub(super) fn part_of_pair(&self, pair: usize, window: Rect) -> Option<(Rect, Rect)> {
        // Both are moved by the margin, so that neither has a negative corner.
        let (margin, moved) = (self.overlap.margin, self.overlap.in_file(pair, window));
        let file = Rect::at(margin.rows, margin.cols, self.files[pair].phase.file().size);
        moved.intersect(&file).map(|both| (both.relative_to(&file), both.relative_to(&moved)))
    }
}
