//! One task of an external program: its inputs are staged, it is run and retried, and its result is published.

use std::fs::File;
use std::io::Read;
use std::iter::zip;

use serde_json::json;
use swathflow_raster::SampleType;
use swathflow_raster::output::{Format, InputFile, Manifest, deliver, exchange};
use swathflow_raster::source::{RasterFile, Stack};
use swathflow_tiles::{Rect, Shape};

use crate::prelude::*;
use crate::snapshot::Snapshot;
use crate::step::StepSpec;
use crate::subprocess::{self, find_program};
use crate::tasks::{Task, path_of};
use crate::template::{fill, placeholders};

const DEFAULT_LIMIT: Duration = Duration::from_secs(3600);
/// The wait before the first retry. Each later one is twice as long.
const FIRST_RETRY: Duration = Duration::from_millis(250);

/// A step's program, as this host has it.
#[derive(Clone)]
pub(super) struct Program {
    pub step: StepSpec,
    file: PathBuf,
    arguments: Vec<String>,
    /// The step's folder of logs.
    logs: PathBuf,
}

/// The file that a program has written, in a temporary folder that is removed on drop.
pub(super) struct ProgramOutput {
    pub path: PathBuf,
    pub attempts: u32,
    /// The first input, as the program got it.
    first_input: Option<PathBuf>,
    folder: tempfile::TempDir,
}

/// Tells whether an argument names a script or its settings, and not a file that the program may write.
fn is_script(path: &Path) -> bool {
    const EXTENSIONS: &str =
        "py sh bash csh awk sed r pl rb js m jl lua sql conf cfg ini toml yaml yml";
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let has_interpreter = || {
        let mut start = [0; 2];
        File::open(path).and_then(|mut it| it.read_exact(&mut start)).is_ok() && start == *b"#!"
    };
    path.is_file()
        && swathflow_raster::check_inside(path).is_ok()
        && (EXTENSIONS.split(' ').any(|known| extension == known) || has_interpreter())
}

impl Program {
    pub fn of(step: &StepSpec, run: &Path) -> Result<Self> {
        let mut words =
            step.program.iter().flat_map(|it| it.get_ref()).map(|it| it.get_ref().clone());
        let name = words.next().unwrap_or_default();
        let here = std::env::current_dir().context(|| "there is no folder")?;
        let Some(file) = find_program(&name, &here) else { bail!("there is no program `{name}`") };
        let logs = run.join(step.name());
        Ok(Self { step: step.clone(), file, arguments: words.collect(), logs })
    }

    pub fn output_type(&self) -> Option<SampleType> {
        SampleType::named(&format!("{:?}", self.step.output_type.as_ref()?.get_ref()))
    }

    /// Lists the files of the inputs: a raster's headers and sources too, and all that a folder holds.
    pub fn input_files(&self, task: &Task) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        if let Some(slcs) = &task.slcs {
            files.extend(Stack::open_apart(slcs)?.iter().flat_map(Stack::inputs));
        }
        for input in task.inputs.iter().filter(|_| task.slcs.is_none()) {
            let input = path_of(input)?;
            swathflow_raster::check_inside(&input)?;
            match self.step.staged_as() {
                Some(_) => files.extend(RasterFile::describe(&input)?.0.files),
                None if vsi::is_on_store(&input) => {
                    bail!("{} is on an object store, so it needs `stage`", input.display())
                }
                None if vsi::stat(&input).is_none() => {
                    bail!("the input {} does not exist", input.display())
                }
                None => match RasterFile::describe(&input).ok().filter(|_| input.is_file()) {
                    Some((raster, _)) => files.extend(raster.files),
                    None => files.extend(Snapshot::take(&[input], None)?.0.into_keys()),
                },
            }
        }
        Ok(files)
    }

    /// Describes `task`. The program's own file counts among the inputs, and so does any script that it is given.
    pub fn manifest(&self, task: &Task) -> Result<Manifest> {
        let mut files = self.input_files(task)?;
        files.push(self.file.clone());
        let named = self.arguments.iter().map(|it| it.rsplit('=').next().unwrap_or(it).into());
        let is_new_script = |path: &PathBuf| is_script(path) && !files.contains(path);
        files.extend(Vec::from_iter(named.filter(is_new_script)));
        let each = self.step.for_each();
        let arguments = self.arguments.iter().map(|argument| fill(argument, &task.values));
        let parameters = [
            ("program", json!(Vec::from_iter(arguments))),
            ("stage", json!(self.step.staged_as().map(Format::extension))),
            ("output-type", json!(self.output_type().map(SampleType::name))),
            ("fill", json!(self.fill().map(|fill| fill.to_string()))),
            ("output-nodata", json!(self.step.output_nodata.as_ref().map(ToString::to_string))),
            ("tile", json!(each.tile)),
            ("halo", json!(each.halo)),
        ];
        let given = parameters.into_iter().filter(|(_, value)| !value.is_null());
        let given = given.map(|(key, value)| (key.to_owned(), value));
        Ok(Manifest::new("run", given.collect(), &files))
    }

    /// Returns the start of the error for a task whose `count` attempts have all failed.
    pub fn after_attempts(count: u32) -> String {
        format!("after {count} attempts")
    }

    pub fn output_nodata(&self) -> Option<f64> {
        self.step.output_nodata.as_ref().map(|value| *value.get_ref())
    }

    fn fill(&self) -> Option<f64> {
        self.step.fill.as_ref().map(|fill| *fill.get_ref())
    }

    /// Runs the program for `task`, or for a `window` of that, until it succeeds or has no retries left.
    pub fn run(
        &self,
        task: &Task,
        window: Option<Rect>,
        log: &str,
        status: &Status,
    ) -> Result<ProgramOutput> {
        let retries = self.step.retries();
        let log = self.logs.join(format!("{log}.log"));
        let mut attempts = 1;
        loop {
            tracing::debug!("running {}, with the log {}", self.file.display(), log.display());
            match self.attempt(task, window, &log, status) {
                Ok(made) => return Ok(ProgramOutput { attempts, ..made }),
                Err(_) if attempts <= retries => {
                    status.check_for(FIRST_RETRY * (1 << (attempts - 1)))?
                }
                Err(error) if retries > 0 => {
                    return Err(error).context(|| Self::after_attempts(attempts));
                }
                Err(error) => return Err(error),
            }
            attempts += 1;
        }
    }

    fn attempt(
        &self,
        task: &Task,
        window: Option<Rect>,
        log: &Path,
        status: &Status,
    ) -> Result<ProgramOutput> {
        let failed = || "cannot make a folder for the program's files";
        let folder = tempfile::TempDir::with_prefix("swathflow-").context(failed)?;
        let (inputs, size) = self.stage(task, window, folder.path())?;
        let own_name = Path::new(&task.output).file_name().unwrap_or_default();
        let staged_name = |format: Format| format!("output.{}", format.extension()).into();
        let name = self.step.staged_as().map_or(own_name.to_owned(), staged_name);
        let path = folder.path().join("made").join(name);
        std::fs::create_dir(folder.path().join("made")).context(failed)?;

        // Absolute paths cannot be taken for options.
        let text = |path: &Path| {
            std::path::absolute(path).unwrap_or(path.into()).to_string_lossy().into_owned()
        };
        let mut values = task.values.clone();
        for (_, file) in values.iter_mut().filter(|(key, _)| key == "file") {
            *file = text(file.as_ref());
        }
        values.extend(inputs.first().map(|first| ("input".to_owned(), text(first))));
        values.extend((1..).zip(&inputs).map(|(at, input)| (format!("input{at}"), text(input))));
        if let Some(Shape { rows, cols }) = size {
            values.extend([("rows".into(), rows.to_string()), ("cols".into(), cols.to_string())]);
        }
        values.push(("output".to_owned(), text(&path)));
        let arguments = self.arguments.iter().flat_map(|argument| match &**argument {
            "{inputs}" => inputs.iter().map(|input| text(input)).collect(),
            _ => vec![fill(argument, &values)],
        });
        let prints =
            !self.arguments.iter().flat_map(|it| placeholders(it)).any(|key| key == "output");
        let limit = self.step.timeout.as_ref().map_or(DEFAULT_LIMIT, |it| it.get_ref().0);
        let stdout = prints.then_some(&*path);
        subprocess::run(&self.file, &Vec::from_iter(arguments), stdout, log, limit, status)?;
        if !path.is_file() {
            let (program, log) = (self.file.display(), log.display());
            bail!("{program} wrote no file at {{output}}; its log is {log}");
        }
        if let (Some(Format::Envi), Some(size), Some(stored)) =
            (self.step.staged_as(), size, self.output_type())
        {
            exchange::describe_raw(&path, size, stored)?;
        }
        if self.fill().is_some() {
            let marked =
                if task.slcs.is_some() { inputs[0].clone() } else { path_of(&task.inputs[0])? };
            exchange::restore_gaps(&path, &marked, window, self.output_nodata())
                .context(|| "the program's result")?;
        }
        Ok(ProgramOutput { path, attempts: 1, first_input: inputs.into_iter().next(), folder })
    }

    /// Copies the inputs to `folder`, if the step stages them. Returns the files that the program gets and, if
    /// they are staged, the size of the first.
    fn stage(
        &self,
        task: &Task,
        window: Option<Rect>,
        folder: &Path,
    ) -> Result<(Vec<PathBuf>, Option<Shape>)> {
        let inputs = task.input_paths()?;
        let Some(format) = self.step.staged_as() else { return Ok((inputs, None)) };
        let name = |at| folder.join(format!("input{at}.{}", format.extension()));
        let staged = Vec::from_iter((1..=inputs.len()).map(name));
        if let Some(slcs) = &task.slcs {
            let both = match slcs.iter().any(|it| it.slc.is_unaligned()) {
                true => Stack::open_apart(slcs)?,
                false => Stack::open(slcs, None).map(|it| vec![it.only(0), it.only(1)])?,
            };
            zip(both, &staged).try_for_each(|(slc, to)| exchange::stage_slc(slc, to))?;
        } else {
            let stage =
                |(from, to): (&PathBuf, &PathBuf)| exchange::stage(from, window, to, self.fill());
            zip(&inputs, &staged).try_for_each(stage)?;
        }
        let first = staged.first().map(|first| RasterFile::describe(first)).transpose()?;
        Ok((staged, first.map(|(file, _)| file.size)))
    }

    /// Moves the result of a whole `task` to its output, and returns its files. It replaces only the task's
    /// `own` files.
    pub fn publish(
        &self,
        task: &Task,
        made: &ProgramOutput,
        own: &[String],
    ) -> Result<Vec<PathBuf>> {
        let is_ours = |file: &Path| own.contains(&InputFile::of(file).path);
        let output = path_of(&task.output)?;
        if self.step.staged_as().is_none() {
            return deliver(&made.path, &output, is_ours);
        }
        let folder = made.folder.path().join("final");
        std::fs::create_dir(&folder).context(|| "cannot make a folder for the program's files")?;
        let copy = folder.join(output.file_name().unwrap_or_default());
        let dates = task.slcs.iter().flatten().map(|slc| slc.date.to_string());
        let tags = Vec::from_iter(["FIRST_DATE", "SECOND_DATE"].into_iter().zip(dates));
        exchange::complete(&made.path, made.first_input.as_deref(), &tags, &copy)
            .context(|| "the program's result")?;
        deliver(&copy, &output, is_ours)
    }
}
