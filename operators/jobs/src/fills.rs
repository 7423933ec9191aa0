//! Reports the untagged fills that a step's readers took for no data.

use swathflow_raster::source::{FillSearch, FillsFound};

use super::Step;

impl Step {
    /// Adds what `search` finds on any process to the summary, as `fills` and as warnings.
    pub(super) fn reporting_fills(mut self, search: FillSearch) -> Self {
        let work = self.work;
        self.work = Box::new(move |run| {
            work(run)?;
            let mut all = FillsFound::new();
            for (value, files) in run.cluster.gather(search.found())?.into_iter().flatten() {
                all.entry(value).or_default().extend(files);
            }
            for (value, files) in &all {
                let first = files.first().expect("a fill is in a file");
                let others = match files.len() - 1 {
                    0 => String::new(),
                    count => format!(" and {count} more file(s)"),
                };
                run.warn(format!(
                    "{value} is an untagged fill in {first}{others}, and is taken for no data; if it is data, give --nodata none"
                ));
            }
            if !all.is_empty() {
                run.fact("fills", Vec::from_iter(all.into_keys()));
            }
            Ok(())
        });
        self
    }
}
