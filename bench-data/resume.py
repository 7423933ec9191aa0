"""What it costs to finish a run that was killed at 80% of its CPU time."""

import shutil
import subprocess
import time

import psutil
from common import Bench, Row
from large import mosaic

KILLED_AT = 0.8


def kill_after(bench: Bench, command: list[object], seconds: float) -> None:
    child = psutil.Popen(list(map(str, [bench.program, *command])), stdout=subprocess.DEVNULL)
    while sum(child.cpu_times()[:2]) < seconds:
        if child.status() == psutil.STATUS_ZOMBIE:
            raise RuntimeError(f"swathflow {command} ended before it could be killed")
        time.sleep(0.01)
    child.kill()
    child.wait()


def measure(bench: Bench) -> list[Row]:
    folder = bench.scratch / "resume"
    stack, pairs, out = folder / "stack", folder / "pairs", folder / "out"
    bench.run("simulate", "stack", "-o", stack, "--size", "4096x512", "--dates", 16)
    bench.run("interfere", stack, "-o", pairs)
    tall, square = mosaic(bench, 40_000, 8000), mosaic(bench, 12_649, 12_649)
    labels, table = out / "labels.tif", ["--table", out / "table.csv"]
    commands: dict[str, list[object]] = {
        "`link`, 16 dates of 4096 x 512": ["link", stack, "-o", out],
        "`filter`, the same": ["filter", stack, "-o", out],
        "`unwrap`, their 42 pairs": ["unwrap", pairs, "-o", out],
        "`displacement`, the same": ["displacement", stack, "-o", out],
        "`segment`, 40,000 x 8,000": ["segment", tall, "-o", labels],
        "`segment --table`, the same": ["segment", tall, "-o", labels, *table],
        "`segment`, 12,649 x 12,649": ["segment", square, "-o", labels],
    }
    rows = []
    for name, command in commands.items():
        command += ["-w", 1]
        whole, _ = bench.run(*command)
        shutil.rmtree(out)
        kill_after(bench, command, KILLED_AT * whole)
        rest, _ = bench.run(*command)
        shutil.rmtree(out)
        share = round(100 * rest / whole)
        rows.append({"job": name, "CPU seconds": whole, "to finish": rest, "%": share})
    shutil.rmtree(folder)
    return rows
