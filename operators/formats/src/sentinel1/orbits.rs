//! State vectors, and the choice among the orbit files in a folder.

use std::sync::LazyLock;

use jiff::civil::DateTime;
use regex_lite::Regex;
use swathflow_kernels::tops::{Ephemeris, State, Vector};
use swathflow_raster::Archive;

use super::Product;
use super::xml::{Element, XmlFile, seconds};
use crate::prelude::*;

/// The seconds by which a file's vectors must reach past a product at both ends.
const SPARE: f64 = 40.0;
/// The longest gap between vectors near a product, in seconds.
const LONGEST_GAP: f64 = 35.0;
/// The deepest that orbit files lie, as in SNAP's `POEORB/S1A/2023/09/`.
const DEPTH: usize = 5;

/// A file's name: its satellite, its kind, when it was made, and the time that it is for.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)(S1[A-Z])_OPER_AUX_([A-Z]{6})_[A-Z_]{4}_(\w{15})_V(\w{15})_(\w{15})")
        .expect("the pattern is valid")
});

/// A satellite's Earth-fixed positions and velocities, in order of time.
#[derive(Clone, Debug, Default)]
pub(super) struct StateVectors(Vec<(DateTime, State)>);

impl StateVectors {
    /// Reads the `orbitList` of an annotation.
    pub fn of_annotation(list: Element) -> Result<Self> {
        Self::read(list.all("orbit"), |it| {
            let part = |name| vector(it.first(name)?, ["x", "y", "z"]);
            Ok((it.time("time")?, [part("position")?, part("velocity")?]))
        })
    }

    fn read<'a>(
        vectors: impl Iterator<Item = Element<'a>>,
        read: fn(Element<'a>) -> Result<(DateTime, State)>,
    ) -> Result<Self> {
        let mut all = vectors.map(read).collect::<Result<Vec<_>>>()?;
        all.sort_by_key(|(time, _)| *time);
        all.dedup_by(|later, earlier| seconds(earlier.0, later.0) < 1e-3);
        Ok(Self(all))
    }

    /// Fits the path around `centre`, in seconds from `start`, unless there are too few vectors.
    pub fn fit(&self, start: DateTime, centre: f64) -> Option<Ephemeris> {
        // Stamps are rounded to a microsecond, which is 8 mm, and the true steps are even.
        let first = self.0.first()?.0;
        let even = |time| (seconds(first, time) * 1e3).round() / 1e3;
        let jitter =
            self.0.iter().map(|(time, _)| seconds(first, *time) - even(*time)).sum::<f64>()
                / self.0.len() as f64;
        let timed = self
            .0
            .iter()
            .map(|&(time, state)| (seconds(start, first) + jitter + even(time), state));
        Ephemeris::fit(&Vec::from_iter(timed), centre)
    }

    /// Tells whether the vectors reach over `span` with `spare` seconds at both ends, and leave no gap.
    pub fn cover(&self, [start, end]: [DateTime; 2], spare: f64) -> bool {
        let first = self.0.iter().rposition(|it| seconds(it.0, start) >= spare);
        let last = self.0.iter().position(|it| seconds(end, it.0) >= spare);
        let is_dense = |(first, last)| {
            self.0[first..=last].windows(2).all(|two| seconds(two[0].0, two[1].0) < LONGEST_GAP)
        };
        first.zip(last).is_some_and(is_dense)
    }
}

fn vector(within: Element, [x, y, z]: [&'static str; 3]) -> Result<Vector> {
    Ok(Vector([within.number(x)?, within.number(y)?, within.number(z)?]))
}

/// The vectors that one product is processed with.
#[derive(Clone, Debug)]
pub(super) struct OrbitFile {
    pub path: PathBuf,
    pub vectors: StateVectors,
    /// The first quality other than nominal among those vectors.
    pub flaw: Option<String>,
    /// The rank of its kind, from 0 for the best, and when it was made.
    rank: (usize, std::cmp::Reverse<String>),
}

/// The orbit files in a folder.
pub(super) struct OrbitFolder {
    folder: PathBuf,
    files: Vec<PathBuf>,
}

impl OrbitFolder {
    /// Lists the files at or below `path`.
    pub fn open(path: &Path, folders: &Folders) -> Result<Self> {
        let is_folder = !vsi::is_file(path);
        if is_folder {
            folders.list(path)?;
        }
        let mut files = files_below(path, DEPTH, folders);
        files.retain(|file| {
            !is_folder || [".eof", ".eof.zip"].iter().any(|end| lower_name(file).ends_with(end))
        });
        Ok(Self { folder: path.to_owned(), files })
    }

    /// Finds the best file for `product`: one without flaws, precise before
    /// restituted, and then the newest. Returns `None` only if there are no files at all.
    pub fn best(&self, product: &Product) -> Result<Option<OrbitFile>> {
        let (mission, span) = (product.mission(), product.span());
        let stamps = span.map(|time| time.strftime("%Y%m%dT%H%M%S").to_string());
        // A name may promise more than its file holds, but not less.
        let may_cover = |file: &&PathBuf| {
            NAME.captures(&name(file).to_uppercase())
                .is_none_or(|it| &it[1] == mission && it[4] <= *stamps[0] && it[5] >= *stamps[1])
        };
        let candidates = Vec::from_iter(self.files.iter().filter(may_cover));
        let read =
            candidates.iter().map(|file| read(file, mission, span)).collect::<Result<Vec<_>>>()?;
        let best =
            read.into_iter().flatten().min_by_key(|file| (file.flaw.is_some(), file.rank.clone()));
        if best.is_some() || self.files.is_empty() {
            return Ok(best);
        }
        let lacking = match candidates.first() {
            Some(file) => format!("the vectors of the orbit file {} do not", file.display()),
            None => format!("the orbit files in {} do not", self.folder.display()),
        };
        let (day, product_name) = (span[0].strftime("%Y%m%d"), product.path.display());
        bail!(
            in product.files[0],
            "{lacking} cover {mission} at {:.0}, the time of {product_name}; add {}, or use --exclude {day}",
            span[0],
            needed_file(mission, span[0])
        )
    }
}

/// Describes the orbit file that a product of `mission` at `time` needs.
pub(super) fn needed_file(mission: &str, time: DateTime) -> String {
    let [before, after] =
        [-1, 1].map(|days| time.saturating_add(jiff::Span::new().days(days)).strftime("%Y%m%d"));
    format!("{mission}_OPER_AUX_POEORB_OPOD_*_V{before}T*_{after}T*.EOF or a RESORB of that time")
}

/// Reads the vectors around `span`, unless the file is another satellite's or does not cover it.
fn read(path: &Path, mission: &str, span: [DateTime; 2]) -> Result<Option<OrbitFile>> {
    let file = match &*extension(path) {
        "zip" => {
            let mut archive = Archive::open(path)?;
            let Some(member) =
                archive.names().into_iter().find(|it| it.to_lowercase().ends_with(".eof"))
            else {
                refuse!(path, "holds no orbit file");
            };
            XmlFile {
                text: archive.read_text(&member)?,
                path: path.to_owned(),
                name: path.display().to_string(),
            }
        }
        _ => XmlFile::read(path)?,
    };
    file.parse(|root| {
        let header = |name| root.first(name).map(Element::text).unwrap_or_default();
        let letter = header("Mission").strip_prefix("Sentinel-1");
        // The fit takes sixteen vectors around each burst.
        let is_near = |it: &Element| {
            it.time("UTC")
                .map_or(true, |time| seconds(time, span[0]).max(seconds(span[1], time)) < 100.0)
        };
        let near = Vec::from_iter(root.first("List_of_OSVs")?.all("OSV").filter(is_near));
        let vectors = StateVectors::read(near.iter().copied(), |it| {
            Ok((it.time("UTC")?, [vector(it, ["X", "Y", "Z"])?, vector(it, ["VX", "VY", "VZ"])?]))
        })?;
        let qualities = near.iter().flat_map(|it| it.all("Quality")).map(Element::text);
        let flaw =
            qualities.into_iter().find(|quality| quality.contains("DEGRADED")).map(str::to_owned);
        let names = format!("{} {}", header("File_Name"), name(path)).to_uppercase();
        let (kind, made) = NAME
            .captures(&names)
            .map(|it| (it[2].to_owned(), it[3].to_owned()))
            .unwrap_or_default();
        let rank = ["POEORB", "MOEORB", "RESORB"].iter().position(|it| *it == kind).unwrap_or(3);
        let is_usable =
            letter.is_none_or(|letter| mission.ends_with(letter)) && vectors.cover(span, SPARE);
        Ok(is_usable.then(|| OrbitFile {
            path: path.to_owned(),
            vectors,
            flaw,
            rank: (rank, std::cmp::Reverse(made)),
        }))
    })
}
