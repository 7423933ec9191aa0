"""Phase unwrapping, with the arguments of snaphu-py."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Nodata, take
from ._calls import Progress, call_of, with_keywords

# These tune SNAPHU's solver and its tiles, and ours has neither.
_OF_SNAPHU = {
    *("cost", "min_conncomp_frac", "phase_grad_window", "ntiles", "tile_overlap", "nproc"),
    *("tile_cost_thresh", "min_region_size", "single_tile_reoptimize", "regrow_conncomps"),
    *("scratchdir", "delete_scratch"),
}


@with_keywords
def unwrap(
    interferogram: ArrayLike | None = None,
    coherence: ArrayLike | None = None,
    nlooks: float | None = None,
    mask: ArrayLike | None = None,
    init: str | None = None,
    *,
    nodata: Nodata = None,
    unw: Any = None,
    conncomp: Any = None,
    workers: int | None = None,
    progress: Progress = False,
    **options: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """Adds the whole cycles that make wrapped phase continuous.

    It stands in for `snaphu.unwrap`: `igram` and `corr` are other names of the first two
    arguments, and SNAPHU's own keywords, such as `cost`, `init` and `ntiles`, have no effect.

    Parameters
    ----------
    interferogram : (row, column) or (pair, row, column)
        Complex, with 0 for no data, or wrapped phase in radians.
    coherence : (row, column), or the shape of `interferogram`
        From 0 to 1. Without it, it is estimated.
    mask : (row, column), or the shape of `interferogram`
        True for the pixels to keep.
    nodata
        A value that is no data, or 'none' to take even patches of zeros for phase.
    unw, conncomp
        Arrays to fill and return, in place of new ones.

    Returns
    -------
    unwrapped : float32
        Radians, with NaN for no data.
    components : uint32
        The ground within which the cycles are known, from 1 by falling size. 0 is not trusted.

    Examples
    --------
    >>> import numpy as np, swathflow
    >>> phase = 0.5 * np.arange(100) * np.ones((40, 1))
    >>> unwrapped, components = swathflow.unwrap(np.exp(1j * phase))
    >>> print(f"{unwrapped[20, 99] - unwrapped[20, 0]:.1f}", components.max())
    49.5 1
    """
    interferogram, coherence = options.pop("igram", interferogram), options.pop("corr", coherence)
    # SNAPHU's fourth argument is its `cost`.
    mask = None if isinstance(mask, str) and mask in ("smooth", "defo", "topo") else mask
    own = {name: value for name, value in options.items() if name not in _OF_SNAPHU}
    call = call_of("unwrap", {"nlooks": nlooks} | own, workers, progress)
    wrapped = take("interferogram", _sliced(interferogram), "numbers", nodata)
    wrapped = wrapped.within(_sliced(mask))
    is_one = np.ndim(interferogram) == 2
    shape = wrapped.shape[is_one:]
    for name, target, kinds in [("unw", unw, "f"), ("conncomp", conncomp, "iu")]:
        if target is not None and getattr(target, "shape", None) != shape:
            raise ValueError(f"`{name}` must be an array of the shape {shape}")
        if target is not None and np.dtype(target.dtype).kind not in kinds:
            raise TypeError(f"`{name}` cannot hold its result as {target.dtype}")
    weights = wrapped.like("coherence", _sliced(coherence), "real", wrapped.shape[0])
    found = _native.unwrap(wrapped, weights, call)
    phase, components = (found[name].reshape(shape) for name in ("unwrapped", "components"))
    return _delivered(phase, unw), _delivered(components, conncomp)


def _sliced(given: Any) -> Any:
    """Reads snaphu-py's rasters, which give their pixels only to a slice."""
    is_raster = hasattr(given, "shape") and not hasattr(given, "__array__")
    return given[:, :] if is_raster else given


def _delivered(values: np.ndarray, target: Any) -> np.ndarray:
    if target is None:
        return values
    target[:, :] = values
    return target
