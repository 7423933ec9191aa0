//! `acquisitions.json` and `baselines.txt`: what each date of a geocoded stack was made from, and with what corrections.

use serde::Serialize;
use swathflow_insar::tops::{AzimuthOffset, DiversityPass};

use super::MappedStack;
use super::selection::Acquisition;
use crate::prelude::*;

/// The list of each date with its baseline, as `--baselines` reads it.
pub const BASELINES_FILE: &str = "baselines.txt";
/// The orbit of a date that has no orbit file.
pub(super) const ANNOTATION: &str = "annotation";
/// No sound orbit leaves so many lines, and a seam cannot tell many more.
const LARGE_OFFSET: f64 = 0.03;

/// The contents of `acquisitions.json`.
#[derive(Serialize)]
pub struct AcquisitionsFile {
    swathflow_acquisitions: u32,
    dem_heights: String,
    acquisitions: Vec<DateRecord>,
}

#[derive(Serialize)]
struct DateRecord {
    date: Date,
    products: BTreeSet<String>,
    orbits: BTreeSet<String>,
    bursts: Vec<String>,
    baseline: f64,
    /// The offset that was removed from each swath, or `None` where it could not be measured.
    azimuth_offsets: BTreeMap<String, Option<AzimuthOffset>>,
}

impl AcquisitionsFile {
    /// The file's name, beside the folders of the bursts.
    pub const NAME: &str = "acquisitions.json";
    /// The key of its list of dates.
    pub const KEY: &str = "acquisitions";

    /// Describes `stack`, with each date's `offsets` by swath if spectral diversity was used.
    pub fn new(stack: &MappedStack, offsets: &[BTreeMap<u8, AzimuthOffset>]) -> Self {
        let record =
            |(at, (Acquisition { date, bursts, .. }, &baseline)): (usize, (&Acquisition, _))| {
                let offset = |swath| {
                    Some((format!("iw{swath}"), DiversityPass::offset_in(offsets.get(at)?, swath)))
                };
                DateRecord {
                    date: *date,
                    products: bursts.values().map(|burst| name(&burst.product.path)).collect(),
                    orbits: bursts
                        .values()
                        .map(|it| it.orbit_file.as_deref().map_or(ANNOTATION.to_owned(), name))
                        .collect(),
                    bursts: bursts.keys().map(ToString::to_string).collect(),
                    baseline,
                    azimuth_offsets: bursts.keys().filter_map(|id| offset(id.swath)).collect(),
                }
            };
        let acquisitions =
            stack.acquisitions.iter().zip(&stack.baselines).enumerate().map(record).collect();
        Self { swathflow_acquisitions: 1, dem_heights: stack.dem.datum().to_owned(), acquisitions }
    }

    /// Warns of the dates whose azimuth offset could not be measured, or may be wrong by a whole cycle.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let dates = |holds: fn(&Option<AzimuthOffset>) -> bool| {
            let all = self.acquisitions.iter().filter(|it| it.azimuth_offsets.values().any(holds));
            Some(Vec::from_iter(all.map(|it| it.date.to_string())).join(","))
                .filter(|it| !it.is_empty())
        };
        let unmeasured = dates(Option::is_none).map(|dates| {
            format!("spectral diversity found no coherent seam between {dates} and the dates before, so the orbits alone align those")
        });
        let large = dates(|it| it.is_some_and(|it| it.lines.abs() > LARGE_OFFSET)).map(|dates| {
            format!("the azimuth offset of {dates} is over {LARGE_OFFSET} line, and one of over 0.05 is taken for its opposite; check the orbits of those dates")
        });
        unmeasured.into_iter().chain(large)
    }

    /// Returns the text of [`BASELINES_FILE`].
    pub fn baselines(&self) -> String {
        self.acquisitions.iter().map(|it| format!("{} {:.3}\n", it.date, it.baseline)).collect()
    }
}
