//! `offsets.json`: how each date of a coregistered stack lay on its reference.

use serde::Serialize;
use serde_json::json;
use swathflow_kernels::coregister::{Alignment, TERMS};
use swathflow_raster::source::Date;

const SIGN: &str =
    "the reference's (row, col) is at (row + row offset, col + col offset) in the date's input";

/// The contents of `offsets.json`.
#[derive(Serialize)]
pub struct OffsetsFile {
    swathflow_offsets: u32,
    reference: Date,
    sign: &'static str,
    terms: String,
    offsets: Vec<DateOffsets>,
}

impl OffsetsFile {
    /// The file's name, beside the coregistered SLCs.
    pub const NAME: &str = "offsets.json";

    /// Creates the file for the `offsets` of all dates but the `reference`.
    pub fn new(reference: Date, offsets: Vec<DateOffsets>) -> Self {
        let terms = TERMS.join(", ") + ", where y and x are the row and column less the centre's";
        Self { swathflow_offsets: 1, reference, sign: SIGN, terms, offsets }
    }

    /// Returns the file's text.
    #[expect(clippy::missing_panics_doc, reason = "plain data always serialises")]
    pub fn text(&self) -> String {
        serde_json::to_string_pretty(self).expect("it is plain data") + "\n"
    }
}

/// One date's polynomial of offsets in pixels, and the quality of its fit.
#[derive(Serialize)]
pub struct DateOffsets {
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

impl DateOffsets {
    /// Describes the `alignment` of `date`.
    pub fn new(date: Date, alignment: &Alignment) -> Self {
        let offsets = alignment.warp.offsets;
        let [row_coefficients, col_coefficients] = offsets.coefficients;
        Self {
            date,
            row_offset: row_coefficients[0],
            col_offset: col_coefficients[0],
            patches_used: alignment.patches_used,
            patches: alignment.patches,
            residual: alignment.residual,
            correlation: alignment.correlation,
            matched_by: if alignment.coherent { "coherence" } else { "amplitude" },
            degree: offsets.degree(),
            centre: offsets.origin,
            row_coefficients,
            col_coefficients,
            taps: alignment.warp.taps,
        }
    }

    /// Returns all but the date as the `COREGISTRATION_*` tags of its raster.
    pub fn tags(&self) -> Vec<(String, String)> {
        let fields = json!(self);
        let fields = fields.as_object().into_iter().flatten().filter(|(key, _)| *key != "date");
        let name = |key: &str| format!("COREGISTRATION_{}", key.to_uppercase());
        fields.map(|(key, value)| (name(key), value.to_string().replace('"', ""))).collect()
    }
}
