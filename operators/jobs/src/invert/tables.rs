//! The tables of the pairs, the dates and the troposphere, as CSV and for the report.

use std::collections::BTreeMap;

use swathflow_insar::TimeSeriesModel;
use swathflow_insar::passes::Referencing;
use swathflow_kernels::InstructionSet;
use swathflow_kernels::corrections::Stratification;
use swathflow_kernels::series::{NetworkResiduals, PairLimits, PairQuality, PairSamples, Verdict};
use swathflow_report::{Diagnostics, PairRow};

use crate::prelude::*;

const PAIRS: &str = "pair_residuals.csv";
const DATES: &str = "date_residuals.csv";
const TROPOSPHERE: &str = "troposphere.csv";

/// The quality of each pair that was judged before the inversion, by the places of its dates.
pub type Screening = BTreeMap<(usize, usize), PairQuality>;

/// Lists the tables of a result of `model`.
pub fn names(model: &TimeSeriesModel) -> Vec<&'static str> {
    [PAIRS, DATES].into_iter().chain(model.is_stratified.then_some(TROPOSPHERE)).collect()
}

/// Judges the pairs of `model` by their `samples`, and tells the user which go and which cannot.
pub fn screen(
    run: &mut Run,
    model: &TimeSeriesModel,
    limits: PairLimits,
    samples: &PairSamples,
) -> Screening {
    let each = limits.screen(&model.inversion.network, samples);
    let screening = Screening::from_iter(model.pairs().iter().copied().zip(each));
    let named = |is_one: fn(Verdict) -> bool| {
        let own = screening.iter().filter(|(_, quality)| is_one(quality.verdict));
        Vec::from_iter(own.map(|(&pair, _)| model.pair_name(pair)))
    };
    let (dropped, needed) = (named(|it| !it.is_kept()), named(|it| it == Verdict::Needed));
    run.fact("pairs", screening.len() - dropped.len());
    run.fact("pairs_dropped", dropped.len());
    if let Some(first) = needed.first() {
        let count = needed.len();
        run.warn(format!("{count} pair(s) under --min-pair-coherence, such as {first}, stay because the network would fall apart without them; see {PAIRS}, and consider --exclude for their bad dates"));
    }
    screening
}

/// Finds the residuals of `samples`, and writes the tables. The pairs that an earlier `screening` dropped are in them too.
pub fn attach(
    run: &mut Run,
    (model, referencing): (&TimeSeriesModel, &Referencing),
    samples: PairSamples,
    screening: &Screening,
    simd: InstructionSet,
) -> Result<Diagnostics> {
    let (point, years) = (&referencing.point, &model.stack.years);
    let residuals =
        NetworkResiduals::new(simd, &model.inversion, point, &samples, model.least_coherence);
    let pairs = PairLimits::default().screen(&model.inversion.network, &samples);
    let row = |dates, quality: &PairQuality, residual, status| PairRow {
        dates,
        name: model.pair_name(dates),
        coherence: quality.coherence,
        closure: quality.closure,
        residual,
        is_used: quality.verdict.is_kept(),
        status,
    };
    let mut rows = BTreeMap::new();
    for (at, (&dates, own)) in model.pairs().iter().zip(&pairs).enumerate() {
        let quality = screening.get(&dates).unwrap_or(own);
        let is_lacking = point.phases[at].is_nan();
        let status = if is_lacking { "lacks the reference" } else { status(quality.verdict) };
        rows.insert(
            dates,
            PairRow { is_used: !is_lacking, ..row(dates, quality, residuals.by_pair[at], status) },
        );
    }
    for (&dates, quality) in screening {
        rows.entry(dates).or_insert_with(|| row(dates, quality, f64::NAN, status(quality.verdict)));
    }
    let diagnostics = Diagnostics {
        pairs: rows.into_values().collect(),
        scatter: residuals.scatter,
        stratification: referencing.stratification.as_deref().cloned(),
    };
    run.attach_bytes(PAIRS, pair_table(model, &diagnostics.pairs))?;
    run.attach_bytes(DATES, date_table(model, &diagnostics, &residuals.by_date))?;
    if let Some(fit) = &diagnostics.stratification {
        run.attach_bytes(TROPOSPHERE, troposphere_table(model, fit))?;
        run.fact("troposphere_velocity", fit.apparent_velocity(years));
        if fit.is_trend_kept {
            run.warn("the velocity follows height more steeply than the troposphere can make it, so --troposphere height leaves that trend in as motion".to_owned());
        }
    }
    Ok(diagnostics)
}

fn status(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Kept => "used",
        Verdict::Needed => "needed",
        Verdict::Incoherent => "dropped for coherence",
        Verdict::Unclosed => "dropped for closure",
    }
}

/// Formats a line of `words` and then `numbers`, of which NaN is left empty. None needs quoting.
fn line<const N: usize>(words: &str, numbers: [f64; N]) -> String {
    let field = |it: f64| if it.is_finite() { format!(",{}", it as f32) } else { ",".to_owned() };
    format!("{words}{}\n", numbers.map(field).concat())
}

fn pair_table(model: &TimeSeriesModel, rows: &[PairRow]) -> String {
    let (days, baselines) = (&model.stack.days, model.stack.baselines.as_ref());
    let lines = rows.iter().map(|row| {
        let (first, second) = row.dates;
        let baseline = baselines.map_or(f64::NAN, |all| all[second] - all[first]);
        let numbers = [
            (days[second] - days[first]) as f64,
            baseline,
            row.coherence,
            row.closure,
            row.residual,
        ];
        line(&format!("{},{}", row.name, row.status), numbers)
    });
    "pair,status,days,baseline,coherence,closure,residual\n".to_owned() + &String::from_iter(lines)
}

fn date_table(model: &TimeSeriesModel, diagnostics: &Diagnostics, residuals: &[f64]) -> String {
    let mut counts = vec![0.0; residuals.len()];
    for PairRow { dates: (first, second), .. } in diagnostics.pairs.iter().filter(|row| row.is_used)
    {
        counts[*first] += 1.0;
        counts[*second] += 1.0;
    }
    let each = model.stack.names.iter().enumerate();
    let lines =
        each.map(|(at, name)| line(name, [counts[at], residuals[at], diagnostics.scatter[at]]));
    "date,pairs,residual,scatter\n".to_owned() + &String::from_iter(lines)
}

fn troposphere_table(model: &TimeSeriesModel, fit: &Stratification) -> String {
    let each = model.stack.names.iter().zip(&fit.profiles);
    let lines =
        each.map(|(name, &[slope, curvature])| line(name, [fit.middle(), slope, curvature]));
    "date,height,slope,curvature\n".to_owned() + &String::from_iter(lines)
}
