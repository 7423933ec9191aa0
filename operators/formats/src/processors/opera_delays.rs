//! The tables of timing corrections in OPERA's CSLC products.
//!
//! They are metres to add to the slant range. COMPASS places the pixels with them, but flattens with the uncorrected
//! range. So they are still in the phase, although the product's flags call them applied.

use ndarray::Array2;
use swathflow_kernels::corrections::{DelayCube, TimingTable};
use swathflow_kernels::tops::{Ephemeris, Vector};

use crate::prelude::*;
use crate::{PairFacts, ProductDelay};

const TABLES: &str = "/metadata/processing_information/timing_corrections";
const ORBIT: &str = "/metadata/orbit";

/// Reads each date's `delay` from the bursts in `facts`.
pub(super) fn read(delay: ProductDelay, facts: &PairFacts) -> Claim<DelayCube> {
    let (name, sign) = match delay {
        ProductDelay::Tides => ("los_solid_earth_tides", 1.0),
        // The ionosphere advances the phase by as much as it delays the echo.
        ProductDelay::Ionosphere => ("los_ionospheric_delay", -1.0),
        ProductDelay::Troposphere => return Ok(None),
    };
    let grid = facts.coarse_grid()?;
    let of_burst = |file: &DatedFile| match table(&Hdf5File::open(&file.path)?, name, sign) {
        Some(table) => Ok(table),
        None => {
            refuse!(file.path, "has no {TABLES}/{name} with values, or no orbit to place it by")
        }
    };
    let of_date = |date| {
        let bursts = facts.files.iter().filter(|file| file.stamp_of(date).is_some());
        Ok(TimingTable::on_ground(&bursts.map(of_burst).collect::<Result<Vec<_>>>()?, grid))
    };
    (0..facts.dates.len()).map(of_date).collect::<Result<_>>().map(Some)
}

/// Reads the table `name`, times `sign`. One that was not computed is all zeros.
fn table(file: &Hdf5File, name: &str, sign: f64) -> Option<TimingTable> {
    let ends = |axis: &str| match file.numbers(&format!("{TABLES}/{axis}"))?[..] {
        [first, .., last] if first < last => Some([first, last]),
        _ => None,
    };
    let (times, ranges, array) =
        (ends("zero_doppler_time")?, ends("slant_range")?, format!("{TABLES}/{name}"));
    let [rows, cols] = file.shape(&array)?[..] else { return None };
    let values = file.numbers(&array).filter(|all| all.iter().any(|it| it.is_normal()))?;
    let metres = Array2::from_shape_vec((rows, cols), values).ok()? * sign;
    Some(TimingTable { orbit: orbit(file, times[0])?, times, ranges, metres })
}

/// Fits the orbit around `time`. Both count from the orbit's reference epoch.
fn orbit(file: &Hdf5File, time: f64) -> Option<Ephemeris> {
    let times = file.numbers(&format!("{ORBIT}/time"))?;
    let vectors = |kind: &str| {
        let read = |axis| {
            file.numbers(&format!("{ORBIT}/{kind}_{axis}")).filter(|it| it.len() == times.len())
        };
        let parts = [read("x")?, read("y")?, read("z")?];
        Some((0..times.len()).map(move |at| Vector([0, 1, 2].map(|axis| parts[axis][at]))))
    };
    let states = vectors("position")?.zip(vectors("velocity")?).map(<[_; 2]>::from);
    Ephemeris::fit(&Vec::from_iter(times.iter().copied().zip(states)), time)
}
