//! The pixels at a place, and their mean time series.

use ndarray::{Array1, Array2};
use swathflow_kernels::place_mean::{known_mean, mean_series};

use crate::lists::Location;
use crate::prelude::*;
use crate::{ResultLayer, TimeSeries};

/// The values that are held at once, unless one site has more. Each file is opened once for so many.
const BATCH: usize = 1 << 22;

/// The pixels that stand for one place.
#[derive(Clone, Debug)]
pub struct Site {
    /// The row and column of each, the nearest first.
    pixels: Vec<(usize, usize)>,
    bounds: Rect,
}

impl Site {
    fn of(pixels: Vec<(usize, usize)>) -> Option<Self> {
        Rect::around(pixels.iter().copied()).map(|bounds| Self { pixels, bounds })
    }

    /// Finds the pixel at each of `locations`, with the others within any `radius` in metres. One that lies outside
    /// has no site.
    ///
    /// # Errors
    ///
    /// Fails if degrees or a radius are given and `geometry` has no places, or if the radius spans too many pixels.
    pub fn find_all(
        geometry: &Geometry,
        locations: &[Location],
        radius: Option<f64>,
    ) -> Result<Vec<Option<Self>>> {
        let (grid, mut reader) = (geometry.frame(), geometry.reader());
        let is_in_degrees = locations.iter().any(|it| matches!(it, Location::Degrees(_)));
        if is_in_degrees || radius.is_some() {
            geometry.check_placed(if is_in_degrees { "a place in degrees" } else { "--radius" })?;
        }
        let whole = Rect::whole(grid.size);
        let find = |location: &Location| {
            let place = match *location {
                Location::Pixel(row, col) if !whole.contains(row, col) => return Ok(None),
                Location::Pixel(row, col) => {
                    match radius.map(|_| geometry.place_of((row, col))).transpose()?.flatten() {
                        Some(place) => place,
                        None => return Ok(Self::of(vec![(row, col)])),
                    }
                }
                Location::Degrees(place) => place,
            };
            if grid.is_on_map() {
                let [row, col] = reader.positions_on(grid, &[place])?[0];
                let pixel = (row as usize, col as usize);
                let is_inside = row >= 0.0 && col >= 0.0 && whole.contains(pixel.0, pixel.1);
                if !is_inside || radius.is_none() {
                    return Ok(Self::of(Vec::from_iter(is_inside.then_some(pixel))));
                }
            }
            Ok(Self::of(geometry.around(place, radius.unwrap_or(0.0))?))
        };
        locations.iter().map(find).collect()
    }

    /// Returns the row and column of the nearest pixel.
    pub fn centre(&self) -> (usize, usize) {
        self.pixels[0]
    }

    /// Returns the memory that it takes to read the series of `sites` over so many `dates`.
    pub fn bytes(sites: &[&Self], dates: usize) -> usize {
        let areas = || sites.iter().map(|site| site.bounds.area());
        let held =
            (areas().max().unwrap_or(0) * dates).max(BATCH.min(areas().sum::<usize>() * dates));
        6 * held + 32 * areas().sum::<usize>() + 48 * sites.len() * dates
    }

    /// Picks its pixels from the values of its bounds, which `read` gives.
    fn pick<P: Copy>(
        &self,
        read: impl FnOnce(Rect) -> Result<Array2<P>>,
    ) -> Result<impl Iterator<Item = P>> {
        let (values, Rect { top, left, .. }) = (read(self.bounds)?, self.bounds);
        Ok(self.pixels.iter().map(move |&(row, col)| values[(row - top, col - left)]))
    }

    /// Returns the mean of its pixels that have data among the values that `read` gives, or NaN.
    pub(crate) fn mean(&self, read: impl FnOnce(Rect) -> Result<Array2<f64>>) -> Result<f64> {
        self.pick(read).map(known_mean)
    }

    /// Returns the mean of `layer`, or NaN where it has no data.
    pub(crate) fn mean_of(&self, layer: &ResultLayer) -> Result<f64> {
        self.mean(|rect| layer.raster.reader()?.read_f64(rect))
    }
}

impl TimeSeries {
    /// Reads the [mean series](mean_series) of each of `sites`. `check` is called often, so that it can interrupt.
    ///
    /// # Errors
    ///
    /// Fails if a date cannot be read, or `check` fails.
    pub fn at_sites(
        &self,
        sites: &[&Site],
        check: impl Fn() -> Result<()>,
    ) -> Result<Vec<Array1<f64>>> {
        let dates = self.dates.len();
        // In this order, each storage block is decoded about once.
        let mut order = Vec::from_iter(0..sites.len());
        order.sort_by_key(|&at| (sites[at].bounds.top / Self::WINDOW.rows, sites[at].bounds.left));
        let (mut means, mut rest) = (vec![Array1::default(0); sites.len()], &order[..]);
        while !rest.is_empty() {
            let mut held = 0;
            let fitting = rest.iter().take_while(|&&at| {
                held += sites[at].pixels.len() * dates;
                held <= BATCH
            });
            let batch;
            (batch, rest) = rest.split_at(fitting.count().max(1));
            let mut values = Vec::from_iter(
                batch.iter().map(|&at| Array2::zeros((dates, sites[at].pixels.len()))),
            );
            for (date, (_, layer)) in self.dates.iter().enumerate() {
                check()?;
                let reader = layer.raster.reader()?;
                for (&at, own) in batch.iter().zip(&mut values) {
                    let picked = sites[at].pick(|rect| reader.read(rect))?;
                    own.row_mut(date).iter_mut().zip(picked).for_each(|(to, from)| *to = from);
                }
            }
            batch.iter().zip(&values).for_each(|(&at, own)| means[at] = mean_series(own.view()));
        }
        Ok(means)
    }
}
