//! The tasks of one step: one, or one for each file or pair that is there now.

use swathflow_raster::source::DatedSlc;

use crate::prelude::*;
use crate::step::StepSpec;
use crate::template::fill;

#[derive(Clone, Debug)]
pub(super) struct Task {
    /// The name of its file or pair, or of its step.
    pub name: String,
    pub inputs: Vec<String>,
    /// The two SLCs of its pair, if they are its inputs.
    pub slcs: Option<[DatedSlc; 2]>,
    pub output: String,
    /// The values of its placeholders.
    pub values: Vec<(String, String)>,
}

impl Task {
    pub fn input_paths(&self) -> Result<Vec<PathBuf>> {
        self.inputs.iter().map(|input| path_of(input)).collect()
    }
}

/// Lists which of `count` tasks are assigned to `worker`, where each process has cores for so many `workers`. They
/// go round the processes first, so that a few tasks use all hosts.
pub(super) fn assigned(
    count: usize,
    worker: usize,
    workers: &[usize],
) -> impl Iterator<Item = usize> + use<> {
    let threads = workers.iter().copied().fold(1, usize::max);
    let round = |thread| {
        let processes = (0..workers.len()).filter(move |&process| thread < workers[process]);
        processes.map(move |process| process * threads + thread)
    };
    let first = (0..threads).flat_map(round).position(|other| other == worker);
    (first.unwrap_or(count)..count).step_by(workers.iter().sum())
}

pub(super) fn path_of(text: &str) -> Result<PathBuf> {
    vsi::path_of(text.as_ref())
}

fn text_of(path: &Path) -> Result<String> {
    let text = path.to_str().ok_or("its name is not UTF-8").context(|| path.display())?;
    Ok(vsi::shown(text))
}

impl StepSpec {
    pub fn tasks(&self) -> Result<Vec<Task>> {
        let task = |name: &str, more: &[(&str, String)], own_inputs: Vec<String>| {
            let named = self.for_each.as_ref().map(|_| ("name", name.to_owned()));
            let values = more.iter().cloned().chain(named);
            let values = Vec::from_iter(values.map(|(key, value)| (key.to_owned(), value)));
            let filled = |text: &Spanned<String>| fill(text.get_ref(), &values);
            let given = self.inputs.as_ref().map(|inputs| inputs.iter().map(filled).collect());
            let (inputs, output) = (given.unwrap_or(own_inputs), filled(&self.output));
            Task { name: name.to_owned(), inputs, slcs: None, output, values }
        };
        let mut tasks = Vec::new();
        if let Some(pattern) = self.for_each().file {
            for file in matching(&pattern)? {
                let own = file.file_name().unwrap_or_default().to_string_lossy();
                let file = text_of(&file)?;
                let name = name_of(&own, pattern.rsplit('/').next().unwrap_or_default());
                tasks.push(task(name, &[("file", file.clone())], vec![file]));
            }
        } else if let Some(job) = self.pairs_job().map_err(|it| Error::usage(it.message))? {
            let listing = job.stack.list()?;
            let all = listing.slcs()?;
            for &(one, other) in job.among(all)?.pairs() {
                let slcs = [one, other].map(|at| all[at].clone());
                let [first, second] = slcs.each_ref().map(|slc| slc.date.to_string());
                let files = slcs.iter().map(|slc| text_of(slc.path())).collect::<Result<_>>()?;
                let name = format!("{first}_{second}");
                let own = task(&name, &[("first", first), ("second", second)], files);
                tasks.push(Task { slcs: self.inputs.is_none().then_some(slcs), ..own });
            }
        } else {
            tasks.push(task(self.name(), &[], Vec::new()));
        }
        let mut outputs = BTreeMap::new();
        for task in &tasks {
            if let Some(other) = outputs.insert(&task.output, &task.name) {
                bail!("{other} and {} would both write {}", task.name, task.output);
            }
        }
        Ok(tasks)
    }
}

/// Returns a file's name less the ending that `pattern` spells out, or else less its extension.
fn name_of<'a>(file: &'a str, pattern: &str) -> &'a str {
    let ending = pattern.rsplit(['*', '?', ']']).next();
    let ending = ending.filter(|ending| ending.len() < pattern.len() && !ending.is_empty());
    let cut = ending.and_then(|ending| file.strip_suffix(ending)).filter(|name| !name.is_empty());
    cut.or(file.rsplit_once('.').map(|(stem, _)| stem)).unwrap_or(file)
}

fn matching(pattern: &str) -> Result<Vec<PathBuf>> {
    let (folder, names) = pattern.split_at(pattern.rfind('/').map_or(0, |at| at + 1));
    let names = glob::Pattern::new(names).context(|| pattern)?;
    let mut files = vsi::list(&path_of(folder)?)?;
    files.retain(|file| names.matches(&file.file_name().unwrap_or_default().to_string_lossy()));
    Ok(files)
}

#[test]
fn tasks_go_round_the_hosts_and_only_to_workers_that_have_a_core() {
    let tasks = [0, 1, 2, 3].map(|worker| Vec::from_iter(assigned(5, worker, &[1, 2])));
    assert_eq!(tasks, [vec![0, 3], vec![], vec![1, 4], vec![2]]);
}
