"""Turns what callers have into views of three axes, which the native module reads in place."""

from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Nodata = float | Literal["none"] | None

_KINDS = {"numbers": "biufc", "real": "biuf", "complex": "c", "whole": "biuf"}
_READ_IN_PLACE = [
    np.dtype(it) for it in ["u1", "u2", "i2", "u4", "i4", "i8", "f4", "f8", "c8", "c16"]
]
_SPATIAL = {"y", "x", "lat", "lon", "latitude", "longitude", "row", "col", "azimuth", "range"}
_LONGEST_EDGE = 1 << 20


class Array(NamedTuple):
    """An argument by (plane, row, column)."""

    name: str
    values: np.ndarray
    masks: tuple[tuple[np.ndarray, bool], ...]
    """Bytes of the same shape, each with the truth value that marks no data."""
    nodata: float | None
    is_marked: bool
    given: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def like(self, name: str, given: ArrayLike | None, kind: str, planes: int) -> "Array | None":
        """Takes another argument of this size, with so many `planes`, or one for them all."""
        if given is None:
            return None
        other, shape = take(name, self._aligned(name, given), kind), (planes, *self.shape[1:])
        if other.shape not in (shape, (1, *shape[1:])):
            wanted = f"{shape[1:]}" + (f" or {shape}" if planes > 1 else "")
            raise ValueError(f"`{name}` has the shape {np.shape(given)}, and needs {wanted}")
        masks = tuple((np.broadcast_to(mask, shape), hides) for mask, hides in other.masks)
        return other._replace(values=np.broadcast_to(other.values, shape), masks=masks)

    def _aligned(self, name: str, other: Any) -> Any:
        """Puts an xarray in the order of this one's axes and coordinates."""
        if not (is_xarray(self.given) and is_xarray(other)):
            return other
        shared = [dim for dim in self.given.dims if dim in other.dims]
        other = other.transpose(..., *shared)
        for dim in shared:
            ours, theirs = self.given.indexes.get(dim), other.indexes.get(dim)
            if ours is None or theirs is None or ours.equals(theirs):
                continue
            if not (theirs.is_unique and ours.isin(theirs).all()):
                raise ValueError(f"`{name}` and `{self.name}` differ in their coordinate {dim!r}")
            other = other.sel({dim: ours})
        return other

    def within(self, mask: ArrayLike | None) -> "Array":
        """Keeps only the values where `mask` is true."""
        other = self.like("mask", mask, "real", self.shape[0])
        if other is None:
            return self
        keeps = other.values
        if keeps.dtype != np.uint8:
            keeps = keeps[:1] if keeps.strides[0] == 0 else keeps
            keeps = np.broadcast_to(((keeps > 0) | (keeps < 0)).view(np.uint8), self.shape)
        return self._replace(masks=(*self.masks, *other.masks, (keeps, False)))


def is_xarray(given: object) -> bool:
    return hasattr(given, "dims") and hasattr(given, "coords")


def crs_of(given: Any) -> dict[str, Any]:
    """Returns the CF attributes of the CRS that rioxarray has given to an array, if it has."""
    reference = given.coords.get("spatial_ref") if is_xarray(given) else None
    return reference.attrs if reference is not None and "crs_wkt" in reference.attrs else {}


def plane_axis(given: Any) -> int | None:
    """Returns the axis of an xarray's bands, dates or pairs, if its names tell."""
    if not is_xarray(given) or len(given.dims) != 3:
        return None
    others = [at for at, dim in enumerate(given.dims) if dim not in _SPATIAL]
    dated = [at for at in others if given[given.dims[at]].dtype.kind == "M"]
    return next((it[0] for it in (others, dated) if len(it) == 1), None)


def plane_labels(given: Any) -> np.ndarray | None:
    """Returns the coordinate of an xarray's bands, dates or pairs."""
    if not is_xarray(given) or len(given.dims) != 3:
        return None
    dim = given.dims[plane_axis(given) or 0]
    return np.asarray(given[dim]) if dim in given.coords else None


def take(name: str, given: Any, kind: str, nodata: Nodata = None, axis: int = 0) -> Array:
    """Takes the argument `name`: one plane, or several along `axis`, with values of `kind`."""
    try:
        are_masked = isinstance(given, list | tuple) and any(map(np.ma.isMaskedArray, given))
        array = np.ma.stack(given) if are_masked else np.asanyarray(given)
    except (ValueError, TypeError) as error:
        raise ValueError(f"`{name}` is no array: {error}") from None
    if array.dtype.kind not in _KINDS[kind]:
        held = array.dtype if array.ndim else type(given).__name__
        needed = kind if kind == "numbers" else f"{kind} numbers"
        raise TypeError(f"`{name}` must be an array of {needed}, not {held}")
    if array.ndim not in (2, 3):
        raise ValueError(f"`{name}` must have two or three axes, not the shape {array.shape}")
    if array.size == 0 or max(array.shape) > _LONGEST_EDGE:
        limit = f"from 1 to {_LONGEST_EDGE}"
        raise ValueError(f"`{name}` has the shape {array.shape}; each edge must be {limit}")
    if kind == "whole" and array.dtype.kind == "f":
        # xarray turns whole numbers with a fill into floats.
        array = np.ma.masked_invalid(array)
        if (array % 1 != 0).filled(False).any():
            raise ValueError(f"`{name}` must hold whole numbers")
    own_axis = plane_axis(given)

    def planes_first(values: np.ndarray) -> np.ndarray:
        first = axis if own_axis is None else own_axis
        return values[None] if values.ndim == 2 else np.moveaxis(values, first, 0)

    hidden = np.ma.getmask(array)
    masks = [(planes_first(np.asarray(hidden)).view(np.uint8), True)] if np.ndim(hidden) else []
    if nodata is None and is_xarray(given):
        nodata = given.attrs.get("_FillValue")
    values = _readable(planes_first(np.asarray(array)))
    is_marked = np.ma.isMaskedArray(array) or nodata is not None
    return Array(name, values, tuple(masks), _fill(nodata, array.dtype), is_marked, given)


def take_labels(name: str, given: ArrayLike, image: Array | None = None) -> Array:
    """Takes one plane of labels, which lie over any `image`."""
    labels = take(name, given, "whole") if image is None else image.like(name, given, "whole", 1)
    if labels is None or labels.shape[0] != 1:
        raise ValueError(f"`{name}` must be one plane of whole numbers")
    if not np.can_cast(labels.values.dtype, np.uint32):
        shown = np.ma.masked_array(labels.values, labels.masks[0][0] if labels.masks else False)
        if shown.min() < 0 or shown.max() >= 1 << 32:
            raise ValueError(f"`{name}` must be from 0, for no data, to 4294967295")
    return labels


def _fill(nodata: Any, dtype: np.dtype) -> float | None:
    """Returns `nodata` if a value of `dtype` can equal it."""
    if nodata is None or isinstance(nodata, str) and nodata == "none":
        return None
    if not isinstance(nodata, Real | np.number):
        raise TypeError(f"`nodata` must be a number or 'none', not {nodata!r}")
    fill = float(np.real(nodata))
    if dtype.kind in "iu" and not np.iinfo(dtype).min <= fill <= np.iinfo(dtype).max:
        return None
    is_possible = not np.isnan(fill) if dtype.kind in "fc" else fill.is_integer()
    return fill if is_possible else None


def _readable(values: np.ndarray) -> np.ndarray:
    """Copies `values` only if their type or their alignment is unusual."""
    if values.dtype == bool:
        return values.view(np.uint8)
    dtype = values.dtype.newbyteorder("=")
    if dtype not in _READ_IN_PLACE:
        wider = {"i1": "i2", "f2": "f4"}.get(dtype.str[1:], "c16" if dtype.kind == "c" else "f8")
        dtype = np.dtype(wider)
    is_aligned = values.flags.aligned and not any(it % values.itemsize for it in values.strides)
    return values if is_aligned and dtype == values.dtype else values.astype(dtype, order="C")
