"""A plain network of arcs between point targets, which judges `displacement` on real ground.

It shares nothing with the program, and reads only each pixel's own phase. Candidates are chosen by
the stability of that phase, since multilooked amplitudes are steady everywhere. Arcs join each to
its Delaunay neighbours and its eight nearest. Each arc is unwrapped in time about the velocity at
which its periodogram peaks, and weighted least squares joins the arcs.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu
from scipy.spatial import Delaunay, KDTree

TAU = 2 * np.pi
NEAREST = 8
LEAST_CANDIDATE_COHERENCE = 0.5
LEAST_ARC_COHERENCE = 0.65
LEAST_POINT_COHERENCE = 0.8
# The velocities that an arc may have, in radians a year: 44 mm/yr at C band.
VELOCITIES = np.linspace(-10, 10, 201)


@dataclass(frozen=True)
class Points:
    """The largest connected part of a network."""

    rows: np.ndarray
    cols: np.ndarray
    phase: np.ndarray  # points, dates: unwrapped, since the first date, relative to the best point
    coherence: np.ndarray  # of each point's best arc
    misclosed: float  # the share of arcs' dates that are whole cycles from the solution


def periodogram(phasors: np.ndarray, years: np.ndarray) -> np.ndarray:
    """Return the mean over the last axis, which is time, with each velocity taken out in turn."""
    return phasors @ np.exp(-1j * np.outer(years, VELOCITIES)).astype("complex64") / len(years)


def candidates(phasors: np.ndarray, years: np.ndarray) -> np.ndarray:
    """Mark the pixels whose phase follows that of the coherent pixels around them."""
    pairs = phasors * phasors[..., len(years) // 2, None].conj()
    taps = np.exp(-(np.arange(-9, 10) ** 2) / 18)
    coherence = np.ones(pairs.shape[:2], "float32")
    for _ in range(3):
        around = weighted = pairs * coherence[..., None] ** 4
        for axis in (0, 1):
            around = ndimage.convolve1d(around, taps, axis, mode="constant")
        residuals = np.exp(1j * np.angle(pairs * (around - weighted).conj()))
        coherence = abs(periodogram(residuals, years)).max(axis=-1)
    return coherence >= LEAST_CANDIDATE_COHERENCE


def arcs_between(places: np.ndarray) -> np.ndarray:
    """Return each arc once, as the indices of its two ends."""
    triangles = Delaunay(places).simplices
    nearest = KDTree(places).query(places, NEAREST + 1)[1]
    ends = [triangles[:, [corner, corner - 1]] for corner in range(3)]
    ends += [nearest[:, [0, rank]] for rank in range(1, NEAREST + 1)]
    return np.unique(np.sort(np.concatenate(ends), axis=1), axis=0)


def unwrap_arcs(
    phasors: np.ndarray, arcs: np.ndarray, years: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each arc's temporal coherence, and its unwrapped phase since the first date."""
    differences = phasors[arcs[:, 1]] * phasors[arcs[:, 0]].conj()
    means = periodogram(differences, years)
    best = abs(means).argmax(axis=1)
    peak = means[np.arange(len(arcs)), best]
    model = np.outer(VELOCITIES[best], years) + np.angle(peak)[:, None]
    phase = model + np.angle(differences * np.exp(-1j * model))
    return abs(peak), phase - phase[:, :1]


def best_arcs(count: int, arcs: np.ndarray, coherence: np.ndarray) -> np.ndarray:
    """Return the coherence of each point's best arc."""
    best = np.zeros(count)
    np.maximum.at(best, arcs, coherence[:, None])
    return best


def solve(slcs: np.ndarray, years: np.ndarray) -> Points:
    """Find and unwrap the points of a stack of dates, rows and columns that has no gaps."""
    phasors = np.exp(1j * np.angle(np.moveaxis(slcs, 0, -1)))
    chosen = candidates(phasors, years)
    places, phasors = np.argwhere(chosen), phasors[chosen]
    while True:
        arcs = arcs_between(places)
        coherence, steps = unwrap_arcs(phasors, arcs, years)
        best = best_arcs(len(places), arcs, coherence)
        kept = best >= LEAST_POINT_COHERENCE
        if kept.all():
            break
        places, phasors = places[kept], phasors[kept]

    good = coherence >= LEAST_ARC_COHERENCE
    arcs, coherence, steps = arcs[good], coherence[good], steps[good]
    design = sparse.csc_array(
        (np.tile([-1.0, 1.0], len(arcs)), (np.arange(arcs.size) // 2, arcs.ravel())),
        shape=(len(arcs), len(places)),
    )
    parts = connected_components(design.T @ design, directed=False)[1]
    joined = parts == np.bincount(parts).argmax()
    reference = np.where(joined, best, 0).argmax()
    unknown = joined & (np.arange(len(places)) != reference)
    weighted = sparse.diags_array(coherence**2 / (1 - coherence**2)) @ design[:, unknown]
    fitted = np.zeros(phasors.shape)
    fitted[unknown] = splu(sparse.csc_array(weighted.T @ design[:, unknown])).solve(
        weighted.T @ steps
    )

    own = phasors * phasors[reference].conj()
    wrapped = np.angle(own * own[:, :1].conj())
    phase = wrapped + TAU * np.round((fitted - wrapped) / TAU)
    misclosed = (abs(design @ phase - steps) > np.pi)[joined[arcs[:, 0]]].mean()
    return Points(places[joined, 0], places[joined, 1], phase[joined], best[joined], misclosed)
