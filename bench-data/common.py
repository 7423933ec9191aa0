"""What the benchmarks share: timing, rasters, and the folders that they work in."""

import json
import os
import subprocess
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import rasterio

warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)

Row = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class Bench:
    program: Path
    data: Path
    scratch: Path
    pictures: Path
    cores: set[int]

    def run(self, *arguments: object, simd: str | None = None) -> tuple[float, float]:
        """Run swathflow, and return the whole process's CPU seconds and peak MiB."""
        report = self.scratch / "usage.txt"
        # A child of this large process would inherit its peak memory; one of `time` does not.
        command = ["time", "-f", "%M", "-o", report, self.program, *arguments]
        environment = os.environ | ({"SWATHFLOW_SIMD": simd} if simd else {})
        child = subprocess.Popen(
            list(map(str, command)), env=environment, stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            raise RuntimeError(f"swathflow {arguments} failed")
        return usage.ru_utime + usage.ru_stime, int(report.read_text()) / 1024

    def summary(self, *arguments: object) -> Row:
        """Run swathflow, and return its JSON summary."""
        command = list(map(str, [self.program, *arguments, "--json"]))
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    def on_all_cores(self, *command: object, **variables: str) -> str:
        """Run any command in the repository, free of the benchmarks' one core. Return its output."""
        return subprocess.run(
            list(map(str, command)),
            check=True,
            cwd=Path(__file__).resolve().parent.parent,
            env=os.environ | {"TMPDIR": str(self.scratch.resolve())} | variables,
            preexec_fn=lambda: os.sched_setaffinity(0, self.cores),
            stdout=subprocess.PIPE,
            text=True,
        ).stdout

    def scaling(self, options: str, *more: object) -> list[Row]:
        """The runs of `bench scaling`."""
        command = [self.program.resolve(), "bench", "scaling", "--json", *options.split(), *more]
        return json.loads(self.on_all_cores(*command))["runs"]


def instruction_sets() -> list[str]:
    """The sets to time: AVX-512 and AVX2 where the processor has them."""
    flags = Path("/proc/cpuinfo").read_text()
    wanted = [("avx512", "avx512_vbmi2"), ("avx2", "avx2")]
    return [name for name, flag in wanted if flag in flags] or ["baseline"]


def timed(work: Callable[[], T]) -> tuple[float, T]:
    """The CPU seconds that this process spends on `work`, on all its threads, and the result."""
    started = time.process_time()
    result = work()
    return time.process_time() - started, result


def read(path: Path) -> np.ndarray:
    with rasterio.open(path) as raster:
        return raster.read()


def write(path: Path, band: np.ndarray) -> None:
    rows, cols = band.shape
    with rasterio.open(path, "w", "GTiff", cols, rows, 1, dtype=band.dtype) as raster:
        raster.write(band, 1)


def read_stack(folder: Path, pattern: str) -> np.ndarray:
    return np.concatenate([read(path) for path in sorted(folder.glob(pattern))])
