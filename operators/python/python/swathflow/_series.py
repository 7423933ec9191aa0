"""Functions that give time series."""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, Nodata, plane_labels, take
from ._calls import KEYWORDS, Call, Progress, call_of, is_sequence, with_keywords
from ._dates import (
    Date,
    Dates,
    ordered,
    own_dates,
    take_baselines,
    take_dates,
    take_days,
    take_pairs,
)
from ._results import TimeSeries, attributes
from ._stacks import take_slcs


class Network(NamedTuple):
    unwrapped: Array
    coherence: Array | None
    components: Array | None
    temporal_coherence: Array | None
    planes: list[tuple[int, bool]]


def _result(series: "_native.Series", dates: Dates, grid: Any, call: Call) -> TimeSeries:
    for warning in series["warnings"]:
        warnings.warn(warning, stacklevel=4)
    result = TimeSeries(series["arrays"], dates.calendar(), grid, call.cell())
    result._tags, result.reference_pixel = series["tags"], series["reference_pixel"]
    return result


def _check_dem_error(options: dict[str, Any], wavelength: float | None) -> None:
    if options.get("dem_error") and wavelength is None:
        raise ValueError("`dem_error` needs `wavelength`")


@with_keywords
def invert(
    unwrapped: ArrayLike,
    pairs: Any = None,
    wavelength: float | None = None,
    *,
    dates: Iterable[Date] | None = None,
    coherence: ArrayLike | None = None,
    components: ArrayLike | None = None,
    temporal_coherence: ArrayLike | None = None,
    baselines: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    nodata: Nodata = None,
    workers: int | None = None,
    progress: Progress = False,
    **options: Any,
) -> TimeSeries:
    """Solves a network of unwrapped pairs for time series and velocity.

    Parameters
    ----------
    unwrapped : (pair, row, column)
        The phase of first x conj(second) in radians, as in MintPy. NaN and patches of 0 are no data.
    pairs
        Each pair's two dates, or its name as in '20200101_20200113', or two indices into `dates`.
        An xarray has its own.
    coherence, components : (pair, row, column)
        The weights from 0 to 1, and the connected components of `unwrap`.
    temporal_coherence : (row, column)
        That of `link`, if the pairs were linked.
    baselines
        The perpendicular baseline of each date in metres, in order of time.
    mask : (row, column), or the shape of `unwrapped`
        True for the pixels to keep.
    nodata
        A value that is no data, or 'none' to take even patches of zeros for phase.

    Returns
    -------
    TimeSeries
        `timeseries` in metres toward the sensor, `velocity` in metres a year, and more.

    Examples
    --------
    >>> import numpy as np, swathflow
    >>> half_a_year = np.linspace(1, 2, 50) * np.ones((40, 1))
    >>> pairs = ["20200101_20200701", "20200701_20201231"]
    >>> motion = swathflow.invert([half_a_year] * 2, pairs, 0.056, reference_pixel=(0, 0))
    >>> print(f"{1000 * motion.velocity[0, 49]:.1f} mm/yr")
    -8.9 mm/yr
    """
    call = call_of("invert", {"wavelength": wavelength} | options, workers, progress)
    _check_dem_error(options, wavelength)
    phases = take("unwrapped", unwrapped, "real", nodata).within(mask)
    named = plane_labels(unwrapped) if pairs is None else pairs
    days, own = take_pairs(named, None if dates is None else take_days(dates))
    count = phases.shape[0]
    if len(own) != count:
        raise ValueError(f"there are {len(own)} `pairs`, but `unwrapped` has {count} planes")
    planes = sorted(range(count), key=lambda plane: sorted(own[plane]))
    network = Network(
        phases,
        phases.like("coherence", coherence, "real", count),
        phases.like("components", components, "whole", count),
        phases.like("temporal_coherence", temporal_coherence, "real", 1),
        [(plane, own[plane][0] > own[plane][1]) for plane in planes],
    )
    known = Dates(days, take_baselines(baselines, len(days)), ordered(own))
    return _result(_native.invert(network, known, call), known, unwrapped, call)


@with_keywords
def fit(
    timeseries: Any,
    dates: Iterable[Date] | None = None,
    *,
    baselines: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    workers: int | None = None,
    progress: Progress = False,
    **options: Any,
) -> TimeSeries:
    """Fits a time function to each pixel's series, or moves its reference.

    Parameters
    ----------
    timeseries : (date, row, column)
        Displacements with NaN for no data; or a `TimeSeries`, or a dataset from `open`.
    dates
        As for `pairs`. All but a plain array have their own.
    baselines
        The perpendicular baseline of each date, in metres.
    mask : (row, column), or the shape of `timeseries`
        True for the pixels to keep.

    Returns
    -------
    TimeSeries
        `velocity` and each term, such as `annual_amplitude` or `step_20190705`, in the series'
        unit and in years. Each has a standard error, as `velocity_std`.

    Examples
    --------
    >>> import numpy as np, swathflow
    >>> dates = np.datetime64("2020-01-01") + 12 * np.arange(20)
    >>> series = 0.02 * (dates > np.datetime64("2020-05-05"))[:, None, None]
    >>> print(f"{swathflow.fit(series, dates, step='20200505').step_20200505[0, 0]:.3f}")
    0.020
    """
    call, grid, outcomes = call_of("fit", options, workers, progress), timeseries, None
    if hasattr(grid, "timeseries"):
        timeseries, outcomes = grid.timeseries, getattr(grid, "velocity_status", None)
    if isinstance(grid, TimeSeries):
        dates, reference = grid.dates if dates is None else dates, grid.reference_pixel
        meaning = attributes(grid._tags["timeseries"])
    else:
        row, _, col = getattr(grid, "attrs", {}).get("reference_pixel", "").partition(",")
        reference = (int(row), int(col)) if row.isdigit() and col.isdigit() else None
        grid, meaning = timeseries, getattr(timeseries, "attrs", {})
    if options.get("dem_error") and meaning.get("units", "m") != "m":
        raise ValueError("`dem_error` needs a `timeseries` in metres")
    series = take("timeseries", timeseries, "real").within(mask)
    known = take_dates(series, own_dates(timeseries, dates), baselines)
    outcomes = series.like("velocity_status", outcomes, "whole", 1)
    result = _result(_native.fit(series, outcomes, known, call), known, grid, call)
    result.reference_pixel = result.reference_pixel or reference
    for tags in result._tags.values():
        _inherit(tags, meaning)
    return result


def _inherit(tags: dict[str, str], meaning: dict[str, str]) -> None:
    """Gives a layer in the unit of the series their own unit and sign, or none if they have none."""
    if tags.get("UNITS", "").startswith("radians"):
        per_year = tags.pop("UNITS").removeprefix("radians")
        tags |= {"UNITS": meaning["units"] + per_year} if "units" in meaning else {}
        tags |= {"SIGN": meaning["sign"]} if tags.pop("SIGN", None) and "sign" in meaning else {}


def _by_stage(methods: Any) -> dict[str, Any]:
    """Gives each of `methods` to the keyword of its stage, as the program's `--method` does."""
    names = methods if is_sequence(methods) else str(methods).split(",")
    stages: dict[str, Any] = {}
    for name in names:
        others = ["unwrap_method", "invert_method"]
        stage = next(
            (it for it in others if name in KEYWORDS["displacement"][it].choices), "method"
        )
        if stages.setdefault(stage, name) != name:
            raise ValueError(f"`method` has both {stages[stage]} and {name} for one stage")
    return stages


@with_keywords
def displacement(
    slcs: ArrayLike,
    dates: Iterable[Date] | None = None,
    wavelength: float | None = None,
    *,
    pairs: Any = None,
    baselines: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    workers: int | None = None,
    progress: Progress = False,
    **options: Any,
) -> TimeSeries:
    """Links a stack of SLCs, unwraps its pairs, and solves them for ground motion.

    Its stages take about 50 bytes of memory for each pixel and date.

    Parameters
    ----------
    slcs, dates, mask
        As for `link`.
    pairs, baselines
        As for `interfere`. By default, longer pairs are added across bad dates.

    Returns
    -------
    TimeSeries
        `timeseries` in metres toward the sensor, `velocity` in metres a year, and more.

    Examples
    --------
    >>> import numpy as np, swathflow
    >>> dates = np.datetime64("2020-01-01") + 12 * np.arange(12)
    >>> slcs = np.exp(1j * np.arange(12)[:, None, None] * np.linspace(0, 0.1, 60) * np.ones((40, 1)))
    >>> motion = swathflow.displacement(slcs, dates, 0.056, reference_pixel=(20, 10))
    >>> print(f"{1000 * motion.velocity[20, 50]:.0f} mm/yr")
    9 mm/yr
    """
    if options.get("method") is not None:
        options |= _by_stage(options.pop("method"))
    call = call_of("displacement", {"wavelength": wavelength} | options, workers, progress)
    _check_dem_error(options, wavelength)
    stack = take_slcs(slcs, mask)
    known = take_dates(stack, own_dates(slcs, dates), baselines, pairs)
    return _result(_native.displacement(stack, known, call), known, slcs, call)
