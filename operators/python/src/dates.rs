//! The dates of a stack, and the pairs among them.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use swathflow_insar::Displacement;
use swathflow_pairs::{Acquisition, Network, PairTable};
use swathflow_tiles::text::positive;

use crate::keywords::parse;

/// The package's `Dates`.
#[derive(FromPyObject)]
pub struct Dates {
    /// The days since 1970, rising.
    pub days: Vec<i64>,
    /// The perpendicular baseline of each date, in metres.
    pub baselines: Option<Vec<f64>>,
    /// The pairs that the caller has listed, each with the earlier date first.
    pub pairs: Option<Vec<(usize, usize)>>,
}

#[derive(clap::Args)]
pub struct PairOptions {
    /// Pair each date with the K that follow it. Without any other choice of pairs, it is 3
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(1..))]
    nearest: Option<u32>,
    /// Only pairs at most this many days apart
    #[arg(long, value_name = "N")]
    max_days: Option<u32>,
    /// Only pairs whose baselines differ by at most this
    #[arg(long, value_name = "METRES", value_parser = positive)]
    max_baseline: Option<f64>,
    /// Every pair
    #[arg(long, conflicts_with = "nearest")]
    all: bool,
}

impl PairOptions {
    fn limits(&self, dates: &Dates) -> Network {
        let Self { nearest, max_days, max_baseline, all } = *self;
        let given = Network { nearest: nearest.map(|it| it as usize), max_days, max_baseline };
        let is_chosen = all || dates.pairs.is_some() || given != Network::default();
        if is_chosen { given } else { Displacement::NEAREST }
    }

    /// Tells whether the caller has left the network to us.
    pub fn is_default(&self, dates: &Dates) -> bool {
        dates.pairs.is_none() && self.limits(dates) == Displacement::NEAREST
    }

    /// Chooses among the pairs of `dates`.
    fn choose(&self, dates: &Dates) -> PyResult<PairTable> {
        if self.max_baseline.is_some() && dates.baselines.is_none() {
            return Err(PyValueError::new_err("`max_baseline` needs `baselines`"));
        }
        let acquisition = |(at, &day)| Acquisition {
            day,
            baseline: dates.baselines.as_ref().map(|all: &Vec<_>| all[at]),
        };
        let table = self
            .limits(dates)
            .table(&Vec::from_iter(dates.days.iter().enumerate().map(acquisition)));
        Ok(match &dates.pairs {
            Some(listed) => {
                listed.iter().copied().filter(|it| table.contains(it.0, it.1)).collect()
            }
            None => table,
        })
    }

    /// Chooses at least one of the pairs of `dates`.
    pub fn table(&self, dates: &Dates) -> PyResult<PairTable> {
        let none = || PyValueError::new_err("the choice of `pairs` leaves none; loosen its limits");
        Some(self.choose(dates)?).filter(|table| !table.pairs().is_empty()).ok_or_else(none)
    }
}

#[pyfunction]
pub fn pairs(dates: Dates, options: Vec<String>) -> PyResult<Vec<(usize, usize)>> {
    Ok(parse::<PairOptions>(&options)?.choose(&dates)?.pairs().to_vec())
}
