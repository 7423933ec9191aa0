//! A netCDF-4 cube that follows the CF conventions: the series, and every layer beside it.

use ndarray::Array2;
use swathflow_raster::output::{
    Layer, NetcdfArray, NetcdfAttributes, NetcdfAxis, NetcdfValue, NetcdfVariable, NetcdfWriter,
    RASTER_FORMAT,
};
use swathflow_tiles::Grid;

use super::format::*;
use crate::TimeSeries;
use crate::ground::KEPT;
use crate::prelude::*;

pub const FORMAT: ExportFormat = ExportFormat {
    name: "netcdf",
    help: "A CF cube of the series and all layers, for xarray and QGIS",
    has_viewing: false,
    has_empty_dates: true,
    plan,
    write,
};

/// The first version with unsigned integers.
const CONVENTIONS: &str = "CF-1.9";
const AXES: [&str; 3] = ["time", "y", "x"];
/// The largest chunk, which is a few of a result's storage blocks.
const CHUNK: Shape = Shape::square(256);
/// The name and the unit of the coordinates in degrees.
const LONLAT: [[&str; 2]; 2] = [["longitude", "degrees_east"], ["latitude", "degrees_north"]];

fn plan(series: &TimeSeries, _: &Path) -> Result<ExportPlan> {
    if !NetcdfWriter::is_available() {
        bail!("this GDAL has no netCDF driver; conda-forge's is in the package libgdal-netcdf");
    }
    let bytes = NetcdfWriter::BYTES + CHUNK.area() * 256;
    let warnings = Vec::from_iter(coordinates_warning(series));
    Ok(ExportPlan { files: ExportFiles::Single("nc"), bytes, warnings })
}

fn texts<const N: usize>(all: [(&str, &str); N]) -> NetcdfAttributes {
    all.map(|(key, value)| (key.to_owned(), value.into())).into()
}

/// Describes the dates. They are counted in days, unless one has a time of day.
fn time_axis(series: &TimeSeries) -> NetcdfAxis {
    let dates = series.dates.iter().map(|date| date.0);
    let has_times = dates.clone().any(|date| date.time.is_some());
    let (unit, seconds) = if has_times { ("seconds", 1) } else { ("days", 86_400) };
    let since = jiff::civil::date(1970, 1, 1).at(0, 0, 0, 0);
    let count = |date: Date| {
        let moment = date.day.to_datetime(date.time.unwrap_or_default());
        (moment.duration_since(since).as_secs() / seconds) as f64
    };
    let units = format!("{unit} since 1970-01-01 00:00:00");
    let attributes = texts([
        ("standard_name", "time"),
        ("long_name", "date of the acquisition"),
        ("units", &units),
        ("calendar", "standard"),
        ("axis", "T"),
    ]);
    NetcdfAxis { name: AXES[0], values: dates.map(count).collect(), attributes }
}

/// The coordinates of the cube's pixels.
struct Coordinates {
    transform: GeoTransform,
    /// The coordinate system, if the axes are those of a map.
    map: Option<Georeferencing>,
    /// Whether each pixel has a longitude and a latitude of its own.
    has_lonlat: bool,
}

impl Coordinates {
    /// CF's axes cannot describe a turned grid, so that is treated as one in radar coordinates.
    fn of(series: &TimeSeries) -> Self {
        let placed = &series.grid().georeferencing;
        let upright = placed.transform.filter(|transform| transform.is_axis_aligned());
        let map = (upright.is_some() && placed.has_crs()).then(|| placed.clone());
        let has_lonlat = map.is_none() && series.geometry.is_placed();
        Self { transform: upright.unwrap_or(PIXEL_GRID), map, has_lonlat }
    }

    /// Describes the centres of the rows and of the columns of `crop`.
    fn axes(&self, crop: Rect) -> [NetcdfAxis; 2] {
        let ys = crop.rows().map(|row| self.transform.apply(0.0, row as f64 + 0.5).1).collect();
        let xs = crop.cols().map(|col| self.transform.apply(col as f64 + 0.5, 0.0).0).collect();
        let all = [(AXES[1], ys, LONLAT[1], "negative row"), (AXES[2], xs, LONLAT[0], "column")];
        all.map(|(name, values, [angle, degrees], count)| {
            let mut attributes = match self.map.as_ref().map(Georeferencing::metres_per_unit) {
                Some(None) => {
                    texts([("standard_name", angle), ("long_name", angle), ("units", degrees)])
                }
                Some(Some(metres)) => texts([
                    ("standard_name", &format!("projection_{name}_coordinate")),
                    ("long_name", &format!("{name} coordinate of projection")),
                    ("units", &if metres == 1.0 { "m".to_owned() } else { format!("{metres} m") }),
                ]),
                None => {
                    texts([("long_name", if self.transform == PIXEL_GRID { count } else { name })])
                }
            };
            attributes.extend(texts([("axis", &name.to_uppercase())]));
            NetcdfAxis { name, values, attributes }
        })
    }
}

/// Translates the tags of `layer` to CF's attributes.
fn attributes_of(layer: &Layer) -> NetcdfAttributes {
    let names = [
        ("DESCRIPTION", "long_name"),
        ("UNITS", "units"),
        ("SIGN", "comment"),
        ("ASSUMES", "assumes"),
    ];
    let own = names.map(|(tag, key)| Some((key.to_owned(), layer.tagged(tag)?.into())));
    let class = |class: &str| {
        let (value, meaning) = class.split_once(' ')?;
        Some((value.parse::<f64>().ok()?, meaning.replace(|it: char| !it.is_alphanumeric(), "_")))
    };
    let classes = layer.tagged("CLASSES").and_then(|all| all.split(", ").map(class).collect());
    let flags = classes.map(|(values, meanings): (Vec<_>, Vec<_>)| {
        [
            ("flag_values", NetcdfValue::Numbers(values)),
            ("flag_meanings", meanings.join(" ").into()),
        ]
    });
    let flags = flags.into_iter().flatten().map(|(key, value)| (key.to_owned(), value));
    own.into_iter().flatten().chain(flags).collect()
}

/// The file, and all that its variables share.
struct Cube<'a> {
    writer: NetcdfWriter,
    series: &'a TimeSeries,
    target: &'a ExportTarget<'a>,
    coordinates: Coordinates,
    chunk: Shape,
}

impl Cube<'_> {
    fn variable<'a>(&'a self, name: &'a str, layer: &Layer) -> NetcdfVariable<'a> {
        let mut attributes = attributes_of(layer);
        if self.coordinates.has_lonlat {
            attributes.extend(texts([("coordinates", "longitude latitude")]));
        }
        NetcdfVariable {
            name,
            axes: &AXES[1..],
            sample_type: layer.sample_type,
            nodata: layer.nodata,
            chunk: self.chunk,
            crs: self.coordinates.map.as_ref(),
            attributes,
        }
    }

    /// Writes one image of `array` by chunks, at `date` if it has that axis. A chunk without data takes no room.
    fn fill<P: Stored + Into<f64>>(
        &self,
        array: &NetcdfArray,
        date: Option<usize>,
        mut read: impl FnMut(Rect) -> Result<Array2<P>>,
    ) -> Result<()> {
        let crop = self.series.crop;
        for chunk in self.series.in_files(Grid::new(crop.shape(), self.chunk)) {
            self.target.status.check()?;
            let (values, Rect { top, left, .. }) = (read(chunk)?, chunk.relative_to(&crop));
            if values.iter().any(|&value| !value.into().is_nan()) {
                array.write(&Vec::from_iter(date.into_iter().chain([top, left])), values.view())?;
            }
        }
        Ok(())
    }

    /// Adds the variable `name`, which is stored as `layer` is. `read` gives NaN for no data.
    fn add_layer(
        &self,
        name: &str,
        layer: &Layer,
        mut read: impl FnMut(Rect) -> Result<Array2<f64>>,
    ) -> Result<()> {
        let marked = |value: f64| layer.nodata.filter(|_| value.is_nan()).unwrap_or(value);
        self.writer.add(&self.variable(name, layer), |array| {
            self.fill(array, None, |rect| Ok(read(rect)?.mapv_into(marked)))
        })
    }

    fn add_displacement(&self) -> Result<()> {
        let dates = &self.series.dates;
        let reference = self.series.reference_date().day;
        let description = format!("line-of-sight displacement since {reference}");
        let layer = dates[0].1.description.clone().tag("DESCRIPTION", description);
        let variable = NetcdfVariable { axes: &AXES, ..self.variable("displacement", &layer) };
        self.writer.add(&variable, |array| {
            dates.iter().enumerate().try_for_each(|(at, (_, date))| {
                let reader = date.raster.reader()?;
                self.fill(array, Some(at), |rect| reader.read(rect))
            })
        })
    }

    fn add_geometry(&self) -> Result<()> {
        let mut reader = self.series.geometry.reader();
        for (quantity, name, description) in
            KEPT.into_iter().filter(|it| self.series.geometry.has(it.0))
        {
            let unit = if quantity == Quantity::Height { "m" } else { "1" };
            let layer = Layer::new::<f32>(name, description).tag("UNITS", unit);
            self.add_layer(name, &layer, |rect| reader.read(quantity, rect))?;
        }
        for (axis, [name, units]) in LONLAT.into_iter().enumerate() {
            let attributes =
                texts([("standard_name", name), ("long_name", name), ("units", units)]);
            let variable = NetcdfVariable {
                attributes,
                ..self.variable(name, &Layer::new::<f64>(name, name))
            };
            let read = |rect| Ok(reader.places(rect)?.mapv(|it| [it.0, it.1][axis]));
            if self.coordinates.has_lonlat {
                self.writer.add(&variable, |array| self.fill(array, None, read))?;
            }
        }
        Ok(())
    }
}

fn write(series: &TimeSeries, target: &ExportTarget) -> Result<ExportSummary> {
    let mut attributes = texts([
        ("title", "Line-of-sight displacement and velocity"),
        ("source", "radar interferometry, by swathflow"),
        ("swathflow_format", &RASTER_FORMAT.to_string()),
        ("reference_date", &series.reference_date().day.to_string()),
    ]);
    let tags = result_tags(series, target).into_iter();
    attributes.extend(tags.map(|(key, value)| (key.to_lowercase(), value.into())));
    let coordinates = Coordinates::of(series);
    let [y, x] = coordinates.axes(series.crop);
    let (path, axes) = (target.staging.other_file()?, [time_axis(series), y, x]);
    let writer = NetcdfWriter::create(&path, target.shown, CONVENTIONS, &attributes, &axes)?;
    let cube =
        Cube { writer, series, target, coordinates, chunk: CHUNK.within(series.crop.shape()) };
    cube.add_displacement()?;
    for layer in &series.layers {
        let reader = layer.raster.reader()?;
        cube.add_layer(&layer.name, &layer.description, |rect| reader.read_f64(rect))?;
    }
    cube.add_geometry()?;
    Ok(ExportSummary { count: ("layers".to_owned(), series.layers.len()), warning: None })
}
