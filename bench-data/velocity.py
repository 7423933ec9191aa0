"""The error of `displacement`'s velocity on simulated stacks, and how well it knows that error."""

import numpy as np
from common import Bench, Row, read

SEEDS = range(100, 105)


def measure(bench: Bench) -> list[Row]:
    stack, output = bench.scratch / "stack", bench.scratch / "motion"
    rows = []
    for dates, atmosphere in [(32, 0.0), (32, 0.001), (48, 0.002)]:
        scores = []
        for seed in SEEDS:
            options = ["--dates", dates, "--atmosphere", atmosphere, "--seed", seed]
            bench.run("simulate", "stack", "-o", stack, *options, "--overwrite")
            summary = bench.summary("displacement", stack, "-o", output, "--overwrite")
            truth = read(stack / "truth" / "velocity.tif")[0]
            truth -= truth[tuple(summary["reference_pixel"])]
            error = 1000 * (read(output / "velocity.tif")[0] - truth)
            std, known = 1000 * read(output / "velocity_std.tif")[0], np.isfinite(error)
            rim = np.pad(np.zeros(np.subtract(error.shape, 6), bool), 3, constant_values=True)
            rms = [np.sqrt(np.mean(error[part] ** 2)) for part in (known, known & rim)]
            held = np.mean(abs(error[known]) <= 2 * std[known])
            scores.append([100 * known.mean(), *rms, np.median(std[known]), 100 * held])
        low, high = np.min(scores, axis=0), np.max(scores, axis=0)
        names = ["with a velocity, %", "RMS error", "at the edge", "median std", "within 2 std, %"]
        spans = {
            name: f"{one:.1f} to {other:.1f}"
            for name, one, other in zip(names, low, high, strict=True)
        }
        rows.append({"dates": dates, "atmosphere, mm": round(1000 * atmosphere), **spans})
    return rows
