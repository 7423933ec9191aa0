//! The time series that `invert` and `displacement` both end in: its model, its files, and its run.

use std::collections::BTreeMap;

use serde_json::Value;
use swathflow_formats::layers::series_layers;
use swathflow_formats::tags::{
    CORRECTIONS, REFERENCE_LONLAT, REFERENCE_PIXEL, START_TIME, start_time_of,
};
use swathflow_formats::{GEO, Ground, PairFacts};
use swathflow_insar::options::InvertMethod;
use swathflow_insar::passes::{InversionCosts, InversionPass};
use swathflow_insar::{InversionInput, TimeSeriesModel};
use swathflow_raster::source::{Date, Plane};
use swathflow_report::Report;

use super::ground::{OpenGround, look_tags, open_ground};
use super::options::InvertOptions;
use super::report::{MAP, Page, Results};
use super::tables::{self, Screening};
use super::{coverage, findings};
use crate::geocode::{Geocoding, MapOptions, is_mapped, styles};
use crate::prelude::*;

const NETWORK: &str = "pairs.txt";

pub struct SeriesPlan {
    pub model: TimeSeriesModel,
    pub ground: Arc<Ground>,
    /// The verdicts on the pairs, if some may have been dropped from the model.
    pub screening: Screening,
    /// The tags that say when and from where the first date was taken, and what was removed.
    notes: Vec<(String, String)>,
    of_ground: Vec<String>,
    dates: Vec<Date>,
    /// The pass that makes `geo/`, once [`Self::outputs`] has found that there is to be one.
    geocoding: Option<Geocoding>,
    tags: Vec<(String, String)>,
    map: MapOptions,
    /// The report, once [`Self::outputs`] has planned it.
    page: Option<Page>,
}

impl SeriesPlan {
    /// Plans the series of the pairs in `facts`, with the heights of any `dem`.
    pub fn new(
        mut facts: PairFacts,
        dem: &[PathBuf],
        method: InvertMethod,
        options: &InvertOptions,
    ) -> Result<Self> {
        let mut stack = facts.metadata(options.series.dem_error)?;
        let OpenGround { ground, corrections, warnings: of_ground } =
            open_ground(&mut facts, dem, options)?;
        let (ground, dates) = (Arc::new(ground), facts.dates.to_vec());
        stack.range_times_sine = ground.orbit.map(|orbit| orbit.range_times_sine);
        let start = options
            .delays
            .timed_dates(&facts)
            .next()
            .and_then(|it| Some(it.day.to_datetime(it.time?)));
        let time = start
            .map(|it| it.time())
            .or_else(|| start_time_of(facts.tagged_in))
            .unwrap_or_default();
        stack.first_time_of_day = time.duration_since(Default::default()).as_secs_f64() / 86_400.0;
        let mut model = TimeSeriesModel::new(stack, facts.pairs.clone(), method, &options.series)?;
        model.reference = options.reference_area(&facts.geometry, model.reference.take())?;
        if ground.is_stratified {
            model = model.with_stratification()?;
        }
        let notes = [
            (START_TIME, start.map(|it| it.to_string())),
            (CORRECTIONS, Some(corrections.join(", ")).filter(|it| !it.is_empty())),
        ];
        let notes = notes.into_iter().chain(look_tags(&facts, &ground, options)?);
        let notes = notes.filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
        let tags = radar_tags(facts.wavelength, facts.looks_left);
        Ok(Self {
            model,
            ground,
            screening: Screening::new(),
            notes,
            of_ground,
            dates,
            geocoding: None,
            tags,
            map: options.map.clone(),
            page: None,
        })
    }

    fn layers(&self) -> Vec<Layer> {
        [series_layers(&self.model), self.ground.layers()].concat()
    }

    /// Plans the inversion of pairs that are stored like `extent`.
    pub fn pass(
        &self,
        extent: Extent,
        has_coherence: bool,
        resources: &Resources,
    ) -> Result<InversionPass> {
        let (ground_bytes, reader_bytes) = self.ground.bytes(self.dates.len());
        let result_bytes = self.layers().iter().map(Layer::bytes_per_pixel).sum();
        let costs = InversionCosts {
            has_coherence,
            result_bytes,
            ground_bytes,
            reader_bytes,
            fixed: Report::BYTES,
        };
        InversionPass::plan(
            self.model.clone().into(),
            extent,
            costs,
            resources.simd,
            &resources.budget(),
        )
    }

    /// Describes the result in `folder`, and its `geo/` if there is to be one. The `more` layers are made
    /// elsewhere. Any `tags` replace its own.
    pub fn outputs(
        &mut self,
        folder: &Path,
        tags: impl Into<Option<Vec<(String, String)>>>,
        more: &[Layer],
        resources: &Resources,
    ) -> Result<Vec<Output>> {
        let (geometry, layers) = (&self.ground.geometry, self.layers());
        let (tags, mut map) = (tags.into().unwrap_or(self.tags.clone()), None);
        let tags = [tags, self.notes.clone()].concat();
        if self.map.crs.is_some()
            || self.map.spacing.is_some()
            || !geometry.files().is_empty() && geometry.is_placed()
        {
            geometry.check_placed("a map")?;
            let mapped =
                layers.iter().filter(|layer| is_mapped(&layer.name)).chain(more).cloned().collect();
            let (grid, geo) = (self.map.over(geometry)?, folder.join(GEO));
            let planned = Geocoding::plan(
                geometry.clone(),
                grid,
                mapped,
                tags.clone(),
                Destination::Folder(geo),
                resources,
            )?;
            (self.geocoding, map) = Some(planned).unzip();
        }
        let (size, georeferencing) =
            (self.model.stack.size, geometry.frame().georeferencing.clone());
        let page = self.page.insert(Page::new(&self.model, &self.dates, layers.iter().chain(more)));
        let rasters = Rasters { size, block: InversionPass::BLOCK, georeferencing, tags, layers };
        let names = more
            .iter()
            .map(|layer| layer.name.as_str())
            .chain([NETWORK])
            .chain(tables::names(&self.model))
            .map(str::to_owned)
            .chain(page.names())
            .chain(styles::names(&rasters));
        Ok([Output::folder(folder, Contents::Annotated(rasters, names.collect()))]
            .into_iter()
            .chain(map)
            .collect())
    }

    pub fn memory(&self, pass: &InversionPass) -> usize {
        pass.memory.max(self.geocoding.as_ref().map_or(0, Geocoding::memory))
    }

    pub fn facts(&self) -> BTreeMap<String, Value> {
        let own = [
            ("dates", self.dates.len().into()),
            ("pairs", self.model.pairs().len().into()),
            ("units", self.model.unit().into()),
        ];
        let own = own.into_iter().map(|(key, value)| (key.to_owned(), value));
        own.chain(self.geocoding.iter().flat_map(Geocoding::facts)).collect()
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let unscaled = "no wavelength is known, so the results are phase in radians; give --wavelength for metres";
        self.model
            .stack
            .wavelength
            .is_none()
            .then(|| unscaled.to_owned())
            .into_iter()
            .chain(self.model.terms.warning(&self.model.stack))
            .chain(self.of_ground.clone())
    }

    /// Inverts `input`, and writes all the outputs. The map and the report have `more` layers too, each with its name.
    pub fn run(
        &self,
        run: &mut Run,
        pass: &InversionPass,
        input: InversionInput,
        more: &[(&str, PathBuf)],
    ) -> Result<()> {
        let input = self.ground.added_to(input);
        let referencing = pass.find_referencing(run, &input)?;
        let (pixel @ (row, col), geometry) = (referencing.point.pixel, &self.ground.geometry);
        geometry.source().into_iter().for_each(|source| run.fact("geometry", source));
        run.tag(REFERENCE_PIXEL, format!("{row},{col}"));
        run.fact("reference_pixel", vec![row, col]);
        if let Some(place) = geometry.place_of(pixel)? {
            run.tag(REFERENCE_LONLAT, place);
            run.fact("reference_lonlat", place.to_string());
        }
        self.model
            .left_out_warning(&referencing.point)
            .into_iter()
            .for_each(|warning| run.warn(warning));
        let sink = run.sink(0)?;
        let samples = pass.run(run, &input, &referencing, sink)?;
        let simd = run.context.resources.simd;
        let diagnostics =
            tables::attach(run, (&self.model, &referencing), samples, &self.screening, simd)?;

        run.seal(0)?;
        let (model, coverage) = (&self.model, &coverage::count(run, &self.model)?);
        coverage::warn(run, model, coverage);
        let findings = &findings::summarise(run, model, geometry)?;
        styles::attach(run, 0)?;
        self.geocode(run, pixel, more)?;
        let pairs = self.model.pairs().iter().map(|&pair| self.model.pair_name(pair) + "\n");
        run.attach_bytes(NETWORK, String::from_iter(pairs))?;
        let geocoding = self.geocoding.as_ref();
        let results = Results {
            model,
            coverage,
            findings,
            reference: Some(pixel),
            diagnostics: Some(&diagnostics),
            more,
            geometry,
            geocoding,
        };
        self.page.as_ref().map_or(Ok(()), |page| page.attach(run, results))
    }

    /// Fills `geo/` from the finished layers and the files `more`, or removes one that an earlier run has left.
    fn geocode(
        &self,
        run: &mut Run,
        reference: (usize, usize),
        more: &[(&str, PathBuf)],
    ) -> Result<()> {
        let Some(geocoding) = &self.geocoding else {
            let folder = Destination::Folder(run.outputs[0].destination.folder().join(GEO));
            return run.cluster.share(|| folder.withdraw(&run.summary.command));
        };
        let own = run.outputs[0].rasters()[0]
            .layers
            .iter()
            .enumerate()
            .filter(|(_, layer)| is_mapped(&layer.name));
        let files = own
            .map(|(layer, _)| run.read_back(0, layer))
            .chain(more.iter().map(|(_, path)| Ok(path.clone())));
        let planes = files.map(|file| Plane::open(&file?)).collect::<Result<_>>()?;
        geocoding.run(run, MAP, planes, Some(reference))
    }
}
