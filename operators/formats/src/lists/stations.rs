//! GNSS stations: the Nevada Geodetic Laboratory's `.tenv3` files, and tables of positions or of velocities.

use jiff::civil;

use super::lines::parse_number;
use super::table::{Column, Header, LONLAT, NAME, Row, Table};
use crate::prelude::*;

const DATE: &[&str] = &["date", "datetime", "time", "day", "epoch", "decimalyear", "decyear"];
const POSITION: [&[&str]; 3] = [
    &["east", "e", "de", "deast"],
    &["north", "n", "dn", "dnorth"],
    &["up", "u", "du", "dup", "vertical"],
];
const VELOCITY: [&[&str]; 3] = [
    &["ve", "veast", "vele", "veleast", "velocityeast", "eastvelocity", "evel"],
    &["vn", "vnorth", "veln", "velnorth", "velocitynorth", "northvelocity", "nvel"],
    &["vu", "vup", "velu", "velup", "velocityup", "upvelocity", "uvel"],
];
const STD: [&[&str]; 3] = [
    &["se", "sve", "sige", "sigmae", "sigmaeast", "eaststd", "vestd", "velocityeaststd"],
    &["sn", "svn", "sign", "sigman", "sigmanorth", "northstd", "vnstd", "velocitynorthstd"],
    &["su", "svu", "sigu", "sigmau", "sigmaup", "upstd", "vustd", "velocityupstd"],
];
/// Motion without a unit is in metres, unless it passes so many a year. Millimetres are then the likely cause.
const FASTEST: f64 = 0.5;
/// The modified Julian day of 1 January 1970.
const MJD_OF_1970: f64 = 40_587.0;
/// The rows of one station lie within so many degrees.
const ONE_PLACE: f64 = 0.01;

/// One GNSS station.
#[derive(Clone, Debug, PartialEq)]
pub struct Station {
    /// The station's name.
    pub name: String,
    /// Its place.
    pub place: LonLat,
    /// Its motion.
    pub motion: StationMotion,
}

/// The motion of a station to the east, the north and up.
#[derive(Clone, Debug, PartialEq)]
pub enum StationMotion {
    /// Days since 1 January 1970 in their order, each with the position in metres from any origin.
    Positions(Vec<(f64, [f64; 3])>),
    /// The velocity in metres per year, and its standard errors, which are 0 if they are not given.
    Velocity([f64; 3], [f64; 3]),
}

/// Lists the files of stations among `paths`. A folder gives its `.tenv3` and `.csv` files.
///
/// # Errors
///
/// Fails if a folder cannot be listed, or has none.
pub fn station_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !vsi::is_folder(path) {
            files.push(path.clone());
            continue;
        }
        let mut own = vsi::list(path)?;
        own.retain(|it| ["tenv3", "csv"].contains(&&*extension(it)) && !name(it).starts_with('.'));
        if own.is_empty() {
            refuse!(path, "holds no .tenv3 or .csv file");
        }
        files.extend(BTreeSet::from_iter(own));
    }
    Ok(files)
}

/// Reads the stations of one file. `metres` is the unit of a table whose columns do not name theirs.
///
/// # Errors
///
/// Fails if the file cannot be read, if it lacks a column, or if a line or a unit is not clear.
pub fn read_stations(path: &Path, metres: Option<f64>) -> Result<Vec<Station>> {
    let text = read_text(path)?;
    let is_tenv3 =
        extension(path) == "tenv3" || text.lines().next().is_some_and(|it| it.contains("YYMMMDD"));
    let parsed =
        if is_tenv3 { parse_tenv3(&text) } else { parse_table(&text, &stem(path), metres) };
    parsed.context_in(path, || path.display())
}

/// Collects the positions of stations from rows in any order.
#[derive(Default)]
struct Positions {
    numbers: BTreeMap<String, usize>,
    stations: Vec<Station>,
}

impl Positions {
    fn add(
        &mut self,
        line: usize,
        name: &str,
        place: LonLat,
        position: (f64, [f64; 3]),
    ) -> Result<()> {
        if !self.numbers.contains_key(name) {
            self.numbers.insert(name.to_owned(), self.stations.len());
            let motion = StationMotion::Positions(Vec::new());
            self.stations.push(Station { name: name.to_owned(), place, motion });
        }
        let station = &mut self.stations[self.numbers[name]];
        let east = swathflow_kernels::sampling::wrapped(place.0 - station.place.0);
        if east.hypot(place.1 - station.place.1) > ONE_PLACE {
            bail!(
                "line {line} puts {name} at {place}, and an earlier one at {}; give each station its own name in a column `station`",
                station.place
            );
        }
        if let StationMotion::Positions(all) = &mut station.motion {
            all.extend(position.1.iter().all(|it| it.is_finite()).then_some(position));
        }
        Ok(())
    }

    fn finish(mut self) -> Vec<Station> {
        for station in &mut self.stations {
            if let StationMotion::Positions(all) = &mut station.motion {
                all.sort_by(|one, other| one.0.total_cmp(&other.0));
            }
        }
        self.stations
    }
}

/// Parses lines of 23 fields. Each coordinate is given as whole metres and the rest.
fn parse_tenv3(text: &str) -> Result<Vec<Station>> {
    const FIELDS: usize = 23;
    const MJD: usize = 3;
    const WHOLE_METRES: [usize; 3] = [7, 9, 11];
    const LATITUDE: usize = 20;
    let mut positions = Positions::default();
    for (number, line) in (1..).zip(text.lines()) {
        let fields = Vec::from_iter(line.split_whitespace());
        if fields.first().is_none_or(|first| *first == "site" || first.starts_with('#')) {
            continue;
        }
        if fields.len() != FIELDS {
            bail!(
                "line {number} has {} fields, and a .tenv3 file with the station's latitude and longitude has {FIELDS}",
                fields.len()
            );
        }
        let value = |at: usize| match fields[at].parse::<f64>() {
            Ok(value) if value.is_finite() => Ok(value),
            _ => bail!("line {number} has `{}` for a number", fields[at]),
        };
        let [east, north, up] = WHOLE_METRES.map(|at| Ok::<_, Error>(value(at)? + value(at + 1)?));
        let place = LonLat(value(LATITUDE + 1)?, value(LATITUDE)?);
        positions.add(
            number,
            fields[0],
            place,
            (value(MJD)? - MJD_OF_1970, [east?, north?, up?]),
        )?;
    }
    Some(positions.finish())
        .filter(|all| !all.is_empty())
        .ok_or_else(|| Error::failed("it has no position"))
}

/// The columns of one vector, each with the metres in its unit if that is known.
struct Components([(Column, Option<f64>); 3]);

impl Components {
    /// A unit that one column names holds for the others, and `metres` if none does.
    fn new(columns: [Column; 3], metres: Option<f64>) -> Result<Self> {
        let own = columns.iter().map(Column::metres).collect::<Result<Vec<_>>>()?;
        let shared = own.iter().flatten().next().copied().or(metres);
        let mut own = own.into_iter();
        Ok(Self(columns.map(|column| (column, own.next().flatten().or(shared)))))
    }

    fn metres(&self) -> Option<f64> {
        self.0[0].1
    }

    fn of(&self, row: &Row) -> Result<[f64; 3]> {
        let [east, north, up] = self
            .0
            .each_ref()
            .map(|(column, metres)| row.number(column).map(|value| value * metres.unwrap_or(1.0)));
        Ok([east?, north?, up?])
    }
}

/// Parses a table of velocities, or with dates of positions. Without names, one of positions is the station `unnamed`.
fn parse_table(text: &str, unnamed: &str, metres: Option<f64>) -> Result<Vec<Station>> {
    let is_header = |header: &Header| header.find_all(LONLAT).is_some();
    let Table { header, rows } = Table::parse(text, is_header, "`lon` and `lat`")?;
    let (places, names) = (header.find_all(LONLAT).expect("it has them"), header.find(NAME));
    let name_of = |row: &Row| {
        names.as_ref().map(|column| match row.text(column) {
            "" => Err(row.unexpected(column, "the station's name")),
            name => Ok(name.to_owned()),
        })
    };
    let (velocities, positions) = (header.find_all(VELOCITY), header.find_all(POSITION));
    let dates = header.find(DATE).filter(|_| positions.is_some());
    let Some(columns) = (if dates.is_some() { positions } else { velocities.or(positions) }) else {
        bail!(
            "the header needs `date`, `east`, `north` and `up` for positions, or `ve`, `vn` and `vu` for velocities"
        )
    };
    let motion = Components::new(columns, metres)?;
    let stations = if let Some(dates) = dates {
        let mut positions = Positions::default();
        for (row, day) in rows.iter().zip(days(&rows, &dates)?) {
            let name = name_of(row).transpose()?;
            positions.add(
                row.line,
                name.as_deref().unwrap_or(unnamed),
                row.place(&places)?,
                (day, motion.of(row)?),
            )?;
        }
        positions.finish()
    } else {
        let stds =
            header.find_all(STD).map(|it| Components::new(it, motion.metres())).transpose()?;
        let station = |(number, row): (usize, &Row)| {
            let stds = stds.as_ref().map_or(Ok([0.0; 3]), |columns| columns.of(row))?;
            let velocity = motion.of(row)?;
            if let Some(axis) = velocity.iter().position(|it| it.is_nan()) {
                return Err(row.unexpected(&motion.0[axis].0, "a velocity"));
            }
            Ok(Station {
                name: name_of(row).unwrap_or(Ok(number.to_string()))?,
                place: row.place(&places)?,
                motion: StationMotion::Velocity(velocity, stds.map(|it| it.max(0.0))),
            })
        };
        (1..).zip(&rows).map(station).collect::<Result<_>>()?
    };
    if let Some(fast) = stations.iter().find(|it| motion.metres().is_none() && it.speed() > FASTEST)
    {
        bail!(
            "{} would move {:.1} metres a year; name the unit in the header, as in `{}_mm`, or give --units",
            fast.name,
            fast.speed(),
            motion.0[0].0.title
        );
    }
    Ok(stations)
}

impl Station {
    /// Returns the largest rate of any component, or its range if the positions span under a year.
    fn speed(&self) -> f64 {
        let rates = match &self.motion {
            StationMotion::Velocity(velocity, _) => *velocity,
            StationMotion::Positions(all) => [0, 1, 2].map(|axis| {
                let values = || all.iter().map(|it| it.1[axis]);
                let days = all.last().map_or(0.0, |last| last.0 - all[0].0);
                let range = values().fold(f64::MIN, f64::max) - values().fold(f64::MAX, f64::min);
                range.max(0.0) / (days / 365.25).max(1.0)
            }),
        };
        rates.into_iter().map(f64::abs).fold(0.0, f64::max)
    }
}

/// Parses the dates or decimal years of `rows`, as days since 1970.
fn days(rows: &[Row], column: &Column) -> Result<Vec<f64>> {
    // Only all dates together can settle the order of day and month.
    let fields = rows.iter().map(|row| row.text(column).replace('\n', " ") + "\n");
    let respelt = Date::respell(&String::from_iter(fields));
    let of_year = |year: f64| {
        let start = Date { day: civil::date(year as i16, 1, 1), time: None };
        // A day is counted at its noon.
        start.day_number() as f64 + year.fract() * f64::from(start.day.days_in_year()) - 0.5
    };
    let day = |(row, field): (&Row, &str)| {
        let date = Date::find_all(field).next().filter(|it| it.1.len() == field.len());
        let year = || parse_number(field).filter(|it| (1950.0..2200.0).contains(it)).map(of_year);
        let day = date.map(|(date, _)| date.day_number() as f64).or_else(year);
        day.ok_or_else(|| row.unexpected(column, "a date such as 2018-01-06, or a decimal year"))
    };
    rows.iter().zip(respelt.lines()).map(day).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only(text: &str) -> StationMotion {
        let [station] = &parse_table(text, "file", None).unwrap()[..] else { panic!("{text}") };
        assert_eq!(station.place, LonLat(10.5, 45.0), "{text}");
        station.motion.clone()
    }

    #[test]
    fn reads_velocities_and_positions_in_any_unit_and_order() {
        for text in [
            "station,lon,lat,ve,vn,vu\nA,10.5,45,0.25,-0.5,0",
            "Up (mm/yr);North (mm/yr);East (mm/yr);Lat;Lon\n0;-500,0;250;45;10,5",
            "lon lat ve_cm_per_yr vn vu\n10.5 45 25 -50 0",
        ] {
            assert_eq!(only(text), StationMotion::Velocity([0.25, -0.5, 0.0], [0.0; 3]), "{text}");
        }
        for text in [
            "date,lon,lat,east,north,up\n2020-01-13,10.5,45,0.25,0,0\n20200101,10.5,45,0,0,0\n20200102,10.5,45,,0,0",
            "lon;lat;Date;E [mm];N [mm];U [mm]\n10,5;45;01.01.2020;0;0;0\n10,5;45;13.01.2020;250;0;0",
        ] {
            let expected = vec![(18_262.0, [0.0; 3]), (18_274.0, [0.25, 0.0, 0.0])];
            assert_eq!(only(text), StationMotion::Positions(expected), "{text}");
        }
    }

    #[test]
    fn refuses_what_could_be_misread() {
        for (text, words) in [
            ("lon,lat,ve,vn,vu\n1,2,12,3,-4", "`ve_mm`"),
            ("lon,lat,date,east,north,up\n1,2,20200101,0,0,0\n1,2,20200113,0,3,0", "--units"),
            ("lon,lat,ve (ft/yr),vn,vu\n1,2,0,0,0", "unit `ft`"),
            ("lon,lat,ve,vn\n1,2,0,0", "`vu`"),
            ("lon,lat,ve,vn,vu\n1,2,0,0,", "line 2 has nothing for `vu`"),
            ("lon\tlat\tve_mm\tvn\tvu\n1\t2\t1,234\t0\t0", "line 2 has `1,234`"),
            ("lon,lat,date,e,n,u\n1,2,01/02/2020,0,0,0", "line 2 has `01/02/2020`"),
            ("lon,lat,date,e,n,u\n1,2,20200101,0,0,0\n3,4,20200101,0,0,0", "line 3 puts file"),
        ] {
            let error = parse_table(text, "file", None).unwrap_err().to_string();
            assert!(error.contains(words), "{text}: {error}");
        }
    }
}
