"""Runs the benchmarks on one core, prints their tables, and rewrites them in the manual."""

import argparse
import importlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

BENCHMARKS = [
    *("segment", "scenes", "photographs", "objects", "strategies", "large"),
    *("sentinel1", "coregister", "unwrap", "whirlwind_2048", "transfer", "chain"),
    *("link", "accuracy", "alpha", "invert", "processors", "velocity", "houston", "houston_points"),
    *("fit", "ground", "ground_dolphin", "hard_ground", "points", "geocode", "watch", "memory"),
    *("release", "python", "viewer"),
    *("speedup", "load", "emulation", "selection", "wire", "peak", "trials", "resume"),
]
MANUAL = Path(__file__).resolve().parent.parent / "docs" / "performance.md"


def table(rows: list[dict[str, Any]]) -> str:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:.3f}" if value < 10 else f"{value:,.0f}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    lines = [
        list(rows[0]),
        ["---"] * len(rows[0]),
        *[list(map(cell, row.values())) for row in rows],
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def caption(program: Path) -> str:
    """Names the program's version and this processor."""
    from common import instruction_sets

    version = subprocess.check_output([program, "--version"], text=True).split()[-1]
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    model = models[0] if models else "an unnamed processor"
    widest = {"avx512": " with AVX-512", "avx2": " with AVX2"}.get(instruction_sets()[0], "")
    return f"*Version {version}, on {model}{widest}.*\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(BENCHMARKS)}")
    parser.add_argument(
        "--record", action="store_true", help=f"rewrite the tables in {MANUAL.name}"
    )
    arguments = parser.parse_intermixed_args()
    if "SWATHFLOW_TEST_DATA" not in os.environ:
        sys.exit("set SWATHFLOW_TEST_DATA to the folder of real data: see docs/development.md")

    # Before the peers load, so that each sizes its thread pools for one core.
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    from common import Bench

    with tempfile.TemporaryDirectory(dir=arguments.program.parent) as scratch:
        pictures = MANUAL.parent if arguments.record else Path(scratch)
        data = Path(os.environ["SWATHFLOW_TEST_DATA"])
        bench = Bench(arguments.program, data, Path(scratch), pictures, cores)
        for name in arguments.names or BENCHMARKS:
            module = importlib.import_module(name)
            text = f"{table(module.measure(bench))}\n{caption(arguments.program)}"
            print(f"{module.__doc__}\n\n{text}", flush=True)
            if arguments.record:
                marked = re.compile(rf"(<!-- bench {name} -->\n)(\|.*\n)*(\n\*Version .*\n)?")
                MANUAL.write_text(marked.sub(rf"\g<1>{text}", MANUAL.read_text()))


if __name__ == "__main__":
    main()
