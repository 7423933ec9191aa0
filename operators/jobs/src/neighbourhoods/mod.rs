//! `shp`, `filter` and `link`: their parameters, their files and their operators.

mod filter;
mod link;
mod ministack;
mod options;
mod saved;
mod shp;

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use swathflow_insar::{Neighbourhoods, Shp};
use swathflow_kernels::device::{Device, Kernel};
use swathflow_raster::output::{Destination, Layer};
use swathflow_tiles::{Grid, Shape};

pub use filter::FilterJob;
pub(super) use link::{LOOKS, ministack_looks_name};
pub use link::{LinkJob, LinkMethod, LinkOptions};
pub(super) use link::{TEMPORAL_COHERENCE, ministack_name, slc_name};
pub(super) use ministack::LinkMinistack;
pub use options::{Connectivity, ShpOptions, Test, Window};
pub use shp::NeighboursJob;

use super::partitions::Local;
use super::{Resources, StackOptions};

/// Count each pixel's statistically homogeneous neighbours
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct ShpJob {
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The stack.
    #[command(flatten)]
    #[serde(flatten)]
    pub stack: StackOptions,
    /// The SHPs.
    #[command(flatten)]
    #[serde(flatten)]
    pub shp: ShpOptions,
}

impl ShpJob {
    /// The computation that writes `layers` and then `shp_count.tif`, at every pixel.
    fn local(
        &self,
        command: &'static str,
        shp: &Shp,
        mut layers: Vec<Layer>,
        workspace: (usize, usize),
        kernel: Option<Kernel>,
    ) -> Local {
        layers.push(Layer::new::<u16>(
            "shp_count.tif",
            "number of statistically homogeneous pixels, the centre included",
        ));
        let destination = Destination::Folder(self.output.clone());
        let (halo, looks) = (shp.halo(), Shape::square(1));
        Local { command, destination, layers, halo, looks, workspace, kernel }
    }
}

/// The operators' settings on any grid and device.
fn on_grid(
    shp: Shp,
    resources: &Resources,
) -> impl Fn(&Grid, &Arc<dyn Device>) -> Neighbourhoods + use<> {
    let simd = resources.simd;
    move |grid, device| Neighbourhoods {
        grid: grid.clone(),
        shp,
        simd,
        device: Some(Arc::clone(device)),
    }
}

fn window_warning(shp: &Shp) -> Option<String> {
    let Shp { window, min_count, .. } = *shp;
    (min_count > window.area()).then(|| {
        format!("a {window} window never holds --min-shp {min_count} pixels, so every pixel keeps its own value")
    })
}

fn test_warning(shp: &Shp, dates: usize) -> Option<String> {
    shp.alpha.filter(|_| !shp.can_reject(dates)).map(|alpha| {
        format!(
            "{dates} dates are too few for the KS test to reject any neighbour at --alpha {alpha}"
        )
    })
}
