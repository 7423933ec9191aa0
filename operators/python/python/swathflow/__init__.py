"""Superpixels and radar interferometry on NumPy arrays, with the bits of the swathflow program.

Dates, pairs or bands come first in every array. Keywords are the program's options, with `_` for
`-`. Every function but `pairs` and `open` also takes these:

workers
    The most threads to use. By default, one for each core.
progress
    True to show progress on stderr, or a function of the stage's name and its share done.
"""

from ._native import VERSION as __version__
from ._open import open
from ._results import Interferograms, Layers, Linked, TimeSeries
from ._segments import features, merge, segment
from ._series import displacement, fit, invert
from ._stacks import filter, interfere, link, pairs, shp
from ._unwrap import unwrap

__all__ = [
    "Interferograms",
    "Layers",
    "Linked",
    "TimeSeries",
    "__version__",
    "displacement",
    "features",
    "filter",
    "fit",
    "interfere",
    "invert",
    "link",
    "merge",
    "open",
    "pairs",
    "segment",
    "shp",
    "unwrap",
]
