"""A pair of 16,384 x 16,384 pixels from SLCs to unwrapped phase, with `--memory 2G`."""

import shutil

from common import Bench, Row

EDGE = 16_384


def measure(bench: Bench) -> list[Row]:
    folder = bench.scratch / "chain"
    stack, aligned, pairs = folder / "stack", folder / "aligned", folder / "pairs"
    bench.run("simulate", "stack", "-o", stack, "--size", f"{EDGE}x{EDGE}", "--dates", 2)
    commands = [
        ("phase", stack / "20200101.slc.tif", folder / "phase.tif"),
        ("coregister", stack, aligned),
        ("interfere", aligned, pairs),
        ("unwrap", pairs, folder / "unwrapped"),
    ]
    rows = []
    for command, source, output in commands:
        seconds, peak = bench.run(command, source, "-o", output, "--memory", "2G", "-w", 2)
        rows.append(
            {
                "command": f"`{command}`",
                "CPU seconds": seconds,
                "CPU ns a pixel": seconds / EDGE**2 * 1e9,
                "peak RSS, MiB": round(peak),
            }
        )
    shutil.rmtree(folder)
    return rows
