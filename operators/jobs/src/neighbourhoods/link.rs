use serde_json::json;
use swathflow_formats::layers::linked_layers;
use swathflow_insar::options::LinkOptions;
use swathflow_insar::passes::StackPass;
use swathflow_insar::{LinkPhases, Linking, PriorMinistacksTile, Shp, layers};
use swathflow_raster::source::{Date, LayerFiles};

use super::shp::{ShpJob, test_warning, window_warning};
use crate::prelude::*;
use crate::stack::OpenStack;

/// Estimate one consistent phase for each date
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct LinkJob {
    /// The stack, the output and the SHPs.
    #[command(flatten)]
    #[serde(flatten)]
    pub common: ShpJob,
    /// The linking.
    #[command(flatten)]
    #[serde(flatten)]
    pub linking: LinkOptions,
}

impl Job for LinkJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        self.plan_all(
            self.common.stack.open("link", &self.common.output, options)?,
            options,
            resources,
        )
    }
}

impl LinkJob {
    /// Plans the linking of all dates of `input`, in place of its own stack.
    pub(crate) fn plan_all(
        &self,
        mut input: OpenStack,
        options: &Options,
        resources: &Resources,
    ) -> Result<Step> {
        let (shp, linking) = self.settings(&mut input, options)?;
        let layers = linked_layers(&input.stack.dates, &linking, false);
        let step = self.common.step("link", shp, layers, StackPass::link(shp, &linking));
        step.plan(input, self, options, resources, move |partitions, settings, status| {
            partitions.link_phases(settings, &linking, status).map(|tile| tile.into_layers(0, 0))
        })
    }

    /// Plans the linking of the last ministack of `input`, from the `earlier` layers of the others.
    ///
    /// Its result depends on no later date, and neither does its manifest.
    pub(crate) fn plan_last(
        mut self,
        mut input: OpenStack,
        earlier: LayerFiles,
        options: &Options,
        resources: &Resources,
    ) -> Result<Step> {
        let (shp, linking) = self.settings(&mut input, options)?;
        let (dates, number) = (&input.stack.dates, linking.ministacks().len() - 1);
        let layers = linked_layers(dates, &linking, true);
        let step =
            self.common.step("link", shp, layers, StackPass::link_last_ministack(shp, &linking));
        let estimates = linking.prior_dates().into_iter().flat_map(|date| {
            [layers::ESTIMATE_RE, layers::ESTIMATE_IM, layers::LINKED].map(|id| id.at(date))
        });
        input.inputs.extend(earlier.paths_of(estimates.chain([layers::LINKED_COHERENCE])));

        // The dates and the places stand for every option that picks files, and for later dates' extents.
        self.common.stack.choice.exclude.clear();
        let mut parameters = json!(self);
        // The address after the path names the band or array, and is the same on every host.
        let images = input.stack.files.iter().map(|file| {
            file.address().to_string().split_off(file.address().path.display().to_string().len())
        });
        let read = format!("{dates:?}{:?}{:?}", input.stack.places(), Vec::from_iter(images));
        parameters["stack"] = blake3::hash(read.as_bytes()).to_hex()[..16].into();

        let (prior, first) =
            (PriorMinistacksTile::source(&earlier, &linking), number * linking.ministack);
        step.plan(input, &parameters, options, resources, move |partitions, settings, status| {
            let linked = partitions.link_last_ministack(settings, &linking, status, prior.reader());
            linked.map(move |tile| tile.into_layers(first, number))
        })
    }

    /// Returns the kernels' settings if they suit `input`, to which it adds their warnings and facts.
    fn settings(&self, input: &mut OpenStack, options: &Options) -> Result<(Shp, Linking)> {
        swathflow_formats::check_flattened(&input.stack, "link")?;
        let (dates, size) = (&input.stack.dates, input.stack.extent.size());
        let shp = self.common.settings(&input.stack.frame, options)?;
        let linking = self.linking.settings(dates.iter().map(Date::day_number))?;
        if size.over(linking.stride).area() == 0 {
            let first = input.stack.files[0].path.display();
            bail!("--stride {} is more than the {size} pixels of {first}", linking.stride);
        }
        let fewest = dates.len().min(linking.ministack);
        input.warnings.extend(window_warning(&shp).into_iter().chain(test_warning(&shp, fewest)));
        input.facts.insert("ministacks".to_owned(), linking.ministacks().len().into());
        input.ministack = Some(linking.ministack);
        self.common.stack.spare_dates_from(1, &mut input.stack);
        Ok((shp, linking))
    }
}
