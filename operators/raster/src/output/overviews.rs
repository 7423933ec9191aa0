//! Overviews and statistics, with which a GIS shows a large raster at once.
//!
//! Each block of an overview is made of four of the level below, so the image is decoded once, and only a few blocks are
//! held.

use std::fs::File;
use std::os::unix::fs::FileExt;

use swathflow_kernels::InstructionSet;
use swathflow_kernels::overviews::{LayerStatistics, halve_by_choice, halve_by_mean};

use super::blocks::Encoder;
use super::header::header_with;
use super::{Layer, Rasters};
use crate::gdal_calls::with_setting;
use crate::prelude::*;
use crate::stored_blocks::StoredBlocks;
use crate::tiff::{Span, Tiff};

/// The smallest overview is at most this many pixels a side.
const SMALLEST: usize = 256;

/// Appends overviews and statistics to the sealed GeoTIFF of `layer` at `path`, which has one band and square blocks.
/// Its own blocks stay where they are, so a later attempt still finds them.
pub(super) fn add(path: &Path, rasters: &Rasters, layer: &Layer) -> Fallible<()> {
    let file = File::options().read(true).write(true).open(path)?;
    let longer = rasters.size.rows.max(rasters.size.cols);
    let halvings = longer.div_ceil(SMALLEST).next_power_of_two().ilog2().max(1);
    let level = |times: u32| {
        let Shape { rows, cols } = rasters.size;
        Grid::new(Shape::new(rows.div_ceil(1 << times), cols.div_ceil(1 << times)), rasters.block)
    };
    let levels = Vec::from_iter((0..=halvings).map(level));
    let mut spans = Vec::from_iter(levels.iter().map(|it| vec![Span(0, 0); it.ids().len()]));
    spans[0] = Tiff::of_file(&file)?.blocks().swap_remove(0);
    let mut pyramid = Pyramid {
        end: file.metadata()?.len(),
        image: StoredBlocks::open(path).ok_or("its blocks are not as they were stored")?,
        encoder: Encoder::default(),
        statistics: LayerStatistics::default(),
        simd: InstructionSet::default(),
        file,
        layer,
        levels,
        spans,
    };
    pyramid.build()?;

    let Pyramid { file, spans, end, statistics, .. } = pyramid;
    let header = header_with(rasters, layer, |dataset| {
        describe(dataset, &statistics, rasters.size)?;
        let factors = Vec::from_iter((1..=halvings).map(|times| 1 << times));
        let edge = rasters.block.cols.to_string();
        let build = || dataset.build_overviews("NONE", &factors, &[]);
        Ok(with_setting("GDAL_TIFF_OVR_BLOCKSIZE", &edge, build)?)
    })?;
    let mut tiff = Tiff::of_bytes(&header.tiff)?;
    if !tiff.blocks().iter().map(Vec::len).eq(spans.iter().map(Vec::len)) {
        return Err("GDAL has laid out other overviews than were asked for".into());
    }
    tiff.make_room_for(end);
    spans.iter().enumerate().for_each(|(level, blocks)| tiff.set_blocks(level, blocks));
    Ok(tiff.append_to(&file, end)?)
}

/// Records `statistics` as GDAL does. A layer without data has none.
fn describe(dataset: &Dataset, statistics: &LayerStatistics, size: Shape) -> Fallible<()> {
    let figures = [
        ("MINIMUM", statistics.min),
        ("MAXIMUM", statistics.max),
        ("MEAN", statistics.mean()),
        ("STDDEV", statistics.deviation()),
        ("VALID_PERCENT", 100.0 * statistics.count / size.area() as f64),
    ];
    let mut band = dataset.rasterband(1)?;
    for (key, value) in figures.into_iter().filter(|_| statistics.count > 0.0) {
        band.set_metadata_item(&format!("STATISTICS_{key}"), &format!("{value:?}"), "")?;
    }
    Ok(())
}

struct Pyramid<'a> {
    file: File,
    layer: &'a Layer,
    /// The blocks of the image and then of each overview, and where they lie.
    levels: Vec<Grid>,
    spans: Vec<Vec<Span>>,
    /// The length of the file.
    end: u64,
    image: StoredBlocks,
    encoder: Encoder,
    statistics: LayerStatistics,
    simd: InstructionSet,
}

impl Pyramid<'_> {
    fn build(&mut self) -> Fallible<()> {
        let top = self.levels.len() - 1;
        let blocks = Rect::whole(self.levels[top].shape());
        macro_rules! build_as {
            ($($stored:ty),*) => {$(
                if self.layer.sample_type == <$stored>::TYPE {
                    return blocks.positions().try_for_each(|at| self.block(top, at, |it| it as $stored).map(drop));
                }
            )*};
        }
        build_as!(u8, u16, i16, u32, f32, f64);
        Err("its type can have no overviews".into())
    }

    /// Returns the block at a `row` and `col` of the blocks of `level`, with no data beyond the image. That of an
    /// overview is made and stored, after all below it.
    fn block<P: Stored + Into<f64>>(
        &mut self,
        level: usize,
        (row, col): (usize, usize),
        narrow: impl Fn(f64) -> P + Copy,
    ) -> Fallible<Array2<P>> {
        let (grid, nodata) = (&self.levels[level], self.layer.nodata.unwrap_or(f64::NAN));
        let id = row * grid.shape().cols + col;
        let (edge, own) = (grid.tile().cols, grid.rect(id).shape());
        if level == 0 {
            let mut pixels = self.image.block(id)?;
            pixels.slice_mut(s![own.rows.., ..]).fill(narrow(nodata));
            pixels.slice_mut(s![.., own.cols..]).fill(narrow(nodata));
            let all = pixels.as_slice().expect("it is new");
            let line = if own.cols == edge { own.area() } else { own.cols };
            all[..own.rows * edge]
                .chunks(line.max(edge))
                .for_each(|it| self.statistics.add(self.simd, &it[..line], nodata));
            return Ok(pixels);
        }
        let mut pixels = Array2::from_elem((edge, edge), narrow(nodata));
        let below =
            Rect::at(2 * row, 2 * col, Shape::square(2)).clip(self.levels[level - 1].shape());
        for at in below.positions() {
            let quarter = Rect::pixel(at.0 % 2, at.1 % 2).times(Shape::square(edge / 2));
            let part = self.block(level - 1, at, narrow)?;
            let (part, half) = (part.view(), pixels.slice_mut(s![quarter.rows(), quarter.cols()]));
            match self.layer.is_continuous() {
                true => halve_by_mean(self.simd, part, half, nodata, narrow),
                false => halve_by_choice(part, half),
            }
        }
        let bytes = self.encoder.compress_samples(pixels.as_slice().expect("it is new"))?;
        self.file.write_all_at(&bytes, self.end)?;
        self.spans[level][id] = Span(self.end, bytes.len() as u64);
        self.end += bytes.len() as u64;
        Ok(pixels)
    }
}

#[test]
fn overviews_and_statistics_are_those_that_gdal_finds() {
    use gdal::raster::Buffer;

    let folder = tempfile::tempdir().unwrap();
    let (size, block) = (Shape::new(600, 1100), Shape::square(256));
    let value = |(row, col): (usize, usize)| match (row * 7 + col * 3) % 11 {
        _ if row < 40 && col < 300 => f32::NAN,
        0 => f32::NAN,
        rest => 1000.0 + rest as f32 + (row as f32 / 50.0).sin(),
    };
    let layer = Layer { has_overviews: true, ..Layer::new::<f32>("a.tif", "a test") };
    let (georeferencing, tags) = Default::default();
    let rasters = Rasters { size, block, georeferencing, tags, layers: vec![layer.clone()] };
    let [ours, theirs] = ["ours.tif", "theirs.tif"].map(|name| {
        let path = folder.path().join(name);
        std::fs::write(&path, super::header::header(&rasters, &layer).unwrap().tiff).unwrap();
        let dataset = crate::gdal_calls::open_for_update(&path, None).unwrap();
        let pixels = Vec::from_iter(Rect::whole(size).positions().map(value));
        let mut pixels = Buffer::new((size.cols, size.rows), pixels);
        dataset.rasterband(1).unwrap().write((0, 0), pixels.shape(), &mut pixels).unwrap();
        path
    });
    add(&ours, &rasters, &layer).unwrap();
    let mut theirs = crate::gdal_calls::open_for_update(&theirs, None).unwrap();
    theirs.build_overviews("AVERAGE", &[2, 4, 8], &[]).unwrap();

    let ours = Dataset::open(ours).unwrap();
    let bands = [&ours, &theirs].map(|it| it.rasterband(1).unwrap());
    assert_eq!(bands[0].overview_count().unwrap(), 3);
    // At the third, GDAL stretches an odd number of pixels over its own.
    for level in 0..2 {
        let [ours, theirs] =
            bands.each_ref().map(|it| it.overview(level).unwrap().read_band_as::<f32>().unwrap());
        assert_eq!(ours.shape(), theirs.shape());
        let is_alike = |(a, b): (&f32, &f32)| (a - b).abs() < 1e-3 || a.is_nan() && b.is_nan();
        assert!(ours.data().iter().zip(theirs.data()).all(is_alike), "level {level}");
    }
    let [ours, theirs] = [(0, false), (1, true)].map(|(at, force)| {
        let found = bands[at].get_statistics(force, false).unwrap().unwrap();
        [found.min, found.max, found.mean, found.std_dev]
    });
    assert!(ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < 1e-8), "{ours:?} {theirs:?}");
}
