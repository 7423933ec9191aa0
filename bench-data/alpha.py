"""`link`'s phase error by `--alpha`, on simulated fields with edges. It sets the default."""

import numpy as np
from common import Bench, Row, read, read_stack
from scipy.ndimage import maximum_filter

SETTINGS = [("--alpha", alpha) for alpha in (0.2, 0.05, 0.01, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8)]


def measure(bench: Bench) -> list[Row]:
    stack, output = bench.scratch / "stack", bench.scratch / "linked"
    rows: dict[str, Row] = {}
    for dates in (16, 32):
        bench.run(
            "simulate", "stack", "-o", stack, "--size", "512x512", "--dates", dates, "--overwrite"
        )
        truth, velocity = (
            read_stack(stack / "truth", "*.phase.tif"),
            read(stack / "truth/velocity.tif")[0],
        )
        # Velocity changes smoothly within a field, and jumps between two.
        jumps = np.abs(np.diff(velocity, 2, axis=0, prepend=0, append=0))
        jumps += np.abs(np.diff(velocity, 2, axis=1, prepend=0, append=0))
        jumps[[0, -1]] = jumps[:, [0, -1]] = 0
        near_edge = maximum_filter(jumps, 7) > 1e-4
        for option, value in [*SETTINGS, ("--test", "none")]:
            bench.run("link", stack, "-o", output, option, value, "--overwrite")
            errors = np.angle(read_stack(output, "*.slc.tif") * np.exp(-1j * truth))[1:] ** 2
            row = rows.setdefault(f"{option} {value}", {"setting": f"`{option} {value}`"})
            row[f"{dates} dates"] = float(np.sqrt(errors.mean()))
            row[f"{dates} dates, near edges"] = float(np.sqrt(errors[:, near_edge].mean()))
    return list(rows.values())
