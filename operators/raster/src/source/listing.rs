//! Which files make a stack, and their dates.

use std::path::{Path, PathBuf};

use swathflow_tiles::{Context, Result, bail};

use super::Date;

/// One acquisition's file.
#[derive(Clone, Debug)]
pub struct DatedFile {
    /// The first date in the file's own name. It has a time only if another file shares the day.
    pub date: Date,
    /// The file.
    pub path: PathBuf,
}

/// The files of the stack that `inputs` name, in order of time, less the dates in `exclude`.
///
/// From a folder it takes the GeoTIFF and ENVI files that have a date in their name and are not named
/// after a pair of dates.
pub fn list_stack(inputs: &[PathBuf], exclude: &[Date]) -> Result<Vec<DatedFile>> {
    let mut stack = Vec::new();
    for input in inputs {
        if input.metadata().context(|| format!("cannot open {}", input.display()))?.is_dir() {
            stack.extend(list_folder(input)?);
        } else if let Some(date) = date_of(input) {
            stack.push(DatedFile { date, path: input.clone() });
        } else {
            bail!("{} does not have one date in its name, such as 20180106", input.display());
        }
    }
    if let Some(absent) =
        exclude.iter().find(|date| !stack.iter().any(|file| file.date.matches(date)))
    {
        bail!("--exclude names {absent}, which is not a date of the stack");
    }
    stack.retain(|file| !exclude.iter().any(|date| file.date.matches(date)));
    if stack.is_empty() {
        bail!("--exclude leaves no date");
    }
    stack.sort_by(|one, other| (one.date, &one.path).cmp(&(other.date, &other.path)));
    if let Some([one, other]) = stack.windows(2).find(|pair| pair[0].date.matches(&pair[1].date)) {
        bail!(
            "{} and {} have the same date, {}; list the files to use",
            one.path.display(),
            other.path.display(),
            one.date
        );
    }
    for same_day in stack.chunk_by_mut(|one, other| one.date.day == other.date.day) {
        if let [only] = same_day {
            only.date.time = None;
        }
    }
    Ok(stack)
}

fn list_folder(folder: &Path) -> Result<Vec<DatedFile>> {
    let unreadable = || format!("cannot list {}", folder.display());
    let mut files = Vec::new();
    for entry in folder.read_dir().context(unreadable)? {
        let path = entry.context(unreadable)?.path();
        let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if let (false, Some(date)) = (hidden || path.is_dir() || !is_raster(&path), date_of(&path))
        {
            files.push(DatedFile { date, path });
        }
    }
    if files.is_empty() {
        bail!(
            "{} holds no GeoTIFF or ENVI file with a date in its name, such as 20180106.tif",
            folder.display()
        );
    }
    Ok(files)
}

/// An interferogram's name has two days side by side.
fn date_of(path: &Path) -> Option<Date> {
    let name = path.file_name()?.to_string_lossy();
    let mut dates = Date::find_all(&name);
    let (first, place) = dates.next()?;
    let paired = |(second, next): (Date, std::ops::Range<usize>)| {
        next.start == place.end + 1
            && (first.time.is_none() || second.time.is_none() || place.start == 0)
    };
    (!dates.next().is_some_and(paired)).then_some(first)
}

/// A data file that has lost its header counts too, so that it is named and not silently left out.
fn is_raster(path: &Path) -> bool {
    const RASTERS: [&str; 6] = ["tif", "tiff", "slc", "rslc", "img", "bsq"];
    const SIDECARS: [&str; 16] = [
        "hdr", "xml", "ovr", "aux", "msk", "sta", "enp", "sml", "par", "rsc", "vrt", "txt", "json",
        "png", "jpg", "log",
    ];
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let has_header = |suffix: &str| {
        let mut appended = path.as_os_str().to_owned();
        appended.push(format!(".{suffix}"));
        Path::new(&appended).exists() || path.with_extension(suffix).exists()
    };
    RASTERS.contains(&&*extension)
        || !SIDECARS.contains(&&*extension) && (has_header("hdr") || has_header("HDR"))
}
