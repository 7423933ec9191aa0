//! A time series with the velocity added that refers it to GNSS.

use std::sync::Arc;

use swathflow_kernels::gnss::Tie;
use swathflow_raster::output::Layer;
use swathflow_tiles::{AnyTile, Source, Tile};

use crate::prelude::*;
use crate::tags::{GNSS_TIE, REFERENCE_LONLAT, REFERENCE_PIXEL};
use crate::{FinishedResult, GEOMETRY, ResultLayer, TimeSeries, Viewing};

/// The effect of the tie on one layer.
#[derive(Clone, Copy)]
enum Change {
    None,
    Velocity,
    VelocityStd,
    VerticalVelocity,
    /// A date so many years after the reference.
    Displacement(f64),
}

/// Every layer of a result, tied to GNSS.
#[derive(Clone)]
pub struct TiedSeries {
    layers: Arc<[(ResultLayer, Change)]>,
    geometry: Geometry,
    viewing: Viewing,
    tie: Arc<Tie>,
}

impl TiedSeries {
    /// Opens the layers of `series`, and the geometry that its `result` keeps.
    ///
    /// # Errors
    ///
    /// Fails if a file of the geometry cannot be opened.
    pub fn open(result: &FinishedResult, series: &TimeSeries, tie: &Tie) -> Result<Self> {
        let change = |layer: &ResultLayer| match &layer.name[..] {
            "velocity" => Change::Velocity,
            "velocity_std" => Change::VelocityStd,
            "velocity_up" => Change::VerticalVelocity,
            _ => Change::None,
        };
        let reference = series.reference_date();
        let mut layers = Vec::from_iter(series.layers.iter().map(|it| (it.clone(), change(it))));
        layers.extend(series.dates.iter().map(|(date, layer)| {
            (layer.clone(), Change::Displacement(date.years_since(&reference)))
        }));
        for file in result.rasters_in(GEOMETRY) {
            layers.push((ResultLayer::open(result, file)?, Change::None));
        }
        let TimeSeries { geometry, viewing, .. } = series.clone();
        Ok(Self { layers: layers.into(), geometry, viewing, tie: tie.clone().into() })
    }

    /// Describes the files. No pixel is their reference any more, and a tag has the velocity that was added in all.
    pub fn layers(&self) -> Vec<Layer> {
        let earlier = self.layers[0].0.tag(GNSS_TIE).and_then(|rate| rate.parse().ok());
        let rate = self.tie.velocity(earlier.unwrap_or(0.0), 1.0);
        let tied = |(layer, _): &(ResultLayer, _)| {
            let mut layer = layer.description.clone();
            layer.tags.retain(|(key, _)| {
                ![REFERENCE_PIXEL, REFERENCE_LONLAT, GNSS_TIE].contains(&&key[..])
            });
            layer.tag(GNSS_TIE, rate)
        };
        self.layers.iter().map(tied).collect()
    }

    /// Returns the source of a tile for each of its [`layers`](Self::layers), with NaN for no data.
    pub fn source(&self) -> Source<impl Iterator<Item = Result<AnyTile>> + use<>> {
        let series = self.clone();
        Source::from_fn(move |rect| {
            let series = series.clone();
            Ok((0..series.layers.len()).map(move |at| series.read(at, rect)))
        })
    }

    fn read(&self, layer: usize, rect: Rect) -> Result<AnyTile> {
        let ((layer, change), tie) = (&self.layers[layer], &self.tie);
        let mut values = layer.raster.reader()?.read_f64(rect)?;
        match *change {
            Change::None => {}
            Change::Velocity => values.mapv_inplace(|it| tie.velocity(it, 1.0)),
            Change::VelocityStd => values.mapv_inplace(|it| tie.velocity_std(it)),
            Change::VerticalVelocity => {
                let ups = self.viewing.ups(&mut self.geometry.reader(), rect)?;
                values.zip_mut_with(&ups, |it, &up| *it = tie.velocity(*it, up));
            }
            Change::Displacement(years) => values.mapv_inplace(|it| tie.displacement(it, years)),
        }
        Ok(AnyTile::F64(Tile::from_plane(rect, values)))
    }
}
