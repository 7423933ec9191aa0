use std::sync::Arc;

use gdal::Dataset;
use ndarray::Array3;
use num_complex::Complex32;
use rustix::process::{Resource, getrlimit};
use swathflow_tiles::{Context, Rect, Result, Tile, bail};

use super::file::georeferencing;
use super::{Date, DatedFile, Extent, RasterFile};
use crate::Georeferencing;
use crate::gdal_calls::{open, read_into, read_mask};

/// The most dates in a stack.
pub const MAX_DATES: usize = 2000;

/// Coregistered complex images of one size, in order of time.
#[derive(Clone, Debug)]
pub struct Stack {
    /// Each one's date.
    pub dates: Vec<Date>,
    /// Each one's file.
    pub files: Vec<RasterFile>,
    /// The part that is read.
    pub extent: Extent,
    /// That of the part, from the first date.
    pub georeferencing: Georeferencing,
    /// Which files have a mask stored apart.
    masked: Vec<bool>,
}

impl Stack {
    /// Opens each of `listed`, and checks that they make a stack.
    pub fn open(listed: &[DatedFile], crop: Option<Rect>) -> Result<Self> {
        if !(1..=MAX_DATES).contains(&listed.len()) {
            bail!("the stack has {} dates, and must have from 1 to {MAX_DATES}", listed.len());
        }
        let (mut files, mut masked, mut placed) = (Vec::new(), Vec::new(), None);
        for DatedFile { date, path } in listed {
            let (file, dataset) = RasterFile::open(path)?;
            if !file.sample_type.is_complex() || file.bands != 1 {
                let (name, bands, stored) = (path.display(), file.bands, file.sample_type.name());
                bail!(
                    "{name} is not an SLC: it has {bands} band(s) of {stored}, not one complex band; move it, or use --exclude {date}"
                );
            }
            let flags = dataset
                .rasterband(1)
                .and_then(|band| band.mask_flags())
                .context(|| path.display())?;
            masked.push(!flags.is_all_valid() && !flags.is_nodata());
            placed.get_or_insert_with(|| georeferencing(&dataset));
            files.push(file);
        }
        check_alike(&files)?;
        let extent = Extent::of(&files[0], crop)?;
        let georeferencing = placed.unwrap_or_default().cropped(extent.crop);
        Ok(Self {
            dates: listed.iter().map(|file| file.date).collect(),
            files,
            extent,
            georeferencing,
            masked,
        })
    }

    /// The wavelength in metres and the file that gives it, if any does and none disagrees.
    pub fn wavelength(&self) -> Option<(f64, &RasterFile)> {
        let mut tagged = self.files.iter().filter_map(|file| Some((file.wavelength?.0, file)));
        tagged
            .next()
            .filter(|(first, _)| tagged.all(|(other, _)| (other / first - 1.0).abs() < 1e-3))
    }
}

/// Names the odd one out, against the size that most files have.
fn check_alike(files: &[RasterFile]) -> Result<()> {
    let same_size =
        |file: &&RasterFile| files.iter().filter(|other| other.size == file.size).count();
    let usual = files.iter().rev().max_by_key(same_size).expect("there are dates");
    let corners = |file: &RasterFile| {
        let (rows, cols) = (file.size.rows as f64, file.size.cols as f64);
        file.transform.map(|t| {
            [
                t[0],
                t[3],
                t[0] + cols * t[1],
                t[3] + cols * t[4],
                t[0] + rows * t[2],
                t[3] + rows * t[5],
            ]
        })
    };
    let pixel = usual.transform.map_or(0.0, |t| t[1].hypot(t[4]).min(t[2].hypot(t[5])));
    for file in files {
        let (name, usual_name) = (file.path.display(), usual.path.display());
        if file.size != usual.size {
            bail!(
                "{name} has {} pixels, but {usual_name} has {}: a stack must be coregistered to one grid",
                file.size,
                usual.size
            );
        }
        let apart = |(one, other): ([f64; 6], [f64; 6])| {
            one.iter().zip(other).any(|(a, b)| (a - b).abs() > pixel / 100.0)
        };
        if corners(file).zip(corners(usual)).is_some_and(apart) {
            bail!(
                "{name} and {usual_name} have different geotransforms: a stack must be coregistered to one grid"
            );
        }
    }
    Ok(())
}

/// Reads windows of a [`Stack`]. Each worker needs its own.
pub struct StackReader {
    stack: Arc<Stack>,
    /// The first few files stay open, and the rest are opened for each read.
    open: Vec<Dataset>,
    max_open: usize,
}

impl StackReader {
    /// For one of `readers` in this process, which share its limit on open files.
    pub fn new(stack: &Arc<Stack>, readers: usize) -> Self {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 20) as usize;
        Self { stack: Arc::clone(stack), open: Vec::new(), max_open: limit / 3 / readers }
    }

    /// The samples of `rect`, which counts from the crop's corner, with a plane for each date. What a
    /// file marks as no data becomes 0.
    pub fn read(&mut self, rect: Rect) -> Result<Tile<Complex32>> {
        let (stack, window) = (&self.stack, self.stack.extent.in_file(rect));
        let mut samples = bytemuck::zeroed_vec::<Complex32>(stack.files.len() * rect.area());
        for (date, (file, plane)) in
            stack.files.iter().zip(samples.chunks_exact_mut(rect.area())).enumerate()
        {
            if date >= self.open.len() {
                self.open.push(open(&file.path)?);
            }
            let (dataset, unreadable) = (&self.open[date.min(self.open.len() - 1)], || {
                format!("cannot read {}", file.path.display())
            });
            read_into(dataset, &[1], window, plane).context(unreadable)?;
            if stack.masked[date] {
                let mask = read_mask(dataset, 1, window).context(unreadable)?;
                plane
                    .iter_mut()
                    .zip(mask)
                    .filter(|(_, valid)| *valid == 0)
                    .for_each(|(sample, _)| *sample = Complex32::ZERO);
            }
            // GDAL's own mask looks at the real part alone, and would drop a sample such as 0+5i.
            if let Some(fill) = file.nodata.map(|fill| fill as f32).filter(|fill| fill.is_normal())
            {
                let is_fill = |sample: &&mut Complex32| {
                    sample.re == fill && (sample.im == 0.0 || sample.im == fill)
                };
                plane.iter_mut().filter(is_fill).for_each(|sample| *sample = Complex32::ZERO);
            }
            self.open.truncate(self.max_open);
        }
        let dim = (stack.files.len(), rect.shape().rows, rect.shape().cols);
        Ok(Tile::new(rect, Array3::from_shape_vec(dim, samples).expect("sized to fit")))
    }
}
