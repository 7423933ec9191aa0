use std::fmt;

use num_complex::Complex32;
use serde::{Deserialize, Serialize};
use swathflow_geometry::Rect;

use crate::{Result, Sample, Tile};

/// The name of one raster among a stage's results, with an index if there is one for each date or pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LayerId {
    /// The name of the quantity, such as `velocity`.
    pub name: &'static str,
    /// The number of its date, pair or image, and otherwise 0.
    pub index: usize,
}

impl LayerId {
    /// Creates the id of a single raster, or of the first of a series.
    pub const fn new(name: &'static str) -> Self {
        Self { name, index: 0 }
    }

    /// Returns the raster of the same name for the date, pair or image `index`.
    pub const fn at(self, index: usize) -> Self {
        Self { index, ..self }
    }
}

impl fmt::Display for LayerId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}[{}]", self.name, self.index)
    }
}

/// A type of pixel value that a layer can have.
pub trait LayerSample: Sample {
    /// Wraps `tile` in its variant of [`AnyTile`].
    fn erase(tile: Tile<Self>) -> AnyTile;

    /// Returns the tile within `tile`, if it has this type.
    fn restore(tile: AnyTile) -> Option<Tile<Self>>;
}

macro_rules! any_tile {
    ($($variant:ident $sample:ty),*) => {
        /// A tile of any type that a layer can have.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[expect(missing_docs, reason = "each variant is named after its type")]
        pub enum AnyTile {
            $($variant(Tile<$sample>)),*
        }

        impl AnyTile {
            /// Returns the rectangle of the image that the tile covers.
            pub fn rect(&self) -> Rect {
                match self {
                    $(Self::$variant(tile) => tile.rect()),*
                }
            }

            /// Returns the part within `rect` of the image, sharing its pixels, or `None` if there is none.
            pub fn crop(&self, rect: Rect) -> Option<Self> {
                match self {
                    $(Self::$variant(tile) => tile.crop(rect).map(Self::$variant)),*
                }
            }
        }

        $(impl LayerSample for $sample {
            fn erase(tile: Tile<Self>) -> AnyTile {
                AnyTile::$variant(tile)
            }

            fn restore(tile: AnyTile) -> Option<Tile<Self>> {
                if let AnyTile::$variant(tile) = tile { Some(tile) } else { None }
            }
        })*
    };
}

any_tile!(U8 u8, U16 u16, I16 i16, U32 u32, F32 f32, F64 f64, C32 Complex32);

/// Tiles of named layers, on their way to a [`Sink`](crate::Sink).
///
/// It is an iterator, so a stage with hundreds of layers can make each as the sink asks for it.
///
/// ```
/// use swathflow_tiles::prelude::*;
///
/// let dates = Tile::whole(ndarray::Array3::<f32>::zeros((2, 4, 4)));
/// let layers = Layers::default().with_planes(LayerId::new("phase"), dates);
/// let ids = layers.map(|layer| Ok(layer?.0.to_string())).collect::<Result<Vec<_>>>()?;
/// assert_eq!(ids, ["phase[0]", "phase[1]"]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Default)]
pub struct Layers(std::collections::VecDeque<LazyTiles>);

type LazyTiles = Box<dyn Iterator<Item = Result<(LayerId, AnyTile)>>>;

impl Layers {
    /// Creates the record for one layer's tile, whose planes are that layer's bands.
    pub fn of<P: LayerSample>(id: LayerId, tile: Tile<P>) -> Self {
        Self::default().with(id, tile)
    }

    /// Adds one layer's tile, whose planes are that layer's bands.
    pub fn with<P: LayerSample>(self, id: LayerId, tile: Tile<P>) -> Self {
        self.with_all([Ok((id, P::erase(tile)))])
    }

    /// Adds one layer's tile, if there is one.
    pub fn with_any<P: LayerSample>(self, id: LayerId, tile: Option<Tile<P>>) -> Self {
        self.with_all(tile.map(|tile| Ok((id, P::erase(tile)))))
    }

    /// Adds each plane of `tile` as a layer of its own, with indices that count up from that of `first`.
    pub fn with_planes<P: LayerSample>(self, first: LayerId, tile: Tile<P>) -> Self {
        self.with_all(
            (0..tile.planes())
                .map(move |plane| Ok((first.at(first.index + plane), P::erase(tile.plane(plane))))),
        )
    }

    /// Adds the tiles of `layers`, which is not advanced until a sink asks for them.
    pub fn with_all(
        mut self,
        layers: impl IntoIterator<Item = Result<(LayerId, AnyTile)>, IntoIter: 'static>,
    ) -> Self {
        self.0.push_back(Box::new(layers.into_iter()));
        self
    }
}

impl Iterator for Layers {
    type Item = Result<(LayerId, AnyTile)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.0.front_mut()?.next() {
                None => self.0.pop_front(),
                layer => return layer,
            };
        }
    }
}
