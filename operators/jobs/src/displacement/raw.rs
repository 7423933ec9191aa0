//! `displacement` on raw products. Their bursts are geocoded into a hidden folder first, and that is then its stack.

use swathflow_formats::sentinel1::AcquisitionsFile;
use swathflow_insar::options::ShpWindow;
use swathflow_raster::output::{MANIFEST, Manifest};
use swathflow_raster::source::Date;
use swathflow_raster::vsi;

use super::DisplacementJob;
use crate::prelude::*;
use crate::products::Products;
use crate::{MapOptions, StackChoice};

impl DisplacementJob {
    pub(super) fn products(
        &self,
        options: &Options,
        resources: &Resources,
    ) -> Result<Option<Products>> {
        if self.products.are_only_heights(&self.link.common.stack)? {
            return Ok(None);
        }
        self.products.open(&self.link.common.stack, &self.series.map, options, resources)
    }

    /// Lists each date of its raw products with one of their files and its baseline, or returns `None` if its input
    /// is a stack.
    ///
    /// # Errors
    ///
    /// Fails if the products cannot be used.
    pub fn raw_dates(
        &self,
        options: &Options,
        resources: &Resources,
    ) -> Result<Option<Vec<(Date, PathBuf, f64)>>> {
        Ok(self.products(options, resources)?.map(|products| products.stack.dates()))
    }

    /// Plans the geocoding of what is new among `products` or, if nothing is, the rest.
    pub(super) fn plan_raw(
        &self,
        products: &Products,
        options: &Options,
        resources: &Resources,
    ) -> Result<Step> {
        let (output, dates) = (&self.link.common.output, products.stack.dates());
        if let [(only, ..)] = dates[..] {
            bail!("`displacement` needs at least two dates, and the products have only {only}");
        }
        let mut job = self.resolved()?;
        job.link.common.shp.window = ShpWindow::Pixels(
            job.link.common.settings(&products.stack.first_grid(), options)?.window,
        );
        job.link.linking.settings(dates.iter().map(|(date, ..)| date.day_number()))?;
        let mut parameters = serde_json::json!(job);
        parameters["burst"] = products.parameters["burst"].clone();
        let mut manifest = options.device.entered_in(manifest(
            "displacement",
            &parameters,
            options,
            &products.stack.inputs(),
        ));

        let folder = output.join(".swathflow/stages/bursts");
        let hidden = Options { bbox: options.bbox, ..options.hidden() };
        let mut geocoding = products.step(&folder, &hidden, resources)?;
        geocoding.outputs[0].keep_unchanged(&mut geocoding.manifest, true)?;
        let is_current = |made: &Manifest| {
            made.recipes == geocoding.manifest.recipes && geocoding.outputs[0].rasters().is_empty()
        };
        let made = Manifest::read(&folder.join(MANIFEST))?.filter(is_current);
        let record = vsi::read_text(&folder.join(AcquisitionsFile::NAME)).ok();
        let Some((made, mut record)) =
            made.zip(record.and_then(|text| text.parse::<serde_json::Value>().ok()))
        else {
            return Ok(Step {
                prepares: Some((Destination::Folder(output.clone()), manifest)),
                ..geocoding
            });
        };

        let stack = &mut job.link.common.stack;
        (stack.inputs, stack.choice) = (vec![folder.clone()], StackChoice::default());
        (job.products, job.series.map) = (Default::default(), MapOptions::default());
        let mut step = job.plan(options, resources)?;
        let hidden = vsi::shown(&vsi::resolved(&folder).to_string_lossy());
        manifest.inputs.extend(
            step.manifest.inputs.drain(..).filter(|input| !input.path.starts_with(&hidden)),
        );
        manifest.dates = std::mem::take(&mut step.manifest.dates);
        manifest.stamps = std::mem::take(&mut step.manifest.stamps);
        step.manifest = manifest;
        step.warnings = [geocoding.warnings, made.warnings, step.warnings].concat();
        Ok(step
            .with_fact("no_spectral_diversity", products.no_diversity)
            .with_fact(AcquisitionsFile::KEY, record[AcquisitionsFile::KEY].take()))
    }
}
