//! `link` for one ministack, from what the earlier ones left in their folders.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use swathflow_insar::{Complex32, LinkPhases, PriorMinistacksTile};
use swathflow_raster::output::Layer;
use swathflow_raster::source::{Date, RealRaster, RealReader, Stack, StackReader};
use swathflow_tiles::{Rect, Result, Tile};

use super::link::{TEMPORAL_COHERENCE, encode, ministack_layer, ministack_looks_layer, slc_layers};
use super::{LinkJob, on_grid};
use crate::stack::OpenStack;
use crate::{Job, Options, Resources, Step};

/// Its result depends on no later date, and neither does its manifest.
pub(crate) struct LinkMinistack<'a> {
    pub link: &'a LinkJob,
    /// The stack up to its last date.
    pub input: OpenStack,
    /// Those of the earlier ministacks, and then its own.
    pub folders: Vec<PathBuf>,
}

fn estimate_name(date: Date) -> String {
    format!("estimates/{date}.tif")
}

impl Job for LinkMinistack<'_> {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let (mut link, mut input) = (self.link.clone(), self.input.clone());
        let (own, earlier) = self.folders.split_last().expect("it has a folder");
        link.on.output = own.clone();
        let (shp, linking) = link.settings(&mut input, options)?;
        let (dates, first) = (input.stack.dates.clone(), earlier.len() * linking.ministack);
        let is_complete = dates.len() - first == linking.ministack;
        let estimates = dates[first..].iter().filter(|_| is_complete).map(|&date| {
            Layer::new::<Complex32>(estimate_name(date), "the phase that later ministacks build on")
        });
        let layers = (slc_layers(&dates, first, &linking).into_iter())
            .chain(estimates)
            .chain([ministack_layer(&dates[first..]), ministack_looks_layer(&dates[first..])]);
        let mut local = link.local(&shp, &linking, layers);
        let file_of =
            |date: usize| earlier[date / linking.ministack].join(estimate_name(dates[date]));
        let mut files = Vec::from_iter(linking.recalled().into_iter().map(file_of));
        local.workspace.1 += (size_of::<Complex32>() * files.len()).div_ceil(linking.stride.area());
        files.extend(earlier.last().map(|folder| folder.join(TEMPORAL_COHERENCE)));
        input.inputs.extend(files.iter().cloned());

        // The dates and the places stand for every option that picks files, and for later dates' extents.
        link.on.stack.choice.exclude.clear();
        let mut parameters = json!(link);
        // What follows the path says which band or array, and is the same on every host.
        let images = input.stack.files.iter().map(|file| {
            let address = file.address();
            address.to_string().split_off(address.path.display().to_string().len())
        });
        let read = format!("{dates:?}{:?}{:?}", input.stack.places(), Vec::from_iter(images));
        parameters["stack"] = blake3::hash(read.as_bytes()).to_hex()[..16].into();
        let (on, workers) = (on_grid(shp, resources), resources.workers);
        local.into_step(
            input,
            &parameters,
            options,
            resources,
            move |partitions, grid, device, sink, status| {
                let earlier = earlier_reader(files.clone(), workers);
                encode(
                    partitions.link_last_ministack(&on(grid, device), &linking, status, earlier),
                    sink,
                    status,
                )
            },
        )
    }
}

/// `files` are the estimates and then the coherence. They need not exist before the first read.
fn earlier_reader(
    files: Vec<PathBuf>,
    workers: usize,
) -> impl FnMut(Rect) -> Result<PriorMinistacksTile> {
    let mut opened: Option<(StackReader, RealReader)> = None;
    move |cells| {
        let (estimates, coherence) = match &mut opened {
            Some(readers) => readers,
            closed => {
                let (coherence, estimates) =
                    files.split_last().expect("there is an earlier ministack");
                let stack = Stack::of_undated(estimates.iter().map(Path::new), None)?;
                closed.insert((
                    StackReader::new(&Arc::new(stack), 2 * workers),
                    RealRaster::open(coherence, "a temporal coherence")?.reader()?,
                ))
            }
        };
        Ok(PriorMinistacksTile {
            estimates: estimates.read(cells)?,
            temporal_coherence: Tile::from_plane(cells, coherence.read(cells)?),
        })
    }
}
