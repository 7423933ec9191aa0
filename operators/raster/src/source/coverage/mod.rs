//! The share of the ground that each date covers, estimated from a small sample.

mod pairs;
mod sampling;
mod stack;

pub use sampling::Samplers;
pub(super) use sampling::on_threads;

use super::Date;
use crate::prelude::*;

/// The share of the others' ground that a date must usually have.
pub const LEAST_COVERAGE: f64 = 0.7;

/// The share that is asked where a date costs only the ground that it lacks: any at all.
pub const ANY_COVERAGE: f64 = f64::MIN_POSITIVE;

/// The share of the ground that may be missing on some date without a warning.
const UNREMARKED_LOSS: f64 = 0.05;

/// One date's part of the sample.
struct DateCoverage {
    /// The name that messages use.
    name: String,
    file: PathBuf,
    date: Option<Date>,
    /// Whether the date has data at each point.
    valid: Vec<bool>,
    /// The share of the ground that the date's file spans.
    extent: f64,
    /// Whether ground that the date lacks within that extent costs no other date its result.
    is_spared: bool,
}

impl DateCoverage {
    fn count(&self) -> usize {
        self.valid.iter().filter(|it| **it).count()
    }
}

/// Fails if a date has less than the share `least` of the ground that most others have. Otherwise it warns if
/// much ground lacks a date.
fn judge(dates: &[DateCoverage], least: f64) -> Result<Option<String>> {
    let with_data = |at: usize| dates.iter().filter(|date| date.valid[at]).count();
    let dates_at = Vec::from_iter((0..dates[0].valid.len()).map(with_data));
    let share = |date: &DateCoverage| {
        let is_ground =
            |(own, all): &(&bool, &usize)| 2 * (**all - usize::from(**own)) >= dates.len() - 1;
        let ground = Vec::from_iter(date.valid.iter().zip(&dates_at).filter(is_ground));
        let sampled = ground.iter().filter(|(own, _)| **own).count() as f64 / ground.len() as f64;
        date.extent
            * if ground.is_empty() || date.is_spared && sampled > 0.0 { 1.0 } else { sampled }
    };
    refuse_short(dates, &Vec::from_iter(dates.iter().map(share)), least)?;
    let points_with = |count: usize| dates_at.iter().filter(|&&all| all >= count).count() as f64;
    let lost = 1.0 - points_with(dates.len()) / points_with(1);
    Ok(dates.iter().min_by_key(|date| date.count()).filter(|_| lost > UNREMARKED_LOSS).map(|date| {
        format!(
            "about {:.0}% of the ground has no data on some date, and so none in the results that need that date; {} lacks the most",
            100.0 * lost,
            date.name
        )
    }))
}

fn refuse_short(dates: &[DateCoverage], shares: &[f64], least: f64) -> Result<()> {
    let short = Vec::from_iter(dates.iter().zip(shares).filter(|(_, share)| **share < least));
    let worst = short.iter().min_by(|one, other| one.1.total_cmp(other.1));
    let Some(&(DateCoverage { name, file, .. }, &share)) = worst else { return Ok(()) };
    let dates = Vec::from_iter(short.iter().filter_map(|(it, _)| Some(it.date?.to_string())));
    let way_out = match dates.is_empty() {
        true => "move it out of its folder".to_owned(),
        false => format!("use --exclude {}", dates.join(",")),
    };
    if share == 0.0 {
        bail!(in file, "{name} has no data where the other dates have; {way_out}");
    }
    bail!(
        in file,
        "{name} has data on only {:.0}% of the ground that the other dates have; {way_out}, or a lower --min-coverage",
        100.0 * share
    )
}
