//! How much of a result has a velocity and a whole series, and why the rest has none.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use swathflow_insar::Outcome;
use swathflow_raster::source::RealRaster;
use swathflow_tiles::{Grid, Result, Shape};

use super::Model;
use crate::Run;

/// A loss of more than this share of the ground, which the user can do something about, gets a warning.
const NOTABLE: f64 = 0.05;

/// Counts of pixels.
#[derive(Default, Serialize, Deserialize)]
pub struct Coverage {
    by_outcome: [u64; 1 + Outcome::WITH_DATA.len()],
    full_series: u64,
    /// Those with a velocity, and no series.
    lacking_first_date: u64,
}

impl Coverage {
    /// Counts the finished layers, so that a resumed run has all rows too.
    pub fn count(run: &Run, model: &Model) -> Result<Self> {
        run.cluster.share(|| {
            let open = |layer| RealRaster::open(&run.sealed(0, layer)?, "a result")?.reader();
            let (outcomes, dates, mut all) =
                (open(Model::STATUS)?, open(Model::DATES_USED)?, Self::default());
            for rect in Grid::new(model.size, Shape::new(128, 2048)).rects() {
                for (&outcome, &dates) in outcomes.read(rect)?.iter().zip(&dates.read(rect)?) {
                    all.by_outcome[outcome as usize] += 1;
                    all.full_series += u64::from(dates as usize == model.dates.len());
                    all.lacking_first_date +=
                        u64::from(outcome as u8 == Outcome::Solved as u8 && dates as usize == 0);
                }
            }
            Ok(all)
        })
    }

    fn of_data(&self, pixels: u64) -> f64 {
        pixels as f64 / self.by_outcome[1..].iter().sum::<u64>().max(1) as f64
    }

    /// Returns the share of the pixels with data that have `outcome`.
    pub fn share(&self, outcome: Outcome) -> f64 {
        self.of_data(self.by_outcome[outcome as usize])
    }

    pub fn share_with_full_series(&self) -> f64 {
        self.of_data(self.full_series)
    }

    /// Lists each reason for having no velocity that occurs, with its share.
    pub fn reasons(&self) -> impl Iterator<Item = (Outcome, f64)> {
        Outcome::WITH_DATA[1..]
            .iter()
            .map(|&reason| (reason, self.share(reason)))
            .filter(|it| it.1 > 0.0)
    }

    /// Adds the shares to the summary, and warns of what the user can regain.
    pub fn report(&self, run: &mut Run, model: &Model) {
        run.fact("share_with_velocity", self.share(Outcome::Solved));
        run.fact("share_with_full_series", self.share_with_full_series());
        let reasons = self
            .reasons()
            .map(|(reason, share)| (reason.name().replace(' ', "_"), Value::from(share)));
        run.fact("shares_without_velocity", Map::from_iter(reasons));
        let notable = |share: f64| (share > NOTABLE).then_some((100.0 * share).round());
        if let Some(share) =
            notable(self.share(Outcome::Unconnected)).filter(|_| !model.options.bridge)
        {
            let connection = run.name_of("connection.tif");
            run.warn(format!("unwrapping could not tie {share}% of the ground to the reference pixel, so it has no velocity; see {connection} and --bridge"));
        }
        if let Some(share) = notable(self.share(Outcome::Broken)) {
            let status = run.name_of("velocity_status.tif");
            run.warn(format!("{share}% of the ground has a break in time that no pair crosses, so it has no velocity; see {status}"));
        }
        if let Some(share) = notable(self.of_data(self.lacking_first_date)) {
            let first = model.dates[0];
            run.warn(format!("{share}% of the ground has a velocity and no series, since it lacks the first date; consider --exclude {first}, with any bad dates right after it"));
        }
    }
}
