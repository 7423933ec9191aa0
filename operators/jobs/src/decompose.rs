//! `decompose`: motion to the east and up, from the velocities that two tracks see.

use swathflow_formats::tags::{REFERENCE_LONLAT, REFERENCE_PIXEL};
use swathflow_formats::{ResampledTrack, Track};
use swathflow_insar::{EastUpTile, TracksTile};
use swathflow_kernels::decompose::{
    MIN_SEPARATION, line_of_sight, reference_velocities, separation,
};
use swathflow_raster::source::{Geometry, LonLat, Quantity};
use swathflow_tiles::AnyTile;

use crate::geocode::{plan_map, styles};
use crate::options::check_incidence;
use crate::prelude::*;
use swathflow_tiles::text::metres;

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

/// The place that the result is relative to, each track's velocity there, and its pixel.
type Reference = (LonLat, ([f64; 2], (usize, usize)));

impl DecomposeJob {
    /// Lays the track of this `index` over `ground`, with any look angles from the options.
    fn resampled(&self, index: usize, track: &Track, ground: &Geometry) -> Result<ResampledTrack> {
        let Some((incidence, heading)) = self.incidence.zip(self.heading) else {
            if !track.geometry.has(Quantity::Up) {
                bail!(
                    "{} has no look angles; give --geometry DIR to `displacement` or `invert`, or give --incidence and --heading",
                    self.folders[index].display()
                );
            }
            return track.on(ground, None);
        };
        let incidence = check_incidence(incidence[index])?;
        let looks_left = track.velocity.file().looks_left;
        track.on(ground, Some(line_of_sight(incidence, heading[index], looks_left)))
    }

    /// Finds the first of `places` near which both tracks have a velocity.
    fn reference(
        &self,
        places: Vec<LonLat>,
        tracks: &[ResampledTrack; 2],
        ground: &Geometry,
    ) -> Result<Option<Reference>> {
        for place in places {
            let pixels = ground.around(place, self.reference_radius)?;
            let Some(rect) = Rect::around(pixels.iter().copied()) else { continue };
            let [first, second] = [tracks[0].velocity(rect)?, tracks[1].velocity(rect)?];
            if let Some(found) = reference_velocities([first.view(), second.view()], rect, &pixels)
            {
                return Ok(Some((place, found)));
            }
        }
        Ok(None)
    }
}

impl Job for DecomposeJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let [first, second] = &self.folders[..] else {
            return Err(Error::usage("`decompose` takes two folders"));
        };
        if options.geometry.is_some() {
            let advice = "each track has its own --geometry; give it to `displacement` or `invert`";
            return Err(Error::usage(advice));
        }
        let names = format!("{} and {}", first.display(), second.display());
        let [first, second] = [Track::open(first)?, Track::open(second)?];
        if first.has_inputs_of(&second) {
            bail!(
                "{names} are one track, made from the same files and seen from the same side; give an ascending and a descending track"
            );
        }
        let whole = &first.geometry;
        let shared = whole.frame().shared_with(second.geometry.frame());
        let shared = shared.or_else(|_| whole.within(&second.geometry.bounds()?))?;
        let Some(part) = options.part_of(whole).map(|asked| shared?.intersect(&asked))? else {
            bail!("{names} have no ground in common")
        };
        let ground = Geometry::of(&whole.frame().part(part, Shape::square(1)));
        let tracks = [self.resampled(0, &first, &ground)?, self.resampled(1, &second, &ground)?];

        let own = || first.reference().into_iter().chain(second.reference()).collect();
        let places = self.reference_lonlat.map_or_else(own, |given| vec![given]);
        let Some((place, (reference, (row, col)))) = self.reference(places, &tracks, &ground)?
        else {
            let given = self.reference_lonlat.map(|place| place.to_string());
            bail!(
                "{names} do not both have a velocity within {} m of {}; choose a place on steady ground with --reference-lonlat",
                self.reference_radius,
                given.as_deref().unwrap_or("the reference of either")
            )
        };
        let source = Source::new(move || {
            let [mut first, mut second] = tracks.each_ref().map(|track| track.source().reader());
            Ok(move |rect| Ok(TracksTile { rect, tracks: [first(rect)?, second(rect)?] }))
        });
        if separation(&source.read(Rect::pixel(row, col))?.tracks)[(0, 0)].abs() < MIN_SEPARATION {
            bail!(
                "{names} look from about the same side, so east cannot be told from up; give an ascending and a descending track"
            );
        }
        let solved = source.map(move |tile| {
            let EastUpTile { east, east_std, up, up_std } = tile.decompose(reference);
            [east, east_std, up, up_std].into_iter().map(|tile| Ok(AnyTile::F64(tile)))
        });

        let tags = vec![
            (REFERENCE_LONLAT.to_owned(), place.to_string()),
            (REFERENCE_PIXEL.to_owned(), format!("{row},{col}")),
        ];
        let layers = [layers("east", "to the east"), layers("up", "upward")].concat();
        let (pass, contents) = plan_map(ground.frame(), layers, tags, resources)?;
        let manifest =
            manifest("decompose", self, options, &[first.files(), second.files()].concat());
        let output = Output::folder(&self.output, contents);
        let mut step = Step::new(manifest, output, pass.memory, move |run| {
            let sink = run.sink(0)?;
            pass.run(run, "decomposing", solved, sink)?;
            styles::attach(run, 0)
        });
        step.warnings.extend(first.differs_in_period_from(&second).then(|| {
            format!("{names} share under half of their time, and are solved as if the motion were steady")
        }));
        let step = step.with_fact("reference_lonlat", place.to_string());
        Ok(step.with_fact("reference_pixel", vec![row, col]))
    }
}

/// Describes the velocity along one `axis`, which is positive in `direction`, and its standard error.
fn layers(axis: &str, direction: &str) -> [Layer; 2] {
    let velocity =
        Layer::new::<f32>(format!("velocity_{axis}.tif"), &format!("velocity {direction}"))
            .tag("SIGN", format!("positive {direction}"))
            .tag("ASSUMES", "no motion to the north or south");
    let std =
        Layer::new::<f32>(format!("velocity_{axis}_std.tif"), "standard error of the velocity");
    [velocity, std].map(|layer| layer.tag("UNITS", "m/yr"))
}
