//! The raw bursts of a TOPS radar over hills and a sinking bowl, as the sum of many scatterers' echoes.
//!
//! No image is resampled, so topographic phase, the loss of coherence with the baseline and the two looks of an
//! overlap all follow from the geometry.

use std::f64::consts::TAU;

use ndarray::Array2;
use num_complex::{Complex32, Complex64};
use rand::RngExt;
use swathflow_geometry::{Rect, Shape};

use super::random::{Purpose, generator, normal};
use crate::tops::{
    Ephemeris, LIGHT_SPEED, Place, RadarBurst, RangePolynomial, RawSample, Spectrum, State,
    TimingTerms, Vector,
};

/// Sentinel-1's orbit: its radius in metres, its inclination in degrees, and its period in seconds.
const ORBIT: [f64; 3] = [7_071_000.0, 98.18, 12.0 * 86_400.0 / 175.0];
const METRES_PER_DEGREE: f64 = 111_200.0;
/// The samples over which a scatterer's echo is spread, each way.
const TAPS: usize = 12;
const STEPS: usize = 512;
/// The ground of one scatterer along and across the track, in metres, which is about one sample's.
const SCATTERER: [f64; 2] = [14.0, 3.6];
/// The share of the power that is the same on all dates.
const COHERENCE: f32 = 0.85;

/// A circular orbit over the turning Earth. Times count from its ascending node.
#[derive(Clone, Copy, Debug)]
pub struct CircularOrbit {
    node_longitude: f64,
    /// A shift of the whole path, in metres.
    pub offset: Vector,
}

impl CircularOrbit {
    /// Finds the orbit that sees `place` at this `range` on an ascending or a descending pass, and the time at which it does.
    #[expect(clippy::missing_panics_doc, reason = "sixteen states are enough")]
    pub fn seeing(place: Place, range: f64, is_ascending: bool) -> (Self, f64) {
        let mut orbit = Self { node_longitude: 0.0, offset: Vector::default() };
        let (mut time, northward) = if is_ascending { (0.0, 1.0) } else { (ORBIT[2] / 2.0, -1.0) };
        for _ in 0..60 {
            let path = Ephemeris::fit(&orbit.states(time), time).expect("there are enough");
            let seen = path.ground(time, range, 0.0);
            orbit.node_longitude += (place.longitude - seen.longitude).to_radians();
            time += northward * (place.latitude - seen.latitude) / 360.0 * ORBIT[2];
        }
        (orbit, time)
    }

    /// Returns the Earth-fixed position at `time`.
    fn position(&self, time: f64) -> Vector {
        let ((sin, cos), tilt) = ((TAU * time / ORBIT[2]).sin_cos(), ORBIT[1].to_radians());
        // The plane follows the sun, so the Earth turns under it once in a solar day.
        let (east, node) = (self.node_longitude - TAU * time / 86_400.0).sin_cos();
        let aside = sin * tilt.cos();
        Vector([cos * node - aside * east, cos * east + aside * node, sin * tilt.sin()]) * ORBIT[0]
            + self.offset
    }

    /// Lists seventeen states with their times, at whole tens of seconds around `time`.
    pub fn states(&self, time: f64) -> Vec<(f64, State)> {
        let times = (-8..=8).map(|step| ((time / 10.0).round() + f64::from(step)) * 10.0);
        let velocity =
            |time: f64| (self.position(time + 0.005) - self.position(time - 0.005)) * 100.0;
        times.map(|time| (time, [self.position(time), velocity(time)])).collect()
    }
}

/// Hills around a bowl that sinks, with a corner reflector at its centre.
#[derive(Clone, Copy, Debug)]
pub struct Hills {
    /// The centre of the bowl.
    pub centre: Place,
    /// The same seed gives the same scatterers.
    pub seed: u64,
}

impl Hills {
    /// The rate at which the centre sinks, in metres a year.
    pub const SINKING: f64 = 0.1;
    /// The ground that has scatterers on either side of the centre, along and across the track, in metres.
    pub const REACH: [f64; 2] = [6500.0, 2600.0];
    /// The standard deviation of the bowl's shape, in metres.
    const BOWL: f64 = 800.0;

    /// Returns the metres east and north of the centre.
    fn metres(&self, place: Place) -> [f64; 2] {
        let east = crate::sampling::wrapped(place.longitude - self.centre.longitude)
            * self.centre.latitude.to_radians().cos();
        [east, place.latitude - self.centre.latitude].map(|degrees| degrees * METRES_PER_DEGREE)
    }

    /// Returns the place so many metres east and north of the centre.
    pub fn place(&self, [east, north]: [f64; 2]) -> Place {
        let Place { longitude, latitude } = self.centre;
        let longitude = longitude + east / METRES_PER_DEGREE / latitude.to_radians().cos();
        Place { longitude, latitude: latitude + north / METRES_PER_DEGREE }
    }

    /// Returns the height above the ellipsoid, which is 0 at the centre.
    pub fn height(&self, place: Place) -> f64 {
        let [east, north] = self.metres(place);
        150.0 * (north / 2300.0 + east / 3100.0).sin()
            + 60.0 * (east / 700.0).sin() * (north / 900.0).cos()
    }

    /// Returns the upward velocity, in metres a year.
    pub fn rise(&self, place: Place) -> f64 {
        let [east, north] = self.metres(place);
        -Self::SINKING * (-(east * east + north * north) / (2.0 * Self::BOWL * Self::BOWL)).exp()
    }

    /// Returns the velocity toward a satellite on `orbit`, in metres a year.
    pub fn velocity(&self, place: Place, orbit: &Ephemeris) -> f64 {
        self.rise(place) * orbit.sight(place.at(self.height(place))).look.unit().dot(place.up())
    }

    /// Returns a narrow burst like one of IW1, which sees the centre at about line 1200 and sample 300.
    #[expect(clippy::missing_panics_doc, reason = "sixteen states are enough")]
    pub fn burst(&self, is_ascending: bool) -> RadarBurst {
        let (range, sampling_rate, line_interval, size) =
            (830e3, 64.345e6, 2.055_556_3e-3, Shape::new(1500, 600));
        let (orbit, time) = CircularOrbit::seeing(self.centre, range, is_ascending);
        let start = time - 1200.0 * line_interval;
        let states = Vec::from_iter(
            orbit.states(time).into_iter().map(|(time, state)| (time - start, state)),
        );
        let origin = 2.0 * range / LIGHT_SPEED - 300.0 / sampling_rate;
        RadarBurst {
            orbit: Ephemeris::fit(&states, 1.5).expect("there are enough"),
            size,
            valid: vec![Rect::whole(size)],
            line_interval,
            near_delay: origin,
            sampling_rate,
            wavelength: 0.055_465_76,
            steering_doppler_rate: 7600.0,
            fm_rate: RangePolynomial { origin, terms: [-2250.0, 4.5e5, -7.8e7] },
            doppler_centroid: RangePolynomial { origin, terms: [-30.0, 1.2e4, -1.8e7] },
            spectra: [
                Spectrum { width: 0.672, window: 0.7 },
                Spectrum { width: 0.878, window: 0.75 },
            ],
            timing: Some(TimingTerms {
                rank_delay: 5.24e-3,
                bistatic_delay: 5.85e-3,
                chirp_rate: 1.078e12,
            }),
            azimuth_offset: 0.0,
        }
    }

    /// Returns the shift of the orbit on the date with this index, which gives it a baseline of about 40 m.
    pub fn orbit_offset(&self, date: usize) -> Vector {
        let random = &mut generator(self.seed, Purpose::Weather, (date, 0));
        Vector([(); 3].map(|()| 30.0 * f64::from(normal(random))))
    }

    /// Returns the samples of each of `bursts`, on the date with this index, so many `years` after the first.
    ///
    /// The scatterers lie on a lattice that runs `along` this direction, given as east and north.
    pub fn observe(
        &self,
        bursts: &[RadarBurst],
        (date, years): (usize, f64),
        along: [f64; 2],
    ) -> Vec<Array2<RawSample>> {
        let mut images = Vec::from_iter(bursts.iter().map(BurstEchoes::new));
        let [rows, cols] = [0, 1].map(|axis| (2.0 * Self::REACH[axis] / SCATTERER[axis]) as usize);
        let mut add = |place: Place, echo: Complex32| {
            let height = self.height(place) + self.rise(place) * years;
            images.iter_mut().for_each(|image| image.add(place, height, echo));
        };
        for row in 0..rows {
            let mut lasting = generator(self.seed, Purpose::Site, (row, 0));
            let mut passing = generator(self.seed, Purpose::Pixel, (row, date));
            for col in 0..cols {
                let [ahead, aside] = [(0, row), (1, col)].map(|(axis, at)| {
                    (at as f64 + lasting.random::<f64>()) * SCATTERER[axis] - Self::REACH[axis]
                });
                let [kept, lost] =
                    [&mut lasting, &mut passing].map(|it| Complex32::new(normal(it), normal(it)));
                let place = self.place([
                    ahead * along[0] + aside * along[1],
                    ahead * along[1] - aside * along[0],
                ]);
                add(place, (kept * COHERENCE.sqrt() + lost * (1.0 - COHERENCE).sqrt()) * 45.0);
            }
        }
        add(self.centre, Complex32::new(20_000.0, 0.0));
        images.into_iter().map(BurstEchoes::samples).collect()
    }
}

/// One burst's sum of echoes, without its carrier and with a margin of [`TAPS`] all round.
struct BurstEchoes<'a> {
    burst: &'a RadarBurst,
    sums: Array2<Complex32>,
    /// The response in azimuth and in range at each step of a sample.
    responses: [Vec<[f32; TAPS]>; 2],
    /// A point, a direction along the track, and how far either way from that point the burst has data.
    extent: (Vector, Vector, f64),
}

impl<'a> BurstEchoes<'a> {
    fn new(burst: &'a RadarBurst) -> Self {
        let responses = burst.spectra.map(|spectrum| {
            let response = |step: usize, tap: usize| {
                let distance = tap as f64 - (TAPS / 2 - 1) as f64 - step as f64 / STEPS as f64;
                // A taper keeps the cut tails out of the rest of the spectrum.
                (spectrum.response(distance) * (TAU * distance / (2 * TAPS + 2) as f64).cos())
                    as f32
            };
            Vec::from_iter((0..STEPS).map(|step| std::array::from_fn(|tap| response(step, tap))))
        });
        let Rect { top, left, bottom, .. } = burst.valid_bounds();
        let [start, end] =
            [top, bottom].map(|line| burst.ground(line as f64, left as f64, 0.0).at(0.0));
        let extent =
            ((start + end) * 0.5, (end - start).unit(), (end - start).norm() / 2.0 + 500.0);
        let sums =
            Array2::zeros(Shape::new(burst.size.rows + 2 * TAPS, burst.size.cols + 2 * TAPS).dim());
        Self { burst, sums, responses, extent }
    }

    fn add(&mut self, place: Place, height: f64, amplitude: Complex32) {
        if (place.at(0.0) - self.extent.0).dot(self.extent.1).abs() > self.extent.2 {
            return;
        }
        let (echo, (rows, cols)) = (self.burst.locate(place, height), self.sums.dim());
        let [line, sample] = [echo.line, echo.sample].map(|at| at + (TAPS / 2 + 1) as f64);
        if !(0.0..(rows - TAPS) as f64).contains(&line)
            || !(0.0..(cols - TAPS) as f64).contains(&sample)
        {
            return;
        }
        let cycles = 2.0 * echo.range / self.burst.wavelength
            + self.burst.carrier_cycles(echo.line, echo.sample);
        let value = amplitude * Complex32::cis((-TAU * cycles.fract()) as f32);
        let [down, across] = [(0, line), (1, sample)]
            .map(|(axis, at)| self.responses[axis][(at.fract() * STEPS as f64) as usize]);
        let (sums, across) = (
            self.sums.as_slice_mut().expect("it is contiguous"),
            across.map(|weight| value * weight),
        );
        for (row, weight) in (line as usize..).zip(down) {
            let sums = &mut sums[row * cols + sample as usize..][..TAPS];
            sums.iter_mut().zip(across).for_each(|(sum, value)| *sum += value * weight);
        }
    }

    fn samples(self) -> Array2<RawSample> {
        let mut samples = Array2::from_elem(self.burst.size.dim(), RawSample::ZERO);
        for (line, sample) in self.burst.valid.iter().flat_map(Rect::positions) {
            let sum = self.sums[(line + TAPS, sample + TAPS)];
            let carrier =
                Complex64::cis(TAU * self.burst.carrier_cycles(line as f64, sample as f64).fract());
            let value = Complex64::new(sum.re.into(), sum.im.into()) * carrier;
            samples[(line, sample)] =
                RawSample::new(value.re.round() as i16, value.im.round() as i16);
        }
        samples
    }
}
