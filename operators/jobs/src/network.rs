use swathflow_formats::layers::pair_layers;
use swathflow_formats::lists::{listed_pairs, read_baselines};
use swathflow_insar::Displacement;
use swathflow_pairs::{Acquisition, Indexed, Network, PairTable, SelectPairs};
use swathflow_raster::source::{Date, DatedSlc};
use swathflow_runner::Cluster;
use timely::dataflow::operators::Exchange;

use crate::prelude::*;
use crate::stack::{OpenStack, StackOptions, own_baselines};

/// The options that choose pairs of dates. A pair must be within every limit that is given.
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[command(next_help_heading = "Network")]
#[serde(rename_all = "kebab-case")]
pub struct NetworkOptions {
    /// Pair each date with the K that follow it [default: 3, if no other network option is given]
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(1..))]
    pub nearest: Option<u32>,
    /// Only pairs at most this many days apart
    #[arg(long, value_name = "N")]
    pub max_days: Option<u32>,
    /// Only pairs whose baselines differ by at most this
    #[arg(long, value_name = "METRES", value_parser = swathflow_tiles::text::positive)]
    pub max_baseline: Option<f64>,
    /// Every pair
    #[arg(long, conflicts_with_all = ["nearest", "pairs"])]
    #[serde(skip)]
    pub all: bool,
    /// The pairs in this list, one D1_D2 a line
    #[arg(long, value_name = "FILE", conflicts_with = "nearest")]
    #[serde(serialize_with = "as_flag")]
    pub pairs: Option<PathBuf>,
    /// The pairs that these options were found to choose, for a later stage on the same dates.
    #[arg(skip)]
    #[serde(skip)]
    pub chosen: Option<PairTable>,
    /// The dates that those pairs were chosen among, if the stack may have changed since.
    #[arg(skip)]
    #[serde(skip)]
    pub chosen_among: Option<Vec<String>>,
}

impl NetworkOptions {
    /// Tells whether the user has left the network to us.
    pub(super) fn is_default(&self) -> bool {
        self.limits() == Displacement::NEAREST
    }

    /// Fills in the default, so that equal networks have equal parameters.
    pub(super) fn resolved(&self) -> Self {
        let chosen = self.all
            || self.pairs.is_some()
            || self.max_days.is_some()
            || self.max_baseline.is_some();
        let usual = Displacement::NEAREST.nearest.map(|nearest| nearest as u32);
        Self { nearest: self.nearest.or(usual.filter(|_| !chosen)), ..self.clone() }
    }

    /// Returns the pairs of `input`, and their files: each interferogram, as `described`, and then each coherence.
    pub(super) fn pair_layers(
        &self,
        stack: &StackOptions,
        input: &mut OpenStack,
        described: &str,
    ) -> Result<(PairTable, Vec<Layer>)> {
        let (dates, table) =
            (&input.stack.dates, self.table(stack, &input.stack.dates, &input.baselines)?);
        if table.pairs().is_empty() {
            bail!(
                "the network options leave no pair of dates; loosen them, and see what `swathflow pairs` lists"
            );
        }
        let pairs = table.pairs().iter().map(|&(first, second)| [dates[first], dates[second]]);
        let layers = pair_layers(pairs, described, "coherence, from 0 to 1");
        input.inputs.extend(self.pairs.iter().chain(&stack.baselines).cloned());
        input.facts.insert("pairs".to_owned(), table.pairs().len().into());
        Ok((table, layers))
    }

    /// Returns the limits on a pair, which are all the options but any list of pairs.
    pub fn limits(&self) -> Network {
        let nearest = self.resolved().nearest.map(|nearest| nearest as usize);
        Network { nearest, max_days: self.max_days, max_baseline: self.max_baseline }
    }

    /// Returns the day and the baseline of each of `dates`. Without a list of baselines, their `own` count.
    ///
    /// # Errors
    ///
    /// Fails if the list cannot be read, or if `--max-baseline` needs a baseline that is missing.
    pub fn acquisitions(
        &self,
        stack: &StackOptions,
        dates: &[Date],
        own: &[Option<f64>],
    ) -> Result<Vec<Acquisition>> {
        acquisitions(dates, own, stack.baselines.as_deref(), self.max_baseline)
    }

    /// Chooses the pairs among `dates`, which are those of `stack`. Without a list of baselines, their `own` count.
    ///
    /// # Errors
    ///
    /// Fails if a list cannot be read or does not suit the dates.
    pub fn table(
        &self,
        stack: &StackOptions,
        dates: &[Date],
        own: &[Option<f64>],
    ) -> Result<PairTable> {
        if self
            .chosen_among
            .as_ref()
            .is_some_and(|them| !dates.iter().map(Date::to_string).eq(them.iter().cloned()))
        {
            bail!("the stack has changed since its pairs were chosen");
        }
        if let Some(table) = &self.chosen {
            return Ok(table.clone());
        }
        let mut table = self.limits().table(&self.acquisitions(stack, dates, own)?);
        if let Some(list) = &self.pairs {
            table = listed_pairs(list, dates, &stack.choice.exclude)?
                .into_iter()
                .filter(|pair| table.contains(pair.0, pair.1))
                .collect();
        }
        Ok(table)
    }
}

/// Returns the day and the baseline of each of `dates`, from any `list` or else their `own`. With a `max_baseline`, each
/// must have one.
pub(super) fn acquisitions(
    dates: &[Date],
    own: &[Option<f64>],
    list: Option<&Path>,
    max_baseline: Option<f64>,
) -> Result<Vec<Acquisition>> {
    let baselines = list.map(read_baselines).transpose()?;
    let acquisition = |(at, date): (usize, &Date)| {
        let baseline = match &baselines {
            Some(all) => all.iter().find(|(listed, _)| listed.matches(date)).map(|it| it.1),
            None => own.get(at).copied().flatten(),
        };
        match (baseline, max_baseline, list) {
            (None, Some(_), Some(list)) => {
                bail!(in list, "{} has no baseline for {date}", list.display())
            }
            (None, Some(_), None) => Err(Error::usage(format!(
                "--max-baseline needs --baselines, since the stack gives none for {date}"
            ))),
            _ => Ok(Acquisition { day: date.day_number(), baseline }),
        }
    };
    dates.iter().enumerate().map(acquisition).collect()
}

/// List the pairs of dates that the network options choose
#[derive(Clone, Debug, clap::Args)]
pub struct PairsJob {
    /// The stack, whose pixels are not read.
    #[command(flatten)]
    pub stack: StackOptions,
    /// The network.
    #[command(flatten)]
    pub network: NetworkOptions,
}

impl PairsJob {
    /// Returns the stack's dates, the pairs among them, and the warnings about those.
    ///
    /// # Errors
    ///
    /// Fails if the inputs hold no stack, or if a list does not suit it.
    pub fn plan(&self) -> Result<(Vec<Date>, PairTable, Vec<String>)> {
        let listing = self.stack.list()?;
        let slcs = &listing.passes()?[0];
        let dates = Vec::from_iter(slcs.iter().map(|slc| slc.date));
        let table = self.among(slcs)?;
        let empty = table
            .pairs()
            .is_empty()
            .then(|| "the network options leave no pair of dates".to_owned());
        Ok((dates, table, listing.warnings().into_iter().chain(empty).collect()))
    }

    /// Chooses the pairs among the images of one burst.
    ///
    /// # Errors
    ///
    /// Fails if a list cannot be read or does not suit the dates.
    pub fn among(&self, slcs: &[DatedSlc]) -> Result<PairTable> {
        let dates = Vec::from_iter(slcs.iter().map(|slc| slc.date));
        self.network.table(&self.stack, &dates, &own_baselines(slcs))
    }

    /// Selects the pairs in a dataflow, and returns their sorted names on process 0.
    ///
    /// # Errors
    ///
    /// Fails if another process does.
    pub fn run(dates: Vec<Date>, table: PairTable, cluster: &Cluster) -> Result<Vec<String>> {
        let finished = cluster.run(
            move |scope, _| {
                let own = (0..dates.len()).skip(scope.index()).step_by(scope.peers());
                let items: Vec<_> = own
                    .map(|index| Indexed { index, part: 0, value: dates[index].to_string() })
                    .collect();
                let pairs = if scope.index() == 0 { table.pairs().to_vec() } else { Vec::new() };
                (items.to_stream(scope).select_pairs(pairs.to_stream(scope)))
                    .map(|(first, second)| format!("{}_{}", first.value, second.value))
                    .exchange(|_| 0)
            },
            || Ok(()),
        );
        let mut names = finished?.records;
        names.sort();
        Ok(names)
    }
}
