//! Each date's fit, for the summary, the rasters' tags and a file beside them.

use serde::Serialize;
use serde_json::json;
use swathflow_insar::Alignment;
use swathflow_kernels::coregister::TERMS;
use swathflow_raster::source::Date;
use swathflow_tiles::Result;

use crate::Run;

pub(super) const FILE: &str = "offsets.json";

const SIGN: &str =
    "the reference's (row, col) is at (row + row offset, col + col offset) in the date's input";

#[derive(Serialize)]
struct Report {
    swathflow_offsets: u32,
    reference: Date,
    sign: &'static str,
    terms: String,
    offsets: Vec<Fit>,
}

#[derive(Serialize)]
struct Fit {
    date: Date,
    row_offset: f64,
    col_offset: f64,
    patches_used: usize,
    patches: usize,
    residual: f64,
    correlation: f64,
    matched_by: &'static str,
    degree: usize,
    centre: [f64; 2],
    row_coefficients: [f64; 6],
    col_coefficients: [f64; 6],
    taps: [usize; 2],
}

impl Fit {
    fn of(date: Date, found: &Alignment) -> Self {
        let offsets = found.warp.offsets;
        let [row_coefficients, col_coefficients] = offsets.coefficients;
        Self {
            date,
            row_offset: row_coefficients[0],
            col_offset: col_coefficients[0],
            patches_used: found.patches_used,
            patches: found.patches,
            residual: found.residual,
            correlation: found.correlation,
            matched_by: if found.coherent { "coherence" } else { "amplitude" },
            degree: offsets.degree(),
            centre: offsets.origin,
            row_coefficients,
            col_coefficients,
            taps: found.warp.taps,
        }
    }
}

/// `found` has each date but the reference, with its place among the layers.
pub(super) fn record<'a>(
    run: &mut Run,
    reference: Date,
    found: impl Iterator<Item = (usize, Date, &'a Alignment)>,
) -> Result<()> {
    let mut offsets = Vec::new();
    for (layer, date, found) in found {
        let fit = Fit::of(date, found);
        if !found.coherent {
            run.warn(format!("{date} is not coherent with {reference}, and was aligned less finely, by its amplitudes"));
        }
        for (key, value) in
            json!(fit).as_object().into_iter().flatten().filter(|(key, _)| *key != "date")
        {
            let key = format!("COREGISTRATION_{}", key.to_uppercase());
            run.tag_layer(layer, &key, value.to_string().trim_matches('"'));
        }
        offsets.push(fit);
    }
    run.fact("reference", reference.to_string());
    run.fact("offsets", json!(offsets));
    let terms =
        format!("{}, where y and x are the row and column less the centre's", TERMS.join(", "));
    let report = Report { swathflow_offsets: 1, reference, sign: SIGN, terms, offsets };
    run.attach_text(
        FILE,
        &(serde_json::to_string_pretty(&report).expect("it is plain data") + "\n"),
    )
}
