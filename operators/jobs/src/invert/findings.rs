//! Tells the user what the time function leaves out, and where the newest dates depart from it.

use serde_json::{Map, Value, json};
use swathflow_insar::options::TermOptions;
use swathflow_insar::{MissingTerm, TimeSeriesModel};
use swathflow_kernels::series::{Departure, Findings};
use swathflow_raster::source::Geometry;
use swathflow_report::display_unit;

use crate::prelude::*;

/// The shares of the ground that make a term worth suggesting, which are a few times what chance gives.
const NOTABLE: f64 = 0.005;
const NOTABLE_STEPS: f64 = 0.015;
const NOTABLE_ON_ONE_DATE: f64 = 0.003;

/// Surveys the events in the sealed layers of `run`, adds them to the summary, and returns them as sentences.
pub fn summarise(
    run: &mut Run,
    model: &TimeSeriesModel,
    geometry: &Geometry,
) -> Result<Vec<String>> {
    let Some(findings) = run.cluster.share(|| model.survey_events(&run.sealed_layers(0)?))? else {
        return Ok(Vec::new());
    };
    let (mut sentences, mut departures) =
        (suggestions(&findings, &model.options.terms), Vec::new());
    let (factor, unit) = display_unit(model.stack.wavelength.is_some());
    for &Departure { pixel: pixel @ (row, col), pixels, mean } in &findings.departures {
        let place = geometry.place_of(pixel)?.map(|place| format!("{place:.5}"));
        let at = place.as_ref().map(|place| format!(", at {place}")).unwrap_or_default();
        let size = mean * f64::from(factor);
        sentences.push(format!("The newest dates leave the model by {size:+.1} {unit} on {pixels} pixels around {row},{col}{at}."));
        departures
            .push(json!({ "pixel": [row, col], "lonlat": place, "pixels": pixels, "mean": mean }));
    }
    let names = ["none", "seasons", "bend", "step"].map(String::from);
    run.fact(
        "shares_missing_a_term",
        Map::from_iter(names.into_iter().zip(findings.shares.map(Value::from))),
    );
    run.fact("departures", departures);
    run.fact("findings", sentences.clone());
    Ok(sentences)
}

fn suggestions(findings: &Findings, terms: &TermOptions) -> Vec<String> {
    let share = |term: MissingTerm| findings.shares[term as usize - 1];
    let seasons = if terms.annual { "--semiannual" } else { "--annual" };
    let bend =
        format!("--polynomial {}, or --log after an event", terms.polynomial.unwrap_or(1) + 1);
    let mut all = vec![
        (
            share(MissingTerm::Seasons),
            NOTABLE,
            format!("follows the seasons; fit that with {seasons}"),
        ),
        (share(MissingTerm::Bend), NOTABLE, format!("changes its rate; fit that with {bend}")),
    ];
    all.extend(findings.steps.iter().map(|(date, share)| {
        (*share, NOTABLE_ON_ONE_DATE, format!("has stepped by {date}; fit that with --step {date}"))
    }));
    if !terms.detect_steps {
        all.push((
            share(MissingTerm::Step),
            NOTABLE_STEPS,
            "has a step; find its date with --detect-steps".to_owned(),
        ));
    }
    let notable = all.into_iter().filter(|(share, least, _)| share >= least);
    notable.map(|(share, _, what)| format!("{:.1}% of the ground {what}.", 100.0 * share)).collect()
}
