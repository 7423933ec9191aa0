//! A time function with its terms' names, laid on the dates of a stack.

use std::sync::Arc;

use swathflow_kernels::series::{
    DAYS_IN_YEAR, Design, EventDetector, Term, TimeFunction, Unresolved,
};
use swathflow_tiles::prelude::*;

use super::StackMetadata;
use crate::options::{Day, Decay, TermOptions};

const FALSE_ALARMS: f64 = 0.01;
/// More terms than this are a slip, and would take the memory of a stack.
const MOST_TERMS: usize = 32;

/// The unit of an [`Estimate`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EstimateUnit {
    /// That of the series, over this power of years. It has the sign of the series.
    Motion(u8),
    /// That of the series, and never negative.
    Amplitude,
    /// The day of the year, within a cycle of so many days.
    DayOf(f64),
}

/// One fitted quantity beside the velocity.
#[derive(Clone, Debug)]
pub struct Estimate {
    /// Its name, as in `step_20190705`.
    pub name: String,
    /// A phrase that says what it is.
    pub description: String,
    /// Its unit.
    pub unit: EstimateUnit,
}

/// The terms that are fitted to a stack, and the search for those that are missing.
#[derive(Clone, Debug)]
pub struct NamedTerms {
    /// The function, on the stack's axis of time.
    pub function: TimeFunction,
    /// The estimates after the velocity, in the order of the function's planes.
    pub estimates: Vec<Estimate>,
    /// The search for events, unless there are too few dates.
    pub detector: Option<Arc<EventDetector>>,
    /// Each date as the number YYYYMMDD.
    pub(super) dates: Arc<[u32]>,
    /// The option that asks for each term.
    options: Vec<String>,
}

impl TermOptions {
    /// Fits the function to one pixel's `series` on `days`, which rise and count from 1970, and returns its value
    /// on each. That is NaN on the dates that are not fitted, and on all if they cannot resolve a term.
    ///
    /// # Errors
    ///
    /// Fails if the options are not valid for these days.
    pub fn curve(&self, days: &[i64], series: &[f32]) -> Result<Vec<f32>> {
        let stack = StackMetadata::new(Shape::square(1), days.iter().copied(), 1.0);
        let terms = NamedTerms::new(self, &stack)?;
        let design = Design::new(&stack.years, &terms.function, None);
        Ok(design.map_or(vec![f32::NAN; days.len()], |design| design.curve(series)))
    }
}

impl NamedTerms {
    /// Lays the terms of `options` on the dates of `stack`.
    pub(super) fn new(options: &TermOptions, stack: &StackMetadata) -> Result<Self> {
        let StackMetadata { days, years, names, .. } = stack;
        let (degree, false_alarms) =
            (options.polynomial.unwrap_or(1), options.false_alarms.unwrap_or(FALSE_ALARMS));
        TermOptions::degree(&degree.to_string()).context(|| "`polynomial`")?;
        TermOptions::chance(&false_alarms.to_string()).context(|| "`false_alarms`")?;
        let first =
            options.from.map_or(0, |from| days.partition_point(|&day| day < from.since_epoch()));
        let end = options
            .to
            .map_or(days.len(), |to| days.partition_point(|&day| day <= to.since_epoch()));
        let span = (options.from.is_some() || options.to.is_some()).then_some(first..end);
        if span.as_ref().is_some_and(|span| span.len() < 2) {
            bail!(
                "`from` and `to` leave under two of the dates, which run from {} to {}",
                names[0],
                names[names.len() - 1]
            );
        }
        let dates =
            days.iter().map(|&day| Day::after_epoch(day).map_or(0, Day::as_number)).collect();
        let function = TimeFunction { terms: Vec::new(), span };
        let mut all =
            Self { function, estimates: Vec::new(), detector: None, dates, options: Vec::new() };
        // Counted back from the next date, so that a date on the day itself is after the event at any hour.
        let time_of = |day: i64| {
            let next = days.partition_point(|&own| own < day).min(days.len() - 1);
            years[next] - (days[next] - day) as f64 / DAYS_IN_YEAR
        };
        for power in 2..=degree {
            let (name, what) = match power {
                2 => ("acceleration".to_owned(), "acceleration".to_owned()),
                _ => (
                    format!("polynomial_{power}"),
                    format!("derivative {power} of the displacement"),
                ),
            };
            all.add(
                Term::Power(power),
                format!("`polynomial` {degree}"),
                [(name, what, EstimateUnit::Motion(power))],
            );
        }
        let cycles = [(options.annual, 1, "annual"), (options.semiannual, 2, "semiannual")];
        for (_, per_year, name) in cycles.into_iter().filter(|cycle| cycle.0) {
            let new_year =
                time_of(days[first] - Day::after_epoch(days[first]).map_or(0, Day::since_new_year));
            let amplitude = (
                format!("{name}_amplitude"),
                format!("amplitude of the {name} cycle"),
                EstimateUnit::Amplitude,
            );
            let day = EstimateUnit::DayOf(DAYS_IN_YEAR / f64::from(per_year));
            let peak = (
                format!("{name}_peak_day"),
                format!("day of the year of the {name} cycle's peak"),
                day,
            );
            all.add(Term::Cycle { per_year, new_year }, format!("`{name}`"), [amplitude, peak]);
        }
        for day in &options.step {
            let estimate =
                (format!("step_{day}"), format!("step on {day}"), EstimateUnit::Motion(0));
            all.add(Term::Step(time_of(day.since_epoch())), format!("`step` {day}"), [estimate]);
        }
        let decays = options
            .log
            .iter()
            .map(|it| ("log", it))
            .chain(options.exp.iter().map(|it| ("exp", it)));
        for (kind, decay @ Decay { onset: day, days }) in decays {
            let to_midnight = (day.since_epoch() - stack.days[0]) as f64 - stack.first_time_of_day;
            let (onset, scale) = (years[0] + to_midnight / DAYS_IN_YEAR, days / DAYS_IN_YEAR);
            let (term, formula) = match kind {
                "log" => (Term::Logarithm { onset, scale }, format!("ln(1 + t / {days} days)")),
                _ => (Term::Exponential { onset, scale }, format!("1 - exp(-t / {days} days)")),
            };
            let name = format!("{kind}_{day}");
            if all.estimates.iter().any(|other| other.name == name) {
                return Err(Error::usage(format!(
                    "`{kind}` names {day} twice, and a day can have only one"
                )));
            }
            all.add(
                term,
                format!("`{kind}` {decay}"),
                [(name, format!("factor of {formula} from {day}"), EstimateUnit::Motion(0))],
            );
        }
        if all.options.len() > MOST_TERMS {
            return Err(Error::usage(format!(
                "there are {} terms, and the limit is {MOST_TERMS}",
                all.options.len()
            )));
        }
        all.detector = EventDetector::new(years, &all.function, false_alarms).map(Arc::new);
        Ok(all)
    }

    fn add<const N: usize>(
        &mut self,
        term: Term,
        option: String,
        estimates: [(String, String, EstimateUnit); N],
    ) {
        self.function.terms.push(term);
        self.options.push(option);
        self.estimates.extend(estimates.map(|(name, description, unit)| Estimate {
            name,
            description,
            unit,
        }));
    }

    /// Explains why the dates of `stack` do not resolve this `part`.
    pub(super) fn refusal(&self, part: Unresolved, stack: &StackMetadata) -> Error {
        let names = &stack.names[self.function.dates(stack.names.len())];
        let [first, last] = [names.first(), names.last()].map(|name| name.map_or("", |it| it));
        let dates = format!("the {} dates from {first} to {last}", names.len());
        Error::failed(match part {
            Unresolved::Velocity => format!("{dates} give no velocity"),
            Unresolved::DemError => "`dem_error` cannot be told from motion: the baselines are all alike, or follow the time function, or there are too few dates".to_owned(),
            Unresolved::Term(at) => {
                let rule = match self.function.terms[at] {
                    _ if self.function.width() >= names.len() => "there are more unknowns than dates",
                    Term::Step(_) => "a step needs a date on each side, and one between it and any other step",
                    Term::Logarithm { .. } | Term::Exponential { .. } => "a decay needs dates soon after its day",
                    _ => "they cannot tell it from the other terms",
                };
                format!("{} cannot be fitted to {dates}: {rule}", self.options[at])
            }
        })
    }

    /// Returns a warning if the dates of `stack` span under one period of a cycle.
    pub fn warning(&self, stack: &StackMetadata) -> Option<String> {
        let years = &stack.years[self.function.dates(stack.years.len())];
        let span = years.last()? - years.first()?;
        let is_longer = |term: &Term| matches!(*term, Term::Cycle { per_year, .. } if span * f64::from(per_year) < 0.9);
        let option = &self.options[self.function.terms.iter().position(is_longer)?];
        let days = (span * DAYS_IN_YEAR).round();
        Some(format!(
            "the dates span {days} days, under one cycle of {option}, so that trades off with the velocity; see the standard errors"
        ))
    }
}
