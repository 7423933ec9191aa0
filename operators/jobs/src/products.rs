//! The options for raw Sentinel-1 products, and the step that geocodes their bursts.

use std::collections::BTreeSet;
use std::ops::Not;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use serde_json::json;
use swathflow_formats::sentinel1::{
    AcquisitionsFile, BASELINES_FILE, MapChoice, MappedStack, RawStack, find_products,
};
use swathflow_insar::tops::{BLOCK, DiversityPass, GeocodingPass, GroundPass};
use swathflow_raster::output::Manifest;
use swathflow_raster::source::{Dem, MeasurementFile, VerticalDatum};

use crate::executor::Existing;
use crate::prelude::*;
use crate::{MapOptions, StackOptions};

/// OPERA's pixels, in metres down and across.
const SPACING: [f64; 2] = [10.0, 5.0];

/// The options that turn raw Sentinel-1 products into a stack.
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[command(next_help_heading = "Raw Sentinel-1")]
#[serde(rename_all = "kebab-case")]
pub struct ProductOptions {
    /// The DEM under raw products, or the heights of a stack for --troposphere: a file, or a folder of tiles; may be repeated
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub dem: Vec<PathBuf>,
    /// The surface that the DEM's heights count from [default: the one that it names]
    #[arg(long, value_name = "DATUM", value_parser = datums(), requires = "dem")]
    pub dem_heights: Option<VerticalDatum>,
    /// The folder of orbit files [default: the annotations' own state vectors]
    #[arg(long, value_name = "DIR", requires = "dem")]
    #[serde(skip)]
    pub orbits: Option<PathBuf>,
    /// Align the dates by their orbits alone, without spectral diversity
    #[arg(long, requires = "dem")]
    #[serde(skip_serializing_if = "Not::not")]
    pub no_esd: bool,
    /// Leave out the troposphere's, the bistatic and the Doppler shifts, which move pixels by metres
    #[arg(long, requires = "dem")]
    #[serde(skip_serializing_if = "Not::not")]
    pub no_timing_corrections: bool,
}

fn datums() -> impl TypedValueParser<Value = VerticalDatum> {
    let values = [
        PossibleValue::new("ellipsoid").help("WGS 84, as in the DEMs that ISCE prepares"),
        PossibleValue::new("egm96").help("As in SRTM and NASADEM"),
        PossibleValue::new("egm2008").help("As in the Copernicus DEM"),
    ];
    PossibleValuesParser::new(values).map(|name| match &*name {
        "egm96" => VerticalDatum::Egm96,
        "egm2008" => VerticalDatum::Egm2008,
        _ => VerticalDatum::Ellipsoid,
    })
}

/// Raw products, laid out on their map.
pub(crate) struct Products {
    pub stack: Arc<MappedStack>,
    /// The choices that shape the geocoded stack.
    pub parameters: serde_json::Value,
    /// Why spectral diversity is not used, if it is not.
    pub no_diversity: Option<&'static str>,
}

impl ProductOptions {
    /// Tells whether there is a DEM that only gives heights, since the inputs of `stack` are no raw products.
    pub(crate) fn are_only_heights(&self, stack: &StackOptions) -> Result<bool> {
        if self.dem.is_empty() || !find_products(&stack.inputs, None)?.is_empty() {
            return Ok(false);
        }
        if self.orbits.is_some() || self.no_esd || self.no_timing_corrections {
            bail!(
                "--orbits, --no-esd and --no-timing-corrections are for raw Sentinel-1 products, and {} holds no SAFE folder or zip of one",
                stack.inputs[0].display()
            );
        }
        Ok(true)
    }

    /// Opens the inputs of `stack` as raw products, if there is a DEM for them.
    pub(crate) fn open(
        &self,
        stack: &StackOptions,
        map: &MapOptions,
        options: &Options,
        resources: &Resources,
    ) -> Result<Option<Products>> {
        if self.dem.is_empty() {
            return Ok(None);
        }
        let wanted = stack.choice.wanted()?;
        let paths = find_products(&stack.inputs, wanted.set_aside.as_ref())?;
        if paths.is_empty() {
            bail!(
                "--dem is for raw Sentinel-1 products, and {} holds no SAFE folder or zip of one",
                stack.inputs[0].display()
            );
        }
        if stack.flatten.is_some() || wanted.band_dates.is_some() || wanted.parts.is_some() {
            return Err(Error::usage(
                "--flatten, --dates and --two-bands are not for raw products",
            ));
        }
        let dem = Dem::open(&self.dem, self.dem_heights)?;
        let raw = RawStack::open(&paths, &wanted, options.bbox, self.orbits.as_deref())?;
        let choice = MapChoice {
            crs: map.crs.as_deref(),
            spacing: map.spacing.map_or(SPACING, |it| it.0),
            bbox: options.bbox,
            corrects_timing: !self.no_timing_corrections,
        };
        let mut mapped = MappedStack::new(raw, dem, choice, resources.simd)?;
        if !self.no_esd && mapped.dates().len() > 1 && mapped.largest_seam().is_none() {
            mapped.warnings.push("the orbits alone align the dates, which can leave a ramp along the track; for spectral diversity, give products with the next burst, and a DEM that reaches the overlap".to_owned());
        }
        // The same files hold other bursts too, so the choice among them is a parameter.
        let mut parameters = json!({ "burst": stack.choice.burst });
        for part in [json!(self), json!(map), json!(stack.choice)] {
            part.as_object()
                .into_iter()
                .flatten()
                .for_each(|(key, value)| parameters[key] = value.clone());
        }
        let reasons = [
            (self.no_esd, "it is turned off"),
            (mapped.dates().len() < 2, "there is only one date"),
            (mapped.largest_seam().is_none(), "no two bursts of a swath overlap on the DEM"),
        ];
        let no_diversity = reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason));
        Ok(Some(Products { stack: Arc::new(mapped), parameters, no_diversity }))
    }
}

impl Products {
    /// Plans the step that writes the geocoded bursts and their geometry to `output`.
    pub fn step(&self, output: &Path, options: &Options, resources: &Resources) -> Result<Step> {
        let (stack, budget, simd) = (Arc::clone(&self.stack), resources.budget(), resources.simd);
        let dem_cache = stack.dem_cache_bytes()?;
        let geocoding = GeocodingPass::plan(
            stack.spacing,
            (MeasurementFile::SPARE_LINES, stack.widest_swath()),
            dem_cache,
            &budget,
        )?;
        let (ground, diversity) = (
            GroundPass::plan(dem_cache, &budget)?,
            DiversityPass::plan(stack.largest_seam().unwrap_or(0), &budget)?,
        );
        let memory = [geocoding.footprint, ground.footprint, diversity.footprint]
            .map(|it| budget.needed(&it));
        let manifest = manifest("coregister", &self.parameters, options, &stack.inputs());
        let names = [AcquisitionsFile::NAME, BASELINES_FILE].map(String::from).to_vec();
        let contents = Contents::Images(stack.rasters(self.no_diversity.is_none()), names);
        let step = images_step(
            &stack,
            manifest.clone(),
            Output::folder(output, contents),
            memory.into_iter().fold(0, usize::max),
        );
        let (seams, has_diversity, hidden) =
            (output.join(".swathflow/stages/seams"), self.no_diversity.is_none(), options.hidden());
        let (warnings, dates, bursts) =
            (stack.warnings.clone(), stack.dates().len(), stack.burst_ids().len());
        let crs = stack.map.georeferencing.crs_name.clone();
        let work = Box::new(move |run: &mut Run| {
            let mut offsets = Vec::new();
            if has_diversity {
                let stage = |_: &Options, _: &Resources| {
                    let output =
                        Output::folder(&seams, Contents::Images(stack.seam_rasters(), Vec::new()));
                    let (step, stack) = (
                        images_step(&stack, manifest.clone(), output, memory[0]),
                        Arc::clone(&stack),
                    );
                    let work = Box::new(move |run: &mut Run| {
                        let Some((sink, wanted)) = begin(run)? else { return Ok(()) };
                        geocoding.run(
                            run,
                            "resampling seams",
                            stack.seam_images(&wanted),
                            (&stack.terrain, simd),
                            sink,
                        )
                    });
                    Ok(Step { work, ..step })
                };
                run.stage(&stage, &hidden, Existing::Replace)?;
                offsets = diversity.run(run, stack.seam_stacks(&seams), dates)?;
            }
            let record = AcquisitionsFile::new(&stack, &offsets);
            record.warnings().for_each(|warning| run.warn(warning));
            run.fact(AcquisitionsFile::KEY, json!(record)[AcquisitionsFile::KEY].take());
            run.attach_bytes(AcquisitionsFile::NAME, format!("{:#}\n", json!(record)))?;
            run.attach_bytes(BASELINES_FILE, record.baselines())?;
            let Some((sink, wanted)) = begin(run)? else { return Ok(()) };
            if wanted.contains(&GroundPass::HIDDEN) {
                ground.run(run, &stack.ground_blocks(), &stack.terrain, Arc::clone(&sink))?;
            }
            let offset = |date: usize, swath| {
                offsets
                    .get(date)
                    .and_then(|it| DiversityPass::offset_in(it, swath))
                    .unwrap_or_default()
                    .lines
            };
            geocoding.run(
                run,
                "geocoding",
                stack.burst_images(&wanted, offset),
                (&stack.terrain, simd),
                sink,
            )
        });
        Ok(Step { work, warnings, ..step }
            .with_fact("dates", dates)
            .with_fact("bursts", bursts)
            .with_fact("no_spectral_diversity", self.no_diversity)
            .with_fact("crs", crs))
    }
}

/// Describes a step that writes parts of the map of `stack`, and has yet to be given its work.
fn images_step(stack: &MappedStack, manifest: Manifest, output: Output, memory: usize) -> Step {
    Step {
        tiles: Grid::new(stack.area().shape(), BLOCK),
        ..Step::new(manifest, output, memory, |_| Ok(()))
    }
}

/// The sink of a step's images, and the layers that it still lacks.
type Begun = (Arc<dyn Sink>, BTreeSet<LayerId>);

/// Starts or continues the images of `run`, unless it keeps them all.
fn begin(run: &mut Run) -> Result<Option<Begun>> {
    let images = run.outputs[0].rasters();
    if images.is_empty() {
        return Ok(None);
    }
    let (sink, wanted) = run.image_sink(0)?;
    Ok(Some((
        sink,
        wanted.into_iter().flat_map(|image| &images[image].layers).map(|layer| layer.id).collect(),
    )))
}
