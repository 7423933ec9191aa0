//! MintPy's own HDF5 files, with the names, arrays and attributes that its programs look for.

use ndarray::{Array2, Axis};
use swathflow_kernels::sampling::wrapped;
use swathflow_raster::output::{Hdf5Writer, RASTER_FORMAT};

use super::attributes::{self, Attributes};
use super::pairs::whole_series;
use crate::exports::ExportTarget;
use crate::prelude::*;
use crate::viewing::{RangeSource, SlantRanges};
use crate::{ResultLayer, TimeSeries};

const TIMESERIES: &str = "timeseries.h5";
const VELOCITY: &str = "velocity.h5";
const WHOLE: &str = "maskWholeSeries.h5";
const COHERENCE: &str = "temporalCoherence.h5";

/// An array of the geometry's file: its name, and its reader.
type GeometryArray<'a> =
    (&'static str, Box<dyn Fn(&mut GeometryReader, Rect) -> Result<Array2<f64>> + 'a>);

/// The files of one result.
pub struct Hdf5Files<'a> {
    series: &'a TimeSeries,
    /// The transform of the crop, if it is on a map that MintPy knows: an upright one in degrees or UTM.
    map: Option<GeoTransform>,
    ranges: Option<SlantRanges>,
    baselines: Option<Vec<f64>>,
}

impl<'a> Hdf5Files<'a> {
    pub fn plan(series: &'a TimeSeries) -> Result<Self> {
        let placed = series.grid().georeferencing.cropped(series.crop);
        let is_known = placed.ellipsoid().is_some() || attributes::utm_zone(&placed).is_some();
        Ok(Self {
            series,
            map: placed.transform.filter(|transform| is_known && transform.is_axis_aligned()),
            ranges: series.viewing.ranges(series.wavelength_for("MintPy")?)?,
            baselines: attributes::baselines(series),
        })
    }

    fn geometry_name(&self) -> &'static str {
        if self.map.is_some() { "inputs/geometryGeo.h5" } else { "inputs/geometryRadar.h5" }
    }

    fn coherence(&self) -> Option<&ResultLayer> {
        self.series.layer("temporal_coherence")
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        let coherence = self.coherence().map(|_| COHERENCE);
        let geometry = self.geometry_arrays().first().map(|_| self.geometry_name());
        [TIMESERIES, VELOCITY, WHOLE]
            .into_iter()
            .chain(coherence)
            .chain(geometry)
            .map(str::to_owned)
    }

    /// Says what MintPy's corrections will miss, and how to give it.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let viewing = &self.series.viewing;
        let incidence = (viewing.has_incidence(), "the incidence (--incidence)");
        let has_range = self.ranges.is_some() || viewing.slant_range.is_some();
        let (range, is_on_map) =
            ("the slant range (--slant-range)", self.series.grid().is_on_map());
        let dem_error = [
            incidence,
            (has_range, range),
            (self.baselines.is_some(), "the baselines (--baselines, when the result is made)"),
        ];
        let tides = [
            (self.series.geometry.is_placed(), "the places (--geometry)"),
            incidence,
            (
                self.map.is_some() || !is_on_map,
                "an upright map in degrees or UTM (`geocode --crs`)",
            ),
            (has_range || is_on_map, range),
            (viewing.has_azimuth(), "the heading (--heading)"),
            (viewing.time.is_some(), "the time of day (--time-of-day)"),
        ];
        let folder = self.series.folder.display();
        let lacking = |script: &str, needs: &[(bool, &str)]| {
            let lacking = Vec::from_iter(needs.iter().filter(|it| !it.0).map(|it| it.1)).join(", ");
            (!lacking.is_empty())
                .then(|| format!("MintPy's {script} needs what {folder} does not give: {lacking}"))
        };
        let nominal = self.ranges.is_some_and(|it| it.source == RangeSource::Altitude).then(|| {
            "the slant range follows from Sentinel-1's usual altitude, to about 3%; --slant-range gives a better one".to_owned()
        });
        [lacking("dem_error.py", &dem_error), lacking("solid_earth_tides.py", &tides), nominal]
            .into_iter()
            .flatten()
    }

    /// Lists the attributes that all files have.
    fn shared_attributes(&self) -> Result<Attributes> {
        let TimeSeries { viewing, crop, .. } = self.series;
        let mut all = attributes::of_image(self.series)?;
        all.extend([
            ("LENGTH", crop.shape().rows.to_string()),
            // MintPy tells the form of the geometry by this, and ours has each pixel's place, as ISCE's does.
            ("PROCESSOR", "isce".to_owned()),
            ("SWATHFLOW_FORMAT", RASTER_FORMAT.to_string()),
            ("ANTENNA_SIDE", if viewing.looks_left { "1" } else { "-1" }.to_owned()),
        ]);
        let placed = &self.series.grid().georeferencing;
        all.extend(self.map.into_iter().flat_map(|map| attributes::of_grid(map, placed)));
        if let Some(heading) = viewing.typical_heading()?.map(wrapped) {
            let direction =
                if heading.to_radians().cos() > 0.0 { "ASCENDING" } else { "DESCENDING" };
            all.extend([
                ("HEADING", heading.to_string()),
                ("ORBIT_DIRECTION", direction.to_owned()),
            ]);
        }
        let seconds =
            viewing.time.map(|time| time.duration_since(Default::default()).as_secs_f64());
        all.extend(seconds.map(|seconds| ("CENTER_LINE_UTC", seconds.to_string())));
        if let Some(up) = viewing.typical_up()? {
            let incidence = swathflow_kernels::look_angles::incidence(up);
            all.push(("CENTER_INCIDENCE_ANGLE", incidence.to_string()));
        }
        Ok([all, self.radar_attributes()?].concat())
    }

    /// Describes a grid in radar coordinates, from its places and ranges. MintPy cannot resample it without these.
    fn radar_attributes(&self) -> Result<Attributes> {
        let (geometry, grid) = (&self.series.geometry, self.series.grid());
        let ranges = self.ranges.filter(|_| geometry.is_placed() && !grid.is_on_map());
        let Some(SlantRanges { orbit, up, .. }) = ranges else { return Ok(Vec::new()) };
        let [radius, altitude] = orbit.earth_radius_and_altitude();
        let [along, across] = orbit.radar_spacing(geometry.spacing()?, up);
        let to_middle = grid.size.cols as f64 / 2.0 - self.series.crop.left as f64;
        let all = [
            ("EARTH_RADIUS", radius),
            ("HEIGHT", altitude),
            ("AZIMUTH_PIXEL_SIZE", along),
            ("RANGE_PIXEL_SIZE", across),
            ("STARTING_RANGE", orbit.range(up) - to_middle * across),
        ];
        Ok(all.map(|(key, metres)| (key, metres.to_string())).into())
    }

    /// Lists the attributes of the files of motion: its dates and its reference.
    fn motion_attributes(&self) -> Attributes {
        let dates = &self.series.dates;
        let [first, last] = [0, dates.len() - 1].map(|at| dates[at].0.to_string());
        let mut all = vec![
            ("REF_DATE", self.series.reference_date().to_string()),
            ("DATE12", format!("{first}_{last}")),
            ("START_DATE", first),
            ("END_DATE", last),
        ];
        if let Some((row, col)) = attributes::reference_pixel(self.series) {
            all.extend([("REF_Y", row.to_string()), ("REF_X", col.to_string())]);
            // In UTM these are metres, despite their names.
            if let Some((x, y)) = self.map.map(|map| map.apply(col as f64 + 0.5, row as f64 + 0.5))
            {
                all.extend([("REF_LAT", y.to_string()), ("REF_LON", x.to_string())]);
            }
        }
        all
    }

    fn geometry_arrays(&self) -> Vec<GeometryArray<'_>> {
        let TimeSeries { geometry, viewing, .. } = self.series;
        let mut all = Vec::<GeometryArray>::new();
        if geometry.has(Quantity::Height) {
            all.push(("height", Box::new(|reader, rect| reader.read(Quantity::Height, rect))));
        }
        if viewing.has_incidence() {
            all.push(("incidenceAngle", Box::new(|reader, rect| viewing.incidences(reader, rect))));
        }
        if viewing.has_azimuth() {
            all.push(("azimuthAngle", Box::new(|reader, rect| viewing.azimuths(reader, rect))));
        }
        if let Some(ranges) = self.ranges {
            all.push((
                "slantRangeDistance",
                Box::new(move |reader, rect| ranges.read(viewing, reader, rect)),
            ));
        }
        if geometry.is_placed() {
            all.push((
                "longitude",
                Box::new(|reader, rect| Ok(reader.places(rect)?.mapv(|it| it.0))),
            ));
            all.push((
                "latitude",
                Box::new(|reader, rect| Ok(reader.places(rect)?.mapv(|it| it.1))),
            ));
        }
        all
    }

    pub fn write(&self, target: &ExportTarget) -> Result<()> {
        let (series, shared) = (self.series, self.shared_attributes()?);
        let create = |name: &str, kind: &str, own: Attributes| {
            let attributes = [vec![("FILE_TYPE", kind.to_owned())], shared.clone(), own].concat();
            let writer = Hdf5Writer::create(
                &target.staging.attach(name)?,
                &target.shown.join(name),
                &attributes,
            )?;
            Ok::<_, Error>(File { writer, series, target })
        };
        let in_unit =
            |unit: &str| [self.motion_attributes(), vec![("UNIT", unit.to_owned())]].concat();

        let mut file = create(TIMESERIES, "timeseries", in_unit("m"))?;
        file.add_dates(self.baselines.as_deref())?;
        file.writer.finish()?;

        let mut file = create(VELOCITY, "velocity", in_unit("m/year"))?;
        for layer in series.layers.iter().filter(|layer| !layer.is_count()) {
            let Some(unit) = layer.tag("UNITS") else { continue };
            file.add_layer(layer, &[("UNIT", unit.replace("yr", "year"))])?;
        }
        file.writer.finish()?;

        let mut file = create(WHOLE, "mask", vec![("UNIT", "1".to_owned())])?;
        file.add_image("mask", f32::TYPE, &[])?;
        file.fill("mask", None, |strip| Ok(whole_series(series, strip)?.mapv(f32::from)))?;
        file.writer.finish()?;

        if let Some(layer) = self.coherence() {
            let mut file = create(COHERENCE, "temporalCoherence", vec![("UNIT", "1".to_owned())])?;
            file.add_layer(layer, &[])?;
            file.writer.finish()?;
        }
        let arrays = self.geometry_arrays();
        if !arrays.is_empty() {
            let mut file = create(self.geometry_name(), "geometry", Vec::new())?;
            arrays.iter().try_for_each(|array| file.add_geometry(array))?;
            file.writer.finish()?;
        }
        Ok(())
    }
}

/// One file that is being written.
struct File<'a> {
    writer: Hdf5Writer,
    series: &'a TimeSeries,
    target: &'a ExportTarget<'a>,
}

impl File<'_> {
    /// Writes one image of the array `name` strip by strip, at `date` if it has that axis.
    fn fill<P: Stored>(
        &self,
        name: &str,
        date: Option<usize>,
        mut read: impl FnMut(Rect) -> Result<Array2<P>>,
    ) -> Result<()> {
        self.series.strips().into_iter().try_for_each(|strip| {
            self.target.status.check()?;
            let start =
                Vec::from_iter(date.into_iter().chain([strip.top - self.series.crop.top, 0]));
            self.writer.write(name, &start, read(strip)?.view())
        })
    }

    fn add_image(
        &mut self,
        name: &str,
        samples: SampleType,
        attributes: &[(&str, String)],
    ) -> Result<()> {
        let Shape { rows, cols } = self.series.crop.shape();
        self.writer.add_array(name, &[rows, cols], samples, attributes)
    }

    fn add_dates(&mut self, baselines: Option<&[f64]>) -> Result<()> {
        let (dates, Shape { rows, cols }) = (&self.series.dates, self.series.crop.shape());
        self.writer
            .write_texts("date", &Vec::from_iter(dates.iter().map(|it| it.0.to_string())))?;
        if let Some(baselines) = baselines {
            self.writer
                .write_numbers("bperp", &Vec::from_iter(baselines.iter().map(|&it| it as f32)))?;
        }
        self.writer.add_array("timeseries", &[dates.len(), rows, cols], f32::TYPE, &[])?;
        dates.iter().enumerate().try_for_each(|(at, (_, layer))| {
            let reader = layer.raster.reader()?;
            self.fill("timeseries", Some(at), |strip| reader.read(strip))
        })
    }

    fn add_layer(&mut self, layer: &ResultLayer, attributes: &[(&str, String)]) -> Result<()> {
        let (name, reader) = (camel_case(&layer.name), layer.raster.reader()?);
        self.add_image(&name, f32::TYPE, attributes)?;
        self.fill(&name, None, |strip| reader.read(strip))
    }

    fn add_geometry(&mut self, (name, read): &GeometryArray) -> Result<()> {
        let mut reader = self.series.geometry.reader();
        // Single floats would move a place by half a metre. MintPy marks an unknown one by 0, and fails on NaN.
        let is_place = ["longitude", "latitude"].contains(name);
        self.add_image(name, if is_place { f64::TYPE } else { f32::TYPE }, &[])?;
        self.fill(name, None, |strip| {
            // The geometry takes many bytes for each pixel that it reads at once.
            let mut values = Array2::<f64>::zeros(strip.shape().dim());
            for part in swathflow_tiles::Grid::new(strip.shape(), TimeSeries::WINDOW).rects() {
                let window = Rect::at(strip.top, strip.left + part.left, part.shape());
                let mut own = values.slice_axis_mut(Axis(1), part.cols().into());
                own.assign(&read(&mut reader, window)?);
            }
            Ok(values.mapv_into(|it| if is_place && it.is_nan() { 0.0 } else { it }))
        })
    }
}

/// Spells a layer's name as MintPy does, as in `velocityStd` and `step20200101`.
fn camel_case(name: &str) -> String {
    let name = name.replace("semiannual", "semi_annual");
    let capitalised = |(at, word): (usize, &str)| match word.split_at_checked(1) {
        Some((first, rest)) if at > 0 => first.to_uppercase() + rest,
        _ => word.to_owned(),
    };
    name.split('_').enumerate().map(capitalised).collect()
}
