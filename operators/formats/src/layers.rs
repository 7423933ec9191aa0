//! The files that swathflow's radar commands write: their names, types and tags.

use num_complex::Complex32;
use swathflow_insar::kernels::groups::NO_COARSE_PHASE;
use swathflow_insar::passes::UnwrappedLayers;
use swathflow_insar::{Holds, Linking, SeriesLayer, TimeSeriesModel, layers};
use swathflow_raster::output::Layer;
use swathflow_raster::source::{Date, LOOK_SIDE};

const COHERENCE: &str = "temporal coherence, from 0 to 1";

/// Describes each interferogram of `pairs` and then each coherence, with these descriptions.
pub fn pair_layers(
    pairs: impl Iterator<Item = [Date; 2]>,
    interferogram: &str,
    coherence: &str,
) -> Vec<Layer> {
    let (mut complex, mut real) = (Vec::new(), Vec::new());
    for (at, [first, second]) in pairs.enumerate() {
        let dated = |layer: Layer| layer.tag("FIRST_DATE", first).tag("SECOND_DATE", second);
        let layer =
            dated(Layer::new::<Complex32>(format!("{first}_{second}.int.tif"), interferogram));
        complex.push(layer.tag("SIGN", PAIR_SIGN).holding(layers::INTERFEROGRAM.at(at)));
        let layer = dated(Layer::new::<f32>(format!("{first}_{second}.cor.tif"), coherence));
        real.push(layer.holding(layers::COHERENCE.at(at)));
    }
    [complex, real].concat()
}

const PAIR_SIGN: &str = "first date x conj(second date)";

/// Returns the tags that give an interferogram's dates and sign.
pub fn pair_tags(first: Date, second: Date) -> Vec<(String, String)> {
    let tags = [
        ("FIRST_DATE", first.to_string()),
        ("SECOND_DATE", second.to_string()),
        ("SIGN", PAIR_SIGN.into()),
    ];
    tags.map(|(key, value)| (key.to_owned(), value)).into()
}

/// Describes the rounded linked phase of `date`, which has this `number`.
pub fn phase_layer(date: Date, number: usize) -> Layer {
    Layer::new::<u16>(format!("{date}.phase.tif"), "linked phase, in 65,536ths of a cycle from -pi")
        .holding(layers::PHASE.at(number))
}

/// Describes the residual phase of `date`, which has this `number`.
pub fn residual_layer(date: Date, number: usize) -> Layer {
    let description = "own phase less the linked one, in 256ths of a cycle";
    Layer::new::<u8>(format!("{date}.residual.tif"), description)
        .holding(layers::RESIDUAL.at(number))
}

/// Describes the groups of the `own` dates among `dates`, which make the ministack of this `number`.
pub fn group_layers(dates: &[Date], own: std::ops::Range<usize>, number: usize) -> Vec<Layer> {
    let groups = own.map(|at| {
        Layer::new::<u16>(format!("{}.group.tif", dates[at]), "group of dates")
            .holding(layers::GROUPS.at(at))
    });
    let coherence =
        Layer::new::<f32>("temporal_coherence.tif", "temporal coherence within the groups");
    groups.chain([coherence.holding(layers::GROUPED_COHERENCE.at(number))]).collect()
}

/// Describes the files of the network of points. Its `classes` are described as those of linking are.
pub fn point_layers(model: &TimeSeriesModel, classes: Layer) -> Vec<Layer> {
    let of_pair = |&pair: &_| {
        let name = format!("{}.points.tif", model.pair_name(pair));
        Layer::new::<u32>(name, "region and phase of each point")
            .holding(layers::POINTS.at(layers::pair_index(pair)))
    };
    let roles = named::<u8>(layers::ROLES, "1: from the pairs; 2: from the network; 3: noise");
    let coherence =
        Layer::new::<f32>("temporal_coherence.tif", COHERENCE).holding(layers::SCATTERER_COHERENCE);
    model
        .pairs()
        .iter()
        .map(of_pair)
        .chain([roles, coherence, classes.holding(layers::SCATTERER_CLASSES)])
        .collect()
}

/// Describes the file that is named after the layer `id`.
fn named<P: swathflow_raster::Stored>(id: swathflow_tiles::LayerId, description: &str) -> Layer {
    Layer::new::<P>(format!("{}.tif", id.name), description).holding(id)
}

/// Describes the despeckled amplitude of each of `dates`.
pub fn amplitude_layers(dates: &[Date]) -> impl Iterator<Item = Layer> {
    dates.iter().enumerate().map(|(at, date)| {
        let layer = Layer::new::<f32>(
            format!("{date}.amp.tif"),
            "root of the mean power of the homogeneous pixels",
        );
        layer.tag("DATE", date).holding(layers::AMPLITUDE.at(at))
    })
}

/// Describes the files of linking `dates`, but for the count of SHPs. With `last_only` they are those of
/// the last ministack, with the residuals that grouping reads and the estimates that later ones build on.
pub fn linked_layers(dates: &[Date], linking: &Linking, last_only: bool) -> Vec<Layer> {
    let count = linking.ministacks().len();
    let ministacks = Vec::from_iter(linking.ministacks().enumerate().skip(if last_only {
        count - 1
    } else {
        0
    }));
    let own = || dates.iter().enumerate().skip(ministacks[0].1.start);
    let mut all = Vec::from_iter(own().map(|(at, date)| {
        Layer::new::<Complex32>(
            format!("{date}.slc.tif"),
            "linked phase, with the pixel's own amplitude",
        )
        .tag("SIGN", "date x conj(reference date)")
        .tag("DATE", date)
        .tag("REFERENCE_DATE", dates[0])
        .tag("MINISTACK", linking.ministack)
        .holding(layers::LINKED.at(at))
    }));
    if last_only && linking.stride.area() == 1 {
        all.extend(own().map(|(at, &date)| residual_layer(date, at)));
    }
    if last_only && own().len() == linking.ministack {
        let description = "a part of the phase that later ministacks build on, less the linked one";
        for (id, part) in [(layers::ESTIMATE_RE, "re"), (layers::ESTIMATE_IM, "im")] {
            all.extend(own().map(|(at, date)| {
                Layer::new::<u32>(format!("estimates/{date}.{part}.tif"), description)
                    .holding(id.at(at))
            }));
        }
    }
    let looks = "independent looks behind the phase; 1 where it is the pixel's own";
    if last_only || count > 1 {
        let kinds = [
            (layers::MINISTACK_COHERENCE, "temporal_coherence", COHERENCE),
            (layers::LOOKS, "looks", looks),
        ];
        for (id, name, description) in kinds {
            all.extend(ministacks.iter().map(|(number, own)| {
                let (first, last) = (dates[own.start], dates[own.end - 1]);
                let layer =
                    Layer::new::<f32>(format!("ministacks/{first}.{name}.tif"), description);
                layer.tag("FIRST_DATE", first).tag("LAST_DATE", last).holding(id.at(*number))
            }));
        }
    } else {
        all.push(Layer::new::<f32>("looks.tif", looks).holding(layers::LOOKS));
    }
    let classes =
        "1: distributed scatterer; 2: persistent scatterer; 3: too few homogeneous pixels";
    all.extend([
        Layer::new::<f32>("temporal_coherence.tif", COHERENCE).holding(layers::LINKED_COHERENCE),
        Layer::new::<f32>(
            "amplitude_dispersion.tif",
            "standard deviation of the amplitude over its mean",
        )
        .holding(layers::DISPERSION),
        Layer::new::<u8>("scatterer_class.tif", classes).holding(layers::LINKED_CLASSES),
    ]);
    all
}

/// Describes the `wanted` files of the unwrapped image `name`, whose layers have `index`.
pub fn unwrapped_layers(name: &str, index: usize, wanted: UnwrappedLayers) -> Vec<Layer> {
    let phase = if wanted.is_coarse {
        let layer =
            Layer::new::<i16>(format!("{name}.coarse.tif"), "unwrapped phase, in half cycles");
        Layer { nodata: Some(NO_COARSE_PHASE.into()), ..layer }
            .holding(layers::COARSE_PHASE.at(index))
    } else {
        Layer::new::<f32>(format!("{name}.unw.tif"), "unwrapped phase")
            .tag("UNITS", "radians")
            .holding(layers::UNWRAPPED.at(index))
    };
    let components = "connected components, by falling size; 0 is not trusted";
    let components = Layer::new::<u32>(format!("{name}.conncomp.tif"), components);
    let heights =
        Layer::new::<f32>(format!("{name}.height.tif"), "height, relative within each component");
    let mut all = vec![phase, components.holding(layers::COMPONENTS.at(index))];
    let has_heights = wanted.height_of_ambiguity.is_some();
    all.extend(has_heights.then(|| heights.tag("UNITS", "m").holding(layers::HEIGHT.at(index))));
    all
}

/// Describes the files of a time series, with the velocity first.
pub fn series_layers(model: &TimeSeriesModel) -> Vec<Layer> {
    let file = |SeriesLayer { id, name, holds, description, tags }| {
        let new = match holds {
            Holds::Measure => Layer::new::<f32>,
            Holds::Class => Layer::new::<u8>,
            Holds::Count => Layer::new::<u16>,
            Holds::Date => Layer::new::<u32>,
        };
        let layer = new(format!("{name}.tif"), &description).holding(id);
        tags.into_iter().fold(layer, |layer, (key, value)| layer.tag(key, value))
    };
    model.layers().into_iter().map(file).collect()
}

/// Returns the tags for a radar's `wavelength` in metres, and for one that `looks_left`.
pub fn radar_tags(wavelength: Option<f64>, looks_left: bool) -> Vec<(String, String)> {
    let wavelength = wavelength.map(|metres| ("WAVELENGTH_METRES".to_owned(), metres.to_string()));
    wavelength
        .into_iter()
        .chain(looks_left.then(|| (LOOK_SIDE.to_owned(), "left".to_owned())))
        .collect()
}
