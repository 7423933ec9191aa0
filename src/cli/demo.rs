//! `demo`: both chains on simulated inputs, with pictures of their results.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use swathflow::formats::list_stack;
use swathflow::insar::Complex32;
use swathflow::jobs::{self, *};
use swathflow::ndarray::{Array2, Axis};
use swathflow::raster::output::{MANIFEST, Manifest};
use swathflow::raster::source::{Date, Scene, SceneReader, Selection, Stack, StackReader};
use swathflow::tiles::{Rect, Result, Shape, bail};

use super::pictures::{self, Picture};
use super::processes::Processes;
use super::report::{Reporter, print};

const SEED: u64 = 2026;

const SEGMENTS: &str = "segments.png";

/// The pictures of the stack, and what each shows.
const PICTURES: [(&str, &str); 3] = [
    ("filtered.png", "an interferogram over 36 days: as it is, filtered, and its coherence"),
    ("linked.png", "the phase over a year: one interferogram, linked, and the truth"),
    ("quality.png", "the number of homogeneous neighbours, and the temporal coherence"),
];

#[derive(clap::Args)]
pub struct Demo {
    /// The folder to fill
    #[arg(default_value = "demo", value_name = "DIR")]
    folder: PathBuf,
    /// Replace files in the folder that an earlier demo did not write
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    processes: Processes,
}

impl Demo {
    pub fn run(&self, reporter: &Reporter) -> Result<()> {
        if swathflow::raster::vsi::is_on_store(&self.folder) {
            bail!("`demo` leaves pictures to look at, so it needs a local folder");
        }
        let at = |name: &str| self.folder.join(name);
        let options =
            Options { overwrite: self.overwrite || self.is_earlier_demo()?, ..Options::default() };
        let files = ["scene.tif", "scene.truth.tif", "labels.tif", "segments.csv", "segments.gpkg"];
        let files = files.into_iter().chain([SEGMENTS]).chain(PICTURES.map(|(name, _)| name));
        let (cluster, resources) = self.processes.join(|| Ok(()))?;
        cluster.share(|| match files.map(at).find(|path| !options.overwrite && path.exists()) {
            Some(taken) => bail!("{} exists; use --overwrite, or another folder", taken.display()),
            None => Ok(()),
        })?;
        let on_stack = |output| ShpJob {
            output: at(output),
            stack: StackOptions { inputs: vec![at("stack")], ..StackOptions::default() },
            shp: ShpOptions::default(),
        };
        let [table, polygons, preview] =
            ["segments.csv", "segments.gpkg", SEGMENTS].map(|name| Some(at(name)));
        let extras = Extras { table, polygons, preview, ..Extras::default() };
        let size = Shape::new(600, 900);
        let link = LinkJob { common: on_stack("motion"), linking: LinkOptions::default() };
        let plan: [&dyn Job; 5] = [
            &SimulateStack {
                output: at("stack"),
                size: Shape::new(320, 400),
                dates: 32,
                atmosphere: SimulateStack::ATMOSPHERE,
                seed: SEED,
            },
            &SimulateScene { output: at("scene.tif"), size, bands: 3, seed: SEED, visits: false },
            &SegmentJob { extras, ..SegmentJob::new(at("scene.tif"), at("labels.tif")) },
            &FilterJob::new(on_stack("filtered")),
            &DisplacementJob { keep: true, ..DisplacementJob::new(link) },
        ];
        jobs::execute(&plan, &options, &resources, &cluster, &|event| reporter.show(event))?;
        if cluster.process() == 0 {
            for ((name, _), panels) in PICTURES.into_iter().zip(self.draw()?) {
                pictures::write(&at(name), &panels)?;
            }
            let scene = [(SEGMENTS, "superpixels on the scene")].into_iter();
            let page = ("motion/report.html", "the velocity map, time series and their quality");
            for (name, caption) in scene.chain(PICTURES).chain([page]).filter(|_| !reporter.json) {
                print(&format!("{}: {caption}\n", at(name).display()))?;
            }
        }
        Ok(())
    }

    /// Tells whether a demo has filled the folder before. The stack is written first, and its seed marks it.
    fn is_earlier_demo(&self) -> Result<bool> {
        let manifest = Manifest::read(&self.folder.join("stack").join(MANIFEST))?;
        Ok(manifest.is_some_and(|manifest| manifest.parameters.get("seed") == Some(&SEED.into())))
    }

    fn draw(&self) -> Result<[Vec<Picture>; 3]> {
        let at = |name: &str| self.folder.join(name);
        let plane = |name: &str| read_real(&at(name));
        let stack = list_stack(&[at("stack")], &Default::default())?.bursts.remove(0);
        let (first, soon, last) = (stack[0].date, stack[3].date, stack[stack.len() - 1].date);
        let complex = |name: &str| read_complex(&at(name));
        let interferogram = |one: Date, other: Date| {
            Ok(complex(&format!("stack/{one}.slc.tif"))?
                * complex(&format!("stack/{other}.slc.tif"))?.mapv(|value| value.conj()))
        };
        let truth = plane(&format!("stack/truth/{last}.phase.tif"))?
            .mapv(|phase| Complex32::cis(phase as f32));
        let window = swathflow::insar::Shp::default().window.area() as f64;
        Ok([
            vec![
                pictures::phase(interferogram(first, soon)?.view()),
                pictures::phase(complex(&format!("filtered/{first}_{soon}.int.tif"))?.view()),
                pictures::scale(plane(&format!("filtered/{first}_{soon}.cor.tif"))?.view(), 1.0),
            ],
            vec![
                pictures::phase(interferogram(last, first)?.view()),
                pictures::phase(complex(&format!("motion/link/{last}.slc.tif"))?.view()),
                pictures::phase(truth.view()),
            ],
            vec![
                pictures::scale(plane("motion/link/shp_count.tif")?.view(), window),
                pictures::scale(plane("motion/link/temporal_coherence.tif")?.view(), 1.0),
            ],
        ])
    }
}

fn read_real(path: &Path) -> Result<Array2<f64>> {
    let scene = Arc::new(Scene::open(&[path.to_owned()], &Selection::default())?);
    let tile = SceneReader::new(&scene).read(Rect::whole(scene.extent.size()))?;
    Ok(tile.to_f64().index_axis_move(Axis(0), 0))
}

fn read_complex(path: &Path) -> Result<Array2<Complex32>> {
    let stack = Arc::new(Stack::of_undated([path], None)?);
    Ok(StackReader::new(&stack, 1).read(Rect::whole(stack.extent.size()))?.plane_view(0).to_owned())
}
