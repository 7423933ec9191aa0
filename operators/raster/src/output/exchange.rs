//! Rasters on their way to and from other people's programs. A file's format follows its name.

use std::ptr::null_mut;

use gdal::DriverManager;
use gdal::cpl::CslStringList;
use gdal_sys::GDALRWFlag;

use super::Format;
use crate::gdal_calls::{
    adopt, c_path, create_dataset, open_for_update, read, shape_of, transfer_wide,
};
use crate::opening::open;
use crate::prelude::*;
use crate::source::gaps::read_with_gaps;
use crate::source::{Flattening, RasterFile, Stack, StackReader};

/// The tags that a program's result takes from its first input, unless it has its own.
pub const INHERITED: [&str; 5] =
    ["WAVELENGTH_METRES", "DATE", "FIRST_DATE", "SECOND_DATE", Flattening::TAG];

fn format_of(path: &Path) -> Format {
    Format::of(&path.to_string_lossy())
}

fn translate(from: &Dataset, to: &Path, arguments: &str) -> Fallible<()> {
    let (mut list, format) = (CslStringList::new(), format_of(to));
    let layout = format.definition().creation_options.iter();
    let layout = String::from_iter(layout.map(|(key, value)| format!("-co {key}={value} ")));
    let all = format!("-of {} {layout} {arguments}", format.name());
    all.split_whitespace().try_for_each(|argument| list.add_string(argument))?;
    // SAFETY: the list ends in null, the options are freed after their last use, and the copy is ours.
    let copy = unsafe {
        let options = gdal_sys::GDALTranslateOptionsNew(list.as_ptr(), null_mut());
        let copy =
            gdal_sys::GDALTranslate(c_path(to)?.as_ptr(), from.c_dataset(), options, null_mut());
        gdal_sys::GDALTranslateOptionsFree(options);
        adopt(copy, "GDAL made no copy")
    };
    Ok(copy?.close()?)
}

fn strips(size: Shape) -> Vec<Rect> {
    let grid = Grid::new(size, Shape::new(((1 << 18) / size.cols).max(1), size.cols));
    grid.rects().collect()
}

/// Sets each band of `path` to `value` where `marked` has no data, in that band or else in its first.
fn replace_gaps(path: &Path, marked: &Dataset, window: Rect, value: f64) -> Fallible<Dataset> {
    // From GDAL 3.12 another driver claims every .img file, and cannot update it.
    let dataset = open_for_update(path, Some(&Format::drivers()))?;
    for band in 1..=dataset.raster_count() {
        let source = if marked.raster_count() == dataset.raster_count() { band } else { 1 };
        let target = dataset.rasterband(band)?;
        for strip in strips(window.shape()) {
            let there = Rect::at(window.top + strip.top, window.left, strip.shape());
            let marks = read_with_gaps(marked, source, there, strip.shape())?;
            let mut values = marks.clone();
            transfer_wide(&target, strip, GDALRWFlag::GF_Read, &mut values)?;
            values.zip_mut_with(&marks, |own, mark| {
                *own = if mark.is_nan() { value.into() } else { *own }
            });
            transfer_wide(&target, strip, GDALRWFlag::GF_Write, &mut values)?;
        }
    }
    Ok(dataset)
}

/// Copies `window` of the raster `from`, or all of it, to the local `to`. With a `fill`, that takes
/// the place of no data.
///
/// # Errors
///
/// Fails if `from` cannot be read, or `to` cannot be written.
pub fn stage(from: &Path, window: Option<Rect>, to: &Path, fill: Option<f64>) -> Result<()> {
    let (file, _) = RasterFile::open(from)?;
    let dataset = file.dataset()?;
    let window = window.unwrap_or(Rect::whole(file.size));
    let Shape { rows, cols } = window.shape();
    let staged = catch_gdal_errors(|| {
        translate(&dataset, to, &format!("-srcwin {} {} {cols} {rows}", window.left, window.top))?;
        fill.map_or(Ok(()), |fill| Ok(replace_gaps(to, &dataset, window, fill)?.close()?))
    });
    staged.context(|| format!("cannot stage {}", from.display()))
}

/// Writes the first date of `stack`, whatever its format, to the local `to`. No data is 0.
///
/// # Errors
///
/// Fails if the SLC cannot be read, or `to` cannot be written.
pub fn stage_slc(stack: Stack, to: &Path) -> Result<()> {
    let (size, stack) = (stack.extent.size(), Arc::new(stack));
    let mut reader = StackReader::new(&stack, 1);
    let staged = catch_gdal_errors(|| {
        let (driver, options) = (format_of(to).name(), CslStringList::new());
        let mut dataset = create_dataset(driver, to, size, 1, Complex32::TYPE, &options)?;
        stack.frame.georeferencing.apply(&mut dataset)?;
        let known = [
            stack.wavelength().map(|it| it.value.to_string()),
            stack.flattening.map(|it| it.to_string()),
        ];
        for (key, value) in ["WAVELENGTH_METRES", Flattening::TAG].into_iter().zip(known) {
            value.map_or(Ok(()), |value| dataset.set_metadata_item(key, &value, ""))?;
        }
        for strip in strips(size) {
            let wide = |it: Complex32| Complex64::new(it.re.into(), it.im.into());
            let widen = |it: Complex32| if it.is_finite() { wide(it) } else { Complex64::ZERO };
            let mut values = reader.read(strip)?.plane_view(0).mapv(widen);
            transfer_wide(&dataset.rasterband(1)?, strip, GDALRWFlag::GF_Write, &mut values)?;
        }
        Ok(dataset.close()?)
    });
    staged.context(|| format!("cannot stage {}", stack.files[0].path.display()))
}

/// Gives the raw file `path` an ENVI header for one band, unless it has one.
///
/// # Errors
///
/// Fails if ENVI lacks the type, or the header cannot be written.
pub fn describe_raw(path: &Path, size: Shape, stored: SampleType) -> Result<()> {
    let (header, name) = (path.with_extension("hdr"), stored.name());
    let code = match &*name {
        "Byte" => 1,
        "Int16" => 2,
        "Float32" => 4,
        "Float64" => 5,
        "CFloat32" => 6,
        "UInt16" => 12,
        "UInt32" => 13,
        _ => bail!("ENVI has no {name}"),
    };
    let (Shape { rows, cols }, order) = (size, u8::from(cfg!(target_endian = "big")));
    let text = format!(
        "ENVI\nsamples = {cols}\nlines = {rows}\nbands = 1\ndata type = {code}\ninterleave = bsq\nbyte order = {order}\n"
    );
    match open(path) {
        Ok(_) => Ok(()),
        Err(_) => {
            std::fs::write(&header, text).context(|| format!("cannot write {}", header.display()))
        }
    }
}

/// Chooses the no-data value for a result of the type `stored` that has none. No whole number is
/// sure to be free, unless `input` has it for the same.
pub fn usual_nodata(stored: SampleType, input: &RasterFile) -> Option<f64> {
    match (stored.is_complex(), stored.name().starts_with("Float")) {
        (true, _) => Some(0.0),
        (_, true) => Some(f64::NAN),
        _ => input.nodata.filter(|_| input.sample_type == stored),
    }
}

/// Makes the local result `made` no data wherever `window` of `input` is, by `nodata` if that is given.
///
/// # Errors
///
/// Fails if the sizes differ, if no value for no data is known, or if a file cannot be read or
/// written.
pub fn restore_gaps(
    made: &Path,
    input: &Path,
    window: Option<Rect>,
    nodata: Option<f64>,
) -> Result<()> {
    let ((result, _), (file, marked)) = (RasterFile::open(made)?, RasterFile::open(input)?);
    let window = window.unwrap_or(Rect::whole(file.size));
    let (own, size) = (result.size, window.shape());
    if own != size {
        bail!("it has {own} pixels and its input has {size}, so no data cannot be put back");
    }
    let Some(nodata) = nodata.or(result.nodata).or(usual_nodata(result.sample_type, &file)) else {
        bail!("it has no value for no data; give the step an `output-nodata`");
    };
    let restored = catch_gdal_errors(|| {
        let dataset = replace_gaps(made, &marked, window, nodata)?;
        dataset.rasterbands().try_for_each(|band| band?.set_no_data_value(Some(nodata)))?;
        Ok(dataset.close()?)
    });
    restored.context(|| "cannot put no data back")
}

/// Reads the part `core` of the result `made`, which covers `window`. Pixels without data become `nodata`.
///
/// # Errors
///
/// Fails if the file cannot be read, is not one band of `P` with the size of `window`, or has a
/// no-data value while `nodata` is `None`.
pub fn read_core<P: Stored>(
    made: &Path,
    window: Rect,
    core: Rect,
    nodata: Option<f64>,
) -> Result<Tile<P>> {
    let (file, mut dataset) = RasterFile::open(made)?;
    if (file.size, file.bands, file.sample_type) != (window.shape(), 1, P::TYPE) {
        bail!(
            "it has {} pixels in {} band(s) of {}, and not {} in one of {}",
            file.size,
            file.bands,
            file.sample_type.name(),
            window.shape(),
            P::TYPE.name()
        );
    }
    match (file.nodata.filter(|own| !own.is_nan()), nodata) {
        (Some(own), None) => bail!("it has {own} for no data; give the step an `output-nodata`"),
        (Some(own), Some(value)) if own != value => {
            let replaced =
                catch_gdal_errors(|| replace_gaps(made, &dataset, Rect::whole(file.size), value));
            dataset = replaced.context(|| "cannot mark its no data")?;
        }
        _ => {}
    }
    let samples = read(&dataset, &[1], core.relative_to(&window));
    Ok(Tile::new(core, samples.context(|| "cannot read it")?))
}

/// Copies the result `made` to the local `to`. If it has the size of `input`, it gets the
/// georeferencing and the [`INHERITED`] tags that it lacks. Any of `tags` come before those.
///
/// # Errors
///
/// Fails if a file cannot be read or written.
pub fn complete(
    made: &Path,
    input: Option<&Path>,
    tags: &[(&str, String)],
    to: &Path,
) -> Result<()> {
    let (result, dataset) = RasterFile::open(made)?;
    let input = input.map(RasterFile::open).transpose()?;
    let copied = catch_gdal_errors(|| {
        let driver = DriverManager::get_driver_by_name("VRT")?;
        let mut view = dataset.create_copy(&driver, "", &Default::default())?;
        if let Some((file, input)) =
            input.as_ref().filter(|(_, input)| shape_of(input) == result.size)
        {
            let own = result.georeferencing(&dataset);
            if own.transform.is_none() && own.gcps.is_empty() {
                file.georeferencing(input).apply(&mut view)?;
            }
            for key in INHERITED.into_iter().filter(|key| tag(&dataset, key).is_none()) {
                tag(input, key).map_or(Ok(()), |value| view.set_metadata_item(key, &value, ""))?;
            }
        }
        tags.iter().try_for_each(|(key, value)| view.set_metadata_item(key, value, ""))?;
        let compressed = "-co TILED=YES -co COMPRESS=ZSTD -co ZSTD_LEVEL=1";
        translate(&view, to, if format_of(to) == Format::GeoTiff { compressed } else { "" })
    });
    copied.context(|| "cannot copy it")
}
