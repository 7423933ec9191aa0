//! One swath's annotation: the timing, the Doppler and the state vectors of its bursts.

use jiff::civil::DateTime;
use swathflow_kernels::tops::{
    LIGHT_SPEED, Place, RadarBurst, RangePolynomial, Spectrum, TimingTerms,
};

use super::BurstId;
use super::burst_id::PERIOD;
use super::orbits::StateVectors;
use super::xml::{Element, seconds};
use crate::prelude::*;

/// The two-way delay in the middle of IW2, in seconds, for a product that lacks that swath. Real ones are within
/// 20 microseconds of it, which is 7 cm along the track.
const USUAL_BISTATIC_DELAY: f64 = 5.85e-3;
/// The most lines and samples of a burst. Real ones have about 1500 and 25,000.
const LARGEST_BURST: Shape = Shape::new(4000, 60_000);

/// One swath of a product, in one polarisation.
#[derive(Clone, Debug)]
pub struct Swath {
    /// The number of the swath, from 1 to 3.
    pub number: u8,
    /// The satellite, such as `S1A`.
    pub mission: String,
    /// Whether the satellite flies north.
    pub is_ascending: bool,
    /// The bursts, in the order in which they are stored. There may be none.
    pub bursts: Vec<AnnotatedBurst>,
    /// The lines and samples of all bursts together.
    pub size: Shape,
    /// The points of the geolocation grid: the place and the height, and the time and the two-way delay.
    pub grid: Vec<(Place, f64, DateTime, f64)>,
    /// The two-way delay in the middle of a line.
    pub(super) middle_delay: f64,
    /// The first burst whose id is in doubt, since its time is far from the usual one.
    pub(super) odd_timing: Option<BurstId>,
}

/// One burst, as its annotation describes it.
#[derive(Clone, Debug)]
pub struct AnnotatedBurst {
    /// Its place in the repeat cycle.
    pub id: BurstId,
    /// The time of its first line, from which its other times count.
    pub start: DateTime,
    /// The line of its swath at which it starts.
    pub first_line: usize,
    /// Its geometry, by the annotation's own state vectors.
    pub radar: RadarBurst,
}

impl AnnotatedBurst {
    /// Returns the times of its first and its last line.
    pub fn span(&self) -> [DateTime; 2] {
        let length = jiff::SignedDuration::from_secs_f64(
            self.radar.size.rows as f64 * self.radar.line_interval,
        );
        [self.start, self.start.saturating_add(length)]
    }
}

impl Swath {
    /// Reads the annotation at `root`, of a product that starts and ends on these `tracks`.
    pub(super) fn read(root: Element, tracks: [u32; 2]) -> Result<Self> {
        let (header, image, timing) =
            (root.first("adsHeader")?, root.first("imageInformation")?, root.first("swathTiming")?);
        let swath = header.first("swath")?.text();
        let Some(number) = swath
            .strip_prefix("IW")
            .and_then(|it| it.parse().ok())
            .filter(|it| (1..=3).contains(it))
        else {
            return Err(root.fault(format_args!(
                "is of the swath {swath}, and only IW1, IW2 and IW3 are read"
            )));
        };
        let size = Shape::new(timing.value("linesPerBurst")?, timing.value("samplesPerBurst")?);
        let point = |it: Element| {
            let place =
                Place { longitude: it.number("longitude")?, latitude: it.number("latitude")? };
            Ok((place, it.number("height")?, it.time("azimuthTime")?, it.number("slantRangeTime")?))
        };
        let (listed, sampling_rate) =
            (Vec::from_iter(timing.all("burst")), root.positive("rangeSamplingRate")?);
        let mut swath = Self {
            number,
            mission: header.value("missionId")?,
            is_ascending: root.first("pass")?.text().eq_ignore_ascii_case("ascending"),
            bursts: Vec::new(),
            size: Shape::new(size.rows.saturating_mul(listed.len()), size.cols),
            grid: root.all("geolocationGridPoint").map(point).collect::<Result<_>>()?,
            middle_delay: image.positive("slantRangeTime")?
                + size.cols as f64 / 2.0 / sampling_rate,
            odd_timing: None,
        };
        if !listed.is_empty() && (size.within(LARGEST_BURST) != size || size.area() == 0) {
            return Err(root.fault(format_args!(
                "has bursts of {size} samples, and the limit is {LARGEST_BURST}"
            )));
        }
        let vectors = StateVectors::of_annotation(root.first("orbitList")?)?;
        for (at, &burst) in listed.iter().enumerate() {
            let (start, sensed) = (burst.time("azimuthTime")?, burst.time("sensingTime")?);
            let radar = radar(root, burst, size, &vectors)?;
            let id = match burst.all("burstId").next() {
                Some(_) => BurstId { swath: number, number: burst.value("burstId")? },
                None => {
                    let node = seconds(image.time("ascendingNodeTime")?, sensed);
                    let crossing =
                        radar.orbit.ascending_node().map(|time| seconds(start, sensed) - time);
                    let (track, since) = since_node(tracks, node, crossing);
                    let (id, stray) = BurstId::sensed(number, track, since);
                    swath.odd_timing = swath.odd_timing.or((stray.abs() > 0.25).then_some(id));
                    id
                }
            };
            swath.bursts.push(AnnotatedBurst { id, start, first_line: at * size.rows, radar });
        }
        Ok(swath)
    }
}

/// Returns a track, and the seconds from its ascending node to a burst. The annotation says `annotated` seconds, but
/// past the equator its node may be an orbit old. The orbit's own `crossing` is safer, where that is near.
fn since_node([start, stop]: [u32; 2], annotated: f64, crossing: Option<f64>) -> (u32, f64) {
    match crossing {
        Some(since) => (if since < 0.0 && start == stop { start + 1 } else { stop }, since),
        None if start == stop && annotated > PERIOD => (start, annotated - PERIOD),
        None => (start, annotated),
    }
}

fn radar(root: Element, burst: Element, size: Shape, vectors: &StateVectors) -> Result<RadarBurst> {
    let (general, image) = (root.first("productInformation")?, root.first("imageInformation")?);
    let (start, line_interval) =
        (burst.time("azimuthTime")?, image.positive("azimuthTimeInterval")?);
    let middle = size.rows as f64 / 2.0 * line_interval;
    let is_covered = middle < 10.0 && vectors.cover([start, start], 10.0);
    let Some(orbit) = vectors.fit(start, middle).filter(|_| is_covered) else {
        return Err(root.fault(format_args!("has too few state vectors around {start:.0}")));
    };
    let nearest = |entry: &'static str, terms: &'static str| {
        let distance = |it: &Element| {
            it.time("azimuthTime").map_or(f64::MAX, |time| (seconds(start, time) - middle).abs())
        };
        let found = root.all(entry).min_by(|one, other| distance(one).total_cmp(&distance(other)));
        let found = found.map_or_else(|| root.first(entry), Ok)?;
        let terms = found.list::<f64>(terms)?.try_into();
        let terms =
            terms.map_err(|_| root.fault(format_args!("has an <{entry}> that is no quadratic")))?;
        Ok::<_, Error>(RangePolynomial { origin: found.number("t0")?, terms })
    };
    let spectrum = |direction: &'static str, rate: f64| {
        let processing = root.first(direction)?;
        let width = (processing.positive("processingBandwidth")? / rate).min(1.0);
        Ok::<_, Error>(Spectrum { width, window: processing.positive("windowCoefficient")? })
    };
    let (sampling_rate, downlink) =
        (general.positive("rangeSamplingRate")?, root.first("downlinkInformation")?);
    let wavelength = LIGHT_SPEED / general.positive("radarFrequency")?;
    let steering = general.positive("azimuthSteeringRate")?.to_radians();
    Ok(RadarBurst {
        size,
        valid: valid_parts(burst, size)?,
        line_interval,
        near_delay: image.positive("slantRangeTime")?,
        sampling_rate,
        wavelength,
        steering_doppler_rate: 2.0 * orbit.state(middle)[1].norm() * steering / wavelength,
        fm_rate: nearest("azimuthFmRate", "azimuthFmRatePolynomial")?,
        doppler_centroid: nearest("dcEstimate", "dataDcPolynomial")?,
        spectra: [
            spectrum("azimuthProcessing", line_interval.recip())?,
            spectrum("rangeProcessing", sampling_rate)?,
        ],
        timing: Some(TimingTerms {
            rank_delay: downlink.number("rank")? / downlink.positive("prf")?,
            bistatic_delay: USUAL_BISTATIC_DELAY,
            chirp_rate: downlink.positive("txPulseRampRate")?,
        }),
        azimuth_offset: 0.0,
        orbit,
    })
}

/// Joins the lines of a burst that have the same valid samples.
fn valid_parts(burst: Element, size: Shape) -> Result<Vec<Rect>> {
    let (first, last) =
        (burst.list::<i64>("firstValidSample")?, burst.list::<i64>("lastValidSample")?);
    if [first.len(), last.len()] != [size.rows; 2] {
        return Err(burst.fault(format_args!(
            "does not give the valid samples of each of {} lines",
            size.rows
        )));
    }
    let (lines, mut parts, mut top) = (Vec::from_iter(first.into_iter().zip(last)), Vec::new(), 0);
    for run in lines.chunk_by(|one, other| one == other) {
        let (left, right) = (run[0].0, run[0].1.min(size.cols as i64 - 1));
        let part =
            Rect { top, left: left as usize, bottom: top + run.len(), right: (right + 1) as usize };
        parts.extend((0..=right).contains(&left).then_some(part));
        top += run.len();
    }
    Ok(parts)
}
