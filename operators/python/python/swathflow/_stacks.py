"""Functions of a stack of coregistered SLCs."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, take
from ._calls import Call, Progress, call_of, with_keywords
from ._dates import Date, Dates, Pair, own_dates, take_dates
from ._results import Interferograms, Linked

Window = int | tuple[int, int] | str


def take_slcs(slcs: ArrayLike, mask: ArrayLike | None, kind: str = "complex") -> Array:
    taken = take("slcs", slcs, kind)
    if taken.shape[0] < 2:
        raise ValueError("`slcs` needs at least two dates along its first axis")
    return taken.within(mask)


@with_keywords
def pairs(dates: Iterable[Date], baselines: ArrayLike | None = None, **options: Any) -> np.ndarray:
    """Chooses pairs of dates. A pair must be within every limit that is given.

    Parameters
    ----------
    dates
        In order of time: `datetime64`, `date`, or text or numbers such as 20190705.
    baselines
        The perpendicular baseline of each date, in metres.

    Returns
    -------
    int64 (pair, 2)
        The indices of the earlier and the later date, sorted.

    Examples
    --------
    >>> import swathflow
    >>> swathflow.pairs(["20200101", "20200113", "20200301"], max_days=50).tolist()
    [[0, 1], [1, 2]]
    """
    call = call_of("pairs", options, None, False)
    found = _native.pairs(take_dates(None, dates, baselines), call.options)
    return np.array(found, np.int64).reshape(-1, 2)


@with_keywords
def shp(
    slcs: ArrayLike,
    window: Window | None = None,
    *,
    mask: ArrayLike | None = None,
    workers: int | None = None,
    progress: Progress = False,
    **options: Any,
) -> np.ndarray:
    """Counts each pixel's statistically homogeneous neighbours.

    Parameters
    ----------
    slcs : (date, row, column)
        Complex samples, or their amplitudes. 0 is no data.
    mask : (row, column), or the shape of `slcs`
        True for the pixels to keep.

    Returns
    -------
    uint16 (row, column)
        The count with the pixel itself, or 0 for no data.

    Examples
    --------
    >>> import numpy as np, swathflow
    >>> int(swathflow.shp(np.ones((20, 9, 9)), window=(3, 5))[4, 4])
    15
    """
    call = call_of("shp", {"window": window} | options, workers, progress)
    return _native.shp(take_slcs(slcs, mask, "numbers"), call)["shp_count"][0]


@with_keywords
def link(
    slcs: ArrayLike,
    dates: Iterable[Date] | None = None,
    window: Window | None = None,
    *,
    mask: ArrayLike | None = None,
    workers: int | None = None,
    progress: Progress = False,
    **options: Any,
) -> Linked:
    """Estimates one consistent phase for each date, over each pixel's homogeneous neighbours.

    Parameters
    ----------
    slcs : complex (date, row, column)
        Coregistered and flattened. 0 is no data.
    dates
        As for `pairs`. An xarray has its own.
    mask : (row, column), or the shape of `slcs`
        True for the pixels to keep.

    Returns
    -------
    Linked
        `slcs` with the phase of date x conj(first date), `temporal_coherence`, `shp_count` and more.

    Examples
    --------
    >>> import numpy as np, swathflow
    >>> dates = np.datetime64("2020-01-01") + 12 * np.arange(10)
    >>> slcs = np.exp(0.1j * np.arange(10))[:, None, None] * np.ones((20, 30))
    >>> linked = swathflow.link(slcs, dates, window=(5, 7))
    >>> print(f"{np.angle(linked.slcs[9, 10, 10]):.2f}")
    0.90
    """
    call = call_of("link", {"window": window} | options, workers, progress)
    stack = take_slcs(slcs, mask)
    known = take_dates(stack, own_dates(slcs, dates))
    return Linked(_native.link(stack, known, call), known.calendar(), slcs, call.cell())


def _form_pairs(
    form: Callable[[Array, Dates, Call], tuple[dict[str, np.ndarray], list[Pair]]],
    slcs: ArrayLike,
    mask: ArrayLike | None,
    network: tuple[Iterable[Date] | None, ArrayLike | None, Any],
    call: Call,
) -> Interferograms:
    stack, dates = take_slcs(slcs, mask), own_dates(slcs, network[0])
    if dates is None and any(it.startswith("--max-days") for it in call.options):
        raise ValueError("`max_days` needs `dates`")
    # Without dates only their order counts.
    in_order = np.arange(stack.shape[0]).astype("datetime64[D]")
    known = take_dates(stack, in_order if dates is None else dates, *network[1:])
    arrays, formed = form(stack, known, call)
    result = Interferograms(arrays, None if dates is None else known.calendar(), slcs, call.cell())
    result.pairs = np.array(formed, np.int64)
    return result


@with_keywords
def interfere(
    slcs: ArrayLike,
    dates: Iterable[Date] | None = None,
    *,
    pairs: Any = None,
    baselines: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    workers: int | None = None,
    progress: Progress = False,
    **options: Any,
) -> Interferograms:
    """Forms interferograms and their coherence.

    Parameters
    ----------
    slcs, dates, mask
        As for `link`, but the dates may be left out.
    pairs
        The pairs to form, as indices, as dates, or as in '20200101_20200113'.
    baselines
        The perpendicular baseline of each date, in metres.

    Returns
    -------
    Interferograms
        `interferograms` of first x conj(second) and `coherence`, for each of the sorted `pairs`.

    Examples
    --------
    >>> import numpy as np, swathflow
    >>> dates = np.datetime64("2020-01-01") + 12 * np.arange(10)
    >>> slcs = np.exp(0.1j * np.arange(10))[:, None, None] * np.ones((20, 30))
    >>> swathflow.interfere(slcs, dates, nearest=1, looks=(2, 3)).interferograms.shape
    (9, 10, 10)
    """
    call = call_of("interfere", options, workers, progress)
    return _form_pairs(_native.interfere, slcs, mask, (dates, baselines, pairs), call)


@with_keywords
def filter(
    slcs: ArrayLike,
    dates: Iterable[Date] | None = None,
    window: Window | None = None,
    *,
    pairs: Any = None,
    baselines: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    workers: int | None = None,
    progress: Progress = False,
    **options: Any,
) -> Interferograms:
    """Forms interferograms, and averages them over statistically homogeneous pixels.

    Parameters
    ----------
    slcs, dates, pairs, baselines, mask
        As for `interfere`.

    Returns
    -------
    Interferograms
        As from `interfere`, with `shp_count` and any `amplitude` by (date, row, column).

    Examples
    --------
    >>> import numpy as np, swathflow
    >>> dates = np.datetime64("2020-01-01") + 12 * np.arange(10)
    >>> slcs = np.exp(0.1j * np.arange(10))[:, None, None] * np.ones((20, 30))
    >>> swathflow.filter(slcs, pairs=[(0, 9)]).coherence.shape
    (1, 20, 30)
    """
    call = call_of("filter", {"window": window} | options, workers, progress)
    return _form_pairs(_native.filter, slcs, mask, (dates, baselines, pairs), call)
