//! The description of a raw Sentinel-1 product.

use std::collections::BTreeSet;
use std::path::Path;

use swathflow::formats::sentinel1::Product;
use swathflow::tiles::Result;

use super::facts::Facts;

const ANNOTATIONS: &str = "the annotations";

pub fn describe(path: &Path, polarisation: Option<&str>) -> Result<Facts> {
    let (product, mut facts) = (Product::open(path, polarisation)?, Facts::default());
    let ([start, stop], first) = (product.span(), &product.swaths[0].0);
    facts.add("file", path.to_string_lossy(), "");
    facts.add("kind", "raw Sentinel-1 IW SLC product", "");
    facts.add("satellite", product.mission(), ANNOTATIONS);
    facts.add("processor", format!("IPF {:.2}", product.ipf_version), "the manifest");
    facts.add("start", format!("{start:.0}"), ANNOTATIONS);
    facts.add("stop", format!("{stop:.0}"), ANNOTATIONS);
    let tracks = BTreeSet::from_iter(product.bursts().map(|burst| burst.id.track()));
    facts.add(
        "track",
        Vec::from_iter(tracks.iter().map(u32::to_string)).join(", "),
        "the bursts' ids",
    );
    facts.add("pass", if first.is_ascending { "ascending" } else { "descending" }, ANNOTATIONS);
    facts.add("polarisations", product.polarisations.clone(), "the names of the annotations");
    facts.add("wavelength", first.bursts[0].radar.wavelength, ANNOTATIONS);
    facts.add(
        "footprint",
        product.footprint().map(|it| format!("{it:.3}")),
        "the orbit, as W,S,E,N",
    );
    facts.add("orbit_file", product.needed_orbit_file(), "");
    facts.add_all("warnings", product.antenna_flaw().map(|flaw| format!("it {flaw}")));
    facts.add("bursts", product.bursts().count(), ANNOTATIONS);
    for (swath, measurement) in &product.swaths {
        let pixels = if measurement.is_some() { "" } else { ", without pixels" };
        for burst in &swath.bursts {
            facts.add_row(format!(
                "{}  {:.3}  {}{pixels}",
                burst.id,
                burst.start.time(),
                burst.radar.size
            ));
        }
    }
    facts.add_list("bursts", product.bursts().map(|burst| burst.id.to_string()));
    Ok(facts)
}
