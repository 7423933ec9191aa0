"""`displacement` with its defaults on more kinds of hard ground: the worst of five seeds."""

from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np
from common import Bench, Row
from ground import load_cases, score_cases

Rng = np.random.Generator
# None of these was used to choose the method's constants.
SEEDS = range(6000, 6005)


def cases(board: ModuleType) -> dict[str, Callable[[Rng], Any]]:
    """Builds them from the parts of `board`, the module `ground_cases`."""
    rows, cols, shape = board.Y, board.X, (board.ROWS, board.COLS)

    def snowy(dates: int, where: np.ndarray, *winters: slice) -> np.ndarray:
        blank = np.zeros((dates, *shape), bool)
        for winter in winters:
            blank[winter] = where
        return blank

    def quake_under_snow(rng: Rng) -> Any:
        """The ground steps while five dates of snow cover it."""
        bell, first = board.bell(rng, 20), rng.integers(8, 16)
        motion = 0.08 * bell * (np.arange(30) >= first + 2)[:, None, None]
        blank = snowy(30, cols + rows / 3 > 50, slice(first, first + 5))
        return board.Ground(motion, bell > 0.1, 2.5, 0.9, lasting=0.4, blank=blank)

    def long_winters(rng: Rng) -> Any:
        """Twelve dates of snow each year, on all ground, the reference's too."""
        first = rng.integers(5, 15)
        winters = [slice(first + year, first + year + 12) for year in (0, 30, 60)]
        blank = snowy(90, ~board.NOWHERE, *winters)
        motion = -0.02 * board.bell(rng, 40) * board.years(90)
        return board.Ground(motion, ~board.NOWHERE, 1.7, lasting=0.4, blank=blank)

    def ragged_patches(rng: Rng) -> Any:
        """Round patches lose three to five dates at a time, wherever they fall."""
        blank = np.zeros((90, *shape), bool)
        for first in rng.integers(1, 86, 30):
            centre = rng.uniform((0, 40), shape)
            near = np.hypot(rows - centre[0], cols - centre[1]) < rng.uniform(12, 30)
            blank[first : first + rng.integers(3, 6)] |= near
        motion = -0.02 * board.bell(rng, 40) * board.years(90)
        return board.Ground(motion, ~board.NOWHERE, 1.7, blank=blank)

    def snowy_mine(rng: Rng) -> Any:
        """The mine, with four dates of snow."""
        first = rng.integers(5, 20)
        blank = snowy(30, cols > 45, slice(first, first + 4))
        return replace(board.mine(rng), blank=blank, least_covered=0.9)

    def seasonal_forest(rng: Rng) -> Any:
        """The forest's ground swells and sinks by 20 mm with the seasons, for two years."""
        motion = 0.02 * board.bell(rng, 25) * np.sin(2 * np.pi * board.years(60))
        return replace(board.forest(rng), motion=motion)

    def forest_quake(rng: Rng) -> Any:
        """The forest's ground steps by 40 mm."""
        step = (np.arange(30) >= rng.integers(10, 20))[:, None, None]
        return replace(board.forest(rng), motion=0.04 * board.bell(rng, 25) * step)

    def forest_towers(rng: Rng) -> Any:
        """The forest's buildings stand up to 40 m above the DEM."""
        heights = rng.uniform(0, 40, shape)
        heights[board.REFERENCE] = 0
        return replace(board.forest(rng), point_heights=heights, atmosphere=0.002)

    def faint_forest(rng: Rng) -> Any:
        """The forest's buildings are half as many, and only 10 to 14 dB over the trees."""
        buildings = rng.random(shape) < 0.007
        points = buildings * rng.uniform(3.2, 5, shape)
        buildings[board.REFERENCE], points[board.REFERENCE] = True, 8
        noise = board.away_from(buildings)
        return replace(board.forest(rng), points=points, matters=buildings, noise=noise, most_rms=2)

    def island(rng: Rng) -> Any:
        """Thirty pixels of water part the reference from the ground that sinks."""
        land = abs(cols - 55 - 6 * np.sin(rows / 11)) > 15
        matters, water = board.away_from(~land), board.away_from(land)
        motion = -0.03 * board.bell(rng, 30) * board.years(30)
        return board.Ground(motion, matters, 1.5, 0.97, 0.7 * land, 0.3 * land, noise=water)

    def weak_ground(rng: Rng) -> Any:
        """Coherence starts at 0.35, and fades to 0.15."""
        return replace(board.calm(rng), fresh=0.35, lasting=0.15, most_rms=2, least_covered=0.95)

    def fast_landslide(rng: Rng) -> Any:
        """30 x 22 pixels at 150 mm/yr, with sharp edges."""
        radius = board.distance(rng, 15, 11)
        motion = -0.15 * (radius < 1) * board.years(30)
        return board.Ground(motion, radius < 0.75, 2.5, 0.9, atmosphere=0.002)

    def rupture(rng: Rng) -> Any:
        """A fault breaks the surface, with a throw of 90 mm that tapers within the scene."""
        along, across = (rows - 64) / 35, cols - 90 + 0.3 * (rows - 64)
        throw = 0.045 * np.sign(across) * np.exp(-abs(across) / 30 - along**4)
        step = (np.arange(30) >= rng.integers(10, 20))[:, None, None]
        return board.Ground(throw * step, abs(across) > 8, 2.5, 0.9)

    all_cases = [
        *(fast_landslide, rupture),
        *(quake_under_snow, long_winters, ragged_patches, snowy_mine),
        *(seasonal_forest, forest_quake, forest_towers, faint_forest, island, weak_ground),
    ]
    return {case.__name__: case for case in all_cases}


def measure(bench: Bench) -> list[Row]:
    board = load_cases(bench)
    return score_cases(bench, board, cases(board), SEEDS)
