//! Puts the errors of the operators' crates into the program's words.

use swathflow_tiles::{Error, ErrorKind};

/// Rewords a refusal of the budget to name `--memory`, and the `remedy` that makes the job need less.
pub(super) fn advise(error: Error, remedy: &str) -> Error {
    let ErrorKind::OverBudget { work, needed } = error.kind() else {
        let message = with_options(&error.to_string());
        return error.reworded(message);
    };
    let least = needed.div_ceil(1 << 20);
    let message = format!(
        "--memory is too little for {work}: give at least {least}M, or use {remedy} or fewer workers"
    );
    error.reworded(message)
}

/// Turns the parameters that the operators' crates name in backquotes into the program's options.
pub(super) fn with_options(message: &str) -> String {
    let parameters = "window exclude dem_error reference_pixel min_temporal_coherence atmosphere_window atmosphere_days \
        polynomial annual semiannual step log exp from to detect_steps false_alarms scale count shape borders strategy \
        lab looks coherence_window reference_date";
    parameters.split(' ').fold(message.to_owned(), |message, name| {
        message.replace(&format!("`{name}`"), &format!("--{}", name.replace('_', "-")))
    })
}
