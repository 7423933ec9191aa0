"""Results of several arrays."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays import is_xarray, plane_axis

_FIRST_AXES = {
    "slcs": "time",
    "amplitude": "time",
    "timeseries": "time",
    "interferograms": "pair",
    "coherence": "pair",
    "looks": "ministack",
}


def extra(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"this needs {module}: pip install 'swathflow[xarray]'") from error


def attributes(tags: dict[str, str]) -> dict[str, str]:
    """Names the program's tags as the CF conventions do."""
    return {"long_name" if key == "DESCRIPTION" else key.lower(): it for key, it in tags.items()}


def _coarsened(coords: dict[Any, Any], edges: dict[Any, int]) -> dict[Any, Any]:
    """Returns the middles of cells. rioxarray then finds the geotransform from those."""
    numbers = {name: it for name, it in coords.items() if it.dtype.kind in "iuf"}
    dataset = extra("xarray").Dataset(coords=numbers)
    known = {dim: edge for dim, edge in edges.items() if dim in dataset.dims}
    cells = dataset.coarsen(known, boundary="trim").mean().copy(deep=True)
    for coordinate in cells.coords.values():
        coordinate.attrs.pop("GeoTransform", None)
    return {name: it.variable for name, it in cells.coords.items()}


class Layers:
    """Arrays on one grid. Each is an attribute, and `layers` has them all by name."""

    layers: dict[str, np.ndarray]
    dates: np.ndarray | None
    """The dates as `datetime64[D]`, if they were given."""

    def __init__(
        self, arrays: dict[str, np.ndarray], dates: np.ndarray | None, grid: Any, cell: list[int]
    ) -> None:
        """Keeps any coordinates of `grid`, the input, which has a `cell` for each of its pixels."""
        self.layers = {name: it if name in _FIRST_AXES else it[0] for name, it in arrays.items()}
        self.__dict__.update(self.layers)
        self.dates = dates
        self._tags: dict[str, dict[str, str]] = {}
        self._dims, self._coords = ["y", "x"], {}
        if isinstance(grid, Layers):
            self._dims, self._coords = grid._dims, grid._coords
        elif is_xarray(grid):
            self._dims = [dim for at, dim in enumerate(grid.dims) if at != (plane_axis(grid) or 0)]
            own = {
                name: it.variable for name, it in grid.coords.items() if {*it.dims} <= {*self._dims}
            }
            edges = dict(zip(self._dims, cell, strict=True))
            self._coords = own if max(cell) == 1 else _coarsened(own, edges)

    if TYPE_CHECKING:
        _dims: list[Any]
        _coords: dict[Any, Any]

        def __getattr__(self, name: str) -> np.ndarray: ...

    def __repr__(self) -> str:
        lines = [f"  {name}: {it.dtype} {it.shape}" for name, it in self.layers.items()]
        return "\n".join([f"<swathflow.{type(self).__name__}>", *lines])

    def to_xarray(self) -> Any:
        """Returns an `xarray.Dataset` that shares the arrays, with any coordinates of the input."""
        variables = {}
        for name, values in self.layers.items():
            first = [_FIRST_AXES[name]] if name in _FIRST_AXES else []
            tags = attributes(self._tags.get(name, {}))
            mapping = {"grid_mapping": "spatial_ref"} if "spatial_ref" in self._coords else {}
            variables[name] = ([*first, *self._dims], values, tags | mapping)
        coords = dict(self._coords)
        if self.dates is not None and "time" in map(_FIRST_AXES.get, variables):
            coords["time"] = self.dates.astype("datetime64[ns]")
        return extra("xarray").Dataset(variables, coords)


class Linked(Layers):
    """The result of `link`."""

    slcs: np.ndarray
    """complex64 (date, row, column): the pixel's own amplitude with the linked phase, or 0."""
    temporal_coherence: np.ndarray
    """float32 (row, column), from 0 to 1, or NaN."""
    shp_count: np.ndarray
    """uint16: the statistically homogeneous pixels, the centre included."""
    amplitude_dispersion: np.ndarray
    """float32: the standard deviation of the amplitude over its mean."""
    looks: np.ndarray
    """float32 (ministack, row, column): the independent looks behind the phase."""
    scatterer_class: np.ndarray
    """uint8: 1 distributed, 2 persistent, 3 too few homogeneous pixels."""


class Interferograms(Layers):
    """The result of `interfere` or `filter`. The latter adds `shp_count`, and any `amplitude`."""

    interferograms: np.ndarray
    """complex64 (pair, row, column): first date x conj(second date), or 0."""
    coherence: np.ndarray
    """float32 (pair, row, column), from 0 to 1, or NaN."""
    pairs: np.ndarray
    """The indices (pair, 2) of the first and the second date."""

    def to_xarray(self) -> Any:
        """Returns an `xarray.Dataset`, whose pairs are named as in `20200101_20200113`."""
        if self.dates is None:
            return super().to_xarray()
        names = ["_".join(pair).replace("-", "") for pair in self.dates.astype(str)[self.pairs]]
        return super().to_xarray().assign_coords(pair=names)


class TimeSeries(Layers):
    """The result of `invert`, `fit` or `displacement`. Its layers have the program's file names."""

    timeseries: np.ndarray
    """float32 (date, row, column): metres toward the sensor since the first date, or NaN."""
    velocity: np.ndarray
    """float32 (row, column): metres a year toward the sensor, or NaN."""
    velocity_std: np.ndarray
    """The standard error of the velocity."""
    velocity_status: np.ndarray
    """uint8: 1 where there is a velocity, and else why not."""
    reference_pixel: tuple[int, int] | None
    """The (row, column) that all motion is relative to, if that is known."""
