"""Superpixels, objects and their features."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, Nodata, crs_of, plane_axis, plane_labels, take, take_labels
from ._calls import Progress, call_of, is_sequence, with_keywords
from ._dates import listed

_MOST_BANDS = 1024


class Columns(NamedTuple):
    bands: list[str]
    indices: list[tuple[str, list[int]]]
    offset: float
    transform: list[float] | None
    ellipsoid: list[float] | None
    classes: Array | None


def _take_image(image: Any, channel_axis: Any, mask: Any, nodata: Nodata) -> Array:
    if channel_axis is not None and channel_axis not in range(-3, 3):
        raise ValueError(f"`channel_axis` must be 0, 1, 2, -1 or None, not {channel_axis!r}")
    axis = int(channel_axis or 0)
    taken = take("image", image, "numbers", nodata, axis)
    bands, _, cols = taken.shape
    if channel_axis is None and bands > 1:
        raise ValueError(f"`image` has {bands} bands, but `channel_axis` is None")
    if bands > _MOST_BANDS or bands > 16 and cols <= 4 and plane_axis(image) is None:
        raise ValueError(f"`image` has {bands} bands of {cols} columns; check `channel_axis`")
    if axis and np.ndim(mask) == 3 and plane_axis(mask) is None:
        mask = np.moveaxis(mask, axis, 0)
    return taken.within(mask)


def _take_borders(borders: ArrayLike | None, image: Array) -> Array | None:
    return None if borders is None else take_labels("borders", borders, image)


@with_keywords
def segment(
    image: ArrayLike,
    step: int | None = None,
    channel_axis: int | None = 0,
    mask: ArrayLike | None = None,
    *,
    borders: ArrayLike | None = None,
    nodata: Nodata = None,
    workers: int | None = None,
    progress: Progress = False,
    **options: Any,
) -> np.ndarray:
    """Cuts an image into SLIC superpixels.

    Parameters
    ----------
    image : (band, row, column) or (row, column)
        Any numbers. Three bands with no CRS may be taken for a photograph, unless `raw` is given.
    channel_axis
        The axis of the bands; -1 for scikit-image's pictures.
    mask : (row, column), or the shape of `image`
        True for the pixels to keep.
    borders : (row, column)
        Zones, as whole numbers, whose borders no segment crosses.
    nodata
        A value that is no data, or 'none' to take even a black collar for data.

    Returns
    -------
    uint32 (row, column)
        Labels from 1 without gaps, each one connected region, with 0 for no data.

    Examples
    --------
    >>> import numpy as np, swathflow
    >>> image = np.repeat([[10] * 37 + [200] * 43], 60, axis=0)
    >>> labels = swathflow.segment(image, step=20)
    >>> bool((labels[:, 36] != labels[:, 37]).all())
    True
    """
    call = call_of("segment", {"step": step} | options, workers, progress)
    taken = _take_image(image, channel_axis, mask, nodata)
    is_map = bool(crs_of(image))
    return _native.segment(taken, is_map, _take_borders(borders, taken), call)["labels"][0]


@with_keywords
def merge(
    labels: ArrayLike,
    image: ArrayLike,
    *,
    channel_axis: int | None = 0,
    mask: ArrayLike | None = None,
    borders: ArrayLike | None = None,
    nodata: Nodata = None,
    workers: int | None = None,
    progress: Progress = False,
    **options: Any,
) -> np.ndarray:
    """Joins neighbouring segments into objects, by the least rise in variance.

    Give either `count` or `scale`.

    Parameters
    ----------
    labels : (row, column)
        Whole numbers, with 0 for no data.
    image, channel_axis, mask, borders, nodata
        As for `segment`.

    Returns
    -------
    uint32 (row, column)
        Labels from 1. A list of counts or scales gives (level, row, column), the finest first.

    Examples
    --------
    >>> import swathflow
    >>> swathflow.merge([[1, 2, 3, 4]], [[1, 2, 7, 9]], count=2).tolist()
    [[1, 1, 2, 2]]
    """
    call = call_of("merge", options, workers, progress)
    taken = _take_image(image, channel_axis, mask, nodata)
    segments = take_labels("labels", labels, taken)
    levels = _native.merge(segments, taken, _take_borders(borders, taken), call)["labels"]
    is_list = any(is_sequence(options.get(name)) for name in ("count", "scale"))
    return levels if is_list or len(levels) > 1 else levels[0]


def _band_names(image: Any, names: Sequence[str] | None, count: int) -> list[str]:
    own = plane_labels(image) if names is None else names
    is_named = own is not None and (names is not None or np.asarray(own).dtype.kind in "OU")
    found = [str(it) for it in (listed("names", own) if is_named else range(1, count + 1))]
    if len({*found}) != count or len(found) != count:
        raise ValueError(f"`names` must be {count} different names, one for each band")
    return found


def _take_indices(index: Any, bands: list[str]) -> list[tuple[str, list[int]]]:
    if not isinstance(index, Mapping):
        raise TypeError("`index` must be a dict, such as {'ndvi': ('nir', 'red')}")
    places = {str(at + 1): at for at in range(len(bands))} | {it: at for at, it in enumerate(bands)}
    for name, both in index.items():
        if not is_sequence(both) or len(both) != 2 or any(str(it) not in places for it in both):
            raise ValueError(f"`index` {name} needs two of the bands {', '.join(bands)}")
    return [(str(name), [places[str(it)] for it in both]) for name, both in index.items()]


def _take_place(transform: Any, grid: Any) -> tuple[list[float] | None, list[float] | None]:
    """Returns GDAL's geotransform, and the ellipsoid if `grid` is known to be in degrees."""
    crs = crs_of(grid)
    if transform is None and crs and hasattr(grid, "rio"):
        transform = grid.rio.transform(recalc=True)
    if transform is None:
        return None, None
    if not hasattr(transform, "to_gdal") or transform.is_degenerate:
        raise TypeError("`transform` must be rasterio's Affine, and give pixels an area")
    is_in_degrees = crs.get("grid_mapping_name") == "latitude_longitude"
    axes = [crs["semi_major_axis"], crs["semi_minor_axis"]] if is_in_degrees else None
    return [*transform.to_gdal()], axes


def _is_finite(number: Any) -> bool:
    return isinstance(number, Real) and math.isfinite(number)


@with_keywords
def features(
    labels: ArrayLike,
    image: ArrayLike | None = None,
    *,
    channel_axis: int | None = 0,
    mask: ArrayLike | None = None,
    nodata: Nodata = None,
    names: Sequence[str] | None = None,
    index: Mapping[str, Sequence[str | int]] | None = None,
    add_offset: float = 0.0,
    classes: ArrayLike | None = None,
    transform: Any = None,
    workers: int | None = None,
    progress: Progress = False,
    **options: Any,
) -> dict[str, np.ndarray]:
    """Describes each segment by its shape, and by the bands of an image.

    Parameters
    ----------
    labels : (row, column)
        Whole numbers, with 0 for no data. A label may lie in several places.
    image, channel_axis, mask, nodata
        As for `segment`.
    names
        The bands' names. By default an xarray's, or else their numbers from 1.
    index
        Normalised differences (A - B) / (A + B) by name, as `{'ndvi': ('nir', 'red')}`.
    add_offset
        What to add to the values for those, as -1000 for Sentinel-2 since 2022.
    classes : (row, column)
        Whole numbers, for each segment's majority and purity. Mask those that are unknown.
    transform
        rasterio's `Affine`, for shapes in its units and not in pixels. rioxarray's arrays have one.

    Returns
    -------
    dict
        The program's columns in order of label, ready for `pandas.DataFrame`. NaN is no data.

    Examples
    --------
    >>> import swathflow
    >>> table = swathflow.features([[1, 1, 5]], [[2, 4, 9]], stats="median")
    >>> table["label"].tolist(), table["median_1"].tolist()
    ([1, 5], [3.0, 9.0])
    """
    call = call_of("features", options, workers, progress)
    if image is None:
        segments = take_labels("labels", labels)
        taken = segments._replace(values=segments.values[:0], masks=(), is_marked=True)
    else:
        taken = _take_image(image, channel_axis, mask, nodata)
        segments = take_labels("labels", labels, taken)
    if not _is_finite(add_offset):
        raise TypeError(f"`add_offset` must be a number, not {add_offset!r}")
    bands = _band_names(image, names, taken.shape[0])
    indices = _take_indices({} if index is None else index, bands)
    of_classes = taken.like("classes", classes, "whole", 1)
    place = _take_place(transform, taken.given)
    columns = Columns(bands, indices, add_offset, *place, of_classes)
    headings, values = _native.features(segments, taken, columns, call)
    table = {
        name: column.astype(np.int64) if is_count else column
        for (name, is_count), column in zip(headings, values, strict=True)
    }
    if len(table) < len(headings):
        raise ValueError("`index` or `names` would give two columns one name")
    return table
