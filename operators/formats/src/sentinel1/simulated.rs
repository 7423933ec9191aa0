//! Small simulated products: the files of two bursts in each of IW1 and IW2, where the two swaths meet.
//!
//! They have the elements that geocoding needs, and no others.

use jiff::SignedDuration;
use jiff::civil::DateTime;
use swathflow_kernels::simulate::{CircularOrbit, Hills};
use swathflow_kernels::tops::{Ephemeris, LIGHT_SPEED, Place, State, Vector};

use super::burst_id::BURST_CYCLE;
use super::xml::XmlFile;
use super::{BurstId, Swath};
use crate::prelude::*;

/// The time at which the first date sees the centre, about.
const FIRST: DateTime = jiff::civil::date(2024, 1, 3).at(6, 0, 0, 0);
const REPEAT_DAYS: usize = 12;
const TRACK: u32 = 52;
/// The two-way delay at which IW1 and IW2 overlap, in seconds.
const DELAY: f64 = 5.66e-3;
const LINE_INTERVAL: f64 = 2.055_556_3e-3;
const SAMPLING_RATE: f64 = 64_345_238.125_714_28;
const FREQUENCY: f64 = 5_405_000_454.334_35;
const SIZE: Shape = Shape::new(1500, 640);
/// The lines at each end of a burst that have no data.
const BLANK_LINES: usize = 20;
/// The seconds on either side of the centre that have data.
const VALID_SECONDS: f64 = 0.9;

/// What differs between the swaths.
struct SwathDesign {
    number: u8,
    /// The sample and the seconds after the centre at which the centre and the seam between its bursts lie.
    centre_sample: f64,
    seam: f64,
    pulse_rate: f64,
    rank: u32,
    chirp_rate: f64,
    steering_rate: f64,
    /// The bandwidth and the window's coefficient, in azimuth and in range.
    bands: [[f64; 2]; 2],
}

const SWATHS: [SwathDesign; 2] = [
    SwathDesign {
        number: 1,
        centre_sample: 520.0,
        seam: -0.1,
        pulse_rate: 1717.129,
        rank: 9,
        chirp_rate: 1.078_23e12,
        steering_rate: 1.590_369,
        bands: [[327.0, 0.7], [56.5e6, 0.75]],
    },
    SwathDesign {
        number: 2,
        centre_sample: 120.0,
        seam: 0.7,
        pulse_rate: 1451.627,
        rank: 8,
        chirp_rate: 7.792_82e11,
        steering_rate: 0.979_863,
        bands: [[313.0, 0.75], [48.3e6, 0.75]],
    },
];

/// Writes the parts of `vector` as elements of these `names`.
fn elements(vector: Vector, names: [&str; 3]) -> String {
    names.iter().zip(vector.0).map(|(name, part)| format!("<{name}>{part:.6}</{name}>")).collect()
}

/// A stack of simulated products, twelve days apart.
#[derive(Clone, Copy, Debug)]
pub struct SimulatedProducts {
    /// The ground.
    pub hills: Hills,
    orbit: CircularOrbit,
    /// The seconds from the ascending node to the centre.
    since_node: f64,
    is_ascending: bool,
}

impl SimulatedProducts {
    /// Creates the stack that sees `hills` on an ascending or a descending pass.
    pub fn new(hills: Hills, is_ascending: bool) -> Self {
        let (orbit, since_node) =
            CircularOrbit::seeing(hills.centre, DELAY * LIGHT_SPEED / 2.0, is_ascending);
        Self { hills, orbit, since_node, is_ascending }
    }

    /// Returns the path of the satellite without any baseline, in seconds from its node.
    #[expect(clippy::missing_panics_doc, reason = "there are enough states")]
    pub fn path(&self) -> Ephemeris {
        Ephemeris::fit(&self.orbit.states(self.since_node), self.since_node)
            .expect("there are enough")
    }

    /// Returns the time so many seconds after the node of the `date` with this index, to a microsecond.
    fn time(&self, date: usize, since_node: f64) -> DateTime {
        let seconds = (date * REPEAT_DAYS * 86_400) as f64 - self.since_node.round();
        FIRST
            + SignedDuration::from_secs(seconds as i64)
            + SignedDuration::from_micros((since_node * 1e6).round() as i64)
    }

    /// Lists the files of `date`: its orbit, its manifest, and each swath's annotation and measurement.
    pub fn names(&self, date: usize) -> Vec<String> {
        let stamp =
            |seconds: f64| self.time(date, self.since_node + seconds).strftime("%Y%m%dT%H%M%S");
        let (start, stop, orbit) = (stamp(-3.0), stamp(4.0), 52_000 + 175 * date);
        let product = format!("S1A_IW_SLC__1SSV_{start}_{stop}_{orbit:06}_000000_0000.SAFE");
        let orbit_file = format!(
            "orbits/S1A_OPER_AUX_RESORB_OPOD_{}_V{}_{}.EOF",
            stamp(7200.0),
            stamp(-70.0),
            stamp(70.0)
        );
        let of_swath = |SwathDesign { number, .. }| {
            let stem = format!("s1a-iw{number}-slc-vv-{start}-{stop}-{orbit:06}-000000-00{number}")
                .to_lowercase();
            [
                format!("{product}/annotation/{stem}.xml"),
                format!("{product}/measurement/{stem}.tiff"),
            ]
        };
        [orbit_file, format!("{product}/manifest.safe")]
            .into_iter()
            .chain(SWATHS.map(of_swath).into_iter().flatten())
            .collect()
    }

    /// Writes the files of `date` to `paths`, in the order of their [`names`](Self::names). Its image lies
    /// `azimuth_offset` lines later than its annotations say.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be written.
    ///
    /// # Panics
    ///
    /// Panics unless there is a path for each name.
    pub fn write(&self, date: usize, azimuth_offset: f64, paths: &[PathBuf]) -> Result<()> {
        let put = |at: usize, text: &str| {
            std::fs::write(&paths[at], text)
                .context(|| format!("cannot write {}", paths[at].display()))
        };
        let mut orbit = self.orbit;
        orbit.offset = self.hills.orbit_offset(date);
        let vector = |(time, [position, velocity]): (f64, State)| {
            let (position, velocity) =
                (elements(position, ["X", "Y", "Z"]), elements(velocity, ["VX", "VY", "VZ"]));
            format!("<OSV><UTC>UTC={:.6}</UTC>{position}{velocity}</OSV>\n", self.time(date, time))
        };
        let vectors = String::from_iter(orbit.states(self.since_node).into_iter().map(vector));
        put(
            0,
            &format!(
                "<Earth_Explorer_File><Mission>Sentinel-1A</Mission><Notes>simulated</Notes>\n<List_of_OSVs>\n{vectors}</List_of_OSVs></Earth_Explorer_File>\n"
            ),
        )?;
        put(
            1,
            &format!(
                "<XFDU><facility name=\"swathflow simulate\"><software name=\"simulated IPF\" version=\"003.71\"/></facility>\n\
             <mode>IW</mode><productType>SLC</productType><relativeOrbitNumber>{TRACK}</relativeOrbitNumber></XFDU>\n"
            ),
        )?;
        let mut swaths = Vec::new();
        for (at, design) in SWATHS.iter().enumerate() {
            let file = XmlFile {
                text: self.annotation(date, design, &orbit),
                path: paths[2 + 2 * at].clone(),
                name: "the simulation".into(),
            };
            put(2 + 2 * at, &file.text)?;
            swaths.push(file.parse(|root| Swath::read(root, [TRACK; 2]))?);
        }
        let mut bursts = Vec::from_iter(
            swaths.iter().flat_map(|swath| &swath.bursts).map(|burst| burst.radar.clone()),
        );
        for burst in &mut bursts {
            burst.azimuth_offset = azimuth_offset;
            burst
                .timing
                .iter_mut()
                .for_each(|timing| timing.bistatic_delay = swaths[1].middle_delay);
        }
        let (ahead, axes) =
            (self.path().state(self.since_node)[1].unit(), self.hills.centre.axes());
        let years = (date * REPEAT_DAYS) as f64 / 365.25;
        let images =
            self.hills.observe(&bursts, (date, years), [ahead.dot(axes[0]), ahead.dot(axes[1])]);
        for (at, both) in images.chunks(2).enumerate() {
            let swath = ndarray::concatenate(ndarray::Axis(0), &[both[0].view(), both[1].view()])
                .expect("they are alike");
            MeasurementFile::write(&paths[3 + 2 * at], swath.view())?;
        }
        Ok(())
    }

    fn annotation(&self, date: usize, design: &SwathDesign, orbit: &CircularOrbit) -> String {
        let &SwathDesign { number, pulse_rate, rank, chirp_rate, steering_rate, .. } = design;
        let (time, path) = (|seconds| format!("{:.6}", self.time(date, seconds)), self.path());
        let (near, middle) = (DELAY - design.centre_sample / SAMPLING_RATE, time(self.since_node));
        let vector = |(at, state): (f64, State)| {
            let ([position, velocity], time) =
                (state.map(|it| elements(it, ["x", "y", "z"])), time(at));
            format!(
                "<orbit><time>{time}</time><position>{position}</position><velocity>{velocity}</velocity></orbit>\n"
            )
        };
        let vectors = String::from_iter(orbit.states(self.since_node).into_iter().map(vector));
        // The bursts are focused for ground 300 m higher, as real ones are for one height.
        let focused: Place = path.ground(self.since_node, near * LIGHT_SPEED / 2.0, 300.0);
        let fm_rate =
            -2.0 * path.sight(focused.at(300.0)).range_acceleration * FREQUENCY / LIGHT_SPEED;
        let first = BurstId::sensed(1, TRACK, self.since_node).0.number;
        let burst = |at: u32| {
            let length = SIZE.rows as f64 * LINE_INTERVAL;
            let start = design.seam - length / 2.0 + (f64::from(at) - 0.5) * BURST_CYCLE;
            let valid = |sample: usize| {
                let has_data = |line: usize| {
                    (BLANK_LINES..SIZE.rows - BLANK_LINES).contains(&line)
                        && (start + line as f64 * LINE_INTERVAL).abs() < VALID_SECONDS
                };
                Vec::from_iter(
                    (0..SIZE.rows)
                        .map(|line| if has_data(line) { sample.to_string() } else { "-1".into() }),
                )
                .join(" ")
            };
            let (start, id, first, last) =
                (time(self.since_node + start), first + at, valid(8), valid(SIZE.cols - 9));
            format!(
                "<burst><azimuthTime>{start}</azimuthTime><sensingTime>{start}</sensingTime><burstId>{id}</burstId>\n\
                 <firstValidSample>{first}</firstValidSample>\n<lastValidSample>{last}</lastValidSample></burst>\n"
            )
        };
        let [azimuth, range] = design.bands.map(|[width, window]| {
            format!("<windowCoefficient>{window}</windowCoefficient><processingBandwidth>{width}</processingBandwidth>")
        });
        let (pass, Shape { rows, cols }) =
            (if self.is_ascending { "Ascending" } else { "Descending" }, SIZE);
        format!(
            "<product><adsHeader><missionId>S1A</missionId><swath>IW{number}</swath></adsHeader>\n\
             <productInformation><pass>{pass}</pass><rangeSamplingRate>{SAMPLING_RATE}</rangeSamplingRate>\
             <radarFrequency>{FREQUENCY}</radarFrequency><azimuthSteeringRate>{steering_rate}</azimuthSteeringRate></productInformation>\n\
             <downlinkInformation><prf>{pulse_rate}</prf><rank>{rank}</rank><txPulseRampRate>{chirp_rate}</txPulseRampRate></downlinkInformation>\n\
             <orbitList>\n{vectors}</orbitList>\n\
             <azimuthFmRate><azimuthTime>{middle}</azimuthTime><t0>{near}</t0>\
             <azimuthFmRatePolynomial>{fm_rate:.4} {:.0} 0</azimuthFmRatePolynomial></azimuthFmRate>\n\
             <imageInformation><slantRangeTime>{near}</slantRangeTime><azimuthTimeInterval>{LINE_INTERVAL}</azimuthTimeInterval></imageInformation>\n\
             <rangeProcessing>{range}</rangeProcessing><azimuthProcessing>{azimuth}</azimuthProcessing>\n\
             <dcEstimate><azimuthTime>{middle}</azimuthTime><t0>{near}</t0><dataDcPolynomial>{} 12000 0</dataDcPolynomial></dcEstimate>\n\
             <swathTiming><linesPerBurst>{rows}</linesPerBurst><samplesPerBurst>{cols}</samplesPerBurst>\n{}{}</swathTiming></product>\n",
            -fm_rate / near,
            20 - 7 * (date as i64 % 5),
            burst(0),
            burst(1)
        )
    }
}
