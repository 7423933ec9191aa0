//! Lays GNSS stations over a time series, and lists how they agree.

use swathflow_kernels::gnss::{Rate, Tie, VelocityPair, offset_and_rms, positions_on, project};
use swathflow_kernels::look_angles::unit_vector;
use swathflow_kernels::sampling::wrapped;

use crate::lists::{Station, StationMotion};
use crate::prelude::*;
use crate::tables::{Field, to_csv};
use crate::{Site, TimeSeries};

const DAYS_IN_A_YEAR: f64 = 365.25;

/// The part that a station has in the tie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It counts.
    Used,
    /// It disagrees with the others, and does not count.
    Outlier,
    /// The result has no velocity or no look angles there.
    NoData,
    /// It has too little time in common with the series.
    TooFewDates,
}

impl Verdict {
    /// Returns the words for it in the table.
    pub fn name(self) -> &'static str {
        match self {
            Self::Used => "used",
            Self::Outlier => "outlier",
            Self::NoData => "no data",
            Self::TooFewDates => "too few dates",
        }
    }
}

/// One station, and the ground around it. Motion is toward the sensor, in metres and years.
#[derive(Clone, Debug)]
pub struct StationComparison {
    /// The station's name.
    pub name: String,
    /// Its part in the tie.
    pub verdict: Verdict,
    /// The two velocities, if both are known.
    pub velocities: Option<VelocityPair>,
    /// Its positions in the time of the series, by days since 1970. They have the mean of the tied series.
    pub positions: Vec<(f64, f64)>,
    /// The radar's series, tied to the stations. It is empty for a station without positions.
    pub tied: Vec<f64>,
    place: LonLat,
    pixel: (usize, usize),
    /// The station's position and the radar's displacement on each date.
    gnss: Vec<f64>,
    insar: Vec<f64>,
    series_rms: f64,
}

/// The stations that lie on a time series.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The stations, in the order that they were given.
    pub stations: Vec<StationComparison>,
    /// The velocity that refers the series to them.
    pub tie: Tie,
    /// The dates of the series.
    pub dates: Vec<Date>,
}

impl StationComparison {
    /// Compares `station` with the series `insar` of its `site`.
    fn of(series: &TimeSeries, station: &Station, site: &Site, insar: Vec<f64>) -> Result<Self> {
        let ((row, col), mut reader) = (site.centre(), series.geometry.reader());
        let incidence = series.viewing.incidences(&mut reader, Rect::pixel(row, col))?[(0, 0)];
        let azimuth = series.viewing.azimuths(&mut reader, Rect::pixel(row, col))?[(0, 0)];
        let (sight, velocity) = (unit_vector(incidence, azimuth), site.mean_of(series.velocity())?);
        let mut own = Self {
            name: station.name.clone(),
            verdict: Verdict::NoData,
            velocities: None,
            positions: Vec::new(),
            tied: Vec::new(),
            place: station.place,
            pixel: (row, col),
            gnss: Vec::new(),
            insar: Vec::new(),
            series_rms: f64::NAN,
        };
        if (velocity + incidence + azimuth).is_nan() {
            return Ok(own);
        }
        own.velocities = match &station.motion {
            &StationMotion::Velocity(gnss, stds) => {
                let std = series.layer("velocity_std").map_or(Ok(0.0), |it| site.mean_of(it))?;
                let insar = Rate { value: velocity, std: std.max(0.0) };
                Some(VelocityPair::of_velocities(gnss, stds, sight, insar))
            }
            StationMotion::Positions(all) => {
                let days = Vec::from_iter(series.dates.iter().map(|it| it.0.day_number() as f64));
                let years = Vec::from_iter(days.iter().map(|day| day / DAYS_IN_A_YEAR));
                let seen = all.iter().map(|&(day, position)| (day, project(position, sight)));
                let by_year = Vec::from_iter(seen.clone().map(|it| (it.0 / DAYS_IN_A_YEAR, it.1)));
                own.positions =
                    seen.filter(|it| (days[0]..=days[days.len() - 1]).contains(&it.0)).collect();
                (own.gnss, own.insar) = (positions_on(&by_year, &years), insar);
                VelocityPair::of_series(&years, &own.gnss, &own.insar)
            }
        };
        own.verdict = if own.velocities.is_some() { Verdict::Used } else { Verdict::TooFewDates };
        Ok(own)
    }

    /// Ties the radar's series, whose dates lie so many `years` after its reference, and moves the station's onto it.
    fn align(&mut self, tie: &Tie, years: &[f64]) {
        self.tied =
            self.insar.iter().zip(years).map(|(&it, &years)| tie.displacement(it, years)).collect();
        let offset;
        (offset, self.series_rms) = offset_and_rms(&self.gnss, &self.tied);
        let positions = self.positions.iter_mut().map(|position| &mut position.1);
        self.gnss.iter_mut().chain(positions).for_each(|value| *value -= offset);
    }
}

impl Comparison {
    /// Compares `series` with `stations`, each of which has its site.
    ///
    /// # Errors
    ///
    /// Fails if the series cannot be read, or if no station can be compared.
    pub fn of(series: &TimeSeries, stations: &[(Station, Site)]) -> Result<Self> {
        let sites = Vec::from_iter(stations.iter().map(|(_, site)| site));
        let each = stations.iter().zip(series.at_sites(&sites, || Ok(()))?);
        let each = each.map(|((station, site), own)| {
            StationComparison::of(series, station, site, own.to_vec())
        });
        let mut stations = each.collect::<Result<Vec<_>>>()?;
        let dates = Vec::from_iter(series.dates.iter().map(|date| date.0));
        let differences = stations.iter().filter_map(|it| Some(it.velocities?.difference));
        let Some(tie) = Tie::of(&Vec::from_iter(differences)) else {
            let count = |verdict| stations.iter().filter(|it| it.verdict == verdict).count();
            bail!(
                "no station can be compared with {}: {} without a velocity nearby, which a larger --radius may find, and {} with under half of the time from {} to {}",
                series.folder.display(),
                count(Verdict::NoData),
                count(Verdict::TooFewDates),
                dates[0].day,
                dates[dates.len() - 1].day
            )
        };
        let reference = series.reference_date();
        let years = Vec::from_iter(dates.iter().map(|date| date.years_since(&reference)));
        stations.iter_mut().for_each(|station| station.align(&tie, &years));
        let compared = stations.iter_mut().filter(|station| station.velocities.is_some());
        compared
            .zip(&tie.is_outlier)
            .filter(|it| *it.1)
            .for_each(|it| it.0.verdict = Verdict::Outlier);
        Ok(Self { stations, tie, dates })
    }

    /// Returns the CSV file with a row for each station.
    pub fn stations_table(&self) -> Vec<u8> {
        let header = [
            "station",
            "longitude",
            "latitude",
            "row",
            "col",
            "status",
            "gnss_velocity",
            "insar_velocity",
            "difference",
            "difference_std",
            "residual",
            "series_rms",
        ];
        to_csv(
            header,
            self.stations.iter().map(|station| {
                let value = |of: &dyn Fn(VelocityPair) -> f64| {
                    Field::Value(station.velocities.map_or(f64::NAN, of))
                };
                [
                    Field::Text(&station.name),
                    Field::Degrees(wrapped(station.place.0)),
                    Field::Degrees(station.place.1),
                    Field::Count(station.pixel.0),
                    Field::Count(station.pixel.1),
                    Field::Text(station.verdict.name()),
                    value(&|it| it.gnss),
                    value(&|it| it.insar),
                    value(&|it| it.difference.value),
                    value(&|it| it.difference.std),
                    value(&|it| it.gnss - self.tie.velocity(it.insar, 1.0)),
                    Field::Value(station.series_rms),
                ]
            }),
        )
    }

    /// Returns the CSV file with a row for each date of each station that has positions.
    pub fn series_table(&self) -> Vec<u8> {
        let rows = self.stations.iter().flat_map(|station| {
            (0..station.tied.len()).map(|at| {
                let [gnss, insar, tied] =
                    [&station.gnss, &station.insar, &station.tied].map(|it| Field::Value(it[at]));
                [Field::Text(&station.name), Field::Date(self.dates[at]), gnss, insar, tied]
            })
        });
        to_csv(["station", "date", "gnss", "insar", "insar_tied"], rows)
    }
}
