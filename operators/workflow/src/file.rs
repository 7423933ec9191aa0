//! The workflow file.

use swathflow_raster::source::read_text;

use crate::check::{check_reads, check_steps};
use crate::confinement::Confinement;
use crate::order::{Writers, in_order};
use crate::prelude::*;
use crate::step::StepSpec;
use crate::tasks::path_of;
use crate::trigger::Trigger;

const FORMAT: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Option<u32>,
    trigger: Option<Spanned<Trigger>>,
    #[serde(default)]
    step: Vec<StepSpec>,
}

#[derive(Deserialize)]
struct Versioned {
    version: Option<Spanned<u32>>,
}

/// A workflow file that has been checked.
#[derive(Clone, Debug)]
pub struct Workflow {
    pub(super) path: PathBuf,
    pub(super) trigger: Option<Trigger>,
    /// The steps, each after those that it needs.
    pub(super) steps: Vec<StepSpec>,
    pub(super) writers: Writers,
    pub(super) confinement: Option<Confinement>,
}

impl Workflow {
    /// Reads and checks the file at `path`. With a `confinement`, it may name only the programs that are
    /// allowed.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, or has a mistake. The message then names its line.
    pub fn read(path: &Path, confinement: Option<&Confinement>) -> Result<Self> {
        let text = read_text(path)?;
        Self::parse(&text, path, confinement).map_err(|mistake| {
            let line = mistake.line_in(&text).map(|line| format!(": line {line}"));
            let place = format!("{}{}", path.display(), line.unwrap_or_default());
            Error::failed(mistake.message).within(place).in_file(path)
        })
    }

    /// Tells whether the workflow waits for files or for a time.
    pub fn has_trigger(&self) -> bool {
        self.trigger.is_some()
    }

    /// Describes in words what its trigger would wait for from now, if it has one.
    pub fn waits_for(&self) -> Option<String> {
        let trigger = self.trigger.as_ref()?;
        Some(trigger.describe(trigger.next_after(jiff::Timestamp::now()).ok()?.as_ref()))
    }

    /// Returns the folder whose files start it, if any does.
    pub(super) fn trigger_folder(&self) -> Result<Option<PathBuf>> {
        let given = self.trigger.as_ref().and_then(|trigger| trigger.files.as_ref());
        given.map(|given| Ok(self.folder().join(path_of(given)?))).transpose()
    }

    /// Returns the folder that the workflow's paths are relative to.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// Checks `text` as [`read`](Self::read) would if it were the file at `path`.
    ///
    /// # Errors
    ///
    /// Fails at the first mistake.
    pub fn parse(
        text: &str,
        path: &Path,
        confinement: Option<&Confinement>,
    ) -> Result<Self, Diagnostic> {
        let of_toml = |error: toml::de::Error| {
            let message = error.message().trim().replace('\n', "; ");
            let missing =
                message.strip_prefix("missing field ").map(|key| key.trim_matches('`').to_owned());
            Diagnostic { key: missing, ..Diagnostic::new(error.span(), message) }
        };
        let Versioned { version } = toml::from_str(text).map_err(of_toml)?;
        if let Some(version) = version.filter(|version| *version.get_ref() != FORMAT) {
            let span = version.span();
            reject!(span, "it has version {version}, and this swathflow reads version {FORMAT}");
        }
        let File { trigger, step: steps, .. } = toml::from_str(text).map_err(of_toml)?;
        if let Some((span, own)) = trigger.as_ref().map(|it| (it.span(), it.get_ref())) {
            match (&own.files, &own.cron, &own.time_zone) {
                (None, None, _) => {
                    reject!(span => "trigger.files", "a trigger needs `files` or `cron`")
                }
                (_, Some(_), None) => {
                    reject!(span => "trigger.time-zone", "`cron` needs a `time-zone`, such as \"UTC\"")
                }
                _ => {}
            }
        }
        if steps.is_empty() {
            reject!(None, "it has no [[step]]");
        }
        let path = std::path::absolute(path).map_err(|cause| Diagnostic::new(None, cause))?;
        check_steps(&steps, path.parent().unwrap_or(&path), confinement)?;
        let steps = in_order(steps)?;
        let writers = Writers::of(&steps);
        check_reads(&steps, &writers)?;
        let trigger = trigger.map(Spanned::into_inner);
        Ok(Self { path, trigger, steps, writers, confinement: confinement.cloned() })
    }
}
