//! `invert`: from unwrapped pairs to time series and velocity.

mod corrections;
mod coverage;
mod findings;
mod fit;
mod ground;
mod network;
mod options;
mod report;
mod series;
mod tables;

use swathflow_formats::{DatedFile, PairFacts, open_chosen_pairs, wavelength_warning};
use swathflow_insar::InversionInput;
use swathflow_insar::options::InvertMethod;
use swathflow_raster::source::{ANY_COVERAGE, Date, RealRaster, UnwrappedPairs};
use swathflow_tiles::text::{odd_window, share};

pub use corrections::{CorrectionOptions, Troposphere};
pub use fit::FitJob;
pub use network::PairChoice;
pub use options::{CorrectionKind, CorrectionSign, InvertOptions};
pub(crate) use series::SeriesPlan;

use crate::choice::as_set;
use crate::masking::MaskOptions;
use crate::prelude::*;
use swathflow_tiles::text::wavelength;

/// Solve a network of unwrapped pairs for time series and velocity
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct InvertJob {
    /// Unwrapped phases in radians, or the folder that a processor wrote
    #[arg(value_name = "INPUT", required = true)]
    #[serde(skip)]
    pub inputs: Vec<PathBuf>,
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The solver
    #[arg(long, value_enum, default_value_t)]
    pub method: InvertMethod,
    /// The pairs' coherence: folders, or files named after their dates [default: any beside the inputs]
    #[arg(long, value_name = "PATH", num_args = 1..)]
    #[serde(skip)]
    pub coherence: Vec<PathBuf>,
    /// `link`'s temporal coherence [default: that of the pairs' residuals]
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "as_flag")]
    pub temporal_coherence: Option<PathBuf>,
    /// The window that `link` or `filter` averaged over, for velocity_std to allow for what it blurs
    #[arg(long, value_name = "ROWSxCOLS", value_parser = odd_window)]
    pub averaged_over: Option<Shape>,
    /// Leave out the pairs with these dates
    #[arg(long, value_name = "D,...", value_delimiter = ',')]
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_set")]
    pub exclude: Vec<Date>,
    /// Refuse a date whose pairs have data on less than this share of the others' ground; 0 skips the check [default: only a date with none]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    #[serde(skip)]
    pub min_coverage: Option<f64>,
    /// The radar's wavelength [default: from the files; without one, results are in radians]
    #[arg(long, value_name = "METRES", value_parser = wavelength)]
    pub wavelength: Option<f64>,
    /// A list with a date and its perpendicular baseline in metres on each line
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub baselines: Option<PathBuf>,
    /// The heights, for --troposphere and geometry/: a file, or a folder of tiles; may be repeated [default: the geometry's]
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub dem: Vec<PathBuf>,
    /// The pixels to leave out.
    #[command(flatten)]
    #[serde(flatten)]
    pub masking: MaskOptions,
    /// The pairs to use.
    #[command(flatten)]
    #[serde(flatten)]
    pub network: PairChoice,
    /// The reference and the corrections.
    #[command(flatten)]
    #[serde(flatten)]
    pub series: InvertOptions,
}

impl Job for InvertJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let mut lost_dates = None;
        let mut pairs = open_chosen_pairs(&self.inputs, &self.coherence, &self.exclude, |found| {
            let (chosen, warning) =
                self.network.choose(found, self.baselines.as_deref(), &self.exclude)?;
            lost_dates = warning;
            Ok(chosen)
        })?;
        pairs.warnings.extend(lost_dates);
        let has_coherence = pairs.files[0].coherence.is_some();
        if self.network.min_pair_coherence.is_some() && !has_coherence {
            bail!("--min-pair-coherence needs the coherence of every pair; give --coherence");
        }
        pairs.choose_extent(options.crop)?;
        let fills = self.masking.fills.search();
        pairs.survey(&fills, resources.workers)?;
        options.narrow(&mut pairs.extent, &pairs.frame)?;
        pairs.mask = self.masking.open(&pairs.frame)?;
        let linked = self
            .temporal_coherence
            .as_ref()
            .map(|path| RealRaster::open(path, "a temporal coherence"));
        let linked = linked.transpose()?;
        linked.iter().try_for_each(|linked| linked.frame().check_same_grid(&pairs.frame))?;
        let extent = pairs.extent;
        let facts = PairFacts {
            dates: &pairs.dates,
            pairs: pairs.pairs.clone(),
            files: DatedFile::of_pairs(&pairs),
            geometry: options
                .geometry_of(&pairs.frame)?
                .on(&pairs.frame.part(extent.crop, Shape::square(1)))?,
            own_baselines: pairs.baselines(),
            wavelength: self.wavelength.or(pairs.wavelength().map(|own| own.value)),
            looks_left: pairs.files[0].looks_left,
            baselines: self.baselines.as_deref(),
            tagged_in: &pairs.files[0].phase.file().path,
        };
        let mut series = SeriesPlan::new(facts, &self.dem, self.method, &self.series)?;
        if linked.is_some() {
            series.model = series.model.with_linked_coherence();
        }
        if let Some(window) = self.averaged_over {
            series.model = series.model.averaged_over(window.halo());
        }
        let pass = series.pass(extent, has_coherence, resources)?;
        let mut warnings = pairs.warnings.clone();
        let (sampled, least) = (pairs.clone(), self.min_coverage.unwrap_or(ANY_COVERAGE));
        warnings.extend(
            wavelength_warning(self.wavelength, pairs.wavelength())
                .into_iter()
                .chain(series.warnings()),
        );
        let mut files = [pairs.inputs(), series.ground.files()].concat();
        files.extend(
            self.baselines
                .iter()
                .chain(&self.network.pairs)
                .chain(linked.iter().flat_map(|it| &it.file().files))
                .cloned(),
        );
        let outputs = series.outputs(&self.output, None, &[], resources)?;
        let memory = series.memory(&pass);

        // Half of what the plan leaves of the budget keeps files open, which saves time.
        let (resources, limits) = (*resources, self.network.limits());
        let source_of = move |pairs: UnwrappedPairs| {
            pairs.into_source(resources.workers, resources.memory.saturating_sub(memory) / 2)
        };
        let mut input = InversionInput::new(source_of(pairs.clone()));
        input.temporal_coherence = linked.map(|linked| {
            Source::new(move || {
                linked
                    .reader()
                    .map(|reader| move |rect| reader.read_coherence(extent.in_file(rect)))
            })
        });
        series
            .model
            .given_reference(&series.ground.added_to(input.clone()).stacks(series.model.pairs()))?;
        let (manifest, tiles, facts) =
            (manifest("invert", self, options, &files), pass.windows.clone(), series.facts());
        let work = Box::new(move |run: &mut Run| {
            let Some(limits) = limits else { return series.run(run, &pass, input, &[]) };
            let samples = pass.sample_pairs(run, &series.ground.added_to(input.clone()))?;
            series.screening = tables::screen(run, &series.model, limits, &samples);
            drop(samples);
            let kept = Vec::from_iter(series.screening.values().map(|it| it.verdict.is_kept()));
            series.model = series.model.with_only(&kept);
            pairs.retain(&kept);
            let input = InversionInput { pairs: source_of(pairs), ..input };
            series.run(run, &series.pass(extent, has_coherence, &resources)?, input, &[])
        });
        Ok(Step {
            manifest,
            outputs,
            tiles,
            memory,
            resumable: true,
            facts,
            warnings,
            checks: Vec::new(),
            prepares: None,
            work,
        }
        .checking(move |samplers| sampled.check_coverage(least, samplers))
        .reporting_fills(fills))
    }
}
