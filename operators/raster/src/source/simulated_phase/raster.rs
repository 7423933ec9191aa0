use std::f64::consts::TAU;

use crate::opening::open;
use crate::prelude::*;
use crate::source::address::{Access, RawLayout};
use crate::source::headers::par;
use crate::source::{Address, GeoGrid, RasterFile};
use crate::vsi::resolved;

/// One date's simulated phase.
#[derive(Clone, Debug)]
pub struct PhaseRaster {
    file: RasterFile,
    /// -1 if the date comes second in the file's pair.
    sign: f32,
}

impl PhaseRaster {
    pub(super) fn open(
        path: &Path,
        sign: f32,
        slcs: &[RasterFile],
        grid: &GeoGrid,
    ) -> Result<Self> {
        let size = grid.size;
        let mut namesakes = slcs.iter().filter(|slc| slc.path.file_name() == path.file_name());
        if namesakes.any(|slc| resolved(&slc.path) == resolved(path)) {
            refuse!(
                path,
                "is an SLC of the stack; --flatten needs a folder of simulated phase alone"
            );
        }
        let mut address = Address::from(path);
        if par::is_simulated_phase(path) && open(path).is_err() {
            let layout = RawLayout::new(size, f32::TYPE, true);
            if let Some(found) = vsi::stat(path).filter(|it| it.bytes != layout.file_bytes()) {
                refuse!(
                    path,
                    "has {} bytes, not a float for each of the SLCs' {size} pixels; simulate the phase without looks",
                    found.bytes
                );
            }
            address.access = Access::Raw(layout);
        }
        let (file, dataset) = RasterFile::open(address)?;
        if file.bands != 1 {
            refuse!(path, "has {} bands, and simulated phase must have one", file.bands);
        }
        GeoGrid::of(&file, &dataset)
            .check_same_grid(grid)
            .context(|| "simulated phase must be on the SLCs' grid")?;
        Ok(Self { file, sign })
    }

    pub(super) fn files(&self) -> &[PathBuf] {
        &self.file.files
    }

    pub(super) fn strip_bytes(&self, rows: usize) -> usize {
        let RasterFile { size, block, sample_type, .. } = self.file;
        usize::from(self.file.is_striped()) * (rows + block.rows) * size.cols * sample_type.bytes()
    }

    /// Tells whether the phase is 0 throughout, judging by the middle row.
    pub(super) fn is_zero(&self) -> Result<bool> {
        let row = Rect::at(self.file.size.rows / 2, 0, Shape::new(1, self.file.size.cols));
        let phasors = self.phasors(&mut None, row)?;
        Ok(phasors.contains(&Complex32::ONE)
            && phasors.iter().all(|phasor| [Complex32::ONE, Complex32::ZERO].contains(phasor)))
    }

    /// Takes the phase out of the `samples` of `window`. Where it is no data, they become so.
    /// `dataset` keeps the file open for the next call.
    pub fn subtract(
        &self,
        dataset: &mut Option<Dataset>,
        window: Rect,
        samples: &mut [Complex32],
    ) -> Result<()> {
        for (sample, phasor) in samples.iter_mut().zip(self.phasors(dataset, window)?) {
            *sample *= Complex32::new(phasor.re, -self.sign * phasor.im);
        }
        Ok(())
    }

    /// Reads `window` as phasors of modulus 1, or 0 without data.
    fn phasors(&self, dataset: &mut Option<Dataset>, window: Rect) -> Result<Vec<Complex32>> {
        let (file, dataset) = (&self.file, self.file.opened(dataset)?);
        if file.sample_type.is_complex() {
            let values = file.read::<Complex32>(dataset, &[1], window)?;
            let unit = |value: Complex32| match value.norm_sqr() {
                power if power.is_normal() && !file.is_fill(value) => value / power.sqrt(),
                _ => Complex32::ZERO,
            };
            return Ok(values.iter().copied().map(unit).collect());
        }
        let values = file.read::<f64>(dataset, &[1], window)?;
        let is_fill = |radians: f64| file.nodata.is_some_and(|fill| fill as f32 == radians as f32);
        let unit = |radians| if is_fill(radians) { Complex32::ZERO } else { phasor(radians) };
        Ok(values.iter().copied().map(unit).collect())
    }
}

/// Returns the phasor of `radians`. The phase may be many thousands of cycles, so it is wrapped
/// before it loses its precision.
fn phasor(radians: f64) -> Complex32 {
    match radians.is_finite() {
        true => Complex32::cis((radians - TAU * (radians / TAU).round()) as f32),
        false => Complex32::ZERO,
    }
}
