//! The way from a point on the ground to its echo in one burst.

use super::{Ephemeris, LIGHT_SPEED, Place, Spectrum};
use swathflow_geometry::{Rect, Shape};

/// The troposphere's delay in the zenith at sea level, and the height over which it falls by `e`, in metres.
const TROPOSPHERE: (f64, f64) = (2.3, 6000.0);

/// A quadratic in the two-way delay of an echo.
#[derive(Clone, Copy, Debug, Default)]
pub struct RangePolynomial {
    /// The delay that the powers count from, in seconds.
    pub origin: f64,
    /// The coefficients, the constant first.
    pub terms: [f64; 3],
}

impl RangePolynomial {
    /// Evaluates it at `delay`.
    pub fn at(&self, delay: f64) -> f64 {
        self.terms.iter().rev().fold(0.0, |sum, term| sum * (delay - self.origin) + term)
    }
}

/// The facts about the pulses that the timing corrections need.
#[derive(Clone, Copy, Debug)]
pub struct TimingTerms {
    /// The time from a pulse to the last one that is sent before its echo comes, in seconds.
    pub rank_delay: f64,
    /// The two-way delay for which the processor has removed the satellite's motion under the echo, in seconds.
    pub bistatic_delay: f64,
    /// The rate of the transmitted chirp, in hertz a second.
    pub chirp_rate: f64,
}

/// All that is known of one burst of one date but its samples.
#[derive(Clone, Debug)]
pub struct RadarBurst {
    /// The satellite's path.
    pub orbit: Ephemeris,
    /// The lines and the samples.
    pub size: Shape,
    /// The parts that hold data, in order of line.
    pub valid: Vec<Rect>,
    /// The time from one line to the next, in seconds.
    pub line_interval: f64,
    /// The two-way delay of the first sample, in seconds.
    pub near_delay: f64,
    /// The rate of samples along a line, in hertz.
    pub sampling_rate: f64,
    /// The radar's wavelength, in metres.
    pub wavelength: f64,
    /// The Doppler rate that the sweep of the beam adds, in hertz a second.
    pub steering_doppler_rate: f64,
    /// The azimuth FM rate that the burst was focused with, in hertz a second.
    pub fm_rate: RangePolynomial,
    /// The Doppler centroid in the middle of the burst, in hertz.
    pub doppler_centroid: RangePolynomial,
    /// The spectra in azimuth, once deramped, and in range.
    pub spectra: [Spectrum; 2],
    /// The terms of the timing corrections, or `None` to leave those out.
    pub timing: Option<TimingTerms>,
    /// The lines by which the image lies later than the rest says.
    pub azimuth_offset: f64,
}

/// The echo of one point in a burst.
#[derive(Clone, Copy, Debug)]
pub struct Echo {
    /// The line, where the first is 0.
    pub line: f64,
    /// The sample, where the first is 0.
    pub sample: f64,
    /// The geometric range, in metres.
    pub range: f64,
}

/// The TOPS carrier down one column of a burst: `rate / 2 x eta^2 + centroid x eta` cycles.
#[derive(Clone, Copy)]
pub(super) struct Carrier {
    /// The line at which `eta` is 0.
    origin: f64,
    /// The centroid in cycles a line, and its rate in cycles a line squared.
    centroid: f64,
    pub rate: f64,
}

impl Carrier {
    pub fn cycles(self, line: f64) -> f64 {
        (0.5 * self.rate * (line - self.origin) + self.centroid) * (line - self.origin)
    }

    /// Returns the frequency at `line`, in cycles a line.
    pub fn frequency(self, line: f64) -> f64 {
        self.rate * (line - self.origin) + self.centroid
    }
}

impl RadarBurst {
    /// Finds the echo of the point at `height` above `place`.
    ///
    /// The timing corrections are for the troposphere, for the satellite's motion under the echo, for focusing at
    /// another height, and for the Doppler shift of the chirp.
    pub fn locate(&self, place: Place, height: f64) -> Echo {
        let seen = self.orbit.sight(place.at(height));
        let (mut time, mut delay) = (seen.time, 2.0 * seen.range / LIGHT_SPEED);
        if let Some(TimingTerms { rank_delay, bistatic_delay, chirp_rate }) = self.timing {
            let slant = seen.range / seen.look.dot(place.up());
            delay += 2.0 * TROPOSPHERE.0 * (-height / TROPOSPHERE.1).exp() * slant / LIGHT_SPEED;
            let doppler =
                self.doppler(time / self.line_interval, self.sample_at(delay)) / self.line_interval;
            let true_fm_rate = -2.0 * seen.range_acceleration / self.wavelength;
            time += rank_delay - (delay + bistatic_delay) / 2.0
                + doppler * (true_fm_rate.recip() - self.fm_rate.at(delay).recip());
            delay -= doppler / chirp_rate;
        }
        let line = time / self.line_interval + self.azimuth_offset;
        Echo { line, sample: self.sample_at(delay), range: seen.range }
    }

    /// Finds the place whose point at `height` has this `line` and `sample`, but for the timing corrections.
    pub fn ground(&self, line: f64, sample: f64, height: f64) -> Place {
        self.orbit.ground(
            line * self.line_interval,
            self.delay_at(sample) * LIGHT_SPEED / 2.0,
            height,
        )
    }

    /// Lists points around the valid part at `height`, in order.
    pub fn outline(&self, height: f64) -> Vec<Place> {
        let Rect { top, left, bottom, right } = self.valid_bounds();
        let ends = [(top, left), (top, right), (bottom, right), (bottom, left)];
        ends.map(|(line, sample)| self.ground(line as f64, sample as f64, height)).to_vec()
    }

    /// Returns the least rectangle around all data.
    pub fn valid_bounds(&self) -> Rect {
        self.valid.iter().copied().reduce(Rect::join).unwrap_or(Rect::whole(Shape::default()))
    }

    /// Tells whether there is data at `echo`.
    pub fn has_data(&self, echo: Echo) -> bool {
        echo.line >= 0.0
            && echo.sample >= 0.0
            && self.valid.iter().any(|part| part.contains(echo.line as usize, echo.sample as usize))
    }

    /// Returns the phase of the TOPS carrier at a `line` and a `sample`, in cycles.
    pub fn carrier_cycles(&self, line: f64, sample: f64) -> f64 {
        self.carrier(sample).cycles(line)
    }

    /// Returns the Doppler frequency at a `line` and a `sample`, in cycles a line.
    pub fn doppler(&self, line: f64, sample: f64) -> f64 {
        self.carrier(sample).frequency(line)
    }

    /// Returns the cycles that restore the carrier at `echo` and remove the phase of its range.
    pub(super) fn rotation(&self, echo: Echo) -> f64 {
        self.carrier_cycles(echo.line, echo.sample) + 2.0 * echo.range / self.wavelength
    }

    pub(super) fn carrier(&self, sample: f64) -> Carrier {
        let (delay, middle) = (self.delay_at(sample), self.delay_at(self.size.cols as f64 / 2.0));
        let beam_centre = |delay| -self.doppler_centroid.at(delay) / self.fm_rate.at(delay);
        let (fm_rate, steering) = (self.fm_rate.at(delay), self.steering_doppler_rate);
        Carrier {
            origin: self.size.rows as f64 / 2.0
                + (beam_centre(delay) - beam_centre(middle)) / self.line_interval,
            centroid: self.doppler_centroid.at(delay) * self.line_interval,
            rate: fm_rate * steering / (fm_rate - steering) * self.line_interval.powi(2),
        }
    }

    fn delay_at(&self, sample: f64) -> f64 {
        self.near_delay + sample / self.sampling_rate
    }

    fn sample_at(&self, delay: f64) -> f64 {
        (delay - self.near_delay) * self.sampling_rate
    }
}
