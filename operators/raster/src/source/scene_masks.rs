//! The masks of a scene, each for the bands that it belongs to.

use super::band_dates::date_of_path;
use super::{Mask, Scene};
use crate::prelude::*;

/// The masks of some bands. A pixel is kept where any of them keeps it, since several are tiles.
#[derive(Clone, Debug)]
pub(super) struct MaskOfBands {
    pub bands: Vec<usize>,
    pub tiles: Vec<Mask>,
}

impl Scene {
    /// Masks the bands with the files at `paths`, as [`Mask::open`] does with `classes`.
    ///
    /// One mask holds for all bands. Of several, each holds for the bands of its date; a band without a date has
    /// none. Masks without dates go with the files in order.
    ///
    /// # Errors
    ///
    /// Fails if a mask cannot be opened, if a date has none, or if the masks cannot be matched with the bands.
    pub fn mask_with(&mut self, paths: &[PathBuf], classes: &[f64]) -> Result<()> {
        let dates = Option::<Vec<_>>::from_iter(paths.iter().map(|path| date_of_path(path)));
        let own_dates = BTreeSet::from_iter(self.bands.iter().filter_map(|band| band.date));
        let bands_where = |is_meant: &dyn Fn(usize) -> bool| {
            Vec::from_iter((0..self.bands.len()).filter(|&band| is_meant(band)))
        };
        let (files, all) = (self.files_given(), Vec::from_iter(0..paths.len()));
        let groups = match dates {
            _ if paths.is_empty() => Vec::new(),
            _ if paths.len() == 1 || files == [paths.len()] => vec![(bands_where(&|_| true), all)],
            Some(dates) if !own_dates.is_empty() => {
                let of_date = |date| {
                    let masks = Vec::from_iter(all.iter().copied().filter(|&at| dates[at] == date));
                    if masks.is_empty() {
                        bail!("the bands of {date} have no --mask of that date");
                    }
                    Ok((bands_where(&|band| self.bands[band].date == Some(date)), masks))
                };
                own_dates.into_iter().map(of_date).collect::<Result<_>>()?
            }
            _ if files.len() == paths.len() => {
                let of_file = |at| (bands_where(&|band| self.bands[band].source.0 == at), vec![at]);
                all.into_iter().map(of_file).collect()
            }
            _ => bail!(
                "{} masks cannot be matched with {} file(s) of bands; give one --mask, one for each file, or masks and bands with dates in their names",
                paths.len(),
                files.iter().sum::<usize>()
            ),
        };
        let open = |(bands, masks): (_, Vec<usize>)| {
            let tiles = masks.iter().map(|&at| Mask::open(&paths[at], classes, &self.frame));
            Ok(MaskOfBands { bands, tiles: tiles.collect::<Result<_>>()? })
        };
        self.masks = groups.into_iter().map(open).collect::<Result<_>>()?;
        Ok(())
    }
}
