//! The series of a finished result, as the input of another fit.

use ndarray::Array3;
use swathflow_insar::{SeriesTile, layers};
use swathflow_raster::Stored;
use swathflow_raster::output::Layer;
use swathflow_tiles::prelude::*;

use crate::FinishedResult;
use crate::prelude::*;

/// The tags that describe one layer, where all others describe the result.
const OF_A_LAYER: [&str; 3] = ["DESCRIPTION", "UNITS", "SIGN"];

/// The dates of a finished result, each with its raster.
pub struct FinishedSeries {
    /// The dates, in order.
    pub dates: Vec<Date>,
    /// The file of each date as an output that could hold it, with its tags.
    pub layers: Vec<Layer>,
    /// The velocity, whose grid and tags are the result's.
    pub velocity: Plane,
    /// The temporal coherence, which a new fit leaves as it is.
    pub temporal_coherence: Plane,
    /// Every file that is read.
    pub inputs: Vec<PathBuf>,
    files: LayerFiles,
}

impl FinishedSeries {
    /// Opens the series of `result`.
    ///
    /// # Errors
    ///
    /// Fails if it has none, or if a file cannot be read or has been changed to another grid or type.
    pub fn open(result: &FinishedResult) -> Result<Self> {
        let plane = |name: &str| Plane::open(&result.path_of(name));
        let (velocity, temporal_coherence) =
            (plane("velocity.tif")?, plane("temporal_coherence.tif")?);
        let (dates, names): (Vec<_>, Vec<_>) = result.series()?.into_iter().unzip();

        let (mut files, mut layers) = (LayerFiles::default(), Vec::new());
        let mut inputs = [&velocity, &temporal_coherence].map(|it| it.file.files.clone()).concat();
        temporal_coherence.frame.check_same_grid(&velocity.frame)?;
        let status = Some("velocity_status.tif").filter(|name| result.has(name));
        let ids = (0..dates.len()).map(|date| layers::TIMESERIES.at(date));
        for (id, name) in ids.zip(names).chain(status.map(|name| (layers::VELOCITY_STATUS, name))) {
            let (own, is_date) = (plane(name)?, id != layers::VELOCITY_STATUS);
            own.frame.check_same_grid(&velocity.frame)?;
            let RasterFile { path, sample_type, nodata, .. } = &own.file;
            let is_as_written = *sample_type == f32::TYPE && nodata.is_none_or(f64::is_nan);
            if is_date && !(is_as_written && own.is_as_stored()) {
                refuse!(
                    path,
                    "has been changed: a date of a series is Float32, with NaN for no data and no scale or offset"
                );
            }
            layers.extend(
                is_date.then(|| {
                    own.as_layer(&format!("timeseries/{}.tif", dates[id.index])).holding(id)
                }),
            );
            files.paths.insert(id, path.clone());
            inputs.extend(own.file.files);
        }
        Ok(Self { dates, layers, velocity, temporal_coherence, inputs, files })
    }

    /// Lists the tags that all the result's layers share.
    pub fn tags(&self) -> Vec<(String, String)> {
        let mut tags = self.velocity.as_layer("").tags;
        tags.retain(|(key, _)| !OF_A_LAYER.contains(&key.as_str()));
        tags
    }

    /// Returns each date's perpendicular baseline in metres, where it is known.
    pub fn baselines(&self) -> Vec<Option<f64>> {
        self.layers.iter().map(|layer| layer.tagged(BASELINE)?.parse().ok()).collect()
    }

    /// Returns the source of the series, whose readers keep files open within `bytes`.
    #[expect(clippy::missing_panics_doc, reason = "a layer's file gives whole planes")]
    pub fn source(&self, bytes: usize) -> Source<SeriesTile> {
        let files = self.files.keeping_open(bytes);
        let dates = Vec::from_iter(self.layers.iter().map(|layer| files.source::<f32>(layer.id)));
        let status =
            files.has(layers::VELOCITY_STATUS).then(|| files.plane(layers::VELOCITY_STATUS));
        Source::new(move || {
            let mut dates = Vec::from_iter(dates.iter().map(Source::reader));
            let mut status = status.as_ref().map(Source::reader);
            Ok(move |rect: Rect| {
                let mut values = Vec::with_capacity(dates.len() * rect.area());
                for read in &mut dates {
                    let plane = read(rect)?;
                    values
                        .extend_from_slice(plane.view().to_slice().expect("a read is contiguous"));
                }
                let shape = (dates.len(), rect.shape().rows, rect.shape().cols);
                let series = Array3::from_shape_vec(shape, values).expect("each date fills it");
                let outcomes = status.as_mut().map(|read| read(rect)).transpose()?;
                Ok(SeriesTile { rect, series, outcomes, line_of_sight: Default::default() })
            })
        })
    }
}
