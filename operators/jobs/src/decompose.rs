//! `decompose`: motion to the east and up, from the velocities that two tracks see.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndarray::{Array2, Zip};
use serde::Serialize;
use swathflow_raster::output::{Destination, InputFile, Layer, MANIFEST};
use swathflow_raster::source::{
    Geometry, GeometryReader, Interpolation, LonLat, Lookup, Quantity, RealRaster, ResampledRaster,
    Values, tagged,
};
use swathflow_raster::vsi;
use swathflow_tiles::{Error, Rect, Result, Shape, bail};

use super::blockwise::{Blockwise, Put};
use super::geocode::{for_a_gis, styles};
use super::place::{check_incidence, metres, row_and_col};
use super::step::{as_optional_text, manifest};
use super::{Job, Options, Output, Resources, Step};
use swathflow_formats::tags::{REFERENCE_LONLAT, REFERENCE_PIXEL};
use swathflow_formats::{FinishedResult, GEO};

/// The sine of the angle between two lines of sight, seen from the south. Under it, noise grows fivefold.
const LEAST_SPREAD: f64 = 0.2;

/// Solve the velocities of an ascending and a descending track for east and up
#[derive(Clone, Debug, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct DecomposeJob {
    /// Two folders that `displacement`, `invert` or `geocode` wrote. The result has the grid of the first
    #[arg(value_names = ["ASCENDING", "DESCENDING"], num_args = 2, required = true, action = clap::ArgAction::Set)]
    #[serde(skip)]
    pub folders: Vec<PathBuf>,
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The place that all motion is relative to [default: the reference of either track]
    #[arg(long, value_name = "LON,LAT", allow_hyphen_values = true)]
    #[serde(serialize_with = "as_optional_text")]
    pub reference_lonlat: Option<LonLat>,
    /// Take the mean of the ground this near to it
    #[arg(long, value_name = "METRES", value_parser = metres, default_value = "100")]
    pub reference_radius: f64,
    /// Each track's incidence, for results without geometry
    #[arg(long, value_name = "DEGREES,DEGREES", value_parser = two_angles, requires = "heading")]
    pub incidence: Option<[f64; 2]>,
    /// Each track's direction of flight, clockwise from north. The radar looks to the right, unless a result's tag LOOK_SIDE is `left`
    #[arg(long, value_name = "DEGREES,DEGREES", value_parser = two_angles, requires = "incidence", allow_hyphen_values = true)]
    pub heading: Option<[f64; 2]>,
}

fn two_angles(text: &str) -> Result<[f64; 2], &'static str> {
    let angle = |text: &str| text.trim().parse().ok().filter(|it: &f64| it.abs() <= 360.0);
    let both = text.split_once(',').and_then(|(one, other)| Some([angle(one)?, angle(other)?]));
    both.ok_or("expected two angles, the ascending track's first")
}

/// One result on a map.
struct Track {
    result: FinishedResult,
    layers: [RealRaster; 2],
    geometry: Geometry,
}

impl Track {
    fn open(folder: &Path) -> Result<Self> {
        let mut result = FinishedResult::open_time_series(folder)?;
        if !result.layer("velocity.tif")?.frame().is_on_map() {
            if !vsi::is_file(&folder.join(GEO).join(MANIFEST)) {
                bail!(
                    "{0} is on no map; give --geometry DIR to `displacement` or `invert`, or run `geocode {0} --geometry DIR -o {0}/{GEO}`",
                    folder.display()
                );
            }
            result = FinishedResult::open_time_series(&folder.join(GEO))?;
        }
        let layers = [result.layer("velocity.tif")?, result.layer("velocity_std.tif")?];
        if tagged(&layers[0].file().path, "UNITS").as_deref() != Some("m/yr") {
            bail!("{} is not in metres; make it with --wavelength", folder.display());
        }
        Ok(Self {
            geometry: Options::default().geometry_of_result(&result, layers[0].frame())?,
            layers,
            result,
        })
    }

    /// Lists the files that it was made from, through any `geocode`.
    fn inputs(&self) -> Vec<InputFile> {
        let made = &self.result.manifest;
        let geocoded = made.inputs.iter().filter(|_| made.command == "geocode").find_map(|input| {
            let layer = vsi::path_of(input.path.as_ref()).ok()?;
            FinishedResult::open_time_series(layer.parent()?).ok()
        });
        geocoded.map_or(made.inputs.clone(), |source| source.manifest.inputs)
    }

    /// Tells whether the two were made from mostly the same files, or from copies of all. Two tracks may
    /// share a mask or a DEM.
    fn has_inputs_of(&self, other: &Self) -> bool {
        let both = [self, other].map(Self::inputs);
        let [ours, theirs] = both
            .each_ref()
            .map(|all| BTreeSet::from_iter(all.iter().map(|it| (&it.path, &it.sample))));
        let [our_contents, their_contents] = both
            .each_ref()
            .map(|all| all.iter().map(|it| it.sample.as_ref()).collect::<Option<BTreeSet<_>>>());
        2 * ours.intersection(&theirs).count() > ours.len().min(theirs.len())
            || our_contents.is_some() && our_contents == their_contents
    }

    /// Finds where its reference lies. One that was made without geometry has only its pixel.
    fn reference(&self) -> Option<LonLat> {
        let tag = |key| tagged(&self.layers[0].file().path, key);
        let of_pixel = || self.geometry.place_of(row_and_col(&tag(REFERENCE_PIXEL)?).ok()?).ok()?;
        tag(REFERENCE_LONLAT).and_then(|it| it.parse().ok()).or_else(of_pixel)
    }

    /// The first and the last day of its series.
    fn period(&self) -> Option<[i64; 2]> {
        let dates = self.result.dates();
        Some([dates.first()?, dates.last()?].map(|it| it.0.day_number()))
    }
}

/// A track on the grid of the result.
struct View {
    geometry: Geometry,
    velocity: ResampledRaster,
    std: ResampledRaster,
    /// The east and up parts of the way to the sensor, if the user gave them.
    sight: Option<[f64; 2]>,
}

impl View {
    fn sight(&self, reader: &mut GeometryReader, rect: Rect) -> Result<[Array2<f64>; 2]> {
        Ok(match self.sight {
            Some(both) => {
                both.map(|it| Array2::from_elem((rect.shape().rows, rect.shape().cols), it))
            }
            None => [reader.read(Quantity::East, rect)?, reader.read(Quantity::Up, rect)?],
        })
    }
}

/// Each view's mean velocity over the pixels near a place that both have, and the nearest of those.
type AtReference = ([f64; 2], (usize, usize));

fn at_reference(views: &[View; 2], place: LonLat, radius: f64) -> Result<Option<AtReference>> {
    let pixels = views[0].geometry.around(place, radius)?;
    let Some(rect) = Rect::around(pixels.iter().copied()) else { return Ok(None) };
    let [one, other] = views
        .each_ref()
        .map(|it| it.geometry.reader().sample(&it.velocity, rect, Interpolation::Bilinear));
    let (one, other, own) =
        (one?, other?, |&(row, col): &(usize, usize)| (row - rect.top, col - rect.left));
    let shared =
        Vec::from_iter(pixels.into_iter().filter(|it| (one[own(it)] + other[own(it)]).is_finite()));
    let mean =
        |all: &Array2<f64>| shared.iter().map(|it| all[own(it)]).sum::<f64>() / shared.len() as f64;
    Ok(shared.first().map(|&nearest| ([mean(&one), mean(&other)], nearest)))
}

impl DecomposeJob {
    fn view(&self, at: usize, track: &Track, ground: &Geometry) -> Result<View> {
        let sight = self.incidence.zip(self.heading).map(|(incidence, heading)| {
            let (across, up) = check_incidence(incidence[at])?.to_radians().sin_cos();
            let side = if track.layers[0].file().looks_left { 1.0 } else { -1.0 };
            Ok::<_, Error>([side * across * heading[at].to_radians().cos(), up])
        });
        if sight.is_none() && !track.geometry.has(Quantity::Up) {
            bail!(
                "{} has no look angles; give --geometry DIR to `displacement` or `invert`, or give --incidence and --heading",
                self.folders[at].display()
            );
        }
        let [velocity, std] = track.layers.clone().map(|it| ground.resample(it));
        Ok(View {
            geometry: track.geometry.on(ground.frame())?,
            velocity: velocity?,
            std: std?,
            sight: sight.transpose()?,
        })
    }

    fn check_spread(&self, views: &[View; 2], (row, col): (usize, usize)) -> Result<()> {
        let pixel = Rect::pixel(row, col);
        let [one, other] = views.each_ref().map(|it| it.sight(&mut it.geometry.reader(), pixel));
        let [one, other] = [one?, other?].map(|parts| parts.map(|it| it[(0, 0)]));
        if (one[0] * other[1] - other[0] * one[1]).abs() < LEAST_SPREAD {
            bail!(
                "{} and {} look from about the same side, so east cannot be told from up; give an ascending and a descending track",
                self.folders[0].display(),
                self.folders[1].display()
            );
        }
        Ok(())
    }
}

impl Job for DecomposeJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let [first, second] = &self.folders[..] else {
            return Err(Error::usage("`decompose` takes two folders"));
        };
        if options.geometry.is_some() {
            return Err(Error::usage(
                "each track has its own --geometry; give it to `displacement` or `invert`",
            ));
        }
        let (tracks, names) = (
            [Track::open(first)?, Track::open(second)?],
            format!("{} and {}", first.display(), second.display()),
        );
        let whole = &tracks[0].geometry;
        if tracks[0].has_inputs_of(&tracks[1]) {
            bail!(
                "{names} are one track, made from the same files and seen from the same side; give an ascending and a descending track"
            );
        }
        let shared = match whole.frame().shared_with(tracks[1].geometry.frame()) {
            Ok(on_one_lattice) => on_one_lattice,
            Err(_) => whole.within(&tracks[1].geometry.bounds()?)?,
        };
        let Some(part) = options.part_of(whole).map(|asked| shared?.intersect(&asked))? else {
            bail!("{names} have no ground in common")
        };
        let ground = Geometry::of(&whole.frame().part(part, Shape::square(1)));
        let views = [self.view(0, &tracks[0], &ground)?, self.view(1, &tracks[1], &ground)?];
        let own = tracks.iter().filter_map(Track::reference);
        let mut found = None;
        for place in self.reference_lonlat.map_or_else(|| Vec::from_iter(own), |given| vec![given])
        {
            found =
                found.or(at_reference(&views, place, self.reference_radius)?.map(|it| (place, it)));
        }
        let Some((place, (offsets, (row, col)))) = found else {
            let at = self
                .reference_lonlat
                .map_or("the reference of either".to_owned(), |it| it.to_string());
            bail!(
                "{names} do not both have a velocity within {} m of {at}; choose a place on steady ground with --reference-lonlat",
                self.reference_radius
            )
        };
        self.check_spread(&views, (row, col))?;
        let differs = tracks[0].period().zip(tracks[1].period()).filter(|(one, other)| {
            2 * (one[1].min(other[1]) - one[0].max(other[0]))
                < one[1].max(other[1]) - one[0].min(other[0])
        });

        let tags = vec![
            (REFERENCE_LONLAT.to_owned(), place.to_string()),
            (REFERENCE_PIXEL.to_owned(), format!("{row},{col}")),
        ];
        let contents = for_a_gis(ground.frame(), layers(), tags);
        let output = Output { destination: Destination::Folder(self.output.clone()), contents };
        let pass = Blockwise::plan(&output.rasters()[0], Lookup::BYTES, resources)?;
        let files = |it: &Track| {
            [
                it.geometry.files(),
                it.layers[0].file().files.clone(),
                it.layers[1].file().files.clone(),
            ]
        };
        let views = Arc::new(views);
        Ok(Step {
            manifest: manifest("decompose", self, options, &Vec::from_iter(tracks.iter().flat_map(files).flatten())),
            tiles: output.rasters()[0].blocks(),
            outputs: vec![output],
            memory: pass.footprint.total(resources),
            resumable: true,
            facts: [("reference_lonlat".to_owned(), place.to_string().into()), ("reference_pixel".to_owned(), vec![row, col].into())].into(),
            warnings: Vec::from_iter(differs.map(|_| format!("{names} share under half of their time, and are solved as if the motion were steady"))),
            work: Box::new(move |run| {
                pass.run(run, 0, "decomposing", move || {
                    let (views, mut readers) = (Arc::clone(&views), views.each_ref().map(|it| it.geometry.reader()));
                    Ok(move |rect: Rect, put: Put| solve(&views, &mut readers, offsets, rect, put))
                })?;
                styles::attach(run, 0)
            }),
        })
    }
}

fn layers() -> Vec<Layer> {
    let pair = |(way, sign): (&str, &str)| {
        let velocity =
            Layer::new::<f32>(format!("velocity_{way}.tif"), &format!("velocity {sign}"));
        let std =
            Layer::new::<f32>(format!("velocity_{way}_std.tif"), "standard error of the velocity");
        [
            velocity
                .tag("SIGN", format!("positive {sign}"))
                .tag("ASSUMES", "no motion to the north or south"),
            std,
        ]
    };
    [("east", "to the east"), ("up", "upward")]
        .into_iter()
        .flat_map(pair)
        .map(|it| it.tag("UNITS", "m/yr"))
        .collect()
}

fn solve(
    views: &[View; 2],
    readers: &mut [GeometryReader; 2],
    offsets: [f64; 2],
    rect: Rect,
    put: Put,
) -> Result<()> {
    let mut read = |at: usize| {
        let (view, reader) = (&views[at], &mut readers[at]);
        let velocity = reader.sample(&view.velocity, rect, Interpolation::Bilinear)? - offsets[at];
        Ok::<_, Error>((
            velocity,
            reader.sample(&view.std, rect, Interpolation::Bilinear)?,
            view.sight(reader, rect)?,
        ))
    };
    let ((one, one_std, [one_east, one_up]), (other, other_std, [other_east, other_up])) =
        (read(0)?, read(1)?);
    let spread = (&one_east * &other_up - &other_east * &one_up)
        .mapv(|it| if it.abs() < LEAST_SPREAD / 2.0 { f64::NAN } else { it });
    // The rows of the inverse of the two lines of sight.
    for (way, (of_one, of_other)) in
        [(other_up, -one_up), (-other_east, one_east)].into_iter().enumerate()
    {
        let (of_one, of_other) = (of_one / &spread, of_other / &spread);
        put(2 * way, Values::Real(&of_one * &one + &of_other * &other))?;
        let std = Zip::from(&(of_one * &one_std))
            .and(&(of_other * &other_std))
            .map_collect(|one, other| one.hypot(*other));
        put(2 * way + 1, Values::Real(std))?;
    }
    Ok(())
}
