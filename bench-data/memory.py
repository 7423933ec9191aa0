"""Peak memory of the radar commands beside the budget: 32 dates of 384 x 11,800, two workers."""

from common import Bench, Row

ROWS, COLS = 384, 11_800


def measure(bench: Bench) -> list[Row]:
    stack, output = bench.scratch / "wide", bench.scratch / "output"
    bench.run("simulate", "stack", "-o", stack, "--size", f"{ROWS}x{COLS}", "--overwrite")
    rows = []
    for command, budget in [("link", 2048), ("link", 768), ("filter", 1024)]:
        options = ["--memory", f"{budget}M", "-w", 2, "--overwrite"]
        seconds, peak = bench.run(command, stack, "-o", output, *options)
        rows.append(
            {
                "command": f"`{command}`",
                "budget, MiB": budget,
                "peak RSS, MiB": round(peak),
                "CPU µs a pixel": seconds / (ROWS * COLS) * 1e6,
            }
        )
    return rows
