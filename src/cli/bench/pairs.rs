//! Pair selection by itself: each item with the next three, and a product of each pair.

use std::sync::Arc;

use serde_bytes::ByteBuf;
use serde_json::json;
use swathflow::pairs::{CartesianPairs, Indexed, Pair, SelectPairs};
use swathflow::tiles::prelude::*;

use crate::cli::processes::Processes;
use crate::cli::report::print;

const NEAREST: usize = 3;
const ITEM_BYTES: usize = 1024;

#[derive(clap::Args)]
pub struct Pairs {
    /// The number of items
    #[arg(long, value_name = "N")]
    items: usize,
    /// Filter all pairs, and do not join on the table
    #[arg(long)]
    cartesian: bool,
    #[command(flatten)]
    processes: Processes,
}

fn product((first, second): Pair<Arc<ByteBuf>>) -> u64 {
    let bytes = first.value.iter().zip(&second.value[..]);
    bytes.map(|(&one, &other)| u64::from(one) * u64::from(other)).sum()
}

impl Pairs {
    pub fn run(&self) -> Result<()> {
        let (cluster, _) = self.processes.join(|| Ok(()))?;
        let Self { items: count, cartesian, .. } = *self;
        let output = cluster.run(
            move |scope, _| {
                let own = count * scope.index() / scope.peers()
                    ..count * (scope.index() + 1) / scope.peers();
                let value = |index| Arc::new(vec![index as u8; ITEM_BYTES].into());
                let item = move |index| Indexed { index, part: 0, value: value(index) };
                let following = move |first| {
                    (first + 1..count).take(NEAREST).map(move |second| (first, second))
                };
                let items = own.clone().map(item).to_stream(scope);
                let table = own.flat_map(following).to_stream(scope);
                if cartesian { items.cartesian_pairs(table) } else { items.select_pairs(table) }
                    .map(product)
            },
            || Ok(()),
        )?;
        let checksum: u64 = cluster.gather(output.records.iter().sum::<u64>())?.iter().sum();
        let mut summary = json!(cluster.usage());
        summary["checksum"] = checksum.into();
        if cluster.process() == 0 { print(&format!("{summary}\n")) } else { Ok(()) }
    }
}
