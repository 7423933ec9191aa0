"""`displacement` on all 93 Houston dates, judged by an independent network of arcs."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import arc_network
import numpy as np
from common import Bench, Row, read
from houston import WAVELENGTH
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial import KDTree

FOLDERS = ["radar/houston_s1_stack/slc", "radar/houston_s1_more_dates/slc"]
CYCLE_MM = 1000 * WAVELENGTH / 2
NEIGHBOURS = 8


@dataclass(frozen=True)
class Judge:
    """The network's points, with motion toward the sensor."""

    dates: np.ndarray
    rows: np.ndarray
    cols: np.ndarray
    velocity_mm_yr: np.ndarray
    series_mm: np.ndarray  # points, dates
    coherence: np.ndarray


def judge(data: Path) -> Judge:
    paths = [path for folder in FOLDERS for path in (data / folder).glob("*.tif")]
    paths.sort(key=lambda path: path.name)
    days = np.array([datetime.strptime(path.stem, "%Y%m%d").toordinal() for path in paths])
    years = (days - days[0]) / 365.25
    points = arc_network.solve(np.concatenate([read(path) for path in paths]), years)
    series = points.phase * CYCLE_MM / arc_network.TAU
    velocity = np.polyfit(years, series.T, 1)[0]
    dates = np.array([path.stem for path in paths])
    return Judge(dates, points.rows, points.cols, velocity, series, points.coherence)


def slipped(series: np.ndarray) -> np.ndarray:
    """Mark each pixel with a series that is a cycle from its neighbours.

    On each date, take the pixel's departure from the median of the eight nearest pixels that have
    a series. Centre it on its median over the dates, since the first date's noise is in them all.
    The pixel has slipped if that is over half a cycle, to one side, on three successive dates of
    those that it has. A single date's noise comes near half a cycle by chance.
    """
    has_series = np.isfinite(series).sum(axis=0) > 1
    places, own = np.argwhere(has_series), series[:, has_series].T
    nearest = KDTree(places).query(places, NEIGHBOURS + 1)[1][:, 1:]
    departures = own - np.ma.median(np.ma.masked_invalid(own[nearest]), axis=1).filled(np.nan)
    marks = np.zeros(len(places), bool)
    for pixel, departure in enumerate(departures):
        departure = departure[np.isfinite(departure)]
        if len(departure) >= 3:
            runs = sliding_window_view(departure - np.median(departure), 3)
            marks[pixel] = max(runs.min(axis=1).max(), -runs.max(axis=1).min()) > CYCLE_MM / 2
    return marks


def score(points: Judge, output: Path) -> Row:
    """Compare a finished result with the judge, less their mean difference in velocity."""
    velocity = 1000 * read(output / "velocity.tif")[0]
    paths = [output / f"timeseries/{date}.tif" for date in points.dates]
    missing = np.full(velocity.shape, np.nan)
    series = 1000 * np.array([read(path)[0] if path.exists() else missing for path in paths])
    difference = velocity[points.rows, points.cols] - points.velocity_mm_yr
    dates_held = np.isfinite(series[:, points.rows, points.cols]).mean(axis=0)
    return {
        "judge's points": len(points.rows),
        "with a velocity, %": f"{100 * np.isfinite(difference).mean():.1f}",
        "RMS difference, mm/yr": f"{np.nanstd(difference):.2f}",
        "with 90% of the dates, %": f"{100 * (dates_held >= 0.9).mean():.1f}",
        "all pixels with a velocity, %": f"{100 * np.isfinite(velocity).mean():.1f}",
        "series a cycle from their neighbours, %": f"{100 * slipped(series).mean():.2f}",
    }


def measure(bench: Bench) -> list[Row]:
    stack, output = [bench.data / folder for folder in FOLDERS], bench.scratch / "houston_points"
    options = ["--wavelength", WAVELENGTH, "-w", 1, "--overwrite"]
    seconds, _ = bench.run("displacement", *stack, "-o", output, *options)
    return [score(judge(bench.data), output) | {"CPU seconds": seconds}]
