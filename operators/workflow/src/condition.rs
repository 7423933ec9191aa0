//! A step's condition on an earlier step's summary, as in `pairs.mean_coherence > 0.3`.

use std::str::FromStr;

use regex_lite::Regex;
use serde_json::Value;
use swathflow_raster::source::RealRaster;
use swathflow_tiles::Shape;

use crate::prelude::*;

const MEAN_COHERENCE: &str = "mean_coherence";

#[derive(Clone, Debug, serde::Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Condition {
    pub step: String,
    key: String,
    relation: String,
    limit: f64,
}

impl TryFrom<String> for Condition {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let form = Regex::new(r"^\s*([\w-]+)\.(\w+)\s*(<=|>=|==|!=|<|>)\s*(\S+)\s*$")
            .expect("it is valid");
        let parsed = form.captures(&text).and_then(|found| {
            let limit = f64::from_str(&found[4]).ok().filter(|limit| limit.is_finite())?;
            let [step, key, relation] = [1, 2, 3].map(|group| found[group].to_owned());
            Some(Self { step, key, relation, limit })
        });
        parsed.ok_or_else(|| {
            format!("`{text}` is not a condition such as `pairs.{MEAN_COHERENCE} > 0.3`")
        })
    }
}

impl Condition {
    /// Returns why the condition does not hold for its step's `summary`, or `None` if it holds.
    pub fn why_unmet(&self, summary: &Value) -> Result<Option<String>> {
        let Self { step, key, relation, limit } = self;
        let found =
            if key == MEAN_COHERENCE { mean_coherence(summary)? } else { summary[key].as_f64() };
        let Some(value) = found else {
            let numbers =
                summary.as_object().into_iter().flatten().filter(|(_, it)| it.is_number());
            let keys = Vec::from_iter(numbers.map(|(key, _)| key.as_str())).join(", ");
            bail!("the summary of {step} has no number {key}; it has {keys}");
        };
        let holds = match &**relation {
            "<" => value < *limit,
            "<=" => value <= *limit,
            ">" => value > *limit,
            ">=" => value >= *limit,
            "==" => value == *limit,
            _ => value != *limit,
        };
        Ok((!holds).then(|| format!("{step}.{key} is {value}, and not {relation} {limit}")))
    }
}

/// Returns the mean over the pixels with data of the step's pairs' coherence, or of its temporal coherence.
fn mean_coherence(summary: &Value) -> Result<Option<f64>> {
    let files = summary["files"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let is_coherence = |file: &&str| {
        let stem = file.strip_suffix(".tif").or(file.strip_suffix(".img")).unwrap_or_default();
        stem.ends_with(".cor") || Path::new(stem).ends_with("temporal_coherence")
    };
    let all = Vec::from_iter(files.filter(is_coherence));
    // A layer's copy on the map is the same ground again.
    let is_copy = |file: &str| {
        file.rsplit_once("/geo/")
            .is_some_and(|(own, name)| all.contains(&&*format!("{own}/{name}")))
    };
    let (mut sum, mut count) = (0.0, 0_u64);
    for file in all.iter().filter(|file| !is_copy(file)) {
        let raster = RealRaster::open(&vsi::path_of(file.as_ref())?, "a coherence")?;
        let reader = raster.reader()?;
        for window in raster.extent(None)?.windows(Shape::square(1024), 1).rects() {
            for value in reader.read(window)?.into_iter().filter(|it| !it.is_nan()) {
                (sum, count) = (sum + f64::from(value), count + 1);
            }
        }
    }
    Ok((count > 0).then(|| sum / count as f64))
}
