"""`invert` beside MintPy's solver: 100 dates and 390 pairs, of which 2% are a cycle off."""

import datetime
from functools import partial

import numpy as np
from common import Bench, Row, instruction_sets, read, timed, write
from mintpy.ifgram_inversion import estimate_timeseries
from mintpy.objects import ifgramStack

DATES = [f"{datetime.date(2020, 1, 1) + datetime.timedelta(12 * at):%Y%m%d}" for at in range(100)]
PAIRS = [(one, other) for one in range(100) for other in range(one + 1, min(one + 5, 100))]
SHAPE = (384, 512)
YEARS = np.arange(len(DATES)) * 12 / 365.25
# MintPy is timed on this many pixels, which are already in memory.
SAMPLE = 2000


def mintpy(phases: np.ndarray, coherence: np.ndarray) -> np.ndarray:
    names = [f"{DATES[one]}_{DATES[other]}" for one, other in PAIRS]
    a, b = ifgramStack.get_design_matrix4timeseries(names)
    steps = np.diff(YEARS).reshape(-1, 1).astype("float32")
    roots = coherence / np.sqrt(1 - coherence**2)
    series = [
        estimate_timeseries(a, b, phase, steps, weight_sqrt=root, print_msg=False)[0].ravel()
        for phase, root in zip(phases.T, roots.T, strict=True)
    ]
    return np.polyfit(YEARS, np.transpose(series), 1)[0]


def measure(bench: Bench) -> list[Row]:
    folder, output = bench.scratch / "network", bench.scratch / "inverted"
    folder.mkdir()
    random = np.random.default_rng(1)
    truth, samples = random.uniform(-10, 10, SHAPE), []
    truth[0, 0] = 0
    for one, other in PAIRS:
        coherence = random.uniform(0.4, 0.9, SHAPE).astype("float32")
        noise = random.standard_normal(SHAPE) * 0.25 * np.sqrt(1 - coherence**2) / coherence
        cycles = random.choice([-1, 0, 1], SHAPE, p=[0.01, 0.98, 0.01])
        phase = (truth * (YEARS[other] - YEARS[one]) + noise + 2 * np.pi * cycles).astype("float32")
        phase[0, 0] = 0
        write(folder / f"{DATES[one]}_{DATES[other]}.unw.tif", phase)
        write(folder / f"{DATES[one]}_{DATES[other]}.cor.tif", coherence)
        samples.append([phase.ravel()[:SAMPLE].copy(), coherence.ravel()[:SAMPLE].copy()])

    def row(name: str, seconds: float, velocity: np.ndarray) -> Row:
        error = velocity.ravel()[:SAMPLE] - truth.ravel()[:SAMPLE]
        return {
            "program": name,
            "CPU µs a pixel": seconds / velocity.size * 1e6,
            "velocity error, rad/yr": float(np.sqrt(np.mean(error**2))),
        }

    rows = []
    for method in ["robust", "l2"]:
        options = ["--method", method, "--reference-pixel", "0,0", "-w", 1, "--overwrite"]
        for simd in instruction_sets():
            runs = [
                bench.run("invert", folder, "-o", output, *options, simd=simd) for _ in range(2)
            ]
            name = f"swathflow, `{method}`, {simd}"
            rows.append(row(name, min(runs)[0], read(output / "velocity.tif")))
    rows.append(row("MintPy, weighted", *timed(partial(mintpy, *np.swapaxes(samples, 0, 1)))))
    for each in rows:
        each["times MintPy"] = rows[-1]["CPU µs a pixel"] / each["CPU µs a pixel"]
    return rows
