use std::path::PathBuf;

use serde_json::{Value, json};
use swathflow::raster::Georeferencing;
use swathflow::raster::source::{Date, RasterFile, Scene, Selection, Stack, list_stack};
use swathflow::tiles::Result;

#[derive(clap::Args)]
pub struct Info {
    /// Images, or a stack as a folder or a list of files
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Leave these dates out of a stack
    #[arg(long, value_name = "D,...", value_delimiter = ',')]
    exclude: Vec<Date>,
}

/// A fact's name, its value and where it came from.
type Fact = (&'static str, Value, String);

impl Info {
    pub fn describe(&self, as_json: bool) -> Result<String> {
        let first = &self.inputs[0];
        let is_slc = |file: RasterFile| {
            file.sample_type.is_complex()
                && (self.inputs.len() > 1 || list_stack(&self.inputs, &[]).is_ok())
        };
        if first.is_dir() || is_slc(RasterFile::describe(first)?.0) {
            let listing = list_stack(&self.inputs, &self.exclude)?;
            return Ok(describe_stack(
                &Stack::open(&listing.files, None)?,
                &listing.passed_over,
                as_json,
            ));
        }
        let describe = |path: &PathBuf| {
            let (file, georeferencing) = RasterFile::describe(path)?;
            let mut facts = vec![
                ("kind", json!("image"), String::new()),
                ("bands", json!(file.bands), "the header".to_owned()),
            ];
            if let Ok(scene) = Scene::open(std::slice::from_ref(path), &Selection::default()) {
                let names: Vec<_> = scene.bands.iter().map(|band| &band.name[..]).collect();
                let source = "the file's name, its bands' descriptions or their numbers".to_owned();
                facts.push((
                    "band_names",
                    if as_json { json!(names) } else { json!(names.join(", ")) },
                    source,
                ));
            }
            facts.extend(raster_facts(&file, &georeferencing, Some(&file)));
            Ok(match as_json {
                true => to_json(facts, [("files", json!([path.to_string_lossy()]))]),
                false => format!("{}\n{}", path.display(), to_text(facts)),
            })
        };
        self.inputs.iter().map(describe).collect()
    }
}

fn describe_stack(stack: &Stack, passed_over: &[PathBuf], as_json: bool) -> String {
    let mut facts = vec![("kind", json!("stack"), String::new())];
    facts.extend(raster_facts(
        &stack.files[0],
        &stack.frame.georeferencing,
        stack.file_with_wavelength(),
    ));
    let paths: Vec<_> = stack.files.iter().map(|file| file.path.to_string_lossy()).collect();
    if !passed_over.is_empty() {
        let names: Vec<_> = passed_over.iter().map(|path| path.to_string_lossy()).collect();
        facts.push((
            "passed_over",
            if as_json { json!(names) } else { json!(names.join(", ")) },
            String::new(),
        ));
    }
    if as_json {
        facts.push(("dates", json!(stack.dates), "the files' names".to_owned()));
        return to_json(facts, [("files", json!(paths))]);
    }
    let (first, last) = (stack.dates[0], stack.dates[stack.dates.len() - 1]);
    facts.push((
        "dates",
        json!(format!("{}, {first} to {last}", stack.dates.len())),
        "the files' names".to_owned(),
    ));
    to_text(facts)
        + &stack
            .dates
            .iter()
            .zip(paths)
            .map(|(date, path)| format!("    {date}  {path}\n"))
            .collect::<String>()
}

fn raster_facts(
    file: &RasterFile,
    placed: &Georeferencing,
    tagged: Option<&RasterFile>,
) -> Vec<Fact> {
    let header = || "the header".to_owned();
    let place = match (placed.transform, placed.gcps.len()) {
        (Some(t), _) => json!(format!(
            "origin {}, {}; pixel {} by {}",
            t[0],
            t[3],
            t[1].hypot(t[4]),
            t[2].hypot(t[5])
        )),
        (None, 0) => Value::Null,
        (None, count) => json!(format!("{count} ground control points")),
    };
    let wavelength = tagged.and_then(|file| {
        file.wavelength
            .map(|(metres, tag)| (metres, format!("the tag {tag} of {}", file.path.display())))
    });
    let mut facts = vec![
        ("format", json!(file.driver), "GDAL".to_owned()),
        ("rows", json!(file.size.rows), header()),
        ("cols", json!(file.size.cols), header()),
        ("type", json!(file.sample_type.name()), header()),
        (
            "nodata",
            file.nodata.map_or(Value::Null, |value| {
                if value.is_finite() { json!(value) } else { json!(value.to_string()) }
            }),
            header(),
        ),
        ("crs", json!(placed.crs_name), header()),
        ("georeferencing", place, header()),
    ];
    if file.sample_type.is_complex() || wavelength.is_some() {
        let (metres, source) = wavelength.unzip();
        facts.push(("wavelength", json!(metres), source.unwrap_or_default()));
    }
    facts
}

fn to_json(facts: Vec<Fact>, more: [(&str, Value); 1]) -> String {
    let sources: Value = facts
        .iter()
        .filter(|(_, value, source)| !value.is_null() && !source.is_empty())
        .map(|(name, _, source)| (*name, source.clone()))
        .collect();
    let all: Value = facts
        .into_iter()
        .map(|(name, value, _)| (name, value))
        .chain(more)
        .chain([("sources", sources)])
        .collect();
    format!("{all}\n")
}

fn to_text(facts: Vec<Fact>) -> String {
    let line = |(name, value, source): Fact| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        match (value.is_null(), source.is_empty()) {
            (true, _) => format!("  {name:<15} not given\n"),
            (false, true) => format!("  {name:<15} {text}\n"),
            (false, false) => format!("  {name:<15} {text}  (from {source})\n"),
        }
    };
    facts.into_iter().map(line).collect()
}
