"""Dates and pairs, in the forms that callers have them."""

import datetime
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, plane_labels

Date = str | bytes | int | datetime.date | np.datetime64
Pair = tuple[int, int]

_DAY = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)([T ].*)?")
# Lower numbers are the indices of dates.
_FIRST_AS_NUMBER = 10_000_101


class Dates(NamedTuple):
    """A stack's dates, as days since 1970."""

    days: list[int]
    baselines: list[float] | None
    pairs: list[Pair] | None

    def calendar(self) -> np.ndarray:
        return np.array(self.days, "datetime64[D]")


def day_of(name: str, date: Any) -> int:
    """Returns the days since 1970 of a date of the argument `name`."""
    found = _DAY.fullmatch(date.decode("latin-1") if isinstance(date, bytes) else str(date))
    try:
        if found and found[1] >= "1000":
            day = datetime.date(int(found[1]), int(found[2]), int(found[3]))
            return (day - datetime.date(1970, 1, 1)).days
    except ValueError:
        pass
    raise ValueError(f"`{name}` holds {date!r}, which is no date such as '20190705'")


def listed(name: str, given: Any) -> list[Any]:
    if isinstance(given, str | bytes) or not np.iterable(given):
        raise TypeError(f"`{name}` must be a sequence, not {type(given).__name__}")
    return list(np.asarray(given) if hasattr(given, "dims") or hasattr(given, "columns") else given)


def take_days(given: Iterable[Date]) -> list[int]:
    days = [day_of("dates", date) for date in listed("dates", given)]
    for earlier, later in pairwise(days):
        if later <= earlier:
            both = " comes before ".join(str(np.datetime64(it, "D")) for it in (earlier, later))
            raise ValueError(f"`dates` must be different days in order of time, but {both}")
    return days


def take_baselines(given: ArrayLike | None, count: int) -> list[float] | None:
    if given is None:
        return None
    metres = np.asarray(given)
    if metres.shape != (count,) or metres.dtype.kind not in "iuf" or not np.isfinite(metres).all():
        raise ValueError(f"`baselines` must be a number of metres for each of {count} dates")
    return metres.astype(float).tolist()


def take_pairs(given: Any, days: list[int] | None) -> tuple[list[int], list[Pair]]:
    """Takes pairs of dates, or of indices into `days`. Returns the days, and pairs of indices."""

    def halves(pair: Any) -> list[Any]:
        pair = pair.decode("latin-1") if isinstance(pair, bytes) else pair
        is_text = isinstance(pair, str)
        both = re.split(r"_|(?<=\d{8})-", pair) if is_text else [*pair] if np.iterable(pair) else []
        if len(both) != 2:
            raise ValueError(f"`pairs` holds {pair!r}, which is not two dates")
        return both

    ends = [end for pair in listed("pairs", given) for end in halves(pair)]
    if all(isinstance(end, int | np.integer) and end < _FIRST_AS_NUMBER for end in ends):
        if days is None:
            raise ValueError("`pairs` of indices need `dates`")
        indices = [int(end) for end in ends]
    else:
        own = [day_of("pairs", end) for end in ends]
        days = days or sorted(set(own))
        places = {day: at for at, day in enumerate(days)}
        indices = [places.get(day, -1) for day in own]
    for end, index in zip(ends, indices, strict=True):
        if not 0 <= index < len(days):
            raise ValueError(f"`pairs` holds {end}, which is none of the {len(days)} dates")
    pairs = list(zip(indices[::2], indices[1::2], strict=True))
    if any(first == second for first, second in pairs) or len(ordered(pairs)) < len(pairs):
        raise ValueError("`pairs` must each be of two different dates, and come once")
    return days, pairs


def ordered(pairs: list[Pair]) -> list[Pair]:
    """Sorts `pairs`, each with the earlier date first."""
    return sorted({(min(pair), max(pair)) for pair in pairs})


def own_dates(stack: Any, dates: Iterable[Date] | None) -> Iterable[Date] | None:
    """Returns `dates`, or else those of an xarray `stack`."""
    labels = plane_labels(stack) if dates is None else None
    return labels if labels is not None and labels.dtype.kind in "MOSU" else dates


def take_dates(
    stack: Array | None,
    dates: Iterable[Date] | None,
    baselines: ArrayLike | None = None,
    pairs: Any = None,
) -> Dates:
    """Takes the `dates` of the planes of `stack`, and any `pairs` among them."""
    if dates is None:
        raise TypeError("`dates` are needed, unless an xarray has them")
    days = take_days(dates)
    if stack is not None and stack.shape[0] != len(days):
        planes = f"`{stack.name}` has {stack.shape[0]} along its first axis"
        raise ValueError(f"there are {len(days)} `dates`, but {planes}")
    if len(days) < 2:
        raise ValueError("there must be at least two `dates`")
    chosen = None if pairs is None else take_pairs(pairs, days)[1]
    if chosen and any(first > second for first, second in chosen):
        raise ValueError("`pairs` must each have the earlier date first")
    return Dates(days, take_baselines(baselines, len(days)), chosen)
