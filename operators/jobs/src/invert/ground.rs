//! Settles the incidence, the slant range and the delays, from the options, the geometry and the tags.

use std::f64::consts::PI;

use swathflow_formats::tags::{HEADING, INCIDENCE, SLANT_RANGE};
use swathflow_formats::{Ground, PairFacts};
use swathflow_kernels::look_angles::incidence;
use swathflow_kernels::series::Orbit;
use swathflow_raster::source::{Delays, Quantity, number_tagged};

use super::corrections::Troposphere;
use super::options::{CorrectionKind, CorrectionSign, InvertOptions};
use crate::options::check_incidence;
use crate::prelude::*;

/// The ground of a time series, with what the user is told of it.
pub struct OpenGround {
    pub ground: Ground,
    /// The names of the delays that are removed.
    pub corrections: Vec<&'static str>,
    pub warnings: Vec<String>,
}

/// Opens the ground of `facts`, whose geometry first gets the heights of any `dem`.
pub fn open_ground(
    facts: &mut PairFacts,
    dem: &[PathBuf],
    options: &InvertOptions,
) -> Result<OpenGround> {
    let (geometry, of_dem) = facts.geometry.with_dem(dem)?;
    facts.geometry = geometry;
    let (geometry, tagged) = (&facts.geometry, |key| number_tagged(facts.tagged_in, key));
    let incidence =
        options.incidence.or_else(|| tagged(INCIDENCE).filter(|_| !geometry.has(Quantity::Up)));
    let needs = |option: &str, what: &str| {
        Error::failed(format!(
            "{option} needs {what}, which the tags of {} do not give",
            facts.tagged_in.display()
        ))
    };
    let metres = |option| facts.wavelength.ok_or_else(|| needs(option, "--wavelength"));
    let typical_up = |option| match incidence {
        Some(degrees) => Ok(check_incidence(degrees)?.to_radians().cos()),
        None => match geometry.typical(Quantity::Up)? {
            Some(up) if !(0.08..0.997).contains(&up) => bail!(
                "the geometry of {} gives an incidence of {:.1} degrees; check its look angles",
                geometry.frame().name,
                up.acos().to_degrees()
            ),
            up => up.ok_or_else(|| needs(option, "--geometry or --incidence")),
        },
    };
    if options.series.vertical {
        metres("--vertical").and(typical_up("--vertical"))?;
    }
    let delays = options.correction.as_ref().map(|folder| {
            let delays = Delays::open(folder, facts.dates, geometry)?;
            let kind = options.correction_kind.or(delays.are_gacos.then_some(CorrectionKind::Zenith));
            let sign = options.correction_sign.or(delays.are_gacos.then_some(CorrectionSign::Delay));
            let Some((kind, sign)) = kind.zip(sign) else {
                bail!("{} is not GACOS's, so say what it holds: --correction-kind zenith or slant, and --correction-sign delay or motion", folder.display());
            };
            if delays.are_gacos && options.delays.troposphere == Some(Troposphere::Product) {
                bail!("{} and --troposphere product would both remove the troposphere; give one", folder.display());
            }
            if kind == CorrectionKind::Zenith {
                typical_up("a --correction in the zenith")?;
            }
            Ok((delays, kind == CorrectionKind::Zenith, if sign == CorrectionSign::Delay { 4.0 } else { -4.0 } * PI / metres("--correction")?))
        });
    let has_own_range = options.series.dem_error && options.slant_range.is_none();
    let own_range = if has_own_range { geometry.typical(Quantity::SlantRange)? } else { None };
    let orbit = options.series.dem_error.then(|| {
        let wavelength = metres("--dem-error")?;
        let up = typical_up("--dem-error")?;
        let usual = Orbit::sentinel_1_range(wavelength, up).filter(|_| geometry.has(Quantity::Up));
        let range = options.slant_range.or(own_range).or_else(|| tagged(SLANT_RANGE)).or(usual);
        match range.ok_or_else(|| needs("--dem-error", "--slant-range"))? {
            range @ ..2000.0 => {
                bail!("--slant-range is in metres, and {range} does not look so")
            }
            range => Ok(Orbit::new(range, up)),
        }
    });
    let radians = options.delays.first().map(metres).transpose()?.map_or(0.0, |it| 4.0 * PI / it);
    let delays = delays.transpose()?;
    let smooth = options.delays.open(facts, incidence)?;
    if options.delays.tides && (incidence.is_some() || geometry.has(Quantity::Up)) {
        typical_up("--tides")?;
    }
    let of_dem = of_dem
        .filter(|_| options.delays.troposphere.is_some())
        .map(|it| it + ", which gets no motion");
    let corrections =
        smooth.names.into_iter().chain(delays.as_ref().map(|_| "given delays")).collect();
    let ground = Ground {
        delays,
        cubes: smooth.cubes.into_iter().map(|cubes| (cubes, radians)).collect(),
        look: smooth.look,
        is_stratified: options.delays.troposphere == Some(Troposphere::Height),
        orbit: orbit.transpose()?,
        has_ranges: own_range.is_some(),
        geometry: geometry.clone(),
        up: incidence.map(|degrees| degrees.to_radians().cos()),
        keeps_layover: options.keep_layover,
        is_vertical: options.series.vertical,
    };
    let warnings = [ground.warning(), of_dem, smooth.warning].into_iter().flatten().collect();
    Ok(OpenGround { ground, corrections, warnings })
}

/// Lists the tags for what is known of the line of sight beyond the geometry that a result keeps.
pub fn look_tags(
    facts: &PairFacts,
    ground: &Ground,
    options: &InvertOptions,
) -> Result<[(&'static str, Option<String>); 3]> {
    let geometry = &facts.geometry;
    let own = geometry.has(Quantity::SlantRange).then(|| geometry.typical(Quantity::SlantRange));
    let range = options.slant_range.or(own.transpose()?.flatten());
    let range = range.or_else(|| number_tagged(facts.tagged_in, SLANT_RANGE));
    let of_files = || (!geometry.has(Quantity::East)).then(|| facts.heading())?;
    let all = [
        (INCIDENCE, ground.up.and_then(|up| check_incidence(incidence(up)).ok())),
        (HEADING, options.delays.heading.or_else(of_files)),
        (SLANT_RANGE, range.filter(|metres| *metres >= 2000.0)),
    ];
    Ok(all.map(|(key, value)| (key, value.map(|it| format!("{it:.4}")))))
}
