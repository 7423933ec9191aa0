//! `unwrap`: its parameters and its files.

use std::collections::BTreeSet;

use swathflow_formats::layers::unwrapped_layers;
use swathflow_formats::list_wrapped;
use swathflow_insar::IfgSample;
use swathflow_insar::options::UnwrapMethod;
use swathflow_insar::passes::{UnwrappedLayers, UnwrappingPass, WrappedImage};
use swathflow_kernels::device::Kernel;
use swathflow_raster::Georeferencing;
use swathflow_raster::source::{LayerFiles, Wrapped, WrappedReader};
use swathflow_tiles::text::{looks, number};

use crate::device::Offload;
use crate::masking::MaskOptions;
use crate::prelude::*;

/// The storage block. It divides the blocks that are merged, so no result waits for another before it is stored.
const STORAGE_BLOCK: Shape = Shape::square(256);

/// Returns the storage block of unwrapped pairs. Hidden ones have the inversion's, which then decodes less for a halo.
pub(super) fn storage_block(is_hidden: bool) -> Shape {
    if is_hidden { swathflow_insar::passes::InversionPass::BLOCK } else { STORAGE_BLOCK }
}

/// Add the whole cycles that make wrapped phase continuous
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct UnwrapJob {
    /// Complex interferograms or wrapped phases in radians, or folders of NAME.int.tif
    #[arg(value_name = "INPUT", required = true)]
    #[serde(skip)]
    pub inputs: Vec<PathBuf>,
    /// The folder to write: NAME.unw.tif and NAME.conncomp.tif
    #[arg(short, long, value_name = "DIR")]
    #[serde(skip)]
    pub output: PathBuf,
    /// Coherence from 0 to 1: one file for all inputs, or one for each [default: NAME.cor.tif, or else an estimate]
    #[arg(long, value_name = "FILE", num_args = 1..)]
    #[serde(skip)]
    pub coherence: Vec<PathBuf>,
    /// The independent looks behind the coherence, which say how much of it noise alone gives
    #[arg(long, value_name = "L", value_parser = looks)]
    pub nlooks: Option<f32>,
    /// The algorithm
    #[arg(long, value_enum, default_value_t)]
    pub method: UnwrapMethod,
    /// The pixels to leave out.
    #[command(flatten)]
    #[serde(flatten)]
    pub masking: MaskOptions,
    /// Also write NAME.height.tif, at this many metres a cycle; negative if phase falls with height
    #[arg(long, value_name = "METRES", value_parser = not_zero, allow_negative_numbers = true)]
    pub height_of_ambiguity: Option<f32>,
}

fn not_zero(text: &str) -> Result<f32, &'static str> {
    number(text, |metres: &f32| metres.is_normal(), "expected a number other than 0")
}

/// One image to unwrap, and all that its files inherit.
pub(crate) struct UnwrapInput {
    pub name: String,
    /// The file that messages name.
    pub path: PathBuf,
    /// Every file that it depends on.
    pub files: Vec<PathBuf>,
    pub georeferencing: Georeferencing,
    pub tags: Vec<(String, String)>,
    pub image: WrappedImage,
}

impl UnwrapInput {
    fn new(index: usize, wrapped: Wrapped) -> Self {
        let (extent, wrapped) = (wrapped.extent_with_coherence(), Arc::new(wrapped));
        let (path, file) = (wrapped.file.path.clone(), Arc::clone(&wrapped));
        let source = Source::new(move || {
            let mut reader = WrappedReader::new(&file)?;
            Ok(move |rect| reader.read(rect, |value, coherence| IfgSample { value, coherence }))
        });
        let if_blank =
            Error::failed(format!("{} has no pixel with data to unwrap", path.display()))
                .in_file(&path);
        let radar = radar_tags(wrapped.file.metres(), wrapped.file.looks_left);
        Self {
            name: wrapped.name.clone(),
            files: wrapped.files().cloned().collect(),
            georeferencing: wrapped.frame.georeferencing.cropped(extent.crop),
            tags: wrapped.tags.clone().into_iter().chain(radar).collect(),
            image: WrappedImage::new(index, extent, source, Some(if_blank)),
            path,
        }
    }
}

impl Job for UnwrapJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let (files, fills) = (list_wrapped(&self.inputs)?, self.masking.fills.search());
        let (given, count) = (self.coherence.len(), files.len());
        if ![0, 1, count].contains(&given) {
            let rule = format!(
                "--coherence names {given} files for {count} input(s); give one, or one for each"
            );
            return Err(Error::usage(rule));
        }
        let mut coherence = self.coherence.iter().cycle().map(PathBuf::as_path);
        let (mut inputs, mut bare) = (Vec::new(), Vec::new());
        for (index, file) in files.iter().enumerate() {
            let mut wrapped =
                file.open(coherence.next(), self.masking.mask.as_deref(), options.crop)?;
            wrapped.search_fills(&fills);
            options.narrow(&mut wrapped.extent, &wrapped.frame)?;
            if self.height_of_ambiguity.is_some()
                && wrapped.tags.get("FLATTENED").is_some_and(|state| state == "NO")
            {
                bail!(in &file.path,
                    "{} still holds flat-earth phase, which is not height; make it with `interfere --remove-ramp`, or drop --height-of-ambiguity",
                    file.path.display()
                );
            }
            bare.extend(wrapped.coherence.is_none().then(|| wrapped.file.path.clone()));
            inputs.push(UnwrapInput::new(index, wrapped));
        }
        let mut step = self.plan_for(inputs, false, options, resources)?;
        step.warnings.extend(bare.first().filter(|_| bare.len() < count).map(|first| {
            format!(
                "{} input(s), such as {}, have no coherence file, so theirs is estimated",
                bare.len(),
                first.display()
            )
        }));
        step.warnings.extend(self.height_of_ambiguity.filter(|_| count > 1).map(|_| {
            "all inputs get the one --height-of-ambiguity, which is right only if they share a baseline".to_owned()
        }));
        Ok(step.reporting_fills(fills))
    }
}

fn offload(method: UnwrapMethod, size: Shape, options: &Options) -> Offload {
    Offload::new(
        options.device,
        (method == UnwrapMethod::Grow).then_some(Kernel::Grow),
        size,
        Shape::default(),
    )
}

impl UnwrapJob {
    /// Fails unless pairs of `size`, whose files are yet to be made, can be unwrapped.
    pub(crate) fn check_budget(
        method: UnwrapMethod,
        size: Shape,
        options: &Options,
        budget: &Budget,
    ) -> Result<()> {
        let (files, extent) = (LayerFiles::default(), Extent::stored(size, STORAGE_BLOCK));
        // No pairs of one run have more dates than these.
        let pairs =
            [0, 2, 4].map(|date| WrappedImage::of_linked(&files, (date, date + 1), 2, extent));
        let least = UnwrappingPass::splits(&pairs, method, budget).pop();
        let work = format!("unwrapping pairs of {size} pixels");
        offload(method, size, options).first_that_fits(least, |_| 1, budget, &work).map(drop)
    }

    /// Plans the unwrapping of `inputs`, in place of its own. If `is_coarse`, they are pairs of linked dates, and
    /// only their half cycles are stored.
    pub(crate) fn plan_for(
        &self,
        inputs: Vec<UnwrapInput>,
        is_coarse: bool,
        options: &Options,
        resources: &Resources,
    ) -> Result<Step> {
        let largest = inputs
            .iter()
            .max_by_key(|input| input.image.extent.size().area())
            .expect("there is an input");
        let (size, path, budget) =
            (largest.image.extent.size(), largest.path.display(), resources.budget());
        let images = Vec::from_iter(inputs.iter().map(|input| input.image.clone()));
        let work = match self.method {
            UnwrapMethod::Grow => format!("--method grow, which holds all {size} pixels of {path}"),
            UnwrapMethod::Merge => format!("unwrapping the {size} pixels of {path}"),
        };
        let threads = |pass: &UnwrappingPass| pass.whole_images_at_once().unwrap_or(budget.workers);
        let (splits, mut offload) = (
            UnwrappingPass::splits(&images, self.method, &budget),
            offload(self.method, size, options),
        );
        let (mut pass, footprint) = offload.first_that_fits(splits, threads, &budget, &work)?;
        let layers = UnwrappedLayers { is_coarse, height_of_ambiguity: self.height_of_ambiguity };
        (pass.looks, pass.layers, pass.simd) = (self.nlooks, layers, resources.simd);

        let rasters = |input: &UnwrapInput| Rasters {
            size: input.image.extent.size(),
            block: storage_block(is_coarse),
            georeferencing: input.georeferencing.clone(),
            tags: input.tags.clone(),
            layers: unwrapped_layers(&input.name, input.image.index, layers),
        };
        let output = Output::folder(
            &self.output,
            Contents::Images(inputs.iter().map(rasters).collect(), Vec::new()),
        );
        let files = Vec::from_iter(BTreeSet::from_iter(
            inputs.iter().flat_map(|input| &input.files).cloned(),
        ));
        let (manifest, count) =
            (offload.entered_in(manifest("unwrap", self, options, &files)), inputs.len());
        let work = offload.into_work(move |run, device| {
            let (sink, wanted) = run.image_sink(0)?;
            let counts = pass.run(run, &Vec::from_iter(wanted.iter().map(|&at| images[at].clone())), sink, device)?;
            // A pair of linked dates may have nothing, as on a date of snow.
            let judged = wanted.iter().map(|&at| &inputs[at]).zip(counts).filter(|(input, _)| input.image.linked_dates().is_none());
            if let doubtful @ [(first, _), ..] = &Vec::from_iter(judged.filter(|(_, it)| 2 * it.trusted < it.valid))[..] {
                let (count, name) = (doubtful.len(), &first.name);
                run.warn(format!("in {count} image(s), such as {name}, over half of the pixels are not trusted, and have component 0"));
            }
            Ok(())
        });
        let tiles = match pass.whole_images_at_once() {
            Some(_) => Grid::new(size, size),
            None => swathflow_insar::Unwrapping::new(size).blocks(),
        };
        Ok(Step { tiles, ..Step::new(manifest, output, budget.needed(&footprint), work) }
            .with_fact("images", count))
    }
}
