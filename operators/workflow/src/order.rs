//! The order of a workflow's steps, and which of them writes what.

use crate::prelude::*;
use crate::step::{StepSpec, normalized};
use crate::template::placeholders;

/// Sorts `steps` so that each comes after those that it needs, and otherwise as in the file.
pub(super) fn in_order(steps: Vec<StepSpec>) -> Result<Vec<StepSpec>, Diagnostic> {
    let indices: HashMap<_, _> = steps.iter().map(StepSpec::name).zip(0..).collect();
    let mut unmet = vec![0; steps.len()];
    let mut followers = vec![Vec::new(); steps.len()];
    for (at, step) in steps.iter().enumerate() {
        for (name, _) in step.needs() {
            unmet[at] += 1;
            followers[indices[name]].push(at);
        }
    }
    let mut ready = BTreeSet::from_iter((0..steps.len()).filter(|&at| unmet[at] == 0));
    let mut ranks = vec![usize::MAX; steps.len()];
    for rank in 0.. {
        let Some(at) = ready.pop_first() else { break };
        ranks[at] = rank;
        for &follower in &followers[at] {
            unmet[follower] -= 1;
            ready.extend((unmet[follower] == 0).then_some(follower));
        }
    }
    let awaited = |at: usize| {
        steps[at].needs().map(|(name, span)| (indices[name], span)).find(|it| unmet[it.0] > 0)
    };
    let mut path = Vec::from_iter(unmet.iter().position(|&count| count > 0));
    let mut visited = BTreeSet::from_iter(path.clone());
    while let Some((next, span)) = path.last().and_then(|&at| awaited(at)) {
        path.push(next);
        if !visited.insert(next) {
            let cycle = path.iter().skip_while(|&&at| at != next).map(|&at| steps[at].name());
            let mut names = Vec::from_iter(cycle);
            if names.len() > 12 {
                names.splice(5..names.len() - 5, ["..."]);
            }
            reject!(span, "the steps form a cycle: {}", names.join(" after "));
        }
    }
    Ok(BTreeMap::from_iter(ranks.into_iter().zip(steps)).into_values().collect())
}

/// The steps' indices, by the part of their output that has no placeholder.
#[derive(Clone, Debug)]
pub(super) struct Writers(HashMap<PathBuf, Vec<(usize, OutputPattern)>>);

impl Writers {
    pub fn of(steps: &[StepSpec]) -> Self {
        let mut writers = HashMap::<_, Vec<_>>::new();
        for (at, written) in steps.iter().map(OutputPattern::of).enumerate() {
            writers.entry(written.fixed.clone()).or_default().push((at, written));
        }
        Self(writers)
    }

    /// Returns the index of the first step, from `start` on, that writes `path`.
    pub fn first(&self, path: &str, start: usize) -> Option<usize> {
        let tidy = normalized(path);
        let first_of = |all: &Vec<(usize, OutputPattern)>| {
            let later = &all[all.partition_point(|(at, _)| *at < start)..];
            let is_folder = all[0].1.fixed == tidy;
            later.iter().find(|(_, it)| is_folder || it.has_ending_of(path)).map(|(at, _)| *at)
        };
        let folders = tidy.ancestors().filter(|it| !it.as_os_str().is_empty());
        folders.filter_map(|folder| first_of(self.0.get(folder)?)).min()
    }
}

/// The paths that a step writes: all within one path or, if it has many outputs, the files there with one
/// ending.
#[derive(Clone, Debug)]
pub(super) struct OutputPattern {
    pub fixed: PathBuf,
    ending: String,
}

impl OutputPattern {
    pub fn of(step: &StepSpec) -> Self {
        let own = normalized(step.output.get_ref());
        let is_fixed =
            |part: &&std::path::Path| placeholders(&part.to_string_lossy()).next().is_none();
        let fixed = own.ancestors().find(is_fixed).unwrap_or("".as_ref()).to_owned();
        let ending =
            own.to_string_lossy().rsplit('}').next().filter(|_| fixed != own).map(str::to_owned);
        Self { fixed, ending: ending.unwrap_or_default() }
    }

    fn has_ending_of(&self, path: &str) -> bool {
        path.as_bytes().ends_with(self.ending.as_bytes())
    }

    pub fn includes(&self, path: &str) -> bool {
        let is_within = normalized(path).starts_with(&self.fixed) && self.has_ending_of(path);
        !self.fixed.as_os_str().is_empty() && (normalized(path) == self.fixed || is_within)
    }
}
