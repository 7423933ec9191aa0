//! `info`: what the inputs hold, and where each fact came from.

mod facts;
mod product;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use swathflow::formats::sentinel1::find_products;
use swathflow::formats::{Listing, has_pairs, open_pairs};
use swathflow::jobs::StackChoice;
use swathflow::raster::source::{
    Date, DatedSlc, Flattening, LEAST_COVERAGE, RasterFile, Scene, Selection, Sourced, Stack,
    UnwrappedPairs,
};
use swathflow::raster::{Georeferencing, vsi};
use swathflow::tiles::{Result, Shape};

use facts::Facts;

const HEADER: &str = "the header";

#[derive(clap::Args)]
pub struct Info {
    /// Images or Sentinel-1 products; or a stack or a network of unwrapped pairs, as a folder or a list of files
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    choice: StackChoice,
}

impl Info {
    /// Returns one description for each burst of a stack, or for each image.
    pub fn describe(&self, as_json: bool) -> Result<String> {
        let all = self.find()?;
        let show = |facts: &Facts| if as_json { facts.to_json() } else { facts.to_text() };
        Ok(Vec::from_iter(all.iter().map(show)).join(if as_json { "" } else { "\n" }))
    }

    fn find(&self) -> Result<Vec<Facts>> {
        let first = &self.inputs[0];
        let is_alone = self.inputs.len() == 1;
        let stack = self.choice.list(&self.inputs).and_then(|listing| {
            listing.bursts.iter().map(|slcs| of_stack(slcs, &listing)).collect::<Result<Vec<_>>>()
        });
        let Err(no_stack) = stack else { return stack };
        let products = find_products(&self.inputs, None)?;
        // A processor's project may keep its raw products beside a damaged stack.
        let is_in = |product: &PathBuf| {
            no_stack.file().is_none_or(|it| it.starts_with(product) || vsi::is_folder(it))
        };
        if products.iter().any(is_in) {
            return products
                .iter()
                .map(|path| product::describe(path, self.choice.image.polarisation.as_deref()))
                .collect();
        }
        let pairs = open_pairs(&self.inputs, &[], &self.choice.exclude);
        // The error to show is that of what the input most looks like.
        match (RasterFile::describe(first), pairs) {
            (Ok((file, _)), _)
                if file.sample_type.is_complex() && (!is_alone || file.bands > 1) =>
            {
                Err(no_stack)
            }
            (Ok(_), Ok(pairs)) if !is_alone || pairs.files[0].phase.file().bands > 1 => {
                Ok(vec![of_pairs(&pairs)])
            }
            (Ok(_), _) => self.inputs.iter().map(|path| of_image(path)).collect(),
            (Err(_), Ok(pairs)) => Ok(vec![of_pairs(&pairs)]),
            (Err(_), Err(no_pairs)) if vsi::is_folder(first) && has_pairs(first) => Err(no_pairs),
            _ => Err(no_stack),
        }
    }
}

fn of_image(path: &Path) -> Result<Facts> {
    let (file, georeferencing) = RasterFile::describe(path)?;
    let mut facts = Facts::default();
    facts.add("file", path.to_string_lossy(), "");
    facts.add("kind", "image", "");
    facts.add("bands", file.bands, HEADER);
    if let Ok(scene) = Scene::open(&[path.to_owned()], &Selection::default()) {
        let names = Vec::from_iter(scene.bands.iter().map(|band| &band.name[..]));
        facts.add("band_names", names, "the file's name, its bands' descriptions or their numbers");
    }
    facts.add("format", &*file.driver, "GDAL");
    add_grid(&mut facts, &file, file.size, &georeferencing);
    if file.sample_type.is_complex() || file.wavelength.is_some() {
        add_wavelength(&mut facts, file.wavelength.as_ref());
    }
    facts.add_list("files", [path.to_string_lossy()]);
    Ok(facts)
}

fn of_stack(slcs: &[DatedSlc], listing: &Listing) -> Result<Facts> {
    let first = &slcs[0].slc;
    let mut facts = Facts::default();
    let is_unaligned = slcs.iter().any(|dated| dated.slc.is_unaligned());
    let stack =
        if is_unaligned { Stack::open_apart(slcs)?.remove(0) } else { Stack::open(slcs, None)? };
    facts.add("kind", "stack", "");
    facts.add("format", first.format, "the files and their headers");
    let labels = [&first.track, &first.burst, &first.polarisation];
    for (name, label) in ["track", "burst", "polarisation"].into_iter().zip(labels) {
        label.iter().for_each(|label| facts.add(name, &**label, "the name or the header"));
    }
    add_grid(&mut facts, &stack.files[0], stack.frame.size, &stack.frame.georeferencing);
    add_wavelength(&mut facts, stack.wavelength());
    if is_unaligned {
        facts.add("coregistered", false, "the format");
    }
    let flattened = stack.flattening.map(|known| known.to_string().to_lowercase());
    let tag = format!("the tag {}", Flattening::TAG);
    let source = if stack.flattening == first.flattening { "the format" } else { &tag };
    facts.add("flattened", flattened, source);
    let sample = if is_unaligned {
        Ok(None)
    } else {
        stack.check_coverage(LEAST_COVERAGE, &swathflow::raster::source::Samplers::alone(1))
    };
    let of_coverage = sample.unwrap_or_else(|refusal| Some(refusal.to_string()));
    let warnings = listing.warnings().into_iter().chain(stack.warning()).chain(of_coverage);
    facts.add_all("warnings", warnings);
    facts.add_all("passed_over", listing.passed_over.iter().map(|path| path.display().to_string()));

    let baselines = Vec::from_iter(slcs.iter().map(|dated| dated.slc.baseline.as_ref()));
    let known = Vec::from_iter(baselines.iter().flatten());
    if let Some(last) = known.last() {
        let source = format!("{}, and the like", last.source);
        facts.add("baselines", format!("of {} dates", known.len()), &source);
        facts.add_list("baselines", baselines.iter().map(|it| it.map(|it| it.value)));
    }
    let dated_by =
        first.taken.iter().map(|it| format!("{}, and the like", it.source)).collect::<String>();
    add_dates(&mut facts, &Vec::from_iter(slcs.iter().map(|dated| dated.date)), &dated_by);
    for (dated, baseline) in slcs.iter().zip(baselines) {
        let metres = baseline.map(|it| format!("  {:+.1} m", it.value)).unwrap_or_default();
        facts.add_row(format!("{}  {}{metres}", dated.date, dated.slc.address));
    }
    facts.add_list("files", slcs.iter().map(|dated| dated.path().to_string_lossy()));
    Ok(facts)
}

fn of_pairs(network: &UnwrappedPairs) -> Facts {
    let first = &network.files[0];
    let mut facts = Facts::default();
    facts.add("kind", "unwrapped pairs", "");
    facts.add("format", first.format, "the files and their headers");
    add_grid(&mut facts, first.phase.file(), network.frame.size, &network.frame.georeferencing);
    add_wavelength(&mut facts, network.wavelength());
    let coherence = first.coherence.as_ref().map(|it| it.file().path.to_string_lossy());
    facts.add("coherence", coherence, "its name");
    let components = first.components.as_ref().and_then(|it| it.files().first());
    facts.add("components", components.map(|path| path.to_string_lossy()), "its name");
    if let Some(baseline) = &first.baseline {
        let known = network.baselines();
        let source = format!("{}, and the like", baseline.source);
        facts.add("baselines", format!("of {} dates", known.iter().flatten().count()), &source);
        facts.add_list("baselines", known);
    }
    facts.add_all("warnings", network.warnings.clone());
    add_dates(&mut facts, &network.dates, &format!("{}, and the like", first.dated_by));
    let name =
        |&(one, other): &(usize, usize)| format!("{}_{}", network.dates[one], network.dates[other]);
    let paths =
        Vec::from_iter(network.files.iter().map(|it| it.phase.file().path.to_string_lossy()));
    facts.add("pairs", network.pairs.len(), "");
    for (pair, path) in network.pairs.iter().zip(&paths) {
        facts.add_row(format!("{}  {path}", name(pair)));
    }
    facts.add_list("pairs", network.pairs.iter().map(name));
    facts.add_list("files", paths);
    facts
}

fn add_dates(facts: &mut Facts, dates: &[Date], source: &str) {
    let span = format!("{}, {} to {}", dates.len(), dates[0], dates[dates.len() - 1]);
    facts.add("dates", span, source);
    facts.add_list("dates", dates.iter().map(Date::to_string));
}

fn add_wavelength(facts: &mut Facts, wavelength: Option<&Sourced<f64>>) {
    facts.add("wavelength", wavelength.map(|it| it.value), wavelength.map_or("", |it| &it.source));
}

fn add_grid(facts: &mut Facts, file: &RasterFile, size: Shape, placed: &Georeferencing) {
    let place = match (placed.transform, placed.gcps.len()) {
        (Some(transform), _) => {
            let ((x, y), [width, height]) = ((transform[0], transform[3]), transform.pixel_size());
            json!(format!("origin {x}, {y}; pixel {width} by {height}"))
        }
        (None, 0) => Value::Null,
        (None, count) => json!(format!("{count} ground control points")),
    };
    let sized_by = if size == file.size { HEADER } else { "the overlap of the files" };
    facts.add("rows", size.rows, sized_by);
    facts.add("cols", size.cols, sized_by);
    facts.add("type", file.sample_type.name(), HEADER);
    let nodata =
        file.nodata.map(|it| if it.is_finite() { json!(it) } else { json!(it.to_string()) });
    facts.add("nodata", nodata, "the header or the format");
    facts.add("crs", placed.crs_name.as_deref(), HEADER);
    facts.add("georeferencing", place, HEADER);
}
