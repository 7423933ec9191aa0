//! `segment`, `merge` and `features`.

use ndarray::Array2;
use numpy::PyArray2;
use pyo3::prelude::*;
use swathflow_slic::prelude::*;
use swathflow_slic::regions::{
    Attributes, Holds, NormalizedDifference, PixelGeometry, Region, Statistic, with_classes,
    with_indices,
};
use swathflow_slic::{BLOCK, Colours, MergeParameters, Merging, RegionPass, RegionRequest};
use swathflow_tiles::GeoTransform;

use crate::image::Image;
use crate::input::Input;
use crate::keywords::parse;
use crate::output::{Arrays, Outputs};
use crate::session::{Call, raise};

#[pyfunction]
pub fn segment(
    py: Python,
    image: Input,
    is_map: bool,
    borders: Option<Input>,
    call: Call,
) -> PyResult<Arrays> {
    let (parameters, budget) =
        (parse::<Parameters>(&call.options)?, call.budget(image.size().area()));
    let mut outputs = Outputs::new(py, image.size(), BLOCK);
    outputs.add::<u32>("labels", LABELS, 1)?;
    let (arrays, sink) = outputs.finish();
    call.run(py, budget, |session| {
        let plan = Segmentation::plan(
            Image::new(image).source(is_map, borders),
            &parameters,
            None,
            &budget,
        )?;
        let is_converted =
            Colours { may_be_photograph: false, ..plan.colours() } != Colours::default();
        if is_converted { plan } else { plan.reading_twice() }.run(session, sink)
    })?;
    Ok(arrays)
}

#[pyfunction]
pub fn merge(
    py: Python,
    labels: Input,
    image: Input,
    borders: Option<Input>,
    call: Call,
) -> PyResult<Arrays> {
    let (parameters, budget) =
        (parse::<MergeParameters>(&call.options)?, call.budget(image.size().area()));
    let mut outputs = Outputs::new(py, image.size(), BLOCK);
    outputs.add_bands::<u32>("labels", LABELS, [1, parameters.cuts().map_err(raise)?.len()])?;
    let (arrays, sink) = outputs.finish();
    call.run(py, budget, |session| {
        let plan = Merging::plan(
            Image::new(image).source(true, borders),
            &labels.extent(),
            &parameters,
            &budget,
        )?;
        let labels = labels.source(0..1, 0);
        let objects = plan.find(session, &labels)?;
        plan.write(session, labels, &objects, sink)
    })?;
    Ok(arrays)
}

#[derive(clap::Args)]
pub struct FeatureOptions {
    /// More statistics of each band and index: median, a percentile such as p10, count, texture
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    stats: Vec<Statistic>,
}

/// The package's `Columns`: what a table needs beside the pixels.
#[derive(FromPyObject)]
pub struct Columns {
    bands: Vec<String>,
    /// The name and the two bands of each index.
    indices: Vec<(String, [usize; 2])>,
    /// The offset of the stored values, for the indices.
    offset: f64,
    /// GDAL's geotransform.
    transform: Option<[f64; 6]>,
    /// The semi-axes in metres, if that is in degrees.
    ellipsoid: Option<[f64; 2]>,
    classes: Option<Input>,
}

impl Columns {
    fn attributes(&self, stats: Vec<Statistic>) -> Attributes {
        let mut statistics = Statistic::USUAL.to_vec();
        for statistic in stats {
            statistics.extend((!statistics.contains(&statistic)).then_some(statistic));
        }
        let calibrations = [(1.0, self.offset); 2];
        let index = |(name, bands)| NormalizedDifference { name, bands, calibrations };
        let transform = self.transform.map_or(GeoTransform::IDENTITY, GeoTransform);
        Attributes {
            geometry: PixelGeometry { transform, ellipsoid: self.ellipsoid },
            has_shape: true,
            bands: self.bands.clone(),
            statistics,
            indices: self.indices.iter().cloned().map(index).collect(),
            classes: self.classes.iter().map(|classes| classes.name.to_string()).collect(),
        }
    }
}

/// Each column's name, with whether it holds counts, and the values by (column, row).
type Table<'py> = (Vec<(String, bool)>, Bound<'py, PyArray2<f64>>);

#[pyfunction]
pub fn features<'py>(
    py: Python<'py>,
    labels: Input,
    image: Input,
    columns: Columns,
    call: Call,
) -> PyResult<Table<'py>> {
    let attributes = columns.attributes(parse::<FeatureOptions>(&call.options)?.stats);
    let own = attributes.columns().into_iter().map(|(name, holds)| (name, holds == Holds::Count));
    let names = Vec::from_iter(
        ["label", "pixels"].map(|name| (name.to_owned(), true)).into_iter().chain(own),
    );
    let (budget, image, width) =
        (call.budget(labels.size().area()), Image::new(image), names.len());
    let request = RegionRequest {
        stage: "describing",
        properties: attributes.properties(),
        more_bands: attributes.indices.len() + attributes.classes.len(),
        values_bytes: budget.memory / 4,
        ..RegionRequest::default()
    };
    let classes = columns.classes.iter().map(|it| it.source(0..1, f64::NAN).map(ImageTile::from));
    let rasters =
        with_classes(with_indices(&image.bands(), &attributes.indices), classes.collect());
    let row = move |region: &Region| {
        let values = attributes.values(region).into_iter().map(|value| value.unwrap_or(f64::NAN));
        Vec::from_iter([region.label.into(), region.pixels as f64].into_iter().chain(values))
    };
    let values = call.run(py, budget, |session| {
        let mut pass =
            RegionPass::plan(&image.source(true, None), &labels.extent(), &request, &budget)?;
        let labels = labels.source(0..1, 0);
        pass.take_census(session, labels.clone(), usize::MAX)?;
        let (_, mut rows) = pass.run(session, (labels, rasters), None, move |_, batches, _| {
            let row = row.clone();
            batches.fork(move |batch| {
                (batch.tile, Vec::from_iter(batch.regions.iter().map(|it| row(&it.0))))
            })
        })?;
        rows.sort_unstable_by_key(|row: &Vec<f64>| row[0] as u32);
        Ok(Array2::from_shape_fn((width, rows.len()), |(column, row)| rows[row][column]))
    })?;
    Ok((names, PyArray2::from_owned_array(py, values)))
}
