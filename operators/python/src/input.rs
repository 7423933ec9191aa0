//! An argument's array as a source of windows, whatever its type, its strides and its marks of no data.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, Array3, ArrayView3, Axis};
use num_complex::{Complex32, Complex64};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use swathflow_kernels::fills::Content;
use swathflow_kernels::groups::{MOST_COHERENCE, clamp_coherence};
use swathflow_tiles::Sample;
use swathflow_tiles::prelude::*;

use crate::fills::Fills;
use crate::memory::Readable;

/// The blocks in which passes are planned to read, since memory has none of its own.
const BLOCK: Shape = Shape::square(128);

/// A value that any other can be cast to, as NumPy would.
pub trait Value: Sample {
    fn widen(self) -> Complex64;
    fn narrow(value: Complex64) -> Self;
}

macro_rules! values {
    ($($real:ident $kind:ty),*; $($complex:ident $pair:ty),*) => {
        $(impl Value for $kind {
            #[inline]
            fn widen(self) -> Complex64 {
                (self as f64).into()
            }
            #[inline]
            fn narrow(value: Complex64) -> Self {
                value.re as Self
            }
        })*
        $(impl Value for $pair {
            #[inline]
            fn widen(self) -> Complex64 {
                Complex64::new(self.re.into(), self.im.into())
            }
            #[inline]
            fn narrow(value: Complex64) -> Self {
                Self::new(value.re as _, value.im as _)
            }
        })*
        values!(@each $($real $kind,)* $($complex $pair,)*);
    };
    (@each $($variant:ident $kind:ty,)*) => {
        /// An array of any type that is read without a copy.
        pub enum Values {
            $($variant(Readable<$kind>)),*
        }

        impl Values {
            fn new(array: &Bound<PyAny>) -> Option<Self> {
                None$(.or_else(|| Readable::new(array).map(Self::$variant)))*
            }

            pub fn dim(&self) -> (usize, Shape) {
                match self {
                    $(Self::$variant(array) => array.dim()),*
                }
            }

            /// Copies a window into contiguous rows.
            pub fn read<P: Value>(&self, planes: Range<usize>, rect: Rect) -> Array3<P> {
                match self {
                    $(Self::$variant(array) => cast(array.window(planes, rect))),*
                }
            }
        }
    };
}

values!(U8 u8, U16 u16, I16 i16, U32 u32, I32 i32, I64 i64, F32 f32, F64 f64; C32 Complex32, C64 Complex64);

fn cast<V: Value, P: Value>(window: ArrayView3<V>) -> Array3<P> {
    // A value of the right type keeps its bits, and costs only a copy.
    let cast = |value: V| match (&value as &dyn std::any::Any).downcast_ref() {
        Some(&same) => same,
        None => P::narrow(value.widen()),
    };
    let mut values = Vec::with_capacity(window.len());
    for line in window.rows() {
        match line.as_slice() {
            Some(line) => values.extend(line.iter().copied().map(cast)),
            None => values.extend((0..line.len()).map(|at| cast(line[at]))),
        }
    }
    Array3::from_shape_vec(window.dim(), values).expect("one for each value")
}

/// The package's `Array`.
#[derive(FromPyObject)]
struct Given<'py> {
    name: String,
    values: Bound<'py, PyAny>,
    masks: Vec<(Bound<'py, PyAny>, bool)>,
    nodata: Option<f64>,
    is_marked: bool,
}

/// An argument's array, by (plane, row, column). Clones share it.
#[derive(Clone)]
pub struct Input {
    /// The argument's name.
    pub name: Arc<str>,
    pub values: Arc<Values>,
    /// Masks of the same shape, each with the truth value that marks no data.
    masks: Arc<[(Readable<u8>, bool)]>,
    nodata: Option<f64>,
    /// True if the caller has said what is no data, so that there is no search for fills.
    is_marked: bool,
    fills: Option<Arc<Fills>>,
}

impl<'py> FromPyObject<'_, 'py> for Input {
    type Error = PyErr;

    fn extract(array: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let Given { name, values, masks, nodata, is_marked } = array.extract()?;
        let unreadable =
            || PyTypeError::new_err(format!("`{name}` has a type that cannot be read"));
        let values = Arc::new(Values::new(&values).ok_or_else(unreadable)?);
        let masks = masks.iter().map(|(mask, hides)| Some((Readable::new(mask)?, *hides)));
        let masks = masks.collect::<Option<_>>().ok_or_else(unreadable)?;
        Ok(Self { name: name.into(), values, masks, nodata, is_marked, fills: None })
    }
}

impl Input {
    pub fn planes(&self) -> usize {
        self.values.dim().0
    }

    pub fn size(&self) -> Shape {
        self.values.dim().1
    }

    pub fn extent(&self) -> Extent {
        Extent::stored(self.size(), BLOCK)
    }

    pub fn is_complex(&self) -> bool {
        matches!(*self.values, Values::C32(_) | Values::C64(_))
    }

    /// Takes untagged fills for no data, as the program does in a file of such `content`.
    pub fn with_fills(self, content: Content) -> Self {
        let seeks = !self.is_marked && !self.is_complex();
        Self { fills: seeks.then(|| Fills::new(&self.values, content).into()), ..self }
    }

    /// Reads a window, and tells which of its values are marked as no data, if any may be.
    pub fn read<P: Value>(
        &self,
        planes: Range<usize>,
        rect: Rect,
    ) -> (Array3<P>, Option<Array3<bool>>) {
        let values = self.values.read::<P>(planes.clone(), rect);
        let masked = self.masks.iter().map(|(mask, hides)| {
            cast::<_, u8>(mask.window(planes.clone(), rect)).mapv(|it| (it != 0) == *hides)
        });
        let named = self.nodata.map(|nodata| {
            let nodata = P::narrow(nodata.into()).widen();
            values.mapv(|value| value.widen() == nodata)
        });
        let fills = self.fills.as_ref().and_then(|it| it.find(planes.clone(), rect, values.view()));
        let gaps = masked.chain(named).chain(fills).reduce(|one, other| one | other);
        (values, gaps)
    }

    /// Reads a window, with `blank` for no data.
    pub fn read_filled<P: Value>(&self, planes: Range<usize>, rect: Rect, blank: P) -> Array3<P> {
        let (mut values, gaps) = self.read(planes, rect);
        if let Some(gaps) = gaps {
            values
                .zip_mut_with(&gaps, |value, &is_gap| *value = if is_gap { blank } else { *value });
        }
        values
    }

    /// Reads a window of one plane, with `blank` for no data.
    pub fn plane<P: Value>(&self, plane: usize, rect: Rect, blank: P) -> Array2<P> {
        self.read_filled(plane..plane + 1, rect, blank).index_axis_move(Axis(0), 0)
    }

    /// Reads a window of one plane, with NaN for no data. A value beyond `range` breaks the `rule`.
    pub fn plane_within(
        &self,
        plane: usize,
        rect: Rect,
        [low, high]: [f32; 2],
        rule: &str,
    ) -> Result<Array2<f32>> {
        let values = self.plane(plane, rect, f32::NAN);
        let values = values.mapv_into(|it| if it.is_finite() { it } else { f32::NAN });
        let is_beyond = |value: f32| (value < low) | (value > high);
        // The first test vectorises.
        if values.fold(false, |any, &value| any | is_beyond(value))
            && let Some(value) = values.iter().find(|&&value| is_beyond(value))
        {
            bail!("`{}` holds {value}, but {rule}", self.name);
        }
        Ok(values)
    }

    /// Reads a window of one plane of coherence, with 0 for no data.
    pub fn coherence(&self, plane: usize, rect: Rect) -> Result<Array2<f32>> {
        let values = self.plane_within(
            plane,
            rect,
            [0.0, MOST_COHERENCE],
            "coherence lies between 0 and 1",
        )?;
        Ok(values.mapv_into(clamp_coherence))
    }

    /// Returns the source of `planes`, with `blank` for no data.
    pub fn source<P: Value>(&self, planes: Range<usize>, blank: P) -> Source<Tile<P>> {
        let input = self.clone();
        Source::from_fn(move |rect| {
            Ok(Tile::new(rect, input.read_filled(planes.clone(), rect, blank)))
        })
    }

    /// Returns the source of all planes as SLCs.
    pub fn slcs(&self) -> Source<Tile<Complex32>> {
        self.source(0..self.planes(), Complex32::ZERO)
    }
}
