"""`fit` with five terms beside MintPy's `timeseries2velocity.py`, from file to file."""

import datetime
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
from common import Bench, Row, read, write

EVENT = "20201110"
OURS = f"--polynomial 2 --annual --semiannual --step {EVENT}".split()
THEIRS = f"--poly 2 --periodic 1 0.5 --step {EVENT}".split()
SIZES = [(60, 256), (100, 1024), (200, 2048)]


def make_result(bench: Bench, dates: int, edge: int) -> Path:
    """Invert pairs with a rate, seasons, a step and 3 mm of noise."""
    pairs, result = bench.scratch / "chain", bench.scratch / "line"
    pairs.mkdir()
    random = np.random.default_rng(dates)
    rate, season, step = random.uniform(-5, 5, (3, edge, edge)).astype("float32")
    days = [datetime.date(2020, 1, 1) + datetime.timedelta(12 * at) for at in range(dates)]
    earlier = np.zeros_like(rate)
    for at, day in enumerate(days):
        years, noise = 12 * at / 365.25, random.standard_normal(rate.shape, "float32")
        later = rate * years + season * np.sin(2 * np.pi * years) + 0.7 * noise
        later += step * (f"{day:%Y%m%d}" > EVENT)
        if at:
            phase = (later - earlier).astype("float32")
            write(pairs / f"{days[at - 1]:%Y%m%d}_{day:%Y%m%d}.unw.tif", phase)
        earlier = later
    options = ["--wavelength", 0.0555, "--reference-pixel", "0,0", "--overwrite"]
    bench.run("invert", pairs, "-o", result, *options)
    shutil.rmtree(pairs)
    return result


def mintpy_seconds(series: Path, output: Path) -> float:
    command = [sys.executable, "-m", "mintpy.cli.timeseries2velocity", series, "-o", output]
    child = subprocess.Popen([*map(str, command), *THEIRS], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise RuntimeError("MintPy failed")
    return usage.ru_utime + usage.ru_stime


def measure(bench: Bench) -> list[Row]:
    rows: list[Row] = []
    export, fitted, theirs = (bench.scratch / name for name in ["export", "fitted", "terms.h5"])
    for dates, edge in SIZES:
        result = make_result(bench, dates, edge)
        bench.run("export", result, "--to", "mintpy", "-o", export, "--overwrite")
        line = ["fit", result, "-o", fitted, *OURS, "-w", 1, "--overwrite"]
        seconds, peak = min(bench.run(*line) for _ in range(3))
        peer = min(mintpy_seconds(export / "timeseries.h5", theirs) for _ in range(2))
        with h5py.File(theirs) as terms:
            apart = terms[f"step{EVENT}"][:] - read(fitted / f"step_{EVENT}.tif")[0]
        rows.append(
            {
                "dates": dates,
                "pixels": f"{edge} x {edge}",
                "CPU seconds": seconds,
                "peak MiB": peak,
                "MintPy's seconds": peer,
                "times as fast": peer / seconds,
                "steps apart, RMS mm": float(1000 * np.sqrt(np.nanmean(apart**2))),
            }
        )
    return rows
