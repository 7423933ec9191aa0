"""`link` beside dolphin: 32 dates, a 15x21 window, the KS test and EMI."""

from functools import partial

import numpy as np
from common import Bench, Row, instruction_sets, read_stack, timed
from dolphin import HalfWindow, shp
from dolphin.phase_link import run_phase_linking

DATES = 32
HALF_WINDOW = HalfWindow(y=7, x=10)
ALPHA = 0.05
SIZE = "512x512"
# dolphin is timed on a corner, and its rate is for all of that corner's pixels.
CORNER = np.s_[:, :128, :256]


def phase_error(linked: np.ndarray, truth: np.ndarray) -> float:
    """The RMS error in radians, over all dates but the first."""
    return float(np.sqrt(np.mean(np.angle(linked[1:] * np.exp(-1j * truth[1:])) ** 2)))


def dolphin(stack: np.ndarray) -> np.ndarray:
    neighbours = shp.estimate_neighbors(
        halfwin_rowcol=(HALF_WINDOW.y, HALF_WINDOW.x),
        alpha=ALPHA,
        amp_stack=np.abs(stack),
        method=shp.ShpMethod.KS,
    )
    linked = run_phase_linking(stack, HALF_WINDOW, neighbor_arrays=neighbours, compute_crlb=False)
    return np.asarray(linked.cpx_phase)


def measure(bench: Bench) -> list[Row]:
    stack, output = bench.scratch / "stack", bench.scratch / "linked"
    bench.run("simulate", "stack", "-o", stack, "--size", SIZE, "--dates", DATES, "--overwrite")
    samples, truth = read_stack(stack, "*.slc.tif"), read_stack(stack / "truth", "*.phase.tif")
    # dolphin finds no neighbours within half a window of the edge, so errors leave that out.
    inner = np.s_[:, HALF_WINDOW.y : -HALF_WINDOW.y, HALF_WINDOW.x : -HALF_WINDOW.x]

    def row(name: str, seconds: float, linked: np.ndarray) -> Row:
        return {
            "program": name,
            "pixels per CPU second": round(linked[0].size / seconds),
            "phase error, rad": phase_error(linked[CORNER][inner], truth[CORNER][inner]),
        }

    rows = []
    # dolphin averages however few neighbours it finds, and does not ask that they be connected.
    like_dolphin = ["--alpha", ALPHA, "--connectivity", "none", "--min-shp", 1]
    for name, options in [("defaults", []), ("dolphin's settings", like_dolphin)]:
        command = ["link", stack, "-o", output, *options, "-w", 1, "--overwrite"]
        for simd in instruction_sets():
            seconds = min(bench.run(*command, simd=simd)[0] for _ in range(3))
            rows.append(row(f"swathflow, {name}, {simd}", seconds, read_stack(output, "*.slc.tif")))
    corner = np.ascontiguousarray(samples[CORNER])
    # The first run compiles.
    runs = [timed(partial(dolphin, corner)) for _ in range(3)][1:]
    rows.append(row("dolphin", min(seconds for seconds, _ in runs), runs[0][1]))
    for each in rows:
        each["times dolphin"] = each["pixels per CPU second"] / rows[-1]["pixels per CPU second"]
    return rows
