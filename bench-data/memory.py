"""A stack of the SqueeSAR paper's shape, 32 dates of 2600 x 11,800, on two workers."""

import shutil

from common import Bench, Row

ROWS, COLS = 2600, 11_800
# All 496 pairs take 6 kB a pixel, so `filter` gets only some of the rows.
FILTERED_ROWS = 128


def measure(bench: Bench) -> list[Row]:
    folder = bench.scratch / "paper"
    stack, output = folder / "stack", folder / "output"
    bench.run("simulate", "stack", "-o", stack, "--size", f"{ROWS}x{COLS}")
    shutil.rmtree(stack / "truth")
    rows = []
    for command, height in [
        ("displacement", ROWS),
        ("link", ROWS),
        ("filter --all", FILTERED_ROWS),
    ]:
        options = ["--crop", f"0,0,{height},{COLS}", "--memory", "2G", "-w", 2]
        seconds, peak = bench.run(*command.split(), stack, "-o", output, *options)
        shutil.rmtree(output)
        rows.append(
            {
                "command": f"`{command}`",
                "rows": height,
                "CPU seconds": seconds,
                "CPU hours for all rows": seconds / height * ROWS / 3600,
                "peak RSS, MiB": round(peak),
            }
        )
    shutil.rmtree(folder)
    return rows
