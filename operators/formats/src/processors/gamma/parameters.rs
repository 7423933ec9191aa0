//! The `.par` files in and above a folder of interferograms, which name none of them.

use swathflow_raster::source::headers::par;

use crate::prelude::*;

pub(super) struct Parameters(Vec<KeyValues>);

impl Parameters {
    /// Reads the `.par` files that apply to the files beside `path`.
    pub fn near(path: &Path, search: &Search) -> Rc<Self> {
        search.once(&parent(path), || {
            let is_par =
                |name: &str| [".par", "_par", ".off"].iter().any(|end| name.ends_with(end));
            let homes =
                ancestors(path).take(3).chain(search.folders.beside(&parent(path), "headers"));
            let paths = homes.flat_map(|folder| search.folders.matching(&folder, is_par));
            Self(paths.filter_map(|path| KeyValues::read(&path).ok()).collect())
        })
    }

    /// Returns `path` as samples that are `stored` so, by the size that fits its length. 0 is no data.
    pub fn raster(&self, path: &Path, stored: SampleType) -> Result<Option<Address>> {
        let sized =
            Vec::from_iter(self.0.iter().filter_map(|keys| Some((par::size(keys).ok()?, keys))));
        let Some(vsi::Stat { bytes, .. }) = vsi::stat(path) else { return Ok(None) };
        let misfit = |size: &Shape| bytes.abs_diff((stored.bytes() * size.area()) as u64);
        let mut fitting = Vec::from_iter(sized.iter().filter(|(size, _)| misfit(size) == 0));
        fitting.sort_by_key(|(_, keys)| keys.text("DEM_projection").is_none());
        let Some((size, keys)) = fitting.first() else {
            let nearest = sized.iter().min_by_key(|(size, _)| misfit(size));
            let Some((size, keys)) = nearest else { return Ok(None) };
            refuse!(
                path,
                "is cut short, or no .par near it has its size: it has {bytes} bytes, and {} describes {size} floats",
                keys.path.display()
            );
        };
        if let Some((other, its)) = fitting.iter().find(|(other, _)| other != size) {
            refuse!(
                path,
                "could have the {size} pixels of {} or the {other} of {}; move one of those",
                keys.path.display(),
                its.path.display()
            );
        }
        let raw = Address::raw(path, RawLayout::new(*size, stored, true), &keys.path);
        Ok(Some(Address { georeferencing: par::map_grid(keys), fill: Some(0.0), ..raw }))
    }

    /// Returns what `read` finds for the acquisition on `day` or, if nothing, for any.
    pub fn of<T>(&self, day: Date, read: impl Fn(&KeyValues) -> Option<T>) -> Option<T> {
        self.on(day).chain(&self.0).find_map(read)
    }

    /// Lists the files of the acquisition on `day`.
    pub fn on(&self, day: Date) -> impl Iterator<Item = &KeyValues> {
        self.0.iter().filter(move |keys| date(keys).is_some_and(|date| date.day == day.day))
    }
}

pub(super) fn looks_left(keys: &KeyValues) -> Option<bool> {
    keys.number::<f64>("azimuth_angle").map(|degrees| degrees < 0.0)
}

pub(super) fn wavelength(keys: &KeyValues) -> Option<Sourced<f64>> {
    keys.wavelength_at("radar_frequency")
}

/// Returns the date and the start time. Any time that follows the day is not always that of the image.
pub(super) fn date(keys: &KeyValues) -> Option<Date> {
    let mut fields = keys.text("date")?.split_whitespace();
    let (year, month, day) = (fields.next()?, fields.next()?, fields.next()?);
    let day = format!("{year}{month:0>2}{day:0>2}").parse::<Date>().ok()?.day;
    Some(Date { day, time: keys.number("start_time").and_then(time_of_day) })
}
