//! The description of one file of a pair, whichever processor wrote it.

use crate::prelude::*;
use crate::processors::{PROCESSORS, ask};

impl Search<'_> {
    /// Describes the layers of `path`, if it is part of a processor's product.
    pub(crate) fn product(&self, path: &Path) -> Claim<PairLayer> {
        ask(|processor| processor.product(path, self))
    }

    /// Describes the first layer of `path`, if it is part of a processor's product.
    pub(crate) fn product_layer(&self, path: &Path) -> Result<Option<PairLayer>> {
        Ok(self.product(path)?.into_iter().flatten().next())
    }

    /// Returns how to read `path`, which is one layer of a pair.
    pub(crate) fn address_of(&self, path: &Path) -> Result<Address> {
        match self.product_layer(path)? {
            Some(layer) => Ok(layer.address),
            None => self.layer(path).map(|layer| layer.address),
        }
    }

    /// Describes a file that is no product, by its header, tags and name.
    pub(crate) fn layer(&self, path: &Path) -> Result<PairLayer> {
        let raw = ask(|processor| processor.raw_layer(path, self))?;
        let has_amplitude = raw.is_some();
        let mut layer = raw.unwrap_or_else(|| PairLayer::new("GDAL", path.into()));
        let (file, dataset) = RasterFile::open(layer.address.clone())?;
        match (layer.format, &*file.driver) {
            ("GDAL", "GTiff") => layer.format = "GeoTIFF",
            ("GDAL", "ENVI") => layer.format = "ENVI",
            _ => {}
        }
        if has_amplitude && file.bands == 2 {
            layer.address.band = Some(2);
        }
        let date = |key: &str| tag(&dataset, key)?.parse::<Date>().ok();
        let tagged = date("FIRST_DATE").zip(date("SECOND_DATE"));
        let tagged = tagged.map(|it| Sourced::new(it.into(), "FIRST_DATE and SECOND_DATE", path));
        let (own, named) = (layer.dates.take().or(tagged), dates_in_name(path));
        if let Some((Sourced { value: [first, second], source }, [one, other])) =
            own.as_ref().zip(named)
            && !(first.matches(&one) && second.matches(&other))
        {
            refuse!(
                path,
                "is tagged with other dates than its name has: {first} and {second}, by {source}"
            );
        }
        layer.dates = named.map(|dates| Sourced::new(dates, "the name", path)).or(own);
        let metres = tag(&dataset, BASELINE).and_then(|it| it.parse().ok());
        layer.baseline = layer.baseline.or(metres.map(|it| Sourced::new(it, BASELINE, path)));
        PROCESSORS.iter().for_each(|it| it.add_to_converted(&mut layer, &dataset, self));
        Ok(layer)
    }
}

/// Returns the image that stands for `path`: a product's first, or the phase beside an amplitude.
pub fn image_at(path: &Path) -> Address {
    let search = Search::default();
    let slc = || search.slcs(path, true).ok()??.into_iter().next().map(|slc| slc.address);
    let of_pair = || search.address_of(path).ok().filter(|_| vsi::is_file(path));
    (extension(path) == "h5").then(slc).flatten().or_else(of_pair).unwrap_or(path.into())
}
