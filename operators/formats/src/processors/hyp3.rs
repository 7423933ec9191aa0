//! ASF's HyP3: a folder of GeoTIFFs for each pair, made with GAMMA or, for bursts, with ISCE2.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::prelude::*;

/// The product, the layer, and the mark of a copy that a user has cut to the ground that all pairs share.
static FILE: LazyLock<Regex> = LazyLock::new(|| {
    let layers = "unw_phase|wrapped_phase|corr|conncomp|amp|dem|water_mask|lv_theta|lv_phi|inc_map(?:_ell)?|(?:los|vert)_disp";
    Regex::new(&format!(r"(?i)^(.+?)_({layers})(_clip(?:ped)?)?\.tif$"))
        .expect("the pattern is valid")
});

/// The geometry comes from so many products, each of which fills what those before it lack.
const PIECES: usize = 3;

pub(super) struct Hyp3;

/// The name of one file of a product.
struct Named {
    product: String,
    layer: String,
    copy: String,
}

impl Named {
    /// Parses a file's name. A product that has been renamed is known only by its phase.
    fn parse(file: &str) -> Option<Self> {
        let parts = FILE.captures(file)?;
        let [product, layer, copy] =
            [1, 2, 3].map(|at| parts.get(at).map_or("", |it| it.as_str()).to_owned());
        let named = Self { product, layer: layer.to_lowercase(), copy };
        (named.is_sentinel_1() || named.layer.ends_with("_phase")).then_some(named)
    }

    fn is_sentinel_1(&self) -> bool {
        let upper = self.product.to_uppercase();
        upper.starts_with("S1") && upper.contains("_INT")
    }

    /// Returns what the products of one ground share: the burst, or the hour and the tens of minutes of the pass.
    fn track(&self) -> &str {
        let (start, rest) = self.product.split_once("_20").unwrap_or_default();
        rest.get(6..10).filter(|time| time.starts_with('T')).unwrap_or(start)
    }

    fn role(&self) -> Role {
        match &*self.layer {
            "unw_phase" => Role::Unwrapped,
            "wrapped_phase" => Role::Wrapped,
            "corr" => Role::Coherence,
            "conncomp" => Role::Components,
            _ => Role::Other,
        }
    }

    /// Finds another `layer` of the same copy beside `path`.
    fn sibling(&self, path: &Path, layer: &str, copy: &str, search: &Search) -> Option<Address> {
        let found = search.folders.beside(path, &format!("{}_{layer}{copy}.tif", self.product))?;
        Some((&found).into())
    }

    /// Reads the baseline. ISCE2 counts a baseline from below the line of sight, and GAMMA from above.
    fn baseline(&self, path: &Path, search: &Search) -> Option<Sourced<f64>> {
        let keys = self.parameters(path, search)?;
        let sign = if self.product.to_uppercase().contains("_G_") { 1.0 } else { -1.0 };
        Some(Sourced::new(sign * keys.number::<f64>("Baseline")?, "Baseline", &keys.path))
    }

    /// Reads the product's file of parameters, beside `path`.
    fn parameters(&self, path: &Path, search: &Search) -> Option<KeyValues> {
        KeyValues::read(&search.folders.beside(path, &format!("{}.txt", self.product))?).ok()
    }
}

impl Processor for Hyp3 {
    fn pair_folders(&self) -> &'static [&'static str] {
        &["hyp3"]
    }

    fn products_in(&self, folder: &Path, role: Role, search: &Search) -> Result<Vec<PathBuf>> {
        let has_role = |file: &str| {
            file.ends_with(".tif") && Named::parse(file).is_some_and(|it| it.role() == role)
        };
        let all =
            search.below(folder, |name| name.starts_with("s1") || name.starts_with("20"), has_role);
        let is_clipped =
            |it: &PathBuf| Named::parse(&name(it)).is_some_and(|it| !it.copy.is_empty());
        let (clipped, whole): (Vec<_>, Vec<_>) = all.into_iter().partition(is_clipped);
        Ok(if clipped.len() >= whole.len() { clipped } else { whole })
    }

    fn product(&self, path: &Path, search: &Search) -> Claim<PairLayer> {
        let Some(named) = Named::parse(&name(path)) else { return Ok(None) };
        let sibling = |layer| named.sibling(path, layer, &named.copy, search);
        let dates = dates_in_name(path)
            .or_else(|| dates_in_name(named.product.rsplit_once('_')?.0.as_ref()));
        let own = Address { fill: named.layer.ends_with("_phase").then_some(0.0), ..path.into() };
        let c_band = Sourced::new(C_BAND, "the satellite in the name", path);
        Ok(Some(vec![PairLayer {
            role: Some(named.role()),
            dates: dates.map(|dates| Sourced::new(dates, "the name", path)),
            coherence: sibling("corr"),
            components: sibling("conncomp"),
            wavelength: named.is_sentinel_1().then_some(c_band),
            baseline: named.baseline(path, search),
            ..PairLayer::new("HyP3", own)
        }]))
    }

    fn overpass(&self, file: &DatedFile, _: Date, search: &Search) -> Option<Overpass> {
        let keys = Named::parse(&name(&file.path))?.parameters(&file.path, search)?;
        Some(Overpass {
            time: keys.number("UTC time").and_then(time_of_day),
            heading: keys.number("Heading"),
        })
    }

    /// Layers of geometry are ordered with some products only, and end where those do.
    fn geometry_beside(&self, image: &Path, _: &GeoGrid, search: &Search) -> Geometries {
        let Some(own) = Named::parse(&name(image)) else { return Ok(Vec::new()) };
        let has_folder = parent_name(image).eq_ignore_ascii_case(&own.product);
        let project = ancestors(image).nth(usize::from(has_folder)).unwrap_or_default();
        let mut products = self.products_in(&project, own.role(), search)?;
        products
            .retain(|path| Named::parse(&name(path)).is_some_and(|it| it.track() == own.track()));
        products.retain(|path| path != image);
        products.insert(0, image.to_owned());
        let each = |layer: &str| {
            let of = |path: &PathBuf| {
                let named = Named::parse(&name(path))?;
                [&*own.copy, ""].iter().find_map(|copy| named.sibling(path, layer, copy, search))
            };
            Vec::from_iter(products.iter().filter_map(of))
        };
        let [elevations, incidences, orientations, heights, masks] =
            ["lv_theta", "inc_map_ell", "lv_phi", "dem", "water_mask"].map(each);
        let piece = |at: usize| {
            let pick = |all: &[Address]| all.get(at * all.len().div_ceil(PIECES)).cloned();
            // The angles are in radians. The look vector's go up from the horizon, and anticlockwise from the east.
            let angle = |all, convert: fn(f64) -> f64| {
                pick(all).map(|it| Address { convert: Some(convert), ..it.without_zeros() })
            };
            let incidence = match elevations.is_empty() {
                true => angle(&incidences, f64::to_degrees),
                false => angle(&elevations, |it| 90.0 - it.to_degrees()),
            };
            of_one_piece([
                (GeometryKind::Incidence, incidence),
                (GeometryKind::Azimuth, angle(&orientations, |it| it.to_degrees() - 90.0)),
                (GeometryKind::Height, pick(&heights)),
                (GeometryKind::Land, pick(&masks)),
            ])
        };
        Ok((0..PIECES).flat_map(piece).collect())
    }
}
