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

/// What was found of a stack.
#[derive(Clone, Debug)]
pub struct Listing {
    /// In order of time.
    pub files: Vec<DatedFile>,
    /// Files in its folders that look like another date's, and were not taken.
    pub passed_over: Vec<PathBuf>,
}

impl Listing {
    /// One line on the files that were passed over, if any were.
    pub fn warning(&self) -> Option<String> {
        let (first, count) = (self.passed_over.first()?.display(), self.passed_over.len());
        Some(format!(
            "passed over {count} file(s) such as {first}, with no valid date or not GeoTIFF or ENVI; `swathflow info` lists them"
        ))
    }
}

/// The files of the stack that `inputs` name, in order of time, less the dates in `exclude`.
///
/// From a folder it takes the GeoTIFF and ENVI files that have a date in their name and are not named
/// after a pair of dates.
pub fn list_stack(inputs: &[PathBuf], exclude: &[Date]) -> Result<Listing> {
    let (mut stack, mut passed_over) = (Vec::new(), Vec::new());
    for input in inputs {
        if input.metadata().context(|| format!("cannot open {}", input.display()))?.is_dir() {
            let listing = list_folder(input)?;
            stack.extend(listing.files);
            passed_over.extend(listing.passed_over);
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
    Ok(Listing { files: stack, passed_over })
}

fn list_folder(folder: &Path) -> Result<Listing> {
    let unreadable = || format!("cannot list {}", folder.display());
    let (mut files, mut passed_over) = (Vec::new(), Vec::new());
    for entry in folder.read_dir().context(unreadable)? {
        let path = entry.context(unreadable)?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let has_eight_digits =
            name.split(|letter: char| !letter.is_ascii_digit()).any(|digits| digits.len() == 8);
        match date_of(&path) {
            _ if name.starts_with('.') || path.is_dir() => {}
            Some(date) if is_raster(&path) => files.push(DatedFile { date, path }),
            Some(_) => passed_over.push(path),
            None if has_eight_digits && Date::find_all(&name).next().is_none() => {
                passed_over.push(path)
            }
            None => {}
        }
    }
    if files.is_empty() {
        bail!(
            "{} holds no GeoTIFF or ENVI file with one date in its name, such as 20180106.tif",
            folder.display()
        );
    }
    // The rest of a date's files are its sidecars.
    passed_over.retain(|path| {
        date_of(path).is_none_or(|date| !files.iter().any(|file| file.date.matches(&date)))
    });
    passed_over.sort();
    Ok(Listing { files, passed_over })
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
pub(super) fn is_raster(path: &Path) -> bool {
    const RASTERS: [&str; 8] = ["tif", "tiff", "gtiff", "cslc", "slc", "rslc", "img", "bsq"];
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
