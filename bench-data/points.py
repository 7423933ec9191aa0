"""`displacement` where every pixel is a point: its time and memory as the network grows."""

import shutil
from datetime import date, timedelta

import numpy as np
from common import Bench, Row, read, write

DATES = 16
EDGES = [768, 2048, 4608]
WAVELENGTH = 0.05546576
NOISE = 0.25


def measure(bench: Bench) -> list[Row]:
    folder, random, rows = bench.scratch / "points", np.random.default_rng(0), []
    for edge in EDGES:
        (folder / "slc").mkdir(parents=True)
        # Each point moves at a speed of its own, on ground that tilts.
        velocity = np.linspace(0, 0.1, edge) + random.normal(0, 0.005, (edge, edge))
        velocity = velocity.astype("float32")
        for number in range(DATES):
            phase = 4 * np.pi / WAVELENGTH * velocity * 12 * number / 365.25
            phase += NOISE * random.standard_normal(phase.shape, "float32")
            day = date(2020, 1, 1) + timedelta(12 * number)
            write(folder / f"slc/{day:%Y%m%d}.tif", np.exp(1j * phase))
        # No window has so many SHPs, so every pixel keeps its own phase.
        options = ["--window", "3x3", "--min-shp", 10, "--wavelength", WAVELENGTH]
        output, limits = folder / "out", ["--memory", "512M", "-w", 2]
        seconds, peak = bench.run("displacement", folder / "slc", "-o", output, *options, *limits)
        error = 1000 * (read(output / "velocity.tif")[0] - velocity)
        points = int(((read(output / "scatterer_class.tif")[0] == 2) & np.isfinite(error)).sum())
        rows.append(
            {
                "points with a velocity": points,
                "of pixels": edge * edge,
                "RMS error, mm/yr": float(np.nanstd(error)),
                "CPU µs a point": 1e6 * seconds / points,
                "peak RSS, MiB": round(peak),
            }
        )
        shutil.rmtree(folder)
    return rows
