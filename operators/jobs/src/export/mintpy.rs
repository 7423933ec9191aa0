//! A result as pairs of successive dates in ROI_PAC's format, and a template with which MintPy loads and inverts them.

use std::f64::consts::PI;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use ndarray::Array2;
use swathflow_raster::source::{number_tagged, tagged};
use swathflow_tiles::{Context, Rect, Result, Shape, bail};

use super::{Motion, PIXEL_GRID, WINDOW};
use crate::Run;
use crate::place::row_and_col;
use swathflow_formats::tags::REFERENCE_PIXEL;

const TEMPLATE: &str = "swathflow.cfg";
/// MintPy loads nothing without a DEM. This one is 0, which it takes for no data.
const DEM: &str = "blank.dem";
/// MintPy takes a phase of exactly 0, as the reference pixel's is, for no data.
const NEARLY_ZERO: f32 = 1e-9;

pub struct Plan {
    motion: Motion,
    wavelength: f64,
}

impl Plan {
    pub fn new(motion: Motion) -> Result<Self> {
        let folder = motion.folder.display();
        let Some(wavelength) = motion.velocity.file().metres() else {
            bail!(
                "{folder} is in radians, and MintPy needs a wavelength; make it again with --wavelength"
            );
        };
        if let Some((date, _)) = motion.dates.iter().find(|(date, _)| date.time.is_some()) {
            bail!(
                "{folder} has two acquisitions on {}, which ROI_PAC's format cannot tell apart",
                date.day
            );
        }
        Ok(Self { motion, wavelength })
    }

    /// Any more pairs would add nothing to a series, and MintPy 1.6 fails on triangles that all close.
    fn pairs(&self) -> impl ExactSizeIterator<Item = [usize; 2]> {
        (1..self.motion.dates.len()).map(|date| [date - 1, date])
    }

    /// As `180106-180118`.
    fn date12(&self, pair: [usize; 2]) -> String {
        pair.map(|date| self.motion.dates[date].0.to_string()[2..].to_owned()).join("-")
    }

    pub fn names(&self) -> Vec<String> {
        let pairs = self
            .pairs()
            .flat_map(|pair| ["unw", "cor"].map(|kind| format!("{}.{kind}", self.date12(pair))));
        let rasters = pairs.chain([DEM.to_owned()]).flat_map(|name| [format!("{name}.rsc"), name]);
        rasters.chain([TEMPLATE.to_owned()]).collect()
    }

    pub fn write(&self, run: &mut Run) -> Result<()> {
        let (motion, grid) = (&self.motion, self.grid());
        let to_phase = (-4.0 * PI / self.wavelength) as f32;
        for pair in self.pairs() {
            let [first, second] = pair.map(|date| &motion.dates[date].1);
            let [from, to] = [first, second]
                .map(|date| number_tagged(&date.file().path, "BASELINE_METRES").unwrap_or(0.0));
            let (name, baseline) = (self.date12(pair), to - from);
            let header = format!(
                "{grid}DATE12 {name}\nP_BASELINE_TOP_HDR {baseline}\nP_BASELINE_BOTTOM_HDR {baseline}\n"
            );
            self.write_raster(run, &format!("{name}.unw"), &header, |window| {
                let phase =
                    (second.reader()?.read(window)? - first.reader()?.read(window)?) * to_phase;
                Ok(phase.mapv_into(|phase| if phase == 0.0 { NEARLY_ZERO } else { phase }))
            })?;
            self.write_raster(run, &format!("{name}.cor"), &header, |window| {
                motion.temporal_coherence.reader()?.read(window)
            })?;
        }
        run.attach_text(&format!("{DEM}.rsc"), &grid)?;
        run.attach(DEM, |path| {
            File::create(path)
                .and_then(|file| file.set_len(2 * motion.crop.area() as u64))
                .context(|| format!("cannot write {DEM}"))
        })?;
        run.attach_text(TEMPLATE, &self.template())?;
        run.fact("pairs", self.pairs().len());
        if let count @ 1.. = self.incomplete_pixels()? {
            run.warn(format!(
                "{count} pixels lack a date, and MintPy will give them 0; --to points keeps them"
            ));
        }
        Ok(())
    }

    /// Those with a velocity whose chain of pairs is broken.
    fn incomplete_pixels(&self) -> Result<usize> {
        let mut count = 0;
        for window in self.motion.windows(WINDOW) {
            let velocity = self.motion.velocity.reader()?.read(window)?;
            let mut sum = velocity.clone();
            for (_, date) in &self.motion.dates {
                sum += &date.reader()?.read(window)?;
            }
            count += velocity
                .iter()
                .zip(&sum)
                .filter(|(own, sum)| own.is_finite() && sum.is_nan())
                .count();
        }
        Ok(count)
    }

    /// Two bands, line by line: 1 where there is data, and the values.
    fn write_raster(
        &self,
        run: &Run,
        name: &str,
        header: &str,
        read: impl Fn(Rect) -> Result<Array2<f32>>,
    ) -> Result<()> {
        run.attach_text(&format!("{name}.rsc"), header)?;
        let cannot_write = || format!("cannot write {name}");
        run.attach(name, |path: &Path| {
            let mut file = BufWriter::new(File::create(path).context(cannot_write)?);
            for strip in self.motion.windows(Shape::new(WINDOW.rows, self.motion.crop.right)) {
                run.cluster.status().check()?;
                for row in read(strip)?.rows() {
                    let known = row.iter().map(|value| f32::from(value.is_finite()));
                    let values = known.chain(
                        row.iter().map(|&value| if value.is_finite() { value } else { 0.0 }),
                    );
                    file.write_all(&Vec::from_iter(values.flat_map(f32::to_le_bytes)))
                        .context(cannot_write)?;
                }
            }
            file.flush().context(cannot_write)
        })
    }

    fn grid(&self) -> String {
        let (placed, Shape { rows, cols }) = (
            self.motion.velocity.frame().georeferencing.cropped(self.motion.crop),
            self.motion.crop.shape(),
        );
        let upright = placed.transform.filter(|t| t[2] == 0.0 && t[4] == 0.0);
        let [x_first, x_step, _, y_first, _, y_step] = upright.map_or(PIXEL_GRID, |it| it.0);
        let unit = if upright.and(placed.ellipsoid()).is_some() { "degrees" } else { "meters" };
        let mut lines = format!(
            "WIDTH {cols}\nFILE_LENGTH {rows}\nX_FIRST {x_first}\nY_FIRST {y_first}\nX_STEP {x_step}\nY_STEP {y_step}\nX_UNIT {unit}\nY_UNIT {unit}\nWAVELENGTH {}\nPLATFORM unknown\nALOOKS 1\nRLOOKS 1\n",
            self.wavelength
        );
        if let Some(code) = upright.and(placed.epsg()) {
            lines += &format!("EPSG {code}\n");
            if let (hemisphere @ (326 | 327), zone @ 1..=60) = (code / 100, code % 100) {
                lines += &format!("UTM_ZONE {zone}{}\n", if hemisphere == 326 { "N" } else { "S" });
            }
        }
        lines
    }

    /// The pairs hold our corrections already, so MintPy's own are off.
    fn template(&self) -> String {
        let crop = self.motion.crop;
        let reference =
            tagged(&self.motion.velocity.file().path, REFERENCE_PIXEL).and_then(|pixel| {
                let (row, col) = row_and_col(&pixel).ok()?;
                crop.contains(row, col).then(|| format!("{},{}", row - crop.top, col - crop.left))
            });
        let settings = [
            ("load.processor", "roipac"),
            ("load.unwFile", "./*.unw"),
            ("load.corFile", "./*.cor"),
            ("load.demFile", &format!("./{DEM}")),
            ("reference.yx", reference.as_deref().unwrap_or("auto")),
            ("reference.date", "no"),
            ("networkInversion.weightFunc", "no"),
            ("troposphericDelay.method", "no"),
            ("topographicResidual", "no"),
            ("save.kmz", "no"),
        ];
        let lines = settings.map(|(key, value)| format!("mintpy.{key} = {value}\n")).concat();
        format!("# In this folder, run: smallbaselineApp.py {TEMPLATE}\n{lines}")
    }
}
