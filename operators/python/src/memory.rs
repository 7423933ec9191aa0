//! The memory of NumPy's arrays, as workers reach it without the interpreter's lock.
#![expect(unsafe_code, reason = "a borrow cannot follow an array into another thread")]

use std::ops::Range;

use ndarray::{ArrayView3, Ix3, RawArrayView, RawArrayViewMut, s};
use numpy::{Element, PyArray3, PyArrayMethods, PyUntypedArrayMethods, dtype};
use pyo3::prelude::*;
use swathflow_tiles::{Rect, Sample, Shape, Tile};

/// A caller's array, by (plane, row, column).
pub struct Readable<P> {
    values: RawArrayView<P, Ix3>,
    _owner: Py<PyArray3<P>>,
}

// SAFETY: the owner keeps the memory alive, and it is only read.
unsafe impl<P: Sample> Send for Readable<P> {}
// SAFETY: as for `Send`.
unsafe impl<P: Sample> Sync for Readable<P> {}

impl<P: Sample + Element> Readable<P> {
    /// Takes `array`, if it has three axes of this type, and every value is aligned.
    pub fn new(array: &Bound<PyAny>) -> Option<Self> {
        let array = array.cast::<PyArray3<P>>().ok()?;
        let has_whole_steps =
            array.strides().iter().all(|it| it.unsigned_abs() % size_of::<P>() == 0);
        (has_whole_steps && array.data().is_aligned())
            .then(|| Self { values: array.as_raw_array(), _owner: array.clone().unbind() })
    }

    /// Returns the number of planes, and their size.
    pub fn dim(&self) -> (usize, Shape) {
        let (planes, rows, cols) = self.values.dim();
        (planes, Shape::new(rows, cols))
    }

    pub fn window(&self, planes: Range<usize>, rect: Rect) -> ArrayView3<'_, P> {
        // SAFETY: the memory is alive and aligned, and any bytes are a sample. As with NumPy's own functions, the
        // caller must not write to it meanwhile.
        unsafe { self.values.deref_into_view() }.slice_move(s![planes, rect.rows(), rect.cols()])
    }
}

/// A new array, by (plane, row, column), that Python does not see until the workers have filled it.
pub struct Writable<P> {
    values: RawArrayViewMut<P, Ix3>,
    owner: Py<PyArray3<P>>,
}

// SAFETY: the owner keeps the memory alive, and each pixel is written by one thread.
unsafe impl<P: Sample> Send for Writable<P> {}
// SAFETY: as for `Send`.
unsafe impl<P: Sample> Sync for Writable<P> {}

impl<P: Sample + Element> Writable<P> {
    pub fn zeros(py: Python, planes: usize, size: Shape) -> PyResult<Self> {
        let arguments = ((planes, size.rows, size.cols), dtype::<P>(py));
        let array =
            py.import("numpy")?.call_method1("zeros", arguments)?.cast_into::<PyArray3<P>>()?;
        Ok(Self { values: array.as_raw_array_mut(), owner: array.unbind() })
    }

    pub fn array(&self, py: Python) -> Py<PyAny> {
        self.owner.clone_ref(py).into_any()
    }

    /// Copies `tile` into the planes from `first` on.
    ///
    /// It is only for a [`Sink`](swathflow_tiles::Sink), whose tiles cover each layer once.
    pub fn write(&self, first: usize, tile: &Tile<P>) {
        let (planes, rect) = (first..first + tile.planes(), tile.rect());
        let part = self.values.slice_move(s![planes, rect.rows(), rect.cols()]);
        // SAFETY: the memory is alive and aligned, and no other tile has these pixels.
        unsafe { part.deref_into_view_mut() }.assign(&tile.view());
    }
}
