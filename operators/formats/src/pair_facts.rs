use std::path::Path;

use swathflow_insar::StackMetadata;
use swathflow_raster::source::{Date, Geometry};
use swathflow_tiles::text::check_wavelength;
use swathflow_tiles::{Error, Result, bail};

use crate::DatedFile;
use crate::lists::read_baselines;

/// All that the files and the options say of the pairs to invert.
pub struct PairFacts<'a> {
    /// The dates, in order of time.
    pub dates: &'a [Date],
    /// The earlier and the later date of each pair.
    pub pairs: Vec<(usize, usize)>,
    /// The SLCs or the pairs that were given.
    pub files: Vec<DatedFile>,
    /// The geometry on the grid of the result.
    pub geometry: Geometry,
    /// The radar's wavelength in metres.
    pub wavelength: Option<f64>,
    /// Whether the radar looks to the left of its track.
    pub looks_left: bool,
    /// The user's list of baselines.
    pub baselines: Option<&'a Path>,
    /// The baselines that the processor wrote.
    pub own_baselines: Vec<Option<f64>>,
    /// A file whose tags may give the geometry.
    pub tagged_in: &'a Path,
}

impl PairFacts<'_> {
    /// Describes the stack to the inversion, which may need the baselines for a `dem_error`.
    ///
    /// # Errors
    ///
    /// Fails if the wavelength cannot be right, or if baselines are needed and a date has none.
    pub fn metadata(&self, dem_error: bool) -> Result<StackMetadata> {
        if let Some(Err(why)) = self.wavelength.map(check_wavelength) {
            bail!(in self.tagged_in, "{} cannot be right: {why}; give --wavelength", self.tagged_in.display());
        }
        Ok(StackMetadata {
            size: self.geometry.frame().size,
            days: self.dates.iter().map(Date::day_number).collect(),
            years: self.dates.iter().map(|date| date.years_since(&self.dates[0])).collect(),
            first_time_of_day: 0.0,
            names: self.dates.iter().map(Date::to_string).collect(),
            wavelength: self.wavelength,
            baselines: self.baselines(dem_error)?,
            range_times_sine: None,
        })
    }

    /// Returns each date's baseline. If a date has none, fails where they `are_needed`, and else gives `None`.
    fn baselines(&self, are_needed: bool) -> Result<Option<Vec<f64>>> {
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
