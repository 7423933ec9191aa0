use bytemuck::Pod;
use ndarray::{ArcArray, Array2, Array3, ArrayView2, ArrayView3, Axis, Ix3, s};
use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use swathflow_geometry::{Rect, Shape};

/// A type of pixel value: plain bytes that can go to another thread or process.
pub trait Sample: Pod + Send + Sync {}

impl<P: Pod + Send + Sync> Sample for P {}

/// A rectangle of an image, with one plane of pixels for each band or date.
///
/// Clones and crops share the pixels. On the wire each row is one string of bytes, as it lies in
/// memory, so the hosts of a run must share a byte order.
#[derive(Clone, Debug, PartialEq)]
pub struct Tile<P> {
    rect: Rect,
    pixels: ArcArray<P, Ix3>,
}

impl<P: Sample> Tile<P> {
    /// Creates the tile at `rect` of an image, from `pixels` by (plane, row, column).
    ///
    /// # Panics
    ///
    /// Panics if the planes do not have the shape of `rect`.
    pub fn new(rect: Rect, pixels: Array3<P>) -> Self {
        let (_, rows, cols) = pixels.dim();
        assert_eq!(Shape::new(rows, cols), rect.shape(), "the pixels do not fill {rect}");
        let contiguous_rows = cols <= 1 || pixels.stride_of(Axis(2)) == 1;
        let pixels =
            if contiguous_rows { pixels } else { pixels.as_standard_layout().into_owned() };
        Self { rect, pixels: pixels.into_shared() }
    }

    /// Creates a tile of one plane, from `pixels` by (row, column).
    ///
    /// # Panics
    ///
    /// Panics if `pixels` does not have the shape of `rect`.
    pub fn from_plane(rect: Rect, pixels: Array2<P>) -> Self {
        Self::new(rect, pixels.insert_axis(Axis(0)))
    }

    /// Wraps a whole image, by (plane, row, column), as one tile.
    pub fn whole(pixels: Array3<P>) -> Self {
        Self::new(Rect::whole(Shape::new(pixels.dim().1, pixels.dim().2)), pixels)
    }

    /// Returns the tile's position and size in the image.
    pub fn rect(&self) -> Rect {
        self.rect
    }

    /// Returns the number of planes.
    pub fn planes(&self) -> usize {
        self.pixels.dim().0
    }

    /// Returns the pixels, by (plane, row, column). Each row is contiguous.
    pub fn view(&self) -> ArrayView3<'_, P> {
        self.pixels.view()
    }

    /// Returns one plane's pixels, by (row, column).
    ///
    /// # Panics
    ///
    /// Panics if there is no such plane.
    pub fn plane_view(&self, plane: usize) -> ArrayView2<'_, P> {
        self.pixels.index_axis(Axis(0), plane)
    }

    /// Lists each row of each plane in turn.
    #[expect(clippy::missing_panics_doc, reason = "`new` makes the rows contiguous")]
    pub fn lines(&self) -> impl Iterator<Item = &[P]> {
        self.pixels.rows().into_iter().map(|line| line.to_slice().expect("rows are contiguous"))
    }

    /// Returns one plane as a tile, sharing its pixels.
    ///
    /// # Panics
    ///
    /// Panics if there is no such plane.
    pub fn plane(&self, plane: usize) -> Self {
        self.select_planes(plane..plane + 1)
    }

    /// Returns the planes in `range` as a tile that shares their pixels.
    pub fn select_planes(&self, range: std::ops::Range<usize>) -> Self {
        Self { rect: self.rect, pixels: self.pixels.clone().slice_move(s![range, .., ..]) }
    }

    /// Returns the first plane's pixels, without a copy unless they are shared.
    pub fn into_plane(self) -> Array2<P> {
        self.pixels.index_axis_move(Axis(0), 0).into_owned()
    }

    /// Returns the part within `rect` of the image, sharing its pixels, or `None` if there is none.
    pub fn crop(&self, rect: Rect) -> Option<Self> {
        let rect = self.rect.intersect(&rect)?;
        let part = rect.relative_to(&self.rect);
        let pixels = self.pixels.clone().slice_move(s![.., part.rows(), part.cols()]);
        Some(Self { rect, pixels })
    }

    /// Copies the pixels, so that a crop does not keep a larger tile alive.
    pub fn detach(&self) -> Self {
        Self::mosaic(self.rect, std::slice::from_ref(self))
    }

    /// Copies `pieces` into one tile at `rect`. Pixels that they do not cover are zero.
    ///
    /// # Panics
    ///
    /// May panic unless the pieces lie within `rect` and have the same number of planes.
    pub fn mosaic(rect: Rect, pieces: &[Self]) -> Self {
        let (planes, shape) = (pieces.first().map_or(0, Self::planes), rect.shape());
        let mut pixels = bytemuck::zeroed_vec(planes * shape.area());
        for piece in pieces {
            let starts = piece.rect.rows().map(|row| rect.index_of(row, piece.rect.left));
            let start = |plane| starts.clone().map(move |start| plane * shape.area() + start);
            for (start, line) in (0..planes).flat_map(start).zip(piece.lines()) {
                pixels[start..][..line.len()].copy_from_slice(line);
            }
        }
        let pixels = Array3::from_shape_vec((planes, shape.rows, shape.cols), pixels);
        Self::new(rect, pixels.expect("sized to fit"))
    }
}

impl<P: Sample> Serialize for Tile<P> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let lines: Vec<_> =
            self.lines().map(|line| serde_bytes::Bytes::new(bytemuck::cast_slice(line))).collect();
        (self.rect, self.planes(), lines).serialize(serializer)
    }
}

impl<'de, P: Sample> Deserialize<'de> for Tile<P> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (rect, planes, Lines(pixels)) = <(Rect, usize, Lines<P>)>::deserialize(deserializer)?;
        let pixels = Array3::from_shape_vec((planes, rect.shape().rows, rect.shape().cols), pixels);
        Ok(Self::new(rect, pixels.map_err(de::Error::custom)?))
    }
}

/// Strings of bytes, copied end to end into memory that is aligned for `P`.
struct Lines<P>(Vec<P>);

impl<'de, P: Sample> Deserialize<'de> for Lines<P> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Lines(Vec::new()))
    }
}

impl<'de, P: Sample> Visitor<'de> for Lines<P> {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("rows of pixels")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut lines: A) -> Result<Self, A::Error> {
        while let Some(line) = lines.next_element::<&[u8]>()? {
            let (start, length) = (self.0.len(), line.len() / size_of::<P>());
            self.0.reserve(length * (1 + lines.size_hint().unwrap_or(0)));
            self.0.resize(start + length, P::zeroed());
            bytemuck::cast_slice_mut(&mut self.0[start..]).copy_from_slice(line);
        }
        Ok(self)
    }
}
