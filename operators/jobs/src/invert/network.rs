//! The choice among the pairs that `invert` is given: by their dates before they are opened, and then by their quality.

use std::collections::BTreeSet;

use swathflow_formats::lists::listed_pairs;
use swathflow_kernels::series::PairLimits;
use swathflow_pairs::Network;
use swathflow_raster::source::{Date, FoundPairs};
use swathflow_tiles::text::{positive, share};

use crate::network::acquisitions;
use crate::prelude::*;

/// The options that choose among unwrapped pairs. A pair must be within every limit that is given.
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[command(next_help_heading = "Network")]
#[serde(rename_all = "kebab-case")]
pub struct PairChoice {
    /// Only the pairs of each date with the K that follow it
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(1..))]
    pub nearest: Option<u32>,
    /// Only pairs at most this many days apart
    #[arg(long, value_name = "N")]
    pub max_days: Option<u32>,
    /// Only pairs whose baselines differ by at most this
    #[arg(long, value_name = "METRES", value_parser = positive)]
    pub max_baseline: Option<f64>,
    /// Only the pairs in this list, one D1_D2 a line
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "as_flag")]
    pub pairs: Option<PathBuf>,
    /// Drop pairs with a lower mean coherence, unless the network needs them
    #[arg(long, value_name = "C", value_parser = share)]
    pub min_pair_coherence: Option<f64>,
    /// Drop pairs whose triplets are all off by a cycle on more than this share of the ground
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub max_pair_closure: Option<f64>,
}

impl PairChoice {
    /// Returns the limits on the pairs' quality, if there are any.
    pub(super) fn limits(&self) -> Option<PairLimits> {
        let limits =
            PairLimits { coherence: self.min_pair_coherence, closure: self.max_pair_closure };
        Some(limits).filter(|it| *it != PairLimits::default())
    }

    /// Keeps those of the pairs that were `found` that the options choose by their dates. Also returns a warning if
    /// dates are lost. Any list of `baselines` replaces the processor's.
    pub(super) fn choose(
        &self,
        found: FoundPairs,
        baselines: Option<&Path>,
        excluded: &[Date],
    ) -> Result<(FoundPairs, Option<String>)> {
        let nearest = self.nearest.map(|nearest| nearest as usize);
        let limits = Network { nearest, max_days: self.max_days, max_baseline: self.max_baseline };
        if limits == Network::default() && self.pairs.is_none() {
            return Ok((found, None));
        }
        let dates = found.dates.clone();
        let list = baselines.filter(|_| self.max_baseline.is_some());
        let table =
            limits.table(&acquisitions(&dates, &found.baselines(), list, self.max_baseline)?);
        let mut wanted = BTreeSet::from_iter(found.pairs.iter().copied());
        if let Some(list) = &self.pairs {
            let listed = BTreeSet::from_iter(listed_pairs(list, &dates, excluded)?);
            if let Some(&(first, second)) = listed.difference(&wanted).next() {
                bail!(in list, "{} names {}_{}, which is not among the unwrapped pairs", list.display(), dates[first], dates[second]);
            }
            wanted = listed;
        }
        wanted.retain(|&(first, second)| table.contains(first, second));
        if wanted.is_empty() {
            bail!("the network options leave none of the {} pairs; loosen them", found.pairs.len());
        }
        let paired = BTreeSet::from_iter(wanted.iter().flat_map(|&pair| <[_; 2]>::from(pair)));
        let lost = (0..dates.len()).filter(|date| !paired.contains(date));
        let lost = Vec::from_iter(lost.map(|date| dates[date].to_string())).join(",");
        let warning = (!lost.is_empty()).then(|| {
            format!("the network options leave no pair with {lost}, so the series lack that")
        });
        Ok((found.only(|pair| wanted.contains(&pair))?, warning))
    }
}
