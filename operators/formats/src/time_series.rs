//! The layers and the dates of a finished time-series result, opened for reading.

use swathflow_raster::output::Layer;
use swathflow_tiles::Grid;

use crate::prelude::*;
use crate::{FinishedResult, Viewing};

/// One real band of a result.
#[derive(Clone)]
pub struct ResultLayer {
    /// The file's path within the result, without its extension.
    pub name: String,
    /// The pixels.
    pub raster: RealRaster,
    /// The sample type and the tags, as those of a GeoTIFF that can hold the pixels.
    pub description: Layer,
}

impl ResultLayer {
    /// Opens the `file` of `result`.
    pub(crate) fn open(result: &FinishedResult, file: &str) -> Result<Self> {
        let plane = Plane::open(&result.folder.join(file))?;
        let name = Path::new(file).with_extension("").to_string_lossy().into_owned();
        let description = plane.as_layer(&format!("{name}.tif"));
        Ok(Self { name, raster: plane.into_real()?, description })
    }

    /// Returns the tag `key`.
    pub fn tag(&self, key: &str) -> Option<String> {
        let own = self.description.tagged(key).map(str::to_owned);
        // An ENVI file may have it only in its header.
        own.or_else(|| tagged(&self.raster.file().path, key))
    }

    /// Tells whether the samples are whole numbers.
    pub(crate) fn is_count(&self) -> bool {
        ![f32::TYPE, f64::TYPE].contains(&self.description.sample_type)
    }
}

/// The layers of a finished result. They share a grid.
#[derive(Clone)]
pub struct TimeSeries {
    /// The result's folder.
    pub folder: PathBuf,
    /// The part that is wanted.
    pub crop: Rect,
    /// The places of the pixels.
    pub geometry: Geometry,
    /// The way in which the radar saw them.
    pub viewing: Viewing,
    /// The velocity, and then whatever other layers lie beside it.
    pub layers: Vec<ResultLayer>,
    /// The displacement on each date. There are at least two.
    pub dates: Vec<(Date, ResultLayer)>,
}

impl TimeSeries {
    /// The size of the windows to read: the height of a storage block, and the width of several.
    pub const WINDOW: Shape = Shape::new(128, 256);

    /// Opens the part `crop` of `result`, whose grid has `geometry`.
    ///
    /// # Errors
    ///
    /// Fails if there is no date, or a layer cannot be opened or is on another grid than the velocity.
    pub fn open(result: &FinishedResult, geometry: Geometry, crop: Rect) -> Result<Self> {
        const FIRST: [&str; 3] = ["velocity", "velocity_std", "temporal_coherence"];
        let open = |file| ResultLayer::open(result, file);
        let mut layers = result.rasters_in("").map(open).collect::<Result<Vec<_>>>()?;
        layers.sort_by_key(|layer| {
            FIRST.iter().position(|it| *it == layer.name).unwrap_or(FIRST.len())
        });
        let dates = result.series()?.into_iter().map(|(date, file)| Ok((date, open(file)?)));
        let dates = dates.collect::<Result<Vec<_>>>()?;
        if layers.first().is_none_or(|layer| layer.name != FIRST[0]) {
            refuse!(result.folder, "has no velocity");
        }
        let viewing = Viewing::of(&geometry, layers[0].raster.file());
        let series = Self { folder: result.folder.clone(), crop, geometry, viewing, layers, dates };
        series.rasters().try_for_each(|raster| raster.frame().check_same_grid(series.grid()))?;
        Ok(series)
    }

    /// Returns the velocity.
    pub fn velocity(&self) -> &ResultLayer {
        &self.layers[0]
    }

    /// Returns the layer `name`, if the result has it.
    pub fn layer(&self, name: &str) -> Option<&ResultLayer> {
        self.layers.iter().find(|layer| layer.name == name)
    }

    /// Returns the whole grid.
    pub fn grid(&self) -> &GeoGrid {
        self.velocity().raster.frame()
    }

    /// Removes the dates that no pixel of the crop has, and returns them. It keeps all if under two would be left.
    ///
    /// # Errors
    ///
    /// Fails if a date cannot be read.
    pub fn remove_empty_dates(&mut self) -> Result<Vec<Date>> {
        let (mut empty, mut windows) = (Vec::new(), self.windows(Self::WINDOW));
        'dates: for (date, layer) in &self.dates {
            let reader = layer.raster.reader()?;
            for at in 0..windows.len() {
                if reader.read(windows[at])?.iter().any(|value| !value.is_nan()) {
                    // The next date most likely has data in the same window.
                    windows.swap(0, at);
                    continue 'dates;
                }
            }
            empty.push(*date);
        }
        if self.dates.len() < empty.len() + 2 {
            empty.clear();
        }
        self.dates.retain(|(date, _)| !empty.contains(date));
        Ok(empty)
    }

    /// Returns the date on which the displacement is 0.
    pub fn reference_date(&self) -> Date {
        let (first, layer) = &self.dates[0];
        layer.tag("REFERENCE_DATE").and_then(|date| date.parse().ok()).unwrap_or(*first)
    }

    /// Returns the wavelength in metres, which `what` needs.
    ///
    /// # Errors
    ///
    /// Fails if the result is in radians.
    pub fn wavelength_for(&self, what: &str) -> Result<f64> {
        match self.velocity().raster.file().metres() {
            Some(metres) => Ok(metres),
            None => refuse!(
                self.folder,
                "is in radians, and {what} needs a wavelength; make it again with --wavelength"
            ),
        }
    }

    /// Lists every file that the layers, the dates and the geometry are read from.
    pub fn files(&self) -> Vec<PathBuf> {
        let own = self.rasters().flat_map(|raster| raster.file().files.clone());
        own.chain(self.geometry.files()).collect()
    }

    fn rasters(&self) -> impl Iterator<Item = &RealRaster> {
        self.layers.iter().chain(self.dates.iter().map(|date| &date.1)).map(|layer| &layer.raster)
    }

    /// Cuts the crop into windows of `shape` that suit the storage blocks, in the files' pixels.
    pub(crate) fn windows(&self, shape: Shape) -> Vec<Rect> {
        self.in_files(Grid::of_crop(self.crop, shape))
    }

    /// Cuts the crop into strips of whole rows, in the files' pixels.
    pub(crate) fn strips(&self) -> Vec<Rect> {
        self.windows(Shape::new(Self::WINDOW.rows, self.crop.right))
    }

    /// Lists the tiles of a `grid` over the crop, in the files' pixels.
    pub(crate) fn in_files(&self, grid: Grid) -> Vec<Rect> {
        let Rect { top, left, .. } = self.crop;
        grid.rects().map(|rect| Rect::at(top + rect.top, left + rect.left, rect.shape())).collect()
    }
}
