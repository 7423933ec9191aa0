"""`phase` and `interfere` beside GDAL reading their inputs and writing their outputs."""

from functools import partial
from pathlib import Path

import numpy as np
import rasterio
from common import Bench, Row, instruction_sets, read, timed

SIZE = "4096x4096"
REPEATS = 3
LAYOUT = {"tiled": True, "blockxsize": 128, "blockysize": 128}


def transfer(inputs: list[Path], outputs: list[np.ndarray], target: Path) -> None:
    for path in inputs:
        read(path)
    for bands in outputs:
        _, rows, cols = bands.shape
        with rasterio.open(
            target, "w", "GTiff", cols, rows, 1, dtype=bands.dtype, **LAYOUT
        ) as file:
            file.write(bands)


def measure(bench: Bench) -> list[Row]:
    stack, rows = bench.scratch / "three", []
    phase, pairs = bench.scratch / "phase.tif", bench.scratch / "pairs"
    bench.run("simulate", "stack", "-o", stack, "--size", SIZE, "--dates", 3)
    slcs = sorted(stack.glob("*.tif"))
    for name, source, output in [("phase", slcs[0], phase), ("interfere", stack, pairs)]:
        command = [name, source, "-o", output, "-w", 1, "--overwrite"]
        ours = {
            simd: min(bench.run(*command, simd=simd)[0] for _ in range(REPEATS))
            for simd in instruction_sets()
        }
        inputs, files = ([source], [phase]) if name == "phase" else (slcs, pairs.glob("*.tif"))
        work = partial(transfer, inputs, list(map(read, files)), bench.scratch / "copy.tif")
        gdal = min(timed(work)[0] for _ in range(REPEATS))
        rows += [
            {"command": f"`{name}`, {simd}", "CPU seconds": own, "GDAL": gdal, "ratio": own / gdal}
            for simd, own in ours.items()
        ]
    return rows
