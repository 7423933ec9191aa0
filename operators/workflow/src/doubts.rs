//! The parts of a valid workflow that would fail in a run now, or that look like slips.

use crate::file::Workflow;
use crate::prelude::*;
use crate::step::{OUTPUT_OPTIONS, normalized};
use crate::tasks::path_of;
use crate::template::placeholders;

impl Workflow {
    /// Lists the inputs that are not there and that no step writes, and the steps that ignore the one before them.
    pub fn doubts(&self) -> Vec<Diagnostic> {
        let mut all = Vec::new();
        let is_absent = |path: &Path| !vsi::is_on_store(path) && vsi::stat(path).is_none();
        let options = self.steps.iter().flat_map(|step| &step.options);
        let further = options.filter(|(key, _)| OUTPUT_OPTIONS.contains(&key.get_ref().as_str()));
        let further =
            BTreeSet::from_iter(further.filter_map(|(_, value)| value.as_str().map(normalized)));
        let is_written = |path: &str| {
            self.writers.first(path, 0).is_some() || further.contains(&normalized(path))
        };
        for step in &self.steps {
            for (path, span) in step.reads().filter(|(path, _)| !is_written(path)) {
                let is_plain =
                    placeholders(path).next().is_none() && !path.contains(['*', '?', '[', ':']);
                if is_plain && path_of(path).is_ok_and(|it| is_absent(&self.folder().join(it))) {
                    all.push(Diagnostic::new(
                        span,
                        format!("there is no {path}, and no step writes it"),
                    ));
                }
            }
            if let Some((earlier, (path, span))) = step.after.first().zip(step.reads().next())
                && !step.reads().any(|(path, _)| is_written(path))
            {
                let message = format!(
                    "{} comes after {earlier}, but reads {path}, which no step writes",
                    step.name()
                );
                all.push(Diagnostic::new(span, message));
            }
        }
        if let Some(folder) = self.trigger_folder().ok().flatten().filter(|it| is_absent(it)) {
            let message = format!("there is no folder {} yet", folder.display());
            all.push(Diagnostic::new(None, message).about("trigger.files"));
        }
        all
    }
}
