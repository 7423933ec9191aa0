//! The raw samples of one Sentinel-1 swath, in a folder or a zip, for a reader that goes down it.

use std::collections::VecDeque;
use std::io::{Read, Seek, SeekFrom};

use swathflow_kernels::tops::RawSample;
use tiff::tags::Tag;

use super::RasterFile;
use crate::archive::Member;
use crate::gdal_calls::{create_dataset, read_into, transfer_wide, with_setting};
use crate::prelude::*;

/// A TIFF of complex 16-bit integers.
#[derive(Clone, Debug)]
pub enum MeasurementFile {
    /// A file of its own.
    Plain(Box<RasterFile>),
    /// A member of a zip, with its lines and samples.
    Zipped(Member, Shape),
}

/// A function that fills its buffer with the line of this number.
type ReadLine = Box<dyn FnMut(usize, &mut [RawSample]) -> Result<()>>;

impl MeasurementFile {
    /// The lines above the last window that a reader keeps, since windows come only roughly in order.
    pub const SPARE_LINES: usize = 40;

    /// Opens the file at `path`, which should have this `size`.
    ///
    /// # Errors
    ///
    /// Fails if it cannot be read, is cut short, or has another size or type.
    pub fn open(path: &Path, size: Shape) -> Result<Self> {
        let (file, _) = RasterFile::open(path)?;
        if (file.size, file.sample_type) != (size, SampleType::COMPLEX_I16) {
            let (own, stored) = (file.size, file.sample_type.name());
            refuse!(
                path,
                "has {own} samples of {stored}, and its annotation says {size} of CInt16"
            );
        }
        Ok(Self::Plain(Box::new(file)))
    }

    /// Takes the `member` of a zip, which should have this `size`.
    ///
    /// # Errors
    ///
    /// Fails if it is too short for that.
    pub fn zipped(member: Member, size: Shape) -> Result<Self> {
        if member.length < (size.area() * size_of::<RawSample>()) as u64 {
            let Member { archive, name, length, .. } = member;
            refuse!(
                archive,
                "holds {name} with {length} bytes, too few for {size} samples; if that is compressed, unzip it"
            );
        }
        Ok(Self::Zipped(member, size))
    }

    /// Writes `samples` to the local `path`, as ESA does.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written.
    pub fn write(path: &Path, samples: ndarray::ArrayView2<RawSample>) -> Result<()> {
        let (size, mut wide) =
            (samples.dim().into(), samples.mapv(|it| Complex64::new(it.re.into(), it.im.into())));
        let written = catch_gdal_errors(|| {
            let file = create_dataset(
                "GTiff",
                path,
                size,
                1,
                SampleType::COMPLEX_I16,
                &"BLOCKYSIZE=1".parse()?,
            )?;
            transfer_wide(
                &file.rasterband(1)?,
                Rect::whole(size),
                gdal_sys::GDALRWFlag::GF_Write,
                &mut wide,
            )?;
            Ok(file.close()?)
        });
        written.context(|| format!("cannot write {}", path.display()))
    }

    /// Returns the lines and the samples.
    pub fn size(&self) -> Shape {
        match self {
            Self::Plain(file) => file.size,
            Self::Zipped(_, size) => *size,
        }
    }

    /// Returns the source of its windows. A reader reads each line once if they come in order of their first lines.
    /// With the last line of a zip's member, it compares the checksum.
    pub fn source(&self) -> Source<Tile<RawSample>> {
        let file = self.clone();
        Source::new(move || {
            let (size, mut read_line) = (file.size(), file.line_reader()?);
            let (mut first, mut lines, mut spare) =
                (0, VecDeque::<Vec<RawSample>>::new(), Vec::new());
            Ok(move |window: Rect| {
                let is_apart = !(first..=first + lines.len()).contains(&window.top);
                let top = window.top.saturating_sub(Self::SPARE_LINES);
                let top = if is_apart { top } else { top.max(first) };
                spare.extend(lines.drain(..if is_apart { lines.len() } else { top - first }));
                first = top;
                while first + lines.len() < window.bottom {
                    let mut line = spare.pop().unwrap_or_else(|| bytemuck::zeroed_vec(size.cols));
                    read_line(first + lines.len(), &mut line)?;
                    lines.push_back(line);
                }
                let parts =
                    Vec::from_iter(window.rows().map(|line| &lines[line - first][window.cols()]));
                Ok(Tile::from_plane(window, super::ground::as_window(parts.concat(), window)))
            })
        })
    }

    fn line_reader(&self) -> Result<ReadLine> {
        match self.clone() {
            Self::Plain(file) => {
                // Each line is read once, and would only push the DEM out of GDAL's cache.
                let dataset = with_setting("GTIFF_DIRECT_IO", "YES", || file.dataset())?;
                Ok(Box::new(move |line, samples| {
                    let rect = Rect::at(line, 0, Shape::new(1, samples.len()));
                    read_into(&dataset, &[1], rect, samples)
                        .map_err(|cause| file.cannot_read(cause))
                }))
            }
            Self::Zipped(member, size) => {
                let offsets =
                    line_offsets(&member, size).map_err(|cause| member.cannot_read(cause))?;
                let mut reader = member.reader().map_err(|cause| member.cannot_read(cause))?;
                Ok(Box::new(move |line, samples| {
                    let mut read = || {
                        reader.seek(SeekFrom::Start(offsets[line]))?;
                        reader.read_exact(bytemuck::cast_slice_mut(samples))?;
                        if line + 1 == size.rows { reader.seek(SeekFrom::End(0)) } else { Ok(0) }
                    };
                    read().map(drop).map_err(|cause| member.cannot_read(cause))
                }))
            }
        }
    }
}

/// Finds where each line starts in the TIFF `member`.
fn line_offsets(member: &Member, size: Shape) -> Fallible<Vec<u64>> {
    const COMPLEX_INTEGERS: u64 = 5;
    let mut tiff = tiff::decoder::Decoder::new(member.reader()?)?;
    let is_native = tiff.byte_order() == tiff::tags::ByteOrder::native();
    let mut number =
        |tag, usual| tiff.find_tag_unsigned::<u64>(tag).map(|found| found.unwrap_or(usual));
    let expected = [
        (Tag::ImageLength, size.rows as u64),
        (Tag::ImageWidth, size.cols as u64),
        (Tag::BitsPerSample, 32),
        (Tag::SampleFormat, COMPLEX_INTEGERS),
        (Tag::Compression, 1),
    ];
    for (tag, value) in expected {
        if number(tag, 1)? != value || !is_native {
            return Err(format!(
                "it is not {size} plain little-endian samples of CInt16, as its annotation says"
            )
            .into());
        }
    }
    let (lines, line_bytes) =
        (number(Tag::RowsPerStrip, u64::MAX)?.max(1), (size.cols * size_of::<RawSample>()) as u64);
    let strips = tiff.get_tag_u64_vec(Tag::StripOffsets)?;
    let offset = |line: u64| Some(strips.get((line / lines) as usize)? + line % lines * line_bytes);
    Ok((0..size.rows as u64).map(offset).collect::<Option<_>>().ok_or("it lacks some strips")?)
}
