use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser};
use swathflow_insar::options::{InvertMethod, LinkMethod, UnwrapMethod};

use crate::prelude::*;
use crate::{InvertOptions, LinkJob, NetworkOptions, ProductOptions};

/// Turn a stack of SLCs, or raw Sentinel-1 products, into time series, a velocity map and a report
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(mut_arg("method", |of_link| of_link.long("link-method").hide(true)))]
#[serde(rename_all = "kebab-case")]
pub struct DisplacementJob {
    /// Write the stages in DIR/link, DIR/interfere and DIR/unwrap. They are then made whole at each change
    #[arg(long)]
    pub keep: bool,
    /// The methods of linking, unwrapping and inverting, in any order [default: emi,merge,robust]
    #[arg(long = "method", value_name = "M,...", value_delimiter = ',', value_parser = PossibleValuesParser::new(method_names()))]
    #[serde(skip)]
    pub methods: Vec<String>,
    /// The unwrapping, unless `methods` names another.
    #[arg(skip)]
    pub unwrap_method: UnwrapMethod,
    /// The solver of each pixel's pairs, unless `methods` names another.
    #[arg(skip)]
    pub invert_method: InvertMethod,
    /// The stack, the output, and how it is linked.
    #[command(flatten)]
    #[serde(flatten)]
    pub link: LinkJob,
    /// The pairs.
    #[command(flatten)]
    #[serde(flatten)]
    pub network: NetworkOptions,
    /// The reference and the corrections.
    #[command(flatten)]
    #[serde(flatten)]
    pub series: InvertOptions,
    /// The DEM and the orbits, if the inputs are raw products.
    #[command(flatten)]
    #[serde(flatten)]
    pub products: ProductOptions,
}

fn method_names() -> Vec<PossibleValue> {
    fn of<M: ValueEnum>() -> Vec<PossibleValue> {
        M::value_variants().iter().filter_map(M::to_possible_value).collect()
    }
    [of::<LinkMethod>(), of::<UnwrapMethod>(), of::<InvertMethod>()].concat()
}

/// Picks the one of `names` that is a method of this kind, or else `usual`.
fn method_among<M: ValueEnum>(names: &[String], usual: M) -> Result<M> {
    let mut own = names.iter().filter_map(|name| Some((name, M::from_str(name, false).ok()?)));
    match (own.next(), own.next()) {
        (Some((one, _)), Some((other, _))) => {
            Err(Error::usage(format!("--method has both {one} and {other} for one stage")))
        }
        (found, _) => Ok(found.map_or(usual, |(_, method)| method)),
    }
}

impl DisplacementJob {
    /// Creates the job with the defaults for all that follows linking.
    pub fn new(link: LinkJob) -> Self {
        Self {
            keep: false,
            methods: Vec::new(),
            unwrap_method: UnwrapMethod::default(),
            invert_method: InvertMethod::default(),
            link,
            network: NetworkOptions::default(),
            series: InvertOptions::default(),
            products: ProductOptions::default(),
        }
    }

    /// Puts each method in its place and fills in the defaults, so that equal work has equal parameters.
    pub(super) fn resolved(&self) -> Result<Self> {
        let mut job = Self {
            unwrap_method: method_among(&self.methods, self.unwrap_method)?,
            invert_method: method_among(&self.methods, self.invert_method)?,
            network: self.network.resolved(),
            ..self.clone()
        };
        job.link.linking.method = method_among(&self.methods, job.link.linking.method)?;
        Ok(job)
    }
}
