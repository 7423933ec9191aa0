use swathflow_formats::lists::read_baselines;
use swathflow_raster::source::{Date, Geometry};

use crate::prelude::*;
use crate::step::check_wavelength;

/// All that the files and the options say of the pairs to invert.
pub struct PairFacts<'a> {
    pub dates: &'a [Date],
    pub pairs: Vec<(usize, usize)>,
    /// The geometry on the grid of the result.
    pub geometry: Geometry,
    pub wavelength: Option<f64>,
    pub looks_left: bool,
    /// The user's list of baselines.
    pub baselines: Option<&'a Path>,
    /// The baselines that the processor wrote.
    pub own_baselines: Vec<Option<f64>>,
    /// A file whose tags may give the geometry.
    pub tagged_in: &'a Path,
}

impl PairFacts<'_> {
    pub fn check_wavelength(&self) -> Result<()> {
        if let Some(Err(why)) = self.wavelength.map(check_wavelength) {
            bail!(in self.tagged_in, "{} cannot be right: {why}; give --wavelength", self.tagged_in.display());
        }
        Ok(())
    }

    /// Returns each date's baseline. If a date has none, fails where they `are_needed`, and else gives `None`.
    pub fn baselines(&self, are_needed: bool) -> Result<Option<Vec<f64>>> {
        let all = match self.baselines {
            Some(list) => {
                let listed = read_baselines(list)?;
                let baseline = |date: &Date| match listed.iter().find(|(listed, _)| listed.matches(date)) {
                    Some(&(_, baseline)) => Ok(baseline),
                    None => bail!(in list, "{} has no baseline for {date}", list.display()),
                };
                self.dates.iter().map(baseline).collect()
            }
            None => Option::<Vec<_>>::from_iter(self.own_baselines.iter().copied()).filter(|all| !all.is_empty()).ok_or_else(|| {
                let file = self.tagged_in.display();
                Error::failed(format!("--dem-error needs --baselines, since {file} does not give one for each date"))
            }),
        };
        if are_needed { all.map(Some) } else { Ok(all.ok()) }
    }
}
