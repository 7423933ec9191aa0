"""dolphin on the first seed of the same hard ground, with settings chosen for each case."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from common import Bench, Row, read, read_stack, write
from ground import SEEDS, Scene, Score, load_cases, simulate
from houston import dolphin, placed_copy

# The largest windows that the steep cases bear. The others have 15 x 21.
WINDOWS = {"quake": (9, 9), "large_quake": (5, 5), "mine": (5, 5), "landslide": (9, 9)}
# Sparse points are unwrapped with the phase between them interpolated. This dolphin cannot run
# spurt's latest release, which would unwrap them in time too.
SPARSE = ["--unwrap-options.run-interpolation"]
# Long pairs reach across the dates without coherence.
LONG = ["--interferogram-network.max-bandwidth", 8]
OPTIONS: dict[str, Sequence[object]] = {
    "forest": SPARSE,
    "village": SPARSE,
    "snow": LONG,
    "long_stack": LONG,
}
# dolphin leaves it to its user to mask by temporal coherence. The best of these counts.
THRESHOLDS = [0.0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
# dolphin leaves half a window along the image's edge empty, so it gets a margin without data.
MARGIN = 12
INSIDE = np.s_[..., MARGIN:-MARGIN, MARGIN:-MARGIN]


def convert(scene: Scene, work: Path, threshold: float) -> Path:
    """Write dolphin's result as ours is laid out, with the standard error of a plain line."""
    later = read_stack(work / "timeseries", "2*.tif")[INSIDE]
    series = np.concatenate([np.zeros_like(later[:1]), later])
    velocity = read(work / "timeseries/velocity.tif")[0][INSIDE]
    coherence = read(max(work.glob("interferograms/temporal_coherence*average*.tif")))[0][INSIDE]
    # 0 is dolphin's mark of no data, and also the reference's value.
    is_void = ~later.any(axis=0) | ~(coherence >= threshold)
    is_void[scene.cases.REFERENCE] = False
    series[:, is_void], velocity[is_void] = np.nan, np.nan

    years = scene.cases.years(len(series))
    scatter = (series - velocity * years).std(axis=0, ddof=2)
    output = scene.folder / "converted"
    shutil.rmtree(output, ignore_errors=True)
    (output / "timeseries").mkdir(parents=True)
    for date, band in enumerate(series):
        write(output / f"timeseries/{date:03}.tif", band)
    write(output / "velocity.tif", velocity)
    write(output / "velocity_std.tif", scatter / (years.std() * len(series) ** 0.5))
    return output


def shortfall(scene: Scene, score: Score) -> float:
    """Add up the shares of ground, in per cent, by which `score` misses the case's limits."""
    missing = 100 * scene.ground.least_covered - score.covered
    return sum(max(share, 0) for share in (missing, score.wrong - 1, score.noise - 1))


def measure_case(bench: Bench, case: str, seed: int) -> Row:
    cases = load_cases(bench)
    scene = simulate(bench, cases, case, seed, cases.CASES[case])
    for path in scene.folder.glob("slc/*.tif"):
        write(path, np.pad(read(path)[0], MARGIN))
    slcs = placed_copy(scene.folder / "slc", scene.folder / "placed")
    work = bench.scratch.resolve() / "dolphin"
    window = WINDOWS.get(case, (15, 21))
    row, col = scene.cases.REFERENCE
    reference = ["--timeseries-options.reference-point", row + MARGIN, col + MARGIN]
    dolphin(slcs, work, *reference, *OPTIONS.get(case, []), window=window)
    scores = {least: scene.score(convert(scene, work, least)) for least in THRESHOLDS}
    least, best = min(scores.items(), key=lambda it: (not it[1].holds, shortfall(scene, it[1])))
    return {
        "case": f"`{case}`",
        "window": "{}x{}".format(*window),
        "least temporal coherence": str(least),
        "holds": "yes" if best.holds else "no",
    } | scene.columns([best])


def measure(bench: Bench) -> list[Row]:
    return [measure_case(bench, case, SEEDS[0]) for case in load_cases(bench).CASES]
