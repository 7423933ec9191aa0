use std::sync::Arc;

use ndarray::Array2;
use swathflow_kernels::tops::{BlockLookup, Taps};
use swathflow_tiles::Reader;
use swathflow_tiles::prelude::*;

use super::terrain::opened;
use super::{Patch, RadarBurst, RawSample, TerrainSource};
use crate::{Complex32, InstructionSet};

/// The raw samples of one swath of one date, with its bursts one below the other.
pub struct Measurement {
    /// The source, whose readers are asked for windows roughly in order of their first lines.
    pub samples: Source<Tile<RawSample>>,
    /// The number of lines.
    pub lines: usize,
    /// Whether a reader must pass all earlier lines to reach one, as in a zip.
    pub is_sequential: bool,
}

/// One block of a raster that is to hold a burst.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MapBlock {
    /// Its pixels on the map.
    pub on_map: Rect,
    /// Its pixels in the raster.
    pub in_file: Rect,
    /// Whether the burst may reach it. If not, it is left without data.
    pub has_data: bool,
}

/// One burst of one date, and the blocks of a layer that are to be made from it.
#[derive(Clone)]
pub struct BurstImage {
    /// The burst's geometry and timing.
    pub radar: RadarBurst,
    /// The swath that holds its samples.
    pub measurement: Arc<Measurement>,
    /// The line of that swath at which it starts.
    pub first_line: usize,
    /// Whether the swath's last line is read before the last block is given, which has a zip's checksum compared.
    pub reads_to_end: bool,
    /// The layer to write.
    pub layer: LayerId,
    /// The blocks, in the order in which they need its lines.
    pub blocks: Arc<[MapBlock]>,
}

/// The resampling of raw TOPS bursts onto a map.
pub trait GeocodeBursts<'scope, T: ImageTime> {
    /// Makes each block of a burst, by its index, as a tile of that burst's layer: deramped, interpolated, reramped and
    /// flattened. 0 is no data.
    ///
    /// Each block is made on the worker that has it, which reads the samples and the heights itself. It keeps one
    /// swath open, so its blocks should come in order. The operator waits for nothing.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use swathflow_insar::kernels::{sampling::Position, simulate::Hills};
    /// use swathflow_insar::{prelude::*, tops::*};
    ///
    /// /// Flat ground, on a map of 5 m pixels whose row 8 and column 8 hold a reflector.
    /// struct Plain(Hills);
    ///
    /// impl Terrain for Plain {
    ///     fn places(&self, positions: &[Position]) -> Vec<Place> {
    ///         positions.iter().map(|[row, col]| self.0.place([5.0 * (col - 8.5), 5.0 * (8.5 - row)])).collect()
    ///     }
    ///
    ///     fn heights(&mut self, patch: &Patch, _: &[Place]) -> Result<ndarray::Array2<f32>> {
    ///         Ok(ndarray::Array2::zeros(patch.shape.dim()))
    ///     }
    /// }
    ///
    /// let hills = Hills { centre: Place { longitude: 14.0, latitude: 42.0 }, seed: 0 };
    /// let (radar, rect) = (hills.burst(true), Rect::whole(Shape::square(16)));
    /// let samples = hills.observe(&[radar.clone()], (0, 0.0), [0.0, 1.0]).remove(0);
    /// let samples = Tile::from_plane(Rect::whole(radar.size), samples).into();
    /// let image = Arc::new(BurstImage {
    ///     measurement: Arc::new(Measurement { samples, lines: radar.size.rows, is_sequential: false }),
    ///     radar,
    ///     first_line: 0,
    ///     reads_to_end: false,
    ///     layer: LayerId::new("slc"),
    ///     blocks: [MapBlock { on_map: rect, in_file: rect, has_data: true }].into(),
    /// });
    /// let terrain: TerrainSource = Arc::new(move || Ok(Box::new(Plain(hills))));
    /// let blocks = run_locally(1, move |scope, status| {
    ///     [(Arc::clone(&image), 0)].to_stream(scope).geocode_bursts(&terrain, InstructionSet::default(), status)
    /// })?;
    /// let pixels = blocks[0].1.plane_view(0);
    /// assert!(pixels.iter().all(|pixel| pixel.norm() <= pixels[(8, 8)].norm()));
    /// # Ok::<(), Error>(())
    /// ```
    fn geocode_bursts(
        self,
        terrain: &TerrainSource,
        simd: InstructionSet,
        status: &Status,
    ) -> StreamVec<'scope, T, (LayerId, Tile<Complex32>)>;
}

impl<'scope, T: ImageTime> GeocodeBursts<'scope, T>
    for StreamVec<'scope, T, (Arc<BurstImage>, usize)>
{
    fn geocode_bursts(
        self,
        terrain: &TerrainSource,
        simd: InstructionSet,
        status: &Status,
    ) -> StreamVec<'scope, T, (LayerId, Tile<Complex32>)> {
        let (source, mut terrain) = (Arc::clone(terrain), None);
        let mut swath: Option<(Arc<Measurement>, Reader<Tile<RawSample>>, Taps)> = None;
        self.work("GeocodeBursts", status, move |(image, index)| {
            let (BurstImage { radar, measurement, first_line, .. }, block) =
                (&*image, image.blocks[index]);
            swath.take_if(|(open, _, taps)| {
                !Arc::ptr_eq(open, measurement) || taps.spectra != radar.spectra
            });
            let open = || {
                (Arc::clone(measurement), measurement.samples.reader(), Taps::new(radar.spectra))
            };
            let (_, read, taps) = swath.get_or_insert_with(open);
            let mut pixels = None;
            if block.has_data {
                let (terrain, patch) =
                    (opened(&source, &mut terrain)?, Patch::of(block.on_map, Shape::square(1)));
                let places = terrain.places(&patch.nodes());
                let heights = terrain.heights(&patch, &places)?;
                if let Some(lookup) = BlockLookup::new(radar, &places, heights.view()) {
                    let window = lookup.window;
                    let samples =
                        read(Rect::at(first_line + window.top, window.left, window.shape()))?;
                    pixels = Some(lookup.resample(simd, taps, samples.plane_view(0)));
                }
            }
            if image.reads_to_end && index + 1 == image.blocks.len() {
                read(Rect::pixel(measurement.lines - 1, 0))?;
            }
            let pixels = pixels.unwrap_or_else(|| Array2::zeros(block.in_file.shape().dim()));
            Ok((image.layer, Tile::from_plane(block.in_file, pixels)))
        })
    }
}
