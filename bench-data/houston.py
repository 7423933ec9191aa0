"""The Houston stack from SLCs to velocity: `displacement` beside dolphin's workflow."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import rasterio
from common import Bench, Row
from rasterio.transform import from_origin

WAVELENGTH = 0.05546576


def placed_copy(source: Path, folder: Path) -> list[Path]:
    """dolphin needs a coordinate system, and these files have none."""
    folder.mkdir()
    grid = {"crs": "EPSG:32615", "transform": from_origin(200_000, 3_350_000, 100, 100)}
    for path in source.glob("*.tif"):
        with (
            rasterio.open(path) as slc,
            rasterio.open(folder / path.name, "w", **(slc.profile | grid)) as copy,
        ):
            copy.write(slc.read())
    return sorted(folder.glob("*.tif"))


def dolphin(
    slcs: list[Path], folder: Path, *more: object, window: tuple[int, int] = (15, 21)
) -> float:
    """The CPU seconds of `dolphin run`, with the compiled code of any run before it."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    program = Path(sys.executable).with_name("dolphin")
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(folder.with_name("compiled")),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    options = ["--input-options.wavelength", WAVELENGTH]
    options += ["--phase-linking.half-window.y", window[0] // 2]
    options += ["--phase-linking.half-window.x", window[1] // 2]
    options += ["--interferogram-network.max-bandwidth", 3, *more]
    for command in (["config", "--slc-files", *slcs, *options], ["run", "dolphin_config.yaml"]):
        before = sum(os.times()[2:4])
        arguments = list(map(str, [program, *command]))
        subprocess.run(
            arguments, cwd=folder, env=os.environ | cache, check=True, capture_output=True
        )
    return sum(os.times()[2:4]) - before


def measure(bench: Bench) -> list[Row]:
    stack, ours, theirs = (bench.scratch.resolve() / name for name in ("hou", "ours", "theirs"))
    slcs = placed_copy(bench.data / "radar/houston_s1_stack/slc", stack)
    command = ["displacement", stack, "-o", ours, "--wavelength", WAVELENGTH, "-w", 1]
    seconds = [
        min(bench.run(*command, "--overwrite")[0] for _ in range(3)),
        min(dolphin(slcs, theirs) for _ in range(2)),
    ]
    names = ["swathflow", "dolphin"]
    return [
        {"program": name, "CPU seconds": time} for name, time in zip(names, seconds, strict=True)
    ]
